//! The two sides of a rule: how they are written, matched and built.

use halide_ir::{BinOp, CmpOp, Expr, Kind, Scalar, UnOp};

/// The wildcards: three values, two constants and two conditions.
const WILDCARDS: [&str; 7] = ["x", "y", "z", "c", "d", "p", "q"];
/// The places in [`WILDCARDS`] of those that match only constants. Values come before, and conditions after.
const CONSTANTS: std::ops::Range<usize> = 3..5;

/// An expression with wildcards and with numbers of no particular type.
#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    Wildcard(usize),
    Number(i64),
    Truth(bool),
    /// The number of bits in the rule's type.
    Width,
    Node(Operation, Vec<Pattern>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Unary(UnOp),
    Binary(BinOp),
    Compare(CmpOp),
    Select,
}

/// The value of each wildcard.
#[derive(Default)]
pub struct Bindings {
    values: [Option<Expr>; WILDCARDS.len()],
    /// The type of every wildcard and number that is not a condition.
    scalar: Option<Scalar>,
}

impl Bindings {
    /// Gives each wildcard the value that `value` has for its name and type.
    pub fn with(scalar: Scalar, mut value: impl FnMut(&'static str, Scalar) -> Expr) -> Bindings {
        let type_of = |at: usize| {
            if at < CONSTANTS.end {
                scalar
            } else {
                Scalar::Bool
            }
        };
        Bindings {
            values: std::array::from_fn(|at| Some(value(WILDCARDS[at], type_of(at)))),
            scalar: Some(scalar),
        }
    }

    pub(super) fn scalar(&self) -> Scalar {
        self.scalar.unwrap_or(Scalar::Bool)
    }

    fn agree_on(&mut self, scalar: Scalar) -> bool {
        *self.scalar.get_or_insert(scalar) == scalar
    }
}

impl Pattern {
    /// Reads Rust's operators with their precedence. Panics if `text` is not a pattern.
    pub fn parse(text: &str) -> Pattern {
        let mut parser = Parser { rest: text };
        let pattern = parser.infix(0);
        assert!(
            parser.rest.is_empty(),
            "`{}` follows a pattern",
            parser.rest
        );
        pattern
    }

    pub(super) fn matches(&self, expr: Expr, bindings: &mut Bindings) -> bool {
        match *self {
            Pattern::Wildcard(at) => match bindings.values[at] {
                Some(bound) => bound == expr,
                None => {
                    bindings.values[at] = Some(expr);
                    match at < CONSTANTS.end {
                        true => {
                            bindings.agree_on(expr.scalar())
                                && (at < CONSTANTS.start || expr.is_constant())
                        }
                        false => expr.scalar() == Scalar::Bool,
                    }
                }
            },
            Pattern::Number(value) => {
                let is_float = |float: f64| float.to_bits() == (value as f64).to_bits();
                (expr.as_i64() == Some(value) || expr.as_float().is_some_and(is_float))
                    && bindings.agree_on(expr.scalar())
            }
            Pattern::Truth(truth) => {
                expr.scalar() == Scalar::Bool && expr.as_int() == Some(truth.into())
            }
            Pattern::Width => false,
            Pattern::Node(operation, ref operands) => {
                let mut operands = operands.iter();
                let mut matches = Head::of(expr) == Head::of_operation(operation);
                expr.kind().for_each_child(&mut |child| {
                    matches = matches
                        && operands
                            .next()
                            .is_some_and(|operand| operand.matches(child, bindings));
                });
                matches
            }
        }
    }

    /// The expression that this stands for. Scalars are broadcast to meet vectors.
    pub fn build(&self, bindings: &Bindings) -> Expr {
        let (operation, operands) = match *self {
            Pattern::Wildcard(at) => {
                return bindings.values[at].expect("a rule binds each wildcard that it uses");
            }
            Pattern::Number(value) => return Expr::int(bindings.scalar(), value.into()),
            Pattern::Truth(truth) => return Expr::bool(truth),
            Pattern::Width => return Expr::int(bindings.scalar(), bindings.scalar().bits().into()),
            Pattern::Node(operation, ref operands) => (operation, operands),
        };
        let operands: Vec<Expr> = operands
            .iter()
            .map(|operand| operand.build(bindings))
            .collect();
        let lanes = operands
            .iter()
            .fold(1, |lanes, operand| operand.lanes().max(lanes));
        let operand = |at: usize| operands[at].broadcast(lanes);
        match operation {
            Operation::Unary(op) => operand(0).unary(op),
            Operation::Binary(op) => operand(0).binary(op, operand(1)),
            Operation::Compare(op) => operand(0).compare(op, operand(1)),
            Operation::Select => operands[0].select(operand(1), operand(2)),
        }
    }

    /// This with the operands of each commutative operation in each order. Constants stay last.
    pub(super) fn commuted(&self) -> Vec<Pattern> {
        use BinOp::*;
        let Pattern::Node(operation, operands) = self else {
            return vec![self.clone()];
        };
        let mut orders = vec![Vec::new()];
        for operand in operands {
            let choices = operand.commuted();
            let extend = |order: &Vec<Pattern>| -> Vec<_> {
                choices
                    .iter()
                    .map(|choice| [order.as_slice(), std::slice::from_ref(choice)].concat())
                    .collect()
            };
            orders = orders.iter().flat_map(extend).collect();
        }
        let commutes = matches!(
            operation,
            Operation::Binary(Add | Mul | Min | Max | And | Or | Xor)
                | Operation::Compare(CmpOp::Eq | CmpOp::Ne)
        );
        if commutes && operands[1].head() != Head::CONSTANT && operands[0] != operands[1] {
            let swapped: Vec<_> = orders
                .iter()
                .map(|order| vec![order[1].clone(), order[0].clone()])
                .collect();
            orders.extend(swapped);
        }
        orders
            .into_iter()
            .map(|order| Pattern::Node(*operation, order))
            .collect()
    }

