//! Sorting, by a network whose comparisons do not depend on the values.

use super::compare::Orders;
use super::value::Value;
use super::{Evaluator, Flow};
use crate::infer::Ty;
use halide_ir::{Expr, Scalar};
use halide_manifest::diagnostic::Span;
use halide_manifest::refuse;

/// Up to this length Rust's unstable sorts insert each item in turn, and so keep equal items in order.
const SORTED_BY_INSERTION: usize = 20;

impl Evaluator<'_> {
    /// `name` is that of the method, and `compare` its function if it takes one.
    pub(super) fn sort(
        &mut self,
        span: Span,
        name: &str,
        items: &mut [Value],
        element: &Ty,
        compare: Option<&Value>,
    ) -> Flow<()> {
        if compare.is_some_and(Value::has_effects) {
            refuse!(
                span,
                "Rust does not say how often a sort compares, so this function must change nothing"
            );
        }
        if name == "sort_unstable_by" && items.len() > SORTED_BY_INSERTION {
            refuse!(
                span,
                "Rust does not say how this orders equal items: use `sort_by` or `sort_by_key`"
            );
        }
        let is_plain = compare.is_none() && element.scalar().is_some_and(Scalar::is_integer);
        // Each item carries its first place, which breaks ties.
        let mut places = Vec::from_iter(
            (0..items.len()).map(|place| Value::from(Expr::int(Scalar::U32, place as i128))),
        );
        for (low, high) in network(items.len()) {
            self.spend(span, 2)?;
            let pair = [items[low].clone(), items[high].clone()];
            if is_plain {
                items[low] = self.numeric_method(span, "min", &pair)?;
                items[high] = self.numeric_method(span, "max", &pair)?;
                continue;
            }
            let [a, b] = pair;
            let order = match compare {
                Some(compare) => {
                    let ordering = self.call(span, compare, vec![b, a])?;
                    self.order_of(span, Expr::bool(true), &ordering)?
                }
                None => self.order(span, (b, element), (a, element), Orders::Partly)?,
            };
            let swaps = order
                .then(self.order_of_scalars(span, &places[high], &places[low])?)
                .less;
            for list in [&mut *items, &mut places] {
                let (a, b) = (list[low].clone(), list[high].clone());
                (list[low], list[high]) = (
                    self.choose(span, swaps, &b, &a)?,
                    self.choose(span, swaps, &a, &b)?,
                );
            }
        }
        Ok(())
    }
}

/// The pairs of Batcher's odd-even merge sort. For four items: (0, 1), (2, 3), (0, 2), (1, 3), (1, 2).
fn network(length: usize) -> impl Iterator<Item = (usize, usize)> {
    let runs = (0..usize::BITS)
        .map(|power| 1 << power)
        .take_while(move |&run: &usize| run < length);
    runs.flat_map(move |run| {
        let gaps = std::iter::successors(Some(run), |gap| Some(gap / 2).filter(|&gap| gap > 0));
        gaps.flat_map(move |gap| {
            let lows =
                (gap % run..length - gap).filter(move |low| (low - gap % run) / gap % 2 == 0);
            lows.map(move |low| (low, low + gap))
                .filter(move |(low, high)| low / (2 * run) == high / (2 * run))
        })
    })
}
