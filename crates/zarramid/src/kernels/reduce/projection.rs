//! Projection: all planes along an axis become one. The results are those of downsampling by the whole axis.

use std::fmt;
use std::str::FromStr;

use bytemuck::{Pod, cast_slice_mut};

use super::extreme::{FloatExtreme, IntegerExtreme};
use super::float::Float;
use super::windows::WindowKernel;
use crate::base::{Buffer, DType, Error, Region, Result, Vectors, View, refuse, with_type};

/// How the pixels along an axis are combined. Parses from `max`, `min`, `mean` or `sum`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Projection {
    /// The highest value. Any NaN gives NaN.
    #[default]
    Max,
    /// The lowest value. Any NaN gives NaN.
    Min,
    /// The mean, in the source's type. Integers are rounded to the nearest, with halves to even.
    Mean,
    /// The sum: in the smallest integer type that holds every possible one, or in float64.
    Sum,
}

const NAMES: [(Projection, &str); 4] = [
    (Projection::Max, "max"),
    (Projection::Min, "min"),
    (Projection::Mean, "mean"),
    (Projection::Sum, "sum"),
];

impl FromStr for Projection {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((method, _)) = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim())) else {
            refuse!("{text:?} is not a way to project. Use max, min, mean or sum")
        };
        Ok(*method)
    }
}

impl fmt::Display for Projection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

/// An `i128` that needs no more alignment than a [`Buffer`] has.
type WideSum = [u64; 2];

/// The projection of `count` planes of one type. Its state has a running result for each pixel.
#[derive(Clone, Copy)]
pub(crate) struct ProjectionKernel {
    pub method: Projection,
    pub dtype: DType,
    pub count: usize,
}

impl ProjectionKernel {
    fn adds(self) -> bool {
        matches!(self.method, Projection::Mean | Projection::Sum)
    }

    fn is_wide(self) -> bool {
        !self.dtype.is_float() && (self.dtype.size() == 8 || self.count > 1 << 30)
    }

    /// Whether the result depends on the order of the planes, as a sum of floats does.
    pub fn needs_order(self) -> bool {
        self.adds() && self.dtype.is_float()
    }

    /// Returns the bytes of state for each pixel.
    pub fn state_size(self) -> usize {
        if !self.adds() {
            self.dtype.size()
        } else if self.is_wide() {
            size_of::<WideSum>()
        } else {
            8
        }
    }

    pub fn result_type(self) -> DType {
        let (Projection::Sum, range) = (self.method, self.dtype.integer_range()) else { return self.dtype };
        let Some((lowest, highest)) = range else { return DType::Float64 };
        let sums = [lowest, highest].map(|value| value.saturating_mul(self.count as i128));
        DType::integer_for(sums[0], sums[1])
    }

    /// Makes `state` that of `len` pixels without any plane.
    pub fn begin(self, state: &mut Buffer, len: usize) {
        let (state, is_max) = (state.reset(len * self.state_size()), self.method == Projection::Max);
        match (self.adds(), self.dtype.is_float()) {
            // -0 is the additive identity: it preserves even the sign of a zero.
            (true, true) => cast_slice_mut(state).fill(-0.0_f64),
            (true, false) => state.fill(0),
            (false, _) => with_type!(self.dtype, T =>
                integer: cast_slice_mut(state).fill(if is_max { T::MIN } else { T::MAX }),
                float: cast_slice_mut(state).fill(if is_max { T::NEG_INFINITY } else { T::INFINITY })),
        }
    }

    /// Adds `planes`, a plain view whose first axis is projected, to `part` of a `state` of the shape `whole`.
    #[allow(clippy::useless_conversion)]
    pub fn add(self, state: &mut [u8], whole: &Region, part: &Region, planes: &View, vectors: Vectors) {
        let target = (state, whole, part, vectors);
        with_type!(self.dtype, T =>
        integer: match self.method {
            Projection::Max => fold::<T, T>(target, planes, |a, b| IntegerExtreme::<true>::small([a, b])),
            Projection::Min => fold::<T, T>(target, planes, |a, b| IntegerExtreme::<false>::small([a, b])),
            _ if self.is_wide() => fold::<T, WideSum>(target, planes, |sum, pixel| {
                bytemuck::cast(bytemuck::cast::<_, i128>(sum) + i128::from(pixel))
            }),
            _ => fold::<T, i64>(target, planes, |sum, pixel| sum.wrapping_add(i128::from(pixel) as i64)),
        },
        float: match self.method {
            Projection::Max => fold::<T, T>(target, planes, |a, b| FloatExtreme::<true>::small([a, b])),
            Projection::Min => fold::<T, T>(target, planes, |a, b| FloatExtreme::<false>::small([a, b])),
            _ => fold::<T, f64>(target, planes, |sum, pixel| sum + f64::from(pixel)),
        })
    }

    /// Turns `state` into the dense pixels of the result. Returns false if a sum is too large for any type.
    pub fn finish(self, state: &mut Buffer) -> bool {
        if !self.adds() {
            return true;
        }
        let (size, result) = (self.state_size(), self.result_type());
        let (len, count) = (state.len() / size, if self.method == Projection::Mean { self.count } else { 1 });
        let (lowest, highest) = result.integer_range().unwrap_or_default();
        // A result is no larger than its sum, so it overwrites only sums that have been read.
        with_type!(result, T =>
        integer: for at in 0..len {
            let bytes = &state[at * size..][..size];
            let sum: i128 = if self.is_wide() { bytemuck::pod_read_unaligned(bytes) } else { bytemuck::pod_read_unaligned::<i64>(bytes).into() };
            let value = if count == 1 { sum } else { divide_to_even(sum, count as i128) };
            if !(lowest..=highest).contains(&value) {
                return false;
            }
            cast_slice_mut::<_, T>(state)[at] = value as T;
        },
        float: for at in 0..len {
            let value = T::round_from(cast_slice_mut::<_, f64>(state)[at] / count as f64);
            cast_slice_mut::<_, T>(state)[at] = if Float::is_nan(value) { <T as Float>::NAN } else { value };
        });
        state.truncate(len * result.size());
        true
    }
}

fn divide_to_even(sum: i128, count: i128) -> i128 {
    let whole = sum.div_euclid(count);
    whole + i128::from(2 * (sum - whole * count) + (whole & 1) > count)
}

/// Combines each pixel of `planes`, in order, with its running result.
#[inline(always)]
fn fold<T: Pod, S: Pod>(
    (state, whole, part, vectors): (&mut [u8], &Region, &Region, Vectors),
    planes: &View,
    combine: impl Fn(S, T) -> S,
) {
    let (state, last) = (cast_slice_mut::<_, S>(state), part.shape.len() - 1);
    let (width, starts) = (part.shape[last], part.with_range(last, part.start[last]..part.start[last] + 1));
    vectors.run(
        #[inline(always)]
        || {
            for start in starts.indices() {
                let results = &mut state[whole.position(&start)..][..width];
                let within = start.iter().zip(&part.start).map(|(at, first)| at - first);
                let mut index = crate::base::Dims::from_iter([0].into_iter().chain(within));
                for plane in 0..planes.shape()[0] {
                    index[0] = plane;
                    let row = planes.rows_at(&index).get::<T>(0, width);
                    results
                        .iter_mut()
                        .zip(row)
                        .for_each(|(result, &pixel)| *result = combine(*result, pixel));
                }
            }
        },
    );
}
