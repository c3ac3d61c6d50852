//! Rewrites a kernel as scalar code.
//!
//! A device's threads are scalar, and gain from a vector only in an aligned access to memory. So
//! the lanes are taken apart, which lets those of overlapping vectors share their work, and the
//! device's compiler joins adjacent accesses again. All that it needs is to find them in one block.

use super::remainder::remainder;
use halide_analysis::Facts;
use halide_ir::{
    Allocation, BinOp, Block, Buffer, Expr, Kernel, Kind, Map, Memory, Scalar, Set, Stmt, Store,
    StoreMode, Var,
};
use halide_manifest::diagnostic::Result;
use halide_manifest::refuse;
use std::rc::Rc;

type Lanes = Rc<[Expr]>;

/// The error names something in the kernel that no device can do.
pub fn scalarize(kernel: &mut Kernel) -> Result<()> {
    let mut scalarizer = Scalarizer::default();
    let mut body = scalarizer.block(&kernel.body);
    for (buffer, elements) in scalarizer.temporaries {
        body = vec![Stmt::Allocate(Allocation {
            buffer,
            extents: vec![Expr::index(elements as i64)],
            memory: Memory::Register,
            alias: None,
            body,
        })];
    }
    if let Some(fault) = scalarizer.fault {
        refuse!(
            kernel.span,
            "the kernel `{}` cannot run: {fault}",
            kernel.name
        );
    }
    kernel.body = body;
    Ok(())
}

#[derive(Default)]
struct Scalarizer {
    /// The block that is being written.
    code: Block,
    done: Map<Expr, Lanes>,
    /// Whether some of `done` is good for the current statement alone.
    is_done_transient: bool,
    vectors: Map<Var, Lanes>,
    facts: Facts,
    private: Set<Buffer>,
    /// Private buffers to allocate around the whole body, and their sizes.
    temporaries: Vec<(Buffer, usize)>,
    fault: Option<String>,
}

impl Scalarizer {
    fn block(&mut self, block: &[Stmt]) -> Block {
        let (outer, mark) = (std::mem::take(&mut self.code), self.facts.mark());
        for stmt in block {
            if std::mem::take(&mut self.is_done_transient) {
                self.done.clear();
            }
            self.stmt(stmt);
        }
        self.facts.rewind(mark);
        std::mem::replace(&mut self.code, outer)
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let mut rewritten = match stmt {
            &Stmt::Let(var, value) => return self.define(var, value),
            &Stmt::Store(store) => return self.store(store),
            Stmt::Prefetch { .. } | Stmt::StreamFence => return,
            Stmt::Allocate(allocation) => {
                if let Some((_, other)) = allocation.alias
                    && !self.private.contains(&other)
                {
                    self.refuse(format!("a thread's memory stands for `{}`", other.name()));
                }
                self.private.insert(allocation.buffer);
                stmt.clone()
            }
            Stmt::If { .. }
            | Stmt::For(_)
            | Stmt::Produce { .. }
            | Stmt::Barrier
            | Stmt::Exchange(_) => stmt.clone(),
            _ => return self.refuse("it has a statement that only the host can run".into()),
        };
        rewritten.map_own_exprs(&mut |expr| self.lanes(expr)[0]);
        for inner in rewritten.blocks_mut() {
            *inner = self.block(inner);
        }
        self.code.push(rewritten);
    }

    fn refuse(&mut self, fault: String) {
        self.fault.get_or_insert(fault);
    }

    fn define(&mut self, var: Var, value: Expr) {
        let values = self.lanes(value);
        if let [value] = *values {
            return self.bind(var, value);
        }
        let lanes = self.named(var.name(), &values).into();
        self.is_done_transient |= self.vectors.insert(var, lanes).is_some();
    }

    fn bind(&mut self, var: Var, value: Expr) {
        if value.scalar().is_integer() {
            self.facts.define(var, value);
        }
        self.code.push(Stmt::Let(var, value));
    }

    /// Evaluates each of the values here, unless it is a leaf.
    fn named(&mut self, name: &str, values: &[Expr]) -> Vec<Expr> {
        let mut names = Map::default();
        let name = |&value: &Expr| match value.depth() {
            1 => value,
            _ => *names.entry(value).or_insert_with(|| {
                let var = Var::fresh(name, value.ty());
                self.bind(var, value);
                var.expr()
            }),
        };
        values.iter().map(name).collect()
    }

    fn lanes(&mut self, expr: Expr) -> Lanes {
        if let Some(known) = self.done.get(&expr) {
            return known.clone();
        }
        let count = expr.lanes() as usize;
        let lanes: Lanes = match *expr.kind() {
            Kind::Var(var) if count > 1 => self.vectors.get(&var).cloned().unwrap_or_else(|| {
                self.refuse(format!("the vector `{}` is not in scope", var.name()));
                vec![Expr::zero(expr.scalar()); count].into()
            }),
            Kind::Broadcast(lane) | Kind::Assume(lane, ..) => self.spread(lane, count).into(),
            Kind::Ramp { base, stride } => {
                let (base, stride) = (self.lanes(base)[0], self.lanes(stride)[0]);
                let lane = |lane: i64| match stride.as_int() {
                    _ if lane == 0 => base,
                    Some(step) => base + Expr::int(base.ty(), step * i128::from(lane)),
                    None => base + stride * lane,
                };
                (0..count as i64).map(lane).collect()
            }
            Kind::Concat(ref parts) => {
                let parts = parts.iter();
                parts.flat_map(|&part| self.lanes(part).to_vec()).collect()
            }
            Kind::Shuffle(vector, ref picks) => {
                let lanes = self.lanes(vector);
                picks.iter().map(|&pick| lanes[pick as usize]).collect()
            }
            Kind::Reduce(op, vector) => {
                let lanes = self.lanes(vector);
                let total = |run: &[Expr]| run[1..].iter().fold(run[0], |a, &b| a.binary(op, b));
                lanes.chunks(lanes.len() / count).map(total).collect()
            }
            Kind::Load {
                buffer,
                index,
                mask,
            } => self.load(buffer, index, mask),
            Kind::Binary(BinOp::Rem, x, y) if expr.scalar().is_float() => {
                let (x, y) = (self.lanes(x), self.lanes(y));
                (0..count).map(|at| self.remainder(x[at], y[at])).collect()
            }
            _ => {
                if let Kind::Call(callee, _) = expr.kind() {
                    self.refuse(format!("it calls `{}`, on the host", callee.name()));
                }
                (0..count).map(|lane| self.lane_wise(expr, lane)).collect()
            }
        };
        self.done.insert(expr, lanes.clone());
        lanes
    }