    pub(super) fn head(&self) -> Head {
        match *self {
            Pattern::Wildcard(at) if !CONSTANTS.contains(&at) => Head::ANY,
            Pattern::Node(operation, _) => Head::of_operation(operation),
            _ => Head::CONSTANT,
        }
    }

    pub(super) fn operand_heads(&self) -> [Head; 3] {
        let Pattern::Node(_, operands) = self else {
            return [Head::ANY; 3];
        };
        std::array::from_fn(|at| operands.get(at).map_or(Head::ANY, Pattern::head))
    }
}

/// A number for the outermost operation of an expression or pattern.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Head(u8);

/// One more than the greatest [`Head`]. Each kind of operation has a block of the numbers below it.
pub(super) const HEADS: usize = 96;

impl Head {
    const ANY: Head = Head(0);
    const CONSTANT: Head = Head(1);

    fn of_operation(operation: Operation) -> Head {
        match operation {
            Operation::Select => Head(2),
            Operation::Compare(op) => Head(8 + op as u8),
            Operation::Unary(op) => Head(32 + op as u8),
            Operation::Binary(op) => Head(64 + op as u8),
        }
    }

    pub fn of(expr: Expr) -> Head {
        match *expr.kind() {
            Kind::Unary(op, _) => Head::of_operation(Operation::Unary(op)),
            Kind::Binary(op, ..) => Head::of_operation(Operation::Binary(op)),
            Kind::Compare(op, ..) => Head::of_operation(Operation::Compare(op)),
            Kind::Select(..) => Head::of_operation(Operation::Select),
            _ if expr.is_constant() => Head::CONSTANT,
            _ => Head::ANY,
        }
    }

    pub fn of_operands(expr: Expr) -> [Head; 3] {
        let (mut heads, mut at) = ([Head::ANY; 3], 0);
        expr.kind().for_each_child(&mut |child| {
            heads[at] = Head::of(child);
            at += 1;
        });
        heads
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn admits(self, found: Head) -> bool {
        self.0 == Head::ANY.0 || self.0 == found.0
    }
}

/// Infix operators with their precedence. One that begins another comes after it.
const INFIX: [(&str, Operation, u8); 14] = {
    use {BinOp::*, CmpOp::*, Operation::*};
    [
        ("==", Compare(Eq), 1),
        ("!=", Compare(Ne), 1),
        ("<=", Compare(Le), 1),
        ("<<", Binary(Shl), 5),
        (">>", Binary(Shr), 5),
        ("<", Compare(Lt), 1),
        ("|", Binary(Or), 2),
        ("^", Binary(Xor), 3),
        ("&", Binary(And), 4),
        ("+", Binary(Add), 6),
        ("-", Binary(Sub), 6),
        ("*", Binary(Mul), 7),
        ("/", Binary(Div), 7),
        ("%", Binary(Rem), 7),
    ]
};

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.map_or(self.rest, str::trim_ascii_start);
        rest.is_some()
    }

    /// Reads operators that bind more tightly than `precedence`.
    fn infix(&mut self, precedence: u8) -> Pattern {
        let mut left = self.prefix();
        while let Some(&(token, operation, own)) =
            INFIX.iter().find(|infix| self.rest.starts_with(infix.0))
            && own > precedence
        {
            self.take(token);
            left = Pattern::Node(operation, vec![left, self.infix(own)]);
        }
        left
    }

    fn prefix(&mut self) -> Pattern {
        for (token, op) in [("!", UnOp::Not), ("-", UnOp::Neg)] {
            if self.take(token) {
                return Pattern::Node(Operation::Unary(op), vec![self.prefix()]);
            }
        }
        let word = &self.rest[..self
            .rest
            .bytes()
            .take_while(u8::is_ascii_alphanumeric)
            .count()];
        self.take(word);
        let operation = match word {
            "" => return self.operands().remove(0),
            "true" | "false" => return Pattern::Truth(word == "true"),
            "width" => return Pattern::Width,
            "select" => Operation::Select,
            "min" => Operation::Binary(BinOp::Min),
            "max" => Operation::Binary(BinOp::Max),
            "div" => Operation::Binary(BinOp::DivEuclid),
            "mod" => Operation::Binary(BinOp::RemEuclid),
            "abs" => Operation::Unary(UnOp::Abs),
            "ones" => Operation::Unary(UnOp::CountOnes),
            "zeros" => Operation::Unary(UnOp::TrailingZeros),
            "likely" => Operation::Unary(UnOp::Likely),
            _ => {
                let wildcard = WILDCARDS
                    .iter()
                    .position(|&name| name == word)
                    .map(Pattern::Wildcard);
                return wildcard
                    .unwrap_or_else(|| Pattern::Number(word.parse().expect("a name or number")));
            }
        };
        Pattern::Node(operation, self.operands())
    }

    fn operands(&mut self) -> Vec<Pattern> {
        assert!(
            self.take("("),
            "a bracket is missing before `{}`",
            self.rest
        );
        let mut operands = vec![self.infix(0)];
        while self.take(",") {
            operands.push(self.infix(0));
        }
        assert!(
            self.take(")"),
            "a bracket is missing before `{}`",
            self.rest
        );
        operands
    }
}
