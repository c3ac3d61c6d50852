//! The values that operations are tried on.

use fastrand::Rng;
use halide_core::ir::Scalar;
use halide_core::numerics;
use halide_harness::Value;

/// All the values of a type of at most 8 bits, and the edge cases of any other.
pub fn representatives(scalar: Scalar) -> Vec<Value> {
    if scalar.bits() <= 8 {
        return (0..1 << scalar.bits())
            .map(|bits| Value::from_bits(scalar, bits))
            .collect();
    }
    edges(scalar)
}

pub fn edges(scalar: Scalar) -> Vec<Value> {
    if scalar.is_float() || scalar.is_half() {
        let powers = [-25, -14, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64].map(|n| 2f64.powi(n));
        let plain = [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 255.5, 65520.0, f64::INFINITY];
        let sizes = plain
            .into_iter()
            .chain(powers)
            .map(|x| numerics::literal(scalar, x));
        let least = numerics::associated_constant(scalar, "MIN_POSITIVE");
        let bits = sizes
            .chain(least)
            .map(|size| Value::of(size).unwrap().bits());
        let around = bits
            .flat_map(|bits| [bits.saturating_sub(1), bits])
            .chain([1]);
        let nan = Value::of(numerics::literal(scalar, f64::NAN))
            .unwrap()
            .bits();
        let signed = around
            .chain([nan])
            .flat_map(|bits| [bits, bits ^ 1 << (scalar.bits() - 1)]);
        return signed.map(|bits| Value::from_bits(scalar, bits)).collect();
    }
    let places = [0, 2, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63];
    let powers = places
        .into_iter()
        .filter(|&n| n < scalar.bits())
        .map(|n| 1i128 << n);
    let around = powers
        .chain([10, 1000, 0xffff_ffff * 0xffff_ffff])
        .flat_map(|x| [x - 1, x, x + 1]);
    let mut values: Vec<_> = around
        .flat_map(|x| [x, -x])
        .map(|x| scalar.wrap(x))
        .collect();
    values.sort_unstable();
    values.dedup();
    values.into_iter().map(|x| Value::int(scalar, x)).collect()
}

pub fn random(scalar: Scalar, rng: &mut Rng) -> Value {
    let bits = Value::from_bits(scalar, rng.u64(..));
    if scalar.is_float() {
        let modest = (rng.f64() - 0.5) * 2f64.powi(rng.i32(-3..18));
        // This also makes a NaN quiet: Rust does not say what a signalling one does.
        let any = bits.as_float(scalar) + 0.0;
        return Value::float(scalar, if rng.bool() { modest } else { any });
    }
    match rng.bool() && scalar.is_integer() {
        true => Value::int(scalar, bits.as_int(scalar) >> rng.u32(..scalar.bits())),
        false => bits,
    }
}

/// Every combination of representatives if there are not too many, and then some random ones.
pub fn rows(types: &[Scalar], rng: &mut Rng) -> Vec<Vec<Value>> {
    let pools: Vec<_> = match *types {
        [only] if only.bits() == 16 => {
            vec![
                (0..1 << 16)
                    .map(|bits| Value::from_bits(only, bits))
                    .collect(),
            ]
        }
        _ => types
            .iter()
            .map(|&scalar| representatives(scalar))
            .collect(),
    };
    let combinations: usize = pools.iter().map(Vec::len).product();
    let row = |mut number: usize| {
        let digit = |pool: &Vec<Value>| {
            let value = pool[number % pool.len()];
            number /= pool.len();
            value
        };
        pools.iter().map(digit).collect()
    };
    let mut rows: Vec<_> = match combinations <= 1 << 16 {
        true => (0..combinations).map(row).collect(),
        false => (0..1 << 14)
            .map(|_| row(rng.usize(..combinations)))
            .collect(),
    };
    // An odd number, so that vectorised loops have a tail.
    let extra = if types.is_empty() { 66 } else { 1001 };
    rows.extend((0..extra).map(|_| types.iter().map(|&scalar| random(scalar, rng)).collect()));
    rows
}

/// The value as an expression.
pub fn literal(value: Value, scalar: Scalar) -> String {
    match scalar {
        Scalar::Bool => value.is_true().to_string(),
        _ if scalar.is_integer() => value.as_int(scalar).to_string(),
        _ => format!("{scalar}::from_bits({:#x})", value.bits()),
    }
}
