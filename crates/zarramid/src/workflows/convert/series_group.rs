//! Writes all series of a source as a group in the bioformats2raw layout.

use serde_json::{Value, json};

use crate::base::{Error, ErrorKind, Monitor, Result, refuse};
use crate::formats::Series;
use crate::formats::{MetadataFile, open_stored_image};
use crate::pyramid::{MetadataOptions, Plan, Summary};
use crate::storage::{DOCUMENTS, EntryKind, Location, is_ignored};
use crate::workflows::batch::{Batch, ConvertSettings};
use crate::zarr::ome_xml::{self, OME_XML, ORIGINAL_METADATA};
use crate::zarr::{
    Attributes, Group, GroupLock, LAYOUT, Node, SERIES_INDEX, Subtree, Version, foreign_attributes, is_image,
    is_plate, json_bytes, namespace, namespace_mut, normalize_node_path, series_paths, subtrees,
    unknown_ngff_keys,
};

/// A group of series to write. Each series is committed separately, and the group's metadata comes last.
pub(super) struct SeriesGroup {
    origin: Location,
    name: String,
    root: Location,
    series: Vec<(Series<'static>, Location)>,
    settings: ConvertSettings,
    version: Version,
    /// The group that holds the source series, if there is one.
    source: Option<Node>,
    /// The nodes of `source` that are not series.
    other_nodes: Vec<Subtree>,
    /// The metadata of the file that holds the series.
    own_metadata: Vec<MetadataFile>,
    /// The group that is already at the destination.
    existing: Option<Node>,
}

impl SeriesGroup {
    /// Fails if the destination `root` holds anything that doesn't belong to this group.
    pub fn new(
        origin: &Location,
        mut all_series: Vec<Series<'static>>,
        root: Location,
        mut settings: ConvertSettings,
    ) -> Result<Self> {
        let count = all_series.len();
        let paths = Vec::from_iter((0..count).map(|number| number.to_string()));
        let source = Node::read(origin)?.filter(is_series_group);
        let mut other_nodes =
            source.as_ref().map(|group| find_other_nodes(group, false)).transpose()?.unwrap_or_default();
        other_nodes.retain(|other| !root.path().starts_with(other.from.path()));
        if let Some(other) = other_nodes.iter().find(|other| paths.contains(&other.to)) {
            refuse!(other.from, "this is not a series, but a converted series needs its name. Rename it");
        }
        let existing = check_destination(&root, &paths, &other_nodes)?;
        let default_version = existing.as_ref().map(Version::of).unwrap_or_default();
        let version = *settings.options.metadata.version.get_or_insert(default_version);
        if existing.as_ref().is_some_and(|group| group.format != version.format()) {
            refuse!(
                root,
                "the group here has a different Zarr format than version {version} needs. Leave version out, \
                 or choose another path"
            );
        }
        other_nodes.iter().try_for_each(|other| other.check(version).map(drop))?;
        let own_metadata = take_shared_metadata(&mut all_series);
        let series = all_series.into_iter().zip(paths.iter().map(|path| root.join(path))).collect();
        Ok(Self {
            origin: origin.clone(),
            name: origin.to_string(),
            root,
            series,
            settings,
            version,
            source,
            other_nodes,
            own_metadata,
            existing,
        })
    }

    pub fn batch(&self) -> Batch<'_, 'static> {
        Batch::of(&self.series, &self.root, &self.name, &self.settings)
    }

