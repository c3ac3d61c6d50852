//! Turns vector loads into dense loads and shuffles, wherever that beats a gather.
//!
//! | The index | Becomes | In |
//! |---|---|---|
//! | a small stride, as in `2 * x` | a few dense loads that cover the lanes, and a shuffle | `pieces` |
//! | a wide stride, when the neighbouring columns are read too | a dense row for each lane, transposed | `column` |
//! | a clamp of such an index | a masked load, blended with the values at the limits | `clamped` |
//!
//! A dense load also reads the gaps between the lanes, and must not run past the buffer. So it reads
//! nothing outside the span from the first to the last element that its run of statements is sure to
//! read. Four lanes at 0, 2, 4 and 6 are loaded as `0..4` and `3..7`, since element 7 may not exist.

use super::bind;
use super::clamp::Clamp;
use super::piece::Piece;
use super::runs::{map_vector_runs, may_hold_vectors};
use super::shuffles::{interleave, pick, pick_mask};
use super::spread::{Layout, Place, Spread, Spreads};
use halide_analysis::{Facts, gcd};
use halide_ir::{BinOp, Block, Buffer, Expr, Function, Kind, Map, Set, Stmt, Target};
use halide_manifest::diagnostic::Result;

pub fn shape_loads(function: &mut Function, target: &Target) -> Result<()> {
    map_vector_runs(function, &mut |run, facts| {
        Planner::new(&run, facts, target).rewrite(run)
    });
    Ok(())
}

/// From this stride up, a transpose is tried before dense pieces.
const WIDE_STRIDE: i64 = 8;

/// The numbers of adjacent columns that are loaded together, in the order in which they are tried.
const COLUMN_COUNTS: [usize; 5] = [16, 8, 4, 3, 2];

/// A run of adjacent lanes with this many bytes is worth a load of its own.
const LONG_PIECE_BYTES: i64 = 16;

/// Loads from one buffer whose layouts differ only by a constant.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Family {
    buffer: Buffer,
    /// Its first offset is 0.
    layout: Layout,
}

/// One limit of a clamped load.
struct Side {
    /// The lanes that the limit leaves alone.
    within: Expr,
    /// What the other lanes load.
    beyond: Expr,
}

struct Planner<'a> {
    target: &'a Target,
    facts: &'a mut Facts,
    spreads: Spreads,
    /// The elements that exist around each base, because the run reads the first and the last.
    spans: Map<(Buffer, Expr), Piece>,
    /// The first offsets of the loads that could be columns of a transposed block.
    families: Map<Family, Vec<i64>>,
    columns: Map<(Family, i64), Expr>,
    done: Map<Expr, Expr>,
    /// The statements so far.
    code: Block,
}

impl<'a> Planner<'a> {
    fn new(run: &Block, facts: &'a mut Facts, target: &'a Target) -> Self {
        let mut planner = Planner {
            target,
            facts,
            spreads: Spreads::default(),
            spans: Map::default(),
            families: Map::default(),
            columns: Map::default(),
            done: Map::default(),
            code: Block::new(),
        };
        let mut written = Set::default();
        for stmt in run {
            if let Stmt::Store(store) = stmt {
                written.insert(store.buffer);
            }
        }
        let mut seen = Set::default();
        let mut note = |node: Expr| {
            if let Kind::Load {
                buffer,
                index,
                mask,
            } = *node.kind()
                && node.lanes() > 1
                && mask.is_true()
                && !index.touches_memory()
            {
                planner.note(buffer, index, written.contains(&buffer));
            }
            node.has_loads()
        };
        for stmt in run {
            stmt.for_each_own_expr(&mut |expr| expr.walk_unseen(&mut seen, &mut note));
        }
        planner
    }

    fn note(&mut self, buffer: Buffer, index: Expr, written: bool) {
        let spread = self.spreads.of(index, self.facts);
        if spread.constant_stride() == Some(1) {
            return;
        }
        let Some(layout) = spread.layout() else {
            return;
        };
        for &Place { group, offset } in &layout.lanes {
            let span = self.spans.entry((buffer, layout.bases[group]));
            let span = span.or_insert(Piece::between(offset, offset));
            *span = Piece::between(span.start.min(offset), (span.end() - 1).max(offset));
        }
        if !written {
            let (family, first) = family_of(buffer, &layout);
            self.families.entry(family).or_default().push(first);
        }
    }

    fn rewrite(mut self, run: Block) -> Block {
        for mut stmt in run {
            stmt.map_own_exprs(&mut |expr| self.expr(expr));
            self.code.push(stmt);
        }
        self.code
    }

