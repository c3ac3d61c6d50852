//! NVIDIA's own copy and matrix product, which owe nothing to the compiler under test.

use crate::timing::repeat;
use anyhow::{Context, Result, ensure};
use libloading::Library;
use std::ffi::c_void;
use std::ptr;

/// Makes a number of calls, and waits for them.
pub type Batch<'a> = Box<dyn FnMut(u32) -> Result<()> + 'a>;

/// Calls a C function that takes these types and returns 0 for success.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $ty:ty),*)) => {{
        let name = stringify!($name);
        let status = $library.get::<unsafe extern "C" fn($($ty),*) -> i32>(name.as_bytes())?($($argument),*);
        ensure!(status == 0, "{name} failed with code {status}");
    }};
}

/// The driver, with a device's primary context current on this thread.
pub struct Cuda {
    driver: Library,
}

impl Cuda {
    pub fn load(ordinal: usize) -> Result<Cuda> {
        let driver = open(&["libcuda.so.1"]).context("cannot load NVIDIA's driver")?;
        let (mut device, mut context) = (0, ptr::null_mut());
        // SAFETY: These are the signatures in cuda.h.
        unsafe {
            call!(driver, cuInit(0 => u32));
            call!(driver, cuDeviceGet(&mut device => *mut i32, ordinal as i32 => i32));
            call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut *mut c_void, device => i32));
            call!(driver, cuCtxSetCurrent(context => *mut c_void));
        }
        Ok(Cuda { driver })
    }

    /// Copies that read half of `bytes` and write the other half.
    pub fn copy(&self, bytes: usize) -> Result<Batch<'_>> {
        let (from, to) = (self.floats(bytes / 8)?, self.floats(bytes / 8)?);
        Ok(Box::new(move |calls| {
            repeat(calls, || {
                // SAFETY: This is the signature in cuda.h, and both arrays are that long.
                unsafe {
                    call!(self.driver, cuMemcpyDtoDAsync_v2(
                        to.address() => u64, from.address() => u64, bytes / 8 * 4 => usize,
                        ptr::null_mut() => *mut c_void
                    ));
                }
                Ok(())
            })?;
            self.sync()
        }))
    }

    /// Products of row-major matrices in cuBLAS's default mode, which keeps all of an `f32`.
    pub fn product(&self, [rows, columns, depth]: [usize; 3]) -> Result<Batch<'_>> {
        let blas = open(&["libcublas.so", "libcublas.so.13", "libcublas.so.12"])
            .context("cannot load cuBLAS; put its folder in LD_LIBRARY_PATH")?;
        let mut handle = ptr::null_mut();
        // SAFETY: This is the signature in cublas_api.h.
        unsafe { call!(blas, cublasCreate_v2(&mut handle => *mut *mut c_void)) };
        let (a, b) = (self.floats(rows * depth)?, self.floats(depth * columns)?);
        let c = self.floats(rows * columns)?;
        let [m, n, k] = [columns, rows, depth].map(|it| it as i32);
        // The handle lasts as long as the process, and so must its library.
        let blas: &Library = Box::leak(Box::new(blas));
        Ok(Box::new(move |calls| {
            repeat(calls, || {
                // SAFETY: This is the signature in cublas_api.h, and the arrays have these shapes.
                unsafe {
                    call!(blas, cublasSgemm_v2(
                        handle => *mut c_void, 0 => i32, 0 => i32, m => i32, n => i32, k => i32,
                        &1.0 => *const f32, b.address() => u64, m => i32, a.address() => u64, k => i32,
                        &0.0 => *const f32, c.address() => u64, m => i32
                    ));
                }
                Ok(())
            })?;
            self.sync()
        }))
    }

    /// Random values, because a card runs faster on zeros.
    fn floats(&self, count: usize) -> Result<Floats<'_>> {
        let mut random = fastrand::Rng::with_seed(0);
        let values: Vec<f32> = (0..count).map(|_| 2.0 * random.f32() - 1.0).collect();
        let (mut address, bytes) = (0, size_of_val(&values[..]));
        // SAFETY: These are the signatures in cuda.h, and both arrays are that long.
        unsafe {
            call!(self.driver, cuMemAlloc_v2(&mut address => *mut u64, bytes => usize));
            let floats = Floats(self, address);
            call!(self.driver, cuMemcpyHtoD_v2(address => u64, values.as_ptr() => *const f32, bytes => usize));
            Ok(floats)
        }
    }

    fn sync(&self) -> Result<()> {
        // SAFETY: This is the signature in cuda.h.
        unsafe { call!(self.driver, cuCtxSynchronize()) };
        Ok(())
    }
}

/// The first of these libraries that is installed.
fn open(names: &[&str]) -> Option<Library> {
    // SAFETY: NVIDIA's libraries may be loaded at any time.
    let open = |name| unsafe { Library::new(name) }.ok();
    names.iter().find_map(open)
}

/// An array on the device.
struct Floats<'a>(&'a Cuda, u64);

impl Floats<'_> {
    fn address(&self) -> u64 {
        self.1
    }

    fn free(&self) -> Result<()> {
        // SAFETY: This is the signature in cuda.h, and only `drop` comes here.
        unsafe { call!(self.0.driver, cuMemFree_v2(self.1 => u64)) };
        Ok(())
    }
}

impl Drop for Floats<'_> {
    fn drop(&mut self) {
        _ = self.free();
    }
}
