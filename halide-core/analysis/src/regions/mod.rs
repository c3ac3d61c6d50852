//! Bounds inference: the box of each source that some points of a definition need.
//!
//! Boxes flow from consumers to producers through every stage, inlined or not. The same flow
//! gives the regions of a whole call and of one tile, and since intervals are monotone, a tile's
//! regions lie within the call's. That is why no schedule needs more of an input than another.
//!
//! A 3×3 blur in two stages, whose output is wanted over `0..=99` by `0..=49`:
//!
//! ```text
//! out(x, y)  = rows(x, y - 1) + rows(x, y) + rows(x, y + 1)       out     0..=99    0..=49
//! rows(x, y) = input(x - 1, y) + input(x, y) + input(x + 1, y)    rows    0..=99   -1..=50
//!                                                                 input  -1..=100  -1..=50
//! ```
//!
//! [`Regions::flow`] visits each stage after all its consumers. It takes the union of what they ask,
//! binds the stage's variables to that box, and asks [`Bounds`] for the interval of each coordinate
//! that the stage reads. A stage with updates is visited from its last definition to its first,
//! since each needs the one before it wherever it reads or writes.

mod accesses;
mod graph;
mod iteration;

pub use accesses::is_fixed;
pub use graph::{Graph, sources_read};

use crate::Facts;
use crate::bounds::{Bounds, Interval};
pub use accesses::{Access, Group};
use accesses::{Limit, summarize};
use halide_ir::{
    Dimension, Expr, ExprText, InputId, Kind, LoopRange, Map, Pipeline, Read, Scalar, Set, Source,
    Stage, StageId, Var,
};
use halide_manifest::diagnostic::{Diagnostic, Result};

use std::rc::Rc;

/// A box of a source's points.
#[derive(Clone, Debug)]
pub struct Region {
    pub dims: Vec<Interval>,
    /// Where this is false the region is empty and `dims` mean nothing. Elsewhere none is empty.
    pub used: Expr,
    /// The dimensions that data may put anywhere.
    unbounded: Vec<(usize, Chain)>,
}

/// Accesses, from an unbounded one back to the data that it depends on.
type Chain = Vec<Expr>;

/// A dimension of a stage that is computed over one interval, whatever part of it is needed.
#[derive(Clone, Copy)]
pub struct FixedDim {
    pub stage: StageId,
    pub dim: usize,
    pub interval: Interval,
}

/// Blocks of `modulus` points, each of which starts at `remainder` more than a multiple of that.
#[derive(Clone, Copy, Debug)]
pub struct Alignment {
    pub modulus: i64,
    pub remainder: i64,
}

/// A dimension of a stage that is computed in whole blocks, as far as those are `within` an interval.
#[derive(Clone, Copy)]
pub struct AlignedDim {
    pub stage: StageId,
    pub dim: usize,
    pub alignment: Alignment,
    pub within: Interval,
}

/// The intervals of a definition's variables.
#[derive(Clone)]
pub struct Scope {
    pub intervals: Vec<(Var, Interval)>,
    /// Entry `n` says whether the first `n` loops of an update run at all.
    pub used: Vec<Expr>,
    unbounded: Vec<(Var, Chain)>,
}

/// The regions asked of each source so far, one for each distinct `used`.
#[derive(Clone, Default)]
pub struct Needs(Map<Source, Vec<Region>>);

/// The result of [`Regions::flow`].
#[derive(Default)]
pub struct Flow {
    /// What others read of each source.
    pub needed: Map<Source, Region>,
    /// What each stage must hold, which includes all that its updates touch.
    pub stored: Map<StageId, Region>,
}

pub struct Regions<'a> {
    pipeline: &'a Pipeline,
    pub graph: Graph,
    pub bounds: Bounds,
    pub fixed: Vec<FixedDim>,
    pub aligned: Vec<AlignedDim>,
    /// Whether reads of other sources count wherever their guards fail too. Regions are then simpler,
    /// but may reach beyond the call's.
    pub ignores_guards: bool,
    arguments: Set<Var>,
    summaries: Map<(StageId, usize), Rc<Vec<Group>>>,
    /// Knows nothing, so that regions hold for any value of a loop's variable.
    plain: Facts,
}

