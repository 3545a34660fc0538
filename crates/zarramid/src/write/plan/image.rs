//! Planning an image, with any labels that are written along with it.

use serde_json::Value;

use super::description::{apply, axes_notice, check_source, label_type, with_axes};
use super::destination::{Destination, check_room, documents_of};
use super::labels::{NewLabel, Parent};
use super::output::{ImagePlan, ListedLevel};
use super::rebuild::follow_labels;
use super::steps::Steps;
use super::storage::Storage;
use super::{Feed, Input, Planned, within};
use crate::commit::{Listing, Written};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::grid::{Dims, permuted};
use crate::ngff::{
    Axis, AxisName, Dataset, Description, LABELS, LabelDisplay, LiveRecord, Marker, StoredImage, Systems,
    TABLES, Version, above_labels, check_label_name, foreign_attributes, label_names, namespace,
};
use crate::reduce::Method;
use crate::source::{Source, SourceInfo, stored_order};
use crate::store::Location;
use crate::table::{NewTable, Tables, table_names};
use crate::write::{Children, Options, per_axis::StoredAxes};
use crate::zarr::{Group, Node};

/// What is written along with an image, by name.
#[derive(Default)]
pub(in crate::write) struct Dependents<'a> {
    pub labels: Vec<(String, Input<'a>)>,
    pub tables: Vec<(String, NewTable)>,
}

pub(in crate::write) fn plan_image<'a>(
    source: &Input<'a>,
    dependents: &Dependents<'a>,
    location: &Location,
    options: &Options,
) -> Result<Planned<'a>> {
    let mut planned = place(resolve(source, options)?, None, dependents, location, options)?;
    planned.notices.splice(..0, axes_notice(source.info(), options.axes.as_deref()));
    Ok(planned)
}

/// Plans for `image` to take `location`, with its `dependents`.
pub(super) fn place<'a>(
    (mut image, input): (ImagePlan, Feed<'a>),
    record: Option<LiveRecord>,
    dependents: &Dependents<'a>,
    location: &Location,
    options: &Options,
) -> Result<Planned<'a>> {
    let (destination, Dependents { labels, tables }) =
        (Destination::claim(location, false, options)?, dependents);
    let holds_labels = above_labels(location).is_some()
        && destination.replaced().is_some_and(|old| namespace(&old.attributes).contains_key("image-label"));
    if holds_labels && image.description.label.is_none() {
        let problem = "a label image is already there. Replace it by writing labels, or choose another path";
        return Err(Error::new(ErrorKind::Exists, problem).about(location));
    }
    image.group = continued_group(&destination, image.version);

    let mut folders: Vec<String> = image.levels().into_iter().map(|(dataset, _)| dataset.path).collect();
    folders.extend(labels.iter().map(|(name, _)| within(LABELS, name)));
    let mut planned = destination.begin(Written::Folders(folders), image.version.format(), options)?;
    let has_calibration = |axes: &[Axis]| axes.iter().any(|axis| *axis != axis.name.into());
    let old = || destination.replaced().and_then(|old| StoredImage::new(old.clone()).ok());
    if options.scale.is_none()
        && !has_calibration(&image.description.axes)
        && old().is_some_and(|old| {
            has_calibration(&old.description.axes) && old.first().shape == image.layout.shape
        })
    {
        let advice = "To keep them, set scale, translation and units, or use map_blocks on the image";
        planned.notices.push(format!("{location}: the new image lacks the old one's coordinates. {advice}"));
    }
    let parent = Parent::planned(&image);
    let description = image.description.clone();
    let systems = carried_systems(input.source.info(), &image, &mut planned.notices);
    let remember = |entries: &mut Vec<Value>| {
        systems.inspect(|systems| systems.restore(&mut entries[0]));
        record.inspect(|record| record.store(&mut entries[0]));
    };
    planned.add(image.into_output_with(None, remember), input)?;

    let names: Vec<String> = labels.iter().map(|(name, _)| name.clone()).collect();
    let label_options = Options { codec: options.codec, shuffle: options.shuffle, ..Options::default() };
    for (number, (name, source)) in labels.iter().enumerate() {
        check_label_name(name)?;
        // They would share a folder on macOS and Windows.
        if names[..number].iter().any(|other| other.to_lowercase() == name.to_lowercase()) {
            refuse!("two label images are named {name:?}, in whatever case. Give each its own name");
        }
        let label = NewLabel { name, source, display: &LabelDisplay::default(), path: within(LABELS, name) };
        let (label, input) = label.resolve(&parent, options.axes.as_deref(), &label_options)?;
        planned.add(label.into_output(), input)?;
    }

    let keeps_children = destination.replaced().is_some() && options.children != Some(Children::Drop);
    let mut kept_tables = if keeps_children { table_names(location)? } else { Vec::new() };
    kept_tables.retain(|name| !tables.iter().any(|(new, _)| new == name));
    if !tables.is_empty() {
        let old = Node::read(&location.join(TABLES))?.filter(|_| keeps_children);
        let (image, format) = ((&*description.axes, parent.shape()), parent.version.format());
        planned.plan.tables = Some(Tables::plan(tables, image, (old.as_ref(), &kept_tables), format));
        let replaced = tables.iter().map(|(name, _)| within(TABLES, name));
        planned
            .plan
            .intent
            .retire
            .extend(documents_of(TABLES).into_iter().chain(replaced).filter(|_| keeps_children));
    }
    match (destination.replaced(), options.children) {
        (None, _) => {
            if let Some(name) = label_names(location)?.iter().find(|name| names.contains(name)) {
                let problem = "a label image is already there. Choose another name";
                return Err(Error::new(ErrorKind::Exists, problem).about(location.join(LABELS).join(name)));
            }
        }
        (Some(_), Some(Children::Drop)) => {
            planned.plan.intent.retire.extend([LABELS, TABLES].map(String::from))
        }
        (Some(old), _) => {
            keep_children(old, &description, &parent, &names, !kept_tables.is_empty(), &mut planned)?
        }
    }
    if !names.is_empty() {
        planned.plan.intent.listing = Some(Listing::Children(parent.version, names));
    }
    check_room(location, &planned)?;
    Ok(Planned { parent: Some(parent), ..planned })
}

