//! What a pipeline's macro says about it, as constants.

use crate::Metadata;
use crate::runtime::{CpuLevel, Entry};

/// A description that is known to be true.
#[derive(Clone, Copy)]
pub struct Exported(&'static Description);

impl Exported {
    /// # Safety
    /// Each instance's metadata and forms are those of its entries' arguments.
    pub const unsafe fn new(description: &'static Description) -> Exported {
        Exported(description)
    }

    pub(super) fn description(self) -> &'static Description {
        self.0
    }
}

/// What `python_module!` can list.
#[diagnostic::on_unimplemented(
    message = "a `#[kernel]` cannot be a function of a Python module",
    label = "list a `#[pipeline]` that calls it"
)]
pub trait Listed {
    fn exported(self) -> Exported;
}

impl Listed for Exported {
    fn exported(self) -> Exported {
        self
    }
}

pub struct Description {
    /// The lines of the doc comment.
    pub doc: &'static [&'static str],
    /// The names of the parameters that a caller passes.
    pub parameters: &'static [&'static str],
    /// The names of the generic parameters.
    pub generics: &'static [&'static str],
    pub returns_tuple: bool,
    pub instances: &'static [Compiled],
}

/// One instance. Its forms take up the metadata's arguments in order, the parameters' first.
pub struct Compiled {
    pub metadata: Metadata,
    /// The text of each generic argument, with no spaces.
    pub generics: &'static [&'static str],
    pub parameters: &'static [Form],
    pub results: &'static [Form],
    pub required: &'static [(CpuLevel, Entry)],
    /// Code from an old prebuilt archive would take a tile's edges for its image's.
    pub takes_parts: bool,
    /// The unnamed schedule, and then those that the metadata names.
    pub schedules: &'static [Schedule],
}

pub struct Schedule {
    /// Only code from a prebuilt archive may not, and then it is given copies.
    pub takes_any_layout: bool,
    pub has_kernels: bool,
    pub entries: &'static [(CpuLevel, Entry)],
}

/// How a parameter or a result is made of the compiled function's arguments.
pub enum Form {
    /// `holds_arrays` tells `[T; 1]` from `T`.
    Buffer {
        holds_arrays: bool,
    },
    List(&'static Form),
    Element,
    Char,
    /// Also an array that is no element.
    Tuple(&'static [Form]),
    /// A `bool`, and then the content.
    Option(&'static Form),
    Struct(Constructor),
    /// A discriminant, and then the fields of every variant.
    Enum(&'static str, &'static [(Constructor, i64)]),
}

/// A struct, or a variant of an enum.
pub struct Constructor {
    pub name: &'static str,
    /// The name of a tuple's field is its number.
    pub fields: &'static [(&'static str, Form)],
}
