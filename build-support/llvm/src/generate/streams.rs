//! Stores that bypass the cache, which machines do only at aligned addresses.
//!
//! A row of a caller's buffer may start anywhere. While a store goes on from the place at which it
//! ended in the loop's last iteration, the two vectors are shifted together into aligned ones. The
//! ends of such a run are streamed a word at a time, because a line that is written both through
//! the cache and past it stalls for two trips to memory.
//!
//! Say that vectors and lines have 64 bytes, and a row starts at address 16:
//!
//! | Iteration | Its vector belongs at | It writes |
//! |---|---|---|
//! | 0 | 16..80 | 16..80, a word at a time |
//! | 1 | 80..144 | 64..128: the last 16 bytes of vector 0, and the first 48 of its own |
//! | 2 | 144..208 | 128..192, likewise |
//! | after the loop | | 144..208, a word at a time, for the 16 bytes held back |
//!
//! A store goes on from the last one if `address - iteration * vector size`, its *origin*, is
//! unchanged. If it is not, the [`Run`] is finished early, and later iterations shift nothing.

use super::address::{Place, Steps};
use super::{Generator, Storage};
use crate::arch::Permuter;
use crate::text::{Builder, Odds, Tag, Ty, Value};
use halide_ir::closure_of;
use halide_ir::{Buffer, Expr, Loop, Stmt, Store, StoreMode, for_each_stmt};

/// The narrowest store that is worth streaming, and the narrowest that is worth shifting.
const LEAST_STREAMED_BYTES: u32 = 4;
const LEAST_SHIFTED_BYTES: u32 = 32;
/// The fewest iterations that make up for the ends of a run.
const SHORTEST_RUN: i64 = 16;
/// The origin of a run that is not under way.
const IDLE: i64 = i64::MIN;

/// What one store of a loop remembers between iterations. It is little, since each store to the
/// stack would take a place in the queue that the slow ones wait in.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The buffer and the index, which tell this store from the loop's others.
    site: (Buffer, Expr),
    /// The loop's variable and its first value.
    var: Expr,
    first: Value,
    /// The size of the stored vector.
    bytes: u32,
    /// What is streamed at once, as 32-bit words: a cache line, unless the vectors are shorter.
    line: Ty,
    permuter: Permuter,
    storage: Storage,
    /// The slot of the offset in bytes that iteration 0 would store at, or of [`IDLE`].
    origin: Value,
    /// The slot of the end of the last vector, which is not all written yet.
    last: Value,
}

impl Generator<'_> {
    /// Empty runs for the stores that every iteration of a loop makes.
    pub(super) fn begin_runs(&mut self, looped: &Loop) -> Vec<Run> {
        let mut stores = Vec::new();
        streaming_stores(&looped.body, &mut stores);
        if stores.is_empty() || looped.extent.as_i64().is_some_and(|n| n < SHORTEST_RUN) {
            return Vec::new();
        }
        // Nothing may see that a write is late, and no other store may be taken for a run's own.
        let (used, mut sites) = (closure_of(looped).buffers, Vec::new());
        for_each_stmt(&looped.body, &mut |stmt| {
            if let Stmt::Store(store) = stmt {
                sites.push((store.buffer, store.index));
            }
        });
        stores.retain(|store| {
            let twins = sites
                .iter()
                .filter(|&&site| site == (store.buffer, store.index));
            twins.count() == 1
                && used
                    .iter()
                    .any(|usage| usage.buffer == store.buffer && !usage.read)
        });
        stores
            .iter()
            .filter_map(|store| self.begin_run(store, looped))
            .collect()
    }

    fn begin_run(&mut self, store: &Store, looped: &Loop) -> Option<Run> {
        let (b, storage) = (self.b, self.storage(store.buffer));
        let stored = Ty::stored(store.buffer.element().lanes(store.index.lanes()));
        let bytes = alignment(stored, self.shared.target.description().caches.line_bytes);
        // Rows of our own are padded.
        if storage.aligned || bytes < LEAST_SHIFTED_BYTES {
            return None;
        }
        let line = Ty::I32.with_lanes(bytes / 4);
        let pair = line.with_lanes(2 * line.lanes);
        let permuter = self.shared.permuter(pair, line.lanes)?;
        let origin = b.slot(8, 8);
        b.store(Value::i64(IDLE), origin, Tag::NONE);
        Some(Run {
            site: (store.buffer, store.index),
            var: looped.var.expr(),
            first: self.value(looped.min),
            bytes: stored.bytes(),
            line,
            permuter,
            storage,
            origin,
            last: b.slot(bytes.into(), bytes),
        })
    }

    pub(super) fn stream(&self, store: &Store, place: Place, value: Value) {
        let (b, is_whole) = (self.b, place.ty.lanes == store.index.lanes());
        let is_own = |run: &&Run| is_whole && run.site == (store.buffer, store.index);
        let run = self.runs.iter().find(is_own);
        let align = alignment(place.ty, self.shared.target.vector_bytes());
        match (
            place.steps,
            run.and_then(|run| Some((run, self.known.get(run.var)?))),
        ) {
            (Steps::Dense, Some((run, step))) => run.store(b, value, place.start, step),
            (Steps::Reversed, _) => self.stream_alone(place.turned(b), b.reverse(value), align),
            (Steps::Dense, _) => self.stream_alone(place, value, align),
            _ => self.store_all(place, value),
        }
    }

    fn stream_alone(&self, place: Place, value: Value, align: u32) {
        let b = self.b;
        if align < LEAST_STREAMED_BYTES {
            return self.store_all(place, value);
        }
        let is_aligned = b.is_zero(skew(b, place.start, align));
        b.either(is_aligned, Odds::Mostly, |aligned| match aligned {
            true => b.store_streaming(value, place.start, align, place.tag),
            // Otherwise LLVM would merge the two stores into a plain one.
            false => b.store_apart(value, place.start, place.tag),
        });
    }
}

