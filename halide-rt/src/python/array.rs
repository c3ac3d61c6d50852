//! An array of any library, as an address, a shape and strides.

use super::class_name;
use super::parts::{SCALARS, dtype_name};
use super::scripts::Scripts;
use super::stream::Stream;
use crate::ScalarType;
use crate::buffer::DEVICE_ALIGNMENT;
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDeviceType};
use dlpark::python::{ImportedDlpack, from_dlpack};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use std::ops::Range;

/// An array whose memory stays where it is for as long as this lasts.
pub struct Array<'a, 'py> {
    /// The argument's, for messages.
    pub name: &'a str,
    pub object: Bound<'py, PyAny>,
    pub home: Home,
    /// `None` for a dtype that no pipeline has.
    pub scalar: Option<ScalarType>,
    /// In NumPy's order.
    pub axes: Vec<Axis>,
    /// That of the element whose indices are all 0.
    pub address: usize,
    pub is_writable: bool,
    pub is_byte_swapped: bool,
    /// Holds the memory of an array that came through DLPack.
    _export: Option<ImportedDlpack>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    NumPy,
    /// Host memory of another library's.
    Host,
    Cuda,
    /// It has a dtype and a shape, but no memory.
    Dask,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub length: usize,
    /// In bytes.
    pub stride: isize,
}

/// Makes the arrays of one call.
pub struct Arrays<'a, 'py> {
    pub scripts: &'a Bound<'py, PyModule>,
    /// That of the first CUDA array. All the call's work goes on it.
    pub stream: Option<Stream>,
}

impl<'a, 'py> Arrays<'a, 'py> {
    pub fn new(py: Python<'py>, scripts: &'a Scripts) -> Self {
        Arrays {
            scripts: scripts.arrays.bind(py),
            stream: None,
        }
    }

    /// If it `is_written`, an object is taken only if it lends its own memory.
    pub fn adopt(
        &mut self,
        name: &'a str,
        object: &Bound<'py, PyAny>,
        is_written: bool,
    ) -> PyResult<Array<'a, 'py>> {
        if let Ok(array) = object.cast() {
            return Ok(Array::of_numpy(name, array));
        }
        let adopted = self.scripts.call_method1("adopt", (object, is_written))?;
        let (kind, adopted): (String, Bound<PyAny>) = adopted.extract()?;
        match kind.as_str() {
            "numpy" => Ok(Array::of_numpy(name, adopted.cast()?)),
            "dask" => Array::of_dask(name, adopted),
            "host" => self.import(name, adopted, Home::Host),
            "cuda" => self.import(name, adopted, Home::Cuda),
            _ => Err(PyTypeError::new_err(format!(
                "`{name}` must be {} array on the host or on a CUDA device, but is of type {}",
                if is_written { "a writable" } else { "an" },
                class_name(object)
            ))),
        }
    }

    fn import(
        &mut self,
        name: &'a str,
        object: Bound<'py, PyAny>,
        home: Home,
    ) -> PyResult<Array<'a, 'py>> {
        let stream = match home {
            Home::Cuda => Some(Stream::join(&mut self.stream, self.scripts, name, &object)?),
            _ => None,
        };
        let capsule = self
            .scripts
            .call_method1("export", (name, &object, stream))?;
        let export = from_dlpack(capsule.as_borrowed(), None, None)?;
        let invalid = |error| PyBufferError::new_err(format!("`{name}`: {error}"));
        let tensor = export.validate().map_err(invalid)?;
        let devices = match home {
            Home::Cuda => [DLDeviceType::CUDA, DLDeviceType::CUDAMANAGED],
            _ => [DLDeviceType::CPU, DLDeviceType::CUDAHOST],
        };
        if !devices.contains(&tensor.device().device_type) {
            let text = format!("`{name}` gave memory of another device than it said");
            return Err(PyBufferError::new_err(text));
        }
        let bytes = tensor.dtype().element_size() as isize;
        let strides = tensor.strides_or_compact().map_err(invalid)?;
        let axes = tensor.shape().iter().zip(&*strides);
        let axes = axes.map(|(&length, &stride)| Axis {
            length: length as usize,
            stride: (stride as isize).wrapping_mul(bytes),
        });
        let flags = DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED;
        Ok(Array {
            name,
            object,
            home,
            scalar: scalar_of_dlpack(tensor.dtype()),
            axes: axes.collect(),
            address: tensor.data_ptr().expose_provenance() + tensor.byte_offset() as usize,
            is_writable: !export.flags().intersects(flags),
            is_byte_swapped: false,
            _export: Some(export),
        })
    }

