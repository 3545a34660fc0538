//! The byte shuffle: from pixels to planes of their first bytes, second bytes and so on.

use fearless_simd::{dispatch, prelude::*, u8x32};

use crate::simd::Vectors;

/// Pixels per step of the vector loops.
const LANES: usize = 32;

/// Spreads `pixels` of `size` bytes over the `size` equal planes of `planes`, from index `at` on.
pub(super) fn shuffle(vectors: Vectors, size: usize, pixels: &[u8], planes: &mut [u8], at: usize) {
    match size {
        1 => planes[at..at + pixels.len()].copy_from_slice(pixels),
        2 => dispatch!(vectors.level(), simd => spread::<_, 2>(simd, pixels, planes, at)),
        4 => dispatch!(vectors.level(), simd => spread::<_, 4>(simd, pixels, planes, at)),
        8 => dispatch!(vectors.level(), simd => spread::<_, 8>(simd, pixels, planes, at)),
        _ => unreachable!("no pixel type has {size} bytes"),
    }
}

#[inline(always)]
fn spread<S: Simd, const N: usize>(simd: S, pixels: &[u8], planes: &mut [u8], at: usize) {
    let (count, mut planes) = (pixels.len() / N, planes.chunks_exact_mut(planes.len() / N));
    let mut planes = [(); N].map(|()| &mut planes.next().expect("one plane per byte")[at..at + count]);
    for (step, group) in pixels.chunks_exact(N * LANES).enumerate() {
        let mut vectors = [u8x32::splat(simd, 0); N];
        for (vector, bytes) in vectors.iter_mut().zip(group.chunks_exact(LANES)) {
            *vector = u8x32::from_slice(simd, bytes);
        }
        // Each round moves the lowest bit of a byte's position to the top.
        for _ in 0..N.ilog2() {
            let before = vectors;
            for pair in 0..N / 2 {
                (vectors[pair], vectors[pair + N / 2]) =
                    simd.deinterleave_u8x32(before[2 * pair], before[2 * pair + 1]);
            }
        }
        for (vector, plane) in vectors.into_iter().zip(&mut planes) {
            vector.store_slice(&mut plane[step * LANES..][..LANES]);
        }
    }
    for pixel in count - count % LANES..count {
        for (byte, plane) in planes.iter_mut().enumerate() {
            plane[pixel] = pixels[pixel * N + byte];
        }
    }
}

/// Undoes the shuffle of a whole buffer. Bytes after the last whole pixel were left in place.
pub(super) fn unshuffle(size: usize, planes: &[u8], pixels: &mut [u8]) {
    let count = planes.len() / size;
    for (at, pixel) in pixels.chunks_exact_mut(size).enumerate() {
        for (byte, out) in pixel.iter_mut().enumerate() {
            *out = planes[byte * count + at];
        }
    }
    pixels[count * size..].copy_from_slice(&planes[count * size..]);
}
