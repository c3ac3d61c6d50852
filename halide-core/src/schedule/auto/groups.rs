//! Gathers stored stages into groups, each of which runs down the strips of one anchor.

use super::inlining::{Storage, is_host, may_be_root};
use super::shape::Shape;
use super::sizes::Sizes;
use crate::analysis::{Monotonic, monotonic};
use crate::bounds::Interval;
use crate::diagnostic::Result;
use crate::ir::{Expr, LoopRange, Map, Source, StageId, Target, Var};
use crate::regions::{Needs, Region};
use crate::schedule::{Level, Plan};

/// The bytes that a group's windows may take: most of a core's own cache.
const CACHE_BYTES: f64 = 640.0 * 1024.0;
/// What writing a point to memory and reading it back costs, in operations.
const MEMORY_COST: f64 = 16.0;
/// The number of strips at which recomputing their overlap is priced.
const TYPICAL_STRIPS: i64 = 8;
const MAX_RECOMPUTATION: f64 = 0.3;
const MIN_COLUMN: i64 = 128;
/// A window slides in at most about this many rows, whatever its consumers' windows are.
const TYPICAL_WINDOW: i64 = 8;

pub struct Group {
    pub anchor: StageId,
    pub shape: Shape,
    pub members: Vec<Member>,
    /// The rows of the anchor that each strip computes again, at most.
    pub overlap: i64,
    /// The bytes of the members' windows at full width.
    bytes: f64,
    is_divisible: bool,
    /// The variable of one row, and what each stage upstream needs for it.
    windows: Option<(Var, Map<StageId, Region>)>,
}

pub struct Member {
    pub stage: StageId,
    pub shape: Shape,
    pub slides: bool,
}

impl Group {
    /// The width of the columns that keep the windows in the cache, unless the whole width does.
    pub fn column(&self) -> Option<i64> {
        let across = self
            .shape
            .across
            .filter(|&across| self.shape.down != Some(across))?;
        let width = (self.shape.extents[across] as f64 * CACHE_BYTES / self.bytes) as i64;
        (self.is_divisible && self.bytes > CACHE_BYTES)
            .then(|| (width / MIN_COLUMN).max(1) * MIN_COLUMN)
    }
}

/// Whether the stage's loops are ours to choose.
pub fn has_free_loops(plan: &Plan, stage: StageId) -> bool {
    let own = plan.of(stage);
    let is_untouched = |nest: &crate::schedule::Nest| {
        let names = &nest.names;
        let is_nameable =
            |(at, name): (usize, &String)| !name.is_empty() && !names[..at].contains(name);
        nest.is_as_written() && names.iter().enumerate().all(is_nameable)
    };
    own.nests.iter().all(is_untouched)
        && !is_host(plan, stage)
        && plan.pipeline.stage(stage).external().is_none()
}

pub fn form(
    plan: &Plan,
    sizes: &mut Sizes,
    storage: &Storage,
    target: &Target,
) -> Result<Vec<Group>> {
    let (mut groups, mut group_of) = (Vec::<Group>::new(), Map::<StageId, usize>::default());
    for &stage in &storage.stored {
        let own = plan.of(stage);
        let is_output = plan.pipeline.output_of(stage).is_some();
        let is_root = is_output || matches!(own.compute_level(), Some(Level::Root));
        if !has_free_loops(plan, stage)
            || !(is_root || (own.placed_by.is_none() && may_be_root(plan, sizes, stage)))
        {
            continue;
        }
        let shape = Shape::of(plan, sizes, storage, target, stage);
        let mut hosts = storage
            .uses
            .get(&Source::Stage(stage))
            .into_iter()
            .flatten()
            .map(|each| {
                let index = *group_of.get(&each.host.0)?;
                (groups[index].anchor != each.host.0 || groups[index].shape.main == each.host.1)
                    .then_some(index)
            });
        let common = hosts
            .next()
            .flatten()
            .filter(|&first| hosts.all(|index| index == Some(first)));
        let is_loose = !is_root
            && own.needs_storage.is_none()
            && shape.panels.is_empty()
            && shape.transposed.is_none();
        if let Some(index) = common.filter(|_| is_loose)
            && join(plan, sizes, storage, &mut groups[index], stage, &shape)?
        {
            group_of.insert(stage, index);
            continue;
        }
        group_of.insert(stage, groups.len());
        groups.push(Group {
            anchor: stage,
            shape,
            members: Vec::new(),
            overlap: 0,
            bytes: 0.0,
            is_divisible: true,
            windows: None,
        });
    }
    Ok(groups)
}

