//! Runs a function in this process, on the threads and memory that a program's own call has.

use crate::sample::{Given, Sample, Shape, buffer_of, scalars_in};
use halide_build_support::cargo::Result;
use halide_core::ir::{BufferArgument, Function, Parameter, Pipeline, Scalar, Target};
use halide_interpret::Value;
use halide_llvm::call::{Argument, Callable, code_for};
use halide_rt::runtime::{Dimension, Operand, RawList, call_on_device};
use halide_rt::{Buffer, Device};

/// The most bytes in one argument.
const MOST_BYTES: i128 = (1 << 31) - 1;

/// Noise repeats after this many scalars, which is quicker to make. It is prime, so rows differ.
const NOISE_PERIOD: usize = 262_139;

/// A compiled function, loaded into this process.
pub struct Code {
    callable: Callable,
    /// If it has kernels: their device, and whether it writes each parameter.
    device: Option<(Device, Vec<bool>)>,
}

/// An argument as compiled code takes it.
#[derive(Clone)]
pub struct Memory {
    pub scalar: Scalar,
    pub bytes: Buffer<u8, 1>,
    /// `None` for scalars and lists.
    dims: Option<Vec<Dimension>>,
    components: usize,
    /// For a list, the bytes of its items, which take the place of `bytes`.
    list: Option<Vec<u8>>,
}

impl Code {
    pub fn load(function: Function, target: &Target) -> Result<Code> {
        let device = (!function.kernels.is_empty())
            .then(Device::current)
            .transpose();
        let device = device.map_err(|error| format!("{error}; to run a GPU schedule, install cargo-halide with `--features cuda` or `opencl`"))?;
        let callable = Callable::load(&function, target, &code_for(device.as_ref()));
        let is_written = |it: &Parameter| matches!(it, Parameter::Buffer { written: true, .. });
        Ok(Code {
            callable: callable.map_err(|error| error.to_string())?,
            device: device.map(|it| (it, function.parameters.iter().map(is_written).collect())),
        })
    }

    /// Waits for the kernels that calls have launched.
    pub fn finish(&self) -> Result<()> {
        let outcome = self.device.as_ref().map_or(Ok(()), |it| it.0.sync());
        outcome.map_err(|error| error.to_string())
    }

    /// The buffers stay on the device between calls, as a program's own do.
    fn launch(&self, name: &str, memory: &mut [Memory], written: &[bool]) -> Result<()> {
        let (mut lists, mut others) = (Vec::new(), Vec::new());
        for each in memory {
            lists.push(each.list.as_mut().map(RawList::new));
            others.push((&mut each.bytes, each.dims.as_deref()));
        }
        let mut operands = Vec::new();
        for (((bytes, dims), list), &is_written) in others.into_iter().zip(&lists).zip(written) {
            // SAFETY: Scalars lie at the start of their bytes, and a buffer's bytes are exactly its dense grid.
            operands.push(unsafe {
                match (list, dims) {
                    (Some(list), _) => Operand::value(list),
                    (_, None) => Operand::at(bytes.as_slice().as_ptr().cast()),
                    (_, Some(dims)) if is_written => Operand::in_out(bytes).shaped(dims),
                    (_, Some(dims)) => Operand::input(&*bytes).shaped(dims),
                }
            });
        }
        // SAFETY: The entry is loaded for this processor, and the operands were made for its parameters.
        unsafe { call_on_device(name, self.callable.entry(), &operands) }
            .map_err(|error| error.to_string())
    }

    /// `memory` was made for the pipeline that this was lowered from.
    pub fn call(&self, name: &str, memory: &mut [Memory]) -> Result<()> {
        if let Some((_, written)) = &self.device {
            return self.launch(name, memory, written);
        }
        let (mut arguments, mut lists) = (Vec::new(), Vec::new());
        for Memory {
            bytes,
            dims,
            components,
            list,
            ..
        } in memory
        {
            let host = bytes.as_mut_slice().as_mut_ptr();
            lists.push(list.as_mut().map(RawList::new));
            arguments.push(match dims {
                None => Argument::Scalars(host),
                Some(dims) => Argument::Buffer {
                    host,
                    dims,
                    components: *components,
                    component_stride: 1,
                    is_initialized: true,
                },
            });
        }
        for (argument, list) in arguments.iter_mut().zip(&lists) {
            *argument = list.as_ref().map_or(*argument, Argument::List);
        }
        // SAFETY: Each argument has its own memory, of the parameter's type and with room for its dimensions.
        unsafe { self.callable.call(name, &arguments) }.map_err(|error| error.to_string())
    }
}

impl Memory {
    /// Every argument of a call. A buffer holds its image, or else noise.
    pub fn of(pipeline: &Pipeline, sample: &Sample) -> Result<Vec<Memory>> {
        let memory = |(&argument, given): (_, &Given)| match (buffer_of(pipeline, argument), given)
        {
            (Some((_, buffer)), Given::Buffer(shape)) => Memory::filled(buffer, shape),
            _ => Ok(Memory::described(given)),
        };
        pipeline
            .arguments
            .iter()
            .zip(&sample.0)
            .map(memory)
            .collect()
    }

    /// Scalars, an empty list, or a buffer's region with no memory.
    pub fn described(given: &Given) -> Memory {
        match given {
            Given::Buffer(shape) => Memory {
                scalar: Scalar::U8,
                bytes: Buffer::new([0]),
                dims: Some(dimensions(shape, 1)),
                components: 1,
                list: None,
            },
            &Given::List(scalar) => Memory {
                list: Some(Vec::new()),
                ..Memory::described(&Given::Scalars(scalar, Vec::new()))
            },
            &Given::Scalars(scalar, ref values) => {
                let mut bytes = Buffer::new([values.len() * scalar.bytes() as usize]);
                let places = bytes.as_mut_slice().chunks_mut(scalar.bytes() as usize);
                values
                    .iter()
                    .zip(places)
                    .for_each(|(value, place)| value.to_bytes(place));
                Memory {
                    scalar,
                    bytes,
                    dims: None,
                    components: 1,
                    list: None,
                }
            }
        }
    }

