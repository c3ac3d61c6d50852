//! The part of Rust's syntax that the language has. Unlike the parser's tree, it can cross threads.

use crate::index::{ItemId, ModuleId};
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::{Result, Span};
use std::sync::Arc;

pub type Word = Arc<str>;

/// Unique in one [`Index`](crate::Index).
pub type NodeId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mutability {
    Shared,
    Mutable,
}

#[derive(Debug)]
pub struct Node {
    pub id: NodeId,
    pub span: Span,
    pub syntax: Syntax,
}

#[derive(Debug)]
pub enum Syntax {
    /// The digits, and the suffix, which may be empty.
    Integer(u128, Word),
    Float(String, Word),
    Bool(bool),
    Char(char),
    Text(Word),
    Path(Box<Path>),
    Negate(Box<Node>),
    Not(Box<Node>),
    Deref(Box<Node>),
    Borrow(Mutability, Box<Node>),
    Binary(Operator, Box<Node>, Box<Node>),
    And(Box<Node>, Box<Node>),
    Or(Box<Node>, Box<Node>),
    Assign(Box<Assign>),
    /// `(a, b) = value`, as a block that binds the parts and then assigns each.
    Destructure(Box<Node>),
    Cast(Box<Node>, Box<Type>),
    Call(Box<Node>, Vec<Node>),
    Method(Box<MethodCall>),
    /// The name of a tuple's field is its number.
    Field(Box<Node>, Word),
    /// With the value after its `..`.
    Struct(Box<Path>, Vec<(Word, Node)>, Option<Box<Node>>),
    Index(Box<Node>, Box<Node>),
    Tuple(Vec<Node>),
    Array(Vec<Node>),
    /// `[element; length]`.
    Repeat(Box<Node>, Box<Node>),
    /// `vec![…]`, around an array whose length need not be a `const`.
    Vec(Box<Node>),
    /// With whether the end is included.
    Range(Option<Box<Node>>, Option<Box<Node>>, bool),
    Block(Vec<Statement>, Option<Box<Node>>),
    Labelled(Word, Box<Node>),
    Unsafe(Box<Node>),
    If(Box<Node>, Box<Node>, Option<Box<Node>>),
    /// `let pattern = value`, as a condition.
    Let(Box<Pattern>, Box<Node>),
    Match(Box<Node>, Vec<Arm>),
    For(Box<Pattern>, Box<Node>, Box<LoopBody>),
    /// With no condition, `loop`.
    While(Option<Box<Node>>, Box<LoopBody>),
    Break(Option<Word>, Option<Box<Node>>),
    Continue(Option<Word>),
    Return(Option<Box<Node>>),
    Try(Box<Node>),
    Closure(Arc<Closure>),
    /// `assert!`, or with no condition `panic!`.
    Assert(Option<Box<Node>>, Vec<Piece>),
    /// `dbg!`, with its argument's text.
    Debug(Box<Node>, String),
    /// What a macro of `std` stands for, with the path by which the macro was named.
    Expanded(Box<Path>, Box<Node>),
}

#[derive(Debug)]
pub struct Assign {
    pub place: Node,
    pub operator: Option<Operator>,
    pub value: Node,
    pub reassociate: bool,
}

#[derive(Debug)]
pub struct MethodCall {
    pub receiver: Node,
    pub name: Word,
    pub name_span: Span,
    pub site: Site,
    pub generics: Vec<Type>,
    pub arguments: Vec<Node>,
}

#[derive(Debug)]
pub struct LoopBody {
    pub label: Option<Word>,
    pub block: Node,
    /// Whether anything inside may leave: `break`, `continue`, `return` or `?`.
    pub jumps: bool,
    pub reassociate: bool,
}

#[derive(Debug)]
pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Node>,
    pub body: Node,
}

#[derive(Debug)]
pub struct Closure {
    pub id: NodeId,
    pub is_move: bool,
    pub site: Site,
    pub parameters: Vec<Pattern>,
    pub result: Option<Type>,
    pub body: Node,
}

/// A piece of a formatted message.
#[derive(Debug)]
pub enum Piece {
    Text(String),
    Value(Node),
}

#[derive(Debug)]
pub enum Statement {
    Let {
        pattern: Pattern,
        value: Option<Node>,
        otherwise: Option<Box<Node>>,
    },
    Run(Node),
    Schedule(Arc<ScheduleBlock>),
}

