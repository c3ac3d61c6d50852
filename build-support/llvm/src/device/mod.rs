//! Code for devices, from a function's kernels.
//!
//! Each kernel is first rewritten as scalar code (`lanes`) whose small integers (`widen`) and
//! coordinates (`narrow`) have 32 bits. A back end then turns that [`DeviceProgram`] into text, which the host's code embeds.

mod barriers;
mod lanes;
mod narrow;
mod needs;
mod remainder;
mod widen;

use crate::Error;
use halide_ir::payload;
use halide_ir::{Buffer, Constant, Expr, Function, Kernel, Kind, Set, Var, for_each_expr};
use halide_ir::{DeviceCode, DeviceProgram, FunctionCode};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Where the numbers of the variables that each rewriting makes begin, past those of lowering.
const FIRST_VARIABLE: u32 = 6 << 29;
const FIRST_GUARD: u32 = 7 << 29;

/// A way to run kernels. The order is that of the forms in a `struct Code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Api {
    Cuda,
    OpenCl,
    Simulator,
}

impl Api {
    fn source(self, program: &DeviceProgram) -> Result<String, Error> {
        match self {
            Api::Cuda => crate::ptx(program),
            Api::OpenCl => opencl(program.clone()),
            Api::Simulator => Err(Error::new("the simulator's code is not text")),
        }
    }
}

fn opencl(mut program: DeviceProgram) -> Result<String, Error> {
    Var::numbered_from(FIRST_GUARD, || {
        for kernel in &mut program.kernels {
            kernel.body = barriers::unbranch(&kernel.body);
        }
    });
    halide_c::opencl_source(&program).map_err(Error::new)
}

/// The APIs that a build has code for, and the code made so far, which its CPU levels share.
///
/// With no API, which is the default, every launch fails when it is run.
#[derive(Default)]
pub struct Devices {
    apis: Vec<Api>,
    compiled: Mutex<Vec<(Group, Compilation)>>,
}

type Compilation = Arc<OnceLock<Result<DeviceCode, Error>>>;

impl Devices {
    pub fn new(apis: &[Api]) -> Devices {
        Devices {
            apis: apis.to_vec(),
            ..Devices::default()
        }
    }

    /// All of a function's kernels as PTX or OpenCL C, whichever APIs the build has.
    pub fn source(&self, api: Api, function: &Function) -> Result<String, Error> {
        api.source(&Group::of(function, |_| true).program()?)
    }

    /// What the host's code embeds for a function.
    pub fn code(&self, function: &Function) -> Result<FunctionCode, Error> {
        let code = |rare| self.compile_once(Group::of(function, |kernel| kernel.rare == rare));
        let mut code = [code(false)?, code(true)?];
        let simulated = self.simulated(function).map(Arc::from);
        for each in &mut code {
            each.forms[Api::Simulator as usize].clone_from(&simulated);
        }
        Ok(code)
    }

    /// The whole function for the simulator, if the build has that and the function is a schedule.
    pub fn simulated(&self, function: &Function) -> Option<Vec<u8>> {
        let is_schedule = !function.origins.pipeline.is_empty() || !function.kernels.is_empty();
        (is_schedule && self.apis.contains(&Api::Simulator)).then(|| payload::encode(function))
    }

    fn compile_once(&self, group: Group) -> Result<DeviceCode, Error> {
        if group.kernels.is_empty() || self.apis.is_empty() {
            return Ok(DeviceCode::default());
        }
        let compilation = {
            let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
            let known = compiled.iter().position(|(other, _)| *other == group);
            let place = known.unwrap_or_else(|| {
                compiled.push((group.clone(), Compilation::default()));
                compiled.len() - 1
            });
            compiled[place].1.clone()
        };
        compilation.get_or_init(|| self.compile(&group)).clone()
    }

    fn compile(&self, group: &Group) -> Result<DeviceCode, Error> {
        let program = group.program()?;
        let mut code = DeviceCode {
            needs: needs::of(&program),
            ..DeviceCode::default()
        };
        for &api in self.apis.iter().filter(|&&api| api != Api::Simulator) {
            code.forms[api as usize] = Some(api.source(&program)?.into_bytes().into());
        }
        Ok(code)
    }
}

/// Kernels that are loaded together, and all else that their code depends on.
#[derive(Clone, PartialEq)]
struct Group {
    kernels: Vec<Kernel>,
    tables: Vec<(Buffer, Vec<Expr>)>,
    fast_math: bool,
}

impl Group {
    fn of(function: &Function, includes: impl FnMut(&&Kernel) -> bool) -> Group {
        let kernels: Vec<Kernel> = function.kernels.iter().filter(includes).cloned().collect();
        let (mut read, mut seen) = (Set::default(), Set::default());
        for kernel in &kernels {
            for_each_expr(&kernel.body, &mut |expr| {
                expr.walk_unseen(&mut seen, &mut |node| {
                    if let Kind::Load { buffer, .. } = *node.kind() {
                        read.insert(buffer);
                    }
                    node.has_loads()
                });
            });
        }
        let tables = function.constants.iter();
        let tables = tables.filter(|table| read.contains(&table.buffer));
        Group {
            kernels,
            tables: tables.map(|it| (it.buffer, it.values.clone())).collect(),
            fast_math: function.fast_math,
        }
    }

    fn program(&self) -> Result<DeviceProgram, Error> {
        let rewrite = |kernel: &Kernel| {
            let mut scalar = lanes::scalarize(kernel).map_err(|fault| {
                Error::new(format!("the kernel `{}` cannot run: {fault}", kernel.name))
            })?;
            widen::widen(&mut scalar);
            Ok(match kernel.narrow {
                true => narrow::narrow(scalar),
                false => scalar,
            })
        };
        let kernels = Var::numbered_from(FIRST_VARIABLE, || {
            self.kernels.iter().map(rewrite).collect::<Result<_, _>>()
        });
        let tables = self.tables.iter().cloned();
        Ok(DeviceProgram {
            kernels: kernels?,
            constants: (tables.map(|(buffer, values)| Constant { buffer, values })).collect(),
            fast_math: self.fast_math,
        })
    }
}
