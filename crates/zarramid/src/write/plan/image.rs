//! Planning an image, with any labels that are written along with it.

use super::children::{check_undescribed, describing, keep_children, plan_tables};
use super::contents::{Origins, add_copies};
use super::description::{apply, as_ids, axes_notice, check_source, with_axes};
use super::destination::{Destination, check_room};
use super::labels::{NewLabel, Parent};
use super::method::method_in_levels;
use super::output::{ImagePlan, ListedLevel};
use super::replaced::{Replaced, method_of, overwritten};
use super::steps::Steps;
use super::storage::{Inherited, Storage};
use super::{Feed, Input, Planned, within};
use crate::commit::{Listing, Written};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::grid::{Dims, permuted};
use crate::ngff::{
    Dataset, Description, LABELS, LabelDisplay, LiveRecord, Marker, StoredImage, Subtree, Systems, TABLES,
    Version, above_labels, all_label_names, check_label_name, foreign_attributes, label_names,
    labels_attributes, namespace,
};
use crate::reduce::Method;
use crate::source::{Source, stored_order};
use crate::store::Location;
use crate::table::NewTable;
use crate::write::{Children, Options, per_axis::StoredAxes};
use crate::zarr::Group;

/// What is written along with an image.
#[derive(Default)]
pub(in crate::write) struct Dependents<'a> {
    pub labels: Vec<(String, Input<'a>)>,
    pub tables: Vec<(String, NewTable)>,
    /// Whether all else that a stored source holds goes along too.
    pub is_copy: bool,
    /// What the group around that source holds.
    pub surroundings: Vec<Subtree>,
}

pub(in crate::write) fn plan_image<'a>(
    source: &Input<'a>,
    dependents: &Dependents<'a>,
    location: &Location,
    options: &Options,
) -> Result<Planned<'a>> {
    let old = overwritten(location, options)?;
    let resolved = resolve(source, old.as_ref(), options)?;
    let is_foreign = |old: &StoredImage| {
        let is_source = source.info().stored.as_ref().is_some_and(|it| it.node.location.is_same(location));
        is_source && old.levels.len() > 1 && method_of(old).is_none() && options.method.is_none()
    };
    let remade_by = old.as_ref().is_some_and(is_foreign).then_some(resolved.0.marker.method);
    let mut planned = place(resolved, None, old.as_ref(), dependents, location, options)?;
    if let Some(method) = remade_by {
        planned.notices.push(format!(
            "{location}: its lower levels are another tool's, and are made anew by the method {method}. Set method for another"
        ));
    }
    planned.notices.splice(..0, axes_notice(source.info(), options.axes.as_deref()));
    Ok(planned)
}

/// Plans for `image` to take `location`, with its `dependents`. `old` is the image there, if that can be read.
pub(super) fn place<'a>(
    (mut image, feed): (ImagePlan, Feed<'a>),
    record: Option<LiveRecord>,
    old: Option<&StoredImage>,
    dependents: &Dependents<'a>,
    location: &Location,
    options: &Options,
) -> Result<Planned<'a>> {
    let destination = Destination::claim(location, false, options)?;
    let holds_labels = above_labels(location).is_some()
        && destination.replaced().is_some_and(|old| namespace(&old.attributes).contains_key("image-label"));
    if holds_labels && image.description.label.is_none() {
        let problem = "a label image is already there. Replace it by writing labels, or choose another path";
        return Err(Error::new(ErrorKind::Exists, problem).about(location));
    }
    image.group = continued_group(&destination, image.version);
    let names: Vec<String> = dependents.labels.iter().map(|(name, _)| name.clone()).collect();
    let mut folders: Vec<String> = image.levels().into_iter().map(|(dataset, _)| dataset.path).collect();
    folders.extend(names.iter().map(|name| within(LABELS, name)));
    let mut planned = destination.begin(Written::Folders(folders), image.version.format(), options)?;

    let (parent, info) = (Parent::planned(&image), feed.source.info());
    let (source, drops_children) = (info.stored.clone(), options.children == Some(Children::Drop));
    let is_alike = |old| {
        !info.is_blank
            && Replaced::matching(old, info, &image.description.axis_names(), &feed.origins).is_some()
    };
    let origins = Origins {
        source: source.as_deref(),
        is_copy: dependents.is_copy,
        old: old.map(|old| (old, is_alike(old))),
        drops_children,
    };
    add_copies(dependents.surroundings.clone(), &image, &mut planned)?;
    let output = origins.output(image, record, location, &mut planned)?;
    planned.add(output, feed)?;
    add_labels(dependents, &parent, location, options, &mut planned)?;

    let kept = destination.replaced().filter(|_| !drops_children);
    let around = (kept.map(|_| location), old.filter(|_| kept.is_some()));
    let tables = plan_tables(dependents.tables.clone(), source.as_deref(), around, &parent, &mut planned)?;
    let copied =
        source.as_ref().filter(|_| dependents.is_copy && !drops_children).map(|it| &it.node.location);
    let is_carried = |labels: &Input| labels.info().is_carried;
    for (name, _) in dependents.labels.iter().filter(|(_, labels)| !is_carried(labels)) {
        let from_source = dependents.tables.iter().filter(|(_, table)| matches!(table, NewTable::Copy(..)));
        let from_source = Vec::from_iter(from_source.map(|(name, _)| name.clone()));
        copied.map_or(Ok(()), |source| {
            check_undescribed(source, name, &describing(source, &from_source, name)?)
        })?;
    }
    match (destination.replaced(), kept) {
        (None, _) => {
            if let Some(name) = label_names(location)?.iter().find(|name| names.contains(name)) {
                let problem = "a label image is already there. Choose another name";
                return Err(Error::new(ErrorKind::Exists, problem).about(location.join(LABELS).join(name)));
            }
        }
        (Some(_), None) => planned.plan.intent.retire.extend([LABELS, TABLES].map(String::from)),
        (_, Some(old)) => {
            let mut rewritten = names.clone();
            // Those in groups of their own get other names.
            let is_source = copied.is_some_and(|source| source.is_same(location));
            let moved =
                |name: &String| is_source && name.contains('/') && names.contains(&name.replace('/', "_"));
            rewritten.extend(all_label_names(location)?.into_iter().filter(moved));
            // A rerun that only finds its work done replaces no ids.
            for name in names.iter().filter(|_| options.overwrite) {
                check_undescribed(location, name, &describing(location, &tables, name)?)?;
            }
            keep_children(old, &parent, &rewritten, &tables, &mut planned)?
        }
    }
    if !names.is_empty() {
        planned.plan.intent.listing = Some(Listing::Children(parent.version, names));
        for image in around.0.into_iter().chain(copied) {
            planned.plan.intent.label_attributes.extend(labels_attributes(image)?);
        }
    }
    check_room(location, &planned)?;
    Ok(Planned { parent: Some(parent), ..planned })
}

