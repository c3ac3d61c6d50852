//! Finds a place for each of a kernel's allocations: registers, shared memory or global scratch.
//!
//! An allocation that several threads use goes to registers if `stripes` can give each point one
//! owner, and otherwise to shared memory. One that the schedule put on the heap goes to scratch on
//! the device, with a part for each block, as does a large one in code that seldom runs.
//!
//! Shared buffers whose lives do not overlap take the same bytes. In a chain `a → b → c`, `a` is
//! dead once `b` is complete, so `c` takes its slot.

use super::threads::capacity;
use super::{is_block_loop, stripes};
use crate::optimize::has_edge_arm;
use halide_analysis::simplify::simplify;
use halide_ir::{
    Allocation, Block, Buffer, DEVICE_ALIGNMENT, Expr, Kind, LoopKind, MAX_SHARED_BYTES, Map,
    Memory, Rewriter, SharedBuffer, StageId, Stmt, Var, for_each_stmt, has_threads,
};
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::refuse;
use halide_schedule::Plan;

/// The shared memory that one buffer may take in code that seldom runs, beyond what the usual code
/// takes. Every device has this much, and a schedule must not turn away unexpected arguments.
const RARE_SHARED_BYTES: i64 = 8 << 10;

/// Where a kernel stands.
pub struct Site<'a> {
    pub plan: &'a Plan,
    pub owners: &'a Map<Buffer, StageId>,
    pub rare: bool,
    pub block: [Var; 3],
    pub grid: [Expr; 3],
}

/// The memory that a kernel needs beyond each thread's own.
#[derive(Default)]
pub struct Placement {
    pub shared: Vec<SharedBuffer>,
    pub shared_bytes: Option<Expr>,
    /// Allocations on the device, with a part for each block, that must be around the launch.
    pub scratch: Vec<Allocation>,
    /// Each buffer that was moved, the one that holds its copies, and the size of a copy.
    pub copies: Vec<(Buffer, Buffer, Expr)>,
    overlaps: Map<Buffer, Buffer>,
}

impl Placement {
    /// One buffer that stands for all those that overlap this one.
    pub fn place_of(&self, buffer: Buffer) -> Buffer {
        self.overlaps.get(&buffer).copied().unwrap_or(buffer)
    }
}

/// Leaves only private allocations in the body.
pub fn place(body: &mut Block, site: &Site) -> Result<Placement> {
    let mut placer = Placer {
        site,
        spans: Map::default(),
        usual_bytes: Map::default(),
        placement: Placement::default(),
    };
    let copies = Copies {
        count: Expr::index(1),
        own: Expr::index(0),
    };
    placer.block(body, copies, site.rare)?;
    let mut lives = Lives::default();
    lives.block(body);
    placer.pack(lives.all)?;
    remove_shared(body);
    Ok(placer.placement)
}

struct Placer<'a> {
    site: &'a Site<'a>,
    /// The directive that answers for each shared buffer.
    spans: Map<Buffer, Span>,
    /// The shared memory that each stage may take in this kernel's edges.
    usual_bytes: Map<Option<StageId>, i64>,
    placement: Placement,
}

/// The enclosing threads and vector lanes, each of which needs its own copy of an allocation.
#[derive(Clone, Copy)]
struct Copies {
    count: Expr,
    own: Expr,
}

impl Copies {
    fn times(self, var: Var, extent: Expr) -> Copies {
        Copies {
            count: self.count * extent,
            own: self.own * extent + var,
        }
    }
}

