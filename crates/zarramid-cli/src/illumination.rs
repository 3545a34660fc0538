//! The flags that say how illumination is corrected.

use std::path::{Path, PathBuf};

use clap::Args;
use zarramid::{Background, Illumination, Result, open_source};

use crate::flags::named_path;
use crate::places::Places;

#[derive(Args)]
pub struct IlluminationFlags {
    /// Correct the channel of that name with this flat field, a TIFF, PNG or .npy file; repeat for more
    #[arg(long, value_name = "CHANNEL=FILE", value_parser = named_path, help_heading = "Illumination")]
    flatfield: Vec<(String, PathBuf)>,
    /// What to subtract first: a number or a dark image, for all channels or for one [default: 0]
    #[arg(long, value_name = "[CHANNEL=]NUMBER|FILE", requires = "flatfield", allow_negative_numbers = true)]
    #[arg(help_heading = "Illumination")]
    background: Vec<String>,
}

impl IlluminationFlags {
    pub fn is_given(&self) -> bool {
        !self.flatfield.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let darks = self.background.iter().map(|text| Path::new(split(text).1));
        self.flatfield.iter().map(|(_, path)| path.as_path()).chain(darks)
    }

    pub fn read(&self, places: &Places) -> Result<Illumination> {
        let flat =
            |(channel, path): &(String, PathBuf)| Ok((channel.clone(), open_source(places.at(path)?, None)?));
        let flats = self.flatfield.iter().map(flat).collect::<Result<Vec<_>>>()?;
        let backgrounds =
            self.background.iter().map(|text| background(text, places)).collect::<Result<Vec<_>>>()?;
        Illumination::new(&flats, &backgrounds)
    }
}

/// A background's channel, if it names one, and the rest.
fn split(text: &str) -> (Option<String>, &str) {
    match text.split_once('=') {
        Some((channel, value)) if !Path::new(text).exists() && !channel.contains("://") => {
            (Some(channel.into()), value)
        }
        _ => (None, text),
    }
}

fn background(text: &str, places: &Places) -> Result<(Option<String>, Background<'static>)> {
    let (channel, value) = split(text);
    Ok(match value.parse() {
        Ok(level) => (channel, Background::Level(level)),
        Err(_) => (channel, Background::Image(open_source(places.at(value)?, None)?)),
    })
}
