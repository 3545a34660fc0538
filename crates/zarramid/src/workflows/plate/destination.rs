//! The plate that wells are added to, and its list of them.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::{GroupExtras, PlateSource, WellSource};
use crate::pyramid::{Children, Options};
use crate::storage::{EntryKind, Location};
use crate::zarr::{
    ExistingNode, Group, GroupLock, Node, Plate, PlateLayout, Subtree, TABLES, Version, Well, WellMember,
    WriteSession, is_image, is_plate, is_unfinished_plate, json_bytes, namespace, namespace_mut, table_names,
};

/// The version of the first image in a plate that is begun.
fn version_within(folder: &Location, depth: usize) -> Option<Version> {
    match depth {
        0 => Node::read(folder).ok()?.filter(is_image).as_ref().map(Version::of),
        _ => folder.list().ok()?.iter().find_map(|name| version_within(&folder.join(name), depth - 1)),
    }
}

fn check_version(location: &Location, own: Version, given: Version) -> Result<()> {
    if own != given {
        refuse!(
            location,
            "it is of version {own}, and can't hold wells of {given}. Leave version out, or write elsewhere"
        );
    }
    Ok(())
}

pub(super) struct PlateDestination {
    pub location: Location,
    pub version: Version,
    /// What was there when it was claimed.
    pub earlier: Option<Plate>,
    /// The name that the plate is to get, whether or not it has one.
    pub name: Option<String>,
    /// Whether the plate's own tables are yet to be replaced.
    replaces_tables: AtomicBool,
}

impl PlateDestination {
    /// Refuses anything but a plate, or room for one. The version defaults to that of what is there.
    pub fn claim(location: Location, options: &Options) -> Result<Self> {
        let existing = ExistingNode::of(&location)?;
        let read = || {
            if location.kind()? == Some(EntryKind::Folder) {
                Node::read_unless_emptied(&location)
            } else {
                Ok(None)
            }
        };
        let is_plate_now = || read().map(|node| node.as_ref().is_some_and(is_plate));
        // Another process may list its first well meanwhile, so this is asked again.
        if !(matches!(existing, ExistingNode::Vacant(_))
            || is_plate_now()?
            || is_unfinished_plate(&location)
            || is_plate_now()?)
        {
            let what = match existing {
                ExistingNode::Other(what) => what.replace("an image", "a plate"),
                ExistingNode::Array(_) => "a Zarr array".into(),
                _ => "an image".into(),
            };
            let problem =
                format!("{what} is already there. A plate replaces nothing else, so choose another path");
            return Err(Error::new(ErrorKind::Exists, problem).at(location));
        }
        let node = read()?;
        let settled = node
            .as_ref()
            .filter(|node| is_plate(node))
            .map(Version::of)
            .or_else(|| version_within(&location, 3));
        let own = settled.or(node.as_ref().map(Version::of));
        let version = options.metadata.version.or(own).unwrap_or_default();
        // An empty group takes any version of its format.
        own.filter(|own| settled.is_some() || own.format() != version.format())
            .map_or(Ok(()), |own| check_version(&location, own, version))?;
        let earlier = node
            .filter(is_plate)
            .map(|node| Ok::<_, Error>(Plate { layout: PlateLayout::parse(&node)?, node }));
        Ok(Self { earlier: earlier.transpose()?, ..Self::unchecked(location, version, options) })
    }

    /// One that another process has claimed.
    pub fn unchecked(location: Location, version: Version, options: &Options) -> Self {
        Self {
            location,
            version,
            earlier: None,
            name: options.metadata.name.clone(),
            replaces_tables: options.write.overwrite.into(),
        }
    }

