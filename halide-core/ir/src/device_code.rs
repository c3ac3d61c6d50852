//! What the back ends for devices take, and what the host's code embeds of their work.

use crate::abi::Api;
use crate::{Constant, Kernel, Stmt, for_each_stmt};
use std::sync::Arc;

/// A function's kernels as the back ends take them, in the order of the originals.
///
/// Their bodies have no vectors, no remainder of floats and no masked store, and each store is
/// plain or atomic. In a [`Kernel::narrow`] one, loops and positions are `I32`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScalarKernels {
    pub common: Vec<Kernel>,
    /// The same, with no barrier or exchange in a branch.
    pub opencl: Vec<Kernel>,
}

/// Some [`ScalarKernels`], which are compiled together.
#[derive(Clone)]
pub struct DeviceProgram {
    pub kernels: Vec<Kernel>,
    /// The tables that they read.
    pub constants: Vec<Constant>,
    pub fast_math: bool,
}

/// The contents of an [`abi::Code`](crate::abi::Code).
#[derive(Clone, Debug, Default)]
pub struct DeviceCode {
    pub needs: u16,
    /// For each [`Api`], if it was built.
    pub forms: [Option<Arc<[u8]>>; Api::ALL.len()],
}

/// The code of a function's usual kernels, and then that of its rare ones.
pub type FunctionCode = [DeviceCode; 2];

impl Kernel {
    /// Its name in device code, where the prefix keeps it clear of the language's own words.
    pub fn entry_name(&self) -> String {
        format!("halide_{}", self.name)
    }

    /// The `writes` and the `sizes` of its [`abi::Kernel`](crate::abi::Kernel).
    pub fn signature(&self) -> [Vec<u8>; 2] {
        let writes = self.buffers.iter().map(|it| it.written.into());
        let sizes = self
            .parameters
            .iter()
            .map(|it| it.ty().scalar.bytes() as u8);
        [writes.collect(), sizes.collect()]
    }

    /// Whether any statement, at any depth, passes `test`.
    pub fn has(&self, test: impl Fn(&Stmt) -> bool) -> bool {
        let mut found = false;
        for_each_stmt(&self.body, &mut |stmt| found = found || test(stmt));
        found
    }
}