/// How many bytes an address is past a multiple of `align`.
fn skew(b: &Builder<'_>, address: Value, align: u32) -> Value {
    b.op_by("and", b.convert("ptrtoint", address, Ty::I64), align - 1)
}

/// The greatest power of two, up to `most`, that divides the size of a vector.
fn alignment(ty: Ty, most: u32) -> u32 {
    most.min(1 << ty.bytes().trailing_zeros())
}

/// The streaming stores that always happen.
fn streaming_stores(block: &[Stmt], found: &mut Vec<Store>) {
    for stmt in block {
        match stmt {
            Stmt::Store(store) if store.mode == StoreMode::Stream && store.mask.is_true() => {
                found.push(*store)
            }
            Stmt::Produce { body, .. } => streaming_stores(body, found),
            Stmt::Allocate(allocation) => streaming_stores(&allocation.body, found),
            _ => {}
        }
    }
}

impl Run {
    /// The store of iteration `step`. A run begins only in the first.
    fn store(&self, b: &Builder<'_>, value: Value, address: Value, step: Value) {
        let lanes = self.line.lanes;
        let size = self.line.bytes();
        let tag = self.storage.tag;
        let words = b.freeze(b.bitcast(value, self.line.with_lanes(self.bytes / 4)));
        let lines = (0..words.ty.lanes / lanes).map(|at| b.slice(words, at * lanes, lanes));
        let lines: Vec<Value> = lines.collect();
        let skew = skew(b, address, size);
        let [at, base] =
            [address, self.storage.base].map(|pointer| b.convert("ptrtoint", pointer, Ty::I64));
        let origin = b.op(
            "sub",
            b.op("sub", at, base),
            b.op_by("mul", step, self.bytes),
        );
        let known = b.load(Ty::I64, self.origin, Tag::NONE);
        let is_idle = b.compare("eq", known, Value::i64(IDLE));
        let is_aligned = b.is_zero(skew);
        let go_on = || {
            let mut before = b.load(self.line, self.last, Tag::NONE);
            let mut to = b.offset(address, Ty::I8, b.op("sub", skew.ty.zero(), skew));
            for &line in &lines {
                let shifted = self.shift(b, [before, line], skew, value.ty.lane_bytes());
                b.store_streaming(shifted, to, size, tag);
                (before, to) = (line, b.offset_bytes(to, size));
            }
        };
        let jump = || {
            self.finish(b, step);
            let is_first = b.compare("eq", step, self.first);
            b.store(
                b.select(is_first, origin, Value::i64(IDLE)),
                self.origin,
                Tag::NONE,
            );
            // A store that never goes on is better off in the cache.
            let is_alone = b.op("and", is_idle, b.op_by("xor", is_first, 1));
            b.either(is_alone, Odds::Unknown, |alone| match alone {
                true => b.store_apart(words, address, tag),
                false => b.store_streaming(words, address, 1, tag),
            });
        };
        b.either(
            b.op("and", is_idle, is_aligned),
            Odds::Unknown,
            |is_plain| {
                if is_plain {
                    return b.store_streaming(value, address, size, tag);
                }
                let goes_on = b.compare("eq", origin, known);
                b.either(goes_on, Odds::NearlyAlways, |on| {
                    if on { go_on() } else { jump() }
                });
            },
        );
        b.store(lines[lines.len() - 1], self.last, Tag::NONE);
    }

    /// The last `skew` bytes of one line, and then the first of the next.
    fn shift(&self, b: &Builder<'_>, pair: [Value; 2], skew: Value, element_bytes: u32) -> Value {
        let start = b.op(
            "sub",
            Value::i32(self.line.bytes()),
            b.resize(skew, 32, false),
        );
        let first = b.splat(b.op_by("lshr", start, 2), self.line.lanes);
        let positions = b.op("add", first, b.constants(self.line, i128::from));
        let pick = |positions| self.permuter.look_up(b, b.concat(&pair), positions);
        if element_bytes >= 4 {
            return pick(positions);
        }
        // The skew may be part of a word, so each word is cut from two. `fshr` takes its count
        // modulo 32.
        let (low, high) = (pick(positions), pick(b.op_by("add", positions, 1)));
        let bits = b.splat(b.op_by("shl", start, 3), self.line.lanes);
        b.overloaded("fshr", &[high, low, bits])
    }

    /// Writes what the iterations before `step` have held back.
    pub(super) fn finish(&self, b: &Builder<'_>, step: Value) {
        let origin = b.load(Ty::I64, self.origin, Tag::NONE);
        b.when(
            b.compare("ne", origin, Value::i64(IDLE)),
            Odds::Unknown,
            || {
                let end = b.op("add", origin, b.op_by("mul", step, self.bytes));
                let to = b.offset(
                    self.storage.base,
                    Ty::I8,
                    b.op_by("sub", end, self.line.bytes()),
                );
                b.store_streaming(
                    b.load(self.line, self.last, Tag::NONE),
                    to,
                    1,
                    self.storage.tag,
                );
            },
        );
    }
}
