//! Hamamatsu NDPI: a page for each level of each focal plane, and pictures of the whole slide.

use super::context::{DialectError, DialectInput, mismatch};
use super::resolution;
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::tag;
use crate::zarr::AxisName::{X, Y, Z};

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.has_tag(tag::NDPI_VERSION) && context.has_tag(tag::NDPI_MAGNIFICATION)
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let mut levels = Vec::new();
    for page in context.pages {
        let directory = context.directory_of(page)?;
        // The overview and the map of the scanned areas have a negative magnification.
        if directory.number(tag::NDPI_MAGNIFICATION)?.is_some_and(|magnification| magnification > 0.0) {
            levels.push((directory.number(tag::NDPI_Z_OFFSET)?.unwrap_or(0.0), *page));
        }
    }
    let Some(frame) = levels.iter().map(|(_, page)| page.frame).max_by_key(|frame| frame.width) else {
        mismatch!("it has no scanned page");
    };
    levels.retain(|(_, page)| page.frame == frame);
    levels.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    let (depths, pages): (Vec<_>, Vec<_>) = levels.into_iter().unzip();
    if depths.windows(2).any(|pair| pair[0] == pair[1]) {
        mismatch!("it has several pages for one focal plane");
    }
    let mut series = TiffSeries::new(pages[0], &[(Z, pages.len())], Planes::from_pages(&pages));
    let directory = context.directory_of(&pages[0])?;
    resolution::apply_tags(&directory, &mut series)?;
    let acquisition = &mut series.acquisition;
    if let [first, .., last] = depths[..] {
        acquisition.set_micrometers(Z, (last - first) / (depths.len() - 1) as f64, "nm");
        acquisition.set_position(Z, first, "nm");
    }
    // The offsets lead from the middle of the slide to the middle of the image.
    for (name, tag, len) in [(X, tag::NDPI_X_OFFSET, frame.width), (Y, tag::NDPI_Y_OFFSET, frame.height)] {
        if let Some(middle) = directory.number(tag)? {
            acquisition.set_position(
                name,
                middle - (len - 1) as f64 * acquisition.axis(name).scale * 500.0,
                "nm",
            );
        }
    }
    context.choose_series(vec![series])
}
