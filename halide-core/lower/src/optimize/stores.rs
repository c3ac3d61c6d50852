//! Turns vector stores into dense ones, joining strided stores that fill each other's gaps.
//!
//! Writing RGB pixels takes three stores, at `3 * x`, `3 * x + 1` and `3 * x + 2`. Each would be a
//! scatter. Instead its value is named, and the store waits in a [`Group`]. Once the third has filled
//! the gaps, the values are interleaved and stored densely. A group is written sooner if a statement
//! may read or overwrite what it holds, or when its run of statements ends.

use super::bind;
use super::piece::Piece;
use super::runs::map_vector_runs;
use super::shuffles::{interleave, pick, pick_mask};
use super::spread::{Layout, Place, Spreads};
use halide_analysis::Facts;
use halide_ir::{Block, Buffer, Expr, Function, Kind, Map, Masks, Stmt, Store, StoreMode, Target};
use halide_manifest::diagnostic::Result;

/// Pieces with fewer bytes than this, on average, are better written as one masked store.
const SHORT_PIECE_BYTES: usize = 16;

/// Such a store may span this many elements for each that it writes.
const SPARSEST_MASK: i64 = 4;

pub fn shape_stores(function: &mut Function, target: &Target) -> Result<()> {
    map_vector_runs(function, &mut |run, facts| {
        let mut planner = Planner {
            target,
            facts,
            spreads: Spreads::default(),
            waiting: Vec::new(),
            code: Block::new(),
        };
        run.into_iter().for_each(|stmt| planner.stmt(stmt));
        planner.flush(|_| true);
        planner.code
    });
    Ok(())
}

struct Planner<'a> {
    target: &'a Target,
    facts: &'a mut Facts,
    spreads: Spreads,
    /// Stores that are put off in the hope of more: at most one group for each buffer.
    waiting: Vec<Group>,
    code: Block,
}

/// Stores to distinct offsets from one base, with one mask and mode. Their operands do not
/// depend on memory.
struct Group {
    base: Expr,
    stores: Vec<Store>,
    /// What writes each offset.
    writers: Map<i64, Writer>,
}

/// One lane of one of a group's stores.
#[derive(Clone, Copy)]
struct Writer {
    store: usize,
    lane: u32,
}

impl Planner<'_> {
    fn stmt(&mut self, mut stmt: Stmt) {
        if let Stmt::Store(store) = &mut stmt {
            self.uncombine(store);
        }
        if !self.waiting.is_empty() {
            stmt.for_each_own_expr(&mut |expr| self.flush_what_is_read(expr));
        }
        match stmt {
            Stmt::Store(store) => self.store(store),
            other => self.code.push(other),
        }
    }

    fn layout(&mut self, index: Expr) -> Option<Layout> {
        self.spreads.of(index, self.facts).layout()
    }

    /// Lanes that cannot collide need no care in combining.
    fn uncombine(&mut self, store: &mut Store) {
        if let StoreMode::Combine(op) = store.mode
            && store.index.lanes() > 1
            && self.layout(store.index).is_some_and(|it| it.is_distinct())
        {
            let old = Expr::masked_load(store.buffer, store.index, store.mask);
            (store.value, store.mode) = (old.binary(op, store.value), StoreMode::Plain);
        }
    }

    fn flush_what_is_read(&mut self, expr: Expr) {
        expr.walk(&mut |node| {
            if let Kind::Load { buffer, index, .. } = *node.kind()
                && self.waiting.iter().any(|group| group.buffer() == buffer)
            {
                let layout = self.layout(index);
                let misses = |group: &Group| layout.as_ref().is_some_and(|it| group.misses(it));
                self.flush(|group| group.buffer() == buffer && !misses(group));
            }
            node.has_loads()
        });
    }

    fn store(&mut self, mut store: Store) {
        let buffer = store.buffer;
        let spread = (store.index.lanes() > 1).then(|| self.spreads.of(store.index, self.facts));
        if let Some(ramp) = spread.as_ref().and_then(|spread| spread.as_ramp()) {
            store.index = ramp;
        }
        let overwrites = matches!(store.mode, StoreMode::Plain | StoreMode::Stream);
        let layout = spread
            .filter(|spread| overwrites && !matches!(spread.constant_stride(), Some(1 | -1)))
            .and_then(|spread| spread.layout());
        let pure = !store.index.touches_memory() && !store.mask.touches_memory();
        let Some(layout) = layout.as_ref().filter(|it| pure && it.is_distinct()) else {
            self.flush(|group| group.buffer() == buffer);
            return match layout {
                Some(layout) => store_in_lane_order(store, &layout, &mut self.code),
                None => self.code.push(Stmt::Store(store)),
            };
        };
        store.value = bind("stored", store.value, &mut self.code);
        self.flush(|group| group.buffer() == buffer && !group.accepts(&store, layout));
        let known = self.waiting.iter().position(|it| it.buffer() == buffer);
        let place = known.unwrap_or_else(|| {
            self.waiting.push(Group {
                base: layout.bases[0],
                stores: Vec::new(),
                writers: Map::default(),
            });
            self.waiting.len() - 1
        });
        let group = &mut self.waiting[place];
        for (lane, &Place { offset, .. }) in (0..).zip(&layout.lanes) {
            group.writers.insert(
                offset,
                Writer {
                    store: group.stores.len(),
                    lane,
                },
            );
        }
        group.stores.push(store);
        if Piece::exactly(&group.offsets()).len() <= group.stores.len() {
            self.flush(|group| group.buffer() == buffer);
        }
    }

    fn flush(&mut self, mut is_due: impl FnMut(&Group) -> bool) {
        for group in self.waiting.extract_if(.., |group| is_due(group)) {
            group.emit(self.target, &mut self.code);
        }
    }
}

