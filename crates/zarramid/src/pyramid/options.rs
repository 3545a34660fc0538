//! Options as the user gave them. Planning resolves them, once, for every front end.

use std::ops::Deref;
use std::path::PathBuf;
use std::str::FromStr;

use serde_json::{Map, Value};

use crate::base::{Error, Limits, Result, Scalar, refuse};
use crate::kernels::{Codec, Method, Shuffle};
use crate::zarr::{AxisName, Channel, PerAxis, Version};

/// The options of a write. Each has a default, and a job refuses options that don't apply to it.
///
/// ```
/// use zarramid::{EncodingOptions, Options, PyramidOptions, Shards};
///
/// let options = Options {
///     pyramid: PyramidOptions { levels: Some(4), ..Default::default() },
///     encoding: EncodingOptions { shards: Some(Shards::Auto), ..Default::default() },
///     ..Default::default()
/// };
/// ```
///
/// `docs/reference/options.md` has the defaults.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Options {
    /// Axes, coordinates, channels and the version of OME-NGFF.
    pub metadata: MetadataOptions,
    /// Levels and downsampling.
    pub pyramid: PyramidOptions,
    /// Chunks, shards and compression.
    pub encoding: EncodingOptions,
    /// Overwriting, resuming and syncing.
    pub write: WriteOptions,
    /// Memory and threads.
    pub limits: Limits,
}

/// The metadata of an image. Each option overrides the source's own value.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MetadataOptions {
    /// The source's axes.
    pub axes: Option<Vec<AxisName>>,
    /// The distance between pixels. A single value is for the space axes.
    pub scale: Option<PerAxis<f64>>,
    /// The position of the first pixel's centre. A single value is for the space axes.
    pub translation: Option<PerAxis<f64>>,
    /// The units of `scale` and `translation`, in any usual spelling; `pixel` or an empty string for no unit.
    /// A single value is for the space axes.
    pub units: Option<PerAxis<String>>,
    /// The image's name.
    pub name: Option<String>,
    /// One entry per channel. Unset fields come from the source, or get a default.
    pub channels: Option<Vec<Channel>>,
    /// Extra attributes.
    pub attrs: Option<Map<String, Value>>,
    /// The version of OME-NGFF.
    pub version: Option<Version>,
}

/// The levels of an image, and how each is made from the one above.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PyramidOptions {
    /// The number of levels, including level 0.
    pub levels: Option<usize>,
    /// How much each level is reduced from the one above.
    pub factors: Option<Factors>,
    /// The downsampling method.
    pub method: Option<Method>,
    /// One entry for each level of a new image. Overrides the encoding and coordinates derived from level 0.
    pub per_level: Option<Vec<LevelOptions>>,
}

/// How pixels are cut into chunks and shards, and compressed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EncodingOptions {
    /// The shape of a chunk; -1 is a whole axis. A single value is for the space axes.
    pub chunks: Option<PerAxis<i64>>,
    /// Whether to pack chunks into shards, and of what shape.
    pub shards: Option<Shards>,
    /// The compressor.
    pub codec: Option<Codec>,
    /// Blosc's shuffle.
    pub shuffle: Option<Shuffle>,
    /// Whether each chunk ends in a CRC-32C, to detect damage. On by default in Zarr v3; v2 has none.
    pub checksum: Option<bool>,
    /// The separator in chunk keys: `/` or `.`.
    pub separator: Option<char>,
    /// The value of pixels that aren't stored. Chunks that hold nothing else are left out.
    pub fill_value: Option<Scalar>,
}

/// What happens to an existing or interrupted write, and when a write counts as done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WriteOptions {
    /// Whether to replace a node of the same kind, or an unfinished write. The replacement is all or nothing.
    pub overwrite: bool,
    /// What an overwrite does with the image's labels and tables, or with a label image's tables.
    pub children: Option<Children>,
    /// Whether to continue an interrupted write of the same plan, and to do nothing if it is finished.
    pub resume: Option<Resume>,
    /// Whether to sync the result to disk before the job ends. On by default.
    pub sync: bool,
    /// The folder for pixels that have to wait and don't fit in memory.
    pub temp_dir: Option<PathBuf>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { overwrite: false, children: None, resume: None, sync: true, temp_dir: None }
    }
}

