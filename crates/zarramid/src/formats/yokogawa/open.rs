//! Recognises a measurement, and reads its metadata.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::arrange;
use super::records::Records;
use super::setup::{DETAIL, Setup};
use crate::base::{Error, ErrorKind, Result};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::measurement::list_places;
use crate::formats::plate::PlateSource;
use crate::storage::Location;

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

    fn is_plate_member(&self, name: &str) -> bool {
        static PICTURE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"T\d{4}F\d{3}L\d\dA\d\dZ\d+C\d+\.\w+$").expect("it is valid"));
        PICTURE.is_match(name)
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let list =
            if let Input::Folder(folder, _) = &input { folder.join(LIST) } else { input.location().clone() };
        if !list.exists()? {
            let problem =
                "it does not exist, and is needed to tell what each image shows. Copy it from the microscope";
            return Err(Error::new(ErrorKind::NotFound, problem).at(list));
        }
        read_plate(&list, request).map(|plate| Dataset::Plate(plate.into()))
    }
}

const LIST: &str = "MeasurementData.mlf";

fn read_plate(list: &Location, request: OpenRequest) -> Result<PlateSource<'static>> {
    let folder = list.parent().unwrap_or_else(|| list.clone());
    let (setup, records) = (Setup::read(&folder, &list.name())?, Records::read(list)?);
    let (notice, mut spacing_mismatch) = (failure_notice(list, &records), None);
    let mut measurement = arrange::measurement(list, folder, setup, records, &mut spacing_mismatch)?;
    measurement.notices.extend(notice);
    Ok(PlateSource { spacing_mismatch, ..measurement.into_plate(request)? })
}

fn failure_notice(list: &Location, Records { failures, .. }: &Records) -> Option<String> {
    let wells = list_places(failures.iter().filter_map(|failure| failure.well));
    let place = wells.map(|wells| format!(" in {wells}")).unwrap_or_default();
    let (first, count) = (&failures.first()?.text, failures.len());
    let errors = if count == 1 { "1 error".into() } else { format!("{count} errors") };
    Some(format!(
        "{list}: the microscope reports {errors}{place}, such as {first:?}. \
         What it didn't acquire is left empty"
    ))
}
