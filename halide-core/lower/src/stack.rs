//! Keeps a call within 64 KiB of each thread's stack, by moving its largest buffers to the heap.
//!
//! This runs last, because earlier passes add buffers, widen them and copy them with their loops.
//! A *frame* is the function or one of its tasks. A thread that starts a parallel loop also runs
//! its tasks, so the frames of nested loops add up.
//!
//! Buffers are admitted from the smallest up, while every chain of frames stays within the budget.
//! Say that a function has `table` (4 KiB), and its task has `rows` (12 KiB, in two copies of a
//! loop) and `tile` (20 KiB). `table` and `rows` make 28 KiB, so `tile` goes to the heap. There it is
//! allocated outside the task's loops, which therefore gain no call.

use crate::Lowering;
use halide_ir::{Allocation, Block, Buffer, Expr, Function, Map, Memory, Set, Source, Stmt};
use halide_manifest::diagnostic::Result;

/// The buffers' share of the 64 KiB. The rest is for spilled registers and the runtime's functions.
const BUDGET_BYTES: i64 = 40 << 10;
/// The runtime's frames between a parallel loop and its task, when it is built without optimisation.
const TASK_BYTES: i64 = 3 << 10;
const ALIGNMENT: i64 = 64;

pub fn fit_stack(function: &mut Function, lowering: &Lowering) -> Result<()> {
    let mut survey = Survey::default();
    survey.frame(&function.body, None);
    let is_pinned = |buffer: &Buffer| {
        let source = function
            .origins
            .layouts
            .get(buffer)
            .map(|layout| layout.source);
        matches!(source, Some(Source::Stage(stage))
            if matches!(lowering.plan.of(stage).memory, Some((Memory::Stack, _))))
    };
    let mut candidates =
        Vec::from_iter(survey.sites.iter().filter(|(buffer, _)| !is_pinned(buffer)));
    candidates
        .sort_by_key(|(buffer, sites)| (sites.iter().map(|site| site.bytes).max(), buffer.id()));

    let mut evicted = Map::default();
    for (&buffer, sites) in candidates {
        if !admit(sites, &mut survey.frames) {
            let nesting = |site: &Site| survey.frames[site.frame].nesting;
            // No copy may end up inside another.
            let can_hoist =
                |site: &Site| !site.stays_in_place && nesting(site) == nesting(&sites[0]);
            let is_always_on_stack = !survey.elsewhere.contains(&buffer);
            evicted.insert(buffer, is_always_on_stack && sites.iter().all(can_hoist));
        }
    }
    if !evicted.is_empty() {
        move_to_heap(&mut function.body, &evicted, None);
    }
    Ok(())
}

#[derive(Default)]
struct Survey {
    /// A task comes after the frame that starts it.
    frames: Vec<Frame>,
    sites: Map<Buffer, Vec<Site>>,
    /// The buffers that have a copy in some other memory.
    elsewhere: Set<Buffer>,
}

struct Frame {
    parent: Option<usize>,
    /// How many parallel loops are around it.
    nesting: i64,
    /// The bytes of the admitted buffers.
    bytes: i64,
    /// The largest admitted buffer at each [`Site::register_depth`].
    registers: Map<usize, i64>,
}

/// One `Allocate` on the stack or in registers.
struct Site {
    frame: usize,
    bytes: i64,
    /// For one in registers, how many others are around it. Those at one depth are never live together,
    /// and share their registers and spill slots. No compiler promises as much for arrays.
    register_depth: Option<usize>,
    /// It has an alias, which depends on values in its loops, or a `Free` in its body, which must not
    /// end up under the `If` that takes a hoisted allocation's place.
    stays_in_place: bool,
}

impl Survey {
    fn frame(&mut self, body: &Block, parent: Option<usize>) {
        self.frames.push(Frame {
            parent,
            nesting: parent.map_or(0, |parent| self.frames[parent].nesting + 1),
            bytes: 0,
            registers: Map::default(),
        });
        self.block(body, self.frames.len() - 1, 0);
    }

