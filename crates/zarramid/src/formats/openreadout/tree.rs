//! Searches the metadata that OpenReadout's parsers return as JSON.

use serde_json::Value;

/// Returns the first value under `key`, at any depth of `tree`.
pub(crate) fn find_key<'a>(tree: &'a Value, key: &str) -> Option<&'a Value> {
    match tree {
        Value::Object(entries) => {
            entries.get(key).or_else(|| entries.values().find_map(|it| find_key(it, key)))
        }
        Value::Array(items) => items.iter().find_map(|it| find_key(it, key)),
        _ => None,
    }
}
