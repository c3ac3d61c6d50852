//! A call that compiled code has offered to the runtime, to be made again with other buffers.

use crate::runtime::abi::{
    Argument, Buffer, Dimension, MOST_DIMENSIONS, MOST_OFFERED_ARGUMENTS, Runtime, Subject,
    argument, slice_or_empty,
};
use crate::runtime::call::Call;
use crate::runtime::launch::ABSENT;
use core::ffi::c_void;
use core::ptr;

/// How far the runtime has rearranged a call. It only goes forwards, so the calls within calls end.
#[derive(Clone, Copy)]
pub enum Phase {
    AsGiven,
    Reoriented,
    Divided,
    /// Into so many pieces that each has a thread to itself.
    DividedAmongThreads,
}

pub struct Offer<'a> {
    runtime: *const Runtime,
    arguments: &'a [Argument],
    /// One for each argument.
    subjects: &'a [Subject],
}

// SAFETY: Threads only read the descriptions, and share the `Call` through its locks and atomics.
unsafe impl Sync for Offer<'_> {}

/// A copy of a buffer's description, which can be changed.
pub struct Grid {
    pub subject: Subject,
    host: *mut c_void,
    pub dims: [Dimension; MOST_DIMENSIONS],
    /// The image that the pipeline sees, which `dims` must stay inside.
    pub whole: [Dimension; MOST_DIMENSIONS],
}

impl Grid {
    /// Starts the buffer so many points further along a dimension.
    pub fn advance(&mut self, dim: usize, points: i64) {
        let bytes = points * self.dims[dim].stride * i64::from(self.subject.scalar_bytes);
        self.host = self.host.wrapping_byte_offset(bytes as isize);
        self.dims[dim].min += points;
    }
}

impl<'a> Offer<'a> {
    /// # Safety
    /// These are what a running function passed, and it has not returned during `'a`.
    pub unsafe fn new(
        runtime: *const Runtime,
        arguments: *const Argument,
        subjects: *const Subject,
        count: usize,
    ) -> Self {
        // SAFETY: The function passes `count` of each.
        unsafe {
            Offer {
                runtime,
                arguments: slice_or_empty(arguments, count),
                subjects: slice_or_empty(subjects, count),
            }
        }
    }

    pub fn call(&self) -> &Call<'a> {
        // SAFETY: The table is that of a call which is still running.
        unsafe { Call::of(self.runtime) }
    }

    /// Each subject and its dimensions.
    pub fn buffers(&self) -> impl Iterator<Item = (Subject, &'a [Dimension])> {
        (0..self.subjects.len()).filter_map(|place| {
            let (_, dims) = self.buffer(place)?;
            Some((self.subjects[place], dims))
        })
    }

    /// The dimensions of the first output.
    pub fn leader(&self) -> &'a [Dimension] {
        let first = self.buffers().find(|(subject, _)| subject.is_written != 0);
        first.map_or(&[], |(_, dims)| dims)
    }

    fn buffer(&self, place: usize) -> Option<(&'a Buffer, &'a [Dimension])> {
        let subject = self.subjects[place];
        // SAFETY: A subject with a size is a buffer argument of that rank.
        (subject.scalar_bytes != 0).then(|| unsafe {
            let buffer = &*self.arguments[place].cast::<Buffer>();
            (buffer, slice_or_empty(buffer.dims, subject.rank.into()))
        })
    }

    /// Calls the function again, with each subject as `change` leaves it.
    ///
    /// # Safety
    /// Each changed buffer has only points of the original, and no other running call writes them.
    pub unsafe fn call_again(&self, change: &dyn Fn(&mut Grid)) -> i32 {
        let mut arguments = [ptr::null(); MOST_OFFERED_ARGUMENTS];
        arguments[..self.arguments.len()].copy_from_slice(self.arguments);
        // SAFETY: The caller's promise.
        unsafe { self.change_and_call(0, &mut arguments, change) }
    }

    /// Each level of the recursion holds one changed buffer, so a call needs no heap.
    unsafe fn change_and_call(
        &self,
        first: usize,
        arguments: &mut [Argument],
        change: &dyn Fn(&mut Grid),
    ) -> i32 {
        let mut rest = first..self.subjects.len();
        let Some((place, (original, given))) = rest.find_map(|at| Some((at, self.buffer(at)?)))
        else {
            // SAFETY: The function is running already, and these arguments have the types of its own.
            return unsafe { (self.call().entry)(self.runtime, arguments.as_ptr()) };
        };
        let mut grid = Grid {
            subject: self.subjects[place],
            host: original.host,
            dims: [ABSENT; MOST_DIMENSIONS],
            whole: [ABSENT; MOST_DIMENSIONS],
        };
        // SAFETY: A buffer's whole has as many dimensions as the buffer.
        let whole = unsafe { slice_or_empty(original.whole, given.len()) };
        grid.whole[..given.len()].copy_from_slice(whole);
        grid.dims[..given.len()].copy_from_slice(given);
        change(&mut grid);
        let buffer = Buffer {
            host: grid.host,
            dims: grid.dims.as_ptr(),
            whole: grid.whole.as_ptr(),
            ..*original
        };
        arguments[place] = argument(&buffer);
        // SAFETY: The caller's promise, and `buffer` outlives the call.
        unsafe { self.change_and_call(place + 1, arguments, change) }
    }
}
