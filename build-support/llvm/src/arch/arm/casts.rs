//! Floats to integers on 32-bit ARM, whose scalar unit saturates as Rust does.
//!
//! The portable conversion clamps with comparisons. Here each of those would set the flags, and
//! LLVM's scheduler can crash on many of them.

use crate::text::{Builder, Element, Value};
use halide_ir::Scalar;

const TWO_TO_THE_32: f64 = (1u64 << 32) as f64;

/// `x as to`. The instruction gives 32 bits, so a narrower result is clamped afterwards, and a
/// wider one is made of two conversions.
pub fn saturate(b: &Builder<'_>, x: Value, to: Scalar) -> Value {
    let (sign, (min, max)) = (if to.is_signed() { 's' } else { 'u' }, to.limits());
    if to.bits() <= 32 {
        let whole = word(b, x, sign);
        let raised = b.overloaded(&format!("{sign}max"), &[whole, whole.ty.constant(min)]);
        let clamped = b.overloaded(&format!("{sign}min"), &[raised, whole.ty.constant(max)]);
        return b.resize(clamped, to.bits(), false);
    }
    let x = match x.ty.element {
        Element::F64 => x,
        _ => b.convert("fpext", x, x.ty.with_element(Element::F64)),
    };
    let above = two_words(b, x);
    if !to.is_signed() {
        return above;
    }
    // A negative number converts to 0, so at most one of `above` and `below` is not 0.
    let below = two_words(b, b.op("fmul", x, x.ty.float(-1.0)));
    let at_most = |size: Value, most| b.overloaded("umin", &[size, size.ty.constant(most)]);
    b.op("sub", at_most(above, max), at_most(below, -min))
}

/// `x as i32` if `sign` is `'s'`, and `x as u32` if it is `'u'`.
fn word(b: &Builder<'_>, x: Value, sign: char) -> Value {
    let ty = x.ty.with_bits(32);
    let name = format!("fpto{sign}i.sat.{}.{}", ty.mangled(), x.ty.mangled());
    b.intrinsic(&name, ty, &[x])
}

/// `x as u64`, as a high word `x / 2³²` and a low word that is the rest. The rest is exact, and it
/// is too large for a word only if the high word has saturated, when all ones are right for both.
fn two_words(b: &Builder<'_>, x: Value) -> Value {
    let high = word(b, b.op("fmul", x, x.ty.float(TWO_TO_THE_32.recip())), 'u');
    let taken = b.op(
        "fmul",
        b.convert("uitofp", high, x.ty),
        x.ty.float(TWO_TO_THE_32),
    );
    let low = word(b, b.op("fsub", x, taken), 'u');
    let [high, low] = [high, low].map(|part| b.resize(part, 64, false));
    b.op("or", b.op_by("shl", high, 32), low)
}
