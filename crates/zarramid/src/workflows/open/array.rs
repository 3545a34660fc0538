//! A handle to one array.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value};
use twox_hash::XxHash3_64;

use crate::base::{Error, Monitor, Region, Result, Slice, random_u64, volume};
use crate::formats::{
    AsStep, Dataset, FormatInfo, Reader, SeriesChoice, Source, SourceInfo, WindowedSource, ZarrSource,
    check_current, open_images,
};
use crate::ops::{Blocks, Patches, check_slices, read_slices, shape_within};
use crate::storage::{Address, DOCUMENTS, Location};
use crate::zarr::{ChunkCache, StoredArray, ZarrFormat};

/// Before a larger read from a bucket, it is worth a round trip to find out that the array has been replaced.
const MAX_UNCHECKED_BYTES: usize = 16 << 20;

/// A Zarr array, or one level of an [`Image`](crate::Image). [`info`](Source::info) gives its shape and type.
#[derive(Clone)]
pub struct Array {
    source: Arc<dyn Source>,
    /// `None` for other formats.
    zarr: Option<Arc<StoredArray>>,
    cache: Option<ChunkCache>,
    /// Whether pixels can change without updating any folder or metadata time, as in a mosaic in a bucket.
    pub(super) has_untracked_changes: bool,
}

impl Array {
    /// Opens a Zarr v2 or v3 array.
    pub fn open(path: impl Into<Address>) -> Result<Self> {
        let location = Location::new(path)?;
        let (FormatInfo { name, .. }, dataset) = open_images(&location, SeriesChoice::Only, false)?;
        let is_array = matches!(dataset, Dataset::Array(_));
        let source = dataset.into_series().remove(0).source;
        let problem = match source.info() {
            SourceInfo { stored: Some(image), .. } => {
                format!(
                    "this is an image, not an array. Open it as an image, or open its level {:?}",
                    image.levels[0].0.path
                )
            }
            SourceInfo { array: Some(_), .. } => return Ok(Self::from_array_source(source)),
            _ if is_array => format!("this is a {name} file, not a Zarr array. Convert it first"),
            _ => format!("this is a {name}, not a Zarr array. Open it as an image"),
        };
        Err(Error::format(location, problem))
    }

    /// Wraps the source of a [`Dataset::Array`].
    pub(super) fn from_array_source(source: Arc<dyn Source>) -> Self {
        Self { zarr: source.info().array.clone(), ..source.into() }
    }

    pub(super) fn from_zarr(source: ZarrSource) -> Self {
        Self::from_array_source(Arc::new(source))
    }

