//! The flat field and background of each channel.

use std::sync::Arc;

use serde_json::{Value, json};

use super::calibration::CalibrationImage;
use crate::base::{Result, refuse};
use crate::formats::Source;
use crate::zarr::{Attributes, CORRECTED, Channel, Description};

/// The signal that the camera records without light.
pub enum Background<'a> {
    /// One value for all pixels.
    Level(f64),
    /// A dark image with the size of one field of view.
    Image(Arc<dyn Source + 'a>),
}

/// The flat field and background of each channel to correct, held in memory.
#[derive(Clone)]
pub struct Illumination(Vec<Arc<ChannelCorrection>>);

pub(crate) struct ChannelCorrection {
    channel: String,
    pub(super) flat: CalibrationImage,
    pub(super) dark: Dark,
}

#[derive(Clone)]
pub(super) enum Dark {
    Level(f64),
    Image(Arc<CalibrationImage>),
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
        match &self.dark {
            Dark::Level(level) => darks.fill(*level),
            Dark::Image(image) => image.values_at(at, darks),
        }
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
        let mut darks = Vec::new();
        for (name, background) in backgrounds {
            if let Some(name) = name.as_ref().filter(|name| !names.contains(name)) {
                refuse!(
                    "there is a background for {name:?}, but flat fields only for {names:?}. \
                     Add a flat field for that channel"
                );
            }
            if darks.iter().any(|(earlier, _)| *earlier == name.as_ref()) {
                refuse!(
                    "there are two backgrounds for {}. Give one",
                    name.as_deref().unwrap_or("all channels")
                );
            }
            let dark = match background {
                Background::Level(level) if level.is_finite() => Dark::Level(level + 0.0),
                Background::Level(level) => {
                    refuse!("the background can't be {level}. Give a finite number")
                }
                Background::Image(image) => Dark::Image(CalibrationImage::dark(&**image)?.into()),
            };
            darks.push((name.as_ref(), dark));
        }
        let correction = |(number, (channel, flat)): (usize, &(String, Arc<dyn Source>))| {
            if names[..number].contains(&channel) {
                refuse!("there are two flat fields for the channel {channel:?}. Give one");
            }
            let dark_of = |name| darks.iter().find(|dark| dark.0 == name).map(|dark| dark.1.clone());
            let dark = dark_of(Some(channel)).or(dark_of(None)).unwrap_or(Dark::Level(0.0));
            Ok(Arc::new(ChannelCorrection {
                channel: channel.clone(),
                flat: CalibrationImage::flat(&**flat, channel)?,
                dark,
            }))
        };
        flats.iter().enumerate().map(correction).collect::<Result<_>>().map(Self)
    }

    /// Finds the correction for each channel of an image, by label or else by Fractal's `wavelength_id`.
    pub(crate) fn for_channels(
        &self,
        description: &Description,
        shape: &[usize],
    ) -> Result<Vec<Option<Arc<ChannelCorrection>>>> {
        let labels = description.channel_labels(shape);
        let find = |(index, label): (usize, &String)| {
            let id = description.channels.get(index).and_then(Channel::wavelength_id);
            let by_id = self.0.iter().find(|own| !labels.contains(&own.channel) && id == Some(&own.channel));
            match (self.0.iter().find(|own| own.channel == *label), by_id) {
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
        self.0.iter().find(|own| !is_found(own)).map(|own| own.channel.as_str())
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
        let Some(ChannelCorrection { flat, dark, .. }) = slot.as_deref() else { continue };
        let background = match dark {
            Dark::Level(level) => json!(level),
            Dark::Image(image) => json!(image.digest),
        };
        let entry = json!({"channel": index, "flatfield": flat.digest, "background": background});
        match entries.iter().find(|done| done["channel"] == index) {
            Some(done) => {
                let found = if *done == entry {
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
