//! What a stored definition computes and loads for one point, with all that is inlined into it.
//!
//! Unrolled copies of a body share what they have in common, as the optimiser computes it once. So a
//! body keeps, for each axis, the share of its work that is *fresh* one step further along. With
//! `rows(x, y) = f(x, y) + f(x + 1, y)` inlined into `rows(x, y) + rows(x, y + 1) + rows(x, y + 2)`:
//!
//! ```text
//!              count   fresh along x   fresh along y
//! loads of f     6          1/2             1/3
//! sums of rows   3           1              1/3
//! ```
//!
//! Four unrolled rows then take `6 × (1 + 3 × 1/3) = 12` loads. No tile needs the body made again.
//!
//! What is read at `y >> 1` has a *pace* of 1/2: four rows that start at an even one are two steps of it.

use crate::model::Model;
use crate::model::coords::{AXES, AxisSet, Coord, FOLD, axes_at, members, mix};
use crate::model::work::{Access, CLASSES, Work};
use halide_ir::{Map, Set};

/// A body reads a source at no more places than this. A stage is not inlined past it by choice, and
/// if it must be, some places stand for the others.
const MOST_SITES: usize = 256;
/// Offsets are told apart down to one part in this many.
const RESOLUTION: f64 = 1024.0;

/// For each axis, a share.
pub type Shares = [f64; AXES];

/// How something is shared among the copies of a body.
#[derive(Clone, Copy)]
pub struct Sharing {
    /// What is new at each of its steps.
    pub fresh: Shares,
    /// Its steps for each one of the axis.
    pub pace: Shares,
}

impl Sharing {
    pub const NONE: Sharing = Sharing {
        fresh: [1.0; AXES],
        pace: [1.0; AXES],
    };

    /// What is new at each step of an axis, wherever that is.
    fn each_step(&self, axis: usize) -> f64 {
        if self.pace[axis] < 1.0 {
            1.0
        } else {
            self.fresh[axis]
        }
    }
}

/// The places at which something is evaluated that differ only by constants.
#[derive(Clone)]
pub struct Pattern {
    /// They run from the least constants to the greatest.
    pub coords: Vec<Coord>,
    pub axes: AxisSet,
    /// How many are in the code, and how many run.
    pub size: f64,
    pub count: f64,
    pub sharing: Sharing,
    /// The axes of the conditions that narrow it.
    pub guard: AxisSet,
}

/// Operations that depend on the same axes, and are shared alike.
#[derive(Clone)]
pub struct Term {
    pub axes: AxisSet,
    pub sharing: Sharing,
    pub counts: [f64; CLASSES],
    pub bytes: [f64; CLASSES],
    pub size: f64,
}

/// All that a body reads of one node.
pub struct Loads {
    pub node: usize,
    sites: Vec<Access>,
    pub patterns: Vec<Pattern>,
    /// The share that is fresh of the inlined stage that reads it.
    inherited: Shares,
    /// For each axis, the bytes that one unrolled copy keeps for the next.
    pub carried: Shares,
}

#[derive(Clone)]
pub struct Body {
    pub terms: Vec<Term>,
    /// Places among [`Bodies::loads`].
    pub loads: Vec<usize>,
    /// As [`Loads::carried`], for the values of inlined stages.
    pub carried: Shares,
    /// The bytes of the narrowest and the widest value.
    pub widths: (u32, u32),
    pub fold_chain: f64,
    /// For each axis, the least pace of anything that it reads or inlines.
    pub pace: Shares,
}

/// Every body that the search has met. The first ones are the definitions' own.
pub struct Bodies {
    pub all: Vec<Body>,
    pub loads: Vec<Loads>,
    /// What inlining a node makes of a body, unless that is too large.
    inlined: Map<(usize, usize), Option<usize>>,
    /// The places that have been worked out, which the search counts against its budget.
    pub effort: usize,
}

