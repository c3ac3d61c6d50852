//! Halide's C interface, as C source around compiled functions.
//!
//! A library is the functions from [`Export::lower`], the [`wrappers()`] and the [`runtime()`]. Only
//! the functions need the code generator, and nothing needs a Rust toolchain for the target.

mod compiler;
mod parameters;
mod wrappers;

pub use compiler::archive;
pub use wrappers::{header, wrappers};

use halide_core::diagnostic;
use halide_core::ir::{Function, Pipeline, Schedule, Target};
use halide_core::lower::{lower, lower_required};

/// `halide_rt.h`, for callers that do not have Halide's own headers.
pub const RUNTIME_HEADER: &str = include_str!("runtime/halide_rt.h");

const DESCRIPTION: &str = include_str!("runtime/description.h");

/// One schedule of a pipeline, as a function that C can call.
#[derive(Clone, Debug)]
pub struct Export<'a> {
    /// Adds `NAME_argv` and `NAME_metadata`. It starts as true.
    pub has_metadata: bool,
    /// Adds a first parameter, which the handlers receive. It starts as false.
    pub has_user_context: bool,
    name: String,
    /// `None` for a name of C's.
    namespaces: Option<Vec<String>>,
    pipeline: &'a Pipeline,
    targets: Vec<Target>,
}

/// A file of C or C++ that includes only the standard library.
#[derive(Clone, Debug)]
pub struct Source {
    pub text: String,
    pub is_cpp: bool,
}

/// The checks, the handlers, the thread pool and the cache, which all libraries can share.
pub fn runtime() -> Source {
    let files = [
        include_str!("runtime/platform.c"),
        RUNTIME_HEADER,
        DESCRIPTION,
        include_str!("runtime/hooks.c"),
        include_str!("runtime/threads.c"),
        include_str!("runtime/memoize.c"),
        include_str!("runtime/cpu.c"),
        include_str!("runtime/table.c"),
        include_str!("runtime/buffers.c"),
        include_str!("runtime/call.c"),
    ];
    Source {
        text: files.concat(),
        is_cpp: false,
    }
}

impl<'a> Export<'a> {
    /// A name with `::`, such as `filters::blur` or `::blur`, is C++'s and is mangled. The targets
    /// are the levels of one triple, the best first.
    pub fn new(name: &str, pipeline: &'a Pipeline, targets: &[Target]) -> Result<Self, String> {
        let mut words: Vec<String> = name
            .strip_prefix("::")
            .unwrap_or(name)
            .split("::")
            .map(str::to_owned)
            .collect();
        if let Some(word) = words.iter().find(|word| !is_identifier(word)) {
            return Err(format!(
                "`{}` cannot be a name in C or C++: export the pipeline under another",
                word.escape_debug()
            ));
        }
        let is_new = |(place, target): (usize, &Target)| {
            target.triple == targets[0].triple && !targets[..place].contains(target)
        };
        if targets.is_empty() || !targets.iter().enumerate().all(is_new) {
            return Err(format!(
                "`{name}` needs one or more different CPU levels of one target"
            ));
        }
        Ok(Export {
            has_metadata: true,
            has_user_context: false,
            name: words.pop().unwrap_or_default(),
            namespaces: name.contains("::").then_some(words),
            pipeline,
            targets: targets.to_vec(),
        })
    }

    /// The functions that the wrappers call: one for each target, with that target's schedule, and
    /// one that answers queries for bounds.
    ///
    /// # Panics
    /// If there is not one schedule for each target.
    pub fn lower(&self, schedules: &[Schedule]) -> diagnostic::Result<Vec<(Target, Function)>> {
        assert_eq!(
            schedules.len(),
            self.targets.len(),
            "one schedule for each target"
        );
        let mut functions = Vec::new();
        for (target, schedule) in self.targets.iter().zip(schedules) {
            functions.push((
                target.clone(),
                lower(
                    self.pipeline,
                    schedule,
                    target,
                    &self.symbol(target.cpu.name()),
                )?,
            ));
        }
        let least = &self.targets[self.targets.len() - 1];
        functions.push((
            least.clone(),
            lower_required(self.pipeline, least, &self.symbol("required"))?,
        ));
        Ok(functions)
    }

    /// The lengths keep `a::b` and `a_b` apart.
    fn symbol(&self, part: &str) -> String {
        let words = self.namespaces.iter().flatten().chain([&self.name]);
        let path: String = words.map(|word| format!("{}{word}", word.len())).collect();
        format!(
            "halide_rt_{path}_{}",
            part.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
        )
    }
}

fn is_identifier(word: &str) -> bool {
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
