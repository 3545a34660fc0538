//! What the camera records without light, for each channel.

use std::sync::Arc;

use serde_json::{Value, json};

use super::calibration::CalibrationImage;
use crate::base::{Result, refuse};
use crate::formats::Source;

/// The signal that the camera records without light.
pub enum Background<'a> {
    /// One value for all pixels.
    Level(f64),
    /// A dark image with the size of one field of view.
    Image(Arc<dyn Source + 'a>),
}

#[derive(Clone)]
pub(super) enum Dark {
    Level(f64),
    Image(Arc<CalibrationImage>),
}

/// The background of named channels, and without a name that of all others.
#[derive(Clone)]
pub(super) struct Darks(Vec<(Option<String>, Dark)>);

impl Darks {
    pub fn read(backgrounds: &[(Option<String>, Background)]) -> Result<Self> {
        let mut darks = Vec::<(Option<String>, _)>::new();
        for (name, background) in backgrounds {
            if darks.iter().any(|(earlier, _)| earlier == name) {
                refuse!(
                    "there are two backgrounds for {}. Give one",
                    name.as_deref().unwrap_or("all channels")
                );
            }
            let dark = match background {
                Background::Level(level) if level.is_finite() => Dark::Level(level + 0.0),
                Background::Level(level) => refuse!("the background can't be {level}. Give a finite number"),
                Background::Image(image) => Dark::Image(CalibrationImage::dark(&**image)?.into()),
            };
            darks.push((name.clone(), dark));
        }
        Ok(Self(darks))
    }

    /// Fails if a background is for another channel than these, which have flat fields.
    pub fn check_names(&self, names: &[&String]) -> Result<()> {
        if let Some(name) =
            self.0.iter().filter_map(|(name, _)| name.as_ref()).find(|name| !names.contains(name))
        {
            refuse!(
                "there is a background for {name:?}, but flat fields only for {names:?}. \
                 Add a flat field for that channel"
            );
        }
        Ok(())
    }

    pub fn of(&self, channel: &str) -> Dark {
        let named = |name| self.0.iter().find(|dark| dark.0.as_deref() == name).map(|dark| dark.1.clone());
        named(Some(channel)).or(named(None)).unwrap_or(Dark::Level(0.0))
    }
}

impl Dark {
    /// Returns what the record of a correction says of it.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Level(level) => json!(level),
            Self::Image(image) => json!(image.digest),
        }
    }
    /// Fills `values` along a row, starting at the pixel `at`.
    #[inline(always)]
    pub(super) fn values_at(&self, at: [usize; 2], values: &mut [f64]) {
        match self {
            Self::Level(level) => values.fill(*level),
            Self::Image(image) => image.values_at(at, values),
        }
    }
}
