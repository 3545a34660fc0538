//! Encoding noise as a zstd frame that has only Huffman-coded literals (RFC 8878, section 3.1.1.3.1).
//!
//! Zstd would count every byte first, which takes two thirds as long as coding them. A sample does as well.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};

use zstd_sys::ZSTD_isError;

use crate::base::Vectors;

/// The sample takes one piece in seven. With an odd number, it doesn't keep to the same columns of an image.
const PIECE: usize = 64;
const PIECES_PER_SAMPLE: usize = 7;
/// A shorter stream is counted whole.
const MIN_SAMPLED: usize = 32 << 10;
/// A value that the sample lacks still needs a code. This many of them lengthen a noisy stream by under 0.5%.
const MAX_UNSEEN: usize = 32;
const MAX_CODE_BITS: c_uint = 11;

const MAGIC: [u8; 4] = 0xfd2f_b528_u32.to_le_bytes();
/// The frame is a single segment, and states its length in four bytes.
const FRAME_DESCRIPTOR: u8 = 0b1010_0000;
/// The lengths of the headers of the frame, of its block, and of the literals.
const HEADERS: [usize; 3] = [9, 3, 5];

// Zstd's own Huffman coder, from its `huf.h`. That is no stable API, so `Cargo.toml` pins the version.
unsafe extern "C" {
    fn HUF_buildCTable_wksp(
        table: *mut usize,
        counts: *const c_uint,
        max_value: c_uint,
        max_bits: c_uint,
        workspace: *mut c_void,
        workspace_len: usize,
    ) -> usize;
    fn HUF_writeCTable_wksp(
        out: *mut u8,
        out_len: usize,
        table: *const usize,
        max_value: c_uint,
        bits: c_uint,
        workspace: *mut c_void,
        workspace_len: usize,
    ) -> usize;
    fn HUF_compress4X_usingCTable(
        out: *mut u8,
        out_len: usize,
        input: *const u8,
        input_len: usize,
        table: *const usize,
        uses_bmi2: c_int,
    ) -> usize;
}

/// Encodes a `stream` of at most one zstd block. Returns the frame's length if it is shorter and fits in `out`.
pub(super) fn encode(vectors: Vectors, stream: &[u8], out: &mut [u8]) -> Option<usize> {
    let counts = estimate_counts(vectors, stream);
    let (headers, rest) = out.split_at_mut_checked(HEADERS.iter().sum())?;
    let coded = is_compressible(&counts).then(|| write_literals(stream, &counts, rest))??;
    // The block ends with its number of matches.
    *rest.get_mut(coded)? = 0;
    let block = (HEADERS[2] + coded + 1) << 3 | 0b101;
    let literals = (coded as u64) << 22 | (stream.len() as u64) << 4 | 0b1110;
    let fields: [&[u8]; 5] = [
        &MAGIC,
        &[FRAME_DESCRIPTOR],
        &(stream.len() as u32).to_le_bytes(),
        &block.to_le_bytes()[..HEADERS[1]],
        &literals.to_le_bytes()[..HEADERS[2]],
    ];
    headers.iter_mut().zip(fields.into_iter().flatten()).for_each(|(to, &byte)| *to = byte);
    Some(headers.len() + coded + 1).filter(|&len| len < stream.len())
}

/// Returns how often each value occurs, roughly. It is never 0 for a value of the stream.
fn estimate_counts(vectors: Vectors, stream: &[u8]) -> [u32; 256] {
    if stream.len() >= MIN_SAMPLED {
        let (lowest, highest) = vectors.run(
            #[inline(always)]
            || stream.iter().fold((u8::MAX, 0), |(low, high), &byte| (byte.min(low), byte.max(high))),
        );
        let mut counts = count(stream.chunks_exact(PIECE).step_by(PIECES_PER_SAMPLE));
        let possible = &mut counts[usize::from(lowest)..=usize::from(highest)];
        if possible.iter().filter(|&&count| count == 0).count() <= MAX_UNSEEN {
            possible.iter_mut().for_each(|count| *count = 1.max(*count));
            return counts;
        }
    }
    count(std::iter::once(stream))
}