/// Adds an output for each label image that is written along with the image at `location`.
fn add_labels<'a>(
    Dependents { labels, .. }: &Dependents<'a>,
    parent: &Parent,
    location: &Location,
    options: &Options,
    planned: &mut Planned<'a>,
) -> Result<()> {
    let Options { codec, shuffle, checksum, has_defaults_of_0_1, .. } = *options;
    let own_options = Options { codec, shuffle, checksum, has_defaults_of_0_1, ..Options::default() };
    for (number, (name, source)) in labels.iter().enumerate() {
        check_label_name(name)?;
        // They would share a folder on macOS and Windows.
        if labels[..number].iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase()) {
            refuse!("two label images are named {name:?}, in whatever case. Give each its own name");
        }
        let (path, info) = (within(LABELS, name), source.info());
        let place = location.join(&path);
        let stored = info.stored.as_deref().filter(|_| info.description.label.is_some());
        let old = stored.filter(|stored| !has_defaults_of_0_1 && stored.node.location.is_same(&place));
        let label = NewLabel { name, source, display: &LabelDisplay::default(), path, old };
        let (label, feed) = label.resolve(parent, options.axes.as_deref(), &own_options)?;
        let origins = Origins {
            source: stored,
            is_copy: info.is_carried,
            old: old.map(|old| (old, true)),
            drops_children: false,
        };
        let output = origins.output(label, None, &place, planned)?;
        planned.add(output, feed)?;
    }
    Ok(())
}

/// The image that the source and options describe, and the source with its axes in the stored order.
///
/// If it is to replace `old` with the same axes and shape, that has a say before the defaults do.
pub(super) fn resolve<'a>(
    source: &Input<'a>,
    old: Option<&StoredImage>,
    options: &Options,
) -> Result<(ImagePlan, Feed<'a>)> {
    check_source(source.info())?;
    let source = &if source.info().description.label.is_some() { as_ids(source)? } else { source.clone() };
    let is_bare = source.info().description.axes.is_empty();
    let old_axes = old.filter(|old| is_bare && *old.first().shape == *source.info().shape);
    let given_axes = options.axes.clone().or(old_axes.map(|old| old.description.axis_names()));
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
    let own_method = copied.and_then(|it| it.marker.as_ref()).map(|marker| marker.method);
    let old_method = match old.filter(|_| options.method.is_none()) {
        Some(old) => method_of(old).map_or_else(|| method_in_levels(old), |method| Ok(Some(method)))?,
        None => None,
    };
    let usual_method = old_method.or(own_method).filter(|method| method.check(dtype).is_ok());
    let method = match description.label {
        Some(_) => Method::for_labels(options.method, usual_method)?,
        None => options.method.or(usual_method).unwrap_or(Method::Mean),
    };
    method.check(dtype)?;
    // No earlier version has a place for further coordinate systems.
    let has_systems = copied.and_then(|it| Systems::of(&it.entries()[0])).is_some_and(|it| it.has_others());
    let usual_version = old.map(|old| Version::of(&old.node)).or(has_systems.then_some(Version::V0_6));
    let version = options.version.or(usual_version).unwrap_or_default();
    if let Some(axis) = description.axes.iter().find(|axis| version == Version::V0_6 && axis.scale < 0.0) {
        refuse!("{} runs backwards, which version 0.6 can't say. Set scale, or use version 0.5", axis.name);
    }
    let kept_factors = replaced.as_ref().and_then(|it| it.factors(&description.axes, &info.shape, options));
    let asked = Options { factors: kept_factors.or(options.factors.clone()), ..options.clone() };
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
