//! The result of one call to a streaming decompressor.

/// The bytes consumed and produced, and whether the stream has ended.
pub(super) struct Progress {
    pub(super) read: usize,
    pub(super) written: usize,
    pub(super) ended: bool,
}
