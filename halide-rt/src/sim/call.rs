//! The simulator's part in a call: it runs a CPU schedule whole, or notes a GPU schedule's arguments.

use super::Session;
use crate::runtime::sync::{Mutex, lock};
use crate::runtime::{Argument, RawList, abi, slice_or_empty};
use crate::{Error, ErrorKind};
use halide_interpret::{Arg, Array, Axis, Interpreter, Program, Stop, Value, Watchers};
use halide_ir::payload::HEADER_BYTES;
use halide_ir::{ErrorCode, Function, Map, Parameter, Scalar, Var};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::{ptr, slice};

thread_local! {
    /// The GPU schedule that this thread last called, and the values of its parameters.
    static LATEST: RefCell<Option<(&'static Program, Map<Var, Value>)>> = const { RefCell::new(None) };
}

/// The program that some code for the simulator holds. Each is decoded once, and found by its
/// header.
pub(crate) fn program(code: &[u8]) -> Result<&'static Program, Error> {
    static PROGRAMS: Mutex<BTreeMap<Vec<u8>, &'static Program>> = Mutex::new(BTreeMap::new());
    let (mut programs, key) = (lock(&PROGRAMS), &code[..HEADER_BYTES.min(code.len())]);
    if !programs.contains_key(key) {
        let program =
            Program::decode(code).map_err(|why| Error::new(ErrorKind::Unsupported, why))?;
        programs.insert(key.to_vec(), Box::leak(Box::new(program)));
    }
    Ok(programs[key])
}

/// The arguments of the call that a launch is part of. A task on another thread has none.
pub(crate) fn arguments_of(program: &Program) -> Map<Var, Value> {
    let latest = LATEST
        .try_with(|latest| latest.borrow().clone())
        .ok()
        .flatten();
    let own = latest.filter(|(called, _)| ptr::eq(*called, program));
    own.map(|(_, values)| values).unwrap_or_default()
}

/// Returns how the call ends, or `None` if the machine code is to go on with it.
///
/// # Safety
/// `code` is that of the function that was called with `arguments`.
pub(crate) unsafe fn enter(
    code: &[u8],
    arguments: *const Argument,
    has_kernels: bool,
) -> Result<Option<Result<(), Stop>>, Error> {
    let session = if has_kernels {
        None
    } else {
        Session::for_cpu()?
    };
    if session.is_none() && !has_kernels {
        return Ok(None);
    }
    let program = program(code)?;
    let function = program.function;
    // SAFETY: The caller's promise that there is an argument for each parameter.
    let pointers = unsafe { slice_or_empty(arguments, function.parameters.len()) };
    // SAFETY: Each points at what its parameter says.
    let shape = |(parameter, &pointer)| unsafe { outline(function, parameter, pointer) };
    let mut arguments: Vec<Arg> = function
        .parameters
        .iter()
        .zip(pointers)
        .map(shape)
        .collect();
    let Some(session) = session else {
        let values = function.parameters.iter().zip(&arguments).flat_map(values);
        _ = LATEST.try_with(|latest| latest.replace(Some((program, values.collect()))));
        return Ok(None);
    };
    let addresses: Vec<_> = pointers
        .iter()
        .map(|pointer| pointer.expose_provenance())
        .collect();
    let simulate = |settings: &mut Interpreter, watchers: Watchers| {
        let sizes = arguments.iter().filter_map(Arg::array).map(size);
        settings.afford(sizes.fold(0, usize::saturating_add))?;
        // SAFETY: The caller waits meanwhile, and these are the elements that it lent for the call.
        unsafe { transfer(function, &mut arguments, &addresses, Direction::In) };
        settings.watch(function, &mut arguments, watchers)?;
        // SAFETY: As above, and only outputs are written.
        unsafe { transfer(function, &mut arguments, &addresses, Direction::Out) };
        // SAFETY: As above.
        unsafe { deliver(&arguments, &addresses) }
    };
    lock(&session).run(simulate).map(Some)
}

