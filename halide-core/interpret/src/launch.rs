//! Runs the groups of a grid, and shows what they do to the checks and the observer.
//!
//! Groups may run on several threads, but their events are seen on the caller's, block by block. So
//! a report does not depend on the number of threads.

use super::code::Name;
use super::frames::Touch;
use super::grid::{Binding, Grid, SHARED_MEMORY, SharedPart};
use super::group::{Event, Group, Happening, State, Write};
use super::memory::Storage;
use super::peek::Scene;
use super::races::{Moment, Origin, Rival, Who};
use super::report::{Monitor, Place, race_message};
use super::{Access, AccessKind, FaultKind, Launched, Stop};
use std::sync::mpsc::{SyncSender, sync_channel};

/// A worker sends its events so many at a time, and may be so many such batches ahead.
const BATCH: usize = 4096;
const BATCHES: usize = 128;

/// Returns what the launch writes. The monitor then has a report of each fault.
pub(super) fn run(
    mut grid: Grid,
    monitor: &mut Monitor,
    workers: usize,
    budget: &mut u64,
) -> Result<Vec<Write>, Stop> {
    // Under a parallel loop, even what this kernel only reads may be written by another task.
    grid.is_detailed = monitor.observer.is_detailed() || monitor.races.is_in_parallel();
    let grid = &grid;
    monitor.observer.launch(&Launched {
        pipeline: &grid.decoded.function.origins.pipeline,
        kernel: grid.kernel,
        shape: grid.shape,
    });
    if grid.block_count() == 0 {
        return Ok(Vec::new());
    }
    monitor.races.enter_loop(0, Some(grid.thread_count()));
    let mut watcher = Watcher::new(grid, monitor);
    let workers = grid.block_count().min(workers as u64) as usize;
    let writes = match workers {
        2.. if watcher.monitor.debugger.is_none() => run_on_workers(&mut watcher, workers),
        _ => run_here(&mut watcher, budget)?,
    };
    watcher.monitor.races.leave_loop();
    Ok(writes)
}

impl Write {
    pub fn apply(&self, storage: &mut Storage) {
        let cell = &mut storage.cells[self.cell];
        *cell = match self.combines {
            Some((op, expr)) => cell.binary(op, self.lane, expr),
            None => self.lane,
        };
    }
}

fn run_here(watcher: &mut Watcher, budget: &mut u64) -> Result<Vec<Write>, Stop> {
    let (grid, mut writes) = (watcher.grid, Vec::new());
    let mut group = Group::new(grid, *budget);
    for block in 0..grid.block_count() {
        super::spend(&mut group.budget, grid.thread_count())?;
        watcher.begin(block);
        group.start(block);
        let mut last = 0;
        while let Some(mut thread) = group.next(last, &mut |event| watcher.see(event)) {
            if let Some(debugger) = &mut watcher.monitor.debugger {
                let position = group.items[thread].position;
                let next = (position, grid.code.instructions[position].stmt);
                let chosen = debugger.before((&group, Some(&group)), thread, next);
                if group.states[chosen] == State::Ready {
                    thread = chosen;
                }
            }
            group.step(thread, &mut |event| watcher.see(event))?;
            last = thread;
        }
        writes.append(&mut group.writes());
        if watcher.monitor.has_had_enough() {
            break;
        }
    }
    *budget = group.budget;
    Ok(writes)
}

/// Some of a group's events.
struct Batch {
    events: Vec<Event>,
    /// The group's writes, which come with its last batch.
    writes: Option<Vec<Write>>,
}

