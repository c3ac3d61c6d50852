//! Runs a typed body at build time, on values that are expressions of the IR.

mod adapters;
mod algebra;
mod arguments;
mod arrays;
mod boundary;
mod builtin;
mod checks;
mod compare;
mod constants;
mod consumers;
mod control;
mod counters;
mod debug;
mod elements;
mod expressions;
mod failures;
mod finish;
mod folds;
mod foreign;
mod functions;
mod guards;
mod indices;
mod iteration;
mod kernel;
mod layouts;
mod loops;
mod narrowing;
mod natives;
mod nest;
mod noted;
mod notes;
mod numbers;
mod own_iterators;
mod panics;
mod parts;
mod patterns;
mod peekable;
mod places;
mod ranges;
mod results;
mod runs;
mod scans;
mod schedule;
mod scope;
mod sorting;
mod stage_loops;
mod stages;
mod state;
mod stored;
mod updates;
mod value;
mod whiles;
mod zip;

pub use value::Value;

use crate::index::{Index, ItemId, ModuleId};
use crate::infer::Ty;
use crate::{Notes, library, limits};
use halide_ir::{Expr, Pipeline, Set};
use halide_manifest::Reflection;
use halide_manifest::diagnostic::{Diagnostic, Result, Span};
use halide_manifest::refuse;
use scope::Scope;
use std::rc::Rc;

pub struct Evaluator<'i> {
    pub index: &'i Index,
    pub notes: Notes,
    /// If the pipeline is the launch of a kernel.
    pub reflection: Option<Reflection>,
    /// The spans of the closures and helpers that have a note.
    pub noted: Set<Span>,
    pub scope_of_pipeline: ModuleId,
    /// How often inference has met a `const` parameter as a value.
    pub const_parameters_read: usize,
    seen: notes::Seen,
    pipeline: Pipeline,
    sources: stages::Sources,
    tables: arrays::Tables,
    results: results::Results,
    algebra: algebra::Algebra,
    scope: Scope,
    context: Context,
    state: state::State,
    /// The update being built.
    nest: Option<updates::Nest>,
    pub stage_loops: stage_loops::StageLoops,
    schedules: schedule::Schedules,
    constants: constants::Constants,
    instances: functions::Instances,
    /// The name of the innermost helper.
    helper: Option<super::ast::Word>,
    /// The `dbg!`s and the touches that no value carries yet.
    prints: Vec<debug::Rider>,
    failures: failures::Failures,
    pub checks: checks::Checks,
    /// Whether the present reads are a boundary condition's or an extern stage's, which the entry checks see to.
    is_boundary: bool,
    /// The coordinates of the stage that is being defined.
    point: Vec<Expr>,
    /// Whether any variable has held a [`Value::Stored`].
    has_stored_arrays: bool,
    is_unsafe: bool,
    steps: usize,
    /// The steps whose work was not thrown away, which measure the size of the code.
    kept_steps: usize,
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
    /// Control left by `return`, `break`, `continue` or a panic.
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
            Stop::Left => Diagnostic::new(span, "this always panics: give it a value"),
        }
    }
}

impl<'i> Evaluator<'i> {
    /// For the pipeline or the helper `item`.
    pub fn new(index: &'i Index, item: ItemId) -> Self {
        Evaluator {
            index,
            notes: Notes::default(),
            reflection: None,
            noted: Set::default(),
            scope_of_pipeline: index.declared(item).scope,
            const_parameters_read: 0,
            seen: Default::default(),
            pipeline: Pipeline::default(),
            sources: Default::default(),
            tables: Default::default(),
            results: Default::default(),
            algebra: Default::default(),
            scope: Scope::default(),
            context: Context::Stages,
            state: Default::default(),
            nest: None,
            stage_loops: Default::default(),
            schedules: Default::default(),
            constants: Default::default(),
            instances: Default::default(),
            helper: None,
            prints: Vec::new(),
            failures: Default::default(),
            checks: Default::default(),
            is_boundary: false,
            point: Vec::new(),
            has_stored_arrays: false,
            is_unsafe: false,
            steps: 0,
            kept_steps: 0,
            calls: 0,
            copies: 1,
        }
    }

    /// Starts on an item's definition, unless that is already under way.
    pub fn enter(&mut self, item: ItemId, generics: &[Ty], name: &str, span: Span) -> Result<()> {
        let mut trace = self.scope.trace.iter();
        if trace.any(|(own, given)| (*own, &given[..]) == (item, generics)) {
            refuse!(
                span,
                "`{name}` is defined in terms of itself, and a pipeline has no recursion: write a loop"
            );
        }
        self.check_calls(span, self.scope.trace.len())?;
        Rc::make_mut(&mut self.scope.trace).push((item, generics.to_vec()));
        Ok(())
    }

    pub fn leave(&mut self) {
        Rc::make_mut(&mut self.scope.trace).pop();
    }

    /// Moves an error from the library's tokens to those that use it.
    pub fn at_use(&self, mut error: Diagnostic, span: Span) -> Diagnostic {
        if error.span.file == library::FILE {
            error.span = span;
        }
        error
    }

    /// The user's tokens for a span, which may be the library's.
    fn located(&self, span: Span) -> Span {
        if span.file == library::FILE {
            self.scope.called_at
        } else {
            span
        }
    }

    pub fn check_calls(&self, span: Span, depth: usize) -> Result<()> {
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
        self.kept_steps += steps;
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
        Value::List(_) => refuse!(span, "{}", results::ONLY_RETURNED),
        _ => unexpected(span, "a number or a `bool`"),
    }
}
