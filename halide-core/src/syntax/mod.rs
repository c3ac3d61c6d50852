//! The front end: from Rust's syntax to a typed [`Pipeline`] and its schedules.

mod signature;
mod span;

pub use signature::{
    BufferType, MAX_INSTANCES, Parameter, ParameterKind, Signature, attribute_arguments,
    find_attribute,
};
pub use span::span_of;

use crate::diagnostic::{Result, Span};
use crate::ir::{Expr, Pipeline, Schedule, Target};
use crate::refuse;

/// One instance of a pipeline.
#[derive(Clone, Debug)]
pub struct Elaborated {
    pub pipeline: Pipeline,
    /// For each target: the unnamed schedule, and then those of [`Signature::schedules`].
    pub schedules: Vec<Vec<Schedule>>,
    pub notes: Notes,
}

/// What elaboration learned that the expansion needs.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// The closures that became stages, in the pipeline and in its helpers.
    pub stages: Vec<StageClosure>,
    /// The closures that are ordinary functions.
    pub functions: Vec<Span>,
    /// The names in schedules that stand for loops.
    pub loops: Vec<Span>,
    /// The names of the helpers that were called, where they are defined.
    pub helpers: Vec<Span>,
    pub constants: Vec<ConstantUse>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StageClosure {
    /// From the first `|` to the end of the body.
    pub span: Span,
    pub dimensions: usize,
    /// The type of its value, as Rust writes it.
    pub element: String,
}

/// A path that names a `const` item.
#[derive(Clone, Debug, PartialEq)]
pub struct ConstantUse {
    pub span: Span,
    /// As it is written there.
    pub path: String,
    pub value: Constant,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Scalar(Expr),
    Array(Vec<Constant>),
    Tuple(Vec<Constant>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PipelineId(usize);

/// The items of a crate that pipelines can name. It holds no tokens, and so can cross threads.
#[derive(Clone, Debug, Default)]
pub struct Index {}

impl Index {
    pub const ROOT: ModuleId = ModuleId(0);

    /// The root of another crate, whose items paths reach through its name.
    pub fn add_crate(&mut self, _name: &str) -> ModuleId {
        Self::ROOT
    }

    pub fn add_module(&mut self, parent: ModuleId, _name: &str) -> ModuleId {
        parent
    }

    /// A scope for the items inside a function's body.
    pub fn add_block(&mut self, parent: ModuleId) -> ModuleId {
        parent
    }

    /// Records a `use`, `const`, `static`, `type` or `fn` item, and ignores any other.
    pub fn add_item(
        &mut self,
        _module: ModuleId,
        _file: u32,
        _item: &syn::Item,
    ) -> Option<PipelineId> {
        None
    }

    /// Elaborates one of [`Signature::instances`], on a thread of its own. `Notes` come back even
    /// with an error, as far as they got.
    pub fn elaborate(
        &self,
        _pipeline: PipelineId,
        _instance: usize,
        _targets: &[Target],
    ) -> Result<Elaborated, Box<Failure>> {
        let diagnostic =
            crate::diagnostic::Diagnostic::new(Span::default(), "the front end is not built yet");
        Err(Box::new(Failure {
            diagnostic,
            notes: Notes::default(),
        }))
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub diagnostic: crate::diagnostic::Diagnostic,
    pub notes: Notes,
}

/// The first instance of the last pipeline in a file's text, and its schedules, the unnamed one
/// first.
pub fn parse_pipeline(_source: &str, _target: &Target) -> Result<(Pipeline, Vec<Schedule>)> {
    refuse!(Span::default(), "the front end is not built yet")
}
