//! Planning an image, with any labels that are written along with it.

use super::children::keep_children;
use super::contents::{Origins, add_copies};
use super::description::axes_notice;
use super::destination::{Destination, check_room};
use super::labels::NewLabel;
use super::output::ImagePlan;
use super::parent::Parent;
use super::planned::{Feed, Planned};
use super::replaced::{Replaced, method_of, overwritten};
use super::resolve::{continued_group, resolve};
use super::tables::{check_undescribed, describing, plan_tables};
use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::{SharedSource, Source};
use crate::pyramid::options::{Children, EncodingOptions, PlanOptions};
use crate::storage::Location;
use crate::zarr::{
    LABELS, LabelDisplay, Listing, LiveRecord, NewTable, StoredImage, Subtree, TABLES, WrittenEntries,
    above_labels, all_label_names, check_label_name, join_path, label_names, labels_attributes, namespace,
};

/// What is written along with an image.
#[derive(Default)]
pub(crate) struct Dependents<'a> {
    pub labels: Vec<(String, SharedSource<'a>)>,
    pub tables: Vec<(String, NewTable)>,
    /// Whether all else that a stored source holds goes along too.
    pub is_copy: bool,
    /// What the group around that source holds.
    pub surroundings: Vec<Subtree>,
}

pub(crate) fn plan_image<'a>(
    source: &SharedSource<'a>,
    dependents: &Dependents<'a>,
    location: &Location,
    options: &PlanOptions,
) -> Result<Planned<'a>> {
    let old = overwritten(location, options)?;
    let resolved = resolve(source, old.as_ref(), options)?;
    let is_foreign = |old: &StoredImage| {
        let is_source = source.info().stored.as_ref().is_some_and(|it| it.node.location.is_same(location));
        is_source && old.levels.len() > 1 && method_of(old).is_none() && options.pyramid.method.is_none()
    };
    let remade_by = old.as_ref().is_some_and(is_foreign).then_some(resolved.0.downsampling.method);
    let mut planned = place(resolved, None, old.as_ref(), dependents, location, options)?;
    if let Some(method) = remade_by {
        planned.notices.push(format!(
            "{location}: its lower levels are another tool's, and are made anew by the method {method}. Set method for another"
        ));
    }
    planned.notices.splice(..0, axes_notice(source.info(), options.metadata.axes.as_deref()));
    Ok(planned)
}

/// Plans for `image` to take `location`, with its `dependents`. `old` is the image there, if that can be read.
pub(super) fn place<'a>(
    (mut image, feed): (ImagePlan, Feed<'a>),
    record: Option<LiveRecord>,
    old: Option<&StoredImage>,
    dependents: &Dependents<'a>,
    location: &Location,
    options: &PlanOptions,
) -> Result<Planned<'a>> {
    let destination = Destination::claim(location, false, options)?;
    let holds_labels = above_labels(location).is_some()
        && destination.replaced().is_some_and(|old| namespace(&old.attributes).contains_key("image-label"));
    if holds_labels && image.description.label.is_none() {
        let problem = "a label image is already there. Replace it by writing labels, or choose another path";
        return Err(Error::new(ErrorKind::Exists, problem).at(location));
    }
    image.group = continued_group(&destination, image.version);
    let names: Vec<String> = dependents.labels.iter().map(|(name, _)| name.clone()).collect();
    let mut folders: Vec<String> = image.levels().into_iter().map(|(dataset, _)| dataset.path).collect();
    folders.extend(names.iter().map(|name| join_path(LABELS, name)));
    let mut planned = destination.begin(WrittenEntries::Folders(folders), image.version.format(), options)?;

    let (parent, info) = (Parent::planned(&image), feed.source.info());
    let (source, drops_children) = (info.stored.clone(), options.write.children == Some(Children::Drop));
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
    let is_carried = |labels: &SharedSource| labels.info().is_carried;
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
                return Err(Error::new(ErrorKind::Exists, problem).at(location.join(LABELS).join(name)));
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
            for name in names.iter().filter(|_| options.write.overwrite) {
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
    options: &PlanOptions,
    planned: &mut Planned<'a>,
) -> Result<()> {
    let EncodingOptions { codec, shuffle, checksum, .. } = options.encoding;
    let own_options = options.with_only(EncodingOptions { codec, shuffle, checksum, ..Default::default() });
    for (number, (name, source)) in labels.iter().enumerate() {
        check_label_name(name)?;
        // They would share a folder on macOS and Windows.
        if labels[..number].iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase()) {
            refuse!("two label images are named {name:?}, in whatever case. Give each its own name");
        }
        let (path, info) = (join_path(LABELS, name), source.info());
        let place = location.join(&path);
        let stored = info.stored.as_deref().filter(|_| info.description.label.is_some());
        let old =
            stored.filter(|stored| !options.has_defaults_of_0_1 && stored.node.location.is_same(&place));
        let label = NewLabel { name, source, display: &LabelDisplay::default(), path, old };
        let (label, feed) = label.resolve(parent, options.metadata.axes.as_deref(), &own_options)?;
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
