//! An OME-Zarr plate as the source of another.

use crate::base::{Error, Result};
use crate::formats::open::stored_image;
use crate::formats::plate::{GroupExtras, PlateOrigin, PlateSource, WellContent, WellSource};
use crate::storage::Location;
use crate::zarr::{
    LAYOUT, Node, Plate, TABLES, Version, WellMember, list_wells, namespace, plain_path, plate_attributes,
    subtrees, table_names, unknown_ngff_keys,
};

impl GroupExtras {
    fn of(group: &Node) -> Result<Self> {
        let tables = group.location.join(TABLES);
        let (ome, mut ngff) =
            (namespace(&group.attributes), unknown_ngff_keys(&group.attributes, &["plate", "well"]));
        ngff.extend(ome.get(LAYOUT).map(|layout| (LAYOUT.into(), layout.clone())));
        let mut entry = ome.get("well").and_then(|well| well.as_object().cloned()).unwrap_or_default();
        entry.retain(|key, _| key != "images" && key != "version");
        Ok(Self {
            attributes: plate_attributes(group),
            ngff,
            entry,
            tables: tables.exists()?.then_some(tables),
        })
    }
}

impl PlateSource<'_> {
    pub(crate) fn stored(plate: &Plate) -> Result<Self> {
        let (root, mut wells, mut missing) = (&plate.node.location, Vec::new(), Vec::new());
        let tables = |owner: &Location, prefix: &str| -> Result<Vec<String>> {
            Ok(table_names(owner)?.iter().map(|name| format!("{prefix}{TABLES}/{name}")).collect())
        };
        let mut taken = tables(root, "")?;
        for well in plate.wells() {
            let group = plate.group(well)?;
            let images = group.as_ref().map(WellMember::all).transpose()?.unwrap_or_default();
            let Some(group) = group.filter(|_| !images.is_empty()) else {
                missing.push(well);
                continue;
            };
            taken.extend(images.iter().map(|image| plain_path(&format!("{well}/{}", image.path))));
            taken.extend(tables(&group.location, &format!("{well}/"))?);
            let images =
                images.into_iter().map(|image| (image.clone(), WellContent::Path(image.within(root, well))));
            wells.push(WellSource {
                well: well.clone(),
                extras: GroupExtras::of(&group)?,
                images: images.collect(),
            });
        }
        if wells.is_empty() {
            return Err(Error::format(
                root,
                "the plate has no well with an image. Check that all of it was copied",
            ));
        }
        // Other tools may list wells that they never write.
        let is_own = |image: &Location| stored_image(image).is_ok_and(|it| it.first().manifest.is_some());
        let has_lost_wells =
            !missing.is_empty() && matches!(&wells[0].images[0].1, WellContent::Path(image) if is_own(image));
        let mut notices = Vec::new();
        if !missing.is_empty() {
            notices.push(format!("{root}: it lists wells that have no images: {}", list_wells(missing)));
        }
        let others = subtrees(&plate.node, &taken)?;
        let source = Self::new(root.to_string(), PlateOrigin::Stored, plate.layout.emptied(), wells);
        let (version, extras) = (Some(Version::of(&plate.node)), GroupExtras::of(&plate.node)?);
        Ok(Self { version, extras, others, has_lost_wells, notices, ..source })
    }
}
