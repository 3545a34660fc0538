//! The metadata documents of arrays and groups.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format::ZarrFormat;
use super::json::{Attributes, json_bytes, read_stamped};
use crate::base::{Error, Result, if_usable};
use crate::storage::{DOCUMENTS, FileStamp, Location, OpenFile};

/// Whether a metadata file of `node` is empty or zeroed, as a power loss can leave an unsynced file.
pub(crate) fn is_emptied(node: &Location) -> bool {
    let is_blank = |file: OpenFile| {
        let mut first = [0];
        file.len() == 0 || file.read_at(0, &mut first).is_ok() && first == [0]
    };
    node.capabilities().needs_sync
        && DOCUMENTS.iter().any(|name| node.join(name).open().is_ok_and(|file| file.is_some_and(is_blank)))
}

/// A metadata file: its name and contents.
pub(crate) type Document = (&'static str, Value);

pub(crate) fn write_documents(node: &Location, documents: &[Document], workspace: &Location) -> Result<()> {
    documents.iter().try_for_each(|(name, document)| node.join(name).write(&json_bytes(document), workspace))
}

/// Returns the names of the arrays and groups in `folder` for which `is_listed` is false.
pub(crate) fn unlisted(folder: &Location, is_listed: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut names = folder.list_if_possible()?.unwrap_or_default();
    names.retain(|name| !is_listed(name));
    let is_node =
        |name: &String| Ok(if_usable(Node::read(&folder.join(name)))?.flatten().map(|_| name.clone()));
    Ok(folder.each(&names, is_node)?.into_iter().flatten().collect())
}

/// The metadata of a stored array or group.
#[derive(Clone)]
pub(crate) struct Node {
    pub location: Location,
    pub format: ZarrFormat,
    pub is_array: bool,
    /// The main document, without the attributes.
    pub metadata: Attributes,
    pub attributes: Attributes,
    /// The stamp of the main document, which every commit replaces.
    stamp: Option<FileStamp>,
}

fn main_name(format: ZarrFormat, is_array: bool) -> &'static str {
    match format {
        ZarrFormat::V3 => "zarr.json",
        ZarrFormat::V2 if is_array => ".zarray",
        ZarrFormat::V2 => ".zattrs",
    }
}

fn main_stamp(location: &Location, format: ZarrFormat, is_array: bool) -> Result<Option<FileStamp>> {
    location.join(main_name(format, is_array)).stamp()
}

/// Whether `location` is the place for the labels or the tables of a group that can be read.
fn is_optional_group(location: &Location) -> bool {
    ["labels", "tables"].contains(&location.name().as_str())
        && location.parent().is_some_and(|owner| matches!(Node::read(&owner), Ok(Some(_))))
}

impl Node {
    /// Reads the node at `location`, if there is one. Prefers Zarr v3 if both formats are present.
    pub fn read(location: &Location) -> Result<Option<Self>> {
        Self::read_expecting(location, None)
    }

    /// Like [`Self::read`]. If the node is `expected` to be Zarr v3, the other files are asked for only if it isn't.
    pub fn read_expecting(location: &Location, expected: Option<ZarrFormat>) -> Result<Option<Self>> {
        let node = |format, is_array, metadata, attributes, stamp: Option<FileStamp>| {
            let stamp = if stamp.is_some() { stamp } else { main_stamp(location, format, is_array)? };
            Ok(Some(Self { location: location.clone(), format, is_array, metadata, attributes, stamp }))
        };
        let read = |names: &[&str]| location.each(names, |name| Ok(read_stamped(&location.join(name))));
        let names = ["zarr.json", ".zattrs", ".zarray", ".zgroup"];
        // With concurrent requests, reading all four files takes no longer than reading one.
        let at_once = if location.is_remote() && expected != Some(ZarrFormat::V3) { names.len() } else { 1 };
        let (first, mut rest) = names.split_at(at_once);
        let mut found = read(first)?;
        if location.is_remote() && found[0].as_ref().is_err_and(Error::lacks_right) {
            found.extend(read(std::mem::take(&mut rest))?);
            // Without the right to list, an absent file is "denied". A readable one shows that our keys are valid.
            let is_readable = found.iter().any(|file| matches!(file, Ok(Some(_))));
            if (is_readable || is_optional_group(location)) && !location.may_list() {
                found
                    .iter_mut()
                    .filter(|file| file.as_ref().is_err_and(Error::lacks_right))
                    .for_each(|it| *it = Ok(None));
            }
        }
        if let Some((mut metadata, stamp)) = found.remove(0)? {
            let attributes = match metadata.shift_remove("attributes") {
                Some(Value::Object(attributes)) => attributes,
                _ => Attributes::new(),
            };
            return match metadata.get("node_type").and_then(Value::as_str) {
                Some(kind @ ("array" | "group")) => {
                    node(ZarrFormat::V3, kind == "array", metadata, attributes, stamp)
                }
                _ => Err(Error::damaged(location.join("zarr.json"), "node_type is neither array nor group")),
            };
        }
        found.extend(read(rest)?);
        let attributes = found.remove(0)?;
        if let Some((metadata, stamp)) = found.remove(0)? {
            return node(ZarrFormat::V2, true, metadata, attributes.unwrap_or_default().0, stamp);
        }
        match (found.remove(0)?, attributes) {
            (None, None) => Ok(None),
            (metadata, attributes) => {
                let (attributes, stamp) = attributes.unwrap_or_default();
                node(ZarrFormat::V2, false, metadata.unwrap_or_default().0, attributes, stamp)
            }
        }
    }