impl Group {
    fn buffer(&self) -> Buffer {
        self.stores[0].buffer
    }

    fn offsets(&self) -> Vec<i64> {
        let mut offsets: Vec<i64> = self.writers.keys().copied().collect();
        offsets.sort_unstable();
        offsets
    }

    /// Whether an access with this layout is sure to touch nothing that the group writes.
    fn misses(&self, layout: &Layout) -> bool {
        let mut offsets = layout.lanes.iter().map(|lane| lane.offset);
        layout.bases == [self.base] && !offsets.any(|offset| self.writers.contains_key(&offset))
    }

    fn accepts(&self, store: &Store, layout: &Layout) -> bool {
        let first = &self.stores[0];
        (first.mask, first.mode, first.value.ty()) == (store.mask, store.mode, store.value.ty())
            && self.misses(layout)
    }

    fn emit(self, target: &Target, code: &mut Block) {
        let offsets = self.offsets();
        let mut pieces = Piece::exactly(&offsets);
        let span = Piece::between(offsets[0], offsets[offsets.len() - 1]);
        let first = self.stores[0];
        let short = (offsets.len() / pieces.len()) * (first.value.scalar().bytes() as usize)
            < SHORT_PIECE_BYTES;
        let close = span.width <= SPARSEST_MASK * offsets.len() as i64;
        let masks_are_cheap = target.instructions().masks == Masks::Predicates;
        if short && close && masks_are_cheap && first.mode == StoreMode::Plain {
            pieces = vec![span];
        } else if 2 * pieces.len() > offsets.len() {
            return code.extend(self.stores.into_iter().map(Stmt::Store));
        }
        let (parts, places) = self.arrange(&offsets, code);
        for piece in pieces {
            let ranks = (piece.start..piece.end()).map(|offset| offsets.binary_search(&offset));
            let picks: Vec<u32> = ranks.map(|rank| places[rank.unwrap_or(0)]).collect();
            let lane = |offset: i64| self.writers.get(&offset).map(|writer| writer.lane);
            let lanes: Vec<Option<u32>> = (piece.start..piece.end()).map(lane).collect();
            code.push(Stmt::Store(Store {
                index: piece.index(self.base),
                value: pick(&parts, &picks),
                mask: pick_mask(first.mask, &lanes),
                ..first
            }));
        }
    }

    /// Vectors that hold all the values, and the place in them of the value for each offset.
    fn arrange(&self, offsets: &[i64], code: &mut Block) -> (Vec<Expr>, Vec<u32>) {
        let writers: Vec<Writer> = offsets.iter().map(|at| self.writers[at]).collect();
        let count = self.stores.len();
        let in_turn = |(rank, &writer): (usize, &Writer)| {
            writer.store == writers[rank % count].store && writer.lane == (rank / count) as u32
        };
        if count > 1 && writers.iter().enumerate().all(in_turn) {
            let value = |writer: &Writer| self.stores[writer.store].value;
            let values: Vec<Expr> = writers[..count].iter().map(value).collect();
            let parts = interleave(&values).into_iter();
            let parts = parts.map(|part| bind("interleaved", part, code)).collect();
            return (parts, (0..offsets.len() as u32).collect());
        }
        let lanes = self.stores[0].value.lanes();
        let place = |writer: &Writer| writer.store as u32 * lanes + writer.lane;
        let values = self.stores.iter().map(|store| store.value);
        (values.collect(), writers.iter().map(place).collect())
    }
}

/// Stores each dense run of lanes in turn, which is right even where the runs overlap.
fn store_in_lane_order(store: Store, layout: &Layout, code: &mut Block) {
    let runs = || {
        layout
            .lanes
            .chunk_by(|a, b| a.group == b.group && a.offset + 1 == b.offset)
    };
    if 2 * runs().count() > layout.lanes.len() {
        return code.push(Stmt::Store(store));
    }
    let mut settled = |name: &str, value: Expr| match value.touches_memory() {
        true => bind(name, value, code),
        false => value,
    };
    let (value, mask) = (settled("stored", store.value), settled("mask", store.mask));
    let bases = layout.bases.iter().map(|&base| settled("base", base));
    let bases: Vec<Expr> = bases.collect();
    let mut start = 0;
    for run in runs() {
        let lanes: Vec<u32> = (start..start + run.len() as u32).collect();
        start += run.len() as u32;
        let piece = Piece::between(run[0].offset, run[run.len() - 1].offset);
        code.push(Stmt::Store(Store {
            index: piece.index(bases[run[0].group]),
            value: pick(&[value], &lanes),
            mask: pick_mask(mask, &lanes.into_iter().map(Some).collect::<Vec<_>>()),
            ..store
        }));
    }
}
