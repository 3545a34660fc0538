//! Setting the length of an image's first axis.

use serde_json::{Value, json};

use super::windows::edit_group;
use crate::commit::Session;
use crate::error::{Error, Result};
use crate::ngff::{AxisName, LABELS, LiveRecord, StoredImage, label_names, omero};
use crate::store::NewFile;
use crate::write::cascade::contrast;
use crate::write::plan::stored_image;
use crate::zarr::{StoredArray, read_json};

/// The name of the lock that is held while an image's metadata is read and replaced.
pub(super) const METADATA: &str = "metadata";

/// The metadata that gives an image and its labels another length, ready to take its place.
pub(super) struct NewLength<'a> {
    image: &'a StoredImage,
    session: &'a Session,
    length: usize,
    sync: bool,
    /// Level 0's comes first, and the others follow it.
    documents: Vec<NewFile>,
}

impl<'a> NewLength<'a> {
    pub fn prepare(image: &'a StoredImage, length: usize, session: &'a Session, sync: bool) -> Result<Self> {
        let labels = followers(image)?;
        let own = image.levels.iter().filter(|(_, array)| array.shape[0] != length);
        let of_labels =
            labels.iter().flat_map(|label| &label.levels).filter(|(_, array)| array.shape[0] < length);
        let draft = |(_, array): &(_, StoredArray)| {
            session.draft(&array.node.main_document(), &with_length(array, length)?)
        };
        let documents = own.chain(of_labels).map(draft).collect::<Result<_>>()?;
        Ok(Self { image, session, length, sync, documents })
    }

    pub fn publish(self) -> Result<()> {
        let Self { image, session, length, sync, documents } = self;
        session.publish(documents, sync)?;
        if image.description.axes[0].name == AxisName::C && image.description.label.is_none() {
            return add_channels(image, length, session, sync);
        }
        session.refresh_consolidated()
    }
}

/// The label images that grow along with `image`.
fn followers(image: &StoredImage) -> Result<Vec<StoredImage>> {
    let (location, axis) = (&image.node.location, image.description.axes[0].name);
    let mut labels = Vec::new();
    for name in if axis == AxisName::C { Vec::new() } else { label_names(location)? } {
        let folder = location.join(LABELS).descend(&name)?;
        labels.extend(folder.exists()?.then(|| stored_image(&folder)).transpose()?);
    }
    labels.retain(|label| label.description.axes[0].name == axis);
    Ok(labels)
}

fn with_length(array: &StoredArray, length: usize) -> Result<Value> {
    let file = array.node.main_document();
    let mut document = read_json(&file)?.ok_or_else(|| Error::damaged(&file, "it has been removed"))?;
    document.insert("shape".into(), json!([&[length], &array.shape[1..]].concat()));
    Ok(document.into())
}

/// Gives `omero` an entry for each of `count` channels, with a window that follows its pixels if it is new.
fn add_channels(image: &StoredImage, count: usize, session: &Session, sync: bool) -> Result<()> {
    let usual = omero(&[], &vec![contrast(Vec::new(), image.first().dtype); count], 0);
    edit_group(image, session, sync, |ome, LiveRecord { sampled, .. }| {
        let Some(Value::Array(entries)) = ome.get_mut("omero").and_then(|omero| omero.get_mut("channels"))
        else {
            return;
        };
        sampled.resize(entries.len(), None);
        entries.extend((entries.len()..count).map(|channel| usual["channels"][channel].clone()));
        sampled.resize(entries.len(), Some(0));
    })
}