    fn expr(&mut self, expr: Expr) -> Expr {
        if !expr.has_loads() || !may_hold_vectors(expr) {
            return expr;
        }
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let mut result = expr.map_children(&mut |child| self.expr(child));
        if let Kind::Load {
            buffer,
            index,
            mask,
        } = *result.kind()
            && index.lanes() > 1
        {
            let spread = self.spreads.of(index, self.facts);
            result = self.load(buffer, &spread, mask).unwrap_or_else(|| {
                Expr::masked_load(buffer, spread.as_ramp().unwrap_or(index), mask)
            });
        }
        self.done.insert(expr, result);
        result
    }

    /// The load in a better form than a gather, if it has one.
    fn load(&mut self, buffer: Buffer, spread: &Spread, mask: Expr) -> Option<Expr> {
        if matches!(spread.constant_stride(), Some(1 | -1)) {
            return Some(Expr::masked_load(buffer, spread.as_ramp()?, mask));
        }
        let Some(layout) = spread.layout() else {
            return self.clamped(buffer, spread).filter(|_| mask.is_true());
        };
        // Wide strides take fewer shuffles as a transpose, if the run has the other columns.
        let wide = spread
            .constant_stride()
            .is_none_or(|stride| stride.abs() >= WIDE_STRIDE);
        if mask.is_true()
            && wide
            && let Some(column) = self.column(buffer, &layout, layout.lanes.len())
        {
            return Some(column);
        }
        self.pieces(buffer, &layout, mask).or_else(|| {
            let mut widths = COLUMN_COUNTS.into_iter().filter(|_| mask.is_true());
            widths.find_map(|width| self.column(buffer, &layout, width))
        })
    }

    /// Dense loads that hold all the lanes, and a shuffle of them.
    fn pieces(&mut self, buffer: Buffer, layout: &Layout, mask: Expr) -> Option<Expr> {
        let element = buffer.element();
        let by_lane = mask.lanes() > 1;
        if by_lane
            && !(layout.is_distinct() && self.target.instructions().masks.suit(element.bytes()))
        {
            return None;
        }
        let mut pieces = Vec::new();
        for (group, &base) in layout.bases.iter().enumerate() {
            let offsets = layout.offsets(group);
            let own = Piece::between(offsets[0], offsets[offsets.len() - 1]);
            let shared = self.spans.get(&(buffer, base)).copied();
            let within = |span: &Piece| span.start <= own.start && own.end() <= span.end();
            let span = shared.filter(|span| mask.is_true() && within(span));
            let widest = self.target.lanes(element).into();
            let cover = cover(&offsets, span.unwrap_or(own), widest, element.bytes());
            pieces.extend(cover.into_iter().map(|piece| (group, piece)));
        }
        // With about one lane to a piece, this would be a gather in all but name.
        if pieces.len() > 1 && 2 * pieces.len() > layout.lanes.len() + 1 {
            return None;
        }
        let load = |&(group, piece): &(usize, Piece)| {
            let user = |offset| {
                layout
                    .lanes
                    .iter()
                    .position(|&lane| lane == Place { group, offset })
            };
            let mask = if by_lane {
                let users = (piece.start..piece.end()).map(|at| user(at).map(|lane| lane as u32));
                pick_mask(mask, &users.collect::<Vec<_>>())
            } else {
                mask
            };
            Expr::masked_load(buffer, piece.index(layout.bases[group]), mask)
        };
        let place = |&Place { group, offset }: &Place| {
            let mut before = 0;
            for &(owner, piece) in &pieces {
                if owner == group && piece.holds(offset) {
                    return (before + offset - piece.start) as u32;
                }
                before += piece.width;
            }
            unreachable!("the pieces cover every lane")
        };
        let loads: Vec<Expr> = pieces.iter().map(load).collect();
        let picks: Vec<u32> = layout.lanes.iter().map(place).collect();
        Some(pick(&loads, &picks))
    }

