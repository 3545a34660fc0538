//! Plates from a Molecular Devices ImageXpress: a TIFF for each plane, named after its well, site and wavelength.
//!
//! An export has an `.HTD` file, which `settings` reads. A copy from MetaXpress's own folders has none, and has a
//! GUID in each name. `files` finds the pictures of both, and `format` makes a measurement of them.

mod files;
mod format;
mod settings;

pub(crate) use format::ImageXpressFormat;
