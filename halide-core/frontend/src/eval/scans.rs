//! The variables that the loops of an update carry from one iteration to the next.
//!
//! Each loop gets a variable of its own for every scalar that its body changes. That is set before the
//! loop and at the end of the body, and nowhere else, so it still has its last value after the loop.
//!
//! ```text
//! let mut sum = first;                    sum1 = first
//! for t in 0..n {                         for t in 0..n:
//!     sum += input(t);                        out[t] = sum1 + input(t)
//!     out[t] = sum;                           sum1 = sum1 + input(t)
//! }
//! ```
//!
//! Those two are [`Keep`] steps. When the update is complete, [`Locals`] picks the variables that one
//! stage needs. A step beside a loop costs a `phase` loop, so it drops the first where it can: a local
//! starts as zero anyway, and another start can be chosen in the first iteration.

use super::state::{Changes, Test};
use super::updates::{Assign, Nest, NestedLoop, Step, stretch_of};
use super::{Context, Evaluator, Flow};
use halide_analysis::regions::sources_read;
use halide_ir::{Expr, Fold, Kind, LoopRange, Map, Set, Source, StageId, UpdateLoop, Var};
use halide_manifest::diagnostic::Span;
use halide_manifest::{limits, refuse};
use std::rc::Rc;

/// A constant range of up to this many steps is unrolled if it carries a variable.
const SHORT: i128 = 64;

/// What a step does to a carried variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Sets it for the loop that follows.
    Start,
    /// Sets it at the end of its loop's body.
    Advance,
    /// Says that the loop, whose variable this is, has nothing left to do where the value is true.
    Stop,
}

pub struct Keep {
    pub span: Span,
    pub role: Role,
    pub var: Var,
    pub stretch: Expr,
    pub tests: Vec<Test>,
    pub value: Expr,
}

/// One scalar that a loop's body changes.
pub struct Carried {
    pub var: Var,
    pub initial: Expr,
    pub next: Expr,
}

/// What is known of a loop once its body has been evaluated.
pub struct Scanned {
    pub body: Nest,
    pub carried: Vec<Carried>,
    /// The changed variables, in terms of `carried`.
    pub after: Changes,
    /// Where a pass finds that an earlier one has left the loop.
    pub has_stopped: Expr,
}

