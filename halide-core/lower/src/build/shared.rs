//! `compute_with`: definitions of independent stages in one set of loops.
//!
//! Two stages that share `y` become one loop that is as long as the longer of their own:
//!
//! ```text
//! for y in 0..max(f.rows, g.rows):
//!     if y < f.rows: row y of f
//!     if y < g.rows: row y of g
//! ```
//!
//! The conditions are marked likely, so partitioning can take them out of the steps that both have.

use super::Builder;
use super::frame::Frame;
use super::level::Placed;
use halide_analysis::regions::{Needs, Region};
use halide_ir::{Block, Expr, StageId};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::{Graph, NestLoop, Plan};

/// A stage, and the number of one of its definitions.
type Definition = (StageId, usize);

/// One `compute_with`.
struct Link {
    definitions: [Definition; 2],
    /// How many loops they share.
    depth: usize,
    span: Span,
}

fn links(plan: &Plan, stages: &[StageId]) -> Vec<Link> {
    let definitions = stages.iter().flat_map(|&stage| {
        plan.of(stage)
            .nests
            .iter()
            .enumerate()
            .map(move |each| (stage, each))
    });
    let link = |(stage, (definition, nest)): (StageId, (usize, &halide_schedule::Nest))| {
        let with = nest.with.as_ref()?;
        Some(Link {
            definitions: [(stage, definition), (with.stage, with.definition)],
            depth: nest.find(&with.through.text)? + 1,
            span: with.span,
        })
    };
    definitions.filter_map(link).collect()
}

/// `first` and all that pairs connect it to.
fn connected<T: Copy + PartialEq>(first: T, pairs: &[[T; 2]]) -> Vec<T> {
    let (mut members, mut next) = (vec![first], 0);
    while let Some(&member) = members.get(next) {
        for &other in pairs.iter().filter(|pair| pair.contains(&member)).flatten() {
            if !members.contains(&other) {
                members.push(other);
            }
        }
        next += 1;
    }
    members
}

/// The stages in groups that share loops, each group after all that it reads.
pub fn units(plan: &Plan, graph: &Graph) -> Result<Vec<Vec<StageId>>> {
    let links = links(plan, &graph.order);
    let pairs: Vec<_> = links
        .iter()
        .map(|link| link.definitions.map(|(stage, _)| stage))
        .collect();
    let mut units = Vec::new();
    let mut done = vec![false; plan.stages.len()];
    let mut waiting = graph.order.clone();
    while !waiting.is_empty() {
        let before = units.len();
        for &stage in &waiting {
            let unit = connected(stage, &pairs);
            if !done[stage.0]
                && unit
                    .iter()
                    .flat_map(|member| &graph.producers[member.0])
                    .all(|producer| done[producer.0])
            {
                unit.iter().for_each(|member| done[member.0] = true);
                units.push(unit);
            }
        }
        waiting.retain(|stage| !done[stage.0]);
        if units.len() == before {
            let stuck = links
                .iter()
                .find(
                    |Link {
                         definitions: [(stage, _), _],
                         ..
                     }| !done[stage.0],
                )
                .expect("only shared loops make cycles");
            refuse!(
                stuck.span,
                "these stages cannot share loops, because one needs another's result first"
            );
        }
    }
    Ok(units)
}

