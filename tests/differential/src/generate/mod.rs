//! Draws a case from a seed, by expanding the rules in `grammar/`. Its README explains them.

mod builtins;
mod expand;
mod grammar;
mod scope;
mod template;
mod term;

pub use grammar::GRAMMAR;

use crate::case::Case;
use expand::Generator;
use fastrand::Rng;
use grammar::{Family, Rule};
use term::Term;

/// Roughly how many rules make a body, not counting leaves.
const FUEL: std::ops::Range<u32> = 4..20;

/// How many families a body draws from, beside the basics. With one, a failure is easy to place.
/// With several, features meet.
const FAMILY_COUNTS: [usize; 8] = [1, 1, 2, 2, 3, 3, 4, 8];

/// The families that bodies are drawn from.
#[derive(Clone, Debug, clap::Args)]
pub struct Selection {
    /// Draws only these families, or the families of these kinds. `families` lists them.
    #[arg(long, value_delimiter = ',', value_parser = known_name)]
    only: Vec<String>,
    /// Leaves out these families or kinds.
    #[arg(long, value_delimiter = ',', value_parser = known_name)]
    without: Vec<String>,
}

fn known_name(name: &str) -> Result<String, &'static str> {
    let is_known = GRAMMAR
        .families
        .iter()
        .any(|family| family.name == name || family.kind == Some(name));
    is_known
        .then(|| name.to_owned())
        .ok_or("there is no such family or kind")
}

impl Selection {
    fn has(&self, family: usize) -> bool {
        let family = &GRAMMAR.families[family];
        let is_in = |names: &[String]| {
            names
                .iter()
                .any(|name| name == family.name || Some(&**name) == family.kind)
        };
        (self.only.is_empty() || is_in(&self.only)) && !is_in(&self.without)
    }
}

/// Its name is the seed and the families that it uses, as in `17+closures+cfg`.
pub fn generate(seed: u64, selection: &Selection) -> Case {
    generate_with_rules(seed, selection).0
}

fn generate_with_rules(seed: u64, selection: &Selection) -> (Case, Vec<&'static Rule>) {
    let mut rng = Rng::with_seed(seed);
    let mut generator = Generator {
        enabled: choose_families(&mut rng, selection),
        second_integer: builtins::any_integer(&mut rng),
        scope: Default::default(),
        borrows: Default::default(),
        pending: Vec::new(),
        items: Vec::new(),
        used: Vec::new(),
        last_id: 0,
        rng,
    };
    for (name, ty) in [
        ("f", "f32"),
        ("g", "f32"),
        ("x", "i32"),
        ("a", "i32"),
        ("b", "i32"),
        ("c", "i32"),
    ] {
        let variable = generator.variable(name, Term::named(ty), false);
        generator.scope.declare(variable);
    }
    let fuel = generator.rng.u32(FUEL) as f32;
    let body = generator
        .fill("body", &[], fuel)
        .expect("the basics can always make a body");

    // A type is declared if it is named. No declaration names another type.
    for rule in &GRAMMAR.categories["declare"].rules {
        let name = rule.head[0].name();
        if body.contains(name) || generator.items.iter().any(|item| item.contains(name)) {
            generator.enabled[rule.family] = true;
            let declaration = generator.fill("declare", &rule.head, 0.0);
            generator.items.extend(declaration);
        }
    }
    let families = GRAMMAR.families.iter().enumerate().skip(1);
    let is_used = |family: usize| {
        generator.enabled[family] && generator.used.iter().any(|rule| rule.family == family)
    };
    let used = families.filter(|(number, _)| is_used(*number));
    let name = used.fold(seed.to_string(), |name, (_, family)| {
        name + "+" + family.name
    });
    (
        Case {
            name,
            items: generator.items.join("\n"),
            body,
            ..Case::default()
        },
        generator.used,
    )
}

/// The families in the name of a generated case.
pub fn families_of(name: &str) -> impl Iterator<Item = &'static Family> {
    GRAMMAR
        .families
        .iter()
        .filter(move |family| name.split('+').any(|part| part == family.name))
}

/// A family that aims at a kind of misreading is three times as likely as another.
fn choose_families(rng: &mut Rng, selection: &Selection) -> Vec<bool> {
    let tickets = |family: usize| {
        vec![
            family;
            if GRAMMAR.families[family].kind.is_some() {
                3
            } else {
                1
            }
        ]
    };
    let selected = (1..GRAMMAR.families.len()).filter(|&family| selection.has(family));
    let tickets: Vec<usize> = selected.flat_map(tickets).collect();
    let mut enabled = vec![false; GRAMMAR.families.len()];
    enabled[0] = true;
    for _ in 0..FAMILY_COUNTS[rng.usize(..FAMILY_COUNTS.len())] {
        enabled[*rng.choice(&tickets).unwrap_or(&0)] = true;
    }
    enabled
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A rule that can never be filled fails without a sound, and its feature goes untested.
    #[test]
    #[ignore = "it takes half a minute"]
    fn every_rule_is_drawn() {
        let selection = Selection {
            only: Vec::new(),
            without: Vec::new(),
        };
        // The heads of `type` are all that is used of its rules.
        let categories = GRAMMAR
            .categories
            .iter()
            .filter(|(name, _)| **name != "type");
        let mut unused: Vec<&Rule> = categories
            .flat_map(|(_, category)| &category.rules)
            .collect();
        for seed in 0..20_000 {
            let (_, used) = generate_with_rules(seed, &selection);
            unused.retain(|rule| !used.iter().any(|other| std::ptr::eq(*other, *rule)));
        }
        let texts: Vec<_> = unused.iter().map(|rule| &*rule.text).collect();
        assert!(
            texts.is_empty(),
            "these rules are never used:\n{}",
            texts.join("\n")
        );
    }
}
