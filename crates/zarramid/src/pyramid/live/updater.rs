//! What all steps of one change to a live image share.

use super::buffers::Buffers;
use super::levels::Levels;
use super::settings::Settings;
use super::unflushed::Unflushed;
use crate::base::Workers;
use crate::zarr::WriteSession;

pub(super) struct Updater<'a> {
    pub levels: &'a Levels,
    pub session: &'a WriteSession,
    pub buffers: &'a Buffers,
    pub unflushed: &'a Unflushed,
    pub settings: Settings,
    pub workers: &'a Workers,
    /// Whether others may be writing the same files.
    pub locks_files: bool,
}
