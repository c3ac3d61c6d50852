//! The meaning of an algorithm: each point is computed when something asks for it, and kept.
//!
//! There are no bounds to infer. An update runs whole, once for each value of its `domain()`
//! variables that is asked for.
//!
//! A point of a stage is looked for in its last update's writes, then in the update before, and so
//! down to the pure definition, which is evaluated there. For a running sum along `x`, with `y` over
//! `domain()`, asking for `f(5, 2)` runs the whole scan of row 2, and of no other row.

mod iteration;
mod touches;

use super::formula::{ALWAYS, Builder, Formula};
use super::versions::Arrays;
use super::{Arg, Array, FaultKind, Stop, Value, malformed};
use halide_ir::{
    Argument, BinOp, BufferArgument, Callee, ErrorCode, Expr, FAILURE, FailureCause, Kind,
    LoopRange, Map, MessagePart, Pipeline, Read, Scalar, Set, Source, StageId, Update, Var,
};
use std::rc::Rc;

/// The `(min, extent)` of each dimension.
pub type Region = Vec<(i64, i64)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evaluation {
    /// For each of [`Pipeline::inputs`], the least box around the points that were read, if any were.
    pub read: Vec<Option<Region>>,
}

/// Fills the outputs among `arguments`, which follow [`Pipeline::arguments`].
///
/// A failed precondition, a read outside an input or a table, and an index that overflows are
/// refusals, and leave the outputs as they were. Only the chosen arm of a select is evaluated.
pub fn evaluate(pipeline: &Pipeline, arguments: &mut [Arg]) -> Result<Evaluation, Stop> {
    evaluate_within(pipeline, arguments, u64::MAX)
}

/// As [`evaluate`], but gives up after `budget` operations.
pub fn evaluate_within(
    pipeline: &Pipeline,
    arguments: &mut [Arg],
    budget: u64,
) -> Result<Evaluation, Stop> {
    let mut evaluator = Evaluator::new(pipeline, arguments, budget)?;
    evaluator.check_preconditions()?;
    let mut results = Vec::new();
    for (place, argument) in pipeline.arguments.iter().enumerate() {
        let &Argument::Output(output) = argument else {
            continue;
        };
        let stage = pipeline.outputs[output].stage;
        let values = match &arguments[place] {
            Arg::Buffer(array) => evaluator.fill(stage, array)?,
            _ => evaluator.collect(stage)?,
        };
        results.push((place, values));
    }
    let region = |ends: Vec<(i64, i64)>| {
        ends.iter()
            .map(|&(min, max)| (min, max - min + 1))
            .collect()
    };
    let read = evaluator
        .read
        .into_iter()
        .map(|ends| ends.map(region))
        .collect();
    for (place, values) in results {
        if let Arg::Buffer(Array { values: old, .. }) | Arg::List(_, old) = &mut arguments[place] {
            *old = values;
        }
    }
    Ok(Evaluation { read })
}

struct Evaluator<'a> {
    pipeline: &'a Pipeline,
    scalars: Map<Var, Value>,
    inputs: Map<usize, &'a Array>,
    /// The least and the greatest coordinate that was read, for each dimension of each input.
    read: Vec<Option<Vec<(i64, i64)>>>,
    /// For each stage, its pure definition and then its updates.
    definitions: Vec<Vec<Definition>>,
    /// The components of every point that has a value.
    heap: Vec<Value>,
    /// The scalars of the list that is being collected.
    appended: Vec<Value>,
    /// The value of a local array is its place here.
    arrays: Arrays,
    /// The iterations that have run, by their places.
    ended: Set<usize>,
    /// The touches that are not followed.
    passed_over: Set<Expr>,
    budget: u64,
}

#[derive(Default)]
struct Definition {
    /// Taken out while it is being evaluated, which never begins again before it ends.
    formula: Formula,
    nest: Rc<Nest>,
    /// Where in the heap each point is that this definition wrote.
    written: Map<Vec<i64>, usize>,
    /// The values of the `domain()` variables for which an update has begun.
    begun: Set<Vec<i64>>,
    /// The values of an update's locals, while it runs.
    locals: Vec<Value>,
}

