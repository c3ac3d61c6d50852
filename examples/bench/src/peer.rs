//! Calling the peer's library, under the conditions of its README.

use crate::arguments::{Argument, Arguments, Array, Declaration};
use anyhow::{Context, Result, ensure};
use halide_rt::{ScalarType, runtime};
use libloading::Library;
use serde::Deserialize;
use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, ptr};

pub struct Peer {
    manifest: Manifest,
    library: &'static Library,
    /// Only a build for the CPU has it.
    any_size: Option<&'static Library>,
}

#[derive(Deserialize)]
struct Manifest {
    device: String,
    parallelism: usize,
    alignment: usize,
    workloads: BTreeMap<String, Description>,
}

#[derive(Deserialize)]
pub struct Description {
    pub arguments: Vec<Declaration>,
    pub tolerance: f64,
    variants: BTreeMap<String, Variant>,
}

#[derive(Deserialize)]
struct Variant {
    symbol: String,
    compile_seconds: f64,
}

impl Peer {
    pub fn load(directory: &Path) -> Result<Peer> {
        let path = directory.join("manifest.json");
        let manifest: Manifest = (fs::read(&path).map_err(anyhow::Error::from))
            .and_then(|text| Ok(serde_json::from_slice(&text)?))
            .with_context(|| format!("cannot read {path:?}"))?;
        let (ours, theirs) = (runtime::thread_count(), manifest.parallelism);
        let is_host = manifest.device == "host";
        ensure!(
            ours == theirs || !is_host,
            "the peer is built for {theirs} threads, not {ours}; pass --threads {theirs}"
        );
        ensure!(
            manifest.alignment <= runtime::ALIGNMENT,
            "the peer wants more alignment than a Buffer has"
        );
        keep_freed_memory_mapped();
        let any_size = is_host.then(|| open(&directory.join("libhalide_any_size.so"), ours));
        Ok(Peer {
            manifest,
            library: open(&directory.join("libhalide_peer.so"), ours)?,
            any_size: any_size.transpose()?,
        })
    }

    /// `host` or `cuda`.
    pub fn device(&self) -> &str {
        &self.manifest.device
    }

    pub fn description(&self, name: &str) -> Result<&Description> {
        let description = self.manifest.workloads.get(name);
        description.with_context(|| format!("the peer has no workload {name}"))
    }

    fn variant(&self, name: &str) -> Result<&Variant> {
        let variant = self.description(name)?.variants.get("hand");
        variant.with_context(|| format!("the peer failed to compile {name}"))
    }

    pub fn compile_seconds(&self, name: &str) -> Result<f64> {
        Ok(self.variant(name)?.compile_seconds)
    }

    /// The hand schedule of a workload, ready to run on `arguments`.
    pub fn bind(&self, name: &str, arguments: &mut Arguments) -> Result<Call> {
        Call::new(self.library, &self.variant(name)?.symbol, arguments)
    }

    /// What each of Halide's autoschedulers made of a workload, with its name.
    pub fn bind_automatic(
        &self,
        name: &str,
        arguments: &mut Arguments,
    ) -> Result<Vec<(&str, Call)>> {
        let variants = self
            .description(name)?
            .variants
            .iter()
            .filter(|(name, _)| *name != "hand");
        variants
            .map(|(name, variant)| {
                Ok((
                    &name[..],
                    Call::new(self.library, &variant.symbol, arguments)?,
                ))
            })
            .collect()
    }

    /// The serial blur that accepts any size.
    pub fn bind_any_blur(&self, arguments: &mut Arguments) -> Result<Call> {
        let library = self.any_size.context("this peer is not for the CPU")?;
        Call::new(library, "any_blur_argv", arguments)
    }

    /// The most heap memory that the peer holds at once during `body`.
    pub fn peak_scratch(&self, body: impl FnOnce() -> Result<()>) -> Result<usize> {
        type Malloc = unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void;
        type Free = unsafe extern "C" fn(*mut c_void, *mut c_void);
        // SAFETY: These are the signatures in HalideRuntime.h, and no call is running.
        unsafe {
            let set_malloc: Setter<Malloc> = *self.library.get(b"halide_set_custom_malloc")?;
            let set_free: Setter<Free> = *self.library.get(b"halide_set_custom_free")?;
            let (malloc, free) = (set_malloc(counted_malloc), set_free(counted_free));
            let result = body();
            set_malloc(malloc);
            set_free(free);
            result.map(|()| PEAK_BYTES.swap(0, Relaxed))
        }
    }
}

/// Sets something in Halide's runtime, and returns what it was.
type Setter<T> = unsafe extern "C" fn(T) -> T;

/// The library is never closed, because its threads run until the process ends.
fn open(path: &Path, threads: usize) -> Result<&'static Library> {
    type Handler = unsafe extern "C" fn(*mut c_void, *const c_char);
    unsafe extern "C" fn print_error(_: *mut c_void, message: *const c_char) {
        // SAFETY: Halide passes a C string.
        eprintln!("{}", unsafe { CStr::from_ptr(message) }.to_string_lossy());
    }

    // SAFETY: It is the peer's library, and these are the signatures in HalideRuntime.h.
    unsafe {
        let library = Library::new(std::path::absolute(path)?)?;
        library.get::<Setter<Handler>>(b"halide_set_error_handler")?(print_error);
        library.get::<Setter<i32>>(b"halide_set_num_threads")?(threads as i32);
        Ok(Box::leak(Box::new(library)))
    }
}

