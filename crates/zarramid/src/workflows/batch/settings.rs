//! Builds the job that writes one series, with or without illumination correction.

use std::sync::Arc;

use super::excerpt::Reshaping;
use crate::base::{Error, Result, refuse};
use crate::formats::{Blend, SharedSource};
use crate::formats::{Fields, Series, Source, zarr_destination};
use crate::ops::{
    ChannelCorrection, ClipCounts, Corrected, Illumination, PriorCorrection, record_corrections,
};
use crate::pyramid::{Children, Factors, Job, Options, Shards, describe_source, is_applied};
use crate::storage::{Address, Location, Snapshot};
use crate::zarr::BLEND;
use crate::zarr::{Attributes, PerAxis, StoredImage, Version, table_names};

/// The name under which the journal records a correction in place.
const CORRECTION: &str = "illumination";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConvertMode {
    Convert,
    /// Checks the correction, but leaves it to a second pass.
    ConvertRaw,
    /// Writes a corrected copy, with the source's levels and encoding.
    Copy,
    InPlace,
}

/// The settings that apply to every series of a conversion.
#[derive(Clone)]
pub(crate) struct ConvertSettings {
    pub mode: ConvertMode,
    pub illumination: Option<Illumination>,
    pub options: Options,
    /// What is taken of each series, after its illumination is corrected.
    pub reshaping: Reshaping,
    /// Set while a zip file is compared: the folder with its unpacked metadata, and the zip file itself.
    pub packed: Option<(Location, Location)>,
    /// The number of conversions that run at once in this process, and share its memory budget.
    pub concurrent: usize,
}

/// How the channels of one series relate to the illumination correction.
pub(crate) struct ChannelReport {
    pub labels: Vec<String>,
    /// The corrections that match one of the channels, including channels that are already corrected.
    pub matched: Vec<Arc<ChannelCorrection>>,
    pub prior: PriorCorrection,
}

impl ConvertSettings {
    pub fn new(mode: ConvertMode, illumination: Option<Illumination>, options: Options) -> Self {
        Self { mode, illumination, options, reshaping: Reshaping::default(), packed: None, concurrent: 1 }
    }

    /// Returns the job for one series and a report on its channels.
    /// There is no job if a correction in place has nothing to change.
    pub(super) fn corrected_job<'a>(
        &self,
        mut series: Series<'a>,
        destination: &Location,
        counts: &Arc<ClipCounts>,
    ) -> Result<(Option<Job<'a>>, ChannelReport)> {
        let (source, stored) = (series.source.clone(), series.stored.clone());
        let mut options = match (&stored, self.mode) {
            (Some(stored), ConvertMode::Copy | ConvertMode::InPlace) => {
                inherit_options(stored, self.options.clone())
            }
            (None, ConvertMode::InPlace) => {
                let problem =
                    "only OME-Zarr can be corrected in place. Set dest (--dest) to write a corrected copy";
                return Err(Error::invalid(problem).at(&source.info().origin));
            }
            _ => self.options.clone(),
        };
        let (history, channels) = self.correct(&mut series, &options, counts)?;
        if self.mode == ConvertMode::InPlace && Arc::ptr_eq(&source, &series.source) {
            return Ok((None, channels));
        }
        let has_history = self.illumination.is_some() || !series.record.is_empty();
        let mut series = Series { record: history, ..series };
        // The source of a finished job may be its result, which has lost the axes to select from.
        if !self.reshaping.is_empty() && !is_applied(destination, &options)? {
            series = self.reshaping.apply(series, &mut options)?;
        }
        let history = has_history.then(|| series.record.clone());
        let job = Self { options, ..self.clone() }.job(series, destination, history)?;
        Ok((
            Some(if self.mode == ConvertMode::InPlace { job.replacing_source(CORRECTION) } else { job }),
            channels,
        ))
    }

    /// Wraps the source of `series` in the illumination correction, if any channel needs it.
    /// Returns the history of the pixels that it then gives.
    pub fn correct(
        &self,
        series: &mut Series,
        options: &Options,
        counts: &Arc<ClipCounts>,
    ) -> Result<(Attributes, ChannelReport)> {
        let (source, history) = (series.source.clone(), series.history());
        let (description, shape) = (describe_source(source.info(), options)?, &source.info().shape);
        let mut corrections =
            self.illumination.as_ref().map_or(Ok(Vec::new()), |all| all.for_channels(&description, shape))?;
        let matched = corrections.iter().flatten().cloned().collect();
        let mut after = history.clone();
        let channels = ChannelReport {
            labels: description.channel_labels(shape),
            matched,
            prior: record_corrections(&mut corrections, &mut after),
        };
        if corrections.iter().all(Option::is_none) {
            return Ok((history, channels));
        }
        let correct = |source, fields| {
            Corrected::new(source, &description, corrections.clone(), fields, counts.clone())
                .map(|it| Arc::new(it) as SharedSource)
        };
        let corrected = match &series.fused {
            Some(fused) => Arc::new(fused.with_wrapped_tiles(|tile| correct(tile, None))?),
            None if history.get(BLEND).is_some_and(|blend| *blend != Blend::None.to_string()) => refuse!(
                source.info().origin,
                "its tiles are blended, and can no longer be corrected one by one. Give the flat field when you fuse them"
            ),
            None => {
                let table = series
                    .stored
                    .as_ref()
                    .map(|stored| Fields::stored(stored, &history))
                    .transpose()?
                    .flatten();
                correct(source.clone(), series.fields.take().or(table))?
            }
        };
        if self.mode == ConvertMode::ConvertRaw {
            return Ok((history, channels));
        }
        series.source = corrected;
        Ok((after, channels))
    }

    /// Returns the job that writes `series` unchanged. `history` overrides the source's processing history.
    pub(super) fn job<'a>(
        self,
        mut series: Series<'a>,
        destination: &Location,
        history: Option<Attributes>,
    ) -> Result<Job<'a>> {
        let (options, mut stored) = (self.options, series.stored.clone());
        // The job's lock covers a source that overlaps its destination, so that must be read under the lock.
        let is_apart = |source: &&Location| {
            !source.path().starts_with(destination.path()) && !destination.path().starts_with(source.path())
        };
        let remote = stored.as_ref().map(|it| &it.node.location).filter(|it| it.is_remote()).filter(is_apart);
        let snapshot = remote.map(Snapshot::with_documents).transpose()?;
        if let (Some(stored), Some(snapshot)) = (&mut stored, &snapshot) {
            *stored = stored.seen_through(snapshot).into();
        }
        let info = series.source.info();
        let excerpt = info
            .excerpt
            .clone()
            .filter(|_| !info.is_computed && options.write.children != Some(Children::Drop));
        let copied = stored.as_ref().filter(|stored| must_copy_children(stored, destination, &options));
        if let Some(stored) = copied.or(excerpt.as_ref().and_then(|excerpt| excerpt.image.as_ref())) {
            if !table_names(&stored.node.location)?.is_empty() && !stored.node.location.may_list() {
                refuse!(
                    stored.node.location,
                    "the tables can't be copied, since their files can't be listed. Use the image's s3:// address \
                     with the right to list, or set children=\"drop\" (--children drop) to skip labels and tables"
                );
            }
            match &excerpt {
                Some(excerpt) => {
                    let left_out = series.add_excerpt_children(stored, excerpt)?;
                    check_none_stay(&left_out, destination, &options)?
                }
                None => series.add_stored_children(stored)?,
            }
        }
        let mut job = Job::image(series.source, destination, options)
            .with_tables(series.tables, history)
            .with_own_metadata(series.metadata);
        job.packed = self.packed;
        let job = if stored.is_some() { job.copying_contents(series.sibling_nodes, snapshot) } else { job };
        Ok(series.labels.into_iter().fold(job, |job, (name, source)| job.with_labels(name, source)))
    }
}

