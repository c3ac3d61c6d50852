//! What a call checks before it writes anything. All of it comes from the algorithm alone.
//!
//! The regions of the whole call are inferred from the outputs' parts. A blur that reads
//! `input(x - 1)` to `input(x + 1)` then begins like this:
//!
//! ```text
//! check the preconditions
//! if the output is not empty:
//!     check that each stage's coordinates fit in i32
//!     check input.part.min <= out.part.min - 1 and out.part.max + 1 <= input.part.max
//!     the loops
//! ```
//!
//! The later passes rely on these checks: no access tests its bounds, and `Index` arithmetic is
//! taken to be exact.

use halide_analysis::bounds::Interval;
use halide_analysis::regions::{Flow, Region, Regions, Scope};
use halide_analysis::{Facts, Linear};
use halide_ir::{
    BinOp, Block, Buffer, Clearance, ErrorCode, Expr, Function, InputId, Kind, LoopRange, Map,
    MessagePart, Parameter, ParameterDimension, Pipeline, Scalar, Set, Source, StageId, Stmt,
    Table, TableId, Var,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;

/// What every caller guarantees of its buffers' regions.
pub fn argument_facts(pipeline: &Pipeline) -> Facts {
    let mut facts = Facts::default();
    let outputs = pipeline
        .outputs
        .iter()
        .filter(|output| output.in_place_of.is_none());
    for dim in pipeline
        .inputs
        .iter()
        .chain(outputs.map(|output| &output.buffer))
        .flat_map(|buffer| buffer.dims.iter().chain(&buffer.part))
    {
        facts.dimension(dim.min, dim.extent);
    }
    facts
}

pub fn check_preconditions(pipeline: &Pipeline, facts: &mut Facts) -> Block {
    let check = |each: &halide_ir::Precondition| {
        facts.assume(each.condition);
        let message = [
            vec![format!("{}: ", pipeline.name).into()],
            each.message.clone(),
        ]
        .concat();
        Stmt::Check {
            condition: each.condition,
            code: each.code,
            message,
        }
    };
    pipeline.preconditions.iter().map(check).collect()
}

/// Whether any output has a point to compute.
pub fn has_work(pipeline: &Pipeline) -> Expr {
    pipeline
        .outputs
        .iter()
        .map(|output| Region::of(&output.buffer.part).used)
        .fold(Expr::bool(false), Expr::or)
}

/// Gives a large expression a name, so that those built on it stay small.
pub fn bind(name: &str, value: Expr, facts: &mut Facts, block: &mut Block) -> Expr {
    let value = facts.simplify(value);
    let is_small = |linear: Linear| {
        linear.terms.len() <= 2 && linear.terms.iter().all(|(term, _)| term.as_var().is_some())
    };
    if value.tree_size() == 1 || (value.scalar() == Scalar::Index && is_small(Linear::of(value))) {
        return value;
    }
    let var = Var::fresh(name, value.ty());
    facts.define(var, value);
    block.push(Stmt::Let(var, value));
    var.expr()
}

/// Names the ends of a region. An unused one becomes the origin, which is safe to compute with.
pub fn bind_region(name: &str, region: &Region, facts: &mut Facts, block: &mut Block) -> Region {
    let mut bound = region.clone();
    bound.used = bind(&format!("{name}.used"), region.used, facts, block);
    for (index, dim) in bound.dims.iter_mut().enumerate() {
        let extent = facts.simplify(dim.max - dim.min).as_i64();
        let settled = |end: Expr| {
            if bound.used.is_true() || end.is_constant() {
                end
            } else {
                bound.used.select(end, 0)
            }
        };
        dim.min = bind(
            &format!("{name}.min{index}"),
            settled(dim.min),
            facts,
            block,
        );
        dim.max = match extent {
            Some(extent) => facts.simplify(dim.min + extent),
            None => bind(
                &format!("{name}.max{index}"),
                settled(dim.max),
                facts,
                block,
            ),
        };
    }
    bound
}

/// The regions of a whole call, and the statements that compute and check them.
pub struct Entry<'a> {
    pipeline: &'a Pipeline,
    regions: Regions<'a>,
    facts: &'a mut Facts,
    pub block: Block,
    pub flow: Flow,
}

