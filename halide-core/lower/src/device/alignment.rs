//! Finds what a call's strides and mins must satisfy for a kernel's accesses to be aligned.
//!
//! A load of four `f32`s at `4 * thread + y * stride` is aligned if `stride` is a multiple of 4.
//! We first assume the best of every parameter, and see which accesses gain. Then each assumption is
//! dropped in turn, and stays dropped if nothing is lost. Those that remain are the host's test.

use super::bindings::Bindings;
use crate::optimize::has_edge_arm;
use halide_analysis::simplify::simplify;
use halide_analysis::{Facts, Linear, gcd};
use halide_ir::{DEVICE_ALIGNMENT, Expr, Kind, Set, Stmt, Var};

/// A parameter that is `modulus * quotient + remainder`.
#[derive(Clone, Copy, PartialEq)]
pub struct Residue {
    pub var: Var,
    pub modulus: i64,
    pub remainder: i64,
}

impl Residue {
    pub fn known(var: Var, facts: &mut Facts) -> Residue {
        let known = facts.congruence(var.expr());
        let modulus = gcd(known.modulus, DEVICE_ALIGNMENT);
        Residue {
            var,
            modulus,
            remainder: known.remainder.rem_euclid(modulus),
        }
    }

    pub fn in_terms_of(self, quotient: Var) -> Expr {
        simplify(quotient.expr() * self.modulus + self.remainder)
    }
}

/// Residues under which more accesses are aligned than under the `known` ones, and their test.
pub fn better_residues(body: &[Stmt], known: &[Residue]) -> Option<(Vec<Residue>, Expr)> {
    let mut places = Places::default();
    places.block(body);
    let raised = |least: i64| -> Vec<Residue> {
        known
            .iter()
            .map(|&it| Residue {
                modulus: it.modulus.max(least),
                ..it
            })
            .collect()
    };
    let (worst, best) = (
        places.alignments(known),
        places.alignments(&raised(DEVICE_ALIGNMENT)),
    );
    let gains = best.iter().zip(&worst).filter(|(best, worst)| best > worst);
    let mut residues = raised(*gains.map(|(best, _)| best).max()?);
    // Ask no more of a call than the accesses need.
    for at in 0..known.len() {
        let assumed = std::mem::replace(&mut residues[at], known[at]);
        if assumed != known[at] && places.alignments(&residues) != best {
            residues[at] = assumed;
        }
    }
    let assumed = residues.iter().filter(|it| !known.contains(it));
    let condition =
        Expr::all(assumed.map(|it| it.var.expr().rem_euclid(it.modulus).equals(it.remainder)));
    Some((residues, condition))
}

/// Where a kernel's accesses begin, away from its edges and up to a constant.
#[derive(Default)]
struct Places {
    bindings: Bindings,
    seen: Set<Expr>,
    /// Each with the most elements that one instruction moves.
    starts: Set<(Expr, i64)>,
}

impl Places {
    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            let mut accesses = Vec::new();
            if let Stmt::Store(store) = stmt {
                accesses.push((store.buffer, store.index));
            }
            stmt.for_each_own_expr(&mut |expr| {
                expr.walk_unseen(&mut self.seen, &mut |node| {
                    if let Kind::Load { buffer, index, .. } = *node.kind() {
                        accesses.push((buffer, index));
                    }
                    node.has_loads()
                })
            });
            for (buffer, index) in accesses {
                let first = match *index.kind() {
                    Kind::Ramp { base, .. } | Kind::Broadcast(base) => base,
                    _ if index.lanes() > 1 => continue,
                    _ => index,
                };
                let start = Linear {
                    constant: 0,
                    ..Linear::of(first)
                };
                let most = DEVICE_ALIGNMENT / i64::from(buffer.element().bytes());
                self.starts
                    .insert((self.bindings.expand(start.to_expr()), most));
            }
            self.bindings.enter(stmt);
            let arms = if has_edge_arm(stmt) { 1 } else { 2 };
            stmt.blocks()
                .into_iter()
                .take(arms)
                .for_each(|inner| self.block(inner));
        }
    }

    /// For each, the greatest useful number of elements by which its place is known.
    fn alignments(&self, residues: &[Residue]) -> Vec<i64> {
        let mut facts = Facts::default();
        for residue in residues.iter().filter(|it| it.modulus > 1) {
            facts.define(residue.var, residue.in_terms_of(Var::index("quotient")));
        }
        let starts = self.starts.iter();
        starts
            .map(|&(start, most)| gcd(facts.congruence(start).modulus, most))
            .collect()
    }
}
