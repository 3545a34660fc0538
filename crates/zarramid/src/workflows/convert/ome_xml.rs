//! Minimal OME-XML for stored images. Some viewers need it to find the series of a group.

use std::fmt::Write;

use quick_xml::escape::escape;

use crate::base::{DType, Result};
use crate::formats::open_stored_image;
use crate::storage::Location;
use crate::zarr::{AxisName, Color, units};

const HEAD: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" Creator="zarramid">
"#;

pub(super) const OME_XML: &str = "METADATA.ome.xml";

/// Returns whether [`generate`] wrote `xml`.
pub(super) fn is_generated(xml: &[u8]) -> bool {
    xml.starts_with(HEAD.as_bytes())
}

/// Returns the OME-XML for `images`, or `None` if OME has no name for one of their pixel types.
pub(super) fn generate(images: impl Iterator<Item = Location>) -> Result<Option<Vec<u8>>> {
    let mut xml = String::from(HEAD);
    let text = |text: &str| {
        escape(text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " "))
            .into_owned()
    };
    for (number, location) in images.enumerate() {
        let image = open_stored_image(&location)?;
        let (description, array) = (&image.description, image.first());
        let kind = match array.dtype {
            DType::Float16 | DType::Int64 | DType::UInt64 => return Ok(None),
            DType::Bool => "bit",
            DType::Float32 => "float",
            DType::Float64 => "double",
            integer => integer.name(),
        };
        let name = text(description.name.as_deref().unwrap_or_default());
        _ = writeln!(xml, "  <Image ID=\"Image:{number}\" Name=\"{name}\">");
        _ = write!(xml, "    <Pixels ID=\"Pixels:{number}\" DimensionOrder=\"XYZCT\" Type=\"{kind}\"");
        for name in AxisName::ALL {
            let (letter, at) = (name.letter().to_ascii_uppercase(), description.position(name));
            _ = write!(xml, " Size{letter}=\"{}\"", at.map_or(1, |at| array.shape[at]));
            let axis = at.map(|at| &description.axes[at]).filter(|_| name.is_space());
            if let Some((axis, unit)) = axis.and_then(|axis| Some((axis, units::parse(axis.unit.as_ref()?)?)))
            {
                _ = write!(xml, " PhysicalSize{letter}=\"{}\"", (axis.scale.abs() * unit.size * 1e6) as f32);
            }
        }
        xml += ">\n";
        for (index, channel) in description.channels.iter().enumerate() {
            let Color([red, green, blue]) = channel.color.unwrap_or(Color([255; 3]));
            let (name, color) = (text(&channel.label(index)), i32::from_be_bytes([red, green, blue, 255]));
            _ = writeln!(
                xml,
                "      <Channel ID=\"Channel:{number}:{index}\" Name=\"{name}\" Color=\"{color}\" \
                 SamplesPerPixel=\"1\"/>"
            );
        }
        xml += "      <MetadataOnly/>\n    </Pixels>\n  </Image>\n";
    }
    Ok(Some((xml + "</OME>\n").into_bytes()))
}
