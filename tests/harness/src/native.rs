//! Machine code, called through the runtime on arguments that touch guard pages.

use crate::foreign::{Foreign, Memory};
use crate::{Failure, GuardedMemory};
use halide_core::ir::{ErrorCode, Function, Module, Parameter, Stmt, Target, for_each_stmt};
use halide_core::with_large_stack;
use halide_interpret::{Arg, Array, FaultKind, Stop, Value};
use halide_llvm::Entry;
use halide_llvm::call::{Argument, Callable};
use halide_rt::runtime::{self, DeviceProbe, Dimension, Probe, RawList, Usage, Watch};
use halide_rt::{Device, DeviceApi, ErrorKind};
use std::ops::Range;

/// Fills the gaps of buffers and the rest of their pages.
const CANARY: u8 = 0xd3;

pub struct Native {
    parameters: Vec<Parameter>,
    memoizes: bool,
    /// For a function with kernels. Its modules are unloaded along with it.
    watch: Option<Watch>,
    code: Code,
}

enum Code {
    Loaded(Callable),
    Emulated(Foreign),
}

impl Native {
    pub fn new(function: &Function, target: &Target) -> Result<Native, Failure> {
        let watch = (!function.kernels.is_empty()).then(watch).transpose()?;
        let devices = halide_llvm::call::code_for(watch.as_ref().map(|it| &it.device));
        let code = if Foreign::is_needed(target) {
            let module = Module::new(target.clone(), vec![function.clone()]);
            Code::Emulated(
                Foreign::new(module).map_err(|error| Failure::wrong("code generation", error))?,
            )
        } else {
            let loaded = with_large_stack(|| Callable::load(function, target, &devices));
            Code::Loaded(loaded.map_err(|error| Failure::wrong("code generation", error))?)
        };
        Ok(Native {
            parameters: function.parameters.clone(),
            memoizes: memoizes(function),
            watch,
            code,
        })
    }

    /// The function, for a caller with memory of its own. It lasts as long as `self`.
    pub fn entry(&self) -> runtime::Entry {
        match &self.code {
            Code::Loaded(callable) => callable.entry(),
            Code::Emulated(_) => panic!("the code is for another machine"),
        }
    }

    /// Other code for a function with no kernels, such as its C source, in place of LLVM's.
    ///
    /// # Safety
    /// As for [`Callable::at`].
    pub unsafe fn at(function: &Function, entry: Entry) -> Native {
        Native {
            parameters: function.parameters.clone(),
            memoizes: memoizes(function),
            watch: None,
            // SAFETY: The caller's promise.
            code: Code::Loaded(unsafe { Callable::at(function, entry) }),
        }
    }

    /// Calls the code with poisoned scratch memory, and fills the outputs.
    pub fn run(&self, arguments: &mut [Arg]) -> Result<(), Stop> {
        self.probe(
            arguments,
            Probe {
                poison: Some(0xa5),
                fail_at: None,
            },
            true,
        )
        .0
    }

    /// Calls the code with each buffer against the page after it, or else the page before it.
    ///
    /// A write to a gap, to an input or beside scratch memory is a fault, and so is a leak.
    pub fn probe(
        &self,
        arguments: &mut [Arg],
        probe: Probe,
        at_end: bool,
    ) -> (Result<(), Stop>, Usage) {
        assert_eq!(
            arguments.len(),
            self.parameters.len(),
            "the number of arguments"
        );
        let place = |(parameter, argument)| Placed::new(parameter, argument, at_end);
        let mut placed: Vec<Placed> = self.parameters.iter().zip(&*arguments).map(place).collect();
        let (result, usage) = match &self.code {
            Code::Loaded(callable) => {
                let mut run = || call(callable, &mut placed, arguments, probe);
                match &self.watch {
                    Some(watch) => watch.device.scope(run),
                    None => run(),
                }
            }
            Code::Emulated(program) => emulate(program, &mut placed, arguments, probe, at_end),
        };

        let mut harm = Vec::new();
        for (number, (placed, argument)) in placed.iter_mut().zip(arguments).enumerate() {
            if let (true, Arg::Buffer(array)) = (placed.is_written, &mut *argument) {
                placed.copy_out(array);
            }
            if let Arg::List(scalar, values) = &mut *argument {
                let items = placed.list.chunks(scalar.bytes() as usize);
                *values = items.map(|it| Value::from_bytes(*scalar, it)).collect();
            }
            if placed.memory.bytes() != placed.expected {
                harm.push(format!("memory in or around argument {number} was changed"));
            }
        }
        if usage.overruns + usage.live_blocks > 0 {
            harm.push(format!("scratch memory was overrun or leaked: {usage:?}"));
        }
        if let Some(bytes @ 1..) = self.watch.as_ref().map(Watch::bytes_in_use) {
            harm.push(format!("{bytes} bytes of device memory were leaked"));
        }
        if !harm.is_empty() {
            let (kind, message) = (FaultKind::OutOfBounds, harm.join("; "));
            return (Err(Stop::Fault { kind, message }), usage);
        }
        (result, usage)
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        // The cache knows a function by its address, which other code may get next.
        if self.memoizes {
            halide_rt::clear_caches();
        }
    }
}

