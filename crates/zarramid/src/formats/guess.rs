//! Names the axes of an array in a container that has no rule for them.

use crate::zarr::AxisName::{self, C, T, X, Y, Z};

/// An axis of at most this length is taken for channels if it comes last, or before a volume.
const MAX_CHANNELS: usize = 4;

/// Returns the axes that `labels` name, if they name each long axis of `shape`, and none twice.
pub(super) fn named_axes(labels: &[impl AsRef<str>], shape: &[usize]) -> Option<Vec<Option<AxisName>>> {
    // Neuroglancer marks channel axes with `^` or `'`.
    let parse = |label: &str| label.trim_end_matches(['^', '\'']).parse().ok();
    let names = Vec::from_iter(labels.iter().map(|label| parse(label.as_ref())));
    let is_usable = |(at, name): (usize, &Option<AxisName>)| match name {
        Some(_) => !names[..at].contains(name),
        None => shape[at] == 1,
    };
    (names.len() == shape.len() && names.iter().enumerate().all(is_usable)).then_some(names)
}

/// Guesses the name of each long axis. Returns `None` if there are too many.
pub(super) fn guessed_axes(shape: &[usize]) -> Option<Vec<Option<AxisName>>> {
    let mut long = Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] > 1));
    if long.len() < 2 {
        long = (long.first().map_or(usize::MAX, |&axis| axis).min(shape.len().checked_sub(2)?)..)
            .take(2)
            .collect();
    }
    let is_short = |axis: usize| shape[axis] <= MAX_CHANNELS;
    let order: &[AxisName] = match long[..] {
        [_, _] => &[Y, X],
        [_, _, last] if is_short(last) => &[Y, X, C],
        [_, _, _] => &[Z, Y, X],
        [_, _, _, last] if is_short(last) => &[Z, Y, X, C],
        [first, _, _, _] if is_short(first) => &[C, Z, Y, X],
        [_, _, _, _] => &[T, Z, Y, X],
        [_, _, _, _, last] if is_short(last) => &[T, Z, Y, X, C],
        [_, _, _, _, _] => &[T, C, Z, Y, X],
        _ => return None,
    };
    Some((0..shape.len()).map(|axis| Some(order[long.iter().position(|&it| it == axis)?])).collect())
}

/// Whether `shape` leaves room for another reading than y and x.
pub(super) fn is_ambiguous(shape: &[usize]) -> bool {
    shape.iter().filter(|&&len| len > 1).count() > 2
}
