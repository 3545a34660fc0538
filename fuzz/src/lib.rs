//! What the targets share: turning an input into files, and reading those as a user would.

use std::fs;
use std::path::{Component, Path};

use tempfile::TempDir;
use zarramid::{Array, Image, Slice, Source, open_source};

/// What stands before each file of a bundle. Its name follows, up to the end of the line.
const MARK: &[u8] = b"\n==FILE ";
/// How many pixels are read along each axis, at both ends.
const SIDE: usize = 3;

/// A folder with the files of a bundle.
pub fn unbundle(mut bundle: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    while !bundle.is_empty() {
        let end = bundle.windows(MARK.len()).position(|window| window == MARK).unwrap_or(bundle.len());
        let mut parts = bundle[..end].splitn(2, |&byte| byte == b'\n');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        if Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
            let path = folder.path().join(name);
            // Not every name can be a file's.
            _ = fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(&path, parts.next().unwrap_or_default()));
        }
        bundle = bundle.get(end + MARK.len()..).unwrap_or_default();
    }
    folder
}

/// Reads the metadata and two corners of all that is at `path`. Errors are fine; panics and hangs are not.
pub fn examine(path: &Path) {
    match Image::open(path, None).or_else(|_| Image::open(path, Some(1))) {
        Ok(image) => {
            image.levels().iter().take(2).for_each(read_corners);
            for name in image.label_names().unwrap_or_default().iter().take(2) {
                image.label(name).iter().for_each(|label| read_corners(&label.levels()[0]));
            }
            for name in image.roi_table_names().unwrap_or_default().iter().take(4) {
                _ = image.rois(name);
            }
        }
        Err(_) => open_source(path, None).into_iter().for_each(|source| read_corners(&source.into())),
    }
}

fn read_corners(array: &Array) {
    let info = array.info();
    for at_end in [false, true] {
        let slice = |(axis, &length): (usize, &usize)| {
            let count = length.min(if axis < 5 { SIDE } else { 1 });
            Slice { start: if at_end { length - count } else { 0 }, step: 1, count }
        };
        let slices = Vec::from_iter(info.shape.iter().enumerate().map(slice));
        let mut pixels =
            vec![0; slices.iter().map(|slice| slice.count).product::<usize>() * info.dtype.size()];
        _ = array.read(&slices, &mut pixels, Some(1), &mut ());
    }
}