fn memoizes(function: &Function) -> bool {
    let mut found = false;
    for_each_stmt(&function.body, &mut |stmt| {
        found |= matches!(stmt, Stmt::Memoize { .. })
    });
    found
}

fn call(
    callable: &Callable,
    placed: &mut [Placed],
    arguments: &[Arg],
    probe: Probe,
) -> (Result<(), Stop>, Usage) {
    let mut lists = Vec::from_iter(placed.iter_mut().map(|it| std::mem::take(&mut it.list)));
    let raw_lists = Vec::from_iter(lists.iter_mut().map(RawList::new));
    let wholes = Vec::from_iter(placed.iter().map(|it| it.dims[it.rank()..].to_vec()));
    let wholes = Vec::from_iter(wholes.iter().map(|whole| Some(&whole[..])));
    let all = placed.iter_mut().zip(arguments).zip(&raw_lists);
    let arguments: Vec<_> = all
        .map(|((placed, given), list)| placed.argument(given, list))
        .collect();
    // SAFETY: `Placed::new` checked each type and each whole, and laid out every element.
    let (result, usage) = probe.run(|| unsafe { callable.call_within("run", &arguments, &wholes) });
    for (placed, list) in placed.iter_mut().zip(lists) {
        placed.list = list;
    }
    (result.map_err(refusal), usage)
}

/// The device that `HALIDE_DEVICE` picks, with its new memory poisoned.
fn watch() -> Result<Watch, Failure> {
    let device =
        Device::current().map_err(|error| Failure::wrong("the device", error.to_string()))?;
    let probe = DeviceProbe {
        // The simulator knows which memory is unwritten, unless poison is written to it.
        poison: (device.info().api != DeviceApi::Sim).then_some(0xa5),
        ..DeviceProbe::default()
    };
    Ok(probe.watch(&device))
}

fn emulate(
    program: &Foreign,
    placed: &mut [Placed],
    arguments: &[Arg],
    probe: Probe,
    at_end: bool,
) -> (Result<(), Stop>, Usage) {
    let memory = placed
        .iter_mut()
        .zip(arguments)
        .map(|(placed, argument)| Memory {
            bytes: placed.memory.bytes(),
            origin: placed.origin,
            dims: argument.array().map(|_| &placed.dims[..]),
            component_stride: argument.array().map_or(1, |it| it.component_stride),
            list: &mut placed.list,
        });
    let fault = |message| Stop::Fault {
        kind: FaultKind::OutOfBounds,
        message,
    };
    match program.call(&mut memory.collect::<Vec<_>>(), probe, at_end) {
        Ok((0, _, usage)) => (Ok(()), usage),
        Ok((found, message, usage)) => {
            let mut codes = ErrorCode::ALL.iter().copied();
            let stop = match codes.find(|&code| code as i32 == found) {
                Some(code) => Stop::Refused { code, message },
                None => fault(format!("code {found}: {message}")),
            };
            (Err(stop), usage)
        }
        Err(message) => (Err(fault(message)), Usage::default()),
    }
}

fn refusal(error: halide_rt::Error) -> Stop {
    let message = error.to_string();
    let code = match error.kind() {
        ErrorKind::OutOfBounds => ErrorCode::OutOfBounds,
        ErrorKind::Overflow => ErrorCode::Overflow,
        ErrorKind::OutOfMemory => ErrorCode::OutOfMemory,
        ErrorKind::Precondition => ErrorCode::Precondition,
        ErrorKind::Panic => ErrorCode::Panic,
        other => {
            let kind = match other {
                ErrorKind::Unsupported => FaultKind::OverLimit,
                _ => FaultKind::Malformed,
            };
            return Stop::Fault { kind, message };
        }
    };
    Stop::Refused { code, message }
}

