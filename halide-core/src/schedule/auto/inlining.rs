//! Chooses the stages to store, by counting the operations with and without each.

use super::sizes::Sizes;
use crate::analysis::Facts;
use crate::ir::{BinOp, Expr, Kind, Map, Rewriter, Scalar, Set, Source, StageId, UnOp};
use crate::schedule::{Level, Plan};

/// What storing a point costs, beyond loading it again, in operations.
const STORE_COST: f64 = 3.0;
const DIVISION_COST: f64 = 6.0;
/// A stage that is read at more places than this is stored if it can be, to keep the code small.
const MAX_INLINED_COPIES: usize = 128;

/// A stored stage's definition.
pub type Host = (StageId, usize);

/// One place at which a source is read, once the stages between are inlined.
#[derive(Clone)]
pub struct Use {
    pub host: Host,
    /// In the host's variables.
    pub coords: Vec<Expr>,
    /// How often it happens in one iteration of the host.
    pub repeats: f64,
}

#[derive(Default)]
pub struct Storage {
    /// The stages that have memory, each before those that it reads.
    pub stored: Vec<StageId>,
    pub uses: Map<Source, Vec<Use>>,
    /// The operations in one iteration of each host, with all that is inlined into it.
    pub costs: Map<Host, f64>,
    /// The bytes of the narrowest value that each stage's hosts compute with.
    pub narrowest: Map<StageId, u32>,
}

/// The work in some expressions, for one evaluation of them.
#[derive(Default)]
struct Work {
    operations: f64,
    reads: Vec<(Source, &'static [Expr], f64)>,
    narrowest: Option<u32>,
}

impl Work {
    fn of(exprs: &[Expr], sizes: &Sizes) -> Work {
        let mut work = Work::default();
        work.add(exprs, 1.0, sizes);
        work
    }