/// Fails if an overwrite would keep labels or tables at `destination` that are `left_out` of the new image.
fn check_none_stay(left_out: &[String], destination: &Location, options: &Options) -> Result<()> {
    if !options.write.overwrite || is_applied(destination, options)? {
        return Ok(());
    }
    for path in left_out {
        if destination.descend(path)?.exists()? {
            refuse!(
                destination,
                "its {path} would stay, but doesn't apply to the new part of the image. Remove it first with \
                 `zarramid remove`, or write elsewhere"
            );
        }
    }
    Ok(())
}

/// Returns whether labels and tables must be rewritten. An image that overwrites itself keeps them in place.
fn must_copy_children(stored: &StoredImage, destination: &Location, options: &Options) -> bool {
    let stays = stored.node.location.is_same(destination)
        && options.metadata.version.is_none_or(|version| version == Version::of(&stored.node));
    !stays && options.write.children != Some(Children::Drop)
}

/// Fills the unset pyramid and encoding options with those of `stored`.
fn inherit_options(stored: &StoredImage, mut options: Options) -> Options {
    let first = stored.first();
    let names = stored.description.axis_names();
    let version = *options.metadata.version.get_or_insert(Version::of(&stored.node));
    if options.pyramid.levels.is_none() && options.pyramid.factors.is_none() {
        let steps = stored.steps().iter().map(|step| PerAxis::named(&names, step)).collect();
        options.pyramid.factors = Some(Factors::Steps(steps));
    }
    options.pyramid.method =
        options.pyramid.method.or(stored.downsampling.as_ref().map(|downsampling| downsampling.method));
    if options.encoding.chunks.is_none() {
        options.encoding.chunks = Some(PerAxis::named(&names, &first.chunks));
        let shards = first.shards().filter(|_| version != Version::V0_4);
        options.encoding.shards =
            options.encoding.shards.or(shards.map(|shards| Shards::Shape(PerAxis::named(&names, shards))));
    }
    if let (None, Some((codec, shuffle))) = (options.encoding.codec, first.pipeline.compressor) {
        (options.encoding.codec, options.encoding.shuffle) =
            (Some(codec), options.encoding.shuffle.or(codec.is_blosc().then_some(shuffle)));
    }
    options
}

impl<'a> Job<'a> {
    /// Like [`Job::image`], but also writes `labels`.
    ///
    /// If `source` is an OME-Zarr image, its own labels, tables and other nodes are copied too.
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
