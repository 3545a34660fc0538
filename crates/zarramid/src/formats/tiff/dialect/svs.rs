//! Aperio SVS: tiled pages for each level and focal plane, and a thumbnail, a label and an overview in strips.

use super::context::{DialectError, DialectInput};
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::{Blanks, Page};
use crate::formats::xml::parse_number;
use crate::zarr::AxisName::Z;

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.description.starts_with("Aperio")
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let first = context.pages[0];
    let is_plane = |page: &&Page| page.frame == first.frame && page.tiled && !page.auxiliary;
    let pages =
        Vec::from_iter([&first].into_iter().chain(context.pages[1..].iter().filter(is_plane)).copied());
    let mut series = TiffSeries::new(first, &[(Z, pages.len())], Planes::from_pages(&pages));
    series.blanks = Blanks::Tiles;
    series.set_pixel_size(setting(&context.description, "MPP").unwrap_or(0.0), "um");
    if let Some(second) = pages.get(1) {
        let depths = setting(&context.description_of(second)?, "OffsetZ")
            .zip(setting(&context.description, "OffsetZ"));
        series.acquisition.set_scale(Z, depths.map_or(0.0, |(second, first)| second - first), "um");
    }
    context.choose_series(vec![series])
}

/// Returns a number from a description such as `Aperio ...|AppMag = 20|MPP = 0.499`.
fn setting(description: &str, key: &str) -> Option<f64> {
    let mut entries = description.split('|').filter_map(|entry| entry.split_once('='));
    parse_number(entries.find(|(name, _)| name.trim() == key)?.1)
}
