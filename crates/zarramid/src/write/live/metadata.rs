//! Changing a stored image's metadata: the length of its first axis, and its group's attributes.

use serde_json::{Value, json};

use crate::commit::Session;
use crate::error::{Error, Result};
use crate::ngff::{AxisName, LABELS, LiveRecord, StoredImage, contrast, label_names, namespace_mut, omero};
use crate::source::stored_image;
use crate::store::Location;
use crate::zarr::{Attributes, Group, StoredArray, read_json, to_bytes};

/// The metadata that gives an image and its labels another length.
pub(super) struct NewLength<'a> {
    image: &'a StoredImage,
    length: usize,
    /// Level 0's comes first, and the rest follow it.
    changes: Vec<Change>,
}

struct Change {
    file: Location,
    old: Vec<u8>,
    new: Vec<u8>,
}

impl<'a> NewLength<'a> {
    pub fn prepare(image: &'a StoredImage, length: usize) -> Result<Self> {
        let labels = followers(image)?;
        let own = image.levels.iter().filter(|(_, array)| array.shape[0] != length);
        let of_labels =
            labels.iter().flat_map(|label| &label.levels).filter(|(_, array)| array.shape[0] < length);
        let change = |(_, array): &(_, StoredArray)| {
            let file = array.node.main_document();
            let mut document =
                read_json(&file)?.ok_or_else(|| Error::damaged(&file, "it has been removed"))?;
            let old = to_bytes(&document);
            document.insert("shape".into(), json!([&[length], &array.shape[1..]].concat()));
            Ok(Change { file, old, new: to_bytes(&document) })
        };
        Ok(Self { image, length, changes: own.chain(of_labels).map(change).collect::<Result<_>>()? })
    }

    pub fn store(self, session: &Session, sync: bool) -> Result<()> {
        // A frame must not wait for a disk that is busy with the frames before it.
        let (image, mut hasty) = (self.image, Vec::new());
        for Change { file, old, new } in self.changes {
            if sync {
                session.replace(&file, &new, sync)?;
            } else if !(hasty.is_empty() && amend(&file, &old, &new)?) {
                hasty.push((file, new));
            }
        }
        session.replace_in_haste(hasty)?;
        if image.description.axes[0].name == AxisName::C && image.description.label.is_none() {
            return add_channels(image, self.length, session, sync);
        }
        session.refresh_consolidated()
    }
}

/// Turns `old` into `new` in place if one digit does that, as for nine frames in ten, and says whether it did.
fn amend(file: &Location, old: &[u8], new: &[u8]) -> Result<bool> {
    match Vec::from_iter((0..old.len()).filter(|&at| new.get(at) != Some(&old[at])).take(2))[..] {
        [at] if old.len() == new.len() => file.amend(old, at, new[at]),
        _ => Ok(false),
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
    session.replace(&image.node.main_document(), &to_bytes(&document), sync)?;
    session.refresh_consolidated()
}
