//! The operations that downsampling needs on the three float types.

use half::f16;

use crate::base::{from_f16, to_f16};

pub(super) trait Float: Copy {
    /// The positive quiet NaN. Every NaN result is normalised to this.
    const NAN: Self;

    fn widen(self) -> f64;

    /// Rounds once, to nearest even.
    fn round_from(value: f64) -> Self;

    fn is_nan(self) -> bool;

    /// Like `>`, but with -0 below +0.
    fn is_above(self, other: Self) -> bool;
}

macro_rules! float {
    ($type:ty, $nan:literal, $widen:expr, $round:expr) => {
        impl Float for $type {
            const NAN: Self = Self::from_bits($nan);

            #[inline(always)]
            fn widen(self) -> f64 {
                $widen(self)
            }

            #[inline(always)]
            fn round_from(value: f64) -> Self {
                $round(value)
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                self.is_nan()
            }

            #[inline(always)]
            fn is_above(self, other: Self) -> bool {
                self.total_cmp(&other).is_gt()
            }
        }
    };
}

float!(f16, 0x7e00, from_f16, to_f16);
float!(f32, 0x7fc0_0000, f64::from, |value| value as f32);
float!(f64, 0x7ff8_0000_0000_0000, std::convert::identity, std::convert::identity);
