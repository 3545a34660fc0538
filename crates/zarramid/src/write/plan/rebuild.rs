//! Planning new lower levels for a level 0 that is already stored, and stays as it is.

use std::sync::Arc;

use serde_json::Value;

use super::description::{apply, check_source};
use super::destination::{check_room, documents_of, top_folder};
use super::labels::Parent;
use super::output::ImagePlan;
use super::steps::Steps;
use super::storage::Storage;
use super::{Feed, Planned, within};
use crate::commit::{Intent, Journal, Written};
use crate::error::{Result, refuse};
use crate::grid::Dims;
use crate::ngff::{
    Axis, Channel, Description, LABELS, LiveRecord, Marker, MosaicRecord, StoredImage, Systems, Version,
    above_labels, label_names, namespace_mut,
};
use crate::reduce::Method;
use crate::source::{Source, ZarrSource, stored_image};
use crate::store::Location;
use crate::write::{Options, per_axis::StoredAxes};
use crate::zarr::{Group, ZarrFormat};

pub(in crate::write) fn plan_rebuild<'a>(location: &Location, options: &Options) -> Result<Planned<'a>> {
    options.refuse_any(
        &["axes", "fill_value", "version", "overwrite", "children", "per_level"],
        "a pyramid over a stored level 0",
    )?;
    let mut stored = stored_image(location)?;
    let (mut description, shape) = (stored.description.clone(), &stored.first().shape.clone());
    check_source(ZarrSource::bare(stored.first().clone()).info())?;
    let axes = StoredAxes::named(description.axis_names(), false);
    apply(&mut description, shape, &axes, options)?;

    let has_new_units =
        description.axes.iter().zip(&stored.description.axes).any(|(new, old)| new.unit != old.unit);
    if has_new_units && Systems::of(&stored.entries()[0]).is_some_and(|systems| systems.has_others()) {
        refuse!("{location}: its further coordinate systems would not hold for other units. Leave units out");
    }
    let mut image = over_level_0(&stored, String::new(), description, options)?;
    image.marker.steps = match owner(&stored)? {
        Some(owner) => {
            let steps = owner.steps_for(&axes.names, shape);
            Parent::check_steps(&axes, &image.description.axes, shape, &steps, options)?;
            steps
        }
        None => {
            let rule = Steps::new(&axes, &image.description.axes, shape, options)?;
            let steps = rule.all(&image.layout.chunks)?;
            LiveRecord::edit(&mut stored, |record| follow_options(record, &rule, &steps, options))?;
            steps
        }
    };
    let is_complete = |channel: &Channel| channel.color.is_some() && channel.window.is_some();
    let channels = &stored.description.channels;
    if options.channels.is_some() || channels.is_empty() || !channels.iter().all(is_complete) {
        let ome = namespace_mut(&mut image.group.attributes, image.version);
        ome.get_mut("omero").and_then(Value::as_object_mut).map(|omero| omero.shift_remove("channels"));
        // One outside the namespace would hide the new channels, which are made from it.
        if image.version != Version::V0_4 {
            image.group.attributes.shift_remove("omero");
        }
    }

    let parent = Parent::planned(&image);
    let journal = Journal::new(true, Written::Folders(Vec::new()));
    let mut planned =
        Planned::new(stored.node.attributes.clone(), journal, Intent { sync: true, ..Intent::default() });
    add(&stored, image, options.units.is_none(), &mut planned)?;
    planned.plan.premises.extend(parent.premise_over(&stored.node)?);
    follow_labels(&stored, &parent, &label_names(location)?, true, &mut planned)?;
    check_room(location, &planned)?;
    Ok(planned)
}

/// Makes a live image's record hold to the windows and levels that are asked for now.
fn follow_options(record: &mut LiveRecord, rule: &Steps, steps: &[Dims], options: &Options) {
    if options.channels.is_some() {
        record.sampled.clear();
    }
    // A repair asks for the factors that a mosaic has, which is no reason to stop adding levels.
    let is_asked = |mosaic: &&mut MosaicRecord| {
        options.levels.is_some() || options.factors.is_some() && !mosaic.steps().take(steps.len()).eq(steps)
    };
    if let Some(mosaic) = record.mosaic.as_mut().filter(is_asked) {
        (mosaic.levels, mosaic.factors) = rule.on_endless_plane();
    }
}

/// The image that `label` belongs to, if it is a label image that lies within one.
pub(in crate::write) fn owner(label: &StoredImage) -> Result<Option<Parent>> {
    let location = above_labels(&label.node.location).filter(|_| label.description.label.is_some());
    let image = location.and_then(|location| stored_image(&location).ok());
    image.as_ref().map(Parent::stored).transpose()
}

