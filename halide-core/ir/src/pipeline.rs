//! The algorithm: typed, with helpers, generics and build-time loops gone, and with no schedule.
//!
//! Tuples and arrays are flattened, depth first, into lists of scalar components.

use super::{
    Callee, Clearance, ErrorCode, Expr, FailureCause, Iteration, Kind, Map, Numbering, Scalar, Set,
    Var,
};
use halide_manifest::Passed;
use halide_manifest::diagnostic::Span;

/// A place in [`Pipeline::stages`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StageId(pub usize);

/// A place in [`Pipeline::inputs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(pub usize);

/// A place in [`Pipeline::tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub usize);

/// What can be read at a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Stage(StageId),
    Input(InputId),
    Table(TableId),
    /// A place in [`Update::locals`], of the update that reads it. It has no dimensions.
    Local(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub name: String,
    pub span: Span,
    pub fast_math: bool,
    /// Whether a GPU schedule is to use a device's memory where it is, at any strides, as Python's arrays
    /// need. That takes one more copy of each kernel.
    pub kernels_take_any_layout: bool,
    /// The arguments of the compiled function, in order: the parameters, then the returned outputs.
    pub arguments: Vec<Argument>,
    pub scalars: Vec<ScalarArgument>,
    pub inputs: Vec<BufferArgument>,
    pub outputs: Vec<Output>,
    /// The parameters that are no buffers, whose parts are `scalars` in order.
    pub parameters: Vec<Passed>,
    /// The results that are no grids, whose parts are the other `outputs` in order.
    pub results: Vec<Passed>,
    pub tables: Vec<Table>,
    /// In any order. Apart from an update that reads its own stage, there is no cycle.
    pub stages: Vec<Stage>,
    /// The stages that the front end added to build lists and returned values, each with its job.
    pub duties: Vec<(StageId, Duty)>,
    /// Each comes after those that are inside it.
    pub iterations: Vec<Iteration>,
    /// From `#[range]`, `#[multiple_of]` and the panics that arguments decide, in the order in which they are checked.
    pub preconditions: Vec<Precondition>,
    /// What each code that a stage reports stands for.
    pub failures: Vec<FailureCause>,
    /// The stages whose last component is no part of their value, but the code of a failure.
    pub carriers: Vec<StageId>,
    pub clearance: Option<Clearance>,
    /// Where each read, and any other expression worth pointing at, was first written.
    pub spans: Map<Expr, Span>,
    /// The numbers that no variable here has, from which lowering takes its own.
    pub numbering: Numbering,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A place in [`Pipeline::scalars`].
    Scalar(usize),
    Input(InputId),
    /// A place in [`Pipeline::outputs`]: a returned stage, or an `InOut` parameter.
    Output(usize),
}

/// A scalar or a small array of scalars, which is a parameter or a part of one.
#[derive(Clone, Debug)]
pub struct ScalarArgument {
    pub name: String,
    pub span: Span,
    /// One variable for each component, in memory order.
    pub vars: Vec<Var>,
    /// The constants of `#[range]`, both included. They are also among the preconditions.
    pub min: Option<Expr>,
    pub max: Option<Expr>,
    /// The constants of `#[default]`, one for each component.
    pub default: Option<Vec<Expr>>,
    /// For the discriminant of an enum: the name and the discriminant of each variant.
    pub variants: Vec<(String, i64)>,
}

#[derive(Clone, Debug)]
pub struct BufferArgument {
    pub name: String,
    pub span: Span,
    pub scalar: Scalar,
    /// Adjacent scalars in each element: 4 for `[u8; 4]`.
    pub components: usize,
    /// The region of the whole image, which is the only one that the algorithm sees.
    pub dims: Vec<Dimension>,
    /// The region that is in memory. A call may read only this of an input, and computes only this
    /// of an output. The caller guarantees that it is empty or inside `dims`.
    pub part: Vec<Dimension>,
}

/// `Index` variables that hold a buffer's region. The caller guarantees that `min`, `extent` and
/// `min + extent - 1` fit in `i32`, and that `extent` is not negative.
#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    pub min: Var,
    pub extent: Var,
}

