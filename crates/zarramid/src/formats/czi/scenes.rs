//! Sorts the subblocks of a CZI into images.

use std::collections::{BTreeMap, BTreeSet};

use super::subblock::{CziPixelType, SERIES_DIMENSIONS, Subblock};
use crate::base::{Error, Region, Result};
use crate::formats::input_file::InputFile;

/// The most channels in one image.
const MAX_CHANNELS: usize = 1 << 16;

/// The subblocks that share a scene, a pixel type, a resolution and their other dimensions.
pub(super) struct CziImage {
    pub scene: Option<i32>,
    /// What tells it from the other images of its scene, such as `phase 2`.
    pub qualifiers: Vec<String>,
    pub pixel_type: CziPixelType,
    /// Its pixels for each pixel of the scene. It isn't 1 for a super-resolved or subsampled channel.
    pub zoom: f64,
    /// In the order in which ZEN draws them.
    pub subblocks: Vec<Subblock>,
}

/// Returns the images at full resolution.
pub(super) fn images(mut subblocks: Vec<Subblock>) -> Vec<CziImage> {
    // A lower level may span several scenes, and then belongs to none.
    let has_scenes = subblocks.iter().any(|it| it.scene.is_some());
    subblocks.retain(|it| !it.is_reduced && (it.scene.is_some() || !has_scenes || it.zoom() >= 1.0));
    let channel = |it: &Subblock| (it.scene, it.others, it.start[1]);
    let mut finest = BTreeMap::new();
    for subblock in &subblocks {
        let zoom = finest.entry(channel(subblock)).or_insert(0.0_f64);
        *zoom = zoom.max(subblock.zoom());
    }
    let varies = |at: usize| subblocks.iter().any(|it| it.others[at] != subblocks[0].others[at]);
    let varying = Vec::from_iter((0..SERIES_DIMENSIONS.len()).filter(|&at| varies(at)));

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for subblock in subblocks {
        let zoom = finest[&channel(&subblock)];
        // Lower levels are at most half as fine, give or take their rounding.
        if subblock.zoom() >= 1.0 || subblock.zoom() > 0.9 * zoom {
            let zoom = if subblock.zoom() == 1.0 { 1.0 } else { zoom };
            let key = (subblock.scene, subblock.others, zoom.to_bits(), subblock.pixel_type);
            groups.entry(key).or_default().push(subblock);
        }
    }
    let keys = Vec::from_iter(groups.keys().map(|&(scene, others, ..)| (scene, others)));
    let image = |((scene, others, zoom, pixel_type), mut subblocks): ((_, [i32; 5], _, _), Vec<Subblock>)| {
        subblocks.sort_by_key(|subblock| (subblock.tile, subblock.part, subblock.offset));
        let mut qualifiers =
            Vec::from_iter(varying.iter().map(|&at| format!("{} {}", SERIES_DIMENSIONS[at].1, others[at])));
        if keys.get(keys.partition_point(|key| *key < (scene, others)) + 1) == Some(&(scene, others)) {
            qualifiers
                .extend(subblocks.iter().map(|it| it.start[1]).min().map(|first| format!("channel {first}")));
        }
        CziImage { scene, qualifiers, pixel_type, zoom: f64::from_bits(zoom), subblocks }
    };
    groups.into_iter().map(image).collect()
}

/// Where the subblocks of an image lie.
pub(super) struct CziPlacement {
    /// The file's numbers of the channels that the image has.
    pub channels: Vec<i64>,
    /// The file's index of the first time point.
    pub first_time: i64,
    /// One for each subblock, with the axes tczyx. Each sample of a colour pixel is a channel.
    pub places: Vec<Region>,
}

impl CziImage {
    pub fn placement(&self, file: &InputFile, samples: usize) -> Result<CziPlacement> {
        let mut channels = BTreeSet::new();
        for Subblock { start, shape, .. } in &self.subblocks {
            channels.extend((i64::from(start[1])..).take(MAX_CHANNELS.min(shape[1] as usize)));
            if channels.len() >= MAX_CHANNELS || (samples > 1 && shape[1] > 1) {
                return Err(Error::format(
                    file,
                    "it has too many channels in one image or tile. Export fewer",
                ));
            }
        }
        let channels = Vec::from_iter(channels);
        let start = |subblock: &Subblock, axis: usize| match axis {
            1 => (samples * channels.partition_point(|&channel| channel < subblock.start[1].into())) as i64,
            3.. => ((f64::from(subblock.start[axis]) * self.zoom).round() as i32).into(),
            _ => subblock.start[axis].into(),
        };
        let origin =
            [0, 1, 2, 3, 4].map(|axis| self.subblocks.iter().map(|it| start(it, axis)).min().unwrap_or(0));
        let range = |subblock: &Subblock, axis: usize| {
            let first = (start(subblock, axis) - origin[axis]) as usize;
            first..first + subblock.shape[axis] as usize * if axis == 1 { samples } else { 1 }
        };
        let places = self.subblocks.iter().map(|it| (0..5).map(|axis| range(it, axis)).collect()).collect();
        Ok(CziPlacement { channels, first_time: origin[0], places })
    }
}