/// A definition's loops and assignments, by their nodes. Loop `i`'s variable is node `i`.
#[derive(Default)]
struct Nest {
    /// The dimension of each `domain()` loop.
    domain: Vec<usize>,
    /// The other loops, outermost first.
    ranges: Vec<RangeNodes>,
    assignments: Vec<AssignmentNodes>,
    /// The next value of each local.
    locals: Vec<usize>,
    /// The components of a pure definition.
    values: Vec<usize>,
}

#[derive(Clone, Copy)]
struct RangeNodes {
    /// The start and the end.
    ends: [usize; 2],
    reversed: bool,
}

struct AssignmentNodes {
    condition: usize,
    site: Vec<usize>,
    values: Vec<usize>,
}

/// The update that is running, if one is: its stage, and its number counted from 1.
type Owner = Option<(StageId, usize)>;

impl<'a> Evaluator<'a> {
    fn new(pipeline: &'a Pipeline, arguments: &'a [Arg], budget: u64) -> Result<Self, Stop> {
        if pipeline.arguments.len() != arguments.len() {
            return Err(malformed(format!(
                "{} arguments are needed",
                pipeline.arguments.len()
            )));
        }
        let (mut scalars, mut inputs) = (Map::default(), Map::default());
        for (place, pair) in pipeline.arguments.iter().zip(arguments).enumerate() {
            let mismatch = || malformed(format!("argument {place} has the wrong type"));
            let (buffer, input, array) = match pair {
                (&Argument::Scalar(scalar), Arg::Scalars(values)) => {
                    let vars = pipeline.scalars[scalar].vars.iter().copied();
                    scalars.extend(vars.zip(values.iter().copied()));
                    continue;
                }
                (&argument, Arg::List(..)) if pipeline.is_list(argument) => continue,
                (&argument, _) if pipeline.is_list(argument) => return Err(mismatch()),
                (&Argument::Input(id), Arg::Buffer(array)) => {
                    (&pipeline.inputs[id.0], Some(id), array)
                }
                (&Argument::Output(output), Arg::Buffer(array)) => {
                    let output = &pipeline.outputs[output];
                    (&output.buffer, output.in_place_of, array)
                }
                _ => return Err(mismatch()),
            };
            let BufferArgument {
                scalar,
                components,
                ref dims,
                ..
            } = *buffer;
            if (scalar, components, dims.len())
                != (array.scalar, array.components, array.axes.len())
            {
                return Err(mismatch());
            }
            array.check_inside_whole(place)?;
            for (dim, (min, extent)) in dims.iter().zip(array.whole()) {
                scalars.extend([(dim.min, min.into()), (dim.extent, extent.into())]);
            }
            inputs.extend(input.map(|id| (id.0, array)));
        }
        scalars.extend(
            pipeline
                .clearance
                .map(|clearance| (clearance.var, false.into())),
        );
        let definitions = pipeline.stages.iter().map(|stage| {
            let mut builder = Builder::new(&scalars, stage.vars.clone());
            let nest = Nest {
                values: builder.nodes(&stage.values),
                ..Nest::default()
            };
            let updates = stage
                .updates
                .iter()
                .map(|update| Definition::update(update, &scalars));
            std::iter::once(Definition::new(builder, nest))
                .chain(updates)
                .collect()
        });
        let (definitions, read) = (definitions.collect(), vec![None; pipeline.inputs.len()]);
        Ok(Evaluator {
            pipeline,
            scalars,
            inputs,
            read,
            definitions,
            heap: Vec::new(),
            appended: Vec::new(),
            arrays: Arrays::default(),
            ended: Set::default(),
            passed_over: touches::passed_over(pipeline),
            budget,
        })
    }

