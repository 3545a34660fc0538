//! The stored state of a mosaic.

use super::levels::Levels;
use crate::base::{Error, Result, refuse};
use crate::pyramid::plan::Extent;
use crate::storage::Location;
use crate::zarr::{LiveRecord, MosaicRecord, StoredImage};

pub(super) struct MosaicState {
    pub image: StoredImage,
    pub levels: Levels,
    pub record: LiveRecord,
    pub mosaic: MosaicRecord,
    pub extent: Extent,
}

impl MosaicState {
    pub fn read(location: &Location) -> Result<Self> {
        let (image, levels) = Levels::open(location)?;
        let (record, first) = (LiveRecord::of(&image)?, levels.first());
        let Some(mosaic) = record.mosaic.clone() else {
            refuse!(
                location,
                "this image is not a mosaic. Open it as an image for writing, or create a mosaic"
            );
        };
        if !mosaic.is_sound(first.shape.len()) {
            return Err(Error::damaged(location, "the mosaic's metadata is inconsistent"));
        }
        Ok(Self { extent: Extent::of(&mosaic, &first.shape), image, levels, record, mosaic })
    }
}
