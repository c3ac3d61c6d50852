//! Opens each stage's storage, and folds it where only a few points are live at once.
//!
//! A stage has up to three levels, from the outside in: where its memory is allocated (`hoist`),
//! where its values are kept (`realize`), and where it is computed. What an outer one needs is
//! known only once the code inside has been built. So it leaves a record in the builder, an
//! [`OpenHoist`] or an [`OpenStore`], which the inner levels fill in and it reads afterwards.

use super::sliding::{MAX_FOLD, Sliding, TAG_SLOT, state_slots};
use super::{Builder, Mode, OpenLoop, Then};
use crate::flatten::{Flat, STACK_LIMIT, allocate, component_buffers};
use crate::optimize::SHORT_REDUCTION;
use halide_analysis::regions::Region;
use halide_ir::{
    BinOp, Block, Buffer, Expr, Kind, Loop, LoopKind, Memory, Realization, Scalar, Source, StageId,
    Stmt, UnOp, for_each_expr, for_each_stmt,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;

/// A window up to this size is always folded into a power of two, whose remainder is a mask.
const FEW_LIVE: i64 = 4;
/// One that may be longer than this is folded by its length in each call.
const MANY_LIVE: i64 = 16;

/// Storage that is open outside the level at which its stage is computed.
pub struct OpenStore {
    /// How many loops are around it.
    pub depth: usize,
    /// What the last sliding loop left valid: a tag that is 0 for nothing, and then a box.
    pub state: Buffer,
    /// Whether any code uses `state`, which is otherwise not allocated.
    pub remembers: bool,
    /// For each dimension, the most points that are live at once, if a constant bounds them.
    live: Vec<Option<i64>>,
    /// The same, if a value of the arguments does.
    live_in_call: Vec<Option<Expr>>,
    sliding_dim: Option<usize>,
    /// As `live`, counting only the code that must satisfy the directives.
    live_when_fast: Vec<Option<i64>>,
}

/// Memory that is allocated outside the level at which its stage is stored.
pub struct OpenHoist {
    depth: usize,
    buffers: Vec<Buffer>,
    /// One for each dimension.
    rooms: Vec<HoistedRoom>,
    /// How many boxes of that size it holds, which is 1 unless it is a ring buffer.
    slots: i64,
}

/// What the storage inside a hoisted allocation asks of one dimension.
#[derive(Clone, Copy, Default)]
struct HoistedRoom {
    /// The largest room that is a constant.
    largest: i64,
    /// Whether some room is not a constant.
    varies: bool,
}

impl<'a> Builder<'a> {
    /// Records, as a stage is about to be computed, what that asks of storage outside.
    pub(super) fn note_production(
        &mut self,
        stage: StageId,
        region: &Region,
        sliding: Option<&Sliding>,
    ) -> Result<Block> {
        let Some((_, span)) = self
            .plan
            .of(stage)
            .store
            .clone()
            .filter(|_| self.plan.pipeline.output_of(stage).is_none())
        else {
            return Ok(Block::new());
        };
        self.check_outer_level(
            stage,
            self.stores.get(&stage).map(|store| store.depth),
            span,
            "stored",
            "computed",
        )?;
        let member = sliding.and_then(|sliding| sliding.member(stage));
        let slide = member.and_then(|member| Some((member.slide?.dim, member.live)));
        let kept = member.and_then(|member| Some((member.kept.as_ref()?, &member.window)));
        let live = |dim| match (kept, slide) {
            (Some((kept, _)), _) if kept.whole_dims.contains(&dim) => None,
            (Some((_, window)), _) => self.constant_bound(window.extent(dim), MAX_FOLD),
            (None, Some((along, live))) if along == dim => live,
            _ => self.constant_bound(region.extent(dim), MAX_FOLD),
        };
        let live: Vec<_> = (0..region.dims.len()).map(live).collect();
        let store = self.stores.get_mut(&stage).expect("checked above");
        let widen = |all: &mut Vec<Option<i64>>| {
            all.iter_mut()
                .zip(&live)
                .for_each(|(all, own)| *all = all.zip(*own).map(|(a, b)| a.max(b)))
        };
        widen(&mut store.live);
        let window = member.filter(|_| kept.is_none());
        let window = window.and_then(|it| Some((it.slide?.dim, it.live_in_call?)));
        for (dim, all) in store.live_in_call.iter_mut().enumerate() {
            let own = window.filter(|it| it.0 == dim).map(|it| it.1);
            *all = all
                .zip(own.or(live[dim].map(Expr::index)))
                .map(|(a, b)| a.max(b));
        }
        if self.mode == Mode::Fast {
            widen(&mut store.live_when_fast);
        }
        store.sliding_dim = store
            .sliding_dim
            .or(kept.map(|(kept, _)| kept.dim))
            .or(slide.map(|(dim, _)| dim));
        store.remembers |= slide.is_none();
        Ok(if slide.is_none() {
            vec![Stmt::store(
                store.state,
                Expr::index(TAG_SLOT as i64),
                Expr::index(0),
            )]
        } else {
            Block::new()
        })
    }

    /// Checks that a level named by the directive at `span` is open, with only serial loops since.
    fn check_outer_level(
        &self,
        stage: StageId,
        depth: Option<usize>,
        span: Span,
        outer: &str,
        inner: &str,
    ) -> Result<()> {
        let name = self.plan.name(stage);
        let Some(depth) = depth else {
            refuse!(
                span,
                "`{name}` must be {outer} at or outside the loop where it is {inner}"
            );
        };
        if let Some(OpenLoop { kind, .. }) = self.path[depth..]
            .iter()
            .find(|outer| !matches!(outer.kind, LoopKind::Serial | LoopKind::Unrolled))
        {
            let kind = match kind {
                LoopKind::Vectorized => "vectorised",
                LoopKind::Parallel => "parallel",
                _ => "GPU",
            };
            refuse!(
                span,
                "`{name}` is {outer} outside a {kind} loop and {inner} inside it, so iterations would overwrite each other; move this inside that loop"
            );
        }
        Ok(())
    }

    /// Storage for a box of a stage, around what `then` builds.
    pub(super) fn realize(
        &mut self,
        stage: StageId,
        region: &Region,
        then: Then<'a, '_>,
    ) -> Result<Block> {
        let (own, source) = (self.plan.of(stage), Source::Stage(stage));
        self.regions.require_bounded(source, region)?;
        let mut realization = Realization {
            stage,
            name: self.plan.name(stage).to_owned(),
            components: self.components(stage),
            dims: self.stored_dims(stage, region),
            order: own.storage_order.clone(),
            memory: Memory::Heap,
            hoisted: None,
            body: Block::new(),
        };
        if own.store.is_some() {
            self.build_stored_outside(&mut realization, then)?;
        } else {
            let folded = own
                .folds
                .keys()
                .map(|&dim| (dim, self.constant_bound(region.extent(dim), MAX_FOLD)));
            let live: halide_ir::Map<_, _> = folded.collect();
            let live: Vec<_> = (0..region.dims.len())
                .map(|dim| live.get(&dim).copied().flatten())
                .collect();
            self.fold_as_asked(&mut realization, &live, &live)?;
        }
        let rooms: Vec<_> = realization.dims.iter().map(|dim| dim.room).collect();
        if let Some((_, span)) = &own.hoist {
            if own.ring.is_some() {
                self.refuse_without_ring(stage)?;
            }
            realization.hoisted = Some(self.take_hoisted(stage, *span, &rooms, 1)?);
        } else {
            realization.memory = self.memory(stage, &rooms)?;
        }
        if own.store.is_some() {
            realization.memory = self.shared_among(stage, realization.memory, &realization.body);
            return Ok(vec![Stmt::Realize(realization)]);
        }
        // An address needs a buffer that has a name already.
        let mut named = Vec::new();
        if self.is_prefetched(source) || self.is_passed_out(source) {
            if realization.hoisted.is_none() {
                named = component_buffers(&realization.name, &realization.components);
            }
            let buffers = realization
                .hoisted
                .get_or_insert_with(|| named.clone())
                .clone();
            self.addressed
                .insert(source, Flat::of(&realization, &buffers));
        }
        realization.body = then(self)?;
        realization.memory = self.shared_among(stage, realization.memory, &realization.body);
        self.addressed.remove(&source);
        Ok(allocate(
            &named,
            &rooms,
            realization.memory,
            vec![Stmt::Realize(realization)],
        ))
    }

    /// Asks the allocation that the directive at `span` has hoisted for so many boxes, and gives its buffers.
    pub(super) fn take_hoisted(
        &mut self,
        stage: StageId,
        span: Span,
        rooms: &[Expr],
        slots: i64,
    ) -> Result<Vec<Buffer>> {
        let depth = self.hoists.get(&stage).map(|hoist| hoist.depth);
        self.check_outer_level(stage, depth, span, "allocated", "stored")?;
        let hoist = self.hoists.get_mut(&stage).expect("checked above");
        for (HoistedRoom { largest, varies }, room) in hoist.rooms.iter_mut().zip(rooms) {
            *largest = room.as_i64().unwrap_or(0).max(*largest);
            *varies |= !room.is_constant();
        }
        hoist.slots = hoist.slots.max(slots);
        Ok(hoist.buffers.clone())
    }

    /// Builds the body first, since how the stage slides there decides how its storage folds.
    fn build_stored_outside(
        &mut self,
        realization: &mut Realization,
        then: Then<'a, '_>,
    ) -> Result<()> {
        let (stage, dims) = (realization.stage, realization.dims.len());
        let state = Buffer::fresh(&format!("{}.valid", realization.name), Scalar::Index);
        let nothing = vec![Some(1); dims];
        let open = OpenStore {
            depth: self.path.len(),
            state,
            remembers: false,
            live: nothing.clone(),
            live_in_call: vec![Some(Expr::index(1)); dims],
            sliding_dim: None,
            live_when_fast: nothing,
        };
        self.stores.insert(stage, open);
        let mut body = then(self)?;
        let store = self.stores.remove(&stage).expect("opened above");
        if store.remembers {
            let slots = state_slots(dims) as i64;
            body.splice(
                ..0,
                (0..slots).map(|slot| Stmt::store(state, Expr::index(slot), Expr::index(0))),
            );
            body = allocate(&[state], &[Expr::index(slots)], Memory::Register, body);
        }
        realization.body = body;
        if let Some((dim, live)) = store
            .sliding_dim
            .and_then(|dim| Some((dim, store.live[dim]?)))
        {
            // A vector that wraps around the fold would need a gather.
            let is_innermost = dim == realization.order[0];
            let has_vectors = self
                .plan
                .stages
                .iter()
                .flat_map(|own| &own.nests)
                .any(|nest| nest.has_kind(LoopKind::Vectorized));
            let fold =
                if is_innermost || live <= FEW_LIVE || wraps_in_an_inner_loop(realization, dim) {
                    (live as u64).next_power_of_two() as i64
                } else {
                    live
                };
            let shrinks = realization.dims[dim]
                .room
                .as_i64()
                .is_none_or(|room| fold < room);
            if shrinks && !(is_innermost && has_vectors) {
                (realization.dims[dim].room, realization.dims[dim].folded) =
                    (Expr::index(fold), true);
            }
        }
        self.fold_as_asked(realization, &store.live, &store.live_when_fast)?;
        self.fold_to_fit(realization, &store.live);
        if let Some(dim) = store.sliding_dim {
            self.fold_by_arguments(realization, dim, store.live[dim], store.live_in_call[dim]);
        }
        Ok(())
    }

    /// Folds a window whose length an argument decides into the power of two that this call needs. Room for
    /// the greatest radius would not stay in the cache, and there may be no greatest.
    fn fold_by_arguments(
        &mut self,
        realization: &mut Realization,
        dim: usize,
        live: Option<i64>,
        live_in_call: Option<Expr>,
    ) {
        let (stage, own) = (realization.stage, self.plan.of(realization.stage));
        let rooms = Vec::from_iter(realization.dims.iter().map(|dim| dim.room));
        let is_ours = own.hoist.is_none() && own.memory.is_none() && own.folds.is_empty();
        let is_on_heap = matches!(self.memory(stage, &rooms), Ok(Memory::Heap));
        let may_gain = dim != realization.order[0] && live.is_none_or(|it| it > MANY_LIVE);
        let needed =
            live_in_call.filter(|_| is_ours && is_on_heap && may_gain && !self.plan.uses_gpu());
        let Some(needed) = needed
            .map(|it| self.facts.simplify(it))
            .filter(|it| !it.is_constant())
        else {
            return;
        };
        let stored = &mut realization.dims[dim];
        let needed = live.map_or(needed, |live| needed.min(live));
        let last = (needed.min(stored.extent).max(2) - 1).cast(Scalar::U64);
        let ones = Expr::int(Scalar::U64, u64::MAX.into());
        let mask = ones.binary(BinOp::Shr, last.unary(UnOp::LeadingZeros).cast(Scalar::U64));
        (stored.room, stored.folded) = (mask.cast(Scalar::I64).cast(Scalar::Index) + 1, true);
    }

    /// Folds each dimension that can be, if the stage would otherwise not fit the stack or the registers
    /// that it asks for. Only one window is live at a time, whether or not it slides that way.
    fn fold_to_fit(&self, realization: &mut Realization, live: &[Option<i64>]) {
        let stage = realization.stage;
        let rooms = Vec::from_iter(realization.dims.iter().map(|dim| dim.room));
        let wants_stack = matches!(
            self.plan.of(stage).memory,
            Some((Memory::Stack | Memory::Register, _))
        );
        if !wants_stack
            || self
                .bytes(stage, &rooms)
                .is_some_and(|bytes| bytes <= STACK_LIMIT)
        {
            return;
        }
        for (dim, live) in realization.dims.iter_mut().zip(live) {
            let Some(fold) = live.map(|live| (live as u64).next_power_of_two() as i64) else {
                continue;
            };
            if !dim.folded && dim.room.as_i64().is_none_or(|room| fold < room) {
                (dim.room, dim.folded) = (Expr::index(fold), true);
            }
        }
    }

    fn fold_as_asked(
        &self,
        realization: &mut Realization,
        live: &[Option<i64>],
        live_when_fast: &[Option<i64>],
    ) -> Result<()> {
        let own = self.plan.of(realization.stage);
        for (&dim, &(fold, span)) in &own.folds {
            let (name, along) = (&realization.name, &own.dim_names[dim]);
            match (live_when_fast[dim], self.mode) {
                (Some(live), Mode::Fast) if live > fold => {
                    refuse!(
                        span,
                        "{live} values of `{along}` are live in `{name}` at once, so it cannot be folded into {fold}"
                    )
                }
                (None, Mode::Fast) => refuse!(
                    span,
                    "no constant bounds how many values of `{along}` are live in `{name}` at once, so it cannot be folded; compute it inside a loop over `{along}`"
                ),
                _ => {}
            }
            if live[dim].is_some_and(|live| live <= fold) {
                (realization.dims[dim].room, realization.dims[dim].folded) =
                    (Expr::index(fold), true);
            }
        }
        Ok(())
    }

    /// Memory for the largest storage that the stage has inside, around what `then` builds.
    pub(super) fn hoist(
        &mut self,
        stage: StageId,
        region: &Region,
        then: Then<'a, '_>,
    ) -> Result<Block> {
        self.regions.require_bounded(Source::Stage(stage), region)?;
        let buffers = component_buffers(self.plan.name(stage), &self.components(stage));
        self.hoists.insert(
            stage,
            OpenHoist {
                depth: self.path.len(),
                buffers,
                rooms: vec![HoistedRoom::default(); region.dims.len()],
                slots: 1,
            },
        );
        let body = then(self)?;
        let hoist = self.hoists.remove(&stage).expect("opened above");
        let room = |(dim, &HoistedRoom { largest, varies }): (usize, &HoistedRoom)| {
            if !varies {
                return Expr::index(largest);
            }
            // Padding is not monotone, so allow for the most that any smaller extent could get.
            let slack = self
                .plan
                .of(stage)
                .alignments
                .get(&dim)
                .copied()
                .unwrap_or(2 * self.line_bytes() * i64::from(self.is_row(stage, dim)));
            let (_, extent) = self.covering(stage, region, dim);
            self.facts
                .simplify((region.used.select(extent, 0) + slack).max(largest))
        };
        let mut rooms: Vec<_> = hoist.rooms.iter().enumerate().map(room).collect();
        rooms.extend((hoist.slots > 1).then(|| Expr::index(hoist.slots)));
        let memory = self.shared_among(stage, self.memory(stage, &rooms)?, &body);
        Ok(allocate(&hoist.buffers, &rooms, memory, body))
    }

    pub(super) fn components(&self, stage: StageId) -> Vec<Scalar> {
        self.plan.pipeline.components_of(Source::Stage(stage))
    }
}

/// Whether an innermost loop reads along a dimension, and so would take a remainder at every turn.
fn wraps_in_an_inner_loop(realization: &Realization, dim: usize) -> bool {
    let is_long = |each: &Loop| {
        each.kind == LoopKind::Serial && each.extent.as_i64().is_none_or(|it| it > SHORT_REDUCTION)
    };
    let mut found = false;
    for_each_stmt(&realization.body, &mut |stmt| {
        let Stmt::For(each) = stmt else { return };
        let mut is_innermost = is_long(each);
        for_each_stmt(&each.body, &mut |inner| {
            is_innermost &= !matches!(inner, Stmt::For(inner) if is_long(inner));
        });
        let moves = &mut |node: Expr| {
            matches!(node.kind(), Kind::Read(read)
                if read.source == Source::Stage(realization.stage) && read.coords[dim].uses(each.var))
        };
        if is_innermost {
            for_each_expr(&each.body, &mut |expr| found |= expr.contains(moves));
        }
    });
    found
}
