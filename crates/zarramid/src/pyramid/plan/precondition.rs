//! Assumptions about files that the job's lock doesn't protect. They are checked just before the commit.

use serde::{Deserialize, Serialize};

use super::parent::{Geometry, Parent};
use crate::base::{Error, ErrorKind, Result, if_usable};
use crate::formats::{SourceInfo, open_stored_image};
use crate::storage::{DOCUMENTS, FileStamp, Location};
use crate::zarr::{Node, StoredImage, all_label_names};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Precondition {
    /// This metadata file of a Zarr source is unchanged, so the source wasn't replaced while it was read.
    Source(Location, FileStamp),
    /// The labels' image has these levels. With `is_awaited`, it may also not exist yet.
    Image { image: Location, levels: Geometry, is_awaited: bool },
    /// An image whose levels change has no label images besides these.
    Labels(Location, Vec<String>),
}

impl Precondition {
    pub(super) fn of_source(source: &SourceInfo) -> Result<Vec<Self>> {
        let Some(folder) = source.files.first() else { return Ok(Vec::new()) };
        let files = Vec::from_iter(
            DOCUMENTS.into_iter().filter(|&name| name != ".zattrs").map(|name| folder.join(name)),
        );
        let stamps = folder.each(&files, |file| match file.stamp() {
            // A bucket that forbids listing answers "denied" for a missing file.
            Err(error) if error.lacks_right() => Ok(None),
            stamp => Ok(if_usable(stamp)?.flatten()),
        })?;
        Ok(files
            .into_iter()
            .zip(stamps)
            .filter_map(|(file, stamp)| Some(Self::Source(file, stamp?)))
            .collect())
    }

    pub fn check(&self) -> Result<()> {
        let (subject, problem) = match self {
            Self::Source(document, stamp) if document.stamp()? != Some(*stamp) => {
                (document, "the source was replaced or removed while it was read. Write it again")
            }
            Self::Image { image, levels, is_awaited }
                if levels_of(image)?.map_or(!is_awaited, |now| now != *levels) =>
            {
                (image, "its levels changed while labels were written for it. Write the labels again")
            }
            Self::Labels(image, known)
                if all_label_names(image)?.iter().any(|name| !known.contains(name)) =>
            {
                (
                    image,
                    "the image got new labels during this write, and they don't fit its new levels. \
                     Run the write again",
                )
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Io, problem).at(subject))
    }
}

fn levels_of(image: &Location) -> Result<Option<Geometry>> {
    match open_stored_image(image).and_then(|image| Parent::stored(&image)) {
        Err(error) if error.kind() == ErrorKind::Io => Err(error),
        parent => Ok(parent.ok().map(|parent| parent.levels)),
    }
}

impl Parent {
    /// Returns the condition that `old` gets no new labels, if this image has different levels.
    pub(super) fn precondition_over(&self, old: &Node) -> Result<Option<Precondition>> {
        let before = StoredImage::new(old.clone()).and_then(|old| Self::stored(&old));
        if before.is_ok_and(|before| before.levels == self.levels) {
            return Ok(None);
        }
        Ok(Some(Precondition::Labels(old.location.clone(), all_label_names(&old.location)?)))
    }
}
