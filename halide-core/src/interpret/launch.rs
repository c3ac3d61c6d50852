//! Runs the groups of a grid, and shows what they do to the checks and the observer.
//!
//! Groups may run on several threads, but their events are seen on the caller's, block by block. So
//! a report does not depend on the number of threads.

use super::code::Name;
use super::grid::{Binding, Grid, SHARED_MEMORY, SharedPart};
use super::group::{Event, Group, Happening, Sink, Write};
use super::memory::Storage;
use super::races::{Moment, Origin, Rival, Who};
use super::report::{Monitor, Place, race_message};
use super::{Access, AccessKind, FaultKind, Launched, Stop};
use crate::ir::Buffer;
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
        0 | 1 => run_here(&mut watcher, budget)?,
        _ => run_on_workers(&mut watcher, workers),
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
        run_group(&mut group, block, &mut |event| watcher.see(event))?;
        writes.append(&mut group.writes());
        if watcher.monitor.has_had_enough() {
            break;
        }
    }
    *budget = group.budget;
    Ok(writes)
}

fn run_group(group: &mut Group, block: u64, sink: Sink) -> Result<(), Stop> {
    group.start(block);
    let mut last = 0;
    while let Some(thread) = group.next(last, sink) {
        group.step(thread, sink)?;
        last = thread;
    }
    Ok(())
}

/// Some of a group's events and, with the last of them, its writes.
type Batch = (Vec<Event>, Option<Vec<Write>>);

fn run_on_workers(watcher: &mut Watcher, workers: usize) -> Vec<Write> {
    let grid = watcher.grid;
    let work = |first: usize, sender: SyncSender<Batch>| {
        let mut group = Group::new(grid, u64::MAX);
        for block in (first as u64..grid.block_count()).step_by(workers) {
            let mut events = Vec::new();
            let mut sink = |event| {
                events.push(event);
                if events.len() == BATCH {
                    _ = sender.send((std::mem::take(&mut events), None));
                }
            };
            let is_done = run_group(&mut group, block, &mut sink).is_ok();
            if !is_done || sender.send((events, Some(group.writes()))).is_err() {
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
            for (events, writes) in receiver {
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
    /// By slot.
    buffers: Vec<Option<Buffer>>,
    /// The bytes in the smallest cell of shared memory.
    grain: i64,
    block: u64,
    barriers: u64,
    /// How many of the block's events have been seen.
    events: u64,
}

impl<'a, 'm, 'o> Watcher<'a, 'm, 'o> {
    fn new(grid: &'a Grid<'a>, monitor: &'m mut Monitor<'o>) -> Self {
        let mut buffers = vec![None; grid.bindings.len()];
        for (name, &slot) in &grid.code.slots {
            if let Name::Buffer(buffer) = name {
                buffers[slot] = Some(*buffer);
            }
        }
        Watcher {
            grid,
            monitor,
            buffers,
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
        let stage = instruction.stage.map(|(_, name)| name).or(self.grid.stage);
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
                let threads = [Some(event.thread), other].into_iter().flatten();
                self.report(*stop, position, threads.map(|at| at as usize), None);
            }
            Happening::Access {
                kind,
                slot,
                operation,
                lane,
                index,
                value,
            } => {
                let Some(buffer) = self.buffers[slot as usize] else {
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
                        self.report(stop, position, [thread].into_iter(), None);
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
            let rival = Some((rival, access.address));
            self.report(stop, access.site.0, [thread].into_iter(), rival);
        }
    }

    /// Reports a fault at the present event. Its places come from running the groups again.
    fn report(
        &mut self,
        stop: Stop,
        position: usize,
        threads: impl Iterator<Item = usize>,
        rival: Option<(Rival, i64)>,
    ) {
        let (grid, origin) = (self.grid, origin(self.grid, position));
        let other = rival.map(|(rival, _)| rival.origin);
        if self.monitor.is_repeat(&stop, origin, other) {
            return;
        }
        let mut seen = 0;
        let group = replay(grid, self.block, &mut |_| {
            seen += 1;
            seen == self.events
        });
        let place = |(order, thread): (usize, usize)| match order {
            0 => Place::of_thread(&group, thread, position),
            _ => Place::of_thread(&group, thread, group.items[thread].position),
        };
        let mut places: Vec<_> = threads.enumerate().map(place).collect();
        places.extend(rival.map(|(rival, address)| match rival.who {
            Who::Thread(moment) => self.place_of(moment, rival.kind, rival.origin, address),
            Who::Task(index) => Place::of_task(index),
        }));
        self.monitor.report(stop, places);
    }

    /// Where a thread was when it made an earlier access at or around this address.
    fn place_of(&self, moment: Moment, made: AccessKind, at: Origin, address: i64) -> Place {
        let mut barriers = 0;
        let group = replay(self.grid, moment.block, &mut |event| match event.what {
            Happening::Barrier => {
                barriers += 1;
                barriers > moment.barriers
            }
            Happening::Access {
                kind, slot, index, ..
            } if (kind, event.position, barriers) == (made, at.position, moment.barriers) => {
                let is_near = |buffer: Buffer| {
                    let start = self.grid.address(slot as usize, index, buffer.element());
                    (start..start + i64::from(buffer.element().bytes())).contains(&address)
                };
                event.thread as usize == moment.thread
                    && self.buffers[slot as usize].is_some_and(is_near)
            }
            _ => false,
        });
        Place::of_thread(&group, moment.thread, at.position as usize)
    }
}

fn origin(grid: &Grid, position: usize) -> Origin {
    Origin {
        code: grid.number,
        position: position as u32,
    }
}

/// A group as it is after the step in which an event first passes `test`.
fn replay<'a>(grid: &'a Grid<'a>, block: u64, test: &mut dyn FnMut(&Event) -> bool) -> Group<'a> {
    let (mut group, is_found) = (Group::new(grid, u64::MAX), std::cell::Cell::new(false));
    let mut sink = |event| is_found.set(is_found.get() || test(&event));
    group.start(block);
    let mut last = 0;
    while !is_found.get()
        && let Some(thread) = group.next(last, &mut sink)
        && group.step(thread, &mut sink).is_ok()
    {
        last = thread;
    }
    group
}
