//! Makes a launch of a kernel, in the fastest form that its arguments allow.
//!
//! A GPU has 32-bit integers, and loads 16 aligned bytes at once. Neither can be assumed of every
//! call, so the host tests for them and picks among up to three copies of the code.

use super::{Cutter, Draft};
use crate::analysis::{Facts, Linear};
use crate::ir::{
    BinOp, Block, Closure, DEVICE_ALIGNMENT, Expr, Kernel, Kind, Launch, MAX_BLOCK_THREADS, Map,
    Rewriter, Scalar, Set, Stmt, UnOp, Var, for_each_expr, for_each_stmt, map_exprs,
};
use crate::optimize::{closure_of_block, has_edge_arm};
use crate::simplify::simplify;

/// The most values that the host computes for a kernel. OpenCL promises only 1024 bytes of them.
const MAX_HOISTED: usize = 48;
/// The limits on a narrow kernel's parameters that are tried, in bits.
const LIMITS: [u32; 5] = [29, 24, 20, 15, 12];
/// The farthest element that a narrow kernel addresses, which leaves room for constant offsets.
const NARROW_SPAN: f64 = ((1u32 << 31) - (1 << 25)) as f64;

/// Parameters that are `modulus * quotient + remainder`.
type Residues = Vec<(Var, i64, i64)>;

