//! Converting whatever is at a path into what suits it: an image, a group of images, a plate or one file.

use super::conversion::convert_one;
use super::original::Original;
use super::recipe::{Purpose, Recipe};
use super::{collection, single_file};
use crate::base::{Error, Monitor, Result, refuse};
use crate::formats::{SeriesChoice, find_among, open_source, zarr_destination};
use crate::ops::Illumination;
use crate::pyramid::{Options, Summary};
use crate::storage::{Address, Location};
use crate::workflows::plate::{PlateJob, PlateSource};
use crate::zarr::{Node, Well};

/// What `zarramid convert` does. It keeps labels and tables, and writes all series of a file unless one is picked.
#[derive(Clone, Default)]
#[non_exhaustive]
#[must_use]
pub struct Import {
    /// One path, or the files of a stack.
    pub sources: Vec<Address>,
    /// Only this image of several.
    pub series: Option<usize>,
    /// Only these wells of a plate.
    pub wells: Option<Vec<Well>>,
    /// Label images to add to one image, by name.
    pub labels: Vec<(String, Address)>,
    /// A correction to make on the way.
    pub illumination: Option<Illumination>,
}

impl Import {
    /// Writes a folder, or one file if `destination` ends in `.ozx`.
    pub fn run(
        self,
        destination: impl Into<Address>,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        let sources = self.sources.iter().map(Location::new).collect::<Result<Vec<_>>>()?;
        match Location::new(destination)? {
            file if file.names_an_archive() => single_file::write(self, &sources, &file, options, monitor),
            folder => self.into_folder(&sources, &zarr_destination(folder)?, options, monitor),
        }
    }

    pub(super) fn into_folder(
        self,
        sources: &[Location],
        destination: &Location,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        let Some(origin) = sources.first() else { refuse!("there is no source. Give a path") };
        if let Some(mut plate) = PlateSource::find(origin)?.filter(|_| sources.len() == 1) {
            Error::if_given(self.series.is_some(), "--series", origin, "a plate")?;
            Error::if_given(!self.labels.is_empty(), "--labels", origin, "a plate")?;
            if let Some(wells) = &self.wells {
                plate = plate.only(wells)?;
            }
            return PlateJob::new(plate, destination, self.illumination, options)?.run(monitor);
        }
        let mut recipe = Recipe { purpose: Purpose::Convert, illumination: self.illumination, options };
        // Those two are for one image, so with them several are refused with their list.
        let wants_one = self.series.is_some() || !self.labels.is_empty() || recipe.options.name.is_some();
        let found = find_among(sources, if wants_one { self.series.into() } else { SeriesChoice::All })?;
        Error::if_given(self.wells.is_some(), "--wells", origin, "not a plate")?;
        let mut originals = Vec::from_iter(found.into_iter().map(Original::found));
        if originals.len() > 1 {
            return collection::write(origin, &originals, destination, recipe, monitor);
        }
        let mut original = originals.remove(0);
        let is_series = original.location().is_some_and(|image| image != origin);
        if let Some(group) = is_series
            .then(|| Node::read(origin))
            .transpose()?
            .flatten()
            .filter(|_| !destination.path().starts_with(origin.path()))
        {
            // One image takes the place of the whole group.
            original.surroundings = collection::others(&group, true)?;
            let mut attrs = collection::own_attributes(&group);
            attrs.retain(|key, _| !original.source.info().description.attrs.contains_key(key));
            attrs.extend(recipe.options.attrs.take().unwrap_or_default());
            recipe.options.attrs = Some(attrs);
        }
        for (name, path) in self.labels {
            original = original.with_labels(name, open_source(path, None)?);
        }
        convert_one(original, destination, &recipe, monitor)
    }
}
