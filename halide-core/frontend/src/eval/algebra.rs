//! Folding constants as expressions are built, and turning wrapping integers into exact indices.

use halide_ir::Scalar::{Bool, I32, I64, Index, U32, U64};
use halide_ir::numerics::fold_constant;
use halide_ir::{BinOp, CmpOp, Expr, Kind, Map, Scalar, Set, UnOp, Var};

pub type Limits = (i128, i128);

#[derive(Default)]
pub struct Algebra {
    /// The scalar arguments, and the mins and extents of buffers.
    pub arguments: Set<Var>,
    /// Of the `Index` variables that are known to do better than fit in `i32`, or worse.
    pub ranges: Map<Var, Limits>,
    tidied: Map<Expr, Expr>,
    exact: Map<Expr, Expr>,
    pub limits: Map<Expr, Limits>,
    makeups: Map<Expr, Makeup>,
    pub guards: super::guards::Guards,
    pub versions: super::stored::Versions,
}

/// What an integer is made of.
#[derive(Clone, Copy, Default)]
pub struct Makeup {
    /// It has coordinates or arguments.
    pub placed: bool,
    /// Data can make it as low, or as high, as its type allows.
    open_below: bool,
    open_above: bool,
    /// It has a large product, which is likely to be meant to wrap.
    pub scrambled: bool,
}

impl Makeup {
    pub fn is_wild(self) -> bool {
        self.open_below || self.open_above
    }

    pub fn with(self, other: Makeup) -> Makeup {
        let wild = self.is_wild() || other.is_wild();
        Makeup {
            placed: self.placed || other.placed,
            open_below: wild,
            open_above: wild,
            scrambled: self.scrambled || other.scrambled,
        }
    }
}

pub fn within((low, high): Limits, (least, greatest): Limits) -> bool {
    least <= low && high <= greatest
}

impl Algebra {
    pub fn is_of_arguments(&self, expr: Expr) -> bool {
        !expr.has_reads()
            && !expr.has_folds()
            && expr.vars().iter().all(|var| self.arguments.contains(var))
    }

    /// Whether it depends only on coordinates and arguments.
    pub fn is_placed(&self, expr: Expr) -> bool {
        let is_data = |node: Expr| match node.kind() {
            Kind::Var(var) => var.ty().scalar != Index && !self.arguments.contains(var),
            kind => matches!(kind, Kind::Call(..)),
        };
        !expr.has_reads() && !expr.has_folds() && !expr.contains(&mut |node| is_data(node))
    }

    /// Applies the local rules to the nodes that have not had them yet.
    pub fn tidy(&mut self, expr: Expr) -> Expr {
        if expr.depth() == 1
            || expr.ty().is_vector()
            || matches!(expr.kind(), Kind::Read(_) | Kind::Fold(..))
        {
            return expr;
        }
        if expr.depth() == 2
            && let Some(constant) = fold_constant(expr)
        {
            return constant;
        }
        if let Some(&done) = self.tidied.get(&expr) {
            return done;
        }
        let rebuilt = expr.map_children(&mut |child| self.tidy(child));
        let result = fold_constant(rebuilt)
            .or_else(|| self.rule(rebuilt))
            .unwrap_or(rebuilt);
        self.tidied.insert(expr, result);
        if result != expr {
            self.tidied.insert(result, result);
        }
        result
    }

