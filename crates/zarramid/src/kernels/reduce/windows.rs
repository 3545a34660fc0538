//! The loop over windows, shared by every method.

use bytemuck::Pod;

use crate::base::{Grid, Region, Rows, Vectors, View};

/// Reduces the pixels of one window, given in C order, to one value.
pub(super) trait WindowKernel<T: Copy> {
    /// Reduces a window of 4 or 8 pixels. Must be branch-free, so that the loop over windows vectorises.
    fn small<const N: usize>(window: [T; N]) -> T;

    /// Reduces a window of any size, with `count` pixels.
    fn any(window: impl Iterator<Item = T> + Clone, count: usize, scratch: &mut Vec<T>) -> T;

    /// Reduces windows that are two pixels wide and span 2 or 4 `rows`. Returns how many of `out` it has filled.
    #[inline(always)]
    fn halve(_: Vectors, rows: &[&[T]], out: &mut [T]) -> usize {
        let count = out.len();
        let pairs = |row: usize| &rows[row].as_chunks::<2>().0[..count];
        let upper = out.iter_mut().zip(pairs(0)).zip(pairs(1));
        if rows.len() == 2 {
            for ((out, a), b) in upper {
                *out = Self::small([a[0], a[1], b[0], b[1]]);
            }
        } else {
            for ((((out, a), b), c), d) in upper.zip(pairs(2)).zip(pairs(3)) {
                *out = Self::small([a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]]);
            }
        }
        count
    }
}

pub(super) fn apply<T: Pod, K: WindowKernel<T>>(
    input: &View,
    factors: &[usize],
    vectors: Vectors,
    out: &mut [T],
) {
    let (leading, &[height, width]) = input.shape().split_last_chunk().expect("images have two axes or more");
    let (leading_factors, &[down, across]) = factors.split_last_chunk().expect("one factor per axis");
    let stacks = Grid::new(leading, leading_factors).split(Region::whole(leading));
    let out_width = width.div_ceil(across);
    let (mut planes, mut rows, mut scratch) = (Vec::<Rows>::new(), Vec::new(), Vec::new());

    for (stack, out_plane) in stacks.zip(out.chunks_exact_mut(height.div_ceil(down) * out_width)) {
        planes.clear();
        planes.extend(stack.indices().map(|index| input.rows_at(&index)));
        vectors.run(
            #[inline(always)]
            || {
                for (top, out_row) in (0..height).step_by(down).zip(out_plane.chunks_exact_mut(out_width)) {
                    rows.clear();
                    for plane in &planes {
                        for y in top..height.min(top + down) {
                            rows.push(plane.get::<T>(y, width));
                        }
                    }
                    reduce_rows::<T, K>(vectors, &rows, across, out_row, &mut scratch);
                }
            },
        );
    }
}

/// Computes one output row from the input rows that its windows span.
#[inline(always)]
fn reduce_rows<T: Pod, K: WindowKernel<T>>(
    vectors: Vectors,
    rows: &[&[T]],
    across: usize,
    out: &mut [T],
    scratch: &mut Vec<T>,
) {
    let width = rows[0].len();
    let done = match (rows.len(), across) {
        (2 | 4, 2) => K::halve(vectors, rows, &mut out[..width / 2]),
        (3, 3) => reduce_squares::<T, K, 3>(rows, out, scratch),
        (4, 4) => reduce_squares::<T, K, 4>(rows, out, scratch),
        _ => 0,
    };
    for (x, out) in out.iter_mut().enumerate().skip(done) {
        let columns = x * across..width.min((x + 1) * across);
        let window = rows.iter().flat_map(|row| &row[columns.clone()]).copied();
        *out = K::any(window, rows.len() * columns.len(), scratch);
    }
}

/// Reduces a row's complete windows and counts them. A constant `SIDE` speeds up the loops and the division.
#[inline(always)]
fn reduce_squares<T: Pod, K: WindowKernel<T>, const SIDE: usize>(
    rows: &[&[T]],
    out: &mut [T],
    scratch: &mut Vec<T>,
) -> usize {
    let count = rows[0].len() / SIDE;
    let rows: [_; SIDE] = std::array::from_fn(|y| &rows[y].as_chunks::<SIDE>().0[..count]);
    for (x, out) in out[..count].iter_mut().enumerate() {
        let mut window = [[T::zeroed(); SIDE]; SIDE];
        for (pixels, row) in window.iter_mut().zip(rows) {
            *pixels = row[x];
        }
        *out = K::any(window.as_flattened().iter().copied(), SIDE * SIDE, scratch);
    }
    count
}
