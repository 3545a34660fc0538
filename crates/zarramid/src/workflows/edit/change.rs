//! A change of an image's metadata, labels and tables that takes effect as a whole.

use crate::base::{Error, Monitor, Result, Workers};
use crate::formats::{open_stored_image, zarr_destination};
use crate::pyramid::{documents_of, repair_live_image};
use crate::storage::{Address, Location, PrivateDir, RunId};
use crate::workflows::open::{Opened, open};
use crate::zarr::{
    Consolidation, Document, Group, Intent, NodeWrite, Plate, StoredImage, Tables, WriteState,
    finish_pending_commit,
};

/// Paths are relative to the image.
#[derive(Default)]
pub(super) struct ImageChange {
    /// The new metadata of groups.
    pub groups: Vec<(String, Group)>,
    pub tables: Option<Tables>,
    pub files: Vec<(String, Vec<u8>)>,
    /// What is removed, or replaced by `tables`.
    pub removed: Vec<String>,
    /// Groups within the image that have a lock of their own, and that nobody may write to meanwhile.
    pub locked: Vec<String>,
}

/// What a path stands for in an edit.
pub(super) struct EditTarget {
    pub location: Location,
    pub plate: Option<Box<Plate>>,
    /// One image, or all of a plate or of a group of series.
    pub images: Vec<Location>,
}

impl EditTarget {
    pub fn open(path: impl Into<Address>) -> Result<Self> {
        let location = zarr_destination(path)?;
        let (plate, images) = match open(&location, None)? {
            Opened::Plate(plate) => (Some(plate.clone()), plate.all_images()?),
            Opened::Images(images) if images.iter().all(|image| image.version().is_some()) => {
                (None, images.iter().map(|image| image.address()).collect())
            }
            _ => {
                return Err(Error::format(
                    location,
                    "only an OME-Zarr image or plate can be edited. Convert it first",
                ));
            }
        };
        Ok(Self { location, plate, images: images.iter().map(Location::new).collect::<Result<_>>()? })
    }

    /// Plans the change of every image, and only then commits them one by one. Returns how many have one.
    pub fn change_each(
        &self,
        plan: impl Fn(&StoredImage) -> Result<Option<ImageChange>> + Sync,
        monitor: &mut dyn Monitor,
    ) -> Result<usize> {
        let has_change = |image: &Location| {
            let change = plan(&open_stored_image(image)?)?;
            let state = change.as_ref().map(|_| WriteState::of(image)).transpose()?.flatten();
            // Taking the lock gives the error for an image that is in use, before any other is changed.
            if self.images.len() > 1 && state.is_some_and(|it| it.is_locked() || it == WriteState::Unfinished)
            {
                begin(image)?.cancel_edit()?;
            }
            Ok(change.is_some())
        };
        let changing = self.images.iter().zip(self.location.each(&self.images, has_change)?);
        let changing = Vec::from_iter(changing.filter_map(|(image, has_change)| has_change.then_some(image)));
        let commit_each = || {
            for (done, image) in changing.iter().enumerate() {
                let note =
                    format!("{done} of {} images are changed. Run it again for the others", changing.len());
                let result =
                    monitor.progress(done as u64, changing.len() as u64).and_then(|()| commit(image, &plan));
                result.map_err(|error| if done > 0 { error.with_note(&note) } else { error })?;
            }
            Ok(changing.len())
        };
        Consolidation::after(&self.location, self.images.len(), commit_each)
    }
}

fn begin(image: &Location) -> Result<NodeWrite> {
    finish_pending_commit(image)?;
    if WriteState::of(image)? == Some(WriteState::Stale) {
        repair_live_image(image, &Workers::default())?;
    }
    let mut write = NodeWrite::open(image, RunId::new())?;
    match write.begin_edit() {
        Ok(()) => Ok(write),
        Err(error) => write.suspend().and(Err(error)),
    }
}

/// Plans the change again under the image's lock, and commits it.
fn commit(image: &Location, plan: &impl Fn(&StoredImage) -> Result<Option<ImageChange>>) -> Result<()> {
    let (write, workers, mut locks) = (begin(image)?, &Workers::default(), Vec::new());
    let mut stage = || {
        let stored = open_stored_image(image)?;
        let Some(draft) = plan(&stored)? else { return Ok(None) };
        for group in &draft.locked {
            let private = PrivateDir::of(&image.descend(group)?);
            locks.push(private.clone().lock(private.lock_timeout())?);
        }
        let Some(ImageChange { mut groups, tables, files, removed, .. }) =
            (if locks.is_empty() { Some(draft) } else { plan(&stored)? })
        else {
            return Ok(None);
        };
        // One file is replaced in one step. Otherwise the image is without metadata until all is in place.
        let is_one_file = groups.len() == 1 && tables.is_none() && files.is_empty() && removed.is_empty();
        if groups.iter().all(|(path, _)| !path.is_empty()) {
            groups.push((String::new(), Group::based_on(Some(&stored.node), stored.node.format)));
        }
        let (staging, workspace) = (write.staging(), write.staging_dir().workspace);
        tables.iter().try_for_each(|tables| tables.stage(&staging, &workspace, workers))?;
        files.iter().try_for_each(|(path, bytes)| staging.join(path).write(bytes, &workspace))?;
        let documents: Vec<(&str, Vec<Document>)> =
            groups.iter().map(|(path, it)| (path.as_str(), it.clone().documents())).collect();
        write.stage(&staging, &documents).and_then(|()| write.sync(workers))?;
        let retire = if is_one_file { Vec::new() } else { [documents_of(""), removed].concat() };
        Result::Ok(Some(Intent { retire, sync: true, ..Intent::default() }))
    };
    let result = match stage() {
        Ok(Some(intent)) => write.commit(&intent),
        Ok(None) => write.cancel_edit(),
        Err(error) => write.cancel_edit().and(Err(error)),
    };
    let released = locks.into_iter().try_for_each(|lock| lock.release());
    result.and(released)
}