#[derive(Debug)]
pub struct ScheduleBlock {
    pub name: Option<String>,
    pub span: Span,
    /// The key of the variable `target`.
    pub target: NodeId,
    pub scope: ModuleId,
    pub body: Node,
}

#[derive(Debug)]
pub struct Pattern {
    pub id: NodeId,
    pub span: Span,
    pub form: Form,
}

#[derive(Debug)]
pub enum Form {
    Any,
    /// A new variable, unless the name is a constant's or a variant's.
    Name {
        path: Box<Path>,
        /// `ref` or `ref mut`.
        borrows: Option<Mutability>,
        is_mutable: bool,
        also: Option<Box<Pattern>>,
    },
    /// A literal, a path or a range.
    Value(Box<Node>),
    Tuple(Sequence),
    Array(Sequence),
    /// `Some(a)`, or any other variant or struct with numbered fields.
    Constructor(Box<Path>, Sequence),
    Struct(Box<Path>, Vec<(Word, Pattern)>),
    Reference(Box<Pattern>),
    Either(Vec<Pattern>),
    Typed(Box<Pattern>, Box<Type>),
}

/// The patterns before and after a `..`.
#[derive(Debug)]
pub struct Sequence {
    pub before: Vec<Pattern>,
    /// A name for `name @ ..`, and `Any` for `..` alone.
    pub rest: Option<Box<Pattern>>,
    pub after: Vec<Pattern>,
}

/// Where a name is written.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub scope: ModuleId,
    /// The name of the innermost pipeline, kernel or helper around it, whose macro sees its tokens.
    pub owner: Option<Span>,
}

#[derive(Debug)]
pub struct Path {
    pub span: Span,
    pub site: Site,
    /// It starts with `::`.
    pub is_global: bool,
    /// The type in `<T>::name` or `<T as Trait>::name`. The trait's path is then all but the last name.
    pub qualifier: Option<Type>,
    pub names: Vec<Word>,
    /// For each name.
    pub generics: Vec<Vec<Type>>,
    /// It names a field too, as in `Point { x }`.
    pub is_shorthand: bool,
}

#[derive(Debug)]
pub struct Type {
    pub span: Span,
    pub form: TypeForm,
}

#[derive(Debug)]
pub enum TypeForm {
    Inferred,
    Named(Box<Path>),
    Reference(Mutability, Box<Type>),
    Tuple(Vec<Type>),
    /// With no length, a slice.
    Array(Box<Type>, Option<Box<Node>>),
    Function(Vec<Type>, Box<Type>),
    /// `impl Trait` in a result.
    Hidden(Vec<Bound>),
    /// `dyn Trait`.
    Dynamic(Vec<Bound>),
    /// The argument of a `const` parameter.
    Constant(Box<Node>),
}

#[derive(Debug)]
pub struct Bound {
    pub path: Path,
    /// As in `Item = u8`.
    pub associated: Vec<(Word, Type)>,
    /// As in `Item: Ord`.
    pub nested: Vec<(Word, Vec<Bound>)>,
    /// The function in `Fn(A) -> B`.
    pub call: Option<Type>,
}

#[derive(Debug, Default)]
pub struct Generics {
    /// Each `impl Trait` among a function's parameters adds one, after those that are written.
    pub parameters: Vec<Generic>,
    pub predicates: Vec<(Type, Vec<Bound>)>,
    /// They mean nothing here, but a type that is written for rustc must have them.
    pub lifetimes: usize,
}

#[derive(Debug)]
pub struct Generic {
    pub name: Word,
    /// The type of a `const` parameter.
    pub constant: Option<Type>,
    pub default: Option<Type>,
    pub is_anonymous: bool,
}

#[derive(Debug)]
pub struct Function {
    pub name: Word,
    pub span: Span,
    pub generics: Generics,
    /// `self` is the first, if it has one.
    pub parameters: Vec<Parameter>,
    pub result: Type,
    /// A trait's method may have none, and neither has one that the evaluator knows by its name.
    pub body: Option<Node>,
}

#[derive(Debug)]
pub struct Parameter {
    pub pattern: Pattern,
    pub ty: Type,
    pub range: Option<Node>,
    pub multiple_of: Option<Node>,
    pub default: Option<Node>,
}

/// A struct, which has one variant, or an enum.
#[derive(Debug)]
pub struct Record {
    pub generics: Generics,
    pub is_enum: bool,
    pub variants: Vec<Variant>,
    pub derives: Vec<Path>,
    /// The type of an enum's discriminants, if `#[repr]` gives one.
    pub repr: Option<Word>,
}

