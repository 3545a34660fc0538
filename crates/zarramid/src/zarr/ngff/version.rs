//! The NGFF versions that zarramid writes, and where each keeps its metadata in a group's attributes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{Error, Result, refuse};
use crate::zarr::node::{Attributes, Node, ZarrFormat};

/// The attributes that describe an image: `ome` from version 0.5 on, and the others before.
const IMAGE_KEYS: [&str; 4] = ["ome", "multiscales", "omero", "image-label"];

/// The attribute in which zarramid records how an image's pixels were made.
pub(crate) const RECORD: &str = "zarramid";

/// A version of OME-NGFF that can be written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Version {
    /// 0.4, on Zarr v2.
    #[serde(rename = "0.4")]
    V0_4,
    /// 0.5, on Zarr v3.
    #[default]
    #[serde(rename = "0.5")]
    V0_5,
    /// 0.6, on Zarr v3, with a coordinate system in place of the list of axes.
    #[serde(rename = "0.6")]
    V0_6,
}

impl Version {
    /// Returns the writable version that is closest to a stored group's.
    pub(crate) fn of(group: &Node) -> Self {
        let stated = namespace(&group.attributes).get("version").and_then(Value::as_str);
        match group.format {
            ZarrFormat::V2 => Self::V0_4,
            ZarrFormat::V3 if stated.is_some_and(|stated| stated.starts_with("0.6")) => Self::V0_6,
            ZarrFormat::V3 => Self::V0_5,
        }
    }

    pub(crate) fn format(self) -> ZarrFormat {
        if self == Self::V0_4 { ZarrFormat::V2 } else { ZarrFormat::V3 }
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "0.4" => Ok(Self::V0_4),
            "0.5" => Ok(Self::V0_5),
            "0.6" => Ok(Self::V0_6),
            _ => refuse!("OME-NGFF version {text:?} can't be written. Use \"0.4\", \"0.5\" or \"0.6\""),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V0_4 => "0.4",
            Self::V0_5 => "0.5",
            Self::V0_6 => "0.6",
        })
    }
}

/// Returns the object that holds a group's NGFF metadata: `ome` from 0.5 on, or else all its attributes.
pub(crate) fn namespace(attributes: &Attributes) -> &Attributes {
    // Before 0.5, "ome" was not reserved, and may hold something else.
    let is_ngff =
        |ome: &&Attributes| ome.contains_key("multiscales") || !attributes.contains_key("multiscales");
    attributes.get("ome").and_then(Value::as_object).filter(is_ngff).unwrap_or(attributes)
}

/// Returns the object in which `version` keeps its metadata, and creates it if needed.
pub(crate) fn namespace_mut(attributes: &mut Attributes, version: Version) -> &mut Attributes {
    if version == Version::V0_4 {
        return attributes;
    }
    if !attributes.get("ome").is_some_and(Value::is_object) {
        attributes.shift_insert(0, "ome".into(), json!({}));
    }
    let ome = attributes["ome"].as_object_mut().expect("it was just made an object");
    ome.insert("version".into(), json!(version));
    ome
}

/// Returns the attributes that aren't NGFF image metadata.
pub(crate) fn foreign_attributes(attributes: &Attributes) -> Attributes {
    attributes.clone().into_iter().filter(|(key, _)| !IMAGE_KEYS.contains(&key.as_str())).collect()
}

/// Returns the entries under `ome`, other than the version and the `known` keys.
pub(crate) fn unknown_ngff_keys(attributes: &Attributes, known: &[&str]) -> Attributes {
    let mut ome = attributes.get("ome").and_then(Value::as_object).cloned().unwrap_or_default();
    if ome.keys().any(|key| known.contains(&key.as_str())) {
        ome.retain(|key, _| key != "version" && !known.contains(&key.as_str()));
    }
    ome
}

pub(crate) fn is_image(node: &Node) -> bool {
    !node.is_array && namespace(&node.attributes).contains_key("multiscales")
}

pub(crate) fn is_plate(node: &Node) -> bool {
    !node.is_array && namespace(&node.attributes).contains_key("plate")
}
