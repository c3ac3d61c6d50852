//! Names the float arithmetic in regions once, instead of repeating it in every bound and address.
//!
//! A resize reads up to a column such as `((width - 1) as f32 * scale) as i32`. That depends only on
//! the arguments, so it is computed at the top of the function.

use halide_ir::{Block, Expr, Kind, Map, Set, Stmt, Var, map_exprs};

/// A smaller expression is no more than a cast of a variable, and not worth a name.
const FEWEST_NODES: u32 = 3;

/// Replaces each integer in `body` that comes from floats, and from no variable outside `known`,
/// with a variable that the returned statements define.
pub fn hoist_float_bounds(body: &mut Block, known: &Set<Var>) -> Block {
    let mut hoister = Hoister {
        known,
        lets: Block::new(),
        done: Map::default(),
    };
    map_exprs(body, &mut |expr| hoister.hoist(expr));
    hoister.lets
}

struct Hoister<'a> {
    known: &'a Set<Var>,
    lets: Block,
    done: Map<Expr, Expr>,
}

impl Hoister<'_> {
    fn hoist(&mut self, expr: Expr) -> Expr {
        if expr.tree_size() < FEWEST_NODES {
            return expr;
        }
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let from_float =
            matches!(expr.kind(), Kind::Cast(a) | Kind::CastInRange(a) if a.scalar().is_float());
        let is_fixed =
            || !expr.touches_memory() && expr.vars().iter().all(|var| self.known.contains(var));
        let result = if from_float && expr.scalar().is_integer() && is_fixed() {
            let var = Var::fresh("rounded", expr.ty());
            self.lets.push(Stmt::Let(var, expr));
            var.expr()
        } else {
            expr.map_children(&mut |child| self.hoist(child))
        };
        self.done.insert(expr, result);
        result
    }
}
