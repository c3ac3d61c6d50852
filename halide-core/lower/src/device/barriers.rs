//! Puts a barrier wherever one thread could touch what another has written, and nowhere else.
//!
//! Accesses conflict by buffer, not by address. Those of a stage to its own storage are the
//! exception: the loop builder knows which of them may meet, and has put barriers there already.
//!
//! Each statement is summarised by the accesses before its first barrier and after its last. A
//! barrier goes between two statements if the first's last accesses conflict with the second's first:
//!
//! ```text
//! for k:
//!     threads fill tile           writes tile
//!     barrier                     since the next statement reads it
//!     threads read tile
//!     barrier                     since the next iteration writes it
//! ```

use super::storage::Placement;
use super::threads::{capacity, writes};
use super::{involves_block, is_block_loop};
use halide_ir::{Block, Buffer, CapturedBuffer, Expr, Map, Set, Stmt, for_each_stmt};

pub fn insert(body: &mut Block, placement: &Placement) {
    let (mut places, mut private) = (Map::default(), Set::default());
    for_each_stmt(body, &mut |stmt| match stmt {
        Stmt::Allocate(allocation) => _ = private.insert(allocation.buffer),
        Stmt::Store(store) => _ = places.insert(store.buffer, placement.place_of(store.buffer)),
        _ => {}
    });
    let is_one_thread = capacity(body).as_int() == Some(1);
    places.retain(|buffer, _| !private.contains(buffer) && !is_one_thread);
    let threads = Vec::new();
    Inserter {
        places,
        private,
        threads,
    }
    .block(body);
}

struct Inserter {
    /// Each buffer that threads share and write, and one that stands for all that overlap it.
    places: Map<Buffer, Buffer>,
    private: Set<Buffer>,
    /// The enclosing thread loops, outermost first.
    threads: Vec<ThreadLoop>,
}

#[derive(Clone, Copy, PartialEq)]
struct ThreadLoop {
    extent: Expr,
    /// The threads in each of its steps.
    size: Expr,
}

#[derive(Clone, PartialEq)]
struct Access {
    buffer: Buffer,
    writes: bool,
    /// How points are dealt to threads, until the stage that makes the access is complete.
    dealt: Option<Vec<ThreadLoop>>,
}

/// What some statements do before their first barrier, and after their last.
#[derive(Default)]
struct Summary {
    entry: Vec<Access>,
    exit: Vec<Access>,
    /// Whether every way through them has a barrier.
    waits: bool,
}

impl Summary {
    fn of(accesses: Vec<Access>) -> Summary {
        Summary {
            entry: accesses.clone(),
            exit: accesses,
            waits: false,
        }
    }

    fn wait(&mut self, block: &mut Block) {
        block.push(Stmt::Barrier);
        self.exit.clear();
        self.waits = true;
    }

    fn then(&mut self, next: Summary) {
        if !self.waits {
            add(&mut self.entry, next.entry);
        }
        if next.waits {
            self.exit.clear();
        }
        add(&mut self.exit, next.exit);
        self.waits |= next.waits;
    }
}

fn add(all: &mut Vec<Access>, more: Vec<Access>) {
    for access in more {
        if !all.contains(&access) {
            all.push(access);
        }
    }
}

impl Inserter {
    fn block(&mut self, block: &mut Block) -> Summary {
        let mut summary = Summary::default();
        for mut stmt in std::mem::take(block) {
            if stmt == Stmt::Barrier {
                if !summary.exit.is_empty() {
                    summary.wait(block);
                }
                continue;
            }
            let next = self.stmt(&mut stmt);
            if self.conflict(&summary.exit, &next.entry) {
                summary.wait(block);
            }
            summary.then(next);
            block.push(stmt);
        }
        summary
    }

    fn stmt(&mut self, stmt: &mut Stmt) -> Summary {
        let whole = std::slice::from_ref(stmt);
        let is_replicated = matches!(stmt, Stmt::Let(..)) || writes(whole, &self.private).own;
        if !involves_block(whole) && (self.is_one_thread() || !is_replicated) {
            let mut all = Vec::new();
            for_each_stmt(whole, &mut |stmt| add(&mut all, self.accesses(stmt, true)));
            return Summary::of(all);
        }
        let mut summary = Summary::of(self.accesses(stmt, self.is_one_thread()));
        let inner = match stmt {
            Stmt::For(each) if each.kind.is_thread() => {
                self.threads.push(ThreadLoop {
                    extent: each.extent,
                    size: capacity(&each.body),
                });
                let inner = self.block(&mut each.body);
                self.threads.pop();
                inner
            }
            Stmt::For(each) => {
                let mut inner = self.block(&mut each.body);
                if !is_block_loop(each.kind) && self.conflict(&inner.exit, &inner.entry) {
                    inner.wait(&mut each.body);
                }
                inner.waits &= each.extent.as_int() > Some(0);
                inner
            }
            Stmt::If {
                condition, then, ..
            } if condition.is_true() => self.block(then),
            Stmt::If {
                then, otherwise, ..
            } => self.arms(then, otherwise),
            Stmt::Produce { body, .. } => {
                let mut inner = self.block(body);
                let accesses = inner.entry.iter_mut().chain(&mut inner.exit);
                accesses.for_each(|access| access.dealt = None);
                inner
            }
            Stmt::Allocate(allocation) => self.block(&mut allocation.body),
            _ => Summary::default(),
        };
        if self.conflict(&summary.exit, &inner.entry) {
            (stmt.blocks_mut().into_iter()).for_each(|inner| inner.insert(0, Stmt::Barrier));
        }
        summary.then(inner);
        summary
    }

    fn arms(&mut self, then: &mut Block, otherwise: &mut Block) -> Summary {
        let (mut first, second) = (self.block(then), self.block(otherwise));
        // Different groups of threads may take the two arms, one after the other.
        if !self.is_one_thread()
            && !self.threads.is_empty()
            && self.conflict(&first.exit, &second.entry)
        {
            first.wait(then);
        }
        add(&mut first.entry, second.entry);
        add(&mut first.exit, second.exit);
        first.waits &= second.waits;
        first
    }

    /// Whether each step of the enclosing thread loops has just one thread.
    fn is_one_thread(&self) -> bool {
        self.threads
            .last()
            .is_some_and(|innermost| innermost.size.as_int() == Some(1))
    }

    /// The statement's own accesses, which one thread of a group makes `alone`, or else all do.
    fn accesses(&self, stmt: &Stmt, alone: bool) -> Vec<Access> {
        let shared = stmt
            .buffers_used()
            .into_iter()
            .filter(|it| self.places.contains_key(&it.buffer));
        let access = |used: CapturedBuffer| Access {
            buffer: used.buffer,
            writes: used.written,
            dealt: alone.then(|| self.threads.clone()),
        };
        shared.map(access).collect()
    }

    /// Whether a barrier must stand between these accesses: two touch the same memory, one of them
    /// writes, and they are not known to be by the same thread.
    fn conflict(&self, earlier: &[Access], later: &[Access]) -> bool {
        let meet = |a: &Access, b: &Access| {
            let is_own = a.buffer == b.buffer && a.dealt.is_some() && a.dealt == b.dealt;
            (a.writes || b.writes) && self.places[&a.buffer] == self.places[&b.buffer] && !is_own
        };
        earlier.iter().any(|a| later.iter().any(|b| meet(a, b)))
    }
}
