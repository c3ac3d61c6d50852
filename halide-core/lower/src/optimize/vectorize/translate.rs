//! Rewrites the body of a vectorized loop as operations on vectors.
//!
//! The loop's variable becomes a ramp, and whatever uses it becomes a vector. Other values stay
//! scalar. A branch on a vector runs both arms, each with a mask on its loads and stores:
//!
//! ```text
//! for i in 0..4, vectorized:              lanes = ramp(0, 1)
//!     if x + i < n:                       mask = x + lanes < n
//!         out[x + i] = f[x + i] * k       out[x + lanes] = f[x + lanes] * k, where mask
//! ```
//!
//! Nested vectorized loops share one vector, whose lanes the innermost runs through fastest. A
//! value has only the lanes of the loops down to the innermost one that it varies with. Inside `y`
//! of 2 and `x` of 3, `y` is `[0, 1]` and `x` is `[0, 1, 2, 0, 1, 2]`. Where they meet, `y` is widened
//! to `[0, 0, 0, 1, 1, 1]`.
//!
//! Indices are left as plain arithmetic on vectors, for the later passes to shape.

use super::{extent_of, identity};
use crate::flatten::allocate;
use crate::optimize::bind;
use crate::optimize::spread::Spreads;
use halide_analysis::Facts;
use halide_ir::{
    Allocation, BinOp, Block, Buffer, Expr, Kind, Loop, LoopKind, Map, Memory, Scalar, Stmt, Store,
    StoreMode, UnOp, Var,
};

/// Prefetches of lanes that are within this many bytes are made once.
const LINE_BYTES: u64 = 64;

pub(super) struct Vectorizer {
    /// The product of the extents of the enclosing vectorized loops.
    lanes: u32,
    /// The lanes that execute the current statement.
    active: Expr,
    /// Whether the code since `active` was set is right only if some lane is active. A scalar load is
    /// an example: it has no mask, and its address may be bad if no lane wanted it.
    needs_an_active_lane: bool,
    /// What stands for each variable that is bound inside the loop.
    values: Map<Var, Expr>,
    private: Map<Buffer, Private>,
    done: Map<Expr, Expr>,
}

/// An allocation with a copy for each lane. The copies of an element are side by side.
#[derive(Clone, Copy)]
struct Private {
    copies: u32,
    /// The lanes whose copies are in use.
    active: Expr,
}

impl Vectorizer {
    pub fn new() -> Self {
        Vectorizer {
            lanes: 1,
            active: Expr::bool(true),
            needs_an_active_lane: false,
            values: Map::default(),
            private: Map::default(),
            done: Map::default(),
        }
    }

    fn block(&mut self, block: &Block) -> Block {
        let mut code = Block::new();
        self.done = Map::default();
        block.iter().for_each(|stmt| self.stmt(stmt, &mut code));
        self.done = Map::default();
        code
    }

    fn stmt(&mut self, stmt: &Stmt, code: &mut Block) {
        match stmt {
            Stmt::Let(var, value) => {
                let value = self.expr(*value);
                // Coordinates stay in sight, for the passes that shape accesses.
                let coordinate = matches!(value.scalar(), Scalar::Index | Scalar::Bool);
                let inline = coordinate && value.lanes() > 1 && !value.touches_memory();
                let value = match inline {
                    true => value,
                    false => bind(var.name(), value, code),
                };
                self.values.insert(*var, value);
            }
            Stmt::ThreadCount(var) => {
                let renamed = Var::index(var.name());
                self.values.insert(*var, renamed.expr());
                code.push(Stmt::ThreadCount(renamed));
            }
            Stmt::Store(store) => code.push(Stmt::Store(self.store(store))),
            Stmt::If {
                condition,
                then,
                otherwise,
            } => self.branch(*condition, then, otherwise, code),
            Stmt::For(inner) if inner.kind == LoopKind::Vectorized => self.vector_loop(inner, code),
            Stmt::For(inner) => self.serial_loop(inner, code),
            Stmt::Allocate(allocation) => code.push(Stmt::Allocate(self.allocate(allocation))),
            Stmt::Prefetch { buffer, index } => self.prefetch(*buffer, *index, code),
            Stmt::Produce { stage, name, body } => code.push(Stmt::Produce {
                stage: *stage,
                name: name.clone(),
                body: self.block(body),
            }),
            Stmt::Free(_) | Stmt::StreamFence => code.push(stmt.clone()),
            _ => unreachable!("the verifier keeps this out of vectorized loops"),
        }
    }

