//! The pixels of a view as numbers, whatever its layout.

use super::number::PixelNumber;
use crate::base::{Buffer, Dims, Region, View, volume};

/// Some pixels, without their positions.
pub(crate) enum Values<'a, T> {
    Run(&'a [T]),
    /// One value, and how often it occurs: what a chunk that isn't stored comes to.
    Repeated(T, usize),
}

/// Hands each pixel of `view` to `receive` once. `buffer` is for those that have to be copied.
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
    } else if view.is_workable() {
        view.runs().for_each(|run| receive(Values::Run(bytemuck::cast_slice(run))));
    } else {
        view.copied_to(buffer);
        receive(Values::Run(bytemuck::cast_slice(buffer)));
    }
}
