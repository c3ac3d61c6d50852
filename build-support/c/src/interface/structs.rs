//! The types of C that stand for a pipeline's structs, tuples, enums and `Option`s.
//!
//! For `fn ghost(settings: &Settings)`, with the types of [`Layout`]'s example, the header has:
//!
//! ```c
//! enum { ghost_Blend_Darken = 0, ghost_Blend_Mix = 1 };
//! struct ghost_Blend { int32_t tag; union { struct { uint8_t weight; } Mix; } as; };
//! struct ghost_Settings {
//!     struct ghost_Blend blend;
//!     struct { bool is_some; uint64_t value; } floor;
//!     float gains[3];
//! };
//! ```
//!
//! The wrapper reads each part by name, and only where it is in use: the weight is
//! `p0 && p0->blend.tag == 1 ? p0->blend.as.Mix.weight : 0`. Compiled code checks the discriminants.

use super::parameters::{Parameter, comment};
use halide_ir::{Export, Role, Scalar, is_identifier};
use halide_manifest::{Constructor, Enumeration, Layout, Passed, checksum};

/// What an export's compound values come to in C.
#[derive(Default)]
pub struct Structs {
    /// Each comes after those that it uses.
    definitions: Vec<Definition>,
    /// The arguments that are passed inside a struct.
    pub members: Vec<Member>,
}

struct Definition {
    name: String,
    /// With [`OWN_NAME`] for the name.
    text: String,
}

/// No identifier has this character.
const OWN_NAME: &str = "@";

pub struct Member {
    /// Among the compiled function's arguments.
    pub place: usize,
    /// The name of the C parameter that points at the struct, which may be null.
    pub pointer: String,
    /// That parameter, for the struct's first member.
    pub declaration: Option<String>,
    /// An expression for each scalar.
    pub values: Vec<String>,
}

/// The type of a field, in the two halves between which C puts its name.
struct Declarator {
    base: String,
    lengths: String,
}

impl Declarator {
    fn plain(base: String) -> Declarator {
        let lengths = String::new();
        Declarator { base, lengths }
    }

    fn field(&self, name: &str) -> String {
        format!("{} {name}{};", self.base, self.lengths)
    }
}

/// A value inside a struct: an expression for it, and a condition for its being in use.
struct Place {
    path: String,
    is_used: String,
}

impl Place {
    fn then(&self, step: &str) -> Place {
        Place {
            path: format!("{}{step}", self.path),
            is_used: self.is_used.clone(),
        }
    }

    fn only_if(&self, test: &str) -> Place {
        Place {
            path: self.path.clone(),
            is_used: format!("{} && {test}", self.is_used),
        }
    }
}

struct Builder<'a> {
    structs: Structs,
    /// The start of each type's name, since two pipelines' types may have one name in Rust.
    prefix: String,
    /// The scalar arguments that are still to come, with their places.
    parts: std::vec::IntoIter<(usize, Parameter<'a>)>,
    pointer: String,
}

impl Structs {
    pub fn new(export: &Export) -> Structs {
        let arguments = export.arguments.iter().map(Parameter).enumerate();
        let parts = arguments.filter(|(_, it)| matches!(it.role, Role::Scalar { .. }));
        let mut builder = Builder {
            structs: Structs::default(),
            prefix: word(&export.pipeline),
            parts: Vec::from_iter(parts).into_iter(),
            pointer: String::new(),
        };
        for parameter in &export.parameters {
            // A kernel's launch takes the parts that its reflection lists.
            if is_one_scalar(&parameter.layout) || export.reflection.is_some() {
                builder.define_constants_within(&parameter.layout);
                for _ in parameter.layout.parts("") {
                    builder.parts.next();
                }
            } else {
                builder.add_parameter(parameter, &export.name.word);
            }
        }
        for result in &export.results {
            builder.define_constants_within(&result.layout);
        }
        builder.structs
    }

    /// Each has a guard, so that the functions of one pipeline share it.
    pub fn definitions(&self) -> String {
        let guarded = |Definition { name, text }: &Definition| {
            let text = text.replace(OWN_NAME, name);
            let guard = format!("halide_rt_{name}_{:016x}", checksum(text.as_bytes()));
            format!("\n#ifndef {guard}\n#define {guard}\n{text}#endif\n")
        };
        self.definitions.iter().map(guarded).collect()
    }
}

