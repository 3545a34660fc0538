//! Recognises an MRC file, and opens it as one image.

use serde_json::json;

use super::axes::MrcAxes;
use super::header::{MrcHeader, has_stamp};
use crate::base::{Error, Result, volume};
use crate::formats::dataset::Dataset;
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::{Input, has_extension};
use crate::formats::raw::RawSource;
use crate::formats::source::Transposed;
use crate::zarr::{AxisName, Description};

const EXTENSIONS: &[&str] = &["mrc", "mrcs", "map", "ccp4", "rec", "st", "ali", "preali"];

pub(crate) struct MrcFormat;

impl Format for MrcFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "MRC",
            extensions: EXTENSIONS,
            description: "Images, stacks and volumes from electron microscopy, and CCP4 maps",
            stacks: true,
        }
    }

    /// Compressed files are recognised only so that `open` can say what to do with them.
    fn recognizes(&self, input: &Input) -> Result<bool> {
        let bytes = input.header();
        let is_named = !bytes.is_empty() && input.has_extension(EXTENSIONS);
        Ok(has_stamp(bytes) || is_named || is_compressed(input))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        if is_compressed(&input) {
            let problem = "compressed MRC files are not read. Decompress it first, with gunzip or bunzip2";
            return Err(Error::format(input.location(), problem));
        }
        request.check_single(&input)?;
        let bytes = input.header().to_vec();
        let file = input.into_file()?;
        let header = MrcHeader::parse(&file, &bytes)?;
        let MrcAxes { axes, shape, are_guessed } = MrcAxes::new(&file, &header)?;
        let file_len = file.len;
        let mut source = RawSource::new(file, header.offset, &shape, header.dtype, header.order)?;
        let unused = file_len - header.offset - (volume(&shape) * header.dtype.size()) as u64;

        let (mut kept, dropped): (Vec<_>, Vec<_>) =
            (0..axes.len()).partition(|&at| shape[at] > 1 || axes[at].name >= AxisName::Y);
        kept.sort_by_key(|&at| axes[at].name);
        let axis = |&at: &usize| axes[at].clone();
        source.info.dropped_axes = dropped.iter().map(axis).filter(|axis| axis.unit.is_some()).collect();
        source.info.axes_are_guessed = are_guessed;
        source.info.notices = notices(&source.info.origin, &header, unused);

        let mut description = Description { axes: kept.iter().map(axis).collect(), ..Description::default() };
        let mut attrs = json!({ "labels": header.labels });
        if header.is_skewed() {
            attrs["cell_angles"] = json!(header.angles);
        }
        description.attrs.insert("mrc".into(), attrs);
        Ok(Dataset::images([Transposed::new(source, kept.into_iter().map(Some), description)]))
    }
}

/// Checks for a name such as `emd_1234.map.gz`, on a file that isn't a plain MRC file after all.
fn is_compressed(input: &Input) -> bool {
    input.has_extension(&["gz", "bz2"])
        && !has_stamp(input.header())
        && input.location().name().rsplit_once('.').is_some_and(|(stem, _)| has_extension(stem, EXTENSIONS))
}

/// Returns what users should know about the file at `path`, which has `unused` bytes after its pixels.
fn notices(path: &str, header: &MrcHeader, unused: u64) -> Vec<String> {
    let mut notices = Vec::new();
    if header.is_sign_guessed {
        notices.push(format!(
            "{path} does not say whether its bytes are signed, so they are taken as int8. If that is wrong, \
             pass them to write_image as an array of uint8"
        ));
    }
    if header.is_skewed() {
        notices.push(format!(
            "{path} has a skewed grid, with the angles {:?}. It is read as if they were right angles; \
             resample it if its shape matters",
            header.angles
        ));
    }
    if unused > 0 {
        notices.push(format!("{path} has {unused} more bytes than its header describes, which are left out"));
    }
    notices
}
