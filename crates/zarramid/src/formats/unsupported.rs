//! The error for a path that no format recognises.

use super::input::Input;
use crate::base::Error;
use crate::zarr::child_nodes;

/// Returns the error for an unrecognised `input`. `known` has the names of all formats.
pub(super) fn unsupported(input: &Input, known: &[&str]) -> Error {
    let location = input.location();
    let problem = match input {
        Input::Missing(_) | Input::Several(_) => return Error::not_found(location),
        Input::File(..) if location.is_zip_path() => {
            return Error::format(location, "a zip file is read only from a disk. Download it first");
        }
        Input::File(_, header) if header.is_empty() => "the file is empty",
        Input::File(..) => "this kind of file is not read",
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
