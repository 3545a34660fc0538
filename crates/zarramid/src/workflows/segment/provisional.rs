//! One block's labels before they are renumbered, and the file that keeps them.

use std::collections::HashMap;

use twox_hash::XxHash3_64;

use super::components::components;
use crate::base::{Buffer, DType, Dims, Error, ErrorKind, Region, Result, View, volume, with_type};
use crate::ops::{BlockPosition, Tiling, label_id, unfit};
use crate::storage::Location;

/// Stands for the first pixel of an object that the block sees only in its halo.
pub(super) const NOWHERE: u64 = u64::MAX;

#[derive(PartialEq)]
pub(super) struct Provisional {
    /// The block, and one pixel of its halo.
    pub region: Region,
    /// For each pixel of that, 0 or an object's number, from 1.
    pub ids: Vec<u32>,
    /// For each object, the place in C order, in the whole image, of the first pixel that the block owns.
    pub firsts: Vec<u64>,
}

/// A block with the one pixel of its halo that stitching needs.
pub(super) fn kept_region(tiling: &Tiling, number: usize) -> Region {
    tiling.grown(&tiling.position(number).region, &tiling.reach())
}

impl Provisional {
    /// From what the function returned for the block and its halo.
    #[allow(clippy::useless_conversion)]
    pub fn new(tiling: &Tiling, position: &BlockPosition, labels: &View) -> Result<Self> {
        let long = |shape: &[usize]| Dims::from_iter(shape.iter().copied().filter(|&length| length != 1));
        if long(labels.shape()) != long(position.outer.shape()) {
            let problem = format!(
                "shape {:?}. Return one label for each pixel: {:?}",
                labels.shape(),
                position.outer.shape()
            );
            return Err(unfit(ErrorKind::Invalid, position, problem));
        }
        let (region, mut all, mut kept) =
            (kept_region(tiling, position.number), Buffer::default(), Buffer::default());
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
                float: {
        let ids = bytemuck::cast_slice::<_, T>(&kept).iter().map(|&id| Ok(number(label_id(id.into())?.into())));
        ids.collect::<Result<_, _>>().map_err(|problem| unfit(ErrorKind::Type, position, problem))?
        });
        if let Some(id) = numbers.keys().min().filter(|&&id| id < 0) {
            return Err(unfit(
                ErrorKind::Invalid,
                position,
                format!("the id {id}. Use 0 for the background, and positive ids"),
            ));
        }

        let (mut firsts, image) = (vec![NOWHERE; numbers.len()], Region::whole(&tiling.shape));
        for mut rows in tiling.owned(position.number) {
            let width = rows.shape.last_mut().map_or(1, |width| std::mem::replace(width, 1));
            for start in rows.indices() {
                for (&id, place) in
                    ids[region.position(&start)..][..width].iter().zip(image.position(&start) as u64..)
                {
                    firsts[id as usize] = firsts[id as usize].min(place);
                }
            }
        }
        firsts.remove(0);
        Ok(Self { region, ids, firsts })
    }

    pub fn at(&self, index: &[usize]) -> u32 {
        self.ids[self.region.position(index)]
    }

    /// A zstd frame of `ids` and then `firsts`, followed by the frame's XXH3-64.
    pub fn save(&self, file: &Location, workspace: &Location) -> Result<()> {
        let plain = [bytemuck::cast_slice::<_, u8>(&self.ids), bytemuck::cast_slice(&self.firsts)].concat();
        let mut bytes =
            zstd::bulk::compress(&plain, 1).map_err(|cause| Error::io(file, "compress it", cause))?;
        bytes.extend(XxHash3_64::oneshot(&bytes).to_le_bytes());
        file.write(&bytes, workspace)
    }

    /// `None` if the file is gone or damaged.
    pub fn load(file: &Location, region: Region) -> Result<Option<Self>> {
        let parse = |bytes: Vec<u8>| {
            let (frame, checksum) = bytes.split_last_chunk()?;
            (XxHash3_64::oneshot(frame).to_le_bytes() == *checksum).then_some(())?;
            let plain = zstd::decode_all(frame).ok()?;
            let (ids, firsts) = plain.split_at_checked(4 * volume(&region.shape))?;
            let ids = ids.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
            Some(Self {
                region,
                ids,
                firsts: firsts.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
            })
        };
        Ok(file.read()?.and_then(parse))
    }
}
