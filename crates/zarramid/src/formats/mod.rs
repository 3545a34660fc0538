//! The file formats that are read.

mod choice;
mod destination;
mod input_file;
mod npy;
mod open;
mod png;
mod source;
mod stack;
mod tiff;
mod tiles;
mod unsupported;
pub(crate) mod yokogawa;
mod zarr;

pub(crate) use choice::SeriesChoice;
pub(crate) use destination::zarr_destination;
pub use open::open_source;
pub(crate) use open::{Found, find, find_among, stored_image};
pub use source::{InMemory, Reader, Receiver, Source, SourceInfo};
pub(crate) use source::{
    SharedSource, Transposed, as_plane, check_current, contract_error, read_checked, read_region,
    stored_order,
};
pub(crate) use tiles::{Field, Fields, plane_number};
pub(crate) use zarr::ZarrSource;
