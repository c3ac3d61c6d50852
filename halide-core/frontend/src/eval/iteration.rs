//! Loops that hand stages from one step to the next at run time.
//!
//! The body is evaluated once for all steps. Each variable that it changes is made to read a *state*
//! stage, which holds what the last step left:
//!
//! ```text
//! let mut heat = first;                   heat_state = first, inside the edges
//! for _ in 0..n {                         n times:
//!     let next = blur(heat);                  next = blur(heat_state.repeat_edge_in(edges))
//!     heat = next.repeat_edge_in(edges);      heat_state = next, inside the edges
//! }                                       heat = heat_result.repeat_edge_in(edges)
//! ```
//!
//! The boundary condition is what makes a box of `next` enough. A number that the loop changes, such as
//! a residual or the flag that `break` sets, is a state with no dimensions.
//!
//! Which variables change, and with which edges, shows only once the body has run. So it runs with the
//! states that are known so far, and if more turn up, what it defined is undone and it runs again.

use super::boundary::Boundary;
use super::state::{Cell, Changes};
use super::value::{Value, Zipper};
use super::{Context, Evaluator, Flow};
use halide_analysis::regions::sources_read;
use halide_ir::{Carried, Expr, Iteration, Scalar, Source, StageId};
use halide_manifest::diagnostic::Span;
use halide_manifest::{limits, refuse};
use std::rc::Rc;

/// Evaluates a step, given the number of steps before it, and returns the condition for making it.
pub type StepBody<'a> = &'a mut dyn FnMut(&mut Evaluator, Expr) -> Flow<Expr>;

/// How far an attempt to iterate has got.
#[derive(Clone, Copy, Default)]
pub struct Attempt {
    /// The first stage that belongs to the loop.
    pub first: usize,
    /// The body updates an older stage, so the loop is an update.
    pub is_update: bool,
    /// The body has been seen to give a variable another stage.
    pub reassigns: bool,
}

/// A number that the loop changes.
struct Number {
    name: String,
    state: StageId,
    now: Expr,
    next: Expr,
}

/// A stage that the loop changes.
struct Grid {
    name: String,
    initial: Source,
    /// What a step sees: the state, under `boundary`.
    now: Source,
    boundary: Boundary,
    state: StageId,
    /// If `initial` may have other values outside the edges: the number that says it is still in use.
    is_initial: Option<usize>,
    next: Value,
}

#[derive(Default)]
struct States {
    numbers: Vec<Number>,
    grids: Vec<Grid>,
    /// The changed variables, in terms of the states.
    variables: Changes,
}

/// Goes through a variable's values before and after a step.
struct Differences<'a> {
    number: &'a mut dyn FnMut(Expr, Expr) -> Expr,
    stage: &'a mut dyn FnMut(Source, &Value) -> Source,
}

impl Zipper for Differences<'_> {
    fn scalars(&mut self, old: Expr, new: Expr) -> Expr {
        (self.number)(old, new)
    }

    fn unlike(&mut self, old: &Value, new: &Value) -> Option<Value> {
        match (old, choices(new, Expr::bool(true))) {
            (&Value::Stage(source, _), Some(_)) => {
                Some(Value::Stage((self.stage)(source, new), None))
            }
            _ => None,
        }
    }
}

/// The stages that a value may be, each with the condition for it.
fn choices(value: &Value, reached: Expr) -> Option<Vec<(Expr, Source)>> {
    match value {
        Value::Stage(source, _) => Some(vec![(reached, *source)]),
        Value::Either(condition, arms) => {
            let first = choices(&arms[0], reached.and(*condition))?;
            Some([first, choices(&arms[1], reached.and(!*condition))?].concat())
        }
        _ => None,
    }
}

/// What one evaluation of the body has found to change, beyond the states that it ran with.
#[derive(Default)]
struct Findings {
    has_numbers: bool,
    /// For each stage in the order met, its new value's boundary condition if it has one.
    stages: Vec<Option<Boundary>>,
    /// A variable whose new stage has none.
    without_edges: Option<String>,
}

