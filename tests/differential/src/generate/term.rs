//! Types, and the other arguments of a grammar's holes, as trees with variables in them.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// One capital letter, which says what it can stand for: see [`Sort`].
    Variable(char),
    /// A name, a number or a piece of program, with any generic arguments.
    Named(String, Vec<Term>),
    Tuple(Vec<Term>),
    /// The element and the length.
    Array(Vec<Term>),
}

/// What each variable stands for in one use of a rule.
pub type Bindings = BTreeMap<char, Term>;

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Integer,
    Signed,
    Unsigned,
    Float,
    /// A `Copy` type with no floats in it.
    Value,
    /// A value that is built of `std`'s types alone, and so is `Ord` and `Default`.
    Ordered,
    Length,
    Anything,
}

pub const SIGNED: [&str; 5] = ["i8", "i16", "i32", "i64", "isize"];
pub const UNSIGNED: [&str; 5] = ["u8", "u16", "u32", "u64", "usize"];
pub const FLOATS: [&str; 2] = ["f32", "f64"];

impl Sort {
    pub fn of(variable: char) -> Sort {
        match variable {
            'T' | 'U' => Sort::Integer,
            'S' => Sort::Signed,
            'Z' => Sort::Unsigned,
            'F' | 'G' => Sort::Float,
            'V' | 'W' => Sort::Value,
            'O' => Sort::Ordered,
            'N' | 'K' => Sort::Length,
            _ => Sort::Anything,
        }
    }

    pub fn admits(self, term: &Term) -> bool {
        let name = term.name();
        match self {
            Sort::Integer => SIGNED.contains(&name) || UNSIGNED.contains(&name),
            Sort::Signed => SIGNED.contains(&name),
            Sort::Unsigned => UNSIGNED.contains(&name),
            Sort::Float => FLOATS.contains(&name),
            Sort::Value => !name.starts_with('_') && !FLOATS.contains(&name),
            Sort::Ordered => {
                let is_users = name != "Option" && name.starts_with(char::is_uppercase);
                Sort::Value.admits(term)
                    && !is_users
                    && term.parts().iter().all(|part| self.admits(part))
            }
            Sort::Length | Sort::Anything => true,
        }
    }
}

impl Term {
    pub fn named(name: impl ToString) -> Term {
        Term::Named(name.to_string(), Vec::new())
    }

    /// Reads a type, such as `[(T, u8); N]`.
    pub fn parse(text: &str) -> Term {
        let text = text.trim();
        let list = |inner: &str| split(inner).into_iter().map(Term::parse).collect();
        match (text.as_bytes(), text.split_once('<')) {
            (&[letter @ b'A'..=b'Z'], _) => Term::Variable(letter.into()),
            ([b'(', .., b')'], _) => Term::Tuple(list(&text[1..text.len() - 1])),
            ([b'[', .., b']'], _) => Term::Array(list(&text[1..text.len() - 1])),
            ([.., b'>'], Some((name, rest))) => {
                Term::Named(name.to_owned(), list(&rest[..rest.len() - 1]))
            }
            _ => Term::named(text),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Term::Named(name, _) => name,
            _ => "",
        }
    }

    pub fn parts(&self) -> &[Term] {
        match self {
            Term::Variable(_) => &[],
            Term::Named(_, parts) | Term::Tuple(parts) | Term::Array(parts) => parts,
        }
    }

    /// Whether `known`, which has no variables, has this form. Binds the variables if so, and may
    /// bind some if not.
    pub fn matches(&self, known: &Term, bindings: &mut Bindings) -> bool {
        if let Term::Variable(letter) = self {
            return Sort::of(*letter).admits(known)
                && bindings.entry(*letter).or_insert_with(|| known.clone()) == known;
        }
        std::mem::discriminant(self) == std::mem::discriminant(known)
            && self.name() == known.name()
            && all_match(self.parts(), known.parts(), bindings)
    }

    pub fn substitute(&self, value: &mut impl FnMut(char) -> Term) -> Term {
        let mut all = |parts: &[Term]| parts.iter().map(|part| part.substitute(value)).collect();
        match self {
            Term::Named(name, parts) => Term::Named(name.clone(), all(parts)),
            Term::Tuple(parts) => Term::Tuple(all(parts)),
            Term::Array(parts) => Term::Array(all(parts)),
            Term::Variable(letter) => value(*letter),
        }
    }
}

pub fn all_match(forms: &[Term], known: &[Term], bindings: &mut Bindings) -> bool {
    forms.len() == known.len()
        && forms
            .iter()
            .zip(known)
            .all(|(form, known)| form.matches(known, bindings))
}

/// Cuts a list at each comma or semicolon that is outside all brackets.
pub fn split(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter| {
        match letter {
            '(' | '[' | '<' => depth += 1,
            ')' | ']' | '>' => depth -= 1,
            _ => {}
        }
        depth == 0 && matches!(letter, ',' | ';')
    };
    text.split(is_separator)
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect()
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts().iter().map(Term::to_string).collect();
        match self {
            Term::Variable(letter) => write!(f, "{letter}"),
            Term::Named(name, _) if parts.is_empty() => f.write_str(name),
            Term::Named(name, _) => write!(f, "{name}<{}>", parts.join(", ")),
            Term::Tuple(_) => write!(f, "({})", parts.join(", ")),
            Term::Array(_) => write!(f, "[{}]", parts.join("; ")),
        }
    }
}
