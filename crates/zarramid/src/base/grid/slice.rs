//! Chosen indices along an axis.

use std::ops::Range;
use std::sync::Arc;

use super::region::Region;

/// The indices `start`, `start + step` and so on along one axis, `count` in all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slice {
    /// The first index.
    pub start: usize,
    /// The distance between indices; at least 1.
    pub step: usize,
    /// The number of indices.
    pub count: usize,
}

impl From<Range<usize>> for Slice {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, step: 1, count: range.len() }
    }
}

impl Slice {
    pub(crate) fn index(self, n: usize) -> usize {
        self.start + n * self.step
    }

    fn count_below(self, limit: usize) -> usize {
        limit.saturating_sub(self.start).div_ceil(self.step).min(self.count)
    }

    pub(crate) fn fits(self, length: usize) -> bool {
        self.step > 0 && self.count_below(length) == self.count
    }

    /// Returns the indices at these `positions` of the slice.
    pub(crate) fn part(self, positions: Range<usize>) -> Self {
        Self { start: self.index(positions.start), step: self.step, count: positions.len() }
    }

    /// Splits `0..count` wherever the indices cross a multiple of `length`. The result includes both ends.
    pub(crate) fn borders(self, length: usize) -> Vec<usize> {
        let next = |&n: &usize| {
            (n < self.count).then(|| self.count_below((self.index(n) / length + 1).saturating_mul(length)))
        };
        std::iter::successors(Some(0), next).collect()
    }
}

/// Maps `part` of the selection to its bounding box in the array.
pub(crate) fn spanned(slices: &[Slice], part: &Region) -> Region {
    let ranges = part.ranges().zip(slices);
    ranges.map(|(range, slice)| slice.index(range.start)..slice.index(range.end - 1) + 1).collect()
}

/// The inverse of [`spanned`]: maps `region` of the array to the part of the selection inside it.
pub(crate) fn selected(slices: &[Slice], region: &Region) -> Region {
    region
        .ranges()
        .zip(slices)
        .map(|(range, slice)| slice.count_below(range.start)..slice.count_below(range.end))
        .collect()
}

/// At least one index along an axis.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Indices {
    Even(Slice),
    /// Indices that no slice describes. They may repeat, and be in any order.
    Uneven(Arc<[usize]>),
}

impl Indices {
    pub fn all(length: usize) -> Self {
        Self::Even((0..length).into())
    }

    pub fn of_list(list: Vec<usize>) -> Self {
        let step = list.get(1).map_or(1, |second| second.saturating_sub(list[0]));
        match step > 0 && list.windows(2).all(|pair| pair[0] + step == pair[1]) {
            true => Self::Even(Slice { start: list[0], step, count: list.len() }),
            false => Self::Uneven(list.into()),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Even(slice) => slice.count,
            Self::Uneven(list) => list.len(),
        }
    }

    pub fn at(&self, position: usize) -> usize {
        match self {
            Self::Even(slice) => slice.index(position),
            Self::Uneven(list) => list[position],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).map(|position| self.at(position))
    }

    /// Returns the indices at the `positions` of these.
    pub fn pick(&self, positions: &Self) -> Self {
        match (self, positions) {
            (Self::Even(own), &Self::Even(Slice { start, step, count })) => {
                Self::Even(Slice { start: own.index(start), step: own.step * step, count })
            }
            _ => Self::of_list(positions.iter().map(|position| self.at(position)).collect()),
        }
    }

    /// Returns the positions of the indices that lie in `range`, as ascending runs.
    pub fn positions_in(&self, range: &Range<usize>) -> Vec<Range<usize>> {
        let runs = match self {
            Self::Even(slice) => vec![slice.count_below(range.start)..slice.count_below(range.end); 1],
            Self::Uneven(list) => {
                (0..list.len()).filter(|&at| range.contains(&list[at])).map(|at| at..at + 1).collect()
            }
        };
        runs.into_iter().filter(|run| !run.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_without_an_index_have_no_border() {
        assert_eq!(Slice { start: 3, step: 1, count: 7 }.borders(4), [0, 1, 5, 7]);
        assert_eq!(Slice { start: 1, step: 10, count: 3 }.borders(4), [0, 1, 2, 3]);
    }
}
