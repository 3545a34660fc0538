//! An HDF5 dataset as a source.

use std::sync::Arc;

use hdf5_reader::error::Error as Hdf5Error;
use hdf5_reader::{Dataset, Datatype, H5Type, SliceInfo, SliceInfoElem};

use super::attributes::sample_type;
use super::file::Hdf5Input;
use crate::base::{ByteOrder, Dims, Error, Grid, Region, Result, View, volume};
use crate::formats::picture::MAX_TILE_BYTES;
use crate::formats::raw::{PIECE_BYTES, efficient_read, packed_strides};
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};

pub(crate) struct Hdf5Array {
    file: Arc<Hdf5Input>,
    dataset: Dataset,
    order: ByteOrder,
    /// A format may change the type to another of the same size.
    pub info: SourceInfo,
}

impl Hdf5Array {
    /// Opens the dataset at `path`, which the file's own layout says is there.
    pub fn open(file: &Arc<Hdf5Input>, path: &str) -> Result<Self> {
        let dataset = file
            .dataset(path)?
            .ok_or_else(|| Error::damaged(&file.location, format_args!("it lacks {path:?}")))?;
        Self::new(file, path, dataset)
    }

    pub(super) fn new(file: &Arc<Hdf5Input>, path: &str, dataset: Dataset) -> Result<Self> {
        let origin = format!("{}/{}", file.location, path.escape_debug());
        let Some((dtype, order)) = sample_type(dataset.dtype()) else {
            return Err(Error::format(origin, "it doesn't hold plain numbers. Give a dataset of pixels"));
        };
        let shape = Dims::from_iter(dataset.shape().iter().map(|&len| len as usize));
        let chunks = dataset
            .chunks()
            .map(|chunks| Vec::from_iter(chunks.iter().take(shape.len()).map(|&len| len as usize)));
        let chunk_bytes = chunks.as_ref().map_or(1, |chunks| volume(chunks).saturating_mul(dtype.size()));
        if chunks.as_ref().is_some_and(|chunks| chunks.len() < shape.len())
            || chunk_bytes == 0
            || dataset
                .max_dims()
                .is_some_and(|most| dataset.shape().iter().zip(most).any(|(len, most)| len > most))
            || volume(&shape) > isize::MAX as usize / 8
        {
            return Err(Error::damaged(
                origin,
                format_args!("it claims the shape {shape:?} in chunks of {chunks:?}"),
            ));
        }
        if chunk_bytes > MAX_TILE_BYTES {
            return Err(Error::format(origin, "chunks above 1 GiB are not read. Save it with smaller ones"));
        }
        file.check_bits(&dataset)?;
        file.check_chunk_index(&dataset)?;
        let mut info = SourceInfo::new(origin, &shape, dtype);
        info.files = vec![file.location.clone()];
        // A piece is held twice, and one of its chunks as it is stored and after each filter.
        info.reader_memory = 2 * PIECE_BYTES.max(chunk_bytes) + 3 * chunk_bytes;
        match chunks {
            Some(chunks) => {
                info.block = chunks.iter().zip(&shape).map(|(&chunk, &len)| chunk.min(len.max(1))).collect()
            }
            None => info.efficient_read = efficient_read(&packed_strides(&shape, dtype)),
        }
        Ok(Self { file: file.clone(), dataset, order, info })
    }

    fn read_as<const SIZE: usize>(&self, piece: &Region, receive: &mut Receiver) -> Result<()> {
        let slice = |range: std::ops::Range<usize>| SliceInfoElem::Slice {
            start: range.start as u64,
            end: range.end as u64,
            step: 1,
        };
        let selection = SliceInfo { selections: piece.ranges().map(slice).collect() };
        let samples = self.file.call(|_| self.dataset.read_slice::<StoredSample<SIZE>>(&selection))?;
        let samples = Vec::from_iter(samples.into_raw_vec_and_offset().0.into_iter().map(|sample| sample.0));
        receive(
            piece,
            &View::new(samples.as_flattened(), self.info.dtype, &piece.shape)?.with_byte_order(self.order),
        )
    }
}

impl Source for Hdf5Array {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &Hdf5Array {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let SourceInfo { shape, block, dtype, .. } = &self.info;
        // A piece is whole chunks, and as long as the region on its last axes.
        let chunks = Grid::new(shape, block);
        let (mut counts, touched) = (Dims::from_elem(1, shape.len()), chunks.touching(region));
        let mut room = PIECE_BYTES / dtype.size() / volume(block);
        for (count, &available) in counts.iter_mut().zip(&touched.shape).rev() {
            *count = room.clamp(1, available);
            room /= *count;
        }
        for indices in Grid::new(&touched.shape, &counts).split(Region::whole(&touched.shape)) {
            let piece = chunks.covered_by(&indices.placed_in(&touched)).intersect(region);
            match dtype.size() {
                1 => self.read_as::<1>(&piece, receive),
                2 => self.read_as::<2>(&piece, receive),
                4 => self.read_as::<4>(&piece, receive),
                _ => self.read_as::<8>(&piece, receive),
            }?;
        }
        Ok(())
    }
}

/// A sample as the file has it. The library copies these without converting them.
#[derive(Clone)]
#[repr(transparent)]
struct StoredSample<const SIZE: usize>([u8; SIZE]);

impl<const SIZE: usize> H5Type for StoredSample<SIZE> {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque { size: SIZE as u32, tag: String::new() }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> Result<Self, Hdf5Error> {
        bytes
            .first_chunk()
            .map(|&bytes| Self(bytes))
            .ok_or_else(|| Hdf5Error::InvalidData("a sample is cut short".into()))
    }

    fn element_size(_: &Datatype) -> usize {
        SIZE
    }

    fn decode_vec(bytes: &[u8], _: &Datatype, count: usize) -> Option<Result<Vec<Self>, Hdf5Error>> {
        Some(Ok(bytes.as_chunks().0.get(..count)?.iter().copied().map(Self).collect()))
    }

    fn native_copy_compatible(_: &Datatype) -> bool {
        true
    }
}
