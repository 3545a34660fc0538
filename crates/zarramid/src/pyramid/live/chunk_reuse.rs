//! Decides which chunks of a mosaic can be reused on a new canvas, and which have to be recomputed.

use std::collections::{BTreeSet, HashMap};

use super::levels::Levels;
use crate::base::{Dims, Region, Result, refuse};
use crate::zarr::StoredArray;

/// How one level of the new canvas gets its chunks. All other chunks hold only the fill value.
#[derive(Default)]
pub(super) struct ChunkReuse {
    /// Maps the new index of each reused chunk to its old index.
    pub kept: HashMap<Dims, Dims>,
    pub recomputed: BTreeSet<Dims>,
}

/// Plans each of the `new` levels. `stored` lists the chunks of each `old` level, and `shift` is the y and x
/// of the old canvas's origin on the new one.
pub(super) fn plan_reuse(
    old: &Levels,
    stored: Vec<Vec<Dims>>,
    new: &Levels,
    shift: [i64; 2],
) -> Result<Vec<ChunkReuse>> {
    let shifts = aligned_shifts(old, new, shift);
    if shifts.is_empty() {
        refuse!(
            old.first().node.location,
            "level 0 is no longer stored in the way that a mosaic needs. Convert the image"
        );
    }
    let (mut plans, mut stored) = (Vec::<ChunkReuse>::new(), stored.into_iter());
    for (number, array) in new.arrays.iter().enumerate() {
        let (chunks, mut reuse) = (array.chunk_grid(), ChunkReuse::default());
        if let Some(above) = plans.last() {
            let (finer, factors) = (&new.arrays[number - 1], &new.downsampling.steps[number - 1]);
            // A reused level changes only at the seams, and where the level above was recomputed.
            let affected = match number < shifts.len() {
                true => {
                    seams(&old.arrays[number - 1].shape, shifts[number - 1].pixels, &finer.shape, factors)
                }
                false => vec![Region::whole(&finer.shape)],
            };
            let region = |index: &Dims| finer.chunk_grid().region(index);
            let parts = above
                .kept
                .keys()
                .map(region)
                .flat_map(|chunk| affected.iter().map(move |it| it.intersect(&chunk)));
            for part in parts.chain(above.recomputed.iter().map(region)) {
                reuse.recomputed.extend(chunks.touching(&part.coarsened(factors)).indices());
            }
        }
        if let Some(shift) = shifts.get(number) {
            let moved = stored
                .next()
                .into_iter()
                .flatten()
                .filter_map(|from| Some((shifted(&from, shift.chunks)?, from)));
            reuse.kept = moved
                .filter(|(to, _)| chunks.cells().contains(to) && !reuse.recomputed.contains(to))
                .collect();
        }
        plans.push(reuse);
    }
    Ok(plans)
}

/// The y and x of an old level's origin in the new level.
struct ChunkOffset {
    pixels: [i64; 2],
    chunks: [i64; 2],
}

/// Returns the offset of each level from level 0 on, up to the first whose old chunks can't be reused.
fn aligned_shifts(old: &Levels, new: &Levels, mut pixels: [i64; 2]) -> Vec<ChunkOffset> {
    let shift = |(number, (before, after)): (usize, (&StoredArray, &StoredArray))| {
        if let Some(above) = number.checked_sub(1) {
            let factors = Some(&new.downsampling.steps[above])
                .filter(|&factors| *factors == old.downsampling.steps[above])?;
            pixels = divided(pixels, factors)?;
        }
        let chunks = divided(pixels, &after.chunks).filter(|_| is_encoded_alike(before, after))?;
        Some(ChunkOffset { pixels, chunks })
    };
    old.arrays.iter().zip(&new.arrays).enumerate().map_while(shift).collect()
}

fn is_encoded_alike(a: &StoredArray, b: &StoredArray) -> bool {
    (&a.chunks, &a.sharding, &a.pipeline, a.fill) == (&b.chunks, &b.sharding, &b.pipeline, b.fill)
}

/// Divides `shift` by the y and x of `lengths`, if that leaves no remainder.
fn divided(shift: [i64; 2], lengths: &[usize]) -> Option<[i64; 2]> {
    let lengths = &lengths[lengths.len() - 2..];
    let part =
        |axis: usize| (shift[axis] % lengths[axis] as i64 == 0).then(|| shift[axis] / lengths[axis] as i64);
    Some([part(0)?, part(1)?])
}

fn shifted(index: &[usize], shift: [i64; 2]) -> Option<Dims> {
    let plane = index.len() - 2;
    let moved = |(axis, &at): (usize, &usize)| {
        at.checked_add_signed(axis.checked_sub(plane).map_or(0, |axis| shift[axis] as isize))
    };
    index.iter().enumerate().map(moved).collect()
}

/// Returns the downsampling windows that the far edge cuts short on only one of the two canvases, which
/// changes their value.
fn seams(old_shape: &[usize], shift: [i64; 2], shape: &[usize], factors: &[usize]) -> Vec<Region> {
    let (plane, mut seams) = (shape.len() - 2, Vec::new());
    for axis in [plane, plane + 1] {
        let old_end = old_shape[axis].saturating_add_signed(shift[axis - plane] as isize);
        let (end, factor) = (old_end.min(shape[axis]), factors[axis]);
        if old_end != shape[axis] {
            seams.push(Region::whole(shape).with_range(axis, end - end % factor..end));
        }
    }
    seams
}
