//! Writes the instructions and blocks of one function.

use super::unit::{CACHE_LINE, MOSTLY_TRUE, NEARLY_ALWAYS_TRUE, STREAMING};
use super::value::Name;
use super::{Node, Ty, Unit, Value, list};
use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};

/// Its methods take `&self`, so that calls can nest as the operations do.
pub struct Builder<'u> {
    pub unit: &'u Unit,
    /// The `alloca`s, which go ahead of the body so that LLVM gives them fixed places in the frame.
    slots: RefCell<String>,
    body: RefCell<String>,
    /// The next number for a value or a label.
    names: Cell<u32>,
    current: Cell<Label>,
    scratch: Cell<Option<Scratch>>,
    /// For line tables: the function's own node, and that of the instructions to come.
    pub subprogram: Cell<Option<Node>>,
    pub location: Cell<Option<Node>>,
}

/// The one stack slot that all short-lived uses share.
#[derive(Clone, Copy)]
struct Scratch {
    address: Value,
    /// The most that any use has asked for.
    bytes: u32,
}

/// A basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// How often a condition is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Odds {
    Unknown,
    Mostly,
    NearlyAlways,
}

/// Says which accesses may overlap: those with one tag. An access without one may overlap any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub(super) Option<u32>);

impl Tag {
    pub const NONE: Tag = Tag(None);
}

impl<'u> Builder<'u> {
    pub fn new(unit: &'u Unit) -> Self {
        Builder {
            unit,
            slots: RefCell::default(),
            body: RefCell::default(),
            names: Cell::new(1),
            current: Cell::new(Label(0)),
            scratch: Cell::new(None),
            subprogram: Cell::new(None),
            location: Cell::new(None),
        }
    }

    /// Adds the function to the unit. `head` runs from its linkage to its name.
    pub fn finish(&self, head: &str, parameters: &[impl ToString], attributes: &str) {
        let parameters = list(parameters, ToString::to_string);
        let debug = self
            .subprogram
            .get()
            .map(|node| format!("!dbg {node} "))
            .unwrap_or_default();
        let mut text = format!("define {head}({parameters}) {attributes} #0 {debug}{{\nb0:\n");
        if let Some(Scratch { address, bytes }) = self.scratch.get() {
            let _ = writeln!(text, "{} = alloca [{bytes} x i8], align 64", address.bare());
        }
        for part in [&text, &*self.slots.borrow(), &*self.body.borrow(), "}\n"] {
            self.unit.define(part);
        }
    }

    /// A name for a parameter, or for a value that is yet to be defined.
    pub fn fresh(&self, ty: Ty) -> Value {
        ty.named(Name::Local(self.names.replace(self.names.get() + 1)))
    }

    /// Writes an instruction that has no result.
    pub fn line(&self, instruction: fmt::Arguments<'_>) {
        let _ = match self.location.get() {
            Some(node) => writeln!(self.body.borrow_mut(), "{instruction}, !dbg {node}"),
            None => writeln!(self.body.borrow_mut(), "{instruction}"),
        };
    }

    /// Writes an instruction whose result has type `ty`.
    pub fn value(&self, ty: Ty, instruction: fmt::Arguments<'_>) -> Value {
        let result = self.fresh(ty);
        self.line(format_args!("{} = {instruction}", result.bare()));
        result
    }

    /// A binary instruction. `name` includes its flags.
    pub fn op(&self, name: &str, a: Value, b: Value) -> Value {
        self.value(a.ty, format_args!("{name} {a}, {}", b.bare()))
    }

    /// A binary instruction with an integer constant on the right.
    pub fn op_by(&self, name: &str, a: Value, b: impl Into<i128>) -> Value {
        self.op(name, a, a.ty.constant(b.into()))
    }

    pub fn compare(&self, predicate: &str, a: Value, b: Value) -> Value {
        let name = if a.ty.is_float() { "fcmp" } else { "icmp" };
        self.value(
            a.ty.with_bits(1),
            format_args!("{name} {predicate} {a}, {}", b.bare()),
        )
    }

    pub fn is_zero(&self, a: Value) -> Value {
        self.compare("eq", a, a.ty.zero())
    }

