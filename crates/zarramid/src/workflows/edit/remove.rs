//! Removes a label image or a table.

use super::change::{EditTarget, ImageChange};
use crate::base::{Error, ErrorKind, Monitor, Result};
use crate::storage::{Address, Location, PrivateDir, busy_error};
use crate::zarr::{
    LABELS, Node, StoredImage, TABLES, WriteState, all_label_names, describes_labels, join_path,
    remove_tables, table_names, without_label, without_tables,
};

/// Removes the label image `name` from the OME-Zarr image at `path`, or from each image of a plate that has it.
///
/// Tables that describe its objects stay, with a notice.
pub fn remove_labels(path: impl Into<Address>, name: &str, monitor: &mut dyn Monitor) -> Result<()> {
    let target = EditTarget::open(path)?;
    let plan = |StoredImage { node, .. }: &StoredImage| {
        let group = node.location.join(LABELS);
        // Labels that were never finished are on no list.
        let is_there = |it: &Location| {
            it.parent().is_some_and(|it| it == group) && PrivateDir::of(it).folder.exists().unwrap_or(false)
        };
        if !all_label_names(&node.location)?.iter().any(|own| own == name)
            && !group.descend(name).is_ok_and(|it| is_there(&it))
        {
            return Ok(None);
        }
        if WriteState::of(&group.descend(name)?)?.is_some_and(WriteState::is_locked) {
            return Err(busy_error(&group.join(name)));
        }
        let groups =
            Vec::from_iter(Node::read(&group)?.map(|node| (LABELS.into(), without_label(&node, name))));
        Ok(Some(ImageChange {
            groups,
            removed: vec![join_path(LABELS, name)],
            locked: vec![LABELS.into()],
            ..ImageChange::default()
        }))
    };
    if target.change_each(plan, monitor)? == 0 {
        return Err(absent_error(&target, "labels", name, all_label_names));
    }
    let describing = |image: &Location| {
        let describes =
            |table: &String| describes_labels(&image.join(TABLES).join(table), name).unwrap_or(false);
        Ok(Vec::from_iter(table_names(image)?.into_iter().filter(describes)))
    };
    let mut tables = target.location.each(&target.images, describing)?.concat();
    tables.sort();
    tables.dedup();
    if !tables.is_empty() {
        monitor.notice(&format!(
            "{}: its tables {tables:?} describe the removed labels {name:?}, and are kept",
            target.location
        ))?;
    }
    Ok(())
}

/// Removes the table `name` from the OME-Zarr image at `path`, or from a plate and each of its images that has it.
pub fn remove_table(path: impl Into<Address>, name: &str, monitor: &mut dyn Monitor) -> Result<()> {
    let (target, names) = (EditTarget::open(path)?, [name.to_owned()]);
    let plan = |StoredImage { node, .. }: &StoredImage| {
        if !table_names(&node.location)?.contains(&names[0]) {
            return Ok(None);
        }
        let group = Node::read(&node.location.join(TABLES))?;
        let groups = Vec::from_iter(group.map(|group| (TABLES.into(), without_tables(&group, &names))));
        Ok(Some(ImageChange {
            groups,
            removed: vec![join_path(TABLES, name)],
            locked: vec![TABLES.into()],
            ..ImageChange::default()
        }))
    };
    let count = target.change_each(plan, monitor)?;
    if target.plate.is_some() && table_names(&target.location)?.contains(&names[0]) {
        let private = PrivateDir::of(&target.location.join(TABLES));
        let locked = private.clone().lock(private.lock_timeout())?;
        remove_tables(&target.location, &names, &private.folder, true)?;
        return locked.clear().and_then(|()| locked.release());
    }
    if count == 0 { Err(absent_error(&target, "table", name, table_names)) } else { Ok(()) }
}

fn absent_error(
    target: &EditTarget,
    what: &str,
    name: &str,
    list: fn(&Location) -> Result<Vec<String>>,
) -> Error {
    let others = target.images.first().and_then(|image| list(image).ok()).unwrap_or_default();
    Error::new(ErrorKind::NotFound, format!("it has no {what} {name:?}, only {others:?}. Check the name"))
        .at(&target.location)
}
