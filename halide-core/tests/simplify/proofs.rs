//! Each rewrite rule is proved by z3 and tested at random, and so are the canonical forms.

use crate::evaluate::Point;
use crate::generate::{DATA, Generator};
use crate::seeds;
use crate::smt::{Claim, Verdict, judge};
use halide_core::analysis::Facts;
use halide_core::ir::{BinOp, Expr, Kind, Scalar, Var};
use halide_core::simplify::rules::{Bindings, Domain, Rule};

/// How each rule begins that z3 gives up on, and the least width at which it does. It must prove
/// them at narrower widths, and the random test covers every width.
const UNDECIDED: &[(&str, u32)] = &[
    ("div(x, c) => x >> zeros(c)", 32),
    ("mod(x, c) => x & (c - 1)", 64),
    ("x / c => x >> zeros(c)", 32),
    ("x % c => x & (c - 1)", 64),
    ("x % c == 0 => ", 64),
    ("x % c != 0 => ", 64),
    ("(x << c) << d => ", 64),
    ("(x >> c) >> d => ", 64),
    ("x * 1 => x", 64),
];

fn types(rule: &Rule) -> impl Iterator<Item = Scalar> {
    [Scalar::Bool, Scalar::Index]
        .into_iter()
        .chain(DATA)
        .filter(|&scalar| rule.domain.contains(scalar))
}

fn claim(rule: &Rule, bindings: &Bindings) -> Claim {
    Claim {
        given: Expr::all(
            rule.conditions
                .iter()
                .map(|condition| condition.build(bindings)),
        ),
        before: rule.before.build(bindings),
        after: rule.after.build(bindings),
    }
}

/// The rules and types that z3 refutes, or cannot decide though they are not listed.
fn unproved(rules: &[Rule]) -> Vec<String> {
    let is_listed = |rule: &Rule, scalar: Scalar| {
        UNDECIDED
            .iter()
            .any(|&(text, bits)| rule.text.starts_with(text) && scalar.bits() >= bits)
    };
    let all = rules
        .iter()
        .flat_map(|rule| types(rule).map(move |scalar| (rule, scalar)));
    let asked: Vec<_> = all
        .filter(|&(rule, scalar)| !is_listed(rule, scalar))
        .collect();
    let symbolic = |scalar| Bindings::with(scalar, |name, scalar| Var::fresh(name, scalar).expr());
    let claims: Vec<_> = asked
        .iter()
        .map(|&(rule, scalar)| claim(rule, &symbolic(scalar)))
        .collect();
    let failures = asked
        .iter()
        .zip(judge(&claims))
        .filter(|(_, verdict)| *verdict != Verdict::Proved);
    failures
        .map(|((rule, scalar), verdict)| format!("{verdict:?} for {scalar}: {}", rule.text))
        .collect()
}

#[test]
#[ignore = "needs z3; CI runs it with --ignored"]
fn every_rule_is_proved() {
    let rules: Vec<_> = Rule::all().collect();
    for (text, bits) in UNDECIDED {
        assert!(
            rules.iter().any(|rule| rule.text.starts_with(text)),
            "`{text}` is no longer a rule"
        );
        println!("tested only at random from {bits} bits up: {text}");
    }
    let unproved = unproved(&rules);
    assert!(unproved.is_empty(), "{}", unproved.join("\n"));
}

#[test]
#[ignore = "needs z3; CI runs it with --ignored"]
fn a_false_rule_fails_the_proofs() {
    let false_rules = [
        (Domain::Index, "div(x, 2) * 2 => x", "index"),
        (Domain::Signed, "x / 2 => x >> 1", "i32"),
        (Domain::Integers, "x < x + 1 => true", "u64"),
        (Domain::Floats, "x + 0 => x", "f32"),
        (Domain::Floats, "min(x, y) => min(y, x)", "f64"),
    ];
    for (domain, text, scalar) in false_rules {
        let unproved = unproved(&[Rule::parse(domain, text)]);
        assert!(
            unproved.contains(&format!("Refuted for {scalar}: {text}")),
            "{text}: {unproved:?}"
        );
    }
}

#[test]
fn every_rule_holds_at_random() {
    for rule in Rule::all() {
        for scalar in types(&rule) {
            let mut random = Generator::new(0, Vec::new());
            let mut applied = 0;
            // Some conditions are rarely met.
            for _ in seeds(5000) {
                let Claim {
                    given,
                    before,
                    after,
                } = claim(
                    &rule,
                    &Bindings::with(scalar, |_, scalar| random.constant(scalar)),
                );
                let mut point = Point::default();
                if point.holds(given) {
                    assert!(
                        point.agrees(before, after),
                        "{}: {before} is not {after}",
                        rule.text
                    );
                    applied += 1;
                }
                if applied == seeds(30).end {
                    break;
                }
            }
            assert!(applied > 0, "{} never applied to {scalar}", rule.text);
        }
    }
}

/// Unlike the points of a grid, this covers every value of the variables.
#[test]
#[ignore = "needs z3; CI runs it with --ignored"]
fn simplified_coordinates_are_proved_equal() {
    let is_nonlinear = |expr: Expr| {
        use BinOp::*;
        expr.contains(&mut |node| matches!(node.kind(), Kind::Binary(Mul | Div | Rem | DivEuclid | RemEuclid, _, b) if !b.is_constant()))
    };
    let vars = ["x", "y", "z"].map(Var::index);
    let mut claims = Vec::new();
    for seed in seeds(400) {
        let mut random = Generator::new(seed, vars.to_vec());
        let given = random.condition(1, 1) & random.condition(0, 1);
        let before = if seed % 3 == 0 {
            random.condition(2, 1)
        } else {
            random.coordinate(3, 1)
        };
        let mut facts = Facts::default();
        facts.assume(given);
        let after = facts.simplify(before);
        if after != before && !is_nonlinear(given) && !is_nonlinear(before) {
            claims.push(Claim {
                given,
                before,
                after,
            });
        }
    }
    let verdicts = judge(&claims);
    for (
        Claim {
            given,
            before,
            after,
        },
        verdict,
    ) in claims.iter().zip(&verdicts)
    {
        assert_ne!(
            *verdict,
            Verdict::Refuted,
            "given {given}, {before} is not {after}"
        );
    }
    let proved = verdicts
        .iter()
        .filter(|verdict| **verdict == Verdict::Proved)
        .count();
    assert!(proved > 150, "only {proved} were proved");
}
