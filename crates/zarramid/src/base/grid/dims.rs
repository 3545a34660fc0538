//! One number for each axis, and arithmetic on such lists.

/// One number per axis. Images have at most five, which stay off the heap.
pub(crate) type Dims = smallvec::SmallVec<[usize; 5]>;

/// Combines two per-axis values, axis by axis.
pub(crate) fn zip_with(a: &[usize], b: &[usize], f: impl Fn(usize, usize) -> usize) -> Dims {
    debug_assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// `values` in the given order of axes.
pub(crate) fn permuted<T: Clone, C: FromIterator<T>>(values: &[T], order: &[usize]) -> C {
    order.iter().map(|&axis| values[axis].clone()).collect()
}

/// The order of axes that undoes `order`.
pub(crate) fn inverse(order: &[usize]) -> Dims {
    let mut undo = Dims::from_elem(0, order.len());
    for (position, &axis) in order.iter().enumerate() {
        undo[axis] = position;
    }
    undo
}

/// The number of elements in `shape`; it saturates, so an absurd shape fails any size check.
pub(crate) fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |total, &n| total.saturating_mul(n))
}

/// `shape`, halved along each of `axes` in turn until it has at most `most` pixels.
pub(crate) fn halved(shape: &[usize], axes: impl Iterator<Item = usize>, most: usize) -> Dims {
    let mut shape = Dims::from(shape);
    for axis in axes {
        while volume(&shape) > most && shape[axis] > 1 {
            shape[axis] = shape[axis].div_ceil(2);
        }
    }
    shape
}

/// The greatest common divisor.
pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The least common multiple, saturating.
pub(crate) fn lcm(a: usize, b: usize) -> usize {
    (a / gcd(a, b)).saturating_mul(b)
}
