//! Resolving a source and the options into the levels, storage and metadata of an image.

use super::description::{apply, as_ids, check_source, with_axes};
use super::destination::Destination;
use super::method::method_in_levels;
use super::output::{ImagePlan, ListedLevel};
use super::planned::Feed;
use super::replaced::{Replaced, method_of};
use super::steps::Steps;
use super::storage::{Inherited, Storage};
use crate::base::{Dims, Result, permuted, refuse};
use crate::formats::{SharedSource, Source, stored_order};
use crate::kernels::Method;
use crate::pyramid::options::{LevelOptions, MetadataOptions, Options, PlanOptions, PyramidOptions};
use crate::zarr::{
    DatasetEntry, Description, Downsampling, Group, StoredAxes, StoredImage, Systems, Version,
    foreign_attributes,
};

/// The image that the source and options describe, and the source with its axes in the stored order.
///
/// If it is to replace `old` with the same axes and shape, that has a say before the defaults do.
pub(super) fn resolve<'a>(
    source: &SharedSource<'a>,
    old: Option<&StoredImage>,
    options: &PlanOptions,
) -> Result<(ImagePlan, Feed<'a>)> {
    check_source(source.info())?;
    let source = &if source.info().description.label.is_some() { as_ids(source)? } else { source.clone() };
    let is_bare = source.info().description.axes.is_empty();
    let old_axes = old.filter(|old| is_bare && *old.first().shape == *source.info().shape);
    let given_axes = options.metadata.axes.clone().or(old_axes.map(|old| old.description.axis_names()));
    let mut description = with_axes(source.info(), given_axes.as_deref())?;
    let order = stored_order(&description.axis_names());
    description.axes = permuted(&description.axes, &order);
    let axes = StoredAxes::named(description.axis_names(), !order.is_sorted());
    let feed = Feed::arranged(source, order.into_iter().map(Some).collect());
    let info = feed.source.info();
    let replaced = old.and_then(|old| Replaced::matching(old, info, &axes.names, &feed.origins));
    replaced.iter().for_each(|replaced| replaced.describe(&mut description, info));
    apply(&mut description, &info.shape, &axes, options)?;

    let (dtype, old) = (
        if description.label.is_some() { info.dtype.numeric() } else { info.dtype },
        replaced.as_ref().map(|it| it.image),
    );
    let copied = info.stored.as_deref().filter(|_| !info.is_computed && !options.has_defaults_of_0_1);
    let own_method = copied.and_then(|it| it.downsampling.as_ref()).map(|downsampling| downsampling.method);
    let old_method = match old.filter(|_| options.pyramid.method.is_none()) {
        Some(old) => method_of(old).map_or_else(|| method_in_levels(old), |method| Ok(Some(method)))?,
        None => None,
    };
    let usual_method = old_method.or(own_method).filter(|method| method.check(dtype).is_ok());
    let method = match description.label {
        Some(_) => Method::for_labels(options.pyramid.method, usual_method)?,
        None => options.pyramid.method.or(usual_method).unwrap_or(Method::Mean),
    };
    method.check(dtype)?;
    // No earlier version has a place for further coordinate systems.
    let has_systems = copied.and_then(|it| Systems::of(&it.entries()[0])).is_some_and(|it| it.has_others());
    let usual_version = old.map(|old| Version::of(&old.node)).or(has_systems.then_some(Version::V0_6));
    let version = options.metadata.version.or(usual_version).unwrap_or_default();
    if let Some(axis) = description.axes.iter().find(|axis| version == Version::V0_6 && axis.scale < 0.0) {
        refuse!("{} runs backwards, which version 0.6 can't say. Set scale, or use version 0.5", axis.name);
    }
    let kept_factors = replaced.as_ref().and_then(|it| it.factors(&description.axes, &info.shape, options));
    let asked = PyramidOptions {
        factors: kept_factors.or(options.pyramid.factors.clone()),
        ..options.pyramid.clone()
    };
    let steps = Steps::new(&axes, &description.axes, &info.shape, &asked)?;
    let storage = Storage {
        format: version.format(),
        axes: &axes,
        shape: &info.shape,
        dtype,
        factors: steps.first(),
        fill_value: info.fill_value.or_else(|| replaced.as_ref()?.fill_value(dtype)),
        inherited: replaced.as_ref().map(|it| it.storage(version.format())).unwrap_or_default(),
    };
    let layout = storage.layout(options)?;
    let downsampling = Downsampling { method, steps: steps.all(&layout.chunks)? };
    let mut image = ImagePlan::new(String::new(), description, version, downsampling, layout);
    if let Some(per_level) = &options.pyramid.per_level {
        image.listed = listed_levels(&image, &storage, per_level)?;
    }
    Ok((image, feed))
}

/// Each level of `image` with its own options laid over it.
fn listed_levels(
    image: &ImagePlan,
    storage: &Storage,
    per_level: &[LevelOptions],
) -> Result<Vec<ListedLevel>> {
    let (levels, first) = (image.levels(), &image.layout);
    if per_level.len() != levels.len() {
        refuse!(
            "there are options for {} levels, but {} levels. Give one entry each",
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
        let storage = Storage {
            shape: &shape,
            factors: storage.factors.clone(),
            fill_value: Some(first.fill.value()),
            inherited: Inherited {
                chunks: Some(first.chunks.clone()),
                shards: first.shards.clone(),
                compressor: Some((first.codec, first.shuffle)),
                checksum: Some(first.checksum),
                separator: Some(first.separator),
            },
            ..*storage
        };
        let layout = storage.layout(options)?;
        let has_translation = options.metadata.translation.is_some() || options.metadata.scale.is_none();
        let mut description = Description { axes: dataset.axes, ..Description::default() };
        apply(&mut description, &shape, storage.axes, options)?;
        description.axes.iter_mut().filter(|_| !has_translation).for_each(|axis| axis.translation = 0.0);
        Ok(ListedLevel { layout, axes: description.axes, has_translation })
    };
    levels.into_iter().zip(per_level).map(listed).collect()
}

/// The destination's group, without what described the image that it held.
pub(super) fn continued_group(destination: &Destination, version: Version) -> Group {
    let existing = destination.existing.node();
    let mut group = Group::continuing(existing, version.format());
    if existing.is_some_and(|node| destination.replaced().is_some() || node.format != version.format()) {
        group.attributes = foreign_attributes(&group.attributes);
    }
    group
}
