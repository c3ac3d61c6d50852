//! Keeps a tile of a reduction in registers while its ranges run.
//!
//! Rows of a buffer may be any distance apart, so LLVM cannot tell that the points of a tile are
//! distinct, and would load and store each of them in every iteration.
//!
//! So the tile is copied to a small buffer of constant size, which later passes turn into registers.
//! For a matrix product with 4×8 tiles:
//!
//! ```text
//! tile[i, j] = c(x + i, y + j)                            unrolled and vectorised
//! for k: tile[i, j] += a(k, y + j) * b(x + i, k)          the update, writing to the copy
//! c(x + i, y + j) = tile[i, j]
//! ```

use super::frame::Frame;
use super::{Builder, Mode};
use crate::flatten::{Flat, FlatDimension, allocate, component_buffers, loads_from};
use halide_ir::{Block, Expr, Loop, LoopKind, Memory, Source, Stmt, StoreMode, Var};
use halide_manifest::diagnostic::Result;

/// About as many points as the largest register file holds.
const MAX_POINTS: i64 = 1024;

/// One dimension of a tile.
struct Side {
    dim: usize,
    min: Expr,
    extent: i64,
    lanes: i64,
}

impl<'a> Builder<'a> {
    /// Whether the loop at `at` begins a run of ranges around a tile of vectorised and unrolled
    /// `domain()` loops, in an update that writes only the point that those name.
    pub(super) fn begins_accumulation(&self, frame: &Frame, at: usize) -> bool {
        let nest = frame.nest;
        let dims = self.plan.pipeline.stage(frame.stage).vars.len();
        let domains = frame
            .roots
            .iter()
            .filter(|root| root.range.is_none())
            .count();
        if self.mode != Mode::Fast
            || frame.definition == 0
            || domains != dims
            || nest.combines
            || nest.allow_races
        {
            return false;
        }
        let of_domain = |at| (0..domains).any(|root| nest.leaves(root).contains(&at));
        let is_range = |at: usize| {
            !of_domain(at) && matches!(nest.loops[at].kind, LoopKind::Serial | LoopKind::Unrolled)
        };
        let is_side = |at: usize| {
            nest.loops[at].is_expanded()
                && (domains..nest.roots).all(|root| !nest.leaves(root).contains(&at))
        };
        let fits = |from: usize| {
            is_range(from) && (from..nest.loops.len()).all(|at| is_range(at) || is_side(at))
        };
        // Storage that small is in registers already.
        let held = &self.available[&Source::Stage(frame.stage)];
        let points =
            (0..dims).try_fold(1i64, |points, dim| {
                Some(points.saturating_mul(
                    halide_analysis::simplify::simplify(held.extent(dim)).as_i64()?,
                ))
            });
        fits(at)
            && !(0..at).any(fits)
            && (at..nest.loops.len()).any(is_side)
            && points.is_none_or(|points| points > MAX_POINTS)
    }

    /// The loops from `at` inwards, working on a copy of their tile if it has a constant size.
    pub(super) fn accumulate(&mut self, frame: &Frame<'a>, at: usize) -> Result<Block> {
        let Some(sides) = self
            .tile_sides(frame, at)
            .filter(|_| self.mode == Mode::Fast)
        else {
            return self.next_loop(frame, at);
        };
        let (stage, source) = (frame.stage, Source::Stage(frame.stage));
        let buffers = component_buffers(
            &format!("{}.tile", self.plan.name(stage)),
            &self.plan.pipeline.components_of(source),
        );
        let (mut dims, mut points) = (
            vec![FlatDimension::new(Expr::index(0), Expr::index(0)); sides.len()],
            1,
        );
        for side in &sides {
            dims[side.dim] = FlatDimension::new(side.min, Expr::index(points));
            points *= side.extent;
        }
        let tile = Flat::separate(&buffers, dims);
        let components = 0..buffers.len();
        let mut block = across(&sides, |site| {
            let mut loads = loads_from(&self.externals);
            let read = |index: usize| {
                loads.apply(Expr::read(
                    source,
                    index,
                    site.to_vec(),
                    buffers[index].element(),
                ))
            };
            tile.store(
                site,
                &components.clone().map(read).collect::<Vec<_>>(),
                StoreMode::Plain,
            )
        });
        crate::origins::note_layout(&mut self.origins, source, &tile, Some(Expr::index(points)));
        let outer = self.externals.insert(source, tile.clone());
        block.extend(self.next_loop(frame, at)?);
        self.externals.remove(&source);
        self.externals.extend(outer.map(|flat| (source, flat)));
        block.extend(across(&sides, |site| {
            let values: Vec<_> = components
                .map(|index| tile.load(index, site, Expr::bool(true)))
                .collect();
            self.write(stage, site, &values, StoreMode::Plain)
        }));
        Ok(allocate(
            &buffers,
            &[Expr::index(points)],
            Memory::Register,
            block,
        ))
    }

    /// The tile inside position `at`, innermost side first, if the loops visit just that box.
    fn tile_sides(&mut self, frame: &Frame<'a>, at: usize) -> Option<Vec<Side>> {
        let (nest, mut sides) = (frame.nest, Vec::new());
        let dims = frame
            .roots
            .iter()
            .filter(|root| root.range.is_none())
            .count();
        for (axis, root) in frame.roots[..dims].iter().enumerate().rev() {
            // The copy would take in the spare points of a block.
            root.region.is_none().then_some(())?;
            let interval = frame.interval(axis, at, &mut Expr::bool(true));
            let min = interval.map_or(root.start, |interval| interval.min);
            let extent = self
                .facts
                .simplify(interval.map_or(root.extent, |interval| interval.max - min + 1))
                .as_i64()?;
            let (mut visited, mut lanes) = (1, 1);
            for each in nest
                .leaves(axis)
                .into_iter()
                .filter(|&leaf| leaf >= at)
                .map(|leaf| nest.loops[leaf])
            {
                let count = self.facts.simplify(frame.extent(each.axis)).as_i64()?;
                visited *= count;
                lanes *= if each.kind == LoopKind::Vectorized {
                    count
                } else {
                    1
                };
            }
            (visited == extent && extent > 0).then_some(())?;
            sides.push(Side {
                dim: dims - 1 - axis,
                min,
                extent,
                lanes,
            });
        }
        sides.sort_by_key(|side| side.lanes == 1);
        (sides
            .iter()
            .fold(1i64, |points, side| points.saturating_mul(side.extent))
            <= MAX_POINTS)
            .then_some(sides)
    }
}

/// Unrolled loops over a tile, in vectors along its first side.
fn across(sides: &[Side], body: impl FnOnce(&[Expr]) -> Block) -> Block {
    let (mut site, mut loops) = (vec![Expr::index(0); sides.len()], Vec::new());
    for (index, side) in sides.iter().enumerate() {
        let (lane, step, lanes) = (
            Var::index("lane"),
            Var::index("step"),
            if index == 0 { side.lanes } else { 1 },
        );
        site[side.dim] = side.min + step.expr() * lanes + lane;
        loops.extend([
            (lane, LoopKind::Vectorized, lanes),
            (step, LoopKind::Unrolled, side.extent / lanes),
        ]);
    }
    loops
        .into_iter()
        .fold(body(&site), |body, (var, kind, count)| {
            if count == 1 {
                return [vec![Stmt::Let(var, Expr::index(0))], body].concat();
            }
            vec![Stmt::For(Loop {
                kind,
                ..Loop::serial(var, Expr::index(count), body)
            })]
        })
}
