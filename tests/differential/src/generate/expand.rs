//! Fills holes with rules, at random.
//!
//! A rule fails if it asks for a variable that is not there. What it did is then undone, and
//! another is tried.

use super::grammar::{Category, GRAMMAR, Rule};
use super::scope::{Borrows, Scope, Variable};
use super::template::{Argument, Piece, nesting};
use super::term::{Bindings, Term, all_match};
use fastrand::Rng;
use std::collections::BTreeMap;

/// The most rules that are tried for one hole.
const ATTEMPTS: usize = 6;

/// The state of one body.
pub struct Generator {
    pub rng: Rng,
    /// For each family, whether it may be used.
    pub enabled: Vec<bool>,
    /// The integer type, other than `i32`, that this body mostly uses.
    pub second_integer: &'static str,
    pub scope: Scope,
    pub borrows: Borrows,
    /// What patterns have bound since the last `@bind`.
    pub pending: Vec<Variable>,
    pub items: Vec<String>,
    pub used: Vec<&'static Rule>,
    pub last_id: usize,
}

/// The state of one use of a rule.
#[derive(Default)]
pub struct Frame {
    pub bindings: Bindings,
    pub is_pattern: bool,
    /// How long the log of uses was when the rule began.
    pub logged: usize,
    names: BTreeMap<String, String>,
    /// What its holes share, and the sum of their sizes.
    fuel: f32,
    size: f32,
}

impl Generator {
    pub fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    /// Text of a category. Each rule that is not a leaf burns one unit of fuel, and shares the rest
    /// among its holes.
    pub fn fill(&mut self, name: &str, arguments: &[Term], fuel: f32) -> Option<String> {
        let category = GRAMMAR
            .categories
            .get(name)
            .unwrap_or_else(|| panic!("`{name}` is no category"));
        let is_enabled = |family: usize| self.enabled[family] || family == category.family;
        let fits = |rule: &&Rule| {
            is_enabled(rule.family) && all_match(&rule.head, arguments, &mut Bindings::new())
        };
        let (leaves, others): (Vec<_>, Vec<_>) = category
            .rules
            .iter()
            .filter(fits)
            .partition(|rule| rule.is_leaf);
        let has_fuel = fuel > self.rng.f32();
        let groups = if has_fuel || leaves.is_empty() {
            vec![others, leaves]
        } else {
            vec![leaves]
        };
        for mut rules in groups {
            for _ in 0..ATTEMPTS.min(rules.len()) {
                let rule = rules.remove(self.choose(&rules));
                if let Some(text) = self.apply(category, rule, arguments, fuel) {
                    return Some(text);
                }
            }
        }
        None
    }

    /// The place of a random rule. Families are equally likely, however many rules each has.
    pub fn choose(&mut self, rules: &[&Rule]) -> usize {
        let mut families: Vec<_> = rules.iter().map(|rule| rule.family).collect();
        families.dedup();
        let family = self.rng.choice(families).expect("there is a rule");
        let weight = |rule: &&Rule| {
            if rule.family == family {
                rule.weight
            } else {
                0
            }
        };
        let mut ticket = self.rng.u32(..rules.iter().map(weight).sum::<u32>());
        let wins = |rule| {
            ticket
                .checked_sub(weight(rule))
                .map(|rest| ticket = rest)
                .is_none()
        };
        rules
            .iter()
            .position(wins)
            .expect("the ticket is below the total")
    }

    fn apply(
        &mut self,
        category: &Category,
        rule: &'static Rule,
        arguments: &[Term],
        fuel: f32,
    ) -> Option<String> {
        let burned = if category.rules.iter().any(|rule| rule.is_leaf) {
            1.0
        } else {
            0.0
        };
        let left = if rule.is_leaf {
            0.0
        } else {
            (fuel - burned).max(0.0)
        };
        let mut frame = Frame {
            is_pattern: category.is_pattern,
            logged: self.borrows.log.len(),
            fuel: left,
            size: GRAMMAR.size(&rule.template).max(1.0),
            ..Frame::default()
        };
        all_match(&rule.head, arguments, &mut frame.bindings);

        let (scope, pending) = (self.scope.clone(), self.pending.clone());
        let (logged, held) = (frame.logged, self.borrows.held.len());
        let (items, used) = (self.items.len(), self.used.len());
        if !category.is_pattern {
            self.pending.clear();
        }
        let mut text = String::new();
        let outcome = self.write(&rule.template, &mut frame, &mut text);
        self.scope = scope;
        self.borrows.held.truncate(held);
        if outcome.is_none() || !category.is_pattern {
            self.pending = pending;
        }
        if outcome.is_none() {
            self.borrows.log.truncate(logged);
            self.items.truncate(items);
            self.used.truncate(used);
            return None;
        }
        if category.borrows {
            self.borrows.hold_since(logged);
        }
        self.used.push(rule);
        Some(text.trim().to_owned())
    }