impl Evaluator<'_> {
    /// Evaluates a loop's body in a nest of its own. Making one variable unknown can make the body change
    /// another, so that is repeated until no more turn up. `body` returns whether the loop goes on.
    /// `failures` were waiting before the update.
    pub(super) fn scan(
        &mut self,
        span: Span,
        failures: usize,
        body: &mut dyn FnMut(&mut Self) -> Flow<Expr>,
    ) -> Flow<Scanned> {
        let (mut carried, mut after) = (Vec::<Carried>::new(), Changes::new());
        let (noted, prints) = (self.noted(), self.prints.len());
        let first = self.failures.pending.len();
        loop {
            self.restore(&noted);
            self.nest = Some(Nest::new(false, failures));
            self.state.record();
            self.state.commit(after.clone());
            let mut goes_on = Expr::bool(true);
            let changes = self.sealed(span, Context::Update, &mut |this| {
                body(this).map(|flag| goes_on = flag)
            });
            let olds = Vec::from_iter(changes.iter().flatten().map(|(cell, _)| cell.get()));
            self.state.rewind();
            let known = carried.len();
            for ((cell, new), old) in changes?.into_iter().zip(olds) {
                let name = self.name_of_cell(&cell);
                let mut carry = |old: Expr, next: Expr| {
                    let mut earlier = carried[..known].iter_mut();
                    if let Some(own) = earlier.find(|it| it.var.expr() == old) {
                        own.next = next;
                    } else if old != next {
                        let (var, initial) = (Var::fresh(&name, old.ty()), old);
                        let next = var.expr();
                        carried.push(Carried { var, initial, next });
                        return next;
                    }
                    old
                };
                let Some(value) = old.zip(&new, &mut carry) else {
                    refuse!(
                        span,
                        "this loop updates a stage, so it cannot also change which stage a variable holds, the length of a `Vec` or what a variable refers to"
                    );
                };
                after.retain(|(other, _)| !Rc::ptr_eq(other, &cell));
                after.push((cell, value));
            }
            if carried.len() > limits::COMPONENTS {
                refuse!(
                    span,
                    "this loop carries more than {} values: keep them in the stage",
                    limits::COMPONENTS
                );
            }
            if carried.len() == known {
                self.attach_failures(span, first, prints)?;
                return Ok(Scanned {
                    body: self
                        .nest
                        .take()
                        .unwrap_or_else(|| Nest::new(false, failures)),
                    carried,
                    after,
                    has_stopped: self.algebra.tidy(!goes_on),
                });
            }
        }
    }

    /// Adds a loop over a range to `outer`, with the steps that keep its variables.
    pub(super) fn add_scan(
        &mut self,
        outer: &mut Nest,
        span: Span,
        header: UpdateLoop,
        scanned: Scanned,
    ) -> Flow<()> {
        let Scanned {
            mut body,
            carried,
            mut after,
            has_stopped,
        } = scanned;
        if !carried.is_empty() && is_better_unrolled(header, &body.steps, &carried) {
            refuse!(span, "this loop is unrolled");
        }
        let earlier = outer.results.len();
        for (var, fold) in as_folds(header, &carried, &body.results) {
            let fold = fold.substitute_all(&outer.results[..earlier]);
            outer.results.push((var, fold));
        }
        let tests = self.state.tests();
        let keep = |role, var, stretch, value| {
            Step::Keep(Keep {
                span,
                role,
                var,
                stretch,
                tests: tests.clone(),
                value,
            })
        };
        for own in &carried {
            let var = match take_over(own, &carried, &mut body.steps, has_stopped) {
                Some(inner) => {
                    let renamed = |leaf| {
                        if leaf == own.var.expr() {
                            inner.expr()
                        } else {
                            leaf
                        }
                    };
                    for (_, value) in &mut after {
                        *value = value.map(&mut |leaf| renamed(leaf));
                    }
                    let result = outer.results.iter_mut().find(|it| it.0 == own.var);
                    result.into_iter().for_each(|it| it.0 = inner);
                    inner
                }
                None => {
                    body.steps
                        .push(keep(Role::Advance, own.var, body.stretch, own.next));
                    own.var
                }
            };
            outer
                .steps
                .push(keep(Role::Start, var, outer.stretch, own.initial));
        }
        if !has_stopped.is_constant() {
            body.steps
                .push(keep(Role::Stop, header.var, body.stretch, has_stopped));
        }
        outer.steps.push(Step::Loop(NestedLoop {
            span,
            header,
            domain_of: None,
            steps: body.steps,
        }));
        self.state.commit(after);
        Ok(())
    }

    /// Gives the variables outside a complete nest their last values, by folds that run its loops again.
    /// One that depends on the stages being updated has no such value, and is an error if it is used.
    pub(super) fn leave_scans(&mut self, span: Span, nest: &Nest, changes: Changes) {
        let updated = Set::from_iter(assignments(&nest.steps).iter().map(|it| it.stage));
        for (cell, value) in changes {
            let value = value.map(&mut |leaf| {
                let result = leaf.substitute_all(&nest.results);
                let (mut marks, mut read) = (Map::default(), Vec::new());
                result.walk(&mut |node| {
                    if let Kind::Read(marked) = node.kind()
                        && let (Source::Stage(stage), Some(stretch)) =
                            (marked.source, stretch_of(marked))
                    {
                        let tests = marked.guard.conjuncts().into_iter();
                        marks.insert(marked.guard, Expr::all(tests.filter(|&it| it != stretch)));
                        read.push(stage);
                    }
                    node.has_reads()
                });
                if read.iter().any(|stage| updated.contains(stage)) {
                    let lost = Var::fresh(&self.name_of_cell(&cell), leaf.ty());
                    self.sources.lost.push((lost, span));
                    return lost.expr();
                }
                for stage in read {
                    self.sources.stages[stage.0].first_use.get_or_insert(span);
                }
                self.replace(result, &mut marks)
            });
            self.state.replace(&cell, value);
        }
    }

    pub(super) fn refuse_lost_values(&self) -> Flow<()> {
        for &(var, span) in &self.sources.lost {
            let mut exprs = self.pipeline.stages.iter().flat_map(|stage| stage.exprs());
            if exprs.any(|expr| expr.uses(var)) {
                refuse!(
                    span,
                    "`{}` is used after this update, and depends on the stage that it changes: assign the value to a point of that stage, and read it there",
                    var.name()
                );
            }
        }
        Ok(())
    }
}