impl<'a> Entry<'a> {
    /// Infers the regions, and checks that no coordinate overflows.
    pub fn new(pipeline: &'a Pipeline, facts: &'a mut Facts) -> Result<Self> {
        let mut regions = Regions::new(pipeline, &pipeline.stages);
        let needs = regions.output_needs(&mut |expr| facts.simplify(expr));
        let mut bindings = Vec::new();
        let flow = regions.flow(needs, &|_| false, &mut |stage, region| {
            let mut lets = Block::new();
            let region = bind_region(&pipeline.stage(stage).name, &region, facts, &mut lets);
            bindings.push((stage, lets));
            Ok(region)
        })?;
        let mut entry = Entry {
            pipeline,
            regions,
            facts,
            block: Block::new(),
            flow,
        };
        let mut fits = Fits::default();
        for (stage, lets) in bindings {
            // A later stage's region is computed from this one's, which must not have overflowed.
            if !lets.is_empty() {
                entry.check_fits(std::mem::take(&mut fits));
            }
            entry.block.extend(lets);
            let (name, stored) = (
                &pipeline.stage(stage).name,
                entry.flow.stored[&stage].clone(),
            );
            let is_own_buffer = pipeline.output_of(stage).is_some_and(|output| {
                let own =
                    Region::of(&output.buffer.part).map(&mut |expr| entry.facts.simplify(expr));
                own.dims == stored.map(&mut |expr| entry.facts.simplify(expr)).dims
            });
            if !is_own_buffer {
                stored
                    .dims
                    .iter()
                    .for_each(|&dim| fits.add(name, dim, stored.used));
            }
            entry.add_intermediates(stage, &mut fits)?;
        }
        entry.check_fits(fits);
        entry.bind_clearance();
        Ok(entry)
    }

    /// Decides whether the call is all clear.
    fn bind_clearance(&mut self) {
        let Some(Clearance {
            var,
            mut condition,
            covers_reads,
        }) = self.pipeline.clearance
        else {
            return;
        };
        let inputs = self.pipeline.inputs.iter().enumerate();
        let inputs =
            inputs.map(|(id, input)| (Source::Input(InputId(id)), Region::of(&input.dims).dims));
        let tables = self.pipeline.tables.iter().enumerate();
        let tables = tables.map(|(id, table)| (Source::Table(TableId(id)), edges_of(table)));
        for (source, given) in inputs.chain(tables).filter(|_| covers_reads) {
            let Some(needed) = self.flow.needed.get(&source) else {
                continue;
            };
            let needed = needed.map(&mut |expr| expr.substitute(var, Expr::bool(true)));
            let holds = needed
                .dims
                .iter()
                .zip(given)
                .map(|(&needed, given)| covers(given, needed));
            condition = condition.and((!needed.used).or(Expr::all(holds)));
        }
        self.block
            .push(Stmt::Let(var, self.facts.simplify(condition)));
    }

    /// A caller who gives an empty input is asking how large it must be for every read that may happen.
    fn widen_for_empty_inputs(&mut self) {
        let Some(Clearance { var, .. }) = self.pipeline.clearance else {
            return;
        };
        for (id, input) in self.pipeline.inputs.iter().enumerate() {
            if let Some(needed) = self.flow.needed.get_mut(&Source::Input(InputId(id))) {
                let is_clear = var.expr() | !Region::of(&input.dims).used;
                *needed = needed.map(&mut |expr| expr.substitute(var, is_clear));
            }
        }
    }

    /// Adds the ranges, and the parts of indices that could overflow even 64 bits if left unchecked.
    fn add_intermediates(&mut self, stage: StageId, fits: &mut Fits) -> Result<()> {
        let own = self.pipeline.stage(stage);
        let needed = self.flow.needed[&Source::Stage(stage)].clone();
        // These checks come before the call is known to be all clear, and must let that be worked out.
        let clear = Vec::from_iter(self.pipeline.clearance.map(|it| (it.var, Expr::bool(true))));
        let if_clear = |expr: Expr| expr.substitute_all(&clear);
        for (definition, region) in self
            .regions
            .definition_regions(stage, &needed)?
            .iter()
            .enumerate()
        {
            let outer = self.regions.scope(stage, definition, region)?;
            let mut add =
                |regions: &mut Regions, expr: Expr, scope: &Scope, used: Expr, whole: bool| {
                    for part in risky_parts(expr).into_iter().chain(whole.then_some(expr)) {
                        if let Ok(interval) = regions.interval(if_clear(part), scope) {
                            fits.add(&own.name, interval, if_clear(used));
                        }
                    }
                };
            let loops = definition
                .checked_sub(1)
                .map_or(&[][..], |index| &own.updates[index].loops);
            for (depth, each) in loops.iter().enumerate() {
                if let LoopRange::Range { start, end, .. } = each.range {
                    add(&mut self.regions, start, &outer, outer.used[depth], true);
                    add(
                        &mut self.regions,
                        end - 1,
                        &outer,
                        outer.used[depth + 1],
                        true,
                    );
                }
            }
            for group in self.regions.summary(stage, definition).iter() {
                let scope = self.regions.narrow(&outer, group);
                for end in group
                    .folds
                    .iter()
                    .filter(|fold| !fold.is_endless)
                    .flat_map(|fold| [fold.start, fold.end - 1])
                {
                    add(&mut self.regions, end, &scope, scope.used[0], true);
                }
                for &(_, aliased) in &group.aliases {
                    add(&mut self.regions, aliased, &scope, scope.used[0], false);
                }
                for coord in group.accesses.iter().flat_map(|access| &access.coords) {
                    add(&mut self.regions, coord.base, &scope, scope.used[0], false);
                }
            }
        }
        Ok(())
    }

