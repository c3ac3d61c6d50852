//! Keeps a reduction across lanes in a vector for as long as a loop runs, and reduces it once.
//!
//! ```text
//! for r: total[0] += reduce_add(v(r))     becomes     partial = 0
//!                                                     for r: partial += v(r)
//!                                                     total[0] += reduce_add(partial)
//! ```
//!
//! The store must be one that may combine in any order, at a place that the loop does not move, in
//! a buffer that the loop does not read.

use super::bind;
use super::vectorize::identity;
use halide_ir::closure_of;
use halide_ir::{
    Allocation, BinOp, Block, Buffer, Expr, Function, Kind, Loop, LoopKind, Memory, Scalar, Set,
    Stmt, Store, StoreMode, Target, Type, Var, for_each_expr, for_each_stmt,
};
use halide_manifest::diagnostic::Result;

pub fn accumulate(function: &mut Function, _: &Target) -> Result<()> {
    accumulate_in(&mut function.body);
    Ok(())
}

fn accumulate_in(block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        let mut totals = Vec::new();
        if let Stmt::For(serial) = &mut stmt
            && serial.kind == LoopKind::Serial
        {
            totals = totals_of(serial);
            redirect(&mut serial.body, &totals);
        }
        stmt.blocks_mut().into_iter().for_each(accumulate_in);
        block.push(totals.iter().fold(stmt, |stmt, total| total.around(stmt)));
    }
}

/// One place that a loop combines into, and the vector that stands in for it.
struct Total {
    /// A store to the place.
    store: Store,
    op: BinOp,
    ty: Type,
    partial: Buffer,
}

/// The operation of a store that reduces a vector into one place, and what to accumulate instead.
fn reduction(store: &Store) -> Option<(BinOp, Expr)> {
    let (StoreMode::Combine(op) | StoreMode::Atomic(op)) = store.mode else {
        return None;
    };
    let Kind::Reduce(inner, vector) = *store.value.kind() else {
        return None;
    };
    // Machines add neighbouring products as they widen them.
    let widens = |factor: Expr| matches!(factor.kind(), Kind::Cast(narrow) if narrow.scalar().bits() < factor.scalar().bits());
    let is_dot_product =
        matches!(*vector.kind(), Kind::Binary(BinOp::Mul, a, b) if widens(a) && widens(b));
    let pairs = op == BinOp::Add && vector.scalar().is_integer() && vector.lanes() % 2 == 0;
    let lanes = vector.lanes() / if is_dot_product && pairs { 2 } else { 1 };
    (inner == op && store.value.lanes() == 1).then(|| (op, vector.reduce(op, lanes)))
}

fn totals_of(serial: &Loop) -> Vec<Total> {
    let (mut stores, mut is_opaque) = (Vec::new(), false);
    for_each_stmt(&serial.body, &mut |stmt| match stmt {
        Stmt::Store(store) => stores.push(*store),
        Stmt::For(inner) => is_opaque |= inner.kind == LoopKind::Parallel,
        Stmt::Memoize { .. }
        | Stmt::Call(_)
        | Stmt::Launch(_)
        | Stmt::UseOnHost { .. }
        | Stmt::Allocate(Allocation { alias: Some(_), .. }) => is_opaque = true,
        _ => {}
    });
    if is_opaque || stores.iter().all(|store| reduction(store).is_none()) {
        return Vec::new();
    }
    let (mut loaded, mut seen) = (Set::default(), Set::default());
    for_each_expr(&serial.body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Load { buffer, .. } = *node.kind() {
                loaded.insert(buffer);
            }
            node.has_loads()
        });
    });
    let outside = closure_of(serial);
    let mut totals: Vec<Total> = Vec::new();
    for store in &stores {
        let is_outside = |var: &Var| outside.vars.contains(var);
        let commutes = |other: &Store| other.buffer != store.buffer || other.mode == store.mode;
        if let Some((op, vector)) = reduction(store)
            && !totals.iter().any(|total| total.takes(store))
            && !loaded.contains(&store.buffer)
            && outside.buffers.iter().any(|it| it.buffer == store.buffer)
            && !store.index.touches_memory()
            && store.index.vars().iter().all(is_outside)
            && stores.iter().all(commutes)
        {
            totals.push(Total {
                store: *store,
                op,
                ty: vector.ty(),
                partial: Buffer::fresh("partial", vector.scalar()),
            });
        }
    }
    totals
}

fn redirect(block: &mut Block, totals: &[Total]) {
    for stmt in block.iter_mut().filter(|_| !totals.is_empty()) {
        if let Stmt::Store(store) = stmt
            && let Some(total) = totals.iter().find(|total| total.takes(store))
            && let Some((op, vector)) = reduction(store)
        {
            let (buffer, index) = (total.partial, total.lanes());
            *store = Store {
                buffer,
                index,
                value: Expr::load(buffer, index).binary(op, vector),
                mask: store.mask,
                mode: StoreMode::Plain,
            };
        }
        for inner in stmt.blocks_mut() {
            redirect(inner, totals);
        }
    }
}

impl Total {
    fn takes(&self, store: &Store) -> bool {
        (store.buffer, store.index) == (self.store.buffer, self.store.index)
            && reduction(store).is_some_and(|(_, vector)| vector.ty() == self.ty)
    }

    fn lanes(&self) -> Expr {
        Expr::ramp(Expr::index(0), 1, self.ty.lanes)
    }

    fn around(&self, the_loop: Stmt) -> Stmt {
        let Type { scalar, lanes } = self.ty;
        let identity = identity(self.op, scalar).expect("the lanes were reduced");
        let start = Stmt::store(self.partial, self.lanes(), identity.broadcast(lanes));
        let mut body = vec![start, the_loop];
        let partial = Expr::load(self.partial, self.lanes());
        let value = bind("total", partial.reduce(self.op, 1), &mut body);
        // The place need not exist if nothing was combined into it.
        let bits = |value: Expr| match Scalar::integer(false, scalar.bits()) {
            Some(unsigned) if scalar.is_float() => value.bitcast(unsigned),
            _ => value,
        };
        body.push(Stmt::Store(Store {
            value,
            mask: bits(value).differs(bits(identity)),
            ..self.store
        }));
        Stmt::Allocate(Allocation {
            buffer: self.partial,
            extents: vec![Expr::index(lanes.into())],
            memory: Memory::Register,
            alias: None,
            body,
        })
    }
}
