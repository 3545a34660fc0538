//! Converting whatever is at a path into what suits it: an image, a group of images, a plate or one file.

mod collection;
mod ome_xml;
mod pack;

use std::path::{Path, PathBuf};

use crate::convert::{Original, Purpose, Recipe, convert_one};
use crate::error::{Result, refuse};
use crate::illumination::Illumination;
use crate::ngff::Version;
use crate::plate::{PlateJob, PlateSource, Well};
use crate::runtime::{Monitor, Share};
use crate::source::{find_among, open_source};
use crate::store::Location;
use crate::write::{Options, Resume, Summary};
pub use pack::pack;

/// A file that marks the folder beside an `.ozx` as our own.
const SIGN: &str = "being-packed";

/// What `zarramid convert` does. It keeps labels and tables, and writes all series of a file unless one is picked.
#[derive(Clone, Default)]
#[non_exhaustive]
#[must_use]
pub struct Import {
    /// One path, or the files of a stack.
    pub sources: Vec<PathBuf>,
    /// Only this image of several.
    pub series: Option<usize>,
    /// Only these wells of a plate.
    pub wells: Option<Vec<Well>>,
    /// Label images to add to one image, by name.
    pub labels: Vec<(String, PathBuf)>,
    /// A correction to make on the way.
    pub illumination: Option<Illumination>,
}

impl Import {
    /// Writes a folder, or one file if `destination` ends in `.ozx`.
    pub fn run(
        self,
        destination: impl AsRef<Path>,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        let sources = self.sources.iter().map(|path| Location::new(path)).collect::<Result<Vec<_>>>()?;
        match Location::new(destination.as_ref())? {
            file if file.names_an_archive() => self.into_file(&sources, &file, options, monitor),
            _ => self.into_folder(&sources, &Location::to_write(destination.as_ref())?, options, monitor),
        }
    }

    fn into_folder(
        self,
        sources: &[Location],
        destination: &Location,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        let Some(origin) = sources.first() else { refuse!("there is no source. Give a path") };
        let refuse_if = |is_given: bool, option: &str, what: &str| match is_given {
            true => refuse!("{origin}: it is {what}, so --{option} does not apply. Leave it out"),
            false => Ok(()),
        };
        if let Some(mut plate) = PlateSource::find(origin.path())?.filter(|_| sources.len() == 1) {
            refuse_if(self.series.is_some(), "series", "a plate")?;
            refuse_if(!self.labels.is_empty(), "labels", "a plate")?;
            if let Some(wells) = &self.wells {
                plate = plate.only(wells)?;
            }
            return PlateJob::new(plate, destination.path(), self.illumination, options)?.run(monitor);
        }
        let recipe = Recipe { purpose: Purpose::Convert, illumination: self.illumination, options };
        let found = find_among(sources, self.series);
        let several = found.as_ref().err().and_then(|error| error.several());
        refuse_if(self.wells.is_some() && (found.is_ok() || several.is_some()), "wells", "not a plate")?;
        if let Some(count) = several.filter(|_| self.labels.is_empty() && recipe.options.name.is_none()) {
            return collection::write(sources, count, destination, recipe, monitor);
        }
        let mut original = Original::found(found?);
        for (name, path) in self.labels {
            original = original.with_labels(name, open_source(path, None)?);
        }
        convert_one(original, destination, &recipe, monitor)
    }

    /// Packs a store as it is if nothing is to change. Anything else is written into a folder beside `file` first.
    fn into_file(
        self,
        sources: &[Location],
        file: &Location,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        if options.version == Some(Version::V0_4) {
            refuse!("{file}: an .ozx file holds version 0.5 or later. Leave version out");
        }
        let Options { overwrite, resume, sync, memory, threads, .. } = options.clone();
        if overwrite && resume.is_some() {
            refuse!(
                "{file}: it can't record that an overwrite is done, so that is not resumed. Leave resume out"
            );
        }
        let folder = Location::new(&file.path().with_file_name(format!("{}.unpacked", file.name())))?;
        if resume.is_some() && file.is_archived() && !folder.exists()? {
            return Ok(Summary { path: file.path().into(), was_finished: true, ..Summary::default() });
        }
        pack::claim(file, overwrite || resume.is_some() && folder.exists()?)?;
        let picks = self.series.is_some()
            || self.wells.is_some()
            || !self.labels.is_empty()
            || self.illumination.is_some();
        let unchanged =
            Options { overwrite, resume: resume.clone(), sync, memory, threads, ..Options::default() };
        if let [store] = sources
            && !picks
            && options == unchanged
            && pack::is_ready(store)?
        {
            return pack(store.path(), file.path(), overwrite, monitor);
        }

        let is_ours = folder.join(SIGN);
        if folder.exists()? && !(is_ours.exists()? && (overwrite || resume.is_some())) {
            refuse!(
                "{folder}: it is in the way. If an earlier run left it, go on with resume; else move it away"
            );
        }
        if overwrite {
            folder.remove()?;
        }
        folder.make_folder().and_then(|()| is_ours.append(&[]))?;
        let store = folder.join("store");
        let inner = Options { overwrite: false, resume: Some(Resume::Unnamed), sync: false, ..options };
        let written = self.into_folder(sources, &store, inner, &mut Share(monitor, 0..80));
        if written.is_err() && !store.exists()? {
            folder.remove()?;
        }
        let written = written?;
        let packed = pack(store.path(), file.path(), true, &mut Share(monitor, 80..100))?;
        folder.remove()?;
        Ok(Summary {
            path: packed.path,
            files: 1,
            stored_bytes: packed.stored_bytes,
            was_finished: false,
            ..written
        })
    }
}
