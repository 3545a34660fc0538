//! Rejects a destination whose extension names a format other than Zarr.

use super::tiff::{EXPORT_FORMAT, ExportFile};
use crate::base::{Result, refuse};
use crate::storage::{Address, Location};

/// A user who gives a destination one of these extensions expects a file of that format.
const FILE_EXTENSIONS: [&str; 45] = [
    "avi", "bmp", "btf", "csv", "czi", "dcm", "dv", "gif", "gz", "h5", "hdf", "hdf5", "ims", "jp2", "jpeg",
    "jpg", "json", "lif", "lsm", "mat", "mp4", "mrc", "n5", "nc", "nd2", "ndpi", "nii", "npy", "npz", "nrrd",
    "oib", "oif", "oir", "parquet", "png", "qptiff", "scn", "stk", "svs", "tar", "tf2", "tf8", "tif", "tiff",
    "vsi",
];

/// Returns the location of a Zarr store to write, after checking its extension.
pub(crate) fn zarr_destination(address: impl Into<Address>) -> Result<Location> {
    let location = Location::to_write(address)?;
    let name = location.name().to_ascii_lowercase();
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    // An existing folder with such a name can still be added to, and an existing file gets its own error.
    if let Some(extension) = extension
        && FILE_EXTENSIONS.contains(&extension)
        && location.kind()?.is_none()
    {
        if ExportFile::is_asked_by(&location) {
            refuse!(
                location,
                "only convert writes an {}. Write OME-Zarr here, and convert that",
                EXPORT_FORMAT.name
            );
        }
        let other =
            if extension.starts_with("tif") { ", or one that ends in .ome.tif for convert" } else { "" };
        refuse!(
            location,
            ".{extension} files are not written, only Zarr folders. Give a name such as image.ome.zarr{other}"
        );
    }
    Ok(location)
}
