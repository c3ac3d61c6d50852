//! What can be told about a macro without expanding it.
//!
//! An item that a macro makes can shadow a glob, an outer scope or the prelude. Where the tokens show
//! such an item, its name is refused with a clear message. rustc's checks catch the rest.

use super::{Index, ModuleId, word};
use crate::ast::Word;
use halide_ir::Set;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

const DECLARERS: [&str; 8] = [
    "const", "enum", "fn", "mod", "static", "struct", "trait", "type",
];

/// The names in the rules of a `macro_rules!`, or in the arguments of a call.
#[derive(Clone, Debug, Default)]
pub(super) struct MacroText {
    /// Those that follow a word such as `fn`, outside any braces.
    declared: Set<Word>,
    /// The macros that are called, outside any braces.
    called: Set<Word>,
    mentioned: Set<Word>,
    /// The root of a dependency that does not export the macro.
    private_to: Option<ModuleId>,
}

impl MacroText {
    pub fn of_call(arguments: TokenStream) -> MacroText {
        let mut text = MacroText::default();
        text.read(arguments, 0);
        text
    }

    pub fn of_rules(rules: TokenStream, private_to: Option<ModuleId>) -> MacroText {
        let mut text = MacroText {
            private_to,
            ..MacroText::default()
        };
        text.read(rules, 1);
        text
    }

    /// `open_braces` is how many levels of braces may be entered with items still at the top.
    fn read(&mut self, tokens: TokenStream, open_braces: isize) {
        let mut previous: Option<Word> = None;
        for token in tokens {
            let before = previous.take().filter(|_| open_braces >= 0);
            match token {
                TokenTree::Ident(name) => {
                    let name = word(&name);
                    if before.is_some_and(|before| DECLARERS.contains(&&*before)) {
                        self.declared.insert(name.clone());
                    }
                    self.mentioned.insert(name.clone());
                    previous = Some(name);
                }
                TokenTree::Punct(mark) if mark.as_char() == '!' => self.called.extend(before),
                TokenTree::Group(group) => {
                    let is_braced = group.delimiter() == Delimiter::Brace;
                    self.read(group.stream(), open_braces - isize::from(is_braced));
                }
                _ => {}
            }
        }
    }
}

/// How strongly the macros that are called in a scope suggest an item of some name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Suspicion {
    /// This macro's tokens declare it.
    Declares(Word),
    /// It is among this macro's arguments.
    Mentions(Word),
}

impl Index {
    pub(super) fn suspicion(&self, scope: ModuleId, name: &Word) -> Option<Suspicion> {
        let calls = &self.modules[scope.0].macro_calls;
        let declares = |(called, arguments): &&(Word, MacroText)| {
            let mut seen = Set::default();
            arguments.declared.contains(name) || self.rules_declare(called, name, &mut seen)
        };
        let mentions = |(_, arguments): &&(Word, MacroText)| arguments.mentioned.contains(name);
        let declaring = calls.iter().find(declares);
        let mentioning = || calls.iter().find(mentions);
        declaring
            .map(|(called, _)| Suspicion::Declares(called.clone()))
            .or_else(|| mentioning().map(|(called, _)| Suspicion::Mentions(called.clone())))
    }

    fn rules_declare<'a>(
        &'a self,
        called: &'a Word,
        name: &Word,
        seen: &mut Set<&'a Word>,
    ) -> bool {
        let mut definitions = self.macro_rules.get(called).into_iter().flatten();
        seen.insert(called)
            && definitions.any(|rules| {
                let mut inner = rules.called.iter();
                rules.declared.contains(name)
                    || inner.any(|inner| self.rules_declare(inner, name, seen))
            })
    }

    pub(crate) fn has_macro_rules(&self, viewer: ModuleId, name: &str) -> bool {
        let mut definitions = self.macro_rules.get(name).into_iter().flatten();
        definitions.any(|rules| self.sees(viewer, rules.private_to))
    }

    /// Whether any macro has this name among its tokens, as one that implements a trait would.
    pub(crate) fn macros_mention(&self, name: &Word) -> bool {
        let calls = self.modules.iter().flat_map(|module| &module.macro_calls);
        let mut texts = (calls.map(|(_, text)| text)).chain(self.macro_rules.values().flatten());
        texts.any(|text| text.mentioned.contains(name))
    }
}
