//! An array's own metadata, and the files in its folder.

use super::Survey;
use crate::commit::{Contents, Entry};
use crate::error::Result;
use crate::verify::subject::{Obstacle, bytes_of};
use crate::verify::{ProblemKind, Subject};
use crate::zarr::{Attributes, Node, StoredArray, Unread, ZarrFormat};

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
                let message = error.to_string().replace(&format!("{location}: "), "");
                let cause = message.split(". ").next().unwrap_or_default();
                self.findings.note(&location, format!("its chunks were not checked: {cause}"));
                Err(Unusable::Unread)
            }
        }
    }

    pub(super) fn add_array(&mut self, array: StoredArray) -> Result<()> {
        self.add(Subject { levels: vec![Some(array)], pyramid: None, bytes: 0 })
    }

    /// Measures a subject, reports what doesn't belong in its folders, and queues it for decoding.
    pub(super) fn add(&mut self, mut subject: Subject) -> Result<()> {
        let mut bytes = 0_u64;
        let forbid = |obstacle| subject.pyramid.iter().for_each(|it| it.condition.forbid_rebuild(obstacle));
        for (number, array) in subject.readable() {
            let files = array.file_grid();
            for entry in Contents::of(array) {
                self.crew.check()?;
                match entry {
                    Entry::Stored(index) => {
                        bytes = bytes.saturating_add(bytes_of(array, &files.region(&index)) as u64)
                    }
                    Entry::Stray(stray) => {
                        let message = "it is in an array's folder, but none of its chunks. Move or remove it";
                        self.findings.problem(&stray, ProblemKind::Leftover, message);
                        if number > 0 {
                            forbid(Obstacle::StrayFiles);
                        }
                    }
                    Entry::Closed(folder, error) => {
                        self.findings.failure(&folder, &error);
                        forbid(Obstacle::Unread);
                    }
                }
            }
        }
        subject.bytes = bytes;
        self.subjects.push(subject);
        Ok(())
    }
}
