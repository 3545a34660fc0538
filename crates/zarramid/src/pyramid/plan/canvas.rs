//! Plans a mosaic's canvas: the area that its arrays cover, and its number of levels.

use std::ops::Range;

use super::output::{ImagePlan, Output};
use super::rebuild::{output_keeping_metadata, plan_from_level_0};
use super::steps::{MAX_LEVELS, is_small};
use crate::base::{DType, Dims, Region, Result, lcm, refuse, volume, zip_with};
use crate::pyramid::options::{EncodingOptions, PlanOptions};
use crate::zarr::{Area, LiveRecord, MosaicRecord, StoredImage};

/// The largest distance of a pixel from (0, 0). Keeps every position exact as an `f64`.
const MAX_POSITION: i64 = 1 << 44;

/// The area that level 0 covers. Its edges lie on chunk boundaries.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Extent(pub Area);

/// Returns the last two values: y and x.
fn in_plane(values: &[usize]) -> [i64; 2] {
    [2, 1].map(|from_end| values[values.len() - from_end] as i64)
}

/// Returns the bounding box of `area` and `other`.
pub(crate) fn hull(area: &Area, other: Option<&Area>) -> Area {
    let other = other.unwrap_or(area);
    [0, 1].map(|axis| area[axis].start.min(other[axis].start)..area[axis].end.max(other[axis].end))
}

/// Returns the y and x index of each chunk that overlaps `area`, counted from the mosaic's pixel (0, 0).
pub(crate) fn chunks_under(area: &Area, chunks: &[usize]) -> impl Iterator<Item = [i64; 2]> + use<> {
    let (tight, lengths) = (Extent::tight(area, chunks).0, in_plane(chunks));
    let [rows, columns] =
        [0, 1].map(|axis| tight[axis].start / lengths[axis]..tight[axis].end / lengths[axis]);
    rows.flat_map(move |y| columns.clone().map(move |x| [y, x]))
}

/// Checks that `area` is neither empty nor too large for a canvas.
pub(crate) fn check_area(area: &Area, chunks: &[usize], shape: &[usize], dtype: DType) -> Result<()> {
    let [y, x] = area;
    if area.iter().any(Range::is_empty) {
        refuse!("the area of y {y:?} and x {x:?} is empty. Give each start below its end");
    }
    // A canvas extends past its tiles by less than this.
    let room = |axis: usize| {
        (area[axis].end.abs_diff(area[axis].start) as usize)
            .saturating_add(4 * in_plane(chunks)[axis] as usize)
    };
    let bytes = volume(&[&shape[..shape.len() - 2], &[4, room(0), 4, room(1), dtype.size()]].concat());
    if area.iter().any(|range| range.start < -MAX_POSITION || range.end > MAX_POSITION)
        || bytes > usize::MAX / 2
    {
        refuse!("no canvas can span y {y:?} and x {x:?}. Check that the positions are in pixels");
    }
    Ok(())
}

impl Extent {
    pub fn of(record: &MosaicRecord, shape: &[usize]) -> Self {
        Self(
            [0, 1].map(|axis| record.origin[axis]..record.origin[axis].saturating_add(in_plane(shape)[axis])),
        )
    }

    /// Returns the smallest extent of whole chunks that contains `area`.
    pub fn tight(area: &Area, chunks: &[usize]) -> Self {
        let side = |range: &Range<i64>, chunk: i64| {
            range.start.div_euclid(chunk) * chunk..((range.end - 1).div_euclid(chunk) + 1) * chunk
        };
        Self([0, 1].map(|axis| side(&area[axis], in_plane(chunks)[axis])))
    }

    /// Like [`Self::tight`], but in whole cells, so that level 1 stays valid when the canvas grows.
    pub fn around(area: &Area, chunks: &[usize], record: &MosaicRecord) -> Self {
        let cell = record.steps().next().map_or(chunks.into(), |factors| zip_with(chunks, factors, lcm));
        Self::tight(area, &cell)
    }

    pub fn contains(&self, area: &Area) -> bool {
        hull(&self.0, Some(area)) == self.0
    }

