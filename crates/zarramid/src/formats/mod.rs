//! Reads file formats as [`Source`]s of pixels.
//!
//! `open` inspects a path once (`input`), and offers it to each `Format` in the `list`. The first to
//! recognise it returns a [`Dataset`]: image series, a plain array or a plate. Each format has a folder.
//! They share `source` (the traits), `acquisition` and `dimensions` (what a microscope's file says about its
//! images), `raw` (uncompressed pixels), `picture` (codecs) and `tiles` (images made of many parts).
//! A plate is a `measurement` of many files, or the `scenes` of one. `discover` finds the datasets in a folder.

mod acquisition;
mod bdv;
mod binary;
mod cached;
mod choice;
mod colors;
mod czi;
mod dataset;
mod deltavision;
mod destination;
mod dimensions;
mod discover;
mod format;
mod guess;
mod harmony;
mod hdf5;
mod imagexpress;
mod imaris;
mod input;
mod input_file;
mod lif;
mod list;
mod measurement;
mod members;
mod mrc;
mod n5;
mod nd2;
mod npy;
mod olympus;
mod open;
mod openreadout;
mod picture;
mod plate;
mod png;
mod raw;
mod reopened;
mod scenes;
mod series;
mod source;
mod stack;
mod tiff;
mod tiles;
mod unsupported;
mod xml;
mod xml_stream;
mod yokogawa;
mod zarr;

pub(crate) use choice::SeriesChoice;
pub use choice::SourceOptions;
pub(crate) use dataset::{Dataset, only_series};
pub(crate) use destination::zarr_destination;
pub(crate) use discover::{DatasetKind, DatasetOutline, FoundDataset, discover};
pub use format::FormatInfo;
pub use list::{formats, written_formats};
pub(crate) use open::{open_dataset, open_for_fusing, open_images, open_series, open_stored_image};
pub use open::{open_source, open_tiles};
pub use plate::{FieldLayout, PlateSource, WellImage};
pub(crate) use plate::{GroupExtras, PlateOrigin, WellContent, WellSource};
pub(crate) use png::PictureFile;
pub(crate) use scenes::asks_for_plate;
pub(crate) use series::Series;
pub(crate) use source::{
    AsStep, AxisPart, Difference, Excerpt, Granularity, Inputs, Loaded, MetadataFile, Reduction,
    SharedSource, Step, Transposed, as_plane, check_current, contract_error, identity, leaves, read_checked,
    read_region, step_methods, stored_order,
};
pub use source::{InMemory, Reader, Receiver, Source, SourceInfo};
pub(crate) use tiff::{EXPORT_FORMAT, ExportFile, ExportedImage, TileEncoder, TileExtent};
pub(crate) use tiles::rescaled;
pub use tiles::{Blend, Fused};
pub(crate) use tiles::{Field, Fields, listed_reads, plane_number, uncovered, visible_parts};
pub(crate) use zarr::{WindowedSource, ZarrSource};
