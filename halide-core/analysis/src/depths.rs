//! Which loop each coordinate changes with. This guides only the order of additions.
//!
//! Inside loops over `y` and then `x`, the address `x + y * stride + 3` has the parts `y * stride`,
//! `x` and `3`. Added in that order, the first can be computed outside the inner loop.

use crate::Linear;
use halide_ir::{Expr, Map, Var};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Depths {
    /// How many loops are around the current point.
    pub current: u32,
    known: Map<Expr, u32>,
    parts: Map<Expr, Vec<Expr>>,
}

impl Depths {
    /// Notes a variable: that of the current loop, or one with a definition.
    pub fn bind(&mut self, var: Var, definition: Option<Expr>) {
        let depth = definition.map_or(self.current, |definition| self.of(definition));
        self.known.insert(var.expr(), depth);
    }

    fn of(&mut self, expr: Expr) -> u32 {
        if expr.has_loads() {
            return self.current;
        }
        if let Some(&depth) = self.known.get(&expr) {
            return depth;
        }
        let mut depth = 0;
        expr.kind()
            .for_each_child(&mut |child| depth = depth.max(self.of(child)));
        self.known.insert(expr, depth);
        depth
    }

    /// Sums that add up to `index`, one for each loop that moves it, from the outermost.
    pub fn parts(&mut self, index: Expr) -> Vec<Expr> {
        if let Some(parts) = self.parts.get(&index) {
            return parts.clone();
        }
        let (sum, mut by_depth) = (Linear::of(index), BTreeMap::<u32, Linear>::new());
        for (term, factor) in sum.terms {
            by_depth
                .entry(self.of(term))
                .or_default()
                .terms
                .push((term, factor));
        }
        let mut parts: Vec<Expr> = by_depth.values().map(Linear::to_expr).collect();
        parts.extend((sum.constant != 0).then(|| Expr::index(sum.constant)));
        self.parts.insert(index, parts.clone());
        parts
    }
}
