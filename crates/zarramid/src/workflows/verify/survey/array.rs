//! Checks an array's own metadata, and the files in its folder.

use std::ops::Range;

use super::walk::Survey;
use crate::base::{Error, ErrorKind, Result};
use crate::storage::ReadHint;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Obstacle, bytes_of};
use crate::zarr::{
    ArrayEntries, ArrayEntry, ArrayError, Attributes, FileNumbers, Node, StoredArray, WriteSession,
    ZarrFormat, stored_files,
};

/// Why an array's chunks are not checked. The reason has already been reported.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unusable {
    Invalid,
    /// The array may be valid, but can't be read now or by zarramid.
    Unchecked,
}

impl Survey<'_> {
    /// Checks the fields that Zarr requires, and returns whether they are fine. `Node::read` is more lenient.
    pub(super) fn check_zarr_fields(&self, node: &Node) -> bool {
        let (file, fields): (_, &[&str]) = match (node.format, node.is_array) {
            (ZarrFormat::V2, false) => (".zgroup", &[]),
            (ZarrFormat::V2, true) => (".zarray", &["shape", "chunks", "dtype"]),
            (ZarrFormat::V3, false) => ("zarr.json", &[]),
            (ZarrFormat::V3, true) => {
                ("zarr.json", &["shape", "data_type", "chunk_grid", "chunk_key_encoding"])
            }
        };
        let (file, format) = (node.location.join(file), node.format as u8);
        let (kind, fault) = match fields.iter().find(|&&field| !node.metadata.contains_key(field)) {
            _ if matches!(file.exists(), Ok(false)) => (ProblemKind::Missing, "this file is absent".into()),
            Some(field) => (ProblemKind::Damaged, format!("it has no {field}")),
            None if node.metadata.get("zarr_format").is_some_and(|stated| stated == format) => return true,
            None => (ProblemKind::Damaged, format!("its zarr_format is not {format}")),
        };
        self.findings.problem(
            &file,
            kind,
            format!("{fault}, so Zarr readers refuse the node. Restore the file"),
        );
        false
    }

    pub(super) fn open_array(&self, node: Node) -> Result<StoredArray, Unusable> {
        let location = node.location.clone();
        match self.check_zarr_fields(&node).then(|| StoredArray::parse(node)).ok_or(Unusable::Invalid)? {
            Ok(mut array) => {
                // Free the parsed documents, since a plate has tens of thousands of arrays.
                (array.node.metadata, array.node.attributes) = (Attributes::new(), Attributes::new());
                Ok(array)
            }
            Err(ArrayError::Invalid(error)) => {
                self.findings.failure(&location, &error);
                Err(Unusable::Invalid)
            }
            Err(ArrayError::Unsupported(error)) => {
                self.findings.note(&location, format!("its chunks were not checked: {}", error.reason()));
                Err(Unusable::Unchecked)
            }
        }
    }

    pub(super) fn add_array(&mut self, array: StoredArray) -> Result<()> {
        self.add(CheckTarget { levels: vec![Some(array)], pyramid: None, bytes: 0 })
    }

    /// Rewrites the manifest of level 0 to list only the files that exist. Lower levels are rebuilt later.
    fn accept_missing(&self, target: &mut CheckTarget) -> Result<()> {
        let is_ours = |array: &&mut StoredArray| array.manifest.is_some() || target.pyramid.is_some();
        let Some(array) = target.levels[0].as_mut().filter(is_ours) else { return Ok(()) };
        let folder = array.node.location.clone();
        let image = target.pyramid.as_ref().map(|pyramid| pyramid.image.clone()).or(folder.parent());
        let session = WriteSession::exclusive(image.as_ref().unwrap_or(&folder))?;
        let stored = stored_files(array, || self.workers.check())?;
        let count: usize = array.lost_files(&stored).iter().map(Range::len).sum();
        if session.edit_manifest(array, |_| Ok(Some(stored)))? {
            folder.sync().and_then(|()| session.refresh_consolidated())?;
            let done = format!("its manifest now lists the files that exist, without {count} missing ones");
            self.findings.repaired(&folder, &done);
        }
        *array = StoredArray::new(Node::read(&folder)?.ok_or_else(|| Error::not_found(&folder))?)?;
        target.pyramid.iter().for_each(|pyramid| pyramid.rebuild.accept_loss());
        Ok(())
    }

    /// Queues a target for decoding, after measuring it and reporting stray and missing files.
    pub(super) fn add(&mut self, mut target: CheckTarget) -> Result<()> {
        if self.accepts_missing {
            self.accept_missing(&mut target)?;
        }
        let mut bytes = 0_u64;
        let forbid = |obstacle| target.pyramid.iter().for_each(|it| it.rebuild.forbid(obstacle));
        for (number, array) in target.readable() {
            let (files, mut stored) = (array.file_grid(), FileNumbers::new());
            for entry in ArrayEntries::probing(array) {
                self.workers.check()?;
                match entry {
                    ArrayEntry::Stored(index) => {
                        let number = files.cells().position(&index);
                        stored.insert(number..number + 1);
                        bytes = bytes.saturating_add(bytes_of(array, &files.region(&index)) as u64)
                    }
                    ArrayEntry::Stray(stray) => {
                        let message = "this is in an array's folder, but is not a chunk. Move or remove it";
                        self.findings.problem(&stray, ProblemKind::Leftover, message);
                        if number > 0 {
                            forbid(Obstacle::StrayFiles);
                        }
                    }
                    ArrayEntry::Unlistable(folder, error) => {
                        self.findings.failure(&folder, &error);
                        forbid(Obstacle::Unchecked);
                        stored.insert(0..usize::MAX);
                    }
                }
            }
            for file in array.lost_files(&stored).into_iter().flatten() {
                self.workers.check()?;
                let index = files.cells().nth(file);
                // An open mosaic may have removed it meanwhile.
                if let Err(error) = array.open_file(&index, ReadHint::Start(1)) {
                    let file = array.file(&index);
                    match error.kind() {
                        // A failure of the storage doesn't show that the file is missing.
                        ErrorKind::Io => self.findings.failure(&file, &error),
                        _ => self.findings.problem(&file, ProblemKind::Missing, error.reason().to_owned()),
                    }
                    target.pyramid.iter().for_each(|pyramid| pyramid.rebuild.request());
                    if number == 0 {
                        forbid(Obstacle::LostPixels);
                    }
                }
            }
        }
        target.bytes = bytes;
        self.targets.push(target);
        Ok(())
    }
}
