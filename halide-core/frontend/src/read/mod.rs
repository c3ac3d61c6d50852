//! From the parser's tree to ours. What the language lacks is refused here.

mod expressions;
mod foreign;
mod macros;
mod patterns;
mod structs;

use super::ast::{
    Function, Generic, Node, Parameter, Path, ScheduleBlock, Statement, Syntax, Type, TypeForm,
    Word,
};
use super::index::{Index, ModuleId, word};
use super::source_key::Paths;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::limits;
use halide_manifest::refuse;
use halide_manifest::signature::{find_attribute, schedule_name};
use halide_manifest::span::{convert, span_of, syn_error};
use std::sync::Arc;

pub struct Reader<'a> {
    pub(super) index: &'a mut Index,
    scope: ModuleId,
    file: u32,
    depth: usize,
    /// How many `break`s, `continue`s and `return`s have been read.
    jumps: usize,
    /// How many scopes the index had before this item.
    earlier_scopes: usize,
    pub(super) paths: Paths,
}

impl<'a> Reader<'a> {
    pub fn new(index: &'a mut Index, scope: ModuleId, file: u32) -> Self {
        Reader {
            earlier_scopes: index.scope_count(),
            paths: Paths::new(),
            index,
            scope,
            file,
            depth: 0,
            jumps: 0,
        }
    }

    pub fn constant(&mut self, ty: &syn::Type, value: &syn::Expr) -> Result<(Type, Node)> {
        Ok((self.ty(ty)?, self.expr(value)?))
    }

    pub fn alias(&mut self, item: &syn::ItemType) -> Result<(Vec<Generic>, Type)> {
        Ok((self.generics(&item.generics)?, self.ty(&item.ty)?))
    }

    pub fn function(&mut self, item: &syn::ItemFn, is_pipeline: bool) -> Result<Function> {
        let span = self.at(item.sig.ident.span());
        let parameters = item.sig.inputs.iter().map(|input| self.parameter(input));
        Ok(Function {
            name: word(&item.sig.ident),
            span,
            parameters: parameters.collect::<Result<_>>()?,
            generics: self.generics(&item.sig.generics)?,
            result: self.result_type(&item.sig.output, span)?,
            body: self.statements(&item.block, is_pipeline)?,
        })
    }

    fn parameter(&mut self, input: &syn::FnArg) -> Result<Parameter> {
        let syn::FnArg::Typed(typed) = input else {
            refuse!(
                self.span(input),
                "a helper is a free function: remove `self`"
            );
        };
        let mut argument = |name| {
            let Some(attribute) = find_attribute(&typed.attrs, name) else {
                return Ok(None);
            };
            let value = attribute
                .parse_args()
                .map_err(|error| syn_error(self.file, &error))?;
            self.expr(&value).map(Some)
        };
        Ok(Parameter {
            range: argument("range")?,
            multiple_of: argument("multiple_of")?,
            default: argument("default")?,
            pattern: self.pattern(&typed.pat)?,
            ty: self.ty(&typed.ty)?,
        })
    }

    fn generics(&mut self, generics: &syn::Generics) -> Result<Vec<Generic>> {
        let mut read = Vec::new();
        for parameter in &generics.params {
            match parameter {
                syn::GenericParam::Lifetime(_) => {}
                syn::GenericParam::Const(parameter) => {
                    let constant = Some(self.ty(&parameter.ty)?);
                    read.push(Generic {
                        name: word(&parameter.ident),
                        constant,
                        bound: None,
                    });
                }
                syn::GenericParam::Type(parameter) => {
                    let mut bounds = Vec::from_iter(&parameter.bounds);
                    for predicate in generics
                        .where_clause
                        .iter()
                        .flat_map(|clause| &clause.predicates)
                    {
                        if let syn::WherePredicate::Type(predicate) = predicate
                            && let syn::Type::Path(bounded) = &predicate.bounded_ty
                            && bounded.path.is_ident(&parameter.ident)
                        {
                            bounds.extend(&predicate.bounds);
                        }
                    }
                    let bound = self.bound(bounds)?;
                    read.push(Generic {
                        name: word(&parameter.ident),
                        constant: None,
                        bound,
                    });
                }
            }
        }
        Ok(read)
    }

    fn result_type(&mut self, result: &syn::ReturnType, span: Span) -> Result<Type> {
        match result {
            syn::ReturnType::Type(_, ty) => self.ty(ty),
            syn::ReturnType::Default => Ok(Type {
                span,
                form: TypeForm::Tuple(Vec::new()),
            }),
        }
    }

