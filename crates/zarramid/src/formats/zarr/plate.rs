//! Lists the wells and images of an OME-Zarr plate, so that it can be converted.

use crate::base::{Error, Result, if_usable};
use crate::formats::plate::{GroupExtras, PlateOrigin, PlateSource, WellContent, WellSource};
use crate::storage::Location;
use crate::zarr::{
    LAYOUT, Node, Plate, StoredImage, TABLES, Version, Well, WellImageEntry, is_image, list_wells, namespace,
    normalize_node_path, plate_attributes, subtrees, table_names, unknown_ngff_keys,
};

impl GroupExtras {
    fn read(group: &Node) -> Result<Self> {
        let tables = group.location.join(TABLES);
        let has_tables = match tables.exists() {
            Err(error) if error.lacks_right() => Node::read(&tables)?.is_some(),
            exists => exists?,
        };
        let ome = namespace(&group.attributes);
        let mut ngff = unknown_ngff_keys(&group.attributes, &["plate", "well"]);
        ngff.extend(ome.get(LAYOUT).map(|layout| (LAYOUT.into(), layout.clone())));
        let mut entry = ome.get("well").and_then(|well| well.as_object().cloned()).unwrap_or_default();
        entry.retain(|key, _| key != "images" && key != "version");
        Ok(Self { attributes: plate_attributes(group), ngff, entry, tables: has_tables.then_some(tables) })
    }
}

impl PlateSource<'_> {
    pub(crate) fn stored(plate: &Plate) -> Result<Self> {
        let (root, mut wells, mut missing) = (&plate.node.location, Vec::new(), Vec::new());
        let tables = |owner: &Location, prefix: &str| -> Result<Vec<String>> {
            Ok(table_names(owner)?.iter().map(|name| format!("{prefix}{TABLES}/{name}")).collect())
        };
        // The paths that are converted as images or tables. Everything else is copied.
        let mut converted = tables(root, "")?;
        let read_well = |well: &Well| {
            let group = plate.group(well)?;
            let images = group.as_ref().map(WellImageEntry::all).transpose()?.unwrap_or_default();
            let Some(group) = group.filter(|_| !images.is_empty()) else { return Ok(None) };
            Ok(Some((images, tables(&group.location, &format!("{well}/"))?, GroupExtras::read(&group)?)))
        };
        for (well, found) in plate.wells().iter().zip(root.each(plate.wells(), read_well)?) {
            let Some((images, tables, extras)) = found else {
                missing.push(well);
                continue;
            };
            converted
                .extend(images.iter().map(|image| normalize_node_path(&format!("{well}/{}", image.path))));
            converted.extend(tables);
            let images =
                images.into_iter().map(|image| (image.clone(), WellContent::Path(image.within(root, well))));
            wells.push(WellSource { well: well.clone(), extras, images: images.collect() });
        }
        if wells.is_empty() {
            return Err(Error::format(
                root,
                "the plate has no well with an image. Check that all of it was copied",
            ));
        }
        // Other tools may list wells that they never write, so a well counts as lost only in our own plates.
        let has_lost_wells = match &wells[0].images[0].1 {
            WellContent::Path(path) if !missing.is_empty() => {
                let image =
                    Node::read(path).and_then(|node| node.filter(is_image).map(StoredImage::new).transpose());
                if_usable(image)?.flatten().is_some_and(|image| image.first().manifest.is_some())
            }
            _ => false,
        };
        let mut notices = Vec::new();
        if !missing.is_empty() {
            notices.push(format!("{root}: it lists wells that have no images: {}", list_wells(missing)));
        }
        let incomplete = has_lost_wells.then(|| format!("{}. Restore them", notices.join(". ")));
        let others = subtrees(&plate.node, &converted)?;
        let source = Self::new(root.to_string(), PlateOrigin::Stored, plate.layout.without_wells(), wells);
        let (version, extras) = (Some(Version::of(&plate.node)), GroupExtras::read(&plate.node)?);
        Ok(Self { version, extras, others, incomplete, notices, ..source })
    }
}
