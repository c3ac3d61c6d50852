//! Calls compiled code whose parameters are known only at run time, on the threads and memory that
//! a program's own call has.

use crate::device::{Api, Devices};
use crate::{Entry, Error, Jit, jit_for};
use halide_ir::{Function, Module, Parameter, Target};
use halide_rt::runtime::{self, Borrowed, Dimension, Operand, RawBuffer, RawList, Role};
use halide_rt::{Device, DeviceApi};

/// The forms that kernels need, to run on a device.
pub fn code_for(device: Option<&Device>) -> Devices {
    let api = device.map(|it| match it.info().api {
        DeviceApi::Cuda => Api::Cuda,
        DeviceApi::OpenCl => Api::OpenCl,
        _ => Api::Simulator,
    });
    Devices::new(api.as_slice())
}

/// A function's machine code, in this process.
pub struct Callable {
    entry: runtime::Entry,
    parameters: Vec<Parameter>,
    has_kernels: bool,
    _loaded: Option<Jit>,
}

/// The memory for one parameter.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// The first of the values, which lie side by side.
    Scalars(*const u8),
    Buffer {
        /// The element at the min corner.
        host: *mut u8,
        dims: &'a [Dimension],
        /// The scalars in one element.
        components: usize,
        /// The scalars from one of those to the next.
        component_stride: i64,
        /// Whether a written buffer holds values that a device must be given.
        is_initialized: bool,
    },
    /// It receives the bytes of the items.
    List(&'a RawList<'a>),
}

impl Callable {
    /// Compiles and loads a function, with its kernels' code for these devices.
    pub fn load(
        function: &Function,
        target: &Target,
        devices: &Devices,
    ) -> Result<Callable, Error> {
        let jit = jit_for(
            &Module::new(target.clone(), vec![function.clone()]),
            devices,
        )?;
        let entry = jit.function(&function.name);
        let entry = entry.ok_or_else(|| Error::new("an internal function cannot be called"))?;
        // SAFETY: The entry is this function's, and the result keeps it loaded.
        let callable = unsafe { Callable::at(function, entry) };
        Ok(Callable {
            _loaded: Some(jit),
            ..callable
        })
    }

    /// For code that something else has loaded.
    ///
    /// # Safety
    /// `entry` was compiled from `function` for this processor, and outlasts the result.
    pub unsafe fn at(function: &Function, entry: Entry) -> Callable {
        Callable {
            // SAFETY: The two types differ only in what their first pointer is said to point at.
            entry: unsafe { std::mem::transmute::<Entry, runtime::Entry>(entry) },
            parameters: function.parameters.clone(),
            has_kernels: !function.kernels.is_empty(),
            _loaded: None,
        }
    }

    /// The function itself, which lasts as long as `self`.
    pub fn entry(&self) -> runtime::Entry {
        self.entry
    }

    /// Runs it, on the current device if it has kernels. An error begins with `name`.
    ///
    /// # Panics
    /// If the arguments' number, kinds or dimensions are not the parameters'.
    ///
    /// # Safety
    /// Each argument has memory of its parameter's type for all its elements, and nothing else uses
    /// one that is written.
    pub unsafe fn call(&self, name: &str, arguments: &[Argument]) -> Result<(), halide_rt::Error> {
        // SAFETY: The contract is the same, and no buffer is a part.
        unsafe { self.call_within(name, arguments, &[]) }
    }

    /// As [`Self::call`], where each buffer that has a whole at its place in `wholes` is a part of that.
    ///
    /// # Safety
    /// As for [`Self::call`]. A whole is a valid region with as many dimensions as its buffer, which
    /// is empty or inside it.
    pub unsafe fn call_within(
        &self,
        name: &str,
        arguments: &[Argument],
        wholes: &[Option<&[Dimension]>],
    ) -> Result<(), halide_rt::Error> {
        let whole = |place: usize| wholes.get(place).copied().flatten();
        assert_eq!(
            arguments.len(),
            self.parameters.len(),
            "the number of arguments"
        );
        for (parameter, argument) in self.parameters.iter().zip(arguments) {
            assert!(
                argument.fits(parameter),
                "an argument does not fit {parameter:?}"
            );
        }
        if self.has_kernels {
            // SAFETY: By this function's contract, each argument has memory for its parameter, and
            // fits its whole.
            let operand = |at: usize| unsafe {
                arguments[at]
                    .operand(&self.parameters[at])
                    .within(whole(at))
            };
            let operands: Vec<_> = (0..arguments.len()).map(operand).collect();
            // SAFETY: The processor runs the entry, and the operands are as its parameters say.
            return unsafe { runtime::call_on_device(name, self.entry, &operands) };
        }
        let raw = |at: usize| arguments[at].raw().within(whole(at));
        let buffers: Vec<_> = (0..arguments.len()).map(raw).collect();
        let address = |(argument, buffer): (&Argument, &RawBuffer)| match argument {
            Argument::Scalars(first) => first.cast(),
            Argument::Buffer { .. } => runtime::argument(buffer),
            Argument::List(list) => runtime::argument(*list),
        };
        let addresses: Vec<_> = arguments.iter().zip(&buffers).map(address).collect();
        // SAFETY: The processor runs the entry, and each address is that of its parameter's scalars
        // or of a buffer in `buffers`, which outlives the call.
        unsafe { runtime::call(name, self.entry, &addresses) }
    }
}

impl Argument<'_> {
    fn fits(&self, parameter: &Parameter) -> bool {
        match (self, parameter) {
            (Argument::Scalars(_), Parameter::Scalars(_)) => true,
            (Argument::List(_), Parameter::List(_)) => true,
            (Argument::Buffer { dims: given, .. }, Parameter::Buffer { dims, .. }) => {
                given.len() == dims.len()
            }
            _ => false,
        }
    }

    /// It is empty, and unused, for scalars and lists.
    fn raw(&self) -> RawBuffer<'_> {
        match *self {
            Argument::Scalars(_) | Argument::List(_) => RawBuffer::new(std::ptr::null_mut(), &[]),
            Argument::Buffer {
                host,
                dims,
                component_stride,
                ..
            } => RawBuffer::new(host.cast(), dims).spaced(component_stride, 0),
        }
    }

    /// # Safety
    /// As for [`Callable::call`].
    unsafe fn operand(&self, parameter: &Parameter) -> Operand<'_> {
        match (*self, parameter) {
            // SAFETY: By this function's contract, `first` points at all of the parameter's
            // scalars.
            (Argument::Scalars(first), _) => unsafe { Operand::at(first.cast()) },
            (Argument::List(list), _) => Operand::value(list),
            (
                Argument::Buffer {
                    host,
                    dims,
                    components,
                    component_stride,
                    is_initialized,
                },
                Parameter::Buffer {
                    buffer, written, ..
                },
            ) => {
                let role = match (written, is_initialized) {
                    (false, _) => Role::Read,
                    (true, true) => Role::Update,
                    (true, false) => Role::Overwrite,
                };
                let elements = Borrowed {
                    host,
                    dims: dims.to_vec(),
                    scalar_bytes: buffer.element().bytes() as usize,
                    components,
                    component_stride,
                };
                // SAFETY: By this function's contract, `host` has all the elements that `dims`
                // names, and nothing else uses them if they are written.
                unsafe { Operand::borrowed(elements, role) }
            }
            (Argument::Buffer { .. }, _) => unreachable!("the argument fits"),
        }
    }
}
