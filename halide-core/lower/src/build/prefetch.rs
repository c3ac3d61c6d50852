//! `prefetch`: asks for the cache lines that a later iteration will read.
//!
//! A core tracks only a few misses, so a burst of requests stalls as the reads would have. Where an
//! inner loop walks along the source, each of its iterations asks for its own share instead.

use super::Builder;
use super::frame::Frame;
use crate::flatten::Flat;
use crate::flatten::for_each_point;
use halide_analysis::bounds::Interval;
use halide_analysis::regions::{Needs, Region};
use halide_ir::{BinOp, Block, Expr, Kind, LoopKind, Source, Stmt, Var};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use halide_schedule::Prefetch;

/// The most requests in one iteration of an inner loop.
const LARGEST_SHARE: i64 = 32;

impl<'a> Builder<'a> {
    pub(super) fn is_prefetched(&self, source: Source) -> bool {
        let nests = self
            .plan
            .stages
            .iter()
            .flat_map(|own| &own.nests)
            .flat_map(|nest| nest.variants());
        nests
            .flat_map(|nest| &nest.prefetches)
            .any(|prefetch| prefetch.source == source)
    }

    /// The requests that belong at position `at`.
    pub(super) fn prefetches(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        let (mut block, loops) = (Block::new(), &frame.nest.loops);
        let walk = loops.iter().rposition(|each| !each.is_expanded());
        let walk = walk.filter(|&walk| loops[walk].kind == LoopKind::Serial);
        for (index, prefetch) in frame.nest.prefetches.iter().enumerate() {
            let key = (frame.stage, frame.definition, index);
            match frame.nest.find(&prefetch.at.text) {
                Some(named) if named + 1 == at => {
                    let (region, flat) = self.prefetched(frame, at, prefetch)?;
                    let share = match walk.filter(|&walk| walk > named) {
                        Some(walk) => self.share(frame, [named, walk], prefetch, &flat)?,
                        None => None,
                    };
                    if share.is_none() {
                        let var = frame.vars[named];
                        let later =
                            region.map(&mut |it| it.substitute(var, var.expr() + prefetch.ahead));
                        block.extend(self.burst(&later, &flat));
                    }
                    self.shares.insert(key, share.unwrap_or_default());
                }
                Some(named) if named < at && walk.is_some_and(|walk| walk + 1 == at) => {
                    block.extend(self.shares.get(&key).into_iter().flatten().cloned());
                }
                _ => {}
            }
        }
        Ok(block)
    }

    /// What one iteration of the named loop reads of the source, and the source's memory.
    fn prefetched(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        prefetch: &Prefetch,
    ) -> Result<(Region, Flat)> {
        self.refuse_in_kernel(prefetch.span, "a prefetch")?;
        let (source, name) = (prefetch.source, self.plan.pipeline.name_of(prefetch.source));
        let Some(region) = self.read_inside(frame, [at, at], source)? else {
            refuse!(
                prefetch.span,
                "nothing in loop `{}` reads `{name}`",
                prefetch.at.text
            );
        };
        let Some(flat) = self.externals.get(&source).or(self.addressed.get(&source)) else {
            refuse!(
                prefetch.span,
                "`{name}` is computed inside loop `{}` or just before, so it is in the cache already",
                prefetch.at.text
            );
        };
        Ok((region, flat.clone()))
    }

    /// What the iterations inside position `inner` need of a source, through the stages that are
    /// computed at position `at` or further in.
    fn read_inside(
        &mut self,
        frame: &Frame<'a>,
        [at, inner]: [usize; 2],
        source: Source,
    ) -> Result<Option<Region>> {
        let mut needs = Needs::default();
        self.add_needs(frame, inner, Expr::bool(true), &mut needs)?;
        let (available, placed) = (&self.available, &frame.placed[at].computed);
        let is_outside = |stage| {
            available.contains_key(&Source::Stage(stage))
                && (!placed.contains(&stage) || source == Source::Stage(stage))
        };
        let flow = self
            .regions
            .flow(needs, &is_outside, &mut |_, region| Ok(region))?;
        Ok(flow.needed.get(&source).cloned())
    }

