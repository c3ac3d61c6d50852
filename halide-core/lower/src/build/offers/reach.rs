//! Finds the dimensions along which a piece of the outputs takes only its share of the work.
//!
//! A source *follows* a dimension of the outputs if one of its own is read within a constant distance
//! of that coordinate, clamped or not. In `out(x, y) = f(x - 1, y) + f(x + 2, y) + row(y)`, `f` follows
//! `x` with a margin of 3, and `row` does not. A cut along `x` would compute all of `row` for each
//! piece, so unless that is cheap only `y` is cut.

use super::is_expected;
use halide_analysis::regions::{Access, Group, Regions, sources_read};
use halide_analysis::{Facts, Linear};
use halide_ir::{BinOp, Expr, Kind, LoopRange, Map, Pipeline, Set, Source, StageId, Var};
use halide_schedule::Plan;

/// A stage of up to this many points costs little beside a piece, which has about 65,000.
const SMALL_STAGE: i64 = 4096;
/// With a longer margin, no piece would fit in a cache.
const LONGEST_MARGIN: i64 = 256;

/// What a cut along one dimension means for the inputs and outputs.
pub struct Reach {
    pub followers: Vec<Source>,
    /// The inputs that do not follow it.
    pub others: Vec<Source>,
    /// The most points of a source that two neighbouring pieces both need.
    pub margin: i64,
}

/// A source's dimension, and the least and greatest distance from the outputs' coordinate.
#[derive(Clone, Copy, PartialEq)]
struct Following {
    dim: usize,
    low: i64,
    high: i64,
}

impl Following {
    fn exactly(dim: usize) -> Following {
        Following {
            dim,
            low: 0,
            high: 0,
        }
    }

    fn with(self, other: Following) -> Option<Following> {
        (self.dim == other.dim).then_some(Following {
            dim: self.dim,
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        })
    }
}

/// For each dimension that all the outputs have, its reach if it can be cut.
pub fn of_dimensions(pipeline: &Pipeline, plan: &Plan, facts: &mut Facts) -> Vec<Option<Reach>> {
    let mut search = Search {
        pipeline,
        plan,
        regions: Regions::new(pipeline, &pipeline.stages),
        arguments: pipeline.argument_vars(),
        facts,
    };
    // Such a stage fails anywhere in its box, whose corners no piece may need.
    let fails_over_box =
        |&id: &StageId| pipeline.stage(id).reports() && pipeline.output_of(id).is_none();
    if search.regions.graph.order.iter().any(fails_over_box) {
        return Vec::new();
    }
    (0..pipeline.common_rank())
        .map(|dim| search.along(dim))
        .collect()
}

struct Search<'a> {
    pipeline: &'a Pipeline,
    plan: &'a Plan,
    regions: Regions<'a>,
    arguments: Set<Var>,
    facts: &'a mut Facts,
}

