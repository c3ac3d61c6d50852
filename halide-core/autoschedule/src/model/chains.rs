//! How long one iteration of a loop waits for the one before.

use halide_ir::{BinOp, Expr, Kind, Map, UnOp};

// The cycles until an operation's result is ready, which recent processors agree on closely.
const ARITHMETIC: f64 = 4.0;
const QUOTIENT: f64 = 14.0;
const LOAD: f64 = 8.0;
const FUNCTION: f64 = 40.0;

/// A processor runs ahead by about this many steps of a loop, and so starts on the next run of it.
const STEPS_AHEAD: f64 = 8.0;

/// The cycles of the longest path from a carried value to one of the results.
pub fn chain(results: &[Expr], is_carried: &dyn Fn(Expr) -> bool, fuses: bool) -> f64 {
    let mut walk = Walk {
        is_carried,
        fuses,
        done: Map::default(),
    };
    let paths = results.iter().filter_map(|&result| walk.path(result));
    paths.fold(0.0, f64::max)
}

/// How many of a loop's steps wait for each other with nothing else to do.
pub fn unhidden(steps: f64) -> f64 {
    steps * steps / (steps + STEPS_AHEAD)
}

struct Walk<'a> {
    is_carried: &'a dyn Fn(Expr) -> bool,
    /// Whether a product may join the sum after it.
    fuses: bool,
    done: Map<Expr, Option<f64>>,
}

impl Walk<'_> {
    /// `None` if the node does not depend on a carried value.
    fn path(&mut self, node: Expr) -> Option<f64> {
        if (self.is_carried)(node) {
            return Some(0.0);
        }
        if let Some(&known) = self.done.get(&node) {
            return known;
        }
        let mut longest = None;
        node.kind().for_each_child(&mut |child| {
            let path = self.path(child);
            longest = if path > longest { path } else { longest };
        });
        let path = longest.map(|before| before + self.latency(node));
        self.done.insert(node, path);
        path
    }

    fn latency(&self, node: Expr) -> f64 {
        let is_float = node.scalar().is_float();
        match node.kind() {
            Kind::Binary(BinOp::Mul, ..) if is_float && self.fuses => 1.0,
            Kind::Binary(BinOp::Div | BinOp::Rem | BinOp::DivEuclid | BinOp::RemEuclid, ..)
            | Kind::Unary(UnOp::Sqrt, _) => QUOTIENT,
            Kind::Binary(BinOp::Mul, ..) | Kind::MulAdd(..) => ARITHMETIC,
            Kind::Binary(..) | Kind::Cast(_) if is_float => ARITHMETIC,
            Kind::Read(_) => LOAD,
            Kind::Intrinsic(..) | Kind::Call(..) => FUNCTION,
            _ => 1.0,
        }
    }
}