/// Whether a loop over a constant range is short, or has indices that only unrolling makes constants.
fn is_better_unrolled(header: UpdateLoop, steps: &[Step], carried: &[Carried]) -> bool {
    let LoopRange::Range { start, end, .. } = header.range else {
        return false;
    };
    let Some(count) = end
        .as_int()
        .zip(start.as_int())
        .map(|(end, start)| end - start)
    else {
        return false;
    };
    let is_carried = |index: &Expr| carried.iter().any(|it| index.uses(it.var));
    let mut reads_by_carried =
        |node: Expr| matches!(node.kind(), Kind::Read(read) if read.coords.iter().any(is_carried));
    count <= SHORT
        || count <= limits::UPDATES as i128
            && assignments(steps).iter().any(|assign| {
                assign.site.iter().any(is_carried)
                    || (assign.values.iter()).any(|value| value.contains(&mut reads_by_carried))
            })
}

/// The value of each variable after the loop. `inner` has those of the loops inside it.
fn as_folds(header: UpdateLoop, carried: &[Carried], inner: &[(Var, Expr)]) -> Vec<(Var, Expr)> {
    let LoopRange::Range {
        start,
        end,
        reversed,
    } = header.range
    else {
        return Vec::new();
    };
    let next = Vec::from_iter(carried.iter().map(|it| it.next.substitute_all(inner)));
    let result = |wanted: usize| {
        // Each fold has only what its result needs, which may be less than the update reads.
        let mut parts = vec![wanted];
        let mut done = 0;
        while let Some(&part) = parts.get(done) {
            let used = (0..carried.len()).filter(|&it| next[part].uses(carried[it].var));
            parts.extend(Vec::from_iter(used.filter(|it| !parts.contains(it))));
            done += 1;
        }
        let fold = Fold {
            var: header.var,
            start,
            end,
            reversed,
            accumulators: parts.iter().map(|&it| carried[it].var).collect(),
            initial: parts.iter().map(|&it| carried[it].initial).collect(),
            next: parts.iter().map(|&it| next[it]).collect(),
            goes_on: Expr::bool(true),
        };
        (carried[wanted].var, fold.result(0))
    };
    (0..carried.len()).map(result).collect()
}

/// If a variable only passes into the body's one loop and out again, that loop's variable can serve for
/// both. This returns it, and removes the step that starts it.
fn take_over(
    own: &Carried,
    all: &[Carried],
    steps: &mut Vec<Step>,
    has_stopped: Expr,
) -> Option<Var> {
    let inner = own.next.as_var()?;
    let start = steps.iter().position(|step| {
        matches!(step, Step::Keep(keep)
            if (keep.role, keep.var, keep.value) == (Role::Start, inner, own.var.expr()))
    })?;
    let others = (0..steps.len()).filter(|&place| place != start);
    let mut exprs = Vec::from_iter(all.iter().map(|it| it.next).chain([has_stopped]));
    others.for_each(|place| steps[place].exprs(&mut exprs, &|_| true));
    let is_shared = all.iter().filter(|it| it.next == own.next).count() > 1;
    if is_shared || exprs.iter().any(|expr| expr.uses(own.var)) {
        return None;
    }
    steps.remove(start);
    Some(inner)
}

/// Every assignment to a stage, at any depth.
pub fn assignments(steps: &[Step]) -> Vec<&Assign> {
    let own = steps.iter().flat_map(|step| match step {
        Step::Assign(assign) => vec![assign],
        Step::Loop(nested) => assignments(&nested.steps),
        Step::Keep(_) => Vec::new(),
    });
    own.collect()
}

impl Step {
    /// Adds the expressions of the steps that are `wanted`, and the ranges of the loops around those.
    fn exprs(&self, found: &mut Vec<Expr>, wanted: &dyn Fn(&Step) -> bool) {
        let tests = match self {
            Step::Loop(nested) => {
                let before = found.len();
                nested.steps.iter().for_each(|it| it.exprs(found, wanted));
                if let LoopRange::Range { start, end, .. } = nested.header.range
                    && found.len() > before
                {
                    found.extend([start, end]);
                }
                return;
            }
            _ if !wanted(self) => return,
            Step::Assign(assign) => {
                found.extend(assign.site.iter().chain(&assign.values));
                found.extend(assign.failure);
                &assign.tests
            }
            Step::Keep(keep) => {
                found.push(keep.value);
                &keep.tests
            }
        };
        found.extend(tests.iter().map(|test| test.0));
    }
}

/// The carried variables that one stage's update needs.
pub struct Locals {
    stage: StageId,
    /// In the order of the update's locals.
    pub vars: Vec<Var>,
    /// What stands for each in the update.
    pub values: Map<Expr, Expr>,
    /// Those that need no step to start them, and the variable of the loop that each lasts through.
    pub self_starting: Map<Var, Var>,
}

