//! Runs an `#[extern_stage]` for compiled code, which calls it as it would a function of C.

use crate::runtime::Dimension;
use crate::{Element, ScalarType, View, ViewMut};
use alloc::string::{String, ToString};
use core::{array, ffi::c_void, fmt::Display};
use sealed::Sealed;

#[cfg(feature = "std")]
std::thread_local! {
    /// Compiled code reports a stage's failure at once, on the thread that called the stage.
    static FAILURE: core::cell::Cell<Option<String>> = const { core::cell::Cell::new(None) };
}

/// The code for compiled code. With no `std` a panic aborts, and an error's text is lost.
pub fn run(name: &str, stage: impl FnOnce() -> Result<(), String>) -> i32 {
    #[cfg(feature = "std")]
    let stage = || {
        let caught = std::panic::catch_unwind(core::panic::AssertUnwindSafe(stage));
        let outcome = caught.unwrap_or_else(|panic| {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let text = formatted.or(panic.downcast_ref::<&str>().copied());
            Err(std::format!(
                "it panicked: {}",
                text.unwrap_or("with no message")
            ))
        });
        outcome.map_err(|text| {
            FAILURE.try_with(|failure| failure.set(Some(std::format!("`{name}` failed: {text}"))))
        })
    };
    let _ = name;
    stage().is_err().into()
}

/// Why the stage that this thread last called failed, if that is one of Rust's.
pub(crate) fn take_failure() -> Option<String> {
    #[cfg(feature = "std")]
    return FAILURE.try_with(core::cell::Cell::take).ok()?;
    #[cfg(not(feature = "std"))]
    return None;
}

#[diagnostic::on_unimplemented(
    message = "an `#[extern_stage]` returns nothing, or `Result<(), E>` where `E` is `Display`"
)]
pub trait Outcome {
    fn into_result(self) -> Result<(), String>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl<E: Display> Outcome for Result<(), E> {
    fn into_result(self) -> Result<(), String> {
        self.map_err(|error| error.to_string())
    }
}

#[diagnostic::on_unimplemented(
    message = "an `#[extern_stage]` cannot be given a `{Self}`",
    note = "it takes `View`s, `bool`, `f32`, `f64` and integers of a fixed width"
)]
pub trait Input: Sealed {
    /// What compiled code passes.
    type Raw;
    /// `Self`, but borrowed only for `'call`, whatever lifetime the user wrote.
    type Lent<'call>;

    /// # Safety
    /// A buffer is valid, and nothing writes it while `raw` is borrowed.
    unsafe fn receive(raw: &Self::Raw) -> Result<Self::Lent<'_>, String>;
}

#[diagnostic::on_unimplemented(
    message = "the last parameter of an `#[extern_stage]` is the `ViewMut` that it fills, not a `{Self}`"
)]
pub trait Output: Sealed {
    /// As for [`Input::Lent`].
    type Lent<'call>;

    /// # Safety
    /// The buffer is valid, and nothing else uses it while `raw` is borrowed.
    unsafe fn receive(raw: &*const HalideBuffer) -> Result<Self::Lent<'_>, String>;
}

mod sealed {
    /// Another crate's `Input` could take an integer from compiled code for a reference.
    pub trait Sealed {}
}

impl<T: Element, const N: usize> Sealed for View<'_, T, N> {}
impl<T: Element, const N: usize> Sealed for ViewMut<'_, T, N> {}

macro_rules! scalar_inputs {
    ($($scalar:ty)*) => {$(
        impl Sealed for $scalar {}

        impl Input for $scalar {
            type Raw = $scalar;
            type Lent<'call> = $scalar;

            unsafe fn receive(raw: &$scalar) -> Result<$scalar, String> {
                Ok(*raw)
            }
        }
    )*};
}

scalar_inputs!(bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);

impl<T: Element, const N: usize> Input for View<'_, T, N> {
    type Raw = *const HalideBuffer;
    type Lent<'call> = View<'call, T, N>;

    unsafe fn receive(&raw: &Self::Raw) -> Result<View<'_, T, N>, String> {
        // SAFETY: The caller's promise, and `dims` checks the type.
        unsafe { Ok(View::from_raw((*raw).host.cast(), (*raw).dims::<T, N>()?)) }
    }
}

impl<T: Element, const N: usize> Output for ViewMut<'_, T, N> {
    type Lent<'call> = ViewMut<'call, T, N>;

    unsafe fn receive(&raw: &*const HalideBuffer) -> Result<ViewMut<'_, T, N>, String> {
        // SAFETY: The caller's promise, and `dims` checks the type. The memory may be unwritten, so
        // it is zeroed, which is a value of every element, before anything can read it.
        unsafe {
            let view = ViewMut::<T, N>::from_raw((*raw).host.cast(), (*raw).dims::<T, N>()?);
            match view.grid.as_dense() {
                Some(all) => all.cast::<T>().write_bytes(0, all.len()),
                None => view
                    .grid
                    .addresses()
                    .for_each(|element| element.write_bytes(0, 1)),
            }
            Ok(view)
        }
    }
}

/// The start of a `halide_buffer_t`.
#[repr(C)]
pub struct HalideBuffer {
    device: u64,
    device_interface: *const c_void,
    host: *mut c_void,
    flags: u64,
    code: u8,
    bits: u8,
    lanes: u16,
    dimensions: i32,
    /// A min, an extent, a stride and flags.
    dim: *const [i32; 4],
}

impl HalideBuffer {
    /// # Safety
    /// `dim` points at as many dimensions as it should.
    unsafe fn dims<T: Element, const N: usize>(&self) -> Result<[Dimension; N], String> {
        use ScalarType::*;
        let code = match T::SCALAR {
            I8 | I16 | I32 | I64 => 0,
            Bool | U8 | U16 | U32 | U64 => 1,
            F16 | F32 | F64 => 2,
            BF16 => 4,
        };
        let bits = if T::SCALAR == Bool {
            1
        } else {
            8 * size_of::<T::Scalar>()
        };
        if (self.code, self.bits.into(), self.dimensions as usize, 1)
            != (code, bits, N, T::COMPONENTS)
        {
            return Err("the build script found another type for a buffer than rustc does".into());
        }
        Ok(array::from_fn(|dim| {
            // SAFETY: The caller's promise.
            let [min, extent, stride, _] = unsafe { *self.dim.add(dim) }.map(i64::from);
            Dimension {
                min,
                extent,
                stride,
            }
        }))
    }
}
