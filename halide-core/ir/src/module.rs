//! The result of lowering, and how compiled code is called.
//!
//! Every function is `extern "C" fn(runtime: *const Runtime, arguments: *const *const c_void) ->
//! i32`, and returns 0 or an [`ErrorCode`](super::ErrorCode). There is one argument for each
//! [`Parameter`]. The runtime's table and its structures are, in C:
//!
//! ```c
//! struct Dimension { int64_t min, extent, stride; };     // The stride counts scalars.
//! // `host` is at the min corner.
//! struct Buffer { void *host; const struct Dimension *dims; struct Mirror *mirror; };
//! struct Part { uint64_t kind, bits; const char *text; };
//! // Kinds: 0 is `bits` bytes of UTF-8 at `text`; 1 i64; 2 u64; 3 f32 (low bits); 4 f64; 5 bool.
//! struct Bytes { void *start; size_t length; };
//! typedef int32_t Task(const struct Runtime *, const void *closure, int64_t index);
//!
//! // A buffer's memory on both sides. Only the first field is for compiled code, and it never changes.
//! struct Mirror { void *host; /* The runtime's own fields follow. */ };
//! // Kernels that are loaded together, on first use. Both structures are writable data, with `state` null at
//! // first and the runtime's alone. A form that was not built is {null, 0}. A zero byte follows each text, uncounted.
//! struct Code { void *state; size_t needs; struct Bytes ptx, opencl, simulated; };
//! // Needs: 1 f64; 2 correctly rounded f32 division and square root; 4 f32 denormals; 8 64-bit atomics.
//! struct Kernel {
//!     void *state;
//!     struct Code *code;
//!     const char *name;     // The entry's name in the code, ending in a zero byte.
//!     struct Bytes writes;  // A byte for each buffer: 1 if the kernel writes it, else 0.
//!     struct Bytes sizes;   // A byte for each value: its size, 1, 2, 4 or 8. A bool is one byte.
//! };
//! struct Shape { int64_t grid[3], threads[3], shared_bytes; };
//!
//! struct Runtime {
//!     // Aligned to 64 bytes. Null on failure, which the runtime has then reported. Never for 0.
//!     void *(*allocate)(const struct Runtime *, size_t bytes);
//!     void (*release)(const struct Runtime *, void *memory, size_t bytes);
//!     // Returns once every task that began has ended: 0, or one failed task's code.
//!     int32_t (*parallel_for)(const struct Runtime *, Task *, const void *closure,
//!                             int64_t min, int64_t extent);
//!     int64_t (*thread_count)(const struct Runtime *);
//!     // With a code of 0 it prints the message, which is no failure.
//!     void (*report)(const struct Runtime *, int32_t code, const struct Part *, size_t count);
//!     // Both take the keys and then the results. `recall` fills the results and returns 1 on a hit.
//!     int32_t (*recall)(const struct Runtime *, const struct Bytes *, size_t keys, size_t results);
//!     void (*remember)(const struct Runtime *, const struct Bytes *, size_t keys, size_t results);
//!     // Holds nothing yet. `host` is aligned to 64 bytes, or null unless `on_host`. `bytes` may be 0. Null on
//!     // failure, as for `allocate`. Device memory is taken by the first launch that uses it.
//!     struct Mirror *(*allocate_mirror)(const struct Runtime *, size_t bytes, int32_t on_host);
//!     // Queued kernels may still use it. Null does nothing.
//!     void (*release_mirror)(const struct Runtime *, struct Mirror *);
//!     // These two return 0, or a code that the runtime has reported and that the function must return.
//!     int32_t (*use_on_host)(const struct Runtime *, struct Mirror *, int32_t writes);
//!     // Each value is stored, in its own type, at the start of its 8 bytes.
//!     int32_t (*launch)(const struct Runtime *, struct Kernel *, const struct Shape *,
//!                       struct Mirror *const *buffers, const uint64_t *values);
//!     // Only a function that is built for the simulator calls this, on entry. It goes on if the result is 1, and
//!     // otherwise returns that.
//!     int32_t (*simulate)(const struct Runtime *, const void *code, uint64_t length, const void *const *arguments);
//!     // Only a function that is built for the profiler calls this. `place` points into a text that has a line for
//!     // the function and one for each stage: a name, a tab and the bytes on the stack. The result is the thread's
//!     // slot, where the code stores the line that it is at. Events: 0 a task begins; 1 the call begins, and `bytes`
//!     // is the text's length; 2 it ends; 3 and 4 a stage takes and frees `bytes`.
//!     const char **(*profile)(const struct Runtime *, int32_t event, const char *place, size_t bytes);
//! };
//! ```
//!
//! On the device, a kernel takes a global pointer to index 0 of each buffer, then the values, then three `int64_t`s
//! that it adds to its block's position. In OpenCL C a `__local uint4 *` to the shared memory always follows; in PTX
//! that is the dynamic shared memory.
//!
//! Only a function with kernels reads `mirror`. Its buffers have no negative stride and no gaps, so index 0 starts the
//! device's memory, aligned to 16 bytes. An output that is not also read holds nothing until its first use, so the
//! function must write all of it, and must not use it before the entry checks have passed.
//!
//! Prebuilt archives hold code that follows this convention, so it only grows: a field or an entry
//! may be added at the end, and none may move or change its meaning.

use super::{Block, Buffer, Expr, Interface, Kernel, Origins, ScalarKernels, Target, Var};
use halide_manifest::diagnostic::Diagnostic;
use std::sync::Arc;

/// What becomes one object file.
#[derive(Clone, Debug)]
pub struct Module {
    pub target: Target,
    pub functions: Vec<Function>,
    pub buffers: Vec<ConstantBuffer>,
    /// Each is compiled for its own target, and its object becomes a buffer of this name.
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
    pub fn link(mut self, other: Module) -> Result<Module, String> {
        if self.target != other.target {
            let [ours, theirs] = [self.target, other.target]
                .map(|target| format!("{} ({})", target.triple, target.cpu.name()));
            return Err(format!(
                "a module for {ours} cannot be linked with one for {theirs}"
            ));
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
    /// The argument points at a `struct Buffer`. Index 0 is at `host`, and others may be negative.
    /// A buffer that is written overlaps no other, and is aligned only for its scalars.
    Buffer {
        buffer: Buffer,
        dims: Vec<ParameterDimension>,
        written: bool,
    },
}

/// The `Index` variables that receive a `struct Dimension`.
#[derive(Clone, Copy, Debug)]
pub struct ParameterDimension {
    pub min: Var,
    pub extent: Var,
    pub stride: Var,
}

/// A read-only buffer in the compiled code.
#[derive(Clone, Debug)]
pub struct Constant {
    pub buffer: Buffer,
    pub values: Vec<Expr>,
}
