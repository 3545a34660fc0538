//! The operations that statistics need on each pixel type.

use half::f16;

use crate::base::Scalar;

pub(crate) trait PixelNumber: bytemuck::Pod + PartialOrd + Sync {
    fn scalar(self) -> Scalar;

    /// `self - other`, rounded only after the subtraction.
    fn minus(self, other: Self) -> f64;

    /// Returns the sum of `batch`, given the sum of its `deviations` from `pivot`.
    fn sum(batch: &[Self], pivot: Self, deviations: f64) -> Scalar;

    /// Returns an integer that sorts like the value. Every NaN maps to the type's highest key.
    fn key(self) -> u64;

    fn from_key(key: u64) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl PixelNumber for $type {
            #[inline(always)]
            fn scalar(self) -> Scalar {
                Scalar::Int(self.into())
            }

            #[inline(always)]
            fn minus(self, other: Self) -> f64 {
                if Self::BITS <= 32 {
                    return self as f64 - other as f64;
                }
                let distance = self.abs_diff(other) as f64;
                if self < other { -distance } else { distance }
            }

            #[inline(always)]
            fn sum(batch: &[Self], pivot: Self, deviations: f64) -> Scalar {
                Scalar::Int(match Self::BITS {
                    // For these types `deviations` stays far below 2^53, so it is exact.
                    ..=32 => i128::from(pivot) * batch.len() as i128 + i128::from(deviations as i64),
                    _ => batch.iter().map(|&value| i128::from(value)).sum(),
                })
            }

            #[inline(always)]
            fn key(self) -> u64 {
                self.abs_diff(Self::MIN).into()
            }

            fn from_key(key: u64) -> Self {
                Self::MIN.wrapping_add(key as Self)
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty: $bits:ty),*) => {$(
        impl PixelNumber for $type {
            #[inline(always)]
            fn scalar(self) -> Scalar {
                Scalar::Float(self.into())
            }

            #[inline(always)]
            fn minus(self, other: Self) -> f64 {
                f64::from(self) - f64::from(other)
            }

            #[inline(always)]
            fn sum(batch: &[Self], pivot: Self, deviations: f64) -> Scalar {
                Scalar::Float(f64::from(pivot) * batch.len() as f64 + deviations)
            }

            #[inline(always)]
            fn key(self) -> u64 {
                let flip = if self.is_sign_negative() { <$bits>::MAX } else { !(<$bits>::MAX >> 1) };
                (if self.is_nan() { <$bits>::MAX } else { self.to_bits() ^ flip }).into()
            }

            fn from_key(key: u64) -> Self {
                let (key, sign) = (key as $bits, !(<$bits>::MAX >> 1));
                Self::from_bits(if key & sign == 0 { !key } else { key ^ sign })
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);
floats!(f16: u16, f32: u32, f64: u64);

/// Like [`PixelNumber::minus`], for values whose type is known only at run time.
pub(crate) fn difference(a: Scalar, b: Scalar) -> f64 {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => a.saturating_sub(b) as f64,
        _ => a.to_f64() - b.to_f64(),
    }
}
