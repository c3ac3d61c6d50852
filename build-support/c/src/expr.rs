//! Expressions. A vector is an array, and lane-wise operations share one loop over `lane`.
//!
//! An operation that moves lanes about, such as a shuffle, cannot share that loop, since it needs
//! all of its operand first. So `shuffle(a + b) * c` is two loops: one fills an array with `a + b`,
//! and the other picks from it and multiplies.

use super::operations::{self, type_name};
use super::{Writer, var_name};
use halide_ir::{BinOp, Callee, Expr, Kind, Scalar, Set};

impl Writer {
    /// A name or constant for a scalar or, inside [`Writer::each_lane`], for one lane of a vector.
    pub(super) fn value(&mut self, expr: Expr) -> String {
        if let Some(name) = self.values.get(&expr).or(self.reusable.name(expr)) {
            return name.clone();
        }
        if let Some(array) = self.arrays.get(&expr) {
            return format!("{array}[lane]");
        }
        let scalar = expr.scalar();
        let text = match *expr.kind() {
            Kind::Int(value) => return operations::integer(scalar, value),
            // A zero that the driver cannot see is one: see `kernel_prologue`.
            Kind::Float(bits) if self.is_opencl && f64::from_bits(bits) == 0.0 => {
                let sign = if bits == 0 { "" } else { "-" };
                return format!("({sign}({})hl_zero)", type_name(scalar));
            }
            Kind::Float(bits) => return operations::float(scalar, f64::from_bits(bits)),
            Kind::Var(var) if expr.lanes() > 1 => return format!("{}[lane]", var_name(var)),
            Kind::Var(var) => return self.remember(expr, var_name(var)),
            Kind::Broadcast(a) | Kind::Assume(a, ..) => return self.value(a),
            Kind::Cast(a) | Kind::CastInRange(a) => {
                operations::cast(&self.value(a), a.scalar(), scalar)
            }
            Kind::Bitcast(a) => operations::bitcast(&self.value(a), a.scalar(), scalar),
            Kind::Unary(op, a) => operations::unary(op, &self.value(a), scalar),
            Kind::Binary(op, a, b) => {
                operations::binary(op, &self.value(a), &self.value(b), scalar)
            }
            Kind::Compare(op, a, b) => operations::compare(op, &self.value(a), &self.value(b)),
            Kind::Select(condition, a, b) => format!(
                "{} ? {} : {}",
                self.value(condition),
                self.value(a),
                self.value(b)
            ),
            Kind::MulAdd(a, b, c) => operations::maths(
                "fma",
                scalar,
                &[&self.value(a), &self.value(b), &self.value(c)],
            ),
            Kind::Load {
                buffer,
                index,
                mask,
            } => {
                let test = if scalar == Scalar::Bool { " != 0" } else { "" };
                let element = format!("{}[{}]{test}", self.buffer_name(buffer), self.value(index));
                if mask.is_true() {
                    element
                } else {
                    format!("{} ? {element} : 0", self.value(mask))
                }
            }
            Kind::Ramp { base, stride } => {
                let step = operations::binary(BinOp::Mul, "lane", &self.value(stride), scalar);
                operations::binary(BinOp::Add, &self.value(base), &format!("({step})"), scalar)
            }
            Kind::Shuffle(a, ref picks) if picks.len() == 1 => {
                format!("{}[{}]", self.array(a), picks[0])
            }
            Kind::Shuffle(a, ref picks) => {
                let (table, picks) = (self.temporary(), super::list(picks, u32::to_string));
                self.line(format_args!("static const int {table}[] = {{{picks}}};"));
                format!("{}[{table}[lane]]", self.array(a))
            }
            Kind::Reduce(op, a) => return self.reduce(op, a, expr.lanes()),
            Kind::Call(Callee::Print { .. }, ref operands) => {
                return self.value(operands[0]);
            }
            Kind::Call(Callee::Function { ref symbol }, ref operands) => {
                self.call(symbol, operands, scalar)
            }
            Kind::Call(
                Callee::Stage { .. }
                | Callee::Report
                | Callee::Touch
                | Callee::Item
                | Callee::WithItem,
                _,
            )
            | Kind::Concat(_)
            | Kind::Read(_)
            | Kind::Fold(..)
            | Kind::Intrinsic(..) => {
                self.refuse("it is not wholly lowered");
                "0".into()
            }
        };
        let name = self.temporary();
        self.line(format_args!("const {} {name} = {text};", type_name(scalar)));
        self.remember(expr, name)
    }

