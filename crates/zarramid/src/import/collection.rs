//! All series of a source, as a group in the bioformats2raw layout.

use serde_json::{Value, json};

use super::ome_xml::{self, FILE as XML};
use crate::commit::{GroupTurn, is_litter};
use crate::convert::{Conversion, Original, Recipe};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::ngff::{
    LAYOUT, SERIES_INDEX, Version, foreign_attributes, is_image, is_plate, namespace, namespace_mut,
    series_paths,
};
use crate::runtime::Monitor;
use crate::store::{Kind, Location};
use crate::write::{Options, Summary};
use crate::zarr::{DOCUMENTS, Group, Node, to_bytes, unlisted};

/// Each image is a write of its own. The group's metadata comes last, so until then nobody takes it for whole.
pub(super) fn write(
    origin: &Location,
    originals: &[Original],
    root: &Location,
    mut recipe: Recipe,
    monitor: &mut dyn Monitor,
) -> Result<Summary> {
    let (count, index) = (originals.len(), root.join(SERIES_INDEX));
    let paths = Vec::from_iter((0..count).map(|number| number.to_string()));
    let earlier = claim(root, &paths)?;
    let version =
        *recipe.options.version.get_or_insert(earlier.as_ref().map(Version::of).unwrap_or_default());
    if earlier.as_ref().is_some_and(|group| group.format != version.format()) {
        refuse!(
            "{root}: it is of another Zarr format than version {version}. Leave version out, or write elsewhere"
        );
    }
    let source = Node::read(origin)?;
    if let Some(listed) = source.as_ref().map(series_paths).transpose()?.flatten() {
        let others = unlisted(origin, |name| {
            name == SERIES_INDEX || listed.iter().any(|path| path.split('/').next() == Some(name))
        })?;
        (!others.is_empty())
            .then(|| monitor.notice(&format!("{origin}: only its series are read, not {others:?}")))
            .transpose()?;
    }
    let open = &|number: usize| Ok((originals[number].clone(), root.join(&paths[number])));
    let summary = Conversion { recipe: &recipe, origin: &origin.to_string(), whole: root, count, open }
        .complete(monitor)?;
    if summary.was_finished && earlier.as_ref().is_some_and(is_collection) {
        return Ok(summary);
    }

    // Another writer's may be the only account of the acquisition.
    let xml = match origin.join(SERIES_INDEX).join(XML).read()?.filter(|xml| !ome_xml::is_ours(xml)) {
        Some(xml) => {
            let Options { axes, scale, units, channels, .. } = &recipe.options;
            if axes.is_some() || scale.is_some() || units.is_some() || channels.is_some() {
                monitor.notice(&format!(
                    "{}: it is kept as it is, without the new coordinates and channels",
                    index.join(XML)
                ))?;
            }
            Some(xml)
        }
        None => ome_xml::describe(paths.iter().map(|path| root.join(path)))?,
    };
    let GroupTurn { session, .. } = &GroupTurn::take(root)?;
    let sync = recipe.options.sync || earlier.is_some();
    let store = |file: Location, bytes: &[u8]| match file.read()? {
        Some(old) if old == bytes => Ok(()),
        _ => session.replace(&file, bytes, sync),
    };
    let mark = |location: &Location, key: &str, value: Value, from: Option<Node>| {
        let mut group = Group::continuing(Node::read(location)?.as_ref(), version.format());
        namespace_mut(&mut group.attributes, version).insert(key.into(), value);
        let others = from.iter().flat_map(|group| foreign_attributes(&group.attributes));
        group.attributes.extend(others.filter(|(key, _)| key != LAYOUT));
        group
            .documents()
            .iter()
            .try_for_each(|(name, document)| store(location.join(name), &to_bytes(document)))
    };
    xml.map_or_else(|| index.join(XML).remove(), |xml| store(index.join(XML), &xml))?;
    mark(&index, "series", json!(paths), None)?;
    mark(root, LAYOUT, json!(3), source)?;
    session.refresh_consolidated().map(|()| summary)
}

fn is_collection(group: &Node) -> bool {
    namespace(&group.attributes).contains_key(LAYOUT)
}

/// The group that is there, if any. Anything is refused that holds more than the images at `paths` and their list.
fn claim(root: &Location, paths: &[String]) -> Result<Option<Node>> {
    let is_own = |name: &String| {
        let is_folder = || !matches!(root.join(name).kind(), Ok(Some(Kind::File)));
        DOCUMENTS.contains(&name.as_str())
            || is_litter(name)
            || (name == SERIES_INDEX || paths.contains(name)) && is_folder()
    };
    let group = if root.kind()? == Some(Kind::Folder) { Node::read(root)? } else { None };
    let what = match (&group, root.list()?.into_iter().find(|name| !is_own(name))) {
        _ if root.kind()? == Some(Kind::File) => "a file".into(),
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
            if !group.as_ref().is_some_and(is_collection)
                && root.join(SERIES_INDEX).join(XML).read()?.is_some_and(|xml| !ome_xml::is_ours(&xml)) =>
        {
            format!("a folder with a {XML} of its own")
        }
        (_, None) => return Ok(group),
    };
    let problem =
        format!("{what} is already there, which {} series don't replace. Choose another path", paths.len());
    Err(Error::new(ErrorKind::Exists, problem).about(root))
}
