//! The result of lowering, and how compiled code is called.
//!
//! Every function is `extern "C" fn(runtime: *const Runtime, arguments: *const *const c_void) ->
//! i32`, and returns 0 or an [`ErrorCode`](super::ErrorCode). There is one argument for each
//! [`Parameter`]. The runtime's table and its structures are, in C:
//!
//! ```c
//! struct Dimension { int64_t min, extent, stride; };     // The stride counts scalars.
//! struct Buffer { void *host; const struct Dimension *dims; };  // `host` is at the min corner.
//! struct Part { uint64_t kind, bits; const char *text; };
//! // Kinds: 0 is `bits` bytes of UTF-8 at `text`; 1 i64; 2 u64; 3 f32 (low bits); 4 f64; 5 bool.
//! struct Bytes { void *start; size_t length; };
//! typedef int32_t Task(const struct Runtime *, const void *closure, int64_t index);
//!
//! struct Runtime {
//!     // Aligned to 64 bytes. Null on failure, which the runtime has then reported. Never for 0.
//!     void *(*allocate)(const struct Runtime *, size_t bytes);
//!     void (*release)(const struct Runtime *, void *memory, size_t bytes);
//!     // Returns once every task that began has ended: 0, or one failed task's code.
//!     int32_t (*parallel_for)(const struct Runtime *, Task *, const void *closure,
//!                             int64_t min, int64_t extent);
//!     int64_t (*thread_count)(const struct Runtime *);
//!     void (*report)(const struct Runtime *, int32_t code, const struct Part *, size_t count);
//!     // Both take the keys and then the results. `recall` fills the results and returns 1 on a hit.
//!     int32_t (*recall)(const struct Runtime *, const struct Bytes *, size_t keys, size_t results);
//!     void (*remember)(const struct Runtime *, const struct Bytes *, size_t keys, size_t results);
//! };
//! ```

use super::{Block, Buffer, Expr, Kernel, Target, Var};
use crate::diagnostic::Diagnostic;

#[derive(Clone, Debug)]
pub struct Module {
    pub target: Target,
    pub functions: Vec<Function>,
}

impl Module {
    pub fn new(target: Target, functions: Vec<Function>) -> Module {
        Module { target, functions }
    }

    /// The function with this symbol.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// One module with the functions of both, unless their targets differ or a name is in both.
    pub fn link(mut self, other: Module) -> Result<Module, String> {
        if self.target != other.target {
            let [ours, theirs] = [self.target, other.target]
                .map(|target| format!("{} ({})", target.triple, target.cpu.name()));
            return Err(format!(
                "a module for {ours} cannot be linked with one for {theirs}"
            ));
        }
        if let Some(clash) = other
            .functions
            .iter()
            .find(|function| self.function(&function.name).is_some())
        {
            return Err(format!("both modules define `{}`", clash.name));
        }
        self.functions.extend(other.functions);
        Ok(self)
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    /// The symbol.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub constants: Vec<Constant>,
    /// Float operations may be fused, and a division may become a product with the reciprocal.
    pub fast_math: bool,
    pub body: Block,
    /// What the body launches.
    pub kernels: Vec<Kernel>,
    /// What the user may want to know, such as a vectorised loop that runs lane by lane.
    pub remarks: Vec<Diagnostic>,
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
