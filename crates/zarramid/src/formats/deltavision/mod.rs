//! DeltaVision files, which extend MRC with wavelengths, time points and a record for each plane.

mod format;
mod header;

pub(crate) use format::DeltaVisionFormat;