/// An argument, without the elements of a buffer.
///
/// # Safety
/// `pointer` is an argument for this parameter.
unsafe fn outline(function: &Function, parameter: &Parameter, pointer: Argument) -> Arg {
    match parameter {
        Parameter::Scalars(vars) => {
            // SAFETY: The values lie side by side, and are of one type.
            let value = |(at, var): (usize, &Var)| unsafe {
                read(pointer.cast(), at as i64, var.ty().scalar)
            };
            Arg::Scalars(vars.iter().enumerate().map(value).collect())
        }
        Parameter::List(scalar) => Arg::List(*scalar, Vec::new()),
        Parameter::Buffer { buffer, dims, .. } => {
            // SAFETY: It is a buffer, and it and its whole have so many dimensions.
            let (given, [dims, whole]) = unsafe {
                let given = &*pointer.cast::<abi::Buffer>();
                (
                    given,
                    [given.dims, given.whole].map(|first| slice_or_empty(first, dims.len())),
                )
            };
            let axes = dims.iter().map(|dim| Axis {
                min: dim.min,
                extent: dim.extent,
                stride: dim.stride,
            });
            let layout = function.origins.layouts.get(buffer);
            Arg::Buffer(Array {
                scalar: buffer.element(),
                components: layout.map_or(1, |layout| layout.components.len()),
                component_stride: given.component_stride,
                first: given.first,
                axes: axes.collect(),
                within: Some(whole.iter().map(|dim| (dim.min, dim.extent)).collect()),
                values: Vec::new(),
                initialized: layout.is_none_or(|layout| layout.is_input),
            })
        }
    }
}

fn size(array: &Array) -> usize {
    let extents = array.axes.iter().map(|axis| axis.extent as usize);
    extents.fold(array.components, usize::saturating_mul)
}

/// The variables that a parameter binds, each with its value in this call.
fn values((parameter, argument): (&Parameter, &Arg)) -> Vec<(Var, Value)> {
    match (parameter, argument) {
        (Parameter::Scalars(vars), Arg::Scalars(values)) => {
            vars.iter().copied().zip(values.iter().copied()).collect()
        }
        (Parameter::Buffer { dims, spacing, .. }, Arg::Buffer(array)) => {
            let bindings = array.bindings(dims, spacing).into_iter();
            bindings.map(|(var, value)| (var, value.into())).collect()
        }
        _ => Vec::new(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    In,
    Out,
}

/// Fills the arrays from the caller's buffers, or the caller's outputs from the arrays.
///
/// # Safety
/// `addresses` are the call's arguments, of which `arguments` are the outlines.
unsafe fn transfer(function: &Function, arguments: &mut [Arg], addresses: &[usize], to: Direction) {
    for ((parameter, argument), &address) in
        function.parameters.iter().zip(arguments).zip(addresses)
    {
        let (Parameter::Buffer { written, .. }, Arg::Buffer(array)) = (parameter, argument) else {
            continue;
        };
        // SAFETY: The parameter is a buffer, so its address among the call's arguments is that of
        // one.
        let host = unsafe {
            (*ptr::with_exposed_provenance::<abi::Buffer>(address))
                .host
                .cast::<u8>()
        };
        let (scalar, bytes) = (array.scalar, array.scalar.bytes() as usize);
        array.values.resize(size(array), Value::default());
        for (offset, value) in array.offsets().into_iter().zip(&mut array.values) {
            // SAFETY: The offset is that of one of the buffer's scalars.
            unsafe {
                match to {
                    Direction::In if array.initialized => *value = read(host, offset, scalar),
                    Direction::Out if *written => {
                        let start = host.offset(offset as isize * bytes as isize);
                        value.to_bytes(slice::from_raw_parts_mut(start, bytes));
                    }
                    _ => {}
                }
            }
        }
    }
}

/// Gives the caller's lists their items.
///
/// # Safety
/// As for [`transfer`], after a run that succeeded.
unsafe fn deliver(arguments: &[Arg], addresses: &[usize]) -> Result<(), Stop> {
    for (argument, &address) in arguments.iter().zip(addresses) {
        let Arg::List(scalar, values) = argument else {
            continue;
        };
        let size = scalar.bytes() as usize;
        let mut items = vec![0; values.len() * size];
        for (value, bytes) in values.iter().zip(items.chunks_mut(size)) {
            value.to_bytes(bytes);
        }
        // SAFETY: The argument for a list is a `RawList` of the parameter's type.
        let replaced =
            unsafe { (*ptr::with_exposed_provenance::<RawList>(address)).replace(&items) };
        replaced.map_err(|message| Stop::Refused {
            code: ErrorCode::OutOfMemory,
            message,
        })?;
    }
    Ok(())
}

/// # Safety
/// A value of type `scalar` can be read `offset` such values after `start`.
unsafe fn read(start: *const u8, offset: i64, scalar: Scalar) -> Value {
    let size = scalar.bytes() as usize;
    // SAFETY: By this function's contract there is a whole scalar at that offset.
    let bytes =
        unsafe { slice::from_raw_parts(start.offset(offset as isize * size as isize), size) };
    Value::from_bytes(scalar, bytes)
}
