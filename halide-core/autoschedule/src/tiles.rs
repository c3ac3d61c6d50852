//! The innermost loops of a definition: its vectors, and what is unrolled around them.

use super::choices::Knob;
use super::coords::{FIRST_RANGE, FOLD};
use super::inlining::{Body, Copies, ROWS, Storage};
use super::model::{Model, cheapest};
use super::sizes::FEW;
use super::work::{Def, SHORT_LOOP, Work};
use halide_ir::Source;

/// More lanes would leave the rows of a small image without a single full vector.
const MOST_LANES: i64 = 64;
/// The side of a block that is transposed in registers.
const TRANSPOSED: i64 = 16;
/// The instructions in an unrolled body, for each vector register.
const SIZE_PER_REGISTER: f64 = 14.0;

/// What it costs a GPU's thread to find its place, and to wait for its first load.
const THREAD: f64 = 24.0;

#[derive(Clone, Debug, Default)]
pub struct Tile {
    /// The vectorised axis, its lanes, and the vectors that lie side by side.
    pub across: Option<usize>,
    pub lanes: i64,
    pub vectors: i64,
    /// The other axes that are unrolled, innermost first, and by how much.
    pub unrolled: Vec<(usize, i64)>,
    /// The one of those, if any, that is vectorised too.
    pub packed: Option<usize>,
    /// Whether the ranges are around whole rows of tiles, and not around each tile.
    pub sweeps: bool,
    /// The price of the whole definition.
    pub price: f64,
}

impl Tile {
    /// How many points of an axis it covers.
    pub fn span(&self, axis: usize) -> i64 {
        let unrolled = self.unrolled.iter().find(|it| it.0 == axis);
        match unrolled {
            _ if self.across == Some(axis) => self.lanes * self.vectors,
            Some(&(_, count)) => count,
            None => 1,
        }
    }

    pub fn of(model: &Model, storage: &Storage, def: Def) -> Tile {
        let (work, body) = (model.work(def), &storage.bodies[&def]);
        let mut tiler = Tiler {
            model,
            def,
            work,
            body,
            channels: 1,
            tile: Tile {
                across: body.lanes.axis,
                lanes: lanes(model, def, body),
                vectors: 1,
                sweeps: !work.is_pointwise && body.lanes.axis.is_some(),
                ..Tile::default()
            },
        };
        tiler.pack();
        tiler.unroll_channels();
        let each = match body
            .transposed
            .filter(|_| tiler.size(1) <= 60.0 && !model.machine.is_gpu)
        {
            _ if body.lanes.axis == Some(FIRST_RANGE) => tiler.price(1),
            Some(axis) if tiler.may_unroll(axis) && tiler.tile.packed.is_none() => {
                tiler.transposition(axis)
            }
            _ if work.ranges.is_empty() => tiler.stencil(),
            _ if work.is_pointwise && body.lanes.axis.is_some() => tiler.reduction(),
            _ => tiler.sweep(),
        };
        Tile {
            price: each * work.iterations,
            ..tiler.tile
        }
    }
}

fn power_at_most(count: i64) -> i64 {
    1 << count.max(1).ilog2()
}

fn lanes(model: &Model, def: Def, body: &Body) -> i64 {
    let (narrowest, widest) = body.widths;
    if body.lanes.axis.is_none() || model.machine.is_gpu {
        return 1;
    }
    let bytes = narrowest.max(widest / 2).clamp(1, 8);
    let mut lanes = (model.machine.vector_bytes as i64 / i64::from(bytes)).min(MOST_LANES);
    let size: f64 = body
        .items
        .iter()
        .filter(|it| it.copies & 1 == 1)
        .map(|it| it.size)
        .sum();
    // Each step of a sum waits for the last, so only a wide one keeps the machine busy.
    if body.lanes.axis == Some(FIRST_RANGE) {
        lanes *= if body.lanes.extent >= 256.0 && narrowest >= 4 {
            4
        } else {
            2
        };
    } else if body.has_folds() {
        // The same holds for a fold. One that may stop also waits for its test.
        let registers = model.machine.registers() as f64;
        let vectors = match size {
            _ if !body.may_stop => 1 + i64::from(size < 24.0),
            _ if size < 1.5 * registers => 4,
            _ => 1 + i64::from(size < 3.0 * registers),
        };
        lanes = (vectors * lanes).min(MOST_LANES);
    }
    let halves = model.chosen(Knob::Width, def.0).unwrap_or(2).clamp(1, 4);
    power_at_most((lanes * halves / 2).min(body.lanes.extent as i64)).max(2)
}

