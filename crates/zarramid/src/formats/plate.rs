//! A plate that is to be converted: its layout, and the images of each well.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::Source;
use super::tiles::WellFiles;
use crate::base::{Result, refuse};
use crate::storage::{Address, Location};
use crate::zarr::{Attributes, PlateLayout, Subtree, Version, Well, WellMember, pick_wells};

/// One of a well's images, for [`PlateSource::of_wells`].
pub enum WellImage<'a> {
    /// A file or a store, which is opened when its turn comes. An OME-Zarr image keeps its labels and tables.
    Path(Address),
    /// Any pixels.
    Pixels(Arc<dyn Source + 'a>),
}

/// The wells of a microscope's folder or of a stored plate, or any images by their wells.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlateSource<'a> {
    pub(crate) origin: String,
    pub(crate) kind: PlateOrigin,
    /// That of a stored plate.
    pub(crate) version: Option<Version>,
    /// Without wells.
    pub(crate) layout: PlateLayout,
    pub(crate) extras: GroupExtras,
    pub(crate) wells: Vec<WellSource<'a>>,
    /// All that a stored plate holds besides its images and tables.
    pub(crate) others: Vec<Subtree>,
    /// If a microscope's stacks differ in the distance of their planes: how.
    pub(crate) unlike_spacing: Option<String>,
    /// Whether a plate that was written here lists wells that it lacks, and all its wells are asked for.
    pub(crate) has_lost_wells: bool,
    pub(crate) notices: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PlateOrigin {
    Microscope,
    Stored,
    Listed,
}

/// What the group of a plate or a well has besides its entry and its members.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct GroupExtras {
    pub attributes: Attributes,
    /// What it has among its NGFF metadata, and within its `well` entry, that means nothing to us.
    pub ngff: Attributes,
    pub entry: Attributes,
    pub tables: Option<Location>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellSource<'a> {
    pub well: Well,
    pub extras: GroupExtras,
    pub images: Vec<(WellMember, WellContent<'a>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum WellContent<'a> {
    Path(Location),
    Fields(WellFiles),
    #[serde(skip)]
    Pixels(Arc<dyn Source + 'a>),
}

impl<'a> PlateSource<'a> {
    pub(crate) fn new(
        origin: String,
        kind: PlateOrigin,
        layout: PlateLayout,
        wells: Vec<WellSource<'a>>,
    ) -> Self {
        let (extras, others, notices) = Default::default();
        Self {
            origin,
            kind,
            version: None,
            layout,
            extras,
            wells,
            others,
            unlike_spacing: None,
            has_lost_wells: false,
            notices,
        }
    }

    /// Any images, by their wells. The plate reaches from row A and column 01 to the furthest of them.
    pub fn of_wells(given: impl IntoIterator<Item = (Well, Vec<WellImage<'a>>)>) -> Result<Self> {
        let (mut wells, mut size) = (Vec::<WellSource>::new(), (0, 0));
        for (well, images) in given {
            let Some((row, column)) = well.position() else {
                refuse!(
                    "{well} is not on a plate. Give a row from A to ZZ and a column from 1, as in \"B/03\""
                );
            };
            if images.is_empty() {
                refuse!("the well {well} has no images. Give it one, or leave it out");
            }
            if wells.iter().any(|earlier| earlier.well == well) {
                refuse!("the well {well} is named twice. Give it one list of all its images");
            }
            let content = |(number, image)| {
                Ok((
                    WellMember::numbered(number),
                    match image {
                        WellImage::Path(path) => WellContent::Path(Location::new(&path)?),
                        WellImage::Pixels(source) => WellContent::Pixels(source),
                    },
                ))
            };
            let images = images.into_iter().enumerate().map(content).collect::<Result<_>>()?;
            wells.push(WellSource { well: Well::at(row, column), extras: GroupExtras::default(), images });
            size = (size.0.max(row), size.1.max(column));
        }
        if wells.is_empty() {
            refuse!(
                "there are no wells, and a plate needs one. Give images by their wells, such as \"B/03\""
            );
        }
        Ok(Self::new("the source".into(), PlateOrigin::Listed, PlateLayout::of_size(size.0, size.1), wells))
    }

    /// Only these of its wells. Their shape is still that of all.
    pub fn only(mut self, wells: &[Well]) -> Result<Self> {
        for well in Vec::from_iter(self.wells().filter(|well| !wells.contains(well)).map(Well::to_string)) {
            self.others.retain(|other| !Path::new(&other.to).starts_with(&well));
        }
        self.has_lost_wells = false;
        let picked = pick_wells(&mut self.wells, |source| &source.well, wells, &self.origin);
        // Those may say why a well has no images.
        picked
            .map_err(|error| self.notices.iter().fold(error, |error, notice| error.with_note(notice)))
            .map(|()| self)
    }

    /// Its wells.
    pub fn wells(&self) -> impl Iterator<Item = &Well> {
        self.wells.iter().map(|source| &source.well)
    }

    /// The well with this number on its own, for [`PlateJob::run_part`](crate::PlateJob::run_part).
    /// It can be serialised unless it holds a [`WellImage::Pixels`].
    pub fn part(&self, number: usize) -> Self {
        let part =
            Self::new(self.origin.clone(), self.kind, self.layout.clone(), vec![self.wells[number].clone()]);
        Self { version: self.version, extras: self.extras.clone(), ..part }
    }
}
