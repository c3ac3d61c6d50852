//! Parallel loops on the caller's rayon pool.
//!
//! The calling thread runs tasks itself, and invites the pool's threads to help. It waits only
//! for helpers that have begun, never for an invitation that is still queued, so a busy pool
//! cannot hold it up and nested loops cannot deadlock. An invitation is to a thread's [`Crew`]
//! and not to one loop: a late helper joins the next loop, and invitations do not pile up.
//!
//! A loop's [`Job`] is on the leader's stack, and one word, the crew's `gate`, keeps that sound:
//!
//! | Event | `gate` |
//! |---|---|
//! | the leader publishes the job | `OPEN` |
//! | two helpers join, which they can only while it is open | `OPEN + 2 * HELPER` |
//! | some thread finds no task left, and closes it | `2 * HELPER` |
//! | the helpers leave, and the last wakes the leader | 0, so the leader may return |
//!
//! Threads take tasks from one counter. With 4 threads and 1000 tasks the first claim is 62 tasks,
//! the next 58, and the last ones a single task each.

use std::cell::RefCell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a thread with nothing to do stays awake. Waking one costs about as much.
const PATIENCE: Duration = Duration::from_micros(100);
/// How many threads one thread wakes before it gets on with a task. They wake the others.
const INVITATIONS_AT_ONCE: usize = 4;
/// A claim takes this fraction of a thread's share of the remaining tasks.
const CLAIMS_PER_SHARE: u64 = 4;

type Body<'a> = &'a (dyn Fn(u64) -> i32 + Sync);

/// Runs `body` on `0..tasks`, and returns 0 or the code of a task that failed.
///
/// `busy_helpers` is shared by the nested loops of one call, to keep it within its threads.
pub(super) fn run(tasks: u64, threads: usize, busy_helpers: &AtomicUsize, body: Body) -> i32 {
    let job = Job {
        body,
        tasks,
        threads,
        busy_helpers,
        failure: AtomicI32::new(0),
        next: OwnCacheLine(AtomicU64::new(0)),
    };
    let idle = IDLE_CREWS.try_with(|crews| crews.borrow_mut().pop());
    let crew = idle.ok().flatten().unwrap_or_else(Crew::new);
    crew.lead(&job);
    _ = IDLE_CREWS.try_with(|crews| crews.borrow_mut().push(crew));
    job.failure.into_inner()
}

thread_local! {
    /// A thread has one crew for each depth of nesting.
    static IDLE_CREWS: RefCell<Vec<Arc<Crew>>> = const { RefCell::new(Vec::new()) };
}

/// Keeps a value that every thread writes away from those that they only read.
#[repr(align(128))]
struct OwnCacheLine<T>(T);

/// One parallel loop.
struct Job<'a> {
    body: Body<'a>,
    tasks: u64,
    threads: usize,
    busy_helpers: &'a AtomicUsize,
    failure: AtomicI32,
    /// The first task that nobody has claimed.
    next: OwnCacheLine<AtomicU64>,
}

impl Job<'_> {
    /// Runs tasks until none is left. Claims shrink as the loop goes, so that neighbouring tasks
    /// mostly share a core's cache and yet all threads end together.
    fn work(&self, crew: &Arc<Crew>) {
        loop {
            let remaining = self.tasks.saturating_sub(self.next.0.load(Relaxed));
            let claim = (remaining / (CLAIMS_PER_SHARE * self.threads as u64)).max(1);
            let first = self.next.0.fetch_add(claim, Relaxed);
            if first >= self.tasks {
                return;
            }
            let end = self.tasks.min(first + claim);
            if self.busy_helpers.load(Relaxed) < self.threads - 1 {
                crew.invite(self.threads - 1, self.tasks - end);
            }
            for task in first..end {
                if self.failure.load(Relaxed) != 0 {
                    return;
                }
                match (self.body)(task) {
                    0 => {}
                    code => self.failure.store(code, Relaxed),
                }
            }
        }
    }
}

/// The helpers of one thread.
struct Crew {
    leader: Thread,
    /// [`OPEN`] while helpers may join `job`, plus [`HELPER`] for each one that is in it.
    gate: AtomicUsize,
    /// Valid for a helper that is counted in `gate`.
    job: AtomicPtr<()>,
    /// Helpers that are queued, working or waiting for the next loop.
    invited: AtomicUsize,
}

const OPEN: usize = 1;
const HELPER: usize = 2;

impl Crew {
    fn new() -> Arc<Crew> {
        Arc::new(Crew {
            leader: thread::current(),
            gate: AtomicUsize::new(0),
            job: AtomicPtr::default(),
            invited: AtomicUsize::new(0),
        })
    }

    fn lead(self: &Arc<Self>, job: &Job) {
        self.job.store(ptr::from_ref(job) as *mut (), Relaxed);
        self.gate.store(OPEN, Release);
        job.work(self);
        self.gate.fetch_and(!OPEN, AcqRel);
        let is_done = || self.gate.load(Acquire) == 0;
        if !wait_briefly(is_done) {
            while !is_done() {
                thread::park();
            }
        }
    }

    /// Brings the crew nearer to `size`, if there are tasks for the newcomers.
    fn invite(self: &Arc<Self>, size: usize, unclaimed_tasks: u64) {
        let working = self.gate.load(Relaxed) / HELPER;
        let size = (size as u64).min(working as u64 + unclaimed_tasks) as usize;
        for _ in 0..INVITATIONS_AT_ONCE {
            if !increment_below(&self.invited, size) {
                return;
            }
            let crew = self.clone();
            rayon_core::spawn(move || {
                while wait_briefly(|| crew.try_to_join()) && crew.help_and_leave() {}
                crew.invited.fetch_sub(1, Relaxed);
            });
        }
    }

    fn try_to_join(&self) -> bool {
        let join = |gate| (gate & OPEN != 0).then_some(gate + HELPER);
        self.gate.fetch_update(Acquire, Relaxed, join).is_ok()
    }

    /// Follows a successful [`Self::try_to_join`]. Says whether the call had room for a helper.
    fn help_and_leave(self: &Arc<Self>) -> bool {
        // SAFETY: The leader keeps the job alive until `gate` counts no helper.
        let job = unsafe { &*self.job.load(Relaxed).cast::<Job>() };
        let has_room = increment_below(job.busy_helpers, job.threads - 1);
        if has_room {
            job.work(self);
            job.busy_helpers.fetch_sub(1, Relaxed);
            self.gate.fetch_and(!OPEN, AcqRel);
        }
        if self.gate.fetch_sub(HELPER, AcqRel) == HELPER {
            self.leader.unpark();
        }
        has_room
    }
}

fn increment_below(counter: &AtomicUsize, limit: usize) -> bool {
    let increment = |count| (count < limit).then_some(count + 1);
    counter.fetch_update(Relaxed, Relaxed, increment).is_ok()
}

/// Says whether the condition came true within [`PATIENCE`].
fn wait_briefly(condition: impl Fn() -> bool) -> bool {
    let mut started = None;
    while !condition() {
        if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        thread::yield_now();
    }
    true
}