impl Alignment {
    /// The start of the block that a point is in.
    fn start_of(self, point: Expr) -> Expr {
        (point - self.remainder).div_euclid(self.modulus) * self.modulus + self.remainder
    }

    /// The blocks that an interval touches.
    pub fn widen(self, interval: Interval) -> Interval {
        let last = self.start_of(interval.max) + (self.modulus - 1);
        Interval::new(self.start_of(interval.min), last)
    }
}

impl Region {
    pub fn new(dims: Vec<Interval>, used: Expr) -> Region {
        Region {
            dims,
            used,
            unbounded: Vec::new(),
        }
    }

    /// The whole or the part of a buffer argument.
    pub fn of(dims: &[Dimension]) -> Region {
        let side = |dim: &Dimension| Interval::new(dim.min.expr(), dim.max());
        Region::new(
            dims.iter().map(side).collect(),
            Expr::all(dims.iter().map(|dim| dim.extent.expr().gt(0))),
        )
    }

    pub fn extent(&self, dim: usize) -> Expr {
        self.dims[dim].max - self.dims[dim].min + 1
    }

    pub fn is_bounded(&self) -> bool {
        self.unbounded.is_empty()
    }

    pub fn map(&self, f: &mut dyn FnMut(Expr) -> Expr) -> Region {
        let dims = self
            .dims
            .iter()
            .map(|dim| Interval::new(f(dim.min), f(dim.max)))
            .collect();
        Region {
            dims,
            used: f(self.used),
            unbounded: self.unbounded.clone(),
        }
    }
}

impl Scope {
    pub fn new(used: Expr) -> Scope {
        Scope {
            intervals: Vec::new(),
            used: vec![used],
            unbounded: Vec::new(),
        }
    }

    /// Enters a loop that runs if `runs` holds.
    pub fn push(&mut self, var: Var, interval: Interval, runs: Expr) {
        self.intervals.push((var, interval));
        self.used.push(self.used[self.used.len() - 1].and(runs));
    }
}

impl<'a> Regions<'a> {
    /// `meanings` bound the stages' values: see `Plan::meanings`.
    pub fn new(pipeline: &'a Pipeline, meanings: &[Stage]) -> Self {
        Regions {
            pipeline,
            graph: Graph::of(pipeline),
            bounds: Bounds::by_definitions(pipeline, meanings),
            fixed: Vec::new(),
            aligned: Vec::new(),
            ignores_guards: false,
            arguments: pipeline.argument_vars(),
            summaries: Map::default(),
            plain: Facts::default(),
        }
    }

    /// What a call's outputs ask of their stages. `tidy` may simplify the ends.
    pub fn output_needs(&mut self, tidy: &mut dyn FnMut(Expr) -> Expr) -> Needs {
        let mut needs = Needs::default();
        for output in &self.pipeline.outputs {
            self.add(
                &mut needs,
                Source::Stage(output.stage),
                Region::of(&output.buffer.part).map(tidy),
            );
        }
        needs
    }

    /// The regions of a whole call.
    pub fn of_call(&mut self) -> Result<Flow> {
        let needs = self.output_needs(&mut |expr| expr);
        self.flow(needs, &|_| false, &mut |_, region| Ok(region))
    }

