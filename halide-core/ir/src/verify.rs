//! Checks the invariants of a lowered function, before or after flattening:
//!
//! - Every operation has operands of the types that [`Kind`] gives, and no `Fold` is left.
//! - Every variable and buffer is in scope where it is used, and no binding shadows another.
//! - Conditions of statements are scalar `Bool`s, and extents and loop bounds scalar `Index`es.
//! - Vectorized and unrolled loops have constant extents. A vectorized loop holds no parallel
//!   loop, `Check` or `Memoize`.
//! - Only dynamic and shared allocations have extents that are not constant.
//! - A `Free` is of a heap allocation, with no loop or `If` between the two and no use after it.
//! - Stores go to allocations and written parameters alone.
//! - A task's closure lists all that its body takes from outside, and so does a kernel's.

use crate::{
    Allocation, BinOp, Block, Buffer, Callee, Closure, Expr, Function, Kernel, Kind, Loop,
    LoopKind, Map, Memory, Parameter, Rearrangement, Scalar, Set, Stmt, Store, StoreMode, Type,
    UnOp, Var, closure_of, for_each_expr, for_each_stmt,
};

type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

/// Says which invariant the function breaks, if any.
pub fn verify(function: &Function) -> Verdict {
    let mut verifier = Verifier::default();
    for parameter in &function.parameters {
        if let Parameter::Buffer {
            buffer, written, ..
        } = parameter
        {
            verifier.declare(*buffer, *written, None)?;
        }
        parameter
            .vars()
            .into_iter()
            .try_for_each(|var| verifier.bind(var))?;
    }
    for constant in &function.constants {
        verifier.declare(constant.buffer, false, None)?;
        let ty = Type::from(constant.buffer.element());
        let fits = |value: &Expr| value.is_constant() && value.ty() == ty;
        let name = constant.buffer.name();
        require!(
            constant.values.iter().all(fits),
            "the table `{name}` holds something other than {ty} constants"
        );
    }
    verifier.block(&function.body)?;
    let mut kernels = function.kernels.iter();
    kernels.try_for_each(|kernel| {
        verify_kernel(kernel, function).map_err(|why| format!("in {}: {why}", kernel.name))
    })
}

/// Says which promise of [`ScalarKernels`](crate::ScalarKernels) the function breaks, if any.
pub fn verify_scalar_kernels(function: &Function) -> Verdict {
    let (common, opencl) = (
        &function.scalar_kernels.common,
        &function.scalar_kernels.opencl,
    );
    let signatures = |kernels: &[Kernel]| {
        Vec::from_iter(
            kernels
                .iter()
                .map(|kernel| (kernel.entry_name(), kernel.signature())),
        )
    };
    for kernels in [common, opencl] {
        require!(
            signatures(kernels) == signatures(&function.kernels),
            "the scalar kernels are not those that the host launches"
        );
        for kernel in kernels {
            let verdict = verify_kernel(kernel, function).and_then(|()| verify_is_scalar(kernel));
            verdict.map_err(|why| format!("in the scalar {}: {why}", kernel.name))?;
        }
    }
    let branches_around_barrier = |stmt: &Stmt| {
        matches!(stmt, Stmt::If { condition, .. } if !condition.is_true()) && stmt.waits()
    };
    for kernel in opencl {
        let name = &kernel.name;
        require!(
            !kernel.has(branches_around_barrier),
            "OpenCL's {name} has a barrier in a branch"
        );
    }
    Ok(())
}

fn verify_is_scalar(kernel: &Kernel) -> Verdict {
    let (mut fault, mut seen) = (None, Set::default());
    for_each_expr(&kernel.body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            let is_remainder = matches!(node.kind(), Kind::Binary(BinOp::Rem, ..));
            if node.ty().is_vector() || is_remainder && node.scalar().is_float() {
                fault = Some(node);
            }
            fault.is_none()
        });
    });
    if let Some(node) = fault {
        return Err(format!("no device computes {node}"));
    }
    let is_simple = |store: &Store| {
        store.mask.is_true() && matches!(store.mode, StoreMode::Plain | StoreMode::Atomic(_))
    };
    require!(
        !kernel.has(|stmt| matches!(stmt, Stmt::Store(store) if !is_simple(store))),
        "a store has a mask, or is neither plain nor atomic"
    );
    Ok(())
}