/// An argument in memory.
struct Placed {
    memory: GuardedMemory,
    /// What the memory should hold after the call.
    expected: Vec<u8>,
    /// The byte at the min corner.
    origin: usize,
    /// Those of the buffer, and then as many of its whole.
    dims: Vec<Dimension>,
    is_written: bool,
    /// The bytes of a list's items. A list has no other memory.
    list: Vec<u8>,
}

impl Placed {
    fn new(parameter: &Parameter, argument: &Arg, at_end: bool) -> Placed {
        match (parameter, argument) {
            (Parameter::Scalars(vars), Arg::Scalars(values)) if vars.len() == values.len() => {
                let scalar = vars[0].ty().scalar;
                let array = Array::blank(scalar, values.len(), &[]).filled(|_, at| values[at]);
                Placed::of(&array, false, at_end)
            }
            (
                Parameter::Buffer {
                    buffer,
                    dims,
                    written,
                    ..
                },
                Arg::Buffer(array),
            ) if buffer.element() == array.scalar
                && dims.len() == array.axes.len()
                && array.is_inside_whole() =>
            {
                Placed::of(array, *written, at_end)
            }
            (Parameter::List(wanted), Arg::List(scalar, values)) if wanted == scalar => {
                let size = scalar.bytes() as usize;
                let bytes = |value: &Value| value.bits().to_le_bytes().into_iter().take(size);
                Placed {
                    list: values.iter().flat_map(bytes).collect(),
                    ..Placed::of(&Array::blank(*scalar, 1, &[]), false, at_end)
                }
            }
            _ => panic!("an argument does not fit {parameter:?}"),
        }
    }

    fn of(array: &Array, is_written: bool, at_end: bool) -> Placed {
        let (span, size) = (array.span(), array.scalar.bytes() as usize);
        let length = (span.end - span.start) as usize * size;
        let mut memory = GuardedMemory::new(length);
        let mut expected = vec![CANARY; memory.bytes().len()];
        let slack = if at_end { expected.len() - length } else { 0 };
        let origin = slack + span.start.unsigned_abs() as usize * size;
        for (range, value) in byte_ranges(array, origin).zip(&array.values) {
            expected[range].copy_from_slice(&value.bits().to_le_bytes()[..size]);
        }
        memory.bytes().copy_from_slice(&expected);
        let dims = array.axes.iter();
        let dims = dims.map(|axis| Dimension {
            min: axis.min,
            extent: axis.extent,
            stride: axis.stride,
        });
        let whole = array.whole().into_iter().map(|(min, extent)| Dimension {
            min,
            extent,
            stride: 0,
        });
        Placed {
            memory,
            expected,
            origin,
            dims: dims.chain(whole).collect(),
            is_written,
            list: Vec::new(),
        }
    }

    fn rank(&self) -> usize {
        self.dims.len() / 2
    }

    fn argument<'a>(&'a mut self, given: &Arg, list: &'a RawList<'a>) -> Argument<'a> {
        let host = self.memory.bytes().as_mut_ptr().wrapping_add(self.origin);
        match given {
            Arg::Scalars(_) => Argument::Scalars(host),
            Arg::List(..) => Argument::List(list),
            Arg::Buffer(array) => Argument::Buffer {
                host,
                dims: &self.dims[..self.rank()],
                components: array.components,
                component_stride: array.component_stride,
                is_initialized: array.initialized,
            },
        }
    }

    fn copy_out(&mut self, array: &mut Array) {
        for (place, range) in byte_ranges(array, self.origin).enumerate() {
            let (found, mut bytes) = (&self.memory.bytes()[range.clone()], [0; 8]);
            bytes[..found.len()].copy_from_slice(found);
            array.values[place] = Value::from_bits(array.scalar, u64::from_le_bytes(bytes));
            // Written back from the value, so that a bool other than 0 or 1 shows as a change.
            self.expected[range]
                .copy_from_slice(&array.values[place].bits().to_le_bytes()[..found.len()]);
        }
    }
}

fn byte_ranges(array: &Array, origin: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let size = i64::from(array.scalar.bytes());
    let start = move |offset: i64| origin as i64 + offset * size;
    array
        .offsets()
        .into_iter()
        .map(move |offset| start(offset) as usize..start(offset + 1) as usize)
}
