//! What the uses of each dimension and argument show about it.
//!
//! Dimensions that one variable indexes have the same extent, so they form a *family*, and each
//! access is evidence about its family. In `out(x, y, c) = src(x + r, y, c) * src(x, y, 1) * taps(r)`
//! with `r` in `taps.range(0)`:
//!
//! ```text
//! family                  evidence                          guess
//! out.0, src.0            read at an offset                 a side of an image
//! out.1, src.1            none                              the other side
//! out.2, src.2            read at a small constant          channels
//! taps.0                  its range is added to a point     a window
//! ```

use super::guesses::Doubt;
use super::sizes::{FEW, MOST_CHANNELS, buffers};
use halide_analysis::Linear;
use halide_ir::{
    BinOp, Expr, Kind, LoopRange, Map, OutputForm, Pipeline, Read, Scalar, Set, Source, StageId,
    Var,
};

pub type Dim = (Source, usize);

#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// It is read at an offset or a scale, or along a long range.
    pub is_spatial: bool,
    /// One bit for each small constant that it is read at, or compared with.
    pub constants: u16,
    /// The same, for reads alone, and not those of sums, which may have a further channel for a weight.
    pub given_constants: u16,
    /// The same, for comparisons alone.
    pub tested: u16,
    pub is_window: bool,
    /// Data decides where it is read or written.
    pub is_lookup: bool,
    /// A reduction runs along the whole of it.
    pub is_summed: bool,
    /// One bit for the rank of each argument that has it.
    pub ranks: u16,
    pub extent: Option<i64>,
    /// What a version of the code supposes: so many channels, or with `None` many features.
    pub supposed: Option<Option<i64>>,
}

impl Evidence {
    pub fn is_channels(&self, rank: usize) -> bool {
        !self.is_spatial && self.constants.count_ones() >= if rank > 2 { 1 } else { 2 }
    }
}

/// What a loop's variable runs over.
#[derive(Clone, Copy)]
enum Runs {
    Dim(Dim),
    /// Constants from 0 to below this.
    Few(i64),
    /// A range that ends here.
    Range(Expr),
}

#[derive(Default)]
pub struct Families {
    /// Each dimension's step towards the one that stands for its family.
    parents: Map<Dim, Dim>,
    notes: Vec<(Dim, Evidence)>,
    /// The dimension of an argument whose extent each variable holds.
    extent_vars: Map<Var, Dim>,
    /// The variables that are used as the length of something.
    pub lengths: Set<Var>,
    updated: Set<Source>,
    loops: Map<Var, Runs>,
    seen: Set<Expr>,
}

fn small_constant(expr: Expr) -> Option<u16> {
    expr.as_i64()
        .filter(|it| (0..MOST_CHANNELS).contains(it))
        .map(|it| 1 << it)
}

fn vars_outside_reads(expr: Expr) -> Vec<Var> {
    let mut vars = Vec::new();
    expr.walk_unseen(&mut Set::default(), &mut |node| {
        vars.extend(node.as_var());
        !matches!(node.kind(), Kind::Read(_))
    });
    vars
}

impl Families {
    pub fn of(pipeline: &Pipeline) -> Families {
        let mut families = Families::default();
        for (source, buffer) in buffers(pipeline) {
            for (at, dim) in buffer.dims.iter().enumerate() {
                let first = *families
                    .extent_vars
                    .entry(dim.extent)
                    .or_insert((source, at));
                families.join(first, (source, at));
            }
        }
        for (id, stage) in pipeline.stages.iter().enumerate() {
            let own = Source::Stage(StageId(id));
            families
                .updated
                .extend((!stage.updates.is_empty()).then_some(own));
            for definition in 0..=stage.updates.len() {
                families.seen.clear();
                for (var, range) in stage.loops(definition) {
                    match range {
                        LoopRange::Domain(dim) => {
                            families.loops.insert(var, Runs::Dim((own, dim)));
                        }
                        LoopRange::Range { start, end, .. } => families.open(var, start, end),
                    }
                }
                let update = definition.checked_sub(1).map(|it| &stage.updates[it]);
                for expr in update.map_or_else(|| stage.values.clone(), |it| it.exprs()) {
                    families.visit(expr);
                }
                for assignment in update.iter().flat_map(|it| &it.assignments) {
                    families.access(own, &assignment.site);
                }
            }
        }
        families
    }

