//! Putting rewritten files in their places.

use parking_lot::Mutex;
use rayon::prelude::*;

use super::updater::Updater;
use crate::base::Result;
use crate::storage::NewFile;
use crate::zarr::{FileNumbers, FileRewrite, MANIFEST, StoredArray};

/// The most files that are left on their way to disk while the work goes on.
const MOST_SETTLING: usize = 32;

pub(super) struct FileReplacer<'a> {
    updater: &'a Updater<'a>,
    /// Files that have to be on disk before they take their place.
    settling: Mutex<Vec<NewFile>>,
}

impl<'a> FileReplacer<'a> {
    pub fn new(updater: &'a Updater<'a>) -> Self {
        Self { updater, settling: Mutex::default() }
    }

    /// Starts the next state of the file at `index` of a level.
    pub fn begin(&self, number: usize, index: &[usize]) -> Result<FileRewrite<'a>> {
        let Updater { levels, session, settings, .. } = *self.updater;
        let array = &levels.arrays[number];
        // A loss of power must not take the pixels that were there before.
        let is_durable = (settings.sync || number == 0)
            && session.node().capabilities().needs_sync
            && is_there(array, index)?;
        Ok(FileRewrite::new(array, index, session.workspace(), is_durable))
    }

    /// Replaces or removes the file. Unless that is needed `at_once`, it may be left to [settle](Self::settle).
    pub fn publish(&self, number: usize, rewrite: FileRewrite, at_once: bool) -> Result<()> {
        let (index, is_durable) = (rewrite.file.clone(), rewrite.is_durable);
        match rewrite.into_file()? {
            Some(file) if !is_durable => file.finish(),
            Some(file) if at_once => finish_durably(file),
            Some(file) => {
                self.settling.lock().push(file);
                self.settle_all_but(MOST_SETTLING)
            }
            None => self.remove(number, &index),
        }
    }

    /// Removes a file that is left with only fill, once its level's manifest no longer lists it.
    fn remove(&self, number: usize, index: &[usize]) -> Result<()> {
        let Updater { levels, session, unflushed, settings, workers, .. } = *self.updater;
        let (array, location) = (&levels.arrays[number], levels.arrays[number].file(index));
        let top = &array.node.location;
        let mut is_edited = false;
        if array.node.attributes.contains_key(MANIFEST) && (array.lists(index) || is_there(array, index)?) {
            let (_turn, own) = (session.lock_arrays(workers)?, array.file_grid().cells().position(index));
            // All that this writer has touched go at once, to spare an edit for each. Its flush lists them again.
            let without_touched = |mut listed: FileNumbers| {
                if listed.contains(&own) {
                    unflushed
                        .of(number)
                        .into_iter()
                        .chain(Some(own..own + 1))
                        .for_each(|run| listed.remove(run));
                }
                listed
            };
            is_edited = session.edit_manifest(array, |listed| Ok(listed.map(without_touched)))?;
            if is_edited && settings.sync {
                top.sync()?;
            }
            location.remove()?;
        }
        // A writer that was killed may have made a folder and no file, so this is done in any case.
        location.remove_with_empty_folders(top)?;
        if is_edited { session.refresh_consolidated() } else { Ok(()) }
    }

    /// Waits until all that was published is in its place.
    pub fn settle(&self) -> Result<()> {
        self.settle_all_but(0)
    }

    fn settle_all_but(&self, newest: usize) -> Result<()> {
        let due = {
            let mut files = self.settling.lock();
            let count = files.len().saturating_sub(newest);
            Vec::from_iter(files.drain(..count))
        };
        due.into_par_iter().try_for_each(finish_durably)
    }
}

fn is_there(array: &StoredArray, index: &[usize]) -> Result<bool> {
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
