//! The plate that wells are added to, and its list of them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use super::metadata::{Layout, Member};
use super::source::{Extras, PlateSource, WellSource};
use super::{Plate, Well};
use crate::commit::{GroupTurn, Occupant, Session, is_litter};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::{TABLES, Version, is_image, is_plate, namespace_mut};
use crate::runtime::Crew;
use crate::store::{Kind, Location};
use crate::table::table_names;
use crate::write::{Children, Options};
use crate::zarr::{DOCUMENTS, Group, Node, copy_tree, to_bytes};

/// Whether a folder holds only what the write of a plate makes before it has listed a well.
pub(crate) fn is_begun(location: &Location) -> bool {
    let content = |folder: &Location| {
        let mut names = folder.list().ok()?;
        names.retain(|name| !DOCUMENTS.contains(&name.as_str()) && !is_litter(name) && name != TABLES);
        Some(names)
    };
    let is_folder = |location: &Location| !matches!(location.kind(), Ok(Some(Kind::File)));
    let is_well = |row: &str, column: &str| {
        let well = location.join(row).join(column);
        format!("{row}/{column}").parse().is_ok_and(|well: Well| well.position().is_some())
            && is_folder(&well)
            && content(&well).is_some_and(|images| images.iter().all(|image| is_folder(&well.join(image))))
    };
    let is_row = |row: &String| {
        is_well(row, "1")
            && is_folder(&location.join(row))
            && content(&location.join(row))
                .is_some_and(|columns| columns.iter().all(|column| is_well(row, column)))
    };
    let is_group = |node: Option<Node>| node.is_none_or(|node| !node.is_array && !is_image(&node));
    let rows = content(location).unwrap_or_default();
    !rows.is_empty() && rows.iter().all(is_row) && Node::read(location).is_ok_and(is_group)
}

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
            "{location}: it is of version {own}, and can't hold wells of {given}. Leave version out, or write elsewhere"
        );
    }
    Ok(())
}

pub(super) struct Destination {
    pub location: Location,
    pub version: Version,
    /// What was there when it was claimed.
    pub earlier: Option<Plate>,
    /// The name that the plate is to get, whether or not it has one.
    pub name: Option<String>,
    /// Whether the plate's own tables are yet to be replaced.
    replaces_tables: AtomicBool,
}

impl Destination {
    /// Refuses anything but a plate, or room for one. The version defaults to that of what is there.
    pub fn claim(location: Location, options: &Options) -> Result<Self> {
        let occupant = Occupant::of(&location)?;
        let read = || if location.kind()? == Some(Kind::Folder) { Node::read(&location) } else { Ok(None) };
        let is_plate_now = || read().map(|node| node.as_ref().is_some_and(is_plate));
        // Another process may list its first well meanwhile, so this is asked again.
        if !(matches!(occupant, Occupant::Vacant(_))
            || is_plate_now()?
            || is_begun(&location)
            || is_plate_now()?)
        {
            let what = match occupant {
                Occupant::Other(what) => what.replace("an image", "a plate"),
                Occupant::Array(_) => "a Zarr array".into(),
                _ => "an image".into(),
            };
            let problem =
                format!("{what} is already there. A plate replaces nothing else, so choose another path");
            return Err(Error::new(ErrorKind::Exists, problem).about(location));
        }
        let node = read()?;
        let settled = node
            .as_ref()
            .filter(|node| is_plate(node))
            .map(Version::of)
            .or_else(|| version_within(&location, 3));
        let own = settled.or(node.as_ref().map(Version::of));
        let version = options.version.or(own).unwrap_or_default();
        // An empty group takes any version of its format.
        own.filter(|own| settled.is_some() || own.format() != version.format())
            .map_or(Ok(()), |own| check_version(&location, own, version))?;
        let earlier =
            node.filter(is_plate).map(|node| Ok::<_, Error>(Plate { layout: Layout::parse(&node)?, node }));
        Ok(Self { earlier: earlier.transpose()?, ..Self::unchecked(location, version, options) })
    }

    /// One that another process has claimed.
    pub fn unchecked(location: Location, version: Version, options: &Options) -> Self {
        Self {
            location,
            version,
            earlier: None,
            name: options.name.clone(),
            replaces_tables: options.overwrite.into(),
        }
    }

