//! Expressions: the dispatch on their kinds, comparisons, ramps and reductions.

use super::Generator;
use crate::text::{Ty, Value};
use halide_ir::{BinOp, Callee, CmpOp, Expr, Kind, Scalar};

impl Generator<'_> {
    /// Writes the code for an expression, unless its value is at hand already.
    pub fn value(&mut self, expr: Expr) -> Value {
        if let Some(known) = self.known.get(expr) {
            return known;
        }
        let on_vectors = expr.ty().is_vector() || matches!(expr.kind(), Kind::Reduce(..));
        let special = on_vectors.then(|| self.pattern(expr));
        let value = special.flatten().unwrap_or_else(|| self.portable(expr));
        self.known.remember(expr, value);
        value
    }

    /// The expression that a variable stands for, where that is known, for matching patterns.
    pub fn peek(&self, mut expr: Expr) -> Expr {
        while let Some(definition) = expr.as_var().and_then(|_| self.known.definition(expr)) {
            expr = definition;
        }
        expr
    }

    /// The least and greatest that any lane of an integer expression can be.
    pub fn range(&mut self, expr: Expr) -> (i128, i128) {
        let known = self.facts.constant_range(expr);
        known.unwrap_or(expr.scalar().limits())
    }

    /// Whether `scalar` holds every value that an integer expression can have.
    pub fn fits(&mut self, expr: Expr, scalar: Scalar) -> bool {
        let (min, max) = self.range(expr);
        let (lowest, highest) = scalar.limits();
        lowest <= min && max <= highest
    }

    fn pattern(&mut self, expr: Expr) -> Option<Value> {
        let arch = self.shared.arch;
        let everywhere = match *expr.kind() {
            Kind::Cast(from) => self.saturating_operation(from, expr.scalar()),
            _ => None,
        };
        everywhere.or_else(|| arch.select(self, expr))
    }

    fn portable(&mut self, expr: Expr) -> Value {
        let (b, ty) = (self.b, Ty::from(expr.ty()));
        match *expr.kind() {
            Kind::Int(value) => ty.constant(value),
            Kind::Float(bits) => ty.float(f64::from_bits(bits)),
            Kind::Cast(from) => self.cast(from, expr.scalar()),
            Kind::CastInRange(from) => {
                let from = self.value(from);
                b.freeze(self.truncate_float(from, expr.scalar()))
            }
            Kind::Bitcast(from) => b.bitcast(self.value(from), ty),
            Kind::Unary(op, x) => self.unary(op, x),
            Kind::Binary(op, x, y) => self.binary(op, x, y),
            Kind::Compare(op, x, y) => self.compare(op, x, y),
            Kind::Select(condition, then, otherwise) => b.select(
                self.value(condition),
                self.value(then),
                self.value(otherwise),
            ),
            Kind::MulAdd(x, y, z) => {
                let name = if self.shared.fast_math {
                    "fmuladd"
                } else {
                    "fma"
                };
                b.overloaded(name, &[self.value(x), self.value(y), self.value(z)])
            }
            Kind::Assume(value, ..) => self.value(value),
            Kind::Load {
                buffer,
                index,
                mask,
            } => self.load(buffer, index, mask),
            Kind::Ramp { base, stride } => {
                let [base, stride] = [base, stride].map(|part| b.splat(self.value(part), ty.lanes));
                b.op(
                    "add",
                    base,
                    b.op("mul", stride, b.constants(ty, i128::from)),
                )
            }
            Kind::Call(Callee::Print { ref texts }, ref operands) => self.print(texts, operands),
            Kind::Call(ref callee, ref operands) => self.call_each(callee.name(), operands, ty),
            Kind::Broadcast(lane) => b.splat(self.value(lane), ty.lanes),
            Kind::Concat(ref parts) => b.concat(
                &parts
                    .iter()
                    .map(|&part| self.value(part))
                    .collect::<Vec<_>>(),
            ),
            Kind::Shuffle(vector, ref picks) => {
                b.shuffle(self.value(vector), picks.iter().copied())
            }
            Kind::Reduce(op, vector) => {
                let vector = self.value(vector);
                self.reduce(op, expr.scalar(), vector, ty.lanes)
            }
            Kind::Var(var) => {
                self.refuse(format!("the variable `{}` is not in scope", var.name()));
                ty.zero()
            }
            Kind::Read(_) | Kind::Fold(..) | Kind::Intrinsic(..) => {
                self.refuse("it still has a read, a fold or an intrinsic");
                ty.zero()
            }
        }
    }

    fn compare(&mut self, op: CmpOp, x: Expr, y: Expr) -> Value {
        let (x_value, y_value) = match self.ramp_against_limit(x, y) {
            Some(narrow) => narrow,
            None => (self.value(x), self.value(y)),
        };
        let scalar = x.scalar();
        let [float, signed, unsigned] = match op {
            CmpOp::Eq => ["oeq", "eq", "eq"],
            CmpOp::Ne => ["une", "ne", "ne"],
            CmpOp::Lt => ["olt", "slt", "ult"],
            CmpOp::Le => ["ole", "sle", "ule"],
        };
        let integer = if scalar.is_signed() { signed } else { unsigned };
        let predicate = if scalar.is_float() { float } else { integer };
        self.b.compare(predicate, x_value, y_value)
    }

    /// Narrow stand-ins for two vectors of coordinates that are compared, if each is a ramp or a
    /// broadcast. This keeps the mask of a loop's tail out of 64-bit lanes.
    ///
    /// `x + [0, 1, 2, 3] < n` is the same as `[0, 1, 2, 3] < n - x`. Every distance beyond the
    /// lanes' reach gives the same answer, so the scalar `n - x` is clamped to `-5..=5`, and then
    /// both sides fit any width.
    fn ramp_against_limit(&mut self, x: Expr, y: Expr) -> Option<(Value, Value)> {
        if x.scalar() != Scalar::Index || x.lanes() == 1 {
            return None;
        }
        let ((x_base, x_stride), (y_base, y_stride)) = (self.affine(x)?, self.affine(y)?);
        let stride = i128::from(x_stride.as_i64()?) - i128::from(y_stride.as_i64()?);
        let reach = stride.abs() * i128::from(x.lanes());
        let natural = (self.shared.target.vector_bytes() * 8 / x.lanes()).min(32);
        let mut widths = [8, 16, 32].into_iter();
        let bits = widths.find(|&bits| bits >= natural && reach + 1 < 1 << (bits - 1))?;
        let b = self.b;
        let distance = b.overloaded("ssub.sat", &[self.value(y_base), self.value(x_base)]);
        let distance = b.overloaded("smin", &[distance, Value::i64(reach + 1)]);
        let distance = b.overloaded("smax", &[distance, Value::i64(-reach - 1)]);
        let distance = b.splat(b.resize(distance, bits, true), x.lanes());
        Some((
            b.constants(distance.ty, |lane| stride * i128::from(lane)),
            distance,
        ))
    }

    /// The base and stride of a ramp or a broadcast.
    pub(super) fn affine(&self, expr: Expr) -> Option<(Expr, Expr)> {
        match *self.peek(expr).kind() {
            Kind::Ramp { base, stride } => Some((base, stride)),
            Kind::Broadcast(base) => Some((base, Expr::zero(base.ty()))),
            _ => None,
        }
    }

    /// Combines each run of adjacent lanes, to leave `lanes` of them.
    pub fn reduce(&self, op: BinOp, scalar: Scalar, vector: Value, lanes: u32) -> Value {
        let (b, run) = (self.b, vector.ty.lanes / lanes);
        if run == 1 {
            return vector;
        }
        if let (Scalar::Bool, 1, BinOp::And | BinOp::Or) = (scalar, lanes, op) {
            let bits = b.mask_bits(vector);
            return match op {
                BinOp::And => b.compare("eq", bits, bits.ty.constant(-1)),
                _ => b.is_nonzero(bits),
            };
        }
        // Each step divides the run by its least factor, so a run of 12 goes to 6, to 3 and to 1.
        let ways = (2..run)
            .find(|ways| run.is_multiple_of(*ways))
            .unwrap_or(run);
        // The halves of a whole vector are cheaper to take apart than its even and odd lanes.
        let part = |way: u32| match lanes {
            1 => b.slice(vector, way * run / ways, run / ways),
            _ => b.every(vector, way, ways),
        };
        let partial = (1..ways).fold(part(0), |all, way| self.operate(op, scalar, all, part(way)));
        self.reduce(op, scalar, partial, lanes)
    }
}
