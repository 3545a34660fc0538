//! [`Plan`]: the public preview of a job, as `--dry-run` shows it.

use std::fmt;
use std::path::PathBuf;

use bytesize::ByteSize;

use super::job::Job;
use super::plan::Pyramid;
use super::resources::Resources;
use super::resume::{ResumeStatus, resume_status};
use crate::base::{DType, Result};
use crate::kernels::{Codec, Method};
use crate::zarr::{ZarrFormat, finish_pending_commit};

/// What a [`Job`] would write. `Display` gives a summary of a few lines.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// The absolute path, or the URL, of the image or array.
    pub path: PathBuf,
    /// Whether the job replaces stored pixels.
    pub replaces: bool,
    /// The names of the axes. Empty for an array without names.
    pub axes: Vec<String>,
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
    /// The uncompressed size of the pixels to read.
    pub pixel_bytes: u64,
    /// Notices for the user, such as a guess that had to be made.
    pub notices: Vec<String>,
    /// The bytes of memory that each thread needs.
    pub(super) per_thread: usize,
}

impl Job<'_> {
    /// Plans the job without writing any pixels. Fails if the job would be refused.
    ///
    /// Returns `None` if the job resumes a write that looks finished. [`run`](Self::run) verifies that.
    pub fn plan(&self) -> Result<Option<Plan>> {
        let node = self.destination()?;
        finish_pending_commit(&node)?;
        let ResumeStatus::Pending(planned) = resume_status(self)? else { return Ok(None) };
        let (outputs, per_thread) = (&planned.plan.outputs, Resources::new(&planned, self)?.per_thread);
        let Pyramid { method, levels } = &outputs[0].pyramid;
        let first = &levels[0].layout;
        Ok(Some(Plan {
            path: node.path().into(),
            replaces: planned.plan.journal.staged,
            axes: outputs[0].axis_names(),
            dtype: first.dtype,
            shapes: levels.iter().map(|level| level.layout.shape.to_vec()).collect(),
            method: *method,
            chunks: first.chunks.to_vec(),
            shards: first.shards.as_deref().map(Vec::from),
            codec: first.codec,
            zarr_format: first.format,
            labels: outputs[1..].iter().map(|output| output.path.clone()).collect(),
            pixel_bytes: planned.plan.pixel_bytes(),
            notices: planned.notices,
            per_thread,
        }))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let product = |shape: &[usize]| Vec::from_iter(shape.iter().map(usize::to_string)).join(" x ");
        writeln!(
            f,
            "{}{}",
            self.path.display(),
            if self.replaces { " (replaces what is there)" } else { "" }
        )?;
        let (axes, size) = (self.axes.concat(), ByteSize(self.pixel_bytes));
        writeln!(f, "  pixels   {} {axes} {}, {size} to read", product(&self.shapes[0]), self.dtype)?;
        writeln!(
            f,
            "  levels   {}, by {}, down to {}",
            self.shapes.len(),
            self.method,
            product(&self.shapes[self.shapes.len() - 1])
        )?;
        let shards =
            self.shards.as_ref().map(|shards| format!(", shards {}", product(shards))).unwrap_or_default();
        write!(
            f,
            "  storage  Zarr v{}, chunks {}{shards}, {}",
            self.zarr_format as u8,
            product(&self.chunks),
            self.codec
        )?;
        self.labels.iter().try_for_each(|path| write!(f, "\n  with     {path}"))?;
        self.notices.iter().try_for_each(|notice| write!(f, "\n  note     {notice}"))
    }
}
