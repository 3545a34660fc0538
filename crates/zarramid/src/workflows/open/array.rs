//! A handle to one array.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value};
use twox_hash::XxHash3_64;

use crate::base::{Error, Monitor, Region, Result, random_u64, volume};
use crate::formats::{
    Dataset, FormatInfo, Reader, SeriesChoice, Source, SourceInfo, ZarrSource, check_current, open_images,
};
use crate::ops::{Blocks, Slice, read_slices, shape_within};
use crate::storage::{Address, DOCUMENTS, Location};
use crate::zarr::{StoredArray, ZarrFormat};

/// A Zarr array, or a level of an [`OmeImage`](crate::Image). Its [`info`](Source::info) has its shape and type.
#[derive(Clone)]
pub struct Array {
    source: Arc<dyn Source>,
    /// Absent unless it is a Zarr array.
    zarr: Option<Arc<StoredArray>>,
    /// Whether its pixels can change while no time that is quick to look up does, as a mosaic's in a bucket.
    pub(super) changes_unseen: bool,
}

impl Array {
    /// Opens a Zarr v2 or v3 array.
    pub fn open(path: impl Into<Address>) -> Result<Self> {
        let location = Location::new(path)?;
        let (FormatInfo { name, .. }, dataset) = open_images(&location, SeriesChoice::Only)?;
        let is_array = matches!(dataset, Dataset::Array(_));
        let source = dataset.into_series().remove(0).source;
        let problem = match source.info() {
            SourceInfo { stored: Some(image), .. } => {
                format!("this is an image. Open it as one, or open its level {:?}", image.levels[0].0.path)
            }
            SourceInfo { array: Some(_), .. } => return Ok(Self::of_plain(source)),
            _ if is_array => format!("this is a {name} file, not a Zarr array. Convert it first"),
            _ => format!("this is a {name}, not a Zarr array. Open it as an image"),
        };
        Err(Error::format(location, problem))
    }

    /// The source of a [`Dataset::Array`].
    pub(super) fn of_plain(source: Arc<dyn Source>) -> Self {
        Self { zarr: source.info().array.clone(), ..source.into() }
    }

    pub(super) fn of_zarr(source: ZarrSource) -> Self {
        Self::of_plain(Arc::new(source))
    }

    fn stored(&self) -> Option<&StoredArray> {
        self.zarr.as_deref()
    }

    /// The shape in which it is best read: a Zarr array's chunks, or a file's tiles, strips or planes.
    pub fn chunks(&self) -> Vec<usize> {
        let SourceInfo { shape, block, .. } = self.info();
        let mut chunks = block.clone();
        if self.zarr.is_none() && block.iter().rev().take(2).all(|&length| length == 1) {
            chunks.iter_mut().zip(shape).rev().take(2).for_each(|(chunk, &length)| *chunk = length);
        }
        chunks
    }

    /// The shape of its shards, if it has any.
    pub fn shards(&self) -> Option<&[usize]> {
        self.stored()?.shards()
    }

    /// The version of Zarr, if it is a Zarr array.
    pub fn zarr_format(&self) -> Option<ZarrFormat> {
        Some(self.stored()?.node.format)
    }

    /// The names of its codecs, such as `blosc-zstd:1`, if it is a Zarr array.
    pub fn codec(&self) -> Option<String> {
        let names = &self.stored()?.pipeline.names;
        Some(if names.is_empty() { "none".into() } else { names.join(" + ") })
    }

    /// The array's own attributes.
    pub fn attrs(&self) -> Map<String, Value> {
        self.stored().map(StoredArray::attributes).unwrap_or_default()
    }

    /// `count` blocks of whole chunks, or one per chunk if there aren't that many.
    ///
    /// The first axis is cut, and further axes only where it has too few chunks.
    pub fn blocks_by_count(&self, count: usize) -> Result<Blocks> {
        Blocks::counted(&self.info().shape, &self.cuts(), count)
    }

    /// Blocks of `shape`, rounded up to whole chunks.
    pub fn blocks_by_shape(&self, shape: &[usize]) -> Result<Blocks> {
        Blocks::shaped(&self.info().shape, &self.cuts(), shape)
    }

    /// The largest shape of whole shards, or else chunks, that is within `bytes`; at least one chunk.
    pub fn block_shape_within(&self, bytes: usize) -> Vec<usize> {
        let fits = |shards: &&[usize]| volume(shards) <= bytes / self.info().dtype.size();
        shape_within(self.info(), self.shards().filter(fits).unwrap_or(&self.cuts()), bytes).to_vec()
    }

    /// Its chunks, which have a length even on an empty axis.
    fn cuts(&self) -> Vec<usize> {
        self.chunks().into_iter().map(|length| length.max(1)).collect()
    }

    /// False once it has been replaced or has grown.
    pub fn is_latest(&self) -> bool {
        self.stored().map_or_else(|| self.is_current(), |array| array.node.is_latest())
    }

    /// A number that changes when the array is overwritten. It comes from the sizes and times of a few files.
    pub fn revision(&self) -> Result<u64> {
        let files = match self.stored() {
            Some(array) if !array.node.location.capabilities().folder_times => {
                vec![array.node.main_document()]
            }
            Some(array) => DOCUMENTS.map(|name| array.node.location.join(name)).into(),
            None => self.info().files.clone(),
        };
        let stamps =
            files.first().map(|first| first.each(&files, Location::stamp)).transpose()?.unwrap_or_default();
        Ok(XxHash3_64::oneshot(format!("{stamps:?}").as_bytes()))
    }

    /// A number that changes whenever zarramid changes a pixel of it, and is otherwise the same in every process.
    pub fn state(&self) -> Result<u64> {
        let folder = self
            .stored()
            .map(|array| &array.node.location)
            .filter(|folder| folder.capabilities().folder_times);
        let changed = folder.map(Location::stamp).transpose()?.flatten().map(|stamp| stamp.modified);
        // Where times are whole seconds, a write that is yet to come may get the same one.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let is_ambiguous = changed
            .map(Duration::from_nanos)
            .is_some_and(|time| time.subsec_nanos() == 0 && time.abs_diff(now) < Duration::from_secs(3));
        if is_ambiguous || self.changes_unseen {
            return Ok(random_u64());
        }
        Ok(XxHash3_64::oneshot(
            format!("{} {changed:?} {:?}", self.revision()?, self.info().shape).as_bytes(),
        ))
    }

    /// Decodes the pixels that one slice per axis selects into `out`, little-endian and in C order.
    ///
    /// Only the chunks that hold such pixels are read, on `threads` threads or else on every CPU.
    pub fn read(
        &self,
        slices: &[Slice],
        out: &mut [u8],
        threads: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let read = read_slices(&*self.source, slices, out, threads, monitor);
        check_current(self).and(read)
    }
}

/// Any source can be sliced.
impl From<Arc<dyn Source>> for Array {
    fn from(source: Arc<dyn Source>) -> Self {
        Self { source, zarr: None, changes_unseen: false }
    }
}

impl Source for Array {
    fn info(&self) -> &SourceInfo {
        self.source.info()
    }

    fn is_current(&self) -> bool {
        self.source.is_current()
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        self.source.occupied()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.source.reader()
    }
}