    fn rule(&mut self, expr: Expr) -> Option<Expr> {
        let scalar = expr.scalar();
        let is_negative_zero = |a: Expr| {
            a.as_float()
                .is_some_and(|a| a == 0.0 && a.is_sign_negative())
        };
        Some(match *expr.kind() {
            Kind::Binary(BinOp::And, a, b) if scalar == Bool => a.and(b),
            Kind::Binary(BinOp::Or, a, b) if scalar == Bool => a.or(b),
            Kind::Binary(BinOp::Add, a, b) if a.as_int() == Some(0) || is_negative_zero(a) => b,
            Kind::Binary(BinOp::Add | BinOp::Sub, a, b) if b.as_int() == Some(0) => a,
            Kind::Binary(BinOp::Mul, a, b) if a.as_int() == Some(1) => b,
            Kind::Binary(BinOp::Mul | BinOp::Div, a, b) if b.as_int() == Some(1) => a,
            Kind::Binary(op, a, b)
                if scalar == I32 && b.as_int().is_some() && self.is_coordinate(a) =>
            {
                let divides = matches!(op, BinOp::Div | BinOp::DivEuclid) && b.as_int() != Some(-1);
                let cannot_overflow = matches!(
                    op,
                    BinOp::Rem
                        | BinOp::RemEuclid
                        | BinOp::Min
                        | BinOp::Max
                        | BinOp::Shr
                        | BinOp::And
                );
                let lifted =
                    (divides || cannot_overflow).then(|| self.lift_operation(op, a, b))??;
                self.tidy(lifted).cast(I32)
            }
            Kind::Compare(op, a, b)
                if !expr.has_reads() && (self.is_coordinate(a) || self.is_coordinate(b)) =>
            {
                let fits = within(self.limits(a), Index.limits())
                    && within(self.limits(b), Index.limits());
                fits.then(|| self.widen(a).compare(op, self.widen(b)))?
            }
            Kind::Unary(UnOp::Not, a) => match *a.kind() {
                Kind::Unary(UnOp::Not, inner) => inner,
                Kind::Compare(op, a, b) if a.scalar().is_integer() => match op {
                    CmpOp::Eq => a.differs(b),
                    CmpOp::Ne => a.equals(b),
                    CmpOp::Lt => b.le(a),
                    CmpOp::Le => b.lt(a),
                },
                _ => return None,
            },
            Kind::Select(_, a, b) if a == b => a,
            _ => return None,
        })
    }

    /// Whether this is an `Index` that keeps its value in a narrower type.
    fn is_coordinate(&mut self, expr: Expr) -> bool {
        match *expr.kind() {
            Kind::Cast(index) if index.scalar() == Index && expr.scalar().is_integer() => {
                within(self.limits(index), expr.scalar().limits())
            }
            _ => false,
        }
    }

    /// `if condition { a } else { b }`, in the form in which a condition narrows reads.
    pub fn select(&mut self, mut condition: Expr, a: Expr, b: Expr) -> Expr {
        if a == b {
            return a;
        }
        if a.ty().is_vector() {
            return self
                .versions
                .merged(condition, a, b)
                .unwrap_or_else(|| condition.select(a, b));
        }
        condition = self.guard(condition, &[a, b]);
        self.tidy(match () {
            () if b.is_false() && !a.has_reads() => condition.and(a),
            () if a.is_true() && !b.has_reads() => condition.or(b),
            () if a.is_false() && !b.has_reads() => (!condition).and(b),
            () => condition.select(a, b),
        })
    }

    /// An integer as an index, where coordinates and arguments do not wrap.
    pub fn index(&mut self, value: Expr) -> Expr {
        self.guards.add_index(value);
        self.unwrapped_index(value)
    }

    /// The same, of a range's end, which may turn out to index nothing.
    pub fn unwrapped_index(&mut self, value: Expr) -> Expr {
        match value.scalar() {
            I32 | I64 | U64 => self.exact(value),
            _ => self.widen(value),
        }
    }

