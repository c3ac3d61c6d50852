//! Leaves out of a library's text the items that a dependent cannot reach.
//!
//! A build script runs unoptimised, and parsing a large library on every edit would take seconds. So the
//! library lists its *parts*, each with the names that ask for it and the words that it mentions:
//!
//! | Text | Names | Mentions |
//! |---|---|---|
//! | `fn soften(…) { … tent(…) … }` | `soften` | `tent`, … |
//! | `enum Edge { Repeat, Mirror }` | `Edge`, `Repeat`, `Mirror` | … |
//! | `impl Add for Rgb { … }` | `Rgb` | `Add`, … |
//! | `use soften as blur;` | `blur` | `soften` |
//!
//! A dependent starts from the words of its own source, and takes each part that a word asks for, and then
//! what that part mentions. The other parts become blank lines. No lookup can tell: every item that has a
//! name is there whenever that name is written, in whichever module. What is in no part is always kept,
//! such as modules, imports, macros, and an `impl` that could serve a type under another name.

use super::Export;
use crate::cargo::sources::SourceFile;
use halide_core::ir::{Map, Set};
use halide_core::syntax::find_attribute;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::BTreeSet;
use std::ops::Range;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Ident, ImplItem, Item, TraitItem};

halide_core::records! {
    /// Lists of words are joined by spaces.
    pub struct Outline {
        /// By the text that is in no part.
        pub mentions: String,
        /// In the order of their starts. One may lie inside another.
        pub parts: Vec<Part>,
    }

    pub struct Part {
        /// In bytes.
        pub start: usize,
        pub end: usize,
        pub names: String,
        pub mentions: String,
    }
}

type Words = BTreeSet<String>;

impl Outline {
    pub fn of(file: &SourceFile) -> Outline {
        let mut outliner = Outliner::default();
        outliner.items(&file.items);
        outliner.parts.sort_by_key(|part| part.start);
        Outline {
            mentions: joined(outliner.mentions),
            parts: outliner.parts,
        }
    }
}

#[derive(Default)]
struct Outliner {
    mentions: Words,
    parts: Vec<Part>,
}

impl Outliner {
    fn items(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Mod(module) => self.items(module.content.as_ref().map_or(&[], |it| &it.1)),
                Item::Use(import) => self.visit_item_use(import),
                Item::Macro(_) | Item::ExternCrate(_) => {}
                Item::Fn(own) => self.function(own, &own.attrs, &own.sig, &own.block),
                Item::Impl(block) => self.block(block, items),
                _ => self.part(item, names_of(item), mentioned(item)),
            }
        }
    }

    /// With no names, the tokens are always kept.
    fn part(&mut self, tokens: &impl Spanned, names: Vec<&Ident>, mentions: Words) {
        if names.is_empty() {
            return self.mentions.extend(mentions);
        }
        self.add(tokens.span().byte_range(), names, mentions);
    }

    /// With no names, the bytes are never kept.
    fn add(&mut self, bytes: Range<usize>, names: Vec<&Ident>, mentions: Words) {
        self.parts.push(Part {
            start: bytes.start,
            end: bytes.end,
            names: joined(names.iter().map(|name| name.unraw().to_string())),
            mentions: joined(mentions),
        });
    }

    /// Of one that no pipeline can call, only the signature is kept, so that an error can say why.
    fn function(
        &mut self,
        whole: &impl ToTokens,
        attributes: &[Attribute],
        sig: &syn::Signature,
        body: &syn::Block,
    ) {
        if may_be_marked(attributes) || sig.constness.is_some() || sig.abi.is_some() {
            return self.part(whole, vec![&sig.ident], mentioned(whole));
        }
        self.part(whole, vec![&sig.ident], Words::new());
        let Range { start, end } = body.brace_token.span.join().byte_range();
        self.add(start + 1..end - 1, Vec::new(), Words::new());
    }

    /// `beside` are the items of its module.
    fn block(&mut self, block: &syn::ItemImpl, beside: &[Item]) {
        let names = Vec::from_iter(own_subject(block, beside));
        // The members of a trait are called without being named.
        if block.trait_.is_some() {
            return self.part(block, names, mentioned(block));
        }
        let (generics, subject) = (&block.generics, &block.self_ty);
        let bounds = &generics.where_clause;
        self.part(
            block,
            names,
            mentioned(&quote::quote!(#generics #subject #bounds)),
        );
        for member in &block.items {
            match member {
                ImplItem::Fn(own) if !may_be_marked(&block.attrs) => {
                    self.function(own, &own.attrs, &own.sig, &own.block)
                }
                ImplItem::Fn(own) => self.part(own, vec![&own.sig.ident], mentioned(own)),
                ImplItem::Const(own) => self.part(own, vec![&own.ident], mentioned(own)),
                _ => self.mentions.extend(mentioned(member)),
            }
        }
    }
}

impl Visit<'_> for Outliner {
    fn visit_use_rename(&mut self, rename: &syn::UseRename) {
        self.add(0..0, vec![&rename.rename], mentioned(&rename.ident));
    }

    /// `Edge::{self as Border}` renames the end of the path.
    fn visit_use_path(&mut self, path: &syn::UsePath) {
        if matches!(&*path.tree, syn::UseTree::Group(_)) {
            self.mentions.extend(mentioned(&path.ident));
        }
        syn::visit::visit_use_path(self, path);
    }
}

