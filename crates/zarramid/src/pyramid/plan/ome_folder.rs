//! Plans the `OME` folder of an image, so that what it says is about the pixels that are there afterwards.

use super::contents::RelatedImages;
use super::planned::WritePlan;
use crate::base::Result;
use crate::formats::{MetadataFile, SourceInfo};
use crate::storage::Location;
use crate::zarr::ome_xml::{self, OME_XML, ORIGINAL_METADATA};
use crate::zarr::{Description, Group, SERIES_INDEX, Version, json_bytes};

/// Plans to store the source's `own` metadata, and an OME-XML for an image that has or had such metadata.
pub(super) fn plan_ome_folder(
    own: &[MetadataFile],
    (description, version, pixels): (&Description, Version, &SourceInfo),
    related: &RelatedImages,
    location: &Location,
    plan: &mut WritePlan,
) -> Result<()> {
    let source = related.source.map(|source| &source.node.location);
    let copied = plan
        .copies
        .iter()
        .map(|(copy, _)| copy)
        .filter(|copy| !copy.from.path().starts_with(location.path()));
    let copied_xml = copied.clone().find_map(|copy| match &*copy.to {
        OME_XML => Some(copy.from.clone()),
        SERIES_INDEX if !copy.is_shallow => Some(copy.from.parent()?.join(OME_XML)),
        _ => None,
    });
    let has_copied_metadata = copied.clone().any(|copy| copy.to == ORIGINAL_METADATA);
    let old_xml = (related.old.is_some() || !own.is_empty()).then(|| location.join(OME_XML));
    let read = |xml: Option<Location>| {
        Ok(xml.map(|xml| xml.read()).transpose()?.flatten().map(|xml| ome_xml::is_generated(&xml)))
    };
    let [copied_is_ours, old_is_ours]: [Result<_>; 2] = [copied_xml, old_xml].map(read);
    let (copied_is_ours, old_is_ours) = (copied_is_ours?, old_is_ours?);

    let folder = &mut plan.ome_folder;
    // An array or a computation of the same shape is taken for the old pixels, processed.
    let is_other_file = pixels.is_fixed_by_files() && !pixels.files[0].path().starts_with(location.path());
    let has_same_origin = related.old.is_some_and(|(_, is_alike)| is_alike && !is_other_file)
        || source.is_some_and(|it| it.is_same(location));
    let brings_metadata = has_copied_metadata || copied_is_ours.is_some();
    if !own.is_empty() || (old_is_ours == Some(true) && !has_same_origin && !brings_metadata) {
        folder.outdated.push(ORIGINAL_METADATA.into());
    }
    for file in own {
        folder.files.push((format!("{ORIGINAL_METADATA}/{}", file.name), file.read()?.into()));
    }
    if copied_is_ours.or(old_is_ours).unwrap_or(has_copied_metadata || !own.is_empty()) {
        folder.outdated.push(OME_XML.into());
        let xml = ome_xml::generate([(description, &pixels.shape[..], pixels.dtype)]);
        folder.files.extend(xml.map(|xml| (OME_XML.into(), xml.into())));
        if !plan.copies.iter().any(|(copy, _)| copy.to == SERIES_INDEX) && old_is_ours.is_none() {
            let group = Group::based_on(None, version.format()).documents();
            folder.files.extend(
                group.iter().map(|(name, it)| (format!("{SERIES_INDEX}/{name}"), json_bytes(it).into())),
            );
        }
    }
    if plan.journal.staged {
        plan.intent.retire.extend(folder.outdated.iter().cloned());
    }
    Ok(())
}
