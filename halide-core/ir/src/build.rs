//! Constructors of expressions. They check types, and leave simplifying to the simplifier.

use super::{BinOp, Buffer, CmpOp, Expr, Kind, Read, Scalar, Source, Type, UnOp, Var};

/// An expression, or a Rust number that takes its type from the other operand.
pub trait Operand {
    fn like(self, other: Expr) -> Expr;
}

impl Operand for Expr {
    fn like(self, _: Expr) -> Expr {
        self
    }
}

impl Operand for Var {
    fn like(self, _: Expr) -> Expr {
        self.expr()
    }
}

impl Operand for i64 {
    fn like(self, other: Expr) -> Expr {
        Expr::int(other.ty(), self.into())
    }
}

impl Operand for f64 {
    fn like(self, other: Expr) -> Expr {
        Expr::float(other.ty(), self)
    }
}

impl Expr {
    /// `value` in every lane: wrapped into an integer type, or rounded to a float one.
    pub fn int(ty: impl Into<Type>, value: i128) -> Expr {
        let Type { scalar, lanes } = ty.into();
        match scalar {
            Scalar::F32 => Expr::float(scalar.lanes(lanes), (value as f32).into()),
            Scalar::F64 => Expr::float(scalar.lanes(lanes), value as f64),
            _ => Expr::new(Kind::Int(scalar.wrap(value)), scalar.into()).broadcast(lanes),
        }
    }

    /// `value`, rounded to the type, in every lane.
    pub fn float(ty: impl Into<Type>, value: f64) -> Expr {
        let Type { scalar, lanes } = ty.into();
        assert!(scalar.is_float(), "a float constant of type {scalar}");
        let value = if scalar == Scalar::F32 {
            (value as f32).into()
        } else {
            value
        };
        Expr::new(Kind::Float(value.to_bits()), scalar.into()).broadcast(lanes)
    }

    pub fn index(value: i64) -> Expr {
        Expr::int(Scalar::Index, value.into())
    }

    pub fn bool(value: bool) -> Expr {
        Expr::int(Scalar::Bool, value.into())
    }

    pub fn zero(ty: impl Into<Type>) -> Expr {
        Expr::int(ty, 0)
    }

    /// The integer or bool in every lane, if it is a constant.
    pub fn as_int(self) -> Option<i128> {
        match *self.kind() {
            Kind::Int(value) => Some(value),
            Kind::Broadcast(lane) => lane.as_int(),
            _ => None,
        }
    }

    pub fn as_i64(self) -> Option<i64> {
        self.as_int()?.try_into().ok()
    }

    /// The float in every lane, if it is a constant.
    pub fn as_float(self) -> Option<f64> {
        match *self.kind() {
            Kind::Float(bits) => Some(f64::from_bits(bits)),
            Kind::Broadcast(lane) => lane.as_float(),
            _ => None,
        }
    }

    pub fn as_var(self) -> Option<Var> {
        match *self.kind() {
            Kind::Var(var) => Some(var),
            _ => None,
        }
    }

    pub fn is_constant(self) -> bool {
        self.as_int().is_some() || self.as_float().is_some()
    }

    pub fn is_true(self) -> bool {
        self.scalar() == Scalar::Bool && self.as_int() == Some(1)
    }

    pub fn is_false(self) -> bool {
        self.scalar() == Scalar::Bool && self.as_int() == Some(0)
    }

    pub fn cast(self, to: Scalar) -> Expr {
        if self.scalar() == to {
            return self;
        }
        let allowed = to != Scalar::Bool && !to.is_half() && !self.scalar().is_half();
        assert!(allowed, "a cast from {} to {to}", self.ty());
        Expr::new(Kind::Cast(self), to.lanes(self.lanes()))
    }

    pub fn cast_in_range(self, to: Scalar) -> Expr {
        assert!(self.scalar().is_float() && to.is_integer());
        Expr::new(Kind::CastInRange(self), to.lanes(self.lanes()))
    }

    pub fn bitcast(self, to: Scalar) -> Expr {
        if self.scalar() == to {
            return self;
        }
        assert_eq!(
            self.scalar().bits(),
            to.bits(),
            "a bitcast of {self} to {to}"
        );
        Expr::new(Kind::Bitcast(self), to.lanes(self.lanes()))
    }

    pub fn unary(self, op: UnOp) -> Expr {
        Expr::new(Kind::Unary(op, self), self.ty())
    }

