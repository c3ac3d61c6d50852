//! Stages and inputs, as an algorithm sees them.
#![allow(unused_variables, reason = "the names are documentation")]
#![allow(unused_parens, reason = "a point in one dimension is no tuple")]

use super::expansion::Passed;
use super::{Integer, Never};
use core::iter::Empty;
use core::marker::PhantomData;
use core::ops::{Deref, Index, IndexMut, Range};

/// A function on an infinite grid of `N` dimensions, whose values have the type `T`.
///
/// A closure over `i32` coordinates defines one. `f(x, y)` reads it, and `f[(x, y)] = …` updates
/// it. In a schedule it is an [`AnyStage`](super::AnyStage), which has the directives.
pub struct Stage<T, const N: usize>(pub(super) Never, PhantomData<fn() -> T>);

/// A buffer that a pipeline reads. The caller passes a reference to anything viewable.
pub type In<T, const N: usize> = Stage<T, N>;

/// A returned stage. The caller passes a buffer, whose region decides what is computed.
pub type Out<T, const N: usize> = Stage<T, N>;

/// A stage that starts as a buffer's contents and takes updates, which change the buffer in place.
pub type InOut<T, const N: usize> = Stage<T, N>;

impl<T, const N: usize> Clone for Stage<T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for Stage<T, N> {}

/// The methods by which a buffer describes itself, in algorithms and in schedules.
macro_rules! region_methods {
    () => {
        /// The extent of a buffer's dimension 0.
        pub fn width(self) -> i32 {
            match self.0 {}
        }

        /// The extent of a buffer's dimension 1.
        pub fn height(self) -> i32 {
            match self.0 {}
        }

        /// The extent of a buffer's dimension 2.
        pub fn channels(self) -> i32 {
            match self.0 {}
        }

        /// A buffer's first coordinate in a dimension.
        pub fn min(self, dimension: impl Integer) -> i32 {
            match self.0 {}
        }

        /// How many coordinates a buffer has in a dimension.
        pub fn extent(self, dimension: impl Integer) -> i32 {
            match self.0 {}
        }

        /// A buffer's coordinates in a dimension.
        pub fn range(self, dimension: impl Integer) -> core::ops::Range<i32> {
            match self.0 {}
        }
    };
}

pub(super) use region_methods;

impl<T, const N: usize> Stage<T, N> {
    region_methods!();

    /// A box of this stage, as an argument of an [`extern_stage`](super::extern_stage()). `region` has
    /// a range with both ends for each dimension.
    pub fn over(self, region: impl Ranges<N>) -> Window<T, N> {
        Window(self)
    }

    /// The input, continued by its nearest edge: `a a | a b c | c c`.
    ///
    /// As with every boundary condition, the new stage's loops are named `x`, `y`, `z` and `w`.
    pub fn repeat_edge(self) -> Stage<T, N> {
        self
    }

    /// The input, tiled: `b c | a b c | a b`.
    pub fn repeat_image(self) -> Stage<T, N> {
        self
    }

    /// The input, reflected with its edge repeated: `b a | a b c | c b`.
    pub fn mirror_image(self) -> Stage<T, N> {
        self
    }

    /// The input, reflected about its edge: `c b | a b c | b a`.
    pub fn mirror_interior(self) -> Stage<T, N> {
        self
    }

    /// The input, with `value` all around it.
    pub fn constant_exterior(self, value: T) -> Stage<T, N> {
        self
    }

    /// [`repeat_edge`](Self::repeat_edge) for any stage. `region` has a range for each dimension,
    /// and `..` leaves one alone: `f.repeat_edge_in((0..w, 0..h, ..))`.
    pub fn repeat_edge_in(self, region: impl Ranges<N>) -> Stage<T, N> {
        self
    }

    /// [`repeat_image`](Self::repeat_image) for any stage, outside `region`.
    pub fn repeat_image_in(self, region: impl Ranges<N>) -> Stage<T, N> {
        self
    }

    /// [`mirror_image`](Self::mirror_image) for any stage, outside `region`.
    pub fn mirror_image_in(self, region: impl Ranges<N>) -> Stage<T, N> {
        self
    }

    /// [`mirror_interior`](Self::mirror_interior) for any stage, outside `region`.
    pub fn mirror_interior_in(self, region: impl Ranges<N>) -> Stage<T, N> {
        self
    }

    /// [`constant_exterior`](Self::constant_exterior) for any stage. It takes the value and the
    /// region: `f.constant_exterior_in(0.0, (0..w, ..))`.
    pub fn constant_exterior_in<V, R>(self, value: V, region: R) -> Stage<T, N> {
        self
    }
}

/// A box of a stage, which a function of Rust receives as a [`View`](crate::View), and one of C as a
/// `halide_buffer_t *`.
pub struct Window<T, const N: usize>(#[allow(dead_code)] Stage<T, N>);

/// A range of coordinates for each of `N` dimensions.
pub trait Ranges<const N: usize> {}

impl Ranges<1> for Range<i32> {}
impl Ranges<1> for core::ops::RangeInclusive<i32> {}
impl Ranges<1> for core::ops::RangeFull {}
impl<R: Ranges<1>> Ranges<1> for (R,) {}
impl<R: Ranges<1>, const N: usize> Ranges<N> for [R; N] {}

/// Everything that depends on the number of dimensions.
macro_rules! dimensions {
    (@coordinate $name:ident) => { i32 };
    ($n:literal: $($name:ident)*) => {
        dimensions!(@stage $n, $(dimensions!(@coordinate $name)),*);
    };
    (@stage $n:literal, $($coordinate:ty),*) => {
        impl<T> Stage<T, $n> {
            /// Every point at which the stage is needed, each updated on its own.
            ///
            /// A variable of the loop stands bare, in its own position, in every access to the
            /// stage. `_` leaves a dimension to the update's other loops.
            pub fn domain(self) -> Empty<($($coordinate),*)> {
                match self.0 {}
            }

            #[doc(hidden)]
            pub fn __define(definition: impl FnOnce($($coordinate),*) -> T) -> Self {
                super::expansion::never_run()
            }
        }

        impl<T> Passed<Stage<T, $n>> {
            #[doc(hidden)]
            pub fn __enter(self) -> fn($($coordinate),*) -> T {
                match self.0.0 {}
            }
        }

        impl<T> Passed<&Stage<T, $n>> {
            #[doc(hidden)]
            pub fn __enter(self) -> fn($($coordinate),*) -> T {
                match self.0.0 {}
            }
        }

        impl<T> Deref for Stage<T, $n> {
            type Target = dyn Fn($($coordinate),*) -> T;

            fn deref(&self) -> &Self::Target {
                match self.0 {}
            }
        }

        impl<T> Index<($($coordinate),*)> for Stage<T, $n> {
            type Output = T;

            fn index(&self, site: ($($coordinate),*)) -> &T {
                match self.0 {}
            }
        }

        impl<T> IndexMut<($($coordinate),*)> for Stage<T, $n> {
            fn index_mut(&mut self, site: ($($coordinate),*)) -> &mut T {
                match self.0 {}
            }
        }
    };
}

macro_rules! many_dimensions {
    ($($n:literal: $($name:ident)*;)*) => {$(
        dimensions!($n: $($name)*);
        impl<$($name: Ranges<1>),*> Ranges<$n> for ($($name),*) {}
    )*};
}

dimensions!(0:);
dimensions!(1: A);
many_dimensions! {
    2: A B;
    3: A B C;
    4: A B C D;
    5: A B C D E;
    6: A B C D E F;
    7: A B C D E F G;
    8: A B C D E F G H;
}
