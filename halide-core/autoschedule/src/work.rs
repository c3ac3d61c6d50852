//! What one definition does in each iteration: its operations and its reads.

use super::coords::{AXES, AxisSet, Coord, FIRST_RANGE, FOLD, Reader, Sides};
use super::sizes::{FEW, Sizes, length};
use halide_ir::{
    BinOp, Costs, Expr, Fold, Kind, LoopRange, Map, Read, Scalar, Set, Source, StageId, UnOp, Var,
};
use halide_schedule::{Plan, Reduction, may_fail_where_only_written};

/// The optimiser unrolls a fold of up to this many steps.
pub const SHORT_LOOP: i64 = 9;
/// The most copies of a body that the short folds around it are taken to make.
const MOST_COPIES: f64 = 81.0;
/// The most steps that a loop is taken to run if it can stop early.
const STEPS_BEFORE_A_STOP: f64 = 1024.0;

/// A stage, and the number of its definition.
pub type Def = (StageId, usize);

#[derive(Clone, Debug)]
pub struct Axis {
    pub id: usize,
    pub name: String,
    pub extent: i64,
    /// For a `domain()` loop, that no range depends on it. For a range, that its length is constant.
    pub is_fixed: bool,
}

/// The operations that depend on the same axes.
#[derive(Clone, Copy, Default)]
pub struct Operations {
    pub axes: AxisSet,
    /// How many run, with slow ones counted several times.
    pub count: f64,
    /// The same, each times the bytes of its result.
    pub bytes: f64,
    /// How many are in the code.
    pub size: f64,
}

#[derive(Clone)]
pub struct Access {
    pub source: Source,
    pub coords: Vec<Coord>,
    pub repeats: f64,
    /// The axes of the conditions that narrow it.
    pub guard: AxisSet,
    /// Whether it skips by a factor that is known only at run time.
    pub is_stretched: bool,
}

#[derive(Default)]
pub struct Work {
    /// The `domain()` loops from dimension 0, and the ranges from the innermost.
    pub domains: Vec<Axis>,
    pub ranges: Vec<Axis>,
    pub sides: Sides,
    pub iterations: f64,
    pub operations: Vec<Operations>,
    pub reads: Vec<Access>,
    /// The bytes of the narrowest and the widest value.
    pub widths: (u32, u32),
    /// Whether it writes only the point that its `domain()` loops name.
    pub is_pointwise: bool,
    /// The axes that decide where it writes, and those that do so irregularly.
    pub site: (AxisSet, AxisSet),
    /// The axes that it compares with constants.
    pub switches: AxisSet,
    /// Whether it is a reduction whose iterations may run in any order.
    pub commutes: bool,
    /// Whether it carries locals, and makes all its assignments in every iteration.
    pub is_plain_scan: bool,
    /// Whether it has a fold that may stop early.
    pub may_stop: bool,
    /// The steps of each fold that is inside no other, with those of the folds inside it.
    pub fold_steps: Map<Var, f64>,
    /// The folds that read along one axis irregularly and along another regularly, as a resampling does.
    pub resamplings: Set<Var>,
}