impl Placer<'_> {
    fn block(&mut self, block: &mut Block, copies: Copies, rare: bool) -> Result<()> {
        for stmt in block {
            let mut copies = copies;
            match stmt {
                Stmt::For(each) if each.kind.is_thread() || each.kind == LoopKind::Vectorized => {
                    copies = copies.times(each.var, each.extent.max(0))
                }
                Stmt::Allocate(allocation) if !super::is_private(allocation.memory) => {
                    self.allocation(allocation, copies, rare)?
                }
                _ => {}
            }
            let has_edge = has_edge_arm(stmt);
            for (arm, inner) in stmt.blocks_mut().into_iter().enumerate() {
                self.block(inner, copies, rare || has_edge && arm == 1)?;
            }
        }
        Ok(())
    }

    fn allocation(
        &mut self,
        allocation: &mut Allocation,
        copies: Copies,
        rare: bool,
    ) -> Result<()> {
        let Site { plan, owners, .. } = *self.site;
        let owner = owners.get(&allocation.buffer).copied();
        let own = owner.map(|stage| plan.of(stage));
        let wish = own.and_then(|own| own.memory);
        let wants_registers = wish.filter(|&(memory, _)| super::is_private(memory));
        if allocation.memory == Memory::GpuShared && (wish.is_none() || wants_registers.is_some()) {
            if stripes::try_registers(allocation, wants_registers.is_some()) {
                return Ok(());
            }
            if let Some((_, span)) = wants_registers.filter(|_| !rare) {
                refuse!(
                    span,
                    "`{}` cannot be in registers, because a thread may use points that another computed; give its loops and its readers' the same tiles and threads, or use `Memory::GpuShared`",
                    allocation.buffer.name()
                );
            }
        }
        let size = allocation
            .extents
            .iter()
            .fold(Expr::index(1), |all, &it| all * it);
        let element = allocation.buffer.element();
        let bytes = simplify(size * copies.count * i64::from(element.bytes())).as_i64();
        let allowance = self.usual_bytes.entry(owner).or_insert(RARE_SHARED_BYTES);
        *allowance = bytes.filter(|_| !rare).unwrap_or(0).max(*allowance);
        let is_small = bytes.is_some_and(|bytes| bytes <= *allowance);
        let is_shared = allocation.memory == Memory::GpuShared && (is_small || !rare);
        let (mut copies, buffer) = (copies, Buffer::fresh(allocation.buffer.name(), element));
        if is_shared {
            let span = wish
                .map(|(_, span)| span)
                .or(own.and_then(|own| own.placed_by));
            self.spans.insert(buffer, span.unwrap_or_default());
        } else {
            for (var, extent) in self.site.block.into_iter().zip(self.site.grid) {
                copies = copies.times(var, extent.max(0));
            }
            self.placement.scratch.push(Allocation {
                buffer,
                extents: [&allocation.extents[..], &[simplify(copies.count)]].concat(),
                memory: Memory::Device,
                alias: None,
                body: Block::new(),
            });
        }
        let (old, offset) = (allocation.buffer, simplify(copies.own * size));
        relocate(&mut allocation.body, old, buffer, offset);
        self.placement.copies.push((old, buffer, size));
        allocation.buffer = buffer;
        allocation.extents = vec![simplify(match is_shared {
            true => saturating_product(&allocation.extents, copies.count),
            false => size * copies.count,
        })];
        allocation.memory = if is_shared {
            Memory::GpuShared
        } else {
            Memory::Device
        };
        Ok(())
    }

    /// Lays the shared buffers out in slots, each of which serves one buffer at a time.
    fn pack(&mut self, lives: Vec<Life>) -> Result<()> {
        let mut slots: Vec<Vec<Life>> = Vec::new();
        let size =
            |slot: &[Life]| simplify(slot.iter().map(Life::bytes).fold(Expr::index(0), Expr::max));
        for life in lives {
            let free = slots
                .iter_mut()
                .filter(|slot| slot.iter().all(|it| it.end < life.start));
            let waste = |slot: &&mut Vec<Life>| {
                simplify(size(slot) - life.bytes())
                    .as_i64()
                    .map_or(u64::MAX, i64::unsigned_abs)
            };
            match free.min_by_key(waste) {
                Some(slot) => slot.push(life),
                None => slots.push(vec![life]),
            }
        }
        let mut offset = Expr::index(0);
        for slot in &slots {
            for &Life {
                buffer, elements, ..
            } in slot
            {
                self.placement.overlaps.insert(buffer, slot[0].buffer);
                self.placement.shared.push(SharedBuffer {
                    buffer,
                    offset,
                    elements,
                });
            }
            offset = simplify(offset + size(slot));
        }
        self.placement.shared_bytes = Some(offset);
        let largest = slots
            .iter()
            .flatten()
            .max_by_key(|life| life.bytes().as_i64());
        if let (Some(bytes), Some(largest)) = (offset.as_i64(), largest)
            && bytes > MAX_SHARED_BYTES
        {
            refuse!(
                self.spans[&largest.buffer],
                "with `{}`, a block needs {bytes} bytes of shared memory, and no GPU has more than {MAX_SHARED_BYTES}; use smaller tiles, or compute it at the root",
                largest.buffer.name()
            );
        }
        Ok(())
    }
}