    fn check_preconditions(&mut self) -> Result<(), Stop> {
        for precondition in &self.pipeline.preconditions {
            if !self.closed(precondition.condition)?.is_true() {
                return Err(self.refusal(precondition.code, &precondition.message));
            }
        }
        Ok(())
    }

    fn refusal(&mut self, code: ErrorCode, message: &[MessagePart]) -> Stop {
        let shown = message.iter().filter_map(|part| match part {
            MessagePart::Value(expr) => Some(self.closed(*expr)),
            MessagePart::Text(_) => None,
        });
        match shown.collect() {
            Ok(shown) => Stop::refused(code, message, shown),
            Err(stop) => stop,
        }
    }

    /// The value of an expression of the arguments alone.
    fn closed(&mut self, expr: Expr) -> Result<Value, Stop> {
        let mut builder = Builder::new(&self.scalars, Vec::new());
        let node = builder.node(expr);
        let mut formula = builder.formula;
        self.value(&mut formula, None, node)
    }

    fn fill(&mut self, stage: StageId, array: &Array) -> Result<Vec<Value>, Stop> {
        let mut values = Vec::new();
        for place in (0..array.values.len()).step_by(array.components) {
            let updates = self.pipeline.stage(stage).updates.len();
            let first = self.point(stage, updates, &array.locate(place).0)?;
            values.extend(&self.heap[first..first + array.components]);
        }
        Ok(values)
    }

    /// The items of a list, in the order in which its updates append them. The length and the
    /// places that compiled code goes by play no part, so that they can be judged.
    fn collect(&mut self, stage: StageId) -> Result<Vec<Value>, Stop> {
        // The pure definition reports what failed before the list began.
        self.point(stage, 0, &[])?;
        for number in 1..=self.pipeline.stage(stage).updates.len() {
            self.enter(stage, number, &[], |this, formula, nest| {
                this.run_loops(formula, (stage, number), nest, 0)
            })?;
        }
        Ok(std::mem::take(&mut self.appended))
    }

    /// Where in the heap a point of a stage is, as it stands after so many updates.
    fn point(&mut self, stage: StageId, updates: usize, point: &[i64]) -> Result<usize, Stop> {
        if let Some(iteration) = self.pipeline.ended_by(stage) {
            self.iterate(iteration)?;
        }
        // A definition that a later one overwrites still runs, since it can fail.
        if updates > 0 && self.pipeline.stage(stage).values[0].has_reports() {
            self.point(stage, 0, point)?;
        }
        for number in 1..=updates {
            let definition = &mut self.definitions[stage.0][number];
            let slice: Vec<i64> = definition
                .nest
                .domain
                .iter()
                .map(|&dim| point[dim])
                .collect();
            if !definition.begun.contains(&slice) {
                definition.begun.insert(slice.clone());
                self.enter(stage, number, &slice, |this, formula, nest| {
                    this.run_loops(formula, (stage, number), nest, 0)
                })?;
            }
        }
        let mut latest_first = self.definitions[stage.0][..=updates].iter().rev();
        if let Some(&first) = latest_first.find_map(|it| it.written.get(point)) {
            return Ok(first);
        }
        let values = self.enter(stage, 0, point, |this, formula, nest| {
            this.values(formula, None, &nest.values)
        })?;
        Ok(self.write((stage, 0), point.to_vec(), &values))
    }

    /// Runs `work` in a definition whose first variables have these values.
    fn enter<T>(
        &mut self,
        stage: StageId,
        number: usize,
        coordinates: &[i64],
        work: impl FnOnce(&mut Self, &mut Formula, &Nest) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let definition = &mut self.definitions[stage.0][number];
        let (mut formula, nest) = (
            std::mem::take(&mut definition.formula),
            definition.nest.clone(),
        );
        if formula.versions.is_empty() {
            let name = &self.pipeline.stage(stage).name;
            return Err(malformed(format!(
                "`{name}` is read outside its domain, or in a cycle"
            )));
        }
        for (node, &coordinate) in formula.nodes.iter_mut().zip(coordinates) {
            node.value = coordinate.into();
        }
        formula.versions[0] += 1;
        let result = work(self, &mut formula, &nest);
        self.definitions[stage.0][number].formula = formula;
        result
    }