impl Work {
    pub fn of(
        plan: &Plan,
        costs: &Costs,
        sizes: &mut Sizes,
        probes: &mut u32,
        (stage, definition): Def,
    ) -> Work {
        let own = plan.pipeline.stage(stage);
        let whole = sizes.whole(Source::Stage(stage)).to_vec();
        let mut walker = Walker {
            reader: Reader {
                sizes,
                vars: Vec::new(),
                sides: [(0.0, 0.0); AXES],
                probes,
            },
            stage,
            costs,
            fuses: plan.pipeline.fast_math,
            work: Work {
                widths: (8, 1),
                ..Work::default()
            },
            known: Set::default(),
        };
        let (loops, names) = (
            own.loops(definition),
            &plan.of(stage).nests[definition].names,
        );
        let ends = loops.iter().flat_map(|(_, range)| match *range {
            LoopRange::Range { start, end, .. } => vec![start, end],
            LoopRange::Domain(_) => Vec::new(),
        });
        let ends: Vec<Expr> = ends.collect();
        for (at, (&(var, range), name)) in loops.iter().zip(names).enumerate() {
            let Walker { reader, work, .. } = &mut walker;
            let (id, side, coord, is_fixed) = match range {
                LoopRange::Domain(dim) => {
                    let is_free = !ends.iter().any(|end| end.uses(var));
                    (dim, whole[dim], Coord::along(dim), is_free)
                }
                LoopRange::Range { start, end, .. } => {
                    let id = (FIRST_RANGE + loops.len() - 1 - at).min(AXES - 1);
                    let (mut coord, steps, is_constant) = run_of(reader, start, end);
                    coord.add(&Coord::along(id), 1.0);
                    (id, (0.0, steps - 1.0), coord, is_constant)
                }
            };
            reader.sides[id] = side;
            reader.vars.push((var, coord));
            let axis = Axis {
                id,
                name: name.clone(),
                extent: length(side) as i64,
                is_fixed,
            };
            let list = if id < FIRST_RANGE {
                &mut work.domains
            } else {
                &mut work.ranges
            };
            list.insert(0, axis);
        }
        let exprs = match definition.checked_sub(1).map(|index| &own.updates[index]) {
            None => own.values.clone(),
            Some(update) => {
                for &coord in update.assignments.iter().flat_map(|each| &each.site) {
                    let Coord { moves, wild, .. } = walker.reader.coord(coord, false);
                    walker.work.site = (walker.work.site.0 | moves, walker.work.site.1 | wild);
                }
                let may_round = update.reassociate || plan.pipeline.fast_math;
                let may_be_factored =
                    !may_fail_where_only_written(&plan.pipeline, stage, definition);
                walker.work.commutes = may_be_factored
                    && Reduction::of(stage, update).is_some_and(|it| {
                        it.commutes() && it.operands.len() == 1 && (may_round || !it.rounds())
                    });
                let mut assignments = update.assignments.iter();
                walker.work.is_plain_scan =
                    !update.locals.is_empty() && assignments.all(|it| it.condition.is_true());
                update.exprs()
            }
        };
        let mut scope = Scope::new(1.0, 1.0);
        for expr in exprs {
            walker.visit(expr, &mut scope);
        }
        own.values.iter().for_each(|it| walker.note(it.scalar()));
        let mut work = walker.work;
        work.sides = walker.reader.sides;
        work.is_pointwise = work.domains.len() == own.vars.len();
        work.iterations = work.axes().map(|axis| axis.extent as f64).product();
        work
    }

    pub fn axes(&self) -> impl Iterator<Item = &Axis> {
        self.domains.iter().chain(&self.ranges)
    }

    pub fn axis(&self, id: usize) -> Option<&Axis> {
        self.axes().find(|axis| axis.id == id)
    }

    pub fn extent(&self, id: usize) -> i64 {
        length(self.sides[id]) as i64
    }

    /// The `domain()` loops that are too long to be channels.
    pub fn long_domains(&self) -> impl DoubleEndedIterator<Item = &Axis> + Clone {
        self.domains.iter().filter(|axis| axis.extent > FEW)
    }

    /// The iterations for each point of the `domain()` loops.
    pub fn steps(&self) -> f64 {
        self.ranges.iter().map(|axis| axis.extent as f64).product()
    }

    /// Whether it runs ranges for each point on its own.
    pub fn is_reduction(&self) -> bool {
        self.is_pointwise && !self.ranges.is_empty()
    }
}

/// Where a range starts, its typical length, and whether that is a constant.
fn run_of(reader: &mut Reader, start: Expr, end: Expr) -> (Coord, f64, bool) {
    let (mut first, last) = (reader.coord(start, false), reader.coord(end, false));
    let constant = halide_analysis::Linear::difference(end, start).filter(|it| it.terms.is_empty());
    let steps = match &constant {
        Some(length) => length.constant as f64,
        None => (reader.middle(&last) - reader.middle(&first)).max((last.high - last.low) / 2.0),
    };
    first.is_elastic |= constant.is_none();
    (first, steps.clamp(1.0, 1e9).ceil(), constant.is_some())
}

/// The body of a definition, or one copy of a fold's.
struct Scope {
    /// The axes on which each node depends.
    done: Map<Expr, AxisSet>,
    folds: Map<Var, AxisSet>,
    /// The steps of the folds around it that stay loops, and of those that are unrolled.
    repeats: f64,
    copies: f64,
    /// The most steps that a fold inside takes.
    inner_steps: f64,
}

