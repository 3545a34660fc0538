//! The sum, range and spread of an object's pixels in one channel.

use serde::{Deserialize, Serialize};

use super::exact::Exact;
use super::runs::{BlockObjects, PixelRun};
use crate::base::{Buffer, DType, Region, Scalar, Vectors, View, prefetch, with_type};
use crate::kernels::PixelNumber;

/// The number of exponents that a float can have, and the one whose mantissa counts ones.
const EXPONENTS: usize = 2048;
const UNIT_EXPONENT: usize = 1075;
/// Short integers are added this many at a time, which most runs don't exceed.
const LANES: usize = 32;
const PREFETCHED_RUNS: usize = 6;

/// The pixels of an object, or of a part of it. The sums leave out values that aren't finite.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Intensity {
    sum: Exact,
    squares: Exact,
    /// The [keys](PixelNumber::key) of the lowest and the highest value.
    lowest: u64,
    highest: u64,
}

impl Intensity {
    pub fn merge(&mut self, other: Self) {
        self.sum.add(other.sum);
        self.squares.add(other.squares);
        (self.lowest, self.highest) = (self.lowest.min(other.lowest), self.highest.max(other.highest));
    }

    /// Returns the mean, sum, minimum, maximum and standard deviation of `count` pixels of `dtype`.
    pub fn summary(&self, count: u64, dtype: DType) -> [Scalar; 5] {
        let [min, max] =
            [self.lowest, self.highest].map(|key| with_type!(dtype, T => T::from_key(key).scalar()));
        let (lowest, highest) = (min.to_f64(), max.to_f64());
        if !(lowest.is_finite() && highest.is_finite()) {
            // A NaN has the highest key.
            let min = if highest.is_nan() { f64::NAN } else { lowest };
            return [lowest + highest, lowest + highest, min, highest, f64::NAN].map(Scalar::Float);
        }
        let (fraction, exponent) = self.sum.rounded();
        let sum = self.sum.to_i128().filter(|_| !dtype.is_float());
        let sum = sum.map_or_else(|| Scalar::Float(libm::scalbn(fraction, exponent)), Scalar::Int);
        let mean = libm::scalbn(fraction / count as f64, exponent);

        let mut spread = self.squares.times(&Exact::new(count, 0));
        spread.add(self.sum.times(&self.sum).negated());
        let (fraction, exponent) = spread.rounded();
        let root = (fraction * f64::from(1 + exponent.rem_euclid(2))).sqrt();
        let deviation = libm::scalbn(root / count as f64, exponent.div_euclid(2));
        [Scalar::Float(mean), sum, min, max, Scalar::Float(deviation)]
    }
}

/// The sum of some mantissas with one exponent, and the high and the low half of the sum of their squares.
#[derive(Clone, Copy, Default, PartialEq)]
struct MantissaSums(i128, u128, u128);

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct IntensityKernel {
    by_exponent: Vec<MantissaSums>,
    used_exponents: Vec<usize>,
    copy: Buffer,
    vectors: Vectors,
}

/// The pixels of one channel of a block, in C order.
#[derive(Clone, Copy)]
struct BlockPixels<'a, T> {
    /// From the first pixel of an object's time point on.
    values: &'a [T],
    height: usize,
    width: usize,
}

impl<'a, T> BlockPixels<'a, T> {
    /// Returns the pixels from the start of `run` to the end of the block.
    #[inline(always)]
    fn from(&self, run: &PixelRun) -> &'a [T] {
        &self.values[(run.z as usize * self.height + run.y as usize) * self.width + run.x as usize..]
    }
}

impl IntensityKernel {
    /// Passes the intensity of each of the `objects` in `block` to `receive`. `pixels` are one channel of the block.
    pub fn measure(
        &mut self,
        objects: &BlockObjects,
        block: &Region,
        pixels: &View,
        receive: &mut dyn FnMut(Intensity),
    ) {
        let (mut copy, vectors) = (std::mem::take(&mut self.copy), self.vectors);
        let is_dense = pixels.is_plain() && pixels.as_bytes().is_some();
        let pixels = if is_dense { pixels.clone() } else { pixels.copied_to(&mut copy) };
        let (bytes, frame) = (pixels.as_bytes().unwrap_or_default(), block.volume() / block.shape[0]);
        for (key, runs) in objects.iter() {
            let first = (key.time - block.start[0]) * frame;
            let (bytes, height, width) =
                (&bytes[first * pixels.dtype().size()..], block.shape[3], block.shape[4]);
            macro_rules! typed {
                ($type:ty) => {
                    BlockPixels::<$type> { values: bytemuck::cast_slice(bytes), height, width }
                };
            }
            receive(match pixels.dtype() {
                DType::UInt8 => vectors.run(
                    #[inline(always)]
                    || of_short_integers(typed!(u8), runs),
                ),
                DType::UInt16 => vectors.run(
                    #[inline(always)]
                    || of_short_integers(typed!(u16), runs),
                ),
                DType::Int16 => vectors.run(
                    #[inline(always)]
                    || of_short_integers(typed!(i16), runs),
                ),
                dtype => with_type!(dtype, T => self.of_any_type(typed!(T), runs)),
            });
        }
        self.copy = copy;
    }