fn count<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> [u32; 256] {
    // With several tables, equal neighbours don't wait for each other's increment.
    let mut tables = [[0_u32; 256]; 4];
    for (groups, rest) in pieces.map(<[u8]>::as_chunks::<4>) {
        for group in groups {
            tables.iter_mut().zip(group).for_each(|(table, &byte)| table[usize::from(byte)] += 1);
        }
        rest.iter().for_each(|&byte| tables[0][usize::from(byte)] += 1);
    }
    std::array::from_fn(|value| tables.iter().map(|table| table[value]).sum())
}

/// A code needs two values, and saves next to nothing unless some value is twice as common as the average.
fn is_compressible(counts: &[u32; 256]) -> bool {
    let (most, total) = (counts.iter().copied().max().unwrap_or(0), counts.iter().sum());
    (total / 128..total).contains(&most)
}

/// Writes the code table and the four coded streams, and returns their length.
fn write_literals(stream: &[u8], counts: &[u32; 256], out: &mut [u8]) -> Option<usize> {
    let max_value = counts.iter().rposition(|&count| count > 0)? as c_uint;
    let (mut table, mut workspace) = ([0_usize; 258], [0_u64; 1088]);
    let (workspace_len, workspace) = (size_of_val(&workspace), workspace.as_mut_ptr().cast());
    #[cfg(target_arch = "x86_64")]
    let uses_bmi2 = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2");
    #[cfg(not(target_arch = "x86_64"))]
    let uses_bmi2 = false;
    // SAFETY: the table and the workspace have the sizes that `huf.h` asks for, and each length is that of its
    // slice. At least two values have a count, and so has every value of the stream.
    unsafe {
        let valid = |result: usize| (ZSTD_isError(result) == 0 && result > 0).then_some(result);
        let (counts, table) = (counts.as_ptr(), table.as_mut_ptr());
        let bits =
            valid(HUF_buildCTable_wksp(table, counts, max_value, MAX_CODE_BITS, workspace, workspace_len))?;
        let (to, bits) = (out.as_mut_ptr(), bits as c_uint);
        let start =
            valid(HUF_writeCTable_wksp(to, out.len(), table, max_value, bits, workspace, workspace_len))?;
        let (rest, from) = (&mut out[start..], stream.as_ptr());
        let len = HUF_compress4X_usingCTable(
            rest.as_mut_ptr(),
            rest.len(),
            from,
            stream.len(),
            table,
            uses_bmi2.into(),
        );
        Some(start + valid(len)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::codec::blosc::sequences::MAX_ZSTD_BLOCK;
    use crate::kernels::codec::blosc::tests::{noise, seeded};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

        #[test]
        fn the_library_decodes_it_with_any_rare_values(
            len in prop_oneof![4096..=MAX_ZSTD_BLOCK, Just(MAX_ZSTD_BLOCK)],
            values in 2..100_u64,
            rare in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        ) {
            let (mut stream, mut frame) = (noise(len, values), vec![0; len]);
            rare.into_iter().for_each(|(at, value)| *at.get_mut(&mut stream) = value % 128);
            let end = encode(Vectors::detect(), &stream, &mut frame).unwrap();
            prop_assert_eq!(&zstd::bulk::decompress(&frame[..end], len).unwrap(), &stream);
            prop_assert_eq!(encode(Vectors::detect(), &stream, &mut frame[..end - 1]), None);
        }
    }

    #[test]
    fn a_single_value_and_an_even_spread_have_no_code() {
        for values in [1, 256] {
            assert_eq!(encode(Vectors::detect(), &noise(1 << 16, values), &mut vec![0; 1 << 17]), None);
        }
    }
}
