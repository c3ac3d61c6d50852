//! Keeps arithmetic wrapping, as it does in Rust, wherever an exact index is not needed.
//!
//! An index into a stage is exact: `x + 1` is a sum of `Index`es, which bounds inference can reason
//! about. For `[a, b, c][(x + 1).rem_euclid(3) as usize]` that would pick another item than Rust does at
//! `i32::MAX`. So an array's index is made exact only where that cannot change it, as under `& 3`.

use super::algebra::{Algebra, within};
use halide_ir::Scalar::{I32, I64, Index, U32, U64};
use halide_ir::{BinOp, Expr, Kind, UnOp};

/// A larger index is not searched for overflow.
const MOST_NODES: u32 = 256;

impl Algebra {
    /// Whether an index could take this for exact arithmetic, though it may not fit its type.
    pub fn may_have_wrapped(&mut self, value: Expr) -> bool {
        let makeup = self.makeup(value);
        value.scalar().bits() >= 32
            && makeup.placed
            && !makeup.is_wild()
            && self.limits(value) == value.scalar().limits()
    }

    /// The same integer, in a form that no index looks into, so that arithmetic on it wraps.
    pub fn as_data(&mut self, value: Expr) -> Expr {
        let other = match value.scalar() {
            _ if value.is_constant() => return value,
            I32 => U32,
            U32 => I32,
            I64 => U64,
            U64 => I64,
            _ => return value,
        };
        value.bitcast(other).bitcast(value.scalar())
    }

    /// Whether an integer is the same as an exact index, or with `low_bits` has the same low bits.
    pub fn is_exact(&mut self, value: Expr, low_bits: bool) -> bool {
        use BinOp::*;
        match *value.kind() {
            _ if value.scalar() == Index || value.depth() == 1 => true,
            Kind::Read(_) | Kind::Fold(..) => true,
            _ if value.tree_size() > MOST_NODES => false,
            Kind::Cast(a) if a.scalar().is_integer() => {
                let narrows = a.scalar().bits() > value.scalar().bits();
                self.is_exact(a, low_bits)
                    && (low_bits || !narrows || within(self.limits(a), value.scalar().limits()))
            }
            Kind::Binary(And, a, b) if b.as_int() >= Some(0) => self.is_exact(a, true),
            Kind::Binary(RemEuclid, a, b) if b.as_int().is_some_and(|b| b.count_ones() == 1) => {
                self.is_exact(a, true)
            }
            Kind::Binary(Add | Sub | Mul, a, b) => {
                let fits = self.limits(value) != value.scalar().limits();
                (low_bits || fits) && self.is_exact(a, low_bits) && self.is_exact(b, low_bits)
            }
            Kind::Binary(Shl, ..) | Kind::Unary(UnOp::Abs, _) | Kind::Assume(..) => false,
            Kind::Binary(op, a, b) => {
                let may_overflow = matches!(op, Div | DivEuclid) && self.limits(b).0 < 0;
                !may_overflow && self.is_exact(a, false) && self.is_exact(b, false)
            }
            Kind::Select(_, a, b) => self.is_exact(a, false) && self.is_exact(b, false),
            Kind::Unary(_, a) => self.is_exact(a, false),
            _ => true,
        }
    }

    /// Where a `usize` is this place in an array. The two are compared in the narrowest type at hand.
    pub fn is_at(&mut self, at: Expr, place: usize) -> Expr {
        let is_exact = self.is_exact(at, false);
        let at = if is_exact { self.exact(at) } else { at };
        let at = match *at.kind() {
            Kind::Cast(data)
                if data.scalar().is_integer() && place as i128 <= data.scalar().limits().1 =>
            {
                data
            }
            _ => at,
        };
        let at = if is_exact { at } else { self.as_data(at) };
        self.tidy(at.equals(place as i64))
    }

    /// A `usize` as the index of a table. Unless it `is_checked` on entry, it is kept inside.
    pub fn table_index(&mut self, at: Expr, length: usize, is_checked: bool) -> Expr {
        let last = length as i64 - 1;
        let index = match (
            within(self.limits(at), (0, last.into())),
            self.is_exact(at, false),
        ) {
            _ if is_checked => self.index(at),
            (true, true) => self.exact(at),
            (true, false) => self.widen(at),
            (false, true) => self.exact(at).clamp(0, last),
            (false, false) => self.widen(at.min(last)),
        };
        self.tidy(index)
    }
}
