//! Broadcasts, ramps, shuffles and masks.

use super::expr::Simplifier;
use crate::Linear;
use halide_ir::{BinOp, Expr, Kind, Scalar};

impl Simplifier<'_> {
    pub fn vector(&mut self, node: Expr) -> Option<Expr> {
        let lanes = node.lanes();
        match *node.kind() {
            Kind::Load { mask, .. } if mask.is_false() => Some(Expr::zero(node.ty())),
            Kind::Load {
                buffer,
                index,
                mask,
            } => match (index.kind(), mask.kind()) {
                (_, &Kind::Broadcast(mask)) => Some(Expr::masked_load(buffer, index, mask)),
                (&Kind::Broadcast(index), _) if mask.lanes() == 1 => {
                    Some(Expr::masked_load(buffer, index, mask).broadcast(lanes))
                }
                _ => None,
            },
            Kind::Ramp { base, stride } => {
                (stride.as_int() == Some(0)).then(|| base.broadcast(lanes))
            }
            Kind::Shuffle(vector, ref picks) => shuffle(vector, picks),
            Kind::Concat(ref parts) => concat(parts, lanes),
            Kind::Reduce(BinOp::Min | BinOp::Max | BinOp::And | BinOp::Or, vector) => {
                Some(lane_of(vector)?.broadcast(lanes))
            }
            _ => None,
        }
    }
}

/// A lane-wise operation on broadcasts, done once.
pub(super) fn hoist_broadcast(node: Expr) -> Option<Expr> {
    Some(lanewise(node, &lane_of)?.broadcast(node.lanes()))
}

/// The scalar in every lane.
fn lane_of(expr: Expr) -> Option<Expr> {
    match *expr.kind() {
        Kind::Broadcast(lane) => Some(lane),
        _ => (expr.lanes() == 1).then_some(expr),
    }
}

/// A lane-wise operation over other operands, which may have other lanes.
fn lanewise(node: Expr, f: &dyn Fn(Expr) -> Option<Expr>) -> Option<Expr> {
    let scalar = node.scalar();
    Some(match *node.kind() {
        Kind::Cast(a) => f(a)?.cast(scalar),
        Kind::CastInRange(a) => f(a)?.cast_in_range(scalar),
        Kind::Bitcast(a) => f(a)?.bitcast(scalar),
        Kind::Unary(op, a) => f(a)?.unary(op),
        Kind::Binary(op, a, b) => f(a)?.binary(op, f(b)?),
        Kind::Compare(op, a, b) => f(a)?.compare(op, f(b)?),
        Kind::Select(condition, a, b) => f(condition)?.select(f(a)?, f(b)?),
        Kind::MulAdd(a, b, c) => f(a)?.mul_add(f(b)?, f(c)?),
        Kind::Assume(a, min, max) => f(a)?.assume_within(f(min)?, f(max)?),
        _ => return None,
    })
}

/// A sum, difference or product of ramps and broadcasts of integers, as a ramp.
pub(super) fn ramp_arithmetic(op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
    let as_ramp = |expr: Expr| match *expr.kind() {
        Kind::Ramp { base, stride } => Some((base, stride)),
        Kind::Broadcast(base) => Some((base, Expr::zero(base.ty()))),
        _ => None,
    };
    let ((x, dx), (y, dy)) = (as_ramp(a)?, as_ramp(b)?);
    let stride = match op {
        BinOp::Mul if dy.as_int() == Some(0) => dx * y,
        BinOp::Mul if dx.as_int() == Some(0) => x * dy,
        BinOp::Mul => return None,
        _ => dx.binary(op, dy),
    };
    Some(Expr::ramp(x.binary(op, y), stride, a.lanes()))
}

fn shuffle(vector: Expr, picks: &[u32]) -> Option<Expr> {
    let lanes = picks.len() as u32;
    if lanes == vector.lanes() && picks.iter().copied().eq(0..lanes) {
        return Some(vector);
    }
    match *vector.kind() {
        Kind::Broadcast(lane) => Some(lane.broadcast(lanes)),
        Kind::Shuffle(inner, ref first) => {
            Some(inner.shuffle(picks.iter().map(|&pick| first[pick as usize]).collect()))
        }
        Kind::Ramp { base, stride } => {
            let step_of = |pair: &[u32]| i64::from(pair[1]) - i64::from(pair[0]);
            let step = picks.get(..2).map_or(0, step_of);
            let is_regular = picks.windows(2).all(|pair| step_of(pair) == step);
            is_regular
                .then(|| Expr::ramp(base + stride * i64::from(picks[0]), stride * step, lanes))
        }
        Kind::Concat(ref parts) => shuffle_of_used_parts(parts, picks),
        // One lane of an address is cheaper to compute than to extract.
        _ if lanes == 1 && vector.scalar() == Scalar::Index && !vector.touches_memory() => {
            lanewise(vector, &|operand| {
                Some(lane_of(operand).unwrap_or_else(|| operand.shuffle(picks.to_vec())))
            })
        }
        _ => None,
    }
}

/// A shuffle of a concatenation without the parts that it does not use, if there are any.
fn shuffle_of_used_parts(parts: &[Expr], picks: &[u32]) -> Option<Expr> {
    let (mut used, mut picks, mut start) = (Vec::new(), picks.to_vec(), 0);
    for &part in parts {
        let end = start + part.lanes();
        if picks.iter().any(|pick| (start..end).contains(pick)) {
            used.push(part);
            start = end;
        } else {
            picks
                .iter_mut()
                .filter(|pick| **pick >= end)
                .for_each(|pick| *pick -= part.lanes());
        }
    }
    (used.len() < parts.len()).then(|| Expr::concat(used).shuffle(picks))
}

fn concat(parts: &[Expr], lanes: u32) -> Option<Expr> {
    if let Some(lane) = lane_of(parts[0])
        && parts.iter().all(|&part| lane_of(part) == Some(lane))
    {
        return Some(lane.broadcast(lanes));
    }
    concat_of_shuffles(parts).or_else(|| concat_of_ramps(parts, lanes))
}

fn concat_of_shuffles(parts: &[Expr]) -> Option<Expr> {
    let Kind::Shuffle(source, _) = *parts[0].kind() else {
        return None;
    };
    let mut picks = Vec::new();
    for part in parts {
        match *part.kind() {
            Kind::Shuffle(vector, ref own) if vector == source => picks.extend(own),
            _ => return None,
        }
    }
    Some(source.shuffle(picks))
}

/// `Index` scalars and ramps that continue each other, as one ramp.
fn concat_of_ramps(parts: &[Expr], lanes: u32) -> Option<Expr> {
    let start = |part: Expr| match *part.kind() {
        Kind::Ramp { base, .. } => Some(base),
        _ => (part.lanes() == 1).then_some(part),
    };
    let first = start(parts[0]).filter(|first| first.scalar() == Scalar::Index)?;
    let offset = |part: Expr| Linear::difference(start(part)?, first)?.as_constant();
    let step = offset(*parts.get(1)?)? / i64::from(parts[0].lanes());
    let mut lane = 0;
    for &part in parts {
        let steps_alike =
            !matches!(part.kind(), Kind::Ramp { stride, .. } if stride.as_i64() != Some(step));
        if !steps_alike || offset(part)? != step.checked_mul(lane)? {
            return None;
        }
        lane += i64::from(part.lanes());
    }
    Some(Expr::ramp(first, step, lanes))
}
