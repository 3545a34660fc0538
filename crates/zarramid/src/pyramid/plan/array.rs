//! Plans a plain Zarr array.

use super::description::check_source;
use super::destination::Destination;
use super::layout::{InheritedEncoding, LayoutRequest};
use super::output::Output;
use super::planned::{OutputSource, Planned};
use crate::base::{Dims, Result};
use crate::formats::SharedSource;
use crate::pyramid::options::PlanOptions;
use crate::storage::Location;
use crate::zarr::{AxisName, MANIFEST, StoredArray, StoredAxes, WrittenEntries, ZarrFormat};

pub(crate) fn plan_array<'a>(
    source: &SharedSource<'a>,
    location: &Location,
    format: ZarrFormat,
    options: &PlanOptions,
) -> Result<Planned<'a>> {
    let for_images = [
        "scale",
        "translation",
        "units",
        "name",
        "channels",
        "levels",
        "factors",
        "method",
        "version",
        "children",
        "per_level",
    ];
    options.refuse_any(&for_images, "a plain array")?;
    let info = source.info();
    check_source(info)?;
    if let Some(names) = &options.metadata.axes {
        crate::zarr::AxisName::check_all(names, &info.shape)?;
    }
    let names = options.metadata.axes.clone().unwrap_or_else(|| info.description.axis_names());
    let axes = StoredAxes { names, rank: info.shape.len(), rearranged: false };
    let destination = Destination::claim(location, true, options)?;
    let replaced = destination.replaced().filter(|_| options.write.overwrite && !options.has_defaults_of_0_1);
    let old =
        replaced.and_then(|node| StoredArray::new(node.clone()).ok()).filter(|old| *old.shape == *info.shape);
    let request = LayoutRequest {
        format,
        axes: &axes,
        shape: &info.shape,
        dtype: info.dtype,
        factors: Dims::from_elem(1, axes.rank),
        fill_value: info.fill_value,
        inherited: old.as_ref().map(|old| InheritedEncoding::of(old, format)).unwrap_or_default(),
    };
    let mut layout = request.layout(options)?;
    layout.dimension_names = (!axes.names.is_empty())
        .then(|| axes.names.iter().map(AxisName::to_string).collect())
        .or(info.dimension_names.clone())
        .or(old.and_then(|old| old.dimension_names));
    let mut attributes = destination.existing.node().map(|node| node.attributes.clone()).unwrap_or_default();
    attributes.retain(|key, _| key != "_ARRAY_DIMENSIONS" && key != MANIFEST);
    attributes.extend(info.description.attrs.clone());
    attributes.extend(options.metadata.attrs.clone().unwrap_or_default());
    let mut planned = destination.begin(WrittenEntries::Chunks, format, options)?;
    planned.add(Output::array(layout, attributes), OutputSource::direct(source.clone()))?;
    Ok(planned)
}
