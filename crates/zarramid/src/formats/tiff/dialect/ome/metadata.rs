//! Makes a series of an OME image, with its name, coordinates and channels.

use std::collections::HashMap;

use roxmltree::Node;

use super::image::{OmeImage, key};
use super::modulo::{Folds, stored_index};
use super::planes::OmePlanes;
use crate::formats::colors::full_range;
use crate::formats::colors::visible_color;
use crate::formats::format::OpenRequest;
use crate::formats::tiff::dialect::resolution;
use crate::formats::tiff::series::{PAGE_AXES, TiffSeries};
use crate::formats::xml::{children, number};
use crate::zarr::AxisName::{C, T, X, Y, Z};
use crate::zarr::{Channel, units};

/// The default channel colour of early schemas. Read literally, it is a transparent dark red.
const OLD_DEFAULT_COLOR: i64 = i32::MIN as i64;

/// The `Plane` elements of an image, by their t, c and z.
pub(super) type PlaneElements<'a> = HashMap<[usize; 3], Node<'a, 'a>>;

pub(super) fn plane_elements<'a>(image: &OmeImage<'a>) -> PlaneElements<'a> {
    let keys = [T, C, Z].map(|axis| key("The", axis));
    let index = |plane| keys.each_ref().map(|key| number(plane, key).unwrap_or(0));
    children(image.pixels, "Plane").map(|plane| (index(plane), plane)).collect()
}

/// Returns the `part` of an image that its `folds` make. Without folds, part 0 is all of it.
pub(super) fn series(
    image: &OmeImage,
    planes: &OmePlanes,
    elements: &PlaneElements,
    folds: &Folds,
    part: usize,
    request: OpenRequest,
) -> TiffSeries {
    let (pixels, dimensions) = (image.pixels, folds.dimensions(&planes.stack));
    let mut series = TiffSeries {
        model_file: planes.model_file,
        members: planes.members.clone(),
        ..TiffSeries::part_of(planes.model, &dimensions, PAGE_AXES, &planes.planes, part)
    };
    series.note_missing_planes();
    series.set_channels(folds.channels(
        &planes.stack,
        part,
        children(pixels, "Channel").map(channel).collect(),
    ));
    let acquisition = &mut series.acquisition;
    if let Some((bits, dtype)) =
        number(pixels, "SignificantBits").zip(planes.model.frame.dtype()).filter(|_| planes.model.rgb)
    {
        acquisition.channels.iter_mut().for_each(|channel| channel.window = full_range(dtype, bits));
    }
    acquisition.name = dimensions.series_name(image.name, part);
    acquisition.notices.extend(planes.notices.iter().cloned());

    let element = |t| elements.get(&stored_index(&planes.stack, dimensions.plane(part, [(T, t)]))).copied();
    match quantity(pixels, "TimeIncrement").filter(|(step, _)| step.is_normal()) {
        Some((step, unit)) => acquisition.set_scale(T, step, unit.unwrap_or("s")),
        None => {
            let seconds = |t| {
                quantity(element(t)?, "DeltaT")
                    .and_then(|(time, unit)| units::convert(time, unit.unwrap_or("s"), "s"))
            };
            acquisition.set_times(&Vec::from_iter((0..dimensions.len_of(T)).map_while(seconds)));
        }
    }
    for name in [Z, Y, X] {
        if let Some((size, unit)) = quantity(pixels, &key("PhysicalSize", name))
            && !units::convert(size, unit.unwrap_or("µm"), "um")
                .is_some_and(resolution::is_converted_from_print)
        {
            acquisition.set_scale(name, size, unit.unwrap_or("µm"));
        }
        // A position without a unit is in the stage's own steps. Those who fuse tiles say that these are micrometres.
        if let Some((position, unit)) = element(0).and_then(|plane| quantity(plane, &key("Position", name)))
            && let Some(unit) = unit.or(request.wants_tiles.then_some("um"))
        {
            acquisition.set_position(name, position, unit);
        }
    }
    series
}

fn quantity<'a>(node: Node<'a, 'a>, attribute: &str) -> Option<(f64, Option<&'a str>)> {
    Some((number(node, attribute)?, node.attribute(format!("{attribute}Unit").as_str())))
}

fn channel(element: Node) -> Channel {
    let name =
        ["Name", "Fluor"].iter().find_map(|&key| element.attribute(key).filter(|name| !name.is_empty()));
    // RGBA as a 32-bit integer, which should be signed but isn't always.
    let color = number::<i64>(element, "Color").filter(|&rgba| rgba != OLD_DEFAULT_COLOR).and_then(|rgba| {
        let [red, green, blue, _] = (rgba as u32).to_be_bytes();
        visible_color([red, green, blue])
    });
    Channel { name: name.map(String::from), color, ..Channel::default() }
}
