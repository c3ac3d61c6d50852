//! Everything that the simplifier and the analyses claim, checked at many points.

use crate::evaluate::Point;
use crate::generate::{DATA, Generator};
use crate::seeds;
use halide_core::analysis::{Facts, Monotonic, monotonic};
use halide_core::ir::Scalar::{self, Bool, Index};
use halide_core::ir::{Expr, Var};
use halide_interpret::Value;

/// Random facts about a few variables, and the points of a small grid at which they hold.
struct World {
    facts: Facts,
    story: String,
    points: Vec<Point>,
}

impl World {
    fn new(random: &mut Generator) -> World {
        let mut world = World {
            facts: Facts::default(),
            story: String::new(),
            points: vec![Point::default()],
        };
        for name in ["a", "b", "c", "d"] {
            let var = Var::index(name);
            match random.rng.u8(..if name < "c" { 2 } else { 4 }) {
                0 => world.spread(var, random.rng.i128(-9..3), 2),
                1 | 2 => {
                    let min = random.coordinate(1, 1);
                    world.range(
                        var,
                        min,
                        random.coordinate(2, 1) + random.rng.i64(..20).max(4),
                    );
                }
                _ => world.define(var, random.coordinate(2, 1)),
            }
            random.vars.push(var);
            random.rng.shuffle(&mut world.points);
            world.points.truncate(40);
            if random.rng.u8(..3) == 0 {
                world.assume(random.condition(1, 1));
            }
        }
        world
    }

    /// Tries values of a variable about which nothing is said.
    fn spread(&mut self, var: Var, first: i128, step: i128) {
        self.extend(var, |_| {
            (0..7).map(|at| first + at * step + at / 3).collect()
        });
    }

    fn range(&mut self, var: Var, min: Expr, max: Expr) {
        self.story += &format!("{} in {min} ..= {max}; ", var.name());
        self.facts.range(var, min, max);
        self.extend(var, |point| {
            let (min, max) = (
                point.integers(min).unwrap()[0],
                point.integers(max).unwrap()[0],
            );
            (min..=max)
                .filter(|value| value - min < 4 || max - value < 3)
                .collect()
        });
    }

    fn define(&mut self, var: Var, value: Expr) {
        self.story += &format!("{} = {value}; ", var.name());
        self.facts.define(var, value);
        self.extend(var, |point| point.integers(value).unwrap());
    }

    /// Defines a new variable of any type.
    fn name(&mut self, value: Expr) -> Var {
        let var = Var::fresh(&format!("v{}", Var::index("").id() % 100), value.ty());
        self.story += &format!("{} = {value}; ", var.name());
        self.facts.define(var, value);
        self.points.retain_mut(|point| {
            point
                .lanes(value)
                .map(|lanes| point.set(var, lanes))
                .is_some()
        });
        var
    }

    fn assume(&mut self, condition: Expr) {
        self.story += &format!("{condition}; ");
        self.facts.assume(condition);
        self.points.retain_mut(|point| point.holds(condition));
    }

    fn extend(&mut self, var: Var, values: impl Fn(&mut Point) -> Vec<i128>) {
        for mut point in std::mem::take(&mut self.points) {
            for value in values(&mut point) {
                point.set(var, vec![Value::int(Index, value)]);
                self.points.push(point.clone());
            }
        }
    }

    /// Adds a variable of each data type, scalar and vector, with a random value at each point.
    fn add_data(&mut self, random: &mut Generator) {
        self.points.truncate(12);
        for scalar in DATA {
            for lanes in [1, 4] {
                let var = Var::fresh(&format!("{scalar}_{lanes}"), scalar.lanes(lanes));
                random.vars.push(var);
                for point in &mut self.points {
                    point.set(var, (0..lanes).map(|_| random.value(scalar)).collect());
                }
            }
        }
    }