    /// The same value as an `Index`.
    pub fn widen(&mut self, value: Expr) -> Expr {
        let fits = |limits| within(limits, value.scalar().limits());
        let widened = match *value.kind() {
            _ if value.scalar() == Index => return value,
            Kind::Cast(a) if a.scalar().is_integer() && fits(self.limits(a)) => self.widen(a),
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b)
                if !value.has_reads()
                    && value.tree_size() < 64
                    && fits(self.unwrapped(op, a, b)) =>
            {
                self.widen(a).binary(op, self.widen(b))
            }
            _ => value.cast(Index),
        };
        self.tidy(widened)
    }

    /// An `Index` with the low bits of an integer of 32 or 64.
    pub fn exact(&mut self, value: Expr) -> Expr {
        if value.scalar() == Index {
            return value;
        }
        if let Some(&done) = self.exact.get(&value) {
            return done;
        }
        let lifted = self.lift(value).unwrap_or_else(|| self.widen(value));
        let lifted = self.tidy(lifted);
        self.exact.insert(value, lifted);
        lifted
    }

    fn lift(&mut self, value: Expr) -> Option<Expr> {
        let scalar = value.scalar();
        Some(match *value.kind() {
            Kind::Cast(a) if a.scalar() == Index => a,
            Kind::Cast(a)
                if a.scalar() == I32
                    || (matches!(a.scalar(), I64 | U64) && scalar.bits() == 64) =>
            {
                self.exact(a)
            }
            Kind::Cast(a) if matches!(a.scalar(), U32 | I64 | U64) && scalar == I32 => {
                let makeup = self.makeup(a);
                (!makeup.is_wild() && !makeup.scrambled).then(|| self.exact(a))?
            }
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b) => {
                self.exact(a).binary(op, self.exact(b))
            }
            Kind::Binary(BinOp::Shl, a, count) if a.as_int().is_none() => {
                let factor = self.tidy(Expr::int(scalar, 1) << count);
                self.exact(a) * self.widen(factor)
            }
            _ if !self.makeup(value).placed => return None,
            Kind::Binary(op, a, b) => self.lift_operation(op, a, b)?,
            Kind::Unary(UnOp::Abs, a) => self.operand(a)?.unary(UnOp::Abs),
            Kind::Unary(UnOp::Not, a) if scalar.is_signed() => Expr::index(-1) - self.operand(a)?,
            Kind::Select(condition, a, b) => condition.select(self.operand(a)?, self.operand(b)?),
            Kind::Assume(a, min, max) => self
                .operand(a)?
                .assume_within(self.operand(min)?, self.operand(max)?),
            _ => return None,
        })
    }

    /// An operation in which it matters whether an operand has wrapped.
    fn lift_operation(&mut self, op: BinOp, a: Expr, b: Expr) -> Option<Expr> {
        use BinOp::*;
        let (a, b) = if matches!(op, And | Or | Xor) && a.is_constant() {
            (b, a)
        } else {
            (a, b)
        };
        if matches!(op, Rem | RemEuclid | And | Or | Xor) && self.makeup(a).scrambled {
            return None;
        }
        let is_mask = |mask: i64| (0..i64::MAX).contains(&mask) && mask & (mask + 1) == 0;
        let (bits, a) = (a.scalar().bits(), self.operand(a)?);
        Some(match (op, b.as_i64()) {
            (Min | Max | Div | Rem | DivEuclid | RemEuclid, _) => a.binary(op, self.operand(b)?),
            (Shr, Some(count)) if (0..bits.min(63).into()).contains(&count) => {
                a.div_euclid(1 << count)
            }
            (And, Some(mask)) if is_mask(mask) => a.rem_euclid(mask + 1),
            (And, Some(mask)) if is_mask(!mask) => a.div_euclid(-mask) * -mask,
            (Or, Some(mask)) if is_mask(mask) => a.div_euclid(mask + 1) * (mask + 1) + mask,
            (Xor, Some(mask)) if is_mask(mask) => {
                a.div_euclid(mask + 1) * (mask + 1) + mask - a.rem_euclid(mask + 1)
            }
            _ => return None,
        })
    }

    /// An `Index` with the whole value of an integer, unless coordinates and arguments overflow.
    fn operand(&mut self, value: Expr) -> Option<Expr> {
        let limits_it = matches!(value.kind(), Kind::Binary(BinOp::Min | BinOp::Max, ..));
        let index = if limits_it || !self.makeup(value).is_wild() {
            self.exact(value)
        } else {
            self.widen(value)
        };
        (value.scalar().is_signed() || self.limits(index).0 >= 0).then_some(index)
    }

    /// Where the tag of an enum says this variant.
    pub fn is_variant(&mut self, tag: Expr, variant: usize) -> Expr {
        match *tag.kind() {
            _ if tag.scalar() == Bool => self.tidy(if variant == 1 { tag } else { !tag }),
            Kind::Select(condition, a, b) if a.is_constant() || b.is_constant() => {
                let (a, b) = (self.is_variant(a, variant), self.is_variant(b, variant));
                self.select(condition, a, b)
            }
            _ => self.tidy(tag.equals(variant as i64)),
        }
    }

    /// The wrapping `i32` with the low bits of an `Index`.
    pub fn narrow(&mut self, index: Expr) -> Expr {
        let narrowed = match *index.kind() {
            Kind::Cast(value) => value.cast(I32),
            Kind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b)
                if index.tree_size() < 1 << 12 =>
            {
                self.narrow(a).binary(op, self.narrow(b))
            }
            _ => index.cast(I32),
        };
        self.tidy(narrowed)
    }

    pub fn makeup(&mut self, value: Expr) -> Makeup {
        use BinOp::*;
        if let Some(&known) = self.makeups.get(&value) {
            return known;
        }
        let placed = Makeup {
            placed: true,
            ..Makeup::default()
        };
        let data = Makeup {
            open_below: true,
            open_above: true,
            ..Makeup::default()
        };
        let is_placed = |var: &Var| var.ty().scalar == Index || self.arguments.contains(var);
        let mut makeup = match *value.kind() {
            Kind::Int(_) => Makeup::default(),
            Kind::Var(var) if is_placed(&var) => placed,
            Kind::Cast(a)
                if a.scalar().is_float() && !a.has_reads() && a.vars().iter().all(is_placed) =>
            {
                placed
            }
            Kind::Cast(a) if a.scalar().is_integer() => self.makeup(a),
            Kind::Unary(UnOp::Abs | UnOp::Not, a) => self.makeup(a).with(Makeup::default()),
            Kind::Select(_, a, b) => self.makeup(a).with(self.makeup(b)),
            Kind::Assume(_, min, max) => self.makeup(min).with(self.makeup(max)),
            Kind::Binary(op, a, b) => {
                let (first, second) = (self.makeup(a), self.makeup(b));
                let both = first.with(second);
                let is_small = |factor: Expr| {
                    factor
                        .as_int()
                        .is_some_and(|factor| factor.abs() <= 1 << 16)
                };
                match op {
                    Min => Makeup {
                        open_below: first.open_below || second.open_below,
                        open_above: first.open_above && second.open_above,
                        ..both
                    },
                    Max => Makeup {
                        open_below: first.open_below && second.open_below,
                        open_above: first.open_above || second.open_above,
                        ..both
                    },
                    Rem | RemEuclid => Makeup {
                        placed: both.placed,
                        ..second.with(Makeup::default())
                    },
                    Mul | Shl if value.has_reads() && !is_small(a) && !is_small(b) => {
                        both.with(data)
                    }
                    Mul => Makeup {
                        scrambled: both.scrambled || !(is_small(a) || is_small(b)),
                        ..both
                    },
                    Shl => Makeup {
                        scrambled: both.scrambled || b.as_int().is_none_or(|count| count > 16),
                        ..both
                    },
                    And | Or | Xor if !is_small(a) && !is_small(b) => both.with(data),
                    _ => both,
                }
            }
            _ => data,
        };
        if within(self.limits(value), (-1 << 24, 1 << 24)) {
            // A shift or a division makes a large product small, but no less wrapped.
            let divides = matches!(value.kind(), Kind::Binary(Shr | Div | DivEuclid, ..));
            makeup = Makeup {
                placed: makeup.placed,
                scrambled: makeup.scrambled && divides,
                ..Makeup::default()
            };
        } else if value.has_reads() && self.magnifies_data(value) {
            makeup = makeup.with(data);
        }
        self.makeups.insert(value, makeup);
        makeup
    }

    /// Whether this multiplies data by enough that it might wrap.
    fn magnifies_data(&mut self, value: Expr) -> bool {
        match *value.kind() {
            Kind::Binary(BinOp::Mul | BinOp::Shl, a, b) => {
                let factor = [a, b].into_iter().find_map(Expr::as_int);
                !self.makeup(a).with(self.makeup(b)).placed
                    || factor.is_none_or(|factor| factor.abs() > 8)
            }
            _ => false,
        }
    }

    /// The least and greatest value of an integer, by its structure.
    pub fn limits(&mut self, value: Expr) -> Limits {
        use BinOp::*;
        if let Some(constant) = value.as_int() {
            return (constant, constant);
        }
        if let Some(&known) = self.limits.get(&value) {
            return known;
        }
        let whole = value.scalar().limits();
        let found = match *value.kind() {
            Kind::Var(var) if var.ty().scalar == Index => {
                self.ranges.get(&var).copied().unwrap_or(I32.limits())
            }
            Kind::Cast(a) if a.scalar().is_integer() || a.scalar() == Bool => self.limits(a),
            Kind::Select(_, a, b) | Kind::Assume(_, a, b) => {
                let (a, b) = (self.limits(a), self.limits(b));
                (a.0.min(b.0), a.1.max(b.1))
            }
            Kind::Binary(op @ (Add | Sub | Mul), a, b) => self.unwrapped(op, a, b),
            Kind::Binary(op, a, b) => {
                let (a, b) = (self.limits(a), self.limits(b));
                let remainder = (b.0.abs().max(b.1.abs()) - 1).max(0);
                match op {
                    Min => (a.0.min(b.0), a.1.min(b.1)),
                    Max => (a.0.max(b.0), a.1.max(b.1)),
                    Rem if a.0 < 0 => (-remainder, remainder),
                    Rem | RemEuclid => (0, remainder),
                    And if b.0 >= 0 => (0, b.1),
                    And if a.0 >= 0 => (0, a.1),
                    Div if b.0 == b.1 && b.0 > 0 => (a.0 / b.0, a.1 / b.0),
                    DivEuclid if b.0 == b.1 && b.0 > 0 => {
                        (a.0.div_euclid(b.0), a.1.div_euclid(b.0))
                    }
                    Shr if b.0 == b.1 && (0..value.scalar().bits().into()).contains(&b.0) => {
                        (a.0 >> b.0, a.1 >> b.0)
                    }
                    _ => whole,
                }
            }
            _ => whole,
        };
        let found = if within(found, whole) { found } else { whole };
        self.limits.insert(value, found);
        found
    }

    fn unwrapped(&mut self, op: BinOp, a: Expr, b: Expr) -> Limits {
        let (a, b) = (self.limits(a), self.limits(b));
        match op {
            BinOp::Add => (a.0 + b.0, a.1 + b.1),
            BinOp::Sub => (a.0 - b.1, a.1 - b.0),
            _ => {
                let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)]
                    .map(|(a, b)| a.saturating_mul(b));
                corners
                    .into_iter()
                    .fold((i128::MAX, i128::MIN), |(low, high), corner| {
                        (low.min(corner), high.max(corner))
                    })
            }
        }
    }

    /// A loop's variable, which runs through `start..end` and is a value of type `scalar`.
    pub fn loop_var(&mut self, name: &str, start: Expr, end: Expr, scalar: Scalar) -> Var {
        let (var, (least, greatest)) = (Var::index(name), scalar.limits());
        let low = self.limits(start).0.max(least);
        let high = (self.limits(end).1 - 1).min(greatest).max(low);
        self.ranges.insert(var, (low, high));
        var
    }
}
