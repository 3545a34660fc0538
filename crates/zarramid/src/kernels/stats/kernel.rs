//! Computing the moments of contiguous pixels in one vectorised pass.

use super::moments::Moments;
use super::number::PixelNumber;
use super::values::Values;
use crate::base::{Scalar, Vectors};

/// The number of partial sums. It is the same on every CPU, so rounding is too.
const LANES: usize = 16;
/// Values are summed as deviations from the first of their batch, the pivot. If the pivot is an outlier, the
/// variance loses about log2(`BATCH`) bits.
const BATCH: usize = 4096;

/// One thread's state for adding values to [`Moments`].
pub(crate) struct MomentsKernel<T> {
    vectors: Vectors,
    skip_nan: bool,
    without_nan: Vec<T>,
}

impl<T: PixelNumber> MomentsKernel<T> {
    pub fn new(skip_nan: bool) -> Self {
        Self { vectors: Vectors::detect(), skip_nan, without_nan: Vec::new() }
    }

    pub fn add(&mut self, values: Values<T>, total: &mut Moments) {
        match values {
            Values::Repeated(value, _) if self.skip_nan && value.is_nan() => {}
            Values::Repeated(value, count) => total.merge(&Moments::repeated(value.scalar(), count)),
            Values::Run(run) => run.chunks(BATCH).for_each(|batch| self.add_batch(batch, total)),
        }
    }

    fn add_batch<'a>(&'a mut self, mut batch: &'a [T], total: &mut Moments) {
        let mut moments = finite_moments(self.vectors, batch);
        if moments.is_none() && self.skip_nan {
            self.without_nan.clear();
            self.without_nan.extend(batch.iter().filter(|value| !value.is_nan()));
            batch = &self.without_nan;
            moments = finite_moments(self.vectors, batch);
        }
        match moments {
            Some(moments) => total.merge(&moments),
            None if batch.iter().any(|value| value.is_nan()) => {
                total.merge(&Moments::repeated(Scalar::Float(f64::NAN), batch.len()));
            }
            None => batch.iter().for_each(|value| total.merge(&Moments::repeated(value.scalar(), 1))),
        }
    }
}

/// Returns the moments of `batch`, or `None` if it is empty or any value or square is not finite.
fn finite_moments<T: PixelNumber>(vectors: Vectors, batch: &[T]) -> Option<Moments> {
    let pivot = *batch.first()?;
    let (groups, rest) = batch.as_chunks::<LANES>();
    // Pad the last group with the pivot, which affects neither the sums nor the extremes.
    let mut last = [pivot; LANES];
    last[..rest.len()].copy_from_slice(rest);
    let mut lanes =
        Lanes { min: [pivot; LANES], max: [pivot; LANES], sums: [0.0; LANES], squares: [0.0; LANES] };
    for groups in [groups, &[last]] {
        vectors.run(
            #[inline(always)]
            || lanes.add(groups, pivot),
        );
    }

    let (deviations, squares) = (lanes.sums.iter().sum::<f64>(), lanes.squares.iter().sum::<f64>());
    let (min, max) = (lanes.min.into_iter().fold(pivot, lower), lanes.max.into_iter().fold(pivot, higher));
    let mean = deviations / batch.len() as f64;
    squares.is_finite().then(|| Moments {
        count: batch.len() as u64,
        min: min.scalar(),
        max: max.scalar(),
        sum: T::sum(batch, pivot, deviations),
        excess: pivot.minus(min) + mean,
        squares: (squares - deviations * mean).max(0.0),
    })
}

/// The extremes, and the sums of the deviations from a pivot and of their squares.
#[derive(Clone, Copy)]
struct Lanes<T> {
    min: [T; LANES],
    max: [T; LANES],
    sums: [f64; LANES],
    squares: [f64; LANES],
}

impl<T: PixelNumber> Lanes<T> {
    #[inline(always)]
    fn add(&mut self, groups: &[[T; LANES]], pivot: T) {
        // Local copies stay in registers, and storing them as whole arrays makes the compiler vectorise.
        let Self { mut min, mut max, mut sums, mut squares } = *self;
        for group in groups {
            for lane in 0..LANES {
                let deviation = group[lane].minus(pivot);
                min[lane] = lower(min[lane], group[lane]);
                max[lane] = higher(max[lane], group[lane]);
                sums[lane] += deviation;
                squares[lane] += deviation * deviation;
            }
        }
        *self = Self { min, max, sums, squares };
    }
}

#[inline(always)]
fn lower<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[inline(always)]
fn higher<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}