    fn block(&mut self, block: &Block, frame: usize, register_depth: usize) {
        for stmt in block {
            let mut depth_inside = register_depth;
            match stmt {
                Stmt::Parallel(task, _) => {
                    self.frame(&task.body, Some(frame));
                    continue;
                }
                Stmt::Allocate(allocation) if is_on_stack(allocation) => {
                    let is_in_registers = allocation.memory == Memory::Register;
                    let bytes =
                        elements(allocation) * i64::from(allocation.buffer.element().bytes());
                    self.sites.entry(allocation.buffer).or_default().push(Site {
                        frame,
                        bytes: (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT,
                        register_depth: is_in_registers.then_some(register_depth),
                        stays_in_place: allocation.alias.is_some() || frees(&allocation.body),
                    });
                    depth_inside += usize::from(is_in_registers);
                }
                Stmt::Allocate(allocation) => _ = self.elsewhere.insert(allocation.buffer),
                _ => {}
            }
            for inner in stmt.blocks() {
                self.block(inner, frame, depth_inside);
            }
        }
    }
}

/// Adds all the copies of a buffer to their frames, if they fit.
fn admit(sites: &[Site], frames: &mut [Frame]) -> bool {
    let (mut added, mut registers) = (Map::<usize, i64>::default(), Map::default());
    for site in sites {
        let mut shared = 0;
        if let Some(depth) = site.register_depth {
            let admitted = frames[site.frame]
                .registers
                .get(&depth)
                .copied()
                .unwrap_or(0);
            let largest = registers.entry((site.frame, depth)).or_insert(admitted);
            shared = site.bytes.min(*largest);
            *largest = site.bytes.max(*largest);
        }
        *added.entry(site.frame).or_default() += site.bytes - shared;
    }
    // For each frame, its own bytes and those of the frames that it runs on top of.
    let mut totals = Vec::with_capacity(frames.len());
    for (place, frame) in frames.iter().enumerate() {
        let below = frame.parent.map_or(0, |parent| totals[parent] + TASK_BYTES);
        totals.push(below + frame.bytes + added.get(&place).unwrap_or(&0));
    }
    if totals.iter().any(|&total| total > BUDGET_BYTES) {
        return false;
    }
    for (frame, bytes) in added {
        frames[frame].bytes += bytes;
    }
    for ((frame, depth), bytes) in registers {
        frames[frame].registers.insert(depth, bytes);
    }
    true
}

/// The buffers that leave a loop, each with the most elements that a copy has.
type Hoisted = Vec<(Buffer, i64)>;

/// `evicted` says whether each buffer can leave its loops. There is a `hoisted` inside a serial loop.
fn move_to_heap(block: &mut Block, evicted: &Map<Buffer, bool>, mut hoisted: Option<&mut Hoisted>) {
    for mut stmt in std::mem::take(block) {
        let mut around = Hoisted::new();
        match (&mut stmt, hoisted.as_deref_mut()) {
            (Stmt::Parallel(task, _), _) => move_to_heap(&mut task.body, evicted, None),
            (Stmt::For(outermost), None) => {
                move_to_heap(&mut outermost.body, evicted, Some(&mut around))
            }
            (stmt, mut hoisted) => {
                for inner in stmt.blocks_mut() {
                    move_to_heap(inner, evicted, hoisted.as_deref_mut());
                }
            }
        }
        if let Stmt::Allocate(allocation) = &mut stmt
            && is_on_stack(allocation)
            && let Some(&can_hoist) = evicted.get(&allocation.buffer)
        {
            allocation.memory = Memory::Heap;
            if let Some(hoisted) = hoisted.as_deref_mut().filter(|_| can_hoist) {
                match hoisted
                    .iter_mut()
                    .find(|(buffer, _)| *buffer == allocation.buffer)
                {
                    Some((_, most)) => *most = elements(allocation).max(*most),
                    None => hoisted.push((allocation.buffer, elements(allocation))),
                }
                // The body's `Let`s must stay in a scope of their own.
                stmt = Stmt::If {
                    condition: Expr::bool(true),
                    then: std::mem::take(&mut allocation.body),
                    otherwise: Block::new(),
                };
            }
        }
        block.push(around.into_iter().fold(stmt, |stmt, (buffer, elements)| {
            Stmt::Allocate(Allocation {
                buffer,
                extents: vec![Expr::index(elements)],
                memory: Memory::Heap,
                alias: None,
                body: vec![stmt],
            })
        }));
    }
}

/// Whether a block may free a buffer that is allocated around it.
fn frees(block: &Block) -> bool {
    block.iter().any(|stmt| match stmt {
        Stmt::Free(_) => true,
        Stmt::For(_) | Stmt::Parallel(..) | Stmt::If { .. } => false,
        _ => stmt.blocks().into_iter().any(frees),
    })
}

fn is_on_stack(allocation: &Allocation) -> bool {
    matches!(allocation.memory, Memory::Stack | Memory::Register)
}

fn elements(allocation: &Allocation) -> i64 {
    let extents = allocation.extents.iter();
    extents
        .map(|extent| extent.as_i64().expect("a size on the stack is constant"))
        .product()
}
