//! Turns the loops and assignments of an update into one perfect nest for each stage.
//!
//! Where a loop's body has several parts, a hidden loop runs over them. Each part's own loops run
//! once while it is another's turn.

use super::scans::{Keep, Locals, Role, assignments};
use super::updates::{Assign, Nest, NestedLoop, Step, stretch_of};
use super::{Evaluator, Flow};
use halide_analysis::Linear;
use halide_analysis::guards::{join, limit};
use halide_analysis::regions::sources_read;
use halide_ir::{
    Assignment, Break, Expr, Kind, Local, LoopRange, Map, Read, Rewriter, Set, Source, StageId,
    Update, UpdateLoop, Var,
};
use halide_manifest::diagnostic::Span;
use halide_manifest::limits;
use halide_manifest::refuse;

/// The building of one stage's update.
struct Builder<'a> {
    stage: StageId,
    /// Every assignment of the nest, to any stage.
    assignments: &'a [&'a Assign],
    /// The variable of each dimension that `domain()` covers here, and those of the first assignment.
    domain: Vec<UpdateLoop>,
    first_domain: Option<Vec<UpdateLoop>>,
    /// The other stages that are read.
    uses: Vec<(StageId, Span)>,
    locals: Locals,
    /// For each local, the variable of the outermost loop that it lasts through.
    homes: Map<Var, Var>,
    /// The variables of loops that have become one with an earlier part's, and that loop's.
    shared: Map<Var, Var>,
}

/// Some of an update's loops, and all that is inside them.
#[derive(Default)]
struct Part {
    update: Update,
    writes: Vec<Write>,
}

/// A [`Keep`] step, in terms of the update's loops and locals.
struct Write {
    role: Role,
    var: Var,
    condition: Expr,
    value: Expr,
}

