//! Makes schedules into ordinary Rust: loops get declarations, and stages become `AnyStage`s.
//!
//! rustc checks a pipeline's body, though it never runs it. A schedule would fail that check, since
//! it names loops that nothing declares. So `#[schedule] { blur.vectorize(x, 8); }` becomes, in
//! short:
//!
//! ```text
//! let _ = {
//!     let blur = Entering(blur).__enter();    // a stage turns into an `AnyStage`
//!     let x = never_run::<Loop>();
//!     blur.vectorize({ let x = never_run::<Loop>(); x }, 8);
//! };
//! ```
//!
//! The inner `let` makes the argument a loop even if the algorithm has a variable `x` of its own.

use halide_manifest::find_attribute;
use halide_manifest::for_each_macro_argument;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use std::ops::Range;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Pat, parse_quote};

/// Rewrites each schedule in a body, and removes the attributes that only the front end knows. All
/// of the body is a schedule if the signature names `AnyStage` or `Loop`.
pub fn rewrite(signature: &syn::Signature, body: &mut Block, runtime: &TokenStream) {
    let mut rewriter = Rewriter {
        runtime,
        locals: Vec::new(),
        schedule: None,
    };
    Bindings(&mut rewriter.locals).visit_signature(signature);
    let types = signature.to_token_stream().to_string();
    let mut words = types.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    if words.any(|word| word == "AnyStage" || word == "Loop") {
        rewriter.schedule_block(body);
    } else {
        rewriter.visit_block_mut(body);
    }
}

/// The places of a directive's arguments that are loops or arrays of loops.
fn loop_arguments(directive: &str) -> Range<usize> {
    match directive {
        "split" | "split_per_thread" | "tile" | "fuse" | "gpu_tile" => 0..3,
        "rename" | "rfactor" => 0..2,
        "compute_at" | "compute_with" | "store_at" | "hoist_storage" | "prefetch" => 1..2,
        "as_update" => 1..2,
        "reorder" | "parallel" | "vectorize" | "unroll" | "vectorize_all" | "unroll_all"
        | "partition" | "fold_storage" | "reorder_storage" | "align_storage" | "dims" | "bound"
        | "align_bounds" | "gpu_blocks" | "gpu_threads" | "gpu_lanes" => 0..1,
        _ => 0..0,
    }
}

fn takes_arrays(directive: &str) -> bool {
    [
        "tile",
        "gpu_tile",
        "reorder",
        "reorder_storage",
        "dims",
        "gpu_blocks",
        "gpu_threads",
    ]
    .contains(&directive)
}

struct Rewriter<'a> {
    runtime: &'a TokenStream,
    /// The variables in scope, outermost first.
    locals: Vec<Ident>,
    /// The schedule that is being visited, if any.
    schedule: Option<Schedule>,
}

#[derive(Default)]
struct Schedule {
    /// How many of the locals belong to the algorithm.
    outer_locals: usize,
    /// The algorithm's variables that the schedule uses. Each has the span of its declaration, so
    /// that an editor goes there.
    entering: Vec<Ident>,
    /// The names that nothing declares: loops, and `target`.
    free: Vec<Ident>,
}

