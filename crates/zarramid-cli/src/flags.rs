//! The flags shared by the writing commands, and their conversion to the engine's options.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap_lex::OsStrExt;
use serde_json::{Map, Value};
use zarramid::{
    AxisName, Channel, Children, Codec, EncodingOptions, Factors, Limits, MetadataOptions, Method, Options,
    PerAxis, PyramidOptions, Resume, Scalar, Shards, Shuffle, Version, WriteOptions, parse_memory,
};

use crate::suggested::{CHILDREN, CODECS, METHODS, SHUFFLES, VERSIONS};

/// With a plain `Vec`, clap would expect the flag to be repeated.
pub type AxisNames = Vec<AxisName>;

#[derive(Args, Clone)]
pub struct MetadataFlags {
    /// The pixel size, and the step between planes or time points [default: from the source, or 1]
    #[arg(long, value_name = "PER_AXIS", allow_hyphen_values = true, help_heading = "Metadata")]
    scale: Option<PerAxis<f64>>,
    /// The position of the first pixel's centre [default: from the source, or 0]
    #[arg(long, value_name = "PER_AXIS", allow_hyphen_values = true, help_heading = "Metadata")]
    translation: Option<PerAxis<f64>>,
    /// The units of scale and translation, such as um or t=s,z=um,y=nm,x=nm [default: from the source]
    #[arg(long, value_name = "PER_AXIS", help_heading = "Metadata")]
    units: Option<PerAxis<String>>,
    /// The image's name [default: from the source, or "image"]
    #[arg(long, help_heading = "Metadata")]
    name: Option<String>,
    /// The channels, each as NAME, NAME:COLOUR or NAME:COLOUR:START:END, where START and END are the
    /// display range. Example: DAPI:blue,GFP:00FF00:100:4000
    #[arg(long, value_delimiter = ',', value_parser = channel, help_heading = "Metadata")]
    channels: Option<Vec<Channel>>,
    /// Extra metadata to store with the image, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = json_object, help_heading = "Metadata")]
    attrs: Option<Map<String, Value>>,
}

impl MetadataFlags {
    pub fn options(&self) -> MetadataOptions {
        let Self { scale, translation, units, name, channels, attrs } = self.clone();
        MetadataOptions { scale, translation, units, name, channels, attrs, ..Default::default() }
    }
}

#[derive(Args, Clone)]
pub struct WriteFlags {
    #[command(flatten)]
    metadata: MetadataFlags,

    /// The number of resolution levels, including full resolution [default: until y and x are at most 256
    /// and fit in one chunk]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = count, help_heading = "Pyramid")]
    levels: Option<usize>,
    /// How much each level shrinks. Repeat the flag to set each step separately [default: y and x by 2,
    /// and z too once pixels are as wide as they are deep]
    #[arg(long, value_name = "PER_AXIS", help_heading = "Pyramid")]
    factors: Vec<PerAxis<usize>>,
    /// How pixels are combined into the next level: mean, mode_nonzero, mode, max, min or nearest
    /// [default: mean, or mode_nonzero for labels]
    #[arg(long, value_parser = METHODS, hide_possible_values = true, help_heading = "Pyramid")]
    method: Option<Method>,

    /// The shape of the chunks that the image is stored in. Use -1 for a whole axis [default: about 2 MiB]
    #[arg(long, value_name = "PER_AXIS", allow_hyphen_values = true, help_heading = "Storage")]
    chunks: Option<PerAxis<i64>>,
    /// Group chunks into fewer, larger files (shards): a shape, auto for about 256 MiB, or none
    /// [default: none]
    #[arg(long, value_name = "PER_AXIS", allow_hyphen_values = true, help_heading = "Storage")]
    shards: Option<Shards>,
    /// The compression: blosc-zstd, blosc-lz4, zstd, gzip or none, optionally with :LEVEL
    /// [default: blosc-zstd:1]. For an OME-TIFF: zlib, zstd or none [default: zlib:1]
    #[arg(long, value_parser = CODECS, hide_possible_values = true, help_heading = "Storage")]
    codec: Option<Codec>,
    /// How Blosc rearranges the data before compressing it: byte, bit or none [default: byte]
    #[arg(long, value_parser = SHUFFLES, hide_possible_values = true, help_heading = "Storage")]
    shuffle: Option<Shuffle>,
    /// Store a checksum with each chunk, so that damage is detected [default: on for Zarr v3]
    #[arg(long, overrides_with = "no_checksum", help_heading = "Storage")]
    checksum: bool,
    /// Don't store checksums
    #[arg(long, help_heading = "Storage")]
    no_checksum: bool,