impl Dimension {
    /// New variables for a region of so many dimensions, named as in `input.extent.1`.
    pub fn fresh(region: &str, count: usize) -> Vec<Dimension> {
        let dimension = |at| Dimension {
            min: Var::index(&format!("{region}.min.{at}")),
            extent: Var::index(&format!("{region}.extent.{at}")),
        };
        (0..count).map(dimension).collect()
    }

    pub fn max(self) -> Expr {
        self.min.expr() + self.extent - 1
    }

    pub fn vars(self) -> [Var; 2] {
        [self.min, self.extent]
    }
}

/// A buffer that receives a stage over its [part](BufferArgument::part). No two outputs share a stage.
#[derive(Clone, Debug)]
pub struct Output {
    pub buffer: BufferArgument,
    pub stage: StageId,
    /// For `InOut`: the input that stands for the buffer's first contents. It has the same
    /// [`Dimension`]s and no [`Argument`] of its own. The stage's pure definition reads it at the
    /// stage's own coordinates, and nothing else reads it.
    pub in_place_of: Option<InputId>,
    pub form: OutputForm,
    /// As for [`ScalarArgument::variants`].
    pub variants: Vec<(String, i64)>,
}

/// What the caller makes of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OutputForm {
    /// An `Out` or an `InOut`.
    Grid,
    /// One part of a returned value. It is a buffer with no dimensions.
    Value,
    /// One part of each item of a returned `Vec`. The buffer describes an item, and has no
    /// dimensions and no memory.
    ///
    /// Its stage has no dimensions either, and nothing reads it. Each assignment of its updates
    /// appends an item. After the item's components comes a `U64`: in an assignment the item's
    /// place in the list, and in the pure definition the list's length. Those two let the items
    /// be written in any order, and the front end vouches for them.
    List,
}

/// Why the front end added a stage. A schedule need not mention it to get fast code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Duty {
    /// Says whether each place of a list's iterator has an item. A schedule may place it.
    Test,
    /// Gives the item at a place, and is computed only where there is one.
    Item,
    /// Packs the tests of [`MASK_BITS`] places into a word, with one update.
    Mask,
    /// Counts the items before each word.
    Count,
    /// Reduces each row of a fold over a whole image. A schedule may place it.
    Rows,
    /// The results of such a fold, which are computed once.
    Total,
}

/// The places that one word of a [`Duty::Mask`] stands for.
pub const MASK_BITS: i64 = 32;

/// A constant array. Every dimension starts at 0, and dimension 0 is the innermost.
#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub span: Span,
    pub scalar: Scalar,
    pub extents: Vec<usize>,
    /// Constants of type `scalar`. A table has one component.
    pub values: Vec<Expr>,
}

/// A function on an infinite grid: a pure definition, and then updates in order.
#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub span: Span,
    /// The coordinates, of type `Index`. Their names are the names of the pure definition's loops.
    pub vars: Vec<Var>,
    /// The pure definition, one expression for each component.
    pub values: Vec<Expr>,
    pub updates: Vec<Update>,
}

/// A perfect loop nest around assignments to one stage.
///
/// In one iteration, every read sees the stage and the locals as they were when the iteration began.
/// Then the assignments write in order, and the locals take their next values.
#[derive(Clone, Debug, Default)]
pub struct Update {
    pub span: Span,
    /// Outermost first. `Domain` loops come before the others, the highest dimension first.
    pub loops: Vec<UpdateLoop>,
    pub assignments: Vec<Assignment>,
    /// `#[reassociate]`: a float reduction here may be reordered.
    pub reassociate: bool,
    pub locals: Vec<Local>,
    pub breaks: Vec<Break>,
}

/// A scalar that an update carries from one iteration to the next. No range reads it.
#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    /// It becomes zero whenever the loop at this place in [`Update::loops`] begins, which is a range.
    pub depth: usize,
    pub next: Expr,
}