    pub fn vector_loop(&mut self, vector: &Loop, code: &mut Block) {
        let Ok(extent @ 1..) = u32::try_from(extent_of(vector)) else {
            return;
        };
        let outer = self.lanes;
        let mut position = self.expr(vector.min);
        if position.touches_memory() {
            position = bind(vector.var.name(), position, code);
        }
        if extent > 1 {
            self.lanes *= extent;
            let mut steps = Expr::ramp(Expr::index(0), 1, extent);
            if outer > 1 {
                steps = steps.shuffle((0..self.lanes).map(|lane| lane % extent).collect());
            }
            position = match position.as_int() {
                Some(0) => steps,
                _ => widen(position, self.lanes) + steps,
            };
        }
        self.values.insert(vector.var, position);
        code.append(&mut self.block(&vector.body));
        self.lanes = outer;
    }

    /// Where the bounds vary by lane, runs as long as the longest lane does.
    fn serial_loop(&mut self, serial: &Loop, code: &mut Block) {
        self.needs_an_active_lane = true;
        let (mut min, mut extent) = (self.expr(serial.min), self.expr(serial.extent));
        let var = Var::index(serial.var.name());
        let mut position = var.expr();
        if min.lanes() > 1 || extent.lanes() > 1 {
            if min.touches_memory() {
                min = bind("start", min, code);
            }
            position = min + position.broadcast(min.lanes());
            min = Expr::index(0);
        }
        self.values.insert(serial.var, position);
        let outer = self.active;
        if extent.lanes() > 1 {
            let extents = bind("extents", extent, code);
            extent = self.greatest(extents);
            self.active = both(outer, var.expr().broadcast(extents.lanes()).lt(extents));
        }
        let mut body = self.block(&serial.body);
        // The loop ends with its last lane.
        let flag = serial.goes_on().map(|goes_on| {
            let flag = Buffer::fresh("any_goes_on", Scalar::Bool);
            body.push(Stmt::store(flag, Expr::index(0), self.any_lane(goes_on)));
            flag
        });
        self.active = outer;
        let repeated = vec![Stmt::For(Loop {
            var,
            min,
            extent,
            flag,
            body,
            ..*serial
        })];
        code.extend(allocate(
            flag.as_slice(),
            &[Expr::index(1)],
            Memory::Register,
            repeated,
        ));
    }

    /// Whether a condition holds in an active lane, as a scalar.
    fn any_lane(&mut self, condition: Expr) -> Expr {
        match self.expr(condition) {
            uniform if uniform.lanes() == 1 => uniform,
            varying => both(self.active, varying).reduce(BinOp::Or, 1),
        }
    }

    /// The greatest of a size over the active lanes, of which there is one.
    fn greatest(&self, size: Expr) -> Expr {
        if size.lanes() == 1 || self.active.is_true() {
            return size.reduce(BinOp::Max, 1);
        }
        let active = fit_mask(self.active, size.lanes());
        active.select(size, 0).reduce(BinOp::Max, 1)
    }

    fn branch(&mut self, condition: Expr, then: &Block, otherwise: &Block, code: &mut Block) {
        let mut condition = self.expr(condition);
        if condition.lanes() == 1 {
            let (then, otherwise) = (self.block(then), self.block(otherwise));
            code.extend(Stmt::either(condition, then, otherwise));
            return;
        }
        if condition.touches_memory() {
            condition = bind("condition", condition, code);
        }
        let outer_active = self.active;
        let outer_needs = self.needs_an_active_lane;
        for (arm, holds) in [(then, condition), (otherwise, !condition)] {
            self.active = both(outer_active, holds);
            self.needs_an_active_lane = false;
            let arm = self.block(arm);
            code.extend(match self.needs_an_active_lane {
                true => Stmt::when(self.active.reduce(BinOp::Or, 1), arm),
                false => arm,
            });
        }
        self.active = outer_active;
        self.needs_an_active_lane = outer_needs;
    }

