//! Expressions: an interned graph, in which equal expressions are one node.
//!
//! No expression has a side effect or traps. A graph can be exponentially smaller than its tree,
//! so every walk over one is memoised.
//!
//! Building `x + 1` twice gives the same pointer, so comparing or hashing an expression takes one step,
//! and a common subexpression needs no pass to find it. After `a = x + x; b = a + a; c = b + b`, `c` is
//! 4 nodes, though its [tree](Expr::tree_size) has 15.

use super::{Buffer, Intrinsic, Scalar, Source, Type, Var};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{LazyLock, Mutex};

/// A handle to an interned node. Equality is identity, and the hash is structural.
#[derive(Clone, Copy)]
pub struct Expr(&'static Node);

/// What an expression computes. Operands have the expression's own type, lanes included, unless
/// their variant says otherwise. A vector operation works lane by lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A scalar integer or bool, within its type's limits, or the bits of a half float.
    Int(i128),
    /// A scalar float, as the bits of the `f64` that has its value.
    Float(u64),
    Var(Var),
    /// Rust's `as`. To and from `Index` it acts as for `I64`, and to `Bool` it is not allowed.
    Cast(Expr),
    /// From a float to an integer, truncating. Out of range or NaN, it gives any value of the type.
    CastInRange(Expr),
    /// The same bits as another type of the same width and lanes.
    Bitcast(Expr),
    Unary(UnOp, Expr),
    Binary(BinOp, Expr, Expr),
    /// Gives `Bool` from two operands of one type. A NaN makes all but `Ne` false.
    Compare(CmpOp, Expr, Expr),
    /// `if .0 { .1 } else { .2 }`. The condition is `Bool`, with the same lanes or with one.
    /// Once lowered, both arms may be evaluated.
    Select(Expr, Expr, Expr),
    /// `.0 * .1 + .2` on floats, rounded once.
    MulAdd(Expr, Expr, Expr),
    /// `.0`, which the user swears is in `.1..=.2`.
    Assume(Expr, Expr, Expr),
    /// A point of a stage, input or table. Storage flattening removes it.
    Read(Read),
    /// The final value of one accumulator of a fold. Building the loops removes it.
    Fold(Fold, usize),
    /// Something outside the pipeline, of operands of any types. Each lane is a call.
    Call(Callee, Vec<Expr>),
    /// `buffer[index]`, where `index` is an `Index` with the same lanes. `mask` is `Bool`, with the
    /// same lanes or with one; where it is false, memory is not touched and the lane is zero.
    Load {
        buffer: Buffer,
        index: Expr,
        mask: Expr,
    },
    /// Lane `i` is `base + i * stride`, from two scalar integers.
    Ramp {
        base: Expr,
        stride: Expr,
    },
    /// A scalar in every lane.
    Broadcast(Expr),
    /// The lanes of all the operands, which are scalars or vectors, end to end.
    Concat(Vec<Expr>),
    /// Lane `i` is lane `.1[i]` of the vector `.0`. With one index, the result is a scalar.
    Shuffle(Expr, Vec<u32>),
    /// Combines each run of adjacent lanes into one, in any order. The operand's lanes are a
    /// multiple of the result's.
    Reduce(BinOp, Expr),
    /// A function of scalar floats, such as `exp`. The optimiser's first pass expands it.
    Intrinsic(Intrinsic, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnOp {
    /// Flips a float's sign. An integer is negated as `0 - x`.
    Neg,
    /// Logical on `Bool`, bitwise on wrapping integers.
    Not,
    /// Clears a float's sign; wraps on signed integers.
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundTiesEven,
    CountOnes,
    /// The type's width for zero.
    LeadingZeros,
    /// The type's width for zero.
    TrailingZeros,
    /// The identity on `Bool`: a condition that holds away from the edges of a loop.
    Likely,
    /// The identity on `Bool`, except that in a vectorised loop it holds in all lanes if it holds in
    /// one that is active. So a branch on it skips work without masking any.
    AnyLane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinOp {
    Add,
    Sub,
    Mul,
    /// Truncates on integers, where `x / 0` is 0 and `MIN / -1` wraps.
    Div,
    /// Has the sign of the dividend. On integers, `x % 0` is 0.
    Rem,
    /// Integers only. Rounds so that the remainder is not negative; 0 for a divisor of 0.
    DivEuclid,
    /// Integers only. Never negative; 0 for a divisor of 0.
    RemEuclid,
    /// `if a < b { a } else { b }`, so on floats it does not commute.
    Min,
    /// `if a > b { a } else { b }`, so on floats it does not commute.
    Max,
    /// Logical on `Bool`, bitwise on wrapping integers, as are `Or` and `Xor`. Not for `Index`.
    And,
    Or,
    Xor,
    /// The count has the same type and is masked to the width. Not for `Index`.
    Shl,
    /// As `Shl`; arithmetic on signed types.
    Shr,
    SaturatingAdd,
    SaturatingSub,
    /// Floats only. The first operand with the sign bit of the second.
    CopySign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CmpOp {
    Eq,
    Ne,
    Lt,
    Le,
}

/// One scalar component of the value of `source` at a point.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    pub source: Source,
    pub component: usize,
    /// One `Index` for each dimension.
    pub coords: Vec<Expr>,
    /// Where this is false, nothing is read and the value is zero, as a masked load's is. It comes
    /// from the tests around the read, and has no data in it.
    pub guard: Expr,
}

/// What a [`Kind::Call`] does with its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// Passes them to a pure function of scalars, with C's calling convention, which the linker finds.
    Function { symbol: String },
    /// Stands for a function that fills a whole box of a stage, whose one value the call then is.
    /// Building the loops removes it.
    ///
    /// The first operands are the function's `parameters`, where a `Read` stands for its source's
    /// buffer. The reads among all the operands are the corners of what one point needs.
    Stage { symbol: String, parameters: usize },
    /// A `dbg!`, whose value is its first operand. Where the second holds, it prints the others
    /// between these texts.
    Print { texts: Vec<String> },
    /// Its value is its first operand. Unless the second, a [`FAILURE`](crate::FAILURE), is 0, the call
    /// fails with that cause. Building the loops removes it.
    Report,
    /// Its value is its first operand. The second has reads that only the entry checks need.
    Touch,
    /// See [`Expr::item`].
    Item,
    /// See [`Expr::with_item`].
    WithItem,
}

impl Callee {
    /// A function of scalars.
    pub fn scalar(symbol: impl Into<String>) -> Callee {
        let symbol = symbol.into();
        Callee::Function { symbol }
    }

    /// Whether it runs code that the compiler did not make.
    pub fn is_outside(&self) -> bool {
        use Callee::{Function, Print, Stage};
        matches!(self, Function { .. } | Stage { .. } | Print { .. })
    }

    /// What a message calls it.
    pub fn name(&self) -> &str {
        match self {
            Callee::Function { symbol } | Callee::Stage { symbol, .. } => symbol,
            Callee::Print { .. } => "dbg!",
            Callee::Report => "report",
            Callee::Touch => "touch",
            Callee::Item => "item",
            Callee::WithItem => "with_item",
        }
    }
}

/// A loop inside an expression, which runs `var` upwards through `start..end`.
///
/// The accumulators begin as `initial`, and each iteration replaces them all at once with `next`.
/// `var` and the accumulators are bound in `next` alone, and the accumulators in `goes_on`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    pub var: Var,
    pub start: Expr,
    pub end: Expr,
    /// Runs from `end - 1` down to `start` instead.
    pub reversed: bool,
    pub accumulators: Vec<Var>,
    pub initial: Vec<Expr>,
    pub next: Vec<Expr>,
    /// The loop may stop once this is false. It then stays false, and no further iteration would change
    /// a result that is used. That lets a lane of a vector run on until the last one has stopped.
    pub goes_on: Expr,
}

struct Node {
    kind: Kind,
    ty: Type,
    hash: u64,
    contents: Contents,
}

/// A summary of everything below a node, which lets a walk skip it.
#[derive(Clone, Copy, Default)]
struct Contents {
    /// Bit `id % 64` of each variable.
    vars: u64,
    tree_size: u32,
    depth: u32,
    reads: bool,
    loads: bool,
    folds: bool,
    intrinsics: bool,
    selects: bool,
    reports: bool,
    arrays: bool,
}

impl Contents {
    /// `own_depth` is what the node adds to that of its deepest operand.
    fn of(kind: &Kind, ty: Type, own_depth: u32) -> Contents {
        let mut all = Contents {
            vars: if let Kind::Var(var) = kind {
                var_bit(*var)
            } else {
                0
            },
            tree_size: 1,
            depth: 1,
            reads: matches!(kind, Kind::Read(_)),
            loads: matches!(kind, Kind::Load { .. }),
            folds: matches!(
                kind,
                Kind::Fold(..) | Kind::Call(Callee::Item | Callee::WithItem, _)
            ),
            arrays: ty.is_vector(),
            intrinsics: matches!(kind, Kind::Intrinsic(..)),
            selects: matches!(kind, Kind::Select(..)),
            reports: matches!(kind, Kind::Call(Callee::Report, _)),
        };
        kind.for_each_child(&mut |child| {
            let below = &child.0.contents;
            all.vars |= below.vars;
            all.tree_size = all.tree_size.saturating_add(below.tree_size);
            all.depth = all.depth.max(below.depth + own_depth);
            all.reads |= below.reads;
            all.loads |= below.loads;
            all.folds |= below.folds;
            all.intrinsics |= below.intrinsics;
            all.selects |= below.selects;
            all.reports |= below.reports;
            all.arrays |= below.arrays;
        });
        all
    }
}

pub(super) fn var_bit(var: Var) -> u64 {
    1 << (var.id() % 64)
}

/// A set of nodes with open addressing, which unoptimised is much faster than the standard one.
#[derive(Default)]
struct Shard {
    /// The length is 0 or a power of two, and at most half of the slots are taken.
    slots: Vec<Option<&'static Node>>,
    taken: usize,
}

impl Shard {
    fn intern(&mut self, kind: Kind, ty: Type, hash: u64, own_depth: u32) -> &'static Node {
        if 2 * self.taken >= self.slots.len() {
            let larger = vec![None; (4 * self.slots.len()).max(64)];
            for node in std::mem::replace(&mut self.slots, larger)
                .into_iter()
                .flatten()
            {
                *self.slot(&node.kind, node.ty, node.hash) = Some(node);
            }
        }
        let slot = self.slot(&kind, ty, hash);
        if let Some(known) = *slot {
            return known;
        }
        let contents = Contents::of(&kind, ty, own_depth);
        let node = Box::leak(Box::new(Node {
            kind,
            ty,
            hash,
            contents,
        }));
        *slot = Some(node);
        self.taken += 1;
        node
    }

    /// The slot that has the node, or else the free one where it belongs.
    fn slot(&mut self, kind: &Kind, ty: Type, hash: u64) -> &mut Option<&'static Node> {
        let slots = self.slots.as_mut_slice();
        let mut at = hash as usize & (slots.len() - 1);
        while let Some(node) = slots[at]
            && (node.hash != hash || node.ty != ty || node.kind != *kind)
        {
            at = (at + 1) & (slots.len() - 1);
        }
        &mut slots[at]
    }
}

