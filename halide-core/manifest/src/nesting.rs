//! Finds tokens that nest too deeply to be parsed, before anything recurses over them.
//!
//! `syn` parses, clones, visits and prints by recursion, and a macro has only rustc's stack for that.
//! The front end's own limit comes too late, so this estimates the stack from the tokens alone.
//!
//! Each statement, argument or arm is measured apart. Its depth is that of its loose operators, plus
//! its longest run of tight ones, plus its deepest group. In `a * b.abs() + f(c) - d` there are two
//! loose operators, `+` and `-`; the longest run is `*` and `.`; and each group is one level deep.

use crate::limits;
use proc_macro2::{Delimiter, Spacing, Span, TokenStream, TokenTree, token_stream};
use std::ops::{Add, AddAssign};

/// What a macro may use of rustc's stack, which has 8 MiB.
pub const MACRO_STACK_BYTES: usize = 7 << 20;

// The stack that one level takes in an unoptimised macro, measured with rustc 1.95 and rounded up.
const OPERATOR: Depth = Depth::level_of_kib(5);
const BRACKETS: Depth = Depth::level_of_kib(17);
const BRACES: Depth = Depth::level_of_kib(25);
const CLOSURE: Depth = Depth::level_of_kib(20);
const GENERICS: Depth = Depth::level_of_kib(64);

/// An error, unless a stack of this size is enough for the tokens' syntax tree.
pub fn check_nesting(tokens: TokenStream, stack_bytes: usize) -> syn::Result<()> {
    let (mut group, mut outer_groups) = (Group::new(tokens, Depth::default()), Vec::new());
    let mut culprit = None;
    let depth = loop {
        let token = group.rest.next();
        if token
            .as_ref()
            .is_none_or(|token| group.phrase.ends_at(token))
        {
            let phrase = std::mem::take(&mut group.phrase);
            group.deepest = group.deepest.max(phrase.depth());
            if group.deepest.bytes > stack_bytes {
                culprit = culprit.or(phrase.start);
            }
            if let Some(TokenTree::Punct(_separator)) = token {
                continue;
            }
        }
        let Some(token) = token else {
            let depth = group.own + group.deepest;
            let Some(outer) = outer_groups.pop() else {
                break depth;
            };
            group = outer;
            group.phrase.deepest_group = group.phrase.deepest_group.max(depth);
            continue;
        };
        group.phrase.add(&token);
        if let TokenTree::Group(inner) = token {
            let own = match inner.delimiter() {
                Delimiter::Brace => BRACES,
                _ => BRACKETS,
            };
            outer_groups.push(std::mem::replace(
                &mut group,
                Group::new(inner.stream(), own),
            ));
        }
    };
    let Some(span) = culprit else {
        return Ok(());
    };
    let levels = limits::NESTING.min(depth.levels - 1);
    let text = format!("this is nested more than {levels} levels deep: name its parts with `let`");
    Err(syn::Error::new(span, text))
}

/// The one with more bytes is the greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Depth {
    bytes: usize,
    levels: usize,
}

impl Depth {
    const fn level_of_kib(kib: usize) -> Depth {
        Depth {
            bytes: kib << 10,
            levels: 1,
        }
    }
}

impl Add for Depth {
    type Output = Depth;

    fn add(self, other: Depth) -> Depth {
        Depth {
            bytes: self.bytes + other.bytes,
            levels: self.levels + other.levels,
        }
    }
}

impl AddAssign for Depth {
    fn add_assign(&mut self, other: Depth) {
        *self = *self + other;
    }
}

/// A pair of delimiters that is being read.
struct Group {
    rest: token_stream::IntoIter,
    /// What the delimiters themselves take.
    own: Depth,
    /// Of the phrases that have ended.
    deepest: Depth,
    phrase: Phrase,
}

impl Group {
    fn new(contents: TokenStream, own: Depth) -> Group {
        Group {
            rest: contents.into_iter(),
            own,
            deepest: Depth::default(),
            phrase: Phrase::default(),
        }
    }
}

/// A statement, an item, an argument or an arm that is being read.
#[derive(Default)]
struct Phrase {
    start: Option<Span>,
    loose: Depth,
    /// Tight operators since the last loose one.
    tight: Run,
    /// Generic arguments inside each other, counted by the `>`s that close them.
    generics: Run,
    angles_in_a_row: usize,
    deepest_group: Depth,
    previous: Previous,
    /// What closes the parameters of a closure or a turbofish, in which a comma ends nothing.
    list_closer: Option<char>,
}

#[derive(Default)]
struct Run {
    current: Depth,
    longest: Depth,
}

impl Run {
    fn extend(&mut self, by: Depth) {
        self.current += by;
        self.longest = self.longest.max(self.current);
    }

