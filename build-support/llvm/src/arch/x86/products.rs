//! High halves of products, and sums of products of narrow values.
//!
//! A filter on 16-bit pixels is written in 32 bits, as in `a * 3 + b * 5 + c`. Multiplying 32-bit
//! lanes is slow, but `pmaddwd` multiplies 16-bit lanes and adds each adjacent pair. So if `a` and
//! `b` fit `i16`, they are zipped, and one instruction does two products and their sum:
//!
//! ```text
//! [a0 b0 a1 b1 …]  pmaddwd  [3 5 3 5 …]  =  [3·a0 + 5·b0, 3·a1 + 5·b1, …]
//! ```
//!
//! Terms that find no partner, such as `c`, are added afterwards. `pmaddubsw` does the same from
//! bytes to 16 bits, but it saturates, so it is used only where the ranges show that it will not.
//!
//! A fixed-point product such as `(x * 100) >> 8` needs no 32-bit lanes either. It equals
//! `(x * 25600) >> 16`, which is the high half that `pmulhw` gives.

use super::patterns::Family;
use super::{BLOCK_BITS, X86};
use crate::generate::Generator;
use crate::text::{Ty, Value};
use halide_ir::{BinOp, Cpu, Expr, Kind, Scalar};

const HIGH_I16: Family = ["sse2.pmulh.w", "avx2.pmulh.w", "avx512.pmulh.w.512"];
const HIGH_U16: Family = ["sse2.pmulhu.w", "avx2.pmulhu.w", "avx512.pmulhu.w.512"];
/// `(x * y + (1 << 14)) >> 15`.
const ROUNDED_I16: Family = [
    "ssse3.pmul.hr.sw.128",
    "avx2.pmul.hr.sw",
    "avx512.pmul.hr.sw.512",
];
/// Adds the products of adjacent pairs of `i16`.
const DOT_I16: Family = ["sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"];
/// Adds the products of adjacent pairs of `u8` and `i8`, saturating.
const DOT_U8_I8: Family = [
    "ssse3.pmadd.ub.sw.128",
    "avx2.pmadd.ub.sw",
    "avx512.pmaddubs.w.512",
];
/// Adds the absolute differences of each eight `u8`.
const DISTANCE_U8: Family = ["sse2.psad.bw", "avx2.psad.bw", "avx512.psad.bw.512"];

/// The most terms of a sum that are looked at together.
const MOST_TERMS: usize = 64;

/// An instruction that adds the products of pairs, and the types of its factors.
#[derive(Clone, Copy)]
struct Dot {
    family: Family,
    factor_types: [Scalar; 2],
}

