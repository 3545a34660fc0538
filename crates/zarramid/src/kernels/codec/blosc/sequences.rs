//! Encoding a zstd frame whose only matches are runs of one byte. Zstd only does the entropy coding.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use zstd_sys as sys;
use zstd_sys::{ZSTD_Sequence, ZSTD_cParameter as Parameter};

/// The maximum size of a zstd block.
pub(super) const MAX_ZSTD_BLOCK: usize = 128 << 10;
/// Short literals are copied with this fixed size, which needs no call. Zstd also reads past the literals.
const FIXED_COPY: usize = 64;

/// Owns a raw zstd context, because `zstd_safe` neither wraps the sequence API nor exposes its context.
pub(super) struct SequenceEncoder {
    context: NonNull<sys::ZSTD_CCtx>,
    sequences: Vec<ZSTD_Sequence>,
    literals: Vec<u8>,
}

// SAFETY: a context belongs to no thread, and is used only through `&mut self`.
unsafe impl Send for SequenceEncoder {}

impl Default for SequenceEncoder {
    fn default() -> Self {
        const BLOCKS_ARE_DELIMITED: Parameter = Parameter::ZSTD_c_experimentalParam11;
        const REPEATED_OFFSETS_ARE_FOUND: Parameter = Parameter::ZSTD_c_experimentalParam19;
        // SAFETY: the function has no preconditions.
        let context = NonNull::new(unsafe { sys::ZSTD_createCCtx() }).expect("there is memory for a context");
        for parameter in
            [Parameter::ZSTD_c_compressionLevel, BLOCKS_ARE_DELIMITED, REPEATED_OFFSETS_ARE_FOUND]
        {
            // SAFETY: the context is alive. If zstd rejected a parameter, it would reject every frame too.
            unsafe { sys::ZSTD_CCtx_setParameter(context.as_ptr(), parameter, 1) };
        }
        Self { context, sequences: Vec::new(), literals: Vec::new() }
    }
}

impl SequenceEncoder {
    /// Encodes `stream`, in which each of `runs` repeats the byte before it. Returns the frame's length if
    /// the stream compresses and the frame fits in `out`.
    pub fn encode(
        &mut self,
        stream: &[u8],
        runs: impl Iterator<Item = Range<usize>>,
        out: &mut [u8],
    ) -> Option<usize> {
        let Self { context, sequences, literals } = self;
        literals.resize(literals.len().max(stream.len() + FIXED_COPY), 0);
        sequences.clear();
        let (mut done, mut count) = (0, 0);
        // An empty match at the end closes the block.
        for run in runs.chain(std::iter::once(stream.len()..stream.len())) {
            let (len, target) = (stream[done..run.start].len(), &mut literals[count..]);
            match (target.first_chunk_mut::<FIXED_COPY>(), stream[done..].first_chunk()) {
                (Some(target), Some(bytes)) if len <= FIXED_COPY => *target = *bytes,
                _ => target[..len].copy_from_slice(&stream[done..run.start]),
            }
            let (offset, matched) = (u32::from(!run.is_empty()), run.len() as u32);
            sequences.push(ZSTD_Sequence { offset, litLength: len as u32, matchLength: matched, rep: 0 });
            (done, count) = (run.end, count + len);
        }
        // SAFETY: the context is alive, and each length is that of its slice. Zstd trusts the sequences, and
        // the slicing above has checked that they lie in order within the stream and add up to it.
        unsafe {
            sys::ZSTD_CCtx_reset(context.as_ptr(), sys::ZSTD_ResetDirective::ZSTD_reset_session_only);
            let written = sys::ZSTD_compressSequencesAndLiterals(
                context.as_ptr(),
                out.as_mut_ptr().cast(),
                out.len(),
                sequences.as_ptr(),
                sequences.len(),
                literals.as_ptr().cast(),
                count,
                literals.len(),
                stream.len(),
            );
            (sys::ZSTD_isError(written) == 0).then_some(written)
        }
    }
}

impl Drop for SequenceEncoder {
    fn drop(&mut self) {
        // SAFETY: the context is alive, and is not used again.
        unsafe { sys::ZSTD_freeCCtx(self.context.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::Vectors;
    use crate::kernels::codec::blosc::runs::Runs;
    use crate::kernels::codec::blosc::tests::{seeded, streams};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_library_decodes_it_whatever_came_before(first in streams(), second in streams()) {
            let (mut runs, mut coder) = (Runs::default(), SequenceEncoder::default());
            for mut stream in [first, second] {
                stream.extend([7; 2000]);
                runs.find(Vectors::detect(), &stream);
                let (mut frame, mut fresh) = (vec![0; stream.len()], vec![0; stream.len()]);
                prop_assert_eq!(coder.encode(&stream, runs.iter(), &mut frame[..8]), None);
                let end = coder.encode(&stream, runs.iter(), &mut frame).unwrap();
                SequenceEncoder::default().encode(&stream, runs.iter(), &mut fresh);
                prop_assert_eq!(&frame[..end], &fresh[..end]);
                prop_assert_eq!(zstd::bulk::decompress(&frame[..end], stream.len()).unwrap(), stream);
            }
        }
    }

    #[test]
    fn a_whole_block_may_be_one_run_or_have_none() {
        let (mut coder, mut frame) = (SequenceEncoder::default(), vec![0; MAX_ZSTD_BLOCK]);
        let bytes = Vec::from_iter((0..MAX_ZSTD_BLOCK).map(|at| (at * at % 13) as u8));
        for (stream, run) in [(vec![9; MAX_ZSTD_BLOCK], Some(1..MAX_ZSTD_BLOCK - 5)), (bytes, None)] {
            let end = coder.encode(&stream, run.into_iter(), &mut frame).unwrap();
            assert!(zstd::bulk::decompress(&frame[..end], MAX_ZSTD_BLOCK).unwrap() == stream);
        }
    }
}
