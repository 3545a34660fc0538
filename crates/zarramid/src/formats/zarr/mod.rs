//! Zarr arrays and OME-Zarr images as sources.

mod source;

pub(crate) use source::ZarrSource;
