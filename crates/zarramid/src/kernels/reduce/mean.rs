//! The `mean` kernels: exact for integers, and rounded once for floats.

use super::float::Float;
use super::windows::WindowKernel;

pub(super) struct IntegerMean;

/// `$small` holds the sum of eight pixels, and `$large` that of the largest window.
macro_rules! integer_mean {
    ($($type:ty: $small:ty, $large:ty;)*) => {$(
        impl WindowKernel<$type> for IntegerMean {
            #[inline(always)]
            fn small<const N: usize>(window: [$type; N]) -> $type {
                let mut sum: $small = 0;
                for pixel in window {
                    sum += <$small>::from(pixel);
                }
                // Round half to even: add just under a half, plus 1 if the quotient is odd.
                let shift = N.ilog2();
                ((sum + (N as $small / 2 - 1) + ((sum >> shift) & 1)) >> shift) as $type
            }

            #[inline(always)]
            fn any(window: impl Iterator<Item = $type>, count: usize, _: &mut Vec<$type>) -> $type {
                let (sum, count) = (window.map(<$large>::from).sum::<$large>(), count as $large);
                let (whole, twice_rest) = (sum.div_euclid(count), 2 * sum.rem_euclid(count));
                (whole + <$large>::from(twice_rest + (whole & 1) > count)) as $type
            }
        }
    )*};
}

integer_mean! {
    u8: u16, u64;
    u16: u32, u64;
    u32: u64, u64;
    u64: u128, u128;
    i8: i16, i64;
    i16: i32, i64;
    i32: i64, i64;
    i64: i128, i128;
}

pub(super) struct FloatMean;

impl<T: Float> WindowKernel<T> for FloatMean {
    #[inline(always)]
    fn small<const N: usize>(window: [T; N]) -> T {
        float_mean(window.into_iter(), N)
    }

    #[inline(always)]
    fn any(window: impl Iterator<Item = T>, count: usize, _: &mut Vec<T>) -> T {
        float_mean(window, count)
    }
}

#[inline(always)]
fn float_mean<T: Float>(window: impl Iterator<Item = T>, count: usize) -> T {
    // -0 is the additive identity: it preserves even the sign of a zero.
    let mean = T::round_from(window.fold(-0.0, |sum, pixel| sum + pixel.widen()) / count as f64);
    if mean.is_nan() { T::NAN } else { mean }
}
