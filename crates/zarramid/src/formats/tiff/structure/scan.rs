//! Walks a file's chain of pages.

use std::collections::HashSet;

use super::directory::Directory;
use super::file::{TiffFile, TiffVariant};
use super::page::Page;
use super::segments::SegmentTable;
use super::tag;
use crate::base::{Result, if_usable};
use crate::formats::dimensions::MAX_PLANES;

impl Page {
    /// Returns all pages. Fails if there are none, or if a page's last segment is truncated.
    pub fn scan(file: &TiffFile) -> Result<Vec<Self>> {
        let variant = detect_variant(file)?;
        file.variant.get_or_init(|| variant);
        let mut offset =
            if variant == TiffVariant::WideNdpi { file.wide_first_directory } else { file.first_directory };
        let (mut pages, mut seen) = (Vec::new(), HashSet::new());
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

fn detect_variant(file: &TiffFile) -> Result<TiffVariant> {
    let first_has = |offset, variant, tag| {
        Directory::read_as(file, offset, variant).map(|first| first.field(tag).is_some())
    };
    let is_too_large = file.offset_size == 4 && file.input.len > u32::MAX.into();
    if is_too_large
        && if_usable(first_has(file.wide_first_directory, TiffVariant::WideNdpi, tag::NDPI_VERSION))?
            == Some(true)
    {
        return Ok(TiffVariant::WideNdpi);
    }
    let is_lsm =
        file.first_directory != 0 && first_has(file.first_directory, TiffVariant::Standard, tag::LSM_INFO)?;
    Ok(if is_lsm { TiffVariant::Lsm } else { TiffVariant::Standard })
}
