//! Modulo annotations, by which OME-XML folds a dimension such as a lifetime or an angle into z, c or t.

use std::collections::HashMap;

use roxmltree::Node;

use super::image::{OmeImage, key};
use crate::formats::dimensions::{Dimension, Dimensions};
use crate::formats::tiff::dialect::context::{DialectError, MAX_SERIES, mismatch};
use crate::formats::xml::{all_at, children, descendants, number};
use crate::zarr::AxisName::{self, C, T, Z};
use crate::zarr::{Channel, units};

/// The `Modulo` elements of a document, by the id of their annotation.
pub(super) fn annotations<'a>(root: Node<'a, 'a>) -> HashMap<&'a str, Node<'a, 'a>> {
    let modulo =
        |annotation: Node<'a, 'a>| annotation.attribute("ID").zip(descendants(annotation, "Modulo").next());
    all_at(root, "StructuredAnnotations/XMLAnnotation").filter_map(modulo).collect()
}

/// A dimension that runs faster than the axis that it is folded into.
struct Fold {
    kind: String,
    values: Vec<String>,
}

/// The folded dimensions of an image, for t, c and z.
pub(super) struct Folds([Option<Fold>; 3]);

impl Folds {
    pub fn of<'a>(
        image: &OmeImage<'a>,
        annotations: &HashMap<&str, Node<'a, 'a>>,
    ) -> Result<Self, DialectError> {
        let owners = image.pixels.ancestors().take(2);
        let mut own = owners
            .flat_map(|owner| children(owner, "AnnotationRef"))
            .filter_map(|it| annotations.get(it.attribute("ID")?));
        let (modulo, mut folds) = (own.next(), [None, None, None]);
        for (axis, fold) in [T, C, Z].into_iter().zip(&mut folds) {
            let name = key("ModuloAlong", axis);
            let Some(along) = modulo.and_then(|it| it.children().find(|node| node.tag_name().name() == name))
            else {
                continue;
            };
            let mut values = Vec::from_iter(
                children(along, "Label").map(|label| label.text().unwrap_or_default().to_owned()),
            );
            if values.is_empty() {
                let [start, end] = ["Start", "End"].map(|key| number::<f64>(along, key).unwrap_or(0.0));
                let step = number::<f64>(along, "Step").unwrap_or(1.0);
                let count = (((end - start) / step + 1e-6) as usize).saturating_add(1).min(MAX_SERIES + 1);
                values.extend((0..count).map(|at| units::rounded(start + at as f64 * step).to_string()));
            }
            if !image.size(axis).is_multiple_of(values.len()) {
                mismatch!(
                    "it folds {} steps into an axis {axis} of length {}",
                    values.len(),
                    image.size(axis)
                );
            }
            let unit = along.attribute("Unit").unwrap_or_default();
            values.iter_mut().for_each(|value| *value = format!("{value} {unit}").trim().to_owned());
            let kind = along
                .attribute("Type")
                .filter(|&kind| kind != "other")
                .or(along.attribute("TypeDescription"));
            *fold = Some(Fold { kind: kind.unwrap_or("step").into(), values });
        }
        let folds = Self(folds);
        if folds.series_count() > MAX_SERIES {
            mismatch!("it describes over {MAX_SERIES} series");
        }
        Ok(folds)
    }

    pub fn series_count(&self) -> usize {
        self.0.iter().flatten().filter(|fold| fold.kind != "lambda").map(|fold| fold.values.len()).product()
    }

    /// Splits the axes of a `stack` of pages. A wavelength becomes channels, and any other fold makes series.
    pub fn dimensions(&self, stack: &[(AxisName, usize)]) -> Dimensions {
        let split = |&(axis, len): &(AxisName, usize)| match self.fold(axis, len) {
            Some(fold) if fold.kind == "lambda" => {
                vec![(axis.into(), len / fold.values.len()), (C.into(), fold.values.len())]
            }
            Some(Fold { kind, values }) => {
                vec![
                    (axis.into(), len / values.len()),
                    (Dimension::Series(kind.clone(), values.clone()), values.len()),
                ]
            }
            None => vec![(axis.into(), len)],
        };
        Dimensions(stack.iter().flat_map(split).collect())
    }

    fn fold(&self, axis: AxisName, len: usize) -> Option<&Fold> {
        self.0[axis as usize].as_ref().filter(|fold| len.is_multiple_of(fold.values.len()))
    }

    /// Returns the channels of a series, given those that the XML lists for the whole `stack`.
    pub fn channels(&self, stack: &[(AxisName, usize)], series: usize, listed: Vec<Channel>) -> Vec<Channel> {
        let dimensions = self.dimensions(stack);
        if dimensions.0.len() == stack.len() || dimensions.len_of(C) > MAX_SERIES {
            return listed;
        }
        let channel = |c: usize| {
            let stored = stored_index(stack, dimensions.plane(series, [(C, c)]));
            let mut channel = listed.get(stored[C as usize]).cloned().unwrap_or_default();
            for &(axis, len) in stack {
                if let Some(Fold { values, .. }) = self.fold(axis, len).filter(|fold| fold.kind == "lambda") {
                    let value = &values[stored[axis as usize] % values.len()];
                    channel.name = Some(channel.name.map_or(value.clone(), |name| format!("{name} {value}")));
                }
            }
            channel
        };
        (0..dimensions.len_of(C)).map(channel).collect()
    }
}

/// Returns the t, c and z that the XML has for a plane of `stack`.
pub(super) fn stored_index(stack: &[(AxisName, usize)], mut plane: usize) -> [usize; 3] {
    let mut index = [0; 3];
    for &(axis, len) in stack.iter().rev() {
        (index[axis as usize], plane) = (plane % len, plane / len);
    }
    index
}
