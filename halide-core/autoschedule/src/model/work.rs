//! What one definition does in each iteration: its operations and its reads.

use super::chains::{chain, unhidden};
use super::coords::{AXES, AxisSet, Coord, FIRST_RANGE, FOLD, INNER_LOOPS, Reader, Sides};
use super::sizes::{FEW, Side, Sizes, length};
use halide_analysis::Linear;
use halide_ir::{
    BinOp, Callee, Expr, Fold, Kind, LoopRange, Map, Read, Scalar, Set, Source, StageId, UnOp, Var,
};
use halide_schedule::{Plan, Reduction, may_fail_where_only_written};

/// The optimiser unrolls a fold of up to this many steps.
pub const SHORT_LOOP: i64 = 9;
/// The most copies of a body that the short folds around it are taken to make.
const MOST_COPIES: f64 = 81.0;
/// The most steps that a loop is taken to run if it can stop early.
const STEPS_BEFORE_A_STOP: f64 = 1024.0;
/// The cycles that each of its steps then waits to learn whether any lane goes on.
const STOP_TEST: f64 = 16.0;

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub id: usize,
    /// Its place among the definition's loops, from the outermost.
    pub place: usize,
    pub extent: i64,
    /// For a `domain()` loop, that no range depends on it. For a range, that its length is constant.
    pub is_fixed: bool,
}

/// The kinds of operation that have prices of their own.
#[derive(Clone, Copy)]
pub enum Class {
    Simple,
    /// A product of floats that joins the sum after it.
    Fused,
    /// A product of integers, or their quotient by a constant.
    Product,
    /// A change of width.
    Conversion,
    /// A quotient or a root of floats.
    Quotient,
    IntegerQuotient,
    Call,
}

pub const CLASSES: usize = Class::Call as usize + 1;

/// The operations that depend on the same axes.
#[derive(Clone, Copy, Default)]
pub struct Operations {
    pub axes: AxisSet,
    /// How many of each [`Class`] run.
    pub counts: [f64; CLASSES],
    /// The same, each times the bytes of its widest operand.
    pub bytes: [f64; CLASSES],
    /// How many are in the code.
    pub size: f64,
}

#[derive(Clone)]
pub struct Access {
    pub source: Source,
    /// The [node](super::Node) that is read, once the model has numbered them.
    pub node: usize,
    pub coords: Vec<Coord>,
    pub repeats: f64,
    /// The axes of the conditions that narrow it.
    pub guard: AxisSet,
    /// Whether it skips by a factor that is known only at run time, or is [scaled](Coord::is_scaled).
    pub is_stretched: bool,
    /// Whether it is in a loop whose length is known only at run time.
    pub is_repeated: bool,
}

/// A loop over the neighbours of a point, whose length an argument decides.
#[derive(Clone, Copy)]
pub struct Window {
    pub length: Expr,
    /// Whether the next point's window starts where this one ends, as in a box filter that shrinks.
    pub is_stride: bool,
}

#[derive(Default)]
pub struct Work {
    /// The [node](super::Node) that it defines, and which of that one's definitions it is.
    pub node: usize,
    pub definition: usize,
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
    /// Where it writes.
    pub site: Vec<Coord>,
    /// The cycles from one iteration's result to that of the next, which waits for it.
    pub chain: f64,
    /// The same for all the steps of its folds, in one iteration.
    pub fold_chain: f64,
    /// The axes that it compares with constants, or chooses constants by.
    pub switches: AxisSet,
    /// Whether it is a reduction of one value, whose iterations may run in any order.
    pub commutes: bool,
    /// Whether parts of its outermost range may have partial results of their own.
    pub may_factor: bool,
    /// Whether it carries locals, and makes all its assignments in every iteration.
    pub is_plain_scan: bool,
    /// Whether it carries locals, or may leave a loop early.
    pub has_state: bool,
    /// The steps of each fold that is inside no other, with those of the folds inside it.
    pub fold_steps: Map<Var, f64>,
    /// The folds that read along one axis irregularly and along another regularly, as a resampling does.
    pub resamplings: Set<Var>,
    pub windows: Vec<Window>,
}

