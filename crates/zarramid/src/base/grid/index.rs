//! Finds regions by position.

use smallvec::SmallVec;

use super::region::Region;

/// A leaf of the tree has at most this many regions.
const LEAF_LEN: usize = 8;

/// Numbered regions of any sizes, in a tree of bounding boxes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RegionIndex {
    /// Each subtree is a range of these, and its two children are the halves of that range.
    entries: Vec<(usize, Region)>,
    /// The bounding box of each subtree. The children of number `n` are `2n + 1` and `2n + 2`.
    hulls: Vec<Region>,
}

impl RegionIndex {
    pub fn new(entries: impl IntoIterator<Item = (usize, Region)>) -> Self {
        let (mut entries, mut hulls) = (Vec::from_iter(entries), Vec::new());
        build(&mut entries, 0, &mut hulls);
        Self { entries, hulls }
    }

    /// Returns the entries that overlap `area`, by ascending number.
    pub fn touching(&self, area: &Region) -> Vec<&(usize, Region)> {
        let (mut found, mut subtrees) =
            (Vec::new(), SmallVec::<[_; 32]>::from_elem((0, &self.entries[..]), 1));
        while let Some((number, entries)) = subtrees.pop() {
            if entries.len() <= LEAF_LEN {
                found.extend(entries.iter().filter(|(_, region)| region.touches(area)));
            } else if self.hulls[number].touches(area) {
                let (left, right) = entries.split_at(entries.len() / 2);
                subtrees.push((2 * number + 1, left));
                subtrees.push((2 * number + 2, right));
            }
        }
        found.sort_by_key(|(number, _)| *number);
        found
    }
}

/// Arranges `entries` as the subtree `number`: halved on the axis along which they are spread most thinly.
fn build(entries: &mut [(usize, Region)], number: usize, hulls: &mut Vec<Region>) {
    if entries.len() <= LEAF_LEN {
        return;
    }
    let first = entries[0].1.clone();
    let extent = |axis: usize| {
        let ranges = entries.iter().map(|(_, region)| region.range(axis));
        ranges.fold(first.range(axis), |all, own| all.start.min(own.start)..all.end.max(own.end))
    };
    let hull = Region::from_iter((0..first.shape.len()).map(extent));
    let axis = (0..hull.shape.len()).max_by_key(|&axis| hull.shape[axis] / first.shape[axis].max(1));
    hulls.resize(hulls.len().max(number + 1), first);
    hulls[number] = hull;
    let middle = entries.len() / 2;
    entries.select_nth_unstable_by_key(middle, |(_, region)| axis.map(|axis| region.start[axis]));
    let (left, right) = entries.split_at_mut(middle);
    build(left, 2 * number + 1, hulls);
    build(right, 2 * number + 2, hulls);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scattered() -> Vec<Region> {
        (0..300).map(|n| Region::new(&[n * 37 % 90, n * 53 % 70], &[1 + n % 7, 1 + n * n % 29])).collect()
    }

    #[test]
    fn it_finds_what_a_scan_finds() {
        let regions = scattered();
        let index = RegionIndex::new(regions.iter().cloned().enumerate());
        for area in &regions {
            let found = Vec::from_iter(index.touching(area).into_iter().map(|entry| entry.0));
            assert_eq!(found, Vec::from_iter((0..300).filter(|&number| regions[number].touches(area))));
        }
    }

    #[test]
    fn subtracting_many_holes_leaves_each_other_pixel_once() {
        let (whole, holes) = (Region::whole(&[95, 90]), scattered());
        let mut left =
            Vec::from_iter(whole.clone().without_all(&holes).into_iter().flat_map(Region::indices));
        left.sort();
        assert_eq!(
            left,
            Vec::from_iter(whole.indices().filter(|at| !holes.iter().any(|it| it.contains(at))))
        );
    }
}
