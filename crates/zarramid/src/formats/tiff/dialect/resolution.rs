//! The pixel size of a TIFF that has no axis metadata: from an instrument's own tags, or else from TIFF's.

use super::context::DialectInput;
use super::{electron, harmony};
use crate::base::Result;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::{Directory, tag};
use crate::zarr::AxisName;

/// Default resolutions for screens and printers, which say nothing about the sample.
const DEFAULT_DPI: [u16; 27] = [
    72, 75, 96, 100, 120, 127, 144, 150, 168, 180, 192, 200, 220, 240, 254, 288, 300, 330, 350, 360, 400,
    500, 600, 800, 1000, 1200, 2400,
];
/// How far a whole number of dots per inch is off after it was stored per metre, as PNG does.
const DPI_ROUNDING: f64 = 0.013;

/// A whole number of dots per inch up to this was chosen for a print, not measured.
const MAX_PRINT_DPI: f64 = 2400.0;

const MICROMETERS_PER_INCH: f64 = 25_400.0;

/// Returns the width and height of a pixel, given the size of the resolution's unit.
pub(super) fn pixel_size(directory: &Directory, unit: f64) -> Result<Option<[f64; 2]>> {
    let size = |tag| directory.fraction(tag).map(|found| found.map(|(pixels, units)| units * unit / pixels));
    let Some(width) = size(tag::X_RESOLUTION)? else { return Ok(None) };
    Ok(Some([width, size(tag::Y_RESOLUTION)?.unwrap_or(width)]))
}

/// Sets the pixel size. The instruments that have their own tags fill TIFF's with that of a print or a camera.
pub(super) fn apply(context: &DialectInput, series: &mut TiffSeries) -> Result<()> {
    if electron::calibrate(context, series)? || harmony::calibrate(context, series)? {
        return Ok(());
    }
    apply_tags(&context.directory_of(&series.model)?, series)
}

/// Sets the pixel size from TIFF's tags, if they look like a measurement.
pub(super) fn apply_tags(directory: &Directory, series: &mut TiffSeries) -> Result<()> {
    let micrometers = match directory.integer(tag::RESOLUTION_UNIT)?.unwrap_or(2) {
        2 => MICROMETERS_PER_INCH,
        3 => 1e4,
        4 => 1e3,
        5 => 1.0,
        _ => return Ok(()),
    };
    if let Some([width, height]) = pixel_size(directory, micrometers)?
        && [width, height].iter().all(|&size| (0.0..1e3).contains(&size) && !is_for_print(size, micrometers))
    {
        series.acquisition.set_scale(AxisName::X, width, "micrometer");
        series.acquisition.set_scale(AxisName::Y, height, "micrometer");
    }
    Ok(())
}

/// Checks a pixel size that was given per `unit`. Both are in micrometres.
pub(super) fn is_for_print(size: f64, unit: f64) -> bool {
    let dpi = MICROMETERS_PER_INCH / size;
    // The margin catches a default value that was converted to centimetres and rounded.
    let is_default = DEFAULT_DPI.iter().any(|&default| (dpi / f64::from(default) - 1.0).abs() < 0.002);
    is_default
        || (unit == MICROMETERS_PER_INCH && dpi <= MAX_PRINT_DPI && (dpi - dpi.round()).abs() < DPI_ROUNDING)
}

/// Checks a size in micrometres that a converter may have worked out from the commonest print resolutions.
pub(super) fn is_converted_from_print(size: f64) -> bool {
    [72.0, 96.0, 150.0, 300.0].iter().any(|dpi| (MICROMETERS_PER_INCH / size - dpi).abs() < DPI_ROUNDING)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_not_measurements() {
        assert!(![0.325, 6.5, 50.0].into_iter().any(|size| is_for_print(size, 1e4)));
        assert!([1.0, 72.0, 132.0038, 508.0].into_iter().all(|dpi| is_for_print(25_400.0 / dpi, 25_400.0)));
        assert!(is_for_print(1e4 / 118.11, 1e4) && is_for_print(100.0, 1e4));
    }
}
