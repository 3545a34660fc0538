//! The levels of a stored image whose pyramid zarramid made, and so can keep up to date.

use serde_json::json;

use crate::base::{Dims, Error, Grid, Region, Result, volume, zip_with};
use crate::formats::open_stored_image;
use crate::kernels::MAX_WINDOW;
use crate::pyramid::plan::Pyramid;
use crate::storage::Location;
use crate::zarr::{Downsampling, StoredArray, StoredImage, read_json};

#[derive(Clone)]
pub(super) struct Levels {
    /// Finest first.
    pub arrays: Vec<StoredArray>,
    pub downsampling: Downsampling,
}

impl Levels {
    /// Reads the current metadata of the image at `location`.
    pub fn open(location: &Location) -> Result<(StoredImage, Self)> {
        let image = open_stored_image(location)?;
        Self::of(&image).map(|levels| (image, levels))
    }

    fn of(image: &StoredImage) -> Result<Self> {
        let refusal = |cause: &str| {
            let remedy =
                "Rebuild the lower levels with build_pyramid (zarramid pyramid), which keeps level 0";
            Error::invalid(format!("this image can't be written to, since {cause}. {remedy}"))
                .at(&image.node.location)
        };
        image.writable_version()?;
        if !image.missing.is_empty() {
            return Err(refusal("some of its lower levels are missing"));
        }
        let downsampling =
            image.downsampling.clone().ok_or_else(|| refusal("another tool has made its levels"))?;
        let mut arrays = Vec::from_iter(image.levels.iter().map(|(_, array)| array.clone()));
        arrays.iter_mut().for_each(|array| array.is_shared = array.node.location.capabilities().shared_locks);
        arrays.iter().try_for_each(|array| array.encoding().map(drop))?;

        let mut levels = Self { arrays, downsampling };
        // An append sets the levels' lengths one by one, so they may differ. Level 0 has the true length.
        if levels.can_grow() {
            levels.set_length(levels.length());
        }
        let is_downsampled = |(pair, factors): (&[StoredArray], &Dims)| {
            pair[1].dtype == pair[0].dtype
                && pair[1].shape == zip_with(&pair[0].shape, factors, usize::div_ceil)
                && volume(factors) <= MAX_WINDOW
        };
        let is_consistent = levels.downsampling.method.check(levels.first().dtype).is_ok()
            && levels.arrays.windows(2).zip(&levels.downsampling.steps).all(is_downsampled);
        if is_consistent { Ok(levels) } else { Err(refusal("its lower levels don't match level 0")) }
    }

    /// Returns the levels that `pyramid` will have once it is stored in `folder`.
    pub fn planned(pyramid: &Pyramid, folder: &Location) -> Result<Self> {
        let arrays = pyramid.levels.iter().map(|level| level.layout.stored_at(folder.join(&level.path)));
        let steps = pyramid.levels.iter().filter_map(|level| level.factors.clone()).collect();
        Ok(Self {
            arrays: arrays.collect::<Result<_>>()?,
            downsampling: Downsampling { method: pyramid.method, steps },
        })
    }

    pub fn first(&self) -> &StoredArray {
        &self.arrays[0]
    }

    /// Whether no level downsamples the first axis.
    pub fn can_grow(&self) -> bool {
        self.downsampling.steps.iter().all(|factors| factors[0] == 1)
    }

    /// Returns the length of the first axis.
    pub fn length(&self) -> usize {
        self.first().shape[0]
    }

    /// Whether the stored metadata of level 0 still has this shape.
    pub fn has_stored_length(&self) -> bool {
        let stored = read_json(&self.first().node.main_document()).ok().flatten();
        stored.is_some_and(|stored| stored.get("shape") == Some(&json!(self.first().shape)))
    }

    /// Returns a copy whose first axis has this length.
    pub fn with_length(&self, length: usize) -> Self {
        let mut levels = self.clone();
        levels.set_length(length);
        levels
    }

    fn set_length(&mut self, length: usize) {
        self.arrays.iter_mut().for_each(|array| array.shape[0] = length);
    }

    /// Returns the region of all frames from `start` on.
    pub fn frames_from(&self, start: usize) -> Region {
        Region::whole(&self.first().shape).with_range(0, start..self.length())
    }

    /// Returns the grid of cells of a level, which must not be the last.
    pub fn cells(&self, number: usize) -> Grid {
        self.arrays[number].cell_grid(&self.downsampling.steps[number])
    }
}