    /// Passes needs up through the stages that `is_done` does not stop at. `adjust` sees each
    /// one's region, and returns the region to compute.
    pub fn flow(
        &mut self,
        mut needs: Needs,
        is_done: &dyn Fn(StageId) -> bool,
        adjust: &mut dyn FnMut(StageId, Region) -> Result<Region>,
    ) -> Result<Flow> {
        let mut flow = Flow::default();
        for index in (0..self.graph.order.len()).rev() {
            let stage = self.graph.order[index];
            if is_done(stage) {
                continue;
            }
            let Some(parts) = needs.0.remove(&Source::Stage(stage)) else {
                continue;
            };
            let needed = self.union_all(parts);
            let mut needed = self.within_state(stage, needed);
            for fixed in self.fixed.iter().filter(|fixed| fixed.stage == stage) {
                needed.dims[fixed.dim] = fixed.interval;
            }
            for aligned in self.aligned.iter().filter(|aligned| aligned.stage == stage) {
                let blocks = aligned.alignment.widen(needed.dims[aligned.dim]);
                let Interval { min, max } = blocks.intersection(aligned.within);
                needed.dims[aligned.dim] =
                    Interval::new(self.plain.simplify(min), self.plain.simplify(max));
            }
            let needed = adjust(stage, needed)?;
            flow.stored
                .insert(stage, self.add_stage(stage, &needed, &mut needs)?);
            flow.needed.insert(Source::Stage(stage), needed);
        }
        for (source, parts) in needs.0 {
            flow.needed.insert(source, self.union_all(parts));
        }
        Ok(flow)
    }

    /// Adds what all of a stage's definitions read, and returns what the stage must hold.
    pub fn add_stage(
        &mut self,
        stage: StageId,
        needed: &Region,
        needs: &mut Needs,
    ) -> Result<Region> {
        if let Some(index) = self.pipeline.ended_by(stage) {
            self.add_iteration(index, needed.used, needs);
            return Ok(needed.clone());
        }
        let mut regions = self.definition_regions(stage, needed)?;
        for (definition, region) in regions.iter().enumerate() {
            let scope = self.scope(stage, definition, region)?;
            self.add_reads(stage, definition, &scope, needs)?;
        }
        Ok(regions.swap_remove(0))
    }

    /// For each definition, where its result is needed: by consumers, and by later updates.
    pub fn definition_regions(&mut self, stage: StageId, needed: &Region) -> Result<Vec<Region>> {
        let (own, mut regions) = (Source::Stage(stage), vec![needed.clone()]);
        for (index, update) in self.pipeline.stage(stage).updates.iter().enumerate().rev() {
            let mut region = regions[regions.len() - 1].clone();
            self.require_bounded(own, &region)?;
            let (scope, mut touched) = (self.scope(stage, index + 1, &region)?, Needs::default());
            self.add_accesses(
                (stage, index + 1),
                &scope,
                &|source| source == own,
                &mut touched,
            )?;
            for mut part in touched.0.remove(&own).unwrap_or_default() {
                self.require_bounded(own, &part)?;
                for each in &update.loops {
                    if let LoopRange::Domain(dim) = each.range {
                        part.dims[dim] = region.dims[dim];
                    }
                }
                region = self.union(&region, &part);
            }
            regions.push(region);
        }
        regions.reverse();
        Ok(regions)
    }

    /// The scope of a whole definition whose result is needed over `region`.
    pub fn scope(&mut self, stage: StageId, definition: usize, region: &Region) -> Result<Scope> {
        let (own, mut scope) = (self.pipeline.stage(stage), Scope::new(region.used));
        let Some(index) = definition.checked_sub(1) else {
            scope.intervals = own
                .vars
                .iter()
                .copied()
                .zip(region.dims.iter().copied())
                .collect();
            scope.unbounded = region
                .unbounded
                .iter()
                .map(|(dim, chain)| (own.vars[*dim], chain.clone()))
                .collect();
            return Ok(scope);
        };
        for each in &own.updates[index].loops {
            let (interval, runs) = match each.range {
                LoopRange::Domain(dim) => (region.dims[dim], Expr::bool(true)),
                LoopRange::Range { start, end, .. } => self.hull(stage, start, end, &scope)?,
            };
            scope.push(each.var, interval, runs);
        }
        Ok(scope)
    }

    /// All the values of a range in `stage`, and whether there are any.
    pub fn hull(
        &mut self,
        stage: StageId,
        start: Expr,
        end: Expr,
        scope: &Scope,
    ) -> Result<(Interval, Expr)> {
        self.range(start, end, scope).map_err(|chain| {
            self.unbounded_error("the end of a range", Source::Stage(stage), &chain)
        })
    }

    fn range(&mut self, start: Expr, end: Expr, scope: &Scope) -> Result<(Interval, Expr), Chain> {
        let min = self.interval(start, scope)?.min;
        let end = self.interval(end, scope)?.max;
        let interval = Interval::new(min, self.plain.simplify(end - 1));
        Ok((interval, self.plain.simplify(min.lt(end))))
    }

