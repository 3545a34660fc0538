//! How the pixels of an image and of its labels lie on each other, if they differ in size or place.

use crate::base::{Indices, Slice};
use crate::formats::AxisPart;
use crate::zarr::Axis;

/// Where an image's pixels lie on an axis of its labels: the centre of pixel `i` at `(i + 0.5) * zoom + shift`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LabelGrid {
    pub zoom: f64,
    pub shift: f64,
}

impl LabelGrid {
    pub const SAME: Self = Self { zoom: 1.0, shift: 0.0 };

    /// Takes each axis with its length. The coordinates of labels from another file say nothing about the image.
    pub fn between((image, length): (&Axis, usize), (labels, own): (&Axis, usize), is_stored: bool) -> Self {
        let zoom = image.scale / labels.scale;
        match own == length {
            // Many tools leave out the coordinates of labels that match their image pixel for pixel.
            true => Self::SAME,
            false if is_stored && zoom.is_normal() && zoom > 0.0 => Self::from_coordinates(image, labels),
            false if own < length => Self { zoom: 1.0 / (length as f64 / own as f64).round(), shift: 0.0 },
            false => Self { zoom: (own as f64 / length as f64).round(), shift: 0.0 },
        }
    }

    pub fn from_coordinates(image: &Axis, labels: &Axis) -> Self {
        let zoom = image.scale / labels.scale;
        Self { zoom, shift: (image.translation - labels.translation) / labels.scale + 0.5 - 0.5 * zoom }
    }

    /// Returns where the image's position `edge` lies on the labels.
    pub fn position(self, edge: f64) -> f64 {
        edge * self.zoom + self.shift
    }

    /// Returns the pixel of labels `length` long that lies under the centre of the image's pixel `index`.
    pub fn under(self, index: usize, length: usize) -> Option<usize> {
        Some(self.position(index as f64 + 0.5))
            .filter(|at| (0.0..length as f64).contains(at))
            .map(|at| at as usize)
    }

    /// Returns what to take of labels that are `length` long, if that can be said.
    pub fn part(self, part: &AxisPart, length: usize) -> Option<AxisPart> {
        match part {
            AxisPart::Projected(_) => (length == 1).then_some(AxisPart::Fixed(0)),
            _ if self == Self::SAME => Some(part.clone()),
            AxisPart::Fixed(index) => Some(AxisPart::Fixed(self.under(*index, length)?)),
            AxisPart::Kept(Indices::Even(slice)) => {
                let start = (self.position(slice.start as f64) + 1e-6) as usize;
                let end = ((self.position(slice.index(slice.count - 1) as f64 + 1.0) - 1e-6).ceil() as usize)
                    .min(length);
                let step =
                    if slice.step > 1 { ((slice.step as f64 * self.zoom + 1e-6) as usize).max(1) } else { 1 };
                (start < end).then(|| {
                    AxisPart::Kept(Indices::Even(Slice { start, step, count: (end - start).div_ceil(step) }))
                })
            }
            AxisPart::Kept(indices) => {
                let list = indices.iter().map(|index| self.under(index, length)).collect::<Option<_>>()?;
                Some(AxisPart::Kept(Indices::of_list(list)))
            }
        }
    }
}
