//! The options of `verify`.

/// How to [`verify`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Whether to finish commits that were cut short, and to rebuild bad lower levels of our own making.
    pub repair: bool,
    /// Whether files that are missing from level 0 were removed on purpose, and stand for fill. It implies `repair_live_image`.
    pub accept_missing: bool,
    /// The budget for buffers, in bytes.
    pub memory: Option<usize>,
    /// The most threads to use.
    pub threads: Option<i64>,
}
