//! The shapes of indices, and vectors of coordinates in 32 bits.
//!
//! A vector of indices becomes a [`Place`]: one scalar address, and each lane's distance from it.
//! For `row * stride + lut[x]`, where only `x` differs between lanes, the address is that of
//! element `row * stride` and the distances are `lut[x]`. Indices have 64 bits, but once the scalar
//! part is out the distances usually fit 32, which halves the registers that they take.

use super::{Generator, Storage};
use crate::text::{Builder, Tag, Ty, Value};
use halide_ir::{BinOp, Buffer, Expr, Kind, Map, Scalar};

/// How deep an index is searched for its scalar terms.
const SPLIT_DEPTH: u32 = 6;

/// From this many lanes, indices reach scalar registers through memory. Updating memory at one
/// extracted index after another runs ten times slower on some of AMD's processors.
pub const FEWEST_SPILLED_LANES: u32 = 8;

/// Where the lanes of an access are.
#[derive(Clone, Copy)]
pub struct Place {
    /// The type in memory, with the lanes of the access.
    pub ty: Ty,
    pub start: Value,
    pub steps: Steps,
    pub tag: Tag,
    /// Whether the aligned four bytes around each element belong to the buffer too.
    pub padded: bool,
}

/// How many elements each lane is from the start.
#[derive(Clone, Copy, PartialEq)]
pub enum Steps {
    /// Lane `i` is at `i`. A scalar is dense too.
    Dense,
    /// Lane `i` is at `-i`.
    Reversed,
    /// Every lane is at the start.
    Same,
    /// Lane `i` is at `i` times this scalar.
    Strided(Value),
    /// A vector of signed offsets.
    Scattered(Value),
}

impl Place {
    /// The address of one lane.
    pub fn lane(&self, b: &Builder<'_>, lane: u32) -> Value {
        let offset = match self.steps {
            Steps::Dense => Value::i64(lane),
            Steps::Reversed => Value::i64(-i64::from(lane)),
            Steps::Same => return self.start,
            Steps::Strided(stride) => b.op_by("mul", stride, lane),
            Steps::Scattered(offsets) => b.extract(offsets, lane),
        };
        b.offset(self.start, self.ty, offset)
    }

    /// The address of each lane, for a store that takes them one by one.
    pub fn lanes<'b>(self, b: &'b Builder<'_>) -> impl Fn(u32) -> Value + 'b {
        let spilled = match self.steps {
            Steps::Scattered(offsets) if offsets.ty.lanes >= FEWEST_SPILLED_LANES => {
                Some((b.spill(offsets), offsets.ty))
            }
            _ => None,
        };
        move |lane| match spilled {
            Some((spill, ty)) => b.offset(self.start, self.ty, b.reload(spill, ty, lane)),
            None => self.lane(b, lane),
        }
    }

    /// Every lane's offset.
    pub fn offsets(&self, b: &Builder<'_>) -> Value {
        let narrow = self.ty.with_bits(32);
        match self.steps {
            Steps::Dense => b.constants(narrow, i128::from),
            Steps::Reversed => b.constants(narrow, |lane| -i128::from(lane)),
            Steps::Same => narrow.zero(),
            Steps::Strided(stride) => {
                let strides = b.splat(stride, self.ty.lanes);
                b.op("mul", strides, b.constants(strides.ty, i128::from))
            }
            Steps::Scattered(offsets) => offsets,
        }
    }

    /// Every lane's address.
    pub fn addresses(&self, b: &Builder<'_>) -> Value {
        b.offset(self.start, self.ty, self.offsets(b))
    }

    /// For a reversed place, the dense one that covers the same memory.
    pub fn turned(&self, b: &Builder<'_>) -> Place {
        let start = self.lane(b, self.ty.lanes - 1);
        Place {
            start,
            steps: Steps::Dense,
            ..*self
        }
    }
}

