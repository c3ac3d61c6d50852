//! One copy for all the taps of a reduction whose loop moves along the lanes.
//!
//! In `for r in 0..5 { sum += f(clamp(lane + r)) }` over 16 lanes, the load depends only on
//! `lane + r`. So the 20 points are copied before the loop, which then loads densely at `r`.

use super::Copies;
use super::fill::split_off_the_inside;
use super::search::{SureLoad, Turns, awkward_shift};
use halide_analysis::simplify::simplify;
use halide_ir::{Allocation, Buffer, Expr, Loop, Memory, Stmt, Target, Var};

/// A larger window, or one of no constant size, goes on the heap.
const MOST_STACK_BYTES: i64 = 16 << 10;

pub(super) fn copy(
    loads: Vec<SureLoad>,
    lane: Var,
    lanes: i64,
    target: &Target,
    copies: &mut Copies,
) {
    for sure in loads {
        if !copies.loads.contains_key(&sure.load)
            && awkward_shift(sure.whole, lane, target).is_some()
            && let Some(window) = Window::of(&sure, lane, lanes)
        {
            let copy = Buffer::fresh("window", sure.load.scalar());
            let index = window.index(|axis| axis.position);
            copies.loads.insert(sure.load, Expr::load(copy, index));
            copies
                .allocations
                .push(window.allocate(copy, &sure.turns, lanes));
        }
    }
}

/// A box of a load's values, every one of which the vector loop reads.
struct Window {
    /// In terms of the axes' counters.
    value: Expr,
    /// The dense one first.
    axes: Vec<Axis>,
}

struct Axis {
    counter: Var,
    extent: Expr,
    /// The counter's value at which the vector loop reads.
    position: Expr,
}

impl Window {
    fn of(sure: &SureLoad, lane: Var, lanes: i64) -> Option<Window> {
        let used = sure.turns.iter().rev().filter(|it| sure.whole.uses(it.var));
        let (taps, step, value) = used.clone().find_map(|taps| {
            [1, -1].into_iter().find_map(|step: i64| {
                let back = lane.expr() - taps.var.expr() * step;
                let value = simplify(sure.whole.substitute(lane, back));
                (!value.uses(taps.var)).then_some((taps, step, value))
            })
        })?;
        let mut window = Window {
            value,
            axes: Vec::new(),
        };
        if let Some((var, extent)) = sure.inner.filter(|&(var, _)| value.uses(var)) {
            window.add_axis(var, var.expr(), Expr::index(0), Expr::index(extent));
        }
        let first = match step {
            1 => taps.min,
            _ => Expr::index(1) - taps.min - taps.extent,
        };
        let point = lane.expr() + taps.var.expr() * step;
        window.add_axis(lane, point, first, taps.extent + (lanes - 1));
        for other in used.filter(|it| it.var != taps.var) {
            window.add_axis(other.var, other.var.expr(), other.min, other.extent);
        }
        Some(window)
    }

    /// Makes an axis of a variable of the value, which the loop reads at `read`.
    fn add_axis(&mut self, var: Var, read: Expr, min: Expr, extent: Expr) {
        let counter = Var::index(var.name());
        self.value = self.value.substitute(var, counter.expr() + min);
        self.axes.push(Axis {
            counter,
            extent: simplify(extent.max(0)),
            position: read - min,
        });
    }

    fn index(&self, along: impl Fn(&Axis) -> Expr) -> Expr {
        let inwards = self.axes.iter().rev();
        simplify(inwards.fold(Expr::index(0), |index, axis| {
            index * axis.extent + along(axis)
        }))
    }

    fn allocate(&self, copy: Buffer, turns: &[Turns], lanes: i64) -> Allocation {
        let index = self.index(|axis| axis.counter.expr());
        let store = vec![Stmt::store(copy, index, simplify(self.value))];
        let mut fill = self.axes.iter().fold(store, |body, axis| {
            vec![Stmt::For(Loop::serial(axis.counter, axis.extent, body))]
        });
        split_off_the_inside(&mut fill, lanes);
        let extents: Vec<Expr> = self.axes.iter().map(|axis| axis.extent).collect();
        let bytes = extents
            .iter()
            .try_fold(i64::from(copy.element().bytes()), |bytes, extent| {
                bytes.checked_mul(extent.as_i64()?)
            });
        let is_read = simplify(Expr::all(turns.iter().map(|it| it.extent.gt(0))));
        Allocation {
            buffer: copy,
            extents,
            memory: match bytes {
                Some(..=MOST_STACK_BYTES) => Memory::Stack,
                _ => Memory::Heap,
            },
            alias: None,
            body: Stmt::when(is_read, fill),
        }
    }
}
