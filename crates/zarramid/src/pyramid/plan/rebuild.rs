//! Plans new lower levels for a stored level 0, which is left unchanged.

use std::sync::Arc;

use serde_json::Value;

use super::carried::{CarriedMetadata, omero_without_channels};
use super::description::{apply_metadata_options, check_source};
use super::destination::{check_level_paths_free, documents_of, level_folders};
use super::layout::{InheritedEncoding, LayoutRequest};
use super::output::{ImagePlan, Output};
use super::parent::Parent;
use super::planned::{OutputSource, Planned};
use super::replaced::{kept_factors, recorded_method};
use super::steps::Steps;
use super::tables::plan_tables;
use crate::base::{Dims, ErrorKind, Result, if_usable, refuse};
use crate::formats::{Source, ZarrSource, open_stored_image};
use crate::kernels::Method;
use crate::pyramid::options::{PlanOptions, PyramidOptions};
use crate::storage::Location;
use crate::zarr::{
    Axis, Channel, CoordinateSystems, Description, Downsampling, Group, Intent, Journal, LABELS, LiveRecord,
    MosaicRecord, RECORD, StoredAxes, StoredImage, Version, WrittenEntries, all_label_names, join_path,
    label_names, namespace_mut, normalize_node_path, parent_image,
};

pub(crate) fn plan_rebuild<'a>(location: &Location, options: &PlanOptions) -> Result<Planned<'a>> {
    options.refuse_any(
        &["axes", "fill_value", "version", "overwrite", "children", "per_level"],
        "a pyramid over a stored level 0",
    )?;
    let mut stored = open_stored_image(location)?;
    let (mut description, shape) = (stored.description.clone(), &stored.first().shape.clone());
    check_source(ZarrSource::bare(stored.first().clone()).info())?;
    let axes = StoredAxes::named(description.axis_names(), false);
    apply_metadata_options(&mut description, shape, &axes, options)?;

    let has_new_units =
        description.axes.iter().zip(&stored.description.axes).any(|(new, old)| new.unit != old.unit);
    if has_new_units
        && CoordinateSystems::of(&stored.entries()[0]).is_some_and(|systems| systems.has_others())
    {
        refuse!(
            location,
            "its additional coordinate systems would not hold for other units. Leave units out"
        );
    }
    let mut image = plan_from_level_0(&stored, String::new(), description, options)?;
    image.downsampling.steps = match parent_of_labels(&stored)? {
        Some(owner) => {
            let steps = owner.steps_for(&axes.names, shape);
            Parent::check_steps(&axes, &image.description.axes, shape, &steps, options)?;
            steps
        }
        None => {
            // A pyramid that zarramid wrote keeps its factors. Any other image gets the defaults.
            let own = stored.downsampling.as_ref().filter(|downsampling| !downsampling.steps.is_empty());
            let kept = own.and_then(|own| kept_factors(&own.steps, &image.description.axes, shape, options));
            let asked = PyramidOptions {
                factors: kept.or(options.pyramid.factors.clone()),
                ..options.pyramid.clone()
            };
            let rule = Steps::new(&axes, &image.description.axes, shape, &asked)?;
            let steps = rule.all(&image.layout.chunks)?;
            LiveRecord::edit(&mut stored, |record| update_live_record(record, &rule, &steps, options))?;
            steps
        }
    };
    let is_complete = |channel: &Channel| channel.color.is_some() && channel.window.is_some();
    let channels = &stored.description.channels;
    if options.metadata.channels.is_some() || channels.is_empty() || !channels.iter().all(is_complete) {
        let ome = namespace_mut(&mut image.group.attributes, image.version);
        ome.insert("omero".into(), omero_without_channels(&stored, image.version).into());
        if stored.description.label.is_some() && stored.omero().is_empty() {
            ome.shift_remove("omero");
        }
        // An `omero` key outside the `ome` namespace would hide the new channels, which are made from it.
        if image.version != Version::V0_4 {
            image.group.attributes.shift_remove("omero");
        }
    }

    let parent = Parent::planned(&image);
    let journal = Journal::new(true, WrittenEntries::Folders(Vec::new()));
    let mut planned =
        Planned::new(stored.node.attributes.clone(), journal, Intent { sync: true, ..Intent::default() });
    add_rebuilt_output(&stored, image, &mut planned)?;
    plan_tables(Vec::new(), None, (Some(location), Some(&stored)), &parent, &mut planned)?;
    planned.plan.preconditions.extend(parent.precondition_over(&stored.node)?);
    rebuild_stale_labels(&stored, &parent, &all_label_names(location)?, true, &mut planned)?;
    check_level_paths_free(location, &planned)?;
    Ok(planned)
}

/// Updates a live image's record to the channel windows and levels that the options ask for.
fn update_live_record(record: &mut LiveRecord, rule: &Steps, steps: &[Dims], options: &PlanOptions) {
    if options.metadata.channels.is_some() {
        record.sampled.clear();
    }
    // A repair passes the mosaic's own factors, and must not stop it from adding levels as it grows.
    let is_asked = |mosaic: &&mut MosaicRecord| {
        options.pyramid.levels.is_some()
            || options.pyramid.factors.is_some() && !mosaic.steps().take(steps.len()).eq(steps)
    };
    if let Some(mosaic) = record.mosaic.as_mut().filter(is_asked) {
        (mosaic.levels, mosaic.factors) = rule.for_unbounded_plane();
    }
}

