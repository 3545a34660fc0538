//! The `mean` kernel for `f16`, whose conversions are slow unless the CPU's own instructions do them.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use half::f16;

use super::mean::FloatMean;
use super::windows::WindowKernel;
use crate::base::Vectors;

/// Gives the same bits as [`FloatMean`].
pub(super) struct HalfMean;

impl WindowKernel<f16> for HalfMean {
    #[inline(always)]
    fn small<const N: usize>(window: [f16; N]) -> f16 {
        FloatMean::small(window)
    }

    #[inline(always)]
    fn any(window: impl Iterator<Item = f16> + Clone, count: usize, scratch: &mut Vec<f16>) -> f16 {
        FloatMean::any(window, count, scratch)
    }

    #[inline(always)]
    fn halve(vectors: Vectors, rows: &[&[f16]], out: &mut [f16]) -> usize {
        #[cfg(target_arch = "x86_64")]
        match (vectors.level().as_avx2(), rows) {
            (Some(avx2), &[a, b]) => return halve_with_f16c(avx2, [a, b], out),
            (Some(avx2), &[a, b, c, d]) => return halve_with_f16c(avx2, [a, b, c, d], out),
            _ => {}
        }
        FloatMean::halve(vectors, rows, out)
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// Computes four means at a time. Sums of a few `f16` are exact in `f64`, so their order doesn't matter.
    fn halve_with_f16c<const ROWS: usize>(avx2: Avx2, rows: [&[f16]; ROWS], out: &mut [f16]) -> usize {
        let dropped = _mm256_set1_epi64x((1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)) - 1);
        let out = out.as_chunks_mut::<4>().0;
        let rows = rows.map(|row| &row.as_chunks::<8>().0[..out.len()]);
        for (step, out) in out.iter_mut().enumerate() {
            let (mut left, mut right) = (_mm256_set1_pd(-0.0), _mm256_set1_pd(-0.0));
            for row in rows {
                let pixels = _mm256_cvtph_ps(bytemuck::cast(row[step]));
                left = _mm256_add_pd(left, _mm256_cvtps_pd(_mm256_castps256_ps128(pixels)));
                right = _mm256_add_pd(right, _mm256_cvtps_pd(_mm256_extractf128_ps::<1>(pixels)));
            }
            let sums = _mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_hadd_pd(left, right));
            let means = _mm256_castpd_si256(_mm256_mul_pd(sums, _mm256_set1_pd(0.5 / ROWS as f64)));
            // An inexact mean gets an odd last bit on its way through `f32`, so that it is rounded only once.
            let inexact = _mm256_add_epi64(_mm256_and_si256(means, dropped), dropped);
            let odd = _mm256_andnot_si256(dropped, _mm256_or_si256(means, inexact));
            let means = _mm256_cvtpd_ps(_mm256_castsi256_pd(odd));
            let means = _mm_blendv_ps(
                means,
                _mm_set1_ps(<f32 as super::float::Float>::NAN),
                _mm_cmpunord_ps(means, means),
            );
            *out = bytemuck::cast(_mm_cvtsi128_si64(_mm_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(means)));
        }
        4 * out.len()
    }
);

#[cfg(test)]
mod tests {
    use half::slice::HalfFloatSliceExt;

    use super::*;

    #[test]
    fn every_value_has_the_mean_that_the_general_kernel_gives() {
        // Rows of like values give many ties, which the tiny values of the last row break.
        let row = |pick: fn(u16) -> u16| Vec::from_iter((0..=u16::MAX).map(pick).map(f16::from_bits));
        let rows = [row(|n| n), row(|n| n.wrapping_mul(25_173)), row(|n| n ^ 2), row(|n| n % 3)];
        let [a, b, c, d] = rows.each_ref().map(Vec::as_slice);
        for rows in [&[a, b][..], &[a, c], &[a, d], &[a, b, c, d], &[a, c, a, d]] {
            let (mut own, mut general) = (vec![f16::ZERO; a.len() / 2], vec![f16::ZERO; a.len() / 2]);
            HalfMean::halve(Vectors::detect(), rows, &mut own);
            FloatMean::halve(Vectors::portable(), rows, &mut general);
            assert!(own.reinterpret_cast() == general.reinterpret_cast());
        }
    }
}
