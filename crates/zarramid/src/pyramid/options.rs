//! Options as the user gave them. Planning resolves them, once, for every front end.

use std::path::PathBuf;
use std::str::FromStr;

use serde_json::{Map, Value};

use crate::base::{Error, Result, Scalar, refuse};
use crate::kernels::{Codec, Method, Shuffle};
use crate::storage::Location;
use crate::zarr::{AxisName, Channel, PerAxis, Version};

/// How to write. Every field has a default; a job obeys the others or refuses them, and they win
/// over what the source says. `docs/reference/options.md` has the defaults in full.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// The source's axes.
    pub axes: Option<Vec<AxisName>>,
    /// The distance between pixels. A single value is for the space axes.
    pub scale: Option<PerAxis<f64>>,
    /// The position of the first pixel's centre. A single value is for the space axes.
    pub translation: Option<PerAxis<f64>>,
    /// The units of both, in any usual spelling; `pixel` or nothing for none. A single one is for the space axes.
    pub units: Option<PerAxis<String>>,
    /// The image's name.
    pub name: Option<String>,
    /// One entry per channel. What an entry leaves open comes from the source, or gets a default.
    pub channels: Option<Vec<Channel>>,
    /// Extra attributes.
    pub attrs: Option<Map<String, Value>>,
    /// How many levels, counting level 0.
    pub levels: Option<i64>,
    /// How much each level is reduced from the one above.
    pub factors: Option<Factors>,
    /// How a window of pixels becomes one.
    pub method: Option<Method>,
    /// The shape of a chunk; -1 is a whole axis. A single value is for the space axes.
    pub chunks: Option<PerAxis<i64>>,
    /// Whether to pack chunks into shards, and how many.
    pub shards: Option<Shards>,
    /// The compressor.
    pub codec: Option<Codec>,
    /// Blosc's shuffle.
    pub shuffle: Option<Shuffle>,
    /// Whether each chunk ends in a CRC-32C, by which damage is noticed. Zarr v3 has one by default, and v2 none.
    pub checksum: Option<bool>,
    /// What stands between the numbers in a chunk's path: `/` or `.`.
    pub separator: Option<char>,
    /// One entry for each level of a new image, whose chunks, shards, codec, shuffle, separator,
    /// scale and translation replace those that would follow from level 0.
    #[doc(hidden)]
    pub per_level: Option<Vec<Options>>,
    /// The value of pixels that aren't stored. Chunks that hold nothing else are left out.
    pub fill_value: Option<Scalar>,
    /// The version of OME-NGFF.
    pub version: Option<Version>,
    /// Whether to replace a node of the same kind, or an unfinished write: all of it, or nothing.
    pub overwrite: bool,
    /// What an overwrite does with the image's labels and tables, or with the tables that describe a label image.
    pub children: Option<Children>,
    /// Whether to continue an interrupted write of the same plan, and to do nothing if it is finished.
    pub resume: Option<Resume>,
    /// Whether the result is on disk when the job ends, as it is by default.
    pub sync: bool,
    /// The budget for the engine's buffers, in bytes.
    pub memory: Option<usize>,
    /// Where to spill pixels if the source's layout forces it.
    pub temp_dir: Option<PathBuf>,
    /// The most threads to use.
    pub threads: Option<i64>,
    /// Whether it continues a write that release 0.1.0 began, whose defaults then hold.
    pub(crate) has_defaults_of_0_1: bool,
    /// Where the pixels of the destination are, if it holds only the metadata of this `.ozx` file.
    pub(crate) packed: Option<(Location, Location)>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            axes: None,
            scale: None,
            translation: None,
            units: None,
            name: None,
            channels: None,
            attrs: None,
            levels: None,
            factors: None,
            method: None,
            chunks: None,
            shards: None,
            codec: None,
            shuffle: None,
            checksum: None,
            separator: None,
            per_level: None,
            fill_value: None,
            version: None,
            overwrite: false,
            children: None,
            resume: None,
            sync: true,
            memory: None,
            temp_dir: None,
            threads: None,
            has_defaults_of_0_1: false,
            packed: None,
        }
    }
}

/// The whole factors between levels. Axes without one get 1, and a single value is for y and x.
#[derive(Debug, Clone, PartialEq)]
pub enum Factors {
    /// The same at every step.
    Each(PerAxis<i64>),
    /// One per step, which also sets the number of levels.
    Steps(Vec<PerAxis<i64>>),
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
                .map_err(|error| error.about("shards are auto, none or a shape")),
        }
    }
}

/// What an overwrite does with the image's labels and tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Children {
    /// They stay; the overwrite is refused if they would no longer fit.
    Keep,
    /// They go with the old image.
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
    /// The destination holds what the plan describes.
    Unnamed,
    /// The commit of an overwrite has recorded this name. An overwrite has no other way to tell.
    Job(String),
}

impl Options {
    pub(super) fn job_name(&self) -> Option<&str> {
        match &self.resume {
            Some(Resume::Job(name)) => Some(name),
            _ => None,
        }
    }

    /// Refuses the first of `names` that is set, since `what` has no use for it.
    pub(crate) fn refuse_any(&self, names: &[&str], what: &str) -> Result<()> {
        let set = [
            ("axes", self.axes.is_some()),
            ("scale", self.scale.is_some()),
            ("translation", self.translation.is_some()),
            ("units", self.units.is_some()),
            ("name", self.name.is_some()),
            ("channels", self.channels.is_some()),
            ("levels", self.levels.is_some()),
            ("factors", self.factors.is_some()),
            ("method", self.method.is_some()),
            ("per_level", self.per_level.is_some()),
            ("fill_value", self.fill_value.is_some()),
            ("version", self.version.is_some()),
            ("overwrite", self.overwrite),
            ("children", self.children.is_some()),
            ("resume", self.resume.is_some()),
            ("temp_dir", self.temp_dir.is_some()),
        ];
        debug_assert!(names.iter().all(|name| set.iter().any(|(known, _)| known == name)));
        match set.iter().find(|(name, is_set)| *is_set && names.contains(name)) {
            Some((name, _)) => refuse!("the option {name} does not apply to {what}. Leave it out"),
            None => Ok(()),
        }
    }
}
