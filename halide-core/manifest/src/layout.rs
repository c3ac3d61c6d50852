//! How a value of the user's type is made of what compiled code takes and gives.
//!
//! Compiled code knows only elements. So a parameter or a result is taken apart into *parts*, each
//! an argument of its own. With
//!
//! ```text
//! enum Blend { Darken, Mix { weight: u8 } }
//! struct Settings { blend: Blend, floor: Option<usize>, gains: [f32; 3] }
//! ```
//!
//! a parameter `settings` has these parts, in order:
//!
//! ```text
//! settings.blend              i32, the discriminant
//! settings.blend.Mix.weight   u8, which means nothing under another variant
//! settings.floor.is_some      bool
//! settings.floor.value        u64
//! settings.gains              [f32; 3]
//! ```
//!
//! The front end finds the layout. From it the macros write Rust, and `cargo halide` C, that takes a
//! value apart or puts one together.

/// A parameter that is no buffer, a returned value, or an item of a returned list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Passed {
    pub name: String,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// What a buffer could hold, which is one part.
    Element,
    /// A `usize` or an `isize`, whose part has 64 bits on every target.
    Size,
    /// Its part is a `u32`.
    Char,
    Reference(Box<Layout>),
    Tuple(Vec<Layout>),
    /// An array that is no element, with a layout for each item.
    Array(Vec<Layout>),
    Option(Box<Layout>),
    Struct(Constructor),
    Enum(Enumeration),
}

/// A struct, or one variant of an enum.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constructor {
    /// A struct's has its generic arguments.
    pub name: String,
    /// As Rust beside the pipeline writes it. It is empty for a struct that is only taken apart.
    pub path: String,
    /// The name of a tuple's field is its number.
    pub fields: Vec<(String, Layout)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Enumeration {
    /// With its generic arguments.
    pub name: String,
    /// Each with its discriminant. There is at least one.
    pub variants: Vec<(Constructor, i64)>,
}

pub struct Part {
    pub name: String,
    /// For the discriminant of an enum: the name and the discriminant of each variant.
    pub variants: Vec<(String, i64)>,
}

impl Enumeration {
    /// Whether its discriminant is passed as an `i64`, and not as an `i32`. The `#[repr]` has no say.
    pub fn is_wide(&self) -> bool {
        let mut discriminants = self.variants.iter().map(|&(_, value)| value);
        discriminants.any(|value| i32::try_from(value).is_err())
    }
}

impl Layout {
    /// The parts of a value that has this name.
    pub fn parts(&self, name: &str) -> Vec<Part> {
        let mut parts = Vec::from_iter(self.own_part(name));
        for (suffix, member) in self.members() {
            parts.extend(member.parts(&format!("{name}{suffix}")));
        }
        parts
    }

    /// The part that comes before those of its members.
    pub fn own_part(&self, name: &str) -> Option<Part> {
        let (name, variants) = match self {
            Layout::Element | Layout::Size | Layout::Char => (name.to_owned(), &[][..]),
            Layout::Option(_) => (format!("{name}.is_some"), &[][..]),
            Layout::Enum(own) => (name.to_owned(), &own.variants[..]),
            _ => return None,
        };
        let variants = variants.iter().map(|(it, value)| (it.name.clone(), *value));
        Some(Part {
            name,
            variants: variants.collect(),
        })
    }

    /// The values directly inside it, each with what it adds to the name.
    pub fn members(&self) -> Vec<(String, &Layout)> {
        match self {
            Layout::Element | Layout::Size | Layout::Char => Vec::new(),
            Layout::Reference(pointee) => vec![(String::new(), pointee)],
            Layout::Tuple(members) => (0..).map(|at| format!(".{at}")).zip(members).collect(),
            Layout::Array(items) => (0..).map(|at| format!("[{at}]")).zip(items).collect(),
            Layout::Option(content) => vec![(".value".to_owned(), content)],
            Layout::Struct(own) => own.members(""),
            Layout::Enum(own) => {
                let variants = own.variants.iter();
                variants
                    .flat_map(|(variant, _)| variant.members(&format!(".{}", variant.name)))
                    .collect()
            }
        }
    }
}

impl Constructor {
    fn members(&self, prefix: &str) -> Vec<(String, &Layout)> {
        let fields = self.fields.iter();
        fields
            .map(|(name, layout)| (format!("{prefix}.{name}"), layout))
            .collect()
    }
}

crate::store_fields! {
    Constructor { name, path, fields }
    Enumeration { name, variants }
}

crate::store_variants! {
    Layout {
        Element, Size, Char, Reference(pointee), Tuple(members), Array(items), Option(content),
        Struct(own), Enum(own)
    }
}