/// A hint: once `condition` has held in an iteration, the loop at `depth` has nothing left to do.
#[derive(Clone, Copy, Debug)]
pub struct Break {
    pub depth: usize,
    pub condition: Expr,
}

#[derive(Clone, Copy, Debug)]
pub struct UpdateLoop {
    /// Of type `Index`. Its name is the loop's name.
    pub var: Var,
    pub range: LoopRange,
}

#[derive(Clone, Copy, Debug)]
pub enum LoopRange {
    /// Wherever the stage is needed in this dimension. The variable stands bare in that position
    /// of every access to the stage in this update.
    Domain(usize),
    /// `start..end`, two `Index`es, which may use outer loops' variables and read other sources.
    Range {
        start: Expr,
        end: Expr,
        reversed: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub span: Span,
    /// Nothing is assigned where this is false.
    pub condition: Expr,
    /// One `Index` for each dimension.
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
}

/// A condition on the arguments, which is checked on entry.
#[derive(Clone, Debug)]
pub struct Precondition {
    pub condition: Expr,
    pub code: ErrorCode,
    /// Lowering puts the pipeline's name before it.
    pub message: Vec<MessagePart>,
}

/// A piece of an error's text.
#[derive(Clone, Debug, PartialEq)]
pub enum MessagePart {
    Text(String),
    /// A scalar integer, bool, `F32` or `F64`, shown as Rust shows it.
    Value(Expr),
}

impl From<&str> for MessagePart {
    fn from(text: &str) -> Self {
        MessagePart::Text(text.to_owned())
    }
}

impl From<String> for MessagePart {
    fn from(text: String) -> Self {
        MessagePart::Text(text)
    }
}

impl From<Expr> for MessagePart {
    fn from(value: Expr) -> Self {
        MessagePart::Value(value)
    }
}

impl Pipeline {
    pub fn stage(&self, id: StageId) -> &Stage {
        &self.stages[id.0]
    }

    pub fn name_of(&self, source: Source) -> &str {
        match source {
            Source::Stage(id) => &self.stages[id.0].name,
            Source::Input(id) => &self.inputs[id.0].name,
            Source::Table(id) => &self.tables[id.0].name,
            Source::Local(_) => "local",
        }
    }

    /// The inputs and then the stages that have a name, as `stage_named` counts them.
    pub fn sources_named(&self, name: &str) -> Vec<Source> {
        let inputs = (0..self.inputs.len()).map(|id| Source::Input(InputId(id)));
        let stages = (0..self.stages.len()).map(|id| Source::Stage(StageId(id)));
        let all = inputs.chain(stages);
        all.filter(|&each| self.name_of(each) == name).collect()
    }

    /// The type of each component of a source's value.
    pub fn components_of(&self, source: Source) -> Vec<Scalar> {
        match source {
            Source::Stage(id) => self
                .stage(id)
                .values
                .iter()
                .map(|value| value.scalar())
                .collect(),
            Source::Input(id) => vec![self.inputs[id.0].scalar; self.inputs[id.0].components],
            Source::Table(id) => vec![self.tables[id.0].scalar],
            Source::Local(_) => unreachable!("only its update knows the type of a local"),
        }
    }

    /// The variables that a call fixes: the scalars, and the regions of the buffers.
    pub fn argument_vars(&self) -> Set<Var> {
        let buffers = self
            .inputs
            .iter()
            .chain(self.outputs.iter().map(|output| &output.buffer));
        let regions = buffers
            .flat_map(|buffer| buffer.dims.iter().chain(&buffer.part))
            .flat_map(|dim| dim.vars());
        self.scalars
            .iter()
            .flat_map(|scalar| scalar.vars.clone())
            .chain(regions)
            .chain(self.clearance.map(|clearance| clearance.var))
            .collect()
    }

    /// The dimensions that every output has.
    pub fn common_rank(&self) -> usize {
        let ranks = self.outputs.iter().map(|it| it.buffer.dims.len());
        ranks.min().unwrap_or(0)
    }

