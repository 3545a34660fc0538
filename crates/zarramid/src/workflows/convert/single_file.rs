//! Converting into one `.ozx` file. What can't be packed as it is goes through a folder beside that file.
//!
//! An overwrite unpacks the old file there first, so that it keeps and refuses just what it would in a folder.

use super::plan::ConvertPlan;
use super::request::Convert;
use crate::base::{Error, ErrorKind, Monitor, ProgressRange, Result, refuse};
use crate::formats::zarr_destination;
use crate::pyramid::{Children, Options, Resume, Summary, WriteOptions};
use crate::storage::{Address, Location};
use crate::workflows::pack::{
    Replacing, check_zip_destination, has_same_contents, is_packable, pack, pack_into, unpack,
};
use crate::zarr::Version;

/// A file that marks that folder as our own.
const SIGN: &str = "being-packed";

impl Convert {
    /// Opens the source, and works out what is to be written: a folder, or one file if `destination` ends in `.ozx`.
    ///
    /// It fails if the conversion would be refused, and writes no pixels.
    pub fn plan(
        self,
        destination: impl Into<Address>,
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<ConvertPlan> {
        match Location::new(destination)? {
            file if file.names_an_archive() => plan_zip(self, file, options, monitor),
            folder => self.plan_folder(zarr_destination(folder)?, options, None, monitor),
        }
    }
}

fn plan_zip(
    request: Convert,
    file: Location,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<ConvertPlan> {
    let WriteOptions { overwrite, children, resume, sync, .. } = options.write.clone();
    let sources = request.source_locations()?;
    if options.metadata.version == Some(Version::V0_4) {
        refuse!(file, "an .ozx file holds version 0.5 or later. Leave version out");
    }
    if overwrite && resume.is_some() {
        refuse!(file, "it can't record that an overwrite is done, so that is not resumed. Leave resume out");
    }
    check_zip_destination(&file, overwrite || resume.is_some())?;
    let folder = Location::new(file.path().with_file_name(format!("{}.unpacked", file.name())))?;
    let labels = request.labels.iter().map(|(_, path)| Location::new(path)).collect::<Result<Vec<_>>>()?;
    if let Some(source) =
        sources.iter().chain(&labels).find(|source| source.path().starts_with(folder.path()))
    {
        refuse!(
            source,
            "it lies in the folder that the write of {file} works in. Move it, or choose another path"
        );
    }
    let is_checked = resume.is_some() && file.exists()?;

    let picks = request.series.is_some()
        || request.wells.is_some()
        || !labels.is_empty()
        || request.illumination.is_some();
    let drops = children.filter(|&children| overwrite && children == Children::Drop);
    let write = WriteOptions { overwrite, children: drops, resume: resume.clone(), sync, temp_dir: None };
    let found = sources.first().map(Location::to_string).unwrap_or_default();
    if let [store] = &sources[..]
        && !picks
        && options == (Options { write, limits: options.limits, ..Options::default() })
        && is_packable(store)?
    {
        let (store, afterwards) = (store.clone(), Some(format!("pack it as it is into {file}")));
        let run = move |_: &[_], monitor: &mut dyn Monitor| match (is_checked, drops) {
            (true, _) => finished(&file, has_same_contents(&store, &file, monitor)?),
            (false, Some(_)) => pack_into(&store, &file, Replacing::All, monitor),
            (false, None) => pack(&store, &file, overwrite, monitor),
        };
        return Ok(ConvertPlan { afterwards, ..ConvertPlan::new(found, Vec::new(), run) });
    }
    if folder.exists()? && !(folder.join(SIGN).exists()? && (overwrite || resume.is_some())) {
        refuse!(folder, "it is in the way. If an earlier run left it, go on with resume; else move it away");
    }
    let write = WriteOptions {
        resume: (!overwrite).then_some(Resume::Unnamed),
        sync: false,
        ..options.write.clone()
    };
    let (options, zip) =
        (Options { write, ..options }, ZipTarget { store: folder.join("store"), folder, file, overwrite });
    // What is written over an existing file depends on its contents, so that is planned once they are unpacked.
    let file = &zip.file;
    let (afterwards, plan) = if is_checked {
        (
            format!("compare it with {file}"),
            ConvertPlan::new(found, Vec::new(), move |_, monitor| zip.compare(request, options, monitor)),
        )
    } else if file.exists()? || overwrite && zip.folder.exists()? {
        let afterwards = format!("unpack {file}, write over its contents, and pack them again");
        let convert = |store: &Location, monitor: &mut dyn Monitor| {
            request.plan_folder(store.clone(), options, None, monitor)?.run(monitor)
        };
        (afterwards, ConvertPlan::new(found, Vec::new(), move |_, monitor| zip.write(convert, monitor)))
    } else {
        let ConvertPlan { found, images, run, .. } =
            request.plan_folder(zip.store.clone(), options, None, monitor)?;
        (
            format!("pack that folder into {file}, and remove it"),
            ConvertPlan::new(found, images, move |plans, monitor| {
                zip.write(|_, monitor| run(plans, monitor), monitor)
            }),
        )
    };
    Ok(ConvertPlan { afterwards: Some(afterwards), ..plan })
}

/// A zip file, and the folder beside it in which its contents are written first.
struct ZipTarget {
    file: Location,
    folder: Location,
    store: Location,
    overwrite: bool,
}

impl ZipTarget {
    fn make_folder(&self) -> Result<()> {
        self.folder.make_folder().and_then(|()| self.folder.join(SIGN).append(&[]))
    }

    /// Checks that the existing file is what `request` would write.
    fn compare(&self, request: Convert, options: Options, monitor: &mut dyn Monitor) -> Result<Summary> {
        let Self { file, folder, store, .. } = self;
        folder.remove().and_then(|()| self.make_folder())?;
        let packed = Some((store.clone(), file.clone()));
        let outcome = unpack(file, store, true, monitor)
            .and_then(|()| request.plan_folder(store.clone(), options, packed, monitor)?.run(monitor));
        folder.remove()?;
        match outcome {
            Err(error) if error.kind() != ErrorKind::Exists => Err(error),
            outcome => finished(file, outcome.is_ok_and(|summary| summary.was_finished)),
        }
    }

    /// Unpacks an existing file, lets `convert` write the store, and packs that.
    fn write(
        &self,
        convert: impl FnOnce(&Location, &mut dyn Monitor) -> Result<Summary>,
        monitor: &mut dyn Monitor,
    ) -> Result<Summary> {
        let Self { file, folder, store, overwrite } = self;
        if *overwrite {
            folder.remove()?;
        }
        self.make_folder()?;
        let unpacked = if file.exists()? { unpack(file, store, false, monitor) } else { Ok(()) };
        let written = unpacked.and_then(|()| convert(store, &mut ProgressRange(monitor, 0..80)));
        if written.is_err() && (*overwrite || !store.exists()?) {
            folder.remove()?;
        }
        let (written, replacing) = (written?, if *overwrite { Replacing::All } else { Replacing::Nothing });
        let Summary { path, files, stored_bytes, .. } =
            pack_into(store, file, replacing, &mut ProgressRange(monitor, 80..100))?;
        folder.remove().map(|()| Summary { path, files, stored_bytes, was_finished: false, ..written })
    }
}

/// The end of a resumed write whose file is there.
fn finished(file: &Location, is_same: bool) -> Result<Summary> {
    let problem = "it is finished, but is not what this write would make. Choose another path, or replace it with overwrite";
    let summary = Summary { path: file.path().into(), was_finished: true, ..Summary::default() };
    if is_same { Ok(summary) } else { Err(Error::new(ErrorKind::Exists, problem).at(file)) }
}
