//! Reading a view of any layout as slices of numbers.

use super::number::PixelNumber;
use crate::base::{Buffer, Dims, Region, View, volume};

/// Pixel values without their positions.
pub(crate) enum Values<'a, T> {
    Run(&'a [T]),
    /// A value and its count, as for a chunk that isn't stored.
    Repeated(T, usize),
}

/// Passes each pixel of `view` to `receive` once. `buffer` is used if the pixels have to be copied.
pub(crate) fn each_value<T: PixelNumber>(
    view: &View,
    buffer: &mut Buffer,
    mut receive: impl FnMut(Values<T>),
) {
    let (shape, count) = (view.shape(), volume(view.shape()));
    if count == 0 {
        return;
    }
    if view.fastest_axis().is_none() {
        view.part(&Region::whole(&Dims::from_elem(1, shape.len()))).copied_to(buffer);
        receive(Values::Repeated(bytemuck::pod_read_unaligned(buffer), count));
    } else if view.is_fast_in_place() {
        view.runs().for_each(|run| receive(Values::Run(bytemuck::cast_slice(run))));
    } else {
        view.copied_to(buffer);
        receive(Values::Run(bytemuck::cast_slice(buffer)));
    }
}
