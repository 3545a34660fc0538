//! Chooses an array's chunks, shards and codec.

use crate::base::{DType, Dims, Fill, Result, Scalar, positive, refuse, volume, zip_with};
use crate::kernels::{Codec, Compressor, MAX_CHUNK_BYTES, Shuffle};
use crate::pyramid::options::{Options, PlanOptions, Shards};
use crate::zarr::{ArrayLayout, AxisName, PerAxis, StoredArray, StoredAxes, ZarrFormat};

const CHUNK_BYTES: usize = 2 << 20;
const SHARD_BYTES: usize = 256 << 20;
/// The depth of a default chunk if z is reduced. Deeper ones would hold too many planes in memory.
const VOLUME_DEPTH: usize = 16;
/// Limits on a shard's index, which every reader fetches whole: for `auto`, and for any shard.
const AUTO_CHUNKS_PER_SHARD: usize = 1 << 15;
const MAX_CHUNKS_PER_SHARD: usize = 1 << 24;

/// An array to be stored, with the values to use for options that aren't set.
pub(super) struct LayoutRequest<'a> {
    pub format: ZarrFormat,
    pub axes: &'a StoredAxes,
    pub shape: &'a [usize],
    pub dtype: DType,
    /// The factors of the first downsampling step. Default chunks are a multiple of them.
    pub factors: Dims,
    pub fill_value: Option<Scalar>,
    pub inherited: InheritedEncoding,
}

/// Encoding settings from another array, such as the one being replaced. They override the defaults.
#[derive(Clone, Default)]
pub(super) struct InheritedEncoding {
    pub chunks: Option<Dims>,
    pub shards: Option<Dims>,
    pub compressor: Option<(Codec, Shuffle)>,
    pub checksum: Option<bool>,
    pub separator: Option<char>,
}

impl InheritedEncoding {
    /// Returns the settings of `array` that remain valid in `format`.
    pub fn of(array: &StoredArray, format: ZarrFormat) -> Self {
        let is_same = array.node.format == format;
        Self {
            chunks: Some(array.chunks.clone()),
            shards: array.shards().filter(|_| is_same).map(Dims::from),
            compressor: array.pipeline.compressor,
            checksum: is_same.then(|| format == ZarrFormat::V3 && array.pipeline.has_checksum()),
            // NGFF 0.4 asks for `/`.
            separator: (is_same && format == ZarrFormat::V3).then(|| array.separator()),
        }
    }
}

