//! A box of pixels, or of cells.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::dims::{Dims, permuted, volume, zip_with};

/// An axis-aligned box: a range of indices on each axis.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub(crate) start: Dims,
    pub(crate) shape: Dims,
}

impl Region {
    /// Creates the region of `shape` whose first pixel is at `start`.
    ///
    /// # Panics
    /// If `start` and `shape` differ in length.
    pub fn new(start: &[usize], shape: &[usize]) -> Self {
        assert_eq!(start.len(), shape.len(), "a region needs one start and one length per axis");
        Self { start: start.into(), shape: shape.into() }
    }

    /// Creates the region that covers a whole array of `shape`.
    pub fn whole(shape: &[usize]) -> Self {
        Self { start: Dims::from_elem(0, shape.len()), shape: shape.into() }
    }

    /// The index of the first pixel.
    pub fn start(&self) -> &[usize] {
        &self.start
    }

    /// The length on each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The range of indices on each axis.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.start.iter().zip(&self.shape).map(|(&start, &length)| start..start + length)
    }

    pub(crate) fn volume(&self) -> usize {
        volume(&self.shape)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether the region lies inside an array of `shape`.
    pub(crate) fn is_within(&self, shape: &[usize]) -> bool {
        let fits = |((&start, &length), &limit): ((&usize, &usize), &usize)| {
            start <= limit && length <= limit - start
        };
        self.shape.len() == shape.len() && self.start.iter().zip(&self.shape).zip(shape).all(fits)
    }

    /// Whether the region has `rank` axes and no end overflows. Check this for a region read from a file.
    pub(crate) fn fits_rank(&self, rank: usize) -> bool {
        self.start.len() == rank && self.is_within(&vec![usize::MAX; rank])
    }

    /// Returns the intersection, which may be empty.
    pub(crate) fn intersect(&self, other: &Self) -> Self {
        self.ranges().zip(other.ranges()).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect()
    }

    /// Whether the regions overlap.
    pub(crate) fn touches(&self, other: &Self) -> bool {
        self.ranges().zip(other.ranges()).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
    }

    /// Subtracts `holes`, and returns the remainder as disjoint regions.
    pub(crate) fn without_all(self, holes: impl IntoIterator<Item = impl Borrow<Self>>) -> Vec<Self> {
        let (holes, mut boxes) = (self.clip(holes), Vec::new());
        self.subtract(holes, &mut boxes);
        boxes
    }

    /// Adds what `holes` leave of the region to `boxes`. With many, it is halved first, to avoid quadratic work.
    fn subtract(self, holes: Vec<Self>, boxes: &mut Vec<Self>) {
        const FEW: usize = 16;
        if holes.contains(&self) {
            return;
        }
        if holes.len() <= FEW {
            let without = |rest: Vec<Self>, hole| rest.into_iter().flat_map(|it| it.without(hole)).collect();
            return boxes.extend(holes.iter().fold(vec![self], without));
        }
        let inner_edges = |(axis, own): (usize, Range<usize>)| {
            let edges = holes.iter().flat_map(|hole| [hole.start[axis], hole.start[axis] + hole.shape[axis]]);
            let mut edges = Vec::from_iter(edges.filter(|edge| own.start < *edge && *edge < own.end));
            edges.sort_unstable();
            edges.dedup();
            (axis, own, edges)
        };
        let finest = self.ranges().enumerate().map(inner_edges).max_by_key(|(.., edges)| edges.len());
        let (axis, own, edges) = finest.expect("a hole that is not the whole region has an edge inside it");
        let middle = edges[edges.len() / 2];
        for half in [own.start..middle, middle..own.end].map(|range| self.with_range(axis, range)) {
            let within =
                holes.iter().filter(|hole| hole.touches(&half)).map(|hole| hole.intersect(&half)).collect();
            half.subtract(within, boxes);
        }
    }

    fn without(mut self, hole: &Self) -> Vec<Self> {
        let hole = self.intersect(hole);
        if hole.is_empty() {
            return vec![self];
        }
        let mut boxes = Vec::new();
        for (axis, (inner, outer)) in hole.ranges().zip(self.clone().ranges()).enumerate() {
            let sides = [outer.start..inner.start, inner.end..outer.end].into_iter();
            boxes.extend(sides.filter(|side| !side.is_empty()).map(|side| self.with_range(axis, side)));
            self = self.with_range(axis, inner);
        }
        boxes
    }

    /// Returns the bounding box of both regions.
    pub(crate) fn hull(&self, other: &Self) -> Self {
        self.ranges().zip(other.ranges()).map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect()
    }

    /// Prepends one axis of length 1 for each element of `index`, positioned at that element.
    pub(crate) fn in_plane(&self, index: &[usize]) -> Self {
        index.iter().map(|&at| at..at + 1).chain(self.ranges()).collect()
    }

    pub(crate) fn with_range(&self, axis: usize, range: Range<usize>) -> Self {
        let mut changed = self.clone();
        (changed.start[axis], changed.shape[axis]) = (range.start, range.len());
        changed
    }

    pub(crate) fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.shape[axis]
    }

    /// Inserts an axis before the one numbered `axis`.
    pub(crate) fn with_axis(&self, axis: usize, range: Range<usize>) -> Self {
        self.ranges().take(axis).chain([range]).chain(self.ranges().skip(axis)).collect()
    }

    pub(crate) fn without_axis(&self, axis: usize) -> Self {
        self.ranges().take(axis).chain(self.ranges().skip(axis + 1)).collect()
    }

    /// Returns the parts of `regions` that lie in this one.
    pub(crate) fn clip(&self, regions: impl IntoIterator<Item = impl Borrow<Self>>) -> Vec<Self> {
        regions.into_iter().map(|it| it.borrow().intersect(self)).filter(|it| !it.is_empty()).collect()
    }

    /// Translates the region into coordinates relative to `outer`, which must contain it.
    pub(crate) fn relative_to(&self, outer: &Self) -> Self {
        Self { start: zip_with(&self.start, &outer.start, |a, b| a - b), shape: self.shape.clone() }
    }

    /// The inverse of [`Region::relative_to`].
    pub(crate) fn placed_in(&self, outer: &Self) -> Self {
        Self { start: zip_with(&self.start, &outer.start, |a, b| a + b), shape: self.shape.clone() }
    }

    /// Returns the indices of the windows of shape `factors` that the region overlaps.
    pub(crate) fn coarsened(&self, factors: &[usize]) -> Self {
        let windows = |(range, &f): (Range<usize>, &usize)| match range.is_empty() {
            true => 0..0,
            false => range.start / f..range.end.div_ceil(f),
        };
        self.ranges().zip(factors).map(windows).collect()
    }

    /// The inverse of [`Region::coarsened`]: returns the pixels of these windows, clipped to `shape`.
    pub(crate) fn refined(&self, factors: &[usize], shape: &[usize]) -> Self {
        let pixels = |((range, &f), &length): ((Range<usize>, &usize), &usize)| {
            range.start.saturating_mul(f).min(length)..range.end.saturating_mul(f).min(length)
        };
        self.ranges().zip(factors).zip(shape).map(pixels).collect()
    }

    pub(crate) fn contains(&self, index: &[usize]) -> bool {
        self.ranges().zip(index).all(|(range, at)| range.contains(at))
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        Self { start: permuted(&self.start, order), shape: permuted(&self.shape, order) }
    }

    /// Returns the region's `n`th index in C order.
    pub(crate) fn nth(&self, mut n: usize) -> Dims {
        let mut index = self.start.clone();
        for (at, &length) in index.iter_mut().zip(&self.shape).rev() {
            *at += n % length;
            n /= length;
        }
        index
    }

    /// The inverse of [`Region::nth`].
    pub(crate) fn position(&self, index: &[usize]) -> usize {
        self.ranges().zip(index).fold(0, |n, (range, at)| n * range.len() + (at - range.start))
    }

    /// Iterates over the region's indices in C order.
    pub(crate) fn indices(self) -> impl Iterator<Item = Dims> + Send {
        let mut next = self.start.clone();
        (0..self.volume()).map(move |_| {
            let index = next.clone();
            for ((at, &start), &length) in next.iter_mut().zip(&self.start).zip(&self.shape).rev() {
                *at = if *at + 1 < start + length { *at + 1 } else { start };
                if *at != start {
                    break;
                }
            }
            index
        })
    }

    /// Returns the fewest boxes that hold the region's indices at these `positions` in C order, in that order.
    pub(crate) fn boxes_at(&self, mut positions: Range<usize>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let start = self.nth(positions.clone().next()?);
            let (mut shape, mut len) = (Dims::from_elem(1, start.len()), 1);
            for axis in (0..start.len()).rev() {
                shape[axis] = (self.range(axis).end - start[axis]).min(positions.len() / len);
                len *= shape[axis];
                if shape[axis] < self.shape[axis] {
                    break;
                }
            }
            positions.start += len;
            Some(Self { start, shape })
        })
    }
}

impl FromIterator<Range<usize>> for Region {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let (start, shape) = ranges.into_iter().map(|range| (range.start, range.len())).unzip();
        Self { start, shape }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> = self.ranges().map(|range| format!("{}:{}", range.start, range.end)).collect();
        write!(f, "[{}]", ranges.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_run_in_c_order_and_position_undoes_them() {
        let region = Region::new(&[1, 5], &[2, 2]);
        let indices: Vec<_> = region.clone().indices().map(|index| index.to_vec()).collect();
        assert_eq!(indices, [[1, 5], [1, 6], [2, 5], [2, 6]]);
        assert_eq!(region.position(&[2, 5]), 2);
    }

    #[test]
    fn a_box_without_axes_holds_one_index() {
        assert_eq!(Region::whole(&[]).indices().count(), 1);
    }

    #[test]
    fn disjoint_boxes_share_nothing() {
        assert!(Region::new(&[0], &[3]).intersect(&Region::new(&[5], &[3])).is_empty());
    }

    #[test]
    fn coarsening_keeps_partial_windows() {
        assert_eq!(Region::new(&[3], &[4]).coarsened(&[2]), Region::new(&[1], &[3]));
    }
}
