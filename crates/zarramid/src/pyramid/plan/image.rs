//! Plans an image, with any labels and tables that are written along with it.

use std::sync::Arc;

use super::children::keep_children;
use super::contents::{RelatedImages, add_copies};
use super::description::axes_notice;
use super::destination::{Destination, check_level_paths_free, exists_error};
use super::labels::NewLabel;
use super::ome_folder::plan_ome_folder;
use super::output::ImagePlan;
use super::parent::Parent;
use super::planned::{OutputSource, Planned};
use super::replaced::{ReplacedImage, overwritten_image, recorded_method};
use super::resolve::{destination_group, resolve};
use super::tables::{check_no_describing_tables, plan_tables, tables_describing};
use crate::base::{Result, refuse};
use crate::formats::MetadataFile;
use crate::formats::{SharedSource, Source};
use crate::pyramid::options::{Children, EncodingOptions, PlanOptions};
use crate::storage::{Location, Snapshot};
use crate::zarr::{
    LABELS, LabelDisplay, Listing, LiveRecord, NewTable, StoredImage, Subtree, TABLES, WrittenEntries,
    all_label_names, check_label_name, join_path, label_names, labels_attributes, namespace, parent_image,
};

/// What is written along with an image.
#[derive(Clone, Default)]
pub(crate) struct Attachments<'a> {
    pub labels: Vec<(String, SharedSource<'a>)>,
    pub tables: Vec<(String, NewTable)>,
    /// Whether the other nodes and files of a Zarr source are copied too.
    pub is_copy: bool,
    /// Nodes and files to copy from the group that contains the source.
    pub outer_nodes: Vec<Subtree>,
    /// The metadata of the file that the source reads.
    pub own_metadata: Vec<MetadataFile>,
    /// A snapshot of the stored image that the source shows. It ends before the pixels are read.
    pub source_snapshot: Option<Arc<Snapshot>>,
}

pub(crate) fn plan_image<'a>(
    source: &SharedSource<'a>,
    attachments: &Attachments<'a>,
    location: &Location,
    options: &PlanOptions,
) -> Result<Planned<'a>> {
    let old = overwritten_image(location, options)?;
    let resolved = resolve(source, old.as_ref(), options)?;
    let is_foreign = |old: &StoredImage| {
        let is_source = source.info().stored.as_ref().is_some_and(|it| it.node.location.is_same(location));
        is_source
            && old.levels.len() > 1
            && recorded_method(old).is_none()
            && options.pyramid.method.is_none()
    };
    let rebuilt_with = old.as_ref().is_some_and(is_foreign).then_some(resolved.0.downsampling.method);
    let mut planned = plan_at_destination(resolved, None, old.as_ref(), attachments, location, options)?;
    if let Some(method) = rebuilt_with {
        planned.notices.push(format!(
            "{location}: its lower levels were made by another tool, and are rebuilt by the method \
             {method}. Set method to choose another"
        ));
    }
    planned.notices.splice(..0, axes_notice(source.info(), options.metadata.axes.as_deref()));
    Ok(planned)
}