impl X86 {
    /// The low 16 bits of `(x * y) >> n` or `(x * y + half) >> n` in 32 bits, from 16-bit factors.
    pub(super) fn shifted_product(&self, g: &mut Generator<'_>, expr: Expr) -> Option<Value> {
        let Kind::Binary(BinOp::Shr, shifted, count) = *g.peek(expr).kind() else {
            return None;
        };
        let count = count
            .as_int()
            .filter(|count| expr.scalar().bits() == 32 && (1..=16).contains(count))?;
        let (product, rounds) = match *g.peek(shifted).kind() {
            Kind::Binary(BinOp::Add, product, half) if half.as_int() == Some(1 << (count - 1)) => {
                (product, true)
            }
            _ => (shifted, false),
        };
        let Kind::Binary(BinOp::Mul, x, y) = *g.peek(product).kind() else {
            return None;
        };
        let (b, ty) = (g.b, Ty::from(expr.ty()).with_bits(16));
        // Scaling a factor up lets the instruction's own shift do all the shifting.
        let scaled = |g: &mut Generator<'_>, kind: Scalar, by: i128| {
            let (lowest, highest) = kind.limits();
            let (y_min, y_max) = g.range(y);
            let fits =
                by >= 0 && g.fits(x, kind) && lowest <= y_min << by && y_max << by <= highest;
            fits.then(|| [g.low_bits(x, 16), b.op_by("shl", g.low_bits(y, 16), by)])
        };
        if rounds {
            let factors =
                (self.cpu_level != Cpu::Baseline).then(|| scaled(g, Scalar::I16, 15 - count))??;
            return Some(self.apply(b, ROUNDED_I16, ty, &factors));
        }
        let kinds = [(Scalar::U16, HIGH_U16), (Scalar::I16, HIGH_I16)];
        kinds.into_iter().find_map(|(kind, family)| {
            if let Some(factors) = scaled(g, kind, 16 - count) {
                return Some(self.apply(b, family, ty, &factors));
            }
            // `y` has no room to be scaled, so the result is put together from both halves.
            let [x, y] = scaled(g, kind, 0)?;
            let high = b.op_by("shl", self.apply(b, family, ty, &[x, y]), 16 - count);
            Some(b.op("or", high, b.op_by("lshr", b.op("mul", x, y), count)))
        })
    }

    /// A 16-bit product with a broadcast that is wanted as a 32-bit integer or float, as a dot product
    /// whose second term is zero. The other factor is widened once for all the products that it is in.
    pub(super) fn widened_product(&self, g: &mut Generator<'_>, expr: Expr) -> Option<Value> {
        let [x, y] = product_in(g, expr).filter(|[x, _]| x.scalar().bits() == 16)?;
        let is_broadcast = |factor: Expr| matches!(g.peek(factor).kind(), Kind::Broadcast(_));
        let [x, y] = [[x, y], [y, x]]
            .into_iter()
            .find(|&[_, second]| is_broadcast(second))?;
        let (b, ty) = (g.b, Ty::I32.with_lanes(expr.lanes()));
        if y.is_constant() || !g.fits(x, Scalar::I16) || !g.fits(y, Scalar::I16) {
            return None;
        }
        // `y` is extended with zeros, so whatever the high half of `x` holds is multiplied by 0.
        let pairs = ty.with_bits(16).with_lanes(2 * ty.lanes);
        let operands = [(x, x.scalar().is_signed()), (y, false)]
            .map(|(factor, signed)| b.bitcast(b.resize(g.value(factor), 32, signed), pairs));
        let product = self.apply(b, DOT_I16, ty, &operands);
        // This does nothing if `expr` is an integer, which has the product's type already.
        Some(b.convert("sitofp", product, Ty::from(expr.ty())))
    }

    fn dot_for(&self, bits: u32) -> Option<Dot> {
        match bits {
            32 => Some(Dot {
                family: DOT_I16,
                factor_types: [Scalar::I16; 2],
            }),
            16 if self.cpu_level != Cpu::Baseline => Some(Dot {
                family: DOT_U8_I8,
                factor_types: [Scalar::U8, Scalar::I8],
            }),
            _ => None,
        }
    }

    /// A sum in which some terms are products of values half as wide, taken two at a time.
    pub(super) fn sum_of_products(&self, g: &mut Generator<'_>, sum: Expr) -> Option<Value> {
        let (b, ty) = (g.b, Ty::from(sum.ty()));
        let dot = self.dot_for(ty.bits())?;
        let terms = terms_of(sum);
        if terms
            .iter()
            .filter(|&&(term, _)| product_in(g, term).is_some())
            .count()
            < 2
        {
            return None;
        }
        let mut pairs = Vec::new();
        let mut rest = Vec::new();
        // A product that suits the instruction and has no partner yet, with the term that it is.
        let mut waiting = None;
        for (term, op) in terms {
            let factors = product_in(g, term).and_then(|[x, y]| match op {
                BinOp::Add => dot.arrange(g, x, y),
                _ => dot.arrange(g, x, Expr::int(y.ty(), -y.as_int()?)),
            });
            match (factors, waiting) {
                (Some(factors), None) => waiting = Some((factors, (term, op))),
                (Some(factors), Some((first, _))) if dot.is_exact(g, first, factors) => {
                    pairs.push([first, factors]);
                    waiting = None;
                }
                _ => rest.push((term, op)),
            }
        }
        rest.extend(waiting.map(|(_, term)| term));

        // Zipping in the order of the unpack instructions is cheap. All the dot products come out
        // in that order, so one shuffle of their total puts the lanes back.
        let order = self.unpack_order(ty);
        let zipped = || order.iter().flat_map(|&lane| [lane, lane + ty.lanes]);
        let dots = pairs.into_iter().map(|[first, second]| {
            let operands = [0, 1].map(|side| {
                let [x, y] = [first[side], second[side]].map(|x| g.low_bits(x, ty.bits() / 2));
                b.shuffle_pair(x, y, zipped())
            });
            self.apply(b, dot.family, ty, &operands)
        });
        let total = dots.reduce(|total, dot| b.op("add", total, dot))?;
        let place = |lane: u32| order.iter().position(|&at| at == lane).unwrap_or(0) as u32;
        let total = b.shuffle(total, (0..ty.lanes).map(place));
        Some(rest.into_iter().fold(total, |total, (term, op)| {
            let term = g.value(term);
            g.operate(op, sum.scalar(), total, term)
        }))
    }

    /// The order in which the unpack instructions widen lanes. They work within each block, so for
    /// 16 lanes of 32 bits under AVX2, the low unpack gives lanes 0–3 and 8–11, and the high one
    /// gives 4–7 and 12–15.
    fn unpack_order(&self, wide: Ty) -> Vec<u32> {
        let block = BLOCK_BITS / wide.bits();
        let register = self.register_bits / wide.bits();
        let source = |lane: u32| {
            let pair = lane / register / 2;
            let side = lane / register % 2;
            let within = lane % register;
            2 * pair * register + (2 * (within / block) + side) * block + within % block
        };
        let whole_pairs = wide.lanes.is_multiple_of(2 * register);
        (0..wide.lanes)
            .map(|lane| if whole_pairs { source(lane) } else { lane })
            .collect()
    }

    /// The sums of runs of adjacent lanes, where the first step can be a dot product.
    pub(super) fn sum_across_lanes(
        &self,
        g: &mut Generator<'_>,
        terms: Expr,
        lanes: u32,
    ) -> Option<Value> {
        let (b, ty, run) = (g.b, Ty::from(terms.ty()), terms.lanes() / lanes);
        let partial = if run.is_multiple_of(8) && (ty.bits() == 8 || g.fits(terms, Scalar::U8)) {
            // The distance of eight bytes from zero is their sum.
            let bytes = g.low_bits(terms, 8);
            let sums = self.apply(
                b,
                DISTANCE_U8,
                Ty::I64.with_lanes(ty.lanes / 8),
                &[bytes, bytes.ty.zero()],
            );
            let total = g.reduce(BinOp::Add, Scalar::U64, sums, lanes);
            return Some(b.resize(total, ty.bits(), false));
        } else {
            let dot = self.dot_for(ty.bits()).filter(|_| run.is_multiple_of(2))?;
            let [x, y] = product_in(g, terms).unwrap_or([terms, Expr::int(terms.ty(), 1)]);
            let factors = dot
                .arrange(g, x, y)
                .filter(|&factors| dot.is_exact(g, factors, factors))?;
            let factors = factors.map(|factor| g.low_bits(factor, ty.bits() / 2));
            self.apply(b, dot.family, ty.with_lanes(ty.lanes / 2), &factors)
        };
        Some(g.reduce(BinOp::Add, terms.scalar(), partial, lanes))
    }
}

