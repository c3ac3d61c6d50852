//! Turns the codes that stages report into the call's error.
//!
//! Neither a lane of a vector nor a GPU's thread can leave the function. So a step that fails only notes
//! its code, in one cell that all share, and carries on with a harmless value. The host looks at the cell afterwards.

use super::Builder;
use crate::flatten::allocate;
use halide_ir::{
    BinOp, Block, Buffer, Expr, FailureCause, Kind, Memory, Pipeline, Scalar, Stage, Stmt, Store,
    StoreMode, UnOp, Var,
};

/// The narrowest type that every device has atomics for.
const CELL: Scalar = Scalar::I32;

/// A code with more nodes than this is tested as it stands.
const LARGEST_CODE: usize = 200;

pub fn cell_for(pipeline: &Pipeline) -> Option<Buffer> {
    pipeline
        .stages
        .iter()
        .any(Stage::reports)
        .then(|| Buffer::fresh("failure", CELL))
}

/// Where a code is not 0, in a form that need not compute it.
pub fn is_failure(code: Expr) -> Expr {
    fn of(code: Expr, budget: &mut usize) -> Expr {
        *budget = budget.saturating_sub(1);
        match *code.kind() {
            Kind::Int(value) => Expr::bool(value != 0),
            Kind::Binary(BinOp::Max, a, b) if *budget > 0 => of(a, budget).or(of(b, budget)),
            Kind::Select(condition, a, b) if *budget > 0 => {
                condition.select(of(a, budget), of(b, budget))
            }
            _ => code.differs(0),
        }
    }
    of(code, &mut { LARGEST_CODE })
}

impl Builder<'_> {
    pub(super) fn report(&self, is_failure: Expr, code: Expr) -> Block {
        let store = self.failure.map(|buffer| Store {
            buffer,
            index: Expr::index(0),
            value: code.cast(CELL),
            mask: Expr::bool(true),
            mode: StoreMode::Atomic(BinOp::Max),
        });
        Stmt::when(
            is_failure.unary(UnOp::AnyLane),
            Block::from_iter(store.map(Stmt::Store)),
        )
    }

    /// Returns the error for what has been reported so far, if anything has.
    pub(super) fn stop_if_failed(&self) -> Block {
        let (Some(cell), pipeline) = (self.failure, &self.plan.pipeline) else {
            return Block::new();
        };
        let code = Var::fresh("code", CELL);
        let check = |(place, cause): (usize, &FailureCause)| Stmt::Check {
            condition: code.expr().differs(FailureCause::code_at(place).cast(CELL)),
            code: cause.code,
            message: [&[format!("{}: ", pipeline.name).into()], &cause.message[..]].concat(),
        };
        let checks = pipeline.failures.iter().enumerate().map(check).collect();
        let mut block = vec![Stmt::Let(code, Expr::load(cell, Expr::index(0)))];
        block.extend(Stmt::when(code.expr().differs(0), checks));
        block
    }

    pub(super) fn with_failure_cell(&self, body: Block) -> Block {
        let Some(cell) = self.failure else {
            return body;
        };
        let cleared = vec![Stmt::store(cell, Expr::index(0), Expr::zero(CELL))];
        let memory = if self.plan.uses_gpu() {
            Memory::Heap
        } else {
            Memory::Stack
        };
        allocate(
            &[cell],
            &[Expr::index(1)],
            memory,
            [cleared, body, self.stop_if_failed()].concat(),
        )
    }
}
