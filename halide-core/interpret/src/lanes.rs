//! Vector arithmetic that tracks which lanes have a defined value.
//!
//! Computing with an undefined lane is harmless and gives another. Only using one is a fault.

use super::code::{Operation, Register};
use super::{FaultKind, Stop, Value};
use halide_ir::{BinOp, Expr, Kind, Scalar};

#[derive(Clone, Copy, Debug)]
pub(super) struct Lane {
    pub value: Value,
    pub flaw: Option<Flaw>,
}

/// Why a lane has no defined value.
#[derive(Clone, Copy, Debug)]
pub(super) enum Flaw {
    /// Memory that nothing wrote, with the expression that loaded it, if one has.
    Unwritten(Option<Expr>),
    /// Memory between the elements of a strided view, which may not even be loaded.
    Gap,
    /// A read of a folded slot that holds another point.
    Overwritten(Expr),
    /// A read whose guard is false, or a `CastInRange` that is not.
    Unspecified(Expr),
    /// A lane of a vector load that another task writes.
    Raced(Expr),
    BrokenAssumption(Expr),
    Overflow(Expr),
}

impl From<Value> for Lane {
    fn from(value: Value) -> Lane {
        Lane { value, flaw: None }
    }
}

impl From<Flaw> for Lane {
    fn from(flaw: Flaw) -> Lane {
        Lane {
            value: Value::default(),
            flaw: Some(flaw),
        }
    }
}

impl Lane {
    /// The value, for a use that needs it to be defined.
    pub fn used_as(self, role: &str) -> Result<Value, Stop> {
        use FaultKind::*;
        let (kind, cause) = match self.flaw {
            None => return Ok(self.value),
            Some(Flaw::Unwritten(None) | Flaw::Gap) => (Unwritten, "was never written".to_owned()),
            Some(Flaw::Unwritten(Some(load))) => (Unwritten, format!("is from unwritten {load}")),
            Some(Flaw::Overwritten(read)) => (Unwritten, format!("is from folded-over {read}")),
            Some(Flaw::Unspecified(expr)) => (Unwritten, format!("is from unspecified {expr}")),
            Some(Flaw::Raced(load)) => (Race, format!("is from another task's part of {load}")),
            Some(Flaw::BrokenAssumption(expr)) => (BrokenAssumption, format!("breaks {expr}")),
            Some(Flaw::Overflow(expr)) => (Overflow, format!("overflows in {expr}")),
        };
        Err(Stop::fault(kind, format!("{role} {cause}")))
    }

    pub fn defined(self) -> Option<Value> {
        self.flaw.is_none().then_some(self.value)
    }

    /// `self op other`, as part of `whole`.
    pub fn binary(self, op: BinOp, other: Lane, whole: Expr) -> Lane {
        let scalar = whole.scalar();
        let Some(flaw) = self.flaw.or(other.flaw) else {
            return checked(self.value.binary(op, other.value, scalar), whole);
        };
        let absorbing = match op {
            // An overflow is poison to LLVM, which no mask clears.
            _ if matches!(flaw, Flaw::Overflow(_)) => return flaw.into(),
            BinOp::And => Value::default(),
            BinOp::Or => Value::from_bits(scalar, u64::MAX),
            _ => return flaw.into(),
        };
        if [self.defined(), other.defined()].contains(&Some(absorbing)) {
            absorbing.into()
        } else {
            flaw.into()
        }
    }
}

fn checked(result: Option<Value>, expr: Expr) -> Lane {
    match result {
        Some(value) => Lane { value, flaw: None },
        None => Flaw::Overflow(expr).into(),
    }
}

impl Register {
    /// A lane of a vector, or the value of a scalar.
    pub fn get(self, registers: &[Lane], lane: usize) -> Lane {
        registers[self.first + if self.lanes == 1 { 0 } else { lane }]
    }
}

impl Operation {
    /// One lane of an operation that does not touch memory.
    pub fn compute(&self, registers: &[Lane], lane: usize) -> Lane {
        let (expr, operands) = (self.expr, &self.operands[..]);
        let first = |lane: usize| operands[0].get(registers, lane);
        let operand = |place: usize| operands[place].get(registers, lane);
        match *expr.kind() {
            Kind::Binary(op, ..) => operand(0).binary(op, operand(1), expr),
            Kind::Call(..) => operand(0),
            Kind::Select(..) => match operand(0) {
                Lane { value, flaw: None } => operand(if value.is_true() { 1 } else { 2 }),
                undefined => undefined,
            },
            Kind::Broadcast(_) => first(0),
            Kind::Ramp { .. } => {
                let steps = Value::int(expr.scalar(), lane as i128).into();
                first(0).binary(BinOp::Add, operand(1).binary(BinOp::Mul, steps, expr), expr)
            }
            Kind::Shuffle(_, ref lanes) => first(lanes[lane] as usize),
            Kind::Concat(_) => {
                let (mut part, mut lane) = (0, lane);
                while lane >= operands[part].lanes {
                    lane -= operands[part].lanes;
                    part += 1;
                }
                operands[part].get(registers, lane)
            }
            Kind::Reduce(op, _) => {
                let run = operands[0].lanes / self.result.lanes;
                let rest = (lane * run + 1..(lane + 1) * run).map(first);
                rest.fold(first(lane * run), |total, next| {
                    total.binary(op, next, expr)
                })
            }
            _ => {
                let mut values = [Value::default(); 3];
                for (place, value) in values[..operands.len()].iter_mut().enumerate() {
                    match operand(place) {
                        Lane {
                            value: defined,
                            flaw: None,
                        } => *value = defined,
                        undefined => return undefined,
                    }
                }
                strict(expr, expr.scalar(), values)
            }
        }
    }
}

/// An operation that needs all of its operands.
fn strict(expr: Expr, scalar: Scalar, [a, b, c]: [Value; 3]) -> Lane {
    match *expr.kind() {
        Kind::Cast(from) => a.cast(from.scalar(), scalar).into(),
        Kind::CastInRange(from) => match a.cast_in_range(from.scalar(), scalar) {
            Some(value) => value.into(),
            None => Flaw::Unspecified(expr).into(),
        },
        Kind::Bitcast(_) => Value::from_bits(scalar, a.bits()).into(),
        Kind::Unary(op, _) => checked(a.unary(op, scalar), expr),
        Kind::Compare(op, left, _) => Value::from(a.compare(op, b, left.scalar())).into(),
        Kind::MulAdd(..) => a.mul_add(b, c, scalar).into(),
        Kind::Assume(..) if a.is_within(b, c, scalar) => a.into(),
        Kind::Assume(..) => Flaw::BrokenAssumption(expr).into(),
        _ => unreachable!("{expr} is not an operation on values"),
    }
}
