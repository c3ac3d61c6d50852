//! The size, shape and kind of each stage's memory.

use super::gpu::dealt_multiple;
use super::sliding::{MAX_FOLD, Sliding};
use super::versions::rounded_multiples;
use super::{Builder, Mode, Then};
use crate::flatten::{Flat, STACK_LIMIT, allocate, component_buffers};
use crate::optimize::SHORT_REDUCTION;
use halide_analysis::regions::Region;
use halide_ir::{
    Block, Buffer, Expr, Kind, Loop, LoopKind, Memory, Realization, Scalar, Source, StageId, Stmt,
    StoredDimension, for_each_expr, for_each_stmt,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::Nest;

/// A dimension bounded by more than this gets only the room that it needs at run time.
const MAX_CONSTANT_ROOM: i64 = 4096;
/// The same limit for all the dimensions together.
const MAX_CONSTANT_POINTS: i64 = 1 << 20;
const AUTOMATIC_REGISTER_BYTES: i64 = 2 << 10;
const AUTOMATIC_STACK_BYTES: i64 = 64 << 10;

/// Storage that is open outside the level at which its stage is computed.
pub struct OpenStore {
    /// How many loops are around it.
    pub depth: usize,
    /// What the last sliding loop left valid: a tag that is 0 for nothing, and then a box.
    pub state: Buffer,
    pub remembers: bool,
    /// For each dimension, the most points that are live at once, if a constant bounds them.
    live: Vec<Option<i64>>,
    sliding_dim: Option<usize>,
    /// The same, in only the code that must satisfy the directives.
    live_when_fast: Vec<Option<i64>>,
}

/// Memory that is allocated outside the level at which its stage is stored.
pub struct OpenHoist {
    depth: usize,
    buffers: Vec<Buffer>,
    /// For each dimension, the largest constant room inside, and whether some room is not constant.
    rooms: Vec<(i64, bool)>,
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
        let live = |dim| match slide {
            Some((along, live)) if along == dim => live,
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
        if self.mode == Mode::Fast {
            widen(&mut store.live_when_fast);
        }
        store.sliding_dim = store.sliding_dim.or(slide.map(|(dim, _)| dim));
        store.remembers |= slide.is_none();
        Ok(if slide.is_none() {
            vec![Stmt::store(store.state, Expr::index(0), Expr::index(0))]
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
        if let Some((kind, _)) = self.path[depth..]
            .iter()
            .find(|(kind, _)| !matches!(kind, LoopKind::Serial | LoopKind::Unrolled))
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
            self.check_outer_level(
                stage,
                self.hoists.get(&stage).map(|hoist| hoist.depth),
                *span,
                "allocated",
                "stored",
            )?;
            let hoist = self.hoists.get_mut(&stage).expect("checked above");
            for ((largest, varies), room) in hoist.rooms.iter_mut().zip(&rooms) {
                *largest = room.as_i64().unwrap_or(0).max(*largest);
                *varies |= !room.is_constant();
            }
            realization.hoisted = Some(hoist.buffers.clone());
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
            sliding_dim: None,
            live_when_fast: nothing,
        };
        self.stores.insert(stage, open);
        let mut body = then(self)?;
        let store = self.stores.remove(&stage).expect("opened above");
        if store.remembers {
            let slots = 1 + 2 * dims as i64;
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
            let fold = if is_innermost || live <= 4 || wraps_in_an_inner_loop(realization, dim) {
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
        self.fold_as_asked(realization, &store.live, &store.live_when_fast)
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
                rooms: vec![(0, false); region.dims.len()],
            },
        );
        let body = then(self)?;
        let hoist = self.hoists.remove(&stage).expect("opened above");
        let room = |(dim, &(largest, varies)): (usize, &(i64, bool))| {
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
            self.facts
                .simplify((region.used.select(region.extent(dim), 0) + slack).max(largest))
        };
        let rooms: Vec<_> = hoist.rooms.iter().enumerate().map(room).collect();
        let memory = self.shared_among(stage, self.memory(stage, &rooms)?, &body);
        Ok(allocate(&hoist.buffers, &rooms, memory, body))
    }

    fn components(&self, stage: StageId) -> Vec<Scalar> {
        self.plan.pipeline.components_of(Source::Stage(stage))
    }

    fn stored_dims(&mut self, stage: StageId, region: &Region) -> Vec<StoredDimension> {
        let used = self.facts.simplify(region.used);
        let (mut dims, mut points) = (Vec::new(), 1i64);
        for dim in 0..region.dims.len() {
            let needed = region.extent(dim);
            let rounded = rounded_multiples(self.plan, stage, dim)
                .into_iter()
                .map(|n| needed.div_ceil(n) * n);
            let extent = self
                .facts
                .simplify(rounded.reduce(Expr::max).unwrap_or(needed));
            let limit = if extent.is_constant() {
                i64::MAX
            } else {
                MAX_CONSTANT_ROOM.min(MAX_CONSTANT_POINTS / points)
            };
            let bound = self.constant_bound(extent, limit);
            points = points.saturating_mul(bound.unwrap_or(1).max(1));
            let extent = self.facts.simplify(used.select(extent, 0));
            let room = self.padded(stage, dim, bound.map_or(extent, Expr::index));
            dims.push(StoredDimension {
                min: self.facts.simplify(region.dims[dim].min),
                extent,
                room,
                folded: false,
            });
        }
        dims
    }

    /// Whether the dimension is the innermost of several, and is written in vectors or by a kernel.
    fn is_row(&self, stage: StageId, dim: usize) -> bool {
        let own = self.plan.of(stage);
        own.storage_order.len() > 1
            && own.storage_order[0] == dim
            && (own.nests[0].has_kind(LoopKind::Vectorized)
                || own.nests.iter().any(Nest::is_on_gpu))
    }

    pub(super) fn line_bytes(&self) -> i64 {
        self.target.description().caches.line_bytes.into()
    }

    /// Room for an extent: as `align_storage` asks, or else so that long rows start on cache lines.
    fn padded(&mut self, stage: StageId, dim: usize, extent: Expr) -> Expr {
        let bytes = i64::from(self.components(stage)[0].bytes());
        let line = self.line_bytes() / bytes;
        let period = i64::from(self.target.description().caches.set_period_bytes) / bytes;
        let room = match self.plan.of(stage).alignments.get(&dim) {
            Some(&multiple) => extent.div_ceil(multiple) * multiple,
            None if self.in_kernel() => {
                let multiple = dealt_multiple(self.plan, stage, dim);
                extent.div_ceil(multiple) * multiple
            }
            None if self.is_row(stage, dim)
                && self.plan.of(stage).nests.iter().any(Nest::is_on_gpu) =>
            {
                // Rows always start on a line, so that kernels know it. Channels stay packed.
                let is_short = extent.as_i64().is_some_and(|extent| extent <= 2 * line);
                if is_short {
                    extent
                } else {
                    extent.div_ceil(2 * line) * (2 * line)
                }
            }
            None if self.is_row(stage, dim) => {
                let aligned = extent.div_ceil(line) * line;
                let spread = aligned
                    .rem_euclid(period)
                    .equals(0)
                    .select(aligned + line, aligned);
                extent.gt(2 * line).select(spread, extent)
            }
            None => extent,
        };
        self.facts.simplify(room)
    }

    fn memory(&self, stage: StageId, rooms: &[Expr]) -> Result<Memory> {
        let point: u32 = self
            .components(stage)
            .iter()
            .map(|scalar| scalar.bytes())
            .sum();
        let bytes = rooms.iter().try_fold(i64::from(point), |bytes, room| {
            Some(bytes.saturating_mul(room.as_i64()?))
        });
        let name = self.plan.name(stage);
        Ok(match (self.plan.of(stage).memory, bytes) {
            (Some((Memory::Heap, _)), _) => Memory::Heap,
            (Some((Memory::GpuShared, _)), _) if self.in_kernel() => Memory::GpuShared,
            (Some((Memory::GpuShared, span)), _) => refuse!(
                span,
                "shared memory belongs to a block, and `{name}` is stored outside all blocks; compute it at a block loop of its consumer"
            ),
            (Some((memory, _)), Some(..=STACK_LIMIT)) => memory,
            (Some((_, span)), None) if self.mode == Mode::Fast => refuse!(
                span,
                "the stack and registers need a size that is known at compile time, and `{name}` has none; compute it in a tile of constant size"
            ),
            (Some((_, span)), Some(bytes)) if self.mode == Mode::Fast => refuse!(
                span,
                "`{name}` needs {bytes} bytes, and the stack holds {STACK_LIMIT}; compute it in a smaller tile, or use `Memory::Heap`"
            ),
            (None, Some(..=AUTOMATIC_REGISTER_BYTES)) => Memory::Register,
            (None, Some(..=AUTOMATIC_STACK_BYTES)) => Memory::Stack,
            _ => Memory::Heap,
        })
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
