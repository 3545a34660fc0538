//! Names, coordinates and channels from the XML of a CZI.

use std::collections::HashMap;

use roxmltree::Node;

use super::scenes::{CziImage, CziPlacement};
use crate::base::DType;
use crate::formats::acquisition::Acquisition;
use crate::formats::colors::{WHITE, full_range, hidden, picture_channels, prefixed, visible_color};
use crate::formats::xml::{self, all_at, child, number, text, text_number};
use crate::zarr::AxisName::{T, X, Y, Z};
use crate::zarr::{Channel, Color, Well, units};

pub(super) struct CziMetadata<'a> {
    /// The `Metadata` element.
    root: Node<'a, 'a>,
    scenes: HashMap<i32, Node<'a, 'a>>,
    /// The settings of each channel at acquisition, and for display.
    channels: Vec<Node<'a, 'a>>,
    displays: Vec<Node<'a, 'a>>,
}

impl<'a> CziMetadata<'a> {
    pub fn new(document: Node<'a, 'a>) -> Self {
        let root = child(document, "Metadata").unwrap_or(document);
        let scenes = all_at(root, "Information/Image/Dimensions/S/Scenes/Scene").zip(0..);
        Self {
            root,
            scenes: scenes.map(|(scene, at)| (number(scene, "Index").unwrap_or(at), scene)).collect(),
            channels: all_at(root, "Information/Image/Dimensions/Channels/Channel").collect(),
            displays: all_at(root, "DisplaySetting/Channels/Channel").collect(),
        }
    }

