//! The plate that wells are written into, and updates of its list of wells.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::base::{Error, ErrorKind, Result, if_usable, refuse};
use crate::formats::{GroupExtras, PlateSource, WellSource};
use crate::pyramid::{Children, Options};
use crate::storage::{EntryKind, Location, is_ignored};
use crate::zarr::ome_xml::ORIGINAL_METADATA;
use crate::zarr::{
    ExistingNode, Group, GroupLock, Node, Plate, PlateLayout, SERIES_INDEX, Subtree, TABLES, Version, Well,
    WellImageEntry, WriteSession, is_image, is_plate, is_unfinished_plate, json_bytes, namespace,
    namespace_mut, table_names,
};

/// Returns the version of the first image `depth` folders down, for a plate without metadata yet.
fn version_within(folder: &Location, depth: usize) -> Result<Option<Version>> {
    if depth == 0 {
        return Ok(if_usable(Node::read(folder))?.flatten().filter(is_image).as_ref().map(Version::of));
    }
    let names = if folder.kind()? == Some(EntryKind::Folder) { folder.list()? } else { Vec::new() };
    let mut names = names.iter().filter(|name| !is_ignored(name));
    names.find_map(|name| version_within(&folder.join(name), depth - 1).transpose()).transpose()
}

fn check_version(location: &Location, own: Version, given: Version) -> Result<()> {
    if own != given {
        refuse!(
            location,
            "this plate has version {own}, and can't hold wells of version {given}. Leave version out, or \
             choose another path"
        );
    }
    Ok(())
}

pub(super) struct PlateDestination {
    pub location: Location,
    pub version: Version,
    /// The plate that was at `location` when this was opened.
    pub existing: Option<Plate>,
    /// A name that replaces the plate's current name.
    pub name: Option<String>,
    /// Whether the plate-level tables still have to be replaced.
    replaces_tables: AtomicBool,
}

impl PlateDestination {
    /// Checks that `location` is vacant or holds a plate. The version defaults to that of the existing data.
    pub fn open(location: Location, options: &Options) -> Result<Self> {
        let found = ExistingNode::of(&location)?;
        if location.is_remote() && matches!(found, ExistingNode::Vacant(None)) {
            return Ok(Self::unchecked(location, options.metadata.version.unwrap_or_default(), options));
        }
        let read = || {
            if location.kind()? == Some(EntryKind::Folder) {
                Node::read_unless_emptied(&location)
            } else {
                Ok(None)
            }
        };
        let is_plate_now = || read().map(|node| node.as_ref().is_some_and(is_plate));
        // Check twice, since another process may add the plate's first well in between.
        if !(matches!(found, ExistingNode::Vacant(_))
            || is_plate_now()?
            || is_unfinished_plate(&location)
            || is_plate_now()?)
        {
            let what = match found {
                ExistingNode::Other(what) => what.replace("an image", "a plate"),
                ExistingNode::Array(_) => "a Zarr array".into(),
                _ => "an image".into(),
            };
            let problem =
                format!("{what} is already there. A plate replaces nothing else, so choose another path");
            return Err(Error::new(ErrorKind::Exists, problem).at(location));
        }
        let node = read()?;
        let stored_version = match node.as_ref().filter(|node| is_plate(node)) {
            Some(plate) => Some(Version::of(plate)),
            None => version_within(&location, 3)?,
        };
        let own = stored_version.or(node.as_ref().map(Version::of));
        let version = options.metadata.version.or(own).unwrap_or_default();
        // An empty group takes any version of its format.
        own.filter(|own| stored_version.is_some() || own.format() != version.format())
            .map_or(Ok(()), |own| check_version(&location, own, version))?;
        let existing = node
            .filter(is_plate)
            .map(|node| Ok::<_, Error>(Plate { layout: PlateLayout::parse(&node)?, node }));
        Ok(Self { existing: existing.transpose()?, ..Self::unchecked(location, version, options) })
    }

    /// Skips the checks of [`Self::open`], for a worker whose scheduler has already made them.
    pub fn unchecked(location: Location, version: Version, options: &Options) -> Self {
        Self {
            location,
            version,
            existing: None,
            name: options.metadata.name.clone(),
            replaces_tables: options.write.overwrite.into(),
        }
    }

