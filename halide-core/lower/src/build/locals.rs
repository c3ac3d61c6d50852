//! Storage for the local variables of an update, and the flags that end its loops early.
//!
//! A local is allocated just outside the first loop that carries it. It has one element for each
//! iteration of the other loops that a schedule has moved inside that. With 8 channels in a vector:
//!
//! ```text
//! for co:
//!     allocate level[8], in registers, as zeros
//!     for t:
//!         for ci in 0..8, vectorised:  level[ci] = 0.9 * level[ci] + input(t, 8 * co + ci)
//! ```

use super::frame::Frame;
use super::level::Placed;
use super::versions::WithFrame;
use super::{Builder, Mode};
use crate::flatten::for_each_point;
use crate::flatten::{Flat, FlatDimension, allocate};
use halide_analysis::bounds::Interval;
use halide_analysis::regions::Region;
use halide_ir::{
    Block, Buffer, Expr, Kind, Local, Loop, LoopKind, Memory, Read, Rewriter, Scalar, Source, Stmt,
    StoreMode, UnOp, Update, Var,
};
use halide_manifest::diagnostic::Result;
use halide_schedule::first_carrier;

/// A local with up to this many copies is meant for registers, and with more it goes on the heap.
const MOST_IN_REGISTERS: i64 = 256;
/// Up to this many points run faster side by side as scalars than in a partial vector.
const FEW_POINTS: i64 = 4;

/// Says whether the loops of a root that has a `break` go on.
#[derive(Clone, Copy)]
pub struct Flag {
    buffer: Buffer,
    /// If several points run inside those loops, the innermost loop. Each of its iterations clears the
    /// flag, and any point that has not stopped sets it.
    vote: Option<Var>,
}

impl Flag {
    fn set(&self, value: Expr) -> Stmt {
        Stmt::store(self.buffer, Expr::index(0), value)
    }
}

