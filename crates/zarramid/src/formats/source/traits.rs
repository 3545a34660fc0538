//! The [`Source`] and [`Reader`] traits, and what a source says about itself.

use std::ops::Deref;
use std::sync::Arc;

use crate::base::{DType, Error, ErrorKind, Region, Result, Scalar, View, default_threads};
use crate::storage::Location;
use crate::zarr::{Axis, Description, StoredArray, StoredImage};

/// An array that can be read piece by piece, from several threads.
pub trait Source: Send + Sync {
    /// Its shape, type, layout and metadata.
    fn info(&self) -> &SourceInfo;

    /// A reader for one thread, which keeps its buffers from one read to the next.
    fn reader(&self) -> Box<dyn Reader + '_>;

    /// False once it has been replaced or removed. What was read from it since can't be trusted.
    fn is_current(&self) -> bool {
        true
    }

    /// If most of it is known to be its [`fill_value`](SourceInfo::fill_value): regions that hold all the rest.
    fn occupied(&self) -> Option<Vec<Region>> {
        None
    }
}

/// Fails unless `source` [is current](Source::is_current).
pub(crate) fn check_current(source: &dyn Source) -> Result<()> {
    let problem = "it was replaced or removed after it was opened. Open it again";
    source
        .is_current()
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::Io, problem).at(&source.info().origin))
}

/// References and smart pointers to a source are sources.
impl<P: Deref<Target: Source> + Send + Sync> Source for P {
    fn info(&self) -> &SourceInfo {
        (**self).info()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        (**self).reader()
    }

    fn is_current(&self) -> bool {
        (**self).is_current()
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        (**self).occupied()
    }
}

/// Takes a piece of an array: where it lies in the whole, and its pixels.
pub type Receiver<'a> = dyn FnMut(&Region, &View) -> Result<()> + 'a;

/// One thread's access to a [`Source`].
pub trait Reader {
    /// Hands `region` to `receive` in pieces that cover it exactly once, in any order.
    ///
    /// The reader picks the pieces, so it can lend pixels just as it decodes them, and need
    /// never hold a large region whole. `region` is in bounds and not empty.
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()>;
}

/// What the engine needs to know about a [`Source`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SourceInfo {
    /// What to call the source in messages; a file's path.
    pub origin: String,
    /// The files, or folders of files, that hold its pixels. A write is not resumed if they have changed.
    pub(crate) files: Vec<Location>,
    /// Whether reading it runs someone's code, so that its pixels depend on more than those files, and may cost much.
    pub is_computed: bool,
    /// Which image of those files it is.
    pub series: usize,
    /// The length on each axis.
    pub shape: Vec<usize>,
    /// The pixel type.
    pub dtype: DType,
    /// The shape of the blocks in which it is stored or computed. The engine's reads never cut
    /// through one, so each is decoded once. All ones if any region is cheap to read.
    pub block: Vec<usize>,
    /// If its blocks aren't a grid: reads that don't overlap. Each is a few regions, which one reader is
    /// asked for in a row. What they leave out is read in any parts.
    pub reads: Option<Arc<[Vec<Region>]>>,
    /// The smallest shape that is read at full speed. Reads grow to it if memory allows.
    pub efficient_read: Vec<usize>,
    /// Whether a reader holds all of a read at once, so that reads are better kept small.
    pub reads_whole: bool,
    /// The most memory that one reader holds, in bytes.
    pub reader_memory: usize,
    /// The value of pixels that aren't stored, if it has one.
    pub fill_value: Option<Scalar>,
    /// Its axes, coordinates and channels, as far as it knows them.
    pub description: Description,
    /// What a plain array calls its dimensions, whether or not those are an image's axes.
    pub dimension_names: Option<Vec<String>>,
    /// Whether `description.axes` is only a guess, which users should be told about.
    pub axes_are_guessed: bool,
    /// Anything else that users should be told, such as metadata that had to be left out.
    pub notices: Vec<String>,
    /// Whether it holds only the fill value of what it is written to, so that nothing has to be read.
    pub(crate) is_blank: bool,
    /// Whether it is a stored label image that goes along with its image, and so fits it whatever its shape.
    pub(crate) is_carried: bool,
    /// Whether such labels have coordinates that don't follow from their image's.
    pub(crate) lies_apart: bool,
    /// Axes of length 1 that its file has a scale for, though it lacks them.
    pub(crate) dropped_axes: Vec<Axis>,
    /// Whether it is label ids made from floats, any of which may turn out to be no id.
    pub(crate) is_converted: bool,
    /// The Zarr array that its pixels are, or are computed from.
    pub(crate) array: Option<Arc<StoredArray>>,
    /// The OME-Zarr image that its pixels are, or are computed from.
    pub(crate) stored: Option<Arc<StoredImage>>,
}

impl SourceInfo {
    /// Whether its files being unchanged shows that its pixels are.
    pub(crate) fn is_fixed_by_files(&self) -> bool {
        !self.files.is_empty() && !self.is_computed
    }

    /// How many threads read it at full speed.
    pub(crate) fn reading_threads(&self) -> usize {
        self.files
            .first()
            .filter(|_| !self.is_computed)
            .map_or_else(default_threads, |file| default_threads().max(file.capabilities().concurrency))
    }

    /// An array with cheap random access and no metadata.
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
            is_blank: false,
            is_carried: false,
            lies_apart: false,
            dropped_axes: Vec::new(),
            is_converted: false,
            array: None,
            stored: None,
        }
    }
}

pub(crate) type SharedSource<'a> = Arc<dyn Source + 'a>;
