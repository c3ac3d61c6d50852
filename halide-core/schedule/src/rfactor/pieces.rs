//! Writes the splits and fusions of an update's ranges out as arithmetic.
//!
//! `r` in `0..10`, split by 4, becomes the ranges `0..3` and `0..4`. `r` is then `min(4 * ro + ri, 9)`,
//! and the update happens only where `4 * ro + ri < 10`.

use crate::{AxisId, Factor, Nest, Split, Step};
use halide_analysis::Facts;
use halide_analysis::simplify::simplify;
use halide_ir::{Expr, LoopRange, Update, Var};

/// The loops that the steps made of an update's ranges, as ranges in their own right.
pub(super) struct Pieces {
    /// In the order that visits the iterations as they were written.
    pub order: Vec<AxisId>,
    pub vars: Vec<Var>,
    pub ranges: Vec<LoopRange>,
    /// Each of the update's range variables, in terms of the pieces.
    pub roots: Vec<(Var, Expr)>,
    /// False in the spare iterations of a tail.
    pub in_range: Expr,
}

impl Pieces {
    pub fn of(
        update: &Update,
        nest: &Nest,
        domains: usize,
        factored: AxisId,
        threads: Var,
    ) -> Pieces {
        let vars: Vec<_> = nest.names.iter().map(|name| Var::index(name)).collect();
        let mut extents = vec![Expr::index(0); vars.len()];
        let mut order: Vec<_> = (domains..nest.roots).collect();
        for &root in &order {
            if let LoopRange::Range { start, end, .. } = update.loops[root].range {
                extents[root] = simplify((end - start).max(0));
            }
        }
        let mut steps = Vec::new();
        for &step in &nest.steps {
            let place = |axis| order.iter().position(|&each| each == axis);
            match step {
                Step::Split(Split {
                    old,
                    outer,
                    inner,
                    factor,
                    ..
                }) => {
                    let Some(at) = place(old) else { continue };
                    extents[inner] = match factor {
                        Factor::Constant(n) => Expr::index(n),
                        other => other
                            .at_run_time(extents[old], threads)
                            .expect("a whole axis was refused before"),
                    };
                    extents[outer] = simplify(extents[old].div_ceil(extents[inner]));
                    order.splice(at..=at, [outer, inner]);
                }
                Step::Fuse {
                    inner,
                    outer,
                    fused,
                } => {
                    let (Some(first), Some(second)) = (place(inner), place(outer)) else {
                        continue;
                    };
                    extents[fused] = simplify(extents[inner] * extents[outer]);
                    order[first.max(second)] = fused;
                    order.remove(first.min(second));
                }
            }
            steps.push(step);
        }
        let mut values: Vec<_> = vars.iter().map(|var| var.expr()).collect();
        let mut in_range = Expr::bool(true);
        for step in steps.into_iter().rev() {
            match step {
                Step::Split(Split {
                    old, outer, inner, ..
                }) => {
                    values[old] = values[outer] * extents[inner] + values[inner];
                    if !Facts::default().proves((extents[outer] * extents[inner]).le(extents[old]))
                    {
                        in_range = in_range.and(values[old].lt(extents[old]).likely());
                        // The clamp keeps the regions that are read as they were.
                        values[old] = values[old].min(extents[old] - 1);
                    }
                }
                Step::Fuse {
                    inner,
                    outer,
                    fused,
                } => {
                    values[inner] = values[fused].rem_euclid(extents[inner]);
                    values[outer] = values[fused]
                        .div_euclid(extents[inner])
                        .clamp(0, extents[outer] - 1);
                }
            }
        }
        let counting = |&end: &Expr| LoopRange::Range {
            start: Expr::index(0),
            end,
            reversed: false,
        };
        let (mut ranges, mut roots): (Vec<_>, _) =
            (extents.iter().map(counting).collect(), Vec::new());
        for (root, each) in update.loops.iter().enumerate() {
            let LoopRange::Range {
                start,
                end,
                reversed,
            } = each.range
            else {
                continue;
            };
            let (start, end) = (start.substitute_all(&roots), end.substitute_all(&roots));
            let value = if root != factored && order.contains(&root) {
                ranges[root] = LoopRange::Range {
                    start,
                    end,
                    reversed,
                };
                values[root]
            } else if reversed {
                end - 1 - values[root]
            } else {
                start + values[root]
            };
            roots.push((each.var, value));
        }
        Pieces {
            order,
            vars,
            ranges,
            roots,
            in_range,
        }
    }
}