impl Builder<'_> {
    fn add_parameter(&mut self, Passed { name, layout }: &Passed, function: &str) {
        let first = self.structs.members.len();
        self.pointer = format!("s{first}");
        let whole = Place {
            path: format!("(*{})", self.pointer),
            is_used: self.pointer.clone(),
        };
        let own_name = format!("{function}_{}", word(name));
        let ty = match pointee(layout) {
            Layout::Struct(_) | Layout::Enum(_) => self.declare(layout, &whole).map(|it| it.base),
            Layout::Tuple(members) => {
                let fields = self.tuple_fields(members, &whole);
                self.define_struct(&own_name, &fields)
            }
            Layout::Option(content) => {
                let fields = self.option_fields(content, &whole);
                self.define_struct(&own_name, &fields)
            }
            _ => {
                let fields = self.fields([("items", layout)], &whole);
                self.define_struct(&own_name, &fields)
            }
        };
        if let (Some(ty), Some(member)) = (ty, self.structs.members.get_mut(first)) {
            member.declaration = Some(format!("const {ty} *{} {}", self.pointer, comment(name)));
        }
    }

    /// Adds the members of a value, and gives its type. A value with no parts has none.
    fn declare(&mut self, layout: &Layout, place: &Place) -> Option<Declarator> {
        match layout {
            Layout::Element | Layout::Size | Layout::Char => self.add_member(place),
            Layout::Reference(pointee) => self.declare(pointee, place),
            Layout::Tuple(members) => unnamed("struct", &self.tuple_fields(members, place)),
            Layout::Option(content) => unnamed("struct", &self.option_fields(content, place)),
            Layout::Array(items) => {
                let declare = |(at, item)| self.declare(item, &place.then(&format!("[{at}]")));
                let mut item = Vec::from_iter(items.iter().enumerate().map(declare)).pop()??;
                item.lengths.insert_str(0, &format!("[{}]", items.len()));
                Some(item)
            }
            Layout::Struct(own) => {
                let fields = self.named_fields(own, place);
                let name = format!("{}_{}", self.prefix, word(&own.name));
                self.define_struct(&name, &fields).map(Declarator::plain)
            }
            Layout::Enum(own) => self.declare_enum(own, is_one_scalar(layout), place),
        }
    }

    fn declare_enum(
        &mut self,
        own: &Enumeration,
        is_only_tag: bool,
        place: &Place,
    ) -> Option<Declarator> {
        let name = self.define_constants(own);
        if is_only_tag {
            let tag = self.add_member(place)?;
            return Some(Declarator::plain(format!(
                "{} {}",
                tag.base,
                comment(&name)
            )));
        }
        let mut fields = vec![self.add_member(&place.then(".tag"))?.field("tag")];
        let names = own.variants.iter().map(|(variant, _)| &*variant.name);
        let mut payloads = Vec::new();
        for (field, (variant, value)) in field_names(names).iter().zip(&own.variants) {
            let place = place.only_if(&format!("{}.tag == {}", place.path, literal(own, *value)));
            let payload = self.named_fields(variant, &place.then(&format!(".as.{field}")));
            payloads.extend(unnamed("struct", &payload).map(|it| it.field(field)));
        }
        fields.extend(unnamed("union", &payloads).map(|it| it.field("as")));
        self.define_struct(&name, &fields).map(Declarator::plain)
    }

    fn option_fields(&mut self, content: &Layout, place: &Place) -> Vec<String> {
        let flag = place.then(".is_some");
        let mut fields = Vec::from_iter(self.add_member(&flag).map(|it| it.field("is_some")));
        fields.extend(self.fields([("value", content)], &place.only_if(&truth(&flag.path))));
        fields
    }

    fn tuple_fields(&mut self, members: &[Layout], place: &Place) -> Vec<String> {
        let numbers = Vec::from_iter((0..members.len()).map(|at| at.to_string()));
        self.fields(numbers.iter().map(String::as_str).zip(members), place)
    }

    fn named_fields(&mut self, own: &Constructor, place: &Place) -> Vec<String> {
        self.fields(own.fields.iter().map(|(name, it)| (&**name, it)), place)
    }

    /// The declaration of each field that has parts.
    fn fields<'l>(
        &mut self,
        fields: impl IntoIterator<Item = (&'l str, &'l Layout)>,
        place: &Place,
    ) -> Vec<String> {
        let (names, layouts): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let declare = |(name, layout): (String, _)| {
            let ty = self.declare(layout, &place.then(&format!(".{name}")))?;
            Some(ty.field(&name))
        };
        let named = field_names(names).into_iter().zip(layouts);
        named.filter_map(declare).collect()
    }

    /// Reads the next part from a place.
    fn add_member(&mut self, Place { path, is_used }: &Place) -> Option<Declarator> {
        let (place, part) = self.parts.next()?;
        let base = part.scalar_type();
        let (scalars, lengths) = match part.length {
            0 => (vec![path.clone()], String::new()),
            length => {
                let scalars = (0..length).map(|at| format!("{path}[{at}]"));
                (scalars.collect(), format!("[{length}]"))
            }
        };
        let read = |scalar: String| match part.scalar {
            Scalar::Bool => format!("{is_used} && {}", truth(&scalar)),
            _ => format!("({base})({is_used} ? {scalar} : 0)"),
        };
        self.structs.members.push(Member {
            place,
            pointer: self.pointer.clone(),
            declaration: None,
            values: scalars.into_iter().map(read).collect(),
        });
        Some(Declarator { base, lengths })
    }

    fn define_struct(&mut self, name: &str, fields: &[String]) -> Option<String> {
        let text = format!("struct {OWN_NAME} {{\n    {}\n}};\n", fields.join("\n    "));
        (!fields.is_empty()).then(|| format!("struct {}", self.define(name, text)))
    }

    fn define_constants_within(&mut self, layout: &Layout) {
        if let Layout::Enum(own) = layout {
            self.define_constants(own);
        }
        for (_, member) in layout.members() {
            self.define_constants_within(member);
        }
    }

    /// Gives the name with which they start.
    fn define_constants(&mut self, own: &Enumeration) -> String {
        let constants = own.variants.iter().map(|(variant, value)| {
            let (name, value) = (word(&variant.name), literal(own, *value));
            // The constants of an `enum` are `int`s.
            match own.is_wide() {
                true => format!("#define {OWN_NAME}_{name} {value}\n"),
                false => format!("enum {{ {OWN_NAME}_{name} = {value} }};\n"),
            }
        });
        let name = format!("{}_{}", self.prefix, word(&own.name));
        self.define(&name, constants.collect())
    }

    /// Gives the definition's name, which has a number if another of its kind has the one that is wanted.
    fn define(&mut self, wanted: &str, text: String) -> String {
        let definitions = &mut self.structs.definitions;
        let is_struct = |text: &str| text.starts_with("struct");
        let mut name = wanted.to_owned();
        for number in 2.. {
            let is_rival =
                |it: &&Definition| it.name == name && is_struct(&it.text) == is_struct(&text);
            match definitions.iter().find(is_rival) {
                Some(rival) if rival.text == text => return name,
                Some(_) => name = format!("{wanted}_{number}"),
                None => break,
            }
        }
        definitions.push(Definition {
            name: name.clone(),
            text,
        });
        name
    }
}