impl Generator<'_> {
    pub(super) fn place(&mut self, buffer: Buffer, index: Expr) -> Place {
        let Storage {
            tag,
            aligned: padded,
            ..
        } = self.storage(buffer);
        let ty = Ty::stored(buffer.element().lanes(index.lanes()));
        let (start, steps) = match self.affine(index) {
            _ if index.lanes() == 1 => (index, Steps::Dense),
            Some((start, stride)) => match stride.as_int() {
                Some(1) => (start, Steps::Dense),
                Some(-1) => (start, Steps::Reversed),
                Some(0) => (start, Steps::Same),
                _ => (start, Steps::Strided(self.value(stride))),
            },
            None => match self.split(index, SPLIT_DEPTH) {
                (start, None) => (start, Steps::Same),
                (start, Some(offsets)) if self.fits(offsets, Scalar::I32) => {
                    (start, Steps::Scattered(self.low_bits(offsets, 32)))
                }
                (start, Some(offsets)) => (start, Steps::Scattered(self.value(offsets))),
            },
        };
        let start = self.address_in_rows(buffer, ty, start);
        Place {
            ty,
            start,
            steps,
            tag,
            padded,
        }
    }

    /// Adds the index's terms loop by loop from the outermost, and its constant last. LLVM can then
    /// hoist each partial address, and neighbouring accesses share theirs.
    pub(super) fn address(&mut self, base: Value, element: Ty, index: Expr) -> Value {
        let b = self.b;
        if let Kind::Binary(BinOp::Add, rest, last) = *index.kind()
            && last.is_constant()
        {
            return b.offset(self.address(base, element, rest), element, self.value(last));
        }
        let parts = self.depths.parts(index);
        parts.into_iter().fold(base, |address, part| {
            b.offset(address, element, self.value(part))
        })
    }

    /// A vector of coordinates as the sum of a scalar and of what varies between its lanes, if
    /// anything does. `(broadcast(a) + v) * broadcast(k)` gives `a * k` and `v * broadcast(k)`.
    fn split(&mut self, index: Expr, depth: u32) -> (Expr, Option<Expr>) {
        let zero = Expr::index(0);
        match *self.peek(index).kind() {
            Kind::Broadcast(lane) => (lane, None),
            Kind::Ramp { base, stride } => (base, Some(Expr::ramp(zero, stride, index.lanes()))),
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub), x, y) if depth > 0 => {
                let ((x_start, x_rest), (y_start, y_rest)) =
                    (self.split(x, depth - 1), self.split(y, depth - 1));
                let rest = match (x_rest, y_rest) {
                    (rest, None) => rest,
                    (None, rest) if op == BinOp::Add => rest,
                    (rest, Some(y)) => Some(rest.unwrap_or(Expr::zero(y.ty())).binary(op, y)),
                };
                (x_start.binary(op, y_start), rest)
            }
            Kind::Binary(BinOp::Mul, x, y) if depth > 0 => match *self.peek(y).kind() {
                Kind::Broadcast(factor) => {
                    let (start, rest) = self.split(x, depth - 1);
                    (start * factor, rest.map(|rest| rest * y))
                }
                _ => (zero, Some(index)),
            },
            _ => (zero, Some(index)),
        }
    }

    /// `expr as to` for a vector of coordinates, with the cast moved as near the leaves as is
    /// exact.
    ///
    /// The low bits of a sum or a product depend only on the low bits of its operands, so
    /// `(a + b) as i32` is always the wrapping `a as i32 + b as i32`. A minimum or a quotient needs
    /// its operands whole, so the cast passes it only if they fit. `done` holds the results for
    /// shared nodes.
    pub(super) fn narrowed(&mut self, expr: Expr, to: Scalar, done: &mut Map<Expr, Expr>) -> Expr {
        if let Some(&known) = done.get(&expr) {
            return known;
        }
        let narrow = match *self.peek(expr).kind() {
            _ if expr.lanes() == 1 => expr
                .as_int()
                .map_or(expr.cast(to), |value| Expr::int(to, value)),
            Kind::Cast(from) if !from.scalar().is_float() => from.cast(to),
            Kind::Broadcast(lane) => self.narrowed(lane, to, done).broadcast(expr.lanes()),
            Kind::Ramp { base, stride } => Expr::ramp(
                self.narrowed(base, to, done),
                self.narrowed(stride, to, done),
                expr.lanes(),
            ),
            Kind::Binary(op, x, y)
                if matches!(op, BinOp::Add | BinOp::Sub | BinOp::Mul)
                    || (matches!(
                        op,
                        BinOp::Min
                            | BinOp::Max
                            | BinOp::Div
                            | BinOp::Rem
                            | BinOp::DivEuclid
                            | BinOp::RemEuclid
                    ) && self.fits(x, to)
                        && self.fits(y, to)) =>
            {
                self.narrowed(x, to, done)
                    .binary(op, self.narrowed(y, to, done))
            }
            Kind::Select(condition, x, y) => {
                condition.select(self.narrowed(x, to, done), self.narrowed(y, to, done))
            }
            _ => expr.cast(to),
        };
        done.insert(expr, narrow);
        narrow
    }
}