    /// The dimension that most needs a second guess, in the first output that is a grid.
    pub fn doubt(&self, pipeline: &Pipeline, evidence: &Map<Dim, Evidence>) -> Option<Doubt> {
        let output = pipeline
            .outputs
            .iter()
            .position(|it| it.form == OutputForm::Grid)?;
        let (source, rank) = (
            Source::Stage(pipeline.outputs[output].stage),
            pipeline.outputs[output].buffer.dims.len(),
        );
        let dims = Vec::from_iter((0..rank).map(|dim| evidence[&self.head((source, dim))]));
        let has_loops = self
            .loops
            .values()
            .any(|it| matches!(it, Runs::Range(end) if !end.is_constant()));
        // The runtime joins the short rows of a pipeline that treats all points alike.
        let is_alike = !has_loops
            && dims
                .iter()
                .all(|it| !it.is_spatial && it.ranks.count_ones() == 1);
        if let Some(dim) = dims.iter().position(|it| {
            it.is_channels(rank) && it.tested.count_ones() > 1 && it.given_constants == 0
        }) {
            return Some(Doubt {
                output,
                dim,
                is_tested: true,
            });
        }
        let dim = match dims[..] {
            _ if is_alike || dims.iter().any(|it| it.is_channels(rank)) => return None,
            [first, _, _] if !first.is_spatial => 0,
            [first, _] if !first.is_spatial && has_loops => 0,
            [first, second] if first.is_spatial && !second.is_spatial && has_loops => 1,
            _ => return None,
        };
        Some(Doubt {
            output,
            dim,
            is_tested: false,
        })
    }

    pub fn head(&self, mut dim: Dim) -> Dim {
        while let Some(&parent) = self.parents.get(&dim) {
            dim = parent;
        }
        dim
    }

    fn join(&mut self, a: Dim, b: Dim) {
        let (a, b) = (self.head(a), self.head(b));
        if a != b {
            // Later stages point at earlier ones, which keeps the way to a head short.
            self.parents.insert(a.max(b), a.min(b));
        }
    }

    fn note(&mut self, dim: Dim, change: impl FnOnce(&mut Evidence)) {
        let mut evidence = Evidence::default();
        change(&mut evidence);
        self.notes.push((dim, evidence));
    }

    pub fn evidence(&self, pipeline: &Pipeline) -> Map<Dim, Evidence> {
        let mut all = Map::<Dim, Evidence>::default();
        for (source, buffer) in buffers(pipeline) {
            for dim in 0..buffer.dims.len() {
                all.entry(self.head((source, dim))).or_default().ranks |= 1 << buffer.dims.len();
            }
        }
        for (dim, new) in &self.notes {
            let family = all.entry(self.head(*dim)).or_default();
            family.is_spatial |= new.is_spatial;
            family.is_window |= new.is_window;
            family.is_lookup |= new.is_lookup;
            family.is_summed |= new.is_summed;
            family.tested |= new.tested;
            family.constants |= new.constants;
            family.given_constants |= new.given_constants;
        }
        all
    }

    fn open(&mut self, var: Var, start: Expr, end: Expr) {
        let runs = match (start.as_i64(), end.as_i64()) {
            (Some(0), Some(count @ 1..=MOST_CHANNELS)) => Runs::Few(count),
            _ => Runs::Range(end),
        };
        self.loops.insert(var, runs);
    }

    fn visit(&mut self, node: Expr) {
        if !self.seen.insert(node) {
            return;
        }
        match node.kind() {
            Kind::Fold(fold, _) => self.open(fold.var, fold.start, fold.end),
            Kind::Read(Read { source, coords, .. }) => self.access(*source, coords),
            &Kind::Compare(_, a, b) | &Kind::Binary(BinOp::Min, a, b)
                if a.scalar() == Scalar::Index =>
            {
                for (point, limit) in [(a, b), (b, a)] {
                    self.limit(point, limit, matches!(node.kind(), Kind::Compare(..)));
                }
            }
            _ => {}
        }
        node.kind().for_each_child(&mut |child| self.visit(child));
    }