struct Tiler<'a> {
    model: &'a Model<'a>,
    def: Def,
    work: &'a Work,
    body: &'a Body,
    /// How many channels are unrolled.
    channels: i64,
    tile: Tile,
}

impl Tiler<'_> {
    fn copies(&self, rows: i64) -> Copies {
        (0..rows.min(ROWS)).fold(0, |all, row| {
            all | ((1 << self.channels) - 1) << (row * FEW)
        })
    }

    /// The price of one point if this many rows are unrolled.
    fn price(&self, rows: i64) -> f64 {
        let copies = self.copies(rows);
        let items = self.body.items.iter().filter(|it| it.copies & copies != 0);
        items.map(|it| it.price).sum::<f64>() / (rows * self.channels) as f64
    }

    /// The registers that one value takes.
    fn registers(&self) -> i64 {
        let bytes = self.tile.lanes * i64::from(self.body.widths.1);
        (bytes / self.model.machine.vector_bytes as i64).max(1)
    }

    fn size(&self, rows: i64) -> f64 {
        let copies = self.copies(rows);
        let items = self.body.items.iter().filter(|it| it.copies & copies != 0);
        items.map(|it| it.size).sum::<f64>() * (1 + self.registers()) as f64 / 2.0
    }

    fn most_size(&self) -> f64 {
        SIZE_PER_REGISTER * self.model.machine.registers() as f64
    }

    /// Whether the axis may be unrolled inside the ranges.
    fn may_unroll(&self, axis: usize) -> bool {
        let is_free = self.work.axis(axis).is_some_and(|it| it.is_fixed);
        (axis == FIRST_RANGE || axis < FIRST_RANGE && is_free)
            && self.tile.span(axis) == 1
            && self.work.extent(axis) > FEW
    }

    fn unroll(&mut self, axis: usize, count: i64) {
        self.tile
            .unrolled
            .extend((count > 1).then_some((axis, count)));
    }

    /// Shares the lanes between the channels and the next axis.
    fn pack(&mut self) {
        if let Some(axis) = self.model.packed_axis(self.def, self.tile.across) {
            let channels = self.work.extent(0).min(self.tile.lanes);
            self.unroll(axis, self.tile.lanes / channels);
            (self.tile.lanes, self.tile.packed) = (channels, Some(axis));
        }
    }

    fn unroll_channels(&mut self) {
        let Some(axis) = self.body.channels else {
            return;
        };
        let apart = self.price(1);
        self.channels = self.work.extent(axis);
        let interleaved = &self.model.sizes.interleaved;
        let is_interleaved = interleaved.contains_key(&Source::Stage(self.def.0));
        let chosen = self.model.chosen(Knob::Channels, self.def.0);
        let gains = chosen.map_or(self.price(1) < 0.9 * apart, |value| value == 1);
        if is_interleaved || gains && self.size(1) < 4.0 * self.most_size() {
            self.unroll(axis, self.channels);
        } else {
            self.channels = 1;
        }
    }

    fn transposition(&mut self, axis: usize) -> f64 {
        self.tile.lanes = self
            .tile
            .lanes
            .min(TRANSPOSED)
            .min(power_at_most(self.work.extent(axis)));
        self.unroll(axis, self.tile.lanes);
        self.tile.sweeps &= !self.work.is_plain_scan;
        self.price(1)
    }

    /// Unrolls the rows that share enough.
    fn stencil(&mut self) -> f64 {
        let Some(axis) = self.body.rows else {
            return self.price(1);
        };
        let is_slight = self.price(1) * self.work.iterations < 0.02 * self.model.scale;
        let chosen = self
            .model
            .chosen(Knob::Rows, self.def.0)
            .or(is_slight.then_some(1));
        let most = self.most_size() * if chosen.is_some() { 4.0 } else { 1.0 };
        let fits =
            |&rows: &i64| rows == 1 || self.size(rows) <= most && rows < self.work.extent(axis);
        // A loop's own instructions matter if its body is one short vector, and so do a thread's.
        let overhead = if self.model.machine.is_gpu {
            THREAD
        } else {
            1.0 / self.body.lanes.extent.max(2.0)
        };
        let options = [1, 2, ROWS]
            .into_iter()
            .chain(chosen.filter(|&it| it == 2 * ROWS));
        let rows = cheapest(options.filter(fits), |&rows| match chosen {
            Some(wanted) => (wanted - rows).abs() as f64,
            None => (self.price(rows) + overhead / rows as f64) * 1.05f64.powi(rows.ilog2() as i32),
        });
        self.unroll(axis, rows);
        self.price(rows.min(ROWS))
    }

    /// Finds the tile of sums that shares the most loads and fits in the registers.
    fn reduction(&mut self) -> f64 {
        let (machine, across) = (self.model.machine, self.tile.across.unwrap_or(0));
        let components = self.model.plan.pipeline.stage(self.def.0).values.len() as i64;
        let sums = self.channels * components * self.registers();
        let others = self.work.long_domains().map(|it| it.id);
        let others: Vec<_> = others.filter(|&axis| self.may_unroll(axis)).collect();
        let (all_vectors, all_rows): (&[i64], &[i64]) = match machine.is_gpu {
            true => (&[1, 2, 4], &[2, 4, 8]),
            false => (&[1, 2, 4], &[2, 3, 4, 5, 6]),
        };
        let mut options = Vec::new();
        for &vectors in all_vectors {
            options.push((vectors, across, 1));
            for &axis in &others {
                options.extend(all_rows.iter().map(|&rows| (vectors, axis, rows)));
            }
        }
        let chosen = self.model.chosen(Knob::Rows, self.def.0);
        options.retain(|&(vectors, _, rows)| {
            let count = vectors * rows;
            let most_sums = if machine.is_gpu {
                32
            } else {
                machine.registers() * 3 / 4
            };
            let points = self.work.iterations / self.work.steps();
            count == 1
                || count * sums <= most_sums
                    && count as f64 * self.size(1) <= self.most_size()
                    && self.work.axis(across).is_some_and(|it| it.is_fixed)
                    && vectors * self.tile.lanes <= self.work.extent(across)
                    && chosen.is_none_or(|wanted| rows <= wanted)
                    && (!machine.is_gpu || points / count as f64 >= super::gpu::FEWEST_THREADS)
        });
        let price = |&(vectors, axis, rows): &(i64, usize, i64)| {
            let copies = self.copies(1);
            let items = self.body.items.iter().filter(|it| it.copies & copies != 0);
            let shared = |axes: u32, axis: usize, count: i64| match axes & (1 << axis | FOLD) {
                0 => count as f64,
                _ => 1.0,
            };
            let items = items.map(|it| {
                it.price / shared(it.axes, across, vectors) / shared(it.axes, axis, rows)
            });
            let waiting =
                machine.description.costs.latency / (vectors * rows * self.tile.lanes) as f64;
            let spare = |axis, count: i64| {
                let extent = self.work.extent(axis) as f64;
                // What is left over is not unrolled, and takes a few times as long.
                1.0 + 2.0 * (extent % count as f64) / extent
            };
            let spare = spare(across, vectors * self.tile.lanes) * spare(axis, rows);
            let each = items
                .sum::<f64>()
                .max(if machine.is_gpu { 0.0 } else { waiting });
            each / self.channels as f64 * spare * (1.0 + 0.002 * (vectors * rows) as f64)
        };
        let best @ (vectors, axis, rows) = cheapest(options, price);
        let each = price(&best);
        // With nothing to share, a tile would only walk down columns, against the cache.
        let mut items = self.body.items.iter();
        let shares = items.any(|it| it.axes & 1 << across == 0 && it.axes >> FIRST_RANGE != 0);
        if rows == 1 && !shares && self.work.steps() > 64.0 && !machine.is_gpu {
            self.tile.sweeps = true;
            return self.price(1);
        }
        self.tile.vectors = vectors;
        self.unroll(axis, rows);
        let size = (vectors * rows) as f64 * self.size(1);
        self.unroll_range(size, if machine.is_gpu { 8 } else { 1 });
        each
    }

    /// Unrolls the innermost range wholly if it is short, and otherwise `steps` times.
    fn unroll_range(&mut self, size: f64, steps: i64) {
        let range = &self.work.ranges[0];
        let is_short = range.is_fixed && range.extent <= SHORT_LOOP;
        let steps = if is_short {
            range.extent
        } else {
            steps.min(power_at_most(range.extent))
        };
        if size * steps as f64 <= 2.0 * self.most_size() && self.work.ranges.len() <= FIRST_RANGE {
            self.unroll(FIRST_RANGE, steps);
        }
    }

    /// A scan, or an update that scatters. Without vectors, a few points take turns in its ranges,
    /// so that none waits for its own last step.
    fn sweep(&mut self) -> f64 {
        let axis = self
            .work
            .long_domains()
            .map(|it| it.id)
            .find(|&it| self.may_unroll(it));
        match axis {
            _ if self.model.machine.is_gpu => self.unroll_range(self.size(1), 16),
            _ if self.tile.across.is_some() => {}
            Some(axis) if 4.0 * self.size(1) <= self.most_size() => self.unroll(axis, 4),
            _ => self.unroll_range(4.0 * self.size(1), 4),
        }
        self.price(1)
    }
}
