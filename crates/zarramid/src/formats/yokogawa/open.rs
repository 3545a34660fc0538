//! Recognises a measurement, and reads its metadata.

use super::arrange;
use super::records::Records;
use super::setup::{DETAIL, Setup};
use crate::base::{Error, ErrorKind, Result};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::plate::{GroupExtras, PlateOrigin, PlateSource, WellContent, WellSource};
use crate::formats::tiles::WellFiles;
use crate::storage::Location;
use crate::zarr::{PlateLayout, Well, WellImageEntry, list_wells};

pub(crate) struct YokogawaFormat;

impl Format for YokogawaFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "Yokogawa CellVoyager",
            extensions: &["mlf"],
            description: "The folder of a plate measurement, or its MeasurementData.mlf",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        match input {
            // Converted data is recognised without looking for these files.
            Input::Folder(_, Some(node)) if node.is_array || !node.attributes.is_empty() => Ok(false),
            Input::Folder(folder, _) => Ok(folder.join(LIST).exists()? || folder.join(DETAIL).exists()?),
            _ => Ok(input.has_extension(self.info().extensions)),
        }
    }

    fn is_plate(&self, _: &Input) -> bool {
        true
    }

    fn open(&self, input: Input, _: OpenRequest) -> Result<Dataset> {
        let list =
            if let Input::Folder(folder, _) = &input { folder.join(LIST) } else { input.location().clone() };
        if !list.exists()? {
            let problem =
                "it does not exist, and is needed to tell what each image shows. Copy it from the microscope";
            return Err(Error::new(ErrorKind::NotFound, problem).at(list));
        }
        read_plate(&list).map(|plate| Dataset::Plate(plate.into()))
    }
}

const LIST: &str = "MeasurementData.mlf";

fn read_plate(list: &Location) -> Result<PlateSource<'static>> {
    let folder = list.parent().unwrap_or_else(|| list.clone());
    let (setup, records) = (Setup::read(&folder, &list.name())?, Records::read(list)?);
    let notices = Vec::from_iter(failure_notice(list, &records));
    let (mut size, mut spacing_mismatch) = (setup.size, None);
    let well = |(place, files): ([u16; 2], WellFiles)| {
        let [row, column] = place.map(usize::from);
        size = [size[0].max(row), size[1].max(column)];
        let images = vec![(WellImageEntry::numbered(0), WellContent::Fields(files))];
        WellSource { well: Well::at(row, column), extras: GroupExtras::default(), images }
    };
    let wells = arrange::wells(list, &folder, &setup, records, &mut spacing_mismatch)?
        .into_iter()
        .map(well)
        .collect();
    let mut layout = PlateLayout::of_size(size[0], size[1]);
    layout.rest.extend(setup.name.map(|name| ("name".into(), name.into())));
    Ok(PlateSource {
        spacing_mismatch,
        notices,
        ..PlateSource::new(folder.to_string(), PlateOrigin::Microscope, layout, wells)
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
        "{list}: the microscope reports {errors}{place}, such as {first:?}. \
         What it didn't acquire is left empty"
    ))
}
