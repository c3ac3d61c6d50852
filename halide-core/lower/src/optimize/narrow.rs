//! Moves arithmetic on vectors of `Index`, which has 64 bits, into narrower lanes.
//!
//! Coordinates may be anywhere, but the lanes of one vector are usually close together. So a vector
//! is held as a wide scalar plus narrow offsets, whose range is known at compile time.
//!
//! `ramp(x, 1) < width`, over 8 lanes, compares `x + [0, 1, …, 7]` with `width`. Only the distance
//! between the two scalars matters, and only while it is small, so this becomes
//! `[0, 1, …, 7] < clamp(width - x, -1, 8)`. The clamp is one scalar operation, and the lanes then
//! need 32 bits at most.

use super::bind;
use super::registers::constant_sizes;
use super::runs::{map_vector_runs, may_hold_vectors};
use halide_analysis::{Facts, Linear};
use halide_ir::{
    BinOp, Block, Buffer, CmpOp, Expr, Function, Kind, Map, Scalar, Stmt, Target, Var,
};
use halide_manifest::diagnostic::Result;

pub fn narrow(function: &mut Function, target: &Target) -> Result<()> {
    let sizes = constant_sizes(function);
    let mut lets = Map::default();
    map_vector_runs(function, &mut |run, facts| {
        let narrower = Narrower {
            target,
            facts,
            sizes: &sizes,
            lets: &mut lets,
            done: Map::default(),
            splits: Map::default(),
            wrapped: Map::default(),
        };
        narrower.run(run)
    });
    Ok(())
}

/// A vector `Index` as `base + offsets`, where the offsets are `I32`s within `min..=max`.
#[derive(Clone, Copy)]
struct Based {
    base: Expr,
    offsets: Expr,
    min: i128,
    max: i128,
}

impl Based {
    fn new(base: Expr, offsets: Expr, min: i128, max: i128) -> Option<Based> {
        holds(Scalar::I32, min, max).then_some(Based {
            base,
            offsets,
            min,
            max,
        })
    }

    fn is_uniform(self) -> bool {
        self.offsets.as_int() == Some(0)
    }

    /// The same offsets plus `amount`, a scalar `Index` within `min..=max`, from another base.
    fn moved(self, base: Expr, amount: Expr, min: i128, max: i128) -> Option<Based> {
        let amount = match amount.as_int() {
            Some(amount) => Expr::int(Scalar::I32, amount),
            None => amount.cast(Scalar::I32),
        };
        let offsets = sum(self.offsets, amount.broadcast(self.offsets.lanes()));
        Based::new(base, offsets, self.min + min, self.max + max)
    }

    fn wide(self) -> Expr {
        let offsets = match *self.offsets.kind() {
            _ if self.is_uniform() => return self.base.broadcast(self.offsets.lanes()),
            Kind::Cast(small) if small.scalar().is_integer() && small.scalar().bits() < 32 => small,
            _ => self.offsets,
        };
        let base = self.base.broadcast(offsets.lanes());
        sum(base, offsets.cast(Scalar::Index))
    }
}

fn holds(scalar: Scalar, min: i128, max: i128) -> bool {
    scalar.limits().0 <= min && max <= scalar.limits().1
}

fn sum(a: Expr, b: Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (_, Some(0)) => a,
        (Some(0), _) => b,
        _ => a + b,
    }
}

/// A scalar `Index` in its canonical form.
fn tidy(scalar: Expr) -> Expr {
    Linear::of(scalar).to_expr()
}

struct Narrower<'a> {
    target: &'a Target,
    facts: &'a mut Facts,
    sizes: &'a Map<Buffer, i64>,
    lets: &'a mut Map<Var, Based>,
    done: Map<Expr, Expr>,
    splits: Map<Expr, Option<Based>>,
    wrapped: Map<(Expr, Scalar), Expr>,
}

