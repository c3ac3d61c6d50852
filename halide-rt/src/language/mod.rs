//! The words of the pipeline language.
//!
//! The body of a `#[pipeline]` or `#[helper]` is compiled by the build script, and never runs as
//! Rust. It is still checked as Rust, against the items here, so that an editor can complete it
//! and explain it. No program can make a value of these types.

mod any_stage;
#[doc(hidden)]
pub mod expansion;
#[doc(hidden)]
pub mod outside;
mod stage;

pub use any_stage::{AnyStage, Loop, Memory, Name, Tail, Target};
pub use stage::{In, InOut, Out, Ranges, Stage, Window};

use core::ops::RangeBounds;

/// Has no values, which is why no method here needs a body.
#[derive(Clone, Copy)]
enum Never {}

/// An integer of any type: a factor, a size, or the number of a dimension or an update.
pub trait Integer: Copy {}

macro_rules! integers {
    ($($integer:ty)*) => { $(impl Integer for $integer {})* };
}

integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

/// In a schedule, places on the CPU every stage that the block leaves unplaced.
///
/// [`AnyStage::estimate`] tells it the typical sizes.
pub fn auto() {}

/// In a schedule, places on the GPU every stage that the block leaves unplaced.
pub fn auto_gpu() {}

/// In a schedule, an input or stage that no variable in scope holds.
///
/// Those that share a name are counted from 0, inputs first and then in order of definition. A
/// returned closure that has no name is called `output`.
pub fn stage_named(name: &str, place: usize) -> AnyStage {
    let _ = (name, place);
    expansion::never_run()
}

/// Gives `value`, and tells the compiler that it lies in `range`, so that it can be an index with
/// no clamp.
///
/// # Safety
///
/// `value` must lie in `range` wherever it is evaluated. Otherwise the pipeline reads or writes
/// outside its buffers.
pub unsafe fn assume_in_range<T: Integer>(value: T, range: impl RangeBounds<T>) -> T {
    let _ = range;
    value
}

/// A stage that a function outside the pipeline computes, a whole box in each call.
///
/// `function` is an `#[extern_stage]`, or inside `unsafe` an `extern "C"` function. `arguments` is
/// a closure over the stage's coordinates that gives the function's arguments for one point:
/// scalars, and the [boxes](Stage::over) of other stages that the point needs. A call is given the
/// bounding box of all that its points need. Write the stage's type:
///
/// ```text
/// let sorted: Stage<u8, 2> = extern_stage(sort_rows, |x, y| input.over((input.range(0), y..=y)));
/// ```
pub fn extern_stage<T, const N: usize>(function: impl Sized, arguments: impl Sized) -> Stage<T, N> {
    let _ = (function, arguments);
    expansion::never_run()
}
