//! The size, place and shape of an object, from the sums of its pixels' coordinates.

use serde::{Deserialize, Serialize};

use super::runs::PixelRun;

/// The pairs of axes whose coordinates are multiplied.
const PAIRS: [(usize, usize); 6] = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)];
/// Each sweep of Jacobi's method doubles the correct digits, so few are ever needed.
const MAX_SWEEPS: usize = 12;

/// An object or a part of it. The axes are z, y and x.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ObjectGeometry {
    pub count: u64,
    /// The bounding box. The sums count from its start, which keeps them short.
    pub start: [usize; 3],
    pub shape: [usize; 3],
    sums: [u128; 3],
    /// One for each of [`PAIRS`].
    products: [u128; 6],
}

impl ObjectGeometry {
    /// Measures `runs` of a block that begins at `corner`. There is at least one.
    pub fn of(runs: &[PixelRun], corner: [usize; 3]) -> Self {
        let (mut low, mut high) = ([u32::MAX; 3], [0; 3]);
        for run in runs {
            low = [low[0].min(run.z), low[1].min(run.y), low[2].min(run.x)];
            high = [high[0].max(run.z + 1), high[1].max(run.y + 1), high[2].max(run.x + run.len)];
        }
        let (mut count, mut sums, mut products) = (0, [0; 3], [0; 6]);
        let times = |a: u64, b: u64| u128::from(a) * u128::from(b);
        // Six times the sum of the squares below `end`.
        let squares = |end: u64| times(end * end.wrapping_sub(1), (2 * end).saturating_sub(1));
        for run in runs {
            let [z, y, x, len] = [run.z - low[0], run.y - low[1], run.x - low[2], run.len].map(u64::from);
            let own = [len * z, len * y, len * (2 * x + len - 1) / 2];
            let terms = [
                times(own[0], z),
                times(own[1], y),
                squares(x + len) - squares(x),
                times(own[0], y),
                times(own[2], z),
                times(own[2], y),
            ];
            count += len;
            sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += u128::from(own));
            products.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        products[2] /= 6;
        let start = [0, 1, 2].map(|axis| corner[axis] + low[axis] as usize);
        Self { count, start, shape: [0, 1, 2].map(|axis| (high[axis] - low[axis]) as usize), sums, products }
    }

    /// Lets the bounding box begin at `start`, which lies before it.
    fn extend_to(&mut self, start: [usize; 3]) {
        let (shift, count) =
            ([0, 1, 2].map(|axis| (self.start[axis] - start[axis]) as u128), u128::from(self.count));
        for (product, (a, b)) in self.products.iter_mut().zip(PAIRS) {
            *product += shift[a] * self.sums[b] + shift[b] * self.sums[a] + count * shift[a] * shift[b];
        }
        self.sums = [0, 1, 2].map(|axis| self.sums[axis] + count * shift[axis]);
        (self.start, self.shape) = (start, [0, 1, 2].map(|axis| self.shape[axis] + shift[axis] as usize));
    }

    pub fn merge(&mut self, mut other: Self) {
        let start = [0, 1, 2].map(|axis| self.start[axis].min(other.start[axis]));
        self.extend_to(start);
        other.extend_to(start);
        self.count += other.count;
        self.shape = [0, 1, 2].map(|axis| self.shape[axis].max(other.shape[axis]));
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| *sum += more);
        self.products.iter_mut().zip(other.products).for_each(|(sum, more)| *sum += more);
    }

    /// Returns the mean index of the pixels along `axis`.
    pub fn centroid(&self, axis: usize) -> f64 {
        self.start[axis] as f64 + self.sums[axis] as f64 / self.count as f64
    }

    /// Returns the variances along the principal axes, largest first, for pixels of these `sizes`.
    pub fn principal_variances(&self, sizes: [f64; 3]) -> [f64; 3] {
        let (mut covariances, count) = ([[0.0; 3]; 3], self.count as f64);
        for (&product, (a, b)) in self.products.iter().zip(PAIRS) {
            let exact = product.checked_mul(self.count.into()).zip(self.sums[a].checked_mul(self.sums[b]));
            let difference = match exact {
                Some((first, second)) if first < second => -((second - first) as f64),
                Some((first, second)) => (first - second) as f64,
                None => product as f64 * count - self.sums[a] as f64 * self.sums[b] as f64,
            };
            covariances[a][b] = difference / (count * count) * sizes[a] * sizes[b];
            covariances[b][a] = covariances[a][b];
        }
        let mut variances = eigenvalues(covariances).map(|value| value.max(0.0));
        variances.sort_unstable_by(|a, b| b.total_cmp(a));
        variances
    }
}

/// Diagonalises a symmetric matrix by Jacobi's rotations. The formula for cubics would lose half the digits.
fn eigenvalues(mut matrix: [[f64; 3]; 3]) -> [f64; 3] {
    let negligible = (matrix[0][0] + matrix[1][1] + matrix[2][2]) * f64::EPSILON / 16.0;
    for _ in 0..MAX_SWEEPS {
        for (a, b) in PAIRS[3..].iter().copied() {
            let (other, coupling) = (3 - a - b, matrix[a][b]);
            if coupling.abs() <= negligible {
                continue;
            }
            let ratio = (matrix[b][b] - matrix[a][a]) / (2.0 * coupling);
            let tangent = ratio.signum() / (ratio.abs() + (ratio * ratio + 1.0).sqrt());
            let cosine = (tangent * tangent + 1.0).sqrt().recip();
            let (with_a, with_b) = (matrix[other][a], matrix[other][b]);
            matrix[a][a] -= tangent * coupling;
            matrix[b][b] += tangent * coupling;
            let changed = [
                (a, b, 0.0),
                (other, a, cosine * (with_a - tangent * with_b)),
                (other, b, cosine * (with_b + tangent * with_a)),
            ];
            for (row, column, value) in changed {
                (matrix[row][column], matrix[column][row]) = (value, value);
            }
        }
    }
    [0, 1, 2].map(|axis| matrix[axis][axis])
}
