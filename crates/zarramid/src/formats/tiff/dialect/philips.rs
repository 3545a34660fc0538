//! Philips TIFF: a tiled page for each level, with DICOM attributes in XML.

use roxmltree::Node;

use super::context::{DialectError, DialectInput, parse_xml};
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::Blanks;
use crate::formats::xml::{children, descendants, parse_number};
use crate::zarr::AxisName::{X, Y};

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.software.starts_with("Philips") && context.description.trim_end().ends_with("</DataObject>")
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let document = parse_xml(&context.description)?;
    let mut series = TiffSeries::new(context.pages[0], &[], Planes::from_pages(&context.pages[..1]));
    series.blanks = Blanks::Tiles;
    let objects = || descendants(document.root_element(), "DataObject");
    // The first level's spacing is that of the stored pixels. The image's own is that of the scanner.
    let level = objects().find(|object| object.attribute("ObjectType") == Some("PixelDataRepresentation"));
    let slide = objects().find(|&object| attribute(object, "PIM_DP_IMAGE_TYPE") == Some("WSI"));
    let spacing = level.into_iter().chain(slide).find_map(|object| attribute(object, "DICOM_PIXEL_SPACING"));
    for (name, size) in [Y, X].into_iter().zip(spacing.unwrap_or_default().split_whitespace()) {
        series.acquisition.set_micrometers(name, parse_number(size.trim_matches('"')).unwrap_or(0.0), "mm");
    }
    context.choose_series(vec![series])
}

fn attribute<'a>(object: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    children(object, "Attribute").find(|it| it.attribute("Name") == Some(name))?.text()
}
