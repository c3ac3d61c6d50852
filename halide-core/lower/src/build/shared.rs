//! `compute_with`: several definitions in one set of loops.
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
//!
//! Each pair may share a different number of loops, so the definitions form a tree: at each position,
//! those that are linked through the next loop go on together.
//!
//! Two definitions of one stage may share loops too, if each iteration covers the same slice of both.
//! The later one then finds that slice as the earlier one left it, and neither touches another.

use super::frame::Frame;
use super::level::Placed;
use super::{Builder, Mode};
use halide_analysis::regions::{Needs, Region};
use halide_ir::{Block, Expr, LoopKind, LoopRange, StageId, Tail};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::{AxisId, Graph, MAX_UNROLLED, NestLoop, Plan, Step, describe};

/// A stage, and the number of one of its definitions.
type Definition = (StageId, usize);

/// One `compute_with`.
struct Link {
    definitions: [Definition; 2],
    /// How many loops they share.
    depth: usize,
    span: Span,
}

/// A definition in shared loops.
#[derive(Clone)]
struct Member<'a> {
    frame: Frame<'a>,
    /// Whether it takes part in the current iteration.
    active: Expr,
}

impl Member<'_> {
    fn definition(&self) -> Definition {
        (self.frame.stage, self.frame.definition)
    }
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

/// All that share the loop at `at` with a definition, which comes first.
fn sharing(definition: Definition, links: &[Link], at: usize) -> Vec<Definition> {
    let through = links.iter().filter(|link| link.depth > at);
    connected(
        definition,
        &Vec::from_iter(through.map(|link| link.definitions)),
    )
}

/// The members in groups that share the loop at `at`, in an order that runs each stage's definitions as written.
fn groups<'a>(members: &[Member<'a>], links: &[Link], at: usize) -> Result<Vec<Vec<Member<'a>>>> {
    let (mut pending, mut groups) = (members.to_vec(), Vec::new());
    while !pending.is_empty() {
        let is_ready = |group: &Vec<Definition>| {
            let mut others = pending
                .iter()
                .map(Member::definition)
                .filter(|it| !group.contains(it));
            others.all(|(stage, other)| {
                group
                    .iter()
                    .all(|&(own, number)| own != stage || number < other)
            })
        };
        let mut candidates = pending
            .iter()
            .map(|member| sharing(member.definition(), links, at));
        let Some(group) = candidates.find(is_ready) else {
            refuse!(
                links[0].span,
                "these definitions cannot share loops and still run in the order written"
            );
        };
        groups.push(Vec::from_iter(
            pending.extract_if(.., |member| group.contains(&member.definition())),
        ));
    }
    Ok(groups)
}

/// Whether two axes, of two definitions of one stage, are made of its dimensions in the same way.
fn cut_alike(plan: &Plan, frames: [&Frame; 2], axes: [AxisId; 2]) -> bool {
    let alike = |axes| cut_alike(plan, frames, axes);
    match [0, 1].map(|side| frames[side].origin(axes[side]).map(|(_, step)| step)) {
        [None, None] => {
            let stage = plan.pipeline.stage(frames[0].stage);
            let ranges = [0, 1].map(|side| stage.loops(frames[side].definition)[axes[side]].1);
            matches!(ranges, [LoopRange::Domain(a), LoopRange::Domain(b)] if a == b)
        }
        [Some(Step::Split(a)), Some(Step::Split(b))] => {
            a.factor == b.factor
                && (a.outer == axes[0]) == (b.outer == axes[1])
                && alike([a.old, b.old])
        }
        [
            Some(Step::Fuse { inner, outer, .. }),
            Some(Step::Fuse {
                inner: other_inner,
                outer: other_outer,
                ..
            }),
        ] => alike([inner, other_inner]) && alike([outer, other_outer]),
        _ => false,
    }
}

