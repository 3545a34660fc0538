//! The plate that wells are added to, and its list of them.

use serde_json::{Value, json};

use super::metadata::{Layout, Member};
use super::source::{Extras, PlateSource, WellSource};
use super::{Plate, Well};
use crate::commit::{GroupTurn, LITTER, Occupant, Session};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::{TABLES, Version, is_image, is_plate, namespace_mut};
use crate::runtime::Crew;
use crate::store::{Kind, Location};
use crate::zarr::{DOCUMENTS, Group, Node, copy_tree, to_bytes};

/// Whether a folder holds only what the write of a plate makes before it has listed a well.
pub(crate) fn is_begun(location: &Location) -> bool {
    let content = |folder: &Location| {
        let mut names = folder.list().unwrap_or_default();
        names.retain(|name| !DOCUMENTS.iter().chain(&LITTER).any(|known| known == name) && name != TABLES);
        names
    };
    let is_folder = |location: &Location| !matches!(location.kind(), Ok(Some(Kind::File)));
    let is_well = |row: &str, column: &str| {
        let well = location.join(row).join(column);
        format!("{row}/{column}").parse().is_ok_and(|well: Well| well.position().is_some())
            && is_folder(&well)
            && content(&well).iter().all(|image| is_folder(&well.join(image)))
    };
    let is_row = |row: &String| {
        is_well(row, "1")
            && is_folder(&location.join(row))
            && content(&location.join(row)).iter().all(|column| is_well(row, column))
    };
    let is_group = |node: Option<Node>| node.is_none_or(|node| !node.is_array && !is_image(&node));
    let rows = content(location);
    !rows.is_empty() && rows.iter().all(is_row) && Node::read(location).is_ok_and(is_group)
}

pub(super) struct Destination {
    pub location: Location,
    pub version: Version,
    /// What was there when it was claimed.
    pub earlier: Option<Plate>,
}

impl Destination {
    /// Refuses anything but a plate, or room for one. `version` defaults to that of what is there.
    pub fn claim(location: Location, version: Option<Version>) -> Result<Self> {
        let occupant = Occupant::of(&location)?;
        let is_free = matches!(occupant, Occupant::Vacant(_)) || is_begun(&location);
        // Another process may have listed its first well just now, so this is read last.
        let node = if location.kind()? == Some(Kind::Folder) { Node::read(&location)? } else { None };
        if !is_free && !node.as_ref().is_some_and(is_plate) {
            let what = match occupant {
                Occupant::Other(what) => what.replace("an image", "a plate"),
                Occupant::Array(_) => "a Zarr array".into(),
                _ => "an image".into(),
            };
            let problem =
                format!("{what} is already there. A plate replaces nothing else, so choose another path");
            return Err(Error::new(ErrorKind::Exists, problem).about(location));
        }
        let own = node.as_ref().map(Version::of);
        let is_settled = node.as_ref().is_some_and(is_plate);
        let differs = |(own, given): &(Version, Version)| {
            if is_settled { own != given } else { own.format() != given.format() }
        };
        if let Some((own, given)) = own.zip(version).filter(differs) {
            refuse!(
                "{location}: it is of version {own}, and can't hold wells of {given}. Leave version out, or write elsewhere"
            );
        }
        let earlier =
            node.filter(is_plate).map(|node| Ok::<_, Error>(Plate { layout: Layout::parse(&node)?, node }));
        Ok(Self { version: version.or(own).unwrap_or_default(), earlier: earlier.transpose()?, location })
    }

    /// Adds `wells`, whose images are all there, to the list. It says whether others were kept out meanwhile.
    pub fn list(&self, source: &PlateSource, wells: &[&WellSource], sync: bool) -> Result<bool> {
        let GroupTurn { session, .. } = &GroupTurn::take(&self.location)?;
        let writer = Writer { session, version: self.version, sync };
        let plate = Node::read(&self.location)?.filter(is_plate);
        let mut layout = plate.as_ref().map_or_else(|| Ok(Layout::default()), Layout::parse)?;
        let Layout { rows, columns, rest, .. } = &source.layout;
        layout.widen(rows.iter().map(String::as_str), columns.iter().map(String::as_str));
        layout.rest.extend(rest.clone());
        layout.rest.entry("name").or_insert("plate".into());

        let mut most = layout.rest.get("field_count").and_then(Value::as_u64).unwrap_or(1);
        for WellSource { well, extras, images } in wells {
            writer.update(&self.location.join(&well.row), &Extras::default(), |_| Ok(()))?;
            writer.update(&self.location.join(&well.to_string()), extras, |group| {
                let mut members = Vec::from_iter(images.iter().map(|(member, _)| member.clone()));
                let earlier = Node::read(&self.location.join(&well.to_string()))?;
                let mut others = earlier.as_ref().map(Member::all).transpose()?.unwrap_or_default();
                others.retain(|other| !members.iter().any(|own| own.path == other.path));
                members.extend(others);
                most = most.max(members.len() as u64);
                let entry = json!({"images": members, "version": self.version});
                namespace_mut(&mut group.attributes, self.version).insert("well".into(), entry);
                Ok(())
            })?;
            layout.wells.push(well.clone());
        }
        layout.rest.insert("field_count".into(), most.into());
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
    sync: bool,
}

impl Writer<'_> {
    /// Makes or changes a group. One that stays the same is not touched.
    fn update(
        &self,
        location: &Location,
        extras: &Extras,
        change: impl FnOnce(&mut Group) -> Result<()>,
    ) -> Result<()> {
        let (workspace, format, tables) =
            (self.session.workspace(), self.version.format(), location.join(TABLES));
        if let (Some(from), false) = (&extras.tables, tables.exists()?) {
            let copy = workspace.join(TABLES);
            copy.remove().and_then(|()| copy_tree(from, &copy, format, workspace, &Crew::default()))?;
            copy.rename(&tables)?;
        }
        let old = Node::read(location)?;
        let mut group = Group::continuing(old.as_ref(), format);
        change(&mut group)?;
        group.attributes.extend(extras.attributes.clone());
        if old.as_ref().is_some_and(|old| old.attributes == group.attributes) {
            return Ok(());
        }
        for (name, document) in group.documents() {
            let (file, bytes) = (location.join(name), to_bytes(&document));
            match old.is_some() || self.sync {
                true => self.session.replace(&file, &bytes, self.sync)?,
                false => file.write(&bytes, workspace)?,
            }
        }
        Ok(())
    }
}
