//! From the front end's notes to what a macro needs to make a body into ordinary Rust.

use super::constants;
use super::item::Function;
use halide_core::diagnostic::Span;
use halide_core::manifest::{ClosureHint, ConstantCheck, Findings, Hints};
use halide_core::syntax::Notes;

/// Takes what the notes say of one function. Earlier notes win, since a body is checked at one
/// instance, and its hints must agree with each other.
pub fn record(function: &Function, notes: &Notes, findings: &mut Findings) {
    let called = notes
        .helpers
        .iter()
        .find(|helper| helper.span == function.name_span);
    if called.is_none() && function.signature.is_none() {
        return;
    }
    let generics = called.map_or_else(Vec::new, |helper| helper.generics.clone());
    findings.hints.get_or_insert_with(|| {
        let closures = function
            .closures
            .iter()
            .map(|bar| closure_hint(*bar, notes))
            .collect();
        Hints { generics, closures }
    });
    for constant in &notes.constants {
        let tokens = function.tokens_of(constant.span);
        let path = constant.path.replace(' ', "");
        let is_new = !findings.constants.iter().any(|known| known.path == path);
        if tokens.is_some()
            && is_new
            && function.is_outer_path(&path)
            && let Ok(value) = syn::parse_str(&constant.value)
        {
            let check = ConstantCheck {
                tokens,
                path,
                ..ConstantCheck::default()
            };
            constants::add_checks(&value, check, &mut findings.constants);
        }
    }
}

fn closure_hint(bar: Span, notes: &Notes) -> Option<ClosureHint> {
    let is_here = |span: &Span| (span.file, span.start) == (bar.file, bar.start);
    if let Some(stage) = notes.stages.iter().find(|stage| is_here(&stage.span)) {
        return Some(ClosureHint {
            element: Some(stage.element.clone()),
            parameters: Vec::new(),
        });
    }
    let function = notes
        .functions
        .iter()
        .find(|function| is_here(&function.span))?;
    Some(ClosureHint {
        element: None,
        parameters: function.parameters.clone(),
    })
}
