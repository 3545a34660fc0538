//! Checks whether stored labels came from a given function, by running it on at most two blocks.

use std::collections::HashMap;

use super::block_labels::BlockLabels;
use crate::base::{Buffer, Dims, Region, Result, Workers, with_type};
use crate::ops::Tiling;
use crate::pyramid::FinishedLevel;
use crate::zarr::{ChunkReader, StoredArray};

/// Chooses the blocks to compare: those that own the sample pixels of `result`.
pub(super) fn sample_blocks(tiling: &Tiling, result: &FinishedLevel) -> Result<Vec<usize>> {
    let owner = |pixel: &Dims| tiling.touching(&Region::new(pixel, &Dims::from_elem(1, pixel.len()))).pop();
    let mut blocks = Vec::from_iter(result.probe_pixels()?.iter().filter_map(owner));
    blocks.dedup();
    blocks.extend(blocks.is_empty().then_some(0));
    Ok(blocks)
}

/// Returns whether `stored` and `block` have the same objects in the pixels that block `number` owns.
///
/// With `stitch`, separate objects of the block may share a stored id, since other blocks can join them. Those with fewer than
/// `min_size` pixels here may be missing.
#[allow(clippy::useless_conversion)]
pub(super) fn has_same_objects(
    stored: &StoredArray,
    (tiling, number): (&Tiling, usize),
    block: &BlockLabels,
    (stitch, min_size): (bool, u64),
    workers: &Workers,
) -> Result<bool> {
    let (mut reader, mut buffer) = (ChunkReader::new(stored), Buffer::default());
    let mut ids = HashMap::from([(0_u32, 0_i128)]);
    let (inner, sizes) = (tiling.position(number).region, block.sizes(tiling, number));
    let may_be_missing = |own: u32| own == 0 || sizes[own as usize - 1] < min_size;
    for region in tiling.owned(number) {
        reader.gather(&region, &mut buffer, || workers.check())?;
        let mut own = region.clone().indices().map(|index| block.at(&index));
        let mut is_same = |id: i128| {
            own.next()
                .is_some_and(|own| (id != 0 || may_be_missing(own)) && *ids.entry(own).or_insert(id) == id)
        };
        let fits = with_type!(stored.dtype, T =>
            integer: bytemuck::cast_slice::<_, T>(&buffer).iter().all(|&id| is_same(id.into())),
            float: unreachable!("ids can't be {}", std::any::type_name::<T>()));
        if !fits {
            return Ok(false);
        }
    }
    // Only an object that reaches into the halo can have been joined to another.
    let outside =
        block.region.clone().without_all(tiling.owned(number)).into_iter().flat_map(Region::indices);
    let is_cut = stitch && (block.region != inner || tiling.block().is_none());
    outside.filter(|_| is_cut).for_each(|index| _ = ids.remove(&block.at(&index)));
    let mut distinct = Vec::from_iter(ids.values().filter(|&&id| id != 0));
    let count = distinct.len();
    distinct.sort_unstable();
    distinct.dedup();
    Ok(distinct.len() == count)
}
