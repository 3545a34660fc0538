//! Olympus FluoView 300 and 500, and Andor iQ: a header lists up to ten dimensions, fastest first.

use super::context::{DialectError, DialectInput, mismatch, one_page_each, split_series};
use crate::formats::binary::{number_at, terminated_text};
use crate::formats::dimensions::{Dimension, Dimensions};
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::tag;
use crate::zarr::AxisName::{self, C, T, X, Y, Z};
use crate::zarr::Channel;

const DIMENSIONS_OFFSET: usize = 284;
/// A dimension is a name, a length, an origin, a step and a unit.
const DIMENSION_BYTES: usize = 100;

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.has_tag(tag::FLUOVIEW_HEADER)
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let (header, pages) = (context.first.bytes(tag::FLUOVIEW_HEADER)?, context.main_pages());
    let records = Vec::from_iter(
        header.get(DIMENSIONS_OFFSET..).unwrap_or_default().chunks_exact(DIMENSION_BYTES).take(10),
    );
    let [columns, rows, stack @ ..] = &records[..] else { mismatch!("its header is cut short") };
    let (name, len) = (
        |record: &[u8]| terminated_text(&record[..16]),
        |record: &[u8]| number_at::<i32>(record, 16).max(1) as usize,
    );
    if (len(rows), len(columns)) != (pages[0].frame.height, pages[0].frame.width) {
        mismatch!(
            "it describes planes of {} x {}, but its pages have {}",
            len(rows),
            len(columns),
            pages[0].frame
        );
    }
    let dimension = |record: &&[u8]| {
        let name = name(record);
        (
            axis_named(&name).map_or_else(|| Dimension::series(&name.to_lowercase()), Dimension::Axis),
            len(record),
        )
    };
    let dimensions = Dimensions(stack.iter().rev().map(dimension).filter(|&(_, len)| len > 1).collect());
    let row_axis = axis_named(&name(rows)).filter(|name| [T, Z].contains(name)).unwrap_or(Y);
    let planes = one_page_each(&pages, dimensions.volume())?;
    let mut all = split_series(pages[0], &dimensions, [row_axis, X, C], &planes, None)?;

    let dye = |line: &str| Some(line.strip_prefix("Channel ")?.split_once(" Dye=")?.1.trim().to_owned());
    let channels = Vec::from_iter(
        context
            .description
            .lines()
            .filter_map(dye)
            .map(|name| Channel { name: Some(name).filter(|name| !name.is_empty()), ..Channel::default() }),
    );
    for series in &mut all {
        series.set_channels(channels.clone());
        for record in &records {
            if let Some(axis) = axis_named(&name(record)).filter(|&axis| axis != C) {
                let unit = terminated_text(&record[36..]);
                series.acquisition.set_scale(axis, number_at(record, 28), &unit);
                series.acquisition.set_position(axis, number_at(record, 20), &unit);
            }
        }
    }
    context.choose_series(all)
}

fn axis_named(name: &str) -> Option<AxisName> {
    Some(match name.trim().to_lowercase().as_str() {
        "x" => X,
        "y" => Y,
        "z" => Z,
        "t" | "time" => T,
        "ch" | "wavelength" => C,
        _ => return None,
    })
}
