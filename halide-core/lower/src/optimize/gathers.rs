//! Joins gathers of neighbouring elements, such as the two ends of an interpolation or the channels
//! of a pixel, into one short dense load for each lane.
//!
//! `lut[i]` and `lut[i + 1]` over 8 lanes are 16 loads of one element. They become 8 loads of two,
//! and a shuffle for each of the two results.

use super::bind;
use super::piece::Piece;
use super::registers::constant_sizes;
use super::runs::map_vector_runs;
use super::shuffles::columns;
use super::spread::Spreads;
use halide_analysis::{Facts, Linear};
use halide_ir::{Block, Buffer, Expr, Function, Kind, Map, Set, Stmt, Target, for_each_expr};
use halide_manifest::diagnostic::Result;

/// The most elements that one lane loads at once. Its loads are of powers of two.
const WIDEST: usize = 4;

/// Shorter gathers are left as they are.
const FEWEST_LANES: u32 = 4;

/// One gather of a family.
#[derive(Clone, Copy)]
struct Member {
    /// The constant part of its first lane's index.
    offset: i64,
    load: Expr,
}

/// Gathers that are loaded together, from the lowest index.
#[derive(Clone)]
struct Group {
    /// The number of their family in the run.
    family: usize,
    members: Vec<Member>,
}

pub fn join_gathers(function: &mut Function, target: &Target) -> Result<()> {
    let sizes = constant_sizes(function);
    let tables = target.instructions().tables;
    // The code generator looks a small table up in registers instead.
    let is_gathered = |buffer: Buffer, lanes: u32| {
        let size = sizes.get(&buffer);
        !size.is_some_and(|&size| tables.hold(size, buffer.element().bytes(), lanes))
    };
    map_vector_runs(function, &mut |run, facts| {
        let groups = groups(&run, facts, &is_gathered);
        if groups.is_empty() {
            return run;
        }
        let mut joiner = Joiner {
            groups,
            starts: Map::default(),
            done: Map::default(),
            code: Block::new(),
        };
        for mut stmt in run {
            stmt.map_own_exprs(&mut |expr| joiner.expr(expr));
            joiner.code.push(stmt);
        }
        joiner.code
    });
    Ok(())
}

/// What gathers have in common when their indices differ by a constant.
#[derive(PartialEq)]
struct Family {
    buffer: Buffer,
    uniform: Linear,
    offsets: Vec<i64>,
    scaled: Vec<(Expr, Vec<i64>)>,
    opaque: Vec<(Expr, i64)>,
}

/// For each gather that has neighbours, its group.
fn groups(
    run: &Block,
    facts: &mut Facts,
    is_gathered: &dyn Fn(Buffer, u32) -> bool,
) -> Map<Expr, Group> {
    let written = run.iter().filter_map(|stmt| match stmt {
        Stmt::Store(store) => Some(store.buffer),
        _ => None,
    });
    let written: Set<Buffer> = written.collect();
    let mut changes =
        |node: Expr| matches!(node.kind(), Kind::Load { buffer, .. } if written.contains(buffer));
    let mut is_data =
        |node: Expr| node.lanes() > 1 && matches!(node.kind(), Kind::Cast(_) | Kind::Var(_));
    let mut families: Vec<(Family, Vec<Member>)> = Vec::new();
    let (mut spreads, mut seen) = (Spreads::default(), Set::default());
    let mut note = |node: Expr| {
        if let Kind::Load {
            buffer,
            index,
            mask,
        } = *node.kind()
            && mask.is_true()
            && index.lanes() >= FEWEST_LANES
            && is_gathered(buffer, index.lanes())
            && index.contains(&mut is_data)
            && let spread = spreads.of(index, facts)
            && !spread.opaque.is_empty()
            && !node.contains(&mut changes)
        {
            let first = spread.offsets[0];
            let family = Family {
                buffer,
                uniform: spread.uniform.clone(),
                offsets: spread.offsets.iter().map(|at| at - first).collect(),
                scaled: spread.scaled.clone(),
                opaque: spread.opaque.clone(),
            };
            let member = Member {
                offset: first,
                load: node,
            };
            match families.iter_mut().find(|(known, _)| *known == family) {
                Some((_, members)) => members.push(member),
                None => families.push((family, vec![member])),
            }
        }
        node.has_loads()
    };
    if run.iter().all(|stmt| stmt.blocks().is_empty()) {
        for_each_expr(run, &mut |expr| expr.walk_unseen(&mut seen, &mut note));
    }
    let mut groups = Map::default();
    for (family, (_, mut members)) in families.into_iter().enumerate() {
        members.sort_by_key(|member| member.offset);
        let adjacent = members.chunk_by(|a, b| a.offset + 1 == b.offset);
        for mut rest in adjacent {
            while rest.len() > 1 {
                let group;
                (group, rest) = rest.split_at(WIDEST.min(1 << rest.len().ilog2()));
                let members = group.to_vec();
                let whole = Group { family, members };
                groups.extend(group.iter().map(|member| (member.load, whole.clone())));
            }
        }
    }
    groups
}

struct Joiner {
    groups: Map<Expr, Group>,
    /// For each family, the offset of one member, and its index in each lane as a scalar.
    starts: Map<usize, (i64, Vec<Expr>)>,
    done: Map<Expr, Expr>,
    code: Block,
}

impl Joiner {
    fn expr(&mut self, expr: Expr) -> Expr {
        if !expr.has_loads() {
            return expr;
        }
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        if let Kind::Load { buffer, index, .. } = *expr.kind()
            && let Some(group) = self.groups.get(&expr).cloned()
        {
            let own = group.members.iter().find(|member| member.load == expr);
            self.note_start(group.family, own.map_or(0, |own| own.offset), index);
            self.join(buffer, &group);
            return self.done[&expr];
        }
        let result = expr.map_children(&mut |child| self.expr(child));
        self.done.insert(expr, result);
        result
    }

    /// Takes the lanes of an index apart, once for a whole family.
    fn note_start(&mut self, family: usize, offset: i64, index: Expr) {
        if !self.starts.contains_key(&family) {
            let index = self.expr(index);
            let index = bind("at", index, &mut self.code);
            let lane = |lane| bind("at", index.shuffle(vec![lane]), &mut self.code);
            let lanes = (0..index.lanes()).map(lane).collect();
            self.starts.insert(family, (offset, lanes));
        }
    }

    fn join(&mut self, buffer: Buffer, Group { family, members }: &Group) {
        let (offset, bases) = &self.starts[family];
        let piece = Piece {
            start: members[0].offset - offset,
            width: members.len() as i64,
        };
        let row = |&base: &Expr| bind("row", Expr::load(buffer, piece.index(base)), &mut self.code);
        let rows = Vec::from_iter(bases.iter().map(row));
        for (member, column) in members.iter().zip(columns(&rows)) {
            self.done.insert(member.load, column);
        }
    }
}