/// The source's further coordinate systems, if they hold for `image`. Otherwise users are told.
fn carried_systems(source: &SourceInfo, image: &ImagePlan, notices: &mut Vec<String>) -> Option<Systems> {
    let (systems, axes) = source.systems.as_deref()?;
    if image.version == Version::V0_6 && image.description.axes == *axes && systems.stand_alone() {
        return Some(systems.clone());
    }
    notices.push(format!(
        "{}: its further coordinate systems are left out. They are kept only in version 0.6, with the same \
         coordinates, and if no transformation refers to an array or a label image",
        source.origin
    ));
    None
}

/// The image that the source and options describe, and the source with its axes in the stored order.
pub(super) fn resolve<'a>(source: &Input<'a>, options: &Options) -> Result<(ImagePlan, Feed<'a>)> {
    check_source(source.info())?;
    let mut description = with_axes(source.info(), options.axes.as_deref())?;
    let order = stored_order(&description.axis_names());
    description.axes = permuted(&description.axes, &order);
    let axes = StoredAxes::named(description.axis_names(), !order.is_sorted());
    let feed = Feed::arranged(source, order.into_iter().map(Some).collect());
    let info = feed.source.info();
    apply(&mut description, &info.shape, &axes, options)?;

    let (dtype, usual_method) = match description.label {
        Some(_) => (label_type(info)?, Method::ModeNonzero),
        None => (info.dtype, Method::Mean),
    };
    let method = options.method.unwrap_or(usual_method);
    method.check(dtype)?;
    let version = options.version.unwrap_or_default();
    if let Some(axis) = description.axes.iter().find(|axis| version == Version::V0_6 && axis.scale < 0.0) {
        refuse!("{} runs backwards, which version 0.6 can't say. Set scale, or use version 0.5", axis.name);
    }
    let steps = Steps::new(&axes, &description.axes, &info.shape, options)?;
    let storage = Storage {
        format: version.format(),
        axes: &axes,
        shape: &info.shape,
        dtype,
        factors: steps.first(),
        fill_value: info.fill_value,
        inherited: None,
        compressor: None,
    };
    let layout = storage.layout(options)?;
    let marker = Marker { method, steps: steps.all(&layout.chunks)? };
    let mut image = ImagePlan::new(String::new(), description, version, marker, layout);
    if let Some(per_level) = &options.per_level {
        image.listed = listed_levels(&image, &storage, per_level)?;
    }
    Ok((image, feed))
}

