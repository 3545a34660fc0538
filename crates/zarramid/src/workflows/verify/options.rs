//! The options of `verify`.

use crate::base::Limits;

/// How to [`verify`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VerifyOptions {
    /// Whether to finish commits that were cut short, and to rebuild bad lower levels of our own making.
    pub repair: bool,
    /// Whether files that are missing from level 0 were removed on purpose, and stand for fill. It implies `repair`.
    pub accept_missing: bool,
    /// Memory and threads.
    pub limits: Limits,
}