    /// Asks for a whole region at once.
    fn burst(&mut self, region: &Region, flat: &Flat) -> Block {
        let steps = self.points_per_line(flat);
        let counts = steps.iter().enumerate().map(|(dim, &step)| {
            Interval::new(Expr::index(0), region.extent(dim).div_ceil(step) - 1)
        });
        let requests = for_each_point(&counts.collect::<Vec<_>>(), |counters| {
            let site =
                (0..steps.len()).map(|dim| region.dims[dim].min + counters[dim] * steps[dim]);
            request(flat, &site.collect::<Vec<_>>()).collect()
        });
        Stmt::when(region.used, requests).into_iter().collect()
    }

    /// The requests for one iteration of the loop at `walk`: what it will be the first to read, in
    /// a later iteration of the loop at `named`. `None` unless that is a few lines, which move with it.
    fn share(
        &mut self,
        frame: &Frame<'a>,
        [named, walk]: [usize; 2],
        prefetch: &Prefetch,
        flat: &Flat,
    ) -> Result<Option<Block>> {
        let tile = self.read_inside(frame, [named + 1, walk + 1], prefetch.source)?;
        let Some(tile) =
            tile.filter(|tile| tile.dims.iter().any(|it| it.max.uses(frame.vars[walk])))
        else {
            return Ok(None);
        };
        let (var, mut sites) = (frame.vars[named], vec![Vec::new()]);
        for (&side, step) in tile.dims.iter().zip(self.points_per_line(flat)) {
            let most = LARGEST_SHARE / sites.len() as i64 * step;
            let Some((first, count)) = self.new_points(side, &frame.vars[named..=walk], most)
            else {
                return Ok(None);
            };
            let first = first.substitute(var, var.expr() + prefetch.ahead);
            let offsets = (0..count).step_by(step as usize);
            let extend = |offset| {
                sites
                    .iter()
                    .map(move |site| [&site[..], &[first + offset]].concat())
            };
            sites = offsets.flat_map(extend).collect();
        }
        Ok(Some(
            sites.iter().flat_map(|site| request(flat, site)).collect(),
        ))
    }

    /// The first of the points that a side gains in a step of the innermost loop that moves it, and
    /// their number. A side that stays still counts whole.
    fn new_points(&mut self, side: Interval, loops: &[Var], most: i64) -> Option<(Expr, i64)> {
        if side.min.touches_memory() || side.max.touches_memory() {
            return None;
        }
        let whole = self.constant_bound(side.max - side.min + 1, most);
        let Some(&var) = loops.iter().rfind(|&&var| side.max.uses(var)) else {
            return Some((side.min, whole?.max(1)));
        };
        let [min, max] = [side.min, side.max].map(|end| unclamped(end, var));
        let speed = self
            .facts
            .simplify(max.substitute(var, var.expr() + 1) - max);
        let rise = self.constant_bound(speed, most)?;
        let fall = self.constant_bound(-speed, most)?;
        let count = rise.max(fall).min(whole.unwrap_or(most)).max(1);
        Some((if rise < fall { min } else { max - count + 1 }, count))
    }

    /// For each dimension, how many neighbours need only one request.
    fn points_per_line(&mut self, flat: &Flat) -> Vec<i64> {
        let bytes = i64::from(flat.buffer().element().bytes());
        let line = self.line_bytes();
        let strides = flat
            .dims
            .iter()
            .map(|dim| self.facts.simplify(dim.stride).as_i64());
        strides
            .map(|stride| stride.map_or(1, |n| (line / (n * bytes).max(1)).max(1)))
            .collect()
    }
}

fn request(flat: &Flat, site: &[Expr]) -> impl Iterator<Item = Stmt> {
    let is_apart = |&at: &usize| at == 0 || flat.components[at].0 != flat.buffer();
    let separate = (0..flat.components.len()).filter(is_apart);
    separate
        .map(|component| flat.address(component, site))
        .map(|(buffer, index)| Stmt::Prefetch { buffer, index })
}

/// A coordinate without the limits that stop it from following `var`. A request needs none.
fn unclamped(end: Expr, var: Var) -> Expr {
    end.rewrite(
        |node| node.uses(var),
        |node| match *node.kind() {
            Kind::Binary(BinOp::Min | BinOp::Max, a, b) if a.uses(var) != b.uses(var) => {
                if a.uses(var) { a } else { b }
            }
            _ => node,
        },
    )
}
