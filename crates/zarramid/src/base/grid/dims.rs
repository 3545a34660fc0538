//! Per-axis lists of numbers, and arithmetic on them.

/// One number per axis. Up to five, the most that an image has, are stored without allocating.
pub(crate) type Dims = smallvec::SmallVec<[usize; 5]>;

pub(crate) fn zip_with(a: &[usize], b: &[usize], f: impl Fn(usize, usize) -> usize) -> Dims {
    debug_assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// Reorders `values` so that element `i` is `values[order[i]]`.
pub(crate) fn permuted<T: Clone, C: FromIterator<T>>(values: &[T], order: &[usize]) -> C {
    order.iter().map(|&axis| values[axis].clone()).collect()
}

/// Returns the inverse of the permutation `order`.
pub(crate) fn inverse(order: &[usize]) -> Dims {
    let mut undo = Dims::from_elem(0, order.len());
    for (position, &axis) in order.iter().enumerate() {
        undo[axis] = position;
    }
    undo
}

/// Returns the number of elements in `shape`. Saturates, so that an absurd shape fails any size check.
pub(crate) fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |total, &n| total.saturating_mul(n))
}

/// Halves `shape` along each of `axes` in turn until it has at most `max_pixels` pixels.
pub(crate) fn halved(shape: &[usize], axes: impl Iterator<Item = usize>, max_pixels: usize) -> Dims {
    let mut shape = Dims::from(shape);
    for axis in axes {
        while volume(&shape) > max_pixels && shape[axis] > 1 {
            shape[axis] = shape[axis].div_ceil(2);
        }
    }
    shape
}

/// Doubles the shorter of the last two sides of `block` while it has at most `max_pixels`, within `shape`.
pub(crate) fn grown_in_plane(block: &[usize], shape: &[usize], max_pixels: usize) -> Dims {
    let mut grown = zip_with(block, shape, |length, whole| length.min(whole).max(1));
    let plane = grown.len().saturating_sub(2)..grown.len();
    while let Some(axis) = plane.clone().rev().filter(|&it| grown[it] < shape[it]).min_by_key(|&it| grown[it])
    {
        let mut larger = grown.clone();
        larger[axis] = shape[axis].min(2 * grown[axis]);
        if volume(&larger) > max_pixels {
            break;
        }
        grown = larger;
    }
    grown
}

pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The least common multiple, saturating.
pub(crate) fn lcm(a: usize, b: usize) -> usize {
    (a / gcd(a, b)).saturating_mul(b)
}
