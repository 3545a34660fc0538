//! The downsampling methods, and the choice of kernel for each.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::extreme::{FloatExtreme, IntegerExtreme};
use super::half_mean::HalfMean;
use super::mean::{FloatMean, IntegerMean};
use super::mode::Mode;
use super::windows::apply;
use crate::base::{
    Buffer, DType, Dims, Error, Fill, Region, Result, Vectors, View, ViewMut, refuse, volume, with_type,
    zip_with,
};

/// The maximum number of pixels in a window, so that sums of 32-bit pixels fit in 64 bits.
pub(crate) const MAX_WINDOW: usize = 1 << 30;

const MAX_TESTED_WINDOW: usize = 512;

/// A downsampling method: how a window of pixels becomes one pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The exact mean, with halves rounded to even. Floats are summed in `f64` and rounded once.
    Mean,
    /// The most frequent non-zero value, the lowest on a tie; 0 only if all are 0.
    ModeNonzero,
    /// The most frequent value, the lowest on a tie.
    Mode,
    /// The highest value. NaN wins, and -0 is below +0.
    Max,
    /// The lowest value. NaN wins, and -0 is below +0.
    Min,
    /// The window's first pixel.
    Nearest,
}

impl Method {
    pub(crate) const ALL: [Self; 6] =
        [Self::Mean, Self::ModeNonzero, Self::Mode, Self::Max, Self::Min, Self::Nearest];

    /// The name in options and metadata.
    pub fn name(self) -> &'static str {
        ["mean", "mode_nonzero", "mode", "max", "min", "nearest"][self as usize]
    }

    /// Whether every whole or partial window of `fill` reduces to `fill`. Rounding can change a float's mean.
    pub(crate) fn keeps(self, fill: Fill, factors: &[usize]) -> bool {
        let (mut window, mut result) = (Buffer::default(), Buffer::default());
        let mut is_kept = |last: Dims| {
            let shape: Dims = last.iter().map(|at| at + 1).collect();
            reduced(&fill.repeated(&shape).copied_to(&mut window), &shape, self, &mut result)
                .holds_only(fill.bytes())
        };
        // Values that fit in an f32 add up exactly in an f64.
        let value = fill.value().to_f64();
        let is_exact = fill.repeated(&[]).dtype() != DType::Float64
            || value.is_nan()
            || f64::from(value as f32) == value;
        self != Self::Mean
            || is_exact
            || volume(factors) <= MAX_TESTED_WINDOW && Region::whole(factors).indices().all(&mut is_kept)
    }

    /// Whether the result can be a value that no pixel of the window has.
    pub(crate) fn invents_values(self) -> bool {
        self == Self::Mean
    }

    /// Chooses the method for labels: `given`, else `default` if it preserves ids, else `ModeNonzero`.
    pub(crate) fn for_labels(given: Option<Self>, default: Option<Self>) -> Result<Self> {
        if let Some(method) = given.filter(|method| method.invents_values()) {
            refuse!("the {method} of label ids is not a meaningful id. Use mode_nonzero, mode or nearest");
        }
        Ok(given.or(default.filter(|method| !method.invents_values())).unwrap_or(Self::ModeNonzero))
    }

    pub(crate) fn check(self, dtype: DType) -> Result<()> {
        if dtype.is_float() && matches!(self, Self::Mode | Self::ModeNonzero) {
            refuse!("method {self} needs integers or bool, not {dtype}. Convert the pixels, or use nearest");
        }
        Ok(())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|method| method.name() == name).ok_or_else(|| {
            Error::invalid(format!(
                "{name:?} is not a method. Use one of {}",
                Self::ALL.map(Self::name).join(", ")
            ))
        })
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Downsamples a plain view of two or more axes into `out`, in C order. Windows start at its first pixel.
pub(super) fn reduce(input: &View, factors: &[usize], method: Method, vectors: Vectors, out: &mut [u8]) {
    let dtype = input.dtype();
    if method == Method::Nearest {
        let firsts = input.stepped(factors);
        return ViewMut::dense(out, dtype, firsts.shape()).copy_from(&firsts);
    }
    if (method, dtype) == (Method::Mean, DType::Float16) {
        return apply::<_, HalfMean>(input, factors, vectors, bytemuck::cast_slice_mut(out));
    }
    with_type!(dtype, T =>
        integer: (match method {
            Method::Mean => apply::<T, IntegerMean>,
            Method::ModeNonzero => apply::<T, Mode<true>>,
            Method::Mode => apply::<T, Mode<false>>,
            Method::Max => apply::<T, IntegerExtreme<true>>,
            _ => apply::<T, IntegerExtreme<false>>,
        })(input, factors, vectors, bytemuck::cast_slice_mut(out)),
        float: (match method {
            Method::Mean => apply::<T, FloatMean>,
            Method::Max => apply::<T, FloatExtreme<true>>,
            Method::Min => apply::<T, FloatExtreme<false>>,
            _ => unreachable!("plans refuse the mode of floats"),
        })(input, factors, vectors, bytemuck::cast_slice_mut(out)));
}

