//! Walks a file's chain of pages.

use std::collections::HashSet;

use super::directory::{Directory, MAX_PLANES};
use super::file::TiffFile;
use super::page::Page;
use super::segments::SegmentTable;
use super::tag;
use crate::base::Result;

impl Page {
    /// Returns all pages. Fails if there are none, or if a page's last segment is truncated.
    pub fn scan(file: &TiffFile) -> Result<Vec<Self>> {
        let (mut pages, mut seen, mut offset) = (Vec::new(), HashSet::new(), file.first_directory);
        while offset != 0 {
            if !seen.insert(offset) {
                return Err(file.damaged(format_args!("its chain of pages loops after page {}", pages.len())));
            }
            let directory = Directory::read(file, offset)?;
            // A writer that reserves each directory ahead of time leaves a blank one at the end.
            if directory.is_empty() {
                break;
            }
            if pages.len() == MAX_PLANES {
                return Err(file.unsupported(format_args!("more than {MAX_PLANES} pages")));
            }
            check_vendor_quirks(&directory)?;
            SegmentTable::check_last(&directory, offset)?;
            pages.push(Self::parse(&directory, offset)?);
            offset = directory.next;
        }
        if pages.is_empty() {
            return Err(file.damaged("it has no pages"));
        }
        Ok(pages)
    }
}

/// Rejects LSM and NDPI files whose tables would lead to the wrong pixels, such as 32-bit offsets past 4 GiB.
fn check_vendor_quirks(directory: &Directory) -> Result<()> {
    let file = directory.file;
    let has = |tag| directory.field(tag).is_some();
    if file.offset_size == 4
        && file.input.len > u32::MAX.into()
        && (has(tag::LSM_INFO) || has(tag::NDPI_VERSION))
    {
        return Err(file.unsupported("the offsets of LSM or NDPI files above 4 GiB"));
    }
    // LSM's byte counts are those of the decoded strips.
    if has(tag::LSM_INFO) && directory.integer(tag::COMPRESSION)?.is_some_and(|code| code != 1) {
        return Err(file.unsupported("LSM's compression"));
    }
    Ok(())
}
