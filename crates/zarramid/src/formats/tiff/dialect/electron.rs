//! The pixel sizes of electron microscopes from FEI and Thermo Fisher, Zeiss and JEOL.

use super::context::DialectInput;
use crate::base::Result;
use crate::formats::binary::decode_text;
use crate::formats::input_file::InputFile;
use crate::formats::source::MetadataFile;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::tag;
use crate::formats::{members, xml};
use crate::zarr::AxisName::{X, Y};

/// Zeiss gives its older `Pixel Size` for an image of this width, whatever the real one.
const ZEISS_REFERENCE_WIDTH: f64 = 1024.0;

/// Sets the pixel size, and returns whether the file is from one of these microscopes.
pub(super) fn calibrate(context: &DialectInput, series: &mut TiffSeries) -> Result<bool> {
    if [tag::FEI_SETTINGS, tag::FEI_OLD_SETTINGS, tag::FEI_XML].iter().any(|&tag| context.has_tag(tag)) {
        fei(context, series)?;
    } else if context.has_tag(tag::ZEISS_SEM) {
        zeiss(&context.first.text(tag::ZEISS_SEM)?, series);
    } else {
        return jeol(context, series);
    }
    Ok(true)
}

fn fei(context: &DialectInput, series: &mut TiffSeries) -> Result<()> {
    let settings =
        context.first.text(tag::FEI_SETTINGS)? + "\n" + &context.first.text(tag::FEI_OLD_SETTINGS)?;
    let text = context.first.text(tag::FEI_XML)?;
    let document = xml::parse(&text).ok();
    for (name, key, path) in
        [(X, "PixelWidth=", "BinaryResult/PixelSize/X"), (Y, "PixelHeight=", "BinaryResult/PixelSize/Y")]
    {
        let listed = settings.lines().find_map(|line| xml::parse_number(line.strip_prefix(key)?));
        // A diffraction pattern has its size in reciprocal metres.
        let in_xml = || {
            let size = xml::child(document.as_ref()?.root_element(), path)?;
            xml::parse_number(size.text().filter(|_| size.attribute("unit").is_none_or(|unit| unit == "m"))?)
        };
        series.acquisition.set_micrometers(name, listed.or_else(in_xml).unwrap_or(0.0), "m");
    }
    Ok(())
}

/// Reads settings such as `AP_IMAGE_PIXEL_SIZE`, each followed by a line like `Image Pixel Size = 4.5 nm`.
fn zeiss(settings: &str, series: &mut TiffSeries) {
    let setting =
        |key| quantity(settings.lines().skip_while(|line| line.trim() != key).nth(1)?.split_once('=')?.1);
    let of_reference = |(size, unit)| (size * ZEISS_REFERENCE_WIDTH / series.model.frame.width as f64, unit);
    if let Some((size, unit)) =
        setting("AP_IMAGE_PIXEL_SIZE").or_else(|| setting("AP_PIXEL_SIZE").map(of_reference))
    {
        series.set_pixel_size(size, unit);
    }
}

/// Reads the text file beside the picture, which gives the length of its scale bar in pixels and in a unit.
fn jeol(context: &DialectInput, series: &mut TiffSeries) -> Result<bool> {
    let name = context.file.path.name();
    let Some((stem, _)) =
        name.rsplit_once('.').filter(|_| context.main_pages().len() == 1 && !context.request.skips_sidecars)
    else {
        return Ok(false);
    };
    let Ok(path) = members::path_of(&context.file.path, &format!("{stem}.txt")) else { return Ok(false) };
    // Any TIFF may have some text beside it, or lie where asking for a missing file is denied.
    if !path.stamp().is_ok_and(|stamp| stamp.is_some_and(|stamp| stamp.len < 1 << 20)) || !path.is_file()? {
        return Ok(false);
    }
    let text = decode_text(&InputFile::read_sidecar(&path)?);
    let setting = |key: &str| {
        text.split(['\r', '\n'])
            .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix([' ', '\t'])?.trim()))
    };
    if setting("$CM_FORMAT").or(setting("$$SM_MICRON_BAR")).is_none() {
        return Ok(false);
    }
    let width = setting("$CM_FULL_SIZE").and_then(|size| size.split_whitespace().next()?.parse().ok());
    let bar = setting("$$SM_MICRON_BAR").and_then(xml::parse_number::<f64>);
    if let Some(((length, unit), pixels)) = setting("$$SM_MICRON_MARKER").and_then(quantity).zip(bar)
        && width.is_none_or(|width: usize| width == series.model.frame.width)
    {
        series.set_pixel_size(length / pixels, unit);
    }
    series.acquisition.metadata.push(MetadataFile::text("jeol.txt", text));
    Ok(true)
}

/// Parses a number and its unit, as in `4.5 nm` or `10um`.
fn quantity(text: &str) -> Option<(f64, &str)> {
    let (number, unit) = text.split_at(text.rfind(|it: char| it.is_ascii_digit())? + 1);
    Some((xml::parse_number(number)?, unit.trim()))
}