/// Returns the image that `label` belongs to, if `label` is a label image inside one.
pub(crate) fn parent_of_labels(label: &StoredImage) -> Result<Option<Parent>> {
    let location = parent_image(&label.node.location).filter(|_| label.description.label.is_some());
    let image = if_usable(location.as_ref().map(open_stored_image).transpose())?.flatten();
    image.as_ref().map(Parent::stored).transpose()
}

/// Plans new lower levels for each label image in `names` that no longer matches its image, which
/// changes from `old` to `new`. `rebuild_foreign` also rebuilds levels that another tool made.
pub(super) fn rebuild_stale_labels(
    old: &StoredImage,
    new: &Parent,
    names: &[String],
    rebuild_foreign: bool,
    planned: &mut Planned,
) -> Result<()> {
    let listed = if_usable(label_names(&old.node.location))?.unwrap_or_default();
    for name in names {
        let location = old.node.location.join(LABELS).descend(name)?;
        if !location.exists()? {
            continue;
        }
        let label = match open_stored_image(&location) {
            Err(error) if error.kind() == ErrorKind::Format && !listed.contains(name) => continue,
            label => label?,
        };
        let mut description = label.description.clone();
        description.label.get_or_insert_default();
        for axis in &mut description.axes {
            let same = |axes: &[Axis]| axes.iter().find(|other| other.name == axis.name).cloned();
            if let Some((before, after)) =
                same(&old.description.axes).zip(same(&new.levels[0].0)).filter(|(a, b)| a != b)
            {
                *axis = axis.moved(&before, &after);
            }
        }
        let has_moved = description.axes != label.description.axes;
        let steps = new.steps_for(&description.axis_names(), &label.first().shape);
        let mut image =
            plan_from_level_0(&label, join_path(LABELS, name), description, &PlanOptions::default())?;
        image.downsampling.steps = steps;
        let same_shapes =
            image.levels().iter().map(|level| &level.1).eq(label.levels.iter().map(|level| &level.1.shape));
        let has_other_levels = !same_shapes
            || label
                .downsampling
                .as_ref()
                .map_or(rebuild_foreign, |downsampling| *downsampling != image.downsampling);
        if has_moved || has_other_levels && listed.contains(name) {
            add_rebuilt_output(&label, image, planned)?;
        }
    }
    Ok(())
}

/// Starts the plan of an image with the level 0 of `stored`. Lower levels inherit its encoding.
pub(super) fn plan_from_level_0(
    stored: &StoredImage,
    path: String,
    description: Description,
    options: &PlanOptions,
) -> Result<ImagePlan> {
    let (first, version) = (stored.first(), stored.writable_version()?);
    let own = recorded_method(stored).filter(|method| method.check(first.dtype).is_ok());
    let method = match description.label {
        None => options.pyramid.method.or(own).unwrap_or(Method::Mean),
        Some(_) if first.dtype.is_float() => {
            Method::for_labels(options.pyramid.method, Some(Method::Nearest))?
        }
        Some(_) => Method::for_labels(options.pyramid.method, own.filter(|_| stored.downsampling.is_some()))?,
    };
    method.check(first.dtype)?;
    let request = LayoutRequest {
        format: version.format(),
        axes: &StoredAxes::named(description.axis_names(), false),
        shape: &first.shape,
        dtype: first.dtype,
        factors: Dims::from_elem(1, first.shape.len()),
        fill_value: Some(first.fill.value()),
        inherited: InheritedEncoding::of(first, version.format()),
    };
    let layout = request.layout(options)?;
    let image =
        ImagePlan::new(path, description, version, Downsampling { method, steps: Vec::new() }, layout);
    Ok(ImagePlan { group: Group::based_on(Some(&stored.node), version.format()), ..image })
}

/// Adds the output for `image`. Retires the old metadata, and lower levels that no other entry lists.
fn add_rebuilt_output(stored: &StoredImage, image: ImagePlan, planned: &mut Planned) -> Result<()> {
    let (further, first) = (stored.extra_entries(), stored.levels[0].0.path.as_str());
    let datasets = further.iter().flat_map(|entry| entry["datasets"].as_array().into_iter().flatten());
    let needed = Vec::from_iter(
        datasets.filter_map(|dataset| dataset["path"].as_str()).chain([first]).map(normalize_node_path),
    );
    let mut lower = stored.level_paths();
    lower.retain(|path| !needed.contains(path));
    let folders = level_folders(&stored.node.location, &lower)?;
    planned.plan.intent.retire.extend(documents_of(&image.path));
    planned.plan.intent.retire.extend(folders.iter().map(|folder| join_path(&image.path, folder)));
    let output = output_keeping_metadata(stored, image, Some(first), |_| {});
    planned.add(output, OutputSource::direct(Arc::new(ZarrSource::bare(stored.first().clone()))))
}

/// Builds the output that replaces `stored` and keeps its metadata. `kept` is the path of a level 0 to keep.
pub(super) fn output_keeping_metadata(
    stored: &StoredImage,
    mut image: ImagePlan,
    kept: Option<&str>,
    amend: impl FnOnce(&mut Vec<Value>),
) -> Output {
    let carried = CarriedMetadata { stored, is_in_place: true, has_nodes: true };
    let (axes, version) = (image.description.axes.clone(), image.version);
    carried.apply_to_arrays(&mut image);
    image.into_output_with(kept, |entries| {
        carried.amend(&mut entries[0], &axes, version);
        if let Some(record) = stored.entries()[0].get(RECORD) {
            entries[0][RECORD] = record.clone();
        }
        entries.extend(stored.extra_entries());
        amend(entries);
    })
}
