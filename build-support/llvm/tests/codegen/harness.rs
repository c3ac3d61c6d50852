//! Builds small functions, and holds their native code to what the interpreter computes.

use halide_core::ir::*;
use halide_interpret::{Arg, Array, Interpreter, Stop, Value};
use halide_llvm::call::{Argument, Callable};
use halide_llvm::{self as llvm, Jit, Output};
use halide_rt::runtime::Dimension;
use std::ffi::c_void;

pub const LEVELS: [Cpu; 3] = [Cpu::Baseline, Cpu::X86V3, Cpu::X86V4];

/// A function and the arguments to try it on.
#[derive(Clone)]
pub struct Case {
    pub function: Function,
    pub arguments: Vec<Arg>,
}

impl Case {
    pub fn new(name: impl Into<String>) -> Case {
        let function = Function {
            name: name.into(),
            interface: Default::default(),
            origins: Default::default(),
            parameters: Vec::new(),
            constants: Vec::new(),
            fast_math: false,
            body: Vec::new(),
            kernels: Vec::new(),
            scalar_kernels: Default::default(),
            remarks: Vec::new(),
        };
        Case {
            function,
            arguments: Vec::new(),
        }
    }

    /// `out[i] = formula(inputs[..][i])`, over every pair of edge values and some random ones.
    pub fn map(
        name: impl Into<String>,
        inputs: &[Scalar],
        lanes: u32,
        formula: impl FnOnce(&mut Case, &[Expr]) -> Expr,
    ) -> Case {
        let mut case = Case::new(name);
        let steps = (EDGES * EDGES + 64).div_ceil(lanes as usize);
        let step = Var::index("step");
        let run = |lanes: u32| Expr::ramp(step.expr() * i64::from(lanes), 1, lanes);
        let operands = inputs.iter().enumerate().map(|(position, &scalar)| {
            let values = operand_values(scalar, position, steps * lanes as usize);
            Expr::load(case.buffer(scalar, values, false), run(lanes))
        });
        let operands: Vec<Expr> = operands.collect();
        let value = formula(&mut case, &operands);
        let out = case.random_buffer(value.scalar(), steps * value.lanes() as usize, true);
        let body = vec![Stmt::store(out, run(value.lanes()), value)];
        case.with_body(vec![Stmt::For(Loop::serial(
            step,
            Expr::index(steps as i64),
            body,
        ))])
    }

    pub fn with_body(mut self, body: Block) -> Case {
        self.function.body = body;
        self
    }

    pub fn buffer(&mut self, scalar: Scalar, values: Vec<Value>, written: bool) -> Buffer {
        let buffer = Buffer::fresh("argument", scalar);
        let dims = vec![ParameterDimension::fresh("argument")];
        self.function.parameters.push(Parameter::Buffer {
            buffer,
            dims,
            spacing: Default::default(),
            written,
        });
        let array = Array::from_fn(scalar, &[(0, values.len() as i64)], |at| {
            values[at[0] as usize]
        });
        self.arguments.push(array.into());
        buffer
    }

    pub fn random_buffer(&mut self, scalar: Scalar, length: usize, written: bool) -> Buffer {
        let values = random_values(scalar, self.arguments.len() as u64, length);
        self.buffer(scalar, values, written)
    }

    /// A value that the compiler cannot see.
    pub fn scalar(&mut self, scalar: Scalar, value: i128) -> Expr {
        let var = Var::fresh("argument", scalar);
        self.function.parameters.push(Parameter::Scalars(vec![var]));
        self.arguments.push(Arg::scalar(Value::int(scalar, value)));
        var.expr()
    }

    pub fn index(&mut self, value: i64) -> Expr {
        self.scalar(Scalar::I64, value.into()).cast(Scalar::Index)
    }

    pub fn table(&mut self, scalar: Scalar, entries: usize) -> Buffer {
        let buffer = Buffer::fresh("table", scalar);
        let values = (0..entries as i128)
            .map(|i| Expr::int(scalar, (i * 0x9e37_79b9_7f4a_7c15) >> 7))
            .collect();
        self.function.constants.push(Constant { buffer, values });
        buffer
    }

    pub fn assembly(&self, cpu: Cpu) -> String {
        let module = Module::new(Target::x86(cpu), vec![self.function.clone()]);
        String::from_utf8(llvm::compile(&module, Output::Assembly).unwrap()).unwrap()
    }

