//! What leads from lowered code back to the user's source, for reports and the debugger.
//!
//! It stands beside the code, so no pass has to keep it and it changes nothing that is generated.
//! Its expressions use the variables of the first loops that were built. Those that a later pass
//! removed have their definitions here.

use super::{Block, Buffer, Expr, Map, Source, Stage, StageId, Var};
use super::{Kind, Read, Set, Stmt, for_each_stmt};
use halide_manifest::diagnostic::Span;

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
    pub dims: Vec<LayoutDimension>,
    /// The scalars in one copy of a stage's storage.
    pub size: Option<Expr>,
    /// Whether the buffer may hold several copies, end to end.
    pub is_repeated: bool,
    /// Where this holds, the memory is a caller's output.
    pub is_output: Expr,
    /// Whether the memory is the caller's, and its contents count when a call begins.
    pub is_input: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct LayoutDimension {
    /// `None` if the storage is folded, so that an index does not tell the coordinate.
    pub min: Option<Expr>,
    pub stride: Expr,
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

impl Origins {
    /// Notes that `new` holds a copy of `old` for each of several threads or blocks.
    pub fn note_copies(&mut self, old: Buffer, new: Buffer, size: Expr) {
        if let Some(mut layout) = self.layouts.get(&old).cloned() {
            (layout.size, layout.is_repeated) = (Some(size), true);
            self.layouts.insert(new, layout);
        }
    }

    /// Notes the variables that are new, and those of loops that have become `Let`s.
    pub fn note_definitions(&mut self, body: &[Stmt]) {
        for_each_stmt(body, &mut |stmt| {
            if let Stmt::Let(var, value) = *stmt
                && !value.touches_memory()
            {
                let forms = self.definitions.entry(var).or_default();
                let may_differ = self.extents.contains_key(&var) && !forms.contains(&value);
                if forms.is_empty() || may_differ && !value.is_constant() {
                    forms.push(value);
                }
            }
        });
    }

    /// The reads of a definition, in the order in which they are written.
    pub fn reads(&self, stage: StageId, definition: usize) -> Vec<(Expr, &'static Read)> {
        let (stage, mut roots) = (&self.stages[stage.0], Vec::new());
        match definition.checked_sub(1) {
            None => roots.extend(&stage.values),
            Some(update) => {
                for each in &stage.updates[update].assignments {
                    roots.extend(
                        [&each.condition]
                            .into_iter()
                            .chain(&each.site)
                            .chain(&each.values),
                    );
                }
            }
        }
        let (mut seen, mut reads) = (Set::default(), Vec::new());
        for root in roots {
            Expr::walk_unseen(root, &mut seen, &mut |node| {
                if let Kind::Read(read) = node.kind() {
                    reads.push((node, read));
                }
                node.has_reads()
            });
        }
        reads
    }

    /// The places in the source that make up a definition.
    pub fn spans_of(&self, stage: StageId, definition: usize) -> Vec<Span> {
        let (own, reads) = (&self.stages[stage.0], self.reads(stage, definition));
        let mut spans: Vec<_> = reads
            .iter()
            .filter_map(|(read, _)| self.spans.get(read).copied())
            .collect();
        match definition.checked_sub(1) {
            None => spans.push(own.span),
            Some(update) => spans.extend(own.updates[update].assignments.iter().map(|it| it.span)),
        }
        spans
    }

    /// The point that a nest defines.
    pub fn site(&self, nest: &BuiltNest) -> Vec<Expr> {
        let stage = &self.stages[nest.stage.0];
        match nest.definition.checked_sub(1) {
            None => stage.vars.iter().map(|var| var.expr()).collect(),
            Some(update) => (stage.updates[update].assignments.first())
                .map_or(Vec::new(), |assignment| assignment.site.clone()),
        }
    }
}
