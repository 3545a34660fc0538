//! The pixel size in TIFF's own resolution tags.

use crate::base::Result;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::{Directory, tag};
use crate::zarr::AxisName;

/// Default resolutions for screens and printers, which say nothing about the sample.
const DEFAULT_DPI: [u16; 19] =
    [72, 75, 96, 100, 120, 144, 150, 180, 200, 220, 240, 300, 330, 350, 360, 400, 600, 1200, 2400];

const MICROMETERS_PER_INCH: f64 = 25_400.0;

/// Returns the width and height of a pixel, given the size of the resolution's unit.
pub(super) fn pixel_size(directory: &Directory, unit: f64) -> Result<Option<[f64; 2]>> {
    let size = |tag| directory.fraction(tag).map(|found| found.map(|(pixels, units)| units * unit / pixels));
    let Some(width) = size(tag::X_RESOLUTION)? else { return Ok(None) };
    Ok(Some([width, size(tag::Y_RESOLUTION)?.unwrap_or(width)]))
}

/// Sets the pixel size from the tags, if they look like a measurement.
pub(super) fn apply(directory: &Directory, series: &mut TiffSeries) -> Result<()> {
    let micrometers = match directory.integer(tag::RESOLUTION_UNIT)?.unwrap_or(2) {
        2 => MICROMETERS_PER_INCH,
        3 => 1e4,
        4 => 1e3,
        5 => 1.0,
        _ => return Ok(()),
    };
    if let Some([width, height]) = pixel_size(directory, micrometers)?
        && is_measured(width)
        && is_measured(height)
    {
        series.set_scale(AxisName::X, width, "micrometer");
        series.set_scale(AxisName::Y, height, "micrometer");
    }
    Ok(())
}

fn is_measured(micrometers: f64) -> bool {
    let dpi = MICROMETERS_PER_INCH / micrometers;
    // The margin catches a default value that was converted to centimetres and rounded.
    let is_default = DEFAULT_DPI.iter().any(|&default| (dpi / f64::from(default) - 1.0).abs() < 0.002);
    micrometers > 0.0 && micrometers < 1e3 && !is_default
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_not_measurements() {
        assert!([0.325, 6.5, 100.0].into_iter().all(is_measured));
        assert!(![25_400.0, 25_400.0 / 72.0, 1e4 / 118.11, 1e4, 0.0, f64::NAN].into_iter().any(is_measured));
    }
}