fn run_on_workers(watcher: &mut Watcher, workers: usize) -> Vec<Write> {
    let grid = watcher.grid;
    let work = |first: usize, sender: SyncSender<Batch>| {
        let mut group = Group::new(grid, u64::MAX);
        for block in (first as u64..grid.block_count()).step_by(workers) {
            let mut events = Vec::new();
            run_until(&mut group, block, &mut |event| {
                events.push(event);
                events.len() == BATCH
                    && sender
                        .send(Batch {
                            events: std::mem::take(&mut events),
                            writes: None,
                        })
                        .is_err()
            });
            if sender
                .send(Batch {
                    events,
                    writes: Some(group.writes()),
                })
                .is_err()
            {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        let start = |first| {
            let (sender, receiver) = sync_channel(BATCHES);
            scope.spawn(move || work(first, sender));
            receiver
        };
        let (receivers, mut all): (Vec<_>, _) = ((0..workers).map(start).collect(), Vec::new());
        for (block, receiver) in (0..grid.block_count()).zip(receivers.iter().cycle()) {
            watcher.begin(block);
            for Batch { events, writes } in receiver {
                events.into_iter().for_each(|event| watcher.see(event));
                if let Some(mut writes) = writes {
                    all.append(&mut writes);
                    break;
                }
            }
            if watcher.monitor.has_had_enough() {
                break;
            }
        }
        all
    })
}

/// Passes the events of one block after another to a monitor.
struct Watcher<'a, 'm, 'o> {
    grid: &'a Grid<'a>,
    monitor: &'m mut Monitor<'o>,
    /// The bytes in the smallest cell of shared memory.
    grain: i64,
    block: u64,
    barriers: u64,
    /// How many of the block's events have been seen.
    events: u64,
}

impl<'a, 'm, 'o> Watcher<'a, 'm, 'o> {
    fn new(grid: &'a Grid<'a>, monitor: &'m mut Monitor<'o>) -> Self {
        Watcher {
            grid,
            monitor,
            grain: grid.shared.iter().map(SharedPart::size).min().unwrap_or(1),
            block: 0,
            barriers: 0,
            events: 0,
        }
    }

    fn begin(&mut self, block: u64) {
        (self.block, self.barriers, self.events) = (block, 0, 0);
        self.monitor.races.begin_task();
        self.monitor.races.forget(SHARED_MEMORY);
        self.monitor.observer.begin_block();
    }

    fn see(&mut self, event: Event) {
        self.events += 1;
        let (thread, position) = (event.thread as usize, event.position as usize);
        let instruction = &self.grid.code.instructions[position];
        let stage = instruction
            .stage
            .map(|(_, name)| name)
            .or(self.grid.decoded.stage);
        let observer = &mut *self.monitor.observer;
        match event.what {
            Happening::Step => {
                let mut nodes = instruction.operations.iter().map(|each| each.expr);
                observer.operations(stage, &mut nodes);
            }
            Happening::Branch(enters) => observer.branch(stage, thread, position, enters),
            Happening::Exchange => observer.exchange(stage),
            Happening::Barrier => {
                observer.barrier(stage);
                self.monitor.races.pass_barrier();
                self.barriers += 1;
            }
            Happening::Fault(stop, other) => {
                let other = other.map(|other| Other::Elsewhere(other as usize));
                self.report(*stop, (thread, position), None, other);
            }
            Happening::Access {
                kind,
                slot,
                operation,
                lane,
                index,
                value,
            } => {
                let Name::Buffer(buffer) = self.grid.code.names[slot as usize] else {
                    return;
                };
                let (slot, scalar) = (slot as usize, buffer.element());
                let access = Access {
                    kind,
                    name: buffer.name(),
                    place: &[index],
                    scalar,
                    value,
                    stage,
                    space: self.grid.bindings[slot].space(),
                    address: self.grid.address(slot, index, scalar),
                    item: None,
                    site: (position, operation as usize),
                    lane: lane as usize,
                };
                self.check_races(&access, slot, thread);
                if self.grid.is_detailed {
                    let item = Some(self.grid.work_item(self.block, thread));
                    if let Some(stop) = self.monitor.show(&Access { item, ..access }) {
                        self.report(
                            stop,
                            (thread, position),
                            Some(self.touch(&access, slot)),
                            None,
                        );
                    }
                }
            }
        }
    }

    fn check_races(&mut self, access: &Access, slot: usize, thread: usize) {
        let (memory, first, count) = match self.grid.bindings[slot] {
            _ if !self.monitor.checks_races => return,
            Binding::Global(global) => (global.number, access.place[0] - global.storage.first, 1),
            Binding::Shared(part) => {
                let cells = self.grid.shared[part].size() / self.grain;
                (SHARED_MEMORY, access.address / self.grain, cells)
            }
            Binding::Constant(_) | Binding::Private => return,
        };
        let (races, origin) = (&mut self.monitor.races, origin(self.grid, access.site.0));
        races.switch_to(thread);
        let mut rival = None;
        for cell in first..first + count {
            rival = rival.or(races.touch(memory, cell as usize, access.kind, origin));
        }
        if let Some(rival) = rival {
            let stop = Stop::fault(FaultKind::Race, race_message(access, &rival));
            let (touch, other) = (
                self.touch(access, slot),
                Other::Earlier(rival, access.address),
            );
            self.report(stop, (thread, access.site.0), Some(touch), Some(other));
        }
    }