impl Evaluator<'_> {
    /// Leaves a loop to run time, if it reassigns stages. `count` depends only on arguments.
    pub(super) fn iterate(
        &mut self,
        span: Span,
        count: Option<Expr>,
        body: StepBody,
    ) -> Flow<bool> {
        let mut states = States::default();
        let steps = self.number(span, &mut states, "step", Expr::zero(Scalar::I64))?;
        let (failures, prints) = (self.failures.pending.len(), self.prints.len());
        loop {
            let mark = self.mark();
            self.state.record();
            self.state.commit(states.variables.clone());
            let mut test = Expr::bool(true);
            let changes = self.sealed(span, Context::Stages, &mut |this| {
                body(this, steps).map(|own| test = own)
            });
            let olds = Vec::from_iter(changes.iter().flatten().map(|(cell, _)| cell.get()));
            self.state.rewind();
            let changes = changes?;
            let found = self.note_changes(span, &mut states, &changes, &olds, mark.stages())?;
            if found.has_numbers || found.stages.iter().any(Option::is_some) {
                self.undo(&mark);
                self.add_states(span, &mut states, changes, olds, found.stages)?;
                continue;
            }
            if let Some(name) = found.without_edges {
                refuse!(
                    span,
                    "this loop runs at run time, so the stage that it assigns to `{name}` needs a boundary condition, which says how much of it to keep: write `{name} = next.repeat_edge_in((0..width, 0..height))` or the like"
                );
            }
            if states.grids.is_empty() {
                return Ok(false);
            }
            // The count of steps takes on what a step does outside its stages.
            let mut counted = steps + 1;
            self.print_with(prints, &[], std::slice::from_mut(&mut counted));
            let code = self.take_code(failures);
            states.numbers[0].next = code.map_or(counted, |code| counted.reporting(code));
            self.restore(&mark.noted);
            self.complete(span, states, count, test, mark.stages())?;
            return Ok(true);
        }
    }

    /// Notes the next value of each state, and what else has changed. `first` is the body's first stage.
    fn note_changes(
        &mut self,
        span: Span,
        states: &mut States,
        changes: &Changes,
        olds: &[Value],
        first: usize,
    ) -> Flow<Findings> {
        let mut found = Findings::default();
        let States { numbers, grids, .. } = states;
        numbers.iter_mut().for_each(|it| it.next = it.now);
        (grids.iter_mut()).for_each(|it| it.next = Value::Stage(it.now, None));
        for ((cell, new), old) in changes.iter().zip(olds) {
            let mut others = Vec::new();
            let mut number = |old: Expr, new: Expr| {
                match numbers.iter_mut().find(|it| it.now == old) {
                    Some(known) => known.next = new,
                    None => found.has_numbers |= old != new,
                }
                old
            };
            let mut stage = |old: Source, new: &Value| {
                match grids.iter_mut().find(|it| it.now == old) {
                    Some(known) => known.next = new.clone(),
                    None => others.push((old, new.clone())),
                }
                old
            };
            let (number, stage) = (&mut number, &mut stage);
            let kept = old.zip(new, &mut Differences { number, stage });
            let is_new =
                |part: &Value| matches!(part, Value::Stage(Source::Stage(id), _) if id.0 >= first);
            if kept.is_none_or(|kept| kept.contains(&is_new)) {
                refuse!(
                    span,
                    "this loop runs at run time, so it can only replace one stage or number with another. It cannot change the length of a `Vec` or what a variable refers to, or give a stage to a variable that had none"
                );
            }
            for (old, new) in others {
                self.attempt().reassigns = true;
                let name = self.name_of_cell(cell);
                let mut leaves = choices(&new, Expr::bool(true)).into_iter().flatten();
                let boundary = leaves
                    .find(|it| it.1 != old)
                    .and_then(|it| self.boundary_of(it.1));
                match &boundary {
                    Some(boundary) => self.check_edges(span, &name, boundary)?,
                    None => found.without_edges = Some(name.to_string()),
                }
                found.stages.push(boundary);
            }
        }
        Ok(found)
    }

    fn check_edges(&mut self, span: Span, name: &str, boundary: &Boundary) -> Flow<()> {
        if let Some(dimension) = boundary.sides.iter().position(Option::is_none) {
            refuse!(
                span,
                "this loop keeps `{name}` from one step to the next, so it needs edges in every dimension: write a range in place of `..` in dimension {dimension}"
            );
        }
        let first = self.attempt().first;
        let exterior = Vec::from_iter(boundary.exterior.iter().flat_map(Value::leaves));
        let is_new = |source: &Source| matches!(source, Source::Stage(id) if id.0 >= first);
        if sources_read(&exterior).iter().any(is_new) {
            refuse!(
                span,
                "the value outside the edges of `{name}` must be the same in every step: work it out before the loop"
            );
        }
        Ok(())
    }

    /// Makes states for what [`Self::note_changes`] has found.
    fn add_states(
        &mut self,
        span: Span,
        states: &mut States,
        changes: Changes,
        olds: Vec<Value>,
        boundaries: Vec<Option<Boundary>>,
    ) -> Flow<()> {
        let mut boundaries = boundaries.into_iter();
        for ((cell, new), old) in changes.into_iter().zip(olds) {
            // The first round lists what needs a state, and the second puts those in place.
            let (mut numbers, mut stages) = (Vec::new(), Vec::new());
            let number = &mut |old: Expr, new: Expr| {
                let is_known = old == new || states.numbers.iter().any(|it| it.now == old);
                numbers.push((old, !is_known));
                old
            };
            let stage = &mut |old: Source, _: &Value| {
                let is_known = states.grids.iter().any(|it| it.now == old);
                stages.push((
                    old,
                    if is_known {
                        None
                    } else {
                        boundaries.next().flatten()
                    },
                ));
                old
            };
            old.zip(&new, &mut Differences { number, stage });
            let name = self.name_of_cell(&cell);
            for (value, _) in numbers.iter_mut().filter(|it| it.1) {
                *value = self.number(span, states, &name, *value)?;
            }
            for (source, boundary) in &mut stages {
                if let Some(boundary) = boundary.take() {
                    *source = self.grid(span, states, &name, *source, boundary)?;
                }
            }
            let (mut numbers, mut stages) = (numbers.into_iter(), stages.into_iter());
            let number = &mut |old: Expr, _: Expr| numbers.next().map_or(old, |it| it.0);
            let stage = &mut |old: Source, _: &Value| stages.next().map_or(old, |it| it.0);
            let value = old.zip(&new, &mut Differences { number, stage });
            states.set(cell, value.unwrap_or(old));
        }
        if states.numbers.len() > limits::COMPONENTS {
            refuse!(
                span,
                "this loop carries more than {} values: make them a stage",
                limits::COMPONENTS
            );
        }
        Ok(())
    }

    /// Adds a state for a number, and returns its value in a step.
    fn number(&mut self, span: Span, states: &mut States, name: &str, initial: Expr) -> Flow<Expr> {
        let state = self.single(span, &format!("{name}_state"), initial)?;
        self.sources.states.push(state);
        let now = Expr::read(Source::Stage(state), 0, Vec::new(), initial.scalar());
        let (name, next) = (name.to_owned(), now);
        states.numbers.push(Number {
            name,
            state,
            now,
            next,
        });
        Ok(now)
    }

    /// Adds a state for a stage, and returns what stands for it in a step.
    fn grid(
        &mut self,
        span: Span,
        states: &mut States,
        name: &str,
        initial: Source,
        boundary: Boundary,
    ) -> Flow<Source> {
        let state = self.copy(
            span,
            &format!("{name}_state"),
            &[(Expr::bool(true), initial)],
        )?;
        self.sources.states.push(state);
        let mut grid = Grid {
            name: name.to_owned(),
            initial,
            now: initial,
            boundary,
            state,
            is_initial: None,
            next: Value::Unset,
        };
        let mut is_initial = None;
        if !self
            .boundary_of(initial)
            .is_some_and(|it| it.is_like(&grid.boundary))
        {
            grid.is_initial = Some(states.numbers.len());
            is_initial = Some(self.number(
                span,
                states,
                &format!("{name}_is_initial"),
                Expr::bool(true),
            )?);
        }
        grid.now = self.seen(span, &format!("{name}_now"), &grid, state, is_initial)?;
        let now = grid.now;
        states.grids.push(grid);
        Ok(now)
    }

    /// What a variable holds, if `stored` has its values inside the edges.
    fn seen(
        &mut self,
        span: Span,
        name: &str,
        grid: &Grid,
        stored: StageId,
        is_initial: Option<Expr>,
    ) -> Flow<Source> {
        let boundary = grid.boundary.on(Source::Stage(stored));
        let mut whole = self.with_boundary(span, name, boundary)?;
        if let Some(is_initial) = is_initial {
            let vars = Self::plain_vars(grid.boundary.sides.len());
            whole = self.define_hidden(span, name, vars, &mut |this, vars| {
                let point = Vec::from_iter(vars.iter().map(|var| var.expr()));
                let inside = grid.boundary.contains(&point).likely();
                let kept = this.read(span, Source::Stage(whole), point.clone())?;
                let is_kept = inside.or(!is_initial);
                let initial = this.read_for(span, !is_kept, grid.initial, point)?;
                this.choose(span, is_kept, &kept, &initial)
            })?;
        }
        Ok(Source::Stage(whole))
    }

    /// Adds the iteration, and gives the variables their last values. `first` is the body's first stage.
    fn complete(
        &mut self,
        span: Span,
        mut states: States,
        count: Option<Expr>,
        test: Expr,
        first: usize,
    ) -> Flow<()> {
        let reached = self.reached();
        let test = self.algebra.select(reached, test, Expr::bool(false));
        if test.is_true() && count.is_none() {
            refuse!(
                span,
                "this loop never ends: give it a condition or a `break`"
            );
        }
        let test = self.condition(span, "goes_on", test)?;
        let mut carried = Vec::new();
        for grid in &states.grids {
            let (next, advances) = self.next_of(span, grid, first, &carried)?;
            if let Some(number) = grid.is_initial.map(|it| &mut states.numbers[it]) {
                number.next = self.algebra.tidy(number.now.and(!advances));
            }
            let (first, last) = grid.boundary.corners().into_iter().unzip();
            carried.push(Carried {
                state: grid.state,
                next,
                advances: self.condition(span, &format!("{}_changes", grid.name), advances)?,
                result: grid.state,
                first,
                last,
            });
        }
        // The number of steps is kept only for a step that uses it.
        let mut used = Vec::from_iter(states.numbers[1..].iter().map(|it| it.next));
        used.extend(
            self.pipeline.stages[first..]
                .iter()
                .flat_map(|it| it.exprs()),
        );
        let steps = &states.numbers[0];
        let is_used = steps.next != steps.now + 1
            || sources_read(&used).contains(&Source::Stage(steps.state));
        let skipped = usize::from(!is_used);
        for number in &states.numbers[skipped..] {
            carried.push(Carried {
                state: number.state,
                next: self.single(span, &format!("{}_next", number.name), number.next)?,
                advances: None,
                result: number.state,
                first: Vec::new(),
                last: Vec::new(),
            });
        }
        // A test over a whole image then runs once in each step, in parallel and in vectors.
        let own = (self.attempt().first..self.pipeline.stages.len()).map(StageId);
        let own = Vec::from_iter(own.filter(|&it| self.pipeline.duty_of(it).is_none()));
        self.share_out_folds(&own)?;
        for each in &mut carried {
            let name = self
                .pipeline
                .stage(each.state)
                .name
                .replace("_state", "_result");
            each.result = self.copy(
                span,
                &name,
                &[(Expr::bool(true), Source::Stage(each.state))],
            )?;
        }
        self.leave_iteration(span, &states, &carried)?;
        self.pipeline.iterations.push(Iteration {
            span,
            count,
            test,
            carried,
        });
        Ok(())
    }

    /// The stage that a step leaves in a state, and the condition for its leaving one.
    fn next_of(
        &mut self,
        span: Span,
        grid: &Grid,
        first: usize,
        others: &[Carried],
    ) -> Flow<(StageId, Expr)> {
        let mut all = choices(&grid.next, Expr::bool(true)).unwrap_or_default();
        let stays = all.extract_if(.., |it| it.1 == grid.now).map(|it| it.0);
        let advances = self.algebra.tidy(!stays.fold(Expr::bool(false), Expr::or));
        for (_, source) in &mut all {
            let Some(boundary) = self
                .boundary_of(*source)
                .filter(|it| it.is_like(&grid.boundary))
            else {
                refuse!(
                    span,
                    "every stage that this loop assigns to `{}` needs the same boundary condition, with the same edges",
                    grid.name
                );
            };
            *source = boundary.source;
        }
        if all.is_empty() {
            all.push((Expr::bool(true), Source::Stage(grid.state)));
        }
        // A stage of the step is computed straight into the state's second copy.
        if let Source::Stage(id) = all[0].1
            && all.iter().all(|it| it.1 == all[0].1)
            && id.0 >= first
            && self.pipeline.stage(id).external().is_none()
            && self.pipeline.carrying(id).is_none()
            && self.sources.stages[id.0].failures.is_empty()
            && others.iter().all(|it| it.next != id)
        {
            return Ok((id, advances));
        }
        Ok((
            self.copy(span, &format!("{}_next", grid.name), &all)?,
            advances,
        ))
    }

    /// Makes the changed variables read the results.
    fn leave_iteration(&mut self, span: Span, states: &States, carried: &[Carried]) -> Flow<()> {
        let result_of = |state| {
            carried
                .iter()
                .find(|it| it.state == state)
                .map_or(state, |it| it.result)
        };
        let last = |number: &Number| {
            let result = Source::Stage(result_of(number.state));
            Expr::read(result, 0, Vec::new(), number.now.scalar())
        };
        let mut stages = Vec::new();
        for grid in &states.grids {
            let is_initial = grid.is_initial.map(|it| last(&states.numbers[it]));
            let stage = self.seen(span, &grid.name, grid, result_of(grid.state), is_initial)?;
            // A schedule finds the stages of a step through the variable, as it would if unrolled.
            let assigned = choices(&grid.next, Expr::bool(true)).into_iter().flatten();
            if let (Some(Source::Stage(like)), Source::Stage(own)) =
                (assigned.map(|it| it.1).max(), stage)
            {
                self.sources.stages[own.0].scopes = self.sources.stages[like.0].scopes.clone();
            }
            stages.push((grid.now, stage));
        }
        for (cell, value) in &states.variables {
            let value = with_stages(value, &stages).map(&mut |leaf| {
                states
                    .numbers
                    .iter()
                    .find(|it| it.now == leaf)
                    .map_or(leaf, last)
            });
            self.state.replace(cell, value);
        }
        Ok(())
    }

    /// A stage that holds a condition, unless that is always true.
    fn condition(&mut self, span: Span, name: &str, value: Expr) -> Flow<Option<StageId>> {
        (!value.is_true())
            .then(|| self.single(span, name, value))
            .transpose()
    }

    /// A stage with no dimensions.
    fn single(&mut self, span: Span, name: &str, value: Expr) -> Flow<StageId> {
        self.define_hidden(span, name, Vec::new(), &mut |_, _| Ok(value.into()))
    }

    /// A stage with the values of the first source whose condition holds, or else of the last. It reports
    /// their failures, since a state has no room for them.
    fn copy(&mut self, span: Span, name: &str, sources: &[(Expr, Source)]) -> Flow<StageId> {
        let vars = Self::plain_vars(self.dimensions(sources[0].1));
        let stage = self.define_hidden(span, name, vars, &mut |this, vars| {
            let point = Vec::from_iter(vars.iter().map(|var| var.expr()));
            let mut value = None;
            for &(condition, source) in sources.iter().rev() {
                let own = this.read_for(span, condition, source, point.clone())?;
                value = Some(match value {
                    Some(later) => this.choose(span, condition, &own, &later)?,
                    None => own,
                });
            }
            Ok(value.unwrap_or(Value::Unset))
        })?;
        self.report_all_in_place(stage);
        Ok(stage)
    }

    /// A read whose failures count only where a condition holds.
    fn read_for(
        &mut self,
        span: Span,
        condition: Expr,
        source: Source,
        point: Vec<Expr>,
    ) -> Flow<Value> {
        let first = self.failures.pending.len();
        let value = self.read(span, source, point)?;
        self.restrict_failures(first, condition);
        Ok(value)
    }
}

impl States {
    fn set(&mut self, cell: Rc<Cell>, value: Value) {
        self.variables
            .retain(|(other, _)| !Rc::ptr_eq(other, &cell));
        self.variables.push((cell, value));
    }
}

/// A value with some of its stages replaced.
fn with_stages(value: &Value, changes: &[(Source, Source)]) -> Value {
    match (value, value.parts()) {
        (Value::Stage(source, _), _) => {
            let change = changes.iter().find(|it| it.0 == *source);
            change.map_or(value.clone(), |it| Value::Stage(it.1, None))
        }
        (_, Some(parts)) => {
            value.with_parts(parts.iter().map(|it| with_stages(it, changes)).collect())
        }
        _ => value.clone(),
    }
}
