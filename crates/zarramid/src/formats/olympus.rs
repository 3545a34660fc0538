//! The formats of Olympus and Evident: VSI from cellSens and slide scanners, and OIR, OIF and OIB from FluoView.

use std::collections::HashSet;

use openreadout_core::{FormatReader, ImageInfo};
use openreadout_oif::{OibReader, OifReader};
use openreadout_oir::OirReader;
use openreadout_vsi::VsiReader;
use serde_json::Value;

use super::dataset::Dataset;
use super::format::{Format, FormatInfo, OpenRequest};
use super::input::Input;
use super::openreadout::{ReadoutFile, find_key};
use super::tiff::TiffFormat;
use crate::base::{Error, Result};

/// The names of a slide's associated images, which are no series.
const ASSOCIATED_IMAGES: [&str; 3] = ["label", "overview", "macro image"];

fn is_read_by(reader: &dyn FormatReader, input: &Input) -> bool {
    !input.header().is_empty() && reader.sniff(input.header(), input.location().path()).is_some()
}

pub(crate) struct VsiFormat;

impl Format for VsiFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "VSI",
            extensions: &["vsi"],
            description: "Olympus cellSens images and slides, with the .ets files in the folder beside them",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(is_read_by(&VsiReader, input))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let (location, name) = (input.location(), input.location().name());
        if input.has_extension(&["ets"]) {
            let problem =
                "this holds only the pixels of a VSI image. Give the .vsi file, two folders further up";
            return Err(Error::format(location, problem));
        }
        let mut file = ReadoutFile::open(&VsiReader, location)?;
        if file.images.is_empty() {
            let folder = format!("_{}_", name.rsplit_once('.').map_or(&*name, |(stem, _)| stem));
            let reach = if location.can_list() {
                "is missing or has no usable .ets file"
            } else {
                "can't be listed on a web server"
            };
            let problem = format_args!("its pixels are in the folder {folder:?} beside it, which {reach}");
            let notice = request.tolerate(
                location,
                problem,
                "the pictures in the file itself are read, often only previews",
            )?;
            let notice = format!("{location}: {notice}");
            return TiffFormat.open(input, request).map(|dataset| dataset.with_notice(notice));
        }
        file.damage = missing_stack(&file.images, &file.own_metadata()?["records"]["2000"]);
        let is_associated = |image: &ImageInfo| {
            image
                .name
                .as_ref()
                .is_some_and(|name| ASSOCIATED_IMAGES.iter().any(|known| known.eq_ignore_ascii_case(name)))
        };
        if !file.images.iter().all(is_associated) {
            file.images.retain(|image| !is_associated(image));
        }
        file.into_dataset("vsi.json", request)
    }
}

/// Finds a stack that should have a folder of pixels, but is none of the `images`. The reader passes over it.
fn missing_stack(images: &[ImageInfo], records: &Value) -> Option<String> {
    const HAS_EXTERNAL_FILE: &str = "20005";
    let found = HashSet::<_>::from_iter(images.iter().filter_map(|it| it.extra.get("stack_id")?.as_u64()));
    records.as_object()?.iter().find_map(|(key, stack)| {
        let id = key.strip_prefix("2001[")?.strip_suffix(']')?.parse().ok()?;
        let is_external = find_key(stack, HAS_EXTERNAL_FILE).is_some_and(|it| *it == true || *it == 1.0);
        (is_external && !found.contains(&id)).then(|| format!("the folder stack{id} is missing"))
    })
}

pub(crate) struct OirFormat;

impl Format for OirFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "OIR",
            extensions: &["oir"],
            description: "Olympus FluoView 3000 and later, with the numbered files that continue a large one",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(is_read_by(&OirReader, input))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        ReadoutFile::open(&OirReader, input.location())?.into_dataset("oir.json", request)
    }
}

pub(crate) struct OifFormat;

impl Format for OifFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "OIF",
            extensions: &["oif", "oib"],
            description: "Olympus FluoView 1000 and 1200: a settings file with its folder, or both in one .oib",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(is_read_by(&OifReader, input) || is_read_by(&OibReader, input))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        let reader: &'static dyn FormatReader =
            if is_read_by(&OibReader, &input) { &OibReader } else { &OifReader };
        let mut file = ReadoutFile::open(reader, input.location())?;
        let settings = &file.own_metadata()?["main"];
        let largest = file.images.iter().max_by_key(|image| image.plane_count);
        file.damage = largest.and_then(|image| missing_planes(image, settings));
        file.into_dataset("oif.json", request)
    }
}

/// Compares an OIF's image with its settings. The reader counts the files, and closes any gap between them.
fn missing_planes(image: &ImageInfo, settings: &Value) -> Option<String> {
    // The first two axes lie within a file.
    let order = settings["Axis Parameter Common"]["AxisOrder"].as_str()?.get(2..)?;
    settings.as_object()?.values().find_map(|axis| {
        let (code, planned) = (axis["AxisCode"].as_str()?, axis["MaxSize"].as_u64()?);
        let found = match code {
            "C" => image.size_c,
            "Z" => image.size_z,
            "T" => image.size_t,
            _ => return None,
        };
        (order.contains(code) && u64::from(found) < planned)
            .then(|| format!("there are files for {found} of its {planned} planes along {code}"))
    })
}
