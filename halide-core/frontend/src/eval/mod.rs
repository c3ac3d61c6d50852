//! Runs a typed body at build time, on values that are expressions of the IR.

mod algebra;
mod arguments;
mod arrays;
mod boundary;
mod calls;
mod debug;
mod expressions;
mod finish;
mod foreign;
mod iterators;
mod kernel;
mod loops;
mod nest;
mod schedule;
mod stages;
mod state;
mod updates;
mod value;

pub use value::{Builtin, Value};

use super::ast::Node;
use super::index::{Index, Item, ItemId};
use super::infer::{Binding, Inference, Ty, Types};
use super::{Notes, limits};
use halide_ir::{Expr, Map, Pipeline, Set};
use halide_manifest::Reflection;
use halide_manifest::diagnostic::{Diagnostic, Result, Span};
use halide_manifest::refuse;
use std::rc::Rc;
use value::Scope;

pub struct Evaluator<'i> {
    pub index: &'i Index,
    pub notes: Notes,
    /// If the pipeline is the launch of a kernel.
    pub reflection: Option<Reflection>,
    /// The spans that have a note.
    pub noted: Set<Span>,
    pipeline: Pipeline,
    sources: stages::Sources,
    tables: arrays::Tables,
    algebra: algebra::Algebra,
    scope: Scope,
    context: Context,
    state: state::State,
    /// The update being built.
    nest: Option<updates::Nest>,
    schedules: schedule::Schedules,
    constants: Map<ItemId, (Value, Ty)>,
    bodies: Map<(ItemId, Rc<[Ty]>), Rc<Types>>,
    /// The name of the innermost helper.
    helper: Option<super::ast::Word>,
    /// The `dbg!`s that no value carries yet.
    prints: Vec<debug::Print>,
    /// The coordinates of the stage that is being defined.
    point: Vec<Expr>,
    is_unsafe: bool,
    steps: usize,
    calls: usize,
    /// How many copies of the present place unrolling makes.
    copies: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// Where stages are defined.
    Stages,
    /// In a stage, or in a loop that computes values at run time.
    Values,
    /// Among the loops and assignments of an update.
    Update,
    /// In a schedule or a constant, where every loop runs at build time.
    BuildTime,
}

pub enum Stop {
    Error(Diagnostic),
    /// Control left by `return`, `break`, `continue` or `unreachable!`.
    Left,
}

type Flow<T> = Result<T, Stop>;

impl From<Diagnostic> for Stop {
    fn from(diagnostic: Diagnostic) -> Stop {
        Stop::Error(diagnostic)
    }
}

impl Stop {
    fn at(self, span: Span) -> Diagnostic {
        match self {
            Stop::Error(diagnostic) => diagnostic,
            Stop::Left => {
                Diagnostic::new(span, "this always reaches `unreachable!`: give it a value")
            }
        }
    }
}

impl<'i> Evaluator<'i> {
    pub fn new(index: &'i Index) -> Self {
        Evaluator {
            index,
            notes: Notes::default(),
            reflection: None,
            noted: Set::default(),
            pipeline: Pipeline::default(),
            sources: Default::default(),
            tables: Default::default(),
            algebra: Default::default(),
            scope: Scope::default(),
            context: Context::Stages,
            state: Default::default(),
            nest: None,
            schedules: Default::default(),
            constants: Map::default(),
            bodies: Map::default(),
            helper: None,
            prints: Vec::new(),
            point: Vec::new(),
            is_unsafe: false,
            steps: 0,
            calls: 0,
            copies: 1,
        }
    }

    /// The value and the type of a `const` item.
    pub fn constant_item(&mut self, item: ItemId, name: &str, span: Span) -> Result<(Value, Ty)> {
        if let Some(known) = self.constants.get(&item) {
            return Ok(known.clone());
        }
        let Item::Constant(constant) = self.index.item(item) else {
            refuse!(span, "`{name}` is not a constant");
        };
        let (ty, node) = constant.as_ref().map_err(Clone::clone)?;
        self.enter(item, name, span)?;
        let ty = Inference::new(self, Vec::new()).written(ty);
        let result = ty.and_then(|ty| Ok((self.constant(node, Some(&ty), Vec::new())?, ty)));
        self.leave();
        let (value, ty) = result?;
        self.tables.name(&value, name, span);
        self.constants.insert(item, (value.clone(), ty.clone()));
        Ok((value, ty))
    }

    /// The value of an expression that sees no variables.
    pub fn constant(
        &mut self,
        node: &Node,
        ty: Option<&Ty>,
        generics: Vec<Binding>,
    ) -> Result<Value> {
        let types = Rc::new(Inference::new(self, generics).constant(node, ty)?);
        let scope = Scope {
            types,
            items: self.scope.items.clone(),
            ..Scope::default()
        };
        let value = self.in_scope(scope, |this| {
            this.in_context(Context::BuildTime, |this| {
                this.detached(node.span, |this| this.eval(node))
            })
        });
        value.map_err(|stop| stop.at(node.span))
    }

    /// Starts on an item's definition, unless that is already under way.
    pub fn enter(&mut self, item: ItemId, name: &str, span: Span) -> Result<()> {
        if self.scope.items.contains(&item) {
            refuse!(
                span,
                "`{name}` is defined in terms of itself, and a pipeline has no recursion: write a loop"
            );
        }
        self.check_calls(span, self.scope.items.len())?;
        Rc::make_mut(&mut self.scope.items).push(item);
        Ok(())
    }

    pub fn leave(&mut self) {
        Rc::make_mut(&mut self.scope.items).pop();
    }

    fn check_calls(&self, span: Span, depth: usize) -> Result<()> {
        if depth >= limits::CALLS {
            refuse!(
                span,
                "more than {} calls or constants are nested here: flatten them",
                limits::CALLS
            );
        }
        Ok(())
    }

    fn in_scope<T>(&mut self, scope: Scope, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = work(self);
        self.scope = outer;
        result
    }

    /// Runs `work`, and forgets the variables that it declares.
    fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.variables.clone();
        let result = work(self);
        self.scope.variables = outer;
        result
    }

    fn in_context<T>(&mut self, context: Context, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.context, context);
        let result = work(self);
        self.context = outer;
        result
    }

    fn spend(&mut self, span: Span, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps > limits::STEPS {
            refuse!(
                span,
                "building this takes more than {} steps: unroll less, or compute it in a stage",
                limits::STEPS
            );
        }
        Ok(())
    }

    /// Tidies a new expression.
    fn built(&mut self, span: Span, expr: Expr) -> Result<Expr> {
        if expr.depth() > limits::DEPTH {
            refuse!(
                span,
                "this value takes more than {} operations in a row: use a longer range in place of a table, or store a part in a stage",
                limits::DEPTH
            );
        }
        Ok(self.algebra.tidy(expr))
    }
}

/// The error for a value that the types should have ruled out.
fn unexpected<T>(span: Span, wanted: &str) -> Flow<T> {
    refuse!(span, "expected {wanted}")
}

fn scalar(span: Span, value: &Value) -> Flow<Expr> {
    match value {
        Value::Scalar(expr) => Ok(*expr),
        Value::Unset => refuse!(span, "this has no value yet: assign one first"),
        _ => unexpected(span, "a number or a `bool`"),
    }
}
