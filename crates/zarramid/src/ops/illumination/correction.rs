//! The flat field and background of each channel.

use std::sync::Arc;

use serde_json::{Value, json};

use super::background::{Background, Dark, Darks};
use super::calibration::CalibrationImage;
use super::estimate::{ESTIMATE, PendingEstimate};
use crate::base::{DType, Result, View, refuse};
use crate::formats::{InMemory, Source};
use crate::kernels::FlatFieldModel;
use crate::zarr::{Attributes, CORRECTED, Channel, Description};

/// The flat field and background of each channel to correct, held in memory.
#[derive(Clone)]
pub struct Illumination {
    pub(super) corrections: Vec<Arc<ChannelCorrection>>,
    /// Set in their place until the flat fields are estimated.
    pub(crate) pending: Option<PendingEstimate>,
}

pub(crate) struct ChannelCorrection {
    pub(super) channel: String,
    /// What `flat` is made from, if it is estimated.
    pub(super) model: Option<FlatFieldModel>,
    pub(super) flat: CalibrationImage,
    pub(super) dark: Dark,
}

/// Whether any channel to correct was corrected before, and if so with which calibration.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PriorCorrection {
    #[default]
    No,
    SameCalibration,
    OtherCalibration,
}

impl ChannelCorrection {
    /// Fills `flats` and `darks` along a row, starting at the pixel `at`.
    #[inline(always)]
    pub(super) fn values_at(&self, at: [usize; 2], flats: &mut [f64], darks: &mut [f64]) {
        self.flat.values_at(at, flats);
        self.dark.values_at(at, darks);
    }
}

impl Illumination {
    /// Reads and checks a flat field for each named channel. A background without a name applies to every
    /// channel that has none of its own. The default background is 0.
    pub fn new(
        flats: &[(String, Arc<dyn Source + '_>)],
        backgrounds: &[(Option<String>, Background)],
    ) -> Result<Self> {
        let names = Vec::from_iter(flats.iter().map(|(name, _)| name));
        if names.is_empty() {
            refuse!("there is no flat field. Give one for each channel to correct, by the channel's name");
        }
        let darks = Darks::read(backgrounds)?;
        darks.check_names(&names)?;
        let correction = |(number, (channel, flat)): (usize, &(String, Arc<dyn Source>))| {
            if names[..number].contains(&channel) {
                refuse!("there are two flat fields for the channel {channel:?}. Give one");
            }
            let (flat, dark) = (CalibrationImage::flat(&**flat, channel)?, darks.of(channel));
            Ok(Arc::new(ChannelCorrection { channel: channel.clone(), model: None, flat, dark }))
        };
        Ok(Self {
            corrections: flats.iter().enumerate().map(correction).collect::<Result<_>>()?,
            pending: None,
        })
    }

    /// Like [`new`](Self::new), but the flat fields of `channels`, or of all, are estimated from the images to correct.
    pub fn estimated(
        channels: Option<Vec<String>>,
        backgrounds: &[(Option<String>, Background)],
    ) -> Result<Self> {
        Ok(Self {
            corrections: Vec::new(),
            pending: Some(PendingEstimate::new(channels, Darks::read(backgrounds)?)?),
        })
    }

    /// Returns the correction with the flat field that was estimated for each named channel.
    pub(crate) fn from_models(
        request: &PendingEstimate,
        models: Vec<(String, FlatFieldModel)>,
    ) -> Result<Self> {
        request.darks.check_names(&Vec::from_iter(models.iter().map(|(name, _)| name)))?;
        let correction = |(channel, model): (String, FlatFieldModel)| {
            let pixels = model.pixels();
            let source =
                InMemory::new(View::new(bytemuck::cast_slice(&pixels), DType::Float32, &model.shape)?);
            let (flat, dark) = (CalibrationImage::flat(&source, &channel)?, request.darks.of(&channel));
            Ok(Arc::new(ChannelCorrection { channel, model: Some(model), flat, dark }))
        };
        Ok(Self { corrections: models.into_iter().map(correction).collect::<Result<_>>()?, pending: None })
    }

    /// Returns each channel's name with its flat field, little-endian and in C order.
    pub fn flat_fields(&self) -> impl Iterator<Item = (&str, View<'_>)> {
        self.corrections.iter().map(|own| (own.channel.as_str(), own.flat.view()))
    }

    /// Finds the correction for each channel of an image, by label or else by Fractal's `wavelength_id`.
    pub(crate) fn for_channels(
        &self,
        description: &Description,
        shape: &[usize],
    ) -> Result<Vec<Option<Arc<ChannelCorrection>>>> {
        if self.pending.is_some() {
            refuse!("the flat fields can't be estimated from one part of a job. Estimate them first");
        }
        let labels = description.channel_labels(shape);
        let find = |(index, label): (usize, &String)| {
            let id = description.channels.get(index).and_then(Channel::wavelength_id);
            let by_id = self
                .corrections
                .iter()
                .find(|own| !labels.contains(&own.channel) && id == Some(&own.channel));
            match (self.corrections.iter().find(|own| own.channel == *label), by_id) {
                (Some(_), Some(other)) => refuse!(
                    "there are flat fields for {label:?} and {:?}, which are one channel. Give only one",
                    other.channel
                ),
                (by_label, by_id) => Ok(by_label.or(by_id).cloned()),
            }
        };
        labels.iter().enumerate().map(find).collect()
    }

    /// Returns the name of the first channel whose correction is not in `found`.
    pub(crate) fn unmatched<'a>(
        &self,
        found: impl Iterator<Item = &'a Arc<ChannelCorrection>> + Clone,
    ) -> Option<&str> {
        let is_found = |own: &Arc<ChannelCorrection>| found.clone().any(|other| Arc::ptr_eq(own, other));
        self.corrections.iter().find(|own| !is_found(own)).map(|own| own.channel.as_str())
    }
}

/// Clears the `corrections` that `history` lists as already applied, and records the others in `history`.
pub(crate) fn record_corrections(
    corrections: &mut [Option<Arc<ChannelCorrection>>],
    history: &mut Attributes,
) -> PriorCorrection {
    let mut entries = history.get(CORRECTED).and_then(Value::as_array).cloned().unwrap_or_default();
    let mut prior = PriorCorrection::No;
    for (index, slot) in corrections.iter_mut().enumerate() {
        let Some(ChannelCorrection { flat, dark, model, .. }) = slot.as_deref() else { continue };
        let mut entry = json!({"channel": index, "flatfield": flat.digest, "background": dark.to_json()});
        // Corrected pixels no longer show the flat field, so an interrupted correction goes on with this.
        model.iter().for_each(|model| entry[ESTIMATE] = json!(model));
        match entries.iter().find(|done| done["channel"] == index) {
            Some(done) => {
                let found = if ["flatfield", "background"].iter().all(|key| done[key] == entry[key]) {
                    PriorCorrection::SameCalibration
                } else {
                    PriorCorrection::OtherCalibration
                };
                prior = prior.max(found);
                *slot = None;
            }
            None => entries.push(entry),
        }
    }
    entries.sort_by_key(|entry| entry["channel"].as_u64());
    history.extend((!entries.is_empty()).then(|| (CORRECTED.into(), entries.into())));
    prior
}
