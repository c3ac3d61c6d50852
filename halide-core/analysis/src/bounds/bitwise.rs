//! Ranges of shifts and bitwise operations.

use super::Bounds;
use super::range::Range;
use halide_ir::Scalar::{self, I64, Index, U64};
use halide_ir::{BinOp, Expr, UnOp};

impl Bounds {
    pub(super) fn shift(&mut self, op: BinOp, a: Range, count: Range, scalar: Scalar) -> Range {
        let bits = i64::from(scalar.bits());
        let count = self.remainder(BinOp::RemEuclid, count, Range::constant(bits, bits), I64);
        let count = self.settle(count);
        let shifted = |x: Expr, by: Expr| match (op, by.as_i64()) {
            (BinOp::Shr, Some(by @ ..63)) => x.div_euclid(1i64 << by),
            _ => x.cast(I64).binary(op, by.cast(I64)).cast(Index),
        };
        if op == BinOp::Shl {
            let factor = self.settle(count.map(|by| shifted(Expr::index(1), by.min(62))));
            let product = self.arithmetic(BinOp::Mul, a, factor, scalar);
            return self.unless_unusual(count.max.lt(63), product, Range::whole(scalar));
        }
        let signed = if count.min == count.max {
            a.map(|end| shifted(end, count.min))
        } else {
            a.corners(count, shifted)
        };
        if scalar != U64 {
            return signed;
        }
        let top = (Expr::int(U64, -1) >> count.min.cast(U64)).cast(Index);
        let large = Range::new(Expr::index(0), top).resting_on(a);
        let large = self.unless_unusual(count.min.gt(0), large, Range::whole(U64));
        self.unless_unusual(a.is_natural(), signed, large)
    }

    pub(super) fn bitwise(&mut self, op: BinOp, a: Expr, b: Expr) -> Range {
        let scalar = a.scalar();
        let (a, b) = if self.varies(b) { (b, a) } else { (a, b) };
        let mask = if self.varies(b) {
            None
        } else {
            self.simplified(b).as_int()
        };
        let (a, b) = (self.range(a), self.range(b));
        if let Some(range) = mask.and_then(|mask| self.masked(op, a, mask, scalar)) {
            return range;
        }
        let zero = Expr::index(0);
        let whole = Range::whole(scalar).resting_on(a).resting_on(b);
        let both_natural = a.is_natural() & b.is_natural();
        if op == BinOp::And {
            let below = |limit: Range| limit.with_ends(zero, limit.max);
            let one = self.unless_unusual(a.is_natural(), below(a), whole);
            let one = self.unless_unusual(b.is_natural(), below(b), one);
            return self.unless_unusual(both_natural, below(a.lesser(b)), one);
        }
        let widest = a.greater(b);
        let unused = (widest.max.cast(I64) | 1).unary(UnOp::LeadingZeros);
        let ones = (Expr::int(U64, -1) >> unused.cast(U64)).cast(Index);
        let sum = self.arithmetic(BinOp::Add, a, b, I64).max;
        let min = if op == BinOp::Or { widest.min } else { zero };
        self.unless_unusual(both_natural, widest.with_ends(min, ones.min(sum)), whole)
    }

    /// An operation with a constant that concerns only a run of low bits. Such a run cuts the
    /// integers into aligned blocks, and the result stays in its operand's block: `x | 3` is between
    /// the start of the block of 4 that holds the least `x` and the end of that which holds the greatest.
    fn masked(&mut self, op: BinOp, a: Range, mask: i128, scalar: Scalar) -> Option<Range> {
        // The least power of two above some bits, if it is a positive value of every type involved.
        let block_over = |bits: i128| {
            let block = u64::try_from(bits).ok()?.checked_add(1)?;
            let block = i64::try_from(block.checked_next_power_of_two()?).ok()?;
            (i128::from(block) <= scalar.limits().1 + 1).then_some(block)
        };
        let start = |end: Expr, block: i64| end.div_euclid(block) * block;
        if op == BinOp::And {
            let cleared = scalar.wrap(!mask);
            let is_run = |bits: i128| block_over(bits).filter(|&b| i128::from(b) == bits + 1);
            if let Some(block) = is_run(mask) {
                let block = Range::constant(block, block);
                return Some(self.remainder(BinOp::RemEuclid, a, block, I64));
            }
            return is_run(cleared).map(|block| a.map(|end| start(end, block)));
        }
        let (block, mask) = (block_over(mask)?, mask as i64);
        let last = start(a.max, block) + (block - 1);
        Some(match op {
            BinOp::Or => {
                let max = (last - mask).min(a.max) + mask;
                a.with_ends(a.min.max(start(a.min, block) + mask), max)
            }
            _ => a.with_ends(start(a.min, block), last),
        })
    }
}