    pub fn write(self, plans: &[Option<Plan>], monitor: &mut dyn Monitor) -> Result<Summary> {
        let summary = self.batch().run_all(plans, monitor)?;
        let Self {
            origin, root, series, settings, version, source, other_nodes, own_metadata, existing, ..
        } = self;
        let (root, index) = (&root, root.join(SERIES_INDEX));
        let paths = Vec::from_iter(series.iter().map(|(_, image)| image.name()));
        if summary.was_finished && existing.as_ref().is_some_and(is_series_group) {
            return Ok(summary);
        }

        // OME-XML from another writer may be the only record of the acquisition, so keep it.
        let xml = match origin.join(OME_XML).read()?.filter(|xml| !ome_xml::is_generated(xml)) {
            Some(xml) => {
                let MetadataOptions { axes, scale, units, channels, .. } = &settings.options.metadata;
                if axes.is_some()
                    || scale.is_some()
                    || units.is_some()
                    || channels.is_some()
                    || !settings.reshaping.is_empty()
                {
                    monitor.notice(&format!(
                        "{}: this file is kept as it is, without the new coordinates and channels",
                        root.join(OME_XML)
                    ))?;
                }
                Some(xml)
            }
            None => {
                let images = paths
                    .iter()
                    .map(|path| open_stored_image(&root.join(path)))
                    .collect::<Result<Vec<_>>>()?;
                ome_xml::generate(
                    images.iter().map(|it| (&it.description, &it.first().shape[..], it.first().dtype)),
                )
            }
        };
        let GroupLock { session, .. } = &GroupLock::take(root)?;
        let sync = settings.options.write.sync || existing.is_some();
        let store = |file: Location, bytes: &[u8]| match file.read()? {
            Some(old) if old == bytes => Ok(()),
            _ => session.replace(&file, bytes, sync),
        };
        let write_group = |location: &Location, key: &str, value: Value, from: Option<Node>| {
            let mut group = Group::based_on(Node::read_unless_emptied(location)?.as_ref(), version.format());
            namespace_mut(&mut group.attributes, version).insert(key.into(), value);
            if let Some(from) = from {
                let unknown = unknown_ngff_keys(&from.attributes, &[key]);
                namespace_mut(&mut group.attributes, version).extend(unknown);
                group.attributes.extend(user_attributes(&from).into_iter().filter(|(own, _)| own != key));
            }
            group
                .documents()
                .iter()
                .try_for_each(|(name, document)| store(location.join(name), &json_bytes(document)))
        };
        xml.map_or_else(|| root.join(OME_XML).remove(), |xml| store(root.join(OME_XML), &xml))?;
        if existing.is_some()
            && (settings.options.write.overwrite || !own_metadata.is_empty())
            && !origin.is_same(root)
        {
            root.join(ORIGINAL_METADATA).remove()?;
        }
        own_metadata
            .iter()
            .try_for_each(|file| store(root.join(ORIGINAL_METADATA).join(&file.name), &file.read()?))?;
        other_nodes
            .iter()
            .try_for_each(|other| session.install(other, version, settings.options.write.overwrite, sync))?;
        let own_index =
            source.as_ref().map(|_| Node::read(&origin.join(SERIES_INDEX))).transpose()?.flatten();
        write_group(&index, "series", json!(paths), own_index)?;
        write_group(root, LAYOUT, json!(3), source)?;
        if sync && let Some(parent) = root.parent() {
            parent.sync()?;
        }
        session.refresh_consolidated().map(|()| summary)
    }
}

/// Takes the metadata files that all series share. Each series keeps those that are its own.
fn take_shared_metadata(all: &mut [Series]) -> Vec<MetadataFile> {
    let mut shared = all[0].metadata.clone();
    shared.retain(|file| all.iter().all(|series| series.metadata.contains(file)));
    all.iter_mut().for_each(|series| series.metadata.retain(|file| !shared.contains(file)));
    shared
}

/// Returns everything in a `group` of series except the images.
/// `with_index` includes the `OME` folder, if its XML comes from another writer.
pub(super) fn find_other_nodes(group: &Node, with_index: bool) -> Result<Vec<Subtree>> {
    let xml = Subtree::new(group.location.join(OME_XML), OME_XML.into());
    let mut excluded =
        Vec::from_iter(series_paths(group)?.iter().flatten().map(|path| normalize_node_path(path)));
    excluded.push(xml.to.clone());
    let mut found = subtrees(group, &excluded)?;
    let has_own_xml = with_index && xml.from.read()?.is_some_and(|xml| !ome_xml::is_generated(&xml));
    found.retain(|other| has_own_xml || other.to != SERIES_INDEX);
    found.extend(has_own_xml.then_some(xml));
    Ok(found)
}

/// Warns if `origin` is a group that has more than its images, which the conversion leaves out.
pub(super) fn note_group_extras(origin: &Location, monitor: &mut dyn Monitor) -> Result<()> {
    let is_folder = origin.kind()? == Some(EntryKind::Folder);
    let Some(group) = is_folder.then(|| Node::read(origin)).transpose()?.flatten().filter(is_series_group)
    else {
        return Ok(());
    };
    let mut extras = Vec::from_iter(user_attributes(&group).into_iter().map(|(key, _)| key));
    extras.extend(find_other_nodes(&group, true)?.into_iter().map(|other| other.to));
    if extras.is_empty() {
        return Ok(());
    }
    monitor.notice(&format!("{origin}: only its images are taken, and not the group's {extras:?}"))
}

/// Returns the attributes of a group of series, without those that define the layout.
pub(super) fn user_attributes(group: &Node) -> Attributes {
    let mut attributes = foreign_attributes(&group.attributes);
    attributes.shift_remove(LAYOUT);
    attributes
}

fn is_series_group(group: &Node) -> bool {
    namespace(&group.attributes).contains_key(LAYOUT)
}

/// Returns the existing group at `root`, if any.
/// Fails if `root` holds anything but the images at `paths`, the `OME` folder and `other_nodes`.
fn check_destination(root: &Location, paths: &[String], other_nodes: &[Subtree]) -> Result<Option<Node>> {
    let is_own = |name: &String| {
        let is_folder = || !matches!(root.join(name).kind(), Ok(Some(EntryKind::File)));
        DOCUMENTS.contains(&name.as_str())
            || is_ignored(name)
            || other_nodes.iter().any(|other| other.to.split('/').next() == Some(name))
            || (name == SERIES_INDEX || paths.contains(name)) && is_folder()
    };
    let group = if root.kind()? == Some(EntryKind::Folder) { Node::read_unless_emptied(root)? } else { None };
    let what = match (&group, root.list()?.into_iter().find(|name| !is_own(name))) {
        _ if root.kind()? == Some(EntryKind::File) => "a file".into(),
        (Some(node), _)
            if node.is_array
                || is_image(node)
                || is_plate(node)
                || namespace(&node.attributes).contains_key("well") =>
        {
            "another kind of Zarr store".into()
        }
        (_, Some(other)) => format!("a folder with {other:?}"),
        (_, None)
            if !group.as_ref().is_some_and(is_series_group)
                && root.join(OME_XML).read()?.is_some_and(|xml| !ome_xml::is_generated(&xml)) =>
        {
            format!("a folder with a {OME_XML} of its own")
        }
        (_, None) => return Ok(group),
    };
    let problem =
        format!("{what} is already there, and {} series don't replace it. Choose another path", paths.len());
    Err(Error::new(ErrorKind::Exists, problem).at(root))
}
