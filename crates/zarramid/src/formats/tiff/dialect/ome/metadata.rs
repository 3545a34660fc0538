//! An OME image's name, coordinates and channels.

use roxmltree::Node;

use super::xml::{OmeImage, children, key, number};
use crate::formats::tiff::series::TiffSeries;
use crate::zarr::AxisName::{C, T, X, Y, Z};
use crate::zarr::{Channel, Color, units};

/// The default channel colour of early schemas. Read literally, it is a transparent dark red.
const OLD_DEFAULT_COLOR: i64 = i32::MIN as i64;

pub(super) fn apply(image: &OmeImage, series: &mut TiffSeries) {
    let pixels = image.pixels;
    series.description.name = image.name.map(String::from);
    series.set_channels(children(pixels, "Channel").map(channel).collect());
    if let Some((step, unit)) = quantity(pixels, "TimeIncrement") {
        series.set_scale(T, step, unit.unwrap_or("s"));
    }
    let is_first =
        |plane: &Node| [T, C, Z].iter().all(|&axis| number(*plane, &key("The", axis)).unwrap_or(0) == 0);
    let first_plane = children(pixels, "Plane").find(is_first);
    for name in [Z, Y, X] {
        if let Some((size, unit)) = quantity(pixels, &key("PhysicalSize", name)) {
            series.set_scale(name, size, unit.unwrap_or("µm"));
        }
        // A position without a unit is in the stage's own steps, which say nothing about pixels.
        if let Some((position, Some(unit))) =
            first_plane.and_then(|plane| quantity(plane, &key("Position", name)))
            && let Some(axis) = series.axis(name)
            && let Some(position) = axis.unit.as_deref().and_then(|target| convert(position, unit, target))
        {
            axis.translation = position;
        }
    }
}

fn quantity<'a>(node: Node<'a, 'a>, attribute: &str) -> Option<(f64, Option<&'a str>)> {
    Some((number(node, attribute)?, node.attribute(format!("{attribute}Unit").as_str())))
}

fn convert(value: f64, from: &str, to: &str) -> Option<f64> {
    let (from, to) = (units::parse(from)?, units::parse(to)?);
    let converted = match from == to {
        true => value,
        // Powers of ten aren't exact in binary. Rounding to 15 digits keeps 1.5 mm at 1500 µm.
        false => format!("{:.14e}", value * from.size / to.size).parse().ok()?,
    };
    (from.quantity == to.quantity && converted.is_finite()).then_some(converted)
}

fn channel(element: Node) -> Channel {
    let name =
        ["Name", "Fluor"].iter().find_map(|&key| element.attribute(key).filter(|name| !name.is_empty()));
    // RGBA as a 32-bit integer, which should be signed but isn't always.
    let color = number::<i64>(element, "Color").filter(|&rgba| rgba != OLD_DEFAULT_COLOR).map(|rgba| {
        let [red, green, blue, _] = (rgba as u32).to_be_bytes();
        Color([red, green, blue])
    });
    // A black channel would be invisible, so that can only mean "not set".
    Channel {
        name: name.map(String::from),
        color: color.filter(|color| color.0 != [0; 3]),
        ..Channel::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_keep_round_numbers_round() {
        assert_eq!(convert(1.5, "mm", "micrometer"), Some(1500.0));
        assert_eq!(convert(-250.0, "nm", "micrometer"), Some(-0.25));
        assert_eq!(convert(1.0, "reference frame", "micrometer"), None);
        assert_eq!(convert(1.0, "s", "micrometer"), None);
    }
}