impl Cutter<'_> {
    pub(super) fn launch(&mut self, mut draft: Draft) -> Block {
        let mut host = self.hoist(&mut draft);
        let mut closure = closure_of(&draft);
        closure
            .buffers
            .retain(|it| !self.tables.contains(&it.buffer));
        let indices = closure
            .vars
            .iter()
            .filter(|var| var.ty() == Scalar::Index.into());
        let residue = |&var: &Var| {
            let known = self.facts.congruence(var.expr());
            let modulus = crate::analysis::gcd(known.modulus, DEVICE_ALIGNMENT);
            (var, modulus, known.remainder.rem_euclid(modulus))
        };
        let known: Residues = indices.map(residue).collect();
        let fits = (!draft.rare)
            .then(|| self.fits_in_32_bits(&draft, &closure))
            .flatten();
        let Some(fits) = fits else {
            host.extend(self.variant(&draft, &closure, &known, false, draft.rare));
            return host;
        };
        let narrow = match alignment(&draft, &known) {
            None => self.variant(&draft, &closure, &known, true, false),
            Some((aligned, condition)) => Stmt::either(
                condition,
                self.variant(&draft, &closure, &aligned, true, false),
                self.variant(&draft, &closure, &known, true, true),
            ),
        };
        let wide = self.variant(&draft, &closure, &known, false, true);
        host.extend(Stmt::either(fits, narrow, wide));
        host
    }

    /// Has the host compute what is the same for all threads, apart from sums and multiples.
    fn hoist(&mut self, draft: &mut Draft) -> Block {
        let mut hoister = Hoister {
            outside: closure_of(draft).vars.into_iter().collect(),
            is_uniform: Map::default(),
            done: Map::default(),
            lets: Block::new(),
        };
        map_exprs(&mut draft.body, &mut |expr| hoister.hoist(expr));
        for stmt in &hoister.lets {
            if let Stmt::Let(var, value) = *stmt {
                self.facts.define(var, value);
            }
        }
        hoister.lets
    }

    /// A condition under which 32 bits hold every `Index` that must be exact.
    fn fits_in_32_bits(&self, draft: &Draft, closure: &Closure) -> Option<Expr> {
        let inputs = inputs_of_exact(&draft.body);
        let is_limited = |var: &&Var| var.ty() == Scalar::Index.into() && inputs.contains(var);
        let limited: Vec<Var> = closure.vars.iter().filter(is_limited).copied().collect();
        let strides = draft.block.map(|var| greatest_factor(&draft.body, var));
        let attempt = |bits: u32| {
            let (limit, mut facts, mut tests) = (1i64 << bits, Facts::default(), Vec::new());
            for &var in &limited {
                facts.range(var, Expr::index(-limit), Expr::index(limit));
                tests.push(var.expr().ge(-limit) & var.expr().le(limit));
            }
            for axis in 0..3 {
                let blocks = (limit / strides[axis]).max(1);
                facts.range(draft.block[axis], Expr::index(0), Expr::index(blocks - 1));
                tests.push(draft.grid[axis].le(blocks));
            }
            let threads = draft.threads.as_i64().unwrap_or(MAX_BLOCK_THREADS);
            facts.range(draft.thread, Expr::index(0), Expr::index(threads - 1));
            let mut fits = true;
            visit_nodes(&draft.body, &mut facts, &mut |operands, facts| {
                let (least, most) = Scalar::I32.limits();
                let mut ranges = operands.iter().map(|&it| facts.constant_range(it));
                fits = fits && ranges.all(|it| it.is_some_and(|it| least <= it.0 && it.1 <= most));
            });
            fits.then(|| Expr::all(tests))
        };
        let spans = closure.buffers.iter().map(|it| self.spans[&it.buffer]);
        let is_near = Expr::all(spans.map(|it| it.le(Expr::float(Scalar::F64, NARROW_SPAN))));
        Some(LIMITS.into_iter().find_map(attempt)?.and(is_near))
    }

    fn variant(
        &mut self,
        draft: &Draft,
        closure: &Closure,
        residues: &Residues,
        narrow: bool,
        rare: bool,
    ) -> Block {
        // The parameters show their residues in the code, which is where a back end looks.
        let (mut parameters, mut values, mut forms) = (Vec::new(), Vec::new(), Vec::new());
        for &var in &closure.vars {
            let Some(&(_, modulus @ 2.., remainder)) = residues.iter().find(|it| it.0 == var)
            else {
                parameters.push(var);
                values.push(var.expr());
                continue;
            };
            let quotient = Var::index(var.name());
            parameters.push(quotient);
            values.push(var.expr().div_euclid(modulus));
            forms.push((var, simplify(quotient.expr() * modulus + remainder)));
        }
        let (mut body, mut shared) = (draft.body.clone(), draft.placement.shared.clone());
        let mut rewriter = Rewriter::substituting(&forms);
        map_exprs(&mut body, &mut |expr| rewriter.apply(expr));
        for part in &mut shared {
            [part.offset, part.elements] =
                [part.offset, part.elements].map(|it| rewriter.apply(it));
        }
        let plain = |letter: char| {
            if letter.is_ascii_alphanumeric() {
                letter
            } else {
                '_'
            }
        };
        let stage: String = draft.name.chars().map(plain).take(40).collect();
        let one = Expr::index(1);
        self.kernels.push(Kernel {
            name: format!("k{}_{stage}", self.kernels.len()),
            span: draft.span,
            parameters,
            buffers: closure.buffers.clone(),
            block: draft.block,
            thread: [draft.thread, Var::index("thread.y"), Var::index("thread.z")],
            threads: draft.threads.as_i64().map(|count| [count as u32, 1, 1]),
            shared,
            narrow,
            rare,
            body,
        });
        vec![Stmt::Launch(Launch {
            kernel: self.kernels.len() - 1,
            grid: draft.grid,
            threads: [draft.threads, one, one],
            shared_bytes: draft.placement.shared_bytes.unwrap_or(Expr::index(0)),
            values,
            buffers: closure.buffers.clone(),
        })]
    }
}

/// What the kernel takes from the host.
fn closure_of(draft: &Draft) -> Closure {
    let (shared, bound) = (
        &draft.placement.shared,
        [&draft.block[..], &[draft.thread]].concat(),
    );
    let mut closure = closure_of_block(&draft.body, &bound);
    closure
        .buffers
        .retain(|it| !shared.iter().any(|part| part.buffer == it.buffer));
    for var in shared
        .iter()
        .flat_map(|it| [it.offset, it.elements])
        .flat_map(Expr::vars)
    {
        if !closure.vars.contains(&var) {
            closure.vars.push(var);
        }
    }
    closure
}