    /// Adds the mantissas of each exponent as integers, and only then the exponents to each other.
    fn of_any_type<T: PixelNumber>(&mut self, pixels: BlockPixels<T>, runs: &[PixelRun]) -> Intensity {
        self.by_exponent.resize(EXPONENTS, MantissaSums::default());
        let mut intensity = Intensity { lowest: u64::MAX, ..Intensity::default() };
        for &value in runs.iter().flat_map(|run| &pixels.from(run)[..run.len as usize]) {
            (intensity.lowest, intensity.highest) =
                (intensity.lowest.min(value.key()), intensity.highest.max(value.key()));
            let (is_negative, mantissa, exponent) = match value.scalar() {
                Scalar::Int(value) => (value < 0, value.unsigned_abs() as u64, UNIT_EXPONENT),
                Scalar::Float(value) if value.is_finite() => {
                    let (fraction, exponent) =
                        (value.to_bits() & ((1 << 52) - 1), (value.abs().to_bits() >> 52) as usize);
                    (value < 0.0, fraction | u64::from(exponent > 0) << 52, exponent.max(1))
                }
                Scalar::Float(_) => continue,
            };
            let (sums, square) =
                (&mut self.by_exponent[exponent], u128::from(mantissa) * u128::from(mantissa));
            if mantissa != 0 && sums.1 | sums.2 == 0 {
                self.used_exponents.push(exponent);
            }
            sums.0 += if is_negative { -i128::from(mantissa) } else { i128::from(mantissa) };
            (sums.1, sums.2) = (sums.1 + (square >> 64), sums.2 + u128::from(square as u64));
        }
        for used in self.used_exponents.drain(..) {
            let (MantissaSums(sum, high, low), exponent) =
                (std::mem::take(&mut self.by_exponent[used]), used as i32 - UNIT_EXPONENT as i32);
            intensity.sum.add(Exact::new(sum, exponent));
            intensity.squares.add(Exact::new(low, 2 * exponent));
            intensity.squares.add(Exact::new(high, 2 * exponent + 64));
        }
        intensity
    }
}

/// Sums the keys, which are the values counted from the type's lowest, in vectors of a fixed length.
#[inline(always)]
fn of_short_integers<T: PixelNumber + Into<i64>>(pixels: BlockPixels<T>, runs: &[PixelRun]) -> Intensity {
    let (mut count, mut sum, mut squares, mut lowest, mut highest) =
        (0, 0_u64, 0_u64, [u16::MAX; LANES], [0; LANES]);
    let mut padded = [T::zeroed(); LANES];
    for (number, run) in runs.iter().enumerate() {
        // Each run lies in another row, which the processor doesn't foresee.
        if let Some(later) = runs.get(number + PREFETCHED_RUNS) {
            prefetch::<1>(pixels.from(later).as_ptr().cast(), 2 * size_of_val(&padded));
        }
        let (values, len) = (pixels.from(run), run.len as usize);
        count += i128::from(run.len);
        for start in (0..len).step_by(LANES) {
            // The lanes beyond the run's end are masked, which costs less than a loop over the rest.
            let (rest, wanted) = (&values[start..], (len - start).min(LANES) as u16);
            let batch = rest.first_chunk::<LANES>().unwrap_or_else(|| {
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            });
            let (mut batch_sum, mut batch_squares) = (0_u32, 0_u64);
            for lane in 0..LANES {
                let mask = if (lane as u16) < wanted { u16::MAX } else { 0 };
                let key = batch[lane].key() as u16 & mask;
                (lowest[lane], highest[lane]) = (lowest[lane].min(key | !mask), highest[lane].max(key));
                batch_sum += u32::from(key);
                batch_squares += u64::from(key) * u64::from(key);
            }
            (sum, squares) = (sum + u64::from(batch_sum), squares + batch_squares);
        }
    }
    let (offset, sum) = (i128::from(T::from_key(0).into()), i128::from(sum));
    Intensity {
        sum: Exact::new(sum + count * offset, 0),
        squares: Exact::new(i128::from(squares) + 2 * offset * sum + count * offset * offset, 0),
        lowest: lowest.into_iter().min().unwrap_or_default().into(),
        highest: highest.into_iter().max().unwrap_or_default().into(),
    }
}
