//! Rearrangements of lanes, built from steps that machines do well.

use halide_ir::{Expr, Kind};

/// A lane of a vector with this many nodes is always extracted.
const LARGEST_RECOMPUTED: u32 = 1000;
/// The most operations that are repeated for a lane's value, and for the index of each load in it.
const VALUE_OPERATIONS: u32 = 2;
const INDEX_OPERATIONS: u32 = 4;

/// Shuffles of single lanes are cheapest within this many bytes.
const SHUFFLE_BLOCK_BYTES: u32 = 16;

/// The lanes `picks` of the parts laid end to end. Parts that give nothing are left out.
pub(super) fn pick(parts: &[Expr], picks: &[u32]) -> Expr {
    let mut picks = picks.to_vec();
    let mut used = Vec::new();
    let mut start = 0;
    for &part in parts {
        let end = start + part.lanes();
        if picks.iter().any(|pick| (start..end).contains(pick)) {
            used.push(part);
            start = end;
        } else {
            let later = picks.iter_mut().filter(|pick| **pick >= end);
            later.for_each(|pick| *pick -= part.lanes());
        }
    }
    let all = Expr::concat(used);
    if picks.iter().copied().eq(0..all.lanes()) {
        all
    } else {
        all.shuffle(picks)
    }
}

/// One lane of a vector. A few integer operations on a load are repeated on a scalar, since that
/// costs less than moving a lane out of a vector register.
pub(super) fn extract(vector: Expr, lane: u32) -> Expr {
    let is_small = vector.tree_size() < LARGEST_RECOMPUTED;
    let scalar = is_small
        .then(|| recompute(vector, lane, &mut { VALUE_OPERATIONS }))
        .flatten();
    scalar.unwrap_or_else(|| vector.shuffle(vec![lane]))
}

fn recompute(vector: Expr, lane: u32, operations: &mut u32) -> Option<Expr> {
    let kind = match *vector.kind() {
        Kind::Broadcast(scalar) => return Some(scalar),
        Kind::Ramp { base, stride } => return Some(base + stride * i64::from(lane)),
        Kind::Load {
            buffer,
            index,
            mask,
        } if mask.is_true() => {
            return Some(Expr::load(
                buffer,
                recompute(index, lane, &mut { INDEX_OPERATIONS })?,
            ));
        }
        Kind::Cast(a) if a.scalar().is_integer() => Kind::Cast(recompute(a, lane, operations)?),
        Kind::Binary(op, a, b) if a.scalar().is_integer() => {
            *operations = operations.checked_sub(1)?;
            Kind::Binary(
                op,
                recompute(a, lane, operations)?,
                recompute(b, lane, operations)?,
            )
        }
        _ => return None,
    };
    Some(Expr::new(kind, vector.scalar().into()))
}

/// The lanes of a mask that `sources` name, and false where they name none.
pub(super) fn pick_mask(mask: Expr, sources: &[Option<u32>]) -> Expr {
    if mask.lanes() == 1 && !sources.contains(&None) {
        return mask;
    }
    let lane = |source: &Option<u32>| source.map_or(mask.lanes(), |lane| lane % mask.lanes());
    let picks: Vec<u32> = sources.iter().map(lane).collect();
    pick(&[mask, Expr::bool(false)], &picks)
}

/// Vectors that, end to end, hold the first lane of each of `vectors`, then the second, and so on.
/// For a square of vectors, that is their transpose.
pub(super) fn interleave(vectors: &[Expr]) -> Vec<Expr> {
    let (count, lanes) = (vectors.len() as u32, vectors[0].lanes());
    if !count.is_power_of_two() || !lanes.is_power_of_two() || lanes == 1 {
        let source = |place: u32| place % count * lanes + place / count;
        let picks: Vec<u32> = (0..count * lanes).map(source).collect();
        return vec![pick(vectors, &picks)];
    }
    // A square is transposed within each block first, and then whole blocks are moved.
    let block = SHUFFLE_BLOCK_BYTES / vectors[0].scalar().bytes();
    if count != lanes || lanes <= block {
        return zip_rounds(vectors, 1, lanes);
    }
    let groups = vectors.chunks(block as usize);
    let within: Vec<Expr> = groups
        .flat_map(|group| zip_rounds(group, 1, block))
        .collect();
    let mut columns = within.clone();
    for first in 0..block as usize {
        let group: Vec<Expr> = within[first..]
            .iter()
            .step_by(block as usize)
            .copied()
            .collect();
        for (place, column) in zip_rounds(&group, block, lanes).into_iter().enumerate() {
            columns[place * block as usize + first] = column;
        }
    }
    columns
}

/// The transpose of some short rows.
pub(super) fn columns(rows: &[Expr]) -> Vec<Expr> {
    let (count, width) = (rows.len() as u32, rows[0].lanes());
    // Rows that fill a block are laid so that each square is transposed without leaving its block.
    if width * rows[0].scalar().bytes() == SHUFFLE_BLOCK_BYTES && count.is_multiple_of(width) {
        let every = |first| rows[first..].iter().step_by(width as usize).copied();
        let vectors = (0..width as usize).map(|first| Expr::concat(every(first).collect()));
        return zip_rounds(&Vec::from_iter(vectors), 1, width);
    }
    let all = Expr::concat(rows.to_vec());
    let column = |column| all.shuffle((0..count).map(|row| row * width + column).collect());
    (0..width).map(column).collect()
}

/// Interleaves a power of two of vectors in units of `unit` lanes, within each `window` lanes.
///
/// Each round zips vector `i` with the one half-way along from it, into a low half and a high
/// half: `abcd` and `ABCD` give `aAbB` and `cCdD`. `2ⁿ` vectors take `n` rounds.
fn zip_rounds(vectors: &[Expr], unit: u32, window: u32) -> Vec<Expr> {
    let (half, lanes) = (vectors.len() / 2, vectors[0].lanes());
    let zip = |a: Expr, b: Expr, side: u32| {
        let source = |lane: u32| {
            let place = lane % window / unit;
            let from = side * window / 2 + place / 2 * unit + lane % unit;
            place % 2 * lanes + lane / window * window + from
        };
        Expr::concat(vec![a, b]).shuffle((0..lanes).map(source).collect())
    };
    let mut vectors = vectors.to_vec();
    for _ in 0..vectors.len().ilog2() {
        let pairs = (0..half).map(|low| (vectors[low], vectors[low + half]));
        vectors = pairs
            .flat_map(|(a, b)| [zip(a, b, 0), zip(a, b, 1)])
            .collect();
    }
    vectors
}
