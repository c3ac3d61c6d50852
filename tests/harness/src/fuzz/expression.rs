//! Random values, conditions, coordinates and ranges. Every compound one is in brackets.

use super::algorithm::Algorithm;
use super::model::Element;
use halide_core::ir::Scalar;
use halide_core::numerics::{self, Form, Method, Slot};
use std::collections::BTreeSet;

/// These show the sign or the payload of a NaN, which is not defined.
const NAN_PEEKERS: [&str; 4] = [
    "copysign",
    "is_sign_negative",
    "is_sign_positive",
    "to_bits",
];

/// The variables of the definition that is being written, and what it has read so far.
#[derive(Default)]
pub(super) struct Scope {
    /// The coordinate that goes with each dimension.
    pub coordinates: Vec<String>,
    /// The variables of enclosing reductions, each with the dimension that it is apt to move.
    pub offsets: Vec<(String, usize)>,
    pub reads: BTreeSet<usize>,
    /// The numbers that a loop around it carries, which every sum then includes.
    pub carried: Vec<String>,
    /// How many indices enclose the expression.
    indirections: usize,
}

impl Scope {
    pub fn over(coordinates: &[String]) -> Scope {
        Scope {
            coordinates: coordinates.to_vec(),
            ..Scope::default()
        }
    }
}

fn cast(text: String, from: Scalar, to: Scalar) -> String {
    if from == to {
        text
    } else {
        format!("({text} as {to})")
    }
}

pub(super) fn plus(text: &str, offset: i64) -> String {
    match offset {
        0 => text.to_owned(),
        1.. => format!("({text} + {offset})"),
        _ => format!("({text} - {})", -offset),
    }
}