    pub fn interval(&mut self, expr: Expr, scope: &Scope) -> Result<Interval, Chain> {
        if let Some(&(_, interval)) = scope
            .intervals
            .iter()
            .rfind(|(var, _)| expr.as_var() == Some(*var))
            && scope.unbounded.is_empty()
        {
            return Ok(interval);
        }
        // Any data of 32 bits stands in for a variable that may be anywhere.
        let anything = Expr::read(
            Source::Input(InputId(usize::MAX)),
            0,
            Vec::new(),
            Scalar::I32,
        );
        let stand_ins: Vec<_> = scope
            .unbounded
            .iter()
            .map(|(var, _)| (*var, anything.cast(Scalar::Index)))
            .collect();
        self.bounds
            .of(expr.substitute_all(&stand_ins), &scope.intervals)
            .map_err(
                |unbounded| match scope.unbounded.iter().find(|(var, _)| expr.uses(*var)) {
                    Some((_, chain)) => chain.clone(),
                    None => unbounded.chain,
                },
            )
    }

    /// Adds what one definition reads of other sources.
    pub fn add_reads(
        &mut self,
        stage: StageId,
        definition: usize,
        scope: &Scope,
        needs: &mut Needs,
    ) -> Result<()> {
        self.add_accesses(
            (stage, definition),
            scope,
            &|source| source != Source::Stage(stage),
            needs,
        )
    }

    pub fn summary(&mut self, stage: StageId, definition: usize) -> Rc<Vec<Group>> {
        let summarize = || Rc::new(summarize(self.pipeline, &self.arguments, stage, definition));
        self.summaries
            .entry((stage, definition))
            .or_insert_with(summarize)
            .clone()
    }

    fn add_accesses(
        &mut self,
        (stage, definition): (StageId, usize),
        scope: &Scope,
        wanted: &dyn Fn(Source) -> bool,
        needs: &mut Needs,
    ) -> Result<()> {
        for group in self.summary(stage, definition).iter() {
            if !group.accesses.iter().any(|access| wanted(access.source)) {
                continue;
            }
            let scope = match self.ignores_guards && !wanted(Source::Stage(stage)) {
                true => self.unguarded(scope, group),
                false => self.narrow(scope, group),
            };
            for access in group.accesses.iter().filter(|access| wanted(access.source)) {
                let mut region = Region::new(Vec::new(), scope.used[0]);
                for (dim, coord) in access.coords.iter().enumerate() {
                    let interval = match self.interval(coord.base, &scope) {
                        Ok(base) => Interval::new(
                            self.offset(base.min, coord.low),
                            self.offset(base.max, coord.high),
                        ),
                        Err(chain) => {
                            region
                                .unbounded
                                .push((dim, [&[access.example], &chain[..]].concat()));
                            everywhere()
                        }
                    };
                    region.dims.push(interval);
                }
                self.add(needs, access.source, region);
            }
        }
        Ok(())
    }

    fn offset(&mut self, end: Expr, offset: i64) -> Expr {
        if offset == 0 {
            end
        } else {
            self.plain.simplify(end + offset)
        }
    }

    /// The scope of a group's accesses. Its one `used` says whether they happen.
    pub fn narrow(&mut self, outer: &Scope, group: &Group) -> Scope {
        let mut scope = Scope {
            used: vec![outer.used[group.depth]],
            ..outer.clone()
        };
        for index in 0..scope.intervals.len() {
            self.limit(&mut scope, index, group);
        }
        self.bind_aliases(&mut scope, group, 0);
        for (place, fold) in group.folds.iter().enumerate() {
            let is_limited = |limit: &Limit| limit.var == fold.var && limit.is_upper;
            let is_endless = fold.is_endless && !group.limits.iter().any(is_limited);
            let (interval, runs) = match self.range(fold.start, fold.end, &scope) {
                Ok(range) if !is_endless => range,
                range => {
                    scope
                        .unbounded
                        .push((fold.var, range.err().unwrap_or_default()));
                    (everywhere(), Expr::bool(true))
                }
            };
            scope.intervals.push((fold.var, interval));
            scope.used[0] = scope.used[0].and(runs);
            let last = scope.intervals.len() - 1;
            self.limit(&mut scope, last, group);
            self.bind_aliases(&mut scope, group, place + 1);
        }
        for &test in &group.tests {
            scope.used[0] = scope.used[0].and(self.may_hold(test, &scope));
        }
        scope
    }

