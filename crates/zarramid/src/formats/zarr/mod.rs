//! Zarr as an input format: `format` opens a store, `source` reads an array, and `plate` lists a plate.

mod format;
mod plate;
mod source;
mod windowed;

pub(crate) use format::ZarrStoreFormat;
pub(crate) use source::ZarrSource;
pub(crate) use windowed::WindowedSource;
