//! A zstd compressor that is reused from chunk to chunk.

use zstd::zstd_safe::CCtx;

#[derive(Default)]
pub(super) struct ZstdContext(Option<CCtx<'static>>);

impl ZstdContext {
    /// Compresses into one zstd frame, and returns its length if it fits in `out`.
    pub fn compress(&mut self, input: &[u8], out: &mut [u8], level: i32) -> Option<usize> {
        self.0.get_or_insert_with(CCtx::create).compress(out, input, level).ok()
    }
}
