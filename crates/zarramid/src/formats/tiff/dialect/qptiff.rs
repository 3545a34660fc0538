//! Akoya QPTIFF: a page for each channel at each level, each described by its own XML.

use super::context::{DialectError, DialectInput, mismatch, one_page_each, parse_xml};
use super::{own_metadata, resolution};
use crate::formats::colors::visible_color;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::xml::{descendants, parse_number, text};
use crate::zarr::AxisName::{C, X};
use crate::zarr::Channel;

const ROOT: &str = "<PerkinElmer-QPI-ImageDescription";

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.description.trim_start().starts_with('<') && context.description.contains(ROOT)
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let (mut pages, mut channels, mut pixel_size) = (Vec::new(), Vec::new(), None);
    for page in context.pages {
        let description = context.description_of(page)?;
        if !description.contains(ROOT) && page.frame != context.pages[0].frame {
            continue;
        }
        let document = parse_xml(&description)?;
        let root = document.root_element();
        if text(root, "ImageType") == Some("FullResolution") {
            let color = text(root, "Color").and_then(|rgb| {
                rgb.split(',')
                    .map(|part| part.trim().parse().ok())
                    .collect::<Option<Vec<u8>>>()?
                    .try_into()
                    .ok()
            });
            // A cyclic stain uses each filter, which gives the `Name`, for many markers.
            let name = text(root, "Biomarker").or(text(root, "Name")).map(String::from);
            channels.push(Channel { name, color: color.and_then(visible_color), ..Channel::default() });
            pixel_size = pixel_size
                .or(descendants(root, "PixelSizeMicrons").find_map(|size| parse_number(size.text()?)));
            pages.push(*page);
        }
    }
    let Some(&model) = pages.first() else { mismatch!("it has no page at full resolution") };
    let mut series = TiffSeries::new(model, &[(C, pages.len())], one_page_each(&pages, pages.len())?);
    series.set_channels(channels);
    resolution::apply_tags(&context.directory_of(&model)?, &mut series)?;
    if series.acquisition.axis(X).unit.is_none() {
        series.set_pixel_size(pixel_size.unwrap_or(0.0), "um");
    }
    series.acquisition.metadata.push(own_metadata::of_each_page(context));
    context.choose_series(vec![series])
}
