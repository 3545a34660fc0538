//! The folders of Yokogawa's CellVoyager: a file for each field, channel and plane, and XML that lists them.
//!
//! The `records` of the `.mlf` say what each file shows, and the `setup` in the `.mrf` and `.mes` what the
//! channels are. From all of them, `arrange` makes one canvas for every well, which `files` then fills.

mod arrange;
mod files;
mod records;
mod setup;
mod timing;
mod xml;

use super::Well;
use super::metadata::{Layout, Member};
use super::source::{Content, Extras, Kind, PlateSource, WellSource};
use super::well::in_words;
use crate::error::{Error, ErrorKind, Result};
use crate::store::{self, Location};
pub(super) use files::WellFiles;
use records::Records;
use setup::Setup;

const LIST: &str = "MeasurementData.mlf";

/// The list of images, if `location` is one or a folder that has one.
pub(super) fn list_at(location: &Location) -> Result<Option<Location>> {
    Ok(match location.kind()? {
        Some(store::Kind::File) => {
            location.name().to_ascii_lowercase().ends_with(".mlf").then(|| location.clone())
        }
        Some(store::Kind::Folder) if location.join(LIST).exists()? => Some(location.join(LIST)),
        Some(store::Kind::Folder) if location.join(setup::DETAIL).exists()? => {
            let problem =
                "it does not exist, and only it says what each image shows. Copy it from the microscope";
            return Err(Error::new(ErrorKind::NotFound, problem).about(location.join(LIST)));
        }
        _ => None,
    })
}

pub(super) fn read(list: &Location) -> Result<PlateSource<'static>> {
    let folder = list.parent().unwrap_or_else(|| list.clone());
    let (setup, records) = (Setup::read(&folder, &list.name())?, Records::read(list)?);
    let (notices, mut size, mut unlike_spacing) =
        (Vec::from_iter(failure_notice(list, &records)), setup.size, None);
    let well = |(place, files): ([u16; 2], WellFiles)| {
        let [row, column] = place.map(usize::from);
        size = [size[0].max(row), size[1].max(column)];
        let images = vec![(Member::numbered(0), Content::Fields(files))];
        WellSource { well: Well::at(row, column), extras: Extras::default(), images }
    };
    let wells =
        arrange::wells(list, &folder, &setup, records, &mut unlike_spacing)?.into_iter().map(well).collect();
    let mut layout = Layout::of_size(size[0], size[1]);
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
    let place = if wells.is_empty() { String::new() } else { format!(" in {}", in_words(&wells)) };
    let (first, count) = (&failures.first()?.text, failures.len());
    let errors = if count == 1 { "1 error".into() } else { format!("{count} errors") };
    Some(format!(
        "{list}: the microscope reports {errors}{place}, such as {first:?}. What it didn't acquire is left empty"
    ))
}