/// Otherwise each of the peer's calls would fault its scratch memory in again.
fn keep_freed_memory_mapped() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: Both are documented settings of glibc's allocator.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_MAX, 0);
    }
}

/// A function of the peer, with the addresses of its arguments.
pub struct Call {
    function: unsafe extern "C" fn(*const *const c_void) -> i32,
    argv: Vec<*const c_void>,
    arguments: Vec<CArgument>,
    library: &'static Library,
}

enum CArgument {
    Scalar(f32),
    /// The peer writes to it, to say where its contents are.
    Buffer(UnsafeCell<HalideBuffer>),
}

impl Call {
    fn new(library: &'static Library, symbol: &str, arguments: &mut Arguments) -> Result<Call> {
        let inputs = arguments.inputs.iter_mut().map(|input| match input {
            Argument::Scalar(value) => CArgument::Scalar(*value),
            Argument::Array(array) => CArgument::Buffer(HalideBuffer::new(array).into()),
        });
        let output = CArgument::Buffer(HalideBuffer::new(&mut arguments.output).into());
        let arguments: Vec<_> = inputs.chain([output]).collect();
        let argv = arguments.iter().map(|argument| match argument {
            CArgument::Scalar(value) => runtime::argument(value),
            CArgument::Buffer(buffer) => buffer.get().cast_const().cast(),
        });
        Ok(Call {
            // SAFETY: The peer's README gives this signature.
            function: unsafe { *library.get(symbol.as_bytes())? },
            argv: argv.collect(),
            arguments,
            library,
        })
    }

    /// # Safety
    /// The arrays that this was bound to are alive, and nothing else is using them.
    pub unsafe fn run(&self) -> Result<()> {
        // SAFETY: The caller's promise. Halide checks the types and the shapes.
        let status = unsafe { (self.function)(self.argv.as_ptr()) };
        ensure!(status == 0, "the peer failed with code {status}");
        Ok(())
    }

    /// Waits for the calls that are queued on the device.
    pub fn sync(&self) -> Result<()> {
        self.with_buffers("halide_device_sync", self.arguments.len() - 1)
    }

    /// Brings the output back from the device.
    ///
    /// # Safety
    /// As for [`Call::run`].
    pub unsafe fn copy_to_host(&self) -> Result<()> {
        self.with_buffers("halide_copy_to_host", self.arguments.len() - 1)
    }

    /// Calls a function of Halide's runtime on each buffer from `first` that is on the device.
    fn with_buffers(&self, name: &str, first: usize) -> Result<()> {
        type Function = unsafe extern "C" fn(*mut c_void, *mut HalideBuffer) -> i32;
        for argument in &self.arguments[first..] {
            // SAFETY: This is the signature in HalideRuntime.h, and the peer is not running.
            let status = unsafe {
                match argument {
                    CArgument::Buffer(buffer) if (*buffer.get()).device != 0 => {
                        self.library.get::<Function>(name.as_bytes())?(
                            ptr::null_mut(),
                            buffer.get(),
                        )
                    }
                    _ => 0,
                }
            };
            ensure!(status == 0, "{name} failed with code {status}");
        }
        Ok(())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        _ = self.with_buffers("halide_device_free", 0);
    }
}

/// `halide_buffer_t`, followed by the dimensions that it points at.
#[repr(C)]
struct HalideBuffer {
    device: u64,
    device_interface: *const c_void,
    host: *mut u8,
    flags: u64,
    type_code: u8,
    type_bits: u8,
    type_lanes: u16,
    dimensions: i32,
    dim: *const [i32; 4],
    padding: *const c_void,
    dims: Vec<[i32; 4]>,
}

impl HalideBuffer {
    fn new(array: &mut Array) -> HalideBuffer {
        let (mut dims, mut stride) = (Vec::new(), 1);
        for (&min, &extent) in array.mins.iter().zip(&array.extents) {
            dims.push([min, extent as i32, stride, 0]);
            stride *= extent as i32;
        }
        let (unsigned, float, host_is_newer) = (1, 2, 1);
        let is_float = array.scalar == ScalarType::F32;
        HalideBuffer {
            device: 0,
            device_interface: ptr::null(),
            flags: host_is_newer,
            type_code: if is_float { float } else { unsigned },
            type_bits: 8 * array.scalar.bytes() as u8,
            type_lanes: 1,
            host: array.bytes.as_mut_slice().as_mut_ptr(),
            dimensions: dims.len() as i32,
            dim: dims.as_ptr(),
            padding: ptr::null(),
            dims,
        }
    }
}

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);
/// Holds a block's size before it, and gives Halide room to read past its end.
const MARGIN: usize = 128;

unsafe extern "C" fn counted_malloc(_: *mut c_void, bytes: usize) -> *mut c_void {
    PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    // SAFETY: The block has room for its size at its start.
    unsafe {
        let block = libc::aligned_alloc(MARGIN, bytes.next_multiple_of(MARGIN) + 2 * MARGIN);
        if block.is_null() {
            return block;
        }
        block.cast::<usize>().write(bytes);
        block.byte_add(MARGIN)
    }
}

unsafe extern "C" fn counted_free(_: *mut c_void, memory: *mut c_void) {
    // SAFETY: The memory came from `counted_malloc`.
    unsafe {
        let block = memory.byte_sub(MARGIN);
        LIVE_BYTES.fetch_sub(block.cast::<usize>().read(), Relaxed);
        libc::free(block);
    }
}