    pub fn likely(self) -> Expr {
        self.unary(UnOp::Likely)
    }

    #[track_caller]
    pub fn binary(self, op: BinOp, other: impl Operand) -> Expr {
        let other = other.like(self);
        assert_eq!(self.ty(), other.ty(), "{op:?} of {self} and {other}");
        Expr::new(Kind::Binary(op, self, other), self.ty())
    }

    #[track_caller]
    pub fn compare(self, op: CmpOp, other: impl Operand) -> Expr {
        let other = other.like(self);
        assert_eq!(self.ty(), other.ty(), "{op:?} of {self} and {other}");
        Expr::new(
            Kind::Compare(op, self, other),
            Scalar::Bool.lanes(self.lanes()),
        )
    }

    /// `self`, but at most `high`, and then at least `low`. For integers.
    #[track_caller]
    pub fn clamp(self, low: impl Operand, high: impl Operand) -> Expr {
        self.min(high).max(low)
    }

    /// The quotient, rounded up, of an `Index` by a positive one.
    #[track_caller]
    pub fn div_ceil(self, divisor: impl Operand) -> Expr {
        let divisor = divisor.like(self);
        (self + divisor - 1).div_euclid(divisor)
    }

    #[track_caller]
    pub fn gt(self, other: impl Operand) -> Expr {
        other.like(self).lt(self)
    }

    #[track_caller]
    pub fn ge(self, other: impl Operand) -> Expr {
        other.like(self).le(self)
    }

    /// `self & other` on conditions, leaving out a side that is constant or repeated.
    #[track_caller]
    pub fn and(self, other: Expr) -> Expr {
        match () {
            () if self.is_true() || other.is_false() => other,
            () if other.is_true() || self.is_false() || self == other => self,
            () => self & other,
        }
    }

    /// `self | other` on conditions, leaving out a side that is constant or repeated.
    #[track_caller]
    pub fn or(self, other: Expr) -> Expr {
        match () {
            () if self.is_false() || other.is_true() => other,
            () if other.is_false() || self.is_true() || self == other => self,
            () => self | other,
        }
    }

    /// The conjunction of scalar conditions.
    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
        conditions.into_iter().fold(Expr::bool(true), Expr::and)
    }

    #[track_caller]
    pub fn select(self, then: Expr, otherwise: impl Operand) -> Expr {
        let otherwise = otherwise.like(then);
        assert!(self.scalar() == Scalar::Bool && [1, then.lanes()].contains(&self.lanes()));
        assert_eq!(
            then.ty(),
            otherwise.ty(),
            "a choice of {then} or {otherwise}"
        );
        Expr::new(Kind::Select(self, then, otherwise), then.ty())
    }

    #[track_caller]
    pub fn mul_add(self, factor: Expr, addend: Expr) -> Expr {
        assert!(self.ty() == factor.ty() && self.ty() == addend.ty());
        Expr::new(Kind::MulAdd(self, factor, addend), self.ty())
    }

    #[track_caller]
    pub fn assume_within(self, min: Expr, max: Expr) -> Expr {
        assert!(self.ty() == min.ty() && self.ty() == max.ty());
        Expr::new(Kind::Assume(self, min, max), self.ty())
    }

    #[track_caller]
    pub fn read(source: Source, component: usize, coords: Vec<Expr>, scalar: Scalar) -> Expr {
        assert!(
            coords
                .iter()
                .all(|coord| coord.ty() == Scalar::Index.into())
        );
        let guard = Expr::bool(true);
        Expr::new(
            Kind::Read(Read {
                source,
                component,
                coords,
                guard,
            }),
            scalar.into(),
        )
    }

    #[track_caller]
    pub fn load(buffer: Buffer, index: Expr) -> Expr {
        Expr::masked_load(buffer, index, Expr::bool(true))
    }

    #[track_caller]
    pub fn masked_load(buffer: Buffer, index: Expr, mask: Expr) -> Expr {
        assert_eq!(index.scalar(), Scalar::Index);
        assert!(mask.scalar() == Scalar::Bool && [1, index.lanes()].contains(&mask.lanes()));
        let mask = if mask.is_true() {
            Expr::bool(true)
        } else {
            mask
        };
        let ty = buffer.element().lanes(index.lanes());
        Expr::new(
            Kind::Load {
                buffer,
                index,
                mask,
            },
            ty,
        )
    }

    #[track_caller]
    pub fn ramp(base: Expr, stride: impl Operand, lanes: u32) -> Expr {
        let stride = stride.like(base);
        assert!(base.ty() == stride.ty() && base.lanes() == 1);
        if lanes == 1 {
            return base;
        }
        Expr::new(Kind::Ramp { base, stride }, base.scalar().lanes(lanes))
    }

    /// A scalar in each of `lanes` lanes. A value that has that many already is unchanged.
    #[track_caller]
    pub fn broadcast(self, lanes: u32) -> Expr {
        if self.lanes() == lanes {
            return self;
        }
        assert_eq!(self.lanes(), 1, "a broadcast of {self} to {lanes} lanes");
        Expr::new(Kind::Broadcast(self), self.scalar().lanes(lanes))
    }

    #[track_caller]
    pub fn concat(parts: Vec<Expr>) -> Expr {
        if let [only] = parts[..] {
            return only;
        }
        let scalar = parts[0].scalar();
        assert!(parts.iter().all(|part| part.scalar() == scalar));
        let lanes = parts.iter().map(|part| part.lanes()).sum();
        Expr::new(Kind::Concat(parts), scalar.lanes(lanes))
    }

    #[track_caller]
    pub fn shuffle(self, lanes: Vec<u32>) -> Expr {
        assert!(!lanes.is_empty() && lanes.iter().all(|&lane| lane < self.lanes()));
        let ty = self.scalar().lanes(lanes.len() as u32);
        if self.lanes() == 1 {
            return self.broadcast(ty.lanes);
        }
        Expr::new(Kind::Shuffle(self, lanes), ty)
    }

    #[track_caller]
    pub fn reduce(self, op: BinOp, lanes: u32) -> Expr {
        assert_eq!(self.lanes() % lanes, 0);
        if self.lanes() == lanes {
            return self;
        }
        Expr::new(Kind::Reduce(op, self), self.scalar().lanes(lanes))
    }
}

