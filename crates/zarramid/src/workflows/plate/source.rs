//! What a plate is written from.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, refuse};
use crate::formats::{Source, stored_image, yokogawa};
use crate::pyramid::{Children, Options};
use crate::storage::{Address, Location};
use crate::workflows::convert::Original;
use crate::zarr::{
    Attributes, LAYOUT, Node, Plate, PlateLayout, Subtree, TABLES, Version, Well, WellMember, list_wells,
    namespace, pick_wells, plain_path, plate_attributes, subtrees, table_names, unknown_ngff_keys,
};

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
    pub(crate) kind: Kind,
    /// That of a stored plate.
    pub(crate) version: Option<Version>,
    /// Without wells.
    pub(crate) layout: PlateLayout,
    pub(crate) extras: Extras,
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
pub(crate) enum Kind {
    Microscope,
    Stored,
    Listed,
}

/// What the group of a plate or a well has besides its entry and its members.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Extras {
    pub attributes: Attributes,
    /// What it has among its NGFF metadata, and within its `well` entry, that means nothing to us.
    pub ngff: Attributes,
    pub entry: Attributes,
    pub tables: Option<Location>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellSource<'a> {
    pub well: Well,
    pub extras: Extras,
    pub images: Vec<(WellMember, Content<'a>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Content<'a> {
    Path(Location),
    Fields(yokogawa::WellFiles),
    #[serde(skip)]
    Pixels(Arc<dyn Source + 'a>),
}

impl Extras {
    fn of(group: &Node) -> Result<Self> {
        let tables = group.location.join(TABLES);
        let (ome, mut ngff) =
            (namespace(&group.attributes), unknown_ngff_keys(&group.attributes, &["plate", "well"]));
        ngff.extend(ome.get(LAYOUT).map(|layout| (LAYOUT.into(), layout.clone())));
        let mut entry = ome.get("well").and_then(|well| well.as_object().cloned()).unwrap_or_default();
        entry.retain(|key, _| key != "images" && key != "version");
        Ok(Self {
            attributes: plate_attributes(group),
            ngff,
            entry,
            tables: tables.exists()?.then_some(tables),
        })
    }
}

impl<'a> PlateSource<'a> {
    /// Reads the metadata of a Yokogawa CellVoyager folder, or of its `.mlf`, or of an OME-Zarr plate.
    pub fn open(path: impl Into<Address>) -> Result<Self> {
        let location = Location::new(path)?;
        if !location.exists()? {
            return Err(Error::absent(location));
        }
        let problem = "this is neither an OME-Zarr plate nor a folder with a MeasurementData.mlf. Give one of those, \
                       or a mapping from wells to their images";
        Self::find(&location)?.ok_or_else(|| Error::format(location, problem))
    }

    /// The same, but `None` if something else or nothing is there.
    pub fn find(path: impl Into<Address>) -> Result<Option<Self>> {
        let location = Location::new(path)?;
        match yokogawa::list_at(&location)? {
            Some(list) => yokogawa::read(&list).map(Some),
            None => Plate::at(&location)?.as_ref().map(Self::stored).transpose(),
        }
    }

    pub(super) fn stored(plate: &Plate) -> Result<Self> {
        let (root, mut wells, mut missing) = (&plate.node.location, Vec::new(), Vec::new());
        let tables = |owner: &Location, prefix: &str| -> Result<Vec<String>> {
            Ok(table_names(owner)?.iter().map(|name| format!("{prefix}{TABLES}/{name}")).collect())
        };
        let mut taken = tables(root, "")?;
        for well in plate.wells() {
            let group = plate.group(well)?;
            let images = group.as_ref().map(WellMember::all).transpose()?.unwrap_or_default();
            let Some(group) = group.filter(|_| !images.is_empty()) else {
                missing.push(well);
                continue;
            };
            taken.extend(images.iter().map(|image| plain_path(&format!("{well}/{}", image.path))));
            taken.extend(tables(&group.location, &format!("{well}/"))?);
            let images =
                images.into_iter().map(|image| (image.clone(), Content::Path(image.within(root, well))));
            wells.push(WellSource {
                well: well.clone(),
                extras: Extras::of(&group)?,
                images: images.collect(),
            });
        }
        if wells.is_empty() {
            return Err(Error::format(
                root,
                "the plate has no well with an image. Check that all of it was copied",
            ));
        }
        // Other tools may list wells that they never write.
        let is_own = |image: &Location| stored_image(image).is_ok_and(|it| it.first().manifest.is_some());
        let has_lost_wells =
            !missing.is_empty() && matches!(&wells[0].images[0].1, Content::Path(image) if is_own(image));
        let mut notices = Vec::new();
        if !missing.is_empty() {
            notices.push(format!("{root}: it lists wells that have no images: {}", list_wells(missing)));
        }
        let others = subtrees(&plate.node, &taken)?;
        let layout = plate.layout.emptied();
        Ok(Self {
            origin: root.to_string(),
            kind: Kind::Stored,
            version: Some(Version::of(&plate.node)),
            layout,
            extras: Extras::of(&plate.node)?,
            others,
            unlike_spacing: None,
            has_lost_wells,
            wells,
            notices,
        })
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
                        WellImage::Path(path) => Content::Path(Location::new(&path)?),
                        WellImage::Pixels(source) => Content::Pixels(source),
                    },
                ))
            };
            let images = images.into_iter().enumerate().map(content).collect::<Result<_>>()?;
            wells.push(WellSource { well: Well::at(row, column), extras: Extras::default(), images });
            size = (size.0.max(row), size.1.max(column));
        }
        if wells.is_empty() {
            refuse!(
                "there are no wells, and a plate needs one. Give images by their wells, such as \"B/03\""
            );
        }
        let (origin, layout) = ("the source".into(), PlateLayout::of_size(size.0, size.1));
        Ok(Self {
            origin,
            kind: Kind::Listed,
            version: None,
            layout,
            extras: Extras::default(),
            others: Vec::new(),
            unlike_spacing: None,
            has_lost_wells: false,
            wells,
            notices: Vec::new(),
        })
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
            .map_err(|error| self.notices.iter().fold(error, |error, notice| error.noting(notice)))
            .map(|()| self)
    }

    /// Its wells.
    pub fn wells(&self) -> impl Iterator<Item = &Well> {
        self.wells.iter().map(|source| &source.well)
    }

    /// The well with this number, on its own. It can be packed unless it holds pixels.
    #[doc(hidden)]
    pub fn part(&self, number: usize) -> Self {
        let Self { origin, kind, layout, extras, wells, .. } = self;
        let (wells, notices) = (vec![wells[number].clone()], Vec::new());
        Self {
            origin: origin.clone(),
            kind: *kind,
            version: self.version,
            layout: layout.clone(),
            extras: extras.clone(),
            others: Vec::new(),
            unlike_spacing: None,
            has_lost_wells: false,
            wells,
            notices,
        }
    }

    /// Opens an image that is to be written at `destination`.
    pub(super) fn original(
        &self,
        content: &Content<'a>,
        destination: &Location,
        options: &Options,
    ) -> Result<Original<'a>> {
        let original = match content {
            Content::Path(path) => Original::open(path, None)?,
            Content::Fields(files) => files.original(options)?,
            Content::Pixels(source) => Original::of(source.clone()),
        };
        let kept = (options.children != Some(Children::Drop)).then_some(destination);
        Ok(if self.kind == Kind::Listed { original.with_plain_tables(kept) } else { original })
    }
}