impl Rewriter<'_> {
    fn schedule_block(&mut self, block: &mut Block) {
        let outer_locals = self.locals.len();
        let outer = self.schedule.replace(Schedule {
            outer_locals,
            ..Schedule::default()
        });
        self.visit_block_mut(block);
        let Schedule { entering, free, .. } =
            std::mem::replace(&mut self.schedule, outer).unwrap_or_default();
        let runtime = self.runtime;
        let values = free
            .iter()
            .map(|name| self.value_of(if name == "target" { "Target" } else { "Loop" }));
        let statements = &block.stmts;
        let declared: Block = parse_quote!({
            use #runtime::language::expansion::Unchanged as _;
            #(let #entering = #runtime::language::expansion::Entering(#entering).__enter();)*
            #(let #free = #values;)*
            #(#statements)*
        });
        block.stmts = declared.stmts;
    }

    fn value_of(&self, ty: &str) -> TokenStream {
        let (runtime, ty) = (self.runtime, Ident::new(ty, Span::call_site()));
        quote!(#runtime::language::expansion::never_run::<#runtime::language::#ty>())
    }

    /// Gives a bare name a type of its own, whatever variable has the same name.
    fn retype_name(&self, expr: &mut Expr, ty: &str) {
        if let Some(name) = bare_name(expr) {
            let value = self.value_of(ty);
            *expr = parse_quote!(({ let #name = #value; #name }));
        }
    }

    /// Notes a name that the current schedule uses, if it needs a declaration there.
    fn name(&mut self, name: &Ident, may_be_loop: bool) {
        let Some(schedule) = &mut self.schedule else {
            return;
        };
        let is_lowercase = !name.to_string().starts_with(char::is_uppercase);
        let (list, name) = match self.locals.iter().rposition(|local| local == name) {
            Some(place) if place < schedule.outer_locals => {
                (&mut schedule.entering, &self.locals[place])
            }
            None if name == "target" || may_be_loop && is_lowercase => (&mut schedule.free, name),
            _ => return,
        };
        if !list.contains(name) {
            list.push(name.clone());
        }
    }

    /// A struct keeps its type in a schedule, so its stages turn into `AnyStage`s as they are taken out.
    fn enter(&self, expr: &mut Expr) {
        let runtime = self.runtime;
        *expr = parse_quote!(#runtime::language::expansion::Entering(#expr).__enter());
    }

    /// A callee, a receiver or what has a field, which is never a loop.
    fn operator(&mut self, expr: &mut Expr) {
        match bare_name(expr).filter(|name| *name != "self") {
            Some(name) => self.name(name, false),
            None => self.visit_expr_mut(expr),
        }
    }

    fn method_call(&mut self, call: &mut syn::ExprMethodCall) {
        self.visit_attributes_mut(&mut call.attrs);
        self.operator(&mut call.receiver);
        let method = call.method.to_string();
        for (place, argument) in call.args.iter_mut().enumerate() {
            let local = bare_name(argument)
                .filter(|name| self.locals.contains(name))
                .cloned();
            if method == "inner" {
                self.retype_name(argument, "Name");
                continue;
            }
            self.visit_expr_mut(argument);
            if let (Some(function), "map") = (local, method.as_str()) {
                // A stage can be called, but has no `Fn` trait.
                let value = Ident::new("value", Span::mixed_site());
                *argument = parse_quote!(|#value| #function(#value));
            } else if self.schedule.is_some() && loop_arguments(&method).contains(&place) {
                match argument {
                    Expr::Array(array) => array
                        .elems
                        .iter_mut()
                        .for_each(|name| self.retype_name(name, "Loop")),
                    name if !takes_arrays(&method) => self.retype_name(name, "Loop"),
                    _ => {}
                }
            }
        }
    }

    fn bind(&mut self, pattern: &Pat) {
        Bindings(&mut self.locals).visit_pat(pattern);
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.locals.len();
        visit(self);
        self.locals.truncate(outer);
    }
}

impl VisitMut for Rewriter<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Block(block) if find_attribute(&block.attrs, "schedule").is_some() => {
                self.schedule_block(&mut block.block);
                let block = &block.block;
                *expr = parse_quote!({ let _ = #block; });
            }
            Expr::Field(field) if self.schedule.is_some() => {
                self.operator(&mut field.base);
                self.enter(expr);
            }
            Expr::Path(path) if self.schedule.is_some() && path.path.is_ident("self") => {
                self.enter(expr)
            }
            Expr::Assign(syn::ExprAssign { left, right, .. })
            | Expr::Binary(syn::ExprBinary { left, right, .. })
                if matches!(**left, Expr::Field(_)) =>
            {
                // It may be assigned to, and so stays a place.
                visit_mut::visit_expr_mut(self, left);
                self.visit_expr_mut(right);
            }
            Expr::Path(_) => bare_name(expr)
                .into_iter()
                .for_each(|name| self.name(name, true)),
            Expr::Call(call) => {
                self.operator(&mut call.func);
                call.args
                    .iter_mut()
                    .for_each(|argument| self.visit_expr_mut(argument));
            }
            Expr::MethodCall(call) => {
                let asks_target = bare_name(&call.receiver).is_some_and(|name| name == "target")
                    && ["lanes", "arch", "has"]
                        .iter()
                        .any(|method| call.method == method);
                self.method_call(call);
                if asks_target {
                    self.retype_name(&mut call.receiver, "Target");
                    if call.method == "lanes" {
                        let runtime = self.runtime;
                        *expr = parse_quote!(#runtime::language::expansion::retype(#call, 0));
                    }
                }
            }
            Expr::Closure(closure) => self.scoped(|this| {
                closure.inputs.iter().for_each(|input| this.bind(input));
                this.visit_expr_mut(&mut closure.body);
            }),
            Expr::ForLoop(nest) => self.scoped(|this| {
                this.visit_attributes_mut(&mut nest.attrs);
                this.visit_expr_mut(&mut nest.expr);
                this.bind(&nest.pat);
                this.visit_block_mut(&mut nest.body);
            }),
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.bind(&test.pat);
            }
            Expr::If(_) | Expr::While(_) => {
                self.scoped(|this| visit_mut::visit_expr_mut(this, expr))
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| visit_mut::visit_block_mut(this, block));
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        visit_mut::visit_local_mut(self, local);
        self.bind(&local.pat);
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            this.bind(&arm.pat);
            visit_mut::visit_arm_mut(this, arm);
        });
    }

    fn visit_attributes_mut(&mut self, attributes: &mut Vec<syn::Attribute>) {
        attributes.retain(|attribute| {
            !["reassociate", "schedule"]
                .iter()
                .any(|name| attribute.path().is_ident(name))
        });
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        for_each_macro_argument(call, &mut |argument| self.visit_expr_mut(argument));
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}

/// Collects the variables that a pattern binds.
struct Bindings<'a>(&'a mut Vec<Ident>);

impl Visit<'_> for Bindings<'_> {
    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.0.push(pattern.ident.clone());
        syn::visit::visit_pat_ident(self, pattern);
    }
}

fn bare_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}
