//! Where a work item is in the user's source: the stages, inlined ones too, and their coordinates.
//!
//! Inlining leaves no trace in the code. So this takes the point that a statement computes, and
//! follows the algorithm from there.
//!
//! If a store of `out(3)` reads past the input, and `out(x)` reads an inlined `blur(x + 1)` that reads
//! `input(x + 1)`, the chain is `out(3)`, `blur(4)`, `input(5)`. It is found by following every read from
//! `out(3)` until one lands on the address that failed.

use super::code::{Instruction, Name, Part};
use super::lanes::Flaw;
use super::peek::{Known, View, bind};
use super::{FaultKind, Frame};
use halide_ir::{
    Buffer, BuiltNest, Expr, Kind, LoopRange, Origins, Read, Source, StageId, Stmt, StoreMode, Var,
};
use halide_manifest::diagnostic::Span;

/// A definition at a point, or a read of memory that it makes.
#[derive(Clone)]
pub(super) struct Activation {
    pub source: Source,
    /// 0 for the pure definition, and then the updates. `None` for a read of memory.
    pub definition: Option<usize>,
    pub point: Vec<Option<i64>>,
    /// Those of the definition's variables that are known.
    pub values: Vec<(Var, i64)>,
    /// The definition or else, below another activation, the read that leads there.
    pub span: Span,
}

/// Activations from the outermost.
pub(super) type Chain = Vec<Activation>;

/// Why a store is thought to belong to one nest. Earlier fields count for more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    /// The nest's point is not known to differ from the one that is stored.
    agrees_with_store: bool,
    /// How many of its loops are running.
    live_loops: usize,
    /// Some of its variables have values here, if it has any.
    has_values: bool,
    /// Both are updates, or neither is.
    is_same_kind: bool,
    known_values: usize,
}

/// The most reads that are followed from one statement.
const MOST_READS: usize = 2000;

