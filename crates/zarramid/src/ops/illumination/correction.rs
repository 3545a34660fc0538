//! The flat field and background of each channel.

use std::sync::Arc;

use serde_json::{Value, json};

use super::calibration::CalibrationImage;
use crate::base::{Result, refuse};
use crate::formats::Source;
use crate::zarr::{Attributes, CORRECTED, Channel, Description};

/// What the camera gives in the dark.
pub enum Background<'a> {
    /// The same at every pixel.
    Level(f64),
    /// An image of a field's size.
    Image(Arc<dyn Source + 'a>),
}

/// The flat field and the background of each channel that is to be corrected. They are held in memory.
#[derive(Clone)]
pub struct Illumination(Vec<Arc<ChannelCorrection>>);

/// One channel's.
pub(crate) struct ChannelCorrection {
    channel: String,
    pub(super) flat: CalibrationImage,
    pub(super) dark: Dark,
}

#[derive(Clone)]
pub(super) enum Dark {
    Level(f64),
    Frame(Arc<CalibrationImage>),
}

/// Whether any of the channels that are to be corrected have been already.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PriorCorrection {
    #[default]
    No,
    Alike,
    Otherwise,
}

impl ChannelCorrection {
    /// Fills in the flat field and the background along a row, from the pixel `at` on.
    #[inline(always)]
    pub(super) fn values_at(&self, at: [usize; 2], flats: &mut [f64], darks: &mut [f64]) {
        self.flat.values_at(at, flats);
        match &self.dark {
            Dark::Level(level) => darks.fill(*level),
            Dark::Frame(frame) => frame.values_at(at, darks),
        }
    }
}

impl Illumination {
    /// Reads and checks a flat field for each named channel. A background without a name is for every
    /// channel that has none of its own; the default is 0.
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
                    "there is a background for {name:?}, but flat fields only for {names:?}. Give it one too"
                );
            }
            if darks.iter().any(|(earlier, _)| *earlier == name.as_ref()) {
                refuse!(
                    "there are two backgrounds for {}. Give one",
                    name.as_deref().unwrap_or("all channels")
                );
            }
            darks.push((
                name.as_ref(),
                match background {
                    Background::Level(level) if level.is_finite() => Dark::Level(level + 0.0),
                    Background::Level(level) => {
                        refuse!("the background can't be {level}. Give a finite number")
                    }
                    Background::Image(image) => Dark::Frame(CalibrationImage::dark(&**image)?.into()),
                },
            ));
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

    /// For each channel of an image, the shading that names it: by its label, or else by Fractal's id.
    pub(crate) fn for_channels(
        &self,
        description: &Description,
        shape: &[usize],
    ) -> Result<Vec<Option<Arc<ChannelCorrection>>>> {
        let labels = description.channel_labels(shape);
        let of = |(index, label): (usize, &String)| {
            let id = description.channels.get(index).and_then(Channel::wavelength_id);
            let by_id = self.0.iter().find(|own| !labels.contains(&own.channel) && id == Some(&own.channel));
            match (self.0.iter().find(|own| own.channel == *label), by_id) {
                (Some(_), Some(other)) => refuse!(
                    "there are flat fields for {label:?} and {:?}, which are one channel. Give one",
                    other.channel
                ),
                (by_label, by_id) => Ok(by_label.or(by_id).cloned()),
            }
        };
        labels.iter().enumerate().map(of).collect()
    }

    /// The first of its channels that is none of `found`.
    pub(crate) fn unmatched<'a>(
        &self,
        found: impl Iterator<Item = &'a Arc<ChannelCorrection>> + Clone,
    ) -> Option<&str> {
        let is_found = |own: &Arc<ChannelCorrection>| found.clone().any(|other| Arc::ptr_eq(own, other));
        self.0.iter().find(|own| !is_found(own)).map(|own| own.channel.as_str())
    }
}

/// Takes out of `corrections` the channels that `history` lists as corrected, and adds the others to it.
pub(crate) fn record_corrections(
    corrections: &mut [Option<Arc<ChannelCorrection>>],
    history: &mut Attributes,
) -> PriorCorrection {
    let mut entries = history.get(CORRECTED).and_then(Value::as_array).cloned().unwrap_or_default();
    let mut earlier = PriorCorrection::No;
    for (index, slot) in corrections.iter_mut().enumerate() {
        let Some(ChannelCorrection { flat, dark, .. }) = slot.as_deref() else { continue };
        let background = match dark {
            Dark::Level(level) => json!(level),
            Dark::Frame(frame) => json!(frame.digest),
        };
        let entry = json!({"channel": index, "flatfield": flat.digest, "background": background});
        match entries.iter().find(|done| done["channel"] == index) {
            Some(done) => {
                earlier = earlier.max(if *done == entry {
                    PriorCorrection::Alike
                } else {
                    PriorCorrection::Otherwise
                });
                *slot = None;
            }
            None => entries.push(entry),
        }
    }
    entries.sort_by_key(|entry| entry["channel"].as_u64());
    history.extend((!entries.is_empty()).then(|| (CORRECTED.into(), entries.into())));
    earlier
}
