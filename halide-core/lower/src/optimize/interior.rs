//! Gives clamped gathers of neighbours a version with no clamps, for vectors whose lanes are all inside.
//!
//! A window that data places, as in a warp or a tracker, is clamped point by point. So
//!
//! ```text
//! out[x] = f[clamp(u, 0, last)] + f[clamp(u + 1, 0, last)]
//! ```
//!
//! has two unrelated gathers. It becomes:
//!
//! ```text
//! if any_lane(u < 0 | u + 1 > last): the same
//! else: out[x] = f[u] + f[u + 1]
//! ```
//!
//! `gathers.rs` can then load each lane's neighbours at once.

use halide_analysis::Linear;
use halide_ir::{
    BinOp, Block, Buffer, Expr, Function, Kind, LoopKind, Map, Rewriter, Scalar, Set, Stmt, Target,
    UnOp, Var, for_each_expr, map_exprs,
};
use halide_manifest::diagnostic::Result;

pub fn unclamp_interiors(function: &mut Function, _: &Target) -> Result<()> {
    visit(&mut function.body, &mut Varying::default());
    Ok(())
}

/// What may differ between the lanes of the vectorized loops around a place.
#[derive(Default)]
struct Varying {
    /// Those loops' own variables.
    lanes: Vec<Var>,
    vars: Set<Var>,
    buffers: Set<Buffer>,
}

impl Varying {
    fn has(&self, expr: Expr) -> bool {
        expr.contains(&mut |node| match node.kind() {
            Kind::Var(var) => self.lanes.contains(var) || self.vars.contains(var),
            Kind::Load { buffer, .. } => self.buffers.contains(buffer),
            _ => false,
        })
    }

    /// Whether a term of an index differs between lanes in a way that only run time tells.
    fn is_data(&self, term: Expr) -> bool {
        match term.kind() {
            Kind::Var(var) => self.vars.contains(var),
            Kind::Cast(_) | Kind::CastInRange(_) => self.has(term),
            _ => false,
        }
    }
}

fn visit(block: &mut Block, varying: &mut Varying) {
    let is_in_vector = !varying.lanes.is_empty();
    for stmt in block.iter_mut() {
        let outer = varying.lanes.len();
        match stmt {
            Stmt::For(inner) if inner.kind == LoopKind::Vectorized => varying.lanes.push(inner.var),
            Stmt::Let(var, value) if is_in_vector && varying.has(*value) => {
                varying.vars.insert(*var);
            }
            Stmt::Allocate(allocation) if is_in_vector => {
                varying.buffers.insert(allocation.buffer);
            }
            _ => {}
        }
        for inner in stmt.blocks_mut() {
            visit(inner, varying);
        }
        varying.lanes.truncate(outer);
    }
    let is_straight = |stmt: &Stmt| matches!(stmt, Stmt::Let(..) | Stmt::Store(_));
    if is_in_vector && block.iter().all(is_straight) {
        add_version(block, varying);
    }
}

/// A load, as it is where no clamp moves it.
struct Unclamped {
    load: Expr,
    buffer: Buffer,
    index: Linear,
    /// None of these is negative there.
    margins: Vec<Linear>,
    /// What the clamps left of the index, but for its constant.
    clamped: Vec<(Expr, i64)>,
    /// The first statement that has it.
    place: usize,
}

fn add_version(block: &mut Block, varying: &Varying) {
    let mut loads = with_neighbours(clamped_gathers(block, varying));
    let Some(first) = loads.iter().map(|it| it.place).min() else {
        return;
    };
    // The test is made once, before all the statements that it chooses between.
    let rest = &block[first..];
    let bound = Set::from_iter(rest.iter().filter_map(Stmt::bound_var));
    let written = Set::from_iter(rest.iter().filter_map(|stmt| match stmt {
        Stmt::Store(store) => Some(store.buffer),
        _ => None,
    }));
    let mut changes = |node: Expr| match node.kind() {
        Kind::Var(var) => bound.contains(var),
        Kind::Load { buffer, .. } => written.contains(buffer),
        _ => false,
    };
    loads.retain(|load| {
        let mut terms = load.margins.iter().flat_map(|margin| &margin.terms);
        !terms.any(|(term, _)| term.contains(&mut changes))
    });
    if loads.is_empty() {
        return;
    }

    let mut tightest = Vec::<&Linear>::new();
    for margin in loads.iter().flat_map(|load| &load.margins) {
        match tightest.iter_mut().find(|it| it.terms == margin.terms) {
            Some(known) if margin.constant < known.constant => *known = margin,
            Some(_) => {}
            None => tightest.push(margin),
        }
    }
    let is_outside = tightest.iter().map(|margin| margin.to_expr().lt(0));
    let is_outside = is_outside.fold(Expr::bool(false), Expr::or);

    let free = |it: &Unclamped| (it.load, Expr::load(it.buffer, it.index.to_expr()));
    let mut unclamp = Rewriter::replacing(&Vec::from_iter(loads.iter().map(free)));
    let edge = block.split_off(first);
    let mut interior = edge.clone();
    map_exprs(&mut interior, &mut |expr| unclamp.apply(expr));
    block.extend(Stmt::either(
        is_outside.unary(UnOp::AnyLane),
        edge,
        interior,
    ));
}

