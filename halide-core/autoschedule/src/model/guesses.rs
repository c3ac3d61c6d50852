//! The sizes of a typical call, where no estimate or default gives them. They come from how each
//! dimension and argument is [used](super::families), and never from its name.

use super::families::{Dim, Evidence, Families};
use super::sizes::{buffers, fixed_extents};
use halide_analysis::simplify::simplify;
use halide_ir::{Expr, Map, Pipeline, Scalar, ScalarArgument, Set, Source, StageId, Var};
use halide_schedule::turning::{Orders, reordered};
use halide_schedule::{Expectations, Plan};

const IMAGE: [i64; 2] = [1920, 1080];
const CHANNELS: i64 = 3;
const SIGNAL: i64 = 1 << 18;
const BINS: i64 = 256;
/// The side of an image's kernel, and the taps of a signal's filter.
const WINDOW: i64 = 5;
const FILTER: i64 = 64;
const MIXED: i64 = 8;
const VOLUME: [i64; 3] = [256, 256, 64];
/// A network's features, the sides of its maps, and its batch.
const FEATURES: i64 = 64;
const MAP: i64 = 96;
const BATCH: i64 = 4;
/// An integer argument that is the length of something, and any other, which is often a radius.
const LENGTH: i128 = 1024;
const COUNT: i128 = 8;
/// The threads that `split_per_thread` is taken to have, where that decides a region.
const THREADS: i64 = 8;

/// The call that a schedule is made for.
#[derive(Clone, Default)]
pub struct Guesses {
    /// The extents of each input and output.
    pub extents: Map<Source, Vec<i64>>,
    /// For each scalar argument, the value of each component.
    pub scalars: Vec<Vec<Expr>>,
    /// The dimensions of outputs whose uses show that they hold a few channels.
    pub(crate) channels: Set<Dim>,
    pub(crate) doubt: Option<Doubt>,
    /// The rest is what a [version](crate::versions) supposes. These variables have these very values.
    pub(crate) known: Vec<(Var, Expr)>,
    /// The sizes are about these, as if they were estimates.
    pub(crate) are_certain: bool,
    /// The [sparse](super::reach) stages are read far apart.
    pub(crate) is_wary: bool,
    /// All the outputs that are grids have one region.
    pub(crate) are_outputs_alike: bool,
    /// For some iterations, how many of the steps as written each of its own makes.
    pub(crate) steps_at_once: Map<usize, i64>,
    /// The sources whose dimensions are in another order, which is the one that the rest goes by.
    pub(crate) orders: Orders,
    /// The output and its number of [planes](super::planes), if it is made one at a time.
    pub(crate) planes: Option<(StageId, i64)>,
}

/// A dimension of an output that may count a few channels, or very many points, for all that its uses show.
#[derive(Clone, Copy)]
pub struct Doubt {
    pub output: usize,
    pub dim: usize,
    /// Whether the pipeline tells its first few points apart. It is then quicker if there are no more.
    pub is_tested: bool,
}

impl Guesses {
    /// For a pipeline with no estimates.
    pub fn unaided(pipeline: &Pipeline) -> Guesses {
        Guesses::of(pipeline, &Map::default())
    }

    pub(crate) fn of(pipeline: &Pipeline, expected: &Map<Source, Expectations>) -> Guesses {
        Guesses::given(pipeline, expected, None)
    }

    /// For the calls in which a dimension has so many channels, or with `None` many features.
    pub(crate) fn supposing(pipeline: &Pipeline, dim: Dim, channels: Option<i64>) -> Guesses {
        Guesses::given(pipeline, &Map::default(), Some((dim, channels)))
    }