    /// The one dimension of each argument.
    pub fn dims(&self) -> Vec<[Dimension; 1]> {
        let extents = self.each_argument().map(|(_, values)| values.len() as i64);
        extents
            .map(|extent| {
                [Dimension {
                    min: 0,
                    extent,
                    stride: 1,
                }]
            })
            .collect()
    }

    /// The arguments, whose values have been copied to these places.
    pub fn arguments_at<'a>(
        &self,
        places: impl Iterator<Item = *mut u8>,
        dims: &'a [[Dimension; 1]],
    ) -> Vec<Argument<'a>> {
        let argument = |((given, host), dims): ((&Arg, *mut u8), &'a [Dimension; 1])| match given {
            Arg::Scalars(_) => Argument::Scalars(host),
            Arg::List(..) => unreachable!("these functions return no lists"),
            Arg::Buffer(_) => Argument::Buffer {
                host,
                dims,
                components: 1,
                component_stride: 1,
                is_initialized: true,
            },
        };
        self.arguments
            .iter()
            .zip(places)
            .zip(dims)
            .map(argument)
            .collect()
    }

    /// The arguments after the call, or the text of its error.
    pub fn run(&self, jit: &Jit) -> Result<Vec<Arg>, String> {
        let memory: Vec<Guarded> = self
            .each_argument()
            .map(|(scalar, values)| Guarded::new(scalar, values))
            .collect();
        let dims = self.dims();
        let arguments = self.arguments_at(memory.iter().map(|memory| memory.start.cast()), &dims);
        let entry = jit.function(&self.function.name).unwrap();
        // SAFETY: the entry is this function's, and the arguments were made together with the parameters.
        let outcome = unsafe { Callable::at(&self.function, entry).call("case", &arguments) };
        outcome.map_err(|error| error.to_string())?;
        let mut after = self.arguments.clone();
        for (argument, memory) in after.iter_mut().zip(&memory) {
            if let Arg::Buffer(array) = argument {
                array.values = memory.values(array.scalar);
            }
        }
        Ok(after)
    }

    pub fn each_argument(&self) -> impl Iterator<Item = (Scalar, &[Value])> {
        self.function
            .parameters
            .iter()
            .zip(&self.arguments)
            .map(|pair| match pair {
                (Parameter::Scalars(vars), Arg::Scalars(values)) => {
                    (vars[0].ty().scalar, &values[..])
                }
                (_, Arg::Buffer(array)) => (array.scalar, &array.values[..]),
                _ => unreachable!(),
            })
    }

    pub fn interpret(&self) -> Result<Vec<Arg>, String> {
        let mut arguments = self.arguments.clone();
        match Interpreter::default().run(&self.function, &mut arguments) {
            Ok(()) => Ok(arguments),
            Err(Stop::Refused { message, .. }) => Err(message),
            Err(stop) => panic!("{}: {stop}", self.function.name),
        }
    }
}

/// The cases, loaded at each level that this machine runs. The other x86 levels are only compiled.
pub fn load(cases: &[Case]) -> Vec<(Cpu, Jit)> {
    let module = |target| {
        Module::new(
            target,
            cases.iter().map(|case| case.function.clone()).collect(),
        )
    };
    let hosts = llvm::host_targets();
    for cpu in LEVELS {
        if !hosts
            .iter()
            .any(|host| host.arch() == "x86_64" && host.cpu == cpu)
        {
            println!(
                "x86-64 {} is compiled but not run on this machine",
                cpu.name()
            );
            llvm::compile(&module(Target::x86(cpu)), Output::Object).unwrap();
        }
    }
    let load = |target: Target| {
        (
            target.cpu,
            llvm::jit(&module(target)).unwrap_or_else(|error| panic!("{error}")),
        )
    };
    hosts.into_iter().map(load).collect()
}

