//! Cuts each nest of GPU loops out of a function, and leaves a launch in its place.
//!
//! One kernel takes these steps:
//!
//! 1. `grid` gives its GPU loops and allocations extents that the host knows.
//! 2. `storage` finds a place for each allocation, with `stripes` trying registers first.
//! 3. `barriers` separates the accesses of different threads.
//! 4. `threads` replaces the loops with the code of one thread, whose stores `sink` moves last.
//! 5. `variants` makes the launch, in a few forms that the host picks between by the tests of
//!    `index_width` and `alignment`. In the fast forms, `ahead` moves a scan's loads first.
//!
//! `mirrors` then moves buffers between the host and the device, and `scalar` rewrites each kernel
//! for the devices' compilers.

mod ahead;
mod alignment;
mod barriers;
mod bindings;
mod grid;
mod index_width;
mod mirrors;
pub mod scalar;
mod sink;
mod storage;
mod stripes;
mod threads;
mod variants;

pub use mirrors::mirror_buffers;

use super::Lowering;
use crate::optimize::{has_edge_arm, optimize_kernel};
use halide_analysis::Facts;
use halide_ir::{
    Allocation, Block, Buffer, Expr, Function, Kernel, Kind, Loop, LoopKind, MAX_BLOCK_THREADS,
    Map, Memory, Origins, Parameter, Scalar, Set, StageId, Stmt, Var, for_each_expr, for_each_stmt,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::Plan;
use std::sync::Arc;
use storage::Placement;

pub fn cut_kernels(function: &mut Function, lowering: &Lowering) -> Result<()> {
    let mut cutter = Cutter {
        plan: lowering.plan,
        owners: owners(&function.body),
        tables: function.constants.iter().map(|it| it.buffer).collect(),
        facts: Facts::on_entry(function),
        reaches: function.parameters.iter().filter_map(reach_of).collect(),
        kernels: Vec::new(),
        origins: Arc::make_mut(&mut function.origins),
    };
    let body = std::mem::take(&mut function.body);
    function.body = cutter.block(body, "kernel", false)?;
    function.kernels = cutter.kernels;
    Ok(())
}

struct Cutter<'a> {
    plan: &'a Plan,
    owners: Map<Buffer, StageId>,
    tables: Set<Buffer>,
    facts: Facts,
    /// For each buffer, an `f64` that bounds how far from index 0 its elements are.
    reaches: Map<Buffer, Expr>,
    kernels: Vec<Kernel>,
    origins: &'a mut Origins,
}

/// A kernel whose body is the code of one thread, and still uses the host's variables.
struct Draft {
    name: String,
    span: Span,
    rare: bool,
    block: [Var; 3],
    thread: Var,
    grid: [Expr; 3],
    threads: Expr,
    placement: Placement,
    body: Block,
}

impl Cutter<'_> {
    /// `rare` says that only a partial tile, or arguments that were not expected, lead here.
    fn block(&mut self, block: Block, stage: &str, rare: bool) -> Result<Block> {
        let (mut host, mark) = (Block::new(), self.facts.mark());
        for mut stmt in block {
            let mut stage = stage.to_owned();
            match stmt {
                Stmt::For(outermost) if outermost.kind.is_gpu() => {
                    host.extend(self.kernel(outermost, &stage, rare)?);
                    continue;
                }
                Stmt::Let(var, value) => self.facts.define(var, value),
                Stmt::Produce { ref name, .. } => stage.clone_from(name),
                Stmt::Allocate(ref allocation) => self.note_reach(allocation),
                _ => {}
            }
            let has_edge = has_edge_arm(&stmt);
            for (arm, inner) in stmt.blocks_mut().into_iter().enumerate() {
                *inner = self.block(std::mem::take(inner), &stage, rare || has_edge && arm == 1)?;
            }
            host.push(stmt);
        }
        self.facts.rewind(mark);
        Ok(host)
    }

    fn note_reach(&mut self, allocation: &Allocation) {
        let extents = allocation.extents.iter().map(|it| it.cast(Scalar::F64));
        let mut reach = extents.fold(Expr::float(Scalar::F64, 1.0), |all, it| all * it);
        if let Some((condition, other)) = allocation.alias {
            reach = condition.select(self.reaches[&other], reach);
        }
        self.reaches.insert(allocation.buffer, reach);
    }

    fn kernel(&mut self, outermost: Loop, name: &str, rare: bool) -> Result<Block> {
        let (span, mut body) = (outermost.span, vec![Stmt::For(outermost)]);
        refuse_calls(&body, span)?;
        let (mut host, mark) = (Block::new(), self.facts.mark());
        let mut bind = |name, value| super::entry::bind(name, value, &mut self.facts, &mut host);
        let grid = grid::fix_extents(&mut body)?.map(|extent| bind("blocks", extent));
        let threads = bind("threads", threads::capacity(&body));
        if let Some(count) = threads.as_i64().filter(|&it| it > MAX_BLOCK_THREADS) {
            refuse!(
                threads::widest_loop(&body).unwrap_or(span),
                "this makes blocks of {count} threads, and the limit is {MAX_BLOCK_THREADS}; use smaller tiles, or give each thread several points"
            );
        }
        let block = ["block.x", "block.y", "block.z"].map(Var::index);
        let thread = Var::index("thread");
        let site = storage::Site {
            plan: self.plan,
            owners: &self.owners,
            rare,
            block,
            grid,
        };
        let placement = storage::place(&mut body, &site)?;
        barriers::insert(&mut body, &placement);
        let body = threads::one_thread(body, block, thread, threads, span)?;
        self.origins.note_definitions(&body);
        for &(old, new, size) in &placement.copies {
            self.origins.note_copies(old, new, size);
        }

        for (var, extent) in block.into_iter().zip(grid).chain([(thread, threads)]) {
            self.facts.range(var, Expr::index(0), extent - 1);
        }
        let body = optimize_kernel(body, &mut self.facts);
        let scratch = placement.scratch.clone();
        scratch.iter().for_each(|it| self.note_reach(it));
        let draft = Draft {
            name: name.to_owned(),
            span,
            rare,
            block,
            thread,
            grid,
            threads,
            placement,
            body,
        };
        let launch = self.launch(draft);
        self.facts.rewind(mark);
        let around = |body, allocation| vec![Stmt::Allocate(Allocation { body, ..allocation })];
        host.extend(scratch.into_iter().fold(launch, around));
        Ok(host)
    }
}

