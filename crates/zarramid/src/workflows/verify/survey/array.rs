//! An array's own metadata, and the files in its folder.

use std::ops::Range;

use super::walk::Survey;
use crate::base::{Error, Result};
use crate::storage::ReadHint;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Obstacle, bytes_of};
use crate::zarr::{
    ArrayEntries, ArrayEntry, Attributes, FileNumbers, Node, StoredArray, Unread, WriteSession, ZarrFormat,
    stored_files,
};

/// Why an array's chunks are not checked. It has been reported.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unusable {
    /// Its metadata is missing or damaged.
    Faulty,
    /// It may well be sound.
    Unread,
}

impl Survey<'_> {
    /// Whether a node's main document has what Zarr requires of it. Our readers are more lenient.
    pub(super) fn has_zarr_fields(&self, node: &Node) -> bool {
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
            _ if matches!(file.exists(), Ok(false)) => (ProblemKind::Missing, "it is absent".into()),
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
        match self.has_zarr_fields(&node).then(|| StoredArray::parse(node)).ok_or(Unusable::Faulty)? {
            Ok(mut array) => {
                // A plate has tens of thousands of arrays, and their documents have served.
                (array.node.metadata, array.node.attributes) = (Attributes::new(), Attributes::new());
                Ok(array)
            }
            Err(Unread::Faulty(error)) => {
                self.findings.failure(&location, &error);
                Err(Unusable::Faulty)
            }
            Err(Unread::Unsupported(error)) => {
                self.findings.note(&location, format!("its chunks were not checked: {}", error.reason()));
                Err(Unusable::Unread)
            }
        }
    }

    pub(super) fn add_array(&mut self, array: StoredArray) -> Result<()> {
        self.add(CheckTarget { levels: vec![Some(array)], pyramid: None, bytes: 0 })
    }

    /// Makes the manifest of a subject's first array list just the files that are there. Lower levels are rebuilt.
    fn accept_missing(&self, subject: &mut CheckTarget) -> Result<()> {
        let is_ours = |array: &&mut StoredArray| array.manifest.is_some() || subject.pyramid.is_some();
        let Some(array) = subject.levels[0].as_mut().filter(is_ours) else { return Ok(()) };
        let folder = array.node.location.clone();
        let image = subject.pyramid.as_ref().map(|pyramid| pyramid.image.clone()).or(folder.parent());
        let session = WriteSession::exclusive(image.as_ref().unwrap_or(&folder))?;
        let stored = stored_files(array, || self.workers.check())?;
        let count: usize = array.lost_files(&stored).iter().map(Range::len).sum();
        if session.edit_manifest(array, |_| Ok(Some(stored)))? {
            folder.sync().and_then(|()| session.refresh_consolidated())?;
            let done =
                format!("its manifest now lists the files that are there, without {count} missing ones");
            self.findings.repaired(&folder, &done);
        }
        *array = StoredArray::new(Node::read(&folder)?.ok_or_else(|| Error::absent(&folder))?)?;
        subject.pyramid.iter().for_each(|pyramid| pyramid.condition.accept_loss());
        Ok(())
    }

    /// Measures a subject, reports what doesn't belong in its folders, and queues it for decoding.
    pub(super) fn add(&mut self, mut subject: CheckTarget) -> Result<()> {
        if self.accepts_missing {
            self.accept_missing(&mut subject)?;
        }
        let mut bytes = 0_u64;
        let forbid = |obstacle| subject.pyramid.iter().for_each(|it| it.condition.forbid_rebuild(obstacle));
        for (number, array) in subject.readable() {
            let (files, mut stored) = (array.file_grid(), FileNumbers::new());
            for entry in ArrayEntries::of(array) {
                self.workers.check()?;
                match entry {
                    ArrayEntry::Stored(index) => {
                        let number = files.cells().position(&index);
                        stored.insert(number..number + 1);
                        bytes = bytes.saturating_add(bytes_of(array, &files.region(&index)) as u64)
                    }
                    ArrayEntry::Stray(stray) => {
                        let message = "it is in an array's folder, but none of its chunks. Move or remove it";
                        self.findings.problem(&stray, ProblemKind::Leftover, message);
                        if number > 0 {
                            forbid(Obstacle::StrayFiles);
                        }
                    }
                    ArrayEntry::Closed(folder, error) => {
                        self.findings.failure(&folder, &error);
                        forbid(Obstacle::Unread);
                        stored.insert(0..usize::MAX);
                    }
                }
            }
            for file in array.lost_files(&stored).into_iter().flatten() {
                self.workers.check()?;
                let index = files.cells().nth(file);
                // An open mosaic may have removed it meanwhile.
                if let Err(error) = array.open_file(&index, ReadHint::Start(1)) {
                    let (file, message) = (array.file(&index), error.to_string());
                    self.findings.problem(
                        &file,
                        ProblemKind::Missing,
                        message.replace(&format!("{file}: "), ""),
                    );
                    subject.pyramid.iter().for_each(|pyramid| pyramid.condition.needs_rebuild());
                    if number == 0 {
                        forbid(Obstacle::LostPixels);
                    }
                }
            }
        }
        subject.bytes = bytes;
        self.subjects.push(subject);
        Ok(())
    }
}
