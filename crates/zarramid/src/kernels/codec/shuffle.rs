//! The byte shuffle, which splits pixels into byte planes: all first bytes, all second bytes, and so on.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x32, u16x16};

use crate::base::{Vectors, prefetch};

/// Pixels per step of the vector loops.
const LANES: usize = 32;

/// Splits `pixels` over `planes`, one for each byte of a pixel, starting at index `at` of each.
/// Also prefetches as many bytes from `ahead`.
pub(super) fn shuffle(
    vectors: Vectors,
    pixels: &[u8],
    ahead: *const u8,
    planes: &mut [&mut [u8]],
    at: usize,
) {
    match planes.len() {
        1 => planes[0][at..at + pixels.len()].copy_from_slice(pixels),
        2 => dispatch!(vectors.level(), simd => deinterleave::<_, 2>(simd, pixels, ahead, planes, at)),
        4 => dispatch!(vectors.level(), simd => deinterleave::<_, 4>(simd, pixels, ahead, planes, at)),
        8 => dispatch!(vectors.level(), simd => deinterleave::<_, 8>(simd, pixels, ahead, planes, at)),
        size => unreachable!("no pixel type has {size} bytes"),
    }
}

#[inline(always)]
fn deinterleave<S: Simd, const N: usize>(
    simd: S,
    pixels: &[u8],
    ahead: *const u8,
    planes: &mut [&mut [u8]],
    at: usize,
) {
    let (count, mut planes) = (pixels.len() / N, planes.iter_mut());
    let mut planes = [(); N].map(|()| &mut planes.next().expect("one plane per byte")[at..at + count]);
    for (step, group) in pixels.chunks_exact(N * LANES).enumerate() {
        prefetch::<1>(ahead.wrapping_add(step * N * LANES), N * LANES);
        let mut vectors = [u8x32::splat(simd, 0); N];
        for (vector, bytes) in vectors.iter_mut().zip(group.chunks_exact(LANES)) {
            *vector = u8x32::from_slice(simd, bytes);
        }
        // Each round moves the lowest bit of a byte's position to the top.
        for _ in 0..N.ilog2() {
            let before = vectors;
            for pair in 0..N / 2 {
                let (a, b): (u16x16<S>, u16x16<S>) =
                    (before[2 * pair].bitcast(), before[2 * pair + 1].bitcast());
                (vectors[pair], vectors[pair + N / 2]) =
                    (simd.narrow_u16x16(a, b), simd.narrow_u16x16(a >> 8, b >> 8));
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

/// Undoes the shuffle by interleaving `planes` into `pixels`.
pub(super) fn unshuffle(vectors: Vectors, planes: &[&[u8]], pixels: &mut [u8]) {
    match *planes {
        [a, b] => dispatch!(vectors.level(), simd => interleave(simd, [a, b], pixels)),
        [a, b, c, d] => dispatch!(vectors.level(), simd => interleave(simd, [a, b, c, d], pixels)),
        [a, b, c, d, e, f, g, h] => {
            dispatch!(vectors.level(), simd => interleave(simd, [a, b, c, d, e, f, g, h], pixels))
        }
        _ => interleave_from(0, planes, pixels),
    }
}

#[inline(always)]
fn interleave<S: Simd, const N: usize>(simd: S, planes: [&[u8]; N], pixels: &mut [u8]) {
    let count = pixels.len() / N;
    for (step, group) in pixels.chunks_exact_mut(N * LANES).enumerate() {
        let mut vectors = [u8x32::splat(simd, 0); N];
        for (vector, plane) in vectors.iter_mut().zip(planes) {
            *vector = u8x32::from_slice(simd, &plane[step * LANES..][..LANES]);
        }
        for _ in 0..N.ilog2() {
            let before = vectors;
            for pair in 0..N / 2 {
                (vectors[2 * pair], vectors[2 * pair + 1]) =
                    simd.interleave_u8x32(before[pair], before[pair + N / 2]);
            }
        }
        for (vector, bytes) in vectors.into_iter().zip(group.chunks_exact_mut(LANES)) {
            vector.store_slice(bytes);
        }
    }
    interleave_from(count - count % LANES, &planes, pixels);
}

fn interleave_from(first: usize, planes: &[&[u8]], pixels: &mut [u8]) {
    for (at, pixel) in pixels.chunks_exact_mut(planes.len()).enumerate().skip(first) {
        for (byte, plane) in pixel.iter_mut().zip(planes) {
            *byte = plane[at];
        }
    }
}

/// Unshuffles a whole buffer of elements of `size` bytes. Trailing bytes are copied unchanged.
pub(super) fn unshuffle_all(vectors: Vectors, size: usize, shuffled: &[u8], out: &mut [u8]) {
    let count = shuffled.len() / size;
    if count > 0 {
        unshuffle(vectors, &Vec::from_iter(shuffled.chunks_exact(count).take(size)), out);
    }
    out[count * size..].copy_from_slice(&shuffled[count * size..]);
}