impl Narrower<'_> {
    fn run(mut self, run: Block) -> Block {
        let mut code = Block::new();
        for mut stmt in run {
            match &mut stmt {
                Stmt::Let(var, value) if is_vector_index(*value) => {
                    self.lets.remove(var);
                    *value = match self.split(*value) {
                        Some(mut split) => {
                            if split.base.touches_memory() {
                                split.base = bind(var.name(), split.base, &mut code);
                            }
                            split.offsets = bind(var.name(), split.offsets, &mut code);
                            self.lets.insert(*var, split);
                            split.wide()
                        }
                        None => self.expr(*value),
                    };
                }
                Stmt::Store(store) => {
                    store.index = self.address(store.buffer, store.index);
                    (store.value, store.mask) = (self.expr(store.value), self.expr(store.mask));
                }
                other => other.map_own_exprs(&mut |expr| self.expr(expr)),
            }
            code.push(stmt);
        }
        code
    }

    fn expr(&mut self, expr: Expr) -> Expr {
        if !may_hold_vectors(expr) {
            return expr;
        }
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let narrowed = match *expr.kind() {
            Kind::Ramp { .. } | Kind::Broadcast(_) => None,
            Kind::Load {
                buffer,
                index,
                mask,
            } => {
                let index = self.address(buffer, index);
                Some(Expr::masked_load(buffer, index, self.expr(mask)))
            }
            Kind::Compare(op, a, b) if is_vector_index(a) => self.compare(op, a, b),
            Kind::Cast(a) if is_vector_index(a) => self.cast(a, expr.scalar()),
            _ if is_vector_index(expr) || is_lane_of_index(expr) => {
                self.split(expr).map(Based::wide)
            }
            _ => None,
        };
        let result = narrowed.unwrap_or_else(|| expr.map_children(&mut |child| self.expr(child)));
        self.done.insert(expr, result);
        result
    }

    fn address(&mut self, buffer: Buffer, index: Expr) -> Expr {
        let gathers = index.lanes() > 1 && !matches!(index.kind(), Kind::Ramp { .. });
        // Every valid index of a small buffer is its own low bits.
        let is_small = self
            .sizes
            .get(&buffer)
            .is_some_and(|&size| size <= i32::MAX.into());
        if gathers && is_small && self.split(index).is_none() {
            return self.wrapped(index, Scalar::I32).cast(Scalar::Index);
        }
        self.expr(index)
    }

    fn cast(&mut self, index: Expr, to: Scalar) -> Option<Expr> {
        if to.is_integer() {
            return (to.bits() <= 32).then(|| self.wrapped(index, to));
        }
        let (min, max) = self.facts.constant_range(index)?;
        holds(Scalar::I32, min, max).then(|| self.wrapped(index, Scalar::I32).cast(to))
    }

    /// The low bits of a vector `Index`. Those of a sum or product need only those of its operands.
    fn wrapped(&mut self, index: Expr, to: Scalar) -> Expr {
        if let Some(&done) = self.wrapped.get(&(index, to)) {
            return done;
        }
        let lanes = index.lanes();
        let result = match *index.kind() {
            Kind::Int(value) => Expr::int(to, value),
            _ if lanes == 1 => self.expr(index).cast(to),
            Kind::Broadcast(scalar) => self.wrapped(scalar, to).broadcast(lanes),
            Kind::Ramp { base, stride } => {
                Expr::ramp(self.wrapped(base, to), self.wrapped(stride, to), lanes)
            }
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b) => {
                self.wrapped(a, to).binary(op, self.wrapped(b, to))
            }
            Kind::Shuffle(a, ref picks) => self.wrapped(a, to).shuffle(picks.clone()),
            Kind::Select(condition, a, b) => {
                let (a, b) = (self.wrapped(a, to), self.wrapped(b, to));
                self.expr(condition).select(a, b)
            }
            Kind::Cast(data) if !data.scalar().is_float() => self.expr(data).cast(to),
            _ => match self.split(index) {
                Some(split) => {
                    let base = self.wrapped(split.base, to).broadcast(lanes);
                    sum(base, split.offsets.cast(to))
                }
                None => self.expr(index).cast(to),
            },
        };
        self.wrapped.insert((index, to), result);
        result
    }

    fn compare(&mut self, op: CmpOp, a: Expr, b: Expr) -> Option<Expr> {
        let (mut a, mut b) = (self.split(a)?, self.split(b)?);
        // Once the two cannot meet, more distance makes no difference.
        if a.is_uniform() {
            a = self.beside(a, b, 1)?;
        } else {
            b = self.beside(b, a, 1)?;
        }
        let (lanes, min, max) = (a.offsets.lanes(), a.min.min(b.min), a.max.max(b.max));
        let fills_a_register = |scalar: &Scalar| lanes >= self.target.lanes(*scalar);
        let narrower = [Scalar::I8, Scalar::I16].into_iter();
        let mut narrower = narrower.filter(fills_a_register);
        let to = narrower
            .find(|&scalar| holds(scalar, min, max))
            .unwrap_or(Scalar::I32);
        Some(a.offsets.cast(to).compare(op, b.offsets.cast(to)))
    }

    /// `moved`, as offsets from the base of `anchor`. If its lanes are all more than `gap` beyond the
    /// anchor's, they are brought to that distance. That changes the value, but not which is greater.
    fn beside(&mut self, moved: Based, anchor: Based, gap: i128) -> Option<Based> {
        let (low, high) = (anchor.min - moved.max - gap, anchor.max - moved.min + gap);
        let distance = tidy(moved.base - anchor.base);
        let known = self.facts.constant_range(distance);
        let (min, max) = known.unwrap_or((i128::MIN, i128::MAX));
        let limit = |value: i128| Expr::int(Scalar::Index, value);
        let (least, most) = (min.clamp(low, high), max.clamp(low, high));
        let amount = match () {
            () if least == most => limit(least),
            () if (least, most) == (min, max) => distance,
            () => distance.clamp(limit(low), limit(high)),
        };
        moved.moved(anchor.base, amount, least, most)
    }

    /// The same value from another base, which must be known to be near.
    fn rebased(&mut self, split: Based, base: Expr) -> Option<Based> {
        let distance = tidy(split.base - base);
        let (min, max) = self.facts.constant_range(distance)?;
        split.moved(base, distance, min, max)
    }

    fn split(&mut self, index: Expr) -> Option<Based> {
        if let Some(&done) = self.splits.get(&index) {
            return done;
        }
        let split = self.split_anew(index);
        self.splits.insert(index, split);
        split
    }

    fn split_anew(&mut self, index: Expr) -> Option<Based> {
        let (lanes, zero) = (index.lanes(), Expr::index(0));
        match *index.kind() {
            Kind::Var(var) => self.lets.get(&var).copied(),
            Kind::Broadcast(scalar) => Based::new(
                self.expr(scalar),
                Expr::zero(Scalar::I32.lanes(lanes)),
                0,
                0,
            ),
            Kind::Ramp { base, stride } => {
                let stride = stride.as_int()?;
                let last = stride * i128::from(lanes - 1);
                let [first, step] = [0, stride].map(|value| Expr::int(Scalar::I32, value));
                let offsets = Expr::ramp(first, step, lanes);
                Based::new(self.expr(base), offsets, last.min(0), last.max(0))
            }
            Kind::Cast(data) if !data.scalar().is_float() => {
                let known = self.facts.constant_range(data);
                let (min, max) = known.unwrap_or(data.scalar().limits());
                Based::new(zero, self.expr(data).cast(Scalar::I32), min, max)
            }
            Kind::Shuffle(source, ref picks) => {
                let split = self.split(source)?;
                let offsets = split.offsets.shuffle(picks.clone());
                Some(Based { offsets, ..split })
            }
            Kind::Select(condition, a, b) => {
                let (a, b) = (self.split(a)?, self.split(b)?);
                let b = self.rebased(b, a.base)?;
                let offsets = self.expr(condition).select(a.offsets, b.offsets);
                Based::new(a.base, offsets, a.min.min(b.min), a.max.max(b.max))
            }
            Kind::Binary(op, a, b) => {
                let (a, b) = (self.split(a)?, self.split(b)?);
                self.binary(op, a, b)
            }
            _ => None,
        }
    }

    fn binary(&mut self, op: BinOp, a: Based, b: Based) -> Option<Based> {
        let constant = b.base.as_int().filter(|_| b.is_uniform());
        match op {
            BinOp::Add | BinOp::Mul | BinOp::Min | BinOp::Max
                if a.is_uniform() && !b.is_uniform() =>
            {
                self.binary(op, b, a)
            }
            BinOp::Add => {
                let (base, offsets) = (tidy(a.base + b.base), sum(a.offsets, b.offsets));
                Based::new(base, offsets, a.min + b.min, a.max + b.max)
            }
            BinOp::Sub => {
                let offsets = if b.is_uniform() {
                    a.offsets
                } else {
                    a.offsets - b.offsets
                };
                Based::new(tidy(a.base - b.base), offsets, a.min - b.max, a.max - b.min)
            }
            BinOp::Mul => {
                let (a, base) = match b.is_uniform() {
                    true => (a, tidy(a.base * b.base)),
                    false => (self.rebased(a, Expr::index(0))?, Expr::index(0)),
                };
                let b = self.rebased(b, Expr::index(0))?;
                let corners = [a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max];
                let (min, max) = (*corners.iter().min()?, *corners.iter().max()?);
                Based::new(base, a.offsets * b.offsets, min, max)
            }
            BinOp::Min | BinOp::Max => self.extreme(op, a, b),
            BinOp::DivEuclid | BinOp::RemEuclid => self.divided(op, a, constant?),
            BinOp::Div | BinOp::Rem => {
                let (a, divisor) = (self.rebased(a, Expr::index(0))?, constant?);
                let (min, max) = match op {
                    _ if !(1..=i32::MAX.into()).contains(&divisor) => return None,
                    BinOp::Div => (a.min / divisor, a.max / divisor),
                    _ => (a.min.clamp(1 - divisor, 0), a.max.clamp(0, divisor - 1)),
                };
                Based::new(a.base, a.offsets.binary(op, divisor as i64), min, max)
            }
            _ => None,
        }
    }

    /// A `min` or `max`. The offsets are those for a `b` that is brought alongside `a`. If `b` wins in
    /// every lane from further away, the base makes up the rest of the distance.
    fn extreme(&mut self, op: BinOp, a: Based, b: Based) -> Option<Based> {
        let near = self.beside(b, a, 0)?;
        let (reach, pick): (i128, fn(i128, i128) -> i128) = match op {
            BinOp::Min => (a.min - b.max, Ord::min),
            _ => (a.max - b.min, Ord::max),
        };
        let base = a.base.binary(op, b.base - Expr::int(Scalar::Index, reach));
        let offsets = a.offsets.binary(op, near.offsets);
        let (min, max) = (pick(a.min, near.min), pick(a.max, near.max));
        Based::new(self.facts.simplify(base), offsets, min, max)
    }

    fn divided(&mut self, op: BinOp, a: Based, divisor: i128) -> Option<Based> {
        let divisor = i32::try_from(divisor).ok().filter(|&divisor| divisor > 0)?;
        let (by, wide) = (i64::from(divisor), i128::from(divisor));
        let remainder = self.facts.simplify(a.base.rem_euclid(by));
        let (least, most) = remainder.as_int().map_or((0, wide - 1), |it| (it, it));
        let a = a.moved(a.base, remainder, least, most)?;
        let offsets = match (op, (divisor as u32).is_power_of_two()) {
            (BinOp::DivEuclid, true) => a.offsets >> i64::from(divisor.ilog2()),
            (_, true) => a.offsets & (by - 1),
            _ if a.min < 0 => a.offsets.binary(op, by),
            _ => a.offsets.cast(Scalar::U32).binary(op, by).cast(Scalar::I32),
        };
        if op == BinOp::RemEuclid {
            return Based::new(Expr::index(0), offsets, 0, wide - 1);
        }
        let base = self.facts.simplify(a.base.div_euclid(by));
        Based::new(
            base,
            offsets,
            a.min.div_euclid(wide),
            a.max.div_euclid(wide),
        )
    }
}

fn is_vector_index(expr: Expr) -> bool {
    expr.scalar() == Scalar::Index && expr.lanes() > 1
}

fn is_lane_of_index(expr: Expr) -> bool {
    matches!(*expr.kind(), Kind::Shuffle(source, _) if is_vector_index(source))
}