impl Dot {
    /// The factors in the order that the instruction takes them, if they fit it.
    fn arrange(self, g: &mut Generator<'_>, x: Expr, y: Expr) -> Option<[Expr; 2]> {
        let [first, second] = self.factor_types;
        // Only the bits matter, so a constant of an unsigned type may stand for a negative one.
        let [x, y] = [x, y].map(|factor| match factor.as_int() {
            Some(value) => {
                let signed = Scalar::integer(true, factor.scalar().bits());
                let reinterprets = factor.scalar().bits() == 2 * first.bits();
                signed.filter(|_| reinterprets).map_or(factor, |signed| {
                    Expr::int(signed.lanes(factor.lanes()), value)
                })
            }
            None => factor,
        });
        [[x, y], [y, x]]
            .into_iter()
            .find(|&[x, y]| g.fits(x, first) && g.fits(y, second))
    }

    /// Whether the instruction adds these two products without saturating.
    fn is_exact(self, g: &mut Generator<'_>, first: [Expr; 2], second: [Expr; 2]) -> bool {
        let [(first_min, first_max), (second_min, second_max)] =
            [first, second].map(|[x, y]| product_range(g, x, y));
        let (lowest, highest) = Scalar::I16.limits();
        // `pmaddwd` wraps, as the sum that it stands for does.
        self.family == DOT_I16
            || (lowest <= first_min + second_min && first_max + second_max <= highest)
    }
}

/// The terms of a sum, each with its sign: `a - (b - c)` gives `+a`, `-b` and `+c`.
fn terms_of(sum: Expr) -> Vec<(Expr, BinOp)> {
    let (mut terms, mut pending) = (Vec::new(), vec![(sum, BinOp::Add)]);
    while let Some((term, sign)) = pending.pop() {
        match *term.kind() {
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub), x, y)
                if terms.len() + pending.len() < MOST_TERMS =>
            {
                let flipped = if op == sign { BinOp::Add } else { BinOp::Sub };
                pending.extend([(y, flipped), (x, sign)]);
            }
            _ => terms.push((term, sign)),
        }
    }
    terms
}

/// The factors of a product, or of one that is widened and that does not wrap before that.
fn product_in(g: &mut Generator<'_>, term: Expr) -> Option<[Expr; 2]> {
    match *g.peek(term).kind() {
        Kind::Binary(BinOp::Mul, x, y) => Some([x, y]),
        Kind::Cast(inner)
            if inner.scalar().is_integer() && inner.scalar().bits() < term.scalar().bits() =>
        {
            let Kind::Binary(BinOp::Mul, x, y) = *g.peek(inner).kind() else {
                return None;
            };
            let (min, max) = product_range(g, x, y);
            let (lowest, highest) = inner.scalar().limits();
            (lowest <= min && max <= highest).then_some([x, y])
        }
        _ => None,
    }
}

/// The least and the greatest that `x * y` can be, before it wraps.
fn product_range(g: &mut Generator<'_>, x: Expr, y: Expr) -> (i128, i128) {
    let (x_min, x_max) = g.range(x);
    let (y_min, y_max) = g.range(y);
    let corners = [x_min * y_min, x_min * y_max, x_max * y_min, x_max * y_max];
    corners
        .into_iter()
        .fold((i128::MAX, i128::MIN), |(min, max), corner| {
            (min.min(corner), max.max(corner))
        })
}