    fn write(
        &mut self,
        (stage, number): (StageId, usize),
        site: Vec<i64>,
        values: &[Value],
    ) -> usize {
        let written = &mut self.definitions[stage.0][number].written;
        let first = *written.entry(site).or_insert(self.heap.len());
        self.heap
            .resize(self.heap.len().max(first + values.len()), Value::default());
        self.heap[first..first + values.len()].copy_from_slice(values);
        first
    }

    fn run_loops(
        &mut self,
        formula: &mut Formula,
        update: (StageId, usize),
        nest: &Nest,
        depth: usize,
    ) -> Result<(), Stop> {
        let owner = Some(update);
        if let Some(&RangeNodes { ends, reversed }) = nest.ranges.get(depth) {
            let locals = &self.pipeline.stage(update.0).updates[update.1 - 1].locals;
            let values = &mut self.definitions[update.0.0][update.1].locals;
            values.resize(locals.len(), Value::default());
            for (local, value) in locals.iter().zip(values) {
                if local.depth == nest.domain.len() + depth {
                    *value = Value::from_bits(local.next.scalar(), 0);
                }
            }
            for index in self.range(formula, owner, ends, reversed)? {
                formula.nodes[nest.domain.len() + depth].value = index;
                formula.versions[0] += 1;
                self.spend(1)?;
                self.run_loops(formula, update, nest, depth + 1)?;
            }
            return Ok(());
        }
        let mut writes = Vec::new();
        for AssignmentNodes {
            condition,
            site,
            values,
        } in &nest.assignments
        {
            if self.value(formula, owner, *condition)?.is_true() {
                let site = self.values(formula, owner, site)?;
                let site = site.into_iter().map(Value::as_index).collect();
                writes.push((site, self.values(formula, owner, values)?));
            }
        }
        self.definitions[update.0.0][update.1].locals =
            self.values(formula, owner, &nest.locals)?;
        for (site, values) in writes {
            match self.pipeline.list_of(update.0) {
                Some(list) => self.appended.extend(&values[..list.buffer.components]),
                None => _ = self.write(update, site, &values),
            }
        }
        Ok(())
    }

    fn range(
        &mut self,
        formula: &mut Formula,
        owner: Owner,
        [start, end]: [usize; 2],
        reversed: bool,
    ) -> Result<impl Iterator<Item = Value> + use<>, Stop> {
        let start = self.value(formula, owner, start)?.as_index();
        let end = self.value(formula, owner, end)?.as_index();
        let index = move |index: i64| {
            if reversed {
                end - 1 - (index - start)
            } else {
                index
            }
        };
        Ok((start..end).map(index).map(Value::from))
    }

    fn spend(&mut self, operations: u64) -> Result<(), Stop> {
        self.budget = self
            .budget
            .checked_sub(operations)
            .ok_or(Stop::OverBudget)?;
        Ok(())
    }

    fn values(
        &mut self,
        formula: &mut Formula,
        owner: Owner,
        nodes: &[usize],
    ) -> Result<Vec<Value>, Stop> {
        nodes
            .iter()
            .map(|&node| self.value(formula, owner, node))
            .collect()
    }

    fn value(&mut self, formula: &mut Formula, owner: Owner, place: usize) -> Result<Value, Stop> {
        let node = &formula.nodes[place];
        let version = formula.versions[node.scope];
        if node.version == ALWAYS || node.version == version {
            return Ok(node.value);
        }
        self.spend(1)?;
        let value = self.compute(formula, owner, place)?;
        let node = &mut formula.nodes[place];
        (node.value, node.version) = (value, version);
        Ok(value)
    }