    /// Like [`Self::read`], but treats an [emptied](is_emptied) node as absent, for writers that replace it.
    pub fn read_unless_emptied(location: &Location) -> Result<Option<Self>> {
        Self::read(location).or_else(|error| if is_emptied(location) { Ok(None) } else { Err(error) })
    }

    /// Returns a placeholder for a node whose metadata has been [emptied](is_emptied).
    pub fn placeholder(location: &Location, is_array: bool, attributes: Attributes) -> Result<Self> {
        let format = if location.join("zarr.json").exists()? { ZarrFormat::V3 } else { ZarrFormat::V2 };
        Ok(Self {
            location: location.clone(),
            format,
            is_array,
            metadata: Attributes::new(),
            attributes,
            stamp: None,
        })
    }

    /// The file that holds an array's shape, or a group's attributes.
    pub fn main_document(&self) -> Location {
        self.location.join(main_name(self.format, self.is_array))
    }

    pub fn attributes_file(&self) -> Location {
        self.location.join(main_name(self.format, false))
    }

    /// Creates an array node from metadata that isn't stored yet.
    pub(crate) fn unstored_array(location: Location, format: ZarrFormat, mut metadata: Attributes) -> Self {
        metadata.shift_remove("attributes");
        Self { location, format, is_array: true, metadata, attributes: Attributes::new(), stamp: None }
    }

    /// Whether the main document is unchanged since it was read.
    pub fn is_current(&self) -> bool {
        main_stamp(&self.location, self.format, self.is_array).is_ok_and(|stamp| stamp == self.stamp)
    }

    /// Like [`Self::is_current`], but returns the server's time at which it was, in nanoseconds.
    pub fn confirm(&self) -> Option<u64> {
        let (stamp, time) = self.main_document().dated_stamp().ok()?;
        time.filter(|_| stamp == self.stamp)
    }

    /// A cheaper [`Self::is_current`]. In a bucket, it may miss another process's change in the last second.
    pub fn is_latest(&self) -> bool {
        self.main_document().recent_stamp().is_ok_and(|stamp| stamp == self.stamp)
    }
}

/// The metadata of a group that is to be written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub format: ZarrFormat,
    /// The other fields of the main document, such as consolidated metadata.
    metadata: Attributes,
    pub attributes: Attributes,
}

impl Group {
    /// Creates a group with the attributes of `existing`, and its other fields if it is a group of `format`.
    pub fn based_on(existing: Option<&Node>, format: ZarrFormat) -> Self {
        let same_kind = existing.filter(|node| node.format == format && !node.is_array);
        Self {
            format,
            metadata: same_kind.map(|node| node.metadata.clone()).unwrap_or_default(),
            attributes: existing.map(|node| node.attributes.clone()).unwrap_or_default(),
        }
    }

    /// Copies the extension fields from the main document of `other`, if both have the same format.
    pub fn extend_metadata(&mut self, other: &Node) {
        let extensions = other.metadata.iter().filter(|(key, _)| *key != "consolidated_metadata");
        self.metadata
            .extend(extensions.filter(|_| other.format == self.format).map(|(k, v)| (k.clone(), v.clone())));
    }

    pub fn documents(self) -> Vec<Document> {
        let mut main = Attributes::from_iter([("zarr_format".into(), json!(self.format as u8))]);
        if self.format == ZarrFormat::V2 {
            return vec![(".zgroup", main.into()), (".zattrs", self.attributes.into())];
        }
        main.extend([("node_type".into(), json!("group")), ("attributes".into(), self.attributes.into())]);
        main.extend(self.metadata.into_iter().filter(|(_, value)| !value.is_null()));
        vec![("zarr.json", main.into())]
    }
}

/// Joins `prefix` and `name` with a slash. Either may be empty.
pub(crate) fn join_path(prefix: &str, name: &str) -> String {
    [prefix, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

/// Returns the names of up to 8 arrays and groups in `folder`, for messages.
pub(crate) fn child_nodes(folder: &Location) -> Result<Vec<String>> {
    Ok(unlisted(folder, |_| false)?.into_iter().take(8).collect())
}
