//! Runs one scalar expression many times.

use halide_core::ir::{Expr, Kind, Map, Var};
use halide_core::numerics;
use halide_interpret::Value;

pub struct Tape {
    /// Each node after its operands, with their places. The first places hold the variables.
    steps: Vec<(Expr, Vec<usize>)>,
    values: Vec<Value>,
    result: usize,
}

impl Tape {
    pub fn new(expr: Expr, leaves: &[Expr]) -> Tape {
        let mut places = leaves.iter().copied().zip(0..).collect();
        let mut steps = Vec::new();
        let result = record(numerics::expander().apply(expr), &mut places, &mut steps);
        let values = Vec::new();
        Tape {
            steps,
            values,
            result,
        }
    }

    pub fn of_vars(expr: Expr, vars: &[Var]) -> Tape {
        Tape::new(expr, &vars.iter().map(|var| var.expr()).collect::<Vec<_>>())
    }

    /// There is no value if an `Index` overflows on the way.
    pub fn run(&mut self, leaves: &[Value]) -> Option<Value> {
        let values = &mut self.values;
        values.clear();
        values.extend(leaves);
        for (expr, operands) in &self.steps {
            let (scalar, at) = (expr.scalar(), |operand: usize| values[operands[operand]]);
            let value = match *expr.kind() {
                Kind::Binary(op, ..) => at(0).binary(op, at(1), scalar)?,
                Kind::Int(_) | Kind::Float(_) => Value::of(*expr)?,
                Kind::Cast(a) | Kind::CastInRange(a) => at(0).cast(a.scalar(), scalar),
                Kind::Bitcast(_) => Value::from_bits(scalar, at(0).bits()),
                Kind::Unary(op, _) => at(0).unary(op, scalar)?,
                Kind::Compare(op, a, _) => at(0).compare(op, at(1), a.scalar()).into(),
                Kind::Select(..) => at(if at(0).is_true() { 1 } else { 2 }),
                Kind::MulAdd(..) => at(0).mul_add(at(1), at(2), scalar),
                _ => panic!("{expr} is not made of the given leaves"),
            };
            values.push(value);
        }
        Some(values[self.result])
    }
}

fn record(expr: Expr, places: &mut Map<Expr, usize>, steps: &mut Vec<(Expr, Vec<usize>)>) -> usize {
    if let Some(&place) = places.get(&expr) {
        return place;
    }
    let mut operands = Vec::new();
    expr.kind()
        .for_each_child(&mut |child| operands.push(record(child, places, steps)));
    steps.push((expr, operands));
    places.insert(expr, places.len());
    places.len() - 1
}
