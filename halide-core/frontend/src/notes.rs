//! What the macros' expansions need to know about a pipeline and the helpers that it calls.

use crate::index::ItemId;
use halide_manifest::diagnostic::Span;

/// Each closure and each helper has one note, the first. Types are as Rust writes them.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub closures: Vec<ClosureNote>,
    pub helpers: Vec<HelperUse>,
    pub checks: Vec<Check>,
    pub calls: Vec<CallNote>,
    /// The items of the user's that the result depends on.
    pub(crate) used: Vec<ItemId>,
}

/// How some code of a dependency was reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallNote {
    pub within: Span,
    pub at: Span,
}

impl CallNote {
    /// The package's own tokens that lead to a place in a dependency.
    pub fn origin(notes: &[CallNote], place: Span) -> Option<Span> {
        let caller = |inner: &Span| {
            let holds = |CallNote { within, .. }: &&CallNote| {
                within.file == inner.file && within.start <= inner.start && inner.end <= within.end
            };
            Some(notes.iter().find(holds)?.at)
        };
        // A function inside another may call that one.
        std::iter::successors(caller(&place), caller)
            .take(notes.len())
            .last()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClosureNote {
    /// From the first `|` to the end of the body.
    pub span: Span,
    /// The type of the value, if the closure is a stage.
    pub element: Option<String>,
    pub parameters: Vec<String>,
    /// rustc could not check its body without being told its parameters.
    pub needs_annotation: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HelperUse {
    /// Of the helper's name, where it is defined.
    pub span: Span,
    pub generics: Vec<String>,
}

/// Rust that compiles only if rustc reads something as the front end did.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// The name of the function whose macro must write it. `None` stands for the pipeline.
    pub owner: Option<Span>,
    /// The tokens that it is about.
    pub at: Span,
    pub placement: Placement,
    pub code: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// Items that see the names around the function.
    Beside,
    /// Items at the start of its body.
    First,
    /// Items before this token, which starts a block.
    Before(Span),
    /// An expression in place of the tokens, which it holds.
    Around,
    /// The same, needed only where closures are made into stages.
    AroundStage,
}
