//! The state that all steps of one change to a live image share. Its methods are in `update`.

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
    /// Whether to lock each file, because others may be writing it too.
    pub locks_files: bool,
}
