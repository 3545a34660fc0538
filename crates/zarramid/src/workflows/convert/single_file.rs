//! Converting into one `.ozx` file. What can't be packed as it is goes through a folder beside that file.
//!
//! An overwrite unpacks the old file there first, so that it keeps and refuses just what it would in a folder.

use super::request::Import;
use crate::base::{Error, ErrorKind, Monitor, ProgressRange, Result, refuse};
use crate::pyramid::{Children, Options, Resume, Summary};
use crate::storage::Location;
use crate::workflows::pack::{self, Replacing};
use crate::zarr::Version;

/// A file that marks that folder as our own.
const SIGN: &str = "being-packed";

pub(super) fn write(
    import: Import,
    sources: &[Location],
    file: &Location,
    options: Options,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let Options { overwrite, children, resume, sync, memory, threads, .. } = options.clone();
    if options.version == Some(Version::V0_4) {
        refuse!("{file}: an .ozx file holds version 0.5 or later. Leave version out");
    }
    if overwrite && resume.is_some() {
        refuse!(
            "{file}: it can't record that an overwrite is done, so that is not resumed. Leave resume out"
        );
    }
    pack::claim(file, overwrite || resume.is_some())?;
    let folder = Location::new(file.path().with_file_name(format!("{}.unpacked", file.name())))?;
    let labels = import.labels.iter().map(|(_, path)| Location::new(path)).collect::<Result<Vec<_>>>()?;
    if let Some(source) =
        sources.iter().chain(&labels).find(|source| source.path().starts_with(folder.path()))
    {
        refuse!(
            "{source}: it lies in the folder that the write of {file} works in. Move it, or choose another path"
        );
    }
    let is_checked = resume.is_some() && file.exists()?;

    let picks = import.series.is_some()
        || import.wells.is_some()
        || !labels.is_empty()
        || import.illumination.is_some();
    let drops = children.filter(|&children| overwrite && children == Children::Drop);
    let unchanged = Options {
        overwrite,
        children: drops,
        resume: resume.clone(),
        sync,
        memory,
        threads,
        ..Options::default()
    };
    if let [store] = sources
        && !picks
        && options == unchanged
        && pack::is_ready(store)?
    {
        return match (is_checked, drops) {
            (true, _) => finished(file, pack::has_same_contents(store, file, monitor)?),
            (false, Some(_)) => pack::pack_into(store, file, Replacing::All, monitor),
            (false, None) => pack::pack(store, file, overwrite, monitor),
        };
    }

    if folder.exists()? && !(folder.join(SIGN).exists()? && (overwrite || resume.is_some())) {
        refuse!(
            "{folder}: it is in the way. If an earlier run left it, go on with resume; else move it away"
        );
    }
    let store = folder.join("store");
    if overwrite || is_checked {
        folder.remove()?;
    }
    folder.make_folder().and_then(|()| folder.join(SIGN).append(&[]))?;
    let inner = Options { resume: (!overwrite).then_some(Resume::Unnamed), sync: false, ..options };
    if is_checked {
        let inner = Options { packed: Some((store.clone(), file.clone())), ..inner };
        let outcome = pack::unpack(file, &store, true, monitor)
            .and_then(|()| import.into_folder(sources, &store, inner, monitor));
        folder.remove()?;
        return match outcome {
            Err(error) if error.kind() != ErrorKind::Exists => Err(error),
            outcome => finished(file, outcome.is_ok_and(|summary| summary.was_finished)),
        };
    }
    let unpacked = if file.exists()? { pack::unpack(file, &store, false, monitor) } else { Ok(()) };
    let written = unpacked
        .and_then(|()| import.into_folder(sources, &store, inner, &mut ProgressRange(monitor, 0..80)));
    if written.is_err() && (overwrite || !store.exists()?) {
        folder.remove()?;
    }
    let (written, replacing) = (written?, if overwrite { Replacing::All } else { Replacing::Nothing });
    let Summary { path, files, stored_bytes, .. } =
        pack::pack_into(&store, file, replacing, &mut ProgressRange(monitor, 80..100))?;
    folder.remove().map(|()| Summary { path, files, stored_bytes, was_finished: false, ..written })
}

/// The end of a resumed write whose file is there.
fn finished(file: &Location, is_same: bool) -> Result<Summary> {
    let problem = "it is finished, but is not what this write would make. Choose another path, or replace it with overwrite";
    let summary = Summary { path: file.path().into(), was_finished: true, ..Summary::default() };
    if is_same { Ok(summary) } else { Err(Error::new(ErrorKind::Exists, problem).about(file)) }
}