    pub fn is_nonzero(&self, a: Value) -> Value {
        self.compare("ne", a, a.ty.zero())
    }

    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.value(
            then.ty,
            format_args!("select {condition}, {then}, {otherwise}"),
        )
    }

    /// Turns poison, such as a value made from unwritten memory, into some fixed value. A branch on
    /// poison is undefined, and one poisoned lane spoils any wider lane that it is bitcast into.
    pub fn freeze(&self, a: Value) -> Value {
        self.value(a.ty, format_args!("freeze {a}"))
    }

    /// A conversion instruction, or nothing if `a` has the type already.
    pub fn convert(&self, name: &str, a: Value, to: Ty) -> Value {
        if a.ty == to {
            return a;
        }
        self.value(to, format_args!("{name} {a} to {to}"))
    }

    pub fn bitcast(&self, a: Value, to: Ty) -> Value {
        self.convert("bitcast", a, to)
    }

    /// Truncates or extends integers.
    pub fn resize(&self, a: Value, bits: u32, signed: bool) -> Value {
        let name = match signed {
            _ if bits < a.ty.bits() => "trunc",
            true => "sext",
            false => "zext",
        };
        self.convert(name, a, a.ty.with_bits(bits))
    }

    /// Calls the function at an address.
    pub fn call(&self, result: Ty, callee: Value, arguments: &[Value]) -> Value {
        let arguments = list(arguments, Value::to_string);
        self.value(
            result,
            format_args!("call {result} {}({arguments}) nounwind", callee.bare()),
        )
    }

    pub fn call_void(&self, callee: Value, arguments: &[Value]) {
        let arguments = list(arguments, Value::to_string);
        self.line(format_args!(
            "call void {}({arguments}) nounwind",
            callee.bare()
        ));
    }

    /// Calls an allocator, whose result is null or new memory that is aligned to 64 bytes.
    pub fn call_allocator(&self, callee: Value, arguments: &[Value]) -> Value {
        let (callee, arguments) = (callee.bare(), list(arguments, Value::to_string));
        self.value(
            Ty::POINTER,
            format_args!("call noalias align 64 ptr {callee}({arguments}) nounwind"),
        )
    }

    /// Stack memory, for the whole of the function.
    pub fn slot(&self, bytes: u64, align: u32) -> Value {
        let slot = self.fresh(Ty::POINTER);
        let mut slots = self.slots.borrow_mut();
        let _ = writeln!(
            slots,
            "{} = alloca [{bytes} x i8], align {align}",
            slot.bare()
        );
        slot
    }

    /// Stack memory, aligned to 64 bytes, that is the caller's only until somebody else asks.
    pub fn scratch(&self, bytes: u32) -> Value {
        let mut scratch = self.scratch.get().unwrap_or_else(|| Scratch {
            address: self.fresh(Ty::POINTER),
            bytes: 0,
        });
        scratch.bytes = scratch.bytes.max(bytes);
        self.scratch.set(Some(scratch));
        scratch.address
    }

    /// The address `index` elements on, which need not exist. A vector of indices gives a vector.
    pub fn offset(&self, base: Value, element: Ty, index: Value) -> Value {
        let (ty, element) = (Ty::POINTER.with_lanes(index.ty.lanes), element.lane());
        self.value(ty, format_args!("getelementptr {element}, {base}, {index}"))
    }

    pub fn offset_bytes(&self, base: Value, bytes: u32) -> Value {
        self.offset(base, Ty::I8, Value::i64(bytes))
    }

    /// The alignment of each lane of a value in memory.
    fn align(&self, ty: Ty) -> u32 {
        if ty.lane() == Ty::POINTER {
            self.unit.size
        } else {
            ty
        }
        .lane_bytes()
    }

    pub fn load(&self, ty: Ty, address: Value, tag: Tag) -> Value {
        self.load_aligned(ty, address, self.align(ty), tag)
    }

    pub fn load_aligned(&self, ty: Ty, address: Value, align: u32, tag: Tag) -> Value {
        self.value(ty, format_args!("load {ty}, {address}, align {align}{tag}"))
    }

    /// Loads a pointer that is a multiple of 64.
    pub fn load_aligned_pointer(&self, address: Value) -> Value {
        self.value(
            Ty::POINTER,
            format_args!("load ptr, {address}, !align {CACHE_LINE}"),
        )
    }

    pub fn store(&self, value: Value, address: Value, tag: Tag) {
        self.store_aligned(value, address, self.align(value.ty), tag);
    }

    pub fn store_aligned(&self, value: Value, address: Value, align: u32, tag: Tag) {
        self.line(format_args!("store {value}, {address}, align {align}{tag}"));
    }

    /// Atomically stores `new` if memory holds `expected`, and gives what it held.
    pub fn swap(&self, address: Value, expected: Value, new: Value, order: &str) -> Value {
        let exchange = format_args!("cmpxchg {address}, {expected}, {new} {order} monotonic");
        let (ty, outcome) = (new.ty, self.value(new.ty, exchange).bare());
        self.value(ty, format_args!("extractvalue {{{ty}, i1}} {outcome}, 0"))
    }

    /// A store that is never merged with another.
    pub fn store_apart(&self, value: Value, address: Value, tag: Tag) {
        let align = self.align(value.ty);
        self.line(format_args!(
            "store volatile {value}, {address}, align {align}{tag}"
        ));
    }

    /// A store that another thread may read at any time.
    pub fn store_visibly(&self, value: Value, address: Value, tag: Tag) {
        let align = self.align(value.ty);
        self.line(format_args!(
            "store atomic volatile {value}, {address} monotonic, align {align}{tag}"
        ));
    }

    pub fn store_streaming(&self, value: Value, address: Value, align: u32, tag: Tag) {
        self.line(format_args!(
            "store {value}, {address}, align {align}{tag}, !nontemporal {STREAMING}"
        ));
    }

    pub fn label(&self) -> Label {
        Label(self.names.replace(self.names.get() + 1))
    }

    /// Begins a block, once the one before has ended.
    pub fn begin(&self, label: Label) {
        self.current.set(label);
        let _ = writeln!(self.body.borrow_mut(), "b{}:", label.0);
    }

    pub fn current(&self) -> Label {
        self.current.get()
    }

    pub fn jump(&self, to: Label) {
        self.line(format_args!("br label {to}"));
    }

    pub fn branch(&self, condition: Value, odds: Odds, then: Label, otherwise: Label) {
        self.line(format_args!(
            "br {condition}, label {then}, label {otherwise}{odds}"
        ));
    }

    pub fn phi(&self, incoming: &[(Value, Label)]) -> Value {
        let ty = incoming[0].0.ty;
        let incoming = list(incoming, |(value, from)| {
            format!("[{}, {from}]", value.bare())
        });
        self.value(ty, format_args!("phi {ty} {incoming}"))
    }

    /// Runs `arm(true)` where the condition holds, and `arm(false)` elsewhere.
    pub fn either<T>(
        &self,
        condition: Value,
        odds: Odds,
        mut arm: impl FnMut(bool) -> T,
    ) -> [(T, Label); 2] {
        let (then, otherwise, after) = (self.label(), self.label(), self.label());
        self.branch(condition, odds, then, otherwise);
        let results = [then, otherwise].map(|label| {
            self.begin(label);
            let result = arm(label == then);
            self.jump(after);
            (result, self.current())
        });
        self.begin(after);
        results
    }

    /// As [`Builder::either`], giving the value of the arm that ran.
    pub fn choose(&self, condition: Value, odds: Odds, arm: impl FnMut(bool) -> Value) -> Value {
        self.phi(&self.either(condition, odds, arm))
    }

    pub fn when(&self, condition: Value, odds: Odds, mut body: impl FnMut()) {
        self.either(condition, odds, |holds| holds.then(&mut body));
    }

    /// A loop that runs at least once. `body` takes the loop's value, and gives the next one and
    /// whether to go on.
    pub fn repeat(&self, first: Value, body: impl FnOnce(Value) -> (Value, Value)) {
        let (head, tail, after) = (self.label(), self.label(), self.label());
        let (before, carried) = (self.current(), self.fresh(first.ty));
        self.jump(head);
        self.begin(head);
        let (next, again) = body(self.phi(&[(first, before), (carried, tail)]));
        self.jump(tail);
        self.begin(tail);
        // The phi had to name the next value before it existed. A cast to its own type defines that name.
        self.line(format_args!(
            "{} = bitcast {next} to {}",
            carried.bare(),
            next.ty
        ));
        self.branch(again, Odds::Unknown, head, after);
        self.begin(after);
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%b{}", self.0)
    }
}

/// Shown as the metadata that ends an instruction.
impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |node| write!(f, ", !tbaa !{node}"))
    }
}

/// Shown as the metadata that ends a branch.
impl fmt::Display for Odds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Odds::Unknown => Ok(()),
            Odds::Mostly => write!(f, ", !prof {MOSTLY_TRUE}"),
            Odds::NearlyAlways => write!(f, ", !prof {NEARLY_ALWAYS_TRUE}"),
        }
    }
}
