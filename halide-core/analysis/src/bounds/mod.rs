//! Symbolic intervals of integer expressions.
//!
//! Given an interval for some variables, [`Bounds::of`] finds two expressions without those
//! variables between which a value lies. It works from the leaves up, with one rule for each
//! operation. For `x` in `a..=b`:
//!
//! ```text
//! x                   a                 ..= b
//! 2 * x               2 * a             ..= 2 * b
//! n - 2 * x           n - 2 * b         ..= n - 2 * a             subtracting swaps the ends
//! max(n - 2 * x, 0)   max(n - 2 * b, 0) ..= max(n - 2 * a, 0)
//! ```
//!
//! Data from memory can be any value of its type. For a type of up to 16 bits that is a useful
//! bound: a `u8` indexes a table of 256. For a wider type it is true but useless, so the end is
//! marked *open*. A later clamp, mask or remainder closes it. If one is still open at the top, the
//! answer is [`Unbounded`], with the reads to blame.
//!
//! A tile's region must lie within the whole region, so smaller intervals of the variables must
//! never give a wider result. A rule that gave a tight answer only where it could prove something
//! would break that, since a proof can succeed for the whole and fail for the tile. Hence each rule
//! is a function of the *values* of its operands' ends. Where a case cannot be decided now, the
//! result is a select that decides it at run time, and a proof only makes that shorter.

mod bitwise;
mod choice;
mod float;
mod flow;
mod integer;
mod range;

use crate::Facts;
use halide_ir::{BinOp, Callee, Expr, Kind, Map, Pipeline, Scalar, Stage, StageId, Var};
use range::Range;

/// Two `Index` expressions, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    pub min: Expr,
    pub max: Expr,
}

impl Interval {
    /// The points that are in both. If there are none, its `min` is above its `max`.
    pub fn intersection(self, other: Interval) -> Interval {
        Interval::new(self.min.max(other.min), self.max.min(other.max))
    }

    pub fn new(min: Expr, max: Expr) -> Interval {
        Interval { min, max }
    }

    pub fn point(at: Expr) -> Interval {
        Interval::new(at, at)
    }
}

/// Nothing short of a wide type's limits bounds the expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unbounded {
    /// The reads through which the data arrived, from the expression asked about to their source.
    /// It is empty if arithmetic that may wrap is to blame.
    pub chain: Vec<Expr>,
}

/// Finds intervals, and remembers what it learns about one pipeline's stages.
///
/// Its results hold in a call that meets the pipeline's preconditions.
pub struct Bounds {
    stages: Vec<Stage>,
    /// The states of iterations, of which only the first values are defined.
    pub states: Vec<StageId>,
    tables: Vec<Range>,
    facts: Facts,
    /// The bindings in force, outermost first.
    frames: Vec<Frame>,
    /// The stage whose definitions the frames are in.
    within: Option<StageId>,
    /// The results of [`Bounds::stage_value`].
    stage_values: Map<StageQuery, Range>,
    /// The results of [`Bounds::paths`], by stage and component.
    coordinate_paths: Map<(StageId, usize), u32>,
    /// Linked lists of reads, to which [`Range::cause`] points.
    causes: Vec<Cause>,
}

/// One component of a stage, over a box of coordinates.
#[derive(PartialEq, Eq, Hash)]
struct StageQuery {
    stage: StageId,
    component: usize,
    coords: Vec<Range>,
}

/// A read through which unbounded data arrived.
struct Cause {
    read: Expr,
    /// The place in `Bounds::causes` of the read that gave this one its data.
    earlier: Option<usize>,
}

/// Some variables' ranges, and what follows from them.
#[derive(Default)]
struct Frame {
    vars: Vec<Var>,
    ranges: Map<Expr, Range>,
    uses_vars: Map<Expr, bool>,
}

impl Frame {
    fn new(bindings: impl IntoIterator<Item = (Var, Range)>) -> Frame {
        let mut frame = Frame::default();
        for (var, range) in bindings {
            frame.vars.push(var);
            frame.ranges.insert(var.expr(), range);
        }
        frame
    }

    /// Whether `expr` uses one of this frame's variables.
    fn affects(&mut self, expr: Expr) -> bool {
        if !self.vars.iter().any(|&var| expr.may_use(var)) {
            return false;
        }
        if let Some(var) = expr.as_var() {
            return self.vars.contains(&var);
        }
        if let Some(&known) = self.uses_vars.get(&expr) {
            return known;
        }
        let mut found = false;
        expr.kind()
            .for_each_child(&mut |child| found = found || self.affects(child));
        self.uses_vars.insert(expr, found);
        found
    }
}