    /// A dense array with no contents yet. It is of `like`'s library and device, or else NumPy's.
    pub fn empty(
        &mut self,
        name: &'a str,
        like: Option<&Array<'a, 'py>>,
        scalar: ScalarType,
        shape: &[usize],
    ) -> PyResult<Array<'a, 'py>> {
        match like.filter(|like| like.home != Home::NumPy) {
            None => Ok(Array::of_numpy(
                name,
                &numpy_empty(self.scripts.py(), scalar, shape)?,
            )),
            Some(like) => {
                let arguments = (&like.object, shape, dtype_name(scalar));
                self.adopt(name, &self.scripts.call_method1("empty", arguments)?, true)
            }
        }
    }
}

impl<'a, 'py> Array<'a, 'py> {
    pub fn of_numpy(name: &'a str, array: &Bound<'py, PyUntypedArray>) -> Self {
        // SAFETY: It is a live array of NumPy's, and this thread is attached.
        let fields = unsafe { &*_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
        let (address, flags) = (fields.data.expose_provenance(), fields.flags);
        let axes = array.shape().iter().zip(array.strides());
        let axes = Vec::from_iter(axes.map(|(&length, &stride)| Axis { length, stride }));
        let dtype = array.dtype();
        Array {
            name,
            object: array.clone().into_any(),
            home: Home::NumPy,
            scalar: scalar_of_numpy(&dtype),
            axes,
            address,
            is_writable: flags & NPY_ARRAY_WRITEABLE != 0,
            is_byte_swapped: dtype.is_native_byteorder() == Some(false),
            _export: None,
        }
    }

    fn of_dask(name: &'a str, object: Bound<'py, PyAny>) -> PyResult<Self> {
        let shape: Vec<usize> = object.getattr("shape")?.extract().map_err(|_| {
            PyValueError::new_err(format!(
                "`{name}` must have a known shape: call its `compute_chunk_sizes()`"
            ))
        })?;
        let axes = shape.into_iter().map(|length| Axis { length, stride: 0 });
        Ok(Array {
            name,
            home: Home::Dask,
            scalar: scalar_of_numpy(object.getattr("dtype")?.cast()?),
            object,
            axes: axes.collect(),
            address: 0,
            is_writable: false,
            is_byte_swapped: false,
            _export: None,
        })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.length).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.length == 0)
    }

    /// The size of a scalar, once the dtype has been checked.
    pub fn scalar_bytes(&self) -> usize {
        self.scalar.map_or(1, ScalarType::bytes)
    }

    /// The addresses from its lowest byte to its highest.
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return self.address..self.address;
        }
        let mut span = self.address..self.address + self.scalar_bytes();
        for axis in &self.axes {
            let reach = axis.stride.unsigned_abs().saturating_mul(axis.length - 1);
            match axis.stride < 0 {
                true => span.start = span.start.saturating_sub(reach),
                false => span.end = span.end.saturating_add(reach),
            }
        }
        span
    }

    /// The addresses that go to the host and back with it, if a stage there uses memory on a device.
    pub fn moved_span(&self) -> Range<usize> {
        let span = self.span();
        match self.home == Home::Cuda && !span.is_empty() {
            true => span.start - span.start % DEVICE_ALIGNMENT as usize..span.end,
            false => span,
        }
    }

    /// Whether its scalars are side by side, with the last axis innermost.
    pub fn is_dense(&self) -> bool {
        let mut bytes = self.scalar_bytes();
        self.axes.iter().rev().all(|axis| {
            let fits = axis.length < 2 || axis.stride == bytes as isize;
            bytes = bytes.saturating_mul(axis.length);
            fits
        })
    }

    /// Its dtype, for a message.
    pub fn dtype_text(&self) -> String {
        match (self.scalar, self.object.getattr("dtype")) {
            (Some(scalar), _) => dtype_name(scalar).to_owned(),
            (None, Ok(dtype)) => dtype.to_string(),
            (None, Err(_)) => "another".to_owned(),
        }
    }
}