    /// Notes that a point is compared with something, or clamped to it.
    fn limit(&mut self, point: Expr, limit: Expr, is_test: bool) {
        let dim_of = |var: &Var| match self.loops.get(var) {
            Some(&Runs::Dim(dim)) => Some(dim),
            _ => None,
        };
        let is_fixed =
            !limit.has_reads() && limit.vars().iter().all(|it| !self.loops.contains_key(it));
        let is_point = point.vars().iter().any(|var| dim_of(var).is_some());
        if let (Some(dim), Some(constant), true) = (
            point.as_var().as_ref().and_then(dim_of),
            small_constant(limit),
            is_test,
        ) {
            self.note(dim, |it| (it.constants, it.tested) = (constant, constant));
        }
        if is_point && is_fixed {
            // In `x < width - radius`, only the width is a length.
            let added = Linear::of(limit).terms.into_iter().filter(|it| it.1 > 0);
            let added = Vec::from_iter(added);
            if let [(length, _)] = added[..] {
                self.lengths.extend(length.vars().iter());
            }
        }
    }

    fn access(&mut self, source: Source, coords: &[Expr]) {
        let points = Vec::from_iter(coords.iter().map(|&it| self.unclamped(it)));
        for (at, &coord) in coords.iter().enumerate() {
            let dim = (source, at);
            // A channel that also moves the point, as in a colour fringe, is still a channel.
            let is_own = |var: &&Var| var.expr() == points[at] || !points.contains(&var.expr());
            let vars = vars_outside_reads(coord);
            let runs = vars.iter().filter(is_own);
            let runs = Vec::from_iter(runs.filter_map(|var| self.loops.get(var).copied()));
            if coord.has_reads() && !runs.iter().any(|it| matches!(it, Runs::Dim(_))) {
                self.note(dim, |it| it.is_lookup = true);
                continue;
            }
            let point = points[at];
            let constants = match runs[..] {
                [] => small_constant(point),
                [Runs::Few(count)] if point.as_var().is_some() => Some((1 << count) - 1),
                _ => None,
            };
            if let Some(constants) = constants {
                let given = if self.updated.contains(&source) {
                    0
                } else {
                    constants
                };
                self.note(dim, |it| {
                    (it.constants, it.given_constants) = (constants, given)
                });
                continue;
            }
            self.indexed(dim, point, &runs);
        }
    }

    /// Notes a coordinate that moves with these loops.
    fn indexed(&mut self, dim: Dim, point: Expr, runs: &[Runs]) {
        let dims = runs.iter().filter_map(|it| match it {
            Runs::Dim(dim) => Some(*dim),
            _ => None,
        });
        let dims = Vec::from_iter(dims);
        let linear = Linear::of(point);
        // `2 - c` only reverses the channels.
        let is_plain = match linear.terms[..] {
            [(term, 1)] => term.as_var().is_some() && linear.constant == 0,
            [(term, -1)] => term.as_var().is_some() && (1..FEW).contains(&linear.constant),
            _ => false,
        };
        match dims[..] {
            [only] if !matches!(dim.0, Source::Table(_)) => self.join(only, dim),
            _ => dims
                .iter()
                .for_each(|&it| self.note(it, |it| it.is_spatial = true)),
        }
        if let ([(_, -1)], true) = (&linear.terms[..], is_plain) {
            self.note(dim, |it| {
                (it.constants, it.given_constants) =
                    ((2 << linear.constant) - 1, (2 << linear.constant) - 1)
            });
        }
        // An update that runs along its own stage is a scan, and one along an input may sum features.
        let is_scan = dims.is_empty() && matches!(dim.0, Source::Stage(_));
        if !runs.is_empty() && (!is_plain || is_scan) {
            self.note(dim, |it| it.is_spatial = true);
        }
        for run in runs {
            let Runs::Range(end) = run else { continue };
            self.note(dim, |it| it.is_summed = dims.is_empty());
            for var in end.vars().iter() {
                match (self.extent_vars.get(var).copied(), dims.is_empty()) {
                    (Some(whole), false) => self.note(whole, |it| it.is_window = true),
                    (Some(whole), true) if is_plain => self.join(whole, dim),
                    (None, true) if is_plain => drop(self.lengths.insert(*var)),
                    _ => {}
                }
            }
        }
    }

    /// The coordinate that a boundary condition is around.
    fn unclamped(&self, coord: Expr) -> Expr {
        let moves = |expr: Expr| {
            expr.is_constant() || expr.vars().iter().any(|it| self.loops.contains_key(it))
        };
        match *coord.kind() {
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) if b.is_constant() || !moves(b) => {
                self.unclamped(a)
            }
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) if !moves(a) => self.unclamped(b),
            Kind::Select(_, usual, _) => self.unclamped(usual),
            _ => coord,
        }
    }
}