impl<'a> Builder<'a> {
    /// Runs the definitions of each stage in order, and linked ones together.
    pub(super) fn produce_together(&mut self, stages: &[(StageId, &Region)]) -> Result<Block> {
        let plan = self.plan;
        let links = links(
            plan,
            &Vec::from_iter(stages.iter().map(|(stage, _)| *stage)),
        );
        let mut members = Vec::new();
        for &(stage, needed) in stages {
            let regions = self.regions.definition_regions(stage, needed)?;
            for (definition, region) in regions
                .iter()
                .enumerate()
                .skip(self.first_definition(stage))
            {
                let nest = &plan.of(stage).nests[definition];
                let frame = self.frame(stage, definition, nest, region);
                let member = Member {
                    frame,
                    active: region.used.and(nest.only_if),
                };
                members.push(self.join(member, &members, &links)?);
            }
        }
        let mut block = Block::new();
        for group in groups(&members, &links, 0)? {
            let code = self.shared_level(&group, &links, 0)?;
            self.follow(&mut block, code);
        }
        Ok(block)
    }

    /// Gives a member the variables of the loops that it shares with earlier ones.
    fn join(
        &mut self,
        mut member: Member<'a>,
        earlier: &[Member<'a>],
        links: &[Link],
    ) -> Result<Member<'a>> {
        let own = member.definition();
        let frame = &mut member.frame;
        for at in 0..frame.vars.len() {
            let others = &sharing(own, links, at)[1..];
            let Some(link) = links
                .iter()
                .find(|link| link.depth > at && link.definitions.contains(&own))
            else {
                break;
            };
            let from_data = frame.roots.iter().enumerate().any(|(axis, root)| {
                let is_computed = |end: Expr| end.has_reads() || end.has_folds();
                frame.nest.leaves(axis)[0] == at
                    && (is_computed(root.start) || is_computed(root.extent))
            });
            if from_data {
                refuse!(
                    link.span,
                    "a loop whose range comes from data cannot be shared"
                );
            }
            for other in earlier
                .iter()
                .filter(|other| others.contains(&other.definition()))
            {
                frame.vars[at] = other.frame.vars[at];
                if other.frame.stage == frame.stage {
                    self.check_same_slices([&other.frame, frame], at, link.span)?;
                }
            }
            // A step that moved back would undo what a later definition did in the step before.
            if others.iter().any(|&(stage, _)| stage == frame.stage) {
                for (index, split) in frame.splits() {
                    if frame.nest.leaves(split.old).contains(&at) {
                        frame.forms[index].tail = Tail::Guard;
                    }
                }
            }
        }
        self.settle_factors(frame, 0);
        Ok(member)
    }

    /// Checks that two definitions of one stage may share the loop at `at`.
    fn check_same_slices(&self, frames: [&Frame; 2], at: usize, span: Span) -> Result<()> {
        let [first, second] =
            frames.map(|frame| describe(self.plan, frame.stage, frame.definition));
        let axes = frames.map(|frame| frame.nest.loops[at].axis);
        if !cut_alike(self.plan, frames, axes) {
            refuse!(
                span,
                "{first} and {second} can share loop `{}` only if it is over the same `domain()` dimensions in both, split in the same way",
                frames[0].nest.names[axes[0]]
            );
        }
        if self.in_kernel() || frames.iter().any(|frame| frame.nest.is_on_gpu()) {
            refuse!(
                span,
                "{first} and {second} are of one stage, so they cannot share loops on a GPU"
            );
        }
        Ok(())
    }