struct Hoister {
    outside: Set<Var>,
    is_uniform: Map<Expr, bool>,
    done: Map<Expr, Expr>,
    lets: Block,
}

impl Hoister {
    fn is_uniform(&mut self, expr: Expr) -> bool {
        if let Some(&known) = self.is_uniform.get(&expr) {
            return known;
        }
        let mut all =
            !expr.touches_memory() && expr.as_var().is_none_or(|it| self.outside.contains(&it));
        expr.kind()
            .for_each_child(&mut |child| all = all && self.is_uniform(child));
        self.is_uniform.insert(expr, all);
        all
    }

    fn hoist(&mut self, expr: Expr) -> Expr {
        if let Some(&done) = self.done.get(&expr) {
            return done;
        }
        let is_cheap = expr.depth() == 1
            || expr.lanes() > 1
            || matches!(expr.kind(), Kind::Unary(UnOp::Likely, _))
            || expr.scalar() == Scalar::Index && Linear::of(expr) != Linear::term(expr);
        let result = if is_cheap || self.lets.len() == MAX_HOISTED || !self.is_uniform(expr) {
            expr.map_children(&mut |child| self.hoist(child))
        } else {
            let var = Var::fresh("uniform", expr.ty());
            self.lets.push(Stmt::Let(var, expr));
            var.expr()
        };
        self.done.insert(expr, result);
        result
    }
}

/// Shows `visit` the `Index` operands that must be exact, with what is known where they stand.
fn visit_nodes(block: &[Stmt], facts: &mut Facts, visit: &mut dyn FnMut(&[Expr], &mut Facts)) {
    with_facts(block, facts, &mut |stmt, facts| {
        visit(&exact_operands(stmt), facts)
    });
}

fn with_facts(block: &[Stmt], facts: &mut Facts, visit: &mut dyn FnMut(&Stmt, &mut Facts)) {
    let mark = facts.mark();
    for stmt in block {
        visit(stmt, facts);
        match stmt {
            Stmt::Let(var, value) if value.scalar().is_integer() => facts.define(*var, *value),
            Stmt::For(each) => {
                let mark = facts.mark();
                facts.range(each.var, each.min, each.min + each.extent - 1);
                with_facts(&each.body, facts, visit);
                facts.rewind(mark);
            }
            _ => (stmt.blocks().into_iter()).for_each(|inner| with_facts(inner, facts, visit)),
        }
    }
    facts.rewind(mark);
}

/// The `Index`es in a statement whose low 32 bits would not do.
fn exact_operands(stmt: &Stmt) -> Vec<Expr> {
    let mut exact = match stmt {
        Stmt::For(each) => vec![each.min, each.extent, each.min + each.extent],
        _ => Vec::new(),
    };
    let mut seen = Set::default();
    stmt.for_each_own_expr(&mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            let wraps = match node.kind() {
                Kind::Binary(op, ..) | Kind::Reduce(op, _) => {
                    matches!(op, BinOp::Add | BinOp::Sub | BinOp::Mul)
                }
                Kind::Cast(_) => node.scalar().is_integer() && node.scalar().bits() <= 32,
                Kind::Compare(..) | Kind::Unary(..) | Kind::Bitcast(_) => false,
                _ => true,
            };
            let is_index = |it: &Expr| it.scalar() == Scalar::Index;
            let from_float = matches!(node.kind(), Kind::Cast(a) | Kind::CastInRange(a) if a.scalar().is_float());
            exact.extend(Some(node).filter(|it| from_float && is_index(it)));
            if !wraps {
                (node.kind()).for_each_child(&mut |child| exact.extend(Some(child).filter(is_index)));
            }
            true
        })
    });
    exact
}

