//! The four number types that arithmetic runs in.

use crate::Element;

pub(super) trait Scalar: Element + PartialOrd + Default {
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn pow(self, other: Self) -> Self;

    /// NaN wins, here and in [`Scalar::lesser`].
    fn greater(self, other: Self) -> Self {
        if self >= other || self.to_f64().is_nan() { self } else { other }
    }

    fn lesser(self, other: Self) -> Self {
        if self <= other || self.to_f64().is_nan() { self } else { other }
    }

    fn abs(self) -> Self {
        if self < Self::default() { Self::default().sub(self) } else { self }
    }
}

macro_rules! conversions {
    () => {
        fn from_f64(value: f64) -> Self {
            value as Self
        }

        fn to_f64(self) -> f64 {
            self as f64
        }
    };
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Scalar for $float {
            const ONE: Self = 1.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            conversions!();
            fn add(self, other: Self) -> Self { self + other }
            fn sub(self, other: Self) -> Self { self - other }
            fn mul(self, other: Self) -> Self { self * other }
            fn div(self, other: Self) -> Self { self / other }
            fn pow(self, other: Self) -> Self { if other == 2.0 { self * self } else { self.powf(other) } }
        }
    )*};
}
floats!(f32, f64);

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Scalar for $int {
            const ONE: Self = 1;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            conversions!();
            fn add(self, other: Self) -> Self { self.wrapping_add(other) }
            fn sub(self, other: Self) -> Self { self.wrapping_sub(other) }
            fn mul(self, other: Self) -> Self { self.wrapping_mul(other) }
            fn div(self, other: Self) -> Self { if other == 0 { 0 } else { self.wrapping_div(other) } }
            fn pow(self, other: Self) -> Self {
                match u32::try_from(other) {
                    Ok(power) => self.wrapping_pow(power),
                    Err(_) => self.to_f64().powf(other.to_f64()) as Self,
                }
            }
        }
    )*};
}
integers!(i64, u64);

/// Evaluates `$body` with `$T` as the type that arithmetic on `$dtype` runs in.
macro_rules! with_scalar {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::U64 => {
                type $T = u64;
                $body
            }
            dtype if !dtype.is_float() => {
                type $T = i64;
                $body
            }
            dtype => $crate::eval::scalar::with_float!(dtype, $T => $body),
        }
    };
}

/// Like [`with_scalar`], for operators that take only floats.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype == $crate::DType::F64 {
            type $T = f64;
            $body
        } else {
            type $T = f32;
            $body
        }
    };
}

pub(super) use {with_float, with_scalar};
