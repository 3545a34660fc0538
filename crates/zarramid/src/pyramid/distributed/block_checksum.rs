//! Detects a block that is computed twice with different results.
//!
//! A scheduler computes a block again if a worker is lost. If the pixels then differ, files from the two
//! attempts would not fit together. So each attempt records a checksum before it stores anything, and
//! continues only if that matches the first attempt's.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

use crate::base::{Buffer, Dims, Grid, Region, Result, View, volume};
use crate::storage::Location;
use crate::zarr::StagingDir;

const PART_BYTES: usize = 1 << 20;

/// Returns the folder that holds one checksum file for each block.
pub(super) fn checksum_folder(staging_dir: &StagingDir) -> Location {
    staging_dir.workspace.join("blocks")
}

/// Records a block's checksum, and returns whether it matches the first attempt's. `pixels` is `None` for a
/// block that is read back from finished files.
pub(super) fn record_checksum(
    staging_dir: &StagingDir,
    output: usize,
    block: usize,
    pixels: Option<&View>,
) -> Result<bool> {
    checksum_folder(staging_dir)
        .join(&format!("{output}-{block}"))
        .write_once(&pixels.map_or(0, checksum).to_le_bytes())
}

/// Hashes the values in C order, whatever their layout in memory.
fn checksum(pixels: &View) -> u64 {
    let (mut hasher, mut copy, mut shape) =
        (XxHash3_64::new(), Buffer::default(), Dims::from(pixels.shape()));
    for axis in 0..shape.len() {
        shape[axis] = (PART_BYTES / pixels.dtype().size() / volume(&shape[axis + 1..])).clamp(1, shape[axis]);
    }
    for part in Grid::new(pixels.shape(), &shape).split(Region::whole(pixels.shape())) {
        let part = pixels.part(&part);
        let plain = if part.is_fast_in_place() { part } else { part.copied_to(&mut copy) };
        plain.runs().for_each(|run| hasher.write(run));
    }
    hasher.finish()
}