fn verify_kernel(kernel: &Kernel, function: &Function) -> Verdict {
    let mut verifier = Verifier {
        has_short_coordinates: kernel.narrow && kernel.thread[0].ty().scalar == Scalar::I32,
        ..Verifier::default()
    };
    kernel
        .parameters
        .iter()
        .try_for_each(|&var| verifier.bind(var))?;
    for shared in &kernel.shared {
        verifier.expr(shared.offset + shared.elements)?;
        verifier.declare(shared.buffer, true, None)?;
    }
    let mut places = kernel.block.iter().chain(&kernel.thread);
    places.try_for_each(|&var| verifier.bind(var))?;
    for captured in &kernel.buffers {
        verifier.declare(captured.buffer, captured.written, None)?;
    }
    for constant in &function.constants {
        verifier.declare(constant.buffer, false, None)?;
    }
    let mut is_plain = true;
    for_each_stmt(&kernel.body, &mut |stmt| {
        is_plain &= match stmt {
            Stmt::For(each) => each.kind == LoopKind::Serial,
            Stmt::Allocate(it) => matches!(it.memory, Memory::Stack | Memory::Register),
            Stmt::Let(..) | Stmt::Store(_) | Stmt::If { .. } | Stmt::Produce { .. } => true,
            other => matches!(other, Stmt::Barrier | Stmt::Exchange(_)),
        }
    });
    require!(is_plain, "it holds a statement that no device runs");
    verifier.block(&kernel.body)
}

#[derive(Default)]
struct Verifier {
    vars: Set<Var>,
    /// The variables in scope, in the order of their binding.
    bindings: Vec<Var>,
    buffers: Map<Buffer, Declared>,
    well_typed: Set<Expr>,
    /// Nodes whose names are in scope. It is emptied whenever a name goes out of scope.
    well_scoped: Set<Expr>,
    /// The number of loops and `If`s around the current statement.
    depth: usize,
    in_vector_loop: bool,
    /// Set in a kernel whose loops and lanes have been rewritten to count in `I32`.
    has_short_coordinates: bool,
}

struct Declared {
    writable: bool,
    /// The depth of the allocation, if it is on the heap.
    heap_depth: Option<usize>,
}

impl Verifier {
    fn coordinate(&self, expr: Expr) -> Verdict {
        match self.has_short_coordinates {
            true => has_type(expr, Scalar::I32),
            false => has_type(expr, Scalar::Index),
        }
    }

    fn bind(&mut self, var: Var) -> Verdict {
        require!(self.vars.insert(var), "`{}` is shadowed", var.name());
        self.bindings.push(var);
        Ok(())
    }

    fn unbind_to(&mut self, count: usize) {
        if self.bindings.len() > count {
            self.well_scoped = Set::default();
        }
        for var in self.bindings.drain(count..) {
            self.vars.remove(&var);
        }
    }

    fn declare(&mut self, buffer: Buffer, writable: bool, heap_depth: Option<usize>) -> Verdict {
        let declared = Declared {
            writable,
            heap_depth,
        };
        let fresh = self.buffers.insert(buffer, declared).is_none();
        require!(fresh, "the buffer `{}` is shadowed", buffer.name());
        Ok(())
    }

    fn retire(&mut self, buffer: Buffer) {
        self.buffers.remove(&buffer);
        self.well_scoped = Set::default();
    }

    fn buffer(&self, buffer: Buffer) -> Result<&Declared, String> {
        let missing = || format!("the buffer `{}` is not in scope", buffer.name());
        self.buffers.get(&buffer).ok_or_else(missing)
    }

    fn block(&mut self, block: &Block) -> Verdict {
        let outer = self.bindings.len();
        block.iter().try_for_each(|stmt| self.stmt(stmt))?;
        self.unbind_to(outer);
        Ok(())
    }

