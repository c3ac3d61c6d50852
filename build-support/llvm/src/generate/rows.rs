//! Addresses for a loop that reaches more rows than there are registers to point at them.
//!
//! Each row is then found from the one before, by one addition, instead of being reloaded from the
//! stack. Loads are usually what such a loop is short of.
//!
//! A filter 15 rows tall reads `start + k * stride + x` for `k` in `0..15`. Left alone, LLVM keeps
//! 15 pointers, and on x86-64 spills some. The indices differ only in their multiple of `stride`,
//! in even steps, so they form a [`Chain`]. Row 3 is then written as
//! `((row0 + stride) + stride) + stride`, and LLVM shares the partial sums with rows 1 and 2.

use super::Generator;
use crate::text::{Ty, Value};
use halide_analysis::Linear;
use halide_ir::{Buffer, Expr, Kind, Loop, Stmt, Target, for_each_expr, for_each_stmt};

/// The general registers that cannot point at rows: the stack pointer, and a loop's counters.
const RESERVED_REGISTERS: u32 = 5;
/// The most additions that lead to one row.
const LONGEST_CHAIN: i64 = 32;

/// The rows of a buffer whose indices hold `stride` times `first`, `first + step` and so on.
pub(super) struct Chain {
    buffer: Buffer,
    stride: Expr,
    first: i64,
    step: i64,
}

/// The chains of an innermost loop, if it needs any.
pub(super) fn chains_of(looped: &Loop, target: &Target) -> Vec<Chain> {
    let rows = rows_of(looped);
    let most_pointers = target.description().registers.general - RESERVED_REGISTERS;
    if rows.iter().map(|(_, rows)| rows.len()).sum::<usize>() <= most_pointers as usize {
        return Vec::new();
    }
    // Any access in the loop may compute a stride, even one that does not name it.
    let mut inner = vec![looped.var];
    for_each_stmt(&looped.body, &mut |stmt| inner.extend(stmt.bound_var()));
    let is_at_hand = |term: Expr| !term.has_loads() && !inner.iter().any(|&var| term.uses(var));
    let mut chains: Vec<Chain> = Vec::new();
    for (buffer, rows) in &rows {
        let mut strides: Vec<Expr> = Vec::new();
        for &(term, _) in rows.iter().flat_map(|row| &row.terms) {
            if !strides.contains(&term) && is_at_hand(term) {
                strides.push(term);
            }
        }
        chains.extend(strides.into_iter().filter_map(|stride| {
            let mut factors: Vec<i64> = rows.iter().map(|row| row.coefficient(stride)).collect();
            factors.sort_unstable();
            factors.dedup();
            let step = factors.get(1)?.checked_sub(factors[0])?;
            let is_even = |pair: &[i64]| pair[1].checked_sub(pair[0]) == Some(step);
            (factors.len() > 2 && factors.windows(2).all(is_even)).then_some(Chain {
                buffer: *buffer,
                stride,
                first: factors[0],
                step,
            })
        }));
    }
    chains
}

/// For each buffer, the indices in an innermost loop that differ by more than a constant.
fn rows_of(looped: &Loop) -> Vec<(Buffer, Vec<Linear>)> {
    let (mut accesses, mut is_innermost) = (Vec::new(), true);
    for_each_stmt(&looped.body, &mut |stmt| match stmt {
        Stmt::Store(store) => accesses.push((store.buffer, store.index)),
        Stmt::For(_) | Stmt::Parallel(..) => is_innermost = false,
        _ => {}
    });
    if !is_innermost {
        return Vec::new();
    }
    let mut seen = Default::default();
    for_each_expr(&looped.body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Load { buffer, index, .. } = *node.kind() {
                accesses.push((buffer, index));
            }
            node.has_loads()
        });
    });
    let mut buffers: Vec<(Buffer, Vec<Linear>)> = Vec::new();
    for (buffer, index) in accesses {
        let start = match *index.kind() {
            Kind::Ramp { base, .. } | Kind::Broadcast(base) => base,
            _ => index,
        };
        if start.lanes() > 1 || start.is_constant() {
            continue;
        }
        let mut row = Linear::of(start);
        row.constant = 0;
        match buffers.iter_mut().find(|(known, _)| *known == buffer) {
            Some((_, rows)) if rows.contains(&row) => {}
            Some((_, rows)) => rows.push(row),
            None => buffers.push((buffer, vec![row])),
        }
    }
    buffers
}

impl Generator<'_> {
    /// The address of an element, through the chains of its buffer.
    pub(super) fn address_in_rows(&mut self, buffer: Buffer, element: Ty, index: Expr) -> Value {
        let (b, base) = (self.b, self.storage(buffer).base);
        let mut chains = self
            .chains
            .iter()
            .filter(|chain| chain.buffer == buffer)
            .peekable();
        if chains.peek().is_none() {
            return self.address(base, element, index);
        }
        // Takes the index back to the first row of each chain, and notes the steps that lead from
        // there.
        let (mut row, mut links) = (Linear::of(index), Vec::new());
        for chain in chains {
            let count = row.coefficient(chain.stride).saturating_sub(chain.first) / chain.step;
            if (1..=LONGEST_CHAIN).contains(&count)
                && let Some(back) = chain.step.checked_mul(-count)
                && row.add_term(chain.stride, back).is_some()
            {
                links.push((chain.stride * chain.step, count));
            }
        }
        let column = Value::i64(std::mem::take(&mut row.constant));
        let mut address = self.address(base, element, row.to_expr());
        for (link, count) in links {
            let link = self.value(link);
            address = (0..count).fold(address, |before, _| b.offset(before, element, link));
        }
        b.offset(address, element, column)
    }
}