impl LayoutRequest<'_> {
    pub fn layout(&self, options: &PlanOptions) -> Result<ArrayLayout> {
        let (chunks, shards) = self.chunks_and_shards(options)?;
        let (default_codec, default_shuffle) =
            self.inherited.compressor.filter(|_| options.encoding.codec.is_none()).unwrap_or_default();
        let codec = options.encoding.codec.unwrap_or(default_codec);
        if codec.compressor == Compressor::Zlib {
            refuse!("Zarr v3 has no codec zlib. Use gzip, which compresses in the same way");
        }
        if options.encoding.shuffle.is_some_and(|shuffle| shuffle != Shuffle::None) && !codec.is_blosc() {
            refuse!(
                "only blosc codecs can shuffle, but the codec is {codec}. Leave shuffle out, or use \
                 blosc-zstd or blosc-lz4"
            );
        }
        if options.encoding.checksum == Some(true) && self.format == ZarrFormat::V2 {
            refuse!(
                "Zarr v2, which NGFF 0.4 uses, has no standard checksum. Leave checksum out, or write \
                 version 0.5 (Zarr v3)"
            );
        }
        let separator = options.encoding.separator.or(self.inherited.separator).unwrap_or('/');
        if !matches!(separator, '/' | '.') {
            refuse!("the separator in chunk keys can't be {separator:?}. Use \"/\" or \".\"");
        }
        let is_named = self.format == ZarrFormat::V3 && !self.axes.names.is_empty();
        let layout = ArrayLayout {
            format: self.format,
            shape: self.shape.into(),
            dtype: self.dtype,
            chunks,
            shards,
            fill: Fill::new(
                self.dtype,
                options.encoding.fill_value.or(self.fill_value).unwrap_or(Scalar::Int(0)),
            )?,
            codec,
            shuffle: if codec.is_blosc() {
                options.encoding.shuffle.unwrap_or(default_shuffle)
            } else {
                Shuffle::None
            },
            checksum: options
                .encoding
                .checksum
                .or(self.inherited.checksum)
                .unwrap_or(self.format == ZarrFormat::V3 && !options.has_defaults_of_0_1),
            dimension_names: is_named.then(|| self.axes.names.iter().map(AxisName::to_string).collect()),
            separator,
        };

        let layout = resized(&layout, self.shape);
        if layout.chunk_bytes() > MAX_CHUNK_BYTES {
            refuse!("chunks {:?} of {} are 2 GiB or more. Use smaller ones", layout.chunks, self.dtype);
        }
        match layout.chunks_per_shard().map(|counts| volume(&counts)) {
            Some(_) if self.format == ZarrFormat::V2 => {
                refuse!(
                    "Zarr v2, which NGFF 0.4 uses, has no shards. Leave them out, or write version 0.5 \
                     (Zarr v3)"
                )
            }
            Some(count) if count > MAX_CHUNKS_PER_SHARD => {
                refuse!(
                    "a shard would hold {count} chunks, over {MAX_CHUNKS_PER_SHARD}. Use larger chunks or \
                     smaller shards"
                )
            }
            _ => Ok(layout),
        }
    }

    /// Resolves a `chunks` or `shards` option to a length per axis. -1 becomes `usize::MAX`.
    fn lengths(&self, option: &str, given: Option<&PerAxis<i64>>) -> Result<Vec<Option<usize>>> {
        let length = |value| {
            if value == -1 { Ok(usize::MAX) } else { positive(&format!("a length in {option}"), value) }
        };
        let values = self.axes.resolve(option, given, AxisName::is_space)?;
        values.into_iter().map(|value| value.map(length).transpose()).collect()
    }

    fn chunks_and_shards(&self, options: &Options) -> Result<(Dims, Option<Dims>)> {
        let default_chunks = self.inherited.chunks.clone().unwrap_or_else(|| self.default_chunks());
        let given_chunks = self.lengths("chunks", options.encoding.chunks.as_ref())?;
        let mut chunks: Dims =
            given_chunks.iter().zip(default_chunks).map(|(given, usual)| given.unwrap_or(usual)).collect();
        if let Some(PerAxis::All(_)) = options.encoding.chunks {
            chunks = given_chunks.iter().map(|given| given.unwrap_or(1)).collect();
        }
        chunks = zip_with(&chunks, self.shape, usize::min);

        let shards = match &options.encoding.shards {
            None => self
                .inherited
                .shards
                .as_ref()
                .map(|shards| zip_with(shards, &chunks, usize::next_multiple_of)),
            Some(Shards::None) => None,
            Some(Shards::Auto) => Some(self.auto_shards(&chunks)),
            Some(Shards::Shape(given)) => {
                let mut shards = chunks.clone();
                for (axis, shard) in self.lengths("shards", Some(given))?.into_iter().enumerate() {
                    let Some(shard) = shard else { continue };
                    if shard < self.shape[axis] && !shard.is_multiple_of(chunks[axis]) {
                        let chunk = chunks[axis];
                        if given_chunks[axis].is_some() {
                            refuse!(
                                "a shard length of {shard} is not a whole number of chunks of {chunk}. Make \
                                 it a multiple"
                            );
                        }
                        // Divide the shard into slightly shorter chunks, or else the next longer ones.
                        let mut lengths = (chunk.div_ceil(4)..=chunk).rev().chain(chunk..shard);
                        chunks[axis] = lengths.find(|&length| shard.is_multiple_of(length)).unwrap_or(shard);
                    }
                    shards[axis] = shard;
                }
                Some(shards)
            }
        };
        Ok((chunks, shards))
    }

    /// Returns the groups of axes along which chunks and shards grow, in order: the plane, depth, time.
    /// Channels are left out, since viewers fetch them one by one.
    fn growth_order(&self) -> Vec<Dims> {
        if self.axes.names.iter().filter(|name| name.is_space()).count() < 2 {
            let plane = self.axes.rank.saturating_sub(2);
            let others = (0..plane).rev().map(|axis| Dims::from_elem(axis, 1));
            return [(plane..self.axes.rank).rev().collect()].into_iter().chain(others).collect();
        }
        let groups: [&[AxisName]; 3] = [&[AxisName::X, AxisName::Y], &[AxisName::Z], &[AxisName::T]];
        groups.map(|names| names.iter().filter_map(|&name| self.axes.position(name)).collect()).into()
    }

    /// Doubles the shortest side of `cell` until it covers the array or would exceed `pixels`.
    fn grown(&self, mut cell: Dims, pixels: usize) -> Dims {
        for axes in self.growth_order() {
            let shortest = |cell: &Dims| {
                axes.iter().copied().filter(|&a| cell[a] < self.shape[a]).min_by_key(|&a| cell[a])
            };
            while let Some(axis) = shortest(&cell) {
                let mut larger = cell.clone();
                larger[axis] *= 2;
                if volume(&zip_with(&larger, self.shape, usize::min)) > pixels {
                    break;
                }
                cell = larger;
            }
        }
        cell
    }

    fn default_chunks(&self) -> Dims {
        let mut smallest = Dims::from_elem(1, self.shape.len());
        if let Some(z) = self.axes.position(AxisName::Z).filter(|&z| self.factors[z] > 1) {
            smallest[z] = VOLUME_DEPTH;
        }
        let chunks = self.grown(smallest, CHUNK_BYTES / self.dtype.size());
        // Round down to whole windows, unless one window is already longer than the chunk.
        let windows =
            zip_with(
                &chunks,
                &self.factors,
                |chunk, factor| if chunk < factor { chunk } else { chunk - chunk % factor },
            );
        (0..chunks.len())
            .map(|axis| if chunks[axis] >= self.shape[axis] { chunks[axis] } else { windows[axis] })
            .collect()
    }

    fn auto_shards(&self, chunks: &Dims) -> Dims {
        self.grown(
            chunks.clone(),
            (SHARD_BYTES / self.dtype.size()).min(AUTO_CHUNKS_PER_SHARD * volume(chunks)),
        )
    }
}

/// Adapts `layout` to `shape`: clamps chunks to the shape, and shards to the whole chunks that cover it.
pub(super) fn resized(layout: &ArrayLayout, shape: &[usize]) -> ArrayLayout {
    let chunks = zip_with(&layout.chunks, shape, usize::min);
    let covering = zip_with(shape, &chunks, usize::next_multiple_of);
    let shard = |axis: usize, shard: usize| if shard >= shape[axis] { covering[axis] } else { shard };
    let shards = layout
        .shards
        .as_ref()
        .map(|shards| shards.iter().enumerate().map(|(axis, &n)| shard(axis, n)).collect());
    ArrayLayout { shape: shape.into(), chunks, shards, ..layout.clone() }
}

/// Returns `shape` with a huge length on the `growing` axes, so that chunks and shards aren't clamped there.
pub(super) fn unbounded_shape(shape: &[usize], growing: &[usize]) -> Dims {
    shape
        .iter()
        .enumerate()
        .map(|(axis, &length)| if growing.contains(&axis) { usize::MAX >> 16 } else { length })
        .collect()
}
