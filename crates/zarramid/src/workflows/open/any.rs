//! Opening a path without knowing what it holds.

use super::array::Array;
use super::image::Image;
use crate::base::{Result, refuse};
use crate::formats::{Dataset, PlateSource, SeriesChoice, SourceOptions, open_dataset};
use crate::storage::{Address, Location};
use crate::zarr::Plate;

/// What [`open`] found.
pub enum Opened {
    /// One image, or each series of a file that holds several.
    Images(Vec<Image>),
    /// An array without axes or coordinates, and the name of its format.
    Array(Array, &'static str),
    /// An OME-Zarr plate.
    Plate(Box<Plate>),
    /// A plate in a microscope's own format, and the name of that format.
    RawPlate(Box<PlateSource<'static>>, &'static str),
}

/// Opens the image, array or plate at `path`, in any of the [`formats`](crate::formats()).
///
/// `options` may be just the number of one image, in a file that holds several.
pub fn open(path: impl Into<Address>, options: impl Into<SourceOptions>) -> Result<Opened> {
    let SourceOptions { series, lenient } = options.into();
    let location = Location::new(path)?;
    let opened = match Plate::at(&location)? {
        Some(plate) => Opened::Plate(plate.into()),
        None => match open_dataset(
            std::slice::from_ref(&location),
            series.map_or(SeriesChoice::All, SeriesChoice::Number),
            lenient,
        )? {
            (format, Dataset::Array(source)) => Opened::Array(Array::from_array_source(source), format.name),
            (format, Dataset::Plate(plate)) => Opened::RawPlate(plate, format.name),
            images => Opened::Images(Image::from_dataset(&location, images)?),
        },
    };
    if series.is_some() && matches!(opened, Opened::Plate(_) | Opened::RawPlate(..)) {
        refuse!(location, "this is a plate, so series (--series) does not apply. Leave it out");
    }
    Ok(opened)
}
