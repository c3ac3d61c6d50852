//! What leads from lowered code back to the user's source, for reports and the debugger.
//!
//! It stands beside the code, so no pass has to keep it and it changes nothing that is generated.
//! Its expressions use the variables of the first loops that were built. Those that a later pass
//! removed have their definitions here.

use super::{Block, Buffer, Expr, Map, Source, Stage, StageId, Var};
use crate::diagnostic::Span;

#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// Empty for a function that is not a schedule of a pipeline.
    pub pipeline: String,
    /// The paths of the files that spans number, and the folder that relative ones start from.
    pub files: Vec<String>,
    pub root: String,
    /// With those that the schedule adds.
    pub stages: Vec<Stage>,
    /// For each stage, whether its readers compute it.
    pub inlined: Vec<bool>,
    pub names: Map<Source, String>,
    pub spans: Map<Expr, Span>,
    pub layouts: Map<Buffer, Layout>,
    pub nests: Vec<BuiltNest>,
    /// A variable's value. That of a GPU loop has a form for each kernel.
    pub definitions: Map<Var, Vec<Expr>>,
    /// The extent of each loop, all of which count from 0.
    pub extents: Map<Var, Expr>,
    /// For a function with no kernels, its body while that was scalar and had coordinates.
    pub first_body: Block,
}

/// Where the points of a source are in a buffer.
#[derive(Clone, Debug)]
pub struct Layout {
    pub source: Source,
    /// The source's components that lie side by side here.
    pub components: Vec<usize>,
    /// Each dimension's min, unless it is folded, and its stride.
    pub dims: Vec<(Option<Expr>, Expr)>,
    /// The scalars in one copy of a stage's storage.
    pub size: Option<Expr>,
    /// Whether the buffer may hold several copies, end to end.
    pub is_repeated: bool,
    /// Where this holds, the memory is a caller's output.
    pub is_output: Expr,
    /// Whether the memory is the caller's, and its contents count when a call begins.
    pub is_input: bool,
}

/// One version of the loops of a definition.
#[derive(Clone, Debug)]
pub struct BuiltNest {
    pub stage: StageId,
    /// 0 for the pure definition, and then the updates.
    pub definition: usize,
    pub loops: Vec<Var>,
    /// The definition's own variables, in terms of the loops.
    pub values: Vec<(Var, Expr)>,
}