    /// Whether every schedule gives the same bits.
    pub fn is_exact(&self) -> bool {
        let mut updates = self.stages.iter().flat_map(|stage| &stage.updates);
        !self.fast_math && !updates.any(|update| update.reassociate)
    }

    pub fn output_of(&self, stage: StageId) -> Option<&Output> {
        self.outputs.iter().find(|output| output.stage == stage)
    }

    /// The output that this stage is, if that is a list.
    pub fn list_of(&self, stage: StageId) -> Option<&Output> {
        self.output_of(stage)
            .filter(|output| output.form == OutputForm::List)
    }

    pub fn duty_of(&self, stage: StageId) -> Option<Duty> {
        let found = self.duties.iter().find(|(own, _)| *own == stage);
        found.map(|&(_, duty)| duty)
    }

    /// Whether the argument is a returned list.
    pub fn is_list(&self, argument: Argument) -> bool {
        matches!(argument, Argument::Output(place) if self.outputs[place].form == OutputForm::List)
    }
}

impl Stage {
    /// Whether it has a `dbg!` or the like.
    pub fn prints(&self) -> bool {
        let mut is_print = |node: Expr| matches!(node.kind(), Kind::Call(Callee::Print { .. }, _));
        self.exprs().iter().any(|it| it.contains(&mut is_print))
    }

    /// The outside function that computes the stage, if one does, and the operands that stand for
    /// its parameters.
    pub fn external(&self) -> Option<(&'static str, &'static [Expr])> {
        match self.values.first()?.kind() {
            Kind::Call(Callee::Stage { symbol, parameters }, operands) => {
                Some((symbol, &operands[..*parameters]))
            }
            _ => None,
        }
    }

    /// The loops of the pure definition, which is 0, or of an update after it. Outermost first.
    pub fn loops(&self, definition: usize) -> Vec<(Var, LoopRange)> {
        let pure = self.vars.iter().enumerate().rev();
        match definition.checked_sub(1) {
            None => pure
                .map(|(dim, &var)| (var, LoopRange::Domain(dim)))
                .collect(),
            Some(index) => self.updates[index]
                .loops
                .iter()
                .map(|each| (each.var, each.range))
                .collect(),
        }
    }

    /// Every expression of every definition.
    pub fn exprs(&self) -> Vec<Expr> {
        let updates = self.updates.iter().flat_map(Update::exprs);
        self.values.iter().copied().chain(updates).collect()
    }

    pub fn map_exprs(&mut self, f: &mut dyn FnMut(Expr) -> Expr) {
        self.values.iter_mut().for_each(|value| *value = f(*value));
        self.updates
            .iter_mut()
            .for_each(|update| update.map_exprs(f));
    }
}

impl Update {
    /// Each local's next value, and then each break's condition.
    pub fn carried(&self) -> Vec<Expr> {
        let nexts = self.locals.iter().map(|it| it.next);
        nexts
            .chain(self.breaks.iter().map(|it| it.condition))
            .collect()
    }

    /// The ranges' ends, the assignments' conditions, sites and values, and what is [carried](Self::carried).
    pub fn exprs(&self) -> Vec<Expr> {
        let mut exprs = Vec::new();
        self.clone().map_exprs(&mut |expr| {
            exprs.push(expr);
            expr
        });
        exprs
    }

    pub fn map_exprs(&mut self, f: &mut dyn FnMut(Expr) -> Expr) {
        for update_loop in &mut self.loops {
            if let LoopRange::Range { start, end, .. } = &mut update_loop.range {
                (*start, *end) = (f(*start), f(*end));
            }
        }
        for Assignment {
            condition,
            site,
            values,
            ..
        } in &mut self.assignments
        {
            *condition = f(*condition);
            site.iter_mut()
                .chain(values)
                .for_each(|expr| *expr = f(*expr));
        }
        let nexts = self.locals.iter_mut().map(|it| &mut it.next);
        let conditions = self.breaks.iter_mut().map(|it| &mut it.condition);
        nexts.chain(conditions).for_each(|expr| *expr = f(*expr));
    }
}