    fn check_fits(&mut self, fits: Fits) {
        for Extreme {
            stage,
            base,
            offset,
            used,
            is_upper,
        } in fits.extremes
        {
            let value = base + offset;
            let holds = if is_upper {
                value.le(i64::from(i32::MAX))
            } else {
                value.ge(i64::from(i32::MIN))
            };
            let start = format!(
                "{}: a coordinate in `{stage}` would be ",
                self.pipeline.name
            );
            let message = vec![
                start.into(),
                self.facts.simplify(value).into(),
                ", which overflows i32".into(),
            ];
            let check = self.check((!used).or(holds), ErrorCode::Overflow, message);
            self.block.extend(check);
        }
    }

    /// Nothing, if the condition is sure to hold.
    fn check(&mut self, condition: Expr, code: ErrorCode, message: Vec<MessagePart>) -> Block {
        let condition = self.facts.simplify(condition);
        Block::from_iter((!condition.is_true()).then_some(Stmt::Check {
            condition,
            code,
            message,
        }))
    }

    /// What is needed of an input or table, if anything may be.
    fn needed(&mut self, source: Source) -> Result<Option<Region>> {
        let Some(region) = self.flow.needed.get(&source) else {
            return Ok(None);
        };
        self.regions.require_bounded(source, region)?;
        Ok(Some(bind_region(
            &format!("{}.needed", self.pipeline.name_of(source)),
            region,
            self.facts,
            &mut self.block,
        )))
    }

    /// Checks that each table, and the part of each input that is in memory, holds what is needed of it.
    pub fn check_sources(&mut self) -> Result<()> {
        for (index, input) in self.pipeline.inputs.iter().enumerate() {
            let Some(needed) = self.needed(Source::Input(InputId(index)))? else {
                continue;
            };
            let (whole, part) = (Region::of(&input.dims), Region::of(&input.part));
            for dim in 0..input.dims.len() {
                let check = self.check_covers(&input.name, dim, &needed, part.dims[dim]);
                // Behind a boundary condition only a part can be too small, so other calls skip the check.
                let fits = (!needed.used).or(covers(whole.dims[dim], needed.dims[dim]));
                let may_fail = match self.facts.simplify(fits).is_true() {
                    true => input.part[dim]
                        .extent
                        .expr()
                        .differs(input.dims[dim].extent),
                    false => Expr::bool(true),
                };
                self.block.extend(Stmt::when(may_fail, check));
            }
        }
        for (index, table) in self.pipeline.tables.iter().enumerate() {
            let source = Source::Table(TableId(index));
            let Some(needed) = self.needed(source)? else {
                continue;
            };
            for (dim, &extent) in table.extents.iter().enumerate() {
                if let (Some(min), Some(max)) =
                    (needed.dims[dim].min.as_i64(), needed.dims[dim].max.as_i64())
                    && needed.used.is_true()
                    && (min < 0 || max >= extent as i64)
                {
                    let is_read = |expr: &Expr| matches!(expr.kind(), Kind::Read(read) if read.source == source);
                    let reads = self.pipeline.spans.iter().filter(|(expr, _)| is_read(expr));
                    let span = reads
                        .map(|(_, span)| *span)
                        .min_by_key(|span| span.start)
                        .unwrap_or(table.span);
                    refuse!(
                        span,
                        "`{}` has {extent} entries, but its index may be anywhere in {min}..={max}; clamp the index",
                        table.name
                    );
                }
                let check = self.check_covers(&table.name, dim, &needed, edges_of(table)[dim]);
                self.block.extend(check);
            }
        }
        Ok(())
    }

