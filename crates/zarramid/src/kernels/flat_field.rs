//! Flat-field correction of one row: `max(raw - dark, 0) / (flat / peak)`, computed in `f64` and rounded
//! once.

use crate::base::{DType, to_f16, to_floats, with_type};

/// Pixels per batch, few enough to stay in the L1 cache.
const BATCH: usize = 512;
/// Adding 2^52 to a smaller non-negative number rounds it to even and leaves the integer in the low bits.
const ROUNDER: f64 = (1_u64 << 52) as f64;

/// One thread's scratch buffers for the raw, flat and dark values.
pub(crate) struct FlatFieldKernel([[f64; BATCH]; 3]);

impl FlatFieldKernel {
    pub fn new() -> Self {
        Self([[0.0; BATCH]; 3])
    }

    /// Corrects the row `raw` into `out`, and returns how many pixels were clipped.
    ///
    /// `operands` fills in the flat field and the background, starting at the given position in the row.
    /// `peak` is the flat field's maximum.
    #[inline(always)]
    pub fn correct(
        &mut self,
        operands: impl Fn(usize, &mut [f64], &mut [f64]),
        peak: f64,
        dtype: DType,
        raw: &[u8],
        out: &mut [u8],
    ) -> u64 {
        let (bytes, mut clipped) = (BATCH * dtype.size(), 0);
        for (number, (raw, out)) in raw.chunks(bytes).zip(out.chunks_mut(bytes)).enumerate() {
            let count = raw.len() / dtype.size();
            let [values, flats, darks] = &mut self.0;
            let (values, flats, darks) = (&mut values[..count], &mut flats[..count], &mut darks[..count]);
            to_floats(dtype, raw, values);
            operands(number * BATCH, flats, darks);
            for ((value, flat), dark) in values.iter_mut().zip(&*flats).zip(&*darks) {
                // Unlike `max`, this keeps a NaN.
                let signal = if *value <= *dark { 0.0 } else { *value - dark };
                *value = signal / (flat / peak);
            }
            clipped += store(values, dtype, out);
        }
        clipped
    }
}

/// Rounds non-negative `values` to `dtype`, and returns how many were clipped to its maximum.
#[inline(always)]
#[allow(clippy::unnecessary_cast)]
fn store(values: &[f64], dtype: DType, out: &mut [u8]) -> u64 {
    let float = |value: f64, highest: f64| if value.is_nan() { f64::NAN } else { value.min(highest) };
    let (half, single) = (half::f16::MAX.into(), f32::MAX.into());
    match dtype {
        DType::Float16 => convert(values, out, f64::next_up(half), |value| to_f16(float(value, half))),
        DType::Float32 => convert(values, out, f64::next_up(single), |value| float(value, single) as f32),
        DType::Float64 => convert(values, out, f64::INFINITY, |value| float(value, f64::MAX)),
        // An integer type's maximum is odd, so `MAX + 0.5` rounds up and counts as clipped.
        _ => with_type!(dtype, T =>
            integer: convert(values, out, T::MAX as f64 + 0.5, |value| match size_of::<T>() {
                8 => value.round_ties_even() as T,
                _ => (value.min(T::MAX as f64) + ROUNDER).to_bits() as T,
            }),
            float: unreachable!("{} is not an integer", std::any::type_name::<T>())),
    }
}

#[inline(always)]
fn convert<T: bytemuck::Pod>(values: &[f64], out: &mut [u8], too_high: f64, pixel: impl Fn(f64) -> T) -> u64 {
    let mut clipped = 0;
    for (out, &value) in bytemuck::cast_slice_mut(out).iter_mut().zip(values) {
        clipped += u64::from(value >= too_high);
        *out = pixel(value);
    }
    clipped
}