    fn allocate(&mut self, allocation: &Allocation) -> Allocation {
        self.needs_an_active_lane = true;
        let mut extents = vec![Expr::index(self.lanes.into())];
        for &extent in &allocation.extents {
            let extent = self.expr(extent);
            extents.push(self.greatest(extent));
        }
        let private = Private {
            copies: self.lanes,
            active: self.active,
        };
        self.private.insert(allocation.buffer, private);
        let body = self.block(&allocation.body);
        self.private.remove(&allocation.buffer);
        Allocation {
            extents,
            body,
            ..*allocation
        }
    }

    /// One hint for each cache line, or for each lane if the lines are not known.
    fn prefetch(&mut self, buffer: Buffer, index: Expr, code: &mut Block) {
        let index = self.address(buffer, index);
        let spread = Spreads::default().of(index, &mut Facts::default());
        let bytes = spread.constant_stride().map_or(LINE_BYTES, |stride| {
            (stride.unsigned_abs()).saturating_mul(buffer.element().bytes().into())
        });
        let step = (LINE_BYTES / bytes.clamp(1, LINE_BYTES)) as usize;
        for lane in (0..index.lanes()).step_by(step) {
            let index = spread.lane(lane as usize).to_expr();
            code.push(Stmt::Prefetch { buffer, index });
        }
    }

    fn address(&mut self, buffer: Buffer, index: Expr) -> Expr {
        let index = self.expr(index);
        let Some(&Private { copies, .. }) = self.private.get(&buffer) else {
            return index;
        };
        let lanes = index.lanes().max(copies);
        let copy = Expr::ramp(Expr::index(0), 1, copies);
        widen(index, lanes) * i64::from(copies) + widen(copy, lanes)
    }

    /// Whether this is a fixed place in a private buffer, which any lane may read.
    fn is_cell(&self, buffer: Buffer, index: Expr) -> bool {
        index.as_int() == Some(0) && self.private.contains_key(&buffer)
    }

    /// The mask of an access of `lanes` lanes that has the mask `own` already.
    fn mask(&mut self, buffer: Buffer, index: Expr, own: Expr, lanes: u32) -> Expr {
        // Lanes that never use their copy may as well compute in it.
        let private = self.private.get(&buffer);
        if index.is_constant() && private.is_some_and(|private| private.active == self.active) {
            return fit_mask(own, lanes);
        }
        if lanes == 1 {
            self.needs_an_active_lane = true;
            return own;
        }
        both(fit_mask(self.active, lanes), fit_mask(own, lanes))
    }

    fn store(&mut self, store: &Store) -> Store {
        let index = self.address(store.buffer, store.index);
        let (value, own) = (self.expr(store.value), self.expr(store.mask));
        let combiner = match store.mode {
            StoreMode::Combine(op) | StoreMode::Atomic(op) => Some(op),
            StoreMode::Plain | StoreMode::Stream => None,
        };
        let lanes = match combiner {
            Some(_) => self.lanes,
            None => index.lanes().max(value.lanes()).max(own.lanes()),
        };
        let mut mask = self.mask(store.buffer, store.index, own, lanes);
        let mut value = widen(value, lanes);
        if let Some(op) = combiner
            && let Some(identity) = identity(op, value.scalar())
        {
            if mask.lanes() > index.lanes() {
                value = mask.select(value, identity.broadcast(lanes));
                mask = fit_mask(mask, index.lanes());
            }
            value = value.reduce(op, index.lanes());
        }
        if combiner.is_none()
            && self.is_cell(store.buffer, store.index)
            && mask.lanes() > 1
            && index.lanes() == lanes
        {
            // Without a mask, the cell can live in a register.
            value = mask.select(value, Expr::load(store.buffer, index));
            mask = Expr::bool(true);
        }
        Store {
            index: widen(index, value.lanes()),
            value,
            mask,
            ..*store
        }
    }

