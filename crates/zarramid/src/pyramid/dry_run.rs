//! [`Plan`]: the public preview of a job, as `--dry-run` shows it.

use std::fmt;
use std::path::PathBuf;

use bytesize::ByteSize;

use super::job::Job;
use super::plan::Pyramid;
use super::resources::Resources;
use super::resume::{ResumeStatus, resume_status};
use super::run::inspect;
use crate::base::{DType, Result};
use crate::formats::SourceInfo;
use crate::kernels::{Codec, Method};
use crate::storage::Location;
use crate::zarr::{Axis, AxisName, Intent, LABELS, TABLES, Version, ZarrFormat};

/// What a [`Job`] would write. `Display` gives a summary of a few lines.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// The absolute path, or the URL, of the image or array.
    pub path: PathBuf,
    /// Whether the job replaces stored pixels.
    pub replaces: bool,
    /// The axes of level 0 with their coordinates, if a new image is written.
    pub axes: Vec<Axis>,
    /// The version of OME-NGFF, if a new image is written.
    pub version: Option<Version>,
    /// The pixel type.
    pub dtype: DType,
    /// The shape of each level.
    pub shapes: Vec<Vec<usize>>,
    /// How each level is made from the one above.
    pub method: Method,
    /// The shape of the chunks of level 0.
    pub chunks: Vec<usize>,
    /// The shape of the shards of level 0, if it has any.
    pub shards: Option<Vec<usize>>,
    /// The compressor.
    pub codec: Codec,
    /// The version of Zarr.
    pub zarr_format: ZarrFormat,
    /// The paths, within the image, of the label images that are written too.
    pub labels: Vec<String>,
    /// The paths, within the image, of the labels and tables that are deleted.
    pub removes: Vec<String>,
    /// The uncompressed size of the pixels to read, with those of the labels.
    pub pixel_bytes: u64,
    /// The number of files, or of Zarr arrays, that the pixels are read from.
    pub source_files: usize,
    /// The most files of pixels that are written. Those that would hold only the fill value are left out.
    pub files: u64,
    /// The name of the format, if it is not Zarr. `chunks` are then its tiles.
    pub exported_as: Option<&'static str>,
    /// Notices for the user, such as a guess that had to be made.
    pub notices: Vec<String>,
    /// The bytes of memory that each thread needs.
    pub(super) per_thread: usize,
    /// The number of threads that read the sources at full speed.
    pub(super) reading_threads: usize,
}

impl Plan {
    /// Returns what follows from `pyramid` and its `source` alone.
    pub(super) fn of(destination: &Location, pyramid: &Pyramid, source: &SourceInfo) -> Self {
        let first = &pyramid.levels[0].layout;
        Self {
            path: destination.path().into(),
            replaces: false,
            axes: Vec::new(),
            version: None,
            dtype: first.dtype,
            shapes: pyramid.levels.iter().map(|level| level.layout.shape.to_vec()).collect(),
            method: pyramid.method,
            chunks: first.chunks.to_vec(),
            shards: first.shards.as_deref().map(Vec::from),
            codec: first.codec,
            zarr_format: first.format,
            labels: Vec::new(),
            removes: Vec::new(),
            pixel_bytes: first.pixel_bytes(),
            source_files: source.files.len(),
            files: 0,
            exported_as: None,
            notices: Vec::new(),
            per_thread: 1,
            reading_threads: source.reading_threads(),
        }
    }
}

impl Job<'_> {
    /// Plans the job, and fails if it would be refused.
    ///
    /// It writes nothing of its own. Like any reader, it completes a commit that an earlier writer left unfinished.
    ///
    /// Returns `None` if the job resumes a write that looks finished. [`run`](Self::run) verifies that.
    pub fn plan(&self) -> Result<Option<Plan>> {
        let snapshot = inspect(&self.destination()?)?;
        let node = snapshot.location.clone();
        let ResumeStatus::Pending(planned) = resume_status(&self.clone().seen_through(&node))? else {
            return Ok(None);
        };
        let (outputs, per_thread) = (&planned.plan.outputs, Resources::new(&planned, self)?.per_thread);
        let levels =
            outputs.iter().flat_map(|output| &output.pyramid.levels).filter(|level| level.is_written);
        let files = levels.map(|level| level.layout.file_grid().cells().volume() as u64).sum();
        let Intent { retire, obsolete_tables, .. } = &planned.plan.intent;
        let is_dropped = |group: &&str| {
            retire.iter().any(|path| path == group) && node.join(group).exists().unwrap_or(true)
        };
        let groups = [LABELS, TABLES].into_iter().filter(is_dropped).map(String::from);
        let removes = groups.chain(obsolete_tables.iter().map(|name| format!("{TABLES}/{name}"))).collect();
        Ok(Some(Plan {
            replaces: planned.plan.journal.staged,
            axes: planned.parent.as_ref().map(|image| image.levels[0].0.clone()).unwrap_or_default(),
            version: planned.parent.as_ref().map(|image| image.version),
            removes,
            files,
            labels: outputs[1..].iter().map(|output| output.path.clone()).collect(),
            pixel_bytes: planned.plan.pixel_bytes(),
            notices: planned.notices,
            per_thread,
            ..Plan::of(&node, &outputs[0].pyramid, planned.feeds[0].source.info())
        }))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let product = |shape: &[usize]| Vec::from_iter(shape.iter().map(usize::to_string)).join(" x ");
        let letters = AxisName::spell(self.axes.iter().map(|axis| axis.name));
        let spacing = |axis: &Axis| Some(format!("{} {} {}", axis.name, axis.scale, axis.unit.as_ref()?));
        let levels = match &self.shapes[..] {
            [_, .., last] => format!("{}, by {}, down to {}", self.shapes.len(), self.method, product(last)),
            _ => "1".into(),
        };
        let version = self.version.map(|version| format!("OME-NGFF {version}, ")).unwrap_or_default();
        let shards =
            self.shards.as_ref().map(|shards| format!(", shards {}", product(shards))).unwrap_or_default();
        let (zarr, chunks) = (self.zarr_format as u8, product(&self.chunks));
        let (storage, files) = match self.exported_as {
            Some(format) => (
                format!("{format}, tiles {}, {}", product(&self.chunks[self.chunks.len() - 2..]), self.codec),
                String::new(),
            ),
            None => (
                format!("{version}Zarr v{zarr}, chunks {chunks}{shards}, {}", self.codec),
                format!("up to {}", self.files),
            ),
        };
        let from =
            if self.source_files > 1 { format!(" from {} files", self.source_files) } else { String::new() };
        let facts = [
            ("pixels", format!("{} {letters} {}", product(&self.shapes[0]), self.dtype)),
            ("scale", Vec::from_iter(self.axes.iter().filter_map(spacing)).join(", ")),
            ("levels", levels),
            ("storage", storage),
            ("files", files),
            ("with", self.labels.join(", ")),
            ("deletes", self.removes.join(", ")),
            ("to read", format!("{}{from}", ByteSize(self.pixel_bytes))),
        ];
        write!(f, "{}{}", self.path.display(), if self.replaces { " (replaces what is there)" } else { "" })?;
        let notes = self.notices.iter().map(|notice| ("note", notice.clone()));
        facts
            .into_iter()
            .chain(notes)
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(name, text)| write!(f, "\n  {name:8} {text}"))
    }
}