/// The options of one level, for [`PyramidOptions::per_level`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LevelOptions {
    /// The level's chunks, shards and compression.
    pub encoding: EncodingOptions,
    /// The distance between the level's pixels.
    pub scale: Option<PerAxis<f64>>,
    /// The position of the centre of the level's first pixel.
    pub translation: Option<PerAxis<f64>>,
}

/// The options of a job while it is planned.
#[derive(Default)]
pub(super) struct PlanOptions {
    pub options: Options,
    /// Whether the job resumes a write that release 0.1.0 began, and so must use that release's defaults.
    pub has_defaults_of_0_1: bool,
}

impl PlanOptions {
    /// Returns options in which only `encoding` is set. Keeps `has_defaults_of_0_1`.
    pub fn with_only_encoding(&self, encoding: EncodingOptions) -> Self {
        Self { options: Options { encoding, ..Options::default() }, ..*self }
    }
}

impl Deref for PlanOptions {
    type Target = Options;

    fn deref(&self) -> &Options {
        &self.options
    }
}

/// The integer downsampling factors between levels. Omitted axes get 1, and a single value is for y and x.
#[derive(Debug, Clone, PartialEq)]
pub enum Factors {
    /// One set of factors for every step.
    Each(PerAxis<usize>),
    /// One set of factors per step. This also sets the number of levels.
    Steps(Vec<PerAxis<usize>>),
}

/// The shape of a shard.
#[derive(Debug, Clone, PartialEq)]
pub enum Shards {
    /// No shards, even where they would be inherited.
    None,
    /// About 256 MiB of pixels.
    Auto,
    /// A whole number of chunks; -1 is a whole axis. A single value is for the space axes.
    Shape(PerAxis<i64>),
}

impl FromStr for Shards {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "none" => Ok(Self::None),
            "auto" => Ok(Self::Auto),
            shape => shape
                .parse()
                .map(Self::Shape)
                .map_err(|error| error.context("shards are auto, none or a shape")),
        }
    }
}

/// What an overwrite does with the image's labels and tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Children {
    /// Keeps them. The overwrite is refused if they would no longer fit the image.
    Keep,
    /// Removes them along with the old image.
    Drop,
}

impl FromStr for Children {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "keep" => Ok(Self::Keep),
            "drop" => Ok(Self::Drop),
            _ => refuse!("children can't be {text:?}. Use keep or drop"),
        }
    }
}

/// How a rerun knows that its write is finished.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Resume {
    /// The write is finished if the destination holds what the plan describes.
    Unnamed,
    /// Names the job. An overwrite needs a name, and is finished once its commit has recorded that name.
    Job(String),
}

impl Options {
    pub(super) fn job_name(&self) -> Option<&str> {
        match &self.write.resume {
            Some(Resume::Job(name)) => Some(name),
            _ => None,
        }
    }

    /// Fails if any option in `names` is set. `what` names the kind of job in the message.
    pub(crate) fn refuse_any(&self, names: &[&str], what: &str) -> Result<()> {
        let set = [
            ("axes", self.metadata.axes.is_some()),
            ("scale", self.metadata.scale.is_some()),
            ("translation", self.metadata.translation.is_some()),
            ("units", self.metadata.units.is_some()),
            ("name", self.metadata.name.is_some()),
            ("channels", self.metadata.channels.is_some()),
            ("levels", self.pyramid.levels.is_some()),
            ("factors", self.pyramid.factors.is_some()),
            ("method", self.pyramid.method.is_some()),
            ("per_level", self.pyramid.per_level.is_some()),
            ("fill_value", self.encoding.fill_value.is_some()),
            ("shards", self.encoding.shards.is_some()),
            ("shuffle", self.encoding.shuffle.is_some()),
            ("checksum", self.encoding.checksum.is_some()),
            ("version", self.metadata.version.is_some()),
            ("overwrite", self.write.overwrite),
            ("children", self.write.children.is_some()),
            ("resume", self.write.resume.is_some()),
            ("temp_dir", self.write.temp_dir.is_some()),
        ];
        debug_assert!(names.iter().all(|name| set.iter().any(|(known, _)| known == name)));
        match set.iter().find(|(name, is_set)| *is_set && names.contains(name)) {
            Some((name, _)) => refuse!("the option {name} does not apply to {what}. Leave it out"),
            None => Ok(()),
        }
    }
}
