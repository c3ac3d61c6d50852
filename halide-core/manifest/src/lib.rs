//! What the build script and the macros both know: how to read a signature, how to report a mistake,
//! and the manifest, through which the first tells the second what it found.
//!
//! The manifest is a folder. Its file [`PACKAGE_FILE`] holds a [`Package`], and each pipeline or
//! helper has a file, named by its tokens' fingerprint, that holds a list of [`Entry`]s: one for
//! each place and each crate in which those tokens stand.

mod closures;
mod codec;
pub mod configure;
pub mod diagnostic;
mod extern_stage;
pub mod kernel;
mod layout;
pub mod limits;
mod nesting;
mod results;
pub mod signature;
pub mod span;
mod stack;
mod tokens;

pub use closures::{MatchesArguments, Surroundings, for_each_closure, for_each_macro_argument};
pub use codec::{
    HEADER_BYTES, Reader, Record, Unreadable, Writer, checksum, decode, decode_as, decode_with,
    encode, encode_as, encode_with,
};
pub use extern_stage::extern_stage_symbol;
pub use layout::{Constructor, Enumeration, Layout, Part, Passed};
pub use nesting::{MACRO_STACK_BYTES, check_nesting};
pub use results::Returned;
pub use signature::{
    BufferType, Parameter, ParameterKind, Signature, attribute_arguments, compiled_attribute,
    find_attribute,
};
pub use stack::{STACK_BYTES, with_large_stack};
pub use tokens::{ItemTokens, TokenRange};

/// Changes with the layout of any record, and with the calling convention.
pub const VERSION: u32 = 8;

/// The variable in which the build script gives rustc the manifest's folder.
pub const FOLDER_VARIABLE: &str = "HALIDE_MANIFEST";

/// The variable in which it gives a digest of the whole manifest, and so of the libraries, which are
/// named by their contents. Each expansion depends on it, for the sake of compiler caches.
pub const DIGEST_VARIABLE: &str = "HALIDE_MANIFEST_DIGEST";

pub const PACKAGE_FILE: &str = "package";

/// The name that stands for the path of `halide-rt` in the Rust that the manifest holds.
pub const RUNTIME_IN_CHECKS: &str = "__halide_rt";

/// The name that stands for the user's own tokens in an [`Edit`].
pub const TOKENS_IN_CHECKS: &str = "__tokens";

records! {
    pub struct Package {
        /// A nested build can inherit another package's [`FOLDER_VARIABLE`].
        pub name: String,
        /// The name under which it depends on `halide-rt`.
        pub runtime_crate: String,
    }

    pub struct Entry {
        pub site: Site,
        pub findings: Findings,
    }

    /// Where an item stands, and how its crate is compiled.
    pub struct Site {
        /// A canonical path.
        pub file: String,
        /// The line of the function's name.
        pub line: u32,
        pub crate_name: String,
        pub is_binary: bool,
        /// The value of `cfg(test)`, where the crate depends on it.
        pub test: Option<bool>,
    }

    pub struct Findings {
        pub errors: Vec<Message>,
        /// `None` if the front end never reached the item.
        pub hints: Option<Hints>,
        /// Items that see the names around the function.
        pub checks: Vec<Check>,
        /// Changes to the body.
        pub edits: Vec<Edit>,
        /// What the script took the `cfg`s inside the item to be.
        pub answers: Vec<Answer>,
        /// For a helper that the front end can read: whether rustc compiles it too.
        pub is_ordinary: Option<bool>,
        /// It stands in an `impl` or a `trait`.
        pub is_member: bool,
        /// It implements a trait's method that ordinary Rust can call, and so can take no other bound.
        pub has_fixed_bounds: bool,
        /// For a pipeline with no error.
        pub code: Option<Code>,
    }

    pub struct Message {
        /// `None` stands for the function's name.
        pub tokens: Option<TokenRange>,
        pub text: String,
    }

    /// What the front end inferred and rustc cannot. Types are Rust's text.
    pub struct Hints {
        /// The generic arguments at which the body is checked.
        pub generics: Vec<String>,
        /// In the order of [`for_each_closure`].
        pub closures: Vec<Option<ClosureHint>>,
    }

    pub struct ClosureHint {
        /// The type of the value, if the closure is a stage.
        pub element: Option<String>,
        /// Empty if they are not known.
        pub parameters: Vec<String>,
    }

    /// Rust that compiles only if rustc reads some tokens as the front end did.
    pub struct Check {
        /// Where its errors are reported.
        pub tokens: Option<TokenRange>,
        pub code: String,
    }

    pub struct Edit {
        pub check: Check,
        /// The token before which the check stands. With none, it takes the place of its own tokens.
        pub before: Option<u32>,
    }

    pub struct Answer {
        /// Of the predicate's tokens.
        pub fingerprint: String,
        pub holds: bool,
    }

    pub struct Code {
        /// The static library that defines the symbols, if there are any.
        pub library: Option<String>,
        /// In the order of the signature's instances.
        pub instances: Vec<Instance>,
        pub reflection: Option<Reflection>,
    }

    /// What a kernel says about itself.
    pub struct Reflection {
        /// Its place among the kernels of its module.
        pub ordinal: u32,
        /// The bits of [`kernel::SIGNATURE_BITS`].
        pub signature: u32,
        pub inputs: Vec<Slot>,
        pub outputs: Vec<Slot>,
        /// The uniforms that are buffers.
        pub gathered: Vec<Slot>,
        /// The others, laid out as one struct of C.
        pub uniforms: Vec<Slot>,
        pub uniform_bytes: u32,
        pub uniform_alignment: u32,
    }

    pub struct Slot {
        pub name: String,
        /// As Rust writes it.
        pub scalar: String,
        pub components: u32,
        pub dimensions: u32,
        pub offset: u32,
    }

    pub struct Instance {
        pub arguments: Vec<Argument>,
        /// Of each parameter that is a value, and of each result that is no `Out`.
        pub parameters: Vec<Layout>,
        pub results: Vec<Layout>,
        pub required: Vec<Variant>,
        /// The unnamed schedule, and then the named ones.
        pub schedules: Vec<Vec<Variant>>,
    }

    /// A function for one CPU level. Lists of them have the best level first.
    pub struct Variant {
        pub cpu: String,
        pub symbol: String,
        pub has_kernels: bool,
        pub takes: Takes,
    }

    pub struct Argument {
        pub name: String,
        /// `Scalar`, `Input`, `Output` or `InOut`.
        pub kind: String,
        pub scalar: String,
        pub components: u32,
        pub dimensions: u32,
        /// These three are Rust expressions.
        pub min: Option<String>,
        pub max: Option<String>,
        pub default: Option<Vec<String>>,
        /// `Value` or `List`, for a part of such a result.
        pub result: Option<String>,
        /// For the discriminant of an enum: each variant's name and discriminant.
        pub variants: Vec<(String, i64)>,
    }
}

/// The buffers that compiled code can be given. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Takes {
    /// Whole images alone. Only old archives have such code.
    #[default]
    Wholes,
    /// Parts of larger images too. An element's components are side by side, and rows on a device are dense.
    Parts,
    AnyLayout,
}

// Prebuilt archives hold these places.
store_variants! { Takes { Wholes, Parts, AnyLayout } }