    fn write(&mut self, pieces: &[Piece], frame: &mut Frame, out: &mut String) -> Option<()> {
        self.write_before(pieces, None, frame, out)
    }

    /// `next` is what follows the pieces inside the same brackets.
    fn write_before(
        &mut self,
        pieces: &[Piece],
        next: Option<&Piece>,
        frame: &mut Frame,
        out: &mut String,
    ) -> Option<()> {
        for (place, piece) in pieces.iter().enumerate() {
            let (start, next) = (out.len(), pieces.get(place + 1).or(next));
            let is_operand = self.write_piece(piece, next, frame, out)?;
            if is_operand && needs_parentheses(&out[..start], &out[start..], next) {
                out.insert(start, '(');
                out.push(')');
            }
        }
        Some(())
    }

    /// Says whether what it wrote is an operand.
    fn write_piece(
        &mut self,
        piece: &Piece,
        next: Option<&Piece>,
        frame: &mut Frame,
        out: &mut String,
    ) -> Option<bool> {
        match piece {
            Piece::Text(text) if out.ends_with(' ') => out.push_str(text.trim_start()),
            Piece::Text(text) => out.push_str(text),
            Piece::Type(letter) => {
                *out += &self.resolve(&Term::Variable(*letter), frame).to_string()
            }
            Piece::Name(name) => {
                let fresh = || format!("{name}{}", self.new_id());
                out.push_str(frame.names.entry(name.clone()).or_insert_with(fresh));
            }
            Piece::Group(open, inner, close) => {
                let (scope, held) = (self.scope.clone(), self.borrows.held.len());
                out.push(*open);
                self.write(inner, frame, out)?;
                out.push(*close);
                self.scope = scope;
                if *open == '{' {
                    self.borrows.held.truncate(held);
                }
            }
            Piece::Choice(options) => {
                let option = self.rng.choice(options)?;
                self.write_before(option, next, frame, out)?;
            }
            Piece::Item(inner) => {
                let scope = std::mem::take(&mut self.scope);
                let mut item = String::new();
                self.write(inner, frame, &mut item)?;
                self.items.push(item);
                self.scope = scope;
            }
            Piece::Remembered(name, piece) => {
                let start = out.len();
                let is_operand = self.write_piece(piece, next, frame, out)?;
                if is_operand && !is_atom(&out[start..]) {
                    out.insert(start, '(');
                    out.push(')');
                }
                frame.names.insert(name.clone(), out[start..].to_owned());
            }
            Piece::Hole(name, arguments) => return self.write_hole(name, arguments, frame, out),
        }
        Some(false)
    }

    fn write_hole(
        &mut self,
        name: &str,
        arguments: &[Argument],
        frame: &mut Frame,
        out: &mut String,
    ) -> Option<bool> {
        let mut terms = Vec::new();
        for argument in arguments {
            terms.push(match argument {
                Argument::Term(term) => term.clone(),
                Argument::Text(template) => {
                    let mut text = String::new();
                    self.write(template, frame, &mut text)?;
                    Term::named(text)
                }
            });
        }
        let Some(category) = GRAMMAR.categories.get(name) else {
            *out += &self.builtin(name, &terms, frame)?;
            return Some(matches!(
                name,
                "var" | "place" | "view" | "lend" | "all" | "everything"
            ));
        };
        let terms: Vec<_> = terms.iter().map(|term| self.resolve(term, frame)).collect();
        let share = category.size / frame.size * (0.5 + self.rng.f32());
        *out += &self.fill(name, &terms, frame.fuel * share.min(1.0))?;
        Some(category.is_operand)
    }
}

fn needs_parentheses(before: &str, operand: &str, after: Option<&Piece>) -> bool {
    let is_opened = before.is_empty()
        || ["(", "[", ", ", " = ", "=> "]
            .iter()
            .any(|end| before.ends_with(end));
    let (is_closed, has_postfix) = match after {
        None => (true, false),
        Some(Piece::Text(text)) => (text.starts_with([',', ';']), text.starts_with(['.', '?'])),
        Some(_) => (false, true),
    };
    let is_dereference =
        !has_postfix && operand.starts_with('*') && is_atom(operand.trim_start_matches('*'));
    !(is_atom(operand) || is_dereference || is_opened && is_closed)
}

/// Whether it is a name, a literal or something in brackets, with only fields, indices and calls
/// after it.
fn is_atom(text: &str) -> bool {
    let (mut depth, mut previous) = (0, ' ');
    text.chars().all(|letter| {
        let is_inside = depth > 0;
        let is_range = std::mem::replace(&mut previous, letter) == '.' && letter == '.';
        depth += nesting(letter);
        is_inside || !is_range && (letter.is_alphanumeric() || "_.:([<>'".contains(letter))
    })
}
