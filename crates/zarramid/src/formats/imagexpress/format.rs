//! Recognises a plate, and picks it out if its folder has several.

use std::collections::BTreeSet;

use super::files::{PlateFolder, is_own_name};
use super::plate::read_plate;
use super::settings::HtdSettings;
use crate::base::{Error, Result, if_usable};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::tiff::MetaPlane;

pub(crate) struct ImageXpressFormat;

impl Format for ImageXpressFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "ImageXpress",
            extensions: &["htd"],
            description: "The folder of a plate from Molecular Devices' MetaXpress, or its .HTD file",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        let Input::Folder(folder, None) = input else {
            return Ok(input.has_extension(self.info().extensions));
        };
        let Some(found) = folder.can_list().then(|| PlateFolder::list(folder, true)).transpose()? else {
            return Ok(false);
        };
        let Some(first) = found.pictures.iter().find(|it| !it.is_preview) else { return Ok(false) };
        if !found.settings.is_empty()
            || first.has_guid
            || first.path.contains('/') && first.site + first.wavelength > 0
        {
            return Ok(true);
        }
        // A name such as `cells_Z01.tif` looks like a well's too.
        let plane = if_usable(MetaPlane::first_of(&found.location.join(&first.path)))?;
        Ok(plane.is_some_and(|plane| plane.number("ImageXpress Micro X").is_some()))
    }

    fn is_plate(&self, _: &Input) -> bool {
        true
    }

    fn is_plate_member(&self, name: &str) -> bool {
        is_own_name(name)
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let (given, is_file) = (input.location(), matches!(input, Input::File(..)));
        let mut found =
            PlateFolder::list(&given.parent().filter(|_| is_file).unwrap_or_else(|| given.clone()), false)?;
        let stem = |name: &str| name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned();
        let mut lists = Vec::from_iter(found.settings.iter().filter(|path| !path.contains('/')).cloned());
        let is_alone = lists.len() <= 1;
        lists.retain(|name| !is_file || *name == given.name());
        let plates = BTreeSet::from_iter(found.pictures.iter().map(|it| it.plate.clone()));
        let named = Vec::from_iter(lists.iter().map(|name| stem(name)).filter(|name| plates.contains(name)));
        let name = match (&named[..], &Vec::from_iter(plates)[..]) {
            ([name], _) => name.clone(),
            // The `.HTD` file may have been renamed.
            ([], [only]) if is_alone || !is_file => only.clone(),
            ([first, second, ..], _) | ([], [first, second, ..]) if !is_file => {
                let problem = format_args!(
                    "it has pictures of several plates, such as {first:?} and {second:?}. Give the .HTD file of \
                     one, or put each in a folder of its own"
                );
                return Err(Error::format(given, problem));
            }
            _ => {
                return Err(Error::format(
                    given,
                    "no pictures of its plate are beside it. Copy them from the microscope",
                ));
            }
        };
        found.pictures.retain(|it| it.plate == name);
        found.settings.retain(|path| is_alone || stem(path.rsplit('/').next().unwrap_or(path)) == name);
        let settings =
            found.settings.first().map(|it| HtdSettings::read(&found.location.join(it))).transpose()?;
        read_plate(found, &settings.unwrap_or_default(), name, request)
            .map(|plate| Dataset::Plate(plate.into()))
    }
}
