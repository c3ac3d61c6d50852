//! What is known of each unknown type, and how two types are made to agree.

use super::types::{I32, Shape, Ty};
use halide_ir::Scalar;

/// What an unknown type may become. Where two unknowns meet, the later class here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Any,
    /// The result of a step that is waiting for another type.
    Pending,
    Integer,
    Float,
}

#[derive(Clone)]
enum State {
    Open(Class),
    Bound(Ty),
}

#[derive(Default)]
pub struct Unifier {
    unknowns: Vec<State>,
    /// The unknowns that have changed, each with what it was before, oldest first.
    changes: Vec<(usize, State)>,
    /// In a schedule, every stage agrees with every other.
    pub erases_stages: bool,
    /// A [`Ty::Generic`] agrees only with itself, as it does for rustc.
    pub is_rigid: bool,
    /// The parts of types visited so far. A few `let`s can make a type of any size.
    work: usize,
}

/// A moment to which the unifier can go back.
#[derive(Clone, Copy)]
pub struct Snapshot(usize);

impl Unifier {
    const MOST_WORK: usize = 4_000_000;

    pub fn fresh(&mut self, class: Class) -> Ty {
        self.unknowns.push(State::Open(class));
        Ty::Unknown(self.unknowns.len() - 1)
    }

    /// Whether it has given up, after which every answer is of no use.
    pub fn is_exhausted(&self) -> bool {
        self.work > Self::MOST_WORK
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.changes.len())
    }

    pub fn roll_back(&mut self, snapshot: Snapshot) {
        for (place, state) in self.changes.drain(snapshot.0..).rev() {
            self.unknowns[place] = state;
        }
    }

    /// The unknown of the change with this number.
    pub fn changed(&self, number: usize) -> Option<usize> {
        self.changes.get(number).map(|(place, _)| *place)
    }

    /// The type that an unknown stands for, which may be a [`Ty::Generic`].
    pub fn shallow(&self, ty: &Ty) -> Ty {
        let mut found = ty;
        while let Ty::Unknown(place) = found
            && let State::Bound(known) = &self.unknowns[*place]
        {
            found = known;
        }
        found.clone()
    }

    /// The type with its outermost level filled in, as far as that is known.
    pub fn head(&self, ty: &Ty) -> Ty {
        match self.shallow(ty) {
            Ty::Generic(..) if self.is_rigid => Ty::opaque(),
            Ty::Generic(_, argument) => self.head(&argument),
            Ty::Made(Shape::Coordinates, count) => match self.head(&count[0]) {
                Ty::Count(count @ 0..=64) => Ty::tuple(vec![I32; count as usize]),
                _ => Ty::Made(Shape::Coordinates, count),
            },
            found => found,
        }
    }

    /// The head of what is behind all its references.
    pub fn pointee(&self, ty: &Ty) -> Ty {
        let head = self.head(ty);
        head.as_reference()
            .map_or_else(|| head.clone(), |(_, inner)| self.pointee(inner))
    }

    pub fn class(&self, ty: &Ty) -> Option<Class> {
        match self.head(ty) {
            Ty::Unknown(place) => match self.unknowns[place] {
                State::Open(class) => Some(class),
                State::Bound(_) => None,
            },
            _ => None,
        }
    }

    /// Whether nothing is known of it, not even that it is a number.
    pub fn is_open(&self, ty: &Ty) -> bool {
        matches!(self.class(ty), Some(Class::Any | Class::Pending))
    }

    /// Whether it is a scalar, or a number of a type not yet known.
    pub fn is_scalar(&self, ty: &Ty) -> bool {
        self.head(ty).scalar().is_some() || self.class(ty) >= Some(Class::Integer)
    }

    /// Gives a number's unknown type its default.
    pub fn settle(&mut self, ty: &Ty) -> bool {
        match self.class(ty) {
            Some(Class::Integer) => self.unify(ty, &I32),
            Some(Class::Float) => self.unify(ty, &Ty::Scalar(Scalar::F64)),
            _ => false,
        }
    }

    /// The type with every level filled in, by its default if need be.
    pub fn resolve(&mut self, ty: &Ty) -> Ty {
        self.substitute(ty, &mut |unifier, unknown| match unifier.settle(unknown) {
            true => unifier.head(unknown),
            false => Ty::named("_"),
        })
    }

    /// The type as far as it is known, for people.
    pub fn sketch(&mut self, ty: &Ty) -> Ty {
        self.substitute(ty, &mut |unifier, unknown| match unifier.class(unknown) {
            Some(Class::Integer) => Ty::named("{integer}"),
            Some(Class::Float) => Ty::named("{float}"),
            _ => Ty::named("_"),
        })
    }

    /// The unknowns in some types.
    pub fn unknowns_in(&mut self, types: &[Ty]) -> Vec<Ty> {
        let mut found = Vec::new();
        for ty in types {
            self.substitute(ty, &mut |_, unknown| {
                found.push(unknown.clone());
                unknown.clone()
            });
        }
        found
    }

    /// Whether a generic parameter stands anywhere in the type.
    pub fn has_generics(&self, ty: &Ty) -> bool {
        let ty = self.shallow(ty);
        matches!(ty, Ty::Generic(..)) || ty.parts().iter().any(|part| self.has_generics(part))
    }

    fn substitute(&mut self, ty: &Ty, fill: &mut dyn FnMut(&mut Unifier, &Ty) -> Ty) -> Ty {
        self.work += 1;
        match self.head(ty) {
            _ if self.is_exhausted() => Ty::named("_"),
            unknown @ Ty::Unknown(_) => fill(self, &unknown),
            Ty::Made(shape, parts) => {
                Ty::made(shape, parts.iter().map(|part| self.substitute(part, fill)))
            }
            known => known,
        }
    }

    /// Like [`Unifier::unify`], but a failure leaves no trace.
    pub fn try_unify(&mut self, a: &Ty, b: &Ty) -> bool {
        let snapshot = self.snapshot();
        let agree = self.unify(a, b);
        if !agree {
            self.roll_back(snapshot);
        }
        agree
    }

    pub fn unify(&mut self, given_a: &Ty, given_b: &Ty) -> bool {
        self.work += 1;
        if self.is_rigid
            && let (Ty::Generic(a, _), Ty::Generic(b, _)) =
                (self.shallow(given_a), self.shallow(given_b))
        {
            return a == b;
        }
        let (a, b) = (self.head(given_a), self.head(given_b));
        match (&a, &b) {
            _ if self.is_exhausted() => false,
            (&Ty::Unknown(first), &Ty::Unknown(second)) => self.join(first, second),
            (&Ty::Unknown(place), _) => self.bind(place, &b, given_b),
            (_, &Ty::Unknown(place)) => self.bind(place, &a, given_a),
            (Ty::Made(Shape::Coordinates, count), Ty::Made(Shape::Tuple, parts))
            | (Ty::Made(Shape::Tuple, parts), Ty::Made(Shape::Coordinates, count)) => {
                self.unify(&count[0], &Ty::Count(parts.len() as i128))
                    && parts.iter().all(|part| self.unify(part, &I32))
            }
            (Ty::Made(first, left), Ty::Made(second, right)) => {
                let callable = a.is_callable() && b.is_callable();
                let are_stages = (*first, *second) == (Shape::Stage, Shape::Stage);
                let erased = are_stages && self.erases_stages
                    || callable && (left.is_empty() || right.is_empty());
                let alike = (first == second || callable) && left.len() == right.len();
                erased || alike && left.iter().zip(&right[..]).all(|(a, b)| self.unify(a, b))
            }
            _ => a == b,
        }
    }

    /// The weaker unknown points at the stronger, or the newer at the older, which keeps chains short.
    fn join(&mut self, first: usize, second: usize) -> bool {
        let rank = |place| (self.class(&Ty::Unknown(place)), std::cmp::Reverse(place));
        let (weak, strong) = match rank(first) < rank(second) {
            true => (first, second),
            false => (second, first),
        };
        if (rank(weak).0, rank(strong).0) == (Some(Class::Integer), Some(Class::Float)) {
            return false;
        }
        if weak != strong {
            self.set(weak, Ty::Unknown(strong));
        }
        true
    }

    fn bind(&mut self, place: usize, head: &Ty, ty: &Ty) -> bool {
        let scalar = head.scalar().filter(|_| *head != Ty::Char);
        let fits = match self.class(&Ty::Unknown(place)) {
            Some(Class::Integer) => scalar.is_some_and(Scalar::is_integer),
            Some(Class::Float) => scalar.is_some_and(|it| it.is_float() || it.is_half()),
            _ => !self.occurs(place, head),
        };
        if fits {
            self.set(place, self.shallow(ty));
        }
        fits
    }

    fn set(&mut self, place: usize, ty: Ty) {
        let before = std::mem::replace(&mut self.unknowns[place], State::Bound(ty));
        self.changes.push((place, before));
    }

    fn occurs(&mut self, place: usize, ty: &Ty) -> bool {
        self.work += 1;
        let ty = self.head(ty);
        self.is_exhausted()
            || ty == Ty::Unknown(place)
            || ty.parts().iter().any(|part| self.occurs(place, part))
    }
}