impl Algorithm<'_> {
    /// A stage's value, which reads each of `wanted` in a way that lets a wrong point show.
    pub fn whole_value(&mut self, element: Element, wanted: &[usize], scope: &mut Scope) -> String {
        match element {
            Element::Scalar(scalar) => self.sum_of(scalar, wanted, scope),
            Element::Pair(first, second) => {
                format!(
                    "({}, {})",
                    self.sum_of(first, wanted, scope),
                    self.value(second, 1, scope)
                )
            }
            Element::Array(scalar, count) => {
                let mut parts = vec![self.sum_of(scalar, wanted, scope)];
                parts.extend((1..count).map(|_| self.value(scalar, 0, scope)));
                format!("[{}]", parts.join(", "))
            }
        }
    }

    pub fn sum_of(&mut self, scalar: Scalar, wanted: &[usize], scope: &mut Scope) -> String {
        let mut terms = Vec::new();
        for &source in wanted {
            for _ in 0..self
                .dice
                .pick(&[1, 1, 2, 2, 3])
                .min(4 / wanted.len())
                .max(1)
            {
                terms.push(self.tap(source, scalar, scope));
            }
        }
        if terms.is_empty() || self.dice.chance(40) {
            let depth = self.dice.below(3);
            terms.push(self.value(scalar, depth, scope));
        }
        terms.extend(scope.carried.iter().map(|it| format!("({it} as {scalar})")));
        let operators: &[&str] = if self.is_smooth {
            &["+"]
        } else {
            &["+", "+", "-"]
        };
        let join = |sum, term| format!("({sum} {} {term})", self.dice.pick(operators));
        terms.into_iter().reduce(join).expect("there is a term")
    }

    /// A read, perhaps under a guard or in a reduction.
    fn tap(&mut self, source: usize, scalar: Scalar, scope: &mut Scope) -> String {
        match self.dice.below(14) {
            0 => {
                let (guard, read) = (self.guard(scope), self.read(source, scalar, scope));
                format!(
                    "(if {guard} {{ {read} }} else {{ {} }})",
                    self.value(scalar, 0, scope)
                )
            }
            1 if scope.offsets.len() < 2 => self.fold(source, scalar, scope),
            2 => format!(
                "({} * {})",
                self.read(source, scalar, scope),
                self.literal(scalar)
            ),
            3..=7 if self.is_smooth => {
                let read = self.read(source, scalar, scope);
                self.smooth_function(read, scalar, 0, scope)
            }
            3 => self.fixed_point(source, scalar, scope),
            4 | 5 if scope.offsets.len() < 2 => self.controlled_tap(source, scalar, scope),
            _ => self.read(source, scalar, scope),
        }
    }

    /// Widens, combines, scales and narrows, in the shapes that have instructions of their own.
    fn fixed_point(&mut self, source: usize, scalar: Scalar, scope: &mut Scope) -> String {
        use Scalar::*;
        let widenings = [
            (U8, U16),
            (U8, I16),
            (U8, I32),
            (I8, I16),
            (U16, U32),
            (I16, I32),
            (I32, I64),
        ];
        let (narrow, wide) = self.dice.pick(&widenings);
        let [a, b] = [(); 2].map(|()| cast(self.read(source, narrow, scope), narrow, wide));
        let (bits, (least, greatest)) = (narrow.bits(), narrow.limits());
        let combined = match self.dice.below(8) {
            0 => format!("(({a} + {b} + 1) >> 1)"),
            1 => format!("(({a} * {b}) >> {bits})"),
            2 => format!("(({a} * {b} + (1 << {})) >> {})", bits - 2, bits - 1),
            3 => format!(
                "({a} * {} + {b} * {})",
                self.literal(wide),
                self.literal(wide)
            ),
            4 => format!("(({a} + 2 * {b}) / {})", self.dice.pick(&[3, 4, 9, 255])),
            5 => format!("({a}.max({b}) - {a}.min({b}))"),
            _ => format!("({a} {} {b})", self.dice.pick(&["+", "-"])),
        };
        match self.dice.below(3) {
            0 => cast(combined, wide, scalar),
            1 => cast(cast(combined, wide, narrow), narrow, scalar),
            _ => cast(
                format!("({combined}.clamp({least}, {greatest}) as {narrow})"),
                narrow,
                scalar,
            ),
        }
    }

    fn fold(&mut self, source: usize, scalar: Scalar, scope: &mut Scope) -> String {
        let (var, range) = (
            format!("k{}", scope.offsets.len()),
            self.short_range(scope).0,
        );
        let range = if self.dice.chance(15) {
            format!("({range}).rev()")
        } else {
            format!("({range})")
        };
        let dim = self.dice.below(self.nodes[source].dims.len().max(1));
        scope.offsets.push((var.clone(), dim));
        let (term, first) = (self.tap(source, scalar, scope), self.literal(scalar));
        let text = match self.dice.below(8) {
            0 => {
                let test = self.condition(0, scope);
                format!("{range}.filter(|&{var}| {test}).map(|{var}| {term}).sum::<{scalar}>()")
            }
            _ if self.is_smooth => format!("{range}.map(|{var}| {term}).sum::<{scalar}>()"),
            1 => format!("{range}.map(|{var}| {term}).product::<{scalar}>()"),
            2 => format!("{range}.fold({first}, |t, {var}| t * (3 as {scalar}) + {term})"),
            3 => {
                let step =
                    format!("{{ let v = {term}; if v > t.1 {{ ({var}, v) }} else {{ t }} }}");
                let best = format!("{range}.fold((0i32, {first}), |t, {var}| {step})");
                format!("({{ let t = {best}; (t.0 as {scalar}) + t.1 }})")
            }
            4 => {
                format!("({{ let mut t = {first}; for {var} in {range} {{ t = {term} - t; }} t }})")
            }
            _ => format!("{range}.map(|{var}| {term}).sum::<{scalar}>()"),
        };
        scope.offsets.pop();
        text
    }

    /// A range of a few values, and its extent if that is a constant.
    pub fn short_range(&mut self, scope: &mut Scope) -> (String, Option<i64>) {
        let (start, extent) = (
            self.dice.int(-2..=1),
            self.dice.pick(&[0, 1, 2, 3, 3, 3, 4, 4, 5, 8]),
        );
        let var = self.variable(scope);
        match self.dice.below(12) {
            0 => ("0..n".to_owned(), None),
            1 => ("-n..=n".to_owned(), None),
            2 => (format!("{start}..({var} & 3)"), None),
            3 if scope.indirections == 0 => (format!("0..{}", self.small_datum(scope)), None),
            4 => (format!("{start}..={}", start + extent), Some(extent + 1)),
            _ => (format!("{start}..{}", start + extent), Some(extent)),
        }
    }

    pub fn read(&mut self, source: usize, scalar: Scalar, scope: &mut Scope) -> String {
        scope.reads.insert(source);
        let point: Vec<_> = (0..self.nodes[source].dims.len())
            .map(|dim| self.coordinate(dim, scope))
            .collect();
        self.read_at(source, &point, scalar)
    }

    pub fn read_at(&mut self, source: usize, point: &[String], scalar: Scalar) -> String {
        let text = format!("{}({})", self.nodes[source].name, point.join(", "));
        match self.nodes[source].element {
            Element::Scalar(own) => cast(text, own, scalar),
            Element::Pair(own, _) if self.dice.chance(50) => cast(text + ".0", own, scalar),
            Element::Pair(_, own) => cast(text + ".1", own, scalar),
            Element::Array(own, count) => {
                cast(format!("{text}[{}]", self.dice.below(count)), own, scalar)
            }
        }
    }

    /// Any of the variables in scope, or else an argument.
    pub fn variable(&mut self, scope: &Scope) -> String {
        let vars = scope
            .coordinates
            .iter()
            .chain(scope.offsets.iter().map(|(var, _)| var));
        self.dice.pick_any(vars).map_or("n", |var| var).to_owned()
    }

    fn coordinate(&mut self, dim: usize, scope: &mut Scope) -> String {
        let own = scope.coordinates.get(dim).cloned();
        let moves = scope
            .offsets
            .iter()
            .filter(|(_, moved)| *moved == dim)
            .map(|(var, _)| var.clone());
        let mut terms: Vec<String> = moves.collect();
        match own {
            // A reduction's variable sometimes takes the place of the coordinate.
            _ if !terms.is_empty() && self.dice.chance(30) => {}
            Some(own) => terms.insert(0, own),
            None if terms.is_empty() && self.dice.chance(50) => terms.push(self.variable(scope)),
            None => {}
        }
        let Some(v) = terms
            .into_iter()
            .reduce(|sum, term| format!("({sum} + {term})"))
        else {
            return self.dice.int(0..=2).to_string();
        };
        let (k, m) = (self.dice.int(-2..=2), self.dice.int(2..=4));
        if self.dice.chance(if dim == 2 { 94 } else { 78 }) {
            return plus(
                &v,
                if self.dice.chance(if dim == 2 { 85 } else { 35 }) {
                    0
                } else {
                    k
                },
            );
        }
        let shifted = plus(&v, k);
        match self.dice.below(26) {
            0..=2 => plus(&format!("(2 * {v})"), k),
            3 => plus(&format!("({v} * {m})"), k),
            4..=6 => plus(&format!("({shifted} >> 1)"), self.dice.int(0..=1)),
            7 => format!("({shifted} / {m})"),
            8 => format!("{shifted}.div_euclid({m})"),
            9 | 10 => format!("({k} - {v})"),
            11 => format!("({v} % {m})"),
            12 => format!("{v}.rem_euclid({m})"),
            13 => format!(
                "{shifted}.clamp({}, {})",
                self.dice.int(-1..=2),
                self.limit(dim)
            ),
            14 => format!(
                "{shifted}.{}({})",
                self.dice.pick(&["min", "max"]),
                self.limit(dim)
            ),
            15 => self.variable(scope),
            16 => format!(
                "({v} {} {})",
                self.dice.pick(&["+", "-"]),
                self.variable(scope)
            ),
            17 => format!("({v} {} n)", self.dice.pick(&["+", "-", "*", "/"])),
            18 => format!(
                "((({v} as f32) * {}) as i32)",
                self.dice.pick(&["0.6", "1.5", "-0.5"])
            ),
            19 => format!(
                "(if {} {{ {v} }} else {{ {} }})",
                self.guard(scope),
                plus(&v, m)
            ),
            20 => format!("({v} {})", self.dice.pick(&["& 7", "& !1", "& !3"])),
            21 => format!("{shifted}.abs()"),
            _ if scope.indirections > 0 => k.to_string(),
            22 => format!("({v} + {})", self.small_datum(scope)),
            23 => format!(
                "{}.clamp({v} - 1, {v} + {m})",
                self.datum(Scalar::I32, scope)
            ),
            _ => self.small_datum(scope),
        }
    }

    /// A value that is read from somewhere, for use in an index.
    fn datum(&mut self, scalar: Scalar, scope: &mut Scope) -> String {
        scope.indirections += 1;
        // The first that can be read is an input, whose bytes are exact.
        let exact = if self.is_smooth {
            1
        } else {
            self.readable.len()
        };
        let source = self.dice.pick(&self.readable[..exact]);
        let read = self.read(source, scalar, scope);
        scope.indirections -= 1;
        read
    }

    /// An `i32` from data, in a short range.
    pub fn small_datum(&mut self, scope: &mut Scope) -> String {
        let (byte, word) = (Scalar::U8, Scalar::I32);
        match self.dice.below(8) {
            0 => format!("({} % 5)", self.datum(word, scope)),
            1 => format!("{}.clamp(0, 6)", self.datum(word, scope)),
            2 => format!("(({} >> 5) as i32)", self.datum(byte, scope)),
            3 => format!("(({} / 40) as i32)", self.datum(byte, scope)),
            4 => format!(
                "({}.clamp(0.0, 4.5) as i32)",
                self.datum(Scalar::F32, scope)
            ),
            5 => format!(
                "(unsafe {{ assume_in_range({} & 3, 0..4) }})",
                self.datum(word, scope)
            ),
            _ => format!("({} & 7)", self.datum(word, scope)),
        }
    }

    /// Comparisons of coordinates with arguments, which narrow the reads under them.
    pub fn guard(&mut self, scope: &Scope) -> String {
        let comparison = |this: &mut Self| {
            let (var, dim) = (this.variable(scope), this.dice.below(2));
            let operator = this
                .dice
                .pick(&["<", "<", "<=", ">", ">", ">=", "==", "!="]);
            format!("{var} {operator} {}", this.limit(dim))
        };
        let first = match self.dice.below(5) {
            0 => self.linear_guard(scope),
            _ => comparison(self),
        };
        if self.dice.chance(35) {
            format!("({first} && {})", comparison(self))
        } else {
            format!("({first})")
        }
    }

    pub fn condition(&mut self, depth: usize, scope: &mut Scope) -> String {
        match self.dice.below(10) {
            0 => "flag".to_owned(),
            1 => format!("({} % {} == 0)", self.variable(scope), self.dice.int(2..=3)),
            2 => format!("({} < {})", self.variable(scope), self.variable(scope)),
            3 if depth > 0 => {
                let (left, right) = (
                    self.condition(depth - 1, scope),
                    self.condition(depth - 1, scope),
                );
                format!(
                    "({left} {} {right})",
                    self.dice.pick(&["&&", "||", "&& !", "^"])
                )
            }
            4..=6 => self.guard(scope),
            _ if self.is_smooth => format!("({} < 100)", self.datum(Scalar::U8, scope)),
            _ => {
                let scalar = self.scalar();
                let (left, right) = (
                    self.value(scalar, depth, scope),
                    self.value(scalar, 0, scope),
                );
                format!(
                    "({left} {} {right})",
                    self.dice.pick(&["<", "<=", ">", ">=", "==", "!="])
                )
            }
        }
    }

    pub fn literal(&mut self, scalar: Scalar) -> String {
        if self.is_smooth && scalar.is_float() {
            return self.smooth_literal(scalar);
        }
        let size = self
            .dice
            .pick(&[0, 1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 100, 127]);
        let fraction = if scalar.is_float() {
            self.dice.pick(&[".0", ".5", ".3"])
        } else {
            ""
        };
        if !scalar.is_unsigned() && self.dice.chance(20) {
            format!("(-{size}{fraction}{scalar})")
        } else {
            format!("{size}{fraction}{scalar}")
        }
    }

    pub fn value(&mut self, scalar: Scalar, depth: usize, scope: &mut Scope) -> String {
        if self.is_smooth {
            return self.smooth_value(scalar, depth, scope);
        }
        let Some(below) = depth.checked_sub(1) else {
            return match self.dice.below(10) {
                0 | 1 => self.literal(scalar),
                2 | 3 => cast(self.variable(scope), Scalar::I32, scalar),
                4 if self.dice.chance(50) => cast("gain".to_owned(), Scalar::F32, scalar),
                4 => cast("n".to_owned(), Scalar::I32, scalar),
                _ => {
                    let source = self.dice.pick(&self.readable);
                    self.read(source, scalar, scope)
                }
            };
        };
        let first = self.value(scalar, below, scope);
        match self.dice.below(16) {
            0 | 1 => {
                let (test, second) = (
                    self.condition(below, scope),
                    self.value(scalar, below, scope),
                );
                format!("(if {test} {{ {first} }} else {{ {second} }})")
            }
            2 => {
                let (key, second, third) = (
                    self.variable(scope),
                    self.value(scalar, 0, scope),
                    self.literal(scalar),
                );
                format!("(match {key} & 3 {{ 0 => {first}, 1 | 2 => {second}, _ => {third} }})")
            }
            3 => cast(
                format!("TABLE[({} & 7) as usize]", cast(first, scalar, Scalar::I32)),
                Scalar::I16,
                scalar,
            ),
            4 => {
                let other = self.scalar();
                let operator = self.dice.pick(&["+", "*", "-"]);
                let mixed = format!(
                    "({} {operator} {})",
                    cast(first, scalar, other),
                    self.value(other, below, scope)
                );
                cast(mixed, other, scalar)
            }
            5 => format!(
                "{first}.{}({})",
                self.dice.pick(&["min", "max"]),
                self.value(scalar, below, scope)
            ),
            6..=8 => self.method_call(first, scalar, scope),
            9 | 10 => format!(
                "({first} {} {})",
                self.dice.pick(&["/", "/", "%", "*"]),
                self.literal(scalar)
            ),
            11 if scalar.is_integer() => format!(
                "({first} {} {})",
                self.dice.pick(&["<<", ">>"]),
                self.dice.int(1..=7)
            ),
            _ => {
                let operators = ["+", "-", "*", "*", "/", "%", "&", "|", "^", "<<", ">>"];
                let operator = self.dice.pick(
                    &operators[..if scalar.is_float() {
                        5
                    } else {
                        operators.len()
                    }],
                );
                let mut second = self.value(scalar, below, scope);
                if "/%".contains(operator) {
                    second = self.mostly_at_least(second, 1, scalar);
                }
                format!("({first} {operator} {second})")
            }
        }
    }

    fn method_call(&mut self, receiver: String, scalar: Scalar, scope: &mut Scope) -> String {
        let is_usable = |method: &&Method| {
            let mut slots = method.parameters.iter().chain([&method.result]);
            matches!(method.form, Form::Method | Form::Extension)
                && method.types.contains(scalar)
                && !NAN_PEEKERS.contains(&method.name)
                && slots.all(|slot| slot.scalar(scalar).is_some())
        };
        let method = self
            .dice
            .pick_any(numerics::methods().filter(is_usable))
            .expect("`min` is usable");
        let of = |slot: &Slot| slot.scalar(scalar).expect("the method is usable");
        let argument = |slot: &Slot| match slot {
            Slot::Fixed(count) => format!("{}{count}", self.dice.int(1..=5)),
            slot => self.value(of(slot), 0, scope),
        };
        let mut arguments: Vec<_> = method.parameters[1..].iter().map(argument).collect();
        let mut receiver = receiver;
        if ["div", "rem", "multiple", "ilog", "isqrt"]
            .iter()
            .any(|word| method.name.contains(word))
        {
            arguments = arguments
                .into_iter()
                .map(|it| self.mostly_at_least(it, 2, scalar))
                .collect();
            if method.name.starts_with('i') {
                receiver = self.mostly_at_least(receiver, 1, scalar);
            }
        } else if let ("clamp", [low, high]) = (method.name, &mut arguments[..]) {
            *high = format!("{high}.max({low})");
        }
        let call = format!("{receiver}.{}({})", method.name, arguments.join(", "));
        match of(&method.result) {
            Scalar::Bool => cast(format!("({call} as u8)"), Scalar::U8, scalar),
            result => cast(call, result, scalar),
        }
    }
}
