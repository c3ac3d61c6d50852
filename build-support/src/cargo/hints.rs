//! From the front end's notes to what a macro needs to make a body into ordinary Rust.

use super::item::Function;
use halide_core::diagnostic::Span;
use halide_core::manifest::{self, Answer, ClosureHint, Edit, Findings, Hints};
use halide_core::syntax::{Check, ClosureNote, HelperFacts, Notes, Placement};

/// What is known before any pipeline is elaborated.
pub fn first_findings(function: &Function, facts: Option<&HelperFacts>) -> Findings {
    let answers = function.answers.iter().map(|condition| Answer {
        fingerprint: condition.fingerprint.clone(),
        holds: condition.truth.holds(),
    });
    let hints = facts.and_then(|facts| {
        let is_ordinary = facts.is_ordinary?;
        let hint = |note: &ClosureNote| match is_ordinary {
            true => note.needs_annotation.then(|| ClosureHint {
                element: None,
                parameters: note.parameters.clone(),
            }),
            false => Some(closure_hint(note)),
        };
        // rustc checks these where they stand, for all their generic arguments at once.
        let closures = facts
            .closures
            .as_ref()
            .filter(|_| is_ordinary || function.is_member)?;
        Some(Hints {
            generics: Vec::new(),
            closures: Vec::from_iter(
                function
                    .closures
                    .iter()
                    .map(|bar| hint(note_at(*bar, closures)?)),
            ),
        })
    });
    let mut findings = Findings {
        answers: answers.collect(),
        is_ordinary: facts.and_then(|facts| facts.is_ordinary),
        is_member: function.is_member,
        has_fixed_bounds: facts.is_some_and(|facts| facts.has_fixed_bounds),
        hints,
        ..Findings::default()
    };
    for conversion in facts.iter().flat_map(|facts| &facts.conversions) {
        add_check(function, conversion, &mut findings);
    }
    findings
}

/// Takes what the notes say of one function's types. Earlier notes win, since a body is checked at one
/// instance, and its hints must agree with each other.
pub fn record(function: &Function, notes: &Notes, findings: &mut Findings) {
    let called = notes
        .helpers
        .iter()
        .find(|helper| helper.span == function.name_span);
    if called.is_none() && function.signature.is_none() {
        return;
    }
    findings.hints.get_or_insert_with(|| Hints {
        generics: called.map_or_else(Vec::new, |helper| helper.generics.clone()),
        closures: Vec::from_iter(
            function
                .closures
                .iter()
                .map(|bar| note_at(*bar, &notes.closures).map(closure_hint)),
        ),
    });
}

/// Gives a check to the macro of `function`.
pub fn add_check(function: &Function, check: &Check, findings: &mut Findings) {
    let own = manifest::Check {
        tokens: function.tokens_of(check.at),
        code: check.code.clone(),
    };
    let before = match check.placement {
        Placement::Beside if findings.checks.iter().any(|known| known.code == own.code) => return,
        Placement::Beside => return findings.checks.push(own),
        Placement::First => Some(function.first_statement),
        // A kernel's launch has blocks that the user did not write.
        Placement::Before(anchor) => {
            let anchor = function.tokens_of(anchor).map_or(0, |tokens| tokens.first);
            Some(anchor.max(function.first_statement))
        }
        Placement::AroundStage if findings.is_ordinary == Some(true) => return,
        Placement::Around | Placement::AroundStage => {
            if own
                .tokens
                .as_ref()
                .is_none_or(|tokens| tokens.first < function.first_statement)
            {
                return;
            }
            None
        }
    };
    let is_known = |known: &Edit| {
        (known.before, &known.check.code) == (before, &own.code)
            && (before.is_some() || known.check.tokens == own.tokens)
    };
    if !findings.edits.iter().any(is_known) {
        findings.edits.push(Edit { check: own, before });
    }
}

fn note_at(bar: Span, notes: &[ClosureNote]) -> Option<&ClosureNote> {
    notes
        .iter()
        .find(|note| (note.span.file, note.span.start) == (bar.file, bar.start))
}

fn closure_hint(note: &ClosureNote) -> ClosureHint {
    // A reference that is written in a closure's parameter gets a lifetime of its own.
    let is_safe = note.needs_annotation || note.parameters.iter().all(|ty| !ty.contains('&'));
    ClosureHint {
        element: note.element.clone(),
        parameters: if is_safe && note.element.is_none() {
            note.parameters.clone()
        } else {
            Vec::new()
        },
    }
}