    /// Checks every claim about `expr`, and says whether it was simplified.
    fn check(&mut self, expr: Expr, seed: u64) -> bool {
        let World {
            facts,
            story,
            points,
        } = self;
        let simplified = facts.simplify(expr);
        let scalar = expr.scalar();
        let context = || format!("seed {seed}: given {story}\n{expr}");
        for point in points.iter_mut() {
            assert!(
                point.agrees(expr, simplified),
                "{}\nis not\n{simplified}",
                context()
            );
        }
        let values = points
            .iter_mut()
            .filter_map(|point| point.lanes(expr))
            .flatten();
        if scalar.is_float() {
            let range = facts.float_range(expr);
            for value in values.map(|value| value.as_float(scalar)) {
                let is_within = if value.is_nan() {
                    range.nan
                } else {
                    (range.min..=range.max).contains(&value)
                };
                assert!(is_within, "{}\nis {value}, outside {range:?}", context());
            }
            return simplified != expr;
        }
        let (range, congruence) = (facts.constant_range(expr), facts.congruence(expr));
        let (lower, upper) = (facts.lower_bound(expr), facts.upper_bound(expr));
        let is_proved = scalar == Bool && facts.proves(expr);
        for value in values.map(|value| value.as_int(scalar)) {
            let offset = value - i128::from(congruence.remainder);
            let claims = [
                range.is_none_or(|(min, max)| (min..=max).contains(&value)),
                lower.is_none_or(|lower| lower <= value)
                    && upper.is_none_or(|upper| value <= upper),
                offset
                    .checked_rem(congruence.modulus.into())
                    .unwrap_or(offset)
                    == 0,
                !is_proved || value == 1,
            ];
            assert_eq!(
                claims,
                [true; 4],
                "{}\nis {value}: {range:?}, {lower:?}..={upper:?}, {congruence:?}",
                context()
            );
        }
        simplified != expr
    }
}

#[test]
fn claims_about_coordinates_hold() {
    let mut changed = 0;
    for seed in seeds(300) {
        let mut random = Generator::new(seed, Vec::new());
        let mut world = World::new(&mut random);
        for lanes in [1, 1, 1, 4] {
            let (a, b) = (random.coordinate(3, lanes), random.condition(2, lanes));
            // An expression and its neighbour make the prover relate their terms.
            let var = random.pick(&random.vars.clone());
            let neighbour = a.substitute(var, var.expr() + random.rng.i64(1..4));
            for expr in [a, b, neighbour - a, a.min(neighbour)] {
                changed += u32::from(world.check(expr, seed));
            }
        }
    }
    assert!(changed > 3000, "only {changed} were simplified");
}

#[test]
fn claims_about_data_hold() {
    let mut changed = 0;
    for seed in seeds(300) {
        let mut random = Generator::new(seed, Vec::new());
        let mut world = World::new(&mut random);
        world.add_data(&mut random);
        for round in 0..16 {
            let scalar: Scalar = if round % 5 == 0 {
                Bool
            } else {
                random.pick(&DATA)
            };
            let expr = random.data(2 + round % 3, scalar.lanes(1 + round % 2 * 3));
            changed += u32::from(world.check(expr, seed));
            if round == 10 && random.rng.bool() {
                world.assume(expr);
            } else if round % 3 == 0 {
                random.vars.push(world.name(expr));
            } else if scalar.is_integer() && scalar.bits() < 64 {
                world.check(expr.cast(Index), seed);
            }
        }
    }
    assert!(changed > 2000, "only {changed} were simplified");
}

#[test]
fn rewinding_forgets() {
    for seed in seeds(100) {
        let mut random = Generator::new(seed, Vec::new());
        let mut world = World::new(&mut random);
        let exprs = [
            random.coordinate(3, 1),
            random.condition(2, 1),
            random.coordinate(2, 1),
        ];
        let mark = world.facts.mark();
        world.facts.assume(exprs[1] & random.condition(1, 1));
        world.facts.range(random.vars[0], exprs[2], exprs[2] + 1);
        for expr in exprs {
            world.facts.upper_bound(expr);
        }
        world.facts.rewind(mark);
        for expr in exprs {
            world.check(expr, seed);
        }
    }
}

#[test]
fn monotonic_expressions_move_one_way() {
    let (x, y) = (Var::index("x"), Var::index("y"));
    let mut moving = 0;
    for seed in seeds(1000) {
        let mut random = Generator::new(seed, vec![x, x, y]);
        let expr = if seed % 4 == 0 {
            random.condition(2, 1)
        } else {
            random.coordinate(3, 1)
        };
        let direction = monotonic(expr, x);
        let follows = match direction {
            Monotonic::Constant => i128::eq,
            Monotonic::Rising => i128::le,
            Monotonic::Falling => i128::ge,
            Monotonic::Unknown => continue,
        };
        moving += u32::from(direction != Monotonic::Constant);
        for fixed in [-3, 0, 5] {
            let at = |value: i128| {
                let mut point = Point::default();
                point.set(x, vec![Value::int(Index, value)]);
                point.set(y, vec![Value::int(Index, fixed)]);
                point.integers(expr).unwrap()[0]
            };
            assert!(
                (-9..10).map(at).is_sorted_by(follows),
                "seed {seed}: {expr} is not {direction:?}"
            );
        }
    }
    assert!(moving > 200, "only {moving} moved");
}
