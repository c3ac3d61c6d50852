//! The shapes of a call's outputs.

use super::array::Array;
use super::instance::Slot;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

/// What `shape=` says of each of so many outputs: one shape for them all, or one or `None` for each.
pub fn requested(shape: Option<&Bound<PyAny>>, outputs: usize) -> PyResult<Vec<Option<Vec<i64>>>> {
    let Some(shape) = shape else {
        return Ok(Vec::new());
    };
    let each = match shape.extract::<i64>() {
        Ok(length) => Ok(vec![Some(vec![length]); outputs]),
        Err(_) => match shape.extract::<Vec<i64>>() {
            Ok(lengths) => Ok(vec![Some(lengths); outputs]),
            Err(_) => shape.extract::<Vec<Option<Vec<i64>>>>(),
        },
    };
    match each {
        Ok(each) if each.len() == outputs && outputs > 0 => Ok(each),
        _ => Err(PyTypeError::new_err(match outputs {
            0 => "`shape` must be None, as there is no output".to_owned(),
            1 => format!("`shape` must be a tuple of ints, but is {shape:?}"),
            _ => format!("`shape` must be a tuple of ints, or {outputs} of them, but is {shape:?}"),
        })),
    }
}

/// What `out=` says of each of so many outputs: an array, or a tuple with one or `None` for each.
pub fn given<'py>(
    out: Option<&Bound<'py, PyAny>>,
    outputs: usize,
) -> PyResult<Vec<Option<Bound<'py, PyAny>>>> {
    let Some(out) = out else {
        return Ok(Vec::new());
    };
    let each: Vec<_> = match out.is_instance_of::<PyTuple>() || out.is_instance_of::<PyList>() {
        true => out.extract()?,
        false => vec![Some(out.clone())],
    };
    if each.len() == outputs {
        return Ok(each);
    }
    Err(PyTypeError::new_err(match outputs {
        0 => "`out` must be None, as there is no output".to_owned(),
        1 => "`out` must be one array".to_owned(),
        _ => format!("`out` must be a tuple of {outputs} arrays"),
    }))
}

/// The whole shape of an output. With no request it has the lengths of the `first` input.
pub fn of_output(
    slot: Slot,
    request: Option<&Vec<i64>>,
    first: Option<(Slot, &Array)>,
) -> PyResult<Vec<usize>> {
    let rank = slot.rank();
    // A grey image with no axis for its one channel gives another such.
    let lacks_channel = |(slot, array): (Slot, &Array)| {
        slot.channels() == Some(1) && array.axes.len() == slot.rank()
    };
    let mut channels = slot.channels();
    let mut shape = Vec::with_capacity(rank + 1);
    match (request, first) {
        (Some(request), _) => {
            let rest = request.get(rank..);
            if !rest.is_some_and(|rest| {
                rest.is_empty() || channels.is_some_and(|it| rest == [it as i64])
            }) {
                return Err(PyValueError::new_err(format!(
                    "`shape` must be {}, but is {}",
                    slot.shape_pattern(),
                    shape_text(request)
                )));
            }
            if !request.iter().all(|it| (0..=i32::MAX.into()).contains(it)) {
                return Err(PyValueError::new_err(format!(
                    "`shape` must have lengths from 0 to {}, but is {}",
                    i32::MAX,
                    shape_text(request)
                )));
            }
            shape.extend(request.iter().map(|&length| length as usize));
        }
        (None, _) if rank == 0 => {}
        (None, Some((first, array))) if first.rank() == rank => {
            shape.extend(array.axes[..rank].iter().map(|axis| axis.length));
        }
        (None, _) => {
            return Err(PyTypeError::new_err(format!(
                "pass `shape` or `out`: an output has the shape {}, which no first input gives",
                slot.shape_pattern()
            )));
        }
    }
    if shape.len() > rank || channels == Some(1) && first.is_some_and(lacks_channel) {
        channels = None;
    }
    shape.extend(channels);
    Ok(shape)
}

/// As Python writes a tuple.
pub fn shape_text(lengths: impl IntoIterator<Item = impl ToString>) -> String {
    let lengths = Vec::from_iter(lengths.into_iter().map(|length| length.to_string()));
    let comma = if lengths.len() == 1 { "," } else { "" };
    format!("({}{comma})", lengths.join(", "))
}