    fn touch(&self, access: &Access, slot: usize) -> Touch {
        Touch {
            name: self.grid.code.names[slot],
            place: access.place.to_vec(),
            lane: access.lane,
            is_store: access.kind != AccessKind::Load,
        }
    }

    /// Reports a fault at the present event. Its places come from running the groups again.
    fn report(
        &mut self,
        stop: Stop,
        (thread, position): (usize, usize),
        touch: Option<Touch>,
        other: Option<Other>,
    ) {
        let earlier = match other {
            Some(Other::Earlier(rival, _)) => Some(rival.origin),
            _ => None,
        };
        if self
            .monitor
            .is_repeat(&stop, origin(self.grid, position), earlier)
        {
            return;
        }
        let (mut group, mut seen, kind) = (Group::new(self.grid, u64::MAX), 0, stop.kind());
        run_until(&mut group, self.block, &mut |_| {
            seen += 1;
            seen == self.events
        });
        let touch = touch.or(group.items[thread].failed_at.clone());
        let (place, chain) = group.view(thread, position).place(kind, touch.as_ref());
        let other = other.map(|other| match other {
            Other::Elsewhere(it) => group.view(it, group.items[it].position).place(kind, None).0,
            Other::Earlier(rival, address) => match rival.who {
                Who::Thread(moment) => self.place_of(moment, rival, address),
                Who::Task(index) => Place::of_task(index),
            },
        });
        let report = self
            .monitor
            .report(stop, [place].into_iter().chain(other).collect());
        if let Some(debugger) = &mut self.monitor.debugger {
            debugger.at_fault((&group, Some(&group)), (thread, position), chain, &report);
        }
    }

    /// Where a thread was when it made an earlier access that overlaps this address.
    fn place_of(&self, moment: Moment, rival: Rival, address: i64) -> Place {
        let (grid, mut barriers, mut touch) = (self.grid, 0, None);
        let (mut group, position) = (Group::new(grid, u64::MAX), rival.origin.position);
        run_until(&mut group, moment.block, &mut |event| {
            barriers += u64::from(matches!(event.what, Happening::Barrier));
            let is_there = (event.thread as usize, event.position) == (moment.thread, position);
            if let Happening::Access {
                kind,
                slot,
                index,
                lane,
                ..
            } = event.what
                && let name @ Name::Buffer(buffer) = grid.code.names[slot as usize]
                && is_there
                && (kind, barriers) == (rival.kind, moment.barriers)
                && grid.bindings[slot as usize].may_race()
            {
                let (start, size) = (
                    grid.address(slot as usize, index, buffer.element()),
                    buffer.element().bytes(),
                );
                touch = (start..start + i64::from(size))
                    .contains(&address)
                    .then(|| Touch {
                        name,
                        place: vec![index],
                        lane: lane as usize,
                        is_store: kind != AccessKind::Load,
                    });
            }
            touch.is_some() || barriers > moment.barriers
        });
        let view = group.view(moment.thread, position as usize);
        view.place(FaultKind::Race, touch.as_ref()).0
    }
}

/// The other party to a fault.
#[derive(Clone, Copy)]
enum Other {
    /// A thread of the same block that does not come to a barrier.
    Elsewhere(usize),
    /// An access that races with the one at this address.
    Earlier(Rival, i64),
}

fn origin(grid: &Grid, position: usize) -> Origin {
    Origin {
        code: grid.decoded.number,
        position: position as u32,
    }
}

/// Runs a block with no budget, to its end or to that of the step in which `stops` first holds.
fn run_until(group: &mut Group, block: u64, stops: &mut dyn FnMut(Event) -> bool) {
    let is_over = std::cell::Cell::new(false);
    let mut sink = |event| is_over.set(is_over.get() || stops(event));
    group.start(block);
    let mut last = 0;
    while !is_over.get()
        && let Some(thread) = group.next(last, &mut sink)
        && group.step(thread, &mut sink).is_ok()
    {
        last = thread;
    }
}
