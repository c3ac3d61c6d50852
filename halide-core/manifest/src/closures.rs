//! One order for the closures of a body, by which a hint finds its closure.

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Token};

/// What stands around a closure.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// It is inside a closure that may be a stage, or inside a schedule.
    pub is_nested: bool,
    /// It is the argument of a function such as `map`, `fold` or `from_fn`.
    pub is_callback: bool,
}

/// Visits each closure after those inside it. `visit` may replace it.
pub fn for_each_closure(body: &mut syn::Block, visit: &mut dyn FnMut(&mut Expr, Surroundings)) {
    let surroundings = Surroundings::default();
    Closures {
        visit,
        surroundings,
    }
    .visit_block_mut(body);
}

/// Visits the arguments of a macro such as `vec!` or `assert!`, and writes them back.
pub fn for_each_macro_argument(call: &mut syn::Macro, visit: &mut dyn FnMut(&mut Expr)) {
    let is_matches = call
        .path
        .segments
        .last()
        .is_some_and(|last| last.ident == "matches");
    if is_matches && let Ok(mut arguments) = call.parse_body::<MatchesArguments>() {
        visit(&mut arguments.subject);
        arguments
            .guard
            .iter_mut()
            .for_each(|(_, guard)| visit(guard));
        let MatchesArguments {
            subject,
            pattern,
            guard,
        } = arguments;
        let guard = guard.map(|(if_token, guard)| quote::quote!(#if_token #guard));
        call.tokens = quote::quote!(#subject, #pattern #guard);
    } else if let Ok(mut list) =
        call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
    {
        list.iter_mut().for_each(visit);
        call.tokens = list.into_token_stream();
    } else if let Ok(mut pair) =
        call.parse_body_with(Punctuated::<Expr, Token![;]>::parse_terminated)
    {
        pair.iter_mut().for_each(visit);
        call.tokens = pair.into_token_stream();
    }
}

/// What stands between the parentheses of `matches!`.
pub struct MatchesArguments {
    pub subject: Expr,
    pub pattern: syn::Pat,
    pub guard: Option<(Token![if], Expr)>,
}

impl syn::parse::Parse for MatchesArguments {
    fn parse(input: syn::parse::ParseStream) -> syn::Result<Self> {
        let (subject, _) = (input.parse()?, input.parse::<Token![,]>()?);
        let pattern = syn::Pat::parse_multi_with_leading_vert(input)?;
        let guard = match input.parse::<Option<Token![if]>>()? {
            Some(if_token) => Some((if_token, input.parse()?)),
            None => None,
        };
        input.parse::<Option<Token![,]>>()?;
        Ok(MatchesArguments {
            subject,
            pattern,
            guard,
        })
    }
}

struct Closures<'a> {
    visit: &'a mut dyn FnMut(&mut Expr, Surroundings),
    surroundings: Surroundings,
}

impl VisitMut for Closures<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let outer = self.surroundings;
        self.surroundings.is_callback = match expr {
            Expr::MethodCall(call) => call.method != "push" && call.method != "insert",
            Expr::Call(call) => matches!(&*call.func, Expr::Path(function)
                if function.path.segments.last().is_some_and(|last| last.ident == "from_fn")),
            _ => false,
        };
        self.surroundings.is_nested |= match expr {
            Expr::Closure(_) => !outer.is_callback,
            Expr::Block(block) => crate::find_attribute(&block.attrs, "schedule").is_some(),
            _ => false,
        };
        visit_mut::visit_expr_mut(self, expr);
        self.surroundings = outer;
        if let Expr::Closure(_) = expr {
            (self.visit)(expr, outer);
        }
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        for_each_macro_argument(call, &mut |argument| self.visit_expr_mut(argument));
    }

    /// A helper inside a body has an expansion of its own.
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