impl<'a> Builder<'a> {
    fn update_of(&self, frame: &Frame) -> Option<&'a Update> {
        let index = frame.definition.checked_sub(1)?;
        Some(&self.plan.pipeline.stage(frame.stage).updates[index])
    }

    /// How many guarded copies to make of a partial step of the loop at `at`, if it is over a few points
    /// that have locals. In a masked vector or a loop, those would go through memory at every step.
    pub(super) fn few_copies(&mut self, frame: &Frame, at: usize, extent: Expr) -> Option<Expr> {
        let locals = &self.update_of(frame)?.locals;
        let is_inside = |local: &Local| {
            first_carrier(frame.nest, local.depth).is_some_and(|first| first < at)
                && (0..local.depth).any(|root| frame.nest.leaves(root).contains(&at))
        };
        let is_simple = frame.placed[at + 1..].iter().all(Placed::is_empty);
        let gains = self.mode == Mode::Edge
            && !self.in_kernel()
            && is_simple
            && locals.iter().any(is_inside);
        gains
            .then(|| self.constant_bound(extent, FEW_POINTS))?
            .map(Expr::index)
    }

    /// Where the vectorised loop inside position `at` has too few points for a vector, as with stereo sound.
    fn has_few_points(&mut self, frame: &Frame, at: usize, depth: usize) -> Result<Expr> {
        let nest = frame.nest;
        let is_vector = |&leaf: &usize| leaf > at && nest.loops[leaf].kind == LoopKind::Vectorized;
        let root = (0..depth).find(|&root| nest.leaves(root).iter().any(is_vector));
        let Some(root) = root.filter(|_| self.mode == Mode::Fast && !self.in_kernel()) else {
            return Ok(Expr::bool(false));
        };
        let Interval { min, max } =
            self.scope_inside(frame, at, Expr::bool(true))?.intervals[root].1;
        let points = self.facts.simplify(max - min + 1);
        let is_always_few = self.constant_bound(points, FEW_POINTS).is_some();
        Ok(Expr::bool(!is_always_few).and(points.le(FEW_POINTS)))
    }

    /// The loops from `at` inwards, inside the storage of the locals whose first loop is there.
    pub(super) fn with_locals(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        let locals = self.update_of(frame).map_or(&[][..], |it| &it.locals);
        let begins = |&place: &usize| first_carrier(frame.nest, locals[place].depth) == Some(at);
        let places = Vec::from_iter((0..locals.len()).filter(begins));
        let then = &mut |builder: &mut Self, frame: &Frame<'a>| builder.with_flag(frame, at, then);
        if places.is_empty() {
            return then(self, frame);
        }
        let is_few = self.has_few_points(frame, at, locals[places[0]].depth)?;
        let is_few = self.facts.simplify(is_few);
        let mut build = |builder: &mut Self| {
            builder.version_tile_of_points(frame, at, &mut |builder, frame| {
                builder.open_locals(frame, at, &places, then)
            })
        };
        if is_few.is_false() {
            return build(self);
        }
        self.among_others(&mut |builder| {
            let few = builder.assuming(is_few, &mut |builder| {
                builder.in_mode(Mode::Edge, &mut build)
            })?;
            let many = builder.assuming(!is_few, &mut build)?;
            Ok(Stmt::either(is_few, few, many))
        })
    }

    /// The loops from `at` inwards, with a flag if a `break` can end the root that begins there.
    fn with_flag(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        let nest = frame.nest;
        let mut breaks = self.update_of(frame).into_iter().flat_map(|it| &it.breaks);
        let Some(root) = breaks.find_map(|it| (nest.leaves(it.depth)[0] == at).then_some(it.depth))
        else {
            return then(self, frame);
        };
        let own = nest.leaves(root);
        let others = |roots: std::ops::Range<usize>| roots.flat_map(|other| nest.leaves(other));
        // Each iteration of the roots outside this one stops on its own. These loops of theirs are inside.
        let moved = Vec::from_iter(others(0..root).filter(|&leaf| leaf >= at));
        let last = own[own.len() - 1];
        let can_vote = root + 1 == nest.roots
            && moved
                .iter()
                .all(|&leaf| leaf > last && !nest.loops[leaf].kind.is_parallel());
        let is_fused = others(root + 1..nest.roots).any(|leaf| own.contains(&leaf));
        // A sliding window records the rows that the whole loop leaves in it.
        let slides = frame.placed[at + 1..].iter().any(|it| self.has_slider(it));
        if slides || is_fused || !(moved.is_empty() || can_vote) {
            return then(self, frame);
        }
        let flag = Flag {
            buffer: Buffer::fresh("goes_on", Scalar::Bool),
            vote: (!moved.is_empty()).then(|| frame.vars[last]),
        };
        self.flags
            .extend(own.iter().map(|&leaf| (frame.vars[leaf], flag)));
        let mut block = vec![flag.set(Expr::bool(true))];
        block.extend(then(self, frame)?);
        self.flags.retain(|_, other| other.buffer != flag.buffer);
        Ok(allocate(
            &[flag.buffer],
            &[Expr::index(1)],
            Memory::Register,
            block,
        ))
    }

    /// The flag of a loop, if it has one. This begins the loop's body with what the flag needs there.
    pub(super) fn flag_of(&self, var: Var, kind: LoopKind, body: &mut Block) -> Option<Buffer> {
        let flag = self.flags.get(&var)?;
        if flag.vote == Some(var) {
            body.insert(0, flag.set(Expr::bool(false)));
        }
        (kind == LoopKind::Serial).then_some(flag.buffer)
    }

    fn open_locals(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        places: &[usize],
        then: WithFrame<'a, '_>,
    ) -> Result<Block> {
        let (Some((&place, others)), Some(update)) = (places.split_first(), self.update_of(frame))
        else {
            return then(self, frame);
        };
        let (local, source) = (&update.locals[place], Source::Local(place));
        let buffer = Buffer::fresh(&local.name, local.next.scalar());
        let (dims, rooms) = self.copies_inside(frame, at, local.depth)?;
        let flat = Flat::adjacent(buffer, 1, dims);

        // A stage that is computed in these loops may have locals of the same numbers.
        let everywhere = Region::new(Vec::new(), Expr::bool(true));
        let outer_flat = self.externals.insert(source, flat);
        let outer_region = self.available.insert(source, everywhere);
        let body = self.open_locals(frame, at, others, then)?;
        self.externals.remove(&source);
        self.available.remove(&source);
        self.externals.extend(outer_flat.map(|it| (source, it)));
        self.available.extend(outer_region.map(|it| (source, it)));

        let size = rooms.iter().fold(Expr::index(1), |all, &room| all * room);
        let size = self.facts.simplify(size);
        let few = size.as_i64().filter(|&it| it <= MOST_IN_REGISTERS);
        let memory = few.map_or(Memory::Heap, |_| Memory::Register);
        let memory = self.shared_among(frame.stage, memory, &body);
        let zero = |index| vec![Stmt::store(buffer, index, Expr::zero(buffer.element()))];
        let mut block = match few {
            Some(1) => zero(Expr::index(0)),
            Some(_) if memory == Memory::Register && !self.in_vector() => {
                let lane = Var::index("lane");
                vec![Stmt::For(Loop {
                    kind: LoopKind::Vectorized,
                    ..Loop::serial(lane, size, zero(lane.expr()))
                })]
            }
            _ => for_each_point(&[Interval::new(Expr::index(0), size - 1)], |at| zero(at[0])),
        };
        self.follow(&mut block, body);
        Ok(allocate(&[buffer], &rooms, memory, block))
    }

    /// The layout of a local's copies inside position `at`, by the first `depth` roots, and its extents.
    fn copies_inside(
        &mut self,
        frame: &Frame,
        at: usize,
        depth: usize,
    ) -> Result<(Vec<FlatDimension>, Vec<Expr>)> {
        let scope = self.scope_inside(frame, at, Expr::bool(true))?;
        let mut dims = vec![FlatDimension::new(Expr::index(0), Expr::index(0)); depth];
        let last_loop = |&root: &usize| frame.nest.leaves(root).last().copied();
        let mut roots = Vec::from_iter((0..depth).filter(|root| last_loop(root) >= Some(at)));
        roots.sort_by_key(|root| std::cmp::Reverse(last_loop(root)));
        let (mut stride, mut rooms) = (Expr::index(1), Vec::new());
        for root in roots {
            let Interval { min, max } = scope.intervals[root].1;
            let extent = self.facts.simplify((max - min + 1).max(1));
            let room = self.constant_bound(extent, MOST_IN_REGISTERS);
            let room = room.map_or(extent, Expr::index);
            dims[root] = FlatDimension::new(min, stride);
            stride = stride * room;
            rooms.push(room);
        }
        rooms.extend(rooms.is_empty().then(|| Expr::index(1)));
        Ok((dims, rooms))
    }

    pub(super) fn in_vector(&self) -> bool {
        self.path.iter().any(|it| it.kind == LoopKind::Vectorized)
    }

    /// The expressions of an update, in which each read of a local says which copy it is of.
    pub(super) fn with_copies_named(&self, update: &Update, exprs: &[Expr]) -> Vec<Expr> {
        let mut rewriter = Rewriter::new(Expr::has_reads, |node| match node.kind() {
            Kind::Read(
                read @ Read {
                    source: Source::Local(place),
                    ..
                },
            ) => {
                let outer = &update.loops[..update.locals[*place].depth];
                let coords = outer.iter().map(|each| each.var.expr()).collect();
                // Every copy always exists, so the read needs no guard.
                Expr::read(read.source, 0, coords, node.scalar())
            }
            _ => node,
        });
        exprs.iter().map(|&expr| rewriter.apply(expr)).collect()
    }

    /// The stores that end an iteration. `values` has each local's next value, and then each break's
    /// condition.
    pub(super) fn keep_locals(&self, frame: &Frame, update: &Update, values: &[Expr]) -> Block {
        let (nexts, conditions) = values.split_at(update.locals.len());
        let mut block = Block::new();
        for (place, (local, &next)) in update.locals.iter().zip(nexts).enumerate() {
            let site = Vec::from_iter((0..local.depth).map(|root| frame.coordinate(root)));
            let flat = &self.externals[&Source::Local(place)];
            block.extend(flat.store(&site, &[next], StoreMode::Plain));
        }
        for (each, &has_stopped) in update.breaks.iter().zip(conditions) {
            let outermost = frame.vars[frame.nest.leaves(each.depth)[0]];
            if let Some(flag) = self.flags.get(&outermost) {
                let so_far = Expr::load(flag.buffer, Expr::index(0));
                block.push(flag.set(match flag.vote {
                    Some(_) => so_far | (!has_stopped).unary(UnOp::AnyLane),
                    None => so_far & !has_stopped,
                }));
            }
        }
        block
    }
}
