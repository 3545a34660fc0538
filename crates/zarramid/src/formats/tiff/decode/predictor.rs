//! Undoes the predictors, which store each sample as its difference from the pixel to its left.

use crate::base::{Buffer, ByteOrder};

/// Undoes predictor 2 on a row of `size`-byte numbers, with `samples` per pixel. Keeps the byte order.
pub(super) fn undo_horizontal(row: &mut [u8], size: usize, samples: usize, order: ByteOrder) {
    macro_rules! accumulate_as {
        ($T:ty) => {{
            let row: &mut [$T] = bytemuck::cast_slice_mut(row);
            match order {
                ByteOrder::Little => accumulate(row, samples, <$T>::wrapping_add, |n| n),
                ByteOrder::Big => accumulate(row, samples, <$T>::wrapping_add, <$T>::swap_bytes),
            }
        }};
    }
    match size {
        1 => accumulate_as!(u8),
        2 => accumulate_as!(u16),
        4 => accumulate_as!(u32),
        _ => accumulate_as!(u64),
    }
}

/// Undoes predictor 3, which splits a row into byte planes, highest first, and stores their differences.
/// The result is little-endian.
pub(super) fn undo_floating_point(row: &mut [u8], size: usize, samples: usize, scratch: &mut Buffer) {
    accumulate(row, samples, u8::wrapping_add, |byte| byte);
    scratch.reset(row.len()).copy_from_slice(row);
    match size {
        1 => {}
        2 => interleave::<2>(scratch, row),
        4 => interleave::<4>(scratch, row),
        _ => interleave::<8>(scratch, row),
    }
}

fn interleave<const SIZE: usize>(planes: &[u8], row: &mut [u8]) {
    let (numbers, _) = row.as_chunks_mut::<SIZE>();
    let len = numbers.len();
    let planes: [_; SIZE] = std::array::from_fn(|byte| &planes[(SIZE - 1 - byte) * len..][..len]);
    for (at, number) in numbers.iter_mut().enumerate() {
        *number = planes.map(|plane| plane[at]);
    }
}

/// Replaces each sample with its running sum. `swap` converts to and from the machine's byte order.
fn accumulate<T: Copy + Default>(
    row: &mut [T],
    samples: usize,
    add: impl Fn(T, T) -> T,
    swap: impl Fn(T) -> T,
) {
    match samples {
        1 => accumulate_in_registers::<T, 1>(row, add, swap),
        3 => accumulate_in_registers::<T, 3>(row, add, swap),
        4 => accumulate_in_registers::<T, 4>(row, add, swap),
        _ => (samples..row.len()).for_each(|at| row[at] = swap(add(swap(row[at]), swap(row[at - samples])))),
    }
}

/// Keeps the sums in registers, so that no step waits for the previous step's store.
fn accumulate_in_registers<T: Copy + Default, const SAMPLES: usize>(
    row: &mut [T],
    add: impl Fn(T, T) -> T,
    swap: impl Fn(T) -> T,
) {
    let mut sums = [T::default(); SAMPLES];
    for pixel in row.as_chunks_mut::<SAMPLES>().0 {
        for (sample, sum) in pixel.iter_mut().zip(&mut sums) {
            *sum = add(*sum, swap(*sample));
            *sample = swap(*sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_carry_in_the_files_byte_order_and_wrap() {
        let mut row = [0x00FF_u16, 0x0001, 0xFF00].map(u16::to_be);
        undo_horizontal(bytemuck::cast_slice_mut(&mut row), 2, 1, ByteOrder::Big);
        assert_eq!(row.map(u16::from_be), [0x00FF, 0x0100, 0x0000]);
    }

    #[test]
    fn samples_are_summed_apart() {
        let mut row = [1, 10, 1, 10, 1, 10];
        undo_horizontal(&mut row, 1, 2, ByteOrder::Little);
        assert_eq!(row, [1, 10, 2, 20, 3, 30]);
    }

    #[test]
    fn byte_planes_become_floats() {
        let mut row = [0x3F, 0x01, 0x40, 0x80, 0, 0, 0, 0];
        undo_floating_point(&mut row, 4, 1, &mut Buffer::default());
        assert_eq!(row, *[1_f32, 2.0].map(f32::to_le_bytes).as_flattened());
    }
}
