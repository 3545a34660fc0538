//! [`SourceInfo`]: the shape, layout and metadata of a source.

use std::sync::Arc;

use super::excerpt::Excerpt;
use super::metadata_file::MetadataFile;
use crate::base::{DType, Dims, Region, Scalar, default_threads, zip_with};
use crate::storage::{Address, Location};
use crate::zarr::{Axis, Description, NewRoi, StoredArray, StoredImage};

/// What the engine needs to know about a [`Source`](super::Source).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The source's name in messages, such as a file's path.
    pub origin: String,
    /// The files or folders that hold the pixels. A write is not resumed if they have changed.
    pub(crate) files: Vec<Location>,
    /// Whether reading runs user code, so that it may be slow, and may depend on more than the files.
    pub is_computed: bool,
    /// The number of this image among the series of its files.
    pub series: usize,
    /// The length on each axis.
    pub shape: Vec<usize>,
    /// The pixel type.
    pub dtype: DType,
    /// The shape of the blocks in which the source is stored or computed. The engine's reads never cut
    /// through a block, so each is decoded once. All ones if any region is cheap to read.
    pub block: Vec<usize>,
    /// Non-overlapping reads, for a source whose blocks aren't a grid. Each read is a few regions, which
    /// one reader gets in a row. Pixels outside these regions may be read in any pieces.
    pub reads: Option<Arc<[Vec<Region>]>>,
    /// The smallest shape that is read at full speed. Reads grow to it if memory allows.
    pub efficient_read: Vec<usize>,
    /// Whether a reader holds a whole read in memory, so that reads should be kept small.
    pub reads_whole: bool,
    /// The most memory that one reader holds, in bytes.
    pub reader_memory: usize,
    /// The value of pixels that aren't stored.
    pub fill_value: Option<Scalar>,
    /// The axes, coordinates and channels, as far as they are known.
    pub description: Description,
    /// The dimension names of a plain array, which need not be image axes.
    pub dimension_names: Option<Vec<String>>,
    /// Whether `description.axes` is only a guess, which users should be told about.
    pub axes_are_guessed: bool,
    /// Other notices for users, such as metadata that had to be left out.
    pub notices: Vec<String>,
    /// The metadata of the file that the pixels come from, in that format's own terms.
    pub(crate) metadata: Vec<MetadataFile>,
    /// The places of the tiles that the source is fused from, which are stored as an ROI table.
    pub(crate) tiles: Option<Arc<[NewRoi]>>,
    /// The length of the longest chain of steps that make the pixels, not counting those that work pixel by pixel.
    pub(crate) depth: usize,
    /// Whether neighbouring blocks in a plane are made from some of the same blocks, as under a halo.
    pub(crate) has_overlaps: bool,
    /// The part of an array that the pixels are read or computed from, if it was selected or projected.
    pub(crate) excerpt: Option<Arc<Excerpt>>,
    /// Whether every pixel is the destination's fill value, so that nothing has to be read.
    pub(crate) is_blank: bool,
    /// Whether this is a stored label image that is copied with its image, and so may have any shape.
    pub(crate) is_copied_label: bool,
    /// Whether such a label image has its own coordinates, which don't follow from its image's.
    pub(crate) has_own_coordinates: bool,
    /// Axes of length 1 that were left out of `shape`, but have a scale in the file.
    pub(crate) dropped_axes: Vec<Axis>,
    /// Whether the pixels are label ids converted from floats, so that a read may fail on an invalid id.
    pub(crate) is_from_floats: bool,
    /// The Zarr array that the pixels are read or computed from.
    pub(crate) array: Option<Arc<StoredArray>>,
    /// The OME-Zarr image that the pixels are read or computed from.
    pub(crate) stored: Option<Arc<StoredImage>>,
}

impl SourceInfo {
    /// Returns true if unchanged files imply unchanged pixels.
    pub(crate) fn is_fixed_by_files(&self) -> bool {
        !self.files.is_empty() && !self.is_computed
    }

    /// Returns the shape of a typical block. A source that lists its reads may give its whole shape as `block`.
    pub(crate) fn typical_block(&self) -> Dims {
        let first_read = || self.reads.as_ref()?.first()?.iter().cloned().reduce(|a, b| a.hull(&b));
        let listed = (self.block == self.shape).then(first_read).flatten();
        listed.map_or_else(
            || zip_with(&self.block, &self.shape, |block, whole| block.min(whole).max(1)),
            |it| it.shape,
        )
    }

    /// Returns how the source lies in its stored image, or else in itself.
    pub(crate) fn as_excerpt(&self) -> Excerpt {
        let whole = || Excerpt::whole(&self.description.axes, &self.shape, self.stored.clone());
        self.excerpt.as_deref().cloned().unwrap_or_else(whole)
    }

    /// Returns the address of the OME-Zarr image that the pixels are read or computed from, if there is one.
    pub fn stored_image(&self) -> Option<Address> {
        self.as_excerpt().image.map(|image| Address::from(&image.node.location))
    }

    /// Returns the number of threads needed to read the source at full speed.
    pub(crate) fn reading_threads(&self) -> usize {
        self.files
            .first()
            .filter(|_| !self.is_computed)
            .map_or_else(default_threads, |file| default_threads().max(file.capabilities().concurrency))
    }

    /// Whether a reader has the requests for many blocks of a read in flight, so that large reads are faster.
    pub(crate) fn reads_ahead(&self) -> bool {
        self.depth == 0
            && !self.is_computed
            && self.array.as_ref().is_some_and(|it| it.node.location.is_remote())
    }

    /// Describes an array with cheap random access and no metadata.
    pub fn new(origin: impl Into<String>, shape: &[usize], dtype: DType) -> Self {
        Self {
            origin: origin.into(),
            files: Vec::new(),
            is_computed: false,
            series: 0,
            shape: shape.to_vec(),
            dtype,
            block: vec![1; shape.len()],
            efficient_read: vec![1; shape.len()],
            reads: None,
            reads_whole: false,
            reader_memory: 0,
            fill_value: None,
            description: Description::default(),
            dimension_names: None,
            axes_are_guessed: false,
            notices: Vec::new(),
            metadata: Vec::new(),
            tiles: None,
            depth: 0,
            has_overlaps: false,
            excerpt: None,
            is_blank: false,
            is_copied_label: false,
            has_own_coordinates: false,
            dropped_axes: Vec::new(),
            is_from_floats: false,
            array: None,
            stored: None,
        }
    }
}