    fn add(&mut self, exprs: &[Expr], repeats: f64, sizes: &Sizes) {
        let (mut pending, mut seen, mut folds) = (exprs.to_vec(), Set::default(), Set::default());
        while let Some(node) = pending.pop() {
            if node.tree_size() == 1 && !node.has_reads() || !seen.insert(node) {
                continue;
            }
            self.operations += repeats
                * match node.kind() {
                    Kind::Fold(fold, _) => {
                        if folds.insert(fold) {
                            pending.extend(fold.initial.iter().chain([&fold.start, &fold.end]));
                            self.add(
                                &fold.next,
                                repeats * sizes.fold_trips(fold.var, fold.start, fold.end),
                                sizes,
                            );
                        }
                        continue;
                    }
                    Kind::Read(read) => {
                        self.reads.push((read.source, &read.coords, repeats));
                        1.0
                    }
                    // Arithmetic on coordinates is mostly hoisted, or folded into addresses.
                    _ if matches!(node.scalar(), Scalar::Index | Scalar::Bool)
                        && !node.has_reads() =>
                    {
                        0.0
                    }
                    Kind::Binary(BinOp::Div | BinOp::Rem, _, by) if !by.is_constant() => {
                        DIVISION_COST
                    }
                    Kind::Unary(UnOp::Sqrt, _) => DIVISION_COST,
                    _ => 1.0,
                };
            if matches!(node.kind(), Kind::Binary(..))
                && node.has_reads()
                && node.scalar() != Scalar::Bool
            {
                self.narrowest = Some(
                    self.narrowest
                        .unwrap_or(u32::MAX)
                        .min(node.scalar().bytes()),
                );
            }
            node.kind().for_each_child(&mut |child| pending.push(child));
        }
    }
}

/// Whether a directive names one of the stage's loops.
pub fn is_host(plan: &Plan, stage: StageId) -> bool {
    plan.stages.iter().any(|own| {
        let levels = [&own.store, &own.hoist]
            .into_iter()
            .flatten()
            .map(|(level, _)| level);
        let shares = own
            .nests
            .iter()
            .any(|nest| nest.with.as_ref().is_some_and(|with| with.stage == stage));
        shares
            || levels
                .chain(own.compute_level())
                .any(|level| matches!(level, Level::Loop { stage: host, .. } if *host == stage))
    })
}

/// Whether the stage can be computed at the root: it needs nothing that the user has put in a loop
/// of some later stage.
pub fn may_be_root(plan: &Plan, sizes: &Sizes, stage: StageId) -> bool {
    if !plan
        .stages
        .iter()
        .any(|own| matches!(own.compute_level(), Some(Level::Loop { .. })))
    {
        return true;
    }
    let upstream = sizes.regions.graph.upstream([stage]);
    upstream
        .iter()
        .all(|&other| match plan.of(other).compute_level() {
            Some(Level::Loop { stage: host, .. }) => upstream.contains(host),
            _ => true,
        })
}

pub fn choose(plan: &Plan, sizes: &Sizes) -> Storage {
    let (mut storage, mut facts, mut known) =
        (Storage::default(), Facts::default(), Set::default());
    for &stage in sizes.regions.graph.order.iter().rev() {
        let own = plan.pipeline.stage(stage);
        let pure = Work::of(&own.values, sizes);
        let uses = storage
            .uses
            .get(&Source::Stage(stage))
            .cloned()
            .unwrap_or_default();
        let mut evaluations: Vec<(Use, &Work)> = Vec::new();
        let updates: Vec<_> = own
            .updates
            .iter()
            .map(|update| Work::of(&update.exprs(), sizes))
            .collect();
        if is_stored(plan, sizes, stage, &uses, &pure) {
            storage.stored.push(stage);
            let narrowest = own
                .values
                .iter()
                .map(|value| value.scalar().bytes())
                .min()
                .unwrap_or(4);
            storage.narrowest.insert(stage, narrowest);
            let coords: Vec<_> = own.vars.iter().map(|var| var.expr()).collect();
            let definitions = [&pure].into_iter().chain(&updates).enumerate();
            evaluations.extend(definitions.map(|(definition, work)| {
                (
                    Use {
                        host: (stage, definition),
                        coords: coords.clone(),
                        repeats: 1.0,
                    },
                    work,
                )
            }));
        } else {
            evaluations.extend(
                uses.into_iter()
                    .take(MAX_INLINED_COPIES)
                    .map(|each| (each, &pure)),
            );
        }
        for (
            Use {
                host,
                coords,
                repeats,
            },
            work,
        ) in evaluations
        {
            *storage.costs.entry(host).or_default() += repeats * work.operations;
            storage
                .narrowest
                .entry(host.0)
                .and_modify(|bytes| *bytes = work.narrowest.unwrap_or(*bytes).min(*bytes));
            let mut substitution =
                Rewriter::substituting(&own.vars.iter().copied().zip(coords).collect::<Vec<_>>());
            for &(source, coords, inner) in work
                .reads
                .iter()
                .filter(|(source, ..)| *source != Source::Stage(stage))
            {
                let coords: Vec<_> = coords
                    .iter()
                    .map(|&coord| facts.simplify(substitution.apply(coord)))
                    .collect();
                if known.insert((source, host, coords.clone())) {
                    storage.uses.entry(source).or_default().push(Use {
                        host,
                        coords,
                        repeats: repeats * inner,
                    });
                }
            }
        }
    }
    storage
}

fn is_stored(plan: &Plan, sizes: &Sizes, stage: StageId, uses: &[Use], work: &Work) -> bool {
    let own = plan.of(stage);
    if !plan.is_substituted(stage) || plan.pipeline.output_of(stage).is_some() {
        return true;
    }
    if own.placed_by.is_some() {
        return false;
    }
    if own.needs_storage.is_some() || is_host(plan, stage) {
        return true;
    }
    let evaluations: f64 = uses
        .iter()
        .map(|each| each.repeats * sizes.iterations(each.host.0, each.host.1))
        .sum();
    let (points, cost) = (sizes.points(stage), work.operations);
    let pays = evaluations * cost > points * (cost + STORE_COST) + evaluations;
    let bloats = uses.len() > MAX_INLINED_COPIES && points <= evaluations;
    // Sizes are guesses, so a stage that is read here and there could be vast on other arguments.
    let is_safe = sizes.whole[&stage].is_bounded()
        && uses
            .iter()
            .flat_map(|each| &each.coords)
            .all(|&coord| !is_stretched(coord));
    (pays || bloats) && is_safe && may_be_root(plan, sizes, stage)
}

/// Whether a coordinate may move by much more than its variables do.
fn is_stretched(coord: Expr) -> bool {
    coord.contains(&mut |node| match *node.kind() {
        Kind::Binary(BinOp::Mul, a, b) => {
            node.scalar() == Scalar::Index && !a.is_constant() && !b.is_constant()
        }
        _ => false,
    })
}
