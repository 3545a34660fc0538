//! The versions that we write, and where in a group's attributes each keeps its metadata.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{Error, Result, refuse};
use crate::zarr::node::{Attributes, Node, ZarrFormat};

/// The attributes that describe an image: `ome` from version 0.5 on, and the others before.
const OURS: [&str; 4] = ["ome", "multiscales", "omero", "image-label"];

/// The attribute in which we record what has made an image's pixels what they are.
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
    /// The one that is nearest to that of a stored group.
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

/// The part of a group's attributes that holds its NGFF metadata.
pub(crate) fn namespace(attributes: &Attributes) -> &Attributes {
    // Before 0.5, "ome" was anybody's key.
    let is_ours =
        |ome: &&Attributes| ome.contains_key("multiscales") || !attributes.contains_key("multiscales");
    attributes.get("ome").and_then(Value::as_object).filter(is_ours).unwrap_or(attributes)
}

/// The part of a group's attributes in which `version` keeps its metadata, made if need be.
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

/// The attributes that don't describe the image.
pub(crate) fn foreign_attributes(attributes: &Attributes) -> Attributes {
    attributes.clone().into_iter().filter(|(key, _)| !OURS.contains(&key.as_str())).collect()
}

/// What a group has under `ome` besides the version and the `known` keys.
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
