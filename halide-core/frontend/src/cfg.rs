//! The predicates of `#[cfg]`, evaluated as rustc will evaluate them.

use halide_manifest::configure::{Configurer, split_at_commas};
use proc_macro2::{TokenStream, TokenTree};
use syn::Attribute;

/// The names whose absence from cargo's variables proves that they are not set.
const KNOWN_NAMES: [&str; 4] = ["unix", "windows", "debug_assertions", "panic"];

/// The names that are set only by tools that make no program from the crate.
const OF_TOOLS: [&str; 6] = ["clippy", "doc", "docsrs", "doctest", "miri", "rustfmt"];

/// What is set for every crate of the package: names, each with a value or with an empty one.
#[derive(Clone, Debug, Default)]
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

/// A predicate, and what it was taken to be.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// Of its tokens, by which a macro finds the answer.
    pub fingerprint: String,
    /// Its text with `test` worked out, since one crate of a package may check another's. In a
    /// dependency's, all that could differ between packages is worked out.
    pub portable: String,
    pub truth: Truth,
    /// The dependency that has it, if it is a guess that rustc has not confirmed there.
    pub unconfirmed_in: Option<String>,
}

/// The configuration of one compilation of one crate.
#[derive(Clone, Debug, Default)]
pub struct Configuration {
    cfg: Cfg,
    test: bool,
    /// Whether any answer so far involved `cfg(test)`.
    pub has_read_test: bool,
    /// What has been taken to be unset with no proof, apart from the names that tools set.
    pub guesses: Vec<String>,
    dependency: Option<Dependency>,
}

#[derive(Clone, Debug)]
struct Dependency {
    name: String,
    are_guesses_confirmed: bool,
}

impl Cfg {
    pub fn has_feature(&self, feature: &str) -> bool {
        self.lookup("feature", feature) == Truth::True
    }

    fn lookup(&self, name: &str, value: &str) -> Truth {
        let is_it = |set: &(String, String)| set.0.eq_ignore_ascii_case(name) && set.1 == value;
        if self.0.iter().any(is_it) {
            Truth::True
        } else if name == "feature" || name.starts_with("target_") || KNOWN_NAMES.contains(&name) {
            Truth::False
        } else {
            Truth::Unlikely
        }
    }
}

impl Configuration {
    pub fn new(cfg: Cfg, test: bool) -> Self {
        Configuration {
            cfg,
            test,
            ..Configuration::default()
        }
    }

    /// That of another package's library, whose `cfg`s no check in this package can ask about.
    pub fn of_dependency(cfg: Cfg, name: &str, are_guesses_confirmed: bool) -> Self {
        Configuration {
            dependency: Some(Dependency {
                name: name.to_owned(),
                are_guesses_confirmed,
            }),
            ..Configuration::new(cfg, false)
        }
    }

    /// Expands an item's own attributes, and says whether they keep it. What that rests on is added
    /// to `conditions`.
    pub fn keeps(
        &mut self,
        attributes: &mut Vec<Attribute>,
        conditions: &mut Vec<Condition>,
    ) -> Truth {
        if self.configure(conditions, |configurer| configurer.keeps(attributes)) {
            return Truth::True;
        }
        // Only the `cfg`s that were not seen to hold are left.
        let left = attributes.extract_if(.., |attribute| attribute.path().is_ident("cfg"));
        let left = Vec::from_iter(left);
        let predicates = left.iter().map(halide_manifest::attribute_arguments);
        let truths = predicates.map(|predicate| self.evaluate(predicate).0);
        truths.min().unwrap_or(Truth::False).min(Truth::Unlikely)
    }

    /// Runs `work` with this configuration's answers, which are added to `conditions`.
    pub fn configure<T>(
        &mut self,
        conditions: &mut Vec<Condition>,
        work: impl FnOnce(&mut Configurer) -> T,
    ) -> T {
        work(&mut Configurer(&mut |predicate| {
            let fingerprint = halide_manifest::ItemTokens::of(predicate.clone()).fingerprint;
            let (truth, portable) = self.evaluate(predicate);
            let dependency = self.dependency.as_ref().filter(|_| truth.is_guess());
            let condition = Condition {
                unconfirmed_in: dependency.map(|dependency| dependency.name.clone()),
                fingerprint,
                portable,
                truth,
            };
            if !conditions.contains(&condition) {
                conditions.push(condition);
            }
            truth.holds()
        }))
    }

    /// `text` is the name and the value as they are written.
    fn look_up(&mut self, name: &str, value: &str, text: String) -> (Truth, String) {
        let (truth, is_of_tool) = (self.cfg.lookup(name, value), OF_TOOLS.contains(&name));
        if truth.is_guess() && !is_of_tool && !self.guesses.contains(&text) {
            self.guesses.push(text.clone());
        }
        // `panic` is the same in every package, and only rustc is sure of it.
        match self.dependency.as_ref().filter(|_| name != "panic") {
            Some(own) if !truth.is_guess() || is_of_tool || own.are_guesses_confirmed => {
                (Truth::certain(truth.holds()), truth.holds().to_string())
            }
            _ => (truth, text),
        }
    }

    /// With the text of [`Condition::portable`].
    fn evaluate(&mut self, predicate: TokenStream) -> (Truth, String) {
        let text = predicate.to_string();
        match &Vec::from_iter(predicate)[..] {
            [TokenTree::Ident(name)] if name == "test" => {
                self.has_read_test = true;
                (Truth::certain(self.test), self.test.to_string())
            }
            [TokenTree::Ident(name)] if name == "true" || name == "false" => {
                (Truth::certain(name == "true"), text)
            }
            [TokenTree::Ident(_)] => self.look_up(&text, "", text.clone()),
            [TokenTree::Ident(name), _, TokenTree::Literal(value)] => {
                match syn::Lit::new(value.clone()) {
                    syn::Lit::Str(value) => self.look_up(&name.to_string(), &value.value(), text),
                    _ => (Truth::False, text),
                }
            }
            [TokenTree::Ident(name), TokenTree::Group(operands)] => {
                let operands = split_at_commas(operands.stream()).into_iter();
                let (truths, texts): (Vec<_>, Vec<_>) =
                    operands.map(|operand| self.evaluate(operand)).unzip();
                let truths = truths.into_iter();
                let truth = match name.to_string().as_str() {
                    "all" => truths.min().unwrap_or(Truth::True),
                    "any" => truths.max().unwrap_or(Truth::False),
                    "not" => truths.max().map_or(Truth::False, Truth::negated),
                    _ => Truth::Unlikely,
                };
                (truth, format!("{name}({})", texts.join(", ")))
            }
            _ => (Truth::False, text),
        }
    }
}

impl Truth {
    pub fn holds(self) -> bool {
        self >= Truth::Likely
    }

    pub fn is_guess(self) -> bool {
        matches!(self, Truth::Unlikely | Truth::Likely)
    }

    fn certain(holds: bool) -> Truth {
        if holds { Truth::True } else { Truth::False }
    }

    fn negated(self) -> Truth {
        match self {
            Truth::False => Truth::True,
            Truth::Unlikely => Truth::Likely,
            Truth::Likely => Truth::Unlikely,
            Truth::True => Truth::False,
        }
    }
}
