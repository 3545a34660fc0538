//! HDF5, both as a format of its own and as the container of Imaris and BigDataViewer.
//!
//! `file` opens one, `array` reads a dataset, `attributes` decodes metadata, and `filters` adds the codecs of
//! common plug-ins. `format` makes a series of each dataset that can be an image.

mod array;
mod attributes;
mod file;
mod filters;
mod format;

pub(super) use array::Hdf5Array;
pub(super) use attributes::{attribute_numbers, attribute_text};
pub(super) use file::{Hdf5Input, has_signature};
pub(crate) use format::Hdf5Format;