/// Plans to write `image` and its `attachments` at `location`. `old` is the readable image there, if any.
pub(super) fn plan_at_destination<'a>(
    (mut image, feed): (ImagePlan, OutputSource<'a>),
    record: Option<LiveRecord>,
    old: Option<&StoredImage>,
    attachments: &Attachments<'a>,
    location: &Location,
    options: &PlanOptions,
) -> Result<Planned<'a>> {
    let destination = Destination::claim(location, false, options)?;
    let holds_labels = parent_image(location).is_some()
        && destination.replaced().is_some_and(|old| namespace(&old.attributes).contains_key("image-label"));
    if holds_labels && image.description.label.is_none() {
        let problem = "a label image is already there. Replace it by writing labels, or choose another path";
        return Err(exists_error(location, problem));
    }
    image.group = destination_group(&destination, image.version);
    let names: Vec<String> = attachments.labels.iter().map(|(name, _)| name.clone()).collect();
    let mut folders: Vec<String> = image.levels().into_iter().map(|(dataset, _)| dataset.path).collect();
    folders.extend(names.iter().map(|name| join_path(LABELS, name)));
    let mut planned = destination.begin(WrittenEntries::Folders(folders), image.version.format(), options)?;

    let (parent, info) =
        (Parent { source_axes: feed.axes.clone(), ..Parent::planned(&image) }, feed.source.info());
    let drops_children = options.write.children == Some(Children::Drop);
    let source = info.stored.clone().map(|stored| match &attachments.source_snapshot {
        Some(snapshot) if snapshot.location == stored.node.location => stored.seen_through(snapshot).into(),
        _ => stored,
    });
    let is_alike = |old| {
        !info.is_blank
            && ReplacedImage::matching(old, info, &image.description.axis_names(), &feed.origins).is_some()
    };
    let related = RelatedImages {
        source: source.as_deref(),
        is_copy: attachments.is_copy,
        old: old.map(|old| (old, is_alike(old))),
        drops_children,
    };
    add_copies(attachments.outer_nodes.clone(), &image, &mut planned)?;
    let (description, version) = (image.description.clone(), image.version);
    let output = related.output(image, record, location, &mut planned)?;
    plan_ome_folder(
        &attachments.own_metadata,
        (&description, version, info),
        &related,
        location,
        &mut planned.plan,
    )?;
    planned.add(output, feed)?;
    add_labels(attachments, &parent, location, options, &mut planned)?;

    let kept = destination.replaced().filter(|_| !drops_children);
    let around = (kept.map(|_| location), old.filter(|_| kept.is_some()));
    let tables = plan_tables(attachments.tables.clone(), source.as_deref(), around, &parent, &mut planned)?;
    let copied =
        source.as_ref().filter(|_| attachments.is_copy && !drops_children).map(|it| &it.node.location);
    let is_copied_label = |labels: &SharedSource| labels.info().is_copied_label;
    for (name, _) in attachments.labels.iter().filter(|(_, labels)| !is_copied_label(labels)) {
        let from_source = attachments.tables.iter().filter(|(_, table)| matches!(table, NewTable::Copy(..)));
        let from_source = Vec::from_iter(from_source.map(|(name, _)| name.clone()));
        copied.map_or(Ok(()), |source| {
            check_no_describing_tables(source, name, &tables_describing(source, &from_source, name)?)
        })?;
    }
    match (destination.replaced(), kept) {
        (None, _) => {
            if let Some(name) = label_names(location)?.iter().find(|name| names.contains(name)) {
                let problem = "a label image is already there. Choose another name";
                return Err(exists_error(&location.join(LABELS).join(name), problem));
            }
        }
        (Some(_), None) => planned.plan.intent.retire.extend([LABELS, TABLES].map(String::from)),
        (_, Some(old)) => {
            let mut rewritten = names.clone();
            // Label images in subgroups are stored under flattened names.
            let is_source = copied.is_some_and(|source| source.is_same(location));
            let moved =
                |name: &String| is_source && name.contains('/') && names.contains(&name.replace('/', "_"));
            rewritten.extend(all_label_names(location)?.into_iter().filter(moved));
            // Without `overwrite`, this is a rerun of a finished job, which replaces no ids.
            for name in names.iter().filter(|_| options.write.overwrite) {
                check_no_describing_tables(location, name, &tables_describing(location, &tables, name)?)?;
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
    check_level_paths_free(location, &planned)?;
    Ok(Planned { parent: Some(parent), ..planned })
}

/// Adds an output for each label image that is written along with the image at `location`.
fn add_labels<'a>(
    Attachments { labels, .. }: &Attachments<'a>,
    parent: &Parent,
    location: &Location,
    options: &PlanOptions,
    planned: &mut Planned<'a>,
) -> Result<()> {
    let EncodingOptions { codec, shuffle, checksum, .. } = options.encoding;
    let own_options =
        options.with_only_encoding(EncodingOptions { codec, shuffle, checksum, ..Default::default() });
    for (number, (name, source)) in labels.iter().enumerate() {
        check_label_name(name)?;
        // They would share a folder on macOS and Windows.
        if labels[..number].iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase()) {
            refuse!(
                "two label images are named {name:?} (ignoring upper and lower case). Give each its own name"
            );
        }
        let (path, info) = (join_path(LABELS, name), source.info());
        let label_location = location.join(&path);
        let stored = info.stored.as_deref().filter(|_| info.description.label.is_some());
        let old = stored
            .filter(|stored| !options.has_defaults_of_0_1 && stored.node.location.is_same(&label_location));
        let label = NewLabel { name, source, display: &LabelDisplay::default(), path, old };
        let (label, feed) = label.resolve(parent, options.metadata.axes.as_deref(), &own_options)?;
        let related = RelatedImages {
            source: stored,
            is_copy: info.is_copied_label,
            old: old.map(|old| (old, true)),
            drops_children: false,
        };
        let output = related.output(label, None, &label_location, planned)?;
        planned.add(output, feed)?;
    }
    Ok(())
}
