//! A level's manifest: which of its chunk or shard files are stored.
//!
//! Files that hold only the fill value aren't stored, so Zarr can't tell a lost file from an empty one. The
//! manifest can. Every file that it lists must exist, but unlisted files may exist too.

use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rangemap::RangeSet;
use serde_json::{Value, json};

use crate::base::{Error, Grid};
use crate::storage::Location;
use crate::zarr::node::Attributes;

/// The array attribute that holds the manifest.
pub(crate) const MANIFEST: &str = "zarramid.manifest";
const VERSION: u64 = 1;
/// The limit on the decompressed size, enough for millions of runs. A larger manifest counts as empty.
const MAX_BYTES: u64 = 8 << 20;

/// A set of an array's files, numbered in C order of the file grid.
pub(crate) type FileNumbers = RangeSet<usize>;

pub(crate) struct Manifest {
    encoded: String,
    /// Decoded on first use. A manifest that can't be decoded counts as empty.
    files: OnceLock<FileNumbers>,
}

impl Manifest {
    /// Reads the manifest in `attributes`. Ignores one for another grid, as left by a tool that rechunks.
    pub(super) fn parse(attributes: &Attributes, grid: &Grid) -> Option<Self> {
        let entry = attributes.get(MANIFEST)?;
        let fits = entry["version"] == VERSION && entry["grid"] == grid_entry(grid);
        Some(Self { encoded: entry["files"].as_str().filter(|_| fits)?.into(), files: OnceLock::new() })
    }

    /// Encodes `files` as the attribute's value: run lengths, compressed and in base64.
    pub fn to_json(files: &FileNumbers, grid: &Grid) -> Value {
        let mut last = 0;
        let edges = files.iter().flat_map(|run| [run.start, run.end]);
        let lengths = Vec::from_iter(edges.map(|edge| edge - std::mem::replace(&mut last, edge)));
        let bytes = postcard::to_extend(&lengths, Vec::new()).expect("a vector can grow");
        let packed = zstd::bulk::compress(&bytes, 3).expect("the level is valid");
        json!({"version": VERSION, "grid": grid_entry(grid), "files": BASE64_STANDARD.encode(packed)})
    }

    pub fn files(&self) -> &FileNumbers {
        self.files.get_or_init(|| decode(&self.encoded).unwrap_or_default())
    }
}

/// Describes what determines the file numbers. The first axis's length doesn't, so appends stay valid.
fn grid_entry(grid: &Grid) -> String {
    format!("{:?} in {:?}", &grid.cell[..], grid.shape.get(1..).unwrap_or_default())
}

fn decode(encoded: &str) -> Option<FileNumbers> {
    use std::io::Read;
    let (packed, mut bytes) = (BASE64_STANDARD.decode(encoded).ok()?, Vec::new());
    zstd::Decoder::new(&*packed).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    let lengths: Vec<usize> = postcard::from_bytes(&bytes).ok()?;
    let mut end = 0_usize;
    let run = |&[absent, stored]: &[usize; 2]| {
        let start = end.checked_add(absent)?;
        end = start.checked_add(stored).filter(|_| stored > 0)?;
        Some(start..end)
    };
    lengths.as_chunks().0.iter().map(run).collect()
}

pub(crate) fn lost_file_error(file: &Location) -> Error {
    Error::format(
        file,
        "this file held pixels and is missing. Restore it, or copy the image again. If it was removed on \
         purpose, run `zarramid verify IMAGE --accept-missing`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_is_small_and_holds_only_for_its_own_grid() {
        let grid = Grid::new(&[1000, 1000, 64], &[1, 1, 64]);
        let files = FileNumbers::from_iter((0..500_000).map(|number| 2 * number..2 * number + 1));
        let attributes = Attributes::from_iter([(MANIFEST.into(), Manifest::to_json(&files, &grid))]);
        assert!(attributes[MANIFEST].to_string().len() < 300);

        let longer = Grid::new(&[2000, 1000, 64], &[1, 1, 64]);
        assert_eq!(*Manifest::parse(&attributes, &longer).unwrap().files(), files);
        for other in [Grid::new(&[1000, 999, 64], &[1, 1, 64]), Grid::new(&[1000, 1000, 64], &[1, 2, 64])] {
            assert!(Manifest::parse(&attributes, &other).is_none());
        }
    }
}
