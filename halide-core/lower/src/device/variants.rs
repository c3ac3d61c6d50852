//! Makes a launch of a kernel, in the fastest form that its arguments allow.
//!
//! A GPU has 32-bit integers, and loads 16 aligned bytes at once. Neither can be assumed of every
//! call, so the host tests for them and picks among up to three copies of the code.
//!
//! ```text
//! if the indices fit in 32 bits, and no stride of a scan is 0:
//!     if the strides are aligned: launch the narrow, aligned copy
//!     else: launch the narrow copy
//! else: launch the 64-bit copy
//! ```

use super::ahead::load_ahead;
use super::alignment::{Residue, better_residues};
use super::index_width::fits_in_32_bits;
use super::sink::sink_stores;
use super::{Cutter, Draft};
use halide_analysis::Linear;
use halide_ir::closure_of_block;
use halide_ir::{
    Block, Closure, Expr, Kernel, Kind, Launch, Map, Rewriter, Scalar, Set, Stmt, UnOp, Var,
    map_exprs,
};

/// The most values that the host computes for a kernel. OpenCL promises only 1024 bytes of them.
const MAX_HOISTED: usize = 48;

/// The most characters of a stage's name that go into its kernel's.
const LONGEST_NAME: usize = 40;

impl Cutter<'_> {
    pub(super) fn launch(&mut self, mut draft: Draft) -> Block {
        let mut host = self.hoist(&mut draft);
        let mut closure = closure_of(&draft);
        closure
            .buffers
            .retain(|it| !self.tables.contains(&it.buffer));
        sink_stores(&mut draft.body, &closure);
        let indices = closure
            .vars
            .iter()
            .filter(|var| var.ty() == Scalar::Index.into());
        let known: Vec<_> = indices
            .map(|&var| Residue::known(var, &mut self.facts))
            .collect();
        let fits = (!draft.rare)
            .then(|| fits_in_32_bits(&draft, &closure, &self.reaches))
            .flatten();
        let Some(fits) = fits else {
            host.extend(self.variant(&draft, &closure, &known, false, draft.rare));
            return host;
        };
        let in_order = draft.body.clone();
        let strides = load_ahead(&mut draft.body, &closure);
        let suits = Expr::all(strides.iter().map(|it| !it.expr().equals(0)));
        let narrow = match better_residues(&draft.body, &known) {
            None => self.variant(&draft, &closure, &known, true, false),
            Some((aligned, condition)) => Stmt::either(
                condition,
                self.variant(&draft, &closure, &aligned, true, false),
                self.variant(&draft, &closure, &known, true, true),
            ),
        };
        draft.body = in_order;
        let wide = self.variant(&draft, &closure, &known, false, true);
        host.extend(Stmt::either(fits.and(suits), narrow, wide));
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

    fn variant(
        &mut self,
        draft: &Draft,
        closure: &Closure,
        residues: &[Residue],
        narrow: bool,
        rare: bool,
    ) -> Block {
        // The parameters show their residues in the code, which is where a back end looks.
        let (mut parameters, mut values, mut forms) = (Vec::new(), Vec::new(), Vec::new());
        for &var in &closure.vars {
            let Some(residue) = residues.iter().find(|it| it.var == var && it.modulus > 1) else {
                parameters.push(var);
                values.push(var.expr());
                continue;
            };
            let quotient = Var::index(var.name());
            parameters.push(quotient);
            values.push(var.expr().div_euclid(residue.modulus));
            forms.push((var, residue.in_terms_of(quotient)));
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
        let stage: String = draft.name.chars().map(plain).take(LONGEST_NAME).collect();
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
