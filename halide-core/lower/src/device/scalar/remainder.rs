//! The exact remainder of floats, which PTX lacks and some OpenCL libraries only approximate.

use halide_ir::{BinOp, Block, Buffer, Expr, Loop, Scalar, Stmt, UnOp, Var};

/// Statements, and the value of `x % y` after them. `cell` is a private `u64` for them to use.
///
/// This is long division of the significands, by as many bits at a time as a `u64` has room for.
pub fn remainder(x: Expr, y: Expr, cell: Buffer) -> (Block, Expr) {
    let float = x.scalar();
    let (fraction_bits, word) = match float {
        Scalar::F32 => (23, Scalar::U32),
        _ => (52, Scalar::U64),
    };
    let sizes = [x, y].map(|operand| operand.unary(UnOp::Abs));
    let [(x_exponent, dividend), (y_exponent, divisor)] = sizes.map(|size| {
        let bits = size.bitcast(word).cast(Scalar::U64);
        let exponent = (bits >> fraction_bits).max(1);
        (exponent, bits - ((exponent - 1) << fraction_bits))
    });

    let (first, round, stride) = (Expr::index(0), Var::index("round"), 63 - fraction_bits);
    let rest = Expr::load(cell, first);
    let gap = x_exponent.binary(BinOp::SaturatingSub, y_exponent);
    let shift = (gap - round.expr().cast(Scalar::U64) * stride).min(stride);
    let step = Stmt::store(cell, first, (rest << shift) % divisor);
    let rounds = gap.cast(Scalar::Index).div_ceil(stride);
    let code = vec![
        Stmt::store(cell, first, dividend % divisor),
        Stmt::For(Loop::serial(round, rounds, vec![step])),
    ];

    let scale = (y_exponent << fraction_bits).cast(word).bitcast(float);
    let size = rest.cast(float) * 0.5f64.powi(fraction_bits as i32) * scale;
    let signed = x.lt(0.0).select(size.unary(UnOp::Neg), size);
    let is_defined = sizes[0].lt(f64::INFINITY) & sizes[1].gt(0.0);
    let reduced = is_defined.select(signed, f64::NAN);
    (code, sizes[0].lt(sizes[1]).select(x, reduced))
}
