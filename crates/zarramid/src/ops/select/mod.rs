//! Selecting part of a source.
//!
//! A [`Selection`] (`request`) is resolved to indices on each axis. [`Selected`] is the step that reads those, and
//! `history` adapts the record of how the pixels were made.

mod history;
mod request;
mod selected;

use std::sync::Arc;

use super::alignment::with_named_axes;
use crate::base::{Result, refuse};
use crate::formats::{AxisPart, SharedSource, Source, Transposed, ZarrSource};
use crate::zarr::Description;
pub(crate) use history::history_of_part;
pub(super) use history::record_part;
pub use request::{AxisIndex, AxisSelection, Selection};
pub(super) use selected::Selected;

/// Returns part of `source`, without reading it. Its coordinates and channels are those of the chosen pixels.
///
/// A [`Job::copy`](crate::Job::copy) of part of an OME-Zarr image takes along that part of its labels and ROIs.
pub fn select<'a>(source: Arc<dyn Source + 'a>, selection: &Selection) -> Result<Arc<dyn Source + 'a>> {
    let mut source = at_level(source, selection.level)?;
    if !selection.axes.is_empty() {
        source = with_named_axes(source, None)?;
    }
    let parts = selection.resolve(source.info())?;
    select_parts(source, &parts)
}

/// Like [`select`], with the indices of each axis, which are in bounds.
pub(crate) fn select_parts<'a>(source: SharedSource<'a>, parts: &[AxisPart]) -> Result<SharedSource<'a>> {
    let from = source.info();
    let mut selected = Selected::new(source.clone(), parts.iter().map(AxisPart::indices).collect());
    selected.info = selected.info.reading(&[from])?;
    selected.describe();
    record_part(&mut selected.info, from, parts);

    let kept = Vec::from_iter((0..parts.len()).filter(|&axis| parts[axis].is_kept()));
    let mut description = selected.info.description.clone();
    description.axes = kept.iter().filter_map(|&axis| description.axes.get(axis).cloned()).collect();
    Ok(Arc::new(Transposed::new(selected, kept.into_iter().map(Some), description)))
}

/// Returns a level of the OME-Zarr image that `source` is, described like the whole image.
fn at_level(source: SharedSource, level: usize) -> Result<SharedSource> {
    let info = source.info();
    let Some(image) = info.stored.as_deref().filter(|_| level > 0 && info.depth == 0) else {
        if level > 0 {
            refuse!(
                info.origin,
                "it has no level {level}, since only a whole, stored OME-Zarr image has levels. Leave level out, or select it \
                 from such an image before any other step"
            );
        }
        return Ok(source);
    };
    let Some((dataset, array)) = image.levels.get(level) else {
        refuse!(info.origin, "the image has no level {level}. Give one from 0 to {}", image.levels.len() - 1);
    };
    // The source may have been given other names or coordinates than the stored ones.
    let mut axes = info.description.axes.clone();
    for ((axis, first), own) in axes.iter_mut().zip(&image.description.axes).zip(&dataset.axes) {
        let ratio = axis.scale / first.scale;
        axis.translation = own.translation * ratio + (axis.translation - first.translation * ratio);
        axis.scale = own.scale * ratio;
    }
    let description = Description { axes, ..info.description.clone() };
    Ok(Arc::new(
        ZarrSource::level(array.clone(), description).of_image(image).with_notices(info.notices.clone()),
    ))
}
