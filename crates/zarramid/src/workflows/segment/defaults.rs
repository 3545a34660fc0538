//! The default blocks and halo of a segmentation, chosen so that objects aren't cut.

use crate::base::{Dims, Result, volume};
use crate::formats::SourceInfo;
use crate::ops::{BlockLayout, Tiling, expand_per_axis};
use crate::zarr::{AxisName, PerAxis};

/// Enough to show a whole nucleus to the blocks on both sides of a border.
const DEFAULT_HALO: usize = 32;
/// To fit the budget, blocks first shrink to this side in y and x, and only then in z.
const NARROW_SIDE: usize = 256;

/// Returns whether the image has depth and `blocks` doesn't set a length for z.
pub(super) fn is_depth_unset(blocks: Option<&BlockLayout>, labels: &SourceInfo) -> bool {
    let is_deep = labels.description.position(AxisName::Z).is_some_and(|z| labels.shape[z] > 1);
    is_deep
        && match blocks {
            None => true,
            Some(BlockLayout::Shape(PerAxis::ByName(given))) => {
                given.iter().all(|(axis, _)| *axis != AxisName::Z)
            }
            Some(_) => false,
        }
}

/// Splits `labels` into blocks. If the depth is unset, blocks shrink towards `max_pixels`, halo included.
pub(super) fn tiling(
    labels: &SourceInfo,
    blocks: Option<&BlockLayout>,
    halo: Option<&PerAxis<i64>>,
    max_pixels: usize,
) -> Result<Tiling> {
    let (names, shape, none) = (labels.description.axis_names(), &labels.shape, &PerAxis::All(0));
    let given = Tiling::new(labels, blocks, halo.unwrap_or(none))?;
    let Some(mut block) = given.block().cloned() else { return Ok(given) };
    let unset_axes: Vec<usize> = match blocks {
        None => (0..names.len()).collect(),
        Some(BlockLayout::Shape(named @ PerAxis::ByName(_))) => {
            let lengths = expand_per_axis("blocks", named, &names, names.len())?;
            (0..names.len()).filter(|&axis| lengths[axis].is_none()).collect()
        }
        Some(_) => Vec::new(),
    };
    let usual = Tiling::new(labels, None, none)?.block().cloned().expect("the usual blocks are a grid");
    for &axis in &unset_axes {
        block[axis] = match names[axis] {
            AxisName::Z => shape[axis],
            AxisName::Y | AxisName::X => usual[axis],
            _ => 1,
        };
    }
    let is_halo_unset: Vec<bool> = match halo {
        Some(named @ PerAxis::ByName(_)) => {
            expand_per_axis("halo", named, &names, names.len())?.iter().map(Option::is_none).collect()
        }
        _ => vec![halo.is_none(); names.len()],
    };
    let halo_of = |block: &Dims| -> Dims {
        let usual = |axis: usize| if 1 < block[axis] && block[axis] < shape[axis] { DEFAULT_HALO } else { 0 };
        (0..block.len())
            .map(|axis| if is_halo_unset[axis] { usual(axis) } else { given.halo[axis] })
            .collect()
    };
    let pixels = |block: &Dims| {
        let outer = block
            .iter()
            .zip(halo_of(block))
            .zip(shape)
            .map(|((length, halo), &whole)| whole.min(length + 2 * halo));
        volume(&outer.collect::<Dims>())
    };
    while is_depth_unset(blocks, labels) && pixels(&block) > max_pixels {
        let longest = |qualifies: &dyn Fn(usize) -> bool| {
            unset_axes.iter().copied().filter(|&axis| qualifies(axis)).max_by_key(|&axis| block[axis])
        };
        let wide = longest(&|axis| names[axis] != AxisName::Z && block[axis] > NARROW_SIDE);
        let Some(axis) = wide.or_else(|| longest(&|axis| block[axis] > DEFAULT_HALO)) else { break };
        block[axis] = block[axis].div_ceil(2);
    }
    let in_order = |lengths: &Dims| PerAxis::InOrder(lengths.iter().map(|&length| length as i64).collect());
    Tiling::new(labels, Some(&BlockLayout::Shape(in_order(&block))), &in_order(&halo_of(&block)))
}
