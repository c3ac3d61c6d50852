//! The result of lowering. [`abi`](crate::abi) says how its functions are called.

use super::{Block, Buffer, Expr, Interface, Kernel, Origins, Scalar, ScalarKernels, Target, Var};
use halide_manifest::diagnostic::Diagnostic;
use std::sync::Arc;

/// What becomes one object file.
#[derive(Clone, Debug)]
pub struct Module {
    pub target: Target,
    pub functions: Vec<Function>,
    pub buffers: Vec<ConstantBuffer>,
    /// Each is compiled for its own target. A library holds its object beside this module's, and a
    /// single object holds it as a buffer of this name.
    pub submodules: Vec<(String, Module)>,
    /// What may define the functions that these call, or call the internal ones.
    pub external_code: Vec<ExternalCode>,
}

/// Read-only bytes under the symbol `name`, aligned to 64 bytes. `NAME_size` is their number, as a
/// `uint64_t`.
#[derive(Clone, Debug)]
pub struct ConstantBuffer {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// A file that was compiled elsewhere. The name is for messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExternalCode {
    /// LLVM's bitcode or text, which becomes part of the module's own code.
    Llvm { name: String, bytes: Vec<u8> },
    /// An object file, which goes beside the module's own in a static library.
    Object { name: String, bytes: Vec<u8> },
}

impl Module {
    pub fn new(target: Target, functions: Vec<Function>) -> Module {
        Module {
            target,
            functions,
            buffers: Vec::new(),
            submodules: Vec::new(),
            external_code: Vec::new(),
        }
    }

    /// The module's functions as text, one after another.
    pub fn text(&self) -> String {
        let functions: Vec<_> = self.functions.iter().map(ToString::to_string).collect();
        functions.join("\n")
    }

    /// The function with this symbol.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// One module with the parts of both, unless their targets differ or a name is in both.
    /// Submodules of one name are linked in turn.
    pub fn link(mut self, mut other: Module) -> Result<Module, String> {
        if self.target != other.target {
            let [ours, theirs] = [self.target, other.target]
                .map(|target| format!("{} ({})", target.triple, target.cpu.name()));
            return Err(format!(
                "a module for {ours} cannot be linked with one for {theirs}"
            ));
        }
        for (name, ours) in &mut self.submodules {
            if let Some(place) = other.submodules.iter().position(|(other, _)| other == name) {
                let empty = Module::new(ours.target.clone(), Vec::new());
                *ours = std::mem::replace(ours, empty).link(other.submodules.remove(place).1)?;
            }
        }
        let ours = self.names();
        if let Some(clash) = other.names().iter().find(|name| ours.contains(name)) {
            return Err(format!("both modules define `{clash}`"));
        }
        self.functions.extend(other.functions);
        self.buffers.extend(other.buffers);
        self.submodules.extend(other.submodules);
        for code in other.external_code {
            if !self.external_code.contains(&code) {
                self.external_code.push(code);
            }
        }
        Ok(self)
    }

    /// The modules that a library compiles one by one: each submodule, and last this one as `name`.
    pub fn into_parts(mut self, name: &str) -> Vec<(String, Module)> {
        let mut parts = std::mem::take(&mut self.submodules);
        parts.push((name.to_owned(), self));
        parts
    }

    /// The same module with a buffer in place of each submodule, whose object `compile` makes.
    pub fn resolve_submodules<E>(
        mut self,
        mut compile: impl FnMut(&Module) -> Result<Vec<u8>, E>,
    ) -> Result<Module, E> {
        for (name, submodule) in std::mem::take(&mut self.submodules) {
            let bytes = compile(&submodule)?;
            self.buffers.push(ConstantBuffer { name, bytes });
        }
        Ok(self)
    }

    /// The external code that is no part of the module's own object.
    pub fn external_objects(&self) -> impl Iterator<Item = &[u8]> {
        self.external_code.iter().filter_map(|code| match code {
            ExternalCode::Object { bytes, .. } => Some(&bytes[..]),
            ExternalCode::Llvm { .. } => None,
        })
    }

    /// Every name that the module and its C interface define.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for function in &self.functions {
            names.push(function.name.clone());
            names.extend(function.interface.names());
        }
        let buffers = self.buffers.iter().map(|buffer| &buffer.name);
        for name in buffers.chain(self.submodules.iter().map(|(name, _)| name)) {
            names.extend([name.clone(), format!("{name}_size")]);
        }
        names
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    /// The symbol.
    pub name: String,
    pub interface: Interface,
    pub parameters: Vec<Parameter>,
    pub constants: Vec<Constant>,
    /// Float operations may be fused, and a division may become a product with the reciprocal.
    pub fast_math: bool,
    pub body: Block,
    /// What the body launches.
    pub kernels: Vec<Kernel>,
    /// The same kernels, rewritten for real devices.
    pub scalar_kernels: ScalarKernels,
    /// What the user may want to know, such as a vectorised loop that runs lane by lane.
    pub remarks: Vec<Diagnostic>,
    pub origins: Arc<Origins>,
}

#[derive(Clone, Debug)]
pub enum Parameter {
    /// The argument points at these values, side by side.
    Scalars(Vec<Var>),
    /// The argument points at an [`abi::Buffer`](crate::abi::Buffer). Index 0 is at `host`, and others may be negative.
    /// A buffer that is written overlaps no other, and is aligned only for its scalars.
    Buffer {
        buffer: Buffer,
        dims: Vec<ParameterDimension>,
        spacing: ParameterSpacing,
        written: bool,
    },
    /// A list of items made of this type, which a [`Delivery`](crate::Delivery) fills. Only the
    /// runtime knows what the argument points at.
    List(Scalar),
}

impl Parameter {
    /// All that it binds.
    pub fn vars(&self) -> Vec<Var> {
        match self {
            Parameter::Scalars(vars) => vars.clone(),
            Parameter::List(_) => Vec::new(),
            Parameter::Buffer { dims, spacing, .. } => {
                let vars = dims.iter().flat_map(|dim| dim.vars());
                vars.chain(spacing.component_stride)
                    .chain(spacing.first)
                    .collect()
            }
        }
    }
}

/// The `Index` variables that receive these fields of an [`abi::Buffer`](crate::abi::Buffer), if the function wants them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ParameterSpacing {
    pub component_stride: Option<Var>,
    pub first: Option<Var>,
}

/// The `Index` variables that receive an [`abi::Dimension`](crate::abi::Dimension).
#[derive(Clone, Copy, Debug)]
pub struct ParameterDimension {
    pub min: Var,
    pub extent: Var,
    pub stride: Var,
    /// Those that receive the same dimension of the whole image, if the function wants it.
    pub whole: Option<crate::Dimension>,
}

impl ParameterDimension {
    /// For a buffer that stands alone, with new variables that are named after it.
    pub fn fresh(buffer: &str) -> Self {
        let [min, extent, stride] =
            ["min", "extent", "stride"].map(|what| Var::index(&format!("{buffer}.{what}")));
        ParameterDimension {
            min,
            extent,
            stride,
            whole: None,
        }
    }

    /// The min, the extent and the stride, and then any min and extent of the whole.
    pub fn vars(&self) -> impl Iterator<Item = Var> + use<> {
        let whole = self.whole.into_iter().flat_map(crate::Dimension::vars);
        [self.min, self.extent, self.stride]
            .into_iter()
            .chain(whole)
    }
}

/// A read-only buffer in the compiled code.
#[derive(Clone, Debug)]
pub struct Constant {
    pub buffer: Buffer,
    pub values: Vec<Expr>,
}