    /// Room for the min and the extent of each of so many sides.
    pub fn bounds(sides: usize) -> Memory {
        let shape = Shape {
            region: vec![(0, 2 * sides as i64)],
            ..Shape::default()
        };
        Memory {
            scalar: Scalar::I64,
            bytes: Buffer::new([2 * sides * size_of::<i64>()]),
            dims: Some(dimensions(&shape, 1)),
            components: 1,
            list: None,
        }
    }

    fn filled(buffer: &BufferArgument, shape: &Shape) -> Result<Memory> {
        let (scalar, dims) = (buffer.scalar, dimensions(shape, buffer.components));
        let size = scalars_in(buffer, &shape.region).saturating_mul(scalar.bytes().into());
        if size > MOST_BYTES {
            return Err(format!(
                "`{}` would take 2 GiB or more: give a smaller --size",
                buffer.name
            ));
        }
        let mut bytes = Buffer::try_new([size as usize]).map_err(|error| error.to_string())?;
        // Inputs of one size must not be alike.
        let seed = buffer.name.bytes().fold(size as u64, |seed, byte| {
            seed.rotate_left(8) ^ u64::from(byte)
        });
        let mut noise = fastrand::Rng::with_seed(seed);
        let mut point = vec![0; dims.len()];
        // The value of full brightness. Integers of more than 16 bits are seldom used to their full
        // range.
        let white = if scalar.bits() > 16 {
            255.0
        } else {
            f64::from((1 << (scalar.bits() - u32::from(scalar.is_signed()))) - 1)
        };
        let period = match shape.image {
            Some(_) => size as usize,
            None => (size as usize).min(NOISE_PERIOD * scalar.bytes() as usize),
        };
        let (first, rest) = bytes.as_mut_slice().split_at_mut(period);
        for (offset, place) in first.chunks_mut(scalar.bytes() as usize).enumerate() {
            let brightness = shape.image.as_ref().map_or_else(
                || noise.f32(),
                |image| {
                    for (coord, dim) in point.iter_mut().zip(&dims) {
                        *coord = offset as i64 / dim.stride % dim.extent;
                    }
                    image.brightness(&point, offset % buffer.components)
                },
            );
            let value = match scalar {
                Scalar::Bool => (brightness > 0.5).into(),
                _ if scalar.is_integer() => {
                    Value::int(scalar, (f64::from(brightness) * white).round() as i128)
                }
                _ => Value::float(Scalar::F32, brightness.into()).cast(Scalar::F32, scalar),
            };
            value.to_bytes(place);
        }
        for part in rest.chunks_mut(period.max(1)) {
            part.copy_from_slice(&first[..part.len()]);
        }
        Ok(Memory {
            scalar,
            bytes,
            dims: Some(dims),
            components: buffer.components,
            list: None,
        })
    }

    /// What a call reads or has written.
    pub fn contents(&self) -> &[u8] {
        self.list.as_deref().unwrap_or(self.bytes.as_slice())
    }

    /// In the order of memory.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        let scalars = self.contents().chunks(self.scalar.bytes() as usize);
        scalars.map(|bytes| Value::from_bytes(self.scalar, bytes))
    }

    /// Whether it has the same values, where any NaN is like any other.
    pub fn is_same(&self, other: &Memory) -> bool {
        let mut pairs = self.values().zip(other.values());
        self.contents() == other.contents()
            || self.contents().len() == other.contents().len()
                && pairs.all(|(a, b)| a.matches(b, self.scalar))
    }

    /// Whether a result that need not be exact is near enough. All but one value in a thousand must be
    /// off by at most a thousandth of the greatest value, or for integers by 1 if that is more.
    pub fn is_close(&self, expected: &Memory) -> bool {
        let greatest = expected
            .numbers()
            .map(f64::abs)
            .filter(|size| size.is_finite())
            .fold(0.0, f64::max);
        let tolerance = (greatest / 1e3).max(if self.scalar.is_integer() { 1.0 } else { 0.0 });
        let is_far = |&(a, b): &(f64, f64)| (a - b).abs() > tolerance || a.is_nan() != b.is_nan();
        self.contents().len() == expected.contents().len()
            && 1000
                * self
                    .numbers()
                    .zip(expected.numbers())
                    .filter(is_far)
                    .count()
                <= expected.values().count()
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.values().map(|value| match self.scalar {
            Scalar::Bool => f64::from(u8::from(value.is_true())),
            whole if whole.is_integer() => value.as_int(whole) as f64,
            half if half.is_half() => value.cast(half, Scalar::F32).as_float(Scalar::F32),
            float => value.as_float(float),
        })
    }
}

/// A dense layout of the shape: its innermost dimension first, and then the others in order.
fn dimensions(shape: &Shape, components: usize) -> Vec<Dimension> {
    let mut dims = Vec::from_iter(shape.region.iter().map(|&(min, extent)| Dimension {
        min,
        extent,
        stride: 0,
    }));
    let mut stride = components as i64;
    let mut order = Vec::from_iter(0..dims.len());
    order.sort_by_key(|&dim| dim != shape.innermost);
    for dim in order {
        dims[dim].stride = stride;
        stride = stride.saturating_mul(dims[dim].extent);
    }
    dims
}