    /// Returns the name of `image`. Unnamed scenes are numbered if there are `several`.
    pub fn name(&self, image: &CziImage, several: bool) -> Option<String> {
        let given =
            self.scene(image).and_then(|scene| scene.attribute("Name")).filter(|name| !name.is_empty());
        let scene =
            given.map(String::from).or(image.scene.filter(|_| several).map(|it| format!("scene {it}")));
        let parts = Vec::from_iter(scene.iter().chain(&image.qualifiers).map(String::as_str));
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Returns the well of the sample carrier that `image` lies in, if it is its scene's only image.
    pub fn well(&self, image: &CziImage) -> Option<Well> {
        let shape = child(self.scene(image).filter(|_| image.qualifiers.is_empty())?, "Shape")?;
        // Slides and dishes have shapes too, but with other names.
        let named: Well = shape.attribute("Name")?.parse().ok()?;
        let indices = text_number(shape, "RowIndex").zip(text_number(shape, "ColumnIndex"));
        named.position().filter(|&place| indices.is_none_or(|own| own == place)).map(|_| named)
    }

    fn scene(&self, image: &CziImage) -> Option<Node<'a, 'a>> {
        self.scenes.get(&image.scene.unwrap_or(0)).copied()
    }

    /// Sets the pixel size and the planned time step.
    pub fn calibrate(&self, image: &CziImage, acquisition: &mut Acquisition) {
        for distance in all_at(self.root, "Scaling/Items/Distance") {
            let meters = text_number(distance, "Value").unwrap_or(0.0);
            match distance.attribute("Id") {
                Some("X") => acquisition.set_micrometers(X, meters / image.zoom, "m"),
                Some("Y") => acquisition.set_micrometers(Y, meters / image.zoom, "m"),
                Some("Z") => acquisition.set_micrometers(Z, meters, "m"),
                _ => {}
            }
        }
        let step = text_number(self.root, "Information/Image/Dimensions/T/Positions/Interval/Increment");
        acquisition.set_scale(T, step.unwrap_or(0.0), "s");
    }

    /// Sets the translation from the stage position of the first subblock, whose own XML is `tile_xml`.
    pub fn position(
        &self,
        image: &CziImage,
        placement: &CziPlacement,
        tile_xml: &str,
        acquisition: &mut Acquisition,
    ) {
        let document = xml::parse(tile_xml).ok();
        let tags = document.as_ref().and_then(|document| child(document.root_element(), "Tags"));
        let tag = |name| text_number::<f64>(tags?, name);
        let listed = self.scene(image).and_then(|scene| child(scene, "Positions/Position"));
        let center = self.scene(image).and_then(|scene| text(scene, "CenterPosition")?.split_once(','));
        let sources = [
            (X, tag("StageXPosition"), tag("RoiCenterOffsetX"), "X", center.map(|(x, _)| x)),
            (Y, tag("StageYPosition"), tag("RoiCenterOffsetY"), "Y", center.map(|(_, y)| y)),
            (Z, tag("FocusPosition"), None, "Z", None),
        ];
        for (name, stage, offset, key, center) in sources {
            let (axis, first) = (name as usize, &placement.places[0]);
            let of_tile = stage.map(|stage| (stage + offset.unwrap_or(0.0), first.start[axis] as f64));
            // A scene's position is that of its middle tile.
            let middle =
                || placement.places.iter().map(|place| place.start[axis]).max().unwrap_or(0) as f64 / 2.0;
            let of_scene = || {
                let position =
                    listed.and_then(|listed| number(listed, key)).or_else(|| center?.trim().parse().ok())?;
                Some((position, if name == Z { 0.0 } else { middle() }))
            };
            if let Some((position, pixels)) = of_tile.or_else(of_scene) {
                acquisition.set_position(
                    name,
                    units::rounded(position - pixels * acquisition.axis(name).scale),
                    "um",
                );
            }
        }
    }

    /// Returns the channels for the file's channel `numbers`, each of which has `samples` samples.
    pub fn channels(&self, numbers: &[i64], dtype: DType, samples: usize) -> Vec<Channel> {
        let image_bits = text_number(self.root, "Information/Image/ComponentBitCount");
        let of_number = |&number: &i64| {
            let [own, display] =
                [&self.channels, &self.displays].map(|all| all.get(number as usize).copied());
            let channel = channel(own, display, dtype);
            if samples == 1 {
                return vec![channel];
            }
            let bits = own.and_then(|own| text_number(own, "ComponentBitCount")).or(image_bits);
            let window = full_range(dtype, bits.unwrap_or(0));
            let colors = picture_channels(window, samples);
            let prefix = channel.label(number as usize);
            colors.map(|color| if numbers.len() > 1 { prefixed(color, &prefix) } else { color }).collect()
        };
        numbers.iter().flat_map(of_number).collect()
    }
}

fn channel<'a>(own: Option<Node<'a, 'a>>, display: Option<Node<'a, 'a>>, dtype: DType) -> Channel {
    let shown = |name| text(display?, name);
    let names = [own, display].into_iter().flatten().filter_map(|node| node.attribute("Name"));
    let color = match shown("ColorMode") {
        Some("None") => Some(WHITE),
        _ => shown("Color").or_else(|| text(own?, "Color")).and_then(parse_color),
    };
    // The limits are fractions of the type's range, and ZEN leaves out those that are at its ends.
    let [low, high] = ["Low", "High"].map(|name| text_number::<f64>(display?, name));
    let limits = (low.is_some() || high.is_some()).then_some((low.unwrap_or(0.0), high.unwrap_or(1.0)));
    let window = limits
        .zip(full_range(dtype, 0))
        .map(|((low, high), (_, top))| ((low * top).round(), (high * top).round()));
    let channel = Channel {
        name: names.chain(shown("DyeName")).find(|name| !name.is_empty()).map(String::from),
        color,
        window,
        ..Channel::default()
    };
    if shown("IsSelected") == Some("false") { hidden(channel) } else { channel }
}

/// Parses `#AARRGGBB` or `#RRGGBB`.
fn parse_color(text: &str) -> Option<Color> {
    let [_, red, green, blue] = u32::from_str_radix(text.strip_prefix('#')?, 16).ok()?.to_be_bytes();
    visible_color([red, green, blue])
}
