//! Numbers and text in the binary headers of files.

use bytemuck::Pod;
use encoding_rs::UTF_8;

use crate::base::ByteOrder;

/// Returns the little-endian number at `offset`, or 0 past the end, as in an older and shorter header.
pub(super) fn number_at<T: Pod>(bytes: &[u8], offset: usize) -> T {
    let field = bytes.get(offset..).and_then(|rest| rest.get(..size_of::<T>()));
    field.map_or_else(T::zeroed, bytemuck::pod_read_unaligned)
}

/// Returns `bytes` as little-endian numbers.
pub(super) fn numbers<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
}

/// Decodes an unsigned integer of up to eight bytes.
pub(super) fn unsigned(bytes: &[u8], order: ByteOrder) -> u64 {
    let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    match order {
        ByteOrder::Little => bytes.iter().rev().fold(0, append),
        ByteOrder::Big => bytes.iter().fold(0, append),
    }
}

/// Widens `value` by its shortest decimal form, so that 11.4 doesn't become 11.399999618530273.
pub(super) fn as_decimal(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

/// Decodes Unicode, and falls back to Latin-1, in which ImageJ and older Windows programs write `µ`.
pub(super) fn decode_text(bytes: &[u8]) -> String {
    match UTF_8.decode(bytes) {
        (text, _, false) => text.into(),
        _ => encoding_rs::mem::decode_latin1(bytes).into(),
    }
}

/// Decodes the text before the first NUL.
pub(super) fn terminated_text(bytes: &[u8]) -> String {
    decode_text(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}
