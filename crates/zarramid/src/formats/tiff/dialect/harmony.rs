//! The single TIFFs of an Operetta or Opera Phenix. Their pixel size is only in the index beside them.

use super::context::DialectInput;
use crate::base::Result;
use crate::formats::harmony::{INDEX_NAMES, find_image};
use crate::formats::members;
use crate::formats::tiff::series::TiffSeries;
use crate::formats::tiff::structure::tag;
use crate::zarr::AxisName::{X, Y};
use crate::zarr::Channel;

/// Sets the pixel size and the channel, and returns whether Harmony wrote the file.
pub(super) fn calibrate(context: &DialectInput, series: &mut TiffSeries) -> Result<bool> {
    if !context.first.start_of_text(tag::HARMONY, 512)?.contains("<TiffImageDescription") {
        return Ok(false);
    }
    if context.request.skips_sidecars {
        return Ok(true);
    }
    for name in INDEX_NAMES {
        let index = members::path_of(&context.file.path, name)?;
        let found = index.is_file()?.then(|| {
            find_image(&index, &context.file.path.name(), |record| {
                let sizes = [(X, "ImageResolutionX"), (Y, "ImageResolutionY")];
                (
                    sizes.map(|(axis, key)| (axis, record.micrometers(key))),
                    record.text("ChannelName").map(String::from),
                )
            })
        });
        if let Some((sizes, name)) = found.transpose()?.flatten() {
            for (axis, size) in sizes {
                series.acquisition.set_scale(axis, size.unwrap_or(0.0), "um");
            }
            series.set_channels(vec![Channel { name, ..Channel::default() }]);
            return Ok(true);
        }
    }
    series
        .acquisition
        .notices
        .push("its pixel size is unknown, since no Index.xml beside it lists it".into());
    Ok(true)
}
