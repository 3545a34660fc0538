//! The options of a thumbnail, and the thumbnail of a single image.

use super::composite::Composite;
use super::picture::Picture;
use crate::base::{Monitor, Result, refuse};
use crate::workflows::open::Image;

const MAX_SIZE: i64 = 4096;

/// What a thumbnail shows.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThumbnailOptions {
    /// The longer side of the image, or of a plate's grid, in pixels. Default: 512, or 1024 for a plate.
    pub size: Option<i64>,
    /// Whether to outline the objects of the label images.
    pub labels: bool,
}

impl Default for ThumbnailOptions {
    fn default() -> Self {
        Self { size: None, labels: true }
    }
}

impl ThumbnailOptions {
    pub(super) fn size_or(&self, default: usize) -> Result<usize> {
        match self.size {
            None => Ok(default),
            Some(size @ 1..=MAX_SIZE) => Ok(size as usize),
            Some(size) => refuse!("a thumbnail's size can't be {size}. Give from 1 to {MAX_SIZE} pixels"),
        }
    }
}

impl Image {
    /// Draws the channels in their colours, with a scale bar, at the middle plane of the first time point.
    pub fn thumbnail(&self, options: &ThumbnailOptions, monitor: &mut dyn Monitor) -> Result<Picture> {
        let size = options.size_or(512)?;
        let composite = Composite::read(self, size, options.labels, None, monitor)?;
        let mut picture = composite.paint(&composite.windows());
        picture.add_scale_bar(composite.metres_per_pixel);
        Ok(picture)
    }
}
