//! The CUDA stream on which a call's work goes.
//!
//! It is the current stream of the library of the first CUDA array. So the call is ordered as one of
//! that library's own operations is, and nothing waits. DLPack has the library of each other array
//! order its earlier work before that stream. It has no way to order later work after it, so if
//! another library has another stream, or we cannot ask for it, the call waits for its kernels.

use super::exception;
use crate::runtime::sync::{Mutex, lock};
use crate::{Device, Error};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;

/// DLPack's number for the default stream, which CUDA also calls null.
const DEFAULT_STREAM: usize = 1;
/// `CU_STREAM_PER_THREAD`. The default stream keeps in order with it, and takes its place.
const STREAM_PER_THREAD: usize = 2;
/// Each keeps a pool of device memory, so a program that makes many streams must not keep them all.
const MOST_QUEUES: usize = 8;

/// The most recently used comes last.
static QUEUES: Mutex<Vec<Arc<Queue>>> = Mutex::new(Vec::new());

pub struct Stream {
    queue: Arc<Queue>,
    /// Some array's library may go on with work on another stream.
    pub must_wait: bool,
}

struct Queue {
    index: usize,
    handle: usize,
    device: Device,
    /// Keeps the stream alive. It comes after the device, which uses the stream when it is dropped.
    _owner: Py<PyAny>,
}

impl Stream {
    /// Makes an array one of the call's, and gives the `stream` to pass to its `__dlpack__`.
    pub fn join(
        stream: &mut Option<Stream>,
        scripts: &Bound<PyModule>,
        name: &str,
        array: &Bound<PyAny>,
    ) -> PyResult<usize> {
        let found = scripts.call_method1("current_stream", (array,))?;
        let (index, known, owner): (usize, Option<usize>, Py<PyAny>) = found.extract()?;
        let handle = known.filter(|&handle| handle > STREAM_PER_THREAD);
        let handle = handle.unwrap_or(DEFAULT_STREAM);
        let stream = match stream {
            Some(stream) => stream,
            None => stream.insert(Stream {
                queue: Queue::find(index, handle, owner).map_err(exception)?,
                must_wait: false,
            }),
        };
        if stream.queue.index != index {
            return Err(PyValueError::new_err(format!(
                "`{name}` must be on cuda:{}, as the arrays before it are, but is on cuda:{index}",
                stream.queue.index
            )));
        }
        stream.must_wait |= known.is_none() || handle != stream.queue.handle;
        Ok(stream.queue.handle)
    }

    pub fn device(&self) -> &Device {
        &self.queue.device
    }
}

impl Queue {
    fn find(index: usize, handle: usize, owner: Py<PyAny>) -> Result<Arc<Queue>, Error> {
        let mut queues = lock(&QUEUES);
        let is_it = |queue: &Arc<Queue>| (queue.index, queue.handle) == (index, handle);
        let queue = match queues.iter().position(is_it) {
            Some(place) => queues.remove(place),
            None => Arc::new(Queue {
                index,
                handle,
                device: open(index, handle)?,
                _owner: owner,
            }),
        };
        queues.push(queue.clone());
        let oldest = (queues.len() > MOST_QUEUES).then(|| queues.remove(0));
        // Dropping an owner runs Python, which may let another thread in.
        drop(queues);
        drop(oldest);
        Ok(queue)
    }
}

#[cfg(feature = "cuda")]
fn open(index: usize, handle: usize) -> Result<Device, Error> {
    let context = Device::open(crate::DeviceApi::Cuda, index)?.raw_context();
    let stream = match handle {
        DEFAULT_STREAM => std::ptr::null_mut(),
        _ => std::ptr::with_exposed_provenance_mut(handle),
    };
    // SAFETY: The primary context is retained for good, and the queue holds the stream's owner.
    unsafe { Device::from_cuda(context, stream) }
}

#[cfg(not(feature = "cuda"))]
fn open(_: usize, _: usize) -> Result<Device, Error> {
    let message = "CUDA arrays need a module that is built with halide-rt's feature `cuda`";
    Err(Error::new(crate::ErrorKind::Unsupported, message))
}