    /// The scope of a group's accesses if they had no guard, except that a variable's ends move in to
    /// the remainder that it must have. Those ends still rise with the variable, and may cross.
    fn unguarded(&mut self, outer: &Scope, group: &Group) -> Scope {
        let mut scope = outer.clone();
        for (subject, alignment) in group.remainders() {
            for (_, interval) in scope
                .intervals
                .iter_mut()
                .filter(|(var, _)| *var == subject)
            {
                let first = alignment.start_of(interval.min + (alignment.modulus - 1));
                let last = alignment.start_of(interval.max);
                *interval = Interval::new(self.plain.simplify(first), self.plain.simplify(last));
            }
        }
        self.narrow(&scope, &group.unguarded())
    }

    /// Adds the aliases that need the variables of just so many of the group's folds.
    fn bind_aliases(&mut self, scope: &mut Scope, group: &Group, folds: usize) {
        for &(var, value) in &group.aliases {
            let innermost = group.folds.iter().rposition(|fold| value.uses(fold.var));
            if innermost.map_or(0, |place| place + 1) == folds {
                let interval = self.interval(value, scope).unwrap_or_else(|chain| {
                    scope.unbounded.push((var, chain));
                    everywhere()
                });
                scope.intervals.push((var, interval));
                self.limit(scope, scope.intervals.len() - 1, group);
            }
        }
    }

    /// A condition without which a test fails all over a scope. It is decided where its variables have one value each.
    fn may_hold(&mut self, test: Expr, scope: &Scope) -> Expr {
        let moving = Vec::from_iter(scope.intervals.iter().filter(|(var, _)| test.uses(*var)));
        if scope.unbounded.iter().any(|(var, _)| test.uses(*var)) {
            return Expr::bool(true);
        }
        let first = Vec::from_iter(moving.iter().map(|(var, interval)| (*var, interval.min)));
        let have_several = moving
            .iter()
            .map(|(_, interval)| interval.min.lt(interval.max));
        self.plain
            .simplify(have_several.fold(test.substitute_all(&first), Expr::or))
    }

    /// Applies the group's limits on one variable.
    fn limit(&mut self, scope: &mut Scope, index: usize, group: &Group) {
        let (var, Interval { mut min, mut max }) = scope.intervals[index];
        let (mut above, mut below) = (false, false);
        for limit in group.limits.iter().filter(|limit| limit.var == var) {
            if limit.is_upper {
                (max, above) = (max.min(limit.value), true);
            } else {
                (min, below) = (min.max(limit.value), true);
            }
        }
        if above && below {
            scope.unbounded.retain(|(other, _)| *other != var);
        }
        let gaps = Vec::from_iter(
            group
                .gaps
                .iter()
                .filter(|gap| gap.0 == var)
                .map(|gap| gap.1),
        );
        for (&lowest, &highest) in gaps.iter().zip(gaps.iter().rev()) {
            min = min.equals(lowest).select(min + 1, min);
            max = max.equals(highest).select(max - 1, max);
        }
        if above || below || !gaps.is_empty() {
            let (min, max) = (self.plain.simplify(min), self.plain.simplify(max));
            scope.intervals[index].1 = Interval::new(min, max);
            scope.used[0] = scope.used[0].and(self.plain.simplify(min.le(max)));
        }
    }

    pub fn add(&mut self, needs: &mut Needs, source: Source, region: Region) {
        let parts = needs.0.entry(source).or_default();
        match parts.iter_mut().find(|part| part.used == region.used) {
            Some(part) => *part = self.union(part, &region),
            None => parts.push(region),
        }
    }

