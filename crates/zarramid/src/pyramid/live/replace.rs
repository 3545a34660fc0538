//! Moves rewritten files into place.

use parking_lot::Mutex;
use rayon::prelude::*;

use super::updater::Updater;
use crate::base::Result;
use crate::storage::NewFile;
use crate::zarr::{FileNumbers, FileRewrite, MANIFEST, StoredArray};

/// The most files that may wait for their sync while the work goes on.
const MAX_PENDING: usize = 32;

pub(super) struct FileReplacer<'a> {
    updater: &'a Updater<'a>,
    /// Files that must be synced before they replace the old ones.
    pending: Mutex<Vec<NewFile>>,
}

impl<'a> FileReplacer<'a> {
    pub fn new(updater: &'a Updater<'a>) -> Self {
        Self { updater, pending: Mutex::default() }
    }

    /// Starts to rewrite the file at `index` of a level.
    pub fn begin(&self, number: usize, index: &[usize]) -> Result<FileRewrite<'a>> {
        let Updater { levels, session, settings, .. } = *self.updater;
        let array = &levels.arrays[number];
        // A file that replaces another is synced first, so that a power loss can't destroy the old pixels.
        let is_durable = (settings.sync || number == 0)
            && session.node().capabilities().needs_sync
            && file_exists(array, index)?;
        Ok(FileRewrite::new(array, index, session.workspace(), is_durable))
    }

    /// Replaces or removes the file. Without `at_once`, that may wait for [`Self::finish_pending`].
    pub fn publish(&self, number: usize, rewrite: FileRewrite, at_once: bool) -> Result<()> {
        let (index, is_durable) = (rewrite.file.clone(), rewrite.is_durable);
        match rewrite.into_file()? {
            Some(file) if !is_durable => file.finish(),
            Some(file) if at_once => finish_durably(file),
            Some(file) => {
                self.pending.lock().push(file);
                self.finish_all_but(MAX_PENDING)
            }
            None => self.remove(number, &index),
        }
    }

    /// Removes a file that would hold only the fill value, after taking it out of its level's manifest.
    fn remove(&self, number: usize, index: &[usize]) -> Result<()> {
        let Updater { levels, session, unflushed, settings, workers, .. } = *self.updater;
        let (array, location) = (&levels.arrays[number], levels.arrays[number].file(index));
        let folder = &array.node.location;
        let mut is_edited = false;
        if array.node.attributes.contains_key(MANIFEST)
            && (array.manifest_lists(index) || file_exists(array, index)?)
        {
            let (_lock, file_number) =
                (session.lock_arrays(workers)?, array.file_grid().cells().position(index));
            // Unlist all of this writer's changed files in one edit. The next flush lists those that exist.
            let without_touched = |mut listed: FileNumbers| {
                if listed.contains(&file_number) {
                    unflushed
                        .of_level(number)
                        .into_iter()
                        .chain(Some(file_number..file_number + 1))
                        .for_each(|run| listed.remove(run));
                }
                listed
            };
            is_edited = session.edit_manifest(array, |listed| Ok(listed.map(without_touched)))?;
            if is_edited && settings.sync {
                folder.sync()?;
            }
            location.remove()?;
        }
        // A killed writer may have left an empty folder, so this runs even if there was no file.
        location.remove_with_empty_folders(folder)?;
        if is_edited { session.refresh_consolidated() } else { Ok(()) }
    }

    /// Syncs all published files that are still waiting, and moves them into place.
    pub fn finish_pending(&self) -> Result<()> {
        self.finish_all_but(0)
    }

    fn finish_all_but(&self, newest: usize) -> Result<()> {
        let due = {
            let mut files = self.pending.lock();
            let count = files.len().saturating_sub(newest);
            Vec::from_iter(files.drain(..count))
        };
        due.into_par_iter().try_for_each(finish_durably)
    }
}

fn file_exists(array: &StoredArray, index: &[usize]) -> Result<bool> {
    let file = array.file(index);
    Ok(file.is_file()?
        || array.is_shared && {
            file.revalidate(&array.node.location);
            file.is_file()?
        })
}

fn finish_durably(mut file: NewFile) -> Result<()> {
    file.sync().and_then(|()| file.finish())
}
