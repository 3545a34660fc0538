//! Tracks the files that a live writer has changed, until they are on disk and in their level's manifest.

use parking_lot::Mutex;
use rayon::prelude::*;

use super::levels::Levels;
use super::metadata::growing_labels;
use crate::base::{Result, Workers};
use crate::storage::{Location, sync_folders};
use crate::zarr::{FileNumbers, StoredArray, WriteSession, stored_files};

/// Files are flushed this many at a time, which bounds the list of their paths.
const BATCH_FILES: usize = 4096;

/// For each level, the files that were written or removed.
#[derive(Default)]
pub(super) struct Unflushed(Mutex<Vec<FileNumbers>>);

impl Unflushed {
    pub fn add(&self, level: usize, files: impl IntoIterator<Item = usize>) {
        let mut levels = self.0.lock();
        let count = levels.len().max(level + 1);
        levels.resize_with(count, FileNumbers::new);
        levels[level].extend(files.into_iter().map(|number| number..number + 1));
    }

    /// Finds the stored files that the manifests lack, as happens when a writer ends without a flush.
    pub fn unlisted(image: &Location, workers: &Workers) -> Result<Self> {
        let unlisted = |array: &StoredArray| match &array.manifest {
            Some(manifest) => {
                let mut files = stored_files(array, || workers.check())?;
                manifest.files().iter().for_each(|run| files.remove(run.clone()));
                Ok(files)
            }
            None => Ok(FileNumbers::new()),
        };
        Ok(Self(Mutex::new(Levels::open(image)?.1.arrays.iter().map(unlisted).collect::<Result<_>>()?)))
    }

    pub fn of_level(&self, level: usize) -> FileNumbers {
        self.0.lock().get(level).cloned().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().iter().all(FileNumbers::is_empty)
    }

    /// Adds the files to the manifests. With `sync`, it waits until they and the metadata are on disk.
    pub fn flush(&self, session: &WriteSession, sync: bool, workers: &Workers) -> Result<()> {
        let changed = std::mem::take(&mut *self.0.lock());
        flush(&changed, session, sync, workers).inspect_err(|_| {
            changed
                .iter()
                .enumerate()
                .for_each(|(level, files)| self.add(level, files.iter().cloned().flatten()))
        })
    }
}

fn flush(changed: &[FileNumbers], session: &WriteSession, sync: bool, workers: &Workers) -> Result<()> {
    if changed.iter().all(FileNumbers::is_empty) {
        return Ok(());
    }
    let (image, levels) = Levels::open(session.node())?;
    let changed = || levels.arrays.iter().zip(changed);
    if sync {
        changed().try_for_each(|(array, files)| sync_files(array, files, workers))?;
    }
    let (lock, mut is_edited) = (session.lock_arrays(workers)?, false);
    for (array, files) in changed() {
        // Another writer may have removed a file meanwhile, but can't while this lock is held.
        is_edited |= session.edit_manifest(array, |listed| {
            listed.map(|listed| Ok(&listed | &existing_files(array, files, workers)?)).transpose()
        })?;
    }
    drop(lock);
    if is_edited {
        session.refresh_consolidated()?;
    }
    if !sync {
        return Ok(());
    }
    let labels = growing_labels(&image)?;
    let arrays = labels.iter().chain([&image]).flat_map(|image| &image.levels);
    let documents = Vec::from_iter(arrays.map(|(_, array)| array.node.main_document()));
    documents.par_iter().try_for_each(Location::sync)?;
    sync_folders(&documents, session.node())
}

/// Returns the locations of `files` in batches, skipping any that a replaced `array` no longer has.
fn batches(array: &StoredArray, files: &FileNumbers) -> impl Iterator<Item = Vec<(usize, Location)>> {
    let grid = array.file_grid().cells();
    let (count, mut numbers) = (grid.volume(), files.iter().cloned().flatten());
    std::iter::from_fn(move || {
        let batch = numbers.by_ref().take_while(|&number| number < count).take(BATCH_FILES);
        Some(Vec::from_iter(batch.map(|number| (number, array.file(&grid.nth(number))))))
            .filter(|batch| !batch.is_empty())
    })
}

/// Returns the subset of `files` that exist in `array`.
pub(super) fn existing_files(
    array: &StoredArray,
    files: &FileNumbers,
    workers: &Workers,
) -> Result<FileNumbers> {
    let mut found = FileNumbers::new();
    for batch in batches(array, files) {
        workers.check()?;
        let look = |(number, file): &(usize, Location)| Ok(file.is_file()?.then(|| *number..number + 1));
        found.extend(array.node.location.each(&batch, look)?.into_iter().flatten());
    }
    Ok(found)
}

/// Waits until `files` of `array`, or their removal, are on disk.
pub(super) fn sync_files(array: &StoredArray, files: &FileNumbers, workers: &Workers) -> Result<()> {
    let folder = &array.node.location;
    batches(array, files).filter(|_| folder.capabilities().needs_sync).try_for_each(|batch| {
        workers.check()?;
        batch.par_iter().try_for_each(|(_, file)| file.sync_if_there())?;
        sync_folders(batch.iter().map(|(_, file)| file), folder)
    })
}
