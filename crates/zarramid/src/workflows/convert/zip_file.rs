//! Converts into one `.ozx` file. A source that can't be packed directly goes through a work folder.
//!
//! An overwrite unpacks the old file into the work folder, so that it behaves like overwriting a folder.

use super::plan::ConvertPlan;
use super::request::Convert;
use crate::base::{Error, ErrorKind, Monitor, ProgressRange, Result, refuse};
use crate::formats::FieldLayout;
use crate::pyramid::{Children, Options, Resume, Summary, WriteOptions};
use crate::storage::Location;
use crate::workflows::pack::{
    ReplacePolicy, check_packing, check_zip_destination, has_same_contents, is_packable, pack_into, unpack,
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
    let folder = file.sibling(&format!("{}.unpacked", file.name()))?;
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
        || request.fuse.is_some()
        || request.select.is_some()
        || request.project.is_some()
        || request.fields != FieldLayout::Placed
        || !labels.is_empty()
        || request.illumination.is_some();
    let drops = children.filter(|&children| overwrite && children == Children::Drop);
    let write = WriteOptions { overwrite, children: drops, resume: resume.clone(), sync, temp_dir: None };

    if let [store] = &sources[..]
        && !selects_or_adds
        && options == (Options { write, limits: options.limits, ..Options::default() })
        && is_packable(store)?
    {
        let policy = match (overwrite, drops) {
            (false, _) => ReplacePolicy::Never,
            (true, None) => ReplacePolicy::IfNothingLost,
            (true, Some(_)) => ReplacePolicy::IfSameKind,
        };
        return if only_compares {
            Ok(plan_comparing(store.clone(), file))
        } else {
            plan_packing(store.clone(), file, policy, monitor)
        };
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
    let zip = ZipTarget { store: folder.join("store"), folder, file, overwrite };
    let options = Options { write, ..options };
    if zip.file.exists()? || overwrite && zip.folder.exists()? {
        zip.plan_over_existing(request, options, only_compares)
    } else {
        zip.plan_new(request, options, monitor)
    }
}

/// Plans to pack a finished store as it is.
fn plan_packing(
    store: Location,
    file: Location,
    policy: ReplacePolicy,
    monitor: &mut dyn Monitor,
) -> Result<ConvertPlan> {
    check_packing(&store, &file, policy, monitor)?;
    let final_step = Some(format!("pack it as it is into {file}"));
    let plan = ConvertPlan::new(store.to_string(), Vec::new(), move |_, monitor| {
        pack_into(&store, &file, policy, monitor)
    });
    Ok(ConvertPlan { final_step, ..plan })
}

/// Plans to check that `file` holds a finished store already.
fn plan_comparing(store: Location, file: Location) -> ConvertPlan {
    let final_step = Some(format!("compare it with {file}"));
    let plan = ConvertPlan::new(store.to_string(), Vec::new(), move |_, monitor| {
        resumed_outcome(&file, has_same_contents(&store, &file, monitor)?)
    });
    ConvertPlan { final_step, ..plan }
}

/// A zip file, and the work folder beside it where its contents (`store`) are written first.
struct ZipTarget {
    file: Location,
    folder: Location,
    store: Location,
    overwrite: bool,
}

impl ZipTarget {
    /// Plans the conversion into the work folder, which is then packed.
    fn plan_new(self, request: Convert, options: Options, monitor: &mut dyn Monitor) -> Result<ConvertPlan> {
        let ConvertPlan { source_summary, mut images, run, .. } =
            request.plan_folder(self.store.clone(), options, None, monitor)?;
        for image in images.iter_mut().flatten() {
            image.path = self
                .file
                .path()
                .iter()
                .chain(image.path.iter().skip(self.store.path().iter().count()))
                .collect();
        }
        let final_step = Some(format!("use the folder {} meanwhile, and then remove it", self.folder));
        let plan = ConvertPlan::new(source_summary, images, move |plans, monitor| {
            self.write(|_, monitor| run(plans, monitor), monitor)
        });
        Ok(ConvertPlan { final_step, ..plan })
    }

    /// Opens only the source. The rest depends on the existing file, and is planned once that is unpacked.
    fn plan_over_existing(
        self,
        request: Convert,
        options: Options,
        only_compares: bool,
    ) -> Result<ConvertPlan> {
        let (sources, file) = (request.source_locations()?, &self.file);
        let (format, _) = request.open(&options, false, &mut ())?;
        let final_step = Some(match only_compares {
            true => format!("compare it with {file}"),
            false => format!("unpack {file}, write over its contents, and pack them again"),
        });
        let run = move |_: &[_], monitor: &mut dyn Monitor| match only_compares {
            true => self.compare(request, options, monitor),
            false => self.write(
                |store, monitor| request.plan_folder(store.clone(), options, None, monitor)?.run(monitor),
                monitor,
            ),
        };
        Ok(ConvertPlan {
            final_step,
            ..ConvertPlan::new(format!("{}: {}", sources[0], format.name), Vec::new(), run)
        })
    }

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
