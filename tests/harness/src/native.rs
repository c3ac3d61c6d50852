//! Machine code, called through the runtime on arguments that touch guard pages.

use crate::foreign::{Foreign, Memory};
use crate::{Failure, GuardedMemory};
use halide_core::ir::{ErrorCode, Function, Module, Parameter, Stmt, Target, for_each_stmt};
use halide_core::with_large_stack;
use halide_interpret::{Arg, Array, FaultKind, Stop, Value};
use halide_llvm::device::{Api, Devices};
use halide_llvm::{self as llvm, Jit};
use halide_rt::runtime::{self, Dimension, Entry, Probe, RawBuffer, Usage};
use halide_rt::runtime::{Borrowed, DeviceProbe, Operand, Role, Watch};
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
    Loaded { entry: Entry, _jit: Jit },
    Emulated(Foreign),
}

impl Native {
    pub fn new(function: &Function, target: &Target) -> Result<Native, Failure> {
        let module = Module::new(target.clone(), vec![function.clone()]);
        let watch = (!function.kernels.is_empty()).then(watch).transpose()?;
        let apis = watch.iter().map(|watch| match watch.device.info().api {
            DeviceApi::Cuda => Api::Cuda,
            DeviceApi::OpenCl => Api::OpenCl,
            _ => Api::Simulator,
        });
        let devices = Devices::new(&apis.collect::<Vec<_>>());
        let code = if Foreign::is_needed(target) {
            Code::Emulated(
                Foreign::new(module).map_err(|error| Failure::wrong("code generation", error))?,
            )
        } else {
            let jit = with_large_stack(|| llvm::jit_for(&module, &devices));
            let jit = jit.map_err(|error| Failure::wrong("code generation", error))?;
            let entry = jit
                .function(&function.name)
                .expect("the module has this function");
            // SAFETY: The two types differ only in what their pointers are said to point at.
            let entry = unsafe { std::mem::transmute::<llvm::Entry, Entry>(entry) };
            Code::Loaded { entry, _jit: jit }
        };
        let mut memoizes = false;
        for_each_stmt(&function.body, &mut |stmt| {
            memoizes |= matches!(stmt, Stmt::Memoize { .. })
        });
        Ok(Native {
            parameters: function.parameters.clone(),
            memoizes,
            watch,
            code,
        })
    }

    /// The function, for a caller with memory of its own. It lasts as long as `self`.
    pub fn entry(&self) -> Entry {
        match self.code {
            Code::Loaded { entry, .. } => entry,
            Code::Emulated(_) => panic!("the code is for another machine"),
        }
    }

    /// Runs other code for the same function, such as its C source, in place of LLVM's.
    ///
    /// # Safety
    /// `other` must take the same arguments, and last as long as `self`.
    pub unsafe fn replace_entry(&mut self, other: Entry) {
        match &mut self.code {
            Code::Loaded { entry, .. } => *entry = other,
            Code::Emulated(_) => panic!("the code is for another machine"),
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
            Code::Loaded { entry, .. } => match &self.watch {
                Some(watch) => call_on(&watch.device, *entry, &mut placed, arguments, probe),
                None => call(*entry, &mut placed, arguments, probe),
            },
            Code::Emulated(program) => emulate(program, &mut placed, arguments, probe, at_end),
        };

        let mut harm = Vec::new();
        for (number, (placed, argument)) in placed.iter_mut().zip(arguments).enumerate() {
            if let (true, Arg::Buffer(array)) = (placed.is_written, argument) {
                placed.copy_out(array);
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

fn call(
    entry: Entry,
    placed: &mut [Placed],
    arguments: &[Arg],
    probe: Probe,
) -> (Result<(), Stop>, Usage) {
    let buffers: Vec<RawBuffer> = placed.iter_mut().map(Placed::raw).collect();
    let pointer = |(buffer, argument): (&RawBuffer, &Arg)| match argument {
        Arg::Scalars(_) => buffer.host.cast_const(),
        Arg::Buffer(_) => runtime::argument(buffer),
    };
    let pointers: Vec<_> = buffers.iter().zip(arguments).map(pointer).collect();
    // SAFETY: The JIT takes only levels that run here, and `Placed::new` checked each type.
    let (result, usage) = probe.run(|| unsafe { runtime::call("run", entry, &pointers) });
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

fn call_on(
    device: &Device,
    entry: Entry,
    placed: &mut [Placed],
    arguments: &[Arg],
    probe: Probe,
) -> (Result<(), Stop>, Usage) {
    let operands = placed.iter_mut().zip(arguments);
    let operands: Vec<_> = operands.map(|(placed, it)| placed.operand(it)).collect();
    // SAFETY: As in `call`.
    let run = || unsafe { runtime::call_on_device("run", entry, &operands) };
    let (result, usage) = device.scope(|| probe.run(run));
    (result.map_err(refusal), usage)
}

fn emulate(
    program: &Foreign,
    placed: &mut [Placed],
    arguments: &[Arg],
    probe: Probe,
    at_end: bool,
) -> (Result<(), Stop>, Usage) {
    use ErrorCode::{OutOfBounds, OutOfMemory, Overflow, Precondition};
    let memory = placed
        .iter_mut()
        .zip(arguments)
        .map(|(placed, argument)| Memory {
            bytes: placed.memory.bytes(),
            origin: placed.origin,
            dims: argument.array().map(|_| &placed.dims[..]),
        });
    let fault = |message| Stop::Fault {
        kind: FaultKind::OutOfBounds,
        message,
    };
    match program.call(&mut memory.collect::<Vec<_>>(), probe, at_end) {
        Ok((0, _, usage)) => (Ok(()), usage),
        Ok((found, message, usage)) => {
            let mut codes = [OutOfBounds, Overflow, OutOfMemory, Precondition].into_iter();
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
    dims: Vec<Dimension>,
    is_written: bool,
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
                },
                Arg::Buffer(array),
            ) if buffer.element() == array.scalar && dims.len() == array.axes.len() => {
                Placed::of(array, *written, at_end)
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
        Placed {
            memory,
            expected,
            origin,
            dims: dims.collect(),
            is_written,
        }
    }

    fn raw(&mut self) -> RawBuffer<'_> {
        let host = self.memory.bytes().as_mut_ptr().wrapping_add(self.origin);
        RawBuffer::new(host.cast(), &self.dims)
    }

    fn operand(&mut self, argument: &Arg) -> Operand<'_> {
        let host = self.raw().host.cast::<u8>();
        let Arg::Buffer(array) = argument else {
            // SAFETY: It is the first byte of the scalars, and only its address is taken.
            return Operand::value(unsafe { &*host });
        };
        let elements = Borrowed {
            host,
            dims: self.dims.clone(),
            scalar_bytes: array.scalar.bytes() as usize,
            components: array.components,
        };
        let role = match (self.is_written, array.initialized) {
            (false, _) => Role::Read,
            (true, true) => Role::Update,
            (true, false) => Role::Overwrite,
        };
        // SAFETY: `of` laid the elements out in this way.
        unsafe { Operand::borrowed(elements, role) }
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