impl Evaluator<'_> {
    /// Adds the updates to their stages, or after an error changes nothing.
    pub(super) fn commit_nest(&mut self, span: Span, nest: &Nest) -> Flow<()> {
        let (assignments, mut stages) = (assignments(&nest.steps), Vec::new());
        for assign in &assignments {
            if !stages.contains(&assign.stage) {
                stages.push(assign.stage);
            }
        }
        let (mut updates, mut uses) = (Vec::new(), Vec::new());
        for stage in stages {
            if self.pipeline.stage(stage).updates.len() >= limits::UPDATES {
                refuse!(
                    span,
                    "a stage has at most {} updates: write a loop over a range",
                    limits::UPDATES
                );
            }
            let locals = Locals::of(self, stage, &nest.steps);
            let mut builder = Builder {
                stage,
                assignments: &assignments,
                domain: Vec::new(),
                first_domain: None,
                uses: Vec::new(),
                homes: locals.self_starting.clone(),
                locals,
                shared: Map::default(),
            };
            if let Some(mut part) = self.perfect(&mut builder, &nest.steps)? {
                let domain = builder.first_domain.take().unwrap_or_default();
                part.update.loops.splice(..0, domain);
                let mut update = self.completed_update(&builder, part);
                self.rename_repeats(&mut update);
                updates.push((
                    stage,
                    Update {
                        span,
                        reassociate: nest.reassociate,
                        ..update
                    },
                ));
            }
            uses.extend(builder.uses);
        }
        for (stage, update) in updates {
            self.sources.stages[stage.0].is_formula = false;
            self.pipeline.stages[stage.0].updates.push(update);
            self.report_in_place(stage);
        }
        for (stage, span) in uses {
            self.sources.stages[stage.0].first_use.get_or_insert(span);
        }
        Ok(())
    }

    /// The whole update, once its part has all its loops.
    fn completed_update(&mut self, builder: &Builder, part: Part) -> Update {
        let mut update = part.update;
        let depth_of = |mut var: Var| {
            while let Some(&shared) = builder.shared.get(&var) {
                var = shared;
            }
            let depth = update.loops.iter().position(|it| it.var == var);
            depth.expect("a local lasts through a loop of its update")
        };
        for (place, var) in builder.locals.vars.iter().enumerate() {
            let mut next = Expr::read(Source::Local(place), 0, Vec::new(), var.ty().scalar);
            for write in part.writes.iter().filter(|it| it.var == *var) {
                next = self.algebra.select(write.condition, write.value, next);
            }
            let (name, depth) = (var.name().to_owned(), depth_of(builder.homes[var]));
            update.locals.push(Local { name, depth, next });
        }
        for write in part.writes.iter().filter(|it| it.role == Role::Stop) {
            let condition = self
                .algebra
                .select(write.condition, write.value, Expr::bool(false));
            let depth = depth_of(write.var);
            update.breaks.push(Break { depth, condition });
        }
        update
    }

    /// The part of an update that `steps` make, without its `domain()` loops.
    fn perfect(&mut self, builder: &mut Builder, steps: &[Step]) -> Flow<Option<Part>> {
        let (mut parts, mut stretch) = (Vec::<Part>::new(), None);
        let mut started = Vec::new();
        for step in steps {
            let previous = stretch;
            let mut open = |parts: &mut Vec<Part>, own: Expr| {
                if stretch.replace(own) != Some(own) {
                    parts.push(Part::default());
                }
                parts.len() - 1
            };
            match step {
                Step::Assign(assign) if assign.stage == builder.stage => {
                    let last = open(&mut parts, assign.stretch);
                    parts[last]
                        .update
                        .assignments
                        .push(self.assignment(builder, assign)?);
                }
                // A hint is not worth a part of its own.
                Step::Keep(keep) if keep.role == Role::Stop && previous != Some(keep.stretch) => {}
                Step::Keep(keep) if builder.locals.needs(keep) => {
                    let last = open(&mut parts, keep.stretch);
                    parts[last].writes.push(self.write_of(builder, keep)?);
                    started.extend((keep.role == Role::Start).then_some(keep.var));
                }
                Step::Assign(_) | Step::Keep(_) => {}
                Step::Loop(nested) => {
                    if let Some(inner) = self.loop_part(builder, nested)? {
                        parts.push(inner);
                        stretch = None;
                    }
                }
            }
        }
        if parts.len() < 2 {
            return Ok(parts.pop());
        }
        let whole = self.in_turn(builder, parts);
        let phase = whole.update.loops[0].var;
        builder
            .homes
            .extend(started.into_iter().map(|var| (var, phase)));
        Ok(Some(whole))
    }

    fn loop_part(&mut self, builder: &mut Builder, nested: &NestedLoop) -> Flow<Option<Part>> {
        let (outer, mut header) = (builder.domain.len(), nested.header);
        builder.domain.extend(nested.domain_of.map(|_| header));
        let inner = self.perfect(builder, &nested.steps)?;
        builder.domain.truncate(outer);
        let Some(mut inner) = inner else {
            return Ok(None);
        };
        if let Some(other) = nested.domain_of.filter(|&owner| owner != builder.stage) {
            let (name, other) = (
                &self.pipeline.stage(builder.stage).name,
                &self.pipeline.stage(other).name,
            );
            refuse!(
                nested.span,
                "this loop over the domain of `{other}` assigns to `{name}`: give `{name}` a loop over `{name}.domain()`"
            );
        }
        if let LoopRange::Range { start, end, .. } = &mut header.range {
            let mut locals = builder.locals.vars.iter();
            if let Some(var) = locals.find(|&&var| start.uses(var) || end.uses(var)) {
                refuse!(
                    nested.span,
                    "the range of this loop depends on `{}`, which the update carries: loop over the longest range, and `break`",
                    var.name()
                );
            }
            let mut ends = [*start, *end];
            self.release(builder, nested.span, None, &mut ends)?;
            (*start, *end) = (ends[0], ends[1]);
            inner.update.loops.insert(0, header);
        }
        Ok(Some(inner))
    }

    fn write_of(&mut self, builder: &mut Builder, keep: &Keep) -> Flow<Write> {
        let mut exprs = [self.all_hold(&keep.tests), keep.value];
        if !builder.domain.is_empty()
            || sources_read(&exprs).contains(&Source::Stage(builder.stage))
        {
            self.join_domain(builder, keep.span)?;
        }
        exprs[0] = self.algebra.guard(exprs[0], &exprs[1..]);
        self.release(builder, keep.span, Some(keep.stretch), &mut exprs)?;
        Ok(Write {
            role: keep.role,
            var: keep.var,
            condition: exprs[0],
            value: exprs[1],
        })
    }

    /// Checks that the stage is accessed here under the same `domain()` loops as elsewhere.
    fn join_domain(&self, builder: &mut Builder, span: Span) -> Flow<()> {
        let mut domain = builder.domain.clone();
        domain.sort_by_key(|header| std::cmp::Reverse(dimension_of(header)));
        let dimensions =
            |domain: &[UpdateLoop]| domain.iter().map(dimension_of).collect::<Vec<_>>();
        let repeats = dimensions(&domain)
            .windows(2)
            .any(|pair| pair[0] == pair[1]);
        if repeats
            || dimensions(builder.first_domain.get_or_insert(domain.clone())) != dimensions(&domain)
        {
            refuse!(
                span,
                "every assignment of one update needs the same `domain()` variables, each once: make these separate loops"
            );
        }
        Ok(())
    }

    fn assignment(&mut self, builder: &mut Builder, assign: &Assign) -> Flow<Assignment> {
        let span = assign.span;
        self.join_domain(builder, span)?;
        self.check_domain(builder, span, &assign.site)?;
        let reached = self.all_hold(&assign.tests);
        let site = self.narrowed_by(assign.tests.clone(), assign.site.clone(), false);
        let mut exprs = [&[reached], &site.coords[..], &assign.values[..]].concat();
        exprs[0] = join(site.guard, self.algebra.guard(reached, &exprs[1..]));
        if let Some(code) = assign.failure {
            exprs[0] = Expr::bool(true).reporting(code).and(exprs[0]);
        }
        self.release(builder, span, Some(assign.stretch), &mut exprs)?;
        let values = exprs.split_off(1 + assign.site.len());
        Ok(Assignment {
            span,
            condition: exprs.remove(0),
            site: exprs,
            values,
        })
    }

    fn check_domain(&self, builder: &Builder, span: Span, site: &[Expr]) -> Flow<()> {
        for header in &builder.domain {
            let (dimension, var) = (dimension_of(header), header.var);
            if site.get(dimension) != Some(&var.expr()) {
                refuse!(
                    span,
                    "`{}` comes from `domain()`, so it must stand bare as coordinate {dimension} of every access to `{}`: write `_` in its place, and loop over a range",
                    var.name(),
                    self.pipeline.stage(builder.stage).name
                );
            }
        }
        Ok(())
    }

    /// Checks the reads in some expressions, takes off their marks, and gives the `domain()`
    /// variables of all the parts one name.
    fn release(
        &mut self,
        builder: &mut Builder,
        span: Span,
        stretch: Option<Expr>,
        exprs: &mut [Expr],
    ) -> Flow<()> {
        if !builder.locals.vars.is_empty() {
            let values = &mut builder.locals.values;
            exprs
                .iter_mut()
                .for_each(|expr| *expr = self.replace(*expr, values));
        }
        let (mut marked, mut seen) = (Vec::new(), Set::default());
        for expr in exprs.iter() {
            expr.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Read(
                    read @ Read {
                        source: Source::Stage(stage),
                        ..
                    },
                ) = node.kind()
                    && stretch_of(read).is_some()
                {
                    marked.push((
                        *stage,
                        read,
                        self.pipeline.spans.get(&node).copied().unwrap_or(span),
                    ));
                }
                node.has_reads()
            });
        }
        let mut changes = Map::default();
        for (stage, read, span) in marked {
            self.check_read(builder, span, stage, read, stretch)?;
            let tests = read.guard.conjuncts().into_iter();
            changes.insert(
                read.guard,
                Expr::all(tests.filter(|&test| Some(test) != stretch_of(read))),
            );
        }
        for (own, first) in builder.domain.iter().flat_map(|own| {
            builder
                .first_domain
                .iter()
                .flatten()
                .map(move |first| (own, first))
        }) {
            if dimension_of(own) == dimension_of(first) {
                changes.insert(own.var.expr(), first.var.expr());
            }
        }
        exprs
            .iter_mut()
            .for_each(|expr| *expr = self.replace(*expr, &mut changes));
        Ok(())
    }

    fn check_read(
        &mut self,
        builder: &mut Builder,
        span: Span,
        stage: StageId,
        read: &Read,
        stretch: Option<Expr>,
    ) -> Flow<()> {
        let name = self.pipeline.stage(stage).name.clone();
        let mut writes = builder
            .assignments
            .iter()
            .filter(|assign| assign.stage == stage)
            .peekable();
        if stage != builder.stage {
            if writes.peek().is_some() {
                refuse!(
                    span,
                    "`{name}` is used by another stage in the loop that updates it: make the two one stage with a tuple for its value, or write two loops"
                );
            }
            builder.uses.push((stage, span));
            return Ok(());
        }
        if stretch.is_none() {
            refuse!(
                span,
                "the range of a loop that updates `{name}` cannot read `{name}`: keep that value in another stage"
            );
        }
        let mut is_apart = |(&a, &b): (&Expr, &Expr)| {
            let (a, b) = (self.algebra.limits(a), self.algebra.limits(b));
            a.1 < b.0 || b.1 < a.0
        };
        if stretch != stretch_of(read)
            && !writes.all(|write| write.site.iter().zip(&read.coords).any(&mut is_apart))
        {
            refuse!(
                span,
                "`{name}` is read here, and the value is used in or after a loop that changes `{name}`: read it where it is used"
            );
        }
        self.check_domain(builder, span, &read.coords)
    }

    /// Applies `changes` and adds to them, keeping the spans of what is rebuilt.
    pub(super) fn replace(&mut self, expr: Expr, changes: &mut Map<Expr, Expr>) -> Expr {
        if let Some(&new) = changes.get(&expr) {
            return new;
        }
        let new = expr.map_children(&mut |child| self.replace(child, changes));
        self.inherit_span(expr, new);
        changes.insert(expr, new);
        new
    }

    pub(super) fn inherit_span(&mut self, old: Expr, new: Expr) {
        if new != old
            && let Some(&span) = self.pipeline.spans.get(&old)
        {
            self.pipeline.spans.entry(new).or_insert(span);
        }
    }

    fn rename(&mut self, update: &mut Update, writes: &mut [Write], place: usize, var: Var) {
        let old = std::mem::replace(&mut update.loops[place].var, var);
        let mut changes = Map::from_iter([(old.expr(), var.expr())]);
        update.map_exprs(&mut |expr| self.replace(expr, &mut changes));
        for expr in writes
            .iter_mut()
            .flat_map(|it| [&mut it.condition, &mut it.value])
        {
            *expr = self.replace(*expr, &mut changes);
        }
    }

    /// One nest that runs each part in turn.
    fn in_turn(&mut self, builder: &mut Builder, mut parts: Vec<Part>) -> Part {
        let phase = Var::index("phase");
        let range = LoopRange::Range {
            start: Expr::index(0),
            end: Expr::index(parts.len() as i64),
            reversed: false,
        };
        let mut whole = Part::default();
        whole.update.loops.push(UpdateLoop { var: phase, range });
        while let Some(&shared) = parts[0].update.loops.first()
            && parts.iter().all(|part| {
                part.update
                    .loops
                    .first()
                    .is_some_and(|own| are_alike(own, &shared))
            })
        {
            for Part { update, writes } in &mut parts {
                let own = Some(update.loops[0].var).filter(|&own| own != shared.var);
                builder.shared.extend(own.map(|own| (own, shared.var)));
                self.rename(update, writes, 0, shared.var);
                update.loops.remove(0);
            }
            whole.update.loops.push(shared);
        }
        for (turn, part) in parts.into_iter().enumerate() {
            let is_turn = phase.expr().equals(turn as i64);
            let mut inside = Expr::bool(true);
            for mut header in part.update.loops {
                if let LoopRange::Range { start, end, .. } = &mut header.range {
                    // This tells bounds inference that an empty range reads nothing.
                    if !self.algebra.tidy(start.lt(*end)).is_true() {
                        inside = inside
                            .and(limit(&Linear::term(header.var.expr()), *end - 1, true).likely());
                    }
                    *end = is_turn.select(*end, self.algebra.tidy(*start + 1));
                }
                whole.update.loops.push(header);
            }
            let (guard, runs) = (self.data_free(inside), is_turn.and(inside));
            let mut guarded = Rewriter::new(Expr::has_reads, |node| match node.kind() {
                Kind::Read(read) => Expr::new(
                    Kind::Read(Read {
                        guard: join(read.guard, guard),
                        ..read.clone()
                    }),
                    node.ty(),
                ),
                _ => node,
            });
            for mut assignment in part.update.assignments {
                let exprs = assignment.site.iter_mut().chain(&mut assignment.values);
                exprs.for_each(|expr| *expr = guarded.apply(*expr));
                let own = guarded.apply(assignment.condition);
                let whole_test = match own.has_reports() {
                    true => runs.select(own, Expr::bool(false)),
                    false => self.algebra.select(runs, own, Expr::bool(false)),
                };
                // The parts that narrow the site stay in sight.
                assignment.condition = join(whole_test, guard.and(self.data_free(own)));
                whole.update.assignments.push(assignment);
            }
            for mut write in part.writes {
                let own = guarded.apply(write.condition);
                write.condition = self.algebra.select(runs, own, Expr::bool(false));
                write.value = guarded.apply(write.value);
                whole.writes.push(write);
            }
        }
        whole
    }

    /// The conjuncts of a condition that depend only on coordinates and arguments.
    fn data_free(&self, condition: Expr) -> Expr {
        Expr::all(
            condition
                .conjuncts()
                .into_iter()
                .filter(|&test| self.algebra.is_placed(test)),
        )
    }

    /// A second loop named `x` becomes `x_2`.
    fn rename_repeats(&mut self, update: &mut Update) {
        let mut counts = Map::<&str, usize>::default();
        for place in 0..update.loops.len() {
            let name = update.loops[place].var.name();
            let count = *counts
                .entry(name)
                .and_modify(|count| *count += 1)
                .or_insert(1);
            if count > 1 {
                self.rename(
                    update,
                    &mut [],
                    place,
                    Var::index(&format!("{name}_{count}")),
                );
            }
        }
    }
}

fn dimension_of(header: &UpdateLoop) -> usize {
    match header.range {
        LoopRange::Domain(dimension) => dimension,
        LoopRange::Range { .. } => usize::MAX,
    }
}

fn are_alike(a: &UpdateLoop, b: &UpdateLoop) -> bool {
    let key = |header: &UpdateLoop| match header.range {
        LoopRange::Range {
            start,
            end,
            reversed,
        } => Some((header.var.name(), start, end, reversed)),
        LoopRange::Domain(_) => None,
    };
    key(a) == key(b)
}
