//! Finds the dimensions along which a pipeline treats every point alike.
//!
//! In `out(x, y, c) = a(x, y, 0) * gain(c) + table(a(x, y, c))` those are `x` and `y`. They stand only
//! bare, together and in their own places, in the reads of sources that then *move* with the output.
//! Here that is `a`, while `gain` and `table` are *fixed*. If the points of `out` and `a` are given
//! other names in the same way, each still gets the same value.

use super::{common_rank, is_expected};
use crate::build::parts::depends_on;
use halide_analysis::regions::Graph;
use halide_ir::{Expr, Kind, LoopRange, Map, Pipeline, Set, Source, Var};
use halide_schedule::Plan;

/// How many of the first dimensions are such, if any are, and the sources that move with them.
pub fn leading_dimensions(pipeline: &Pipeline, plan: &Plan) -> Option<(usize, Vec<Source>)> {
    let order = Graph::of(pipeline).order;
    (1..=common_rank(pipeline)).rev().find_map(|dimensions| {
        let outputs = pipeline.outputs.iter();
        let mut search = Search {
            dimensions,
            moves: outputs.map(|it| (Source::Stage(it.stage), true)).collect(),
        };
        for &id in order.iter().rev() {
            let (stage, moves) = (pipeline.stage(id), search.moves[&Source::Stage(id)]);
            for definition in 0..=stage.updates.len() {
                let loops = stage.loops(definition);
                let var_of = |dim| {
                    let is_own = |it: &&(Var, LoopRange)| matches!(it.1, LoopRange::Domain(own) if own == dim);
                    loops.iter().find(is_own).map(|it| it.0)
                };
                let own_dimensions = if moves { dimensions } else { 0 };
                let vars: Vec<_> = (0..own_dimensions).map(var_of).collect::<Option<_>>()?;
                let exprs = match definition.checked_sub(1) {
                    None => stage.values.clone(),
                    Some(update) => {
                        // The leading coordinates of a site are the bare variables of `domain()`.
                        let mut update = stage.updates[update].clone();
                        for assignment in &mut update.assignments {
                            assignment.site.drain(..own_dimensions);
                        }
                        update.exprs()
                    }
                };
                search.visit(&exprs, &vars)?;
            }
        }
        let moving = search.moves.into_iter().filter(|&(_, moves)| moves);
        let mut sources = Vec::from_iter(moving.map(|(source, _)| source));
        sources.sort();
        let is_free = |&source: &Source| (0..dimensions).all(|dim| !is_expected(plan, source, dim));
        let regions = sources.iter().flat_map(|&source| match source {
            Source::Input(id) => &pipeline.inputs[id.0].dims[..dimensions],
            Source::Stage(id) => pipeline.output_of(id).map_or(&[][..], |it| &it.buffer.dims[..dimensions]),
            _ => &[],
        });
        let regions = Vec::from_iter(regions.flat_map(|dim| dim.vars()));
        (sources.iter().all(is_free) && !depends_on(pipeline, &regions)).then_some((dimensions, sources))
    })
}

struct Search {
    dimensions: usize,
    /// Whether each source that has been met moves.
    moves: Map<Source, bool>,
}

impl Search {
    /// `vars` are the leading coordinates, of which a fixed stage has none. It gives `None` if one is
    /// used in any other way, or a source would both move and be fixed.
    fn visit(&mut self, exprs: &[Expr], vars: &[Var]) -> Option<()> {
        let (mut pending, mut seen) = (exprs.to_vec(), Set::default());
        while let Some(node) = pending.pop() {
            match node.kind() {
                _ if !seen.insert(node) => {}
                Kind::Var(var) if vars.contains(var) => return None,
                Kind::Read(read) if matches!(read.source, Source::Input(_) | Source::Stage(_)) => {
                    let leading = read.coords.iter().take(self.dimensions);
                    let moves =
                        !vars.is_empty() && leading.copied().eq(vars.iter().map(|it| it.expr()));
                    if *self.moves.entry(read.source).or_insert(moves) != moves {
                        return None;
                    }
                    pending.extend(&read.coords[if moves { self.dimensions } else { 0 }..]);
                    pending.push(read.guard);
                }
                kind => kind.for_each_child(&mut |child| pending.push(child)),
            }
        }
        Some(())
    }
}
