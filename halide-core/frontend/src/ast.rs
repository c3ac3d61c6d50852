//! The part of Rust's syntax that the language has. Unlike the parser's tree, it can cross threads.

use super::ModuleId;
use halide_ir::numerics::Operator;
use halide_manifest::diagnostic::Span;
use std::sync::Arc;

pub type Word = Arc<str>;

/// Unique in one [`Index`](super::Index).
pub type NodeId = u32;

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
    Text(Word),
    Path(Path),
    Negate(Box<Node>),
    Not(Box<Node>),
    /// `*a`. A shared borrow leaves no node.
    Deref(Box<Node>),
    BorrowMut(Box<Node>),
    Binary(Operator, Box<Node>, Box<Node>),
    And(Box<Node>, Box<Node>),
    Or(Box<Node>, Box<Node>),
    Assign(Box<Assign>),
    Cast(Box<Node>, Type),
    Call(Box<Node>, Vec<Node>),
    Method(Box<MethodCall>),
    Field(Box<Node>, usize),
    /// A field of a struct.
    Member(Box<Node>, Word),
    /// With the value after its `..`.
    Struct(Type, Vec<(Word, Node)>, Option<Box<Node>>),
    Index(Box<Node>, Box<Node>),
    Tuple(Vec<Node>),
    Array(Vec<Node>),
    /// `[element; length]`.
    Repeat(Box<Node>, Box<Node>),
    /// `vec![…]`, around an array whose length need not be a `const`.
    Vec(Box<Node>),
    Range(Option<Box<Node>>, Option<Box<Node>>, bool),
    Block(Vec<Statement>, Option<Box<Node>>),
    Unsafe(Box<Node>),
    If(Box<Node>, Box<Node>, Option<Box<Node>>),
    Match(Box<Node>, Vec<Arm>),
    For(Box<Pattern>, Box<Node>, Box<LoopBody>),
    /// With no condition, `loop`.
    While(Option<Box<Node>>, Box<LoopBody>),
    Break(Option<Word>),
    Continue(Option<Word>),
    Return(Option<Box<Node>>),
    Closure(Arc<Closure>),
    /// `assert!`, or with no condition `panic!`.
    Assert(Option<Box<Node>>, Vec<Piece>),
    Unreachable,
    /// `dbg!`, with its argument's text.
    Debug(Box<Node>, String),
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
    /// The key of the type of its first generic argument.
    pub id: NodeId,
    pub receiver: Node,
    pub name: Word,
    pub name_span: Span,
    pub generics: Vec<Type>,
    pub arguments: Vec<Node>,
}

#[derive(Debug)]
pub struct LoopBody {
    pub label: Option<Word>,
    pub block: Node,
    /// Whether a `break`, a `continue` or a `return` stands anywhere inside.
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
    Let(Pattern, Option<Node>),
    Run(Node),
    Schedule(Arc<ScheduleBlock>),
}

#[derive(Debug)]
pub struct ScheduleBlock {
    pub name: Option<String>,
    pub span: Span,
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
    /// A new variable, unless the name is a constant's.
    Name {
        path: Path,
        mutable: bool,
        also: Option<Box<Pattern>>,
    },
    /// A literal, a path or a range.
    Value(Node),
    /// A tuple or an array, and the place of its `..`.
    Parts {
        parts: Vec<Pattern>,
        rest: Option<usize>,
        array: bool,
    },
    Struct(Type, Vec<(Word, Pattern)>),
    Some(Box<Pattern>),
    Either(Vec<Pattern>),
    Typed(Box<Pattern>, Type),
}

#[derive(Debug)]
pub struct Path {
    /// Where the first name is looked up.
    pub scope: ModuleId,
    pub names: Vec<Word>,
    pub generics: Vec<Type>,
}

#[derive(Debug)]
pub struct Type {
    pub span: Span,
    pub form: TypeForm,
}

#[derive(Debug)]
pub enum TypeForm {
    Inferred,
    Named(Path),
    Tuple(Vec<Type>),
    /// With no length, a slice.
    Array(Box<Type>, Option<Box<Node>>),
    Function(Vec<Type>, Box<Type>),
    Iterator(Box<Type>),
    /// The argument of a `const` parameter.
    Constant(Box<Node>),
}

#[derive(Debug)]
pub struct Function {
    pub name: Word,
    pub span: Span,
    pub generics: Vec<Generic>,
    pub parameters: Vec<Parameter>,
    pub result: Type,
    pub body: Node,
}

/// What tells one struct from another. Its values are tuples of its fields.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    pub id: NodeId,
    pub name: &'static str,
    pub fields: &'static [&'static str],
    pub is_repr_c: bool,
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

#[derive(Debug)]
pub struct Generic {
    pub name: Word,
    /// The type of a `const` parameter.
    pub constant: Option<Type>,
    /// A bound of `Fn` or `Iterator`.
    pub bound: Option<Type>,
}

#[derive(Debug)]
pub struct Parameter {
    pub pattern: Pattern,
    pub ty: Type,
    pub range: Option<Node>,
    pub multiple_of: Option<Node>,
    pub default: Option<Node>,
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
        self.names.first().filter(|_| self.names.len() == 1)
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
