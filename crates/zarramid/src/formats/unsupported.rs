//! The error for a path that no format recognises.

use std::path::Path;

use super::input::Input;
use crate::base::Error;
use crate::zarr::child_nodes;

/// The extension and signature of each vendor format that bioio reads. The extension also names its plugin.
const BIOIO_FORMATS: [(&str, &[u8]); 3] =
    [("czi", b"ZISRAWFI"), ("nd2", b"\xDA\xCE\xBE\x0A"), ("lif", b"\x70\0\0\0")];

/// Returns an error with conversion instructions if the file is in one of [`BIOIO_FORMATS`].
fn bioio_error(path: &Path, header: &[u8]) -> Option<Error> {
    let is_named = |wanted: &str| path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(wanted));
    let (format, _) = BIOIO_FORMATS
        .iter()
        .find(|(extension, signature)| header.starts_with(signature) || is_named(extension))?;
    // A JSON string is also a valid Python literal.
    let literal = serde_json::Value::from(path.to_string_lossy());
    let problem = format!(
        "{} files are read through bioio. \
         Run `pip install bioio bioio-{format} \"zarramid[dask]\"`, and then in Python:

    import zarramid as zm
    from bioio import BioImage

    image = BioImage({literal})
    zm.write_image(image.xarray_dask_data, \"image.ome.zarr\", units=\"um\")",
        format.to_uppercase()
    );
    Some(Error::format(path.display(), problem))
}

/// Returns the error for an unrecognised `input`. `known` has the names of all formats.
pub(super) fn unsupported(input: &Input, known: &[&str]) -> Error {
    let location = input.location();
    let problem = match input {
        Input::Missing(_) | Input::Several(_) => return Error::not_found(location),
        Input::File(..) if location.is_zip_path() => {
            return Error::format(location, "a zip file is read only from a disk. Download it first");
        }
        Input::File(_, header) if header.is_empty() => "the file is empty",
        Input::File(_, header) => match bioio_error(location.path(), header) {
            Some(error) => return error,
            None => "this kind of file is not read",
        },
        Input::Folder(..) => match child_nodes(location) {
            Err(error) => return error,
            Ok(stores) if stores.is_empty() => "this folder is not a Zarr store, and has no pictures",
            Ok(stores) => {
                let problem = format!(
                    "this folder is not a Zarr store. Give one within it, such as {stores:?}. If a write of \
                     several series stopped here, run it again with --resume"
                );
                return Error::format(location, problem);
            }
        },
    };
    Error::format(location, format_args!("{problem}. Give one of these: {}", known.join(", ")))
}
