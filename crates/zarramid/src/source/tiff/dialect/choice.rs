//! Picks one of a file's series, or tells the user what there is to pick from.

use std::fmt::Write;

use super::Context;
use crate::error::{Result, refuse};
use crate::ngff::AxisName;
use crate::source::tiff::series::Series;

/// How many series a message lists.
const LISTED: usize = 20;

/// What a user needs to tell one series from another.
pub(super) struct Summary {
    pub name: Option<String>,
    pub axes: Vec<(AxisName, usize)>,
    pub dtype: String,
}

impl From<&Series> for Summary {
    fn from(series: &Series) -> Self {
        let shape = series.arrangement.planes.shape.iter().copied();
        Self {
            name: series.description.name.clone(),
            axes: series.description.axis_names().into_iter().zip(shape).collect(),
            dtype: series.model.frame.type_name().into(),
        }
    }
}

impl Context<'_> {
    /// The candidate that the user asked for, or the only one.
    pub(super) fn choose<T>(&self, mut candidates: Vec<T>, summarize: impl Fn(&T) -> Summary) -> Result<T> {
        let count = candidates.len();
        let problem = match self.wanted {
            None if count == 1 => return Ok(candidates.swap_remove(0)),
            Some(number) if number < count => return Ok(candidates.swap_remove(number)),
            None => format!("it holds {count} series"),
            Some(number) => format!("it has no series {number}"),
        };
        let mut list = String::new();
        for (number, candidate) in candidates.iter().take(LISTED).enumerate() {
            let Summary { name, axes, dtype } = summarize(candidate);
            let (letters, shape): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            // Quoting keeps a file's control characters away from the terminal.
            let name = name.map(|name| format!("{name:?}, ")).unwrap_or_default();
            let (letters, dtype) = (AxisName::spell(letters), dtype.escape_debug());
            _ = write!(list, "\n  {number}: {name}{letters} {shape:?}, {dtype}");
        }
        if count > LISTED {
            _ = write!(list, "\n  and so on, up to {}", count - 1);
        }
        refuse!(
            "{}: {problem}. Pass series=N (--series N on the command line) to pick one of:{list}",
            self.file
        )
    }
}