/// What one row of the anchor's main definition needs of every stage upstream.
fn windows(sizes: &mut Sizes, group: &Group, down: usize) -> Result<(Var, Map<StageId, Region>)> {
    let (row, mut region, mut needs) = (
        Var::index("row"),
        sizes.whole[&group.anchor].clone(),
        Needs::default(),
    );
    for dim in (0..region.dims.len()).filter(|&dim| group.shape.is_outer(dim)) {
        region.dims[dim].max = region.dims[dim].min;
    }
    region.dims[down] = Interval::point(row.expr());
    let scope = sizes
        .regions
        .scope(group.anchor, group.shape.main, &region)?;
    sizes
        .regions
        .add_reads(group.anchor, group.shape.main, &scope, &mut needs)?;
    Ok((row, sizes.flow(needs)?))
}

/// Adds the stage to the group if it is cheaper there than at the root.
fn join(
    plan: &Plan,
    sizes: &mut Sizes,
    storage: &Storage,
    group: &mut Group,
    stage: StageId,
    shape: &Shape,
) -> Result<bool> {
    let Some(down) = group.shape.down else {
        return Ok(false);
    };
    if group.windows.is_none() {
        group.windows = Some(windows(sizes, group, down)?);
    }
    let (row, windows) = group.windows.as_ref().expect("just found");
    let Some(window) = windows.get(&stage) else {
        return Ok(false);
    };
    let moving: Vec<_> = (0..window.dims.len())
        .filter(|&dim| window.extent(dim).uses(*row))
        .collect();
    let [along] = moving[..] else {
        return Ok(false);
    };
    let ends = [window.dims[along].min, window.dims[along].max];
    let is_independent = (1..plan.of(stage).nests.len()).all(|definition| {
        plan.pipeline
            .stage(stage)
            .loops(definition)
            .iter()
            .any(|(_, range)| matches!(range, LoopRange::Domain(dim) if *dim == along))
    });
    let ways = ends.map(|end| monotonic(end, *row));
    if !is_independent || ways[0] != ways[1] || ways[0] == Monotonic::Unknown {
        return Ok(false);
    }

    let height = group.shape.extents[down];
    let strip = (height / TYPICAL_STRIPS).max(1);
    let middle = sizes
        .number(sizes.whole[&group.anchor].dims[down].min)
        .unwrap_or(0)
        + (height - strip) / 2;
    let rows_for = |count: i64| {
        let at = |end: Expr, step| end.substitute(*row, Expr::index(middle + step));
        let [first, last] = if ways[0] == Monotonic::Rising {
            [0, count - 1]
        } else {
            [count - 1, 0]
        };
        sizes.length(Interval::new(at(ends[0], first), at(ends[1], last)))
    };
    let others = (0..window.dims.len()).filter(|&dim| dim != along);
    let row_points: f64 = others
        .map(|dim| sizes.length(window.dims[dim]) as f64)
        .product();
    let outer = (0..group.shape.extents.len()).filter(|&dim| group.shape.is_outer(dim));
    let slices: f64 = outer.map(|dim| group.shape.extents[dim] as f64).product();
    let computed = slices * row_points * rows_for(strip) as f64 * height as f64 / strip as f64;
    let extra = computed / sizes.points(stage) - 1.0;
    let work: f64 = (0..plan.of(stage).nests.len())
        .map(|definition| {
            sizes.iterations(stage, definition)
                * storage.costs.get(&(stage, definition)).unwrap_or(&0.0)
        })
        .sum();
    let point_bytes: u32 = plan
        .pipeline
        .components_of(Source::Stage(stage))
        .iter()
        .map(|scalar| scalar.bytes())
        .sum();
    let is_small = sizes.points(stage) * f64::from(point_bytes) < CACHE_BYTES / 4.0;

    if extra > MAX_RECOMPUTATION
        || extra * work > MEMORY_COST * sizes.points(stage)
        || (is_small && extra > 0.0)
    {
        return Ok(false);
    }

    // A member that moves along its own vectors needs several rows of the anchor at a time.
    let turned = shape.across == Some(along) && group.shape.across != Some(down);
    let wanted = match () {
        () if turned => 4 * shape.lanes,
        () if shape.down == Some(along) => shape.tile.1,
        () => 1,
    };
    let step = group.shape.step.max(wanted);
    let live = rows_for(step).min(rows_for(step) - rows_for(1) + TYPICAL_WINDOW);
    let bytes = row_points * live as f64 * f64::from(point_bytes);
    let width = group
        .shape
        .across
        .map_or(1, |across| group.shape.extents[across]);
    let narrowest = (MIN_COLUMN as f64 / width as f64).min(1.0);
    if (group.bytes + bytes) * narrowest > CACHE_BYTES {
        return Ok(false);
    }
    let slides = rows_for(2 * step) < 2 * rows_for(step);
    group.overlap = group.overlap.max((extra * strip as f64).ceil() as i64);
    group.bytes += bytes;
    group.shape.step = step;
    // Narrower columns do not shrink a window that is as long as the anchor's rows whatever they are.
    group.is_divisible &= !turned && plan.of(stage).nests.len() == 1;
    group.members.push(Member {
        stage,
        shape: shape.clone(),
        slides,
    });
    Ok(true)
}
