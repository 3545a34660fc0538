//! Picks the requested series of a dataset, or lists the choices in an error.

use std::fmt::{Display, Write};

use super::source::SourceInfo;
use crate::base::{Error, Result, refuse};
use crate::zarr::AxisName;

/// The most series that an error lists.
const MAX_LISTED: usize = 20;

#[derive(Default)]
pub(super) struct SeriesSummary {
    pub name: Option<String>,
    pub axes: Vec<(AxisName, usize)>,
    pub dtype: String,
}

impl SeriesSummary {
    /// Summarises an image whose axes are tczyx.
    pub fn new(name: Option<String>, shape: [usize; 5], dtype: impl Display) -> Self {
        let axes = AxisName::ALL.into_iter().zip(shape).filter(|&(name, len)| len > 1 || name >= AxisName::Y);
        Self { name, axes: axes.collect(), dtype: dtype.to_string() }
    }
}

impl From<&SourceInfo> for SeriesSummary {
    fn from(SourceInfo { description, shape, dtype, .. }: &SourceInfo) -> Self {
        let axes = description.axis_names().into_iter().zip(shape.iter().copied()).collect();
        Self { name: description.name.clone(), axes, dtype: dtype.to_string() }
    }
}

/// Which of a source's series to open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SeriesChoice {
    /// The only series. It is an error if there are several.
    Only,
    Number(usize),
    All,
}

/// How to open a file. An `Option<usize>` converts into these options, as the series.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SourceOptions {
    /// The number of the image to open, in a file that holds several.
    pub series: Option<usize>,
    /// Whether to read what is there, with a notice, when the metadata contradicts it or a set is incomplete.
    pub lenient: bool,
}

impl From<Option<usize>> for SourceOptions {
    fn from(series: Option<usize>) -> Self {
        Self { series, lenient: false }
    }
}

impl From<Option<usize>> for SeriesChoice {
    fn from(series: Option<usize>) -> Self {
        series.map_or(Self::Only, Self::Number)
    }
}

impl SeriesChoice {
    pub(super) fn first(self) -> usize {
        if let Self::Number(number) = self { number } else { 0 }
    }
}

/// Returns the `wanted` candidates, of which there is at least one.
pub(super) fn choose<T>(
    origin: impl Display,
    wanted: SeriesChoice,
    mut candidates: Vec<T>,
    summarize: impl Fn(&T) -> SeriesSummary,
) -> Result<Vec<T>> {
    let count = candidates.len();
    let problem = match wanted {
        _ if count == 0 => {
            return Err(Error::format(origin, "it holds no image. Check that all of it was copied"));
        }
        SeriesChoice::Number(number) if number < count => return Ok(vec![candidates.swap_remove(number)]),
        SeriesChoice::Number(number) if count == 1 => {
            refuse!(origin, "it holds one image, so it has no series {number}. Leave that option out")
        }
        SeriesChoice::Number(number) => format!("it has no series {number}"),
        SeriesChoice::Only if count > 1 => format!("it holds {count} series"),
        SeriesChoice::Only | SeriesChoice::All => return Ok(candidates),
    };
    let mut list = String::new();
    for (number, candidate) in candidates.iter().take(MAX_LISTED).enumerate() {
        let SeriesSummary { name, axes, dtype } = summarize(candidate);
        let (letters, shape): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        // Quoting keeps a file's control characters away from the terminal.
        let name = name.map(|name| format!("{name:?}, ")).unwrap_or_default();
        let (letters, dtype) = (AxisName::spell(letters), dtype.escape_debug());
        let pixels = if shape.is_empty() { String::new() } else { format!("{letters} {shape:?}, {dtype}") };
        _ = write!(list, "\n  {number}: {}", format!("{name}{pixels}").trim_end_matches(", "));
    }
    if count > MAX_LISTED {
        _ = write!(list, "\n  and so on, up to {}", count - 1);
    }
    refuse!(origin, "{problem}. Pass series=N (--series N on the command line) to pick one of:{list}")
}
