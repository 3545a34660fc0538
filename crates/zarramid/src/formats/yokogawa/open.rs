//! Recognising a measurement, and reading its metadata.

use super::arrange;
use super::files::WellFiles;
use super::records::Records;
use super::setup::{self, Setup};
use crate::base::{Error, ErrorKind, Result};
use crate::storage::{EntryKind, Location};
use crate::workflows::{Content, Extras, Kind, PlateSource, WellSource};
use crate::zarr::{PlateLayout, Well, WellMember, list_wells};

const LIST: &str = "MeasurementData.mlf";

/// The list of images, if `location` is one or a folder that has one.
pub(crate) fn list_at(location: &Location) -> Result<Option<Location>> {
    Ok(match location.kind()? {
        Some(EntryKind::File) => {
            location.name().to_ascii_lowercase().ends_with(".mlf").then(|| location.clone())
        }
        Some(EntryKind::Folder) if location.join(LIST).exists()? => Some(location.join(LIST)),
        Some(EntryKind::Folder) if location.join(setup::DETAIL).exists()? => {
            let problem =
                "it does not exist, and only it says what each image shows. Copy it from the microscope";
            return Err(Error::new(ErrorKind::NotFound, problem).about(location.join(LIST)));
        }
        _ => None,
    })
}

pub(crate) fn read(list: &Location) -> Result<PlateSource<'static>> {
    let folder = list.parent().unwrap_or_else(|| list.clone());
    let (setup, records) = (Setup::read(&folder, &list.name())?, Records::read(list)?);
    let (notices, mut size, mut unlike_spacing) =
        (Vec::from_iter(failure_notice(list, &records)), setup.size, None);
    let well = |(place, files): ([u16; 2], WellFiles)| {
        let [row, column] = place.map(usize::from);
        size = [size[0].max(row), size[1].max(column)];
        let images = vec![(WellMember::numbered(0), Content::Fields(files))];
        WellSource { well: Well::at(row, column), extras: Extras::default(), images }
    };
    let wells =
        arrange::wells(list, &folder, &setup, records, &mut unlike_spacing)?.into_iter().map(well).collect();
    let mut layout = PlateLayout::of_size(size[0], size[1]);
    layout.rest.extend(setup.name.map(|name| ("name".into(), name.into())));
    Ok(PlateSource {
        origin: folder.to_string(),
        kind: Kind::Microscope,
        version: None,
        layout,
        extras: Extras::default(),
        wells,
        others: Vec::new(),
        unlike_spacing,
        has_lost_wells: false,
        notices,
    })
}

fn failure_notice(list: &Location, Records { failures, .. }: &Records) -> Option<String> {
    let mut places = Vec::from_iter(failures.iter().filter_map(|failure| failure.well));
    places.sort_unstable();
    places.dedup();
    let wells = Vec::from_iter(places.into_iter().map(|[row, column]| Well::at(row.into(), column.into())));
    let place = if wells.is_empty() { String::new() } else { format!(" in {}", list_wells(&wells)) };
    let (first, count) = (&failures.first()?.text, failures.len());
    let errors = if count == 1 { "1 error".into() } else { format!("{count} errors") };
    Some(format!(
        "{list}: the microscope reports {errors}{place}, such as {first:?}. What it didn't acquire is left empty"
    ))
}
