//! Widens samples that aren't 8, 16, 32 or 64 bits.

use crate::base::{ByteOrder, DType};

/// Unpacks the `bits`-bit samples in `packed` into `row`, as little-endian `dtype`. May modify `packed`.
pub(super) fn unpack(packed: &mut [u8], bits: usize, order: ByteOrder, dtype: DType, row: &mut [u8]) {
    // Odd sizes are a stream of bits, highest first. Only 24 bits follow the file's byte order.
    if bits == 24 && order == ByteOrder::Little {
        packed.chunks_exact_mut(3).for_each(<[u8]>::reverse);
    }
    let signed = dtype.integer_range().is_some_and(|(lowest, _)| lowest < 0);
    match dtype.size() {
        1 => widen::<1>(packed, bits, signed, row),
        2 => widen::<2>(packed, bits, signed, row),
        4 => widen::<4>(packed, bits, signed, row),
        _ => widen::<8>(packed, bits, signed, row),
    }
}

fn widen<const SIZE: usize>(packed: &[u8], bits: usize, signed: bool, row: &mut [u8]) {
    let mut bytes = packed.iter();
    // The lowest `held` bits of `pending` have been read but not used.
    let (mut pending, mut held) = (0_u128, 0);
    for sample in row.as_chunks_mut::<SIZE>().0 {
        while held < bits {
            pending = pending << 8 | u128::from(*bytes.next().unwrap_or(&0));
            held += 8;
        }
        held -= bits;
        let at_top = ((pending >> held) as u64) << (64 - bits);
        let value = if signed { (at_top as i64 >> (64 - bits)) as u64 } else { at_top >> (64 - bits) };
        sample.copy_from_slice(&value.to_le_bytes()[..SIZE]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked<const LEN: usize>(packed: &[u8], bits: usize, dtype: DType) -> [u8; LEN] {
        let mut row = [0; LEN];
        unpack(&mut packed.to_vec(), bits, ByteOrder::Little, dtype, &mut row);
        row
    }

    #[test]
    fn the_highest_bits_come_first() {
        assert_eq!(unpacked(&[0b1010_0000], 1, DType::Bool), [1, 0, 1]);
        assert_eq!(unpacked(&[0xAB, 0xC1, 0x23], 12, DType::UInt16), [0xBC, 0x0A, 0x23, 0x01]);
    }

    #[test]
    fn signs_are_extended() {
        assert_eq!(unpacked(&[0xF7], 4, DType::Int8), [0xFF, 7]);
        assert_eq!(unpacked(&[1, 2, 0x83], 24, DType::Int32), [1, 2, 0x83, 0xFF]);
    }
}
