//! The last thing that a reader has opened or decoded.

use crate::base::Result;

/// Returns the value in `slot` if it has this `key`, and otherwise replaces it with a new value.
pub(super) fn cached<K: PartialEq, V>(
    slot: &mut Option<(K, V)>,
    key: K,
    make: impl FnOnce() -> Result<V>,
) -> Result<&mut V> {
    let entry = match slot.take().filter(|(cached, _)| *cached == key) {
        Some(entry) => entry,
        None => (key, make()?),
    };
    Ok(&mut slot.insert(entry).1)
}
