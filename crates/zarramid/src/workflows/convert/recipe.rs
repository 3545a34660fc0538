//! From an original to the job that writes it.

use std::sync::Arc;

use super::original::Original;
use crate::base::{Dims, Error, Result, refuse};
use crate::formats::Fields;
use crate::ops::{
    ChannelCorrection, ClipCounts, Corrected, Illumination, PriorCorrection, record_corrections,
};
use crate::pyramid::{Children, Factors, Job, Options, Shards, describe_source};
use crate::storage::Location;
use crate::zarr::{Attributes, PerAxis, StoredImage, Version, table_names};

/// The name in the journal of a correction in place.
const CORRECTION: &str = "illumination";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Convert,
    /// The correction is checked, but left to a second pass.
    ConvertRaw,
    /// A corrected copy, which is stored as the original is.
    Copy,
    InPlace,
}

/// What is done with each original.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub purpose: Purpose,
    pub illumination: Option<Illumination>,
    pub options: Options,
}

/// What that comes to for one of them.
pub(crate) struct Step<'a> {
    /// `None` if there is nothing to change in place.
    pub job: Option<Job<'a>>,
    pub channels: Channels,
}

pub(super) struct Channels {
    pub labels: Vec<String>,
    /// Those of the illumination that it has, whether or not they are corrected already.
    pub named: Vec<Arc<ChannelCorrection>>,
    pub earlier: PriorCorrection,
}

impl Recipe {
    pub(super) fn step<'a>(
        &self,
        mut original: Original<'a>,
        destination: &Location,
        tally: &Arc<ClipCounts>,
    ) -> Result<Step<'a>> {
        let (source, stored, mut history) =
            (original.source.clone(), original.stored.clone(), original.history());
        let options = match (&stored, self.purpose) {
            (Some(stored), Purpose::Copy | Purpose::InPlace) => stored_like(stored, self.options.clone()),
            (None, Purpose::InPlace) => {
                let problem = "only OME-Zarr is corrected in place. Give dest (--dest) for a corrected copy";
                return Err(Error::invalid(problem).about(&source.info().origin));
            }
            _ => self.options.clone(),
        };
        let (description, shape) = (describe_source(source.info(), &options)?, &source.info().shape);
        let mut shadings =
            self.illumination.as_ref().map_or(Ok(Vec::new()), |all| all.for_channels(&description, shape))?;
        let named = shadings.iter().flatten().cloned().collect();
        let mut after = history.clone();
        let channels = Channels {
            labels: description.channel_labels(shape),
            named,
            earlier: record_corrections(&mut shadings, &mut after),
        };

        if shadings.iter().any(Option::is_some) {
            let table = stored.as_ref().map(|stored| Fields::stored(stored, &history)).transpose()?.flatten();
            let fields = original.fields.take().or(table);
            let corrected = Corrected::new(source.clone(), &description, shadings, fields, tally.clone())?;
            if self.purpose != Purpose::ConvertRaw {
                (original.source, history) = (Arc::new(corrected), after);
            }
        } else if self.purpose == Purpose::InPlace {
            return Ok(Step { job: None, channels });
        }
        let history = (self.illumination.is_some() || !original.record.is_empty()).then_some(history);
        let job = Self { options, ..self.clone() }.job(original, destination, history)?;
        Ok(Step {
            job: Some(if self.purpose == Purpose::InPlace { job.revising(CORRECTION) } else { job }),
            channels,
        })
    }

    /// The job that writes `original` as it is. `history` is for its record, if its source can't say that.
    pub(super) fn job<'a>(
        self,
        mut original: Original<'a>,
        destination: &Location,
        history: Option<Attributes>,
    ) -> Result<Job<'a>> {
        let (options, stored) = (self.options, original.stored.clone());
        if let Some(stored) = stored.as_ref().filter(|stored| needs_carrying(stored, destination, &options)) {
            if !stored.node.location.can_list() && !table_names(&stored.node.location)?.is_empty() {
                refuse!(
                    "{}: its tables can't be copied, since a web server has no lists. Give its s3:// address, or set \
                     children=\"drop\" (--children drop) to go without its labels and tables",
                    stored.node.location
                );
            }
            original.carry_children(stored)?;
        }
        let job = Job::image(original.source, destination, options).with_tables(original.tables, history);
        let job = if stored.is_some() { job.copying(original.surroundings) } else { job };
        Ok(original.labels.into_iter().fold(job, |job, (name, source)| job.with_labels(name, source)))
    }
}

/// Whether its labels and tables have to be written again. An overwrite of itself leaves them where they are.
fn needs_carrying(stored: &StoredImage, destination: &Location, options: &Options) -> bool {
    let stays = stored.node.location.is_same(destination)
        && options.version.is_none_or(|version| version == Version::of(&stored.node));
    !stays && options.children != Some(Children::Drop)
}

/// `options`, with the levels and the storage of `stored` where they are silent.
fn stored_like(stored: &StoredImage, mut options: Options) -> Options {
    let first = stored.first();
    let per_axis = |values: &[usize]| PerAxis::named(&stored.description.axis_names(), values);
    let version = *options.version.get_or_insert(Version::of(&stored.node));
    if options.levels.is_none() && options.factors.is_none() {
        options.factors =
            Some(Factors::Steps(stored.steps().iter().map(|step: &Dims| per_axis(step)).collect()));
    }
    options.method = options.method.or(stored.marker.as_ref().map(|marker| marker.method));
    if options.chunks.is_none() {
        options.chunks = Some(per_axis(&first.chunks));
        let shards = first.shards().filter(|_| version != Version::V0_4);
        options.shards = options.shards.or(shards.map(|shards| Shards::Shape(per_axis(shards))));
    }
    if let (None, Some((codec, shuffle))) = (options.codec, first.pipeline.compressor) {
        (options.codec, options.shuffle) =
            (Some(codec), options.shuffle.or(codec.is_blosc().then_some(shuffle)));
    }
    options
}
