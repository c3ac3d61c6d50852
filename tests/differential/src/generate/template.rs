//! The right-hand side of a rule: Rust with holes in it. `grammar/README.md` gives the notation.

use super::term::{Term, split};

pub type Template = Vec<Piece>;

#[derive(Debug)]
pub enum Piece {
    Text(String),
    /// `$T`
    Type(char),
    /// `$name`
    Name(String),
    /// Brackets, and what is between them.
    Group(char, Template, char),
    /// `@(one ~ other)`
    Choice(Vec<Template>),
    /// `@item{ … }`
    Item(Template),
    /// `@name(arguments)`
    Hole(String, Vec<Argument>),
    /// `@name:hole`, whose text `$name` repeats.
    Remembered(String, Box<Piece>),
}

#[derive(Debug)]
pub enum Argument {
    Term(Term),
    /// A piece of program. It is an argument with a `$` in it.
    Text(Template),
}

/// Panics on a mistake, since the grammar is part of this program.
pub fn parse(mut text: &str) -> Template {
    let mut pieces = Vec::new();
    while let Some(start) = text.find(['$', '@', '(', '[', '{']) {
        // Rust's own `@`, in a pattern, has a space after it.
        let start = if text[start..].starts_with("@ ") {
            start + 2
        } else {
            start
        };
        if start > 0 {
            pieces.push(Piece::Text(text[..start].to_owned()));
            text = &text[start..];
        } else {
            pieces.push(take_piece(&mut text));
        }
    }
    pieces.extend((!text.is_empty()).then(|| Piece::Text(text.to_owned())));
    pieces
}

fn take_piece(text: &mut &str) -> Piece {
    if let Some(rest) = text.strip_prefix('$') {
        *text = rest;
        let name = take_word(text);
        return match Term::parse(name) {
            Term::Variable(letter) => Piece::Type(letter),
            _ => Piece::Name(name.to_owned()),
        };
    }
    if let Some(rest) = text.strip_prefix('@') {
        *text = rest;
        return take_hole(text);
    }
    let (open, inner, close) = take_group(text);
    Piece::Group(open, parse(inner), close)
}

fn take_hole(text: &mut &str) -> Piece {
    let name = take_word(text).to_owned();
    if let Some(rest) = text
        .strip_prefix(':')
        .filter(|rest| !rest.starts_with([' ', ':']))
    {
        *text = rest;
        return Piece::Remembered(name, Box::new(take_hole(text)));
    }
    let argument = |text: &str| match text.contains('$') {
        true => Argument::Text(parse(text)),
        false => Argument::Term(Term::parse(text)),
    };
    match &*name {
        "" => Piece::Choice(alternatives(take_group(text).1).map(parse).collect()),
        "item" => Piece::Item(parse(take_group(text).1.trim())),
        _ if text.starts_with('(') => Piece::Hole(
            name,
            split(take_group(text).1)
                .into_iter()
                .map(argument)
                .collect(),
        ),
        _ => Piece::Hole(name, Vec::new()),
    }
}

fn take_word<'a>(text: &mut &'a str) -> &'a str {
    let end = text.find(|letter: char| !letter.is_ascii_alphabetic() && letter != '_');
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    *text = rest;
    word
}

fn take_group<'a>(text: &mut &'a str) -> (char, &'a str, char) {
    let mut depth = 0;
    let end = text.find(|letter| {
        depth += nesting(letter);
        depth == 0
    });
    let end = end.unwrap_or_else(|| panic!("a bracket is not closed: {text}"));
    let (open, inner, close) = (text.as_bytes()[0], &text[1..end], text.as_bytes()[end]);
    *text = &text[end + 1..];
    (open.into(), inner, close.into())
}

fn alternatives(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |letter| {
        depth += nesting(letter);
        depth == 0 && letter == '~'
    };
    text.split(is_separator).map(str::trim)
}

/// How a letter changes the depth of brackets.
pub fn nesting(letter: char) -> i32 {
    match letter {
        '(' | '[' | '{' => 1,
        ')' | ']' | '}' => -1,
        _ => 0,
    }
}
