//! Converts into one `.ozx` file. A source that can't be packed directly goes through a work folder.
//!
//! An overwrite unpacks the old file into the work folder, so that it behaves like overwriting a folder.

use super::plan::ConvertPlan;
use super::request::Convert;
use crate::base::{Error, ErrorKind, Monitor, ProgressRange, Result, refuse};
use crate::pyramid::{Children, Options, Resume, Summary, WriteOptions};
use crate::storage::Location;
use crate::workflows::pack::{
    ReplacePolicy, check_zip_destination, has_same_contents, is_packable, pack, pack_into, unpack,
};
use crate::zarr::Version;

/// The file that marks a work folder as created by zarramid.
const MARKER: &str = "being-packed";

pub(super) fn plan_zip(
    request: Convert,
    file: Location,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<ConvertPlan> {
    let WriteOptions { overwrite, children, resume, sync, .. } = options.write.clone();
    let sources = request.source_locations()?;
    if options.metadata.version == Some(Version::V0_4) {
        refuse!(file, "an .ozx file needs version 0.5 or later. Leave version out");
    }
    if overwrite && resume.is_some() {
        refuse!(file, "overwriting an .ozx file can't be resumed. Leave resume out");
    }
    check_zip_destination(&file, overwrite || resume.is_some())?;
    let folder = Location::new(file.path().with_file_name(format!("{}.unpacked", file.name())))?;
    let labels = request.labels.iter().map(|(_, path)| Location::new(path)).collect::<Result<Vec<_>>>()?;
    if let Some(source) =
        sources.iter().chain(&labels).find(|source| source.path().starts_with(folder.path()))
    {
        refuse!(
            source,
            "this source is inside the temporary folder that writing {file} works in. Move the source, or \
             choose another path"
        );
    }
    let only_compares = resume.is_some() && file.exists()?;

    let selects_or_adds = request.series.is_some()
        || request.wells.is_some()
        || !labels.is_empty()
        || request.illumination.is_some();
    let drops = children.filter(|&children| overwrite && children == Children::Drop);
    let write = WriteOptions { overwrite, children: drops, resume: resume.clone(), sync, temp_dir: None };
    let source_summary = sources.first().map(Location::to_string).unwrap_or_default();
    if let [store] = &sources[..]
        && !selects_or_adds
        && options == (Options { write, limits: options.limits, ..Options::default() })
        && is_packable(store)?
    {
        let (store, final_step) = (store.clone(), Some(format!("pack it as it is into {file}")));
        let run = move |_: &[_], monitor: &mut dyn Monitor| match (only_compares, drops) {
            (true, _) => resumed_outcome(&file, has_same_contents(&store, &file, monitor)?),
            (false, Some(_)) => pack_into(&store, &file, ReplacePolicy::IfSameKind, monitor),
            (false, None) => pack(&store, &file, overwrite, monitor),
        };
        return Ok(ConvertPlan { final_step, ..ConvertPlan::new(source_summary, Vec::new(), run) });
    }
    if folder.exists()? && !(folder.join(MARKER).exists()? && (overwrite || resume.is_some())) {
        refuse!(
            folder,
            "this folder is in the way. If an interrupted run left it, continue with resume. Otherwise move it"
        );
    }
    let write = WriteOptions {
        resume: (!overwrite).then_some(Resume::Unnamed),
        sync: false,
        ..options.write.clone()
    };
    let (options, zip) =
        (Options { write, ..options }, ZipTarget { store: folder.join("store"), folder, file, overwrite });
    // An overwrite depends on the existing file's contents, so it is planned only after unpacking.
    let file = &zip.file;
    let (final_step, plan) = if only_compares {
        (
            format!("compare it with {file}"),
            ConvertPlan::new(source_summary, Vec::new(), move |_, monitor| {
                zip.compare(request, options, monitor)
            }),
        )
    } else if file.exists()? || overwrite && zip.folder.exists()? {
        let final_step = format!("unpack {file}, write over its contents, and pack them again");
        let convert = |store: &Location, monitor: &mut dyn Monitor| {
            request.plan_folder(store.clone(), options, None, monitor)?.run(monitor)
        };
        (
            final_step,
            ConvertPlan::new(source_summary, Vec::new(), move |_, monitor| zip.write(convert, monitor)),
        )
    } else {
        let ConvertPlan { source_summary, images, run, .. } =
            request.plan_folder(zip.store.clone(), options, None, monitor)?;
        (
            format!("pack that folder into {file}, and remove it"),
            ConvertPlan::new(source_summary, images, move |plans, monitor| {
                zip.write(|_, monitor| run(plans, monitor), monitor)
            }),
        )
    };
    Ok(ConvertPlan { final_step: Some(final_step), ..plan })
}

/// A zip file, and the work folder beside it where its contents (`store`) are written first.
struct ZipTarget {
    file: Location,
    folder: Location,
    store: Location,
    overwrite: bool,
}

impl ZipTarget {
    fn make_folder(&self) -> Result<()> {
        self.folder.make_folder().and_then(|()| self.folder.join(MARKER).append(&[]))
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
            outcome => resumed_outcome(file, outcome.is_ok_and(|summary| summary.was_finished)),
        }
    }

    /// Unpacks the file if it exists, lets `convert` write the store, and packs the result.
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
        let (written, policy) =
            (written?, if *overwrite { ReplacePolicy::IfSameKind } else { ReplacePolicy::Never });
        let Summary { path, files, stored_bytes, .. } =
            pack_into(store, file, policy, &mut ProgressRange(monitor, 80..100))?;
        folder.remove().map(|()| Summary { path, files, stored_bytes, was_finished: false, ..written })
    }
}

/// Returns the outcome of a resumed write whose `file` already exists.
fn resumed_outcome(file: &Location, is_same: bool) -> Result<Summary> {
    let problem = "this file is finished, but is not what this write would make. Choose another path, or \
                   replace it with overwrite";
    let summary = Summary { path: file.path().into(), was_finished: true, ..Summary::default() };
    if is_same { Ok(summary) } else { Err(Error::new(ErrorKind::Exists, problem).at(file)) }
}
