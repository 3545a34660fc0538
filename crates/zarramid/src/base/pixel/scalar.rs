//! Single pixel values.

use std::fmt;
use std::str::FromStr;

use half::f16;
use serde::{Deserialize, Serialize};

use super::dtype::{DType, with_type};
use super::view::View;
use crate::base::error::{Error, Result, refuse};

/// A number of any pixel type, held exactly. A bool is 0 or 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scalar {
    /// A whole number.
    Int(i128),
    /// A float, which may be NaN or infinite.
    Float(f64),
}

impl Scalar {
    /// Reads one little-endian pixel.
    #[allow(clippy::useless_conversion)]
    pub(crate) fn read(dtype: DType, bytes: &[u8]) -> Self {
        with_type!(dtype, T =>
            integer: Self::Int(bytemuck::pod_read_unaligned::<T>(bytes).into()),
            float: Self::Float(bytemuck::pod_read_unaligned::<T>(bytes).into()))
    }

    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl FromStr for Scalar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "false" => Ok(Self::Int(0)),
            "true" => Ok(Self::Int(1)),
            number => {
                (number.parse().map(Self::Int).or_else(|_| number.parse().map(Self::Float))).map_err(|_| {
                    Error::invalid(format!("{text:?} is not a number. Give one such as 0, -1.5 or nan"))
                })
            }
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// A fill value: the bits of one pixel of a known type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fill {
    dtype: DType,
    bytes: [u8; 8],
}

impl Fill {
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        Self { dtype, bytes: (bits & (u64::MAX >> (64 - 8 * dtype.size()))).to_le_bytes() }
    }

    /// Converts `value` to `dtype`. An integer type must hold it exactly; a float type rounds it.
    pub fn new(dtype: DType, value: Scalar) -> Result<Self> {
        if let Some((lowest, highest)) = dtype.integer_range() {
            return match value {
                Scalar::Int(whole) if (lowest..=highest).contains(&whole) => {
                    Ok(Self::from_bits(dtype, whole as u64))
                }
                Scalar::Float(float) if float.fract() == 0.0 => Self::new(dtype, Scalar::Int(float as i128)),
                _ => refuse!(
                    "fill_value {value} is not a {dtype}. Give a whole number from {lowest} to {highest}"
                ),
            };
        }
        // Metadata can only say "NaN", which readers take to be the positive quiet NaN.
        let float = if value.to_f64().is_nan() { f64::NAN } else { value.to_f64() };
        let bits = match dtype {
            DType::Float16 => to_f16(float).to_bits().into(),
            DType::Float32 => (float as f32).to_bits().into(),
            _ => float.to_bits(),
        };
        let fill = Self::from_bits(dtype, bits);
        if float.is_finite() && !fill.value().to_f64().is_finite() {
            refuse!("fill_value {value} is too large for {dtype}. Give a smaller value, or inf");
        }
        Ok(fill)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.dtype.size()]
    }

    pub fn value(&self) -> Scalar {
        Scalar::read(self.dtype, self.bytes())
    }

    /// Returns a view of `shape` in which every pixel has this value.
    pub fn repeated(&self, shape: &[usize]) -> View<'_> {
        View::repeated(self.bytes(), self.dtype.numeric(), shape)
    }

    /// Like [`Self::repeated`], but a bool stays one, as a source must deliver it.
    pub fn as_source(&self, shape: &[usize]) -> View<'_> {
        View::repeated(self.bytes(), self.dtype, shape)
    }
}

/// Rounds once, to nearest even. `f16::from_f64` rounds twice on some CPUs and drops low bits on others.
#[inline(always)]
pub(crate) fn to_f16(value: f64) -> f16 {
    // Adding a number whose last bit is as large as the result's makes the hardware round. With no branch, loops
    // over this vectorise.
    const SMALLEST_NORMAL: f64 = 1.0 / 16384.0;
    let size = if value.abs() < 65536.0 { value.abs() } else { 65536.0 };
    let exponent = if size > SMALLEST_NORMAL { size } else { SMALLEST_NORMAL }.to_bits() >> 52;
    let large = (exponent + 42) << 52;
    let steps = (size + f64::from_bits(large)).to_bits() - large;
    let nan = if value.is_nan() { 0x200 | value.to_bits() >> 42 & 0x3ff } else { 0 };
    let bits = ((exponent - (SMALLEST_NORMAL.to_bits() >> 52)) << 10) + steps;
    f16::from_bits((value.to_bits() >> 48 & 0x8000 | bits | nan) as u16)
}

/// Converts exactly. Unlike `half`'s conversion, loops over this vectorise.
#[inline(always)]
pub(crate) fn from_f16(value: f16) -> f64 {
    let (sign, size) = (u32::from(value.to_bits() & 0x8000) << 16, u32::from(value.to_bits() & 0x7fff));
    let normal = (size << 13) + if size < 0x7c00 { 112 << 23 } else { 224 << 23 };
    let subnormal = size as i32 as f32 * (1.0 / 16_777_216.0);
    f32::from_bits(sign | if size < 0x400 { subnormal.to_bits() } else { normal }).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_must_fit_exactly() {
        assert_eq!(Fill::new(DType::Int8, Scalar::Float(-128.0)).unwrap().bytes(), [0x80]);
        let largest = Scalar::Int(u64::MAX.into());
        assert_eq!(Fill::new(DType::UInt64, largest).unwrap().value(), largest);
        for bad in [Scalar::Int(256), Scalar::Int(-1), Scalar::Float(0.5), Scalar::Float(f64::NAN)] {
            assert!(Fill::new(DType::UInt8, bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn every_half_float_and_every_tie_converts_as_in_the_library() {
        for value in (0..=u16::MAX).map(f16::from_bits) {
            let (own, next) = (value.to_f32(), f16::from_bits(value.to_bits().wrapping_add(1)).to_f32());
            assert_eq!(from_f16(value).to_bits(), f64::from(own).to_bits());
            for near in
                [own, own.midpoint(next), own.midpoint(next).next_up(), own * 1.0005, own * 3.0, own / 3.0]
            {
                assert_eq!(to_f16(near.into()).to_bits(), f16::from_f32(near).to_bits(), "{near}");
            }
        }
    }

    #[test]
    fn half_floats_are_rounded_once() {
        let tie = 1.0 + 2_f64.powi(-11);
        assert_eq!(to_f16(tie).to_bits(), 0x3c00);
        assert_eq!(to_f16(tie + 2_f64.powi(-40)).to_bits(), 0x3c01);
        assert_eq!(to_f16(-tie - 2_f64.powi(-40)).to_bits(), 0xbc01);
        assert_eq!(to_f16(tie + 2_f64.powi(-10) - 2_f64.powi(-40)).to_bits(), 0x3c01);
    }
}
