//! Tells from the names of an ND2's positions whether they are in wells. The file says so nowhere else.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::formats::series::Series;
use crate::zarr::Well;

/// The wells of the densest plates are further apart than this, in micrometres.
const MIN_PITCH: f64 = 2000.0;

/// Parses a name such as `B3`, `B03_0001`, `B3#2` or `WellB03_Point2`.
pub(super) fn well_in(name: &str) -> Option<Well> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:Well ?)?((?:A[A-F]|[A-Z])\d{1,2})(?:[_#. -].*)?$").expect("it is a valid expression")
    });
    NAME.captures(name.trim())?[1].parse().ok()
}

/// Checks that the wells of `all` are on a plate, and not just positions that are numbered `P1`, `P2` and so on.
pub(super) fn are_wells(all: &[Series]) -> bool {
    let mut sums = BTreeMap::<_, [f64; 3]>::new();
    for series in all {
        let Some(place) = series.well.as_ref().and_then(Well::position) else { return false };
        let axes = &series.source.info().description.axes;
        let [y, x, count] = sums.entry(place).or_default();
        (*y, *x, *count) =
            (*y + axes[axes.len() - 2].translation, *x + axes[axes.len() - 1].translation, *count + 1.0);
    }
    let centers = Vec::from_iter(sums.iter().map(|(&place, [y, x, count])| (place, [y / count, x / count])));
    let is_apart = |pair: &[((usize, usize), [f64; 2])]| {
        let [((row, column), [y, x]), ((next_row, next_column), [next_y, next_x])] = *pair else {
            return false;
        };
        let wells = row.abs_diff(next_row).max(column.abs_diff(next_column));
        (next_y - y).hypot(next_x - x) >= MIN_PITCH * (wells as f64 - 0.5)
    };
    // A plate that is used only beyond the row H is rarer than positions that are named with a letter.
    centers.first().is_some_and(|((row, _), _)| *row <= 8 || sums.keys().any(|(other, _)| other != row))
        && centers.windows(2).all(is_apart)
}