    /// Adds `wells`, whose images are all there, to the list. It says whether others were kept out meanwhile.
    pub fn list(&self, source: &PlateSource, wells: &[&WellSource], options: &Options) -> Result<bool> {
        let GroupTurn { session, .. } = &GroupTurn::take(&self.location)?;
        let writer = Writer { session, version: self.version, options };
        let plate = Node::read(&self.location)?.filter(is_plate);
        plate.iter().try_for_each(|plate| check_version(&self.location, Version::of(plate), self.version))?;
        let mut layout = plate.as_ref().map_or_else(|| Ok(Layout::default()), Layout::parse)?;
        layout.take_in(&source.layout);
        layout.rest.extend(self.name.clone().map(|name| ("name".into(), name.into())));
        layout.rest.entry("name").or_insert("plate".into());

        let mut most = layout.rest.get("field_count").and_then(Value::as_u64).unwrap_or(1);
        for WellSource { well, extras, images } in wells {
            let location = self.location.join(&well.to_string());
            writer.update(&self.location.join(&well.row), &Extras::default(), |_| Ok(()))?;
            writer.copy_tables(extras, &location, options.overwrite)?;
            writer.update(&location, extras, |group| {
                let mut members =
                    Node::read(&location)?.as_ref().map(Member::all).transpose()?.unwrap_or_default();
                for (new, _) in images {
                    match members.iter_mut().find(|old| old.path == new.path) {
                        Some(old) => old.rest.extend(new.rest.clone()),
                        None => members.push(new.clone()),
                    }
                }
                most = most.max(members.len() as u64);
                let entry = json!({"images": members, "version": self.version});
                namespace_mut(&mut group.attributes, self.version).insert("well".into(), entry);
                Ok(())
            })?;
            layout.wells.push(well.clone());
        }
        layout.rest.insert("field_count".into(), most.into());
        writer.copy_tables(&source.extras, &self.location, self.replaces_tables.swap(false, Relaxed))?;
        writer.update(&self.location, &source.extras, |group| {
            namespace_mut(&mut group.attributes, self.version)
                .insert("plate".into(), layout.to_json(self.version));
            Ok(())
        })?;
        session.refresh_consolidated().map(|()| session.can_lock())
    }
}

struct Writer<'a> {
    session: &'a Session,
    version: Version,
    options: &'a Options,
}

impl Writer<'_> {
    /// Gives `owner` the tables of `extras` that it lacks. With `replace`, it gets the others anew too.
    fn copy_tables(&self, extras: &Extras, owner: &Location, replace: bool) -> Result<()> {
        let source = extras.tables.as_ref().and_then(Location::parent);
        let Some(source) =
            source.filter(|it| self.options.children != Some(Children::Drop) && !it.is_same(owner))
        else {
            return Ok(());
        };
        let (workspace, folder) = (self.session.workspace(), owner.join(TABLES));
        let (new, old) = (workspace.join("new-table"), workspace.join("old-table"));
        for name in table_names(&source)? {
            let table = folder.join(&name);
            // In a bucket a table arrives file by file, its metadata last.
            if replace || !table.exists()? || table.is_remote() && Node::read(&table)?.is_none() {
                new.remove().and_then(|()| old.remove())?;
                copy_tree(
                    &source.join(TABLES).join(&name),
                    &new,
                    self.version.format(),
                    workspace,
                    &Crew::default(),
                )?;
                table.exists()?.then(|| table.rename(&old)).transpose()?;
                new.rename(&table).and_then(|()| old.remove())?;
            }
        }
        self.update(&folder, &Extras::default(), |group| {
            group.attributes.insert(TABLES.into(), json!(table_names(owner)?));
            Ok(())
        })
    }

    /// Makes or changes a group. One that stays the same is not touched.
    fn update(
        &self,
        location: &Location,
        extras: &Extras,
        change: impl FnOnce(&mut Group) -> Result<()>,
    ) -> Result<()> {
        let (workspace, format, sync) = (self.session.workspace(), self.version.format(), self.options.sync);
        let old = Node::read(location)?;
        let mut group = Group::continuing(old.as_ref(), format);
        change(&mut group)?;
        group.attributes.extend(extras.attributes.clone());
        if old.as_ref().is_some_and(|old| old.attributes == group.attributes) {
            return Ok(());
        }
        for (name, document) in group.documents() {
            let (file, bytes) = (location.join(name), to_bytes(&document));
            match old.is_some() || sync {
                true => self.session.replace(&file, &bytes, sync)?,
                false => file.write(&bytes, workspace)?,
            }
        }
        Ok(())
    }
}
