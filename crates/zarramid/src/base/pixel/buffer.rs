//! Byte buffers for pixels.

use std::ops::{Deref, DerefMut};

use crate::base::runtime::out_of_memory;

/// Allocates many bytes, in huge pages where there are such. Filling small pages takes as long as decoding into them.
pub(crate) fn large_zeroed(len: usize) -> Vec<u8> {
    let bytes: Vec<u8> = bytemuck::try_zeroed_vec(len).unwrap_or_else(|()| out_of_memory(len));
    #[cfg(target_os = "linux")]
    if let Some(pages) = bytes.get(bytes.as_ptr().align_offset(2 << 20)..) {
        #[allow(unsafe_code)]
        // SAFETY: the range lies in `bytes`, and the advice doesn't change its contents.
        unsafe {
            libc::madvise(pages.as_ptr().cast_mut().cast(), pages.len(), libc::MADV_HUGEPAGE)
        };
    }
    bytes
}

/// A byte buffer that is aligned for every pixel type. Its allocation never shrinks, so reuse is free.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    words: Vec<u64>,
    len: usize,
}

impl Buffer {
    /// Sets the length and returns the bytes to overwrite. Their contents are arbitrary.
    pub fn reset(&mut self, len: usize) -> &mut [u8] {
        if len > self.capacity() {
            // Free the old allocation first, to keep peak memory low.
            self.words = Vec::new();
            self.words = bytemuck::try_zeroed_vec(len.div_ceil(8)).unwrap_or_else(|()| out_of_memory(len));
        }
        self.len = len;
        self
    }

    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        let (start, words) = (self.len, (self.len + bytes.len()).div_ceil(8));
        self.words
            .try_reserve_exact(words.saturating_sub(self.words.len()))
            .unwrap_or_else(|_| out_of_memory(8 * words));
        self.words.resize(words.max(self.words.len()), 0);
        self.len += bytes.len();
        self[start..].copy_from_slice(bytes);
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn capacity(&self) -> usize {
        self.words.len() * 8
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }
}
