//! Finds the dimensions along which a pipeline treats every point alike.
//!
//! In `out(x, y, c) = a(x, y, 0) * gain(c) + table(a(x, y, c))` those are `x` and `y`. They stand only
//! bare, together and in their own places, in the reads of sources that then *move* with the output.
//! Here that is `a`, while `gain` and `table` are *fixed*. If the points of `out` and `a` are given
//! other names in the same way, each still gets the same value.

use crate::Facts;
use crate::regions::Graph;
use halide_ir::{Expr, Kind, LoopRange, Map, MessagePart, Pipeline, Set, Source, Var};

/// How many of the first dimensions are such, if any are, and the sources that move with them. Only
/// those count for which `may_rename` holds, in each such source.
pub fn leading_dimensions(
    pipeline: &Pipeline,
    may_rename: &dyn Fn(Source, usize) -> bool,
) -> Option<(usize, Vec<Source>)> {
    let order = Graph::of(pipeline).order;
    (1..=pipeline.common_rank()).rev().find_map(|dimensions| {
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
        let is_free = |&source: &Source| (0..dimensions).all(|dim| may_rename(source, dim));
        let regions = sources.iter().flat_map(|&source| match source {
            Source::Input(id) => &pipeline.inputs[id.0].dims[..dimensions],
            Source::Stage(id) => pipeline.output_of(id).map_or(&[][..], |it| &it.buffer.dims[..dimensions]),
            _ => &[],
        });
        let regions = Vec::from_iter(regions.flat_map(|dim| dim.vars()));
        (sources.iter().all(is_free) && !depends_on(pipeline, &regions)).then_some((dimensions, sources))
    })
}

/// Whether a value, a message or a precondition depends on one of these mins and extents. A precondition may
/// still ask whether an output is empty, which a call that has work to do knows.
pub fn depends_on(pipeline: &Pipeline, vars: &[Var]) -> bool {
    let mut facts = Facts::default();
    for dim in pipeline.outputs.iter().flat_map(|it| &it.buffer.dims) {
        facts.assume(dim.extent.expr().gt(0));
    }
    let mut conditions = pipeline.preconditions.iter().map(|it| it.condition);
    let messages = pipeline.failures.iter().flat_map(|cause| &cause.message);
    let shown = messages.filter_map(|part| match *part {
        MessagePart::Value(value) => Some(value),
        MessagePart::Text(_) => None,
    });
    let mut values = (pipeline.stages.iter().flat_map(|stage| stage.exprs())).chain(shown);
    values.any(|value| value.uses_any(vars))
        || conditions.any(|it| it.uses_any(vars) && facts.simplify(it).uses_any(vars))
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