fn clamped_gathers(block: &Block, varying: &Varying) -> Vec<Unclamped> {
    let (mut found, mut seen) = (Vec::new(), Set::default());
    for (place, stmt) in block.iter().enumerate() {
        let mut note = |load: Expr| {
            if let Kind::Load {
                buffer,
                index: clamped,
                mask,
            } = *load.kind()
                && mask.is_true()
            {
                let mut margins = Vec::new();
                let index = without_clamps(clamped, varying, &mut margins);
                found.extend(
                    index
                        .filter(|_| !margins.is_empty())
                        .map(|index| Unclamped {
                            load,
                            buffer,
                            index,
                            margins,
                            clamped: Linear::of(clamped).terms,
                            place,
                        }),
                );
            }
            load.has_loads()
        };
        for_each_expr(std::slice::from_ref(stmt), &mut |expr| {
            expr.walk_unseen(&mut seen, &mut note)
        });
    }
    found
}

/// An index with no limits on its data, which it equals where none of the `margins` is negative.
fn without_clamps(index: Expr, varying: &Varying, margins: &mut Vec<Linear>) -> Option<Linear> {
    let sum = Linear::of(index);
    let mut free = Linear::number(sum.constant);
    for &(term, factor) in &sum.terms {
        let known = margins.len();
        let part = term_without_clamps(term, varying, margins).unwrap_or_else(|| {
            margins.truncate(known);
            Linear::term(term)
        });
        free = free.plus(&part, factor)?;
    }
    Some(free)
}

fn term_without_clamps(term: Expr, varying: &Varying, margins: &mut Vec<Linear>) -> Option<Linear> {
    match *term.kind() {
        Kind::Binary(op @ (BinOp::Min | BinOp::Max), a, b) => {
            let (value, limit) = match [a, b].map(|side| varying.has(side)) {
                [true, false] => (a, b),
                [false, true] => (b, a),
                _ => return None,
            };
            let value = without_clamps(value, varying, margins)?;
            let mut terms = value.terms.iter();
            terms.find(|(term, _)| varying.is_data(*term))?;
            let above = value.clone().plus(&Linear::of(limit), -1)?;
            margins.push(above.times(if op == BinOp::Max { 1 } else { -1 })?);
            Some(value)
        }
        // Data wraps, so `u + 1` is beside `u` only away from the ends of its type.
        Kind::Cast(sum) if sum.scalar() == Scalar::I32 && varying.has(sum) => {
            let (base, by) = without_constant(sum)?;
            let value = Linear::term(base.cast(Scalar::Index)).offset(by)?;
            let above = |end: i32| value.clone().offset(-i64::from(end));
            margins.push(match by {
                ..0 => above(i32::MIN)?,
                _ => above(i32::MAX)?.times(-1)?,
            });
            Some(value)
        }
        _ => None,
    }
}

/// An integer as another and the constant that is added to it.
fn without_constant(sum: Expr) -> Option<(Expr, i64)> {
    let (rest, by) = match *sum.kind() {
        Kind::Binary(BinOp::Add, rest, by) => (rest, by.as_i64()?),
        Kind::Binary(BinOp::Sub, rest, by) => (rest, -by.as_i64()?),
        _ => return None,
    };
    let (base, earlier) = without_constant(rest).unwrap_or((rest, 0));
    Some((base, earlier + by))
}

/// The loads of each row in which some are next to each other only once they are unclamped.
fn with_neighbours(mut loads: Vec<Unclamped>) -> Vec<Unclamped> {
    let mut places = Map::default();
    for load in &loads {
        places.insert((load.buffer, load.index.clone()), &load.clamped);
    }
    let gains = |load: &&Unclamped| {
        let next = load.index.clone().offset(1);
        let next = next.and_then(|next| places.get(&(load.buffer, next)));
        next.is_some_and(|&clamped| *clamped != load.clamped)
    };
    let row_of = |load: &Unclamped| (load.buffer, load.index.terms.clone());
    let rows = Set::from_iter(loads.iter().filter(gains).map(row_of));
    loads.retain(|load| rows.contains(&row_of(load)));
    loads
}
