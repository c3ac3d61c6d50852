//! Turns the loops and assignments of an update into one perfect nest for each stage.
//!
//! Where a loop's body has several parts, a hidden loop runs over them. Each part's own loops run
//! once while it is another's turn.

use super::updates::{Assign, Nest, Step, stretch_of};
use super::{Evaluator, Flow};
use halide_analysis::Linear;
use halide_analysis::guards::{join, limit};
use halide_ir::{
    Assignment, Expr, Kind, LoopRange, Map, Read, Rewriter, Set, Source, StageId, Update,
    UpdateLoop, Var,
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
}

impl Evaluator<'_> {
    /// Adds the updates to their stages, or after an error changes nothing.
    pub(super) fn commit_nest(&mut self, span: Span, nest: Nest) -> Flow<()> {
        let (mut assignments, mut stages) = (Vec::new(), Vec::new());
        gather(&nest.steps, &mut assignments);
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
            let mut builder = Builder {
                stage,
                assignments: &assignments,
                domain: Vec::new(),
                first_domain: None,
                uses: Vec::new(),
            };
            if let Some(mut update) = self.perfect(&mut builder, &nest.steps)? {
                update
                    .loops
                    .splice(..0, builder.first_domain.unwrap_or_default());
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

    /// The part of an update that `steps` make, without its `domain()` loops.
    fn perfect(&mut self, builder: &mut Builder, steps: &[Step]) -> Flow<Option<Update>> {
        let (mut parts, mut stretch) = (Vec::<Update>::new(), None);
        for step in steps {
            match step {
                Step::Assign(assign) if assign.stage == builder.stage => {
                    let assignment = self.assignment(builder, assign)?;
                    match parts.last_mut() {
                        Some(part) if stretch == Some(assign.stretch) => {
                            part.assignments.push(assignment)
                        }
                        _ => parts.push(Update {
                            span: assign.span,
                            loops: Vec::new(),
                            assignments: vec![assignment],
                            reassociate: false,
                        }),
                    }
                    stretch = Some(assign.stretch);
                }
                Step::Assign(_) => {}
                Step::Loop(nested) => {
                    let (outer, mut header) = (builder.domain.len(), nested.header);
                    builder.domain.extend(nested.domain_of.map(|_| header));
                    let inner = self.perfect(builder, &nested.steps)?;
                    builder.domain.truncate(outer);
                    let Some(mut inner) = inner else { continue };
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
                        let mut ends = [*start, *end];
                        self.release(builder, nested.span, None, &mut ends)?;
                        (*start, *end) = (ends[0], ends[1]);
                        inner.loops.insert(0, header);
                    }
                    parts.push(inner);
                    stretch = None;
                }
            }
        }
        Ok(if parts.len() > 1 {
            Some(self.in_turn(parts))
        } else {
            parts.pop()
        })
    }

    fn assignment(&mut self, builder: &mut Builder, assign: &Assign) -> Flow<Assignment> {
        let span = assign.span;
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

    fn rename(&mut self, update: &mut Update, place: usize, var: Var) {
        let old = std::mem::replace(&mut update.loops[place].var, var);
        let mut changes = Map::from_iter([(old.expr(), var.expr())]);
        update.map_exprs(&mut |expr| self.replace(expr, &mut changes));
    }

    /// One nest that runs each part in turn.
    fn in_turn(&mut self, mut parts: Vec<Update>) -> Update {
        let (phase, span) = (Var::index("phase"), parts[0].span);
        let range = LoopRange::Range {
            start: Expr::index(0),
            end: Expr::index(parts.len() as i64),
            reversed: false,
        };
        let mut whole = Update {
            span,
            loops: vec![UpdateLoop { var: phase, range }],
            assignments: Vec::new(),
            reassociate: false,
        };
        while let Some(&shared) = parts[0].loops.first()
            && parts.iter().all(|part| {
                part.loops
                    .first()
                    .is_some_and(|own| are_alike(own, &shared))
            })
        {
            for part in &mut parts {
                self.rename(part, 0, shared.var);
                part.loops.remove(0);
            }
            whole.loops.push(shared);
        }
        for (turn, part) in parts.into_iter().enumerate() {
            let is_turn = phase.expr().equals(turn as i64);
            let mut inside = Expr::bool(true);
            for mut header in part.loops {
                if let LoopRange::Range { start, end, .. } = &mut header.range {
                    // This tells bounds inference that an empty range reads nothing.
                    if !self.algebra.tidy(start.lt(*end)).is_true() {
                        inside = inside
                            .and(limit(&Linear::term(header.var.expr()), *end - 1, true).likely());
                    }
                    *end = is_turn.select(*end, self.algebra.tidy(*start + 1));
                }
                whole.loops.push(header);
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
            for mut assignment in part.assignments {
                let exprs = assignment.site.iter_mut().chain(&mut assignment.values);
                exprs.for_each(|expr| *expr = guarded.apply(*expr));
                let own = guarded.apply(assignment.condition);
                let whole_test = match own.has_reports() {
                    true => runs.select(own, Expr::bool(false)),
                    false => self.algebra.select(runs, own, Expr::bool(false)),
                };
                // The parts that narrow the site stay in sight.
                assignment.condition = join(whole_test, guard.and(self.data_free(own)));
                whole.assignments.push(assignment);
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
                self.rename(update, place, Var::index(&format!("{name}_{count}")));
            }
        }
    }
}

fn gather<'a>(steps: &'a [Step], assignments: &mut Vec<&'a Assign>) {
    for step in steps {
        match step {
            Step::Assign(assign) => assignments.push(assign),
            Step::Loop(nested) => gather(&nested.steps, assignments),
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
