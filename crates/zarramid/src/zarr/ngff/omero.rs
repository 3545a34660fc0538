//! The `omero` entry: how viewers show each channel.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};

use super::channel::{Channel, Color};
use crate::zarr::node::Attributes;

/// How many channels are switched on. Each one slows viewers down, and few can blend more.
pub(crate) const MAX_ACTIVE_CHANNELS: usize = 6;

/// The settings of a channel's contrast slider, derived from its pixels.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contrast {
    /// The slider's ends.
    pub range: (f64, f64),
    /// The initial positions of the slider's handles.
    pub window: (f64, f64),
}

/// Builds the `omero` entry, with one channel per contrast. `given` has the same length, or is empty.
pub(crate) fn omero(given: &[Channel], contrasts: &[Contrast], middle_plane: usize) -> Value {
    let channel = |(index, contrast): (usize, &Contrast)| {
        let given = given.get(index).cloned().unwrap_or_default();
        let (start, end) = given.window.unwrap_or(contrast.window);
        let mut entry = json!({
            "label": given.label(index),
            "color": given.color.unwrap_or(Color::default_for(index, contrasts.len())).to_string(),
            "window": {
                "start": start,
                "end": end,
                "min": contrast.range.0.min(start),
                "max": contrast.range.1.max(end),
            },
            "active": index < MAX_ACTIVE_CHANNELS,
            "coefficient": 1,
            "family": "linear",
            "inverted": false,
        });
        for (key, value) in given.extra {
            match (key.as_str(), value) {
                ("window", Value::Object(rest)) => {
                    // Keep a given min or max only if a window was given too, and lies within it.
                    let is_kept = |key: &str, value: &Value| match (key, value.as_f64()) {
                        ("min", limit) => given.window.is_some() && limit.is_some_and(|limit| limit <= start),
                        ("max", limit) => given.window.is_some() && limit.is_some_and(|limit| limit >= end),
                        _ => true,
                    };
                    let kept = rest.into_iter().filter(|(key, value)| is_kept(key, value));
                    kept.for_each(|(key, value)| entry["window"][key] = value);
                }
                (_, value) => entry[key] = value,
            }
        }
        entry
    };
    json!({
        "channels": Vec::from_iter(contrasts.iter().enumerate().map(channel)),
        "rdefs": {"defaultT": 0, "defaultZ": middle_plane, "model": "color"},
    })
}

/// Parses the channels of an `omero` entry. Returns none unless there are exactly `count`.
pub(super) fn parse_channels(omero: &Value, count: usize) -> Vec<Channel> {
    // Some writers put numbers in quotes.
    let number = |value: &Value| {
        value.as_f64().or_else(|| value.as_str()?.parse().ok().filter(|it: &f64| it.is_finite()))
    };
    let channel = |entry: &Value| {
        let mut extra: Attributes = entry.as_object().cloned().unwrap_or_default();
        extra.retain(|key, _| !["label", "color", "window"].contains(&key.as_str()));
        let mut window = entry["window"].as_object().cloned().unwrap_or_default();
        window.retain(|key, _| key != "start" && key != "end");
        extra.extend((!window.is_empty()).then(|| ("window".into(), window.into())));
        Channel {
            name: entry["label"]
                .as_str()
                .map(String::from)
                .or(entry["label"].as_number().map(Number::to_string)),
            color: entry["color"].as_str().and_then(|color| color.parse().ok()),
            window: number(&entry["window"]["start"]).zip(number(&entry["window"]["end"])),
            extra,
        }
    };
    let entries = omero["channels"].as_array().filter(|entries| entries.len() == count);
    entries.into_iter().flatten().map(channel).collect()
}
