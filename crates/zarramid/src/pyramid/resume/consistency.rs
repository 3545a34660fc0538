//! Keeps an image and its labels consistent across a resume.
//!
//! Both may come from one computation that isn't repeatable. So a block that must be recomputed for one
//! output is rewritten for all of them.

use crate::base::{Grid, Region};
use crate::pyramid::plan::WritePlan;
use crate::zarr::FileSet;

/// For each output with a new level 0, the finished files of that level. Empty unless a write is resumed.
pub(crate) type ResumeState = Vec<FileSet>;

/// Marks as unfinished each file that overlaps an unfinished file of another output. Returns whether any did.
pub(super) fn invalidate_overlapping(
    plan: &WritePlan,
    outputs: &[usize],
    resume_state: &mut ResumeState,
) -> bool {
    let grid = |&output: &usize| (output, plan.outputs[output].pyramid.levels[0].layout.file_grid());
    let grids = Vec::from_iter(outputs.iter().map(grid));
    let channel_axis = plan.outputs[0].display.as_ref().and_then(|display| display.channel_axis);
    let mut unfinished = Vec::new();
    for (at, (output, files)) in grids.iter().enumerate() {
        let missing = (0..files.cells().volume()).filter(|&file| !resume_state[*output].contains(file));
        unfinished.extend(missing.map(|file| (at, file)));
    }
    let mut is_changed = false;
    while let Some((own, file)) = unfinished.pop() {
        let region = grids[own].1.region(&grids[own].1.cells().nth(file));
        for (at, (output, files)) in grids.iter().enumerate().filter(|&(at, _)| at != own) {
            for index in files.touching(&map_region(&region, &grids[own].1, files, channel_axis)).indices() {
                let file = files.cells().position(&index);
                if resume_state[*output].contains(file) {
                    resume_state[*output].remove(file);
                    unfinished.push((at, file));
                    is_changed = true;
                }
            }
        }
    }
    is_changed
}

/// Maps `region` from one grid to the other. Labels may lack the channel axis, or match a lower level.
fn map_region(region: &Region, from: &Grid, to: &Grid, channel_axis: Option<usize>) -> Region {
    let mut axes = Vec::from_iter(region.ranges().zip(from.shape.iter().copied()));
    match channel_axis {
        Some(axis) if axes.len() > to.shape.len() => drop(axes.remove(axis)),
        Some(axis) if axes.len() < to.shape.len() => axes.insert(axis, (0..1, 1)),
        _ => {}
    }
    let scaled = |((range, own), &length): ((std::ops::Range<usize>, usize), &usize)| {
        let (finer, coarser) = (length.div_ceil(own), own.div_ceil(length));
        let end = (range.end * finer).div_ceil(coarser).min(length);
        (range.start * finer / coarser).min(end - 1)..end
    };
    axes.into_iter().zip(&to.shape).map(scaled).collect()
}
