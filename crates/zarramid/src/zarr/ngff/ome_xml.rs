//! The `OME` folder of an image or of a group of series: its OME-XML, and the metadata of the source file.
//!
//! Some viewers need the XML to find the series of a group.

use std::fmt::Write;

use quick_xml::escape::escape;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::axis::AxisName;
use super::channel::{Channel, Color};
use super::description::Description;
use super::units;
use crate::base::{DType, Result};
use crate::storage::Location;

const HEAD: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" Creator="zarramid">
"#;

/// The paths of the XML, and of the folder with the source's own metadata.
pub(crate) const OME_XML: &str = "OME/METADATA.ome.xml";
pub(crate) const ORIGINAL_METADATA: &str = "OME/original";

/// What a write puts in an image's `OME` folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct OmeFolder {
    /// The paths within the image whose earlier contents no longer apply.
    pub outdated: Vec<String>,
    pub files: Vec<(String, ByteBuf)>,
}

impl OmeFolder {
    /// Writes the files into `image`, over any copies of earlier ones.
    pub fn stage(&self, image: &Location, workspace: &Location) -> Result<()> {
        image.each(&self.outdated, |path| image.join(path).remove())?;
        image.each(&self.files, |(path, bytes)| image.join(path).write(bytes, workspace)).map(drop)
    }
}

/// Returns whether [`generate`] wrote `xml`. Another writer's may be the only record of an acquisition.
pub(crate) fn is_generated(xml: &[u8]) -> bool {
    xml.starts_with(HEAD.as_bytes())
}

/// An image that OME-XML describes.
pub(crate) struct XmlImage<'a> {
    pub description: &'a Description,
    pub shape: &'a [usize],
    pub dtype: DType,
    /// How many channels are stored together in each pixel: 1, or 3 for RGB.
    pub samples: usize,
    /// The element that says where the pixels are.
    pub location: String,
}

/// Returns the OME-XML for images of these shapes and types, or `None` if OME has no name for one of the types.
pub(crate) fn generate<'a>(
    images: impl IntoIterator<Item = (&'a Description, &'a [usize], DType)>,
) -> Option<Vec<u8>> {
    let image = |(description, shape, dtype)| XmlImage {
        description,
        shape,
        dtype,
        samples: 1,
        location: "<MetadataOnly/>".into(),
    };
    document(images.into_iter().map(image), "").map(String::into_bytes)
}

/// Like [`generate`], with the elements `annotations` after the images.
pub(crate) fn document<'a>(images: impl Iterator<Item = XmlImage<'a>>, annotations: &str) -> Option<String> {
    let mut xml = String::from(HEAD);
    for (number, XmlImage { description, shape, dtype, samples, location }) in images.enumerate() {
        let kind = match dtype {
            DType::Float16 | DType::Int64 | DType::UInt64 => return None,
            DType::Bool => "bit",
            DType::Float32 => "float",
            DType::Float64 => "double",
            integer => integer.name(),
        };
        let name = text(description.name.as_deref().unwrap_or_default());
        _ = writeln!(xml, "  <Image ID=\"Image:{number}\" Name=\"{name}\">");
        _ = write!(xml, "    <Pixels ID=\"Pixels:{number}\" DimensionOrder=\"XYZCT\" Type=\"{kind}\"");
        let mut position = String::new();
        for name in AxisName::ALL {
            let (letter, at) = (name.letter().to_ascii_uppercase(), description.position(name));
            _ = write!(xml, " Size{letter}=\"{}\"", at.map_or(1, |at| shape[at]));
            let Some(axis) = at.map(|at| &description.axes[at]) else { continue };
            let convert = |value, unit| {
                units::convert(value, axis.unit.as_ref()?, unit)
                    .map(|it| it as f32)
                    .filter(|it| it.is_normal())
            };
            if let Some(size) = convert(axis.scale.abs(), "um").filter(|_| name.is_space()) {
                _ = write!(xml, " PhysicalSize{letter}=\"{size}\"");
                if let Some(start) = convert(axis.translation, "um") {
                    _ = write!(position, " Position{letter}=\"{start}\" Position{letter}Unit=\"µm\"");
                }
            } else if let Some(step) = convert(axis.scale, "s").filter(|_| name == AxisName::T) {
                _ = write!(xml, " TimeIncrement=\"{step}\"");
            }
        }
        xml += if samples > 1 { " Interleaved=\"true\">\n" } else { ">\n" };
        let (count, unnamed) = (description.channel_count(shape), Channel::default());
        if samples > 1 {
            _ = writeln!(xml, "      <Channel ID=\"Channel:{number}:0\" SamplesPerPixel=\"{samples}\"/>");
        }
        for index in (0..count).filter(|_| samples == 1) {
            let channel = description.channels.get(index).unwrap_or(&unnamed);
            let Color([red, green, blue]) = channel.color.unwrap_or(Color::default_for(index, count));
            let (name, color) = (text(&channel.label(index)), i32::from_be_bytes([red, green, blue, 255]));
            _ = writeln!(
                xml,
                "      <Channel ID=\"Channel:{number}:{index}\" Name=\"{name}\" Color=\"{color}\" \
                 SamplesPerPixel=\"1\"/>"
            );
        }
        _ = writeln!(xml, "      {location}");
        if !position.is_empty() {
            _ = writeln!(xml, "      <Plane TheZ=\"0\" TheT=\"0\" TheC=\"0\"{position}/>");
        }
        xml += "    </Pixels>\n  </Image>\n";
    }
    Some(xml + annotations + "</OME>\n")
}

fn text(text: &str) -> String {
    escape(text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")).into_owned()
}
