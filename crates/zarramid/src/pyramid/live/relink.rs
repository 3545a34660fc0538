//! Moves a mosaic onto a new canvas, in one commit.
//!
//! If a level's chunks still line up, they are linked under their new keys. Other levels are recomputed, but
//! only where the level above has chunks, so empty canvas costs nothing.

use std::collections::HashMap;
use std::sync::Arc;

use super::buffers::Buffers;
use super::chunk_reuse::{ChunkReuse, plan_reuse};
use super::levels::Levels;
use super::settings::Settings;
use super::state::MosaicState;
use super::unflushed::{Unflushed, existing_files, sync_files};
use super::updater::Updater;
use crate::base::{Dims, Error, ErrorKind, Result, Workers};
use crate::pyramid::plan::{Extent, documents_of, hull, plan_canvas};
use crate::storage::{Move, sync_folders};
use crate::zarr::{
    ArrayEntries, ArrayEntry, Intent, MosaicRecord, StoredArray, WriteSession, check_complete, json_bytes,
};

/// Moves the mosaic to a canvas of `extent`, enlarged if needed to keep every stored chunk.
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

    let output = plan_canvas(&before.image, extent, before.record.sampled.clone(), mosaic)?;
    let staging = session.staging();
    let mut levels = Levels::planned(&output.pyramid, &staging)?;
    let shift = [0, 1].map(|axis| before.extent.0[axis].start - extent.0[axis].start);
    let plans = plan_reuse(&before.levels, stored, &levels, shift)?;
    let mut intent = Intent { retire: documents_of(""), sync: true, ..Intent::default() };
    let first_level = intent.retire.len();
    intent.retire.extend(before.image.levels.iter().map(|(dataset, _)| dataset.path.clone()));
    for path in
        output.pyramid.levels.iter().map(|level| &level.path).filter(|path| !intent.retire.contains(path))
    {
        if session.node().join(path).exists()? {
            let problem = "a new level needs this path, but something is already here. Move it away";
            return Err(Error::new(ErrorKind::Exists, problem).at(session.node().join(path)));
        }
    }

    let mut files = Vec::new();
    for (number, (reuse, old)) in plans.iter().zip(&before.levels.arrays).enumerate() {
        let (new, kept) = (&mut levels.arrays[number], Vec::from_iter(&reuse.kept));
        let link = |(to, from): &(&Dims, &Dims)| old.file(from).link(&new.file(to));
        let is_linked = if staging.capabilities().atomic_rename {
            workers.map_in_order(kept.len(), |at| Ok(link(&kept[at]).is_ok()))?
        } else {
            staging.each(&kept, |pair| workers.check().and_then(|()| link(pair)).map(|()| true))?
        };
        let mut elsewhere = HashMap::new();
        for ((to, from), is_linked) in kept.into_iter().zip(is_linked) {
            if is_linked {
                files.push(new.file(to));
                continue;
            }
            // The file couldn't be linked, so the commit renames it.
            let path = format!("{}/{}", output.pyramid.levels[number].path, new.key(to));
            intent.moves.push(Move { retiree: first_level + number, from: old.key(from), to: path });
            elsewhere.insert(to.clone(), old.file(from));
        }
        new.pending_moves = Arc::new(elsewhere);
    }

    let (buffers, unflushed) = (&Buffers::default(), &Unflushed::default());
    let updater =
        Updater { levels: &levels, session, buffers, unflushed, settings, workers, locks_files: false };
    let recomputed = |(reuse, array): (&ChunkReuse, &StoredArray)| {
        reuse.recomputed.iter().map(|index| array.chunk_grid().region(index)).collect()
    };
    updater.recompute(plans.iter().zip(&levels.arrays).skip(1).map(recomputed))?;

    let mut manifests = Vec::new();
    for (number, (reuse, array)) in plans.iter().zip(&levels.arrays).enumerate() {
        let (grid, mut listed) =
            (array.file_grid().cells(), existing_files(array, &unflushed.of_level(number), workers)?);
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
    // Check for lost files now, since the new manifest would hide them.
    check_complete(array, || workers.check())?;
    let mut indices = Vec::new();
    for entry in ArrayEntries::of(array) {
        workers.check()?;
        match entry {
            ArrayEntry::Stored(index) => indices.push(index),
            // macOS and NFS leave hidden files of their own.
            ArrayEntry::Stray(stray) if stray.name().starts_with('.') => {}
            ArrayEntry::Stray(stray) => {
                let problem =
                    "it is not a chunk, and would be deleted when the mosaic is resized. Move it away";
                return Err(Error::new(ErrorKind::Exists, problem).at(stray));
            }
            ArrayEntry::Unlistable(_, error) => return Err(error),
        }
    }
    Ok(indices)
}
