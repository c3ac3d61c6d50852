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

use super::shares::{self, Seats, Shares};
use std::cell::RefCell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a thread with nothing to do stays awake. Waking one costs about as much.
const PATIENCE: Duration = Duration::from_micros(100);
/// How many threads one thread wakes before it gets on with a task. They wake the others.
const INVITATIONS_AT_ONCE: usize = 4;

type Body<'a> = &'a (dyn Fn(u64) -> i32 + Sync);

/// Runs `body` on `0..tasks`, and returns 0 or the code of a task that failed.
///
/// `busy_helpers` is shared by the nested loops of one call, to keep it within its threads.
pub(super) fn run(tasks: u64, threads: usize, busy_helpers: &AtomicUsize, body: Body) -> i32 {
    let mut room = shares::room();
    let job = Job {
        body,
        shares: Shares::new(&mut room, tasks, threads),
        threads,
        busy_helpers,
        failure: AtomicI32::new(0),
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

/// Drops this thread's crews, which in the child of a `fork` count helpers that do not exist.
#[cfg(feature = "python")]
pub(super) fn forget_crews() {
    IDLE_CREWS.take();
}

/// One parallel loop.
struct Job<'a> {
    body: Body<'a>,
    shares: Shares<'a>,
    threads: usize,
    busy_helpers: &'a AtomicUsize,
    failure: AtomicI32,
}

impl Job<'_> {
    /// Runs tasks until none is left.
    fn work(&self, crew: &Arc<Crew>, seat: usize) {
        for claim in self.shares.claims(seat) {
            if self.busy_helpers.load(Relaxed) < self.threads - 1 {
                crew.invite(self);
            }
            for task in claim {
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
    /// The leader's number in the pool, if it is one of its threads.
    leader_index: Option<usize>,
    seats: Seats,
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
            leader_index: rayon_core::current_thread_index(),
            seats: Seats::default(),
            gate: AtomicUsize::new(0),
            job: AtomicPtr::default(),
            invited: AtomicUsize::new(0),
        })
    }

    fn lead(self: &Arc<Self>, job: &Job) {
        self.job.store(ptr::from_ref(job) as *mut (), Relaxed);
        self.gate.store(OPEN, Release);
        job.work(self, 0);
        self.gate.fetch_and(!OPEN, AcqRel);
        let is_done = || self.gate.load(Acquire) == 0;
        if !wait_briefly(is_done) {
            while !is_done() {
                thread::park();
            }
        }
    }

    /// Brings the crew nearer to its full size, if there are tasks for the newcomers.
    fn invite(self: &Arc<Self>, job: &Job) {
        let (threads, helpers) = (job.threads, job.threads as u64 - 1);
        if self.invited.load(Relaxed) as u64 >= helpers {
            return;
        }
        let working = (self.gate.load(Relaxed) / HELPER) as u64;
        let size = helpers.min(working + job.shares.unclaimed(helpers)) as usize;
        for _ in 0..INVITATIONS_AT_ONCE {
            if !increment_below(&self.invited, size) {
                return;
            }
            let crew = self.clone();
            super::pool::spawn(move || {
                crew.seats.hold(crew.usual_seat(threads), threads, |seat| {
                    while wait_briefly(|| crew.try_to_join()) && crew.help_and_leave(seat) {}
                });
                crew.invited.fetch_sub(1, Relaxed);
            });
        }
    }

    /// The seat that this thread of the pool would have in any loop of the leader's.
    fn usual_seat(&self, threads: usize) -> usize {
        let own = rayon_core::current_thread_index().unwrap_or(0);
        let leader = self.leader_index.unwrap_or(threads - 1) % threads;
        (own + threads - leader) % threads
    }

    fn try_to_join(&self) -> bool {
        let join = |gate| (gate & OPEN != 0).then_some(gate + HELPER);
        self.gate.fetch_update(Acquire, Relaxed, join).is_ok()
    }

    /// Follows a successful [`Self::try_to_join`]. Says whether the call had room for a helper.
    fn help_and_leave(self: &Arc<Self>, seat: usize) -> bool {
        // SAFETY: The leader keeps the job alive until `gate` counts no helper.
        let job = unsafe { &*self.job.load(Relaxed).cast::<Job>() };
        let has_room = increment_below(job.busy_helpers, job.threads - 1);
        if has_room {
            job.work(self, seat);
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