    fn check_covers(&mut self, name: &str, dim: usize, needed: &Region, given: Interval) -> Block {
        let Interval { min, max } = needed.dims[dim];
        let message = vec![
            format!(
                "{}: `{name}` is too small in dimension {dim}: ",
                self.pipeline.name
            )
            .into(),
            min.into(),
            "..".into(),
            (max + 1).into(),
            " is needed, but ".into(),
            given.min.into(),
            "..".into(),
            (given.max + 1).into(),
            " was given".into(),
        ];
        self.check(
            (!needed.used).or(covers(given, needed.dims[dim])),
            ErrorCode::OutOfBounds,
            message,
        )
    }
}

pub fn covers(given: Interval, needed: Interval) -> Expr {
    given.min.le(needed.min) & needed.max.le(given.max)
}

pub fn edges_of(table: &Table) -> Vec<Interval> {
    let edges = |&extent: &usize| Interval::new(Expr::index(0), Expr::index(extent as i64 - 1));
    table.extents.iter().map(edges).collect()
}

/// The values that must fit in `i32`. Of those that differ by a constant, only the extremes matter.
#[derive(Default)]
struct Fits {
    extremes: Vec<Extreme>,
    places: Map<(Expr, Expr, bool), usize>,
}

struct Extreme {
    stage: String,
    base: Expr,
    offset: i64,
    used: Expr,
    is_upper: bool,
}

impl Fits {
    fn add(&mut self, stage: &str, interval: Interval, used: Expr) {
        for (end, is_upper) in [(interval.min, false), (interval.max, true)] {
            let mut linear = Linear::of(end);
            let offset = std::mem::take(&mut linear.constant);
            let new = Extreme {
                stage: stage.to_owned(),
                base: linear.to_expr(),
                offset,
                used,
                is_upper,
            };
            let place = *self
                .places
                .entry((new.base, used, is_upper))
                .or_insert(self.extremes.len());
            match self.extremes.get_mut(place) {
                None => self.extremes.push(new),
                Some(known) if offset != known.offset && (offset > known.offset) == is_upper => {
                    *known = new
                }
                Some(_) => {}
            }
        }
    }
}

/// The parts of an index that could overflow even if the whole fits, operands first: products with
/// their factors, and 64-bit arguments.
fn risky_parts(index: Expr) -> Vec<Expr> {
    fn visit(node: Expr, seen: &mut Set<Expr>, parts: &mut Vec<Expr>) {
        if node.scalar() != Scalar::Index || !seen.insert(node) {
            return;
        }
        node.kind()
            .for_each_child(&mut |child| visit(child, seen, parts));
        // Doubling a coordinate that fits in `i32` cannot come near the limits of an `Index`.
        let is_small = |factor: Expr| factor.as_i64().is_some_and(|n| n.abs() <= 2);
        match *node.kind() {
            Kind::Binary(BinOp::Mul, a, b) if !is_small(a) && !is_small(b) => {
                parts.extend([a, b].into_iter().filter(|factor| factor.tree_size() > 1));
                parts.push(node);
            }
            Kind::Cast(value) if value.scalar().bits() == 64 && !value.has_reads() => {
                parts.push(node)
            }
            _ => {}
        }
    }
    let mut parts = Vec::new();
    visit(index, &mut Set::default(), &mut parts);
    parts
}

/// Makes `function` store what a call needs of each input in one more parameter.
pub fn report_required(pipeline: &Pipeline, function: &mut Function) -> Result<()> {
    let buffer = Buffer::fresh("required", Scalar::I64);
    let dims = vec![ParameterDimension::fresh("required")];
    function.parameters.push(Parameter::Buffer {
        buffer,
        dims,
        spacing: Default::default(),
        written: true,
    });
    function.constants.clear();
    let mut facts = argument_facts(pipeline);
    function.body = check_preconditions(pipeline, &mut facts);
    let mut entry = Entry::new(pipeline, &mut facts)?;
    entry.widen_for_empty_inputs();
    let mut values = Vec::new();
    for (index, input) in pipeline.inputs.iter().enumerate() {
        let Some(needed) = entry.needed(Source::Input(InputId(index)))? else {
            values.extend(vec![Expr::index(0); 2 * input.dims.len()]);
            continue;
        };
        let mut fits = Fits::default();
        for (dim, &interval) in needed.dims.iter().enumerate() {
            fits.add(&input.name, interval, needed.used);
            values.extend(
                [interval.min, needed.extent(dim)].map(|value| needed.used.select(value, 0)),
            );
        }
        entry.check_fits(fits);
    }
    let store = |(place, value): (usize, Expr)| {
        Stmt::store(buffer, Expr::index(place as i64), value.cast(Scalar::I64))
    };
    function.body.extend(entry.block);
    function
        .body
        .extend(values.into_iter().enumerate().map(store));
    Ok(())
}