pub fn numpy_empty<'py>(
    py: Python<'py>,
    scalar: ScalarType,
    shape: &[usize],
) -> PyResult<Bound<'py, PyUntypedArray>> {
    static DTYPES: [PyOnceLock<Py<PyArrayDescr>>; SCALARS.len()] =
        [const { PyOnceLock::new() }; SCALARS.len()];
    let dtype = DTYPES[scalar as usize].get_or_try_init(py, || {
        if scalar == ScalarType::BF16 {
            // NumPy has that dtype only from this package.
            py.import("ml_dtypes")?;
        }
        PyArrayDescr::new(py, dtype_name(scalar)).map(Bound::unbind)
    })?;
    let dtype = dtype.bind(py).clone().into_dtype_ptr();
    let lengths = shape.as_ptr().cast_mut().cast();
    // SAFETY: NumPy only reads the lengths, and refuses any that is negative as an `isize`. It takes
    // over the reference to the dtype, and gives a new one to an array, or null with an exception.
    unsafe {
        let array = PY_ARRAY_API.PyArray_Empty(py, shape.len() as i32, lengths, dtype, 0);
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

pub fn scalar_of_numpy(dtype: &Bound<PyArrayDescr>) -> Option<ScalarType> {
    let code = match dtype.kind() {
        b'b' => DLDataTypeCode::BOOL,
        b'i' => DLDataTypeCode::INT,
        b'u' => DLDataTypeCode::UINT,
        b'f' => DLDataTypeCode::FLOAT,
        _ if dtype.to_string() == dtype_name(ScalarType::BF16) => DLDataTypeCode::BFLOAT,
        _ => return None,
    };
    let bits = u8::try_from(8 * dtype.itemsize()).ok()?;
    scalar_of_dlpack(DLDataType::scalar(code, bits))
}

fn scalar_of_dlpack(dtype: DLDataType) -> Option<ScalarType> {
    let scalar = match (dtype.code, dtype.bits) {
        (DLDataTypeCode::BOOL, 8) => ScalarType::Bool,
        (DLDataTypeCode::INT, 8) => ScalarType::I8,
        (DLDataTypeCode::INT, 16) => ScalarType::I16,
        (DLDataTypeCode::INT, 32) => ScalarType::I32,
        (DLDataTypeCode::INT, 64) => ScalarType::I64,
        (DLDataTypeCode::UINT, 8) => ScalarType::U8,
        (DLDataTypeCode::UINT, 16) => ScalarType::U16,
        (DLDataTypeCode::UINT, 32) => ScalarType::U32,
        (DLDataTypeCode::UINT, 64) => ScalarType::U64,
        (DLDataTypeCode::FLOAT, 16) => ScalarType::F16,
        (DLDataTypeCode::BFLOAT, 16) => ScalarType::BF16,
        (DLDataTypeCode::FLOAT, 32) => ScalarType::F32,
        (DLDataTypeCode::FLOAT, 64) => ScalarType::F64,
        _ => return None,
    };
    (dtype.lanes == 1).then_some(scalar)
}