    fn given(
        pipeline: &Pipeline,
        expected: &Map<Source, Expectations>,
        supposed: Option<(Dim, Option<i64>)>,
    ) -> Guesses {
        let estimate_of = |source: Source| expected.get(&source)?.estimate.clone();
        let families = Families::of(pipeline);
        let mut evidence = families.evidence(pipeline);
        if let Some((dim, channels)) = supposed {
            evidence.entry(families.head(dim)).or_default().supposed = Some(channels);
        }
        let mut guesses = Guesses {
            doubt: families.doubt(pipeline, &evidence),
            ..Guesses::default()
        };
        // What is estimated goes first, and then what has the most dimensions to tell by.
        let mut arguments = Vec::from_iter(buffers(pipeline));
        arguments.sort_by_key(|(source, it)| {
            (estimate_of(*source).is_none(), usize::MAX - it.dims.len())
        });
        let estimates = arguments.iter().filter_map(|it| estimate_of(it.0));
        let estimates = Vec::from_iter(estimates);
        for (source, buffer) in arguments {
            let rank = buffer.dims.len();
            let heads = Vec::from_iter((0..rank).map(|dim| families.head((source, dim))));
            let own = Vec::from_iter(heads.iter().map(|head| evidence[head]));
            let mut extents = estimate_of(source).unwrap_or_else(|| {
                let like = estimates.iter().find(|it| it.len() == rank).cloned();
                let usual = like.unwrap_or_else(|| usual_extents(&own));
                let is_signal = guesses.extents.values().flatten().any(|&it| it == SIGNAL);
                let window = if is_signal { FILTER } else { WINDOW };
                let known = own
                    .iter()
                    .map(|it| it.extent.or(it.is_window.then_some(window)));
                known
                    .zip(usual)
                    .map(|(known, usual)| known.unwrap_or(usual))
                    .collect()
            });
            for (dim, extent) in fixed_extents(expected.get(&source)) {
                extents[dim] = extent.max(1);
            }
            for (dim, head) in heads.iter().enumerate() {
                let family = evidence.entry(*head).or_default();
                family.extent = family.extent.or(Some(extents[dim]));
                if family.is_channels(rank) && family.given_constants != 0
                    || (dim == 0 || family.tested != 0) && family.supposed.flatten().is_some()
                {
                    guesses.channels.insert((source, dim));
                }
            }
            guesses.extents.insert(source, extents);
        }
        for scalar in &pipeline.scalars {
            let value = |(part, var)| typical_value(scalar, part, families.lengths.contains(var));
            guesses
                .scalars
                .push(scalar.vars.iter().enumerate().map(value).collect());
        }
        guesses
    }

    /// For the calls in which these variables of the arguments have these values.
    pub(crate) fn knowing(&self, pipeline: &Pipeline, known: Vec<(Var, Expr)>) -> Guesses {
        let mut guesses = self.clone();
        let value_of = |var: Var| Some(known.iter().find(|it| it.0 == var)?.1);
        for (scalar, values) in pipeline.scalars.iter().zip(&mut guesses.scalars) {
            for (&var, value) in scalar.vars.iter().zip(values) {
                *value = value_of(var).unwrap_or(*value);
            }
        }
        for (source, buffer) in buffers(pipeline) {
            let extents = guesses.extents.get_mut(&source).into_iter().flatten();
            for (dim, extent) in buffer.dims.iter().zip(extents) {
                *extent = (value_of(dim.extent).and_then(Expr::as_i64)).unwrap_or(*extent);
            }
        }
        Guesses { known, ..guesses }
    }

    /// For the same call of a pipeline whose dimensions have been turned.
    pub(crate) fn turned(&self, orders: Orders) -> Guesses {
        let mut guesses = self.clone();
        for (source, extents) in &mut guesses.extents {
            if let Some(order) = orders.get(source) {
                *extents = reordered(extents, order);
            }
        }
        let moved = |&(source, dim): &Dim| {
            let order = orders.get(&source);
            let place = order.and_then(|order| order.iter().position(|&old| old == dim));
            (source, place.unwrap_or(dim))
        };
        Guesses {
            channels: self.channels.iter().map(moved).collect(),
            doubt: None,
            orders,
            ..guesses
        }
    }