impl Search<'_> {
    fn along(&mut self, dim: usize) -> Option<Reach> {
        let pipeline = self.pipeline;
        let own = Some(Following::exactly(dim));
        let outputs = Vec::from_iter(pipeline.outputs.iter().map(|it| Source::Stage(it.stage)));
        let mut known = Map::from_iter(outputs.iter().map(|&output| (output, own)));
        for stage in self.regions.graph.order.clone().into_iter().rev() {
            let source = Source::Stage(stage);
            let following = self.pass_on(stage, &mut known);
            let can_cut = match following {
                Some(it) if is_expected(self.plan, source, it.dim) => false,
                _ if outputs.contains(&source) => following == own,
                Some(_) => true,
                None => self.is_cheap(stage),
            };
            if !can_cut {
                return None;
            }
        }
        let margins = known.values().flatten().map(|it| it.high - it.low);
        let margin = margins.max().filter(|&margin| margin <= LONGEST_MARGIN)?;
        let inputs = known
            .keys()
            .copied()
            .filter(|it| matches!(it, Source::Input(_)));
        let (mut followers, others): (Vec<_>, _) = inputs.partition(|it| known[it].is_some());
        followers.extend(outputs);
        Some(Reach {
            followers,
            others,
            margin,
        })
    }

    /// Notes how a stage's producers follow the outputs, and says how it does.
    fn pass_on(
        &mut self,
        stage: StageId,
        known: &mut Map<Source, Option<Following>>,
    ) -> Option<Following> {
        let own = self.pipeline.stage(stage);
        let loops = Vec::from_iter((0..=own.updates.len()).map(|it| own.loops(it)));
        let var_in = |loops: &[(Var, LoopRange)], following: Following| {
            let is_own = |it: &&(Var, LoopRange)| matches!(it.1, LoopRange::Domain(dim) if dim == following.dim);
            loops.iter().find(is_own).map(|it| it.0)
        };
        // An update that picks its own points runs whole.
        let is_sliced = |&it: &Following| loops.iter().all(|loops| var_in(loops, it).is_some());
        let following = known
            .get(&Source::Stage(stage))
            .copied()
            .flatten()
            .filter(is_sliced);
        for (definition, loops) in loops.iter().enumerate() {
            for group in self.regions.summary(stage, definition).iter() {
                let mark = self.facts.mark();
                for &(var, range) in loops {
                    if let LoopRange::Range { start, end, .. } = range {
                        self.facts.range(var, start, end - 1);
                    }
                }
                for fold in group.folds.iter().filter(|fold| !fold.is_endless) {
                    self.facts.range(fold.var, fold.start, fold.end - 1);
                }
                let accesses = group.accesses.iter();
                for access in accesses.filter(|it| it.source != Source::Stage(stage)) {
                    let asked = following.and_then(|reader| {
                        self.through(access, group, var_in(loops, reader)?, reader)
                    });
                    let earlier = known.entry(access.source).or_insert(asked);
                    *earlier = earlier.zip(asked).and_then(|(a, b)| a.with(b));
                }
                self.facts.rewind(mark);
            }
        }
        following
    }

    /// How an access follows the outputs, if its reader does so by `var`.
    fn through(
        &mut self,
        access: &Access,
        group: &Group,
        var: Var,
        reader: Following,
    ) -> Option<Following> {
        access.coords.iter().enumerate().find_map(|(dim, coord)| {
            let (low, high) = self.distance(coord.base.substitute_all(&group.aliases), var)?;
            let sum = |a: i64, b: i64, c: i64| {
                Some(
                    i32::try_from(a.checked_add(b)?.checked_add(c)?)
                        .ok()?
                        .into(),
                )
            };
            Some(Following {
                dim,
                low: sum(reader.low, low, coord.low)?,
                high: sum(reader.high, high, coord.high)?,
            })
        })
    }

    /// The least and greatest that an index is beyond `var`, where no clamp holds it back.
    fn distance(&mut self, index: Expr, var: Var) -> Option<(i64, i64)> {
        let mut rest = Linear::of(index);
        let place = rest.terms.iter().position(|(term, _)| term.uses(var))?;
        let (term, 1) = rest.terms.remove(place) else {
            return None;
        };
        let is_edge = |edge: Expr| {
            !edge.has_reads() && edge.vars().iter().all(|it| self.arguments.contains(it))
        };
        let (low, high) = match *term.kind() {
            Kind::Var(_) => (0, 0),
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) if is_edge(b) => self.distance(a, var)?,
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) if is_edge(a) => self.distance(b, var)?,
            _ => return None,
        };
        let rest = rest.to_expr();
        let least = i32::try_from(self.facts.lower_bound(rest)?).ok()?;
        let greatest = i32::try_from(self.facts.upper_bound(rest)?).ok()?;
        Some((low + i64::from(least), high + i64::from(greatest)))
    }

    /// Whether every piece can afford all of a stage: a table of weights, say.
    fn is_cheap(&mut self, stage: StageId) -> bool {
        if self.plan.is_substituted(stage) {
            return true;
        }
        let upstream = self.regions.graph.upstream([stage]).into_iter();
        let exprs = Vec::from_iter(upstream.flat_map(|id| self.pipeline.stage(id).exprs()));
        if sources_read(&exprs)
            .iter()
            .any(|it| matches!(it, Source::Input(_)))
        {
            return false;
        }
        let Some(region) = self
            .regions
            .of_call()
            .ok()
            .and_then(|mut it| it.stored.remove(&stage))
        else {
            return false;
        };
        let mut points = 1i128;
        for dim in 0..region.dims.len() {
            let extent = self.facts.upper_bound(region.extent(dim));
            points = points.saturating_mul(extent.unwrap_or(i128::MAX));
        }
        points <= SMALL_STAGE.into()
    }
}
