//! Scalar operations as C expressions that have no undefined behaviour.
//!
//! Every operand is a name or a constant, and so may be repeated.

use halide_ir::{BinOp, CmpOp, Scalar, UnOp};

/// A `Bool` is 0 or 1, and a half float is its bits.
pub fn type_name(scalar: Scalar) -> String {
    match scalar {
        Scalar::F32 => "float".into(),
        Scalar::F64 => "double".into(),
        _ => format!(
            "{}int{}_t",
            if scalar.is_signed() { "" } else { "u" },
            8 * scalar.bytes()
        ),
    }
}

pub fn integer(scalar: Scalar, value: i128) -> String {
    match scalar {
        Scalar::U64 => format!("UINT64_C({value})"),
        Scalar::U32 => format!("{value}u"),
        _ if value == i64::MIN.into() => "INT64_MIN".into(),
        _ if value < 0 => format!("({value})"),
        _ => value.to_string(),
    }
}

pub fn float(scalar: Scalar, value: f64) -> String {
    match scalar {
        Scalar::F32 if value.is_finite() => format!("({:e}f)", value as f32),
        Scalar::F32 => bitcast(
            &format!("{}u", (value as f32).to_bits()),
            Scalar::U32,
            scalar,
        ),
        _ if value.is_finite() => format!("({value:e})"),
        _ => bitcast(
            &integer(Scalar::U64, value.to_bits().into()),
            Scalar::U64,
            scalar,
        ),
    }
}

pub fn bitcast(a: &str, from: Scalar, to: Scalar) -> String {
    format!(
        "((union {{ {} from; {} to; }}){{{a}}}).to",
        type_name(from),
        type_name(to)
    )
}

/// Rust's `as`.
pub fn cast(a: &str, from: Scalar, to: Scalar) -> String {
    let plain = format!("({}){a}", type_name(to));
    if !from.is_float() || to.is_float() {
        return plain;
    }
    // Both `low` and `high + 1` are 0 or powers of two, which every float type holds.
    let (low, high) = to.limits();
    let (floor, ceiling) = (float(from, low as f64), float(from, (high + 1) as f64));
    let (low, high) = (integer(to, low), integer(to, high));
    format!("{a} != {a} ? 0 : {a} <= {floor} ? {low} : {a} >= {ceiling} ? {high} : {plain}")
}

/// A call of a function of `math.h`.
pub fn maths(name: &str, scalar: Scalar, operands: &[&str]) -> String {
    format!(
        "{name}{}({})",
        if scalar == Scalar::F32 { "f" } else { "" },
        operands.join(", ")
    )
}

/// An operand in an unsigned type that C does not promote, in which arithmetic wraps.
fn wrapping(a: &str, scalar: Scalar) -> String {
    format!("(uint{}_t){a}", scalar.bits().max(32))
}

/// The size of a signed integer, unsigned.
fn magnitude(a: &str, scalar: Scalar) -> String {
    wrapping(&format!("hl_magnitude({a})"), scalar)
}

pub fn unary(op: UnOp, a: &str, scalar: Scalar) -> String {
    let (bits, negated) = (scalar.bits(), format!("0 - {}", wrapping(a, scalar)));
    let unsigned = format!("(uint{bits}_t){a}");
    match op {
        UnOp::Neg if scalar.is_float() => format!("-{a}"),
        UnOp::Abs if scalar.is_float() => maths("fabs", scalar, &[a]),
        UnOp::Abs if scalar.is_signed() => magnitude(a, scalar),
        UnOp::Abs | UnOp::Likely | UnOp::AnyLane => a.into(),
        UnOp::Neg => negated,
        UnOp::Not if scalar == Scalar::Bool => format!("!{a}"),
        UnOp::Not => format!("~{a}"),
        UnOp::Sqrt => maths("sqrt", scalar, &[a]),
        UnOp::Floor => maths("floor", scalar, &[a]),
        UnOp::Ceil => maths("ceil", scalar, &[a]),
        UnOp::Trunc => maths("trunc", scalar, &[a]),
        UnOp::RoundTiesEven => maths("nearbyint", scalar, &[a]),
        UnOp::CountOnes => format!("hl_ones({unsigned})"),
        UnOp::LeadingZeros => format!("{bits} - hl_width({unsigned})"),
        UnOp::TrailingZeros => format!("{a} ? hl_width({unsigned} & ({negated})) - 1 : {bits}"),
    }
}

