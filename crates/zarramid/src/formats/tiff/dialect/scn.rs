//! Leica SCN: XML lists the scanned regions of a slide, and the page of each level, channel and focal plane.

use std::collections::BTreeMap;

use roxmltree::Node;

use super::context::{DialectError, DialectInput, mismatch, one_page_each, parse_xml};
use crate::base::volume;
use crate::formats::colors::visible_color;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::Blanks;
use crate::formats::xml::{all_at, child, children, number};
use crate::zarr::AxisName::{C, X, Y, Z};
use crate::zarr::{Channel, Color};

pub(super) fn recognizes(context: &DialectInput) -> bool {
    context.description.trim_end().ends_with("</scn>")
}

pub(super) fn select(context: &DialectInput) -> Result<Vec<TiffSeries>, DialectError> {
    let document = parse_xml(&context.description)?;
    let Some(slide) = child(document.root_element(), "collection") else {
        mismatch!("it describes no slide")
    };
    let is_overview = |image: &Node| {
        child(*image, "view").is_some_and(|view| {
            ["sizeX", "sizeY"].iter().all(|&key| view.attribute(key) == slide.attribute(key))
        })
    };
    let mut images = Vec::from_iter(children(slide, "image"));
    if !images.iter().all(is_overview) {
        images.retain(|image| !is_overview(image));
    }
    context.choose_series(images.into_iter().map(|image| region(context, image)).collect::<Result<_, _>>()?)
}

fn region<'a>(context: &DialectInput, image: Node<'a, 'a>) -> Result<TiffSeries, DialectError> {
    let index = |node, key| number::<usize>(node, key).unwrap_or(0);
    let mut planes = BTreeMap::new();
    for plane in all_at(image, "pixels/dimension").filter(|&plane| index(plane, "r") == 0) {
        let Some(&page) = context.pages.get(index(plane, "ifd")) else {
            mismatch!("it refers to pages that don't exist")
        };
        if (page.frame.height, page.frame.width) != (index(plane, "sizeY"), index(plane, "sizeX")) {
            mismatch!("it gives another size than that of a page of {}", page.frame);
        }
        planes.insert([index(plane, "c"), index(plane, "z")], page);
    }
    let pages = Vec::from_iter(planes.values().copied());
    let Some(&model) = pages.first() else { mismatch!("it lists no page for one of its images") };
    let [channels, depth] =
        [0, 1].map(|at| planes.keys().map(|key| key[at].saturating_add(1)).max().unwrap_or(1));
    let mut series = TiffSeries::new(
        model,
        &[(C, channels), (Z, depth)],
        one_page_each(&pages, volume(&[channels, depth]))?,
    );
    series.blanks = Blanks::Tiles;
    let channel = |node: Node| Channel {
        name: node.attribute("name").map(String::from),
        color: node.attribute("rgb").and_then(|rgb| visible_color(rgb.parse::<Color>().ok()?.0)),
        ..Channel::default()
    };
    series.set_channels(all_at(image, "scanSettings/channelSettings/channel").map(channel).collect());

    let acquisition = &mut series.acquisition;
    acquisition.name = image.attribute("name").map(String::from);
    let length = |key| child(image, "view").and_then(|view| number::<f64>(view, key)).unwrap_or(0.0);
    for (name, size, offset, len) in
        [(X, "sizeX", "offsetX", model.frame.width), (Y, "sizeY", "offsetY", model.frame.height)]
    {
        acquisition.set_micrometers(name, length(size) / len as f64, "nm");
        acquisition.set_position(name, length(offset), "nm");
    }
    acquisition.set_micrometers(Z, length("spacingZ"), "nm");
    Ok(series)
}
