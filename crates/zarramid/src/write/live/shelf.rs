//! Putting rewritten files in their places.

use parking_lot::Mutex;
use rayon::prelude::*;

use super::levels::Levels;
use crate::commit::Session;
use crate::error::Result;
use crate::store::{NewFile, sync_folders};
use crate::zarr::FileRewrite;

/// The most files that are left on their way to disk while the work goes on.
const MOST_SETTLING: usize = 32;

pub(super) struct Shelf<'a> {
    levels: &'a Levels,
    session: &'a Session,
    sync: bool,
    /// Files that have to be on disk before they take their place.
    settling: Mutex<Vec<NewFile>>,
}

impl<'a> Shelf<'a> {
    pub fn new(levels: &'a Levels, session: &'a Session, sync: bool) -> Self {
        Self { levels, session, sync, settling: Mutex::default() }
    }

    /// Starts the next state of the file at `index` of a level.
    pub fn begin(&self, number: usize, index: &[usize]) -> Result<FileRewrite<'a>> {
        let array = &self.levels.arrays[number];
        // A loss of power must not take the pixels that were there before.
        let is_durable =
            self.sync || number == 0 && !self.session.node().is_remote() && array.file(index).exists()?;
        Ok(FileRewrite::new(array, index, self.session.workspace(), is_durable))
    }

    /// Replaces or removes the file. Unless that is needed `at_once`, it may be left to [settle](Self::settle).
    pub fn publish(&self, number: usize, rewrite: FileRewrite, at_once: bool) -> Result<()> {
        let (location, is_durable) = (rewrite.location.clone(), rewrite.is_durable);
        match rewrite.into_file()? {
            Some(file) if !is_durable => file.finish(),
            Some(file) if at_once => self.finish_durably(file),
            Some(file) => {
                self.settling.lock().push(file);
                self.settle_all_but(MOST_SETTLING)
            }
            None => {
                location.remove()?;
                // A writer that was killed may have made a folder and no file, so this is done in any case.
                let top = &self.levels.arrays[number].node.location;
                for folder in location.folders_within(top).filter(|folder| folder != top && !top.is_remote())
                {
                    if !folder.remove_if_empty() && folder.exists()? {
                        break;
                    }
                }
                if self.sync { sync_folders([&location], top) } else { Ok(()) }
            }
        }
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
        due.into_par_iter().try_for_each(|file| self.finish_durably(file))
    }

    fn finish_durably(&self, mut file: NewFile) -> Result<()> {
        let location = file.location.clone();
        file.sync().and_then(|()| file.finish())?;
        if self.sync { sync_folders([&location], self.session.node()) } else { Ok(()) }
    }
}
