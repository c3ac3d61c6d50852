//! Recognises a clamped ramp, in whatever form the simplifier has left it.
//!
//! `min(max(ramp(x, 1), 0), last) + 3` is the free vector `ramp(x, 1) + 3`, with the limits `max` 3 and
//! `min` `last + 3`. `loads.rs` loads the lanes that no limit moves with one masked instruction.

use super::spread::Spreads;
use halide_analysis::Facts;
use halide_ir::{BinOp, Expr, Kind};

/// A vector whose lanes are constants apart, and the scalar limits that are applied to it in
/// order: at most one of each kind.
pub(super) struct Clamp {
    pub free: Expr,
    pub limits: Vec<(BinOp, Expr)>,
}

impl Clamp {
    pub fn of(coordinate: Expr, spreads: &mut Spreads, facts: &mut Facts) -> Option<Clamp> {
        let mut shift = spreads.of(coordinate, facts).as_ref().clone();
        if shift.is_rigid() {
            let (free, limits) = (coordinate, Vec::new());
            return Some(Clamp { free, limits });
        }
        let [(limited, 1)] = std::mem::take(&mut shift.opaque)[..] else {
            return None;
        };
        let mut clamp = match *limited.kind() {
            _ if shift.constant_stride() != Some(0) => return None,
            Kind::Shuffle(source, ref picks) => {
                let Clamp { free, limits } = Clamp::of(source, spreads, facts)?;
                let free = free.shuffle(picks.clone());
                Clamp { free, limits }
            }
            Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) => match (a.kind(), b.kind()) {
                (_, &Kind::Broadcast(limit)) => Clamp::of(a, spreads, facts)?.then(op, limit)?,
                (&Kind::Broadcast(limit), _) => Clamp::of(b, spreads, facts)?.then(op, limit)?,
                _ => return None,
            },
            _ => return None,
        };
        let by = shift.lane(0).to_expr();
        clamp.free = clamp.free + by.broadcast(coordinate.lanes());
        for (_, limit) in &mut clamp.limits {
            *limit = *limit + by;
        }
        spreads.of(clamp.free, facts).is_rigid().then_some(clamp)
    }

    fn then(mut self, op: BinOp, limit: Expr) -> Option<Clamp> {
        match &mut self.limits[..] {
            [.., (last, known)] if *last == op => *known = known.binary(op, limit),
            [] | [_] => self.limits.push((op, limit)),
            _ => return None,
        }
        Some(self)
    }

    pub fn apply(&self, scalar: Expr) -> Expr {
        let limited = |value: Expr, &(op, limit): &(BinOp, Expr)| value.binary(op, limit);
        self.limits.iter().fold(scalar, limited)
    }
}
