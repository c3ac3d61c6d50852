//! The check for races, between a host's tasks, between blocks, and between a block's threads.
//!
//! Tasks and blocks are seen one after another, so an access may have run beside those that were
//! made after an enclosing parallel loop began and before its present iteration did. The threads
//! of a block may take turns: each has a time of its own from one barrier to the next.
//!
//! Say that the three tasks of a loop get the times 4, 5 and 6. Each cell remembers when it was loaded
//! and stored. If the third task loads a cell that was stored at time 4, that is in the loop's finished
//! times `4..6`, so the two race. A store at time 1 was an earlier loop's, and does not. Once a loop is
//! over, its times are in no range, so all that it did is ordered before what follows.

use super::AccessKind;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Races {
    now: u64,
    /// The first time that nothing has had.
    next: u64,
    /// The enclosing parallel loops, of which a grid is one.
    loops: Vec<ParallelLoop>,
    /// The times of a block's threads since its last barrier.
    phase: Range<u64>,
    /// By the number of the memory.
    shadows: Vec<Shadow>,
}

struct ParallelLoop {
    /// The times of the finished iterations.
    finished: Range<u64>,
    /// When each iteration began.
    starts: Vec<u64>,
    first_index: i64,
    /// The threads in each block, for a grid.
    threads: Option<u64>,
}

#[derive(Default)]
struct Shadow {
    /// How many parallel loops are around the allocation.
    depth: usize,
    /// For each cell and each [`AccessKind`], the access that a later one is most apt to race with.
    /// A second load follows, since the first may be by the very thread that later stores.
    cells: Vec<[Stamp; 4]>,
}

/// The places of a cell's stamps. The first three are in the order of [`AccessKind`].
const LOAD: usize = AccessKind::Load as usize;
const STORE: usize = AccessKind::Store as usize;
const ATOMIC: usize = AccessKind::Atomic as usize;
const SECOND_LOAD: usize = 3;

#[derive(Clone, Copy, Default)]
struct Stamp {
    time: u64,
    origin: Origin,
}

/// An instruction of the host, which is code 0, or of a kernel, which are numbered from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Origin {
    pub code: u32,
    pub position: u32,
}

/// An earlier access that nothing orders before the present one.
#[derive(Clone, Copy)]
pub(super) struct Rival {
    pub kind: AccessKind,
    pub origin: Origin,
    pub who: Who,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Who {
    /// An iteration of one of the host's parallel loops.
    Task(i64),
    Thread(Moment),
}

/// A thread of the present launch, after so many barriers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment {
    pub block: u64,
    pub thread: usize,
    pub barriers: u64,
}

impl Races {
    /// Begins a parallel loop or, if its blocks have `threads`, a grid.
    pub fn enter_loop(&mut self, first_index: i64, threads: Option<usize>) {
        self.next += 1;
        self.loops.push(ParallelLoop {
            finished: self.next..self.next,
            starts: Vec::new(),
            first_index,
            threads: threads.map(|threads| threads as u64),
        });
    }

    pub fn begin_task(&mut self) {
        if let Some(parallel) = self.loops.last_mut() {
            parallel.finished.end = self.next;
            parallel.starts.push(self.next);
        }
        self.pass_barrier();
    }

    pub fn pass_barrier(&mut self) {
        let threads = self.loops.last().and_then(|parallel| parallel.threads);
        self.now = self.next;
        self.next += threads.unwrap_or(1);
        self.phase = self.now..self.next;
    }

    pub fn switch_to(&mut self, thread: usize) {
        self.now = self.phase.start + thread as u64;
    }

    pub fn leave_loop(&mut self) {
        self.loops.pop();
        self.pass_barrier();
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn is_in_parallel(&self) -> bool {
        !self.loops.is_empty()
    }

    /// Notes that some memory is new. A block's own memory is still shared by its threads.
    pub fn forget(&mut self, memory: usize) {
        let tasks = self
            .loops
            .iter()
            .filter(|parallel| parallel.threads.is_none());
        let depth = tasks.count();
        let shadow = self.shadow(memory);
        shadow.depth = depth;
        shadow.cells.clear();
    }

    /// Notes an access, and returns an earlier one that races with it.
    pub fn touch(
        &mut self,
        memory: usize,
        cell: usize,
        kind: AccessKind,
        origin: Origin,
    ) -> Option<Rival> {
        let depth = self.loops.len();
        let shadow = self.shadow(memory);
        if depth <= shadow.depth {
            return None;
        }
        if cell >= shadow.cells.len() {
            shadow.cells.resize(cell + 1, Default::default());
        }
        let stamps = shadow.cells[cell];
        let rival = self.rival_among(&stamps, kind);
        // A concurrent access races with everything that this one will, so it is the one to keep.
        let mut place = kind as usize;
        if kind == AccessKind::Load && self.is_concurrent(stamps[place].time) {
            place = SECOND_LOAD;
        }
        if !self.is_concurrent(stamps[place].time) {
            let time = self.now;
            self.shadows[memory].cells[cell][place] = Stamp { time, origin };
        }
        rival
    }

    /// An earlier access that one of this kind would race with.
    pub fn rival(&self, memory: usize, cell: usize, kind: AccessKind) -> Option<Rival> {
        self.rival_among(self.shadows.get(memory)?.cells.get(cell)?, kind)
    }

    /// Whether nothing orders an access at `time` before the present one. Time 0 stands for no access.
    pub fn is_concurrent(&self, time: u64) -> bool {
        let holds = |times: &Range<u64>| times.start <= time && time < times.end;
        time != 0
            && time != self.now
            && (holds(&self.phase) || self.loops.iter().any(|parallel| holds(&parallel.finished)))
    }

    fn rival_among(&self, stamps: &[Stamp; 4], kind: AccessKind) -> Option<Rival> {
        use AccessKind::{Atomic, Load, Store};
        let conflicting: &[(usize, AccessKind)] = match kind {
            Load => &[(STORE, Store), (ATOMIC, Atomic)],
            Store => &[
                (STORE, Store),
                (LOAD, Load),
                (SECOND_LOAD, Load),
                (ATOMIC, Atomic),
            ],
            Atomic => &[(STORE, Store), (LOAD, Load), (SECOND_LOAD, Load)],
        };
        for &(place, kind) in conflicting {
            let Stamp { time, origin } = stamps[place];
            if self.is_concurrent(time) {
                let who = self.who(time)?;
                return Some(Rival { kind, origin, who });
            }
        }
        None
    }

    fn who(&self, time: u64) -> Option<Who> {
        let mut loops = self.loops.iter();
        let parallel = loops.rfind(|parallel| parallel.finished.start <= time)?;
        let task = parallel.starts.partition_point(|&start| start <= time) - 1;
        let since = time - parallel.starts[task];
        Some(match parallel.threads {
            None => Who::Task(parallel.first_index + task as i64),
            Some(threads) => Who::Thread(Moment {
                block: task as u64,
                thread: (since % threads) as usize,
                barriers: since / threads,
            }),
        })
    }

    fn shadow(&mut self, memory: usize) -> &mut Shadow {
        if memory >= self.shadows.len() {
            self.shadows.resize_with(memory + 1, Shadow::default);
        }
        &mut self.shadows[memory]
    }
}
