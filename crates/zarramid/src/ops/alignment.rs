//! Names the axes of a step's sources, and checks that several sources lie on one grid.

use std::sync::Arc;

use crate::base::{Result, refuse};
use crate::formats::{Difference, SharedSource, Source, SourceInfo, Transposed};
use crate::zarr::{Axis, AxisName, units};

/// Gives the axes of `source` these names, as the option `axes` of a write does. No pixel is moved.
pub fn name_axes<'a>(source: Arc<dyn Source + 'a>, names: &[AxisName]) -> Result<Arc<dyn Source + 'a>> {
    let info = source.info();
    let description =
        info.description.with_axis_names(names, &info.shape).map_err(|error| error.at(&info.origin))?;
    let mut named = Transposed::described(source, description);
    named.info.axes_are_guessed = false;
    Ok(Arc::new(named))
}

/// Returns `source` with named axes. If it has none, they are those of `like`, or what its rank leaves no doubt of.
pub(super) fn with_named_axes<'a>(
    source: SharedSource<'a>,
    like: Option<&SourceInfo>,
) -> Result<SharedSource<'a>> {
    let SourceInfo { origin, shape, description, .. } = source.info();
    if shape.contains(&0) {
        refuse!(origin, "its shape {shape:?} has an axis of length 0, so it has no pixels. Check the source");
    }
    match (like.filter(|like| like.shape.len() == shape.len()), shape.len()) {
        _ if !description.axes.is_empty() => Ok(source),
        (Some(like), _) => name_axes(source, &like.description.axis_names()),
        (None, rank @ (2 | 5)) => name_axes(source, &AxisName::ALL[5 - rank..]),
        (None, _) => refuse!(
            origin,
            "the axes of shape {shape:?} can't be guessed. Name them, as in select(source, axes=\"zyx\") or --axes zyx"
        ),
    }
}

/// Returns a source with named axes as one with t, c, z, y and x, in that order. Those that it lacks have length 1.
pub(crate) fn with_all_axes<'a>(source: SharedSource<'a>) -> SharedSource<'a> {
    let mut description = source.info().description.clone();
    let origins = AxisName::ALL.map(|name| description.position(name));
    let axis = |(name, origin): (AxisName, Option<usize>)| {
        origin.map_or(name.into(), |at| description.axes[at].clone())
    };
    description.axes = AxisName::ALL.into_iter().zip(origins).map(axis).collect();
    Arc::new(Transposed::new(source, origins, description))
}

/// Returns the position of the axis `name` in a source.
pub(super) fn find_axis(info: &SourceInfo, name: AxisName) -> Result<usize> {
    let Some(axis) = info.description.position(name) else {
        let letters = AxisName::spell(info.description.axis_names());
        refuse!(info.origin, "it has no axis {name}, only {letters:?}. Name one of those");
    };
    Ok(axis)
}

/// Whether a source says how large its pixels are or where they lie.
pub(crate) fn has_coordinates(info: &SourceInfo) -> bool {
    info.description.axes.iter().any(|axis| *axis != Axis::from(axis.name))
}

/// Returns how the grid of `own` differs from that of `other`. They may differ in length and place `along` an axis.
///
/// What a source doesn't say about itself, such as an array's pixel size, is no difference.
pub(super) fn grid_difference(
    own: &SourceInfo,
    other: &SourceInfo,
    along: Option<usize>,
) -> Option<Difference> {
    let [own_axes, other_axes] = [own, other].map(|it| AxisName::spell(it.description.axis_names()));
    let is_alike = |axis: usize| own.shape[axis] == other.shape[axis] || Some(axis) == along;
    if own_axes != other_axes && !own_axes.is_empty() && !other_axes.is_empty() {
        return Some(Difference::new("the axes", own_axes, other_axes));
    }
    if own.shape.len() != other.shape.len() || !(0..own.shape.len()).all(is_alike) {
        return Some(Difference::new("the shape", &own.shape, &other.shape));
    }
    let axes = own.description.axes.iter().zip(&other.description.axes).enumerate();
    let mut axes = axes
        .filter(|(_, (axis, _))| axis.name != AxisName::C && has_coordinates(own) && has_coordinates(other));
    axes.find_map(|(at, (a, b))| {
        // Time points of different times may well be compared, but pixels from different places don't overlap.
        let is_moved =
            a.name.is_space() && Some(at) != along && ((a.translation - b.translation) / b.scale).abs() > 0.5;
        let is_sized = |info: &SourceInfo, axis: &Axis| info.shape[at] > 1 || axis.unit.is_some();
        let translations = [a, b].map(|axis| units::rounded(axis.translation));
        Difference::in_pixel_size(a, b).filter(|_| is_sized(own, a) && is_sized(other, b)).or_else(|| {
            is_moved.then(|| {
                Difference::new(&format!("in {} the translation", a.name), translations[0], translations[1])
            })
        })
    })
}
