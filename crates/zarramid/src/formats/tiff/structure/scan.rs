//! Walking the chain of pages of a file.

use std::collections::HashSet;

use super::directory::{Directory, MAX_PLANES};
use super::file::TiffFile;
use super::page::Page;
use super::segments::SegmentTable;
use super::tag;
use crate::base::Result;

impl Page {
    /// Every page in the file's chain: at least one, and none whose last segment is cut off.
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
            refuse_misleading_tables(&directory)?;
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

/// Two vendors write past 4 GiB with 32-bit offsets, which would lead us to the wrong pixels.
fn refuse_misleading_tables(directory: &Directory) -> Result<()> {
    let file = directory.file;
    let has = |tag| directory.field(tag).is_some();
    if file.word == 4 && file.input.len > u32::MAX.into() && (has(tag::LSM_INFO) || has(tag::NDPI_VERSION)) {
        return Err(file.unsupported("the offsets of LSM or NDPI files above 4 GiB"));
    }
    // Its byte counts are those of the decoded strips.
    if has(tag::LSM_INFO) && directory.integer(tag::COMPRESSION)?.is_some_and(|code| code != 1) {
        return Err(file.unsupported("LSM's compression"));
    }
    Ok(())
}
