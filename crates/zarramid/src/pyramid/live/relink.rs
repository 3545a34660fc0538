//! Moving a mosaic onto another canvas, all at once.
//!
//! A level whose chunks still line up gets them as links under their new keys. The others are made
//! again, but only where the level above has chunks, so empty canvas costs nothing.

use std::collections::HashMap;
use std::sync::Arc;

use super::buffers::Buffers;
use super::chunk_reuse::{ChunkReuse, supplies};
use super::levels::Levels;
use super::settings::Settings;
use super::state::MosaicState;
use super::unflushed::{Unflushed, present, sync_files};
use super::updater::Updater;
use crate::base::{Dims, Error, ErrorKind, Result, Workers};
use crate::pyramid::plan::{Extent, documents_of, hull, plan_canvas};
use crate::storage::{Move, sync_folders};
use crate::zarr::{
    ArrayEntries, ArrayEntry, Intent, MosaicRecord, StoredArray, WriteSession, check_complete, json_bytes,
};

/// Puts the mosaic on `extent`, or on as much more as it takes to lose no chunk.
pub(super) fn relink(
    before: &MosaicState,
    extent: &Extent,
    mosaic: MosaicRecord,
    session: &WriteSession,
    settings: Settings,
    workers: &Workers,
) -> Result<()> {
    let stored =
        before.levels.arrays.iter().map(|array| stored_chunks(array, workers)).collect::<Result<Vec<_>>>()?;
    let chunks = before.levels.first().chunk_grid();
    let areas = stored[0].iter().map(|index| before.extent.area(&chunks.region(index)));
    let extent = &Extent(areas.fold(extent.0.clone(), |all, area| hull(&area, Some(&all))));

    let (output, staging) =
        (plan_canvas(&before.image, extent, before.record.sampled.clone(), mosaic)?, session.staging());
    let mut levels = Levels::planned(&output.pyramid, &staging)?;
    let supplies = supplies(
        &before.levels,
        stored,
        &levels,
        [0, 1].map(|axis| before.extent.0[axis].start - extent.0[axis].start),
    )?;
    let mut intent = Intent { retire: documents_of(""), sync: true, ..Intent::default() };
    let first_level = intent.retire.len();
    intent.retire.extend(before.image.levels.iter().map(|(dataset, _)| dataset.path.clone()));
    for path in
        output.pyramid.levels.iter().map(|level| &level.path).filter(|path| !intent.retire.contains(path))
    {
        if session.node().join(path).exists()? {
            let problem = "a new level needs this path. Move away what is there";
            return Err(Error::new(ErrorKind::Exists, problem).at(session.node().join(path)));
        }
    }

    let mut files = Vec::new();
    for (number, (reuse, old)) in supplies.iter().zip(&before.levels.arrays).enumerate() {
        let (new, kept) = (&mut levels.arrays[number], Vec::from_iter(&reuse.kept));
        let link = |(to, from): &(&Dims, &Dims)| old.file(from).link(&new.file(to));
        let is_linked = match !staging.capabilities().atomic_rename {
            true => staging.each(&kept, |pair| workers.check().and_then(|()| link(pair)).map(|()| true))?,
            false => workers.map_in_order(kept.len(), |at| Ok(link(&kept[at]).is_ok()))?,
        };
        let mut elsewhere = HashMap::new();
        for ((to, from), is_linked) in kept.into_iter().zip(is_linked) {
            if is_linked {
                files.push(new.file(to));
                continue;
            }
            // Without links, the commit renames the file.
            let path = format!("{}/{}", output.pyramid.levels[number].path, new.key(to));
            intent.moves.push(Move { retiree: first_level + number, from: old.key(from), to: path });
            elsewhere.insert(to.clone(), old.file(from));
        }
        new.elsewhere = Arc::new(elsewhere);
    }

    let (buffers, unflushed) = (&Buffers::default(), &Unflushed::default());
    let updater =
        Updater { levels: &levels, session, buffers, unflushed, settings, workers, locks_files: false };
    let remade = |(reuse, array): (&ChunkReuse, &StoredArray)| {
        reuse.remade.iter().map(|index| array.chunk_grid().region(index)).collect()
    };
    updater.remake(supplies.iter().zip(&levels.arrays).skip(1).map(remade))?;

    let mut manifests = Vec::new();
    for (number, (reuse, array)) in supplies.iter().zip(&levels.arrays).enumerate() {
        let (grid, mut listed) = (array.file_grid().cells(), present(array, &unflushed.of(number), workers)?);
        sync_files(array, &listed, workers)?;
        listed.extend(reuse.kept.keys().map(|index| grid.position(index)).map(|at| at..at + 1));
        manifests.push(listed);
    }
    for (path, documents) in output.documents(&[], &manifests) {
        for (name, document) in documents {
            let file = staging.join(path).join(name);
            session.replace(&file, &json_bytes(&document), false)?;
            files.push(file);
        }
    }
    sync_folders(&files, &staging)?;
    workers.check().and_then(|()| session.commit(&intent))
}

fn stored_chunks(array: &StoredArray, workers: &Workers) -> Result<Vec<Dims>> {
    // The new manifest would hide a loss.
    check_complete(array, || workers.check())?;
    let mut indices = Vec::new();
    for entry in ArrayEntries::of(array) {
        workers.check()?;
        match entry {
            ArrayEntry::Stored(index) => indices.push(index),
            // macOS and NFS leave such files beside others.
            ArrayEntry::Stray(stray) if stray.name().starts_with('.') => {}
            ArrayEntry::Stray(stray) => {
                let problem =
                    "it is not a chunk, and would be deleted along with the old canvas. Move it away";
                return Err(Error::new(ErrorKind::Exists, problem).at(stray));
            }
            ArrayEntry::Closed(_, error) => return Err(error),
        }
    }
    Ok(indices)
}
