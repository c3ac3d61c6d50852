//! The methods of floats that `std` has and `core` lacks.

use libm::Libm;

macro_rules! float_methods {
    ($($name:ident($($argument:ident: $type:ty),*) = $libm:ident;)*) => {
        /// Lets a crate without `std` use its float methods, in pipelines and outside them.
        pub trait FloatMethods: Copy {
            $(
                #[doc = concat!("As `std`'s `", stringify!($name), "`.")]
                fn $name(self $(, $argument: $type)*) -> Self;
            )*
            /// As `std`'s `powi`.
            fn powi(self, exponent: i32) -> Self;
            /// As `std`'s `log`.
            fn log(self, base: Self) -> Self;
            /// As `std`'s `fract`.
            fn fract(self) -> Self;
            /// As `std`'s `div_euclid`.
            fn div_euclid(self, divisor: Self) -> Self;
            /// As `std`'s `rem_euclid`.
            fn rem_euclid(self, divisor: Self) -> Self;
            /// As `std`'s `sin_cos`.
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }
        }

        float_methods!(@for f32: $($name($($argument: $type),*) = $libm;)*);
        float_methods!(@for f64: $($name($($argument: $type),*) = $libm;)*);
    };
    (@for $float:ty: $($name:ident($($argument:ident: $type:ty),*) = $libm:ident;)*) => {
        impl FloatMethods for $float {
            $(
                fn $name(self $(, $argument: $type)*) -> Self {
                    Libm::<Self>::$libm(self $(, $argument)*)
                }
            )*
            fn powi(self, exponent: i32) -> Self {
                libm::pow(self.into(), exponent.into()) as Self
            }
            fn log(self, base: Self) -> Self {
                self.ln() / base.ln()
            }
            fn fract(self) -> Self {
                self - self.trunc()
            }
            fn div_euclid(self, divisor: Self) -> Self {
                let quotient = (self / divisor).trunc();
                if self % divisor < 0.0 { quotient - divisor.signum() } else { quotient }
            }
            fn rem_euclid(self, divisor: Self) -> Self {
                let remainder = self % divisor;
                if remainder < 0.0 { remainder + divisor.abs() } else { remainder }
            }
        }
    };
}

float_methods! {
    floor() = floor;
    ceil() = ceil;
    round() = round;
    round_ties_even() = rint;
    trunc() = trunc;
    mul_add(factor: Self, addend: Self) = fma;
    sqrt() = sqrt;
    cbrt() = cbrt;
    hypot(other: Self) = hypot;
    powf(exponent: Self) = pow;
    exp() = exp;
    exp2() = exp2;
    exp_m1() = expm1;
    ln() = log;
    ln_1p() = log1p;
    log2() = log2;
    log10() = log10;
    sin() = sin;
    cos() = cos;
    tan() = tan;
    asin() = asin;
    acos() = acos;
    atan() = atan;
    atan2(other: Self) = atan2;
    sinh() = sinh;
    cosh() = cosh;
    tanh() = tanh;
    asinh() = asinh;
    acosh() = acosh;
    atanh() = atanh;
}