    /// A value for each of the arguments' variables.
    pub(crate) fn values(&self, plan: &Plan) -> Vec<(Var, Expr)> {
        let mut values = vec![(plan.threads, Expr::index(THREADS))];
        values.extend(plan.pipeline.clearance.map(|it| (it.var, Expr::bool(true))));
        for (scalar, typical) in plan.pipeline.scalars.iter().zip(&self.scalars) {
            values.extend(scalar.vars.iter().copied().zip(typical.iter().copied()));
        }
        for (source, buffer) in buffers(&plan.pipeline) {
            for (dim, &extent) in buffer.dims.iter().zip(&self.extents[&source]) {
                if values.iter().all(|(var, _)| *var != dim.min) {
                    values.extend([(dim.min, Expr::index(0)), (dim.extent, Expr::index(extent))]);
                }
            }
        }
        values
    }
}

/// The extents of a buffer whose dimensions are used so.
fn usual_extents(dims: &[Evidence]) -> Vec<i64> {
    let rank = dims.len();
    let channels = |it: &Evidence| {
        let [given, tested, all] = [it.given_constants, it.tested, it.constants]
            .map(|it| i64::from(u16::BITS - it.leading_zeros()));
        it.supposed
            .flatten()
            .or(it.is_channels(rank).then_some(if given > 1 {
                given
            } else if tested > 0 {
                tested.max(CHANNELS)
            } else {
                all.max(CHANNELS)
            }))
    };
    // Weights have another rank than the maps that they apply to.
    let are_features =
        |it: &Evidence| !it.is_spatial && (it.is_summed || it.ranks.count_ones() > 1);
    let mut extents = Vec::from_iter(dims.iter().map(channels));
    let open = Vec::from_iter((0..rank).filter(|&dim| extents[dim].is_none()));
    let flat = Vec::from_iter(open.iter().filter(|&&dim| !dims[dim].is_spatial));
    let is_weights = dims.iter().all(|it| !it.is_spatial) || dims.iter().any(|it| it.is_window);
    let usual = match (open.len(), &flat[..]) {
        (3, _) if dims[0].supposed.is_some() => vec![FEATURES, MAP, MAP],
        // These weigh a few channels, each with a few others.
        (1, _) if rank > 1 && dims[open[0]].is_summed => vec![MIXED],
        (1, _) if dims[open[0]].is_lookup => vec![BINS],
        (1, _) => vec![SIGNAL],
        // The other side of a signal is a few channels.
        (2, _) if dims.iter().any(|it| it.extent == Some(SIGNAL)) => vec![MIXED; 2],
        (..=2, _) => IMAGE.to_vec(),
        (3, []) => VOLUME.to_vec(),
        (3, [only]) if are_features(&dims[**only]) => open
            .iter()
            .map(|dim| if dim == *only { FEATURES } else { MAP })
            .collect(),
        (3, [0]) => vec![CHANNELS, IMAGE[0], IMAGE[1]],
        (3, _)
            if dims
                .iter()
                .any(|it| it.is_summed && it.ranks.count_ones() > 1) =>
        {
            vec![MAP; 3]
        }
        (3, _) => vec![IMAGE[0], IMAGE[1], CHANNELS],
        (count, _) => (0..count)
            .map(|dim| {
                if dim < 3 || is_weights {
                    FEATURES
                } else {
                    BATCH
                }
            })
            .collect(),
    };
    for (dim, extent) in open.into_iter().zip(usual) {
        extents[dim] = Some(extent);
    }
    extents.into_iter().flatten().collect()
}

fn typical_value(argument: &ScalarArgument, component: usize, is_length: bool) -> Expr {
    if let Some(default) = &argument.default {
        return default[component];
    }
    let ty = argument.vars[component].ty();
    if let Some(&(_, first)) = argument.variants.first() {
        return Expr::int(ty, first.into());
    }
    let value = match ty.scalar {
        scalar if !scalar.is_integer() => 1,
        scalar if scalar.bytes() > 1 && is_length => LENGTH,
        _ => COUNT,
    };
    let value = Expr::int(ty, value);
    if ty.scalar == Scalar::Bool || ty.scalar.is_half() {
        return value;
    }
    let value = argument.max.map_or(value, |max| value.min(max));
    simplify(argument.min.map_or(value, |min| value.max(min)))
}
