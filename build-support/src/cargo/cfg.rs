//! `#[cfg]` and `#[cfg_attr]`, evaluated as rustc will evaluate them.

use proc_macro2::{TokenStream, TokenTree};
use std::cell::Cell;
use std::env;
use syn::parse::Parser;
use syn::{Attribute, Meta};

/// The names whose absence from cargo's variables proves that they are not set.
const KNOWN_NAMES: [&str; 4] = ["unix", "windows", "debug_assertions", "panic"];

/// What is set for every crate of the package: names, each with a value or with an empty one.
#[derive(Default)]
pub struct Cfg(pub Vec<(String, String)>);

/// Whether a predicate holds. `Unlikely` and `Likely` rest on a name that the script cannot see,
/// such as `doc`, and take it to be unset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    False,
    Unlikely,
    Likely,
    True,
}

impl Cfg {
    /// What cargo tells a build script.
    pub fn from_cargo() -> Cfg {
        let mut set = Vec::new();
        for (name, values) in env::vars_os() {
            if let Some(name) = name.to_string_lossy().strip_prefix("CARGO_CFG_") {
                let values = values.to_string_lossy();
                set.extend(
                    values
                        .split(',')
                        .map(|value| (name.to_lowercase(), value.to_owned())),
                );
            }
        }
        Cfg(set)
    }

    /// Sets a name here, and asks cargo to set it for rustc.
    pub fn declare(&mut self, name: &str, value: Option<&str>) {
        println!("cargo:rustc-check-cfg=cfg({name}, values(any()))");
        match value {
            Some(value) => println!("cargo:rustc-cfg={name}={value:?}"),
            None => println!("cargo:rustc-cfg={name}"),
        }
        self.0
            .push((name.to_owned(), value.unwrap_or_default().to_owned()));
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        self.lookup("feature", Some(feature)) == Truth::True
    }

    fn lookup(&self, name: &str, value: Option<&str>) -> Truth {
        let value = value.unwrap_or_default();
        if self
            .0
            .iter()
            .any(|set| set.0.eq_ignore_ascii_case(name) && set.1 == value)
        {
            Truth::True
        } else if name == "feature" || name.starts_with("target_") || KNOWN_NAMES.contains(&name) {
            Truth::False
        } else {
            Truth::Unlikely
        }
    }
}

/// The configuration of one compilation of one crate.
pub struct Configuration<'a> {
    cfg: &'a Cfg,
    test: bool,
    has_read_test: Cell<bool>,
}

impl<'a> Configuration<'a> {
    pub fn new(cfg: &'a Cfg, test: bool) -> Self {
        let has_read_test = Cell::new(false);
        Self {
            cfg,
            test,
            has_read_test,
        }
    }

    /// Whether any answer so far involved `cfg(test)`.
    pub fn has_read_test(&self) -> bool {
        self.has_read_test.get()
    }

    /// Whether the `#[cfg]`s among some attributes keep their item.
    pub fn keeps(&self, attributes: &[Attribute]) -> Truth {
        let predicates = attributes
            .iter()
            .filter_map(|attribute| arguments(attribute, "cfg"));
        let truths = predicates
            .flatten()
            .map(|predicate| self.evaluate(&predicate));
        truths.min().unwrap_or(Truth::True)
    }

    /// Replaces each `#[cfg_attr]` with the attributes that it stands for.
    pub fn expand(&self, attributes: &[Attribute]) -> Vec<Attribute> {
        let mut expanded = Vec::new();
        for attribute in attributes {
            let Some(arguments) = arguments(attribute, "cfg_attr") else {
                expanded.push(attribute.clone());
                continue;
            };
            if let Some((predicate, inner)) = arguments.split_first()
                && self.evaluate(predicate) >= Truth::Likely
            {
                let parse = |tokens| Attribute::parse_outer.parse2(quote::quote!(#[#tokens]));
                let inner = inner
                    .iter()
                    .map(|tokens| TokenStream::from_iter(tokens.clone()));
                expanded.extend(self.expand(&inner.flat_map(parse).flatten().collect::<Vec<_>>()));
            }
        }
        expanded
    }

    fn evaluate(&self, predicate: &[TokenTree]) -> Truth {
        let certain = |holds| if holds { Truth::True } else { Truth::False };
        match predicate {
            [TokenTree::Ident(name)] if name == "test" => {
                self.has_read_test.set(true);
                certain(self.test)
            }
            [TokenTree::Ident(name)] if name == "true" || name == "false" => {
                certain(name == "true")
            }
            [TokenTree::Ident(name)] => self.cfg.lookup(&name.to_string(), None),
            [TokenTree::Ident(name), _, TokenTree::Literal(value)] => {
                match syn::Lit::new(value.clone()) {
                    syn::Lit::Str(value) => {
                        self.cfg.lookup(&name.to_string(), Some(&value.value()))
                    }
                    _ => Truth::False,
                }
            }
            [TokenTree::Ident(name), TokenTree::Group(operands)] => {
                let operands = split_at_commas(operands.stream());
                let truths = operands.iter().map(|operand| self.evaluate(operand));
                match name.to_string().as_str() {
                    "all" => truths.min().unwrap_or(Truth::True),
                    "any" => truths.max().unwrap_or(Truth::False),
                    "not" => truths.max().map_or(Truth::False, Truth::negated),
                    _ => Truth::Unlikely,
                }
            }
            _ => Truth::False,
        }
    }
}

impl Truth {
    fn negated(self) -> Truth {
        match self {
            Truth::False => Truth::True,
            Truth::Unlikely => Truth::Likely,
            Truth::Likely => Truth::Unlikely,
            Truth::True => Truth::False,
        }
    }
}

fn arguments(attribute: &Attribute, name: &str) -> Option<Vec<Vec<TokenTree>>> {
    match &attribute.meta {
        Meta::List(list) if list.path.is_ident(name) => Some(split_at_commas(list.tokens.clone())),
        _ => None,
    }
}

fn split_at_commas(tokens: TokenStream) -> Vec<Vec<TokenTree>> {
    let tokens = Vec::from_iter(tokens);
    let is_comma = |token: &_| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ',');
    let parts = tokens.split(is_comma).filter(|part| !part.is_empty());
    parts.map(<[_]>::to_vec).collect()
}