/// The entry of `Cutter::reaches` for a parameter that is a buffer.
fn reach_of(parameter: &Parameter) -> Option<(Buffer, Expr)> {
    let Parameter::Buffer {
        buffer,
        dims,
        spacing,
        ..
    } = parameter
    else {
        return None;
    };
    let float = |var: Var| var.expr().cast(Scalar::F64);
    let length = |stride, extent| (float(stride) * float(extent)).unary(halide_ir::UnOp::Abs);
    let lengths = dims.iter().map(|dim| length(dim.stride, dim.extent));
    // Components that are not side by side lead only to rare kernels, which have no use for this.
    let first = spacing.first.map_or(Expr::zero(Scalar::F64), float);
    let reach = lengths.fold(first, |all, it| all + it);
    Some((*buffer, reach))
}

/// The stage whose code first writes each buffer.
fn owners(body: &[Stmt]) -> Map<Buffer, StageId> {
    fn visit(block: &[Stmt], stage: Option<StageId>, owners: &mut Map<Buffer, StageId>) {
        for stmt in block {
            let stage = match (stmt, stage) {
                (Stmt::Produce { stage, .. }, _) => Some(*stage),
                (Stmt::Store(_) | Stmt::Launch(_), Some(stage)) => {
                    for written in stmt.buffers_used().iter().filter(|it| it.written) {
                        owners.entry(written.buffer).or_insert(stage);
                    }
                    continue;
                }
                _ => stage,
            };
            for inner in stmt.blocks() {
                visit(inner, stage, owners);
            }
        }
    }
    let mut owners = Map::default();
    visit(body, None, &mut owners);
    owners
}

fn refuse_calls(body: &[Stmt], span: Span) -> Result<()> {
    let (mut callee, mut seen) = (None, Set::default());
    for_each_expr(body, &mut |expr| {
        expr.walk_unseen(&mut seen, &mut |node| {
            if let Kind::Call(called, _) = node.kind() {
                callee = Some(called.name());
            }
            true
        });
    });
    match callee {
        Some(symbol) => refuse!(
            span,
            "a GPU cannot call `{symbol}`; compute the stage that calls it at the root, on the CPU"
        ),
        None => Ok(()),
    }
}

/// Whether some threads of a block would run these statements differently, or must all meet there.
fn involves_block(block: &[Stmt]) -> bool {
    let mut found = false;
    for_each_stmt(block, &mut |stmt| {
        found |= match stmt {
            Stmt::For(inner) => inner.kind.is_gpu(),
            other => matches!(other, Stmt::Barrier | Stmt::Exchange(_)),
        }
    });
    found
}

/// An `If` even for a constant condition, so that what `then` binds ends with it.
fn scoped(condition: Expr, then: Block) -> Stmt {
    Stmt::If {
        condition,
        then,
        otherwise: Block::new(),
    }
}

/// Whether an allocation in a kernel belongs to one thread.
fn is_private(memory: Memory) -> bool {
    matches!(memory, Memory::Stack | Memory::Register)
}

fn is_block_loop(kind: LoopKind) -> bool {
    matches!(kind, LoopKind::GpuBlock(_))
}