    fn nested(&mut self, block: &Block) -> Verdict {
        self.depth += 1;
        self.block(block)?;
        self.depth -= 1;
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Verdict {
        let mut verdict = Ok(());
        stmt.for_each_own_expr(&mut |expr| {
            if verdict.is_ok() {
                verdict = self.expr(expr);
            }
        });
        verdict?;
        let scalar_only = matches!(
            stmt,
            Stmt::Check { .. } | Stmt::Memoize { .. } | Stmt::Call(_) | Stmt::Parallel(..)
        );
        require!(
            !(scalar_only && self.in_vector_loop),
            "a vectorized loop holds a check, a memoized stage or a task"
        );
        match stmt {
            Stmt::Let(var, value) => {
                has_type(*value, var.ty())?;
                self.bind(*var)
            }
            Stmt::ThreadCount(var) => {
                has_type(var.expr(), Scalar::Index)?;
                self.bind(*var)
            }
            Stmt::Store(store) => self.store(store),
            Stmt::If {
                condition,
                then,
                otherwise,
            } => {
                has_type(*condition, Scalar::Bool)?;
                self.nested(then)?;
                self.nested(otherwise)
            }
            Stmt::For(the_loop) => self.for_loop(the_loop),
            Stmt::Parallel(the_loop, closure) => {
                captures_enough(the_loop, closure)?;
                for &var in &closure.vars {
                    self.expr(var.expr())?;
                }
                for captured in &closure.buffers {
                    self.buffer(captured.buffer)?;
                }
                self.for_loop(the_loop)
            }
            Stmt::Allocate(allocation) => self.allocation(allocation),
            Stmt::Free(buffer) => {
                require!(
                    self.buffer(*buffer)?.heap_depth == Some(self.depth),
                    "`{}` is freed under a loop or an `if`, or is not on the heap",
                    buffer.name()
                );
                self.retire(*buffer);
                Ok(())
            }
            Stmt::Check { condition, .. } => has_type(*condition, Scalar::Bool),
            Stmt::Prefetch { buffer, index } => {
                self.buffer(*buffer)?;
                has_type(*index, Scalar::Index.lanes(index.lanes()))
            }
            Stmt::StreamFence | Stmt::Barrier => Ok(()),
            Stmt::Launch(launch) => (launch.buffers.iter())
                .try_for_each(|captured| self.buffer(captured.buffer).map(drop)),
            Stmt::UseOnHost { buffer, .. } => self.buffer(*buffer).map(drop),
            Stmt::Exchange(exchange) => {
                has_type(exchange.value, exchange.result.ty())?;
                self.coordinate(exchange.lane)?;
                self.bind(exchange.result)
            }
            Stmt::Deliver(delivery) => {
                has_type(delivery.scalars, Scalar::Index)?;
                self.buffer(delivery.items).map(drop)
            }
            Stmt::Copy(copy) => {
                all_indices(&[copy.to_first, copy.from_first])?;
                (copy.sides.iter()).try_for_each(|side| all_indices(&side.in_order()))?;
                require!(
                    copy.to.element() == copy.from.element(),
                    "a copy is between buffers of two types"
                );
                self.buffer(copy.to)?;
                self.buffer(copy.from).map(drop)
            }
            Stmt::Offer(offer) => match &offer.rearrangement {
                Rearrangement::Reorient(_) => Ok(()),
                Rearrangement::Divide(least) => all_indices(least),
            },
            Stmt::Call(call) => call
                .buffers()
                .try_for_each(|buffer| self.buffer(buffer).map(drop)),
            Stmt::Memoize {
                keys,
                results,
                body,
            } => {
                for &(buffer, elements) in keys.iter().chain(results) {
                    self.buffer(buffer)?;
                    has_type(elements, Scalar::Index)?;
                }
                self.nested(body)
            }
            Stmt::Produce { body, .. } => self.block(body),
            Stmt::Realize(realization) => {
                for dim in &realization.dims {
                    all_indices(&[dim.min, dim.extent, dim.room])?;
                }
                self.block(&realization.body)
            }
            Stmt::Provide { site, .. } => all_indices(site),
        }
    }

    fn store(&self, store: &Store) -> Verdict {
        let name = store.buffer.name();
        let writable = self.buffer(store.buffer)?.writable;
        require!(writable, "a store to `{name}`, which is read-only");
        let lanes = store.index.lanes();
        has_type(store.index, Scalar::Index.lanes(lanes))?;
        has_type(store.value, store.buffer.element().lanes(lanes))?;
        require!(
            is_mask(store.mask, lanes),
            "a store to `{name}` has the mask {}",
            store.mask
        );
        Ok(())
    }

    fn for_loop(&mut self, the_loop: &Loop) -> Verdict {
        let Loop { var, kind, .. } = *the_loop;
        for expr in [var.expr(), the_loop.min, the_loop.extent] {
            self.coordinate(expr)?;
        }
        let name = var.name();
        if matches!(kind, LoopKind::Vectorized | LoopKind::Unrolled) {
            let extent = the_loop.extent;
            require!(
                extent.is_constant(),
                "the {kind:?} loop over `{name}` has the extent {extent}"
            );
        }
        require!(
            !(kind == LoopKind::Parallel && self.in_vector_loop),
            "the parallel loop over `{name}` is inside a vectorized loop"
        );
        if let Some(goes_on) = the_loop.goes_on() {
            require!(
                kind == LoopKind::Serial,
                "the {kind:?} loop over `{name}` has a flag"
            );
            has_type(goes_on, Scalar::Bool)?;
            self.expr(goes_on)?;
        }
        let (outer, was_in_vector_loop) = (self.bindings.len(), self.in_vector_loop);
        self.in_vector_loop |= kind == LoopKind::Vectorized;
        self.bind(var)?;
        self.nested(&the_loop.body)?;
        self.unbind_to(outer);
        self.in_vector_loop = was_in_vector_loop;
        Ok(())
    }

    fn allocation(&mut self, allocation: &Allocation) -> Verdict {
        let (buffer, name) = (allocation.buffer, allocation.buffer.name());
        all_indices(&allocation.extents)?;
        let on_heap = allocation.memory.is_dynamic();
        for extent in &allocation.extents {
            require!(
                extent.as_int().map_or(
                    on_heap || allocation.memory == Memory::GpuShared,
                    |extent| extent >= 0
                ),
                "`{name}`, in {:?} memory, has the extent {extent}",
                allocation.memory
            );
        }
        if let Some((condition, other)) = allocation.alias {
            has_type(condition, Scalar::Bool)?;
            self.buffer(other)?;
            require!(
                other.element() == buffer.element(),
                "`{name}` is another name for a buffer of another type"
            );
        }
        self.declare(buffer, true, on_heap.then_some(self.depth))?;
        self.block(&allocation.body)?;
        self.retire(buffer);
        Ok(())
    }

    fn expr(&mut self, expr: Expr) -> Verdict {
        if !self.well_scoped.insert(expr) {
            return Ok(());
        }
        match *expr.kind() {
            Kind::Var(var) => {
                let (name, id) = (var.name(), var.id());
                require!(self.vars.contains(&var), "`{name}` ({id}) is not in scope");
            }
            Kind::Load { buffer, .. } => _ = self.buffer(buffer)?,
            Kind::Fold(..) => return Err(format!("a fold is left: {expr}")),
            _ => {}
        }
        let mut verdict = Ok(());
        expr.kind().for_each_child(&mut |child| {
            if verdict.is_ok() {
                verdict = self.expr(child);
            }
        });
        verdict?;
        require!(
            !self.well_typed.insert(expr) || is_well_typed(expr),
            "ill-typed as {}: {expr}",
            expr.ty()
        );
        Ok(())
    }
}

fn captures_enough(the_loop: &Loop, closure: &Closure) -> Verdict {
    let (needed, task) = (closure_of(the_loop), the_loop.var.name());
    for var in needed.vars {
        require!(
            closure.vars.contains(&var),
            "the task over `{task}` does not capture `{}`",
            var.name()
        );
    }
    for used in needed.buffers {
        let mut captured = closure.buffers.iter();
        require!(
            captured.any(|c| c.buffer == used.buffer
                && c.read >= used.read
                && c.written >= used.written),
            "the task over `{task}` does not capture `{}` as it uses it",
            used.buffer.name()
        );
    }
    Ok(())
}

fn has_type(expr: Expr, ty: impl Into<Type>) -> Verdict {
    let ty = ty.into();
    require!(expr.ty() == ty, "{expr} is {}, not {ty}", expr.ty());
    Ok(())
}

fn all_indices(exprs: &[Expr]) -> Verdict {
    exprs
        .iter()
        .try_for_each(|&expr| has_type(expr, Scalar::Index))
}

fn is_mask(mask: Expr, lanes: u32) -> bool {
    mask.scalar() == Scalar::Bool && [1, lanes].contains(&mask.lanes())
}

/// Whether this one node agrees with the types of its operands.
fn is_well_typed(expr: Expr) -> bool {
    let ty @ Type { scalar, lanes } = expr.ty();
    let all_alike = |operands: &[Expr]| operands.iter().all(|operand| operand.ty() == ty);
    match *expr.kind() {
        Kind::Int(value) => lanes == 1 && !scalar.is_float() && scalar.wrap(value) == value,
        Kind::Float(_) => lanes == 1 && scalar.is_float(),
        Kind::Var(var) => var.ty() == ty,
        Kind::Cast(a) => {
            let computes = !scalar.is_half() && !a.scalar().is_half();
            a.lanes() == lanes && scalar != Scalar::Bool && computes
        }
        Kind::CastInRange(a) => a.lanes() == lanes && a.scalar().is_float() && scalar.is_integer(),
        Kind::Bitcast(a) => a.lanes() == lanes && a.scalar().bits() == scalar.bits(),
        Kind::Unary(op, a) => all_alike(&[a]) && unary_accepts(op, scalar),
        Kind::Binary(op, a, b) => all_alike(&[a, b]) && binary_accepts(op, scalar),
        Kind::Compare(_, a, b) => {
            a.ty() == b.ty() && ty == Scalar::Bool.lanes(a.lanes()) && !a.scalar().is_half()
        }
        Kind::Select(condition, a, b) => is_mask(condition, lanes) && all_alike(&[a, b]),
        Kind::Call(ref callee, ref operands) => {
            !matches!(callee, Callee::Stage { .. })
                && operands
                    .iter()
                    .all(|operand| operand.lanes() == expr.lanes())
        }
        Kind::MulAdd(a, b, c) => all_alike(&[a, b, c]) && scalar.is_float(),
        Kind::Intrinsic(op, ref operands) => op.accepts(operands) && all_alike(operands),
        Kind::Assume(a, b, c) => all_alike(&[a, b, c]),
        Kind::Read(ref read) => all_indices(&read.coords).is_ok() && is_mask(read.guard, 1),
        Kind::Fold(..) => false,
        Kind::Load {
            buffer,
            index,
            mask,
        } => {
            let addressed = index.ty() == Scalar::Index.lanes(lanes);
            addressed && buffer.element() == scalar && is_mask(mask, lanes)
        }
        Kind::Ramp { base, stride } => {
            let from_scalars = base.ty() == scalar.into() && stride.ty() == scalar.into();
            lanes > 1 && from_scalars && scalar.is_integer()
        }
        Kind::Broadcast(a) => lanes > 1 && a.ty() == scalar.into(),
        Kind::Concat(ref parts) => {
            parts.iter().all(|part| part.scalar() == scalar)
                && parts.iter().map(|part| part.lanes()).sum::<u32>() == lanes
        }
        Kind::Shuffle(a, ref picks) => {
            let within = picks.iter().all(|&pick| pick < a.lanes());
            a.scalar() == scalar && picks.len() == lanes as usize && within
        }
        Kind::Reduce(op, a) => {
            a.scalar() == scalar && a.lanes() % lanes == 0 && binary_accepts(op, scalar)
        }
    }
}

fn unary_accepts(op: UnOp, scalar: Scalar) -> bool {
    use UnOp::*;
    let wraps = scalar.is_integer() && scalar != Scalar::Index;
    match op {
        Neg | Sqrt | Floor | Ceil | Trunc | RoundTiesEven => scalar.is_float(),
        Not => wraps || scalar == Scalar::Bool,
        Abs => scalar.is_float() || scalar.is_integer(),
        CountOnes | LeadingZeros | TrailingZeros => wraps,
        Likely | AnyLane => scalar == Scalar::Bool,
    }
}

fn binary_accepts(op: BinOp, scalar: Scalar) -> bool {
    use BinOp::*;
    let wraps = scalar.is_integer() && scalar != Scalar::Index;
    match op {
        Add | Sub | Mul | Div | Rem => scalar.is_float() || scalar.is_integer(),
        Min | Max => !scalar.is_half(),
        DivEuclid | RemEuclid => scalar.is_integer(),
        And | Or | Xor => wraps || scalar == Scalar::Bool,
        Shl | Shr | SaturatingAdd | SaturatingSub => wraps,
        CopySign => scalar.is_float(),
    }
}
