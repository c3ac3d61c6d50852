//! Turns the folds in expressions into loops over accumulators in registers.
//!
//! ```text
//! out(x) = (0..n).fold(0, |sum, r| sum + f(x + r))
//! ```
//!
//! becomes:
//!
//! ```text
//! allocate sum[1]
//!     sum[0] = 0
//!     for r in 0..n: sum[0] = sum[0] + f(x + r)
//!     out(x) = sum[0]
//! ```
//!
//! Equal folds in one statement run once, however many of their components are used.

use crate::flatten::{allocate, evaluate_now};
use halide_ir::{Block, Buffer, Expr, Fold, Kind, Loop, Map, Memory, Rewriter, Stmt, Var};
use halide_manifest::diagnostic::Result;

/// Runs the folds in `exprs`, and then what `then` builds from the same expressions without them.
pub fn extract(exprs: &[Expr], then: &mut dyn FnMut(&[Expr]) -> Result<Block>) -> Result<Block> {
    let mut extractor = Extractor::default();
    let exprs = extractor.replace_all(exprs);
    let rest = then(&exprs)?;
    Ok(extractor.around(rest))
}

#[derive(Default)]
struct Extractor {
    accumulators: Vec<Buffer>,
    block: Block,
    results: Map<&'static Fold, Vec<Expr>>,
    done: Map<Expr, Expr>,
}

impl Extractor {
    fn replace_all(&mut self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|&expr| self.replace(expr)).collect()
    }

    fn replace(&mut self, expr: Expr) -> Expr {
        if !expr.has_folds() {
            return expr;
        }
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let result = match expr.kind() {
            Kind::Fold(fold, component) => {
                if !self.results.contains_key(fold) {
                    let results = self.run(fold);
                    self.results.insert(fold, results);
                }
                self.results[fold][*component]
            }
            _ => expr.map_children(&mut |child| self.replace(child)),
        };
        self.done.insert(expr, result);
        result
    }

    fn run(&mut self, fold: &Fold) -> Vec<Expr> {
        let [start, end] = [fold.start, fold.end].map(|end| {
            let end = self.replace(end);
            evaluate_now(end, &mut self.block)
        });
        let initial = self.replace_all(&fold.initial);
        let buffers: Vec<_> = fold
            .accumulators
            .iter()
            .map(|var| Buffer::fresh(var.name(), var.ty().scalar))
            .collect();
        let first = Expr::index(0);
        let store = |values: Vec<Expr>| {
            buffers
                .iter()
                .zip(values)
                .map(|(&buffer, value)| Stmt::store(buffer, first, value))
                .collect::<Block>()
        };
        let load = |block: &mut Block| {
            buffers
                .iter()
                .map(|&buffer| evaluate_now(Expr::load(buffer, first), block))
                .collect::<Vec<_>>()
        };
        self.block.extend(store(initial));

        let (counter, mut inner) = (Var::index(fold.var.name()), Extractor::default());
        let mut values: Vec<_> = fold
            .accumulators
            .iter()
            .copied()
            .zip(load(&mut inner.block))
            .collect();
        values.push((
            fold.var,
            if fold.reversed {
                end - 1 - counter
            } else {
                start + counter
            },
        ));
        let mut substitution = Rewriter::substituting(&values);
        let next = inner.replace_all(
            &fold
                .next
                .iter()
                .map(|&value| substitution.apply(value))
                .collect::<Vec<_>>(),
        );
        self.block.push(Stmt::For(Loop::serial(
            counter,
            end - start,
            inner.around(store(next)),
        )));
        self.accumulators.extend(&buffers);
        load(&mut self.block)
    }

    fn around(mut self, rest: Block) -> Block {
        self.block.extend(rest);
        allocate(
            &self.accumulators,
            &[Expr::index(1)],
            Memory::Register,
            self.block,
        )
    }
}
