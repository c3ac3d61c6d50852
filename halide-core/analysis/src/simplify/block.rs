//! Simplifies statements, each with what the statements around it make known.

use super::dead::remove_dead_code;
use crate::{Effort, Facts};
use halide_ir::{
    BinOp, Block, Expr, Kind, Loop, LoopKind, Scalar, Source, StageId, Stmt, Store, StoreMode, Var,
};

/// Simplifies statements that run where `facts` hold. The facts are the same afterwards.
///
/// No load moves. A `Parallel` becomes a parallel `For` again, as its closure would be out of date.
pub fn simplify_block(block: Block, facts: &mut Facts) -> Block {
    let mut block = Statements { facts }.nested(block);
    remove_dead_code(&mut block);
    block
}

struct Statements<'a> {
    facts: &'a mut Facts,
}

/// Whether a block's statements stay in a block of their own.
#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Own,
    /// They join the enclosing block, where a later copy of them may bind the same variables.
    Merged,
}

impl Statements<'_> {
    fn nested(&mut self, block: Block) -> Block {
        let mut out = Block::with_capacity(block.len());
        self.block(block, Destination::Own, &mut out);
        out
    }

    fn block(&mut self, block: Block, destination: Destination, out: &mut Block) {
        let mark = self.facts.mark();
        for stmt in block {
            self.stmt(stmt, destination, out);
        }
        self.facts.rewind(mark);
    }

    fn stmt(&mut self, mut stmt: Stmt, destination: Destination, out: &mut Block) {
        stmt.map_own_exprs(&mut |expr| self.facts.simplify(expr));
        match stmt {
            Stmt::Let(var, value) => self.bind(var, value, destination, out),
            Stmt::ThreadCount(var) => {
                let var = self.name_for(var, destination);
                self.facts.range(var, Expr::index(1), Expr::index(i64::MAX));
                out.push(Stmt::ThreadCount(var));
            }
            Stmt::Exchange(mut exchange) => {
                exchange.result = self.name_for(exchange.result, destination);
                out.push(Stmt::Exchange(exchange));
            }
            Stmt::If {
                condition,
                then,
                otherwise,
            } => self.branch(condition, then, otherwise, out),
            Stmt::For(repeat) | Stmt::Parallel(repeat, _) => self.repeat(repeat, out),
            Stmt::Check { condition, .. } if condition.is_true() => {}
            Stmt::Check { condition, .. } => {
                self.facts.learn(condition, true);
                out.push(stmt);
            }
            Stmt::Store(store) => out.extend(effective_store(store).map(Stmt::Store)),
            Stmt::Provide {
                stage,
                ref site,
                ref values,
                mode,
            } if provides_itself(stage, site, values, mode) => {}
            _ => {
                for inner in stmt.blocks_mut() {
                    *inner = self.nested(std::mem::take(inner));
                }
                out.push(stmt);
            }
        }
    }

    fn branch(&mut self, condition: Expr, then: Block, otherwise: Block, out: &mut Block) {
        match condition.as_int() {
            Some(0) => self.block(otherwise, Destination::Merged, out),
            Some(_) => self.block(then, Destination::Merged, out),
            None => out.push(Stmt::If {
                condition,
                then: self.arm(condition, true, then),
                otherwise: self.arm(condition, false, otherwise),
            }),
        }
    }

    fn arm(&mut self, condition: Expr, truth: bool, arm: Block) -> Block {
        if arm.is_empty() {
            return arm;
        }
        let mark = self.facts.mark();
        self.facts.learn(condition, truth);
        let arm = self.nested(arm);
        self.facts.rewind(mark);
        arm
    }

    fn repeat(&mut self, mut repeat: Loop, out: &mut Block) {
        use LoopKind::*;
        let Loop {
            var,
            min,
            extent,
            kind,
            ..
        } = repeat;
        let runs = self.facts.simplify(extent.ge(1));
        if runs.is_false() {
            return;
        }
        let is_plain = matches!(kind, Serial | Parallel | Vectorized | Unrolled);
        if is_plain && self.facts.at_most(extent, Expr::index(1), 0, Effort::Quick) {
            repeat.body.insert(0, Stmt::Let(var, min));
            return self.branch(runs, repeat.body, Block::new(), out);
        }
        let mark = self.facts.mark();
        let last = self.facts.simplify(min + extent - 1);
        self.facts.learn(runs, true);
        self.facts.range(var, min, last);
        repeat.body = self.nested(repeat.body);
        self.facts.rewind(mark);
        out.push(Stmt::For(repeat));
    }

    fn bind(&mut self, var: Var, value: Expr, destination: Destination, out: &mut Block) {
        match self.expose(var.name(), value, out) {
            Some(cheap) => self.facts.replace(var, cheap),
            None => {
                let var = self.name_for(var, destination);
                self.facts.define(var, value);
                out.push(Stmt::Let(var, value));
            }
        }
    }

    /// What to write in place of each use of a variable, or `None` if it should keep its `Let`.
    ///
    /// An outermost operation that is free, or that later passes must see, moves to the uses, and its
    /// operands get `Let`s of their own. So `let v = ramp(a * b, 1)` becomes `let t = a * b`, and a
    /// load at `v` becomes one at `ramp(t, 1)`, which is plainly dense.
    fn expose(&mut self, name: &str, value: Expr, out: &mut Block) -> Option<Expr> {
        if let Some(earlier) = self.facts.name_of(value) {
            return Some(earlier.expr());
        }
        let mut operand = |operand: Expr| {
            self.expose(name, operand, out).unwrap_or_else(|| {
                let var = Var::fresh(name, operand.ty());
                self.facts.define(var, operand);
                out.push(Stmt::Let(var, operand));
                var.expr()
            })
        };
        match *value.kind() {
            Kind::Int(_) | Kind::Float(_) | Kind::Var(_) => Some(value),
            Kind::Binary(BinOp::Add, a, b)
                if value.scalar() == Scalar::Index && b.is_constant() =>
            {
                a.as_var().map(|_| value)
            }
            Kind::Broadcast(_) | Kind::Ramp { .. } => Some(value.map_children(&mut operand)),
            Kind::Cast(a) if a.scalar().is_integer() && value.scalar().is_integer() => {
                let widens_data = a.scalar().bits() < value.scalar().bits();
                let is_coordinate = a.ty() == Scalar::Index.into();
                (widens_data || is_coordinate).then(|| value.map_children(&mut operand))
            }
            _ => None,
        }
    }

    /// The variable to bind in place of `var`: a fresh one if its block is merged into another.
    fn name_for(&mut self, var: Var, destination: Destination) -> Var {
        if destination == Destination::Own {
            return var;
        }
        let fresh = Var::fresh(var.name(), var.ty());
        self.facts.replace(var, fresh.expr());
        fresh
    }
}

/// The store with its simplest mask, unless it changes nothing.
fn effective_store(mut store: Store) -> Option<Store> {
    if let Kind::Broadcast(mask) = *store.mask.kind() {
        store.mask = mask;
    }
    let copies_itself = matches!(*store.value.kind(), Kind::Load { buffer, index, mask }
        if (buffer, index) == (store.buffer, store.index) && (mask.is_true() || mask == store.mask));
    let is_idle = store.mask.is_false() || copies_itself && store.mode == StoreMode::Plain;
    (!is_idle).then_some(store)
}

fn provides_itself(stage: StageId, site: &[Expr], values: &[Expr], mode: StoreMode) -> bool {
    let is_own = |(component, value): (usize, &Expr)| {
        matches!(value.kind(), Kind::Read(read)
            if read.source == Source::Stage(stage) && read.component == component && read.coords == site)
    };
    mode == StoreMode::Plain && values.iter().enumerate().all(is_own)
}
