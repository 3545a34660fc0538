//! Converting pixels to `f64`.

use super::dtype::{DType, with_type};

/// Fills `floats` from the start of `pixels`, which must be aligned and little-endian.
#[inline(always)]
#[allow(clippy::useless_conversion)]
pub(crate) fn to_floats(dtype: DType, pixels: &[u8], floats: &mut [f64]) {
    with_type!(dtype, T =>
    integer: for (float, &pixel) in floats.iter_mut().zip(bytemuck::cast_slice::<_, T>(pixels)) {
        *float = pixel as f64;
    },
    float: for (float, &pixel) in floats.iter_mut().zip(bytemuck::cast_slice::<_, T>(pixels)) {
        *float = pixel.into();
    })
}
