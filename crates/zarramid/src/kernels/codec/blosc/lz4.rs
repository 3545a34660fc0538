//! Encoding an LZ4 block whose only matches are runs of one byte.
//!
//! A block is a series of sequences. Each is a token with two lengths, the literals, and a match offset. The
//! last sequence has no match. A length of 15 or more continues in further bytes.

use super::runs::Runs;

const MIN_MATCH: usize = 4;
/// Short literals are copied with this fixed size, to avoid a call and a branch. The excess is overwritten.
const FIXED_COPY: usize = 64;
/// The offset of a run, and the most bytes that continue the length of a short match.
const OFFSET_AND_LENGTH: [u8; 8] = [1, 0, 255, 255, 255, 255, 255, 255];
const SHORT_MATCH: usize = 15 + 255 * (OFFSET_AND_LENGTH.len() - 2);
const SHORT_SEQUENCE: usize = 2 + FIXED_COPY + OFFSET_AND_LENGTH.len();

/// Encodes `stream`, and returns the block's length if it fits in `out` with a few bytes to spare.
pub(super) fn encode(stream: &[u8], runs: &Runs, out: &mut [u8]) -> Option<usize> {
    let (mut done, mut end) = (0, 0);
    for run in runs.iter() {
        let (rest, count, matched) = (&stream[done..], run.start - done, run.len() - MIN_MATCH);
        done = run.end;
        if let (Some(target), Some(literals)) = (out[end..].first_chunk_mut(), rest.first_chunk())
            && count <= FIXED_COPY
            && matched < SHORT_MATCH
        {
            end += put_short_sequence(target, literals, count, matched);
            continue;
        }
        end = put_literals(out, end, rest, count, matched)?;
        *out.get_mut(end..)?.first_chunk_mut()? = 1_u16.to_le_bytes();
        end = put_length(out, end + 2, matched)?;
    }
    put_literals(out, end, &stream[done..], stream.len() - done, 0)
}

/// Writes a sequence without a branch, and returns its length. Bytes that turn out not to be needed are overwritten.
#[inline(always)]
fn put_short_sequence(
    out: &mut [u8; SHORT_SEQUENCE],
    literals: &[u8; FIXED_COPY],
    count: usize,
    matched: usize,
) -> usize {
    out[0] = (count.min(15) << 4 | matched.min(15)) as u8;
    out[1] = count.wrapping_sub(15) as u8;
    let at = 1 + usize::from(count >= 15);
    out[at..at + FIXED_COPY].copy_from_slice(literals);
    let at = at + count;
    out[at..at + OFFSET_AND_LENGTH.len()].copy_from_slice(&OFFSET_AND_LENGTH);
    let (further, last) = ((matched + 255 - 15) / 255, (matched + 255 - 15) % 255);
    out[at + 2 + further.saturating_sub(1)] = last as u8;
    at + 2 + further
}

/// Writes a token and the first `count` of `bytes`, and returns the end position.
#[inline(always)]
fn put_literals(out: &mut [u8], at: usize, bytes: &[u8], count: usize, matched: usize) -> Option<usize> {
    *out.get_mut(at)? = (count.min(15) << 4 | matched.min(15)) as u8;
    let at = put_length(out, at + 1, count)?;
    let target = out.get_mut(at..)?;
    match (target.first_chunk_mut::<FIXED_COPY>(), bytes.first_chunk()) {
        (Some(target), Some(bytes)) if count <= FIXED_COPY => *target = *bytes,
        _ => target.get_mut(..count)?.copy_from_slice(&bytes[..count]),
    }
    Some(at + count)
}

/// Writes the part of `length` that doesn't fit in the token, and returns the end position.
#[inline(always)]
fn put_length(out: &mut [u8], at: usize, length: usize) -> Option<usize> {
    let rest = length.saturating_sub(15) as u32;
    let (full, target) = ((rest / 255) as usize, out.get_mut(at..)?);
    *target.first_chunk_mut()? = [255; 8];
    if full > 8 {
        target.get_mut(..full)?.fill(255);
    }
    *target.get_mut(full)? = (rest % 255) as u8;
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
