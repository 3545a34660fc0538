//! The result of a write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What a job did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The absolute path, or the URL, of what was written.
    #[serde(with = "crate::base::any_path")]
    pub path: PathBuf,
    /// The uncompressed size of the pixels that were read.
    pub pixel_bytes: u64,
    /// How many chunk or shard files were stored.
    pub files: u64,
    /// The total size of the stored files.
    pub stored_bytes: u64,
    /// Whether the job resumed a write that was already finished, and so did nothing.
    pub was_finished: bool,
    /// Whether the job only copied a store's files, as into an `.ozx`, and read no pixels.
    pub was_copied: bool,
    /// How many images or arrays were written, not counting labels written along with an image.
    pub written: u64,
    /// How many pixels were corrected for illumination.
    pub corrected: u64,
    /// How many corrected pixels were clipped to the maximum of their type.
    pub clipped: u64,
}

impl Summary {
    /// Adds up the summaries of the parts of a job at `path`.
    pub(crate) fn of_parts(path: &Path, parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(
            Self { path: path.into(), was_finished: true, ..Self::default() },
            |sum, part| Self {
                pixel_bytes: sum.pixel_bytes + part.pixel_bytes,
                files: sum.files + part.files,
                stored_bytes: sum.stored_bytes + part.stored_bytes,
                was_finished: sum.was_finished && part.was_finished,
                written: sum.written + part.written,
                corrected: sum.corrected + part.corrected,
                clipped: sum.clipped + part.clipped,
                ..sum
            },
        )
    }
}
