//! A handle to a stored plate.

use std::path::Path;

use serde_json::{Map, Value};

use super::metadata::{PlateLayout, WellImageEntry};
use super::well::{Well, pick_wells};
use crate::base::{Error, ErrorKind, Result, refuse};
use crate::storage::{Address, DOCUMENTS, EntryKind, Location, is_ignored};
use crate::zarr::ngff::{LAYOUT, TABLES, Version, foreign_attributes, is_image, is_plate, namespace};
use crate::zarr::node::Node;

/// An OME-Zarr plate from any writer. Wells are read on demand.
#[derive(Clone)]
pub struct Plate {
    pub(crate) node: Node,
    pub(crate) layout: PlateLayout,
}

impl Plate {
    /// Opens a plate.
    pub fn open(path: impl Into<Address>) -> Result<Self> {
        let location = Location::new(path)?;
        if !location.exists()? {
            return Err(Error::not_found(location));
        }
        let problem = "this is not an OME-Zarr plate. Open it as an image, or convert it if it is a \
                       microscope's folder";
        Self::at(&location)?.ok_or_else(|| Error::format(location, problem))
    }

    /// Like [`Self::open`], but returns `None` if there is no plate at `path`.
    pub fn find(path: impl Into<Address>) -> Result<Option<Self>> {
        Self::at(&Location::new(path)?)
    }

    /// Like [`Self::find`], but keeps only `wells`, if given. In that case, `path` must be a plate.
    pub fn find_wells(path: impl Into<Address>, wells: Option<&[Well]>) -> Result<Option<Self>> {
        let Some(wells) = wells else { return Self::find(path) };
        let location = Location::new(path)?;
        match Self::at(&location)? {
            Some(mut plate) => {
                pick_wells(&mut plate.layout.wells, |well| well, wells, location).map(|()| Some(plate))
            }
            None if location.exists()? => {
                refuse!(location, "this is not a plate, so it has no wells. Leave out the wells option")
            }
            None => Err(Error::not_found(location)),
        }
    }

    pub(crate) fn at(location: &Location) -> Result<Option<Self>> {
        if location.kind()? != Some(EntryKind::Folder) {
            return Ok(None);
        }
        match Node::read(location)?.filter(is_plate) {
            Some(node) => Ok(Some(Self { layout: PlateLayout::parse(&node)?, node })),
            None if is_unfinished_plate(location) => {
                let problem = "this plate lists no finished well yet. Wait for the write, or run it again \
                               with resume=True (--resume)";
                Err(Error::new(ErrorKind::Incomplete, problem).at(location))
            }
            None => Ok(None),
        }
    }

    /// The plate's absolute path or URL.
    pub fn path(&self) -> &Path {
        self.node.location.path()
    }

    /// The plate's path with its storage options.
    pub fn address(&self) -> Address {
        Address::from(&self.node.location)
    }

    /// The plate's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.layout.rest.get("name")?.as_str()
    }

    /// The OME-NGFF version that the plate states.
    pub fn version(&self) -> String {
        let ome = namespace(&self.node.attributes);
        let stated = ome.get("version").or(ome["plate"].get("version")).and_then(Value::as_str);
        stated.map_or_else(|| Version::of(&self.node).to_string(), String::from)
    }

    /// The plate's attributes outside the NGFF specification.
    pub fn attrs(&self) -> Map<String, Value> {
        plate_attributes(&self.node)
    }

    /// The names of all rows, including those without wells.
    pub fn rows(&self) -> &[String] {
        &self.layout.rows
    }

    /// The names of all columns, including those without wells.
    pub fn columns(&self) -> &[String] {
        &self.layout.columns
    }

    /// The wells that the plate lists.
    pub fn wells(&self) -> &[Well] {
        &self.layout.wells
    }

    /// Like [`Self::wells`], but spelled as in [`Self::rows`] and [`Self::columns`].
    pub(crate) fn wells_as_listed(&self) -> Vec<Well> {
        self.wells().iter().map(|well| self.layout.spelled(well)).collect()
    }

    /// Returns the images of one of the plate's [`wells`](Self::wells).
    pub fn images(&self, well: &Well) -> Result<Vec<Address>> {
        let location = self.node.location.join(&well.to_string());
        let problem = "the plate lists this well, but it is missing. Write it again, or take it off the list";
        let group = self.group(well)?.ok_or_else(|| Error::format(location, problem))?;
        Ok(WellImageEntry::all(&group)?
            .iter()
            .map(|image| image.within(&self.node.location, well).into())
            .collect())
    }

    pub(crate) fn all_images(&self) -> Result<Vec<Address>> {
        Ok(self.node.location.each(self.wells(), |well| self.images(well))?.concat())
    }

    pub(crate) fn group(&self, well: &Well) -> Result<Option<Node>> {
        Node::read(&self.node.location.join(&well.to_string()))
    }

    /// Whether the plate's metadata is unchanged since it was opened. If not, reopening may show more wells.
    pub fn is_latest(&self) -> bool {
        self.node.is_latest()
    }
}

/// Returns the attributes of a plate or well that aren't NGFF metadata.
pub(crate) fn plate_attributes(node: &Node) -> Map<String, Value> {
    let mut attributes = foreign_attributes(&node.attributes);
    attributes.retain(|key, _| !["plate", "well", LAYOUT].contains(&key.as_str()));
    // Some writers of 0.4 state the version here too.
    attributes.retain(|key, value| key != "version" || *value != "0.4");
    attributes
}

/// Whether a folder looks like a plate whose write hasn't listed its first well yet.
pub(crate) fn is_unfinished_plate(location: &Location) -> bool {
    let content = |folder: &Location| {
        let mut names = folder.list().ok()?;
        names.retain(|name| !DOCUMENTS.contains(&name.as_str()) && !is_ignored(name) && name != TABLES);
        Some(names)
    };
    let is_folder = |location: &Location| !matches!(location.kind(), Ok(Some(EntryKind::File)));
    let is_well = |row: &str, column: &str| {
        let well = location.join(row).join(column);
        format!("{row}/{column}").parse().is_ok_and(|well: Well| well.position().is_some())
            && is_folder(&well)
            && content(&well).is_some_and(|images| images.iter().all(|image| is_folder(&well.join(image))))
    };
    let is_row = |row: &String| {
        is_well(row, "1")
            && is_folder(&location.join(row))
            && content(&location.join(row))
                .is_some_and(|columns| columns.iter().all(|column| is_well(row, column)))
    };
    let is_group = |node: Option<Node>| node.is_none_or(|node| !node.is_array && !is_image(&node));
    let rows = content(location).unwrap_or_default();
    !rows.is_empty() && rows.iter().all(is_row) && Node::read_unless_emptied(location).is_ok_and(is_group)
}