impl View<'_> {
    /// The statement's own stage, last, under those that it is computed for. There is a chain for
    /// each lane of its store.
    pub fn chains(&self) -> Vec<Chain> {
        let (code, origins) = (self.code, self.origins());
        let mut outer = self.host_stages.to_vec();
        if self.position < code.instructions.len() {
            let produced = |around: &Instruction| match *around.stmt {
                Stmt::Produce { stage, .. } => Some(stage),
                _ => None,
            };
            let inner: Vec<_> = code.ancestors(self.position).filter_map(produced).collect();
            outer.extend(inner.into_iter().rev());
        }
        outer.retain(|stage| stage.0 < origins.stages.len());
        outer.dedup();
        let unplaced = |&stage: &StageId| Activation::new(origins, stage, 0, Vec::new());
        let outer: Chain = outer.iter().map(unplaced).collect();
        let (Some(store), Some((last, rest))) = (self.coming_store(), outer.split_last()) else {
            return vec![outer];
        };
        let mut sites = self.sites(store.stmt).into_iter();
        let stage = match (sites.as_slice().first().map(|site| site.0), last.source) {
            (Some(Some(Source::Stage(stage))), _) | (_, Source::Stage(stage)) => stage,
            _ => return vec![outer],
        };
        let chain = |(_, point)| [rest, &[self.activation(stage, point, store.stmt)]].concat();
        let chains: Vec<_> = sites.by_ref().map(chain).collect();
        if chains.is_empty() {
            vec![outer]
        } else {
            chains
        }
    }

    /// Shows `visit` the chain to each read that follows from this one, until it returns true.
    pub fn follow(
        &self,
        chain: &Chain,
        visit: &mut dyn FnMut(&Chain, Expr) -> bool,
    ) -> Option<Chain> {
        let (mut pending, origins) = (vec![(chain.clone(), None)], self.origins());
        for _ in 0..MOST_READS {
            let (chain, read) = pending.pop()?;
            if read.is_some_and(|read| visit(&chain, read)) {
                return Some(chain);
            }
            let own = chain.last()?;
            let known = &mut own.known();
            for (expr, read) in own.reads(origins).into_iter().rev() {
                let point: Vec<_> = read
                    .coords
                    .iter()
                    .map(|&at| self.index(at, known))
                    .collect();
                let mut inner = Activation {
                    source: read.source,
                    definition: None,
                    point: point.clone(),
                    values: Vec::new(),
                    span: origins.spans.get(&expr).copied().unwrap_or(own.span),
                };
                let mut longer = chain.clone();
                longer[chain.len() - 1].span = inner.span;
                if let Source::Stage(stage) = read.source
                    && origins.inlined[stage.0]
                {
                    inner = Activation::new(origins, stage, 0, point);
                }
                longer.push(inner);
                pending.push((longer, Some(expr)));
            }
        }
        None
    }

    /// The chain that best explains a fault at this statement, made by this access if by any.
    pub fn culprit(&self, kind: FaultKind, touch: Option<&Touch>) -> Chain {
        let mut chains = self.chains();
        let is_it = |chain: &Chain, expr: Expr| {
            let ([.., reader, read], Kind::Read(Read { coords, .. })) = (&chain[..], expr.kind())
            else {
                return false;
            };
            let flaw = |expr| self.value(expr, &mut reader.known())?[0].flaw;
            match (kind, touch) {
                _ if read.definition.is_some() && kind != FaultKind::BrokenAssumption => false,
                (_, Some(touch)) => self.is_read_of(read, touch),
                (FaultKind::Unwritten, _) => flaw(expr).is_some(),
                _ => (coords.iter()).any(|&at| matches!(flaw(at), Some(Flaw::BrokenAssumption(_)))),
            }
        };
        let found = match touch {
            Some(Touch {
                lane,
                is_store: true,
                ..
            }) => chains.get(*lane).cloned(),
            _ => chains
                .iter()
                .find_map(|chain| self.follow(chain, &mut { is_it })),
        };
        found.unwrap_or_else(|| chains.swap_remove(0))
    }

    /// A chain as it is shown, from the innermost.
    pub fn frames(&self, chain: &Chain) -> Vec<Frame> {
        let origins = self.origins();
        let frame = |own: &Activation| Frame {
            name: origins.names.get(&own.source).cloned().unwrap_or_default(),
            is_read: own.definition.is_none(),
            update: own.definition.and_then(|number| number.checked_sub(1)),
            coordinates: own.point.clone(),
            file: (origins.files.get(own.span.file as usize).cloned()).unwrap_or_default(),
            line: own.span.start.line,
        };
        chain.iter().rev().map(frame).collect()
    }

    fn is_read_of(&self, read: &Activation, touch: &Touch) -> bool {
        let Some(point) = read.point.iter().copied().collect::<Option<Vec<_>>>() else {
            return false;
        };
        match touch.name {
            Name::Component(stage, _) => {
                read.source == Source::Stage(stage) && point == touch.place
            }
            Name::Buffer(buffer) => self.origins().layouts.get(&buffer).is_some_and(|layout| {
                let offset = self
                    .index_of(buffer, &point)
                    .map(|index| touch.place[0].wrapping_sub(index));
                let is_within = |offset| (0..layout.components.len() as i64).contains(&offset);
                layout.source == read.source && offset.is_some_and(is_within)
            }),
        }
    }

    /// This statement if it stores, or else the store that it works towards.
    fn coming_store(&self) -> Option<&Instruction<'_>> {
        let ahead = self.code.instructions.get(self.position..)?;
        let leads_on = |next: &&Instruction| {
            next.part == Part::Begin && !matches!(next.stmt, Stmt::Barrier | Stmt::Produce { .. })
        };
        ahead
            .iter()
            .take_while(leads_on)
            .find(|next| next.is_store())
    }

    /// The source and the point that each lane of a store is for, as far as they are known.
    fn sites(&self, stmt: &Stmt) -> Vec<(Option<Source>, Vec<Option<i64>>)> {
        let known = &mut Known::default();
        match stmt {
            Stmt::Provide { stage, site, .. } => {
                let point = site.iter().map(|&at| self.index(at, known)).collect();
                vec![(Some(Source::Stage(*stage)), point)]
            }
            Stmt::Store(store) => {
                let source = self
                    .origins()
                    .layouts
                    .get(&store.buffer)
                    .map(|it| it.source);
                let indices = self.value(store.index, known).unwrap_or_default();
                let point = |lane: usize| {
                    let index = self.narrowed(indices.get(lane)?.defined()?).as_index();
                    self.point_of(store.buffer, index)
                };
                let lanes = 0..store.index.lanes() as usize;
                lanes
                    .map(|lane| (source, point(lane).unwrap_or_default()))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// The definition of a stage that a store belongs to, with all that can be told of its point.
    fn activation(&self, stage: StageId, stored: Vec<Option<i64>>, store: &Stmt) -> Activation {
        let origins = self.origins();
        let candidate = |nest: &BuiltNest| {
            let known = &mut Known::default();
            let value = |&(var, value): &(Var, Expr)| Some((var, self.index(value, known)?));
            let values: Vec<_> = nest.values.iter().filter_map(value).collect();
            let (known, site) = (&mut bind(values.iter().copied()), origins.site(nest));
            let site: Vec<_> = site.into_iter().map(|at| self.index(at, known)).collect();
            let differs =
                |(a, b): (&Option<i64>, &Option<i64>)| a.zip(*b).is_some_and(|(a, b)| a != b);
            let either =
                |(dim, at): (usize, &Option<i64>)| stored.get(dim).copied().flatten().or(*at);
            let point = site.iter().enumerate().map(either).collect();
            // Code of several versions and definitions may be near. The likeliest has most to show.
            let evidence = Evidence {
                agrees_with_store: !site.iter().zip(&stored).any(differs),
                live_loops: nest
                    .loops
                    .iter()
                    .filter(|var| self.live.contains(var))
                    .count(),
                has_values: !values.is_empty() || nest.values.is_empty(),
                is_same_kind: (nest.definition > 0) == is_update(store),
                known_values: values.len(),
            };
            let mut own = Activation::new(origins, stage, nest.definition, point);
            let others = values
                .iter()
                .filter(|it| own.values.iter().all(|own| own.0 != it.0));
            own.values.extend(others.copied().collect::<Vec<_>>());
            (evidence, own)
        };
        let nests = origins
            .nests
            .iter()
            .rev()
            .filter(|nest| nest.stage == stage);
        let best = nests.map(candidate).max_by_key(|(evidence, _)| *evidence);
        best.map_or_else(
            || Activation::new(origins, stage, 0, stored.clone()),
            |(_, own)| own,
        )
    }
}

/// The access at which something went wrong.
#[derive(Clone)]
pub(super) struct Touch {
    pub name: Name,
    pub place: Vec<i64>,
    pub lane: usize,
    pub is_store: bool,
}

impl Activation {
    fn new(origins: &Origins, id: StageId, definition: usize, mut point: Vec<Option<i64>>) -> Self {
        let stage = &origins.stages[id.0];
        point.resize(stage.vars.len(), None);
        let (span, vars): (_, Vec<_>) = match definition.checked_sub(1) {
            None => (stage.span, stage.vars.iter().copied().enumerate().collect()),
            Some(update) => {
                let (update, mut vars) = (&stage.updates[update], Vec::new());
                for each in &update.loops {
                    if let LoopRange::Domain(dim) = each.range {
                        vars.push((dim, each.var));
                    }
                }
                (
                    update.assignments.first().map_or(update.span, |it| it.span),
                    vars,
                )
            }
        };
        Activation {
            source: Source::Stage(id),
            definition: Some(definition),
            values: (vars
                .iter()
                .filter_map(|&(dim, var)| Some((var, point[dim]?))))
            .collect(),
            point,
            span,
        }
    }

    /// The variables that the definition's source can name.
    pub fn vars(&self, origins: &Origins) -> Vec<Var> {
        let (Source::Stage(stage), Some(definition)) = (self.source, self.definition) else {
            return Vec::new();
        };
        let stage = &origins.stages[stage.0];
        match definition.checked_sub(1) {
            None => stage.vars.clone(),
            Some(update) => stage.updates[update]
                .loops
                .iter()
                .map(|it| it.var)
                .collect(),
        }
    }

    pub fn known(&self) -> Known {
        bind(self.values.iter().copied())
    }

    fn reads(&self, origins: &Origins) -> Vec<(Expr, &'static Read)> {
        match (self.source, self.definition) {
            (Source::Stage(stage), Some(definition)) => origins.reads(stage, definition),
            _ => Vec::new(),
        }
    }
}

/// Whether a store builds on what its memory held.
fn is_update(stmt: &Stmt) -> bool {
    let (mode, values, target): (_, &[Expr], (Option<Buffer>, _)) = match stmt {
        Stmt::Store(it) => (
            it.mode,
            std::slice::from_ref(&it.value),
            (Some(it.buffer), None),
        ),
        Stmt::Provide {
            stage,
            values,
            mode,
            ..
        } => (*mode, values, (None, Some(Source::Stage(*stage)))),
        _ => return false,
    };
    let mut is_own = |node: Expr| match node.kind() {
        Kind::Load { buffer, .. } => Some(*buffer) == target.0,
        Kind::Read(read) => Some(read.source) == target.1,
        _ => false,
    };
    matches!(mode, StoreMode::Combine(_) | StoreMode::Atomic(_))
        || values.iter().any(|value| value.contains(&mut is_own))
}
