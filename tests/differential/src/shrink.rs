//! Makes a case smaller while its verdict stays the same.
//!
//! An edit deletes a statement, an item, an arm or a link of a chain, or replaces an expression with
//! one of its parts. Most edits give invalid Rust, and rustc weeds those out, a batch at a time.

use crate::Result;
use crate::case::Case;
use crate::verdict::{Outcome, Verdict};
use std::collections::HashSet;
use std::ops::Range;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

const EDITS_PER_BATCH: usize = 48;
/// Joins the items and the body into one file.
const OPENING: &str = "\nfn shrunk_body() {\n";

struct Edit {
    bytes: Range<usize>,
    replacement: String,
}

/// `judge` gives the verdict on each case of a batch.
pub fn shrink(
    case: &Case,
    verdict: &Verdict,
    judge: impl Fn(&mut [Case]) -> Result<Vec<Verdict>>,
) -> Result<(Case, Verdict)> {
    let is_alike = |other: &Verdict| {
        other.outcome == verdict.outcome
            && (verdict.outcome == Outcome::Differs || other.message == verdict.message)
    };
    let as_case = |text: &str| {
        let (items, body) = text
            .split_once(OPENING)
            .expect("no edit touches the opening");
        let body = body
            .strip_suffix('}')
            .expect("no edit touches the closing brace");
        Case {
            items: items.to_owned(),
            body: body.to_owned(),
            answers: None,
            ..case.clone()
        }
    };
    let mut text = format!("{}{OPENING}{}}}", case.items, case.body);
    let mut best = verdict.clone();
    // An edit that failed may work once others have been made, so all are tried again at the end.
    let (mut failed, mut has_shrunk) = (HashSet::new(), false);
    loop {
        let key = |edit: &Edit| {
            (
                text[edit.bytes.clone()].to_owned(),
                edit.replacement.clone(),
                text[edit.bytes.end..].chars().take(12).collect::<String>(),
            )
        };
        let mut edits = edits_of(&text)?;
        edits.retain(|edit| !failed.contains(&key(edit)));
        edits.truncate(EDITS_PER_BATCH);
        if edits.is_empty() {
            if !std::mem::take(&mut has_shrunk) {
                return Ok((as_case(&text), best));
            }
            failed.clear();
            continue;
        }
        let mut batch: Vec<_> = edits
            .iter()
            .map(|edit| as_case(&apply(&text, &[edit])))
            .collect();
        let mut working: Vec<&Edit> = Vec::new();
        for (edit, verdict) in edits.iter().zip(judge(&mut batch)?) {
            let overlaps = |other: &&Edit| {
                other.bytes.start < edit.bytes.end && edit.bytes.start < other.bytes.end
            };
            if !is_alike(&verdict) {
                failed.insert(key(edit));
            } else if !working.iter().any(overlaps) {
                working.push(edit);
            }
        }
        // Edits that work alone usually work together. As many as do are made.
        let texts: Vec<_> = (1..=working.len())
            .map(|count| apply(&text, &working[..count]))
            .collect();
        let verdicts = judge(&mut texts.iter().map(|text| as_case(text)).collect::<Vec<_>>())?;
        if let Some(smaller) = texts
            .into_iter()
            .zip(verdicts)
            .rfind(|(_, verdict)| is_alike(verdict))
        {
            (text, best) = smaller;
            has_shrunk = true;
        } else {
            failed.extend(edits.iter().map(key));
        }
    }
}

/// The edits must not overlap.
fn apply(text: &str, edits: &[&Edit]) -> String {
    let mut edits = edits.to_vec();
    edits.sort_by_key(|edit| std::cmp::Reverse(edit.bytes.start));
    let mut text = text.to_owned();
    for edit in edits {
        text.replace_range(edit.bytes.clone(), &edit.replacement);
    }
    text
}

/// Those that remove the most come first.
fn edits_of(text: &str) -> Result<Vec<Edit>> {
    let file = syn::parse_file(text).map_err(|error| error.to_string())?;
    let mut finder = Finder {
        text,
        edits: Vec::new(),
        operands: Vec::new(),
    };
    let Some((syn::Item::Fn(body), items)) = file.items.split_last() else {
        return Err("the body is not a block".into());
    };
    items.iter().for_each(|item| finder.visit_item(item));
    finder.visit_block(&body.block);
    let mut edits = finder.edits;
    edits.retain(|edit| edit.replacement.len() < edit.bytes.len());
    edits.sort_by_key(|edit| std::cmp::Reverse(edit.bytes.len() - edit.replacement.len()));
    Ok(edits)
}

struct Finder<'a> {
    text: &'a str,
    edits: Vec<Edit>,
    /// The outermost expressions that have been visited inside the present one.
    operands: Vec<Range<usize>>,
}

fn bytes(node: &impl Spanned) -> Range<usize> {
    node.span().byte_range()
}

impl Finder<'_> {
    fn replace(&mut self, bytes: Range<usize>, replacement: &str) {
        self.edits.push(Edit {
            bytes,
            replacement: replacement.to_owned(),
        });
    }

    fn delete(&mut self, node: &impl Spanned) {
        let mut bytes = bytes(node);
        bytes.end += usize::from(self.text[bytes.end..].starts_with(' '));
        self.replace(bytes, "");
    }

    fn replace_with_contents(&mut self, whole: Range<usize>, block: &syn::Block) {
        let inside = block.brace_token.span.join().byte_range();
        self.replace(whole, self.text[inside.start + 1..inside.end - 1].trim());
    }
}

impl Visit<'_> for Finder<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        self.delete(item);
        visit::visit_item(self, item);
    }

    fn visit_impl_item(&mut self, item: &syn::ImplItem) {
        self.delete(item);
        visit::visit_impl_item(self, item);
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.delete(arm);
        visit::visit_arm(self, arm);
    }

    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        // Without it, the case would be refused for another reason.
        if !attribute.path().is_ident("helper") {
            self.delete(attribute);
        }
    }

    fn visit_stmt(&mut self, stmt: &syn::Stmt) {
        if !matches!(stmt, syn::Stmt::Item(_)) {
            self.delete(stmt);
        }
        match stmt {
            syn::Stmt::Expr(syn::Expr::Block(inner), _) => {
                self.replace_with_contents(bytes(stmt), &inner.block)
            }
            syn::Stmt::Expr(syn::Expr::If(inner), _) => {
                self.replace_with_contents(bytes(stmt), &inner.then_branch)
            }
            syn::Stmt::Expr(syn::Expr::ForLoop(inner), _) => {
                self.replace_with_contents(bytes(stmt), &inner.body)
            }
            _ => {}
        }
        visit::visit_stmt(self, stmt);
    }

    fn visit_expr(&mut self, expr: &syn::Expr) {
        let siblings = std::mem::take(&mut self.operands);
        visit::visit_expr(self, expr);
        let whole = bytes(expr);
        for operand in std::mem::replace(&mut self.operands, siblings) {
            self.replace(whole.clone(), &self.text[operand]);
        }
        // Both are tried, since `1` fits any integer and `a` is not folded.
        if !matches!(
            expr,
            syn::Expr::Lit(_)
                | syn::Expr::Closure(_)
                | syn::Expr::Assign(_)
                | syn::Expr::ForLoop(_)
        ) {
            self.replace(whole.clone(), "a");
            self.replace(whole.clone(), "1");
        }
        self.operands.push(whole);
    }
}