    /// Adds the finished `wells` to the plate's metadata, along with finished wells that its list has lost.
    pub fn register_wells(
        &self,
        source: &PlateSource,
        wells: &[&WellSource],
        options: &Options,
    ) -> Result<()> {
        let GroupLock { session, .. } = &GroupLock::take(&self.location)?;
        let writer = GroupWriter { session, version: self.version, options };
        let plate = Node::read_unless_emptied(&self.location)?.filter(is_plate);
        plate.iter().try_for_each(|plate| check_version(&self.location, Version::of(plate), self.version))?;
        let mut layout = plate.as_ref().map_or_else(|| Ok(PlateLayout::default()), PlateLayout::parse)?;
        layout.merge_layout(&source.layout);
        layout.rest.extend(self.name.clone().map(|name| ("name".into(), name.into())));
        layout.rest.entry("name").or_insert("plate".into());

        let rows = Vec::from_iter(BTreeSet::from_iter(wells.iter().map(|source| &source.well.row)));
        let write_row =
            |row: &&String| writer.update(&self.location.join(row), &GroupExtras::default(), |_, _| Ok(()));
        self.location.each(&rows, write_row)?;
        for WellSource { well, extras, .. } in wells {
            writer.copy_tables(extras, &self.location.join(&well.to_string()), options.write.overwrite)?;
        }
        let counts = self.location.each(wells, |source| writer.write_well(source))?;
        let field_count = layout.rest.get("field_count").and_then(Value::as_u64).unwrap_or(1);
        layout.rest.insert("field_count".into(), counts.into_iter().fold(field_count, u64::max).into());
        layout.wells.extend(wells.iter().map(|source| source.well.clone()));
        writer.copy_tables(&source.extras, &self.location, self.replaces_tables.swap(false, Relaxed))?;
        // Without global locks, this list may replace a newer one. Each well is complete before it is listed,
        // so the last writer finds every well by scanning the folders.
        loop {
            writer.update(&self.location, &source.extras, |group, _| {
                namespace_mut(&mut group.attributes, self.version)
                    .insert("plate".into(), layout.to_json(self.version));
                Ok(())
            })?;
            let unlisted = self.unlisted_wells(&layout)?;
            if unlisted.is_empty() {
                break;
            }
            layout.add_rows_and_columns(unlisted.iter().map(Well::row), unlisted.iter().map(Well::column));
            layout.wells.extend(unlisted);
        }
        if options.write.sync && plate.is_none() {
            self.location.parent().map_or(Ok(()), |folder| folder.sync())?;
        }
        session.refresh_consolidated()
    }

    /// Finds finished wells of this version that `layout` lacks. With global locks there can't be any.
    fn unlisted_wells(&self, layout: &PlateLayout) -> Result<Vec<Well>> {
        let (root, mut found) = (&self.location, Vec::new());
        if root.capabilities().global_locks {
            return Ok(found);
        }
        let listed = HashSet::<_>::from_iter(layout.wells.iter().map(Well::to_string));
        for row in root.list()? {
            let paths = root.join(&row).list()?.into_iter().map(|column| format!("{row}/{column}"));
            for well in
                paths.filter(|path| !listed.contains(path)).filter_map(|path| path.parse::<Well>().ok())
            {
                let Ok(Some(group)) = Node::read(&root.join(&well.to_string())) else { continue };
                let has_images = WellImageEntry::all(&group).is_ok_and(|images| {
                    !images.is_empty()
                        && images
                            .iter()
                            .all(|image| matches!(Node::read(&image.within(root, &well)), Ok(Some(_))))
                });
                if has_images && Version::of(&group) == self.version && !layout.wells.contains(&well) {
                    found.push(well);
                }
            }
        }
        Ok(found)
    }