    fn load(&mut self, buffer: Buffer, scalar_index: Expr, mask: Expr) -> Expr {
        let (index, own) = (self.address(buffer, scalar_index), self.expr(mask));
        let lanes = index.lanes().max(own.lanes());
        let mask = match self.is_cell(buffer, scalar_index) {
            true => fit_mask(own, lanes),
            false => self.mask(buffer, scalar_index, own, lanes),
        };
        if index.lanes() == 1 && lanes > 1 {
            let value = Expr::masked_load(buffer, index, fit_mask(mask, 1));
            return own.select(value.broadcast(lanes), 0);
        }
        Expr::masked_load(buffer, widen(index, lanes), mask)
    }

    fn expr(&mut self, expr: Expr) -> Expr {
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let result = match *expr.kind() {
            Kind::Int(_) | Kind::Float(_) => return expr,
            Kind::Var(var) => return self.values.get(&var).copied().unwrap_or(expr),
            Kind::Load {
                buffer,
                index,
                mask,
            } => self.load(buffer, index, mask),
            Kind::Select(condition, then, otherwise) => {
                let [condition, a, b] = [condition, then, otherwise].map(|part| self.expr(part));
                let lanes = condition.lanes().max(a.lanes()).max(b.lanes());
                fit_mask(condition, lanes).select(widen(a, lanes), widen(b, lanes))
            }
            Kind::Unary(UnOp::AnyLane, condition) => self.any_lane(condition),
            _ => self.lanewise(expr),
        };
        self.done.insert(expr, result);
        result
    }

    fn lanewise(&mut self, expr: Expr) -> Expr {
        let mut lanes = 1;
        expr.kind()
            .for_each_child(&mut |child| lanes = lanes.max(self.expr(child).lanes()));
        if lanes == 1 {
            return expr.map_children(&mut |child| self.expr(child));
        }
        let mut wide = |operand: Expr| widen(self.expr(operand), lanes);
        let kind = match *expr.kind() {
            Kind::Unary(UnOp::Likely, a) | Kind::Assume(a, ..) => return wide(a),
            Kind::Cast(a) => Kind::Cast(wide(a)),
            Kind::CastInRange(a) => Kind::CastInRange(wide(a)),
            Kind::Bitcast(a) => Kind::Bitcast(wide(a)),
            Kind::Unary(op, a) => Kind::Unary(op, wide(a)),
            Kind::Binary(op, a, b) => Kind::Binary(op, wide(a), wide(b)),
            Kind::Compare(op, a, b) => Kind::Compare(op, wide(a), wide(b)),
            Kind::Call(ref callee, ref operands) => Kind::Call(
                callee.clone(),
                operands.iter().map(|&operand| wide(operand)).collect(),
            ),
            Kind::MulAdd(a, b, c) => Kind::MulAdd(wide(a), wide(b), wide(c)),
            _ => unreachable!("{expr} is not flat scalar code"),
        };
        Expr::new(kind, expr.scalar().lanes(lanes))
    }
}

/// A value of outer loops, repeated for each iteration of the inner ones.
fn widen(value: Expr, lanes: u32) -> Expr {
    match lanes / value.lanes() {
        1 => value,
        repeats => value.shuffle((0..lanes).map(|lane| lane / repeats).collect()),
    }
}

/// A mask for values of `lanes` lanes, each of which counts if any lane that uses it does.
fn fit_mask(mask: Expr, lanes: u32) -> Expr {
    match mask.lanes() {
        1 => mask,
        own if own <= lanes => widen(mask, lanes),
        _ => mask.reduce(BinOp::Or, lanes),
    }
}

/// The conjunction of two masks, either of which may have fewer lanes.
fn both(a: Expr, b: Expr) -> Expr {
    if a.is_true() || b.is_true() {
        return a.and(b);
    }
    let lanes = a.lanes().max(b.lanes());
    widen(a, lanes).and(widen(b, lanes))
}