impl Bodies {
    pub fn new(model: &Model) -> Bodies {
        let mut bodies = Bodies {
            all: Vec::new(),
            loads: Vec::new(),
            inlined: Map::default(),
            effort: 0,
        };
        for work in &model.works {
            let mut body = Body {
                terms: Vec::new(),
                loads: Vec::new(),
                carried: [0.0; AXES],
                widths: work.widths,
                fold_chain: work.fold_chain,
                pace: Sharing::NONE.pace,
            };
            for operations in &work.operations {
                let mut fresh = [0.0; AXES];
                members(operations.axes).for_each(|axis| fresh[axis] = 1.0);
                body.add(Term {
                    axes: operations.axes,
                    sharing: match operations.axes & FOLD {
                        0 => Sharing {
                            fresh,
                            ..Sharing::NONE
                        },
                        _ => Sharing::NONE,
                    },
                    counts: operations.counts,
                    bytes: operations.bytes,
                    size: operations.size,
                });
            }
            bodies.read(model, &mut body, work.reads.clone(), [1.0; AXES]);
            bodies.all.push(body);
        }
        bodies
    }

    /// A definition's body with each of these nodes inlined, or `None` if it would be too large.
    pub fn of(
        &mut self,
        model: &Model,
        def: usize,
        is_inlined: &dyn Fn(usize) -> bool,
    ) -> Option<usize> {
        let mut body = def;
        loop {
            let nodes = self.all[body].loads.iter().map(|&it| self.loads[it].node);
            // Readers go first, so that each node is inlined once, at all its places.
            let Some(node) = nodes
                .filter(|&it| is_inlined(it))
                .min_by_key(|&it| model.nodes[it].rank)
            else {
                return Some(body);
            };
            body = self.with(model, body, node)?;
        }
    }

    /// A body with one more node inlined, which none of its other sources reads.
    pub fn with(&mut self, model: &Model, body: usize, node: usize) -> Option<usize> {
        if let Some(&known) = self.inlined.get(&(body, node)) {
            return known;
        }
        let made = self.inline(model, body, node);
        self.inlined.insert((body, node), made);
        made
    }

    pub fn loads_of(&self, body: usize, node: usize) -> Option<&Loads> {
        let mut all = self.all[body].loads.iter().map(|&it| &self.loads[it]);
        all.find(|it| it.node == node)
    }

    fn inline(&mut self, model: &Model, body: usize, node: usize) -> Option<usize> {
        let (own, mut body) = (&model.nodes[node], self.all[body].clone());
        let work = &model.works[own.defs.start];
        let at = body
            .loads
            .iter()
            .position(|&it| self.loads[it].node == node)?;
        let loads = &self.loads[body.loads.swap_remove(at)];
        let is_chosen = own.role == crate::model::Role::Free;
        if is_chosen && loads.sites.len() * work.reads.len() > 4 * MOST_SITES {
            return None;
        }
        add_operations(&mut body, work, loads);
        let count: f64 = loads.patterns.iter().map(|it| it.count).sum();
        let mut inherited = [0.0; AXES];
        for (axis, share) in inherited.iter_mut().enumerate() {
            body.carried[axis] += loads.carried[axis];
            let fresh = loads
                .patterns
                .iter()
                .map(|it| it.count * it.sharing.each_step(axis));
            *share = (fresh.sum::<f64>() / count).min(loads.inherited[axis]);
        }
        body.fold_chain += count * work.fold_chain;
        body.widths = (
            body.widths.0.min(work.widths.0),
            body.widths.1.max(work.widths.1),
        );
        let mut reads = Vec::new();
        for read in &work.reads {
            reads.extend(loads.sites.iter().map(|site| Access {
                coords: read.coords.iter().map(|it| it.at(&site.coords)).collect(),
                repeats: read.repeats * site.repeats,
                guard: axes_at(read.guard, &site.coords) | site.guard,
                ..*read
            }));
        }
        let fits = self.read(model, &mut body, reads, inherited);
        self.all.push(body);
        (fits || !is_chosen).then_some(self.all.len() - 1)
    }