pub fn check(cases: &[Case]) {
    let levels = load(cases);
    let mut failures = Vec::new();
    for case in cases {
        let expected = case.interpret();
        for (cpu, jit) in &levels {
            let difference = match (&expected, case.run(jit)) {
                (Ok(expected), Ok(found)) => first_difference(expected, &found),
                (Err(expected), Err(found)) if found.ends_with(expected) => None,
                (expected, found) => Some(format!(
                    "{:?}, not {:?}",
                    found.err(),
                    expected.as_ref().err()
                )),
            };
            failures.extend(
                difference.map(|text| format!("{} at {}: {text}", case.function.name, cpu.name())),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

pub fn first_difference(expected: &[Arg], found: &[Arg]) -> Option<String> {
    let mut arrays = expected
        .iter()
        .filter_map(Arg::array)
        .zip(found.iter().filter_map(Arg::array));
    arrays.find_map(|(wanted, got)| {
        let show =
            |array: &Array, at: usize| array.values.get(at).map(|value| value.show(array.scalar));
        let differs =
            |&at: &usize| wanted.values[at] != got.values[at] && show(wanted, at) != show(got, at);
        let at = (0..wanted.values.len()).find(differs)?;
        let row: Vec<_> = found
            .iter()
            .filter_map(|argument| show(argument.array()?, at))
            .collect();
        Some(format!(
            "element {at} should be {}, and the buffers have {row:?}",
            show(wanted, at)?
        ))
    })
}

const EDGES: usize = 24;

fn edge_values(scalar: Scalar) -> [Value; EDGES] {
    if scalar.is_float() {
        let (inf, two) = (f64::INFINITY, |power| 2f64.powi(power));
        return [
            0.0,
            -0.0,
            0.3,
            -0.3,
            0.5,
            -1.0,
            1.5,
            -2.5,
            127.5,
            -128.9,
            255.5,
            256.0,
            65535.7,
            -32769.0,
            two(23) - 0.5,
            two(31),
            -two(31),
            two(32),
            two(52) + 1.0,
            two(63),
            two(64),
            inf,
            -inf,
            f64::NAN,
        ]
        .map(|value| Value::float(scalar, value));
    }
    let (min, max) = scalar.limits();
    [
        0,
        1,
        -1,
        2,
        -2,
        3,
        7,
        -7,
        8,
        15,
        16,
        31,
        32,
        63,
        64,
        127,
        128,
        255,
        256,
        min,
        min + 1,
        max,
        max - 1,
        max / 2 + 1,
    ]
    .map(|value| Value::int(scalar, value))
}

pub fn random_values(scalar: Scalar, seed: u64, length: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut value = || match scalar.is_float() {
        true => Value::float(scalar, (random.f64() - 0.5) * 2f64.powi(random.i32(-4..20))),
        false => Value::from_bits(scalar, random.u64(..)),
    };
    (0..length).map(|_| value()).collect()
}

/// The first two operands meet in every pair of edge values.
fn operand_values(scalar: Scalar, position: usize, length: usize) -> Vec<Value> {
    let (edges, mut values) = (
        edge_values(scalar),
        random_values(scalar, position as u64, length),
    );
    for (i, value) in values.iter_mut().enumerate().take(EDGES * EDGES) {
        *value = edges[[i, i / EDGES, i + i / EDGES][position % 3] % EDGES];
    }
    values
}

pub fn bytes_of(scalar: Scalar, values: &[Value]) -> Vec<u8> {
    let size = scalar.bytes() as usize;
    let bytes = |value: &Value| value.bits().to_le_bytes().into_iter().take(size);
    values.iter().flat_map(bytes).collect()
}

pub fn values_of(scalar: Scalar, bytes: &[u8]) -> Vec<Value> {
    let bits = |lane: &[u8]| (lane.iter().rev()).fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let lanes = bytes.chunks(scalar.bytes() as usize);
    lanes
        .map(|lane| Value::from_bits(scalar, bits(lane)))
        .collect()
}

/// Values that end where a page that cannot be touched begins.
struct Guarded {
    mapping: *mut c_void,
    mapped: usize,
    start: *mut u8,
    length: usize,
}

/// A multiple of every system's page size.
const PAGE: usize = 1 << 16;

impl Guarded {
    fn new(scalar: Scalar, values: &[Value]) -> Guarded {
        let bytes = bytes_of(scalar, values);
        let open = bytes.len().next_multiple_of(PAGE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, and the bytes are copied into the part of it that is opened.
        unsafe {
            let mapping = libc::mmap(
                std::ptr::null_mut(),
                open + PAGE,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            assert_eq!(
                libc::mprotect(mapping, open, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            let start = mapping.cast::<u8>().add(open - bytes.len());
            start.copy_from(bytes.as_ptr(), bytes.len());
            Guarded {
                mapping,
                mapped: open + PAGE,
                start,
                length: values.len(),
            }
        }
    }

    fn values(&self, scalar: Scalar) -> Vec<Value> {
        let size = scalar.bytes() as usize;
        // SAFETY: `new` wrote these bytes, and nothing else is using them.
        values_of(scalar, unsafe {
            std::slice::from_raw_parts(self.start, self.length * size)
        })
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing points into it any more.
        unsafe { libc::munmap(self.mapping, self.mapped) };
    }
}
