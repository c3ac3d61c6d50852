//! Holds the coordinates of a scalar kernel in 32 bits, which is a device's own width.
//!
//! An address becomes a 32-bit sum, widened, plus a constant. Accesses that differ only in the
//! constant then share a register, and are seen to be adjacent.

use halide_analysis::{Depths, Linear};
use halide_ir::Scalar::{I32, I64, Index};
use halide_ir::{Exchange, Expr, Kernel, Kind, Map, Stmt, Var};
use halide_manifest::diagnostic::Result;

/// The largest constant that may leave an address's sum without making that overflow.
const LARGEST_OFFSET: i64 = 1 << 24;
/// The largest definition that an address looks through for its constant.
const LARGEST_DEFINITION: u32 = 100;
/// The most terms that such a definition may have.
const LONGEST_SUM: usize = 24;

/// The parameters keep their types, and a kernel that is not [`Kernel::narrow`] stays as it is.
pub fn shorten_coordinates(kernel: &mut Kernel) -> Result<()> {
    if !kernel.narrow {
        return Ok(());
    }
    let mut narrower = Narrower::default();
    let parameters = kernel.parameters.iter();
    let prologue: Vec<Stmt> = parameters
        .filter(|parameter| parameter.ty().scalar == Index)
        .map(|&parameter| Stmt::Let(narrower.var(parameter), parameter.expr().cast(I32)))
        .collect();
    kernel.block = kernel.block.map(|var| narrower.bind(var, None));
    // What all threads have in common is added first, so that a warp can compute it once.
    narrower.depths.current += 1;
    kernel.thread = kernel.thread.map(|var| narrower.bind(var, None));
    narrower.block(&mut kernel.body);
    kernel.body.splice(0..0, prologue);
    Ok(())
}

#[derive(Default)]
struct Narrower {
    vars: Map<Var, Var>,
    done: Map<Expr, Expr>,
    /// Each `Index` that has been bound, with its value if that is a sum.
    sums: Map<Expr, Option<Linear>>,
    depths: Depths,
}

impl Narrower {
    fn block(&mut self, block: &mut [Stmt]) {
        for stmt in block {
            let outer = self.depths.current;
            match stmt {
                Stmt::Let(var, value) => {
                    let definition = std::mem::replace(value, self.expr(*value));
                    *var = self.bind(*var, Some(definition));
                }
                Stmt::Store(store) => {
                    store.index = self.address(store.index);
                    store.value = self.expr(store.value).cast(store.buffer.element());
                }
                Stmt::Allocate(allocation) => {
                    let alias = allocation.alias;
                    allocation.alias = alias.map(|(when, other)| (self.expr(when), other));
                }
                _ => stmt.map_own_exprs(&mut |expr| self.expr(expr)),
            }
            match stmt {
                Stmt::Exchange(Exchange { result, .. }) => *result = self.bind(*result, None),
                Stmt::For(looped) => {
                    self.depths.current += 1;
                    looped.var = self.bind(looped.var, None);
                }
                _ => {}
            }
            for inner in stmt.blocks_mut() {
                self.block(inner);
            }
            self.depths.current = outer;
        }
    }

    fn var(&mut self, var: Var) -> Var {
        match var.ty().scalar {
            Index => *(self.vars.entry(var)).or_insert_with(|| Var::fresh(var.name(), I32)),
            _ => var,
        }
    }

    /// Notes a binding, and gives the variable to bind in its place.
    fn bind(&mut self, var: Var, definition: Option<Expr>) -> Var {
        self.depths.bind(var, definition);
        if var.ty().scalar == Index {
            let sum = definition
                .filter(|value| !value.has_loads() && value.tree_size() <= LARGEST_DEFINITION)
                .filter(|&value| value.depth() == 1 || Linear::of(value) != Linear::term(value))
                .map(|value| self.expanded(value))
                .filter(|sum| sum.terms.len() <= LONGEST_SUM);
            // The addresses that are remembered may have looked through an earlier binding.
            if self.sums.insert(var.expr(), sum).is_some() {
                self.done.clear();
            }
        }
        self.var(var)
    }

    /// A sum in which no term is a variable that stands for a sum.
    fn expanded(&self, expr: Expr) -> Linear {
        let sum = Linear::of(expr);
        let mut terms = sum.terms.iter();
        let expanded =
            terms.try_fold(
                Linear::number(sum.constant),
                |all, &(term, factor)| match self.sums.get(&term) {
                    Some(Some(value)) => all.plus(value, factor),
                    _ => all.plus(&Linear::term(term), factor),
                },
            );
        expanded.unwrap_or(sum)
    }

    fn address(&mut self, index: Expr) -> Expr {
        let mut sum = self.expanded(index);
        let offset = match (-LARGEST_OFFSET..=LARGEST_OFFSET).contains(&sum.constant) {
            true => std::mem::take(&mut sum.constant),
            false => 0,
        };
        let parts = self.depths.parts(sum.to_expr()).into_iter();
        match parts
            .map(|part| self.expr(part))
            .reduce(|all, part| all + part)
        {
            Some(total) if offset == 0 => total.cast(Index),
            Some(total) => total.cast(Index) + offset,
            None => Expr::index(offset),
        }
    }

    fn expr(&mut self, expr: Expr) -> Expr {
        if let Some(&known) = self.done.get(&expr) {
            return known;
        }
        let (exact, scalar) = match expr.scalar() {
            Index => (I64, I32),
            other => (other, other),
        };
        let narrow = match *expr.kind() {
            Kind::Int(value) => Expr::int(scalar, value),
            Kind::Var(var) => self.var(var).expr(),
            Kind::Load {
                buffer,
                index,
                mask,
            } => Expr::masked_load(buffer, self.address(index), self.expr(mask)).cast(scalar),
            Kind::Cast(from) if from.scalar().is_float() => {
                self.expr(from).cast(exact).cast(scalar)
            }
            Kind::Cast(from) => self.expr(from).cast(scalar),
            Kind::CastInRange(from) => self.expr(from).cast_in_range(exact).cast(scalar),
            Kind::Bitcast(from) => {
                let whole = self.expr(from).cast(from.scalar());
                whole.bitcast(exact).cast(scalar)
            }
            _ => {
                let rebuilt = expr.map_children(&mut |child| self.expr(child));
                Expr::new(rebuilt.kind().clone(), scalar.into())
            }
        };
        self.done.insert(expr, narrow);
        narrow
    }
}
