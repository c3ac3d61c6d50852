//! Computes a scalar kernel's 8-bit and 16-bit integers in 32 bits.
//!
//! GPUs have no narrower registers, and NVIDIA's assembler extends a narrow value again after
//! most operations. Here the high bits hold anything until an operation needs them, and are put
//! right only if the value's range does not show that they are right already.
//!
//! So each value has two forms: `loose`, whose low bits are right, and `exact`. For `u8`s,
//! `(a + b + c) >> 1` adds loosely, and masks with 255 once, before the shift.

use halide_analysis::Facts;
use halide_ir::Scalar::{I32, U32};
use halide_ir::{
    BinOp, Buffer, Expr, Kernel, Kind, Map, Memory, Scalar, Set, Stmt, UnOp, Var, for_each_expr,
};
use halide_manifest::diagnostic::Result;

/// Narrow integers are left only where they meet memory, arguments and rare operations.
pub fn widen(kernel: &mut Kernel) -> Result<()> {
    let mut widener = Widener {
        has_aliases: kernel.has(|stmt| matches!(stmt, Stmt::Allocate(it) if it.alias.is_some())),
        ..Widener::default()
    };
    let (mut seen, mut used) = (Set::default(), Set::default());
    for_each_expr(&kernel.body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            node.kind().for_each_child(&mut |child| {
                if is_narrow(child.scalar()) && !used.insert(child) {
                    widener.reused.insert(child);
                }
            });
            true
        })
    });
    if !used.is_empty() {
        widener.block(&mut kernel.body);
    }
    Ok(())
}

fn is_narrow(scalar: Scalar) -> bool {
    scalar.is_integer() && scalar.bits() < 32
}

#[derive(Default)]
struct Widener {
    has_aliases: bool,
    /// The nodes that several others use.
    reused: Set<Expr>,
    vars: Map<Var, Var>,
    /// The buffers that take the place of narrow ones in registers. They hold exact values.
    registers: Map<Buffer, Buffer>,
    done: Map<Expr, Expr>,
    bound: Set<Var>,
    facts: Facts,
}

impl Widener {
    fn block(&mut self, block: &mut [Stmt]) {
        let mark = self.facts.mark();
        for stmt in block {
            match stmt {
                Stmt::Let(var, value) => {
                    *value = self.loose(*value);
                    self.bind(var, *value);
                }
                Stmt::Store(store) if self.registers.contains_key(&store.buffer) => {
                    store.buffer = self.registers[&store.buffer];
                    (store.index, store.value) = (self.loose(store.index), self.exact(store.value));
                }
                _ => stmt.map_own_exprs(&mut |expr| self.in_own_type(expr)),
            }
            if let Stmt::Allocate(allocation) = stmt {
                self.allocate(&mut allocation.buffer, allocation.memory);
            }
            for inner in stmt.blocks_mut() {
                self.block(inner);
            }
        }
        self.facts.rewind(mark);
    }

    fn bind(&mut self, var: &mut Var, value: Expr) {
        // What is remembered may have relied on the range of an earlier binding.
        if !self.bound.insert(*var) {
            self.done.clear();
        }
        if is_narrow(var.ty().scalar) {
            *var = *(self.vars.entry(*var)).or_insert_with(|| Var::fresh(var.name(), I32));
        }
        if value.scalar().is_integer() && value.scalar() != Scalar::Index {
            self.facts.define(*var, value);
        }
    }

    fn allocate(&mut self, buffer: &mut Buffer, memory: Memory) {
        let is_widened = is_narrow(buffer.element()) && memory == Memory::Register;
        if is_widened && !self.has_aliases {
            let wide = self.registers.entry(*buffer);
            *buffer = *wide.or_insert_with(|| Buffer::fresh(buffer.name(), I32));
        } else if self.registers.remove(buffer).is_some() {
            self.done.clear();
        }
    }

    fn in_own_type(&mut self, expr: Expr) -> Expr {
        match expr.is_constant() {
            true => expr,
            false => self.loose(expr).cast(expr.scalar()),
        }
    }

    /// The same value, as an `i32` if it is narrow.
    fn exact(&mut self, expr: Expr) -> Expr {
        let (scalar, loose) = (expr.scalar(), self.loose(expr));
        if !is_narrow(scalar) {
            return loose;
        }
        let ((min, max), spare) = (scalar.limits(), i64::from(32 - scalar.bits()));
        match self.facts.constant_range(loose) {
            Some((least, most)) if min <= least && most <= max => loose,
            _ if scalar.is_signed() => (loose << spare) >> spare,
            _ => loose & max as i64,
        }
    }

