//! Rewrite rules as data. The simplifier applies them, and the tests prove them.

mod pattern;
mod table;

pub use pattern::{Bindings, Pattern};

use super::expr::Simplifier;
use halide_ir::{Expr, Scalar};
use pattern::{HEADS, Head};
use std::sync::LazyLock;

/// `before => after if conditions`.
#[derive(Clone)]
pub struct Rule {
    pub text: &'static str,
    pub domain: Domain,
    pub before: Pattern,
    pub after: Pattern,
    pub conditions: Vec<Pattern>,
}

/// The types for which a rule holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Conditions,
    Everything,
    Integers,
    Wrapping,
    Signed,
    Unsigned,
    Index,
    Floats,
}

impl Domain {
    pub fn contains(self, scalar: Scalar) -> bool {
        let is_index = matches!(scalar, Scalar::Index);
        match self {
            Domain::Conditions => matches!(scalar, Scalar::Bool),
            Domain::Everything => true,
            Domain::Integers => scalar.is_integer(),
            Domain::Wrapping => scalar.is_integer() && !is_index,
            Domain::Signed => scalar.is_signed() && !is_index,
            Domain::Unsigned => scalar.is_unsigned(),
            Domain::Index => is_index,
            Domain::Floats => scalar.is_float(),
        }
    }
}

impl Rule {
    /// Every rule of the simplifier.
    pub fn all() -> impl Iterator<Item = Rule> {
        let groups = table::GROUPS.iter();
        groups.flat_map(|&(domain, rules)| rules.iter().map(move |text| Rule::parse(domain, text)))
    }

    /// Panics if `text` is not a rule.
    pub fn parse(domain: Domain, text: &'static str) -> Rule {
        let (before, rest) = text.split_once(" => ").expect("a rule has an arrow");
        let (after, conditions) = rest.split_once(" if ").unwrap_or((rest, ""));
        Rule {
            text,
            domain,
            before: Pattern::parse(before),
            after: Pattern::parse(after),
            conditions: conditions
                .split_terminator(" && ")
                .map(Pattern::parse)
                .collect(),
        }
    }
}

/// A rule with its operands in one order, and the operations that they must be.
struct Entry {
    operands: [Head; 3],
    rule: Rule,
}

/// The rules for each operation.
static BY_HEAD: LazyLock<Vec<Vec<Entry>>> = LazyLock::new(|| {
    let mut entries: Vec<Vec<Entry>> = (0..HEADS).map(|_| Vec::new()).collect();
    for rule in Rule::all() {
        let orders = match rule.domain {
            Domain::Floats => vec![rule.before.clone()],
            _ => rule.before.commuted(),
        };
        for before in orders {
            let (head, operands) = (before.head(), before.operand_heads());
            entries[head.index()].push(Entry {
                operands,
                rule: Rule {
                    before,
                    ..rule.clone()
                },
            });
        }
    }
    entries
});

impl Simplifier<'_> {
    pub(super) fn apply_rules(&mut self, node: Expr) -> Option<Expr> {
        let entries = BY_HEAD[Head::of(node).index()].as_slice();
        if entries.is_empty() {
            return None;
        }
        let operands = Head::of_operands(node);
        for Entry {
            operands: wanted,
            rule,
        } in entries
        {
            if !(wanted[0].admits(operands[0])
                && wanted[1].admits(operands[1])
                && wanted[2].admits(operands[2]))
            {
                continue;
            }
            let mut bindings = Bindings::default();
            if rule.before.matches(node, &mut bindings)
                && rule.domain.contains(bindings.scalar())
                && rule
                    .conditions
                    .iter()
                    .all(|condition| self.simplify(condition.build(&bindings)).is_true())
            {
                return Some(rule.after.build(&bindings).broadcast(node.lanes()));
            }
        }
        None
    }
}
