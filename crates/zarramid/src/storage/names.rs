//! File names that have a fixed meaning in any store.

/// Whether a file manager made a file of this name, and nobody meant to.
pub(crate) fn is_left_by_desktop(name: &str) -> bool {
    name.starts_with("._")
        || [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX"]
            .iter()
            .any(|it| name.eq_ignore_ascii_case(it))
}

/// The metadata files of a node, in the order of writing: what makes a node an image or an array is last.
pub(crate) const DOCUMENTS: [&str; 4] = [".zgroup", ".zattrs", ".zarray", "zarr.json"];

/// The folder in which a write keeps its own files.
pub(crate) const PRIVATE_FOLDER: &str = ".zarramid";

/// Whether a file is one that leaves a folder as good as empty.
pub(crate) fn is_ignored(name: &str) -> bool {
    [PRIVATE_FOLDER, ".zmetadata"].contains(&name) || is_left_by_desktop(name)
}