    fn end(&mut self) -> Depth {
        std::mem::take(&mut self.current)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Previous {
    /// Nothing, or anything else that an operand follows.
    #[default]
    Operator,
    /// The first character of a binary operator such as `&&`.
    HalfOperator(char),
    Colon,
    Else,
    Word,
    Brackets,
    Braces,
}

impl Phrase {
    fn depth(&self) -> Depth {
        self.loose + self.tight.longest + self.generics.longest + self.deepest_group
    }

    /// Whether this token is the start of another phrase, or the separator before one.
    fn ends_at(&self, token: &TokenTree) -> bool {
        match token {
            TokenTree::Punct(punct) => match punct.as_char() {
                ';' => true,
                ',' => self.list_closer.is_none(),
                '>' => self.previous == Previous::HalfOperator('='),
                _ => false,
            },
            TokenTree::Ident(word) => {
                self.previous == Previous::Braces && word != "else" && word != "as"
            }
            TokenTree::Group(group) => {
                self.previous == Previous::Braces && group.delimiter() == Delimiter::Brace
            }
            TokenTree::Literal(_) => false,
        }
    }

    fn add(&mut self, token: &TokenTree) {
        self.start.get_or_insert_with(|| token.span());
        // Two in a row may be a shift, and any more close generic arguments.
        match token {
            TokenTree::Punct(punct) if punct.as_char() == '>' => self.angles_in_a_row += 1,
            _ => self.angles_in_a_row = 0,
        }
        match self.angles_in_a_row {
            3.. => self.generics.extend(GENERICS),
            _ => _ = self.generics.end(),
        }
        self.previous = match token {
            TokenTree::Punct(punct) => self.add_punct(punct.as_char(), punct.spacing()),
            TokenTree::Ident(word) => self.add_word(&word.to_string()),
            TokenTree::Literal(_) => Previous::Word,
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Previous::Braces,
            TokenTree::Group(_) => {
                // A chain such as `a[0][1]`.
                if self.previous == Previous::Brackets {
                    self.tight.extend(OPERATOR);
                }
                Previous::Brackets
            }
        };
    }

    fn add_word(&mut self, word: &str) -> Previous {
        match word {
            "as" => self.tight.extend(OPERATOR),
            "if" if self.previous == Previous::Else => {}
            // The run goes on after the operators of the condition, which must not end it.
            "if" | "match" | "while" => self.loose += self.tight.end(),
            "else" => {
                self.add_loose(OPERATOR);
                return Previous::Else;
            }
            "return" | "break" => self.add_loose(CLOSURE),
            "move" | "mut" => {}
            _ => return Previous::Word,
        }
        Previous::Operator
    }

    fn add_punct(&mut self, punct: char, spacing: Spacing) -> Previous {
        use Previous::{Braces, Brackets, Colon, HalfOperator, Operator, Word};
        let is_binary = matches!(self.previous, Word | Brackets | Braces);
        if self.list_closer == Some(punct) {
            self.list_closer = None;
            return Operator;
        }
        match punct {
            ':' => return Colon,
            '<' if self.previous == Colon => self.list_closer = Some('>'),
            _ if matches!(self.previous, HalfOperator(_)) => {}
            '|' if !is_binary => {
                self.list_closer = Some('|');
                self.add_loose(CLOSURE);
            }
            '+' | '-' | '|' | '&' | '^' | '=' if is_binary => self.add_loose(OPERATOR),
            _ => self.tight.extend(OPERATOR),
        }
        match spacing {
            Spacing::Joint if is_binary && punct != '?' => HalfOperator(punct),
            _ => Operator,
        }
    }

    fn add_loose(&mut self, depth: Depth) {
        self.loose += depth;
        self.tight.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<(), String> {
        check_nesting(text.parse().unwrap(), MACRO_STACK_BYTES).map_err(|error| error.to_string())
    }

    fn nest(open: &str, close: &str, count: usize) -> String {
        format!("{}v{}", open.repeat(count), close.repeat(count))
    }

    #[test]
    fn every_kind_of_depth_is_refused() {
        let suffixes = [
            " + v",
            " * v",
            " << 1",
            " || v",
            ".abs()",
            ".f::<A, B>()",
            " as i32",
            "[0]",
            "()",
            "?",
            " * if a + b > c { 1 } else { 2 }",
        ];
        let prefixes = [
            "-",
            "!",
            "&mut ",
            "|| ",
            "|a, b| ",
            "return ",
            "v = ",
            "if v { 1 } else ",
        ];
        let pairs = [
            ("(", ")"),
            ("f(", ")"),
            ("[", "]"),
            ("{", "}"),
            ("Vec<", ">"),
        ];
        let suffixes = suffixes.map(|suffix| ("", suffix)).into_iter();
        for (open, close) in suffixes
            .chain(prefixes.map(|prefix| (prefix, "")))
            .chain(pairs)
        {
            for count in [2000, 20_000] {
                let message = check(&nest(open, close, count)).expect_err(open);
                assert!(message.contains("nested more than 400 levels"), "{message}");
            }
        }
    }

    #[test]
    fn what_is_long_or_within_the_limit_is_accepted() {
        let deep = limits::NESTING - 5;
        for text in [
            nest("", " + K[3] * input(x - 1, y).abs() as f32 / -a * b", deep),
            nest("", " || a == b", deep),
            nest("", ".max(i32::MAX)", deep),
            nest("if a + 1 > b { 1 } else ", "", deep),
            nest("f(", ")", deep),
            "let v = v * v + 1;".repeat(5000),
            "if a > b { c += 1 }".repeat(5000),
            "-1.5 * 2.0,".repeat(5000),
            "1 | 2 => { a + b }".repeat(5000),
        ] {
            assert_eq!(check(&text), Ok(()), "{}", &text[..80]);
        }
    }
}
