//! Changing the user's own attributes of a stored image or plate.

use serde_json::{Map, Value};

use crate::base::{Error, Result, refuse};
use crate::formats::zarr_destination;
use crate::storage::{Address, Location};
use crate::zarr::{Attributes, Group, GroupLock, Node, foreign_attributes, json_bytes};

/// Adds the attributes in `set` to the image or plate at `path`, and deletes the keys in `removed`.
///
/// Other attributes are kept, even if another process changes them at the same time. The change is on
/// disk when this function returns.
pub fn update_attrs(path: impl Into<Address>, set: Map<String, Value>, removed: &[String]) -> Result<()> {
    let location = zarr_destination(path)?;
    check_keys(&location, set.keys().chain(removed))?;
    edit_group(&location, |_, attributes| {
        attributes.retain(|key, _| !removed.contains(key));
        attributes.extend(set);
    })
}

/// Fails if any of `keys` is not the user's to change.
pub(super) fn check_keys<'k>(location: &Location, keys: impl Iterator<Item = &'k String>) -> Result<()> {
    let touched = Map::from_iter(keys.map(|key| (key.clone(), Value::Null)));
    let allowed = foreign_attributes(&touched);
    if let Some(key) = touched.keys().find(|key| *key == "plate" || !allowed.contains_key(*key)) {
        refuse!(location, "the attribute {key:?} is reserved for OME-NGFF metadata. Use another key");
    }
    Ok(())
}

/// Applies `change` to the attributes of a group, which other writers may be using.
pub(super) fn edit_group(location: &Location, change: impl FnOnce(&Node, &mut Attributes)) -> Result<()> {
    let GroupLock { session, .. } = &GroupLock::take(location)?;
    let node =
        Node::read(location)?.filter(|node| !node.is_array).ok_or_else(|| Error::not_found(location))?;
    let mut group = Group::based_on(Some(&node), node.format);
    change(&node, &mut group.attributes);
    let (_, document) = group.documents().pop().expect("a group's last document has its attributes");
    session.replace(&node.main_document(), &json_bytes(&document), true)?;
    session.refresh_consolidated()
}
