//! Conversions, with the meaning of Rust's `as`.

use super::Generator;
use super::address::FEWEST_SPILLED_LANES;
use crate::text::{Ty, Value};
use halide_ir::{Expr, Kind, Scalar};

impl Generator<'_> {
    pub(super) fn cast(&mut self, from: Expr, to: Scalar) -> Value {
        let (b, source) = (self.b, from.scalar());
        let ty = Ty::from(to.lanes(from.lanes()));
        match (source.is_float(), to.is_float()) {
            // LLVM would move the arithmetic that a kernel does in 32 bits into the narrow type.
            (false, false)
                if self.shared.is_device
                    && to.bits() < 32
                    && self.without_casts(from, to.bits()).scalar() == Scalar::I32 =>
            {
                b.resize(b.opaque(self.low_bits(from, 32)), to.bits(), false)
            }
            (false, false) if to == Scalar::Index && source.is_integer() && from.lanes() == 1 => {
                b.resize(self.index_operand(from), to.bits(), source.is_signed())
            }
            (false, false) if to.bits() < source.bits() => self.low_bits(from, to.bits()),
            (false, false) => b.resize(self.value(from), to.bits(), source.is_signed()),
            // Every instruction set converts best from `i32`.
            (false, true) if source.bits() >= 32 && self.fits(from, Scalar::I32) => {
                b.convert("sitofp", self.low_bits(from, 32), ty)
            }
            (false, true) if source.is_signed() => b.convert("sitofp", self.value(from), ty),
            (false, true) => b.convert("uitofp", self.value(from), ty),
            (true, true) if to == Scalar::F64 => b.convert("fpext", self.value(from), ty),
            (true, true) => b.convert("fptrunc", self.value(from), ty),
            (true, false) => {
                let from = self.value(from);
                let native = self.shared.arch.saturating_cast(b, from, to);
                native.unwrap_or_else(|| self.saturate_float(from, to))
            }
        }
    }

    /// A scalar that becomes a coordinate. If it is one lane of a long vector, it is read from a
    /// copy of the vector on the stack: see [`FEWEST_SPILLED_LANES`].
    fn index_operand(&mut self, scalar: Expr) -> Value {
        match *scalar.kind() {
            Kind::Shuffle(vector, ref lane) if vector.lanes() >= FEWEST_SPILLED_LANES => {
                let (b, ty) = (self.b, self.value(vector).ty);
                b.reload(
                    self.known.spill(vector, |vector| b.spill(vector)),
                    ty,
                    lane[0],
                )
            }
            _ => self.value(scalar),
        }
    }

    /// An integer wrapped or extended to this width. Vectors of coordinates are computed in it.
    pub fn low_bits(&mut self, expr: Expr, bits: u32) -> Value {
        let mut operand = self.without_casts(expr, bits);
        if operand.scalar() == Scalar::Index
            && operand.lanes() > 1
            && let Some(scalar) = Scalar::integer(true, bits)
        {
            let narrow = self.narrowed(operand, scalar, &mut Default::default());
            operand = self.without_casts(narrow, bits);
        }
        self.b
            .resize(self.value(operand), bits, operand.scalar().is_signed())
    }

    /// Skips the casts that keep the low bits, so that none is made only to be undone.
    fn without_casts(&self, expr: Expr, bits: u32) -> Expr {
        match *self.peek(expr).kind() {
            Kind::Cast(inner) if !inner.scalar().is_float() && expr.scalar().bits() >= bits => {
                self.without_casts(inner, bits)
            }
            _ => expr,
        }
    }

    /// Drops the fraction. The result is poison if `to` does not hold it.
    pub(super) fn truncate_float(&self, x: Value, to: Scalar) -> Value {
        let name = if to.is_signed() || to.bits() < 32 {
            "fptosi"
        } else {
            "fptoui"
        };
        let whole = self.b.convert(name, x, x.ty.with_bits(to.bits().max(32)));
        self.b.resize(whole, to.bits(), false)
    }

    /// `x as to`, by comparisons and a plain conversion, since LLVM's own saturating conversions
    /// run lane by lane on some targets.
    fn saturate_float(&self, x: Value, to: Scalar) -> Value {
        let (b, ty) = (self.b, x.ty.with_bits(to.bits()));
        let (min, max) = to.limits();
        let (low, past_high) = (x.ty.float(min as f64), x.ty.float((max + 1) as f64));
        // A NaN becomes the lower limit, which is already right for unsigned types.
        let raised = b.select(b.compare("ogt", x, low), x, low);
        let whole = if to.bits() <= x.ty.significand_bits() {
            let high = x.ty.float(max as f64);
            self.truncate_float(b.select(b.compare("olt", raised, high), raised, high), to)
        } else {
            // The float cannot hold `max`, so the choice is made after the conversion.
            let within = b.compare("olt", raised, past_high);
            b.select(within, self.truncate_float(raised, to), ty.constant(max))
        };
        match to.is_signed() {
            true => b.select(b.compare("ord", x, x), whole, ty.zero()),
            false => whole,
        }
    }

    /// A value as memory holds it, where a `bool` is a byte.
    pub(super) fn encode(&self, value: Value) -> Value {
        if value.ty.bits() == 1 {
            self.b.resize(value, 8, false)
        } else {
            value
        }
    }

    /// A value from what memory holds.
    pub(super) fn decode(&self, stored: Value, scalar: Scalar) -> Value {
        if scalar == Scalar::Bool {
            self.b.is_nonzero(stored)
        } else {
            stored
        }
    }
}