    /// Adds reads to a body, and says whether all of them fitted.
    fn read(
        &mut self,
        model: &Model,
        body: &mut Body,
        mut reads: Vec<Access>,
        inherited: Shares,
    ) -> bool {
        let mut fits = true;
        while let Some(node) = reads.first().map(|it| it.node) {
            let (mut sites, others): (Vec<_>, _) =
                reads.into_iter().partition(|it| it.node == node);
            reads = others;
            let mut inherited = inherited;
            if let Some(at) = body
                .loads
                .iter()
                .position(|&it| self.loads[it].node == node)
            {
                let earlier = &self.loads[body.loads.swap_remove(at)];
                sites.extend(earlier.sites.iter().cloned());
                (0..AXES).for_each(|axis| {
                    inherited[axis] = inherited[axis].min(earlier.inherited[axis])
                });
            }
            self.effort += sites.len();
            let mut seen = Set::default();
            sites.retain(|site| seen.insert(key(site)));
            if sites.len() > MOST_SITES {
                let stands_for = sites.len() as f64 / MOST_SITES as f64;
                sites.truncate(MOST_SITES);
                sites.iter_mut().for_each(|it| it.repeats *= stands_for);
                fits = false;
            }
            let patterns = patterns(&sites, !0);
            let mut carried = [0.0; AXES];
            for pattern in &patterns {
                for axis in 0..AXES {
                    carried[axis] += model.nodes[node].bytes * pattern.kept(axis, inherited[axis]);
                    body.pace[axis] = body.pace[axis].min(pattern.sharing.pace[axis]);
                }
            }
            body.loads.push(self.loads.len());
            self.loads.push(Loads {
                node,
                sites,
                patterns,
                inherited,
                carried,
            });
        }
        fits
    }
}

/// Adds the operations of a stage that is inlined at the places where it was loaded.
fn add_operations(body: &mut Body, work: &Work, loads: &Loads) {
    let all_dims = (1 << work.domains.len()) - 1;
    for operations in &work.operations {
        let fewer;
        let patterns = match operations.axes & all_dims == all_dims {
            true => &loads.patterns,
            false => {
                fewer = patterns(&loads.sites, operations.axes);
                &fewer
            }
        };
        for pattern in patterns {
            let is_in_fold = operations.axes & FOLD != 0;
            body.add(Term {
                axes: pattern.axes | operations.axes & FOLD,
                sharing: if is_in_fold {
                    Sharing::NONE
                } else {
                    pattern.sharing
                },
                counts: operations.counts.map(|it| it * pattern.count),
                bytes: operations.bytes.map(|it| it * pattern.count),
                size: operations.size * pattern.size,
            });
        }
    }
}

fn key(site: &Access) -> u64 {
    site.coords.iter().fold(0, |all, it| mix(all, it.key()))
}

impl Loads {
    /// The share of these that another body makes too.
    pub fn share_among(&self, others: &Loads) -> f64 {
        let keys = Set::from_iter(others.sites.iter().map(key));
        let shared = self.sites.iter().filter(|it| keys.contains(&key(it)));
        shared.count() as f64 / self.sites.len() as f64
    }
}

impl Body {
    fn add(&mut self, term: Term) {
        let mut terms = self.terms.iter_mut();
        let Some(known) =
            terms.find(|it| it.axes == term.axes && it.sharing.pace == term.sharing.pace)
        else {
            return self.terms.push(term);
        };
        let [before, added] = [&*known, &term].map(|it| it.counts.iter().sum::<f64>());
        // What is the same along an axis is not in this term at all, so shares may be averaged.
        for axis in members(term.axes) {
            let (own, new) = (&mut known.sharing, &term.sharing);
            own.fresh[axis] =
                (before * own.fresh[axis] + added * new.fresh[axis]) / (before + added);
        }
        for class in 0..CLASSES {
            known.counts[class] += term.counts[class];
            known.bytes[class] += term.bytes[class];
        }
        known.size += term.size;
    }
}

