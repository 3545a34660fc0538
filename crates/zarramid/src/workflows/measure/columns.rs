//! Turns the measured objects into the columns of a table.

use super::input::{MeasureInput, T, Z};
use super::parts::ObjectList;
use crate::base::{Region, Result, Scalar, check_address_space};
use crate::kernels::ObjectKey;
use crate::zarr::{ColumnValues, LABEL, Table, TableCell, units};

const SPACE: [&str; 3] = ["z", "y", "x"];
/// In the order of [`Intensity::summary`](crate::kernels::Intensity::summary).
const STATISTICS: [&str; 5] = ["mean", "sum", "min", "max", "std"];
const ROWS_BETWEEN_CHECKS: usize = 1 << 14;

/// Returns the name of each column, and whether it holds integers.
pub(super) fn column_names(input: &MeasureInput) -> Vec<(String, bool)> {
    let axes = || (0..3).filter(|axis| input.has_axis(Z + axis)).map(|axis| SPACE[axis]);
    let mut names = Vec::from_iter(input.has_axis(T).then(|| ("t".into(), true)));
    names.extend(
        [(LABEL, true), ("num_pixels", true), ("area", false)].map(|(name, is_int)| (name.into(), is_int)),
    );
    names.extend(axes().map(|axis| (format!("centroid_{axis}"), false)));
    names.extend(axes().flat_map(|axis| ["min", "max"].map(|end| (format!("bbox_{end}_{axis}"), true))));
    let shapes = ["axis_major_length", "axis_minor_length"]
        .into_iter()
        .chain((!input.is_volume()).then_some("eccentricity"));
    names.extend(shapes.map(|name| (name.into(), false)));
    for (_, channel) in &input.channels {
        let is_int = |name| !input.pixels.info().dtype.is_float() && !matches!(name, "mean" | "std");
        names.extend(STATISTICS.map(|name| (format!("{name}_{channel}"), is_int(name))));
    }
    names
}

/// Returns a row for each of `objects`. `check` may stop the work, and `found` gets each one's key and bounding box.
pub(super) fn to_table(
    input: &MeasureInput,
    mut objects: ObjectList,
    check: impl Fn() -> Result<()>,
    mut found: Option<&mut Vec<(ObjectKey, Region)>>,
) -> Result<Table> {
    let (info, rows) = (input.pixels.info(), objects.count);
    check_address_space(rows * (column_names(input).len() + 8) * size_of::<f64>())?;
    let column = |(name, is_int)| {
        (
            name,
            if is_int {
                ColumnValues::Int(Vec::with_capacity(rows))
            } else {
                ColumnValues::Float(Vec::with_capacity(rows))
            },
        )
    };
    let mut columns = Vec::from_iter(column_names(input).into_iter().map(column));
    let (axes, has_time, is_volume) = (&info.description.axes[Z..], input.has_axis(T), input.is_volume());
    let present = Vec::from_iter((0..3).filter(|axis| input.has_axis(Z + axis)));
    // Lengths that span several axes are in the unit of x.
    let sizes = [0, 1, 2].map(|axis| {
        let (size, both) = (axes[axis].scale.abs(), axes[axis].unit.as_ref().zip(axes[2].unit.as_ref()));
        both.filter(|(own, x)| own != x).and_then(|(own, x)| units::convert(size, own, x)).unwrap_or(size)
    });
    let (pixel_area, mut cells) = (sizes[usize::from(!is_volume)..].iter().product::<f64>(), Vec::new());
    while let Some((key, object)) = objects.pop() {
        let (geometry, int) = (&object.geometry, |value: usize| Scalar::Int(value as i128));
        cells.extend(has_time.then(|| int(key.time)));
        cells.extend([
            Scalar::Int(key.id),
            Scalar::Int(geometry.count.into()),
            Scalar::Float(geometry.count as f64 * pixel_area),
        ]);
        let centroid = |&axis: &usize| {
            Scalar::Float(axes[axis].translation + geometry.centroid(axis) * axes[axis].scale)
        };
        cells.extend(present.iter().map(centroid));
        let range = |axis: usize| geometry.start[axis]..geometry.start[axis] + geometry.shape[axis];
        cells.extend(present.iter().flat_map(|&axis| [int(range(axis).start), int(range(axis).end)]));
        // These are the axes of the ellipsoid, or the ellipse, with the same second moments.
        match geometry.principal_variances(sizes) {
            [major, _, minor] if is_volume => {
                cells.extend([major, minor].map(|it| Scalar::Float((20.0 * it).sqrt())))
            }
            [major, minor, _] => {
                let eccentricity = if major == 0.0 { 0.0 } else { (1.0 - minor / major).sqrt() };
                cells.extend([4.0 * major.sqrt(), 4.0 * minor.sqrt(), eccentricity].map(Scalar::Float));
            }
        }
        cells.extend(object.channels.iter().flat_map(|channel| channel.summary(geometry.count, info.dtype)));
        columns
            .iter_mut()
            .zip(cells.drain(..))
            .for_each(|((_, values), cell)| values.push(TableCell::Number(cell)));
        if let Some(found) = &mut found {
            found.push((key, [key.time..key.time + 1, 0..1].into_iter().chain((0..3).map(range)).collect()));
        }
        objects.count.is_multiple_of(ROWS_BETWEEN_CHECKS).then(&check).transpose()?;
    }
    Table::new(columns)
}