    /// Position `at` of members that share all the loops outside it.
    fn shared_level(&mut self, members: &[Member<'a>], links: &[Link], at: usize) -> Result<Block> {
        let (mut placed, mut needs) = (Placed::default(), Needs::default());
        for member in members {
            placed.include(&member.frame.placed[at]);
        }
        if !placed.is_empty() {
            for Member { frame, active } in members {
                self.check_inside_blocks(frame, at)?;
                self.add_needs(frame, at, *active, &mut needs)?;
            }
        }
        let flow = self.flow(needs, &mut |_, region| Ok(region))?;
        self.open_level(&placed, &flow, None, &mut |builder| {
            let mut block = Block::new();
            for group in groups(members, links, at)? {
                for Member { frame, active } in &group {
                    block.extend(builder.when(*active, &mut |builder| {
                        let mut block = builder.prefetches(frame, at)?;
                        if group.len() == 1 {
                            block.extend(builder.inside(frame, at)?);
                        }
                        Ok(block)
                    })?);
                }
                if group.len() > 1 {
                    block.extend(builder.shared_loop(&group, links, at)?);
                }
            }
            Ok(block)
        })
    }

    /// The loop at `at`. A vectorised or unrolled one has a version for the steps in which every active
    /// member is full, and is serial in the others.
    fn shared_loop(&mut self, members: &[Member<'a>], links: &[Link], at: usize) -> Result<Block> {
        let mut extents = Vec::new();
        for Member { frame, .. } in members {
            extents.push(self.facts.simplify(frame.extent(frame.nest.loops[at].axis)));
        }
        let each = members[0].frame.nest.loops[at];
        let is_expanded = match each.kind {
            LoopKind::Vectorized => self.mode != Mode::Plain,
            LoopKind::Unrolled => self.mode == Mode::Fast,
            kind => return self.emit_shared(members, links, at, kind, &extents),
        };
        let mut serial = |builder: &mut Self| {
            builder.in_mode(Mode::Edge, &mut |builder| {
                builder.emit_shared(members, links, at, LoopKind::Serial, &extents)
            })
        };
        let (mut are_full, mut counts) = (Expr::bool(true), Vec::new());
        for (member, &extent) in members.iter().zip(&extents) {
            match self.constant_bound(extent, MAX_UNROLLED) {
                Some(count) if is_expanded => {
                    are_full = are_full.and((!member.active).or(extent.equals(count)));
                    counts.push(Expr::index(count));
                }
                None if self.mode == Mode::Fast => {
                    return Err(self.no_constant_bound(&member.frame, at));
                }
                _ => return serial(self),
            }
        }
        let mut expanded =
            |builder: &mut Self| builder.emit_shared(members, links, at, each.kind, &counts);
        self.branch(are_full.likely(), &mut expanded, &mut serial)
    }

    /// One loop, in which each member takes part for its own extent.
    fn emit_shared(
        &mut self,
        members: &[Member<'a>],
        links: &[Link],
        at: usize,
        kind: LoopKind,
        extents: &[Expr],
    ) -> Result<Block> {
        let first = &members[0].frame;
        let mut each = NestLoop {
            kind,
            ..first.nest.loops[at]
        };
        let var = first.vars[at];
        let (mut extent, mut inner) = (Expr::index(0), Vec::new());
        for (Member { frame, active }, &own) in members.iter().zip(extents) {
            extent = extent.max(match each.is_expanded() {
                true => own,
                false => active.select(own, 0),
            });
            each.partition &= frame.nest.loops[at].partition;
            inner.push(Member {
                frame: frame.clone(),
                active: active
                    .and(var.expr().lt(own).likely())
                    .and(frame.guard(at + 1))
                    .and(frame.in_region(at + 1)),
            });
        }
        let extent = self.facts.simplify(extent);
        if each.is_expanded() && extent.as_i64() < Some(2) {
            each.kind = LoopKind::Serial;
        }
        let mut body = |builder: &mut Self| {
            builder.among_others(&mut |builder| builder.shared_level(&inner, links, at + 1))
        };
        if kind.is_gpu() {
            return self.gpu_loop(first, at, extent, &mut body);
        }
        let frames = || members.iter().map(|member| &member.frame);
        let streams = frames().find(|frame| self.plan.of(frame.stage).streams.is_some());
        let waits = frames().find(|frame| self.threads_trade_points(frame, var));
        self.emit_loop(
            waits.or(streams).unwrap_or(first),
            each,
            var,
            extent,
            &mut body,
        )
    }
}
