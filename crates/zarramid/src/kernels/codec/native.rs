//! Safe calls into the C libraries that have no safe wrapper of their own.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use super::settings::Shuffle;

fn clamped(len: usize) -> c_int {
    len.try_into().unwrap_or(c_int::MAX)
}

/// Compresses into one LZ4 block, and returns its length if it fits in `out`.
pub(super) fn lz4_compress(input: &[u8], out: &mut [u8], acceleration: i32) -> Option<usize> {
    let len = input.len().try_into().ok()?;
    // SAFETY: LZ4 stays within the two lengths, which are at most those of the slices.
    let written = unsafe {
        lz4_sys::LZ4_compress_fast(
            input.as_ptr().cast(),
            out.as_mut_ptr().cast(),
            len,
            clamped(out.len()),
            acceleration,
        )
    };
    usize::try_from(written).ok().filter(|&written| written > 0)
}

/// Decompresses one LZ4 block, and returns its length if it is valid and fits in `out`.
pub(super) fn lz4_decompress(input: &[u8], out: &mut [u8]) -> Option<usize> {
    let len = input.len().try_into().ok()?;
    // SAFETY: `LZ4_decompress_safe` stays within the two lengths for any input.
    let written = unsafe {
        lz4_sys::LZ4_decompress_safe(input.as_ptr().cast(), out.as_mut_ptr().cast(), len, clamped(out.len()))
    };
    written.try_into().ok()
}

/// Compresses into a blosc frame on this thread, and returns its length if it fits in `out`.
pub(super) fn blosc_compress(
    input: &[u8],
    out: &mut [u8],
    (compressor, level): (&CStr, i32),
    (shuffle, pixel): (Shuffle, usize),
    block: usize,
) -> Option<usize> {
    // SAFETY: blosc stays within the two lengths, and the `_ctx` functions share no state.
    let written = unsafe {
        let (from, to) = (input.as_ptr().cast(), out.as_mut_ptr().cast());
        let name = compressor.as_ptr();
        blosc_src::blosc_compress_ctx(
            level,
            shuffle as c_int,
            pixel,
            input.len(),
            from,
            to,
            out.len(),
            name,
            block,
            1,
        )
    };
    usize::try_from(written).ok().filter(|&written| written > 0)
}

/// Decompresses a blosc frame on this thread, and returns its length if it is valid and fits in `out`.
pub(super) fn blosc_decompress(input: &[u8], out: &mut [u8]) -> Option<usize> {
    let (from, mut len) = (input.as_ptr().cast(), 0);
    // SAFETY: validation reads at most `input.len()` bytes, and guarantees that decompression does too.
    let written = unsafe {
        if blosc_src::blosc_cbuffer_validate(from, input.len(), &mut len) != 0 || len > out.len() {
            return None;
        }
        blosc_src::blosc_decompress_ctx(from, out.as_mut_ptr().cast(), len, 1)
    };
    written.try_into().ok()
}
