//! Locates the other files that a file's metadata refers to.

use std::path::{Component, Path};

use crate::base::{Error, ErrorKind, Result};
use crate::storage::Location;

/// Resolves a `name` in the metadata of `file`. It must stay within that file's folder.
pub(super) fn path_of(file: &Location, name: &str) -> Result<Location> {
    if !stays_inside(name) {
        let problem = format_args!(
            "its metadata names the file {name:?}, which is outside its folder. \
             Export the image again, with all of its files in one folder"
        );
        return Err(Error::format(file, problem));
    }
    Ok(file.parent().unwrap_or_else(|| file.clone()).join(&name.replace('\\', "/")))
}

/// Like [`path_of`], but fails if the file doesn't exist.
pub(super) fn existing(file: &Location, name: &str) -> Result<Location> {
    let path = path_of(file, name)?;
    if !path.is_file()? {
        let message = format!(
            "{file}: part of its image is in {name:?}, which is missing. \
             Put all of the image's files in one folder, under their original names"
        );
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    Ok(path)
}

pub(super) fn is_own_name(file: &Location, name: &str) -> bool {
    file.name() == name
}

fn stays_inside(name: &str) -> bool {
    let harmless = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !name.contains(char::is_control) && Path::new(&name.replace('\\', "/")).components().all(harmless)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_lead_down_but_not_up() {
        assert!(["a.tif", "./a.tif", "z1/a..tif", "z1\\a.tif"].into_iter().all(stays_inside));
        assert!(
            !["../a.tif", "z1/../../a.tif", "..\\a.tif", "/a.tif", "a\x1B.tif"].into_iter().any(stays_inside)
        );
    }
}
