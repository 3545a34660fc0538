//! A plate that is to be converted: its layout, and the images of each well.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::scenes::WellScenes;
use super::source::{MetadataFile, Source};
use super::tiles::WellFiles;
use crate::base::{Error, Result, refuse};
use crate::storage::{Address, Location};
use crate::zarr::{Attributes, PlateLayout, Subtree, Version, Well, WellImageEntry, pick_wells};

/// One of a well's images, for [`PlateSource::of_wells`].
pub enum WellImage<'a> {
    /// A file or a store, opened when its well is written. An OME-Zarr image keeps its labels and tables.
    Path(Address),
    /// Any source of pixels.
    Pixels(Arc<dyn Source + 'a>),
}

/// How the fields of a microscope's wells are stored. Parses from `placed` or `separate`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FieldLayout {
    /// One image for each well, in which later fields cover earlier ones where they overlap.
    #[default]
    Placed,
    /// One image for each field, with its stage position as its translation.
    Separate,
}

impl FromStr for FieldLayout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "placed" => Ok(Self::Placed),
            "separate" => Ok(Self::Separate),
            _ => refuse!("fields can't be {text:?}. Use placed or separate"),
        }
    }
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
    /// Set if all wells are requested, and some that the source lists are missing: the problem and its remedy.
    pub(crate) incomplete: Option<String>,
    /// The microscope's files besides the planes: its lists, previews and projections.
    #[serde(skip)]
    pub(crate) other_files: Vec<Location>,
    /// The metadata of the one file that holds the plate.
    #[serde(skip)]
    pub(crate) metadata: Vec<MetadataFile>,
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
    Scenes(WellScenes),
    #[serde(skip)]
    Pixels(Arc<dyn Source + 'a>),
    /// Makes the image when its well is written.
    #[serde(skip)]
    Deferred(Arc<dyn Fn() -> Result<Arc<dyn Source + 'a>> + Send + Sync + 'a>),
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
            incomplete: None,
            other_files: Vec::new(),
            metadata: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Makes a plate with one image for each well. It has at least `size` rows and columns.
    pub(super) fn of_microscope(
        origin: String,
        size: [usize; 2],
        wells: Vec<(Well, WellContent<'a>)>,
    ) -> Self {
        let places = wells.iter().filter_map(|(well, _)| well.position());
        let (rows, columns) = places.fold(size.into(), |(rows, columns): (usize, usize), (row, column)| {
            (rows.max(row), columns.max(column))
        });
        let source = |(well, content)| WellSource {
            well,
            extras: GroupExtras::default(),
            images: vec![(WellImageEntry::numbered(0), content)],
        };
        Self::new(
            origin,
            PlateOrigin::Microscope,
            PlateLayout::of_size(rows, columns),
            wells.into_iter().map(source).collect(),
        )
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
        self.incomplete = None;
        let picked = pick_wells(&mut self.wells, |source| &source.well, wells, &self.origin);
        // The notices may explain why a well has no images.
        picked
            .map_err(|error| self.notices.iter().fold(error, |error, notice| error.with_note(notice)))
            .map(|()| self)
    }

    /// Sets how the fields are stored. Only a microscope's plate can have them separated.
    pub fn with_fields(mut self, layout: FieldLayout) -> Result<Self> {
        for well in self.wells.iter_mut().filter(|_| layout == FieldLayout::Separate) {
            let fields: Vec<_> = match &well.images[..] {
                [(_, WellContent::Fields(files))] => {
                    files.separate().into_iter().map(WellContent::Fields).collect()
                }
                [(_, WellContent::Scenes(scenes))] => {
                    // Scenes may differ in shape, as the images that a user lists may.
                    self.kind = PlateOrigin::Listed;
                    scenes.separate().into_iter().map(WellContent::Scenes).collect()
                }
                _ => refuse!(
                    self.origin,
                    "only a microscope's own plate has fields to keep separate. Leave fields out"
                ),
            };
            well.images = (0..).map(WellImageEntry::numbered).zip(fields).collect();
        }
        Ok(self)
    }

    /// Replaces each image by what `make` returns for its well and its number there, once that well is written.
    ///
    /// The plate keeps its layout and metadata. The result can't be serialised.
    pub fn with_images(
        mut self,
        make: impl Fn(&Well, usize) -> Result<Arc<dyn Source + 'a>> + Send + Sync + 'a,
    ) -> Self {
        let make = Arc::new(make);
        for WellSource { well, images, .. } in &mut self.wells {
            for (number, (_, content)) in images.iter_mut().enumerate() {
                let (make, well) = (make.clone(), well.clone());
                *content = WellContent::Deferred(Arc::new(move || make(&well, number)));
            }
        }
        self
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
