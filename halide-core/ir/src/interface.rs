//! How a function is seen from outside its module.

use super::{Argument, BufferArgument, Expr, Pipeline, Scalar};
use halide_manifest::{Passed, Reflection};
use std::fmt;

/// The default is a plain external symbol, which is all that Rust needs.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    pub linkage: Linkage,
    /// For a function that programs in C or C++ call.
    pub export: Option<Export>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    /// Only the module's own code can call it, and it has no wrappers.
    Internal,
    #[default]
    External,
    /// Its export also has `NAME_argv` and `NAME_metadata`.
    ExternalWithMetadata,
}

/// A wrapper with Halide's C interface.
#[derive(Clone, Debug, PartialEq)]
pub struct Export {
    pub name: ExportedName,
    /// The name with which errors begin.
    pub pipeline: String,
    /// One for each of the function's parameters.
    pub arguments: Vec<ExportedArgument>,
    /// As in [`Pipeline`]: what the arguments are parts of.
    pub parameters: Vec<Passed>,
    pub results: Vec<Passed>,
    /// Adds a first parameter, which the handlers receive.
    pub has_user_context: bool,
    /// The symbol of the function that answers queries for bounds.
    pub bounds: String,
    /// For the launch of a kernel, which then has `NAME_kernel_metadata`.
    pub reflection: Option<Reflection>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExportedName {
    /// Those of a name of C++'s, which is mangled. `None` for a name of C's.
    pub namespaces: Option<Vec<String>>,
    pub word: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExportedArgument {
    pub name: String,
    pub scalar: Scalar,
    /// The length of an array, or else 0.
    pub length: usize,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Scalar {
        min: Option<Expr>,
        max: Option<Expr>,
        /// One for each component.
        default: Option<Vec<Expr>>,
    },
    Buffer {
        dimensions: usize,
        is_read: bool,
        is_written: bool,
        /// A call is refused unless `host` is a multiple of this. It starts as a scalar's size.
        alignment: u32,
    },
    /// A returned `Vec`.
    List,
}

impl Interface {
    /// The export, unless the linkage hides it.
    pub fn visible_export(&self) -> Option<&Export> {
        self.export
            .as_ref()
            .filter(|_| self.linkage != Linkage::Internal)
    }

    /// The names that its wrappers take.
    pub fn names(&self) -> Vec<String> {
        let Some(Export { name, .. }) = self.visible_export() else {
            return Vec::new();
        };
        let path = name.to_string();
        let suffixes = [
            "",
            "_argv",
            "_metadata",
            "_kernel_metadata",
            "_old_buffer_t",
        ];
        suffixes
            .map(|suffix| path.trim_start_matches("::").to_owned() + suffix)
            .into()
    }
}

impl ExportedName {
    /// A name with `::`, such as `filters::blur` or `::blur`, is C++'s.
    pub fn parse(text: &str) -> Result<ExportedName, String> {
        let path = text.strip_prefix("::").unwrap_or(text);
        let mut words: Vec<String> = path.split("::").map(str::to_owned).collect();
        if let Some(word) = words.iter().find(|word| !is_identifier(word)) {
            return Err(format!(
                "`{}` cannot be a name in C or C++: export the pipeline under another",
                word.escape_debug()
            ));
        }
        Ok(ExportedName {
            word: words.pop().unwrap_or_default(),
            namespaces: text.contains("::").then_some(words),
        })
    }

    /// The symbol of something that belongs to this name. The lengths keep `a::b` and `a_b` apart.
    pub fn symbol(&self, part: &str) -> String {
        let words = self.namespaces.iter().flatten().chain([&self.word]);
        let path: String = words.map(|word| format!("{}{word}", word.len())).collect();
        format!("halide_rt_{path}_{part}")
    }
}

impl fmt::Display for ExportedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespaces {
            Some(namespaces) => write!(f, "{}::{}", namespaces.join("::"), self.word),
            None => f.write_str(&self.word),
        }
    }
}

impl ExportedArgument {
    pub fn all(pipeline: &Pipeline) -> Vec<ExportedArgument> {
        let length = |components| if components > 1 { components } else { 0 };
        let buffer = |buffer: &BufferArgument, is_read, is_written| ExportedArgument {
            name: buffer.name.clone(),
            scalar: buffer.scalar,
            length: length(buffer.components),
            role: Role::Buffer {
                dimensions: buffer.dims.len(),
                is_read,
                is_written,
                alignment: buffer.scalar.bytes(),
            },
        };
        let arguments = pipeline.arguments.iter().map(|argument| match *argument {
            Argument::Input(input) => buffer(&pipeline.inputs[input.0], true, false),
            Argument::Output(place) if pipeline.is_list(*argument) => ExportedArgument {
                role: Role::List,
                ..buffer(&pipeline.outputs[place].buffer, false, true)
            },
            Argument::Output(place) => {
                let output = &pipeline.outputs[place];
                buffer(&output.buffer, output.in_place_of.is_some(), true)
            }
            Argument::Scalar(place) => {
                let scalar = &pipeline.scalars[place];
                ExportedArgument {
                    name: scalar.name.clone(),
                    scalar: scalar.vars[0].ty().scalar,
                    length: length(scalar.vars.len()),
                    role: Role::Scalar {
                        min: scalar.min,
                        max: scalar.max,
                        default: scalar.default.clone(),
                    },
                }
            }
        });
        arguments.collect()
    }
}

/// Whether C and C++ take it as a name.
pub fn is_identifier(word: &str) -> bool {
    const RESERVED: &str = "alignas alignof and asm auto bitand bitor bool break case catch char class compl concept const \
        constexpr continue decltype default delete do double else enum explicit export extern false float for friend goto if \
        inline int long main mutable namespace new noexcept not nullptr operator or private protected public register requires \
        restrict return short signed sizeof static struct switch template this throw true try typedef typeid typename typeof \
        union unsigned using virtual void volatile while xor buffer_t";
    let is_plain = word
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_plain
        && word.starts_with(|first: char| !first.is_ascii_digit())
        && !RESERVED.split(' ').any(|reserved| reserved == word)
}
