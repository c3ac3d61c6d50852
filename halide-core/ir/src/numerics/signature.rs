//! Signatures, each in terms of one type, `Self`.

use super::{Intrinsic, half};
use crate::{Expr, Scalar};

pub struct Method {
    pub name: &'static str,
    pub form: Form,
    /// What `Self` may be.
    pub types: Types,
    /// Every parameter, the receiver included. Unless the form is [`Form::Associated`], the first
    /// is [`Slot::Same`].
    pub parameters: &'static [Slot],
    pub result: Slot,
    pub(super) builder: Builder,
}

/// How a call is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// From `std`: `a.name(b)` or `T::name(a, b)`.
    Method,
    /// `T::name(a)`, which has no receiver.
    Associated,
    /// From the prelude: `name(a, b)` or `a.name(b)`.
    Extension,
    /// From the prelude: `name(a, b)`.
    Function,
}

/// The type of a parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// `Self`.
    Same,
    Fixed(Scalar),
    /// The unsigned integer as wide as `Self`.
    Unsigned,
    /// The signed integer as wide as `Self`.
    Signed,
    /// The integer twice as wide as `Self`, of the same signedness.
    Wide,
    /// The signed integer twice as wide as `Self`.
    WideSigned,
    /// A tuple of two scalars.
    Pair(&'static Slot, &'static Slot),
    /// `[u8; Self::bytes()]`.
    Bytes,
    /// `[i32; N]`, for any `N`.
    Coordinates,
    /// `Self` if that is a float; otherwise any scalar, which [`Method::build`] checks.
    Weight,
    /// The call's type argument, written or inferred, as in `saturating_cast::<u8>(x)`.
    Target,
}

impl Slot {
    /// The type, if it is a scalar that follows from `Self`, which the method must accept.
    pub fn scalar(self, this: Scalar) -> Option<Scalar> {
        match self {
            Slot::Same => Some(this),
            Slot::Fixed(scalar) => Some(scalar),
            Slot::Unsigned => Scalar::integer(false, this.bits()),
            Slot::Signed => Scalar::integer(true, this.bits()),
            Slot::Wide => Scalar::integer(this.is_signed(), 2 * this.bits()),
            Slot::WideSigned => Scalar::integer(true, 2 * this.bits()),
            Slot::Weight => (!this.is_integer()).then_some(this),
            Slot::Pair(..) | Slot::Bytes | Slot::Coordinates | Slot::Target => None,
        }
    }
}

/// A set of scalar types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types(u16);

impl Types {
    pub const fn of(scalars: &[Scalar]) -> Types {
        match scalars {
            [] => Types(0),
            [first, rest @ ..] => Types(1 << *first as u16 | Types::of(rest).0),
        }
    }

    pub const fn or(self, other: Types) -> Types {
        Types(self.0 | other.0)
    }

    pub fn contains(self, scalar: Scalar) -> bool {
        self.0 & 1 << scalar as u16 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Scalar> {
        Scalar::DATA.into_iter().filter(move |&s| self.contains(s))
    }
}

pub(super) struct Call<'a> {
    pub this: Scalar,
    pub arguments: &'a [Expr],
    pub target: Option<Scalar>,
}

/// How a call becomes IR. The first three are functions of so many operands.
#[derive(Clone, Copy)]
pub(super) enum Builder {
    One(fn(Expr) -> Expr),
    Two(fn(Expr, Expr) -> Expr),
    Three(fn(Expr, Expr, Expr) -> Expr),
    /// One node, which lowering expands.
    Whole(Intrinsic),
    /// Gives a wrapped result, and whether it overflowed.
    Flagged(fn(&[Expr]) -> (Expr, Expr)),
    /// Sees the whole call, and gives any number of components. Half floats reach it as they are.
    /// For the other kinds, they are widened to `f32`, and a result of type `Self` is rounded back.
    Raw(fn(&Call) -> Result<Vec<Expr>, String>),
    /// Is told whether `fast_math` is on.
    Relaxed(fn(&[Expr], bool) -> Expr),
}

impl Method {
    /// The components of a call's result, or what is wrong with its types.
    ///
    /// `arguments` holds the components of every parameter, with the types that the signature
    /// gives. `target` is the type of [`Slot::Target`], if the signature has one.
    pub fn build(
        &self,
        this: Scalar,
        arguments: &[Expr],
        target: Option<Scalar>,
        fast_math: bool,
    ) -> Result<Vec<Expr>, String> {
        if !self.types.contains(this) {
            let types: Vec<_> = self.types.iter().map(Scalar::name).collect();
            let (name, types) = (self.name, types.join(", "));
            return Err(format!("`{this}` has no `{name}`, which is for {types}"));
        }
        if this.is_half() && !matches!(self.builder, Builder::Raw(_)) {
            let wide: Vec<_> = arguments.iter().map(|&a| half::widen(a)).collect();
            let result = self.build(Scalar::F32, &wide, target, fast_math)?[0];
            return Ok(vec![match self.result {
                Slot::Same => half::narrow(result, this),
                _ => result,
            }]);
        }
        Ok(vec![match (self.builder, arguments) {
            (Builder::One(build), &[a]) => build(a),
            (Builder::Two(build), &[a, b]) => build(a, b),
            (Builder::Three(build), &[a, b, c]) => build(a, b, c),
            (Builder::Whole(intrinsic), _) if intrinsic.accepts(arguments) => {
                intrinsic.of(arguments)
            }
            (Builder::Relaxed(build), _) if arguments.len() == self.parameters.len() => {
                build(arguments, fast_math)
            }
            (Builder::Flagged(build), _) if arguments.len() == self.parameters.len() => {
                let (wrapped, overflows) = build(arguments);
                return Ok(vec![wrapped, overflows]);
            }
            (Builder::Raw(build), [_, ..]) => {
                return build(&Call {
                    this,
                    arguments,
                    target,
                });
            }
            _ => return Err(format!("wrong number of arguments to `{}`", self.name)),
        }])
    }
}