impl Work {
    pub fn of(
        plan: &Plan,
        sizes: &mut Sizes,
        probes: &mut u32,
        stage: StageId,
        definition: usize,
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
            fuses: plan.pipeline.fast_math,
            work: Work {
                node: stage.0,
                definition,
                widths: (8, 1),
                site: (0..own.vars.len()).map(Coord::along).collect(),
                ..Work::default()
            },
            lengths: Vec::new(),
            known: Set::default(),
        };
        let loops = own.loops(definition);
        let ends = loops.iter().flat_map(|(_, range)| match *range {
            LoopRange::Range { start, end, .. } => vec![start, end],
            LoopRange::Domain(_) => Vec::new(),
        });
        let ends: Vec<Expr> = ends.collect();
        for (at, &(var, range)) in loops.iter().enumerate() {
            let Walker {
                reader,
                work,
                lengths,
                ..
            } = &mut walker;
            let (id, side, coord, is_fixed) = match range {
                LoopRange::Domain(dim) => {
                    let is_free = !ends.iter().any(|end| end.uses(var));
                    (dim, whole[dim], Coord::along(dim), is_free)
                }
                LoopRange::Range { start, end, .. } => {
                    let id = (FIRST_RANGE + loops.len() - 1 - at).min(AXES - 1);
                    let (mut coord, steps, is_constant) = run_of(reader, start, end, 1 << id);
                    lengths.extend(length_of(reader, start, end).map(|length| (var, length)));
                    coord.add(&Coord::along(id), 1.0);
                    (id, (0.0, steps - 1.0), coord, is_constant)
                }
            };
            reader.sides[id] = side;
            reader.vars.push((var, coord));
            let axis = Axis {
                id,
                place: at,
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
                for (place, assignment) in update.assignments.iter().enumerate() {
                    for (dim, &coord) in assignment.site.iter().enumerate() {
                        let coord = walker.reader.coord(coord, false);
                        let site = &mut walker.work.site[dim];
                        match place {
                            0 => *site = coord,
                            _ => {
                                (site.moves, site.wild) =
                                    (site.moves | coord.moves, site.wild | coord.wild)
                            }
                        }
                    }
                }
                let is_carried = |node: Expr| match node.kind() {
                    Kind::Read(read) => {
                        read.source == Source::Stage(stage)
                            || matches!(read.source, Source::Local(_))
                    }
                    _ => false,
                };
                walker.work.chain = chain(&update.exprs(), &is_carried, walker.fuses);
                let may_round = update.reassociate || plan.pipeline.fast_math;
                let reduction = Reduction::of(stage, update)
                    .filter(|it| it.commutes() && (may_round || !it.rounds()))
                    .filter(|_| !may_fail_where_only_written(&plan.pipeline, stage, definition));
                walker.work.commutes = reduction.as_ref().is_some_and(|it| it.operands.len() == 1);
                walker.work.may_factor = reduction.is_some()
                    && !walker.work.ranges.is_empty()
                    && ends.iter().all(|it| !it.has_reads() && !it.has_folds())
                    && walker.work.domains.iter().all(|axis| axis.is_fixed)
                    // The partial results, and a GPU's threads, are further dimensions.
                    && own.vars.len() + 2 <= FIRST_RANGE;
                let mut assignments = update.assignments.iter();
                walker.work.is_plain_scan =
                    !update.locals.is_empty() && assignments.all(|it| it.condition.is_true());
                walker.work.has_state = !update.locals.is_empty() || !update.breaks.is_empty();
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

    /// The work of a node that copies another, point by point.
    pub fn copying(node: usize, source: Source, from: usize, whole: &[Side], width: u32) -> Work {
        let mut work = Work {
            node,
            widths: (width, width),
            is_pointwise: true,
            site: (0..whole.len()).map(Coord::along).collect(),
            iterations: whole.iter().map(|&side| length(side)).product(),
            ..Work::default()
        };
        for (id, &side) in whole.iter().enumerate() {
            work.sides[id] = side;
            work.domains.push(Axis {
                id,
                place: whole.len() - 1 - id,
                extent: length(side) as i64,
                is_fixed: true,
            });
        }
        work.reads.push(Access {
            source,
            node: from,
            coords: work.site.clone(),
            repeats: 1.0,
            guard: 0,
            is_stretched: false,
            is_repeated: false,
        });
        work
    }

    /// The axes that decide where it writes, and those that do so irregularly.
    pub fn site_axes(&self) -> (AxisSet, AxisSet) {
        (self.site.iter()).fold((0, 0), |all, it| (all.0 | it.moves, all.1 | it.wild))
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

fn multiplies_by(coord: Expr, factor: Expr) -> bool {
    coord.contains(&mut |node| {
        matches!(*node.kind(), Kind::Binary(BinOp::Mul, a, b) if a == factor || b == factor)
    })
}

fn length_of(reader: &Reader, start: Expr, end: Expr) -> Option<Linear> {
    Linear::difference(reader.sizes.with_known(end), reader.sizes.with_known(start))
}

/// Where a range starts, its typical length, and whether that is a constant. `own` is its axis, or [`FOLD`].
fn run_of(reader: &mut Reader, start: Expr, end: Expr, own: AxisSet) -> (Coord, f64, bool) {
    let (mut first, last) = (reader.coord(start, false), reader.coord(end, false));
    let constant = length_of(reader, start, end).filter(|it| it.terms.is_empty());
    let steps = match &constant {
        Some(length) => length.constant as f64,
        None => (reader.middle(&last) - reader.middle(&first)).max((last.high - last.low) / 2.0),
    };
    if constant.is_none() {
        // The loop itself covers the distance.
        (first.loose, first.shift) = (first.loose | own, 0.0);
        // Nor does it matter where an argument starts it, to a stage that is inside the loop.
        first.is_elastic &= first.moves != 0;
    }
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
    /// Whether a product may join the sum after it.
    fuses: bool,
    work: Work,
    /// The ranges and folds so far, with their lengths.
    lengths: Vec<(Var, Linear)>,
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
                    // An index into a table of constants chooses among them.
                    self.work.switches |= if matches!(read.source, Source::Table(_)) {
                        axes
                    } else {
                        0
                    };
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
        let class = match node.kind() {
            // Arithmetic on coordinates is mostly hoisted, or folded into addresses.
            _ if axes == 0
                || matches!(scalar, Scalar::Index | Scalar::Bool) && !node.has_reads() =>
            {
                return;
            }
            Kind::Binary(BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid, _, by) => {
                match (scalar.is_float(), by.is_constant()) {
                    (false, true) => Class::Product,
                    (false, false) => Class::IntegerQuotient,
                    (true, true) if self.fuses => Class::Simple,
                    (true, _) => Class::Quotient,
                }
            }
            Kind::Binary(BinOp::Mul, ..) if !scalar.is_float() => Class::Product,
            Kind::Binary(BinOp::Mul, ..) if self.fuses => Class::Fused,
            Kind::Cast(from) | Kind::CastInRange(from)
                if !is_of_coordinates && from.scalar().bytes() != scalar.bytes() =>
            {
                Class::Conversion
            }
            Kind::Unary(UnOp::Sqrt, _) => Class::Quotient,
            Kind::Call(Callee::Function { .. }, _) => Class::Call,
            // Each lane has its own array.
            Kind::Call(Callee::Item | Callee::WithItem, _) => Class::IntegerQuotient,
            _ => Class::Simple,
        } as usize;
        if !is_of_coordinates {
            self.note(scalar);
        }
        let count = if axes & FOLD == 0 { 1.0 } else { scope.repeats };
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
        all[at].counts[class] += count;
        all[at].bytes[class] += count * f64::from(if is_of_coordinates { 4 } else { bytes });
        all[at].size += 1.0;
    }

    fn read(&mut self, read: &Read, guard: AxisSet, repeats: f64) {
        let is_input = !matches!(read.source, Source::Stage(_));
        let coords = read
            .coords
            .iter()
            .map(|&it| self.reader.coord(it, is_input));
        let coords: Vec<Coord> = coords.collect();
        let is_stretched = coords.iter().any(|it| it.is_scaled || it.is_warped)
            || read.coords.iter().any(|&it| self.skips(it));
        let mut is_repeated = false;
        for (var, length) in self.lengths.iter().filter(|it| !it.1.terms.is_empty()) {
            let length = length.to_expr();
            for (written, coord) in read.coords.iter().zip(&coords) {
                is_repeated |= written.uses(*var);
                let is_window = written.uses(*var) && coord.moves & !INNER_LOOPS != 0;
                if !is_window || !self.reader.sizes.is_of_arguments(length) {
                    continue;
                }
                let is_stride = coord.wild != 0;
                if !is_stride || multiplies_by(*written, length) {
                    self.work.windows.push(Window { length, is_stride });
                }
            }
        }
        if self
            .known
            .insert((read.source, coords.iter().map(Coord::key).collect()))
        {
            self.work.reads.push(Access {
                source: read.source,
                node: 0,
                coords,
                repeats,
                guard,
                is_stretched,
                is_repeated,
            });
        }
    }

    /// Whether a coordinate goes in steps that only a call decides, with no loop to fill the gaps as in
    /// `x * factor + i` for `i` in `0..factor`.
    fn skips(&self, coord: Expr) -> bool {
        let fills = |factor: Expr| {
            self.lengths.iter().any(|(var, length)| {
                let times = length.coefficient(factor);
                let is_plain = length.terms.len() == 1 && length.constant >= 0;
                times > 0 && is_plain && Linear::of(coord).coefficient(var.expr()).abs() == 1
            })
        };
        let coord = self.reader.sizes.with_known(coord);
        coord.contains(&mut |node| match *node.kind() {
            Kind::Binary(BinOp::Mul, a, b) => {
                node.scalar() == Scalar::Index
                    && !a.is_constant()
                    && !b.is_constant()
                    && !fills(a)
                    && !fills(b)
            }
            _ => false,
        })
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
        let (first, steps, is_constant) = run_of(&mut self.reader, fold.start, fold.end, FOLD);
        let length = length_of(&self.reader, fold.start, fold.end);
        self.lengths.extend(length.map(|it| (fold.var, it)));
        let steps = if fold.may_stop_early() {
            steps.min(STEPS_BEFORE_A_STOP)
        } else {
            steps
        };
        let is_short =
            is_constant && steps <= SHORT_LOOP as f64 && scope.copies * steps <= MOST_COPIES;
        let (outer, in_loop) = (self.reader.vars.len(), scope.repeats > 1.0);
        // The accumulators depend on all that the body does.
        let mut total = Coord::between(-1e9, 1e9);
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
        total.wild = total.moves;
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
        if !is_short {
            let is_carried = |node: Expr| {
                node.as_var()
                    .is_some_and(|it| fold.accumulators.contains(&it))
            };
            let test = if fold.may_stop_early() {
                STOP_TEST
            } else {
                0.0
            };
            let cycles = chain(&fold.next, &is_carried, self.fuses) + test;
            self.work.fold_chain += scope.repeats * cycles * unhidden(steps);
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
