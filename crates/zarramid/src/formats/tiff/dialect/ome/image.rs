//! An image in OME-XML.

use roxmltree::Node;

use crate::formats::choice::SeriesSummary;
use crate::formats::dimensions::Dimensions;
use crate::formats::xml::{child, number};
use crate::zarr::AxisName::{self, C, T, X, Y, Z};

/// The names that converters give to a slide's associated images.
const ASSOCIATED_IMAGES: [&str; 5] =
    ["label image", "macro image", "overview image", "thumbnail image", "thumbnail"];

/// Returns the name of an axis's attribute, such as `SizeZ`.
pub(super) fn key(prefix: &str, axis: AxisName) -> String {
    format!("{prefix}{}", axis.letter().to_ascii_uppercase())
}

/// An `Image` element.
#[derive(Clone, Copy)]
pub(super) struct OmeImage<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) pixels: Node<'a, 'a>,
}

impl<'a> OmeImage<'a> {
    pub(super) fn new(element: Node<'a, 'a>) -> Option<Self> {
        Some(Self {
            name: element.attribute("Name").filter(|name| !name.is_empty()),
            pixels: child(element, "Pixels")?,
        })
    }

    pub(super) fn is_associated(&self) -> bool {
        self.name.is_some_and(|name| ASSOCIATED_IMAGES.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// Returns the length of an axis, or 0 if it isn't given. Each sample counts as a channel.
    pub(super) fn size(&self, axis: AxisName) -> usize {
        number(self.pixels, &key("Size", axis)).unwrap_or(0)
    }

    /// Returns the axes along which pages are stacked, slowest first.
    pub(super) fn stack_order(&self) -> Option<[AxisName; 3]> {
        let letters = self.pixels.attribute("DimensionOrder")?.strip_prefix("XY")?;
        let mut order: [_; 3] = AxisName::parse_all(letters).ok()?.try_into().ok()?;
        order.reverse();
        [T, C, Z].iter().all(|axis| order.contains(axis)).then_some(order)
    }

    /// Summarises the `part` of the image, whose axes `unfold` splits into its dimensions.
    pub(super) fn summary(
        &self,
        unfold: impl Fn(&[(AxisName, usize)]) -> Dimensions,
        part: usize,
    ) -> SeriesSummary {
        let dimensions =
            unfold(&self.stack_order().unwrap_or([T, C, Z]).map(|axis| (axis, self.size(axis).max(1))));
        let stack = dimensions.axes().into_iter().filter(|&(_, len)| len > 1);
        SeriesSummary {
            name: dimensions.series_name(self.name, part),
            axes: stack.chain([Y, X].map(|axis| (axis, self.size(axis)))).collect(),
            dtype: self.type_name().into(),
        }
    }

    /// Returns NumPy's name for the pixel type.
    pub(super) fn type_name(&self) -> &'a str {
        match self.pixels.attribute("Type").or(self.pixels.attribute("PixelType")).unwrap_or_default() {
            "bit" => "bool",
            "float" => "float32",
            "double" => "float64",
            other => other,
        }
    }
}
