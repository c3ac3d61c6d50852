//! Sliding along the loops between a stage's storage and the loop that computes it.
//!
//! Take `out(x, y) = f(x - 1, y) + f(x, y - 1)`, with `f` stored at the root and computed in the loop over
//! `x`. Sliding along `x` leaves two new points in each iteration: rows `y - 1` and `y` of column `x`.
//! But the last row of `out` went through the same columns, and has computed the first of those.
//!
//! That holds for an outer loop if it moves one dimension of the window, which no loop inside it moves,
//! and if those loops run alike in all its iterations. Each window is then the one that was computed an
//! iteration earlier, moved along that dimension. The storage must keep all that the inner loops have
//! passed, so it no longer folds along them.

use super::Builder;
use super::frame::Frame;
use super::sliding::{Slider, is_sliced, moves};
use halide_analysis::regions::{Flow, Region};
use halide_analysis::simplify::simplify;
use halide_ir::{Expr, Memory, StageId};

/// What storage keeps from one iteration of an outer loop to the next.
pub struct Kept {
    /// The dimension that the loop moves, of which one window is live.
    pub dim: usize,
    /// The dimensions that loops inside it move, all of which are live.
    pub whole_dims: Vec<usize>,
}

impl<'a> Builder<'a> {
    /// Takes out of `fresh` what earlier iterations of the loops outside the one at `at` have computed.
    pub(super) fn slide_outside(
        &mut self,
        frame: &Frame<'a>,
        at: usize,
        stage: StageId,
        windows: &Flow,
        fresh: &mut Region,
    ) -> Option<Kept> {
        // Whole rows would not fit these memories.
        let memory = self.plan.of(stage).memory;
        if self.in_kernel() || matches!(memory, Some((Memory::Stack | Memory::Register, _))) {
            return None;
        }
        let open = self.path.len() - self.stores[&stage].depth.max(self.mixed_loops);
        let mut outermost = None;
        for outer in at.saturating_sub(open)..at {
            let Some((slider, kept)) = self.outer_slider(frame, [outer, at], stage, windows) else {
                continue;
            };
            let Slider { window, .. } = slider;
            let has_begun = frame.vars[outer].expr().gt(0);
            let first = window.min.max(has_begun.select(slider.next(), window.min));
            *fresh = slider.part(fresh, first);
            fresh.used = fresh.used.and(simplify(first.le(window.max)));
            outermost.get_or_insert(kept);
        }
        outermost
    }

    /// How a stage that is computed in the loop at `at` slides along the one at `outer`, if that pays.
    fn outer_slider(
        &mut self,
        frame: &Frame<'a>,
        [outer, at]: [usize; 2],
        stage: StageId,
        windows: &Flow,
    ) -> Option<(Slider, Kept)> {
        let slider = self.slider(stage, windows, frame.vars[outer])?;
        let (own, window, dim) = (
            self.plan.of(stage),
            &windows.stored[&stage],
            slider.slide.dim,
        );
        let inner_vars = &frame.vars[outer + 1..=at];
        let moves_inside =
            |&dim: &usize| inner_vars.iter().any(|&var| moves(window.dims[dim], var));
        let whole_dims = Vec::from_iter((0..window.dims.len()).filter(moves_inside));
        let can_keep = |&whole: &usize| {
            whole != dim
                && !own.folds.contains_key(&whole)
                && is_sliced(self.plan.pipeline.stage(stage), whole)
        };
        // `vectorize_all` and `unroll_all` count on a window that is as large each time.
        let nest = &own.nests[0];
        let mut loops = nest
            .leaves(nest.roots - 1 - dim)
            .into_iter()
            .map(|leaf| nest.loops[leaf]);
        let is_fixed = loops.any(|each| each.is_expanded() && each.named);
        let is_apart = self.facts.proves(slider.next().le(slider.window.min));
        let slides = runs_alike(frame, [outer, at])
            && whole_dims.iter().all(can_keep)
            && !is_fixed
            && !is_apart;
        slides.then_some((slider, Kept { dim, whole_dims }))
    }
}

/// Whether the loops from just inside `outer` down to `at` make the same iterations in each of its own.
fn runs_alike(frame: &Frame, [outer, at]: [usize; 2]) -> bool {
    let mut ends = frame
        .roots
        .iter()
        .flat_map(|root| root.range)
        .flat_map(<[Expr; 2]>::from);
    let extents = (outer + 1..=at).map(|inner| frame.extent(frame.nest.loops[inner].axis));
    let guards =
        (outer + 1..=at + 1).flat_map(|inner| [frame.guard(inner), frame.in_region(inner)]);
    !ends.any(|end| end.has_reads() || end.has_folds())
        && !extents
            .chain(guards)
            .any(|expr| expr.uses(frame.vars[outer]))
}