    /// The same value, or if it is narrow an `i32` with the same low bits.
    fn loose(&mut self, expr: Expr) -> Expr {
        if let Some(&known) = self.done.get(&expr) {
            return known;
        }
        let scalar = expr.scalar();
        let wide = match *expr.kind() {
            Kind::Compare(op, a, b) => self.exact(a).compare(op, self.exact(b)),
            Kind::Cast(from) if !is_narrow(scalar) => self.exact(from).cast(scalar),
            _ if !is_narrow(scalar) => expr.map_children(&mut |child| self.in_own_type(child)),
            Kind::Int(value) => Expr::int(I32, value),
            Kind::Var(var) if self.vars.contains_key(&var) => self.vars[&var].expr(),
            Kind::Cast(from) if from.scalar().bits() < scalar.bits() => self.exact(from).cast(I32),
            Kind::Cast(from) if from.scalar().is_integer() => self.loose(from).cast(I32),
            Kind::Select(when, a, b) => self.loose(when).select(self.loose(a), self.loose(b)),
            Kind::Unary(UnOp::Abs, a) => self.exact(a).unary(UnOp::Abs),
            Kind::Unary(UnOp::Not, a) => !self.loose(a),
            Kind::Binary(BinOp::Add | BinOp::Sub, ..) => self.sum(expr),
            Kind::Binary(op, a, b) => self.binary(op, a, b),
            Kind::Load {
                buffer,
                index,
                mask,
            } if self.registers.contains_key(&buffer) => {
                let (index, mask) = (self.loose(index), self.loose(mask));
                let (min, max) = scalar.limits();
                let value = Expr::masked_load(self.registers[&buffer], index, mask);
                value.assume_within(Expr::int(I32, min), Expr::int(I32, max))
            }
            _ => (expr.map_children(&mut |child| self.in_own_type(child))).cast(I32),
        };
        self.done.insert(expr, wide);
        wide
    }

    fn binary(&mut self, op: BinOp, a: Expr, b: Expr) -> Expr {
        use BinOp::*;
        let ((min, max), last_bit) = (a.scalar().limits(), i64::from(a.scalar().bits() - 1));
        match op {
            Add | Sub | Mul | And | Or | Xor => self.loose(a).binary(op, self.loose(b)),
            Shl | Shr => {
                let shifted = if op == Shl {
                    self.loose(a)
                } else {
                    self.exact(a)
                };
                match b.as_i64() {
                    Some(count) => shifted.binary(op, count & last_bit),
                    None => shifted.binary(op, self.loose(b) & last_bit),
                }
            }
            SaturatingAdd => (self.exact(a) + self.exact(b)).clamp(min as i64, max as i64),
            SaturatingSub => (self.exact(a) - self.exact(b)).clamp(min as i64, max as i64),
            Div | DivEuclid => match reciprocal(b, max as i64).filter(|_| min == 0) {
                Some((factor, shift)) => ((self.exact(a).cast(U32) * factor) >> shift).cast(I32),
                None => self.exact(a).binary(op, self.exact(b)),
            },
            Min | Max | Rem | RemEuclid => self.exact(a).binary(op, self.exact(b)),
            CopySign => unreachable!("only integers are widened"),
        }
    }

    /// Adds up the terms of equal weight first, to save multiplications: `3 * a + b + 3 * c` becomes
    /// `(a + c) * 3 + b`.
    fn sum(&mut self, expr: Expr) -> Expr {
        let (mut pending, mut by_weight) = (vec![(expr, 1i64)], Vec::<(i64, Expr)>::new());
        while let Some((node, weight)) = pending.pop() {
            let is_own = node == expr || !self.reused.contains(&node);
            let times = |factor: i128| expr.scalar().wrap(factor * i128::from(weight)) as i64;
            match *node.kind() {
                Kind::Binary(BinOp::Add, a, b) if is_own => {
                    pending.extend([(b, weight), (a, weight)])
                }
                Kind::Binary(BinOp::Sub, a, b) if is_own => {
                    pending.extend([(b, -weight), (a, weight)])
                }
                Kind::Binary(BinOp::Mul, a, b) if b.is_constant() => {
                    pending.push((a, times(b.as_int().unwrap_or_default())))
                }
                _ => {
                    let term = self.loose(node);
                    match by_weight.iter_mut().find(|group| group.0 == weight) {
                        Some((_, total)) => *total = *total + term,
                        None => by_weight.push((weight, term)),
                    }
                }
            }
        }
        let products = by_weight.into_iter().map(|(weight, total)| total * weight);
        products
            .reduce(|all, product| all + product)
            .unwrap_or(expr)
    }
}

/// A factor and a shift that divide every value up to `max` by a constant, within 32 bits.
fn reciprocal(divisor: Expr, max: i64) -> Option<(i64, i64)> {
    let divisor = divisor.as_i64().filter(|&divisor| divisor > 0)?;
    (0..32).find_map(|shift| {
        let factor = ((1 << shift) + divisor - 1) / divisor;
        let excess = factor * divisor - (1 << shift);
        (excess * max < 1 << shift && factor * max < 1 << 32).then_some((factor, shift))
    })
}