    /// Copies the nodes of `source` that are neither images nor tables, and stores its file's metadata.
    pub fn copy_other_nodes(&self, source: &PlateSource, options: &Options) -> Result<()> {
        if source.others.is_empty() && source.metadata.is_empty() {
            return Ok(());
        }
        let GroupLock { session, .. } = &GroupLock::take(&self.location)?;
        if !source.metadata.is_empty() {
            let writer = GroupWriter { session, version: self.version, options };
            writer.update(&self.location.join(SERIES_INDEX), &GroupExtras::default(), |_, _| Ok(()))?;
        }
        // Each well may come from a file of its own.
        let name = source.layout.rest.get("name").and_then(Value::as_str).unwrap_or_default();
        for own in &source.metadata {
            let (file, bytes) =
                (self.location.join(ORIGINAL_METADATA).join(name).join(&own.name), own.read()?);
            if file.read()?.is_none_or(|old| old != bytes) {
                session.replace(&file, &bytes, options.write.sync)?;
            }
        }
        let drops = |other: &&Subtree| {
            options.write.children == Some(Children::Drop) && other.to.split('/').any(|part| part == TABLES)
        };
        let install = |other: &&Subtree| {
            session.install(other, self.version, options.write.overwrite, options.write.sync)
        };
        // Whole nodes pass through the same folder of the session, and so go singly.
        let (groups, whole): (Vec<_>, Vec<_>) =
            source.others.iter().filter(|other| !drops(other)).partition(|other| other.is_shallow);
        whole.iter().try_for_each(install)?;
        self.location.each(&groups, install)?;
        session.refresh_consolidated()
    }
}

/// Writes the groups of a plate while its lock is held.
struct GroupWriter<'a> {
    session: &'a WriteSession,
    version: Version,
    options: &'a Options,
}

impl GroupWriter<'_> {
    /// Adds the images of `source` to the group of its well, and returns how many that has then.
    fn write_well(&self, WellSource { well, extras, images }: &WellSource) -> Result<u64> {
        let mut count = 0;
        self.update(&self.session.node().join(&well.to_string()), extras, |group, old| {
            let mut members = old.map(WellImageEntry::all).transpose()?.unwrap_or_default();
            for (new, _) in images {
                match members.iter_mut().find(|old| old.path == new.path) {
                    Some(old) => old.rest.extend(new.rest.clone()),
                    None => members.push(new.clone()),
                }
            }
            count = members.len() as u64;
            let old = namespace(&group.attributes).get("well").and_then(Value::as_object);
            let mut entry = old.cloned().unwrap_or_default();
            entry.extend([("images".into(), json!(members)), ("version".into(), json!(self.version))]);
            entry.extend(extras.entry.clone());
            namespace_mut(&mut group.attributes, self.version).insert("well".into(), entry.into());
            Ok(())
        })?;
        Ok(count)
    }

    /// Copies the tables of `extras` into `owner`. Existing tables are kept unless `replace` is set.
    fn copy_tables(&self, extras: &GroupExtras, owner: &Location, replace: bool) -> Result<()> {
        let source = extras.tables.as_ref().and_then(Location::parent);
        let Some(source) =
            source.filter(|it| self.options.write.children != Some(Children::Drop) && !it.is_same(owner))
        else {
            return Ok(());
        };
        let folder = owner.join(TABLES);
        let within = folder.path().strip_prefix(self.session.node().path()).expect("it lies in the plate");
        for name in table_names(&source)? {
            let table = Subtree::new(source.join(TABLES).join(&name), format!("{}/{name}", within.display()));
            self.session.install(&table, self.version, replace, self.options.write.sync)?;
        }
        let mut attributes =
            Node::read(&source.join(TABLES))?.map(|group| group.attributes).unwrap_or_default();
        attributes.shift_remove(TABLES);
        self.update(&folder, &GroupExtras { attributes, ..GroupExtras::default() }, |group, _| {
            group.attributes.insert(TABLES.into(), json!(table_names(owner)?));
            Ok(())
        })
    }

    /// Creates or updates a group. Nothing is written if its attributes don't change.
    fn update(
        &self,
        location: &Location,
        extras: &GroupExtras,
        change: impl FnOnce(&mut Group, Option<&Node>) -> Result<()>,
    ) -> Result<()> {
        let (workspace, format, sync) =
            (self.session.workspace(), self.version.format(), self.options.write.sync);
        let old = Node::read_unless_emptied(location)?;
        let mut group = Group::based_on(old.as_ref(), format);
        change(&mut group, old.as_ref())?;
        group.attributes.extend(extras.attributes.clone());
        if !extras.ngff.is_empty() {
            namespace_mut(&mut group.attributes, self.version).extend(extras.ngff.clone());
        }
        if old.as_ref().is_some_and(|old| old.attributes == group.attributes) {
            return Ok(());
        }
        for (name, document) in group.documents() {
            let (file, bytes) = (location.join(name), json_bytes(&document));
            match old.is_some() || sync {
                true => self.session.replace(&file, &bytes, sync)?,
                false => file.write(&bytes, workspace)?,
            }
        }
        Ok(())
    }
}
