//! Summary statistics of a set of values, and how to merge those of two sets.

use serde::{Deserialize, Serialize};

use super::number::difference;
use crate::base::{DType, Scalar};

/// The count, minimum, maximum, sum and variance of some pixels. A NaN makes all but the count NaN.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Moments {
    pub(super) count: u64,
    #[serde(with = "ScalarDef")]
    pub(super) min: Scalar,
    #[serde(with = "ScalarDef")]
    pub(super) max: Scalar,
    #[serde(with = "ScalarDef")]
    pub(super) sum: Scalar,
    /// The mean minus `min`. This keeps the digits that a large mean would round away.
    pub(super) excess: f64,
    /// The sum of the squared deviations from the mean.
    pub(super) squares: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scalar")]
enum ScalarDef {
    Int(i128),
    Float(f64),
}

impl Moments {
    pub(super) fn empty(dtype: DType) -> Self {
        let (none, sum) =
            (Scalar::Float(f64::NAN), if dtype.is_float() { Scalar::Float(0.0) } else { Scalar::Int(0) });
        Self { count: 0, min: none, max: none, sum, excess: 0.0, squares: 0.0 }
    }

    pub(super) fn repeated(value: Scalar, count: usize) -> Self {
        let sum = match value {
            Scalar::Int(value) => Scalar::Int(value * count as i128),
            Scalar::Float(value) => Scalar::Float(value * count as f64),
        };
        Self { count: count as u64, min: value, max: value, sum, excess: 0.0, squares: 0.0 }
    }

    /// Merges in `other`, with the formula of Chan, Golub and LeVeque.
    pub(super) fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        if self.count == 0 {
            *self = *other;
            return;
        }
        let count = self.count.saturating_add(other.count);
        let share = other.count as f64 / count as f64;
        let (min_step, max_step) = (difference(other.min, self.min), difference(other.max, self.max));
        let mean_step = min_step + (other.excess - self.excess);
        self.squares += other.squares + mean_step * mean_step * (self.count as f64 * share);
        self.excess += mean_step * share - min_step.min(0.0);
        self.count = count;
        self.sum = match (self.sum, other.sum) {
            (Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a.saturating_add(b)),
            (a, b) => Scalar::Float(a.to_f64() + b.to_f64()),
        };
        let other_has_nan = matches!(other.min, Scalar::Float(value) if value.is_nan());
        if min_step < 0.0 || other_has_nan {
            self.min = other.min;
        }
        if max_step > 0.0 || other_has_nan {
            self.max = other.max;
        }
    }

    /// The number of values.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The lowest value; NaN if there is none.
    pub fn min(&self) -> Scalar {
        self.min
    }

    /// The highest value; NaN if there is none.
    pub fn max(&self) -> Scalar {
        self.max
    }

    /// The sum, which is exact for integers.
    pub fn sum(&self) -> Scalar {
        self.sum
    }

    /// The mean; NaN if there are no values.
    pub fn mean(&self) -> f64 {
        self.sum.to_f64() / self.count as f64
    }

    /// The variance, with `count - ddof` as its divisor. It is NaN if any value is not finite.
    pub fn variance(&self, ddof: f64) -> f64 {
        if !(self.min.to_f64().is_finite() && self.max.to_f64().is_finite()) {
            return f64::NAN;
        }
        // With finite values, a NaN can only come from an overflow.
        let squares = if self.squares.is_nan() { f64::INFINITY } else { self.squares };
        squares / (self.count as f64 - ddof).max(0.0)
    }

    /// The standard deviation: the square root of the [variance](Self::variance).
    pub fn deviation(&self, ddof: f64) -> f64 {
        self.variance(ddof).sqrt()
    }
}