/// Like [`reduce`], but writes into `buffer` and returns a view of the result.
pub(crate) fn reduced<'b>(
    input: &View,
    factors: &[usize],
    method: Method,
    buffer: &'b mut Buffer,
) -> View<'b> {
    let shape = zip_with(input.shape(), factors, usize::div_ceil);
    let bytes = buffer.reset(volume(&shape) * input.dtype().size());
    reduce(input, factors, method, Vectors::detect(), bytes);
    View::dense(bytes, input.dtype(), &shape)
}

#[cfg(test)]
mod tests {
    use super::*;
    use bytemuck::Pod;

    /// Reduces one window through the scalar, SIMD and general code paths, and checks that they agree.
    fn window<T: Pod>(dtype: DType, method: Method, [a, b, c, d]: [T; 4]) -> T {
        let mut results = Vec::new();
        for (vectors, copies) in
            [(Vectors::portable(), 1), (Vectors::portable(), 70), (Vectors::detect(), 70)]
        {
            let pixels = [[a, b].repeat(copies), [c, d].repeat(copies)].concat();
            let view = View::dense(bytemuck::cast_slice(&pixels), dtype, &[2, 2 * copies]);
            let mut out = vec![a; copies];
            reduce(&view, &[2, 2], method, vectors, bytemuck::cast_slice_mut(&mut out));
            results.extend(out);
        }
        let mut general = [a];
        let pixels = [a, b, c, d];
        let row = View::dense(bytemuck::cast_slice(&pixels), dtype, &[1, 4]);
        reduce(&row, &[1, 4], method, Vectors::detect(), bytemuck::cast_slice_mut(&mut general));
        assert!(results.iter().all(|result| bytemuck::bytes_of(result) == bytemuck::bytes_of(&general[0])));
        general[0]
    }

    #[test]
    fn halves_go_to_even() {
        assert_eq!(window(DType::UInt8, Method::Mean, [0_u8, 0, 1, 1]), 0);
        assert_eq!(window(DType::UInt8, Method::Mean, [1_u8, 1, 2, 2]), 2);
        assert_eq!(window(DType::Int16, Method::Mean, [-2_i16, -2, -3, -3]), -2);
        assert_eq!(window(DType::Int16, Method::Mean, [-1_i16, -1, -2, -2]), -2);
        assert_eq!(window(DType::UInt64, Method::Mean, [u64::MAX; 4]), u64::MAX);
    }

    #[test]
    fn modes_take_the_lowest_on_a_tie() {
        assert_eq!(window(DType::Int32, Method::Mode, [7_i32, -3, 7, -3]), -3);
        assert_eq!(window(DType::UInt32, Method::Mode, [0_u32, 0, 0, 9]), 0);
        assert_eq!(window(DType::UInt32, Method::ModeNonzero, [0_u32, 0, 9, 4]), 4);
        assert_eq!(window(DType::UInt32, Method::ModeNonzero, [0_u32; 4]), 0);
    }

    #[test]
    fn nan_wins_and_zeros_are_ordered() {
        for method in [Method::Mean, Method::Max, Method::Min] {
            assert_eq!(window(DType::Float32, method, [1.0, -f32::NAN, 2.0, 3.0]).to_bits(), 0x7fc0_0000);
        }
        assert!(window(DType::Float64, Method::Max, [-0.0_f64, 0.0, -0.0, -1.0]).is_sign_positive());
        assert!(window(DType::Float64, Method::Min, [0.0_f64, -0.0, 0.0, 1.0]).is_sign_negative());
        assert!(window(DType::Float64, Method::Mean, [-0.0_f64; 4]).is_sign_negative());
    }
}
