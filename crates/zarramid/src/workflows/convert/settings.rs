//! Making the job that writes one series, with or without a correction.

use std::sync::Arc;

use crate::base::{Error, Result, refuse};
use crate::formats::{Fields, Series, Source, zarr_destination};
use crate::ops::{
    ChannelCorrection, ClipCounts, Corrected, Illumination, PriorCorrection, record_corrections,
};
use crate::pyramid::{Children, Factors, Job, Options, Shards, describe_source};
use crate::storage::{Address, Location};
use crate::zarr::{Attributes, PerAxis, StoredImage, Version, table_names};

/// The name in the journal of a correction in place.
const CORRECTION: &str = "illumination";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConvertMode {
    Convert,
    /// The correction is checked, but left to a second pass.
    ConvertRaw,
    /// A corrected copy, which is stored as the series is.
    Copy,
    InPlace,
}

/// What is done with each series.
#[derive(Clone)]
pub(crate) struct ConvertSettings {
    pub mode: ConvertMode,
    pub illumination: Option<Illumination>,
    pub options: Options,
    /// If the destination holds only the metadata of a zip file: the folder that stands for that file, and the file.
    pub packed: Option<(Location, Location)>,
}

/// The channels of one series, as far as they matter to the correction.
pub(crate) struct ChannelReport {
    pub labels: Vec<String>,
    /// Those of the illumination that it has, whether or not they are corrected already.
    pub named: Vec<Arc<ChannelCorrection>>,
    pub earlier: PriorCorrection,
}

impl ConvertSettings {
    pub fn new(mode: ConvertMode, illumination: Option<Illumination>, options: Options) -> Self {
        Self { mode, illumination, options, packed: None }
    }

    /// The job for one series, unless there is nothing to change in place, and what was found of its channels.
    pub(super) fn corrected_job<'a>(
        &self,
        mut series: Series<'a>,
        destination: &Location,
        counts: &Arc<ClipCounts>,
    ) -> Result<(Option<Job<'a>>, ChannelReport)> {
        let (source, stored, mut history) = (series.source.clone(), series.stored.clone(), series.history());
        let options = match (&stored, self.mode) {
            (Some(stored), ConvertMode::Copy | ConvertMode::InPlace) => {
                stored_like(stored, self.options.clone())
            }
            (None, ConvertMode::InPlace) => {
                let problem = "only OME-Zarr is corrected in place. Give dest (--dest) for a corrected copy";
                return Err(Error::invalid(problem).at(&source.info().origin));
            }
            _ => self.options.clone(),
        };
        let (description, shape) = (describe_source(source.info(), &options)?, &source.info().shape);
        let mut corrections =
            self.illumination.as_ref().map_or(Ok(Vec::new()), |all| all.for_channels(&description, shape))?;
        let named = corrections.iter().flatten().cloned().collect();
        let mut after = history.clone();
        let channels = ChannelReport {
            labels: description.channel_labels(shape),
            named,
            earlier: record_corrections(&mut corrections, &mut after),
        };

        if corrections.iter().any(Option::is_some) {
            let table = stored.as_ref().map(|stored| Fields::stored(stored, &history)).transpose()?.flatten();
            let fields = series.fields.take().or(table);
            let corrected =
                Corrected::new(source.clone(), &description, corrections, fields, counts.clone())?;
            if self.mode != ConvertMode::ConvertRaw {
                (series.source, history) = (Arc::new(corrected), after);
            }
        } else if self.mode == ConvertMode::InPlace {
            return Ok((None, channels));
        }
        let history = (self.illumination.is_some() || !series.record.is_empty()).then_some(history);
        let job = Self { options, ..self.clone() }.job(series, destination, history)?;
        Ok((Some(if self.mode == ConvertMode::InPlace { job.revising(CORRECTION) } else { job }), channels))
    }

    /// The job that writes `series` as it is. `history` is for its record, if its source can't say that.
    pub(super) fn job<'a>(
        self,
        mut series: Series<'a>,
        destination: &Location,
        history: Option<Attributes>,
    ) -> Result<Job<'a>> {
        let (options, stored) = (self.options, series.stored.clone());
        if let Some(stored) = stored.as_ref().filter(|stored| needs_carrying(stored, destination, &options)) {
            if !stored.node.location.can_list() && !table_names(&stored.node.location)?.is_empty() {
                refuse!(
                    stored.node.location,
                    "its tables can't be copied, since a web server has no lists. Give its s3:// address, or set \
                     children=\"drop\" (--children drop) to go without its labels and tables"
                );
            }
            series.carry_children(stored)?;
        }
        let mut job = Job::image(series.source, destination, options).with_tables(series.tables, history);
        job.packed = self.packed;
        let job = if stored.is_some() { job.copying(series.surroundings) } else { job };
        Ok(series.labels.into_iter().fold(job, |job, (name, source)| job.with_labels(name, source)))
    }
}

/// Whether its labels and tables have to be written again. An overwrite of itself leaves them where they are.
fn needs_carrying(stored: &StoredImage, destination: &Location, options: &Options) -> bool {
    let stays = stored.node.location.is_same(destination)
        && options.metadata.version.is_none_or(|version| version == Version::of(&stored.node));
    !stays && options.write.children != Some(Children::Drop)
}

/// `options`, with the levels and the storage of `stored` where they are silent.
fn stored_like(stored: &StoredImage, mut options: Options) -> Options {
    let first = stored.first();
    let per_axis = |values: &[usize]| PerAxis::named(&stored.description.axis_names(), values);
    let version = *options.metadata.version.get_or_insert(Version::of(&stored.node));
    if options.pyramid.levels.is_none() && options.pyramid.factors.is_none() {
        options.pyramid.factors = Some(Factors::Steps(
            stored
                .steps()
                .iter()
                .map(|step| PerAxis::named(&stored.description.axis_names(), step))
                .collect(),
        ));
    }
    options.pyramid.method =
        options.pyramid.method.or(stored.downsampling.as_ref().map(|downsampling| downsampling.method));
    if options.encoding.chunks.is_none() {
        options.encoding.chunks = Some(per_axis(&first.chunks));
        let shards = first.shards().filter(|_| version != Version::V0_4);
        options.encoding.shards =
            options.encoding.shards.or(shards.map(|shards| Shards::Shape(per_axis(shards))));
    }
    if let (None, Some((codec, shuffle))) = (options.encoding.codec, first.pipeline.compressor) {
        (options.encoding.codec, options.encoding.shuffle) =
            (Some(codec), options.encoding.shuffle.or(codec.is_blosc().then_some(shuffle)));
    }
    options
}

impl<'a> Job<'a> {
    /// As [`Job::image`] with these `labels`. An OME-Zarr image takes along all else that it holds, as its labels and tables.
    pub fn copy(
        source: Arc<dyn Source + 'a>,
        labels: Vec<(String, Arc<dyn Source + 'a>)>,
        destination: impl Into<Address>,
        options: Options,
    ) -> Result<Self> {
        let series = labels
            .into_iter()
            .fold(Series::whole(source), |all, (name, source)| all.with_labels(name, source));
        let settings = ConvertSettings::new(ConvertMode::Convert, None, options);
        settings.job(series, &zarr_destination(destination)?, None)
    }
}
