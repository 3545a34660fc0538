//! A plate that is to be converted: its layout, and the images of each well.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::Source;
use super::tiles::WellFiles;
use crate::base::{Result, refuse};
use crate::storage::{Address, Location};
use crate::zarr::{Attributes, PlateLayout, Subtree, Version, Well, WellImageEntry, pick_wells};

/// One of a well's images, for [`PlateSource::of_wells`].
pub enum WellImage<'a> {
    /// A file or a store, opened when its well is written. An OME-Zarr image keeps its labels and tables.
    Path(Address),
    /// Any source of pixels.
    Pixels(Arc<dyn Source + 'a>),
}

/// A plate to convert: a microscope's folder, an OME-Zarr plate, or images listed by well.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlateSource<'a> {
    pub(crate) origin: String,
    pub(crate) kind: PlateOrigin,
    /// The NGFF version, if the source is an OME-Zarr plate.
    pub(crate) version: Option<Version>,
    /// The plate's metadata, with an empty list of wells.
    pub(crate) layout: PlateLayout,
    pub(crate) extras: GroupExtras,
    pub(crate) wells: Vec<WellSource<'a>>,
    /// Everything that an OME-Zarr plate holds besides its images and tables.
    pub(crate) others: Vec<Subtree>,
    /// A description of the mismatch, if the microscope's stacks differ in z spacing.
    pub(crate) spacing_mismatch: Option<String>,
    /// Whether all wells are requested of a plate that zarramid wrote, and some listed wells are missing.
    pub(crate) has_lost_wells: bool,
    pub(crate) notices: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PlateOrigin {
    Microscope,
    Stored,
    Listed,
}

/// The extra metadata and tables of a plate's or a well's group, which a copy keeps.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct GroupExtras {
    pub attributes: Attributes,
    /// Unknown keys in the NGFF metadata.
    pub ngff: Attributes,
    /// Unknown keys in the `well` entry.
    pub entry: Attributes,
    pub tables: Option<Location>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellSource<'a> {
    pub well: Well,
    pub extras: GroupExtras,
    pub images: Vec<(WellImageEntry, WellContent<'a>)>,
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
        Self {
            origin,
            kind,
            version: None,
            layout,
            extras: GroupExtras::default(),
            wells,
            others: Vec::new(),
            spacing_mismatch: None,
            has_lost_wells: false,
            notices: Vec::new(),
        }
    }

    /// Makes a plate of images listed by well. It spans from A/01 to the last row and column in use.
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
                let content = match image {
                    WellImage::Path(path) => WellContent::Path(Location::new(&path)?),
                    WellImage::Pixels(source) => WellContent::Pixels(source),
                };
                Ok((WellImageEntry::numbered(number), content))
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

    /// Keeps only `wells`. Their images keep the shape that was worked out for the whole plate.
    pub fn only(mut self, wells: &[Well]) -> Result<Self> {
        for well in Vec::from_iter(self.wells().filter(|well| !wells.contains(well)).map(Well::to_string)) {
            self.others.retain(|other| !Path::new(&other.to).starts_with(&well));
        }
        self.has_lost_wells = false;
        let picked = pick_wells(&mut self.wells, |source| &source.well, wells, &self.origin);
        // The notices may explain why a well has no images.
        picked
            .map_err(|error| self.notices.iter().fold(error, |error, notice| error.with_note(notice)))
            .map(|()| self)
    }

    /// Returns the wells.
    pub fn wells(&self) -> impl Iterator<Item = &Well> {
        self.wells.iter().map(|source| &source.well)
    }

    /// Returns only the well at index `number`, for [`PlateJob::run_part`](crate::PlateJob::run_part).
    /// The result can be serialised unless it holds a [`WellImage::Pixels`].
    pub fn part(&self, number: usize) -> Self {
        let part =
            Self::new(self.origin.clone(), self.kind, self.layout.clone(), vec![self.wells[number].clone()]);
        Self { version: self.version, extras: self.extras.clone(), ..part }
    }
}
