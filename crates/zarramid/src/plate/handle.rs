//! A handle to a stored plate.

use std::path::Path;

use serde_json::{Map, Value};

use super::metadata::{Layout, Member};
use super::well::pick;
use super::{Well, is_begun};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::{LAYOUT, Version, foreign_attributes, is_plate, namespace};
use crate::store::{Address, Kind, Location};
use crate::zarr::Node;

/// An OME-Zarr plate of any writer. Its wells are read only when they are asked for.
#[derive(Clone)]
pub struct Plate {
    pub(super) node: Node,
    pub(super) layout: Layout,
}

impl Plate {
    /// Opens a plate.
    pub fn open(path: impl Into<Address>) -> Result<Self> {
        let location = Location::new(path)?;
        if !location.exists()? {
            return Err(Error::absent(location));
        }
        let problem = "this is not an OME-Zarr plate. Open it as an image, or convert it if it is a microscope's folder";
        Self::at(&location)?.ok_or_else(|| Error::format(location, problem))
    }

    /// The same, but `None` if something else or nothing is there.
    pub fn find(path: impl Into<Address>) -> Result<Option<Self>> {
        Self::at(&Location::new(path)?)
    }

    /// The same, with only these `wells` if there are any. Nothing but a plate can have them.
    pub fn find_wells(path: impl Into<Address>, wells: Option<&[Well]>) -> Result<Option<Self>> {
        let Some(wells) = wells else { return Self::find(path) };
        let location = Location::new(path)?;
        match Self::at(&location)? {
            Some(mut plate) => {
                pick(&mut plate.layout.wells, |well| well, wells, location).map(|()| Some(plate))
            }
            None if location.exists()? => {
                refuse!("{location}: it is not a plate, so it has no wells. Leave that option out")
            }
            None => Err(Error::absent(location)),
        }
    }

    pub(super) fn at(location: &Location) -> Result<Option<Self>> {
        if location.kind()? != Some(Kind::Folder) {
            return Ok(None);
        }
        match Node::read(location)?.filter(is_plate) {
            Some(node) => Ok(Some(Self { layout: Layout::parse(&node)?, node })),
            None if is_begun(location) => {
                let problem = "this plate lists no finished well yet. Wait for its write, or run that again with \
                               resume=True (--resume)";
                Err(Error::new(ErrorKind::Incomplete, problem).about(location))
            }
            None => Ok(None),
        }
    }

    /// Its absolute path, or its URL.
    pub fn path(&self) -> &Path {
        self.node.location.path()
    }

    /// The same, with the options that reach it.
    pub fn address(&self) -> Address {
        Address::from(&self.node.location)
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.layout.rest.get("name")?.as_str()
    }

    /// The version of OME-NGFF that it states.
    pub fn version(&self) -> String {
        let ome = namespace(&self.node.attributes);
        let stated = ome.get("version").or(ome["plate"].get("version")).and_then(Value::as_str);
        stated.map_or_else(|| Version::of(&self.node).to_string(), String::from)
    }

    /// Its attributes outside the NGFF specification.
    pub fn attrs(&self) -> Map<String, Value> {
        own_attributes(&self.node)
    }

    /// The names of its rows, with or without wells.
    pub fn rows(&self) -> &[String] {
        &self.layout.rows
    }

    /// The names of its columns, with or without wells.
    pub fn columns(&self) -> &[String] {
        &self.layout.columns
    }

    /// The wells that it lists.
    pub fn wells(&self) -> &[Well] {
        &self.layout.wells
    }

    /// The same, each by the names that its row and its column have in their lists.
    pub(crate) fn places(&self) -> Vec<Well> {
        self.wells().iter().map(|well| self.layout.spelled(well)).collect()
    }

    /// The images of one of its [`wells`](Self::wells).
    pub fn images(&self, well: &Well) -> Result<Vec<Address>> {
        let location = self.node.location.join(&well.to_string());
        let problem = "the plate lists this well, but it is missing. Write it again, or take it off the list";
        let group = self.group(well)?.ok_or_else(|| Error::format(location, problem))?;
        Ok(Member::all(&group)?.iter().map(|image| image.within(&self.node.location, well).into()).collect())
    }

    /// All images, well by well.
    pub(crate) fn all_images(&self) -> Result<Vec<Address>> {
        Ok(self.node.location.each(self.wells(), |well| self.images(well))?.concat())
    }

    pub(super) fn group(&self, well: &Well) -> Result<Option<Node>> {
        Node::read(&self.node.location.join(&well.to_string()))
    }

    /// False once its list has changed, so that opening it again would show more.
    pub fn is_latest(&self) -> bool {
        self.node.is_latest()
    }
}

/// The attributes of a plate or a well that don't describe it.
pub(super) fn own_attributes(node: &Node) -> Map<String, Value> {
    let mut attributes = foreign_attributes(&node.attributes);
    attributes.retain(|key, _| !["plate", "well", LAYOUT].contains(&key.as_str()));
    // Some writers of 0.4 state the version here too.
    attributes.retain(|key, value| key != "version" || *value != "0.4");
    attributes
}
