//! Picks one of a source's series, or tells the user what there is to pick from.

use std::fmt::{Display, Write};

use super::SourceInfo;
use crate::error::{Error, Result};
use crate::ngff::AxisName;

/// How many series a message lists.
const LISTED: usize = 20;

/// What a user needs to tell one series from another.
#[derive(Default)]
pub(super) struct Summary {
    pub name: Option<String>,
    pub axes: Vec<(AxisName, usize)>,
    pub dtype: String,
}

impl From<&SourceInfo> for Summary {
    fn from(SourceInfo { description, shape, dtype, .. }: &SourceInfo) -> Self {
        let axes = description.axis_names().into_iter().zip(shape.iter().copied()).collect();
        Self { name: description.name.clone(), axes, dtype: dtype.to_string() }
    }
}

/// The candidate that is `wanted`, or the only one.
pub(super) fn choose<T>(
    origin: impl Display,
    wanted: Option<usize>,
    mut candidates: Vec<T>,
    summarize: impl Fn(&T) -> Summary,
) -> Result<T> {
    let count = candidates.len();
    let problem = match wanted {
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
        let pixels = if shape.is_empty() { String::new() } else { format!("{letters} {shape:?}, {dtype}") };
        _ = write!(list, "\n  {number}: {}", format!("{name}{pixels}").trim_end_matches(", "));
    }
    if count > LISTED {
        _ = write!(list, "\n  and so on, up to {}", count - 1);
    }
    let advice = "Pass series=N (--series N on the command line) to pick one of";
    let refusal = Error::invalid(format!("{origin}: {problem}. {advice}:{list}"));
    Err(if wanted.is_none() && count > 1 { refusal.of_several(count) } else { refusal })
}
