//! The interface that each file format implements.

use std::fmt::Display;

use super::choice::{SeriesChoice, SeriesSummary, choose};
use super::dataset::Dataset;
use super::input::Input;
use super::series::Series;
use super::unsupported::unsupported;
use crate::base::{Error, Result};
use crate::storage::Location;

/// The user-facing description of a format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FormatInfo {
    /// The format's usual name, such as `TIFF`.
    pub name: &'static str,
    /// The usual extensions of its files, in lower case and without the dot.
    pub extensions: &'static [&'static str],
    /// A one-line summary of what is supported.
    pub description: &'static str,
    /// Whether a folder of its files is opened as one image, with a file for each plane or stack.
    pub stacks: bool,
}

/// A file format that can be read. `docs/architecture.md` says how to add one.
pub(crate) trait Format: Sync {
    fn info(&self) -> FormatInfo;

    /// Checks whether `input` is of this format, by its contents if possible, and with few reads.
    fn recognizes(&self, input: &Input) -> Result<bool>;

    /// Checks whether a recognised `input` is meant to be an image, and wasn't recognised only to be refused.
    fn holds_images(&self, _input: &Input) -> Result<bool> {
        Ok(true)
    }

    /// Checks whether a recognised `input` opens as a [`Dataset::Plate`].
    fn is_plate(&self, _input: &Input) -> bool {
        false
    }

    /// Checks whether a file or folder in one of this format's plates has such a name. That tells what belongs to a
    /// plate which can't be opened.
    fn is_plate_member(&self, _name: &str) -> bool {
        false
    }

    /// Reads the metadata of a recognised `input`. Pixels are read later, through each `Source`.
    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset>;
}

/// A list of formats. The first one that recognises an input opens it.
pub(crate) type Formats = &'static [&'static dyn Format];

/// The arguments of [`Format::open`].
#[derive(Clone, Copy)]
pub(crate) struct OpenRequest {
    pub series: SeriesChoice,
    /// See [`SourceOptions::lenient`](super::SourceOptions::lenient).
    pub lenient: bool,
    /// Whether parts that have no bytes are read as 0, where they would be damage.
    pub reads_blanks: bool,
    /// Whether the file is one of many, so that it isn't worth looking for metadata in files beside it.
    pub skips_sidecars: bool,
    /// Whether the series are going to be fused, so that each needs its position.
    pub wants_tiles: bool,
    /// All formats, so that a stack or a plate can open the files that it consists of.
    pub formats: Formats,
}

impl OpenRequest {
    pub fn new(series: SeriesChoice, lenient: bool, formats: Formats) -> Self {
        Self { series, lenient, reads_blanks: lenient, skips_sidecars: false, wants_tiles: false, formats }
    }

    /// Fails with `problem`, unless the request is lenient. Then it returns a notice with the `outcome`.
    pub fn tolerate(&self, origin: impl Display, problem: impl Display, outcome: &str) -> Result<String> {
        if self.lenient {
            return Ok(format!("{problem}, so {outcome}"));
        }
        let remedy = "Copy or export it again, or pass lenient=True (--lenient on the command line)";
        Err(Error::format(origin, format_args!("{problem}. {remedy}, with which {outcome}")))
    }

    /// Returns the requested candidates, each with its series number.
    pub(super) fn choose<T>(
        &self,
        origin: impl Display,
        candidates: Vec<T>,
        summarize: impl Fn(&T) -> SeriesSummary,
    ) -> Result<impl Iterator<Item = (T, usize)>> {
        Ok(choose(origin, self.series, candidates, summarize)?.into_iter().zip(self.series.first()..))
    }
    /// Rejects a request for any series but the first. For formats whose files hold one image.
    pub fn check_single(&self, input: &Input) -> Result<()> {
        choose(input.location(), self.series, vec![()], |()| SeriesSummary::default()).map(drop)
    }

    pub fn format_of(&self, input: &Input) -> Result<Option<&'static dyn Format>> {
        for &format in self.formats {
            if format.recognizes(input)? {
                return Ok(Some(format));
            }
        }
        Ok(None)
    }

    /// Like [`format_of`](Self::format_of), but fails if no format recognises `input`.
    pub fn require_format(&self, input: &Input) -> Result<&'static dyn Format> {
        self.format_of(input)?.ok_or_else(|| self.unsupported(input))
    }

    pub fn unsupported(&self, input: &Input) -> Error {
        unsupported(input, &Vec::from_iter(self.formats.iter().map(|format| format.info().name)))
    }

    /// Opens the series of one file.
    pub fn open_file(self, file: &Location) -> Result<Vec<Series<'static>>> {
        let input = Input::file(file)?;
        let format = self.require_format(&input)?;
        if format.is_plate(&input) {
            return Err(Error::format(file, "this is a plate, not an image. Convert it on its own"));
        }
        format.open(input, self).map(Dataset::into_series)
    }
}