#[derive(Debug)]
pub struct Variant {
    pub name: Word,
    pub style: Style,
    pub fields: Vec<Field>,
    pub discriminant: Option<Node>,
    pub is_default: bool,
    /// Otherwise other crates cannot name its constructor.
    pub is_exhaustive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Unit,
    Numbered,
    Named,
}

#[derive(Debug)]
pub struct Field {
    pub name: Word,
    pub ty: Result<Type>,
    /// The module outside which it is hidden.
    pub private_to: Option<ModuleId>,
}

#[derive(Debug)]
pub struct Trait {
    /// `Self` is the first parameter, and the supertraits are its bounds.
    pub generics: Generics,
}

#[derive(Debug)]
pub struct Impl {
    pub generics: Generics,
    pub of_trait: Option<Path>,
    pub subject: Type,
}

/// What makes an item part of a `trait` or an `impl`.
#[derive(Clone, Copy, Debug)]
pub struct Membership {
    pub parent: ItemId,
    pub receiver: Option<Receiver>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receiver {
    Value,
    Reference(Mutability),
}

/// A function that the linker finds.
#[derive(Debug)]
pub struct Foreign {
    pub symbol: String,
    pub is_safe: bool,
    /// It is an `#[extern_stage]`, which checks the buffers that it is given.
    pub is_checked_stage: bool,
    /// The parameters and the result, if each is a plain name. A stage's result is its last parameter.
    pub signature: Option<(Vec<Type>, Type)>,
}

impl Node {
    /// The name, if this is a path of one.
    pub fn word(&self) -> Option<&Word> {
        match &self.syntax {
            Syntax::Path(path) => path.word(),
            _ => None,
        }
    }
}

impl Path {
    pub fn word(&self) -> Option<&Word> {
        let is_plain = self.names.len() == 1 && !self.is_global && self.qualifier.is_none();
        self.names.first().filter(|_| is_plain)
    }

    /// The first `length` names, as they are written.
    pub fn text(&self, length: usize) -> String {
        let start = if self.is_global { "::" } else { "" };
        format!("{start}{}", self.names[..length].join("::"))
    }
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text(self.names.len()))
    }
}

impl Pattern {
    /// The name, if this binds one to the whole value.
    pub fn word(&self) -> Option<&Word> {
        match &self.form {
            Form::Name { path, .. } => path.word(),
            Form::Typed(pattern, _) => pattern.word(),
            _ => None,
        }
    }

    /// Whether it has a `ref mut`.
    pub fn borrows_mutably(&self) -> bool {
        matches!(
            self.form,
            Form::Name {
                borrows: Some(Mutability::Mutable),
                ..
            }
        ) || self.children().into_iter().any(Pattern::borrows_mutably)
    }

    /// The patterns directly inside this one.
    pub fn children(&self) -> Vec<&Pattern> {
        match &self.form {
            Form::Any | Form::Value(_) => Vec::new(),
            Form::Name { also, .. } => also.as_deref().into_iter().collect(),
            Form::Tuple(parts) | Form::Array(parts) | Form::Constructor(_, parts) => {
                let Sequence {
                    before,
                    rest,
                    after,
                } = parts;
                before.iter().chain(rest.as_deref()).chain(after).collect()
            }
            Form::Struct(_, fields) => fields.iter().map(|(_, field)| field).collect(),
            Form::Reference(inner) | Form::Typed(inner, _) => vec![inner],
            Form::Either(cases) => cases.iter().collect(),
        }
    }
}

impl Sequence {
    /// Each pattern but the rest, with its place among `length` parts. `None` if they cannot match.
    pub fn placed(&self, length: usize) -> Option<impl Iterator<Item = (usize, &Pattern)>> {
        let skipped = length.checked_sub(self.before.len() + self.after.len())?;
        let after = (self.before.len() + skipped..).zip(&self.after);
        (skipped == 0 || self.rest.is_some()).then(|| self.before.iter().enumerate().chain(after))
    }
}

impl Type {
    /// The last name of a named type.
    pub fn name(&self) -> Option<&str> {
        match &self.form {
            TypeForm::Named(path) => path.names.last().map(|name| &**name),
            _ => None,
        }
    }
}

impl Variant {
    pub fn field(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| &*field.name == name)
    }
}
