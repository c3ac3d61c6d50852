//! Prepares small allocations for a life in registers.
//!
//! LLVM promotes an allocation whose accesses have constant indices and never partly overlap. So
//! one that is shared by the arms of a branch becomes one for each, and is cut into cells that
//! every access takes whole.
//!
//! A buffer that is stored as `0..8` and `8..16` has those two cells. A load of `4..12` becomes a load
//! of each, and a shuffle. A store that covers several cells becomes one for each.

use super::bind;
use super::piece::Piece;
use super::shuffles::pick;
use super::unroll::append_copy;
use halide_ir::{
    Allocation, Block, Buffer, Expr, Function, Kind, Map, Memory, Rewriter, Set, Stmt, Store,
    StoreMode, Target, for_each_stmt,
};
use halide_manifest::diagnostic::Result;

/// The largest allocation to promote, in vector registers. What does not fit is spilled, which
/// costs no more than the memory that it came from.
const MAX_VECTORS: i64 = 96;

pub fn promote(function: &mut Function, target: &Target) -> Result<()> {
    promote_in(&mut function.body, target);
    Ok(())
}

/// The number of elements, if it is known.
pub(super) fn constant_size(allocation: &Allocation) -> Option<i64> {
    let mut extents = allocation.extents.iter();
    extents.try_fold(1i64, |size, extent| size.checked_mul(extent.as_i64()?))
}

/// The most elements that each table and allocation has, where a constant says so.
pub(super) fn constant_sizes(function: &Function) -> Map<Buffer, i64> {
    let tables = function.constants.iter();
    let tables = tables.map(|table| (table.buffer, Some(table.values.len() as i64)));
    let mut sizes: Map<Buffer, Option<i64>> = tables.collect();
    for_each_stmt(&function.body, &mut |stmt| {
        if let Stmt::Allocate(allocation) = stmt {
            let size = constant_size(allocation).filter(|_| allocation.alias.is_none());
            let known = sizes.entry(allocation.buffer).or_insert(size);
            *known = known.zip(size).map(|(known, size)| known.max(size));
        }
    });
    let sizes = sizes.into_iter();
    sizes
        .filter_map(|(buffer, size)| Some((buffer, size?)))
        .collect()
}

pub(super) fn promote_in(block: &mut Block, target: &Target) {
    for mut stmt in std::mem::take(block) {
        for inner in stmt.blocks_mut() {
            promote_in(inner, target);
        }
        match stmt {
            Stmt::Allocate(allocation) if is_small(&allocation, target) => place(allocation, block),
            other => block.push(other),
        }
    }
}

fn is_small(allocation: &Allocation, target: &Target) -> bool {
    let limit = MAX_VECTORS * i64::from(target.lanes(allocation.buffer.element()));
    let fits = |size: i64| size <= limit || allocation.memory == Memory::Register;
    matches!(allocation.memory, Memory::Stack | Memory::Register)
        && allocation.alias.is_none()
        && constant_size(allocation).is_some_and(fits)
}

/// Appends the allocation, moved in to where its accesses are simple if it can be.
fn place(mut allocation: Allocation, code: &mut Block) {
    let buffer = allocation.buffer;
    if let Some(cuts) = cuts(&allocation) {
        cut_into_cells(&mut allocation.body, buffer, &cuts);
        allocation.memory = Memory::Register;
        return code.push(Stmt::Allocate(allocation));
    }
    let mut body = std::mem::take(&mut allocation.body);
    let Some(branch) = only_branch(&mut body, buffer) else {
        return code.push(Stmt::Allocate(Allocation { body, ..allocation }));
    };
    for arm in branch.blocks_mut() {
        if arm.iter().any(|stmt| uses(stmt, buffer)) {
            let body = std::mem::take(arm);
            let copy = allocation.clone();
            place(Allocation { body, ..copy }, arm);
        }
    }
    append_copy(body, Vec::new(), code);
}

/// The `If` that runs at most once and has all the uses of the buffer in its arms, if there is one.
fn only_branch(block: &mut Block, buffer: Buffer) -> Option<&mut Stmt> {
    // Allocations can nest thousands deep, so one that stands alone is not searched.
    let is_alone = block.len() == 1;
    let mut users = block.iter_mut().filter(|it| is_alone || uses(it, buffer));
    let user = users.next()?;
    if users.next().is_some() || !accesses(user, buffer, &mut Set::default()).is_empty() {
        return None;
    }
    match user {
        Stmt::If { .. } => Some(user),
        Stmt::Allocate(Allocation { body, .. }) | Stmt::Produce { body, .. } => {
            only_branch(body, buffer)
        }
        _ => None,
    }
}

fn uses(stmt: &Stmt, buffer: Buffer) -> bool {
    let (mut found, mut seen) = (false, Set::default());
    for_each_stmt(std::slice::from_ref(stmt), &mut |stmt| {
        found = found || !accesses(stmt, buffer, &mut seen).is_empty();
    });
    found
}