/// It stops at a size that every device refuses, where an overflow could wrap to one that fits.
fn saturating_product(extents: &[Expr], copies: Expr) -> Expr {
    const TOO_MANY: i64 = 1 << 30;
    let times = |all: Expr, &extent: &Expr| (all * extent.min(TOO_MANY)).min(TOO_MANY);
    extents.iter().fold(copies.min(TOO_MANY), times)
}

/// When a shared buffer is in use, on a clock that counts the statements of a block's threads.
#[derive(Clone, Copy)]
struct Life {
    buffer: Buffer,
    elements: Expr,
    start: usize,
    end: usize,
}

impl Life {
    fn bytes(&self) -> Expr {
        let bytes = self.elements * i64::from(self.buffer.element().bytes());
        simplify(bytes.div_ceil(DEVICE_ALIGNMENT) * DEVICE_ALIGNMENT)
    }
}

#[derive(Default)]
struct Lives {
    all: Vec<Life>,
    clock: usize,
}

impl Lives {
    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            self.clock += 1;
            let (start, whole) = (self.clock, std::slice::from_ref(stmt));
            // No barrier can stand inside the work of one thread.
            let is_one_step = match stmt {
                Stmt::For(each) if each.kind.is_thread() => {
                    capacity(&each.body).as_int() == Some(1)
                }
                _ => !has_threads(whole),
            };
            if is_one_step {
                for_each_stmt(whole, &mut |stmt| self.note(stmt));
                continue;
            }
            self.note(stmt);
            stmt.blocks()
                .into_iter()
                .for_each(|inner| self.block(inner));
            if matches!(stmt, Stmt::For(each) if !is_block_loop(each.kind)) {
                let outer = self
                    .all
                    .iter_mut()
                    .filter(|it| it.start < start && it.end >= start);
                outer.for_each(|life| life.end = self.clock);
            }
        }
    }

    fn note(&mut self, stmt: &Stmt) {
        if let Stmt::Allocate(allocation) = stmt
            && allocation.memory == Memory::GpuShared
        {
            self.all.push(Life {
                buffer: allocation.buffer,
                elements: allocation.extents[0],
                start: self.clock,
                end: self.clock,
            });
        }
        for used in stmt.buffers_used() {
            let lives = self
                .all
                .iter_mut()
                .filter(|life| life.buffer == used.buffer);
            lives.for_each(|life| life.end = self.clock);
        }
    }
}

/// Moves the accesses of one buffer to a part of another.
fn relocate(block: &mut Block, old: Buffer, new: Buffer, offset: Expr) {
    fn stores(block: &mut Block, old: Buffer, new: Buffer, offset: Expr) {
        for stmt in block {
            match stmt {
                Stmt::Store(store) if store.buffer == old => {
                    (store.buffer, store.index) = (new, store.index + offset)
                }
                _ => (stmt.blocks_mut().into_iter()).for_each(|it| stores(it, old, new, offset)),
            }
        }
    }
    let mut loads = Rewriter::new(Expr::has_loads, |node| match *node.kind() {
        Kind::Load {
            buffer,
            index,
            mask,
        } if buffer == old => Expr::masked_load(new, index + offset, mask),
        _ => node,
    });
    halide_ir::map_exprs(block, &mut |expr| loads.apply(expr));
    stores(block, old, new, offset);
}

fn remove_shared(block: &mut Block) {
    for stmt in block {
        if let Stmt::Allocate(allocation) = stmt
            && !super::is_private(allocation.memory)
        {
            *stmt = super::scoped(Expr::bool(true), std::mem::take(&mut allocation.body));
        }
        stmt.blocks_mut().into_iter().for_each(remove_shared);
    }
}
