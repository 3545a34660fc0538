//! The dimensions along which a file counts its planes. Those that are no image axis make series.

use crate::base::{Dims, volume};
use crate::zarr::AxisName;

/// The most planes in a file.
pub(super) const MAX_PLANES: usize = 1 << 24;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Dimension {
    Axis(AxisName),
    /// A dimension such as `position` or `angle`, with its values if they aren't just 0, 1 and so on.
    Series(String, Vec<String>),
}

impl Dimension {
    pub fn series(kind: &str) -> Self {
        Self::Series(kind.into(), Vec::new())
    }
}

impl From<AxisName> for Dimension {
    fn from(name: AxisName) -> Self {
        Self::Axis(name)
    }
}

/// Dimensions with their lengths, slowest first. Those of the same axis merge into one, in that order.
#[derive(Debug, Clone, Default)]
pub(super) struct Dimensions(pub Vec<(Dimension, usize)>);

impl Dimensions {
    /// Returns the number of planes in all series.
    pub fn volume(&self) -> usize {
        self.product(|_| true)
    }

    pub fn series_count(&self) -> usize {
        self.product(|dimension| matches!(dimension, Dimension::Series(..)))
    }

    pub fn len_of(&self, name: AxisName) -> usize {
        self.product(|dimension| *dimension == name.into())
    }

    fn product(&self, is_counted: impl Fn(&Dimension) -> bool) -> usize {
        volume(&Dims::from_iter(self.0.iter().filter(|(it, _)| is_counted(it)).map(|&(_, len)| len)))
    }

    /// Returns the axes of one series with their lengths, slowest first.
    pub fn axes(&self) -> Vec<(AxisName, usize)> {
        let mut axes = Vec::new();
        for (dimension, _) in &self.0 {
            if let &Dimension::Axis(name) = dimension
                && axes.iter().all(|&(other, _)| other != name)
            {
                axes.push((name, self.len_of(name)));
            }
        }
        axes
    }

    /// Returns the index on each dimension of the plane of `series` that is `at` the given axes.
    pub fn index(&self, mut series: usize, at: impl IntoIterator<Item = (AxisName, usize)>) -> Dims {
        let mut on_axes = [0; 5];
        at.into_iter().for_each(|(name, index)| on_axes[name as usize] = index);
        let mut index = Dims::from_elem(0, self.0.len());
        for ((dimension, len), index) in self.0.iter().zip(&mut index).rev() {
            let rest = match dimension {
                Dimension::Axis(name) => &mut on_axes[*name as usize],
                Dimension::Series(..) => &mut series,
            };
            (*index, *rest) = (*rest % len, *rest / len);
        }
        index
    }

    /// Like [`index`](Self::index), but returns the plane's number in the file.
    pub fn plane(&self, series: usize, at: impl IntoIterator<Item = (AxisName, usize)>) -> usize {
        self.0.iter().zip(self.index(series, at)).fold(0, |number, ((_, len), index)| number * len + index)
    }

    /// Names a series after its image and its values, as in `embryo, angle 90`.
    pub fn series_name(&self, image: Option<&str>, series: usize) -> Option<String> {
        let value = |((dimension, len), index): (&(Dimension, usize), usize)| match dimension {
            Dimension::Series(kind, values) if *len > 1 => {
                let value = values.get(index).cloned().unwrap_or_else(|| index.to_string());
                Some(format!("{kind} {value}").trim_start().to_owned())
            }
            _ => None,
        };
        let values = self.0.iter().zip(self.index(series, [])).filter_map(value);
        let parts =
            Vec::from_iter(image.filter(|name| !name.is_empty()).map(String::from).into_iter().chain(values));
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::zarr::AxisName::{C, T};

    #[test]
    fn planes_are_counted_in_the_order_of_the_file() {
        let angle = Dimension::Series("angle".into(), vec!["0".into(), "90".into()]);
        let dimensions = Dimensions(vec![(C.into(), 2), (angle, 2), (T.into(), 5), (C.into(), 3)]);
        assert_eq!((dimensions.axes(), dimensions.series_count()), (vec![(C, 6), (T, 5)], 2));
        assert_eq!(dimensions.index(1, [(C, 5), (T, 4)])[..], [1, 1, 4, 2]);
        assert_eq!(dimensions.plane(1, [(C, 1), (T, 2)]), 15 + 6 + 1);
        assert_eq!(dimensions.series_name(Some("embryo"), 1).unwrap(), "embryo, angle 90");
    }
}
