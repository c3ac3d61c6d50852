//! Image and array pipelines, compiled to vectorised and parallel code by `cargo build`.
//!
//! This crate is what a program links: the buffers that pipelines read and write, their
//! [`Error`], and the threads and memory that they run on. The compiler runs in the build script
//! and is no part of the binary.
//!
//! ```
//! use halide_rt::prelude::*;
//!
//! let mut image = Buffer::from_fn([4, 3], |[x, y]| x + 10 * y);
//! image[[1, 2]] += 100;
//! let mirrored = image.view().crop(1, 1..3).flip(0);
//! assert_eq!(mirrored[[2, 2]], 121);
//! ```
//!
//! # Environment
//!
//! These are read once, at the first call of a pipeline. A value that makes no sense turns every
//! call into an [`Error`] that says so.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `HALIDE_THREADS` | The most threads that one call uses. The default is the size of the caller's rayon pool. |
//! | `HALIDE_CPU` | The highest CPU level to use: `baseline`, `v3` or `v4`. The default is the processor's. |
//!
//! # GPUs
//!
//! The features `cuda`, `opencl` and `sim` each build in one kind of [`Device`]. A GPU schedule runs
//! on the first that is there, or on the one that `HALIDE_DEVICE` names, such as `opencl` or
//! `cuda:1`. Without one it gives an [`Error`]. CPU schedules never load a driver.
//!
//! # Other crates' data
//!
//! With the features `image`, `imgref` and `ndarray`, their grids are [`Viewable`], and so can be
//! arguments with no copy. `bytemuck` adds `View::from_pixels`, for pixels of any plain type.
//!
//! # Python
//!
//! With the feature `python`, [`python_module!`] makes a crate's pipelines functions of NumPy,
//! PyTorch, CuPy and Dask arrays.
//!
//! # Without `std`
//!
//! With `default-features = false` the crate needs only `alloc`. Parallel loops then run on the
//! calling thread unless [`set_executor`] says otherwise, scratch memory is not kept between calls,
//! the environment is not read, and the CPU level is the one that the program is compiled for.
#![warn(missing_docs)]
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

mod buffer;
mod device;
mod element;
mod error;
#[cfg(not(feature = "std"))]
mod float;
mod kernel;
pub mod language;
mod metadata;
pub mod numeric;
#[cfg(feature = "std")]
mod profile;
#[cfg(feature = "python")]
#[doc(hidden)]
pub mod python;
#[doc(hidden)]
pub mod runtime;
#[cfg(feature = "sim")]
pub mod sim;

pub use buffer::{Buffer, Coordinates, Region, View, ViewMut, Viewable, ViewableMut};
pub use device::{Device, DeviceApi, DeviceInfo};
pub use element::{Element, ScalarType};
pub use error::{Error, ErrorKind};
#[cfg(not(feature = "std"))]
pub use float::FloatMethods;
pub use half::{bf16, f16};
#[allow(unused_imports)]
pub use halide_macros::*;
pub use kernel::{KernelContext, KernelMetadata, KernelSlot};
pub use language::{AnyStage, In, InOut, Loop, Memory, Out, Stage, Tail};
pub use language::{assume_in_range, auto, auto_gpu, extern_stage, stage_named};
pub use metadata::{ArgumentKind, ArgumentMetadata, Metadata, ResultKind, ScalarValue};
#[cfg(feature = "std")]
pub use profile::{PipelineProfile, Profile, StageProfile};
pub use runtime::{Executor, clear_caches, set_allocator, set_executor};

/// Everything that defining and calling a pipeline needs.
pub mod prelude {
    #[cfg(not(feature = "std"))]
    pub use crate::FloatMethods;
    pub use crate::language::extern_stage;
    pub use crate::{AnyStage, In, InOut, KernelContext, Loop, Memory, Out, Stage, Tail};
    pub use crate::{Buffer, Element, Region, View, ViewMut, Viewable, ViewableMut, bf16, f16};
    pub use crate::{assume_in_range, auto, auto_gpu, numeric::*, stage_named};
    #[allow(unused_imports)]
    pub use halide_macros::*;
}
