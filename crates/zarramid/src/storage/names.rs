//! File names that have a fixed meaning in any store.

/// Whether `name` is a hidden file that macOS or Windows adds to folders.
pub(crate) fn is_os_metadata(name: &str) -> bool {
    name.starts_with("._")
        || [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX"]
            .iter()
            .any(|it| name.eq_ignore_ascii_case(it))
}

/// The metadata files of a node in write order. The file that defines an image or array comes last.
pub(crate) const DOCUMENTS: [&str; 4] = [".zgroup", ".zattrs", ".zarray", "zarr.json"];

/// The folder inside a node that holds a write's lock, journal and staged files.
pub(crate) const PRIVATE_FOLDER: &str = ".zarramid";

/// The lock file in the private folder.
pub(super) const LOCK: &str = "lock";

/// The file in a group that says that its consolidated metadata has been removed, and is to be made again.
pub(crate) const RECONSOLIDATE: &str = ".zarramid-consolidate";

/// Whether a folder that holds only `name` still counts as empty.
pub(crate) fn is_ignored(name: &str) -> bool {
    [PRIVATE_FOLDER, RECONSOLIDATE, ".zmetadata"].contains(&name) || is_os_metadata(name)
}
