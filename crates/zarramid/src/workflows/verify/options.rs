//! The options of `verify`.

use crate::base::Limits;

/// Options for [`verify`](crate::verify).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VerifyOptions {
    /// Whether to finish interrupted commits, and rebuild bad lower levels that zarramid made.
    pub repair: bool,
    /// Whether to treat files missing from level 0 as removed on purpose. Implies `repair`.
    pub accept_missing: bool,
    /// Memory and threads.
    pub limits: Limits,
}
