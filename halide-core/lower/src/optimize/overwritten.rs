//! Finds the points of a stage whose initial value nothing ever sees.
//!
//! A running sum starts from `f(x) = 0`, and updates `f(r) = f(r - 1) + g(r)` for `r` in `1..n`. Each
//! point in `1..n` is written before it is read, so only the others need their 0.

use halide_analysis::Linear;
use halide_ir::{Expr, Kind, LoopRange, Source, Stage, StageId, Update, Var};

/// Conditions on the stage's variables, each of which implies that an update writes the point
/// before anything reads it. The pure definition may skip a point where any of them holds.
pub fn overwritten(id: StageId, stage: &Stage) -> Vec<Expr> {
    let mut boxes = Vec::new();
    for update in &stage.updates {
        let Some(sweep) = Sweep::of(update, stage) else {
            break;
        };
        let reads = own_reads(id, update);
        if reads.iter().all(|coords| sweep.has_passed(coords)) {
            boxes.push(sweep.covers);
        }
        // What it reads outside its own box must keep its initial value.
        if !reads.is_empty() {
            break;
        }
    }
    boxes
}

/// An update that writes each point of a box once.
struct Sweep<'a> {
    site: &'a [Expr],
    /// For each loop from the outermost, the dimension that it moves along and in which direction.
    order: Vec<(usize, i64)>,
    covers: Expr,
}

impl<'a> Sweep<'a> {
    fn of(update: &'a Update, stage: &Stage) -> Option<Self> {
        let [assignment] = &update.assignments[..] else {
            return None;
        };
        let site = &assignment.site[..];
        let vars: Vec<Var> = update.loops.iter().map(|each| each.var).collect();
        let is_fixed = |value: Expr| {
            !value.has_reads() && !value.has_folds() && vars.iter().all(|&var| !value.uses(var))
        };
        let (mut order, mut bounds) = (Vec::new(), Vec::new());
        for each in &update.loops {
            let dim = site.iter().position(|coord| coord.uses(each.var))?;
            let mut offset = Linear::of(site[dim]);
            let step = offset.coefficient(each.var.expr());
            offset.add_term(each.var.expr(), -step)?;
            let offset = offset.to_expr();
            if step.abs() != 1 || !is_fixed(offset) {
                return None;
            }
            let mut direction = step;
            if let LoopRange::Range {
                start,
                end,
                reversed,
            } = each.range
            {
                let iteration = (stage.vars[dim].expr() - offset) * step;
                (is_fixed(start) && is_fixed(end)).then_some(())?;
                bounds.extend([start.le(iteration), iteration.lt(end)]);
                direction *= if reversed { -1 } else { 1 };
            }
            order.push((dim, direction));
        }
        for (dim, &coord) in site.iter().enumerate() {
            if order.iter().all(|moved| moved.0 != dim) {
                is_fixed(coord).then_some(())?;
                bounds.push(coord.equals(stage.vars[dim]));
            }
        }
        let covers = Expr::all(bounds);
        (assignment.condition.is_true()).then_some(Sweep {
            site,
            order,
            covers,
        })
    }

    /// Whether a point is outside the box, or has been written by the time that it is read.
    fn has_passed(&self, coords: &[Expr]) -> bool {
        let distance = |dim: usize| Linear::difference(coords[dim], self.site[dim])?.as_constant();
        let is_fixed = |dim: &usize| self.order.iter().all(|moved| moved.0 != *dim);
        let mut fixed = (0..coords.len()).filter(is_fixed);
        let ahead = |&(dim, direction): &(usize, i64)| Some(distance(dim)?.signum() * direction);
        fixed.any(|dim| distance(dim).is_some_and(|distance| distance != 0))
            || self.order.iter().map(ahead).find(|&sign| sign != Some(0)) == Some(Some(-1))
    }
}

/// The coordinates at which the update reads its own stage.
fn own_reads(id: StageId, update: &Update) -> Vec<&'static [Expr]> {
    let mut reads = Vec::new();
    for value in update.exprs() {
        value.walk(&mut |node| {
            if let Kind::Read(read) = node.kind()
                && read.source == Source::Stage(id)
            {
                reads.push(&read.coords[..]);
            }
            node.has_reads()
        });
    }
    reads
}