/// The variables that go into the operands that must be exact, other than through memory.
fn inputs_of_exact(body: &[Stmt]) -> Set<Var> {
    let (mut pending, mut lets) = (Vec::new(), Map::<Var, Vec<Expr>>::default());
    for_each_stmt(body, &mut |stmt| {
        pending.extend(exact_operands(stmt));
        if let Stmt::Let(var, value) = stmt {
            lets.entry(*var).or_default().push(*value);
        }
    });
    let (mut vars, mut seen) = (Set::default(), Set::default());
    while let Some(expr) = pending.pop() {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Some(var) = node.as_var() {
                vars.insert(var);
                pending.extend(lets.get(&var).into_iter().flatten());
            }
            !matches!(node.kind(), Kind::Load { .. })
        });
    }
    vars
}

/// The greatest constant by which a variable is multiplied.
fn greatest_factor(body: &[Stmt], var: Var) -> i64 {
    let (mut greatest, mut seen) = (1, Set::default());
    for_each_expr(body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Binary(BinOp::Mul, a, b) = *node.kind()
                && a == var.expr()
            {
                greatest = b.as_i64().map_or(1, i64::saturating_abs).max(greatest);
            }
            node.may_use(var)
        })
    });
    greatest
}

/// Residues under which more accesses are aligned than under the `known` ones, and their test.
fn alignment(draft: &Draft, known: &Residues) -> Option<(Residues, Expr)> {
    let mut steady = draft.body.clone();
    remove_edges(&mut steady);
    let raised = |modulus: i64| -> Residues {
        let raise = |&(var, own, remainder): &(Var, i64, i64)| (var, own.max(modulus), remainder);
        known.iter().map(raise).collect()
    };
    let (worst, best) = (
        alignments(&steady, known),
        alignments(&steady, &raised(DEVICE_ALIGNMENT)),
    );
    let gains = best.iter().zip(&worst).filter(|(best, worst)| best > worst);
    let mut residues = raised(*gains.map(|it| it.0).max()?);
    // Ask no more of a call than the accesses need.
    for at in 0..known.len() {
        let assumed = std::mem::replace(&mut residues[at], known[at]);
        if assumed != known[at] && alignments(&steady, &residues) != best {
            residues[at] = assumed;
        }
    }
    let assumed = residues.iter().filter(|it| !known.contains(it));
    let holds = |&(var, modulus, remainder): &(Var, i64, i64)| {
        var.expr().rem_euclid(modulus).equals(remainder)
    };
    let condition = Expr::all(assumed.map(holds));
    Some((residues, condition))
}

fn remove_edges(block: &mut Block) {
    for stmt in block {
        if has_edge_arm(stmt) {
            stmt.blocks_mut()[1].clear();
        }
        stmt.blocks_mut().into_iter().for_each(remove_edges);
    }
}

/// For each access, the greatest useful number of elements by which its place is known.
fn alignments(steady: &[Stmt], residues: &Residues) -> Vec<i64> {
    let (mut facts, mut found, mut seen) = (Facts::default(), Vec::new(), Set::default());
    for &(var, modulus, remainder) in residues {
        facts.define(var, Var::index("quotient").expr() * modulus + remainder);
    }
    with_facts(steady, &mut facts, &mut |stmt, facts| {
        let mut note = |element: Scalar, index: Expr| {
            let first = facts.simplify(if index.lanes() > 1 {
                index.shuffle(vec![0])
            } else {
                index
            });
            let most = DEVICE_ALIGNMENT / i64::from(element.bytes());
            found.push(crate::analysis::gcd(facts.congruence(first).modulus, most));
        };
        if let Stmt::Store(store) = stmt {
            note(store.buffer.element(), store.index);
        }
        stmt.for_each_own_expr(&mut |expr| {
            expr.walk_unseen(&mut seen, &mut |node| {
                if let Kind::Load { buffer, index, .. } = *node.kind() {
                    note(buffer.element(), index);
                }
                node.has_loads()
            })
        });
    });
    found
}