    fn lane_wise(&mut self, expr: Expr, lane: usize) -> Expr {
        let rebuilt = expr.map_children(&mut |child| {
            let lanes = self.lanes(child);
            lanes[lane % lanes.len()]
        });
        match expr.lanes() {
            1 => rebuilt,
            _ => Expr::new(rebuilt.kind().clone(), expr.scalar().into()),
        }
    }

    /// The lanes of a vector, or a scalar in each of as many.
    fn spread(&mut self, expr: Expr, count: usize) -> Vec<Expr> {
        let lanes = self.lanes(expr);
        lanes.iter().copied().cycle().take(count).collect()
    }

    fn temporary(&mut self, element: Scalar, elements: usize) -> Buffer {
        let buffer = Buffer::fresh("temporary", element);
        self.temporaries.push((buffer, elements));
        self.is_done_transient = true;
        buffer
    }

    fn remainder(&mut self, x: Expr, y: Expr) -> Expr {
        let operands = self.named("operand", &[x, y]);
        let (code, value) = remainder(operands[0], operands[1], self.temporary(Scalar::U64, 1));
        self.code.extend(code);
        value
    }

    /// Whether the accesses look as if they can be joined, and so are worth a block of their own.
    fn may_join(&mut self, buffer: Buffer, indices: &[Expr]) -> bool {
        let mut parity = |index| self.facts.congruence(index).remainder_by(2);
        matches!(*indices, [first, second, ..] if (parity(first), parity(second)) == (Some(0), Some(1)))
            && !self.private.contains(&buffer)
    }

    fn load(&mut self, buffer: Buffer, index: Expr, mask: Expr) -> Lanes {
        let indices = self.lanes(index);
        let masks = self.spread(mask, indices.len());
        let load = |at: usize| Expr::masked_load(buffer, indices[at], masks[at]);
        let lanes = 0..indices.len();
        if mask.is_true() || !self.may_join(buffer, &indices) {
            return lanes.map(load).collect();
        }
        let staged = self.temporary(buffer.element(), indices.len());
        let stage = |value: &dyn Fn(usize) -> Expr| {
            let store = |at| Stmt::store(staged, Expr::index(at as i64), value(at));
            lanes.clone().map(store).collect()
        };
        let all = Expr::all(masks.iter().copied());
        let partial = stage(&|at| match masks[at] == all {
            true => Expr::zero(buffer.element()),
            false => load(at),
        });
        let whole = stage(&|at| Expr::load(buffer, indices[at]));
        self.code.extend(Stmt::either(all, whole, partial));
        let unstage = |at| Expr::load(staged, Expr::index(at as i64));
        lanes.map(unstage).collect()
    }

    fn store(&mut self, store: Store) {
        let (buffer, count) = (store.buffer, store.value.lanes() as usize);
        // Every lane is read before any is written.
        let [indices, values, masks] = [store.index, store.value, store.mask].map(|operand| {
            let lanes = self.spread(operand, count);
            match count > 1 && (operand.has_loads() || operand == store.value) {
                true => self.named("lane", &lanes),
                false => lanes,
            }
        });
        let is_private = self.private.contains(&buffer);
        let write = |at: usize| {
            let (index, value) = (indices[at], values[at]);
            let (value, mode) = match store.mode {
                StoreMode::Plain | StoreMode::Stream => (value, StoreMode::Plain),
                StoreMode::Atomic(_) if !is_private => (value, store.mode),
                StoreMode::Combine(op) | StoreMode::Atomic(op) => {
                    let combined = Expr::load(buffer, index).binary(op, value);
                    (combined, StoreMode::Plain)
                }
            };
            Stmt::Store(Store {
                buffer,
                index,
                value,
                mask: Expr::bool(true),
                mode,
            })
        };
        let all = Expr::all(masks.iter().copied());
        let whole = (0..count).map(write).collect();
        let partial = (0..count).filter(|&at| masks[at] != all);
        let partial: Block = partial
            .flat_map(|at| Stmt::when(masks[at], vec![write(at)]))
            .collect();
        let is_uniform = masks.iter().all(|&mask| mask == all);
        let code = match is_uniform || self.may_join(buffer, &indices) {
            true => Stmt::either(all, whole, partial),
            false => (masks.iter().zip(whole))
                .flat_map(|(&mask, write)| Stmt::when(mask, vec![write]))
                .collect(),
        };
        self.code.extend(code);
    }
}
