//! The rules in `grammar/`, which has a file for each family of features.

use super::template::{self, Piece, Template};
use super::term::{Term, split};
use std::collections::BTreeMap;
use std::sync::LazyLock;

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../grammar/", $name, ".txt")))),*]
    };
}

/// The first is in every body.
const FILES: &[(&str, &str)] = files! {
    "basics"
    "closures" "references" "slices" "iterators" "iterator-state" "literals" "order" "ranges" "wrapping" "cfg"
    "modules" "shadowing"
    "arrays" "control" "endless-loops" "long-arrays" "floats" "helpers" "integers" "options" "panics" "patterns" "structs" "vecs"
    "binding-patterns" "chars" "conversions" "derives" "destructuring" "enums" "generic-structs" "impls"
    "labelled-blocks" "let-else" "mem" "method-paths" "operators" "ordering" "question-mark" "scan" "traits"
    "iterator-sources" "own-traits" "searches"
    "tuple-structs"
};

pub static GRAMMAR: LazyLock<Grammar> = LazyLock::new(Grammar::read);

pub struct Grammar {
    pub families: Vec<Family>,
    pub categories: BTreeMap<&'static str, Category>,
}

pub struct Family {
    pub name: &'static str,
    /// The kind of misreading that it is there to find, if it aims at one.
    pub kind: Option<&'static str>,
}

/// What a hole can ask for: an expression, a statement, a pattern and so on.
pub struct Category {
    /// The family that declares it. Its rules there serve other families too.
    pub family: usize,
    /// Its share of the fuel of a template that it is a hole in.
    pub size: f32,
    /// What it uses stays borrowed afterwards.
    pub borrows: bool,
    /// It needs parentheses beside an operator.
    pub is_operand: bool,
    /// Its variables wait for a `@bind`.
    pub is_pattern: bool,
    pub rules: Vec<Rule>,
}

pub struct Rule {
    /// As it is written, for a test's message.
    #[cfg(test)]
    pub text: String,
    /// Its place in [`Grammar::families`].
    pub family: usize,
    pub head: Vec<Term>,
    /// Whether it may be used when the fuel has run out.
    pub is_leaf: bool,
    pub weight: u32,
    pub template: Template,
}

impl Grammar {
    fn read() -> Grammar {
        let mut grammar = Grammar {
            families: Vec::new(),
            categories: BTreeMap::new(),
        };
        for &(name, text) in FILES {
            grammar.families.push(Family { name, kind: None });
            let mut lines = text
                .lines()
                .filter(|line| !line.is_empty() && !line.starts_with("//"))
                .peekable();
            while let Some(line) = lines.next() {
                if let Some(kind) = line.strip_prefix("kind ") {
                    grammar.families.last_mut().expect("it was just added").kind = Some(kind);
                } else if let Some(declaration) = line.strip_prefix("category ") {
                    grammar.declare(declaration);
                } else {
                    let mut rule = line.to_owned();
                    while let Some(more) = lines.next_if(|line| line.starts_with(' ')) {
                        rule.extend([" ", more.trim()]);
                    }
                    grammar.add_rule(&rule);
                }
            }
        }
        grammar
    }

    /// Reads `name size flags…`.
    fn declare(&mut self, declaration: &'static str) {
        let words: Vec<_> = declaration.split_whitespace().collect();
        let category = Category {
            family: self.families.len() - 1,
            size: words[1].parse().expect("a category has a size"),
            borrows: words.contains(&"borrows"),
            is_operand: words.contains(&"operand"),
            is_pattern: words.contains(&"pattern"),
            rules: Vec::new(),
        };
        assert!(
            self.categories.insert(words[0], category).is_none(),
            "`{}` is declared twice",
            words[0]
        );
    }

    /// Reads `category(arguments) leaf weight = template`, in which only the category is needed.
    fn add_rule(&mut self, rule: &str) {
        let (head, template) = rule
            .split_once(" =")
            .unwrap_or_else(|| panic!("this is no rule: {rule}"));
        let (call, options) = head.split_at(
            head.rfind(')')
                .map(|end| end + 1)
                .or(head.find(' '))
                .unwrap_or(head.len()),
        );
        let (name, arguments) = call
            .strip_suffix(')')
            .and_then(|call| call.split_once('('))
            .unwrap_or((call, ""));
        let category = self
            .categories
            .get_mut(name)
            .unwrap_or_else(|| panic!("`{name}` is no category: {rule}"));
        category.rules.push(Rule {
            #[cfg(test)]
            text: rule.to_owned(),
            family: self.families.len() - 1,
            head: split(arguments).into_iter().map(Term::parse).collect(),
            is_leaf: options.contains("leaf"),
            weight: options
                .split(' ')
                .find_map(|word| word.parse().ok())
                .unwrap_or(1),
            template: template::parse(template.trim()),
        });
    }

    /// The sum of the sizes of the holes that one use of a template fills.
    pub fn size(&self, template: &[Piece]) -> f32 {
        let size = |piece: &Piece| match piece {
            Piece::Text(_) | Piece::Type(_) | Piece::Name(_) => 0.0,
            Piece::Group(_, inner, _) | Piece::Item(inner) => self.size(inner),
            Piece::Choice(options) => {
                options.iter().map(|option| self.size(option)).sum::<f32>() / options.len() as f32
            }
            Piece::Hole(name, _) => self
                .categories
                .get(&**name)
                .map_or(0.0, |category| category.size),
            Piece::Remembered(_, piece) => self.size(std::slice::from_ref(piece)),
        };
        template.iter().map(size).sum()
    }
}