/// The result may be of a wider type, to be narrowed by assignment.
pub fn binary(op: BinOp, a: &str, b: &str, scalar: Scalar) -> String {
    use BinOp::*;
    let (x, y) = (wrapping(a, scalar), wrapping(b, scalar));
    let count = format!("({b} & {})", scalar.bits() - 1);
    match op {
        Min => format!("{a} < {b} ? {a} : {b}"),
        Max => format!("{a} > {b} ? {a} : {b}"),
        Add if scalar.is_float() => format!("{a} + {b}"),
        Sub if scalar.is_float() => format!("{a} - {b}"),
        Mul if scalar.is_float() => format!("{a} * {b}"),
        Div if scalar.is_float() => format!("{a} / {b}"),
        Rem if scalar.is_float() => maths("fmod", scalar, &[a, b]),
        CopySign => maths("copysign", scalar, &[a, b]),
        Add => format!("{x} + {y}"),
        Sub => format!("{x} - {y}"),
        Mul => format!("{x} * {y}"),
        And => format!("{a} & {b}"),
        Or => format!("{a} | {b}"),
        Xor => format!("{a} ^ {b}"),
        Shl => format!("{x} << {count}"),
        Shr => format!("({}){a} >> {count}", type_name(scalar)),
        Div | Rem | DivEuclid | RemEuclid => division(op, a, b, scalar),
        SaturatingAdd | SaturatingSub => saturating(op == SaturatingAdd, a, b, scalar),
    }
}

/// C leaves division by 0 and `MIN / -1` undefined. Here the first gives 0 and the second wraps, as
/// in the native code. A positive literal needs neither test.
fn division(op: BinOp, a: &str, b: &str, scalar: Scalar) -> String {
    let is_quotient = matches!(op, BinOp::Div | BinOp::DivEuclid);
    let x = wrapping(a, scalar);
    let literal = b.trim_end_matches('u').parse::<u64>();
    let is_positive = literal.is_ok_and(|divisor| divisor > 0);
    let value = match op {
        // With a remainder beside it, a quotient becomes code that Oclgrind cannot check.
        BinOp::DivEuclid if scalar.is_signed() && is_positive => {
            format!("(({a} < 0 ? ~{a} : {a}) / {b}) ^ ({a} < 0 ? -1 : 0)")
        }
        BinOp::DivEuclid if scalar.is_signed() => {
            format!("{a} / {b} - ({a} % {b} >= 0 ? 0 : {b} > 0 ? 1 : -1)")
        }
        BinOp::RemEuclid if scalar.is_signed() => {
            let remainder = wrapping(&format!("({a} % {b})"), scalar);
            format!(
                "{remainder} + ({a} % {b} >= 0 ? 0 : {})",
                magnitude(b, scalar)
            )
        }
        _ => format!("{a} {} {b}", if is_quotient { '/' } else { '%' }),
    };
    match () {
        () if is_positive => value,
        () if !scalar.is_signed() => format!("{b} == 0 ? 0 : {value}"),
        () if is_quotient => format!(
            "{b} == 0 ? 0 : {b} == -1 ? 0 - {x} : {}",
            wrapping(&format!("({value})"), scalar)
        ),
        () => format!("{b} == 0 || {b} == -1 ? 0 : {value}"),
    }
}

/// Compares with the limit before it adds, in a form that cannot itself overflow.
fn saturating(adds: bool, a: &str, b: &str, scalar: Scalar) -> String {
    let (low, high) = scalar.limits();
    let (low, high) = (integer(scalar, low), integer(scalar, high));
    let exact = binary(if adds { BinOp::Add } else { BinOp::Sub }, a, b, scalar);
    let exact = format!("({})({exact})", type_name(scalar));
    match (adds, scalar.is_signed()) {
        (true, false) => format!("{a} > {high} - {b} ? {high} : {exact}"),
        (false, false) => format!("{a} < {b} ? 0 : {exact}"),
        (true, true) => format!(
            "{b} > 0 && {a} > {high} - {b} ? {high} : {b} < 0 && {a} < {low} - {b} ? {low} : {exact}"
        ),
        (false, true) => format!(
            "{b} < 0 && {a} > {high} + {b} ? {high} : {b} > 0 && {a} < {low} + {b} ? {low} : {exact}"
        ),
    }
}

pub fn compare(op: CmpOp, a: &str, b: &str) -> String {
    let symbol = match op {
        CmpOp::Eq => "==",
        CmpOp::Ne => "!=",
        CmpOp::Lt => "<",
        CmpOp::Le => "<=",
    };
    format!("{a} {symbol} {b}")
}