    /// Makes the reads of a Zarr array keep the pixels that they decode in `cache`, and look there first.
    pub fn with_cache(self, cache: ChunkCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    fn stored(&self) -> Option<&StoredArray> {
        self.zarr.as_deref()
    }

    /// Returns the best shape to read in: a Zarr array's chunks, or a file's tiles, strips or planes.
    pub fn chunks(&self) -> Vec<usize> {
        let SourceInfo { shape, block, .. } = self.info();
        let mut chunks = block.clone();
        if self.zarr.is_none() && block.iter().rev().take(2).all(|&length| length == 1) {
            chunks.iter_mut().zip(shape).rev().take(2).for_each(|(chunk, &length)| *chunk = length);
        }
        chunks
    }

    /// Returns the shard shape, if the array is sharded.
    pub fn shards(&self) -> Option<&[usize]> {
        self.stored()?.shards()
    }

    /// Returns the Zarr version, or `None` for other formats.
    pub fn zarr_format(&self) -> Option<ZarrFormat> {
        Some(self.stored()?.node.format)
    }

    /// Returns the codec names, such as `blosc-zstd:1`, or `None` if this is not a Zarr array.
    pub fn codec(&self) -> Option<String> {
        let names = &self.stored()?.pipeline.names;
        Some(if names.is_empty() { "none".into() } else { names.join(" + ") })
    }

    /// Returns the array's attributes.
    pub fn attrs(&self) -> Map<String, Value> {
        self.stored().map(StoredArray::attributes).unwrap_or_default()
    }

    /// Splits the array into `count` blocks of whole chunks, or one block per chunk if it has fewer chunks.
    ///
    /// The first axis is split first. Later axes are split only if the earlier ones have too few chunks.
    pub fn blocks_by_count(&self, count: usize) -> Result<Blocks> {
        Blocks::counted(&self.info().shape, &self.nonzero_chunks(), count)
    }

    /// Splits the array into blocks of `shape`, rounded up to whole chunks.
    pub fn blocks_by_shape(&self, shape: &[usize]) -> Result<Blocks> {
        Blocks::shaped(&self.info().shape, &self.nonzero_chunks(), shape)
    }

    /// Returns the largest block shape that fits in `bytes`, for reading the array piece by piece.
    ///
    /// The block consists of whole shards if one fits, or else of whole chunks. It is at least one chunk.
    pub fn largest_block_shape(&self, bytes: usize) -> Vec<usize> {
        let fits = |shards: &&[usize]| volume(shards) <= bytes / self.info().dtype.size();
        shape_within(self.info(), self.shards().filter(fits).unwrap_or(&self.nonzero_chunks()), bytes)
            .to_vec()
    }

    /// Returns the chunk shape, with length 1 on empty axes.
    fn nonzero_chunks(&self) -> Vec<usize> {
        self.chunks().into_iter().map(|length| length.max(1)).collect()
    }

    /// Whether this is a Zarr array in a bucket or on the web, where [`is_latest`](Self::is_latest) may take a request.
    ///
    /// [`read`](Self::read) makes that check alongside its own requests, and fails if the array has changed.
    pub fn is_remote(&self) -> bool {
        self.stored().is_some_and(|array| array.node.location.is_remote())
    }

    /// Returns `false` if the array was replaced or has grown since it was opened.
    pub fn is_latest(&self) -> bool {
        self.stored().map_or_else(|| self.is_current(), |array| array.node.is_latest())
    }

    /// Returns a number that changes when the array is overwritten.
    ///
    /// Compare the values from before and after a long read to detect a replacement. The number is a hash of
    /// the sizes and times of a few files. To notice region writes too, use [`Self::content_token`].
    pub fn overwrite_token(&self) -> Result<u64> {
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

    /// Returns a number that changes whenever zarramid changes a pixel, for use as a cache key.
    ///
    /// Every process gets the same number for an unchanged array. If the store's timestamps can't rule out a
    /// change, the number is random, so that nothing is cached.
    pub fn content_token(&self) -> Result<u64> {
        let folder = self
            .stored()
            .map(|array| &array.node.location)
            .filter(|folder| folder.capabilities().folder_times);
        let changed = folder.map(Location::stamp).transpose()?.flatten().map(|stamp| stamp.modified);
        // If timestamps are whole seconds, a later write may get the same timestamp.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let is_ambiguous = changed
            .map(Duration::from_nanos)
            .is_some_and(|time| time.subsec_nanos() == 0 && time.abs_diff(now) < Duration::from_secs(3));
        if is_ambiguous || self.has_untracked_changes {
            return Ok(random_u64());
        }
        Ok(XxHash3_64::oneshot(
            format!("{} {changed:?} {:?}", self.overwrite_token()?, self.info().shape).as_bytes(),
        ))
    }

    /// Decodes the pixels that one slice per axis selects into `out`, little-endian and in C order.
    ///
    /// Only chunks with selected pixels are read. `threads` defaults to one per CPU.
    pub fn read(
        &self,
        slices: &[Slice],
        out: &mut [u8],
        threads: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        self.read_if_current(out.len(), |windowed| {
            let Some(windowed) = windowed else {
                return read_slices(&*self.source, slices, out, threads, monitor);
            };
            check_slices(&self.info().origin, slices, &self.info().shape)?;
            let chunks = slices
                .iter()
                .zip(&windowed.array.chunks)
                .map(|(slice, &chunk)| slice.borders(chunk).len() - 1);
            read_slices(
                &windowed.touching(chunks.fold(1, usize::saturating_mul)),
                slices,
                out,
                threads,
                monitor,
            )
        })
    }

    /// Decodes one window of `shape` for each of `corners` into `out`, one after the other.
    ///
    /// A corner is the index of a window's first pixel. What several windows share of a Zarr array is decoded once.
    pub fn read_patches(
        &self,
        corners: &[impl AsRef<[usize]>],
        shape: &[usize],
        out: &mut [u8],
        threads: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let (bytes, patches) = (out.len(), Patches::new(self.info(), corners, shape, out)?);
        self.read_if_current(bytes, |windowed| match windowed {
            Some(windowed) => patches.read_chunks(windowed, threads, monitor),
            None => patches.read(&*self.source, threads, monitor),
        })
    }

    /// Runs `read`, with a source for windows if this is a Zarr array. Fails if the array has been replaced.
    fn read_if_current(
        &self,
        bytes: usize,
        read: impl FnOnce(Option<&WindowedSource>) -> Result<()>,
    ) -> Result<()> {
        let (info, cache) = (self.info(), self.cache.as_ref());
        let windowed = self.stored().map(|array| WindowedSource { info, array, cache, read_bytes: bytes });
        let read = || read(windowed.as_ref());
        let Some(StoredArray { node, observed, .. }) = self.stored().filter(|_| self.is_remote()) else {
            let read = read();
            return check_current(self).and(read);
        };
        if bytes > MAX_UNCHECKED_BYTES && !node.is_latest() {
            check_current(self)?;
        }
        // A replacement removes the metadata first. So files from before the metadata was last seen belong to it.
        let are_all_before = observed.watch();
        match node.location.both(|| Ok(read()), || Ok(node.confirm()))? {
            (Ok(()), Some(time)) if are_all_before(time) => Ok(()),
            (read, _) => check_current(self).and(read),
        }
    }
}

/// Wraps any source, so that it can be read with slices.
impl From<Arc<dyn Source>> for Array {
    fn from(source: Arc<dyn Source>) -> Self {
        Self { source, zarr: None, cache: None, has_untracked_changes: false }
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

    fn step(&self) -> Option<AsStep<'_>> {
        self.source.step()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.source.reader()
    }
}
