//! Recognises an ND2, and opens a series for each stage position.

use std::sync::Arc;

use openreadout_nd2::{CHUNK_MAGIC_BYTES, LEGACY_SIGNATURE, Nd2Reader};

use super::file::Nd2File;
use super::frames::{AXES, FrameFormat, Nd2Frames};
use super::metadata::{Nd2Metadata, own_metadata};
use super::wells::are_wells;
use crate::base::{Result, volume};
use crate::formats::acquisition::Acquisition;
use crate::formats::choice::SeriesSummary;
use crate::formats::dataset::Dataset;
use crate::formats::dimensions::{Dimensions, MAX_PLANES};
use crate::formats::format::{Format, FormatInfo, OpenRequest};
use crate::formats::input::Input;
use crate::formats::openreadout::ReadoutFile;
use crate::formats::series::Series;
use crate::zarr::AxisName::{T, Z};

pub(crate) struct Nd2Format;

impl Format for Nd2Format {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "ND2",
            extensions: &["nd2"],
            description: "Nikon NIS-Elements files, with stage positions and RGB; uncompressed or lossless",
            stacks: false,
        }
    }

    fn recognizes(&self, input: &Input) -> Result<bool> {
        Ok(input.header().starts_with(&CHUNK_MAGIC_BYTES) || is_legacy(input))
    }

    fn open(&self, input: Input, request: OpenRequest) -> Result<Dataset> {
        if is_legacy(&input) {
            return ReadoutFile::open(&Nd2Reader, input.location())?.into_dataset("nd2.json", request);
        }
        let file = Arc::new(Nd2File::open(input.into_file()?)?);
        let metadata = Nd2Metadata::read(&file)?;
        let format = FrameFormat::new(&file, &metadata.attributes)?;
        let (channels, samples) = metadata.channels(format.dtype);
        let mut shared = Acquisition { channels, metadata: own_metadata(&file), ..Acquisition::default() };
        let recorded = file.frame_count();
        let loops = Arc::new(fit_loops(&file, &metadata, request, &mut shared)?);
        let frames = Nd2Frames {
            file: file.clone(),
            format,
            samples: samples.into(),
            loops: loops.clone(),
            series: 0,
            recorded,
        };

        let summary = |&series: &usize| {
            let [channels, height, width] = format.shape;
            let shape = [loops.len_of(T), channels, loops.len_of(Z), height, width];
            SeriesSummary::new(loops.series_name(None, series), shape, format.dtype)
        };
        let begun = (0..loops.series_count()).filter(|&series| loops.plane(series, []) < recorded);
        let open = |(series, number)| {
            let mut acquisition = Acquisition { name: loops.series_name(None, series), ..shared.clone() };
            metadata.calibrate(&loops, series, recorded, &mut acquisition);
            let source = Nd2Frames { series, ..frames.clone() }.into_source();
            Series {
                well: metadata.well(&loops, series),
                ..Series::new(acquisition.into_image(source, AXES, number))
            }
        };
        let mut all = Vec::from_iter(request.choose(&file.input, begun.collect(), summary)?.map(open));
        if !are_wells(&all) {
            all.iter_mut().for_each(|series| series.well = None);
        }
        Ok(Dataset::Images(all))
    }
}

/// Checks for the format of NIS-Elements 2, which is a JPEG 2000 file with more boxes.
fn is_legacy(input: &Input) -> bool {
    input.header().starts_with(&LEGACY_SIGNATURE) && input.has_extension(&["nd2"])
}

/// Returns the loops that count the file's frames. An acquisition that was stopped has fewer than were planned.
fn fit_loops(
    file: &Nd2File,
    metadata: &Nd2Metadata,
    request: OpenRequest,
    acquisition: &mut Acquisition,
) -> Result<Dimensions> {
    let (mut loops, recorded, listed) =
        (metadata.dimensions(), file.frame_count(), metadata.attributes.frame_count as usize);
    if recorded == 0 {
        return Err(file.input.damaged("it has no frames"));
    }
    if recorded < listed {
        let problem = format_args!("its metadata lists {listed} frames, but it has {recorded}");
        acquisition.notices.push(request.tolerate(
            &file.input,
            problem,
            "the frames that it has are read",
        )?);
    }
    if loops.0.is_empty() {
        loops.0.push((T.into(), recorded));
        acquisition.axes_are_guessed = recorded > 1;
    }
    let inner = volume(&Vec::from_iter(loops.0[1..].iter().map(|&(_, len)| len)));
    if loops.volume() < recorded {
        let problem = format_args!("its loops count {} frames, but it has {recorded}", loops.volume());
        acquisition.notices.push(request.tolerate(
            &file.input,
            problem,
            "its outer loop takes all of them",
        )?);
    }
    loops.0[0].1 = recorded.div_ceil(inner);
    if loops.volume() > MAX_PLANES {
        return Err(file
            .input
            .damaged(format_args!("its loops count {} frames, but it has {recorded}", loops.volume())));
    }
    acquisition.note_missing_planes(loops.volume() - recorded, loops.volume());
    Ok(loops)
}
