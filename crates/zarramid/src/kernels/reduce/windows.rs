//! The walk over windows, shared by every method.

use bytemuck::Pod;

use crate::base::{Grid, Region, Rows, Vectors, View};

/// What a method makes of one window's pixels, which come in C order.
pub(super) trait WindowKernel<T> {
    /// For a window of 4 or 8 pixels. It has no branches, so that many windows go in one vector.
    fn small<const N: usize>(window: [T; N]) -> T;

    /// For any window of `count` pixels.
    fn any(window: impl Iterator<Item = T> + Clone, count: usize, scratch: &mut Vec<T>) -> T;
}

pub(super) fn apply<T: Pod, R: WindowKernel<T>>(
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
                    reduce_rows::<T, R>(&rows, across, out_row, &mut scratch);
                }
            },
        );
    }
}

/// Makes one output row from the input rows that its windows span.
#[inline(always)]
fn reduce_rows<T: Pod, R: WindowKernel<T>>(
    rows: &[&[T]],
    across: usize,
    out: &mut [T],
    scratch: &mut Vec<T>,
) {
    let width = rows[0].len();
    let pairs = |row: usize| &rows[row].as_chunks::<2>().0[..width / 2];
    let done = match (rows.len(), across) {
        (2, 2) => {
            for ((out, a), b) in out.iter_mut().zip(pairs(0)).zip(pairs(1)) {
                *out = R::small([a[0], a[1], b[0], b[1]]);
            }
            width / 2
        }
        (4, 2) => {
            for ((((out, a), b), c), d) in
                out.iter_mut().zip(pairs(0)).zip(pairs(1)).zip(pairs(2)).zip(pairs(3))
            {
                *out = R::small([a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]]);
            }
            width / 2
        }
        (3, 3) => reduce_squares::<T, R, 3>(rows, out, scratch),
        (4, 4) => reduce_squares::<T, R, 4>(rows, out, scratch),
        _ => 0,
    };
    for (x, out) in out.iter_mut().enumerate().skip(done) {
        let columns = x * across..width.min((x + 1) * across);
        let window = rows.iter().flat_map(|row| &row[columns.clone()]).copied();
        *out = R::any(window, rows.len() * columns.len(), scratch);
    }
}

/// The whole windows of a row, with loops and a divisor that the compiler knows. Returns how many.
#[inline(always)]
fn reduce_squares<T: Pod, R: WindowKernel<T>, const SIDE: usize>(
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
        *out = R::any(window.as_flattened().iter().copied(), SIDE * SIDE, scratch);
    }
    count
}