enum Access {
    Read(Piece),
    Write(Piece),
    /// Any use other than a plain, dense one at a constant place.
    Other,
}

/// The statement's own uses of the buffer, apart from the loads in `seen`.
fn accesses(stmt: &Stmt, buffer: Buffer, seen: &mut Set<Expr>) -> Vec<Access> {
    let mut found = Vec::new();
    let other = match stmt {
        Stmt::Store(store) if store.buffer == buffer => {
            let whole = store.mask.lanes() == 1 && store.mode != StoreMode::Stream;
            let piece = piece_at(store.index).filter(|_| whole);
            found.push(piece.map_or(Access::Other, Access::Write));
            false
        }
        Stmt::Allocate(inner) => inner.alias.is_some_and(|alias| alias.1 == buffer),
        _ => stmt.buffers_named().iter().any(|it| it.buffer == buffer),
    };
    found.extend(other.then_some(Access::Other));
    stmt.for_each_own_expr(&mut |expr| {
        expr.walk_unseen(seen, &mut |node| {
            if let Kind::Load {
                buffer: loaded,
                index,
                ..
            } = *node.kind()
                && loaded == buffer
            {
                found.push(piece_at(index).map_or(Access::Other, Access::Read));
            }
            node.has_loads()
        });
    });
    found
}

fn piece_at(index: Expr) -> Option<Piece> {
    let start = match *index.kind() {
        Kind::Int(_) => index,
        Kind::Ramp { base, stride } if stride.as_int() == Some(1) => base,
        _ => return None,
    };
    let (start, width) = (start.as_i64()?, index.lanes().into());
    Some(Piece { start, width })
}

/// The places where a store begins or ends, if every access is simple. Whatever lies between two
/// of them is always written together.
fn cuts(allocation: &Allocation) -> Option<Vec<i64>> {
    let size = constant_size(allocation)?;
    let (mut all, mut seen) = (Vec::new(), Set::default());
    for_each_stmt(&allocation.body, &mut |stmt| {
        all.extend(accesses(stmt, allocation.buffer, &mut seen));
    });
    let mut cuts = vec![0, size];
    for access in all {
        match access {
            Access::Other => return None,
            Access::Read(piece) | Access::Write(piece) if piece.start < 0 || piece.end() > size => {
                return None;
            }
            Access::Read(_) => {}
            Access::Write(piece) => cuts.extend([piece.start, piece.end()]),
        }
    }
    cuts.sort_unstable();
    cuts.dedup();
    Some(cuts)
}

/// The cells that hold some of the piece.
fn cells(cuts: &[i64], piece: Piece) -> Vec<Piece> {
    let first = cuts.partition_point(|&cut| cut <= piece.start) - 1;
    let pairs = cuts[first..]
        .windows(2)
        .take_while(|it| it[0] < piece.end());
    pairs.map(|it| Piece::between(it[0], it[1] - 1)).collect()
}

/// The lanes that a piece has in a vector that starts at `origin`.
fn lanes_from(origin: i64, piece: Piece) -> Vec<u32> {
    let offsets = piece.start..piece.end();
    offsets.map(|offset| (offset - origin) as u32).collect()
}

fn cut_into_cells(body: &mut Block, buffer: Buffer, cuts: &[i64]) {
    let from_cells = |node: Expr| match *node.kind() {
        Kind::Load {
            buffer: loaded,
            index,
            mask,
        } if loaded == buffer => {
            let piece = piece_at(index).expect("a simple access");
            let cells = cells(cuts, piece);
            let load = |cell: &Piece| Expr::load(buffer, cell.index(Expr::index(0)));
            let loads: Vec<Expr> = cells.iter().map(load).collect();
            let value = pick(&loads, &lanes_from(cells[0].start, piece));
            match mask.is_true() {
                true => value,
                false => mask.select(value, 0),
            }
        }
        _ => node,
    };
    let mut rewriter = Rewriter::new(Expr::has_loads, from_cells);
    cut_stores(body, buffer, cuts, &mut rewriter);
}

fn cut_stores(block: &mut Block, buffer: Buffer, cuts: &[i64], loads: &mut Rewriter) {
    for mut stmt in std::mem::take(block) {
        stmt.map_own_exprs(&mut |expr| loads.apply(expr));
        for inner in stmt.blocks_mut() {
            cut_stores(inner, buffer, cuts, loads);
        }
        if let Stmt::Store(store) = stmt
            && store.buffer == buffer
            && let Some(piece) = piece_at(store.index)
            && let cells @ [_, _, ..] = &cells(cuts, piece)[..]
        {
            let value = bind("stored", store.value, block);
            let mask = match store.mask.touches_memory() {
                true => bind("mask", store.mask, block),
                false => store.mask,
            };
            block.extend(cells.iter().map(|&cell| {
                Stmt::Store(Store {
                    index: cell.index(Expr::index(0)),
                    value: pick(&[value], &lanes_from(piece.start, cell)),
                    mask,
                    ..store
                })
            }));
        } else {
            block.push(stmt);
        }
    }
}
