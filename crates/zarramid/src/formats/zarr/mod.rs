//! Zarr arrays and OME-Zarr images as sources.

mod format;
mod plate;
mod source;

pub(crate) use format::ZarrStores;
pub(crate) use source::ZarrSource;
