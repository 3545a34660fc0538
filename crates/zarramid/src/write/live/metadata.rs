//! Changing a stored image's metadata: the length of its first axis, and its group's attributes.

use serde_json::{Value, json};

use crate::commit::Session;
use crate::error::{Error, Result};
use crate::ngff::{AxisName, LABELS, LiveRecord, StoredImage, label_names, namespace_mut, omero};
use crate::store::NewFile;
use crate::write::cascade::contrast;
use crate::write::plan::stored_image;
use crate::zarr::{Attributes, Group, StoredArray, read_json};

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
        let firsts = Vec::from_iter(labels.iter().chain([image]).map(StoredImage::first));
        let draft = |(_, array): &(_, StoredArray)| {
            // If a loss of power empties a lower level's, that can be made again.
            let is_durable = sync || firsts.iter().any(|first| std::ptr::eq(*first, array));
            session.draft(&array.node.main_document(), &with_length(array, length)?, is_durable)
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

/// Replaces the metadata of `image`, once `change` has had its NGFF part and its record.
pub(super) fn edit_group(
    image: &StoredImage,
    session: &Session,
    sync: bool,
    change: impl FnOnce(&mut Attributes, &mut LiveRecord),
) -> Result<()> {
    let (mut group, mut record) =
        (Group::continuing(Some(&image.node), image.node.format), LiveRecord::of(image)?);
    let ome = namespace_mut(&mut group.attributes, image.writable_version()?);
    change(ome, &mut record);
    record.store(&mut ome["multiscales"][0]);
    let (_, document) = group.documents().pop().expect("a group's last document has its attributes");
    session.publish(vec![session.draft(&image.node.main_document(), &document, true)?], sync)?;
    session.refresh_consolidated()
}
