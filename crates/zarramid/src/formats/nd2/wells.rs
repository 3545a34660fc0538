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
        Regex::new(r"(?i)^(?:Well ?)?((?:A[A-F]|[A-Z])\d{1,2})(?:[_#. -]+(?:Point|Pos|[PFS])?\d+)*$")
            .expect("it is a valid expression")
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
    let pitch = |[(place, [y, x]), (next, [next_y, next_x])]: [((usize, usize), [f64; 2]); 2]| {
        (next_y - y).hypot(next_x - x)
            / (place.0.abs_diff(next.0) as f64).hypot(place.1.abs_diff(next.1) as f64)
    };
    let pitches = Vec::from_iter(centers.windows(2).map(|pair| pitch([pair[0], pair[1]])));
    // Positions may lie anywhere in their wells, so the distances agree only roughly.
    let is_grid = pitches.iter().all(|&it| it >= MIN_PITCH / 2.0 && (0.4..2.5).contains(&(it / pitches[0])));
    // A plate that is used only beyond the row H is rarer than positions that are named with a letter.
    is_grid
        && centers
            .first()
            .is_some_and(|((row, _), _)| *row <= 8 || sums.keys().any(|(other, _)| other != row))
}
