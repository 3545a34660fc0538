//! Plates from a Molecular Devices ImageXpress: a TIFF for each plane, named after its well, site and wavelength.
//!
//! An export has an `.HTD` file, which `settings` reads. A copy from MetaXpress's own folders has none, and has a
//! GUID in each name. `files` finds the pictures of both, `planes` sorts them, and `plate` reads their metadata.

mod files;
mod format;
mod planes;
mod plate;
mod settings;

pub(crate) use format::ImageXpressFormat;