    /// Adds `wells`, whose images are all there, to the list, and any others that are there and have dropped off it.
    pub fn list(&self, source: &PlateSource, wells: &[&WellSource], options: &Options) -> Result<()> {
        let GroupLock { session, .. } = &GroupLock::take(&self.location)?;
        let writer = Writer { session, version: self.version, options };
        let plate = Node::read_unless_emptied(&self.location)?.filter(is_plate);
        plate.iter().try_for_each(|plate| check_version(&self.location, Version::of(plate), self.version))?;
        let mut layout = plate.as_ref().map_or_else(|| Ok(PlateLayout::default()), PlateLayout::parse)?;
        layout.take_in(&source.layout);
        layout.rest.extend(self.name.clone().map(|name| ("name".into(), name.into())));
        layout.rest.entry("name").or_insert("plate".into());

        let mut most = layout.rest.get("field_count").and_then(Value::as_u64).unwrap_or(1);
        for WellSource { well, extras, images } in wells {
            let location = self.location.join(&well.to_string());
            writer.update(&self.location.join(&well.row), &GroupExtras::default(), |_| Ok(()))?;
            writer.copy_tables(extras, &location, options.write.overwrite)?;
            writer.update(&location, extras, |group| {
                let mut members = Node::read_unless_emptied(&location)?
                    .as_ref()
                    .map(WellMember::all)
                    .transpose()?
                    .unwrap_or_default();
                for (new, _) in images {
                    match members.iter_mut().find(|old| old.path == new.path) {
                        Some(old) => old.rest.extend(new.rest.clone()),
                        None => members.push(new.clone()),
                    }
                }
                most = most.max(members.len() as u64);
                let old = namespace(&group.attributes).get("well").and_then(Value::as_object);
                let mut entry = old.cloned().unwrap_or_default();
                entry.extend([("images".into(), json!(members)), ("version".into(), json!(self.version))]);
                entry.extend(extras.entry.clone());
                namespace_mut(&mut group.attributes, self.version).insert("well".into(), entry.into());
                Ok(())
            })?;
            layout.wells.push(well.clone());
        }
        layout.rest.insert("field_count".into(), most.into());
        writer.copy_tables(&source.extras, &self.location, self.replaces_tables.swap(false, Relaxed))?;
        // Where locks are missing, or stay on one machine, this list may have replaced a newer one. Whoever
        // writes last finds the wells of all, since each is whole before its writer turns to the list.
        loop {
            writer.update(&self.location, &source.extras, |group| {
                namespace_mut(&mut group.attributes, self.version)
                    .insert("plate".into(), layout.to_json(self.version));
                Ok(())
            })?;
            let unlisted = self.unlisted_wells(&layout)?;
            if unlisted.is_empty() {
                break;
            }
            layout.widen(unlisted.iter().map(Well::row), unlisted.iter().map(Well::column));
            layout.wells.extend(unlisted);
        }
        if options.write.sync && plate.is_none() {
            self.location.parent().map_or(Ok(()), |folder| folder.sync())?;
        }
        session.refresh_consolidated()
    }

    /// The finished wells of this version that `layout` lacks. With global locks there are none.
    fn unlisted_wells(&self, layout: &PlateLayout) -> Result<Vec<Well>> {
        let (root, mut found) = (&self.location, Vec::new());
        let listed = HashSet::<_>::from_iter(layout.wells.iter().map(Well::to_string));
        for row in if root.capabilities().global_locks { Vec::new() } else { root.list()? } {
            let paths = root.join(&row).list()?.into_iter().map(|column| format!("{row}/{column}"));
            for well in
                paths.filter(|path| !listed.contains(path)).filter_map(|path| path.parse::<Well>().ok())
            {
                let Ok(Some(group)) = Node::read(&root.join(&well.to_string())) else { continue };
                let has_images = WellMember::all(&group).is_ok_and(|images| {
                    !images.is_empty()
                        && images
                            .iter()
                            .all(|image| matches!(Node::read(&image.within(root, &well)), Ok(Some(_))))
                });
                found.extend(
                    (has_images && Version::of(&group) == self.version && !layout.wells.contains(&well))
                        .then_some(well),
                );
            }
        }
        Ok(found)
    }

    /// Copies in all that `source` holds besides its images and tables.
    pub fn copy_others(&self, source: &PlateSource, options: &Options) -> Result<()> {
        if source.others.is_empty() {
            return Ok(());
        }
        let GroupLock { session, .. } = &GroupLock::take(&self.location)?;
        let drops = |other: &&Subtree| {
            options.write.children == Some(Children::Drop) && other.to.split('/').any(|part| part == TABLES)
        };
        for other in source.others.iter().filter(|other| !drops(other)) {
            session.install(other, self.version, options.write.overwrite, options.write.sync)?;
        }
        session.refresh_consolidated()
    }
}

struct Writer<'a> {
    session: &'a WriteSession,
    version: Version,
    options: &'a Options,
}

impl Writer<'_> {
    /// Gives `owner` the tables of `extras` that it lacks. With `replace`, it gets the others anew too.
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
        self.update(&folder, &GroupExtras { attributes, ..GroupExtras::default() }, |group| {
            group.attributes.insert(TABLES.into(), json!(table_names(owner)?));
            Ok(())
        })
    }

    /// Makes or changes a group. One that stays the same is not touched.
    fn update(
        &self,
        location: &Location,
        extras: &GroupExtras,
        change: impl FnOnce(&mut Group) -> Result<()>,
    ) -> Result<()> {
        let (workspace, format, sync) =
            (self.session.workspace(), self.version.format(), self.options.write.sync);
        let old = Node::read_unless_emptied(location)?;
        let mut group = Group::continuing(old.as_ref(), format);
        change(&mut group)?;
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