const SHARDS: usize = 64;

/// Nodes live as long as the process, which is what lets a handle be `Copy` and cross threads.
static NODES: LazyLock<[Mutex<Shard>; SHARDS]> =
    LazyLock::new(|| std::array::from_fn(|_| Mutex::default()));

impl Expr {
    /// Interns a node as it is. The constructors named after each operation also check its types.
    pub fn new(kind: Kind, ty: Type) -> Expr {
        let hash = rustc_hash::FxBuildHasher.hash_one((&kind, ty));
        // Measuring an expansion interns nodes, so it cannot wait until a shard is locked.
        let own_depth = match kind {
            Kind::Intrinsic(intrinsic, _) => intrinsic.expanded_size(ty.scalar).depth,
            _ => 1,
        };
        let shard = &NODES[(hash >> 32) as usize % SHARDS];
        let mut shard = shard
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        Expr(shard.intern(kind, ty, hash, own_depth))
    }

    pub fn kind(self) -> &'static Kind {
        &self.0.kind
    }

    pub fn ty(self) -> Type {
        self.0.ty
    }

    pub fn scalar(self) -> Scalar {
        self.0.ty.scalar
    }

    pub fn lanes(self) -> u32 {
        self.0.ty.lanes
    }

    /// A hash of the structure, the same in every run: a key for canonical orders.
    pub fn fingerprint(self) -> u64 {
        self.0.hash
    }

    /// The number of nodes if none were shared, saturating.
    pub fn tree_size(self) -> u32 {
        self.0.contents.tree_size
    }

    /// The length of the longest path to a leaf, which is 1 for a leaf. An intrinsic counts as its
    /// expansion, so a limit on depth also bounds the recursion of the passes that see that.
    pub fn depth(self) -> u32 {
        self.0.contents.depth
    }

    pub fn has_reads(self) -> bool {
        self.0.contents.reads
    }

    pub fn has_loads(self) -> bool {
        self.0.contents.loads
    }

    /// Whether it has a fold or an item of a local array, which only statements can compute.
    pub fn has_folds(self) -> bool {
        self.0.contents.folds
    }

    pub fn has_intrinsics(self) -> bool {
        self.0.contents.intrinsics
    }

    pub fn has_selects(self) -> bool {
        self.0.contents.selects
    }

    /// Whether any part has several lanes, which in an algorithm makes it a local array.
    pub fn has_arrays(self) -> bool {
        self.0.contents.arrays
    }

    pub fn has_reports(self) -> bool {
        self.0.contents.reports
    }

    /// Whether the value depends on memory, and so on when it is evaluated.
    pub fn touches_memory(self) -> bool {
        self.has_reads() || self.has_loads()
    }

    pub(super) fn var_bits(self) -> u64 {
        self.0.contents.vars
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}