    /// Returns this extent, enlarged on each side where `wanted` goes past it.
    ///
    /// A side moves an extra half of the size of `wanted`, so that the total cost of growing is linear in the
    /// number of tiles. It moves by whole chunks of as many levels as possible, which can then be reused.
    pub fn grown(&self, wanted: &Area, chunks: &[usize], record: &MosaicRecord) -> Self {
        Self([0, 1].map(|axis| {
            let (own, wanted) = (&self.0[axis], &wanted[axis]);
            let slack = (wanted.end - wanted.start) / 2;
            let mut factors = record.steps().take(MAX_LEVELS).map(|factors| in_plane(factors)[axis]);
            let least = in_plane(chunks)[axis] * factors.next().unwrap_or(1);
            let units = factors.scan(least, |unit, factor| {
                *unit = unit.saturating_mul(factor);
                Some(*unit)
            });
            let unit = units.take_while(|&unit| unit <= slack).last().unwrap_or(least);
            let step = |lack: i64| if lack > 0 { (lack + slack + unit - 1) / unit * unit } else { 0 };
            own.start - step(own.start - wanted.start)..own.end + step(wanted.end - own.end)
        }))
    }

    /// Converts `area`, which must lie within the extent, to a region of a level 0 of `shape`.
    pub fn region(&self, area: &Area, shape: &[usize]) -> Region {
        let plane = area
            .iter()
            .zip(&self.0)
            .map(|(range, own)| (range.start - own.start) as usize..(range.end - own.start) as usize);
        shape[..shape.len() - 2].iter().map(|&length| 0..length).chain(plane).collect()
    }

    /// The inverse of [`Self::region`].
    pub fn area(&self, region: &Region) -> Area {
        let (start, shape) = (in_plane(&region.start), in_plane(&region.shape));
        [0, 1].map(|axis| self.0[axis].start + start[axis]..self.0[axis].start + start[axis] + shape[axis])
    }
}

/// Sets the shape, position and levels of `image`, and the origin in `record`, from `extent`.
pub(super) fn apply_extent(image: &mut ImagePlan, extent: &Extent, record: &mut MosaicRecord) {
    let (layout, plane) = (&mut image.layout, image.description.axes.len() - 2);
    layout.shape = extent.region(&extent.0, &layout.shape).shape;
    image.growing = Dims::from_slice(&[plane, plane + 1]);
    for (at, axis) in image.description.axes[plane..].iter_mut().enumerate() {
        record.origin[at] = extent.0[at].start;
        axis.translation = record.anchor[at] + record.origin[at] as f64 * axis.scale;
    }

    let (mut shape, steps) = (layout.shape.clone(), &mut image.downsampling.steps);
    steps.clear();
    for factors in record.steps().take(MAX_LEVELS) {
        let reduced: Dims = image.growing.iter().copied().filter(|&axis| factors[axis] > 1).collect();
        // Always keep a level 1, or growing would have to read level 0 to make it.
        if record.levels.is_none() && !steps.is_empty() && is_small(&shape, &layout.chunks, &reduced) {
            break;
        }
        shape = zip_with(&shape, factors, usize::div_ceil);
        steps.push(factors.clone());
    }
}

/// Plans the stored mosaic on the new canvas `extent`.
pub(crate) fn plan_canvas(
    stored: &StoredImage,
    extent: &Extent,
    sampled: Vec<Option<u64>>,
    mut mosaic: MosaicRecord,
) -> Result<Output> {
    let options = PlanOptions::default().with_only_encoding(EncodingOptions {
        separator: Some(stored.first().separator()),
        ..Default::default()
    });
    let mut image = plan_from_level_0(stored, String::new(), stored.description.clone(), &options)?;
    for (at, axis) in image.description.axes[stored.first().shape.len() - 2..].iter().enumerate() {
        let offset = mosaic.origin[at] as f64 * axis.scale;
        // The coordinates may have been edited since the record was written.
        if mosaic.anchor[at] + offset != axis.translation {
            mosaic.anchor[at] = axis.translation - offset;
        }
    }
    apply_extent(&mut image, extent, &mut mosaic);
    let mut output = output_keeping_metadata(stored, image, None, |entries| {
        LiveRecord { sampled, mosaic: Some(mosaic) }.store(&mut entries[0]);
    });
    // Keep the stored channel metadata.
    output.display = None;
    Ok(output)
}