impl<'a> Builder<'a> {
    /// Runs the definitions of each stage in order, and linked ones together.
    pub(super) fn produce_together(&mut self, members: &[(StageId, &Region)]) -> Result<Block> {
        let plan = self.plan;
        let stages: Vec<_> = members.iter().map(|(stage, _)| *stage).collect();
        let links = links(plan, &stages);
        let pairs: Vec<_> = links.iter().map(|link| link.definitions).collect();
        let mut pending: Vec<(Definition, Region)> = Vec::new();
        for &(stage, needed) in members {
            let regions = self
                .regions
                .definition_regions(stage, needed)?
                .into_iter()
                .enumerate();
            pending.extend(
                regions
                    .skip(self.first_definition(stage))
                    .map(|(definition, region)| ((stage, definition), region)),
            );
        }
        let mut block = Block::new();
        while !pending.is_empty() {
            let is_ready = |&(stage, definition): &Definition| {
                pending
                    .iter()
                    .all(|((other, earlier), _)| *other != stage || *earlier >= definition)
            };
            let mut sets = pending
                .iter()
                .map(|(definition, _)| connected(*definition, &pairs));
            let Some(set) = sets.find(|set| set.iter().all(is_ready)) else {
                refuse!(
                    links[0].span,
                    "these definitions cannot share loops and still run in the order written"
                );
            };
            let mut inner = links
                .iter()
                .filter(|link| set.contains(&link.definitions[0]));
            let depth = inner.next().map_or(0, |link| link.depth);
            if let Some(other) = inner.find(|link| link.depth != depth) {
                refuse!(
                    other.span,
                    "all the stages that share loops must share them down to the same loop"
                );
            }
            let mut frames: Vec<(Frame, Expr)> = Vec::new();
            for ((stage, definition), region) in
                pending.extract_if(.., |(definition, _)| set.contains(definition))
            {
                let mut frame = self.frame(
                    stage,
                    definition,
                    &plan.of(stage).nests[definition],
                    &region,
                );
                if let Some((first, _)) = frames.first() {
                    frame.vars[..depth].copy_from_slice(&first.vars[..depth]);
                    self.settle_factors(&mut frame, 0);
                }
                let from_data = frame.roots.iter().enumerate().any(|(axis, root)| {
                    let is_computed = |end: Expr| end.has_reads() || end.has_folds();
                    frame.nest.leaves(axis)[0] < depth
                        && (is_computed(root.start) || is_computed(root.extent))
                });
                if from_data {
                    refuse!(
                        links[0].span,
                        "a loop whose range comes from data cannot be shared"
                    );
                }
                frames.push((frame, region.used));
            }
            let code = self.shared_level(&frames, 0, depth)?;
            self.follow(&mut block, code);
        }
        Ok(block)
    }

    /// Position `at` of all the frames. Each takes part where its condition holds.
    fn shared_level(
        &mut self,
        frames: &[(Frame<'a>, Expr)],
        at: usize,
        depth: usize,
    ) -> Result<Block> {
        let (mut placed, mut needs) = (Placed::default(), Needs::default());
        for Placed {
            computed,
            stored,
            hoisted,
        } in frames.iter().map(|(frame, _)| &frame.placed[at])
        {
            placed.computed.extend(computed);
            placed.stored.extend(stored);
            placed.hoisted.extend(hoisted);
        }
        if !placed.is_empty() {
            (frames.iter()).try_for_each(|(frame, _)| self.check_inside_blocks(frame, at))?;
            frames
                .iter()
                .try_for_each(|(frame, active)| self.add_needs(frame, at, *active, &mut needs))?;
        }
        let flow = self.flow(needs, &mut |_, region| Ok(region))?;
        self.open_level(&placed, &flow, None, &mut |builder| {
            let mut block = Block::new();
            for (frame, active) in frames {
                block.extend(builder.when(*active, &mut |builder| {
                    let mut block = builder.prefetches(frame, at)?;
                    if at == depth {
                        block.extend(builder.inside(frame, at)?);
                    }
                    Ok(block)
                })?);
            }
            if at < depth {
                block.extend(builder.shared_loop(frames, at, depth)?);
            }
            Ok(block)
        })
    }

    fn shared_loop(
        &mut self,
        frames: &[(Frame<'a>, Expr)],
        at: usize,
        depth: usize,
    ) -> Result<Block> {
        let (first, _) = &frames[0];
        let (each, var) = (first.nest.loops[at], first.vars[at]);
        let (mut extent, mut inner) = (Expr::index(0), Vec::new());
        for (frame, active) in frames {
            let own = self.facts.simplify(frame.extent(frame.nest.loops[at].axis));
            extent = extent.max(active.select(own, 0));
            inner.push((
                frame.clone(),
                active
                    .and(var.expr().lt(own).likely())
                    .and(frame.guard(at + 1)),
            ));
        }
        let streams = frames
            .iter()
            .map(|(frame, _)| frame)
            .find(|frame| self.plan.of(frame.stage).streams.is_some());
        let partition = frames
            .iter()
            .all(|(frame, _)| frame.nest.loops[at].partition);
        let extent = self.facts.simplify(extent);
        if each.kind.is_gpu() {
            return self.gpu_loop(first, at, extent, &mut |builder| {
                builder.shared_level(&inner, at + 1, depth)
            });
        }
        let frames: Vec<_> = frames.iter().map(|(frame, _)| frame).collect();
        let waits = frames
            .iter()
            .find(|frame| self.threads_trade_points(frame, var));
        self.emit_loop(
            waits.copied().or(streams).unwrap_or(first),
            NestLoop { partition, ..each },
            var,
            extent,
            &mut |builder| builder.shared_level(&inner, at + 1, depth),
        )
    }
}