/// Each level of `image` with its own options laid over it.
fn listed_levels(image: &ImagePlan, storage: &Storage, per_level: &[Options]) -> Result<Vec<ListedLevel>> {
    let (levels, first) = (image.levels(), &image.layout);
    if per_level.len() != levels.len() {
        refuse!(
            "there are options for {} levels, but {} levels. Give one entry each",
            per_level.len(),
            levels.len()
        );
    }
    let listed = |((dataset, shape), options): ((Dataset, Dims), &Options)| {
        let storage = Storage {
            shape: &shape,
            factors: storage.factors.clone(),
            fill_value: Some(first.fill.value()),
            inherited: Some((first.chunks.clone(), first.shards.clone())),
            compressor: Some((first.codec, first.shuffle)),
            ..*storage
        };
        let layout = storage
            .layout(&Options { separator: options.separator.or(Some(first.separator)), ..options.clone() })?;
        let has_translation = options.translation.is_some() || options.scale.is_none();
        let mut description = Description { axes: dataset.axes, ..Description::default() };
        apply(&mut description, &shape, storage.axes, options)?;
        description.axes.iter_mut().filter(|_| !has_translation).for_each(|axis| axis.translation = 0.0);
        Ok(ListedLevel { layout, axes: description.axes, has_translation })
    };
    levels.into_iter().zip(per_level).map(listed).collect()
}

/// The destination's group, without what described the image that it held.
pub(super) fn continued_group(destination: &Destination, version: Version) -> Group {
    let existing = destination.occupant.node();
    let mut group = Group::continuing(existing, version.format());
    if existing.is_some_and(|node| destination.replaced().is_some() || node.format != version.format()) {
        group.attributes = foreign_attributes(&group.attributes);
    }
    group
}

/// Plans for the old image's labels and tables to stay, except the labels named `rewritten`.
fn keep_children(
    old: &Node,
    new: &Description,
    parent: &Parent,
    rewritten: &[String],
    has_tables: bool,
    planned: &mut Planned,
) -> Result<()> {
    let location = &old.location;
    planned.plan.intent.retire.extend(rewritten.iter().map(|name| within(LABELS, name)));
    planned.plan.premises.extend(parent.premise_over(old)?);
    let mut kept = label_names(location)?;
    kept.retain(|name| {
        !rewritten.contains(name) && location.join(LABELS).join(name).exists().unwrap_or(true)
    });
    let changes_version = Version::of(old) != parent.version;
    if kept.is_empty() && !has_tables {
        let lists = [LABELS, TABLES].into_iter().flat_map(documents_of);
        planned.plan.intent.retire.extend(lists.filter(|_| changes_version));
        return Ok(());
    }

    let old = StoredImage::new(old.clone())?;
    let geometry = |description: &Description, shape: &[usize]| -> Vec<_> {
        let axes = description.axes.iter().zip(shape).filter(|(axis, _)| axis.name != AxisName::C);
        axes.map(|(axis, &length)| ((axis.name, length), axis.scale)).collect()
    };
    let (before, after) = (geometry(&old.description, &old.first().shape), geometry(new, parent.shape()));
    let change = if !before.iter().map(|axis| axis.0).eq(after.iter().map(|axis| axis.0)) {
        format!("shape {:?} in place of {:?}, or other axes", parent.shape(), old.first().shape)
    } else if changes_version {
        format!("version {} in place of {}", parent.version, old.version)
    } else if has_tables && before != after {
        "another scale".into()
    } else {
        return follow_labels(&old, parent, &kept, false, planned);
    };
    refuse!(
        "{location}: its labels or tables would not fit the new image, which has {change}. \
         Set children=\"drop\" (--children drop) to remove them, or write elsewhere"
    )
}
