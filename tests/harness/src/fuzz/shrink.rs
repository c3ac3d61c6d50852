//! Makes a failing case small, by edits to its text that keep the failure.
//!
//! The edits know Rust's syntax and nothing of types: the front end refuses those that are wrong.

use super::{Case, Fault, Report, Worker};
use crate::Setup;
use std::io;
use std::ops::Range;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

/// Past this many runs, the case is as small as it gets.
const MOST_RUNS: usize = 1500;

/// A smaller case that fails in the same way, and its fault.
pub fn shrink(worker: &mut Worker, case: &Case, fault: &Fault) -> io::Result<(Case, Fault)> {
    let (mut best, mut runs) = ((case.clone(), fault.clone()), 0);
    let mut improved = true;
    while std::mem::take(&mut improved) {
        let mut next = 0;
        while let (Some(candidate), true) =
            (candidates(&best.0).into_iter().nth(next), runs < MOST_RUNS)
        {
            runs += 1;
            match worker.run(&candidate, fault.is_native())? {
                Report {
                    case,
                    fault: Some(found),
                    ..
                } if found.signature() == fault.signature() => {
                    (best, improved) = ((case, found), true);
                }
                _ => next += 1,
            }
        }
    }
    Ok(best)
}

/// Every case that is one step simpler, the boldest steps first.
fn candidates(case: &Case) -> Vec<Case> {
    let setups: Vec<Vec<Setup>> = match &case.setups[..] {
        [only] => simpler_setups(only)
            .into_iter()
            .map(|setup| vec![setup])
            .collect(),
        all => {
            let without = |at: usize| [&all[..at], &all[at + 1..]].concat();
            all.iter()
                .map(|setup| vec![setup.clone()])
                .chain((0..all.len()).map(without))
                .collect()
        }
    };
    let mut edits = Edits {
        source: &case.source,
        deletions: Vec::new(),
        replacements: Vec::new(),
        stages: Vec::new(),
    };
    if let Ok(file) = syn::parse_file(&case.source) {
        edits.visit_file(&file);
    }
    let edited = |(range, text): (Range<usize>, String)| {
        let mut case = case.clone();
        case.source.replace_range(range, &text);
        case
    };
    let deletions = edits
        .deletions
        .into_iter()
        .rev()
        .map(|range| (range, String::new()));
    let with_setups = setups.into_iter().map(|setups| Case {
        setups,
        ..case.clone()
    });
    with_setups
        .chain(deletions.chain(edits.replacements).map(edited))
        .collect()
}

fn simpler_setups(setup: &Setup) -> Vec<Setup> {
    let mut all = vec![
        Setup {
            strided: false,
            interleaved: false,
            ..setup.clone()
        },
        Setup {
            starved: false,
            ..setup.clone()
        },
        Setup {
            tile: None,
            ..setup.clone()
        },
    ];
    let lists: [fn(&mut Setup) -> &mut Vec<crate::Region>; 2] =
        [|setup| &mut setup.outputs, |setup| &mut setup.inputs];
    for list in lists {
        let regions = list(&mut setup.clone()).clone();
        let mut add = |change: &dyn Fn(&mut Vec<crate::Region>)| {
            let mut setup = setup.clone();
            change(list(&mut setup));
            all.push(setup);
        };
        add(&|regions| regions.truncate(1));
        for (number, region) in regions.iter().enumerate() {
            for (dim, &(min, extent)) in region.iter().enumerate() {
                for side in [(0, extent), (min, extent.min(1)), (min, (extent + 1) / 2)] {
                    add(&|regions| regions[number][dim] = side);
                }
            }
        }
    }
    all.retain(|simpler| simpler != setup);
    all.dedup();
    all
}

struct Edits<'a> {
    source: &'a str,
    deletions: Vec<Range<usize>>,
    replacements: Vec<(Range<usize>, String)>,
    /// The names that have been declared so far, any of which may be an input or a stage.
    stages: Vec<String>,
}

impl Edits<'_> {
    fn replace(&mut self, old: &impl Spanned, new: &impl Spanned) {
        let text = self.source[new.span().byte_range()].to_owned();
        self.replacements.push((old.span().byte_range(), text));
    }

    fn replace_by_block(&mut self, old: &syn::Expr, block: &syn::Block) {
        if let (Some(first), Some(last)) = (block.stmts.first(), block.stmts.last()) {
            let text = &self.source[first.span().byte_range().start..last.span().byte_range().end];
            self.replacements
                .push((old.span().byte_range(), text.to_owned()));
        }
    }
}

impl<'ast> Visit<'ast> for Edits<'_> {
    fn visit_item_const(&mut self, item: &'ast syn::ItemConst) {
        self.deletions.push(item.span().byte_range());
    }

    fn visit_fn_arg(&mut self, parameter: &'ast syn::FnArg) {
        let Range { start, end } = parameter.span().byte_range();
        let comma = if self.source[end..].starts_with(", ") {
            ", ".len()
        } else {
            0
        };
        self.deletions.push(start..end + comma);
        if let syn::FnArg::Typed(typed) = parameter
            && self.source[typed.ty.span().byte_range()].starts_with("In<")
        {
            self.stages
                .push(self.source[typed.pat.span().byte_range()].to_owned());
        }
    }

    fn visit_stmt(&mut self, stmt: &'ast syn::Stmt) {
        self.deletions.push(stmt.span().byte_range());
        visit::visit_stmt(self, stmt);
        if let syn::Stmt::Local(syn::Local {
            pat: syn::Pat::Ident(name),
            ..
        }) = stmt
        {
            self.stages.push(name.ident.to_string());
        }
    }

    fn visit_expr(&mut self, expr: &'ast syn::Expr) {
        use syn::Expr::*;
        match expr {
            Binary(binary) => {
                self.replace(expr, &binary.left);
                self.replace(expr, &binary.right);
            }
            Paren(inner) => self.replace(expr, &inner.expr),
            Cast(cast) => self.replace(expr, &cast.expr),
            Unary(unary) => self.replace(expr, &unary.expr),
            MethodCall(call) => {
                self.replace(expr, &call.receiver);
                if let Some(Closure(closure)) = call.args.last() {
                    self.replace(expr, &closure.body);
                }
            }
            If(choice) => {
                self.replace_by_block(expr, &choice.then_branch);
                if let Some((_, otherwise)) = &choice.else_branch {
                    self.replace(expr, otherwise);
                }
            }
            Match(choice) => choice
                .arms
                .iter()
                .for_each(|arm| self.replace(expr, &arm.body)),
            Block(block) if block.attrs.is_empty() => self.replace_by_block(expr, &block.block),
            ForLoop(nest) => self.replace_by_block(expr, &nest.body),
            _ => {}
        }
        if let Call(_) | Index(_) | Paren(_) | MethodCall(_) | Field(_) = expr {
            self.replacements
                .push((expr.span().byte_range(), "1".to_owned()));
        }
        if let Call(call) = expr {
            // Reading an earlier stage may leave this one unused.
            let range = call.func.span().byte_range();
            let own = self
                .stages
                .iter()
                .position(|name| *name == self.source[range.clone()]);
            let earlier = self.stages[..own.unwrap_or(0)].iter();
            self.replacements
                .extend(earlier.map(|name| (range.clone(), name.clone())));
        }
        visit::visit_expr(self, expr);
    }
}