    /// The load as one of `width` adjacent columns that the run reads, which are loaded together
    /// as one dense row for each lane.
    fn column(&mut self, buffer: Buffer, layout: &Layout, width: usize) -> Option<Expr> {
        let (family, first) = family_of(buffer, layout);
        if let Some(&column) = self.columns.get(&(family.clone(), first)) {
            return Some(column);
        }
        let mut firsts = self.families.get(&family)?.clone();
        firsts.sort_unstable();
        firsts.dedup();
        let adjacent = Piece::exactly(&firsts)
            .into_iter()
            .find(|run| run.holds(first))?;
        let (lanes, width) = (layout.lanes.len(), width as i64);
        if adjacent.width < width || width > lanes as i64 {
            return None;
        }
        let start = first - (first - adjacent.start) % width;
        let start = start.min(adjacent.end() - width);
        let mut row = |&Place { group, offset }: &Place| {
            let start = start + offset;
            let index = Piece { start, width }.index(layout.bases[group]);
            bind("row", Expr::load(buffer, index), &mut self.code)
        };
        let rows: Vec<Expr> = family.layout.lanes.iter().map(&mut row).collect();
        let square = width == lanes as i64;
        let parts = if square { interleave(&rows) } else { rows };
        for column in 0..width {
            let place = |lane: i64| match square {
                true => (column * width + lane) as u32,
                false => (lane * width + column) as u32,
            };
            let picks: Vec<u32> = (0..lanes as i64).map(place).collect();
            let value = bind("column", pick(&parts, &picks), &mut self.code);
            self.columns.insert((family.clone(), start + column), value);
        }
        self.columns.get(&(family, first)).copied()
    }

    /// A load at clamped coordinates, as a masked load of the lanes within the limits and one
    /// scalar for the lanes beyond each.
    fn clamped(&mut self, buffer: Buffer, spread: &Spread) -> Option<Expr> {
        let [(clamp, factor)] = spread.opaque[..] else {
            return None;
        };
        let mut rest = spread.clone();
        rest.opaque.clear();
        if !rest.is_rigid()
            || !self
                .target
                .instructions()
                .masks
                .suit(buffer.element().bytes())
        {
            return None;
        }
        let lanes = clamp.lanes();
        let clamp = Clamp::of(clamp, &mut self.spreads, self.facts)?;
        let free = self.spreads.of(clamp.free, self.facts);
        let mut sides = Vec::new();
        for &(op, limit) in &clamp.limits {
            let (offsets, limit) = (free.offsets.iter(), limit.broadcast(lanes));
            let (within, &end) = match op {
                BinOp::Max => (clamp.free.ge(limit), offsets.min()?),
                _ => (clamp.free.le(limit), offsets.max()?),
            };
            // The lanes at that end must between them read all that any lane would read there.
            let at_end = (0..lanes as usize).filter(|&lane| free.offsets[lane] == end);
            let read: Vec<i64> = at_end.map(|lane| rest.offsets[lane]).collect();
            if !rest.offsets.iter().all(|offset| read.contains(offset)) {
                return None;
            }
            let coordinate = Spread::uniform(clamp.apply(free.uniform.to_expr() + end), lanes)?;
            let edge = rest.clone().plus(&coordinate, factor)?;
            let beyond = self.load(buffer, &edge, Expr::bool(true))?;
            sides.push(Side { within, beyond });
        }
        let inside = sides.iter().map(|side| side.within).reduce(Expr::and)?;
        let middle = self.load(buffer, &rest.plus(&free, factor)?, inside)?;
        let blend = |value: Expr, side: &Side| side.within.select(value, side.beyond);
        Some(sides.iter().fold(middle, blend))
    }
}

/// A load's family, and its offset from the family's layout.
fn family_of(buffer: Buffer, layout: &Layout) -> (Family, i64) {
    let first = layout.lanes[0].offset;
    let mut layout = layout.clone();
    layout
        .lanes
        .iter_mut()
        .for_each(|lane| lane.offset -= first);
    (Family { buffer, layout }, first)
}

/// Few pieces within `span` that hold all the rising `offsets`. Strided loads that differ only in
/// their phase get the same pieces.
fn cover(offsets: &[i64], span: Piece, widest: i64, bytes: u32) -> Vec<Piece> {
    let exact = Piece::exactly(offsets);
    let long = |piece: &Piece| piece.width * i64::from(bytes) >= LONG_PIECE_BYTES;
    if exact.len() == 1 || exact.iter().all(long) {
        return exact;
    }
    let first = offsets[0];
    let step = offsets.iter().fold(0, |step, at| gcd(step, at - first));
    let origin = first - (first - span.start) % step;
    let needed = (offsets[offsets.len() - 1] - origin + 1) as u64;
    let width = widest
        .min(needed.next_power_of_two() as i64)
        .min(1 << span.width.ilog2());
    let mut pieces: Vec<Piece> = Vec::new();
    for &offset in offsets {
        if !pieces.last().is_some_and(|piece| piece.holds(offset)) {
            let start = (offset - (offset - origin) % width).min(span.end() - width);
            pieces.push(Piece { start, width });
        }
    }
    if pieces.len() < exact.len() {
        pieces
    } else {
        exact
    }
}
