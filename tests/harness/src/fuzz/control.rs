//! Random loops that end, costly branches, local arrays, and operations that can fail.

use super::algorithm::Algorithm;
use super::expression::{Scope, plus};
use halide_core::ir::Scalar;

impl Algorithm<'_> {
    /// A read of `source` in some form of control flow.
    pub(super) fn controlled_tap(
        &mut self,
        source: usize,
        scalar: Scalar,
        scope: &mut Scope,
    ) -> String {
        let first = self.literal(scalar);
        match self.dice.below(9) {
            0 => {
                let (count, term) = (self.small_datum(scope), self.read(source, scalar, scope));
                format!(
                    "({{ let (mut m, mut t) = ({count}, {first}); while m > 0 {{ m /= 2; t = t + {term}; }} t }})"
                )
            }
            1..=4 => self.loop_with_exit(source, scalar, scope),
            5 => {
                let (test, read) = (
                    self.condition(1, scope),
                    self.read(source, Scalar::F32, scope),
                );
                let other = self.value(scalar, 0, scope);
                format!(
                    "(if {test} {{ ({read}.sin().exp().ln() * 90.0) as {scalar} }} else {{ {other} }})"
                )
            }
            6 => {
                let [a, b, c] =
                    [(); 3].map(|()| format!("({} + 5) as usize", self.small_datum(scope)));
                let (test, term) = (self.condition(0, scope), self.read(source, scalar, scope));
                let steps = format!(
                    "for _ in 0..n & 3 {{ if {test} {{ held[{a}] += {term}; }} else {{ held[{b}] = held[3]; }} }}"
                );
                format!("({{ let mut held = [{first}; 18]; {steps} held[{c}] }})")
            }
            _ => {
                let (key, read) = (
                    self.value(Scalar::U8, 1, scope),
                    self.read(source, scalar, scope),
                );
                let check = match self.dice.below(4) {
                    0 => format!("assert!({key} != 77)"),
                    1 => format!("let _ = 9 / {key}"),
                    2 => format!(
                        "let _ = [1, 2, 3][({} & 255) as usize / 85]",
                        self.variable(scope)
                    ),
                    _ => format!("let _ = [1, 2, 3][{key} as usize / 85]"),
                };
                format!(
                    "({{ if {} {{ {check}; }} {read} }})",
                    self.condition(0, scope)
                )
            }
        }
    }

    /// A loop whose variable moves the read, and which a test may leave.
    fn loop_with_exit(&mut self, source: usize, scalar: Scalar, scope: &mut Scope) -> String {
        let (var, first) = (format!("k{}", scope.offsets.len()), self.literal(scalar));
        let (range, dim) = (
            self.short_range(scope).0,
            self.dice.below(self.nodes[source].dims.len().max(1)),
        );
        scope.offsets.push((var.clone(), dim));
        let (term, test) = (self.read(source, scalar, scope), self.condition(0, scope));
        let linear = self.linear_guard(scope);
        scope.offsets.pop();
        let body = match self.dice.below(4) {
            0 => format!("for {var} in {range} {{ t = {term} - t; if {test} {{ break; }} }}"),
            1 => format!("for {var} in {range} {{ if {linear} {{ continue; }} t = {term} - t; }}"),
            2 => format!(
                "let mut {var} = -1; while {var} < n % 4 && !{test} {{ t = {term} - t; {var} += 1; }}"
            ),
            _ => format!("if let Some({var}) = ({range}).find(|&{var}| {test}) {{ t = {term}; }}"),
        };
        format!("({{ let mut t = {first}; {body} t }})")
    }

    /// A comparison of a sum of variables with a small value.
    pub(super) fn linear_guard(&mut self, scope: &Scope) -> String {
        let (first, second) = (self.variable(scope), self.variable(scope));
        let sum = match self.dice.below(4) {
            0 => format!("2 * {first}"),
            1 => format!("{first} - {second}"),
            2 => format!("3 * {first} + 3 * {second}"),
            _ => format!("{first} + {second}"),
        };
        let operator = self.dice.pick(&["<", "<=", ">", ">=", "==", "!="]);
        format!(
            "({} {operator} {})",
            plus(&format!("({sum})"), self.dice.int(-2..=2)),
            self.dice.pick(&["0", "3", "n"])
        )
    }

    /// Mostly raises an operand to `least`, since a call that fails shows no values.
    pub(super) fn mostly_at_least(
        &mut self,
        operand: String,
        least: i64,
        scalar: Scalar,
    ) -> String {
        match scalar.is_integer() && self.dice.chance(90) {
            true => format!("{operand}.max({least}{scalar})"),
            false => operand,
        }
    }
}
