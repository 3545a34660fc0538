//! Keeping to one attempt at each block.
//!
//! A scheduler computes a block again if a worker is lost. If it then comes out differently, files
//! from the two attempts would not fit together. So each attempt records a checksum before it stores
//! anything, and only those that match the first go on.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

use crate::base::{Buffer, Dims, Grid, Region, Result, View, volume};
use crate::storage::Location;
use crate::zarr::StagingDir;

const PART_BYTES: usize = 1 << 20;

/// The folder that gets a file for each block.
pub(super) fn claims(staging_dir: &StagingDir) -> Location {
    staging_dir.workspace.join("blocks")
}

/// Whether `pixels` are those of the first attempt at this block. One that is read back has none.
pub(super) fn claim(
    staging_dir: &StagingDir,
    output: usize,
    block: usize,
    pixels: Option<&View>,
) -> Result<bool> {
    claims(staging_dir)
        .join(&format!("{output}-{block}"))
        .write_once(&pixels.map_or(0, checksum).to_le_bytes())
}

/// Of the values in C order, however they lie in memory.
fn checksum(pixels: &View) -> u64 {
    let (mut hasher, mut copy, mut shape) =
        (XxHash3_64::new(), Buffer::default(), Dims::from(pixels.shape()));
    for axis in 0..shape.len() {
        shape[axis] = (PART_BYTES / pixels.dtype().size() / volume(&shape[axis + 1..])).clamp(1, shape[axis]);
    }
    for part in Grid::new(pixels.shape(), &shape).split(Region::whole(pixels.shape())) {
        let part = pixels.part(&part);
        let plain = if part.is_workable() { part } else { part.copied_to(&mut copy) };
        plain.runs().for_each(|run| hasher.write(run));
    }
    hasher.finish()
}
