//! The interface that each file format implements.

use super::choice::{SeriesChoice, SeriesSummary, choose};
use super::dataset::Dataset;
use super::input::Input;
use super::series::Series;
use super::unsupported::unsupported;
use crate::base::{Error, Result};
use crate::storage::Location;

/// What users are told about a format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FormatInfo {
    /// Its usual name, such as `TIFF`.
    pub name: &'static str,
    /// The usual extensions of its files, in lower case and without the dot.
    pub extensions: &'static [&'static str],
    /// One line on what is read of it.
    pub description: &'static str,
    /// Whether a folder of its files is opened as one image, with a file for each plane or stack.
    pub stacks: bool,
}

/// A way in which images are stored. `docs/architecture.md` says how to add one.
pub(crate) trait Format: Sync {
    fn info(&self) -> FormatInfo;

    /// Whether `input` is of this format. It goes by the contents where it can, and reads as little as possible.
    fn recognizes(&self, input: &Input) -> Result<bool>;

    /// Whether `input`, which it recognises, opens as a [`Dataset::Plate`].
    fn is_plate(&self, _input: &Input) -> bool {
        false
    }

    /// Reads the metadata of `input`, which it recognises. Pixels are read later, through each [`Source`].
    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset>;
}

/// A list of formats. The first one that recognises an input opens it.
pub(crate) type Formats = &'static [&'static dyn Format];

/// What a format is asked for.
#[derive(Clone, Copy)]
pub(crate) struct OpenRequest {
    pub series: SeriesChoice,
    /// All formats, for one whose dataset is made of the files of others.
    pub formats: Formats,
}

impl OpenRequest {
    /// For a format whose files hold one image: refuses a request for any series but the first.
    pub fn check_single(&self, input: &Input) -> Result<()> {
        choose(input.location(), self.series, vec![()], |()| SeriesSummary::default()).map(drop)
    }

    /// The first format that recognises `input`, if any does.
    pub fn format_of(&self, input: &Input) -> Result<Option<&'static dyn Format>> {
        for &format in self.formats {
            if format.recognizes(input)? {
                return Ok(Some(format));
            }
        }
        Ok(None)
    }

    /// The format of `input`, or an error that says what else to give.
    pub fn require_format(&self, input: &Input) -> Result<&'static dyn Format> {
        self.format_of(input)?.ok_or_else(|| self.unsupported(input))
    }

    pub fn unsupported(&self, input: &Input) -> Error {
        unsupported(input, &Vec::from_iter(self.formats.iter().map(|it| it.info().name)))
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