impl Locals {
    pub fn of(evaluator: &mut Evaluator, stage: StageId, steps: &[Step]) -> Locals {
        let mut locals = Locals {
            stage,
            vars: Vec::new(),
            values: Map::default(),
            self_starting: Map::default(),
        };
        let mut all = Vec::new();
        started(steps, &mut all);
        while !all.is_empty() {
            let used = locals.used_in(steps);
            let needed = Vec::from_iter(all.extract_if(.., |var| used.contains(var)));
            if needed.is_empty() {
                break;
            }
            locals.vars.extend(needed);
        }
        for (place, var) in locals.vars.iter().enumerate() {
            let read = Expr::read(Source::Local(place), 0, Vec::new(), var.ty().scalar);
            locals.values.insert(var.expr(), read);
        }
        if !locals.vars.is_empty() {
            locals.drop_starts(evaluator, steps);
        }
        locals
    }

    /// Whether the update has this step.
    pub fn needs(&self, keep: &Keep) -> bool {
        match keep.role {
            Role::Start => {
                self.vars.contains(&keep.var) && !self.self_starting.contains_key(&keep.var)
            }
            Role::Advance => self.vars.contains(&keep.var),
            Role::Stop => keep.value.vars().iter().all(|var| self.vars.contains(var)),
        }
    }

    fn used_in(&self, steps: &[Step]) -> Set<Var> {
        let is_needed = |step: &Step| match step {
            Step::Assign(assign) => assign.stage == self.stage,
            Step::Keep(keep) => self.needs(keep),
            Step::Loop(_) => true,
        };
        let (mut exprs, mut seen, mut used) = (Vec::new(), Set::default(), Set::default());
        steps.iter().for_each(|it| it.exprs(&mut exprs, &is_needed));
        for expr in exprs {
            expr.walk_unseen(&mut seen, &mut |node| {
                used.extend(node.as_var());
                true
            });
        }
        used
    }

    /// Finds the variables that are not used after their loops, and can start without a step.
    fn drop_starts(&mut self, evaluator: &mut Evaluator, steps: &[Step]) {
        let mut starts = Vec::new();
        for (place, step) in steps.iter().enumerate() {
            match step {
                Step::Keep(keep) if keep.role == Role::Start && self.needs(keep) => {
                    starts.push(keep)
                }
                Step::Loop(nested) => {
                    let used_later = self.used_in(&steps[place + 1..]);
                    for start in starts.drain(..).filter(|it| !used_later.contains(&it.var)) {
                        if let Some(value) = self.without_start(evaluator, start, nested) {
                            self.values.insert(start.var.expr(), value);
                            self.self_starting.insert(start.var, nested.header.var);
                        }
                    }
                    self.drop_starts(evaluator, &nested.steps);
                }
                _ => {}
            }
        }
    }

    /// The value of a variable in its loop, if nothing sets it before the loop.
    fn without_start(
        &self,
        evaluator: &mut Evaluator,
        keep: &Keep,
        nested: &NestedLoop,
    ) -> Option<Expr> {
        let local = self.values[&keep.var.expr()];
        if keep.value == Expr::zero(local.ty()) {
            return Some(local);
        }
        let LoopRange::Range {
            start,
            end,
            reversed,
        } = nested.header.range
        else {
            return None;
        };
        let is_innermost = !nested.steps.iter().any(|it| matches!(it, Step::Loop(_)));
        let is_plain = |end: Expr| !end.has_reads() && !end.has_folds();
        let reads_stage = sources_read(&[keep.value]).contains(&Source::Stage(self.stage));
        if !is_innermost
            || !is_plain(start)
            || !is_plain(end)
            || reads_stage
            || keep.value.has_folds()
        {
            return None;
        }
        let at = nested.header.var.expr();
        let is_later = if reversed {
            at.lt(end - 1)
        } else {
            start.lt(at)
        };
        let initial = evaluator.replace(keep.value, &mut self.values.clone());
        Some(is_later.likely().select(local, initial))
    }
}

/// Adds every variable that a step starts.
fn started(steps: &[Step], vars: &mut Vec<Var>) {
    for step in steps {
        match step {
            Step::Keep(keep) if keep.role == Role::Start => vars.push(keep.var),
            Step::Loop(nested) => started(&nested.steps, vars),
            _ => {}
        }
    }
}