    fn remember(&mut self, expr: Expr, name: String) -> String {
        if self.is_opencl && expr.lanes() == 1 && !expr.has_loads() {
            self.reusable.note(expr, &name, self.depth);
        } else {
            self.values.insert(expr, name.clone());
        }
        name
    }

    /// The name of an array that holds a vector.
    pub(super) fn array(&mut self, vector: Expr) -> String {
        if let Some(var) = vector.as_var() {
            return var_name(var);
        }
        if let Some(name) = self.arrays.get(&vector) {
            return name.clone();
        }
        let name = self.temporary();
        self.fill(&name, vector);
        self.arrays.insert(vector, name.clone());
        name
    }

    /// Declares an array, and computes a vector into it.
    pub(super) fn fill(&mut self, array: &str, vector: Expr) {
        self.line(format_args!(
            "{} {array}[{}];",
            type_name(vector.scalar()),
            vector.lanes()
        ));
        let parts = match vector.kind() {
            Kind::Concat(parts) => parts,
            _ => std::slice::from_ref(&vector),
        };
        let mut start = 0;
        for &part in parts {
            self.each_lane(&[part], |this, lane| {
                let value = this.value(part);
                let offset = match start {
                    0 => String::new(),
                    _ => format!(" + {start}"),
                };
                this.line(format_args!("{array}[{lane}{offset}] = {value};"));
            });
            start += part.lanes();
        }
    }

    /// Writes `body` for each lane of `operands`. It is given the number of the lane, as text.
    pub(super) fn each_lane(&mut self, operands: &[Expr], body: impl FnOnce(&mut Writer, &str)) {
        let lanes = operands
            .iter()
            .map(|operand| operand.lanes())
            .max()
            .unwrap_or(1);
        if lanes == 1 {
            return body(self, "0");
        }
        let mut seen = Set::default();
        for operand in operands {
            operand.walk_unseen(&mut seen, &mut |node| self.prepare(node));
        }
        let lanes = self.steps(lanes, &[]);
        self.open(format_args!("for (int lane = 0; lane < {lanes}; lane++)"));
        body(self, "lane");
        self.close();
        self.values.retain(|expr, _| expr.lanes() == 1);
    }

    /// Computes, ahead of a loop over lanes, what is not lane-wise. Says whether to look inside.
    fn prepare(&mut self, node: Expr) -> bool {
        match *node.kind() {
            _ if node.lanes() == 1 => drop(self.value(node)),
            _ if self.arrays.contains_key(&node) => {}
            Kind::Concat(_) => drop(self.array(node)),
            Kind::Shuffle(a, _) | Kind::Reduce(_, a) => drop(self.array(a)),
            _ => return true,
        }
        false
    }

    fn reduce(&mut self, op: BinOp, vector: Expr, lanes: u32) -> String {
        let array = self.array(vector);
        let total = self.temporary();
        let run = vector.lanes() / lanes;
        let start = if lanes == 1 {
            "0".into()
        } else {
            format!("lane * {run}")
        };
        let next = operations::binary(
            op,
            &total,
            &format!("{array}[{start} + step]"),
            vector.scalar(),
        );
        self.line(format_args!(
            "{} {total} = {array}[{start}];",
            type_name(vector.scalar())
        ));
        let run = self.steps(run, &[]);
        self.line(format_args!(
            "for (int step = 1; step < {run}; step++) {total} = {next};"
        ));
        total
    }

    fn call(&mut self, symbol: &str, operands: &[Expr], result: Scalar) -> String {
        let types: Vec<_> = operands
            .iter()
            .map(|operand| passed_type(operand.scalar()))
            .collect();
        self.declare(&passed_type(result), symbol, &types);
        format!(
            "{symbol}({})",
            super::list(operands, |&operand| self.value(operand))
        )
    }
}

/// The type of a scalar that an outside function takes or returns.
pub fn passed_type(scalar: Scalar) -> String {
    if scalar == Scalar::Bool {
        "_Bool".into()
    } else {
        type_name(scalar)
    }
}
