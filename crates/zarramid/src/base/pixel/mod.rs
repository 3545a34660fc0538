//! Pixels in memory.
//!
//! `dtype` and `scalar` describe pixel types and single values. A [`View`] or [`ViewMut`] borrows an
//! n-dimensional array, `copy` converts between their layouts, and a [`Buffer`] owns reusable bytes.

mod buffer;
mod copy;
mod dtype;
mod floats;
mod scalar;
mod view;
mod view_mut;

pub(crate) use buffer::{Buffer, large_zeroed};
pub(crate) use dtype::with_type;
pub use dtype::{ByteOrder, DType};
pub(crate) use floats::to_floats;
pub use scalar::Scalar;
pub(crate) use scalar::{Fill, from_f16, to_f16};
pub(crate) use view::Rows;
pub use view::View;
pub(crate) use view_mut::ViewMut;

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("zarramid needs a 64-bit little-endian target");