impl Scope {
    fn new(repeats: f64, copies: f64) -> Scope {
        Scope {
            done: Map::default(),
            folds: Map::default(),
            repeats,
            copies,
            inner_steps: 1.0,
        }
    }
}

struct Walker<'a> {
    reader: Reader<'a>,
    stage: StageId,
    costs: &'a Costs,
    /// Whether a product may join the sum after it.
    fuses: bool,
    work: Work,
    /// The reads so far, by source and coordinates.
    known: Set<(Source, Vec<u64>)>,
}

impl Walker<'_> {
    fn note(&mut self, scalar: Scalar) {
        if !matches!(scalar, Scalar::Bool | Scalar::Index) {
            let (least, most) = self.work.widths;
            self.work.widths = (least.min(scalar.bytes()), most.max(scalar.bytes()));
        }
    }

    fn visit(&mut self, node: Expr, scope: &mut Scope) -> AxisSet {
        if let Some(&axes) = scope.done.get(&node) {
            return axes;
        }
        let mut axes = 0;
        match node.kind() {
            Kind::Int(_) | Kind::Float(_) => {}
            Kind::Var(var) => {
                let known = self.reader.vars.iter().rfind(|it| it.0 == *var);
                axes = known.map_or(0, |it| it.1.moves);
            }
            Kind::Fold(fold, _) => axes = self.fold(fold, scope),
            // It costs what it becomes, and `sin` and `cos` of one angle share most of that.
            Kind::Intrinsic(intrinsic, operands) => {
                axes = self.visit(intrinsic.expansion(operands), scope);
            }
            Kind::Read(read) => {
                for &coord in &read.coords {
                    axes |= self.visit(coord, scope);
                }
                if read.source == Source::Stage(self.stage)
                    || matches!(read.source, Source::Local(_))
                {
                    axes = self.work.axes().fold(axes, |all, it| all | 1 << it.id);
                } else {
                    let guard = self.visit(read.guard, scope);
                    self.read(
                        read,
                        guard,
                        if axes & FOLD == 0 { 1.0 } else { scope.repeats },
                    );
                }
                self.note(node.scalar());
            }
            // A mode leaves the loop, so only one arm runs, and the choice costs nothing.
            &Kind::Select(mode, a, b) if self.reader.sizes.is_of_arguments(mode) => {
                let [larger, smaller] = match a.tree_size() >= b.tree_size() {
                    true => [a, b],
                    false => [b, a],
                };
                axes = self.visit(larger, scope);
                let counted = self.work.operations.clone();
                axes |= self.visit(smaller, scope);
                self.work.operations = counted;
                self.note(node.scalar());
            }
            kind => {
                let mut bytes = node.scalar().bytes();
                kind.for_each_child(&mut |child| {
                    axes |= self.visit(child, scope);
                    bytes = bytes.max(child.scalar().bytes());
                });
                if let Kind::Compare(_, a, b) = kind
                    && a.scalar() == Scalar::Index
                    && (a.is_constant() || b.is_constant())
                {
                    self.work.switches |= axes;
                }
                self.operation(node, axes, bytes, scope);
            }
        }
        scope.done.insert(node, axes);
        axes
    }

    fn operation(&mut self, node: Expr, axes: AxisSet, bytes: u32, scope: &Scope) {
        let scalar = node.scalar();
        let mut is_of_coordinates = scalar == Scalar::Index;
        node.kind()
            .for_each_child(&mut |child| is_of_coordinates |= child.scalar() == Scalar::Index);
        let weight = match node.kind() {
            // Arithmetic on coordinates is mostly hoisted, or folded into addresses.
            _ if axes == 0
                || matches!(scalar, Scalar::Index | Scalar::Bool) && !node.has_reads() =>
            {
                return;
            }
            Kind::Binary(BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid, _, by) => {
                match (scalar.is_float(), by.is_constant()) {
                    (false, true) => self.costs.division_by_constant,
                    (false, false) => self.costs.integer_division,
                    (true, true) if self.fuses => 1.0,
                    (true, _) => self.costs.float_division,
                }
            }
            Kind::Binary(BinOp::Mul, ..) if self.fuses && scalar.is_float() => {
                self.costs.fused_product
            }
            Kind::Unary(UnOp::Sqrt, _) => self.costs.square_root,
            Kind::Call(..) => self.costs.call,
            _ => 1.0,
        };
        if !is_of_coordinates {
            self.note(scalar);
        }
        let count = weight * if axes & FOLD == 0 { 1.0 } else { scope.repeats };
        let all = &mut self.work.operations;
        let at = all
            .iter()
            .position(|it| it.axes == axes)
            .unwrap_or_else(|| {
                all.push(Operations {
                    axes,
                    ..Operations::default()
                });
                all.len() - 1
            });
        all[at].count += count;
        all[at].bytes += count * f64::from(if is_of_coordinates { 4 } else { bytes });
        all[at].size += 1.0;
    }

    fn read(&mut self, read: &Read, guard: AxisSet, repeats: f64) {
        let is_input = !matches!(read.source, Source::Stage(_));
        let coords = read
            .coords
            .iter()
            .map(|&it| self.reader.coord(it, is_input));
        let coords: Vec<Coord> = coords.collect();
        let mut is_product = |node: Expr| match *node.kind() {
            Kind::Binary(BinOp::Mul, a, b) => {
                node.scalar() == Scalar::Index && !a.is_constant() && !b.is_constant()
            }
            _ => false,
        };
        if self
            .known
            .insert((read.source, coords.iter().map(Coord::key).collect()))
        {
            self.work.reads.push(Access {
                source: read.source,
                coords,
                repeats,
                guard,
                is_stretched: read.coords.iter().any(|it| it.contains(&mut is_product)),
            });
        }
    }

    fn fold(&mut self, fold: &Fold, scope: &mut Scope) -> AxisSet {
        if let Some(&axes) = scope.folds.get(&fold.var) {
            return axes;
        }
        let mut axes = 0;
        for &part in fold.initial.iter().chain([&fold.start, &fold.end]) {
            axes |= self.visit(part, scope);
        }
        let before = fold.invariants().into_iter();
        let before = Vec::from_iter(before.map(|part| (part, self.visit(part, scope))));
        let (first, steps, is_constant) = run_of(&mut self.reader, fold.start, fold.end);
        self.work.may_stop |= fold.may_stop_early();
        let steps = if fold.may_stop_early() {
            steps.min(STEPS_BEFORE_A_STOP)
        } else {
            steps
        };
        let is_short =
            is_constant && steps <= SHORT_LOOP as f64 && scope.copies * steps <= MOST_COPIES;
        let (outer, in_loop) = (self.reader.vars.len(), scope.repeats > 1.0);
        // The accumulators depend on all that the body does.
        let mut total = Coord::default();
        total.moves = if is_short && !in_loop {
            axes
        } else {
            axes | FOLD
        };
        for (var, coord) in &self.reader.vars {
            if fold.next.iter().any(|next| next.uses(*var)) {
                total.moves |= coord.moves;
            }
        }
        (total.low, total.high, total.wild) = (-1e9, 1e9, total.moves);
        let (mut inner_steps, earlier_reads) = (1.0, self.work.reads.len());
        for step in 0..if is_short { steps as i64 } else { 1 } {
            let (mut coord, mut body) = (first, Scope::new(scope.repeats * steps, scope.copies));
            if is_short {
                body = Scope::new(scope.repeats, scope.copies * steps);
                coord.add(&Coord::between(step as f64, step as f64), 1.0);
            } else {
                coord.add(&Coord::between(0.0, steps - 1.0), 1.0);
                coord.moves |= FOLD;
            }
            body.done.extend(before.iter().copied());
            self.reader.vars.push((fold.var, coord));
            let totals = fold.accumulators.iter().map(|&var| (var, total));
            self.reader.vars.extend(totals);
            for &next in &fold.next {
                self.visit(next, &mut body);
            }
            self.reader.vars.truncate(outer);
            inner_steps = body.inner_steps;
        }
        let resamples = |read: &Access| match &read.coords[..] {
            [first, others @ ..] => {
                first.wild & 1 != 0 && others.iter().any(|it| it.wild == 0 && it.moves & !FOLD > 1)
            }
            [] => false,
        };
        if steps > 2.0 && self.work.reads[earlier_reads..].iter().any(resamples) {
            self.work.resamplings.insert(fold.var);
        }
        scope.inner_steps = scope.inner_steps.max(steps * inner_steps);
        self.work.fold_steps.insert(fold.var, steps * inner_steps);
        axes = if in_loop {
            total.moves
        } else {
            total.moves & !FOLD
        };
        scope.folds.insert(fold.var, axes);
        axes
    }
}
