//! Hands out a parallel loop's tasks.
//!
//! Each thread has a *seat*, and begins with that seat's share of the tasks. So it finds in its cache what it
//! wrote in the loop before. A thread that has finished its own share takes from the others.
//!
//! With 4 threads and 1000 tasks, seat 1 has `250..500`. Its first claim is 62 tasks, the next 46, and the last
//! ones a single task each, so that all threads end together.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// More threads than this sit several to a seat.
const MOST_SEATS: usize = 32;
/// A claim takes this fraction of what is left to each thread of a seat.
const CLAIMS_PER_SHARE: u64 = 4;

/// Each has a cache line to itself.
#[repr(align(128))]
pub struct Share {
    /// The first task that nobody has claimed.
    next: AtomicU64,
    end: u64,
}

/// Memory for the shares, of which a small pool writes only a few.
pub type Room = [MaybeUninit<Share>; MOST_SEATS];

pub const fn room() -> Room {
    [const { MaybeUninit::uninit() }; MOST_SEATS]
}

pub struct Shares<'a> {
    all: &'a [Share],
    claims_per_share: u64,
}

impl<'a> Shares<'a> {
    /// Neither number is 0.
    pub fn new(room: &'a mut Room, tasks: u64, threads: usize) -> Self {
        let seats = tasks.min(threads.min(MOST_SEATS) as u64);
        let start = |seat: u64| seat * (tasks / seats) + seat.min(tasks % seats);
        let room = &mut room[..seats as usize];
        for (seat, share) in (0..).zip(&mut *room) {
            share.write(Share {
                next: start(seat).into(),
                end: start(seat + 1),
            });
        }
        Shares {
            // SAFETY: The loop above wrote each of them.
            all: unsafe { room.assume_init_ref() },
            claims_per_share: CLAIMS_PER_SHARE * (threads as u64).div_ceil(seats),
        }
    }

    /// Claims tasks as they are asked for, until none is left.
    pub fn claims(&self, seat: usize) -> impl Iterator<Item = Range<u64>> {
        let (before, own) = self.all.split_at(seat % self.all.len());
        let claims = move |share| std::iter::from_fn(move || self.claim(share));
        own.iter().chain(before).flat_map(claims)
    }

    fn claim(&self, share: &Share) -> Option<Range<u64>> {
        let count = (share.left().checked_sub(1)? / self.claims_per_share).max(1);
        let first = share.next.fetch_add(count, Relaxed);
        (first < share.end).then(|| first..share.end.min(first + count))
    }

    /// How many tasks nobody has claimed, counted no further than is needed to reach `enough`.
    pub fn unclaimed(&self, enough: u64) -> u64 {
        let mut count = 0;
        for share in self.all.iter().rev() {
            count += share.left();
            if count >= enough {
                break;
            }
        }
        count
    }
}

impl Share {
    fn left(&self) -> u64 {
        self.end.saturating_sub(self.next.load(Relaxed))
    }
}

/// The seats that one crew's helpers hold. The leader's is 0.
#[derive(Default)]
pub struct Seats(AtomicU64);

impl Seats {
    /// Runs `work` in the first free seat from `preferred` on, or in that one if none is free.
    pub fn hold(&self, preferred: usize, threads: usize, work: impl FnOnce(usize)) {
        let count = threads.min(MOST_SEATS);
        let mut seats = (0..count).map(|step| (preferred + step) % count);
        let take =
            |&seat: &usize| seat != 0 && self.0.fetch_or(1 << seat, Relaxed) >> seat & 1 == 0;
        let own = seats.find(take);
        work(own.unwrap_or(preferred));
        if let Some(seat) = own {
            self.0.fetch_and(!(1 << seat), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_is_claimed_once_and_a_seat_begins_with_its_share() {
        for (tasks, threads) in [(1, 1), (1, 8), (7, 3), (1000, 4), (100, 70), (33, 32)] {
            let mut room = room();
            let shares = Shares::new(&mut room, tasks, threads);
            let mut claimers = Vec::from_iter((0..threads).map(|seat| shares.claims(seat)));
            let mut claimed = Vec::new();
            while shares.unclaimed(1) > 0 {
                claimed.extend(claimers.iter_mut().filter_map(Iterator::next));
            }
            if (tasks, threads) == (1000, 4) {
                assert_eq!([&claimed[1], &claimed[5]], [&(250..312), &(312..358)]);
            }
            let mut claimed = Vec::from_iter(claimed.into_iter().flatten());
            claimed.sort();
            assert_eq!(claimed, Vec::from_iter(0..tasks));
        }
    }

    #[test]
    fn helpers_take_different_seats_while_there_are_any() {
        let (seats, mut held) = (Seats::default(), [0; 4]);
        seats.hold(2, 3, |first| {
            seats.hold(2, 3, |second| {
                seats.hold(2, 3, |third| held = [first, second, third, 0])
            })
        });
        seats.hold(1, 3, |again| held[3] = again);
        assert_eq!(held, [2, 1, 2, 1]);
    }
}