impl Bounds {
    pub fn new(pipeline: &Pipeline) -> Bounds {
        Bounds::by_definitions(pipeline, &pipeline.stages)
    }

    /// Takes the values of the pipeline's stages from other definitions, which give the same ones.
    pub fn by_definitions(pipeline: &Pipeline, stages: &[Stage]) -> Bounds {
        let mut facts = Facts::default();
        let outputs = pipeline.outputs.iter().map(|output| &output.buffer);
        let (least, greatest) = (Expr::index(i32::MIN.into()), Expr::index(i32::MAX.into()));
        let buffers = pipeline.inputs.iter().chain(outputs);
        for dim in buffers.flat_map(|buffer| buffer.dims.iter().chain(&buffer.part)) {
            facts.range(dim.min, least, greatest);
            facts.range(dim.extent, Expr::index(0), greatest);
        }
        for precondition in &pipeline.preconditions {
            facts.assume(precondition.condition);
        }
        Bounds {
            stages: stages.to_vec(),
            states: pipeline
                .iterations
                .iter()
                .flat_map(|it| &it.carried)
                .map(|it| it.state)
                .collect(),
            tables: pipeline.tables.iter().map(flow::table_range).collect(),
            facts,
            frames: Vec::new(),
            within: None,
            stage_values: Map::default(),
            coordinate_paths: Map::default(),
            causes: Vec::new(),
        }
    }

    /// The values of an integer expression while each variable of `scope` ranges over its
    /// interval, which is not empty. They may be of any type. Every other variable is a single point.
    ///
    /// The ends are simplified, and hold no read, load, fold or variable of `scope`.
    pub fn of(&mut self, expr: Expr, scope: &[(Var, Interval)]) -> Result<Interval, Unbounded> {
        let used = scope.iter().filter(|(var, _)| expr.may_use(*var));
        let bindings = used.map(|&(var, interval)| (var, Range::within(interval, var.ty().scalar)));
        self.frames = vec![Frame::new(bindings)];
        // The simplifier could drop a clamp on data, disguise a rounding or expand a product.
        let is_fragile = expr.contains(&mut |node| match *node.kind() {
            Kind::Binary(BinOp::Mul, a, b) if self.varies(a) && self.varies(b) => true,
            _ => reads_data(node) || (node.scalar().is_float() && self.varies(node)),
        });
        let simple = if is_fragile {
            expr
        } else {
            self.facts.simplify(expr)
        };
        let mut range = self.range(simple);
        if range.is_open() && simple != expr {
            range = self.range(expr);
        }
        if range.is_open() {
            let links = std::iter::successors(range.cause, |&link| self.causes[link].earlier);
            let chain = links.map(|link| self.causes[link].read).collect();
            return Err(Unbounded { chain });
        }
        let range = self.settle(range);
        Ok(Interval::new(range.min, range.max))
    }

    /// Whether `expr` can have more than one value.
    fn varies(&mut self, expr: Expr) -> bool {
        reads_data(expr) || self.frames.iter_mut().any(|frame| frame.affects(expr))
    }

    /// The range of `expr` in the current frames, simplified and memoised.
    fn range(&mut self, expr: Expr) -> Range {
        if !self.varies(expr) {
            return self.settle(Range::point(expr));
        }
        // Work in the outermost frame that will do, so that nested folds share what they can.
        let mut frames = self.frames.iter_mut();
        let frame_index = frames.rposition(|frame| frame.affects(expr)).unwrap_or(0);
        if let Some(&known) = self.frames[frame_index].ranges.get(&expr) {
            return known;
        }
        let inner = self.frames.split_off(frame_index + 1);
        let range = self.derive(expr);
        let range = self.settle(range);
        self.frames[frame_index].ranges.insert(expr, range);
        self.frames.extend(inner);
        range
    }

    /// Applies the rule for the outermost operation of `expr`.
    fn derive(&mut self, expr: Expr) -> Range {
        let scalar = expr.scalar();
        match *expr.kind() {
            Kind::Read(ref read) => self.read(expr, read),
            Kind::Load { .. } => self.blame(Range::whole(scalar), expr),
            Kind::Call(Callee::Print { .. } | Callee::Report | Callee::Touch, ref operands) => {
                self.range(operands[0])
            }
            _ if scalar == Scalar::Bool || scalar.is_half() => Range::whole(scalar),
            Kind::Call(Callee::Item, ref operands) => self.items(operands[0]),
            Kind::Fold(ref fold, component) => self.fold(fold, component),
            Kind::Select(..) => self.select(expr),
            _ if scalar.is_float() => self.float(expr),
            _ => self.integer(expr),
        }
    }
}

fn reads_data(expr: Expr) -> bool {
    expr.touches_memory() || expr.has_folds()
}
