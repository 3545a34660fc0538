//! Zarr arrays and OME-Zarr images as sources.

mod format;
mod plate;
mod source;

pub(crate) use format::ZarrStoreFormat;
pub(crate) use source::ZarrSource;
