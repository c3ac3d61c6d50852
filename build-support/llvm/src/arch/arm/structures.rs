//! Interleaved accesses, put in the one form that LLVM turns into `ld2` to `ld4` and `st2` to `st4`:
//! a single wide access, with a single shuffle for each field or for them all.
//!
//! For the green of eight RGB pixels, the optimiser leaves lanes 1, 4, …, 22 of several loads
//! joined together. [`field`] makes that one load of 24 lanes and one shuffle, which becomes `ld3`.
//! For a store, it leaves rounds of zips. [`interleaving`] traces each lane back through them, and
//! writes the one shuffle that gives `a0 b0 c0 d0 a1 b1 …`.

use crate::generate::Generator;
use crate::text::Value;
use halide_analysis::Linear;
use halide_ir::{Expr, Kind};

/// Every second, third or fourth lane of some loads that lie end to end.
pub fn field(g: &mut Generator<'_>, source: Expr, picks: &[u32]) -> Option<Value> {
    let Kind::Concat(parts) = g.peek(source).kind() else {
        return None;
    };
    let stride = source.lanes() / picks.len() as u32;
    let strided = (picks[0]..source.lanes()).step_by(stride.max(1) as usize);
    if !(2..=4).contains(&stride) || !strided.eq(picks.iter().copied()) {
        return None;
    }
    let dense = |part: Expr| match *g.peek(part).kind() {
        Kind::Load {
            buffer,
            index,
            mask,
        } if mask.is_true() => match *g.peek(index).kind() {
            Kind::Ramp { base, stride } if stride.as_int() == Some(1) => Some((buffer, base)),
            _ => None,
        },
        _ => None,
    };
    let (buffer, start) = dense(parts[0])?;
    let mut offset = 0;
    for &part in parts {
        let (other, base) = dense(part)?;
        if other != buffer || Linear::difference(base, start)?.as_constant()? != offset {
            return None;
        }
        offset += i64::from(part.lanes());
    }
    let whole = g.value(Expr::load(buffer, Expr::ramp(start, 1, source.lanes())));
    Some(g.b.every(whole, picks[0], stride))
}

/// Two or four vectors that rounds of zips interleave.
pub fn interleaving(g: &mut Generator<'_>, whole: Expr) -> Option<Value> {
    let fields = [2, 1].into_iter().find_map(|rounds| {
        let count = 1 << rounds;
        let fields: Vec<_> = (0..count)
            .map(|lane| origin(g, whole, lane, rounds).0)
            .collect();
        let is_in_turn = |lane| {
            origin(g, whole, lane, rounds) == (fields[(lane % count) as usize], lane / count)
        };
        let is_whole = |field: &Expr| field.lanes() * count == whole.lanes() && field.lanes() > 1;
        (fields.iter().all(is_whole) && (0..whole.lanes()).all(is_in_turn)).then_some(fields)
    })?;
    let (count, lanes) = (fields.len() as u32, fields[0].lanes());
    let values: Vec<_> = fields.iter().map(|&field| g.value(field)).collect();
    let [front, back] = [0, 1].map(|half| {
        g.b.concat(&values[half * values.len() / 2..][..values.len() / 2])
    });
    let picks = (0..count * lanes).map(|lane| lane % count * lanes + lane / count);
    Some(g.b.shuffle_pair(front, back, picks))
}

/// The vector and the lane that a lane comes from, through at most so many shuffles.
fn origin(g: &Generator<'_>, vector: Expr, mut lane: u32, shuffles: u32) -> (Expr, u32) {
    match g.peek(vector).kind() {
        Kind::Shuffle(source, picks) if shuffles > 0 => {
            return origin(g, *source, picks[lane as usize], shuffles - 1);
        }
        Kind::Concat(parts) => {
            for &part in parts {
                if lane < part.lanes() {
                    return origin(g, part, lane, shuffles);
                }
                lane -= part.lanes();
            }
        }
        _ => {}
    }
    (vector, lane)
}
