//! Recognises and opens a TIFF, or an OME-XML companion file that describes a set of them.

use encoding_rs::UTF_8;

use super::image::Tiff;
use super::structure::has_signature;
use crate::base::{Error, Result};
use crate::formats::binary::decode_text;
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::input_file::InputFile;

pub(crate) struct TiffFormat;

impl Format for TiffFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "TIFF",
            extensions: &[
                "tif", "tiff", "btf", "tf2", "tf8", "lsm", "stk", "svs", "ndpi", "qptiff", "scn", "bif",
            ],
            description: "TIFF and BigTIFF, with the metadata of OME-TIFF, ImageJ, microscopes and slide scanners",
            stacks: true,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        let is_xml = || UTF_8.decode(input.header()).0.trim_start().starts_with('<');
        Ok(has_signature(input.header()) || is_xml())
    }

    fn holds_images(&self, input: &Input) -> Result<bool> {
        let names_files = |xml: Vec<u8>| decode_text(&xml).contains("FileName=");
        Ok(has_signature(input.header())
            || decode_text(input.header()).contains("OME")
                && names_files(InputFile::read_sidecar(input.location())?))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        if has_signature(input.header()) {
            return Tiff::open(input.into_file()?, request)
                .map(|all| Dataset::images(all.into_iter().map(Tiff::into_source)));
        }
        let problem = "this XML file is not OME-XML. Give the image file instead";
        Tiff::open_companion(input.location(), request)?
            .map(Dataset::images)
            .ok_or_else(|| Error::format(input.location(), problem))
    }
}
