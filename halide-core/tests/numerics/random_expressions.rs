//! Random indices against brute force.

use crate::tape::Tape;
use fastrand::Rng;
use halide_core::bounds::{Bounds, Interval};
use halide_core::ir::Scalar::{self, F32, F64, I8, I16, I32, I64, Index, U8, U32, U64};
use halide_core::ir::{BinOp, CmpOp, Expr, InputId, Pipeline, Source, UnOp, Var};
use halide_core::numerics;
use halide_interpret::Value;
use std::collections::BTreeMap;

const TYPES: [Scalar; 12] = [
    Index, Index, Index, I32, I32, U8, I8, I16, U32, I64, U64, F32,
];
const FLOATS: [f64; 9] = [
    0.0,
    -0.0,
    0.5,
    -1.5,
    3.0,
    1e30,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

struct Generator {
    rng: Rng,
    coordinates: [Var; 2],
    arguments: [Var; 2],
    data: [Expr; 5],
}

impl Generator {
    fn new() -> Generator {
        let read = |scalar| Expr::read(Source::Input(InputId(0)), 0, Vec::new(), scalar);
        Generator {
            rng: Rng::new(),
            coordinates: ["x", "y"].map(Var::index),
            arguments: [Var::index("n"), Var::fresh("scale", F32)],
            data: [U8, I8, I32, U64, F32].map(read),
        }
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn value(&mut self, scalar: Scalar) -> Value {
        if scalar.is_float() {
            let plain = f64::from(self.rng.i32(-40..40)) / 8.0;
            let special = self.pick(&FLOATS);
            return Value::float(scalar, self.pick(&[plain, plain, special]));
        }
        let (min, max) = scalar.limits();
        let value = match self.rng.u8(0..8) {
            0 if scalar != Index => self.pick(&[min, max, max / 2 + 1]),
            1 if scalar != Index => self.rng.i128(min..=max),
            2 => self.pick(&[3, 7, 15, 255, -4, -8]),
            _ => self.rng.i128(-6..10),
        };
        Value::int(scalar, value)
    }

    fn constant(&mut self, scalar: Scalar) -> Expr {
        match self.value(scalar) {
            value if scalar.is_float() => Expr::float(scalar, value.as_float(scalar)),
            value => Expr::int(scalar, value.as_int(scalar)),
        }
    }

    fn condition(&mut self, depth: u32) -> Expr {
        let scalar = self.pick(&TYPES);
        let op = self.pick(&[CmpOp::Lt, CmpOp::Le, CmpOp::Lt, CmpOp::Eq]);
        let compared = self.expr(scalar, depth).compare(op, self.expr(scalar, 0));
        match self.rng.u8(0..8) {
            0 => compared & self.condition(0),
            1 => compared | self.condition(0),
            2 => !compared,
            _ => compared,
        }
    }

    fn expr(&mut self, scalar: Scalar, depth: u32) -> Expr {
        use BinOp::*;
        if depth == 0 {
            let ([x, y], [n, scale]) = (
                self.coordinates.map(Var::expr),
                self.arguments.map(Var::expr),
            );
            let (data, constant) = (self.pick(&self.data.clone()), self.constant(scalar));
            let argument = if scalar.is_float() { scale } else { n };
            return self
                .pick(&[x, x, x, y, argument, data, constant])
                .cast(scalar);
        }
        let a = self.expr(scalar, depth - 1);
        let b = match self.rng.u32(0..=depth + 1).checked_sub(2) {
            Some(depth) => self.expr(scalar, depth),
            None => self.constant(scalar),
        };
        let call = |name: &str, arguments: &[Expr]| {
            let method = numerics::method(name).unwrap();
            method.build(scalar, arguments, None, false).unwrap()[0].cast(scalar)
        };
        match self.rng.u8(0..12) {
            0 | 1 => {
                let other = self.pick(&TYPES);
                let other = self.pick(&[other, other, F32, F64]);
                self.expr(other, depth - 1).cast(scalar)
            }
            2 => self.condition(depth - 1).select(a, b),
            3 => {
                let (test, other) = (self.pick(&[a.lt(b), a.ge(b)]), self.expr(scalar, 1));
                let arms = [a, b, other, -a];
                test.select(self.pick(&arms), self.pick(&arms))
            }
            4 | 5 if scalar.is_float() => call(
                self.pick(&["floor", "round", "abs", "sqrt", "fract", "ceil"]),
                &[a],
            ),
            6 if scalar.is_float() => match self.pick(&["min", "max", "min", "max", "copysign"]) {
                // A NaN may have either sign, so one is never copied from.
                "copysign" => call("copysign", &[a, b.max(-1.0)]),
                name => call(name, &[a, b]),
            },
            7 if scalar.is_float() => {
                let c = self.expr(scalar, 0);
                call(self.pick(&["clamp", "mul_add"]), &[a, b, c])
            }
            _ if scalar.is_float() => {
                let (a, b) = self.pick(&[(a, b), (a, b), (b, a), (a, a)]);
                a.binary(self.pick(&[Add, Sub, Mul, Div, Rem, Min, Max]), b)
            }
            4 if scalar == Index => a.unary(UnOp::Abs),
            4 => a.unary(self.pick(&[UnOp::Abs, UnOp::Not, UnOp::LeadingZeros, UnOp::CountOnes])),
            5 if scalar != Index => call(self.pick(&["abs_diff", "midpoint"]), &[a, b]),
            6 | 7 if scalar != Index => a.binary(
                self.pick(&[And, And, Or, Xor, Shl, Shr, SaturatingAdd, SaturatingSub]),
                b,
            ),
            _ => {
                let (a, b) = self.pick(&[(a, b), (a, b), (b, a), (a, a)]);
                a.binary(
                    self.pick(&[Add, Sub, Mul, Div, Rem, DivEuclid, RemEuclid, Min, Max]),
                    b,
                )
            }
        }
    }

    fn span_within(&mut self, [min, max]: [i64; 2]) -> [i64; 2] {
        let start = self.rng.i64(min..=max);
        [start, self.rng.i64(start..=max.min(start + 12))]
    }
}

#[test]
fn intervals_hold_every_value_and_shrink_with_the_scope() {
    let mut generator = Generator::new();
    let ([x, y], arguments) = (generator.coordinates, generator.arguments);
    let ends = ["x0", "x1", "y0", "y1"].map(Var::index);
    let scope_of =
        |[x0, x1, y0, y1]: [Expr; 4]| [(x, Interval::new(x0, x1)), (y, Interval::new(y0, y1))];
    let leaves = [[x, y], arguments].concat().into_iter().map(Var::expr);
    let leaves: Vec<_> = leaves.chain(generator.data).collect();
    let free = [&ends[..], &arguments].concat();
    let (total, mut bounded) = (crate::cases(2500, 40_000), 0);
    let mut faults = BTreeMap::new();
    for seed in 0..total {
        generator.rng.seed(seed as u64);
        let scalar = generator.pick(&TYPES);
        let expr = generator.expr(scalar, 1 + seed as u32 % 3).cast(Index);
        let mut bounds = Bounds::new(&Pipeline::default());
        let Ok(symbolic) = bounds.of(expr, &scope_of(ends.map(Var::expr))) else {
            continue;
        };
        bounded += 1;
        let mut tape = Tape::new(expr, &leaves);
        for _ in 0..4 {
            let given = [generator.value(Index), generator.value(F32)];
            let evaluate = |interval: Interval, corners: [i64; 4]| {
                let values = [&corners.map(|at| Value::int(Index, at.into()))[..], &given].concat();
                let end = |end| Some(Tape::of_vars(end, &free).run(&values)?.as_index());
                end(interval.min).zip(end(interval.max))
            };
            let whole = [0; 2].map(|_| generator.span_within([-10, 14]));
            let tile = whole.map(|span| generator.span_within(span));
            let [whole, tile] = [whole, tile].map(|[[x0, x1], [y0, y1]]| [x0, x1, y0, y1]);
            let case = format!("seed {seed}: {expr} over {tile:?} in {whole:?} with {given:?}");

            // The ends of a scope may be constants or not, which changes what can be proved.
            let mut versions = |corners: [i64; 4]| {
                let constant = bounds.of(expr, &scope_of(corners.map(Expr::index)));
                let both = [Ok(symbolic), constant].into_iter().flatten();
                both.filter_map(|interval| evaluate(interval, corners))
                    .collect::<Vec<_>>()
            };
            let (outers, inners) = (versions(whole), versions(tile));
            let Some(&(min, max)) = inners.get(generator.rng.usize(0..2)) else {
                continue;
            };
            for outer in outers {
                if min < outer.0 || outer.1 < max {
                    faults.insert(seed, format!("{case}: {min}..={max} is not in {outer:?}"));
                }
            }
            for _ in 0..40 {
                let at = [tile[0]..=tile[1], tile[2]..=tile[3]];
                let at = at.map(|span| Value::int(Index, generator.rng.i64(span).into()));
                let data = generator.data.map(|read| generator.value(read.scalar()));
                if let Some(value) = tape.run(&[&at[..], &given, &data].concat()) {
                    let value = value.as_index();
                    if !(min..=max).contains(&value) {
                        faults.insert(seed, format!("{case}: {value} is not in {min}..={max}"));
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(
        bounded * 3 > total * 2,
        "only {bounded} of {total} are bounded"
    );
}

#[test]
fn folding_constants_agrees_with_the_interpreter() {
    let mut generator = Generator::new();
    let vars = [generator.coordinates, generator.arguments].concat();
    let leaves: Vec<_> = vars
        .into_iter()
        .map(Var::expr)
        .chain(generator.data)
        .collect();
    for seed in 0..crate::cases(5000, 200_000) {
        generator.rng.seed(seed as u64);
        let scalar = generator.pick(&TYPES);
        let expr = generator.expr(scalar, 2);
        let constants: Vec<_> = leaves
            .iter()
            .map(|leaf| generator.constant(leaf.scalar()))
            .collect();
        let place = |node| leaves.iter().position(|&leaf| leaf == node);
        let closed = expr.rewrite(
            |_| true,
            |node| place(node).map_or(node, |at| constants[at]),
        );
        if let Some(expected) = Tape::new(closed, &[]).run(&[]) {
            let folded = numerics::fold_constants(closed);
            let agrees = Value::of(folded).is_some_and(|found| found.matches(expected, scalar));
            assert!(
                agrees,
                "{closed} is {}, not {folded}",
                expected.show(scalar)
            );
        }
    }
}
