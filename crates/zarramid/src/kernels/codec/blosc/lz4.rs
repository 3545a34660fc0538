//! An LZ4 block whose only matches are runs.
//!
//! A block is a row of sequences: a token with two lengths, bytes as they are, and the distance
//! of a match. The last has no match. A length of 15 or more goes on in further bytes.

use super::runs::Runs;

const SHORTEST_MATCH: usize = 4;
/// Copies of a fixed size need no call and no branch, and what is too much is written over.
const WIDE: usize = 48;

/// Returns the block's length, if it fits in `out` with a little to spare.
pub(super) fn encode(stream: &[u8], runs: &Runs, out: &mut [u8]) -> Option<usize> {
    let (mut done, mut end) = (0, 0);
    for run in runs.iter() {
        let matched = run.len() - SHORTEST_MATCH;
        end = put_literals(out, end, &stream[done..], run.start - done, matched)?;
        *out.get_mut(end..)?.first_chunk_mut()? = 1_u16.to_le_bytes();
        end = put_length(out, end + 2, matched)?;
        done = run.end;
    }
    put_literals(out, end, &stream[done..], stream.len() - done, 0)
}

/// Writes a token and the first `count` of `bytes`, and returns where they end.
#[inline(always)]
fn put_literals(out: &mut [u8], at: usize, bytes: &[u8], count: usize, matched: usize) -> Option<usize> {
    *out.get_mut(at)? = (count.min(15) << 4 | matched.min(15)) as u8;
    let at = put_length(out, at + 1, count)?;
    let room = out.get_mut(at..)?;
    match (room.first_chunk_mut::<WIDE>(), bytes.first_chunk()) {
        (Some(room), Some(bytes)) if count <= WIDE => *room = *bytes,
        _ => room.get_mut(..count)?.copy_from_slice(&bytes[..count]),
    }
    Some(at + count)
}

/// Writes what the token can't hold of `length`, and returns where that ends.
#[inline(always)]
fn put_length(out: &mut [u8], at: usize, length: usize) -> Option<usize> {
    let rest = length.saturating_sub(15) as u32;
    let (full, room) = ((rest / 255) as usize, out.get_mut(at..)?);
    *room.first_chunk_mut()? = [255; 8];
    if full > 8 {
        room.get_mut(..full)?.fill(255);
    }
    *room.get_mut(full)? = (rest % 255) as u8;
    Some(at + full + usize::from(length >= 15))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::Vectors;
    use crate::kernels::codec::blosc::tests::{seeded, streams};
    use crate::kernels::codec::native;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_library_decodes_it_into_exactly_its_size(stream in streams()) {
            let (mut runs, mut block) = (Runs::default(), vec![0; 2 * stream.len()]);
            runs.find(Vectors::detect(), &stream);
            let end = encode(&stream, &runs, &mut block).unwrap();
            let mut decoded = vec![0; stream.len()];
            prop_assert_eq!(native::lz4_decompress(&block[..end], &mut decoded), Some(stream.len()));
            prop_assert_eq!(decoded, &*stream);
            prop_assert_eq!(encode(&stream, &runs, &mut block[..end - 1]), None);
        }
    }
}