    fn compute(
        &mut self,
        formula: &mut Formula,
        owner: Owner,
        place: usize,
    ) -> Result<Value, Stop> {
        let expr = formula.nodes[place].expr;
        let scalar = expr.scalar();
        let is_passed_over = !self.passed_over.is_empty() && self.passed_over.contains(&expr);
        let mut operand = |which: usize| {
            let node = formula.nodes[place].operands[which];
            self.value(formula, owner, node)
        };
        let overflow = || Stop::Refused {
            code: ErrorCode::Overflow,
            message: format!("{expr} overflows"),
        };
        let outside = || malformed(format!("{expr} is outside its array"));
        Ok(match *expr.kind() {
            // `as` is one of the values that an out-of-range `CastInRange` may give.
            Kind::Cast(from) | Kind::CastInRange(from) => operand(0)?.cast(from.scalar(), scalar),
            Kind::Bitcast(_) => Value::from_bits(scalar, operand(0)?.bits()),
            Kind::Unary(op, _) => operand(0)?.unary(op, scalar).ok_or_else(overflow)?,
            Kind::Binary(op @ (BinOp::And | BinOp::Or), ..) if scalar == Scalar::Bool => {
                let left = operand(0)?;
                if left.is_true() == (op == BinOp::Or) {
                    left
                } else {
                    operand(1)?
                }
            }
            Kind::Binary(op, ..) => operand(0)?
                .binary(op, operand(1)?, scalar)
                .ok_or_else(overflow)?,
            Kind::Compare(op, left, _) => {
                operand(0)?.compare(op, operand(1)?, left.scalar()).into()
            }
            Kind::Select(..) => {
                let arm = if operand(0)?.is_true() { 1 } else { 2 };
                operand(arm)?
            }
            Kind::MulAdd(..) => operand(0)?.mul_add(operand(1)?, operand(2)?, scalar),
            Kind::Assume(..) => {
                let value = operand(0)?;
                if !value.is_within(operand(1)?, operand(2)?, scalar) {
                    let message = format!("{} breaks {expr}", value.show(scalar));
                    return Err(Stop::fault(FaultKind::BrokenAssumption, message));
                }
                value
            }
            Kind::Read(ref read) if !operand(read.coords.len())?.is_true() => Value::default(),
            Kind::Read(ref read) => {
                let point = (0..read.coords.len()).map(|dim| Ok(operand(dim)?.as_index()));
                let point = point.collect::<Result<Vec<i64>, Stop>>()?;
                self.read(owner, read, &point)?
            }
            Kind::Call(Callee::Print { .. }, _) => operand(0)?,
            Kind::Broadcast(_) => {
                let items = vec![operand(0)?; expr.lanes() as usize];
                self.spend(expr.lanes().into())?;
                self.arrays.add(items)
            }
            Kind::Concat(ref items) => {
                let items = (0..items.len()).map(operand).collect::<Result<_, _>>()?;
                self.arrays.add(items)
            }
            Kind::Call(Callee::Item, _) => {
                let (array, place) = (operand(0)?, operand(1)?);
                self.arrays.item(array, place).ok_or_else(outside)?
            }
            Kind::Call(Callee::WithItem, _) => {
                let (array, place, value) = (operand(0)?, operand(1)?, operand(2)?);
                self.arrays
                    .with_item(array, place, value)
                    .ok_or_else(outside)?
            }
            Kind::Call(Callee::Touch, _) if is_passed_over => operand(0)?,
            Kind::Call(Callee::Touch, _) => operand(1).and_then(|_| operand(0))?,
            Kind::Call(Callee::Report, _) => match operand(1)?.bits() {
                0 => operand(0)?,
                code => {
                    let cause = &self.pipeline.failures
                        [FailureCause::place_of(Expr::int(FAILURE, code.into()))];
                    return Err(self.refusal(cause.code, &cause.message));
                }
            },
            Kind::Call(ref callee, _) => return Err(Stop::outside(callee.name())),
            Kind::Fold(_, component) => self.fold(formula, owner, place, component)?,
            _ => return Err(malformed(format!("{expr} has no meaning in an algorithm"))),
        })
    }

