//! Numbers that are added and multiplied without rounding.

use num_bigint::{BigInt, Sign};
use serde::{Deserialize, Serialize};

/// The number `mantissa * 2^exponent`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Exact {
    mantissa: BigInt,
    exponent: i32,
}

impl Exact {
    pub fn new(mantissa: impl Into<BigInt>, exponent: i32) -> Self {
        Self { mantissa: mantissa.into(), exponent }
    }

    pub fn add(&mut self, other: Self) {
        match other.exponent - self.exponent {
            _ if other.mantissa.sign() == Sign::NoSign => {}
            _ if self.mantissa.sign() == Sign::NoSign => *self = other,
            0 => self.mantissa += other.mantissa,
            shift @ 1.. => self.mantissa += other.mantissa << shift,
            shift => {
                *self =
                    Self::new((std::mem::take(&mut self.mantissa) << -shift) + other.mantissa, other.exponent)
            }
        }
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::new(&self.mantissa * &other.mantissa, self.exponent + other.exponent)
    }

    pub fn negated(self) -> Self {
        Self::new(-self.mantissa, self.exponent)
    }

    /// Returns a sum of integers.
    pub fn to_i128(&self) -> Option<i128> {
        i128::try_from(&(&self.mantissa << u32::try_from(self.exponent).ok()?)).ok()
    }

    /// Returns the nearest number of the form `fraction * 2^exponent`. Unlike a float, that can't overflow.
    pub fn rounded(&self) -> (f64, i32) {
        let (magnitude, excess) = (self.mantissa.magnitude(), self.mantissa.bits().saturating_sub(64));
        let high = if excess == 0 {
            magnitude.iter_u64_digits().next()
        } else {
            (magnitude >> excess).iter_u64_digits().next()
        };
        // The lowest bit stands for all that are cut off, so that only a true tie is rounded as one.
        let high =
            high.unwrap_or(0) | u64::from(magnitude.trailing_zeros().is_some_and(|zeros| zeros < excess));
        let (fraction, exponent) = libm::frexp(high as f64);
        (
            if self.mantissa.sign() == Sign::Minus { -fraction } else { fraction },
            exponent + excess as i32 + self.exponent,
        )
    }
}
