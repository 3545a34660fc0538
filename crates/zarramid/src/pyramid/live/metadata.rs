//! Edits a stored image's metadata: the length of its first axis, and its group's attributes.

use serde_json::{Value, json};

use crate::base::{Error, Result, Workers};
use crate::formats::open_stored_image;
use crate::storage::{Location, replace_and_sync_later};
use crate::zarr::{
    Attributes, AxisName, Group, LABELS, LiveRecord, StoredImage, WriteSession, contrast, json_bytes,
    label_names, namespace_mut, omero, read_json,
};

/// Sets the length of the first axis of an image and its labels. Level 0 is changed first.
pub(super) fn set_length(
    image: &StoredImage,
    length: usize,
    session: &WriteSession,
    sync: bool,
    workers: &Workers,
) -> Result<()> {
    let labels = growing_labels(image)?;
    let own = image.levels.iter().filter(|(_, array)| array.shape[0] != length);
    let of_labels =
        labels.iter().flat_map(|label| &label.levels).filter(|(_, array)| array.shape[0] < length);
    let (lock, mut unsynced) = (session.lock_arrays(workers)?, Vec::new());
    for (_, array) in own.chain(of_labels) {
        let file = array.node.main_document();
        let mut document =
            read_json(&file)?.ok_or_else(|| Error::damaged(&file, "this metadata file has been removed"))?;
        let old = json_bytes(&document);
        document.insert("shape".into(), json!([&[length], &array.shape[1..]].concat()));
        let new = json_bytes(&document);
        match unsynced.is_empty() && amend(&file, &old, &new)? {
            true => {}
            // Sync first, or a power loss could empty the metadata that the earlier frames need.
            false if sync => session.replace(&file, &new, false)?,
            false => unsynced.push((file, new)),
        }
    }
    replace_and_sync_later(unsynced, session.workspace())?;
    drop(lock);
    if image.description.axes[0].name == AxisName::C && image.description.label.is_none() {
        return add_channels(image, length, session);
    }
    session.refresh_consolidated()
}

/// Patches the file in place if only one byte changes, as in nine of ten appends. Returns whether it did.
fn amend(file: &Location, old: &[u8], new: &[u8]) -> Result<bool> {
    match Vec::from_iter((0..old.len()).filter(|&at| new.get(at) != Some(&old[at])).take(2))[..] {
        [at] if old.len() == new.len() => file.patch_byte(old, at, new[at]),
        _ => Ok(false),
    }
}

/// Returns the label images that grow along with `image`.
pub(super) fn growing_labels(image: &StoredImage) -> Result<Vec<StoredImage>> {
    let (location, axis) = (&image.node.location, image.description.axes[0].name);
    let mut labels = Vec::new();
    for name in if axis == AxisName::C { Vec::new() } else { label_names(location)? } {
        let folder = location.join(LABELS).descend(&name)?;
        labels.extend(folder.exists()?.then(|| open_stored_image(&folder)).transpose()?);
    }
    labels.retain(|label| label.description.axes[0].name == axis);
    Ok(labels)
}

/// Extends `omero` to `count` channels. The windows of the new channels follow the pixels that are written.
fn add_channels(image: &StoredImage, count: usize, session: &WriteSession) -> Result<()> {
    let defaults = omero(&[], &vec![contrast(Vec::new(), image.first().dtype); count], 0);
    edit_group(image, session, |ome, LiveRecord { sampled, .. }| {
        let Some(Value::Array(entries)) = ome.get_mut("omero").and_then(|omero| omero.get_mut("channels"))
        else {
            return;
        };
        sampled.resize(entries.len(), None);
        entries.extend((entries.len()..count).map(|channel| defaults["channels"][channel].clone()));
        sampled.resize(entries.len(), Some(0));
    })
}

/// Applies `change` to the NGFF attributes and the live record of `image`, and stores the result.
pub(super) fn edit_group(
    image: &StoredImage,
    session: &WriteSession,
    change: impl FnOnce(&mut Attributes, &mut LiveRecord),
) -> Result<()> {
    let (mut group, mut record) =
        (Group::based_on(Some(&image.node), image.node.format), LiveRecord::of(image)?);
    let ome = namespace_mut(&mut group.attributes, image.writable_version()?);
    change(ome, &mut record);
    record.store(&mut ome["multiscales"][0]);
    let (_, document) = group.documents().pop().expect("a group's last document has its attributes");
    session.replace(&image.node.main_document(), &json_bytes(&document), false)?;
    session.refresh_consolidated()
}