    /// Continue an interrupted write, or do nothing if it is finished. To resume an overwrite, give the
    /// job any name and use that name each time
    #[arg(long, value_name = "JOB", require_equals = true, help_heading = "Running")]
    resume: Option<Option<String>>,
    /// Wait until the result is safely on disk before exiting [default]
    #[arg(long, overrides_with = "no_sync", help_heading = "Running")]
    sync: bool,
    /// Don't wait for the disk. Use it for scratch output only, since a power cut can damage the result
    #[arg(long, help_heading = "Running")]
    no_sync: bool,
    /// How much memory to use for pixels, such as 512MiB [default: 1GiB, and more for over two threads, up to
    /// a quarter of the machine's or job's memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, help_heading = "Running")]
    memory: Option<usize>,
    /// The folder for temporary files, if pixels don't fit in memory [default: inside the destination]
    #[arg(long, value_name = "FOLDER", help_heading = "Running")]
    temp_dir: Option<PathBuf>,
    /// The maximum number of threads [default: one per CPU]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = count, help_heading = "Running")]
    threads: Option<usize>,
    /// Hide the progress bar
    #[arg(long, help_heading = "Running")]
    pub no_progress: bool,
    /// Hide the progress bar and the summary
    #[arg(long, short, help_heading = "Running")]
    pub quiet: bool,
}

impl WriteFlags {
    pub fn options(&self) -> Options {
        let Self { levels, method, .. } = *self;
        let Self { chunks, shards, codec, shuffle, resume, memory, threads, temp_dir, .. } = self.clone();
        let factors = match self.factors.as_slice() {
            [] => None,
            [each] => Some(Factors::Each(each.clone())),
            steps => Some(Factors::Steps(steps.to_vec())),
        };
        let checksum = (self.checksum || self.no_checksum).then_some(self.checksum);
        let resume = resume.map(|job| job.map_or(Resume::Unnamed, Resume::Job));
        Options {
            metadata: self.metadata.options(),
            pyramid: PyramidOptions { levels, factors, method, ..Default::default() },
            encoding: EncodingOptions { chunks, shards, codec, shuffle, checksum, ..Default::default() },
            write: WriteOptions { resume, sync: self.sync || !self.no_sync, temp_dir, ..Default::default() },
            limits: Limits { memory, threads },
        }
    }
}

/// The flags of the commands that can create a new image.
#[derive(Args)]
pub struct DestinationFlags {
    /// The OME-NGFF version: 0.5 or 0.6 (Zarr v3), or 0.4 (Zarr v2) [default: 0.5]
    #[arg(long, value_parser = VERSIONS, hide_possible_values = true, help_heading = "Destination")]
    version: Option<Version>,
    /// The value of pixels that aren't stored [default: from the source, or 0]
    #[arg(long, value_name = "NUMBER", allow_hyphen_values = true, help_heading = "Destination")]
    fill_value: Option<Scalar>,
    /// Replace an existing image, which may be the source. The old image stays until the new one is complete
    #[arg(long, help_heading = "Destination")]
    overwrite: bool,
    /// Whether overwriting an image keeps its labels and tables [default: keep]
    #[arg(long, value_name = "keep|drop", value_parser = CHILDREN, hide_possible_values = true)]
    #[arg(help_heading = "Destination")]
    children: Option<Children>,
}

impl DestinationFlags {
    pub fn apply_to(&self, mut options: Options) -> Options {
        options.metadata.version = self.version;
        options.encoding.fill_value = self.fill_value;
        options.write.overwrite = self.overwrite;
        options.write.children = self.children;
        options
    }
}

/// Parses a number of things. The engine refuses 0 where that makes no sense.
pub fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "give a whole number of at least 1")
}

pub fn axis_names(text: &str) -> zarramid::Result<AxisNames> {
    AxisName::parse_all(text)
}

/// Parses `NAME=FILE`. The file's path need not be UTF-8.
pub fn named_path() -> impl TypedValueParser<Value = (String, PathBuf)> {
    OsStringValueParser::new().try_map(|text| split_name(&text).ok_or("write it as NAME=FILE"))
}

/// Splits `NAME=FILE`.
pub fn split_name(text: &OsStr) -> Option<(String, PathBuf)> {
    text.split_once("=").and_then(|(name, path)| Some((name.to_str()?.into(), path.into())))
}

fn json_object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text)
        .map_err(|cause| format!(r#"{cause}. Give a JSON object such as '{{"key": 1}}'"#))
}

fn channel(text: &str) -> Result<Channel, String> {
    let number = |text: &str| text.parse::<f64>().map_err(|_| format!("{text:?} is not a number"));
    let (name, color, window) = match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
        [name] => (name, "", None),
        [name, color] => (name, color, None),
        [name, color, start, end] => (name, color, Some((number(start)?, number(end)?))),
        _ => return Err("write a channel as NAME, NAME:COLOUR or NAME:COLOUR:START:END".into()),
    };
    let color = (!color.is_empty())
        .then(|| color.parse())
        .transpose()
        .map_err(|error: zarramid::Error| error.to_string())?;
    Ok(Channel { name: (!name.is_empty()).then(|| name.into()), color, window, ..Channel::default() })
}
