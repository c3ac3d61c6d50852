//! The source files of the package and of its libraries, each read and parsed once.

use super::files;
use halide_core::diagnostic::Span;
use halide_core::ir::Map;
use halide_core::manifest::{STACK_BYTES, check_nesting};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Ident, Item, Token};

#[derive(Default)]
pub struct Sources {
    /// In the order of the files' numbers. The package's own are canonical.
    paths: Vec<PathBuf>,
    files: Vec<Rc<SourceFile>>,
    /// The package's own.
    by_path: Map<PathBuf, Rc<SourceFile>>,
}

pub struct SourceFile {
    pub number: u32,
    /// How messages at run time name it.
    pub name: String,
    /// As it was parsed.
    pub text: String,
    pub attributes: Vec<Attribute>,
    pub items: Vec<Item>,
    /// Otherwise nothing in the bodies of its functions is of interest.
    pub names_our_macros: bool,
}

impl Sources {
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &file.text[..])
    }

    /// A file of the package. `None` if it cannot be read, which is for rustc to report.
    pub fn load(&mut self, path: &Path) -> Option<Rc<SourceFile>> {
        let path = files::canonical(path).ok()?;
        if !self.by_path.contains_key(&path) {
            let text = normalised(&fs::read_to_string(&path).ok()?);
            let file = self.add(path.clone(), &short_name(&path), text);
            self.by_path.insert(path.clone(), file);
        }
        self.by_path.get(&path).cloned()
    }

    /// A file whose text is at hand.
    pub fn add(&mut self, path: PathBuf, name: &str, text: String) -> Rc<SourceFile> {
        let file = Rc::new(parse(
            self.paths.len() as u32,
            name.replace('\\', "/"),
            text,
        ));
        self.paths.push(path);
        self.files.push(file.clone());
        file
    }

    /// The place of a span, and below it its first line with the span marked.
    pub fn quote(&self, span: Span) -> String {
        let place = locate(&self.paths, span);
        let line = self.files.get(span.file as usize).and_then(|file| {
            let number = span.start.line.checked_sub(1)?;
            file.text.lines().nth(number as usize)
        });
        let Some(line) = line else {
            return place;
        };
        let indent = line.chars().count() - line.trim_start().chars().count();
        let start = span.start.column as usize;
        let end = match span.end.line == span.start.line {
            true => span.end.column as usize,
            false => line.chars().count(),
        };
        format!(
            "{place}\n    {}\n    {}{}",
            line.trim(),
            " ".repeat(start.saturating_sub(indent)),
            "^".repeat(end.saturating_sub(start).max(1))
        )
    }
}

/// Without a byte-order mark, a shebang or carriage returns.
fn normalised(text: &str) -> String {
    let mut text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let has_shebang = text
        .strip_prefix("#!")
        .is_some_and(|rest| !rest.trim_start().starts_with('['));
    if has_shebang {
        text.drain(..text.find('\n').unwrap_or(text.len()));
    }
    text
}

fn parse(number: u32, name: String, text: String) -> SourceFile {
    let (attributes, items) = module_contents.parse_str(&text).unwrap_or_default();
    let names_our_macros = ["pipeline", "helper", "kernel"]
        .iter()
        .any(|name| text.contains(name));
    SourceFile {
        number,
        name,
        text,
        attributes,
        items,
        names_our_macros,
    }
}

/// Leaves out the items that do not parse, so that a syntax error, syntax newer than the parser or
/// nesting too deep for it hides no pipeline beside it.
fn module_contents(input: ParseStream) -> syn::Result<(Vec<Attribute>, Vec<Item>)> {
    let attributes = input.call(Attribute::parse_inner)?;
    let mut items = Vec::new();
    while !input.is_empty() {
        let tokens = item_tokens(input)?;
        // Half of the stack is left for what recurses over the item later.
        let item = check_nesting(tokens.clone(), STACK_BYTES / 2)
            .and_then(|()| syn::parse2(tokens.clone()));
        items.extend(item.or_else(|_| inline_module.parse2(tokens)));
    }
    Ok((attributes, items))
}

/// An item ends at a semicolon, or at braces that are followed by the start of another item.
fn item_tokens(input: ParseStream) -> syn::Result<TokenStream> {
    let mut tokens = Vec::new();
    while !input.is_empty() {
        let token = input.parse()?;
        let is_last = match &token {
            TokenTree::Punct(punct) => punct.as_char() == ';',
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                let is_word = input.peek(Ident::peek_any) || input.peek(Token![#]);
                is_word && !input.peek(Token![else]) && !input.peek(Token![as])
            }
            _ => false,
        };
        tokens.push(token);
        if is_last {
            break;
        }
    }
    Ok(tokens.into_iter().collect())
}

fn inline_module(input: ParseStream) -> syn::Result<Item> {
    let mut attrs = input.call(Attribute::parse_outer)?;
    let (vis, mod_token, ident) = (input.parse()?, input.parse()?, input.parse()?);
    let contents;
    let braces = syn::braced!(contents in input);
    let (inner, items) = module_contents(&contents)?;
    attrs.extend(inner);
    let (unsafety, content, semi) = (None, Some((braces, items)), None);
    Ok(Item::Mod(syn::ItemMod {
        attrs,
        vis,
        unsafety,
        mod_token,
        ident,
        content,
        semi,
    }))
}

/// `file:line:column`, with the file as seen from the current folder.
pub fn locate(paths: &[PathBuf], span: Span) -> String {
    let path = paths
        .get(span.file as usize)
        .map_or(Path::new(""), PathBuf::as_path);
    format!(
        "{}:{}:{}",
        short_name(path),
        span.start.line,
        span.start.column + 1
    )
}

/// A file as seen from the current folder.
fn short_name(path: &Path) -> String {
    let path = path.strip_prefix(files::current_folder()).unwrap_or(path);
    path.display().to_string()
}