    fn union_all(&mut self, parts: Vec<Region>) -> Region {
        parts
            .into_iter()
            .reduce(|a, b| self.union(&a, &b))
            .expect("a need has a part")
    }

    /// The least box that holds both regions. An empty one's ends mean nothing, so each end of the
    /// result is a select on the conditions that only one of the two has.
    pub fn union(&mut self, a: &Region, b: &Region) -> Region {
        let (of_a, of_b) = (a.used.conjuncts(), b.used.conjuncts());
        let only = |these: &[Expr], those: &[Expr]| {
            Expr::all(these.iter().copied().filter(|test| !those.contains(test)))
        };
        let (only_a, only_b) = (only(&of_a, &of_b), only(&of_b, &of_a));
        let common = Expr::all(of_a.iter().copied().filter(|test| of_b.contains(test)));
        let mut end = |from_a: Expr, from_b: Expr, wider: fn(Expr, Expr) -> Expr| {
            if from_a == from_b {
                return from_a;
            }
            let both = wider(from_a, from_b);
            let with_a = if only_b.is_true() {
                both
            } else {
                only_b.select(both, from_a)
            };
            self.plain.simplify(if only_a.is_true() {
                with_a
            } else {
                only_a.select(with_a, from_b)
            })
        };
        let dims = a.dims.iter().zip(&b.dims).map(|(a, b)| {
            Interval::new(end(a.min, b.min, Expr::min), end(a.max, b.max, Expr::max))
        });
        let dims = dims.collect();
        let mut unbounded = a.unbounded.clone();
        unbounded.extend(
            b.unbounded
                .iter()
                .filter(|(dim, _)| a.unbounded.iter().all(|(other, _)| other != dim))
                .cloned(),
        );
        Region {
            dims,
            used: common.and(only_a.or(only_b)),
            unbounded,
        }
    }

    /// Refuses a region that memory would have to hold, if data may put it anywhere.
    pub fn require_bounded(&self, source: Source, region: &Region) -> Result<()> {
        match region.unbounded.first() {
            Some((dim, chain)) => {
                Err(self.unbounded_error(&format!("the index in dimension {dim}"), source, chain))
            }
            None => Ok(()),
        }
    }

    fn unbounded_error(&self, what: &str, source: Source, chain: &[Expr]) -> Diagnostic {
        let pipeline = self.pipeline;
        // A user reads a whole point, and never the component that holds the code of a failure.
        let as_written = |&expr: &Expr| match *expr.kind() {
            Kind::Read(
                ref read @ Read {
                    source: Source::Stage(id),
                    ..
                },
            ) => {
                let first = Read {
                    component: 0,
                    ..read.clone()
                };
                Expr::new(Kind::Read(first), pipeline.stage(id).values[0].ty())
            }
            _ => expr,
        };
        let chain = &Vec::from_iter(chain.iter().map(as_written));
        let has_data_index = |read: &&Expr| matches!(read.kind(), Kind::Read(read) if read.coords.iter().any(|coord| coord.has_reads()));
        let mut culprits = chain.iter().filter(has_data_index).chain(chain);
        let span = culprits
            .find_map(|read| pipeline.spans.get(read).copied())
            .unwrap_or(match source {
                Source::Stage(id) => pipeline.stage(id).span,
                _ => pipeline.span,
            });
        let step = |&read: &Expr| match read.kind() {
            Kind::Read(inner) if read.tree_size() > 24 => {
                format!("`{}(…)`", pipeline.name_of(inner.source))
            }
            _ => format!("`{}`", ExprText(read, Some(pipeline))),
        };
        let mut message = format!("{what} of `{}` is unbounded", pipeline.name_of(source));
        if !chain.is_empty() {
            message += &format!(
                ": {}",
                chain
                    .iter()
                    .map(step)
                    .collect::<Vec<_>>()
                    .join(" depends on ")
            );
        }
        Diagnostic::new(
            span,
            message + "; bound it with `.clamp(low, high)`, a mask or a remainder",
        )
    }
}

fn everywhere() -> Interval {
    Interval::new(Expr::index(i32::MIN.into()), Expr::index(i32::MAX.into()))
}
