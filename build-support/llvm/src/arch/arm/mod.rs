//! NEON, on AArch64 and on ARMv7.

pub(super) mod casts;
mod narrowing;
mod structures;
mod sums;
mod tables;

use super::{Architecture, Permuter, Platform};
use crate::generate::Generator;
use crate::text::{Builder, Element, Ty, Value};
use halide_ir::{BinOp, Expr, Kind, Scalar, Target};

pub struct Neon {
    platform: Platform,
    is_64: bool,
    has_dot: bool,
}

/// An instruction's intrinsics on AArch64 and on ARMv7.
type Names = [&'static str; 2];

/// The widths of NEON's two kinds of register, D and Q.
const SHORT_REGISTER_BITS: u32 = 64;
const REGISTER_BITS: u32 = 128;

impl Neon {
    pub fn new(target: &Target, platform: Platform) -> Neon {
        Neon {
            platform,
            is_64: target.arch() == "aarch64",
            has_dot: target.has("dotprod"),
        }
    }

    /// Calls an intrinsic that is overloaded on its result and then on the types in `overloads`.
    fn call(
        &self,
        b: &Builder<'_>,
        names: Names,
        result: Ty,
        overloads: &[Ty],
        operands: &[Value],
    ) -> Value {
        let [on_aarch64, on_armv7] = names;
        let mut name = match self.is_64 {
            true => format!("aarch64.neon.{on_aarch64}"),
            false => format!("arm.neon.{on_armv7}"),
        };
        for ty in [&[result], overloads].concat() {
            name = format!("{name}.{}", ty.mangled());
        }
        b.intrinsic(&name, result, operands)
    }

    /// Applies an instruction that works lane by lane to operands of one type and any size.
    fn lanewise(&self, b: &Builder<'_>, names: Names, operands: [Value; 2]) -> Value {
        let ty = operands[0].ty;
        let register_bits = match 8 * ty.bytes() <= SHORT_REGISTER_BITS {
            true => SHORT_REGISTER_BITS,
            false => REGISTER_BITS,
        };
        let register = ty.with_lanes(register_bits / ty.bits());
        b.piecewise(ty.lanes, register.lanes, &operands, |parts| {
            self.call(b, names, register, &[], parts)
        })
    }
}

impl Architecture for Neon {
    fn cpu(&self) -> &'static str {
        self.platform.cpu
    }

    fn features(&self) -> &'static str {
        if self.has_dot {
            "+neon,+dotprod"
        } else {
            self.platform.features
        }
    }

    fn attributes(&self) -> String {
        self.platform.frames.to_owned()
    }

    fn saturating_cast(&self, b: &Builder<'_>, x: Value, to: Scalar) -> Option<Value> {
        let is_vector = x.ty.lanes > 1 && x.ty.element == Element::F32 && to.bits() <= 32;
        (!self.is_64 && !is_vector).then(|| casts::saturate(b, x, to))
    }

    fn permuter(&self, table: Ty, _lanes: u32) -> Option<Permuter> {
        Some(tables::permuter(self.is_64, table))
    }

    fn select(&self, g: &mut Generator<'_>, expr: Expr) -> Option<Value> {
        let to = expr.scalar();
        match *expr.kind() {
            // The conversion itself saturates, and gives 0 for a NaN.
            Kind::Cast(from)
                if self.is_64
                    && from.scalar() == Scalar::F32
                    && to.is_integer()
                    && to.bits() <= 32 =>
            {
                let (x, ty) = (g.value(from), Ty::from(expr.ty()));
                let sign = if to.is_signed() { 's' } else { 'u' };
                let name = format!("fpto{sign}i.sat.{}.{}", ty.mangled(), x.ty.mangled());
                Some(g.b.intrinsic(&name, ty, &[x]))
            }
            Kind::Cast(from) if from.scalar().is_integer() && to.is_integer() => {
                self.narrowing_cast(g, from, to)
            }
            // An average that stays wide is still quicker to find in the narrow type and to widen.
            Kind::Binary(BinOp::Shr, ..) if to.bits() > 8 => {
                let halves = [false, true].map(|signed| Scalar::integer(signed, to.bits() / 2));
                let mut halves = halves.into_iter().flatten();
                let (average, half) =
                    halves.find_map(|half| Some((self.average(g, expr, half)?, half)))?;
                Some(g.b.resize(average, to.bits(), half.is_signed()))
            }
            Kind::Shuffle(source, ref picks) => structures::field(g, source, picks),
            Kind::Concat(_) if expr.lanes() >= 4 => structures::interleaving(g, expr),
            Kind::Binary(BinOp::Sub, greater, lesser) => self.distance(g, greater, lesser),
            Kind::Reduce(BinOp::Add, terms) if to.is_integer() => {
                self.sum_across_lanes(g, terms, expr.lanes())
            }
            _ => None,
        }
    }
}

fn by_sign(scalar: Scalar, signed: Names, unsigned: Names) -> Names {
    if scalar.is_signed() { signed } else { unsigned }
}