impl Pattern {
    /// How many of its values one copy keeps for the next along an axis. It need not keep those that
    /// only the kept values of its reader were made from.
    fn kept(&self, axis: usize, reader: f64) -> f64 {
        match (self.sharing.each_step(axis), reader) {
            (_, 0.0) => 0.0,
            (0.0, _) => self.size,
            (own, _) => self.size * (1.0 - own / reader).max(0.0),
        }
    }
}

/// Sorts sites into patterns, by those of their coordinates that are in `dims`.
fn patterns(sites: &[Access], dims: AxisSet) -> Vec<Pattern> {
    // Each pattern has a number for each of its sites, which a step along an axis adds the same to.
    let mut found: Vec<(u64, Pattern, Set<u64>)> = Vec::new();
    let weigh = |dim: usize, offset: f64| {
        mix(1, dim as u64 + 1).wrapping_mul((offset * RESOLUTION).round() as i64 as u64)
    };
    for site in sites {
        let coords = || {
            site.coords
                .iter()
                .enumerate()
                .filter(|it| dims & (1 << it.0) != 0)
        };
        let (mut direction, mut key, mut axes) = (0, 0u64, 0);
        for (dim, coord) in coords() {
            direction = mix(direction, coord.direction());
            key = key
                .wrapping_add(weigh(dim, coord.low))
                .wrapping_add(mix(coord.tag, dim as u64));
            axes |= coord.moves;
        }
        let at = found
            .iter()
            .position(|it| it.0 == direction)
            .unwrap_or_else(|| {
                let pattern = Pattern {
                    coords: site.coords.clone(),
                    axes,
                    size: 0.0,
                    count: 0.0,
                    sharing: Sharing::NONE,
                    guard: 0,
                };
                found.push((direction, pattern, Set::default()));
                found.len() - 1
            });
        let (_, pattern, keys) = &mut found[at];
        if keys.insert(key) {
            pattern.size += 1.0;
            pattern.count += if axes & FOLD == 0 { 1.0 } else { site.repeats };
        }
        pattern.guard |= site.guard;
        for (dim, new) in coords() {
            let all = &mut pattern.coords[dim];
            (all.low, all.high) = (all.low.min(new.low), all.high.max(new.high));
            all.wild |= new.wild;
            all.halved &= new.halved;
            all.is_clamped |= new.is_clamped;
            all.is_wrapped |= new.is_wrapped;
            all.is_elastic |= new.is_elastic;
            all.loose |= new.loose;
        }
    }
    let finish = |(_, mut pattern, keys): (u64, Pattern, Set<u64>)| {
        // Each copy of a body has its own folds.
        for axis in (0..AXES).filter(|_| pattern.axes & FOLD == 0) {
            if pattern.axes & (1 << axis) == 0 {
                pattern.sharing.fresh[axis] = 0.0;
                continue;
            }
            let coords = pattern
                .coords
                .iter()
                .enumerate()
                .filter(|it| dims & (1 << it.0) != 0);
            let moving = coords.clone().filter(|it| it.1.moves_with(axis));
            let pace = moving.map(|it| it.1.pace(axis)).fold(0.0, f64::max);
            pattern.sharing.pace[axis] = pace;
            if keys.len() > 1 && coords.clone().all(|(_, it)| it.wild & (1 << axis) == 0) {
                let step = coords.fold(0u64, |all, (dim, it)| {
                    all.wrapping_add(weigh(dim, it.slopes[axis] / pace))
                });
                let fresh = keys
                    .iter()
                    .filter(|key| !keys.contains(&key.wrapping_add(step)));
                pattern.sharing.fresh[axis] = fresh.count() as f64 / pattern.size;
            }
        }
        pattern
    };
    found.into_iter().map(finish).collect()
}
