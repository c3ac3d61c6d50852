//! Code for devices, from a function's kernels.
//!
//! A back end turns a [`DeviceProgram`] of scalar kernels into text, which the host's code embeds.

mod needs;

pub use halide_ir::abi::Api;

use crate::Error;
use halide_ir::payload;
use halide_ir::{
    Buffer, Constant, Expr, Function, Kernel, Kind, ScalarKernels, Set, for_each_expr,
};
use halide_ir::{DeviceCode, DeviceProgram, FunctionCode};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

fn text_for(api: Api, group: &Group) -> Result<String, Error> {
    match api {
        Api::Cuda => crate::ptx(&group.program(&group.kernels.common)),
        Api::OpenCl => {
            halide_c::opencl_source(&group.program(&group.kernels.opencl)).map_err(Error::new)
        }
        Api::Simulator => Err(Error::new("the simulator's code is not text")),
    }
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
        text_for(api, &Group::of(function, |_| true)?)
    }

    /// What the host's code embeds for a function.
    pub fn code(&self, function: &Function) -> Result<FunctionCode, Error> {
        let code = |rare| self.compile_once(Group::of(function, |kernel| kernel.rare == rare)?);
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

    /// Threads that want the same group wait for one compilation. The lock covers only the search,
    /// so different groups compile side by side.
    fn compile_once(&self, group: Group) -> Result<DeviceCode, Error> {
        if group.kernels.common.is_empty() || self.apis.is_empty() {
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
        let mut code = DeviceCode {
            needs: needs::of(&group.program(&group.kernels.common)),
            ..DeviceCode::default()
        };
        for &api in self.apis.iter().filter(|&&api| api != Api::Simulator) {
            code.forms[api as usize] = Some(text_for(api, group)?.into_bytes().into());
        }
        Ok(code)
    }
}

/// Kernels that are loaded together, and all else that their code depends on.
#[derive(Clone, PartialEq)]
struct Group {
    kernels: ScalarKernels,
    tables: Vec<(Buffer, Vec<Expr>)>,
    fast_math: bool,
}

impl Group {
    fn of(function: &Function, includes: impl Fn(&&Kernel) -> bool) -> Result<Group, Error> {
        let all = &function.scalar_kernels;
        if all.common.len() != function.kernels.len() {
            return Err(Error::new(
                "the passes for devices have not been run on the kernels",
            ));
        }
        let chosen = |kernels: &[Kernel]| kernels.iter().filter(&includes).cloned().collect();
        let kernels = ScalarKernels {
            common: chosen(&all.common),
            opencl: chosen(&all.opencl),
        };
        let (mut read, mut seen) = (Set::default(), Set::default());
        for kernel in &kernels.common {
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
        Ok(Group {
            kernels,
            tables: tables
                .map(|table| (table.buffer, table.values.clone()))
                .collect(),
            fast_math: function.fast_math,
        })
    }

    fn program(&self, kernels: &[Kernel]) -> DeviceProgram {
        let tables = self.tables.iter().cloned();
        DeviceProgram {
            kernels: kernels.to_vec(),
            constants: (tables.map(|(buffer, values)| Constant { buffer, values })).collect(),
            fast_math: self.fast_math,
        }
    }
}
