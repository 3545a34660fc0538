//! What is stored of one image besides its pixels.

use quick_xml::escape::{escape, unescape};
use serde::{Deserialize, Serialize};

use crate::base::{DType, Dims, Error, ErrorKind, Result, refuse, volume};
use crate::formats::colors::rgb_channels;
use crate::formats::dimensions::MAX_PLANES;
use crate::kernels::{Codec, Compressor};
use crate::zarr::ome_xml::{self, XmlImage};
use crate::zarr::{AxisName, Channel, Description};

/// The default side of a tile, and what TIFF needs it to be a multiple of.
const TILE_SIDE: usize = 512;
const TILE_UNIT: usize = 16;
/// Java's readers hold a tile in one array.
const MAX_TILE_SIDE: usize = 8192;

/// The annotation around the exact descriptions, as JSON. OME-XML has no place for windows, attributes or
/// axes of length 1, and rounds the coordinates.
const ANNOTATION: [&str; 2] = [
    "  <StructuredAnnotations>\n    <CommentAnnotation ID=\"Annotation:0\" Namespace=\"zarramid/images/1\"><Value>",
    "</Value></CommentAnnotation>\n  </StructuredAnnotations>\n",
];

/// An image whose axes are in the order tczyx.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ExportedImage {
    pub description: Description,
    pub shape: Dims,
    pub dtype: DType,
}

impl ExportedImage {
    /// Fails if the image can't be stored. `origin` names it.
    pub fn new(origin: &str, description: Description, shape: Dims, dtype: DType) -> Result<Self> {
        if !description.axis_names().ends_with(&[AxisName::Y, AxisName::X]) {
            refuse!(
                origin,
                "an OME-TIFF needs the axes y and x. Rename the image's axes with the option axes"
            );
        }
        if shape.iter().any(|&len| len == 0 || len > i32::MAX as usize) {
            refuse!(origin, "an OME-TIFF can't hold an image of shape {shape:?}. Write OME-Zarr instead");
        }
        let image = Self { description, shape, dtype: dtype.numeric() };
        if document(std::slice::from_ref(&image)).is_none() {
            let problem = format!(
                "OME-TIFF has no pixel type {dtype}. Write OME-Zarr, or change the type with map_blocks"
            );
            return Err(Error::new(ErrorKind::Type, problem).at(origin));
        }
        Ok(image)
    }

    /// Returns 3 for a colour picture, whose channels are stored together, and 1 otherwise.
    pub fn samples(&self) -> usize {
        let is_same =
            |(own, usual): (&Channel, Channel)| (&own.name, own.color) == (&usual.name, usual.color);
        let channels = &self.description.channels;
        let is_rgb = self.dtype == DType::UInt8
            && channels.len() == 3
            && channels.iter().zip(rgb_channels(None)).all(is_same);
        if is_rgb { 3 } else { 1 }
    }

    pub fn plane_count(&self) -> usize {
        volume(&self.shape[..self.shape.len() - 2]) / self.samples()
    }

    /// Returns the shape of a tile on all axes. `asked` has the lengths that the user has given.
    pub fn tile_shape(&self, asked: &[Option<i64>]) -> Result<Dims> {
        let side = |((axis, &len), asked): ((AxisName, &usize), &Option<i64>)| match (axis, *asked) {
            (AxisName::Y | AxisName::X, None) => Ok(TILE_SIDE.min(len.next_multiple_of(TILE_UNIT))),
            (AxisName::Y | AxisName::X, Some(side))
                if (1..=MAX_TILE_SIDE as i64).contains(&side)
                    && (side as usize).is_multiple_of(TILE_UNIT) =>
            {
                Ok(side as usize)
            }
            (AxisName::C, None | Some(1)) => Ok(self.samples()),
            (AxisName::T | AxisName::Z, None | Some(1)) => Ok(1),
            (_, Some(side)) => refuse!(
                "the tiles of an OME-TIFF can't be {side} long in {axis}. Give chunks only for y and x, as multiples \
                 of {TILE_UNIT} up to {MAX_TILE_SIDE}"
            ),
        };
        self.description.axis_names().into_iter().zip(&self.shape).zip(asked).map(side).collect()
    }

    /// Returns the codec to use, if the user has `asked` for one that TIFF has.
    pub fn codec(asked: Option<Codec>) -> Result<Codec> {
        match asked {
            Some(codec) if codec.is_blosc() => {
                refuse!("an OME-TIFF can't be compressed with {codec}. Use zlib, zstd or none")
            }
            // Both are Deflate, under another header.
            Some(codec) if codec.compressor == Compressor::Gzip => {
                Ok(Codec { compressor: Compressor::Zlib, ..codec })
            }
            _ => Ok(asked.unwrap_or(Codec::ZLIB)),
        }
    }
}

/// Returns the OME-XML of a file with `images`, or `None` if OME has no name for one of their types.
pub(super) fn document(images: &[ExportedImage]) -> Option<String> {
    // JSON escapes the control characters, but not these two, which XML forbids as well.
    let json =
        serde_json::to_string(images).ok()?.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff");
    let mut first = 0;
    let entries = images.iter().map(|image| {
        let location = format!("<TiffData IFD=\"{first}\" PlaneCount=\"{}\"/>", image.plane_count());
        first += image.plane_count();
        XmlImage {
            description: &image.description,
            shape: &image.shape,
            dtype: image.dtype,
            samples: image.samples(),
            location,
        }
    });
    ome_xml::document(entries, &ANNOTATION.join(&escape(json)))
}

/// Returns the description of each image, if zarramid wrote `xml` and nobody has changed it since.
pub(crate) fn exported_descriptions(xml: &str) -> Vec<Description> {
    let images = || {
        let json = xml.split_once(ANNOTATION[0])?.1.split_once(ANNOTATION[1])?.0;
        let images: Vec<ExportedImage> = serde_json::from_str(&unescape(json).ok()?).ok()?;
        let is_valid = |ExportedImage { description, shape, .. }: &ExportedImage| {
            let names = description.axis_names();
            names.len() == shape.len()
                && names.is_sorted_by(|a, b| a < b)
                && names.ends_with(&[AxisName::Y, AxisName::X])
                && [0, description.channel_count(shape)].contains(&description.channels.len())
                && volume(&shape[..shape.len() - 2]) <= MAX_PLANES
                && description.channel_count(shape) < xml.len()
        };
        (images.iter().all(is_valid) && document(&images)?.trim() == xml.trim()).then_some(images)
    };
    images().into_iter().flatten().map(|image| image.description).collect()
}
