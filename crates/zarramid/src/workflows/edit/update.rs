//! Changes the name, coordinates, channels and attributes of a stored image or plate.

use super::attributes::{check_keys, edit_group};
use super::change::{EditTarget, ImageChange};
use crate::base::{Monitor, Result, refuse};
use crate::formats::open_stored_image;
use crate::pyramid::{MetadataOptions, Options, apply_metadata_options, documents_of, rescaled_tables};
use crate::storage::Address;
use crate::zarr::ome_xml::{self, OME_XML};
use crate::zarr::{
    Group, GroupLock, LABELS, Node, StoredAxes, StoredImage, TABLES, Tables, Version, all_label_names,
    join_path, namespace_mut, parent_image, table_names,
};

/// Changes what `changes` sets of the OME-Zarr image or plate at `path`. No pixel is read or written.
///
/// Label images and ROI tables stay on their pixels. Each image changes completely or not at all, and none does
/// unless the change suits all. Of a plate, `name` and `attrs` change the plate itself, and the rest each image.
pub fn update_metadata(
    path: impl Into<Address>,
    changes: &MetadataOptions,
    monitor: &mut dyn Monitor,
) -> Result<()> {
    let (target, mut options) =
        (EditTarget::open(path)?, Options { metadata: changes.clone(), ..Options::default() });
    options.refuse_any(&["axes", "version"], "an edit of the metadata")?;
    check_keys(&target.location, changes.attrs.iter().flat_map(|attrs| attrs.keys()))?;
    if target.plate.is_some() {
        (options.metadata.name, options.metadata.attrs) = (None, None);
    } else if target.images.len() > 1 && changes.name.is_some() {
        refuse!(target.location, "it holds several images. To name one, add its number to the path");
    }
    target.change_each(|image| plan_update(image, &options), monitor)?;
    if target.plate.is_some() && (changes.name.is_some() || changes.attrs.is_some()) {
        edit_group(&target.location, |node, attributes| {
            attributes.extend(changes.attrs.clone().unwrap_or_default());
            changes.name.iter().for_each(|name| {
                namespace_mut(attributes, Version::of(node))["plate"]["name"] = name.as_str().into()
            });
        })?;
    }
    update_series_xml(&target)
}

/// Returns `None` if the image is as the options say.
fn plan_update(stored: &StoredImage, options: &Options) -> Result<Option<ImageChange>> {
    let (location, old, shape) = (&stored.node.location, &stored.description, &stored.first().shape);
    let (mut new, mut image, mut change) = (old.clone(), stored.clone(), ImageChange::default());
    let axes = StoredAxes::named(old.axis_names(), false);
    apply_metadata_options(&mut new, shape, &axes, options).map_err(|error| error.at(location))?;
    if new == *old {
        return Ok(None);
    }
    options.metadata.name.iter().try_for_each(|name| image.set_name(name))?;
    options.metadata.channels.iter().try_for_each(|channels| image.set_channels(channels))?;
    image.node.attributes.extend(options.metadata.attrs.clone().unwrap_or_default());
    let group = |image: &StoredImage| Group::based_on(Some(&image.node), image.node.format);
    if new.axes != old.axes {
        if old.label.is_some() && parent_image(location).is_some() {
            refuse!(location, "labels have the coordinates of their image. Change those of the image");
        }
        image.move_axes(&old.axes, &new.axes)?;
        for name in all_label_names(location)? {
            let folder = location.join(LABELS).descend(&name)?;
            if folder.exists()? {
                let mut labels = open_stored_image(&folder)?;
                labels.move_axes(&old.axes, &new.axes)?;
                change.groups.push((join_path(LABELS, &name), group(&labels)));
                change.removed.extend(documents_of(&join_path(LABELS, &name)));
            }
        }
        let rescaled = rescaled_tables(stored, &new.axes)?;
        if !rescaled.is_empty() {
            let mut kept = table_names(location)?;
            kept.retain(|name| rescaled.iter().all(|(own, _)| own != name));
            let attributes =
                Node::read(&location.join(TABLES))?.map(|group| group.attributes).unwrap_or_default();
            let tables =
                Tables::plan(&rescaled, (&new.axes, shape), (attributes, &kept), stored.writable_version()?);
            tables.check()?;
            change.tables = Some(tables);
            change.removed.extend(rescaled.iter().map(|(name, _)| join_path(TABLES, name)));
        }
    }
    if location.join(OME_XML).read()?.is_some_and(|xml| ome_xml::is_generated(&xml)) {
        let xml = ome_xml::generate([(&new, &shape[..], stored.first().dtype)]);
        change.files.extend(xml.map(|xml| (OME_XML.into(), xml)));
    }
    change.groups.push((String::new(), group(&image)));
    Ok(Some(change))
}

/// Brings the OME-XML of a group of series up to date, if zarramid wrote it and the edit concerned one of them.
fn update_series_xml(target: &EditTarget) -> Result<()> {
    let Some(group) =
        target.images.first().and_then(|image| image.parent()).filter(|_| target.plate.is_none())
    else {
        return Ok(());
    };
    let file = group.join(OME_XML);
    let is_series = target.images[0].name().parse::<usize>().is_ok();
    if !is_series || !file.read()?.is_some_and(|xml| ome_xml::is_generated(&xml)) {
        return Ok(());
    }
    let GroupLock { session, .. } = &GroupLock::take(&group)?;
    let images =
        EditTarget::open(&group)?.images.iter().map(open_stored_image).collect::<Result<Vec<_>>>()?;
    let xml =
        ome_xml::generate(images.iter().map(|it| (&it.description, &it.first().shape[..], it.first().dtype)));
    xml.map_or(Ok(()), |xml| session.replace(&file, &xml, true))
}