macro_rules! named_operations {
    ($($name:ident => $build:ident($op:expr),)*) => {
        impl Expr {$(
            #[track_caller]
            pub fn $name(self, other: impl Operand) -> Expr {
                self.$build($op, other)
            }
        )*}
    };
}

named_operations! {
    min => binary(BinOp::Min),
    max => binary(BinOp::Max),
    div_euclid => binary(BinOp::DivEuclid),
    rem_euclid => binary(BinOp::RemEuclid),
    equals => compare(CmpOp::Eq),
    differs => compare(CmpOp::Ne),
    lt => compare(CmpOp::Lt),
    le => compare(CmpOp::Le),
}

macro_rules! operators {
    ($($trait:ident::$method:ident => $op:ident,)*) => {$(
        impl<T: Operand> std::ops::$trait<T> for Expr {
            type Output = Expr;
            #[track_caller]
            fn $method(self, other: T) -> Expr {
                self.binary(BinOp::$op, other)
            }
        }
    )*};
}

operators! {
    Add::add => Add,
    Sub::sub => Sub,
    Mul::mul => Mul,
    Div::div => Div,
    Rem::rem => Rem,
    BitAnd::bitand => And,
    BitOr::bitor => Or,
    BitXor::bitxor => Xor,
    Shl::shl => Shl,
    Shr::shr => Shr,
}

impl std::ops::Not for Expr {
    type Output = Expr;
    fn not(self) -> Expr {
        self.unary(UnOp::Not)
    }
}

impl std::ops::Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        if self.scalar().is_float() {
            self.unary(UnOp::Neg)
        } else {
            Expr::zero(self.ty()) - self
        }
    }
}

impl BinOp {
    /// The value that leaves any other as it is, for an operator that a reduction can have.
    pub fn identity(self, scalar: Scalar) -> Expr {
        match self {
            BinOp::Mul => Expr::int(scalar, 1),
            BinOp::And => Expr::int(scalar, -1),
            BinOp::Min if scalar.is_float() => Expr::float(scalar, f64::INFINITY),
            BinOp::Max if scalar.is_float() => Expr::float(scalar, f64::NEG_INFINITY),
            BinOp::Min => Expr::int(scalar, scalar.limits().1),
            BinOp::Max => Expr::int(scalar, scalar.limits().0),
            // Adding a positive zero would turn a negative one positive.
            _ if scalar.is_float() => Expr::float(scalar, -0.0),
            _ => Expr::zero(scalar),
        }
    }
}