/// A variant and a trait's member can be used without the name of their owner.
fn names_of(item: &Item) -> Vec<&Ident> {
    let names = match item {
        Item::Const(own) => vec![&own.ident],
        Item::Static(own) => vec![&own.ident],
        Item::Struct(own) => vec![&own.ident],
        Item::Type(own) => vec![&own.ident],
        Item::Enum(own) => {
            let variants = own.variants.iter().map(|variant| &variant.ident);
            variants.chain([&own.ident]).collect()
        }
        Item::Trait(own) => {
            let members = own.items.iter().filter_map(|member| match member {
                TraitItem::Const(member) => Some(&member.ident),
                TraitItem::Fn(member) => Some(&member.sig.ident),
                TraitItem::Type(member) => Some(&member.ident),
                _ => None,
            });
            members.chain([&own.ident]).collect()
        }
        _ => Vec::new(),
    };
    // `const _` may hold an `impl`.
    names.into_iter().filter(|name| *name != "_").collect()
}

/// The type that an `impl` is for, if that is surely a struct or an enum of the same module.
fn own_subject<'a>(block: &'a syn::ItemImpl, beside: &[Item]) -> Option<&'a Ident> {
    let syn::Type::Path(subject) = &*block.self_ty else {
        return None;
    };
    let (path, is_plain) = (&subject.path, subject.qself.is_none());
    let name = &path.segments.first()?.ident;
    let declares = |item: &Item| match item {
        Item::Struct(syn::ItemStruct { ident, attrs, .. })
        | Item::Enum(syn::ItemEnum { ident, attrs, .. }) => {
            ident == name && find_attribute(attrs, "cfg").is_none()
        }
        _ => false,
    };
    (is_plain
        && path.leading_colon.is_none()
        && path.segments.len() == 1
        && block.generics.type_params().all(|it| it.ident != *name)
        && beside.iter().any(declares))
    .then_some(name)
}

fn may_be_marked(attributes: &[Attribute]) -> bool {
    let marks = ["cfg_attr", "extern_stage", "helper", "kernel"];
    (marks.iter()).any(|mark| find_attribute(attributes, mark).is_some())
}

/// The words of some tokens, without their documentation. A string may name a constant, as in `"{LIMIT}"`.
fn mentioned(tokens: &impl ToTokens) -> Words {
    fn add(tokens: TokenStream, found: &mut Words) {
        let tokens = Vec::from_iter(tokens);
        if matches!(&tokens[..], [TokenTree::Ident(name), TokenTree::Punct(_), TokenTree::Literal(_)] if name == "doc")
        {
            return found.extend(["doc".to_owned()]);
        }
        for token in tokens {
            match token {
                TokenTree::Group(group) => add(group.stream(), found),
                TokenTree::Punct(_) => {}
                other => found.extend(words(&other.to_string()).map(str::to_owned)),
            }
        }
    }
    let mut found = Words::new();
    add(tokens.to_token_stream(), &mut found);
    found
}

/// Each run of letters that could be a name.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_gap =
        |letter: char| !matches!(letter, 'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '\u{80}'..);
    (text.split(is_gap)).filter(|word| {
        word.as_bytes()
            .first()
            .is_some_and(|first| !first.is_ascii_digit())
    })
}

fn joined(words: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(words).join(" ")
}

/// The text of each file of each library, with only the parts that the `own` texts can reach.
pub fn abridge<'a>(
    libraries: &[&'a Export],
    own: impl Iterator<Item = &'a str>,
) -> Vec<Vec<String>> {
    let outlines = || (libraries.iter()).flat_map(|it| it.files.iter().map(|file| &file.outline));
    let mut unreached = Map::<&str, Vec<&Part>>::default();
    for part in outlines().flat_map(|outline| &outline.parts) {
        for name in part.names.split_ascii_whitespace() {
            unreached.entry(name).or_default().push(part);
        }
    }
    let mut reached = Set::default();
    let mut pending = Vec::from_iter(own.chain(outlines().map(|outline| &outline.mentions[..])));
    while let Some(text) = pending.pop() {
        for word in words(text) {
            for part in unreached.remove(word).unwrap_or_default() {
                if reached.insert(std::ptr::from_ref(part)) {
                    pending.push(&part.mentions);
                }
            }
        }
    }
    let shortened = |file: &super::ExportedFile| {
        let parts = file.outline.parts.iter();
        let left_out = parts.filter(|part| !reached.contains(&std::ptr::from_ref(*part)));
        blanked(&file.text, left_out.map(|part| part.start..part.end))
    };
    let files = |library: &&Export| library.files.iter().map(shortened).collect();
    libraries.iter().map(files).collect()
}

/// Takes some ranges out of a text, and leaves the rest at its lines and columns.
fn blanked(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> String {
    let (mut kept, mut done) = (String::new(), 0);
    for range in ranges {
        if range.start >= done {
            let removed = &text[range.clone()];
            let last_line = removed.rsplit('\n').next().unwrap_or_default();
            kept += &text[done..range.start];
            kept += &"\n".repeat(removed.matches('\n').count());
            kept += &" ".repeat(last_line.chars().count());
            done = range.end;
        }
    }
    kept + &text[done..]
}
