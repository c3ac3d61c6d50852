//! From the parser's tree to ours. What the language lacks is refused here.
//!
//! Every node of the parser is taken apart with all its fields named, and never with `..`. So a field
//! that a new release of the parser adds stops the build, and none that changes a program's meaning
//! can be passed over. A field that is bound to `_` is punctuation, or says something that only the
//! borrow checker or the privacy rules use.

mod control;
mod expressions;
mod foreign;
mod functions;
mod items;
mod macros;
mod patterns;
mod types;

pub use items::{imports, receiver_of, style_of, take_members};

use crate::ast::{Generics, Node, NodeId, Path, Site, Syntax, Word};
use crate::index::{Index, Marked, Paths};
use halide_manifest::configure::is_inert;
use halide_manifest::diagnostic::{Result, Span};
use halide_manifest::span::{convert, span_of, syn_error};
use halide_manifest::{find_attribute, limits, refuse};

pub struct Reader<'a> {
    index: &'a mut Index,
    site: Site,
    file: u32,
    depth: usize,
    /// How many ways to leave a loop have been read.
    jumps: usize,
    /// Among a function's parameters: its generics, to which each `impl Trait` adds.
    open_generics: Option<Generics>,
    pub paths: Paths,
    /// The marked functions that stand inside the item.
    marked: &'a mut Vec<Marked>,
}

impl<'a> Reader<'a> {
    pub fn new(index: &'a mut Index, site: Site, file: u32, marked: &'a mut Vec<Marked>) -> Self {
        Reader {
            paths: Paths::new(index),
            index,
            site,
            file,
            depth: 0,
            jumps: 0,
            open_generics: None,
            marked,
        }
    }

    /// Refuses each attribute that could mean something, apart from those named in `used`.
    fn attributes(&self, attributes: &[syn::Attribute], used: &[&str]) -> Result<()> {
        for attribute in attributes.iter().filter(|attribute| !is_inert(attribute)) {
            let is = |name| find_attribute(std::slice::from_ref(attribute), name).is_some();
            // The `cfg_attr`s that configuring leaves stand for inert attributes.
            if is("cfg_attr") || used.iter().any(|name| is(name)) {
                continue;
            }
            let message = if is("schedule") {
                "`#[schedule]` goes on a block that stands directly in a pipeline's body"
            } else if is("reassociate") {
                "`#[reassociate]` goes on an update: a `for` loop or an assignment"
            } else if is("cfg") {
                "`#[cfg]` cannot remove this: put it on a statement, an item of a list, a field or an arm"
            } else {
                "the build script expands no macro, so it cannot tell what this attribute does: remove it"
            };
            refuse!(self.span(attribute), "{message}");
        }
        Ok(())
    }

    fn no_attributes(&self, attributes: &[syn::Attribute]) -> Result<()> {
        self.attributes(attributes, &[])
    }

    /// Refuses a keyword, or other tokens, that the language has no meaning for.
    fn absent(&self, tokens: &Option<impl quote::ToTokens>, what: &str) -> Result<()> {
        match tokens {
            Some(tokens) => refuse!(self.span(tokens), "a pipeline has no {what}"),
            None => Ok(()),
        }
    }

    fn parsed<T>(&self, result: syn::Result<T>) -> Result<T> {
        result.map_err(|error| syn_error(self.file, &error))
    }

    /// Runs `read` one level deeper.
    fn nested<T>(
        &mut self,
        span: impl FnOnce(&Self) -> Span,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth >= limits::NESTING {
            refuse!(
                span(self),
                "this is nested more than {} levels deep: name its parts with `let`",
                limits::NESTING
            );
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Runs `read`, and leaves its paths out of the source key. What they lead to is in the key if
    /// the pipeline uses it.
    fn outside_key<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let paths = std::mem::take(&mut self.paths);
        let result = read(self);
        self.paths = paths;
        result
    }

    /// A path of one name that the user wrote.
    fn written_name(&mut self, span: Span, name: Word) -> Path {
        self.paths.add(std::slice::from_ref(&name), self.site.scope);
        self.made_name(span, name)
    }

    fn made_name(&self, span: Span, name: Word) -> Path {
        Path {
            span,
            site: self.site,
            is_global: false,
            qualifier: None,
            names: vec![name],
            generics: vec![Vec::new()],
            is_shorthand: false,
        }
    }

    fn next_id(&mut self) -> NodeId {
        self.index.next_node += 1;
        self.index.next_node
    }

    fn node(&mut self, span: Span, syntax: Syntax) -> Node {
        Node {
            id: self.next_id(),
            span,
            syntax,
        }
    }

    fn at(&self, span: proc_macro2::Span) -> Span {
        convert(self.file, span)
    }

    /// Takes time in proportion to the tokens, so it is for leaves and errors.
    fn span(&self, tokens: &impl quote::ToTokens) -> Span {
        span_of(self.file, tokens)
    }
}