fn unnamed(keyword: &str, fields: &[String]) -> Option<Declarator> {
    (!fields.is_empty()).then(|| Declarator::plain(format!("{keyword} {{ {} }}", fields.join(" "))))
}

fn pointee(layout: &Layout) -> &Layout {
    match layout {
        Layout::Reference(inner) => pointee(inner),
        _ => layout,
    }
}

/// Whether it is passed as a scalar or an array of them is.
fn is_one_scalar(layout: &Layout) -> bool {
    pointee(layout).own_part("").is_some()
        && !matches!(pointee(layout), Layout::Option(_))
        && layout.parts("").len() == 1
}

/// Reads a `bool` whatever its byte holds, since compiled code may use one as an index.
fn truth(path: &str) -> String {
    format!("*(const unsigned char *)&{path} != 0")
}

fn literal(own: &Enumeration, discriminant: i64) -> String {
    match own.is_wide() {
        true => format!("((int64_t)UINT64_C({discriminant:#x}))"),
        false => discriminant.to_string(),
    }
}

/// A name or a type of Rust's, as a part of an identifier: `Pair<u8, 2>` is `Pair_u8_2`.
fn word(text: &str) -> String {
    let is_gap = |letter: char| letter.is_ascii() && !letter.is_alphanumeric() && letter != '_';
    let pieces = Vec::from_iter(text.split(is_gap).filter(|piece| !piece.is_empty()));
    let plain = |letter: char| match letter.is_ascii() {
        true => letter.to_string(),
        false => format!("u{:04x}", u32::from(letter)),
    };
    pieces.join("_").chars().map(plain).collect()
}

/// A number gets a `_` before it, and a word that C reserves gets one after it.
fn field_names<'n>(names: impl IntoIterator<Item = &'n str>) -> Vec<String> {
    let mut taken = Vec::new();
    for mut name in names.into_iter().map(word) {
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            name.insert(0, '_');
        }
        while !is_identifier(&name) || taken.contains(&name) {
            name.push('_');
        }
        taken.push(name);
    }
    taken
}