    fn fold(
        &mut self,
        formula: &mut Formula,
        owner: Owner,
        place: usize,
        component: usize,
    ) -> Result<Value, Stop> {
        let node = &formula.nodes[place];
        let (number, version) = (node.operands[0], formula.versions[node.scope]);
        if formula.loops[number].version != version {
            let fold = formula.loops[number].clone();
            let set = |formula: &mut Formula, values: Vec<Value>| {
                for (&accumulator, value) in fold.accumulators.iter().zip(values) {
                    formula.nodes[accumulator].value = value;
                }
            };
            let indices = self.range(formula, owner, fold.range, fold.reversed)?;
            let mut values = self.values(formula, owner, &fold.initial)?;
            for index in indices {
                set(formula, values.clone());
                formula.nodes[fold.var].value = index;
                formula.versions[fold.inner_scope] += 1;
                self.spend(1)?;
                if !self.value(formula, owner, fold.goes_on)?.is_true() {
                    break;
                }
                values = self.values(formula, owner, &fold.next)?;
            }
            set(formula, values);
            formula.loops[number].version = version;
        }
        Ok(formula.nodes[formula.loops[number].accumulators[component]].value)
    }

    fn read(&mut self, owner: Owner, read: &Read, point: &[i64]) -> Result<Value, Stop> {
        let found = match read.source {
            Source::Stage(stage) => {
                let updates = match owner {
                    Some((own, updates)) if own == stage => updates,
                    _ => self.pipeline.stage(stage).updates.len(),
                };
                let first = self.point(stage, updates, point)?;
                Some(self.heap[first + read.component])
            }
            Source::Input(id) => {
                let alone = || point.iter().map(|&at| (at, at)).collect();
                for (ends, &at) in self.read[id.0]
                    .get_or_insert_with(alone)
                    .iter_mut()
                    .zip(point)
                {
                    *ends = (ends.0.min(at), ends.1.max(at));
                }
                self.inputs[&id.0]
                    .at(point)
                    .map(|element| element[read.component])
            }
            Source::Local(place) => {
                owner.map(|(stage, number)| self.definitions[stage.0][number].locals[place])
            }
            Source::Table(id) => {
                let table = &self.pipeline.tables[id.0];
                let mut dims = table.extents.iter().zip(point).rev();
                let place = dims.try_fold(0, |place, (&extent, &at)| {
                    (0..extent as i64)
                        .contains(&at)
                        .then(|| place * extent + at as usize)
                });
                place.and_then(|place| Value::of(table.values[place]))
            }
        };
        found.ok_or_else(|| Stop::Refused {
            code: ErrorCode::OutOfBounds,
            message: format!(
                "`{}` has no point {point:?}",
                self.pipeline.name_of(read.source)
            ),
        })
    }
}

impl Definition {
    fn new(builder: Builder, nest: Nest) -> Definition {
        Definition {
            formula: builder.formula,
            nest: Rc::new(nest),
            ..Definition::default()
        }
    }

    fn update(update: &Update, scalars: &Map<Var, Value>) -> Definition {
        let mut builder = Builder::new(scalars, update.loops.iter().map(|each| each.var).collect());
        let mut nest = Nest::default();
        for each in &update.loops {
            match each.range {
                LoopRange::Domain(dim) => nest.domain.push(dim),
                LoopRange::Range {
                    start,
                    end,
                    reversed,
                } => {
                    nest.ranges.push(RangeNodes {
                        ends: [builder.node(start), builder.node(end)],
                        reversed,
                    });
                }
            }
        }
        for assignment in &update.assignments {
            let (site, values) = (
                builder.nodes(&assignment.site),
                builder.nodes(&assignment.values),
            );
            nest.assignments.push(AssignmentNodes {
                condition: builder.node(assignment.condition),
                site,
                values,
            });
        }
        nest.locals = update
            .locals
            .iter()
            .map(|it| builder.node(it.next))
            .collect();
        Definition::new(builder, nest)
    }
}
