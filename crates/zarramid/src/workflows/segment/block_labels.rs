//! The labels of one block before renumbering, and the file in which they are saved.

use std::collections::HashMap;

use twox_hash::XxHash3_64;

use super::components::components;
use crate::base::{Buffer, DType, Dims, Error, ErrorKind, Region, Result, View, volume, with_type};
use crate::ops::{BlockPosition, Tiling, invalid_result, label_id};
use crate::storage::Location;

/// The "first pixel" of an object that lies only in the block's halo.
pub(super) const HALO_ONLY: u64 = u64::MAX;

#[derive(PartialEq)]
pub(super) struct BlockLabels {
    /// The block plus one pixel of its halo.
    pub region: Region,
    /// For each pixel of `region`, 0 or the number of an object, from 1.
    pub ids: Vec<u32>,
    /// For each object, the image-wide C-order index of its first pixel that this block owns.
    pub first_pixels: Vec<u64>,
}

/// Returns the block's region plus the one pixel of halo that stitching needs.
pub(super) fn saved_region(tiling: &Tiling, number: usize) -> Region {
    tiling.grown(&tiling.position(number).region, &tiling.stitching_halo())
}

/// Returns the first pixel and the length of each row that the block `number` owns.
fn owned_rows(tiling: &Tiling, number: usize) -> impl Iterator<Item = (Dims, usize)> {
    tiling.owned(number).into_iter().flat_map(|mut rows| {
        let width = rows.shape.last_mut().map_or(1, |width| std::mem::replace(width, 1));
        rows.indices().map(move |start| (start, width))
    })
}

impl BlockLabels {
    /// Validates and renumbers the `labels` that the function returned for a block and its halo.
    #[allow(clippy::useless_conversion)]
    pub fn new(tiling: &Tiling, position: &BlockPosition, labels: &View) -> Result<Self> {
        let squeezed = |shape: &[usize]| Dims::from_iter(shape.iter().copied().filter(|&length| length != 1));
        if squeezed(labels.shape()) != squeezed(position.outer.shape()) {
            let problem = format!(
                "shape {:?}. Return one label for each pixel: {:?}",
                labels.shape(),
                position.outer.shape()
            );
            return Err(invalid_result(ErrorKind::Invalid, position, problem));
        }
        let (region, mut all, mut kept) =
            (saved_region(tiling, position.number), Buffer::default(), Buffer::default());
        labels.copied_to(&mut all);
        let objects = (labels.dtype() == DType::Bool).then(|| components(&all, position.outer.shape()));
        let (bytes, dtype) = objects
            .as_ref()
            .map_or((&*all, labels.dtype()), |ids| (bytemuck::cast_slice(ids), DType::UInt32));
        View::dense(bytes, dtype, position.outer.shape())
            .part(&region.relative_to(&position.outer))
            .copied_to(&mut kept);

        let (mut numbers, mut last) = (HashMap::from([(0_i128, 0_u32)]), (0, 0));
        let mut number = |id: i128| {
            if id != last.0 {
                let next = numbers.len() as u32;
                last = (id, *numbers.entry(id).or_insert(next));
            }
            last.1
        };
        let ids: Vec<u32> = with_type!(dtype, T =>
            integer: bytemuck::cast_slice::<_, T>(&kept).iter().map(|&id| number(id.into())).collect(),
            float: bytemuck::cast_slice::<_, T>(&kept)
                .iter()
                .map(|&id| Ok(number(label_id(id.into())?.into())))
                .collect::<Result<_, _>>()
                .map_err(|problem| invalid_result(ErrorKind::Type, position, problem))?
        );
        if let Some(id) = numbers.keys().min().filter(|&&id| id < 0) {
            return Err(invalid_result(
                ErrorKind::Invalid,
                position,
                format!("the id {id}. Use 0 for the background, and positive ids"),
            ));
        }

        let (mut first_pixels, image) = (vec![HALO_ONLY; numbers.len()], Region::whole(&tiling.shape));
        for (start, width) in owned_rows(tiling, position.number) {
            for (&id, pixel_index) in
                ids[region.position(&start)..][..width].iter().zip(image.position(&start) as u64..)
            {
                first_pixels[id as usize] = first_pixels[id as usize].min(pixel_index);
            }
        }
        first_pixels.remove(0);
        Ok(Self { region, ids, first_pixels })
    }

    /// Returns the number of pixels of each object that the block `number` owns.
    pub fn sizes(&self, tiling: &Tiling, number: usize) -> Vec<u64> {
        let mut sizes = vec![0; self.first_pixels.len() + 1];
        for (start, width) in owned_rows(tiling, number) {
            self.ids[self.region.position(&start)..][..width].iter().for_each(|&id| sizes[id as usize] += 1);
        }
        sizes.split_off(1)
    }

    pub fn at(&self, index: &[usize]) -> u32 {
        self.ids[self.region.position(index)]
    }

    /// Writes a zstd frame of `ids` and `first_pixels`, followed by the frame's XXH3-64.
    pub fn save(&self, file: &Location, workspace: &Location) -> Result<()> {
        let plain =
            [bytemuck::cast_slice::<_, u8>(&self.ids), bytemuck::cast_slice(&self.first_pixels)].concat();
        let mut bytes =
            zstd::bulk::compress(&plain, 1).map_err(|cause| Error::io(file, "compress it", cause))?;
        bytes.extend(XxHash3_64::oneshot(&bytes).to_le_bytes());
        file.write(&bytes, workspace)
    }

    /// Returns `None` if the file is missing or damaged.
    pub fn load(file: &Location, region: Region) -> Result<Option<Self>> {
        let parse = |bytes: Vec<u8>| {
            let (frame, checksum) = bytes.split_last_chunk()?;
            (XxHash3_64::oneshot(frame).to_le_bytes() == *checksum).then_some(())?;
            let plain = zstd::decode_all(frame).ok()?;
            let (ids, first_pixels) = plain.split_at_checked(4 * volume(&region.shape))?;
            let ids = ids.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
            Some(Self {
                region,
                ids,
                first_pixels: first_pixels.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
            })
        };
        Ok(file.read()?.and_then(parse))
    }
}
