//! Ventana BIF: a label and a thumbnail, and then a tiled page for each level. The metadata is XMP.

use super::context::{DialectError, DialectInput, mismatch, parse_xml};
use super::own_metadata;
use crate::formats::source::MetadataFile;
use crate::formats::tiff::series::{Planes, TiffSeries};
use crate::formats::tiff::structure::{Blanks, tag};
use crate::formats::xml::{descendants, number};

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.first.start_of_text(tag::XMP, 4096).is_ok_and(|xmp| xmp.contains("<iScan"))
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let mut finest = None;
    for page in context.pages {
        if finest.is_none() && context.description_of(page)?.split_whitespace().any(|word| word == "level=0")
        {
            finest = Some(*page);
        }
    }
    let Some(page) = finest else { mismatch!("it has no page for level 0") };
    let mut series = TiffSeries::new(page, &[], Planes::from_pages(&[page]));
    series.blanks = Blanks::Tiles;
    let (own_xmp, mut has_overlap) = (context.directory_of(&page)?.text(tag::XMP)?, false);
    for xmp in [&own_xmp, &context.first.text(tag::XMP)?].into_iter().filter(|xmp| !xmp.is_empty()) {
        let document = parse_xml(xmp)?;
        let root = document.root_element();
        series.set_pixel_size(
            descendants(root, "iScan").find_map(|scan| number(scan, "ScanRes")).unwrap_or(0.0),
            "um",
        );
        let overlaps = |joint| {
            ["OverlapX", "OverlapY"].iter().any(|key| number(joint, key).is_some_and(|it: f64| it != 0.0))
        };
        has_overlap |= descendants(root, "TileJointInfo").any(overlaps);
    }
    series.acquisition.notices.extend(has_overlap.then(|| context.tolerate_overlap()).transpose()?);
    series.acquisition.metadata.push(own_metadata::of_each_page(context));
    series
        .acquisition
        .metadata
        .extend((!own_xmp.is_empty()).then(|| MetadataFile::text("ventana.xml", own_xmp)));
    context.choose_series(vec![series])
}
