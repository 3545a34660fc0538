//! Resolves a source and the options into the levels, layout and metadata of an image.

use super::description::{apply_metadata_options, as_label_ids, check_source, with_axes};
use super::destination::Destination;
use super::layout::{InheritedEncoding, LayoutRequest};
use super::method::detect_method;
use super::output::{CustomLevel, ImagePlan};
use super::planned::OutputSource;
use super::replaced::{ReplacedImage, recorded_method};
use super::steps::Steps;
use crate::base::{Dims, Result, permuted, refuse};
use crate::formats::{SharedSource, Source, stored_order};
use crate::kernels::Method;
use crate::pyramid::options::{LevelOptions, MetadataOptions, Options, PlanOptions, PyramidOptions};
use crate::zarr::{
    CoordinateSystems, DatasetEntry, Description, Downsampling, Group, StoredAxes, StoredImage, Version,
    foreign_attributes,
};

/// Returns the image's plan, and the source with its axes in the stored order.
///
/// If the image replaces `old`, and has the same axes and shape, the settings of `old` override the defaults.
pub(super) fn resolve<'a>(
    source: &SharedSource<'a>,
    old: Option<&StoredImage>,
    options: &PlanOptions,
) -> Result<(ImagePlan, OutputSource<'a>)> {
    check_source(source.info())?;
    let source =
        &if source.info().description.label.is_some() { as_label_ids(source)? } else { source.clone() };
    let is_bare = source.info().description.axes.is_empty();
    let old_axes = old.filter(|old| is_bare && *old.first().shape == *source.info().shape);
    let given_axes = options.metadata.axes.clone().or(old_axes.map(|old| old.description.axis_names()));
    let mut description = with_axes(source.info(), given_axes.as_deref())?;
    let order = stored_order(&description.axis_names());
    description.axes = permuted(&description.axes, &order);
    let axes = StoredAxes::named(description.axis_names(), !order.is_sorted());
    let feed = OutputSource::arranged(source, order.into_iter().map(Some).collect());
    let info = feed.source.info();
    let replaced = old.and_then(|old| ReplacedImage::matching(old, info, &axes.names, &feed.origins));
    replaced.iter().for_each(|replaced| replaced.describe(&mut description, info));
    apply_metadata_options(&mut description, &info.shape, &axes, options)?;

    let dtype = if description.label.is_some() { info.dtype.numeric() } else { info.dtype };
    let old = replaced.as_ref().map(|replaced| replaced.image);
    let copied = info.stored.as_deref().filter(|_| !info.is_computed && !options.has_defaults_of_0_1);
    let whole = info.excerpt.as_ref().and_then(|it| it.image.as_deref()).filter(|_| !info.is_computed);
    let own_method =
        copied.or(whole).and_then(|it| it.downsampling.as_ref()).map(|downsampling| downsampling.method);
    let old_method = match old.filter(|_| options.pyramid.method.is_none()) {
        Some(old) => recorded_method(old).map_or_else(|| detect_method(old), |method| Ok(Some(method)))?,
        None => None,
    };
    let default_method = old_method.or(own_method).filter(|method| method.check(dtype).is_ok());
    let method = match description.label {
        Some(_) => Method::for_labels(options.pyramid.method, default_method)?,
        None => options.pyramid.method.or(default_method).unwrap_or(Method::Mean),
    };
    method.check(dtype)?;
    // Only NGFF 0.6 can store additional coordinate systems.
    let has_systems =
        copied.and_then(|it| CoordinateSystems::of(&it.entries()[0])).is_some_and(|it| it.has_others());
    let default_version = old.map(|old| Version::of(&old.node)).or(has_systems.then_some(Version::V0_6));
    let version = options.metadata.version.or(default_version).unwrap_or_default();
    if let Some(axis) = description.axes.iter().find(|axis| version == Version::V0_6 && axis.scale < 0.0) {
        refuse!(
            "the axis {} runs backwards (its scale is negative), which version 0.6 can't store. \
             Set a positive scale, or use version 0.5",
            axis.name
        );
    }
    let kept_factors = replaced.as_ref().and_then(|it| it.factors(&description.axes, &info.shape, options));
    let asked = PyramidOptions {
        factors: kept_factors.or(options.pyramid.factors.clone()),
        ..options.pyramid.clone()
    };
    let steps = Steps::new(&axes, &description.axes, &info.shape, &asked)?;
    let request = LayoutRequest {
        format: version.format(),
        axes: &axes,
        shape: &info.shape,
        dtype,
        factors: steps.first(),
        fill_value: info.fill_value.or_else(|| replaced.as_ref()?.fill_value(dtype)),
        inherited: replaced.as_ref().map(|it| it.encoding(version.format())).unwrap_or_default(),
    };
    let layout = request.layout(options)?;
    let downsampling = Downsampling { method, steps: steps.all(&layout.chunks)? };
    let mut image = ImagePlan::new(String::new(), description, version, downsampling, layout);
    if let Some(per_level) = &options.pyramid.per_level {
        image.listed = custom_levels(&image, &request, per_level)?;
    }
    Ok((image, feed))
}

fn custom_levels(
    image: &ImagePlan,
    request: &LayoutRequest,
    per_level: &[LevelOptions],
) -> Result<Vec<CustomLevel>> {
    let (levels, first) = (image.levels(), &image.layout);
    if per_level.len() != levels.len() {
        refuse!(
            "there are options for {} levels, but the image has {} levels. Give one entry for each level",
            per_level.len(),
            levels.len()
        );
    }
    let listed = |((dataset, shape), level): ((DatasetEntry, Dims), &LevelOptions)| {
        let LevelOptions { encoding, scale, translation } = level.clone();
        let metadata = MetadataOptions { scale, translation, ..Default::default() };
        let options = &PlanOptions {
            options: Options { metadata, encoding, ..Options::default() },
            ..PlanOptions::default()
        };
        let request = LayoutRequest {
            shape: &shape,
            factors: request.factors.clone(),
            fill_value: Some(first.fill.value()),
            inherited: InheritedEncoding {
                chunks: Some(first.chunks.clone()),
                shards: first.shards.clone(),
                compressor: Some((first.codec, first.shuffle)),
                checksum: Some(first.checksum),
                separator: Some(first.separator),
            },
            ..*request
        };
        let layout = request.layout(options)?;
        let has_translation = options.metadata.translation.is_some() || options.metadata.scale.is_none();
        let mut description = Description { axes: dataset.axes, ..Description::default() };
        apply_metadata_options(&mut description, &shape, request.axes, options)?;
        description.axes.iter_mut().filter(|_| !has_translation).for_each(|axis| axis.translation = 0.0);
        Ok(CustomLevel { layout, axes: description.axes, has_translation })
    };
    levels.into_iter().zip(per_level).map(listed).collect()
}

/// Returns the destination's group metadata, without the attributes that described the old image.
pub(super) fn destination_group(destination: &Destination, version: Version) -> Group {
    let existing = destination.existing.node();
    let mut group = Group::based_on(existing, version.format());
    if existing.is_some_and(|node| destination.replaced().is_some() || node.format != version.format()) {
        group.attributes = foreign_attributes(&group.attributes);
    }
    group
}