/// Plans new lower levels for those of the labels `names` that would no longer match their image,
/// which changes from `old` to `new`. With `adopt`, also for those whose levels aren't ours.
pub(super) fn follow_labels(
    old: &StoredImage,
    new: &Parent,
    names: &[String],
    adopt: bool,
    planned: &mut Planned,
) -> Result<()> {
    for name in names {
        let location = old.node.location.join(LABELS).descend(name)?;
        if !location.exists()? {
            continue;
        }
        let label = stored_image(&location)?;
        let mut description = label.description.clone();
        description.label.get_or_insert_default();
        for axis in &mut description.axes {
            let same = |axes: &[Axis]| axes.iter().find(|other| other.name == axis.name).cloned();
            if let Some((before, after)) =
                same(&old.description.axes).zip(same(&new.levels[0].0)).filter(|(a, b)| a != b)
            {
                *axis = Axis {
                    scale: after.scale * (axis.scale / before.scale),
                    translation: after.translation
                        + after.scale * ((axis.translation - before.translation) / before.scale),
                    ..after
                };
            }
        }
        let has_moved = description.axes != label.description.axes;
        let steps = new.steps_for(&description.axis_names(), &label.first().shape);
        let mut image = over_level_0(&label, within(LABELS, name), description, &Options::default())?;
        image.marker.steps = steps;
        let same_shapes =
            image.levels().iter().map(|level| &level.1).eq(label.levels.iter().map(|level| &level.1.shape));
        if has_moved || !same_shapes || label.marker.as_ref().map_or(adopt, |marker| *marker != image.marker)
        {
            add(&label, image, !has_moved, planned)?;
        }
    }
    Ok(())
}

/// The image, so far of one level, whose level 0 is `stored`'s. Lower levels are stored as that is.
pub(super) fn over_level_0(
    stored: &StoredImage,
    path: String,
    description: Description,
    options: &Options,
) -> Result<ImagePlan> {
    let (first, version) = (stored.first(), stored.writable_version()?);
    let usual = match (description.label.is_some(), first.dtype.is_float()) {
        (false, _) => Method::Mean,
        (true, false) => Method::ModeNonzero,
        (true, true) => Method::Nearest,
    };
    let method = options.method.or(stored.marker.as_ref().map(|marker| marker.method)).unwrap_or(usual);
    method.check(first.dtype)?;
    let storage = Storage {
        format: version.format(),
        axes: &StoredAxes::named(description.axis_names(), false),
        shape: &first.shape,
        dtype: first.dtype,
        factors: Dims::from_elem(1, first.shape.len()),
        fill_value: Some(first.fill.value()),
        inherited: Some((first.chunks.clone(), first.shards().map(Dims::from))),
        compressor: first.pipeline.compressor,
    };
    let mut layout = storage.layout(options)?;
    if let (Some(listed), ZarrFormat::V3) = (stored.listed_axes(), layout.format) {
        layout.dimension_names = listed.iter().map(|axis| axis["name"].as_str().map(String::from)).collect();
    }
    let image = ImagePlan::new(path, description, version, Marker { method, steps: Vec::new() }, layout);
    Ok(ImagePlan { group: Group::continuing(Some(&stored.node), version.format()), ..image })
}

/// Adds the output for `image`, and retires the old metadata and lower levels.
fn add(stored: &StoredImage, image: ImagePlan, same_units: bool, planned: &mut Planned) -> Result<()> {
    let entries = stored.entries();
    let other_levels =
        entries[1..].iter().flat_map(|entry| entry["datasets"].as_array().into_iter().flatten());
    let first = stored.levels[0].0.path.as_str();
    let needed: Vec<&str> =
        other_levels.filter_map(|dataset| dataset["path"].as_str()).chain([first]).collect();

    let retire = &mut planned.plan.intent.retire;
    retire.extend(documents_of(&image.path));
    let listed = stored.levels.iter().map(|level| &level.0.path).chain(&stored.missing);
    for path in listed.map(String::as_str).filter(|path| !needed.contains(path)) {
        // Some writers give each level a group of its own, which goes with it.
        let own_folder =
            top_folder(path).filter(|top| !needed.iter().any(|path| top_folder(path).as_ref() == Some(top)));
        retire.push(within(&image.path, own_folder.as_deref().unwrap_or(path)));
    }

    let output =
        image.into_output_with(Some(first), |multiscales| keep_entries(stored, same_units, multiscales));
    planned.add(output, Feed::direct(Arc::new(ZarrSource::bare(stored.first().clone()))))
}

/// Adds to our new `multiscales` list what the stored one has besides its levels.
pub(super) fn keep_entries(stored: &StoredImage, same_units: bool, multiscales: &mut Vec<Value>) {
    let entries = stored.entries();
    // The axes keep their names and types, which level 0 may repeat.
    let systems = Systems::of(&entries[0]).filter(|_| multiscales[0].get("axes").is_none());
    let place = if multiscales[0].get("axes").is_some() { "/axes" } else { "/coordinateSystems/0/axes" };
    if let (Some(mut listed), Some(Value::Array(ours))) =
        (stored.listed_axes(), multiscales[0].pointer_mut(place))
    {
        for (axis, ours) in
            listed.iter_mut().filter_map(Value::as_object_mut).zip(&*ours).filter(|_| !same_units)
        {
            axis.shift_remove("unit");
            axis.extend(ours.get("unit").map(|unit| ("unit".into(), unit.clone())));
        }
        *ours = listed;
    }
    systems.inspect(|systems| systems.restore(&mut multiscales[0]));
    // Before 0.6, the entry's own transformations are now part of each level's.
    let is_kept = |key: &&String| !matches!(key.as_str(), "coordinateTransformations" | "version");
    for key in entries[0].as_object().into_iter().flat_map(|old| old.keys()).filter(is_kept) {
        if multiscales[0].get(key).is_none() {
            multiscales[0][key] = entries[0][key].clone();
        }
    }
    multiscales.extend_from_slice(&entries[1..]);
}