    fn block(&mut self, block: &syn::Block) -> Result<Node> {
        self.statements(block, false)
    }

    fn statements(&mut self, block: &syn::Block, allows_schedules: bool) -> Result<Node> {
        let outer = self.scope;
        for statement in &block.stmts {
            if let syn::Stmt::Item(item) = statement {
                if self.scope == outer {
                    self.scope = self.index.add_block(outer);
                }
                self.index
                    .add_items(self.scope, self.file, std::slice::from_ref(item));
            }
        }
        let (mut statements, mut tail) = (Vec::new(), None);
        for statement in &block.stmts {
            let (node, ends) = match statement {
                syn::Stmt::Item(_) => continue,
                syn::Stmt::Local(local) => {
                    statements.extend(tail.take().map(Statement::Run));
                    statements.push(self.local(local)?);
                    continue;
                }
                syn::Stmt::Expr(syn::Expr::Block(block), _)
                    if allows_schedules && find_attribute(&block.attrs, "schedule").is_some() =>
                {
                    let name = schedule_name(self.file, &block.attrs)?.flatten();
                    statements.extend(tail.take().map(Statement::Run));
                    statements.push(Statement::Schedule(Arc::new(ScheduleBlock {
                        name: name.map(|name| name.to_string()),
                        span: self.span(&find_attribute(&block.attrs, "schedule")),
                        body: self.block(&block.block)?,
                    })));
                    continue;
                }
                syn::Stmt::Expr(expr, semicolon) => (self.expr(expr)?, semicolon.is_some()),
                syn::Stmt::Macro(call) => {
                    self.attributes(&call.attrs)?;
                    (self.macro_call(&call.mac)?, call.semi_token.is_some())
                }
            };
            statements.extend(tail.replace(node).map(Statement::Run));
            statements.extend(tail.take_if(|_| ends).map(Statement::Run));
        }
        self.scope = outer;
        let span = self.at(block.brace_token.span.join());
        Ok(self.node(span, Syntax::Block(statements, tail.map(Box::new))))
    }

    fn local(&mut self, local: &syn::Local) -> Result<Statement> {
        self.attributes(&local.attrs)?;
        let value = match &local.init {
            Some(syn::LocalInit {
                diverge: Some((keyword, _)),
                ..
            }) => {
                refuse!(
                    self.span(keyword),
                    "a pipeline has no `let … else`: use `match` or `if let`"
                )
            }
            Some(init) => Some(self.expr(&init.expr)?),
            None => None,
        };
        Ok(Statement::Let(self.pattern(&local.pat)?, value))
    }

    /// Refuses the attributes that would mean something, where they cannot.
    fn attributes(&self, attributes: &[syn::Attribute]) -> Result<()> {
        let advice = [
            (
                "schedule",
                "`#[schedule]` goes on a block that stands directly in a pipeline's body",
            ),
            (
                "reassociate",
                "`#[reassociate]` goes on an update: a `for` loop or an assignment",
            ),
            (
                "cfg",
                "a pipeline's body has no `#[cfg]`: put it on a `const`, and test that with `if`",
            ),
        ];
        for (name, message) in advice {
            if let Some(attribute) = find_attribute(attributes, name) {
                refuse!(self.span(attribute), "{message}");
            }
        }
        Ok(())
    }

    /// Runs `read` one level deeper.
    fn nested<T>(
        &mut self,
        span: impl FnOnce(&Self) -> Span,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth >= limits::NESTING {
            refuse!(
                span(self),
                "this is nested more than {} levels deep: name its parts with `let`",
                limits::NESTING
            );
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn path_here(&mut self, names: Vec<Word>, generics: Vec<Type>) -> Path {
        let scope = self.scope;
        if self.index.sources.is_some() {
            let block = (scope.0 + 1).saturating_sub(self.earlier_scopes);
            self.paths.insert((names.clone(), block), scope);
        }
        Path {
            scope,
            names,
            generics,
        }
    }

    fn next_id(&mut self) -> u32 {
        self.index.next_node += 1;
        self.index.next_node
    }

    fn node(&mut self, span: Span, syntax: Syntax) -> Node {
        Node {
            id: self.next_id(),
            span,
            syntax,
        }
    }

    fn at(&self, span: proc_macro2::Span) -> Span {
        convert(self.file, span)
    }

    /// Takes time in proportion to the tokens, so it is for leaves and errors.
    fn span(&self, tokens: &impl quote::ToTokens) -> Span {
        span_of(self.file, tokens)
    }
}
