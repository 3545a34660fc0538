//! How far one call of a streaming decoder got.

/// What one call to a decompressor did.
pub(super) struct Progress {
    pub(super) read: usize,
    pub(super) written: usize,
    pub(super) ended: bool,
}
