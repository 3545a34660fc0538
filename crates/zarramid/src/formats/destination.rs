//! Refusing a destination whose name asks for another format than Zarr.

use crate::base::{Result, refuse};
use crate::storage::{Address, Location};

/// Whoever gives a destination one of these endings expects a file of that format.
const FILE_ENDINGS: [&str; 45] = [
    "avi", "bmp", "btf", "csv", "czi", "dcm", "dv", "gif", "gz", "h5", "hdf", "hdf5", "ims", "jp2", "jpeg",
    "jpg", "json", "lif", "lsm", "mat", "mp4", "mrc", "n5", "nc", "nd2", "ndpi", "nii", "npy", "npz", "nrrd",
    "oib", "oif", "oir", "parquet", "png", "qptiff", "scn", "stk", "svs", "tar", "tf2", "tf8", "tif", "tiff",
    "vsi",
];

/// The location of a Zarr store that is to be written.
pub(crate) fn zarr_destination(address: impl Into<Address>) -> Result<Location> {
    let location = Location::to_write(address)?;
    let name = location.name().to_ascii_lowercase();
    let ending =
        name.rsplit_once('.').map(|(_, ending)| ending).filter(|ending| FILE_ENDINGS.contains(ending));
    // An existing folder with such a name can still be added to, and an existing file gets its own error.
    if let Some(ending) = ending
        && location.kind()?.is_none()
    {
        refuse!(
            location,
            ".{ending} files are not written, only Zarr folders. Give a name such as image.ome.zarr"
        );
    }
    Ok(location)
}
