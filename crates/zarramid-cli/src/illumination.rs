//! The flags for illumination correction.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::Args;
use clap_lex::OsStrExt;
use zarramid::{Background, Illumination, Result, open_source};

use crate::addresses::Addresses;
use crate::flags::named_path;

#[derive(Args)]
pub struct IlluminationFlags {
    /// Correct CHANNEL with the flat-field image in FILE (see `zarramid formats`). Can be repeated
    #[arg(long, value_name = "CHANNEL=FILE", value_parser = named_path(), help_heading = "Illumination")]
    flatfield: Vec<(String, PathBuf)>,
    /// The background to subtract first: a number or a dark image, for all channels or for one [default: 0]
    #[arg(long, value_name = "[CHANNEL=]NUMBER|FILE", requires = "flatfield", allow_negative_numbers = true)]
    #[arg(help_heading = "Illumination")]
    background: Vec<OsString>,
}

impl IlluminationFlags {
    pub fn is_given(&self) -> bool {
        !self.flatfield.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let darks = self.background.iter().map(|text| Path::new(split(text).1));
        self.flatfield.iter().map(|(_, path)| path.as_path()).chain(darks)
    }

    pub fn read(&self, addresses: &Addresses) -> Result<Illumination> {
        let flat = |(channel, path): &(String, PathBuf)| {
            Ok((channel.clone(), open_source(addresses.resolve(path)?, None)?))
        };
        let flats = self.flatfield.iter().map(flat).collect::<Result<Vec<_>>>()?;
        let backgrounds =
            self.background.iter().map(|text| background(text, addresses)).collect::<Result<Vec<_>>>()?;
        Illumination::new(&flats, &backgrounds)
    }
}

/// Splits `[CHANNEL=]VALUE`. An existing path or a URL is not split, even if it contains `=`.
fn split(text: &OsStr) -> (Option<String>, &OsStr) {
    match text.split_once("=") {
        Some((channel, value)) if !Path::new(text).exists() && !channel.contains("://") => {
            (Some(channel.to_string_lossy().into()), value)
        }
        _ => (None, text),
    }
}

fn background(text: &OsStr, addresses: &Addresses) -> Result<(Option<String>, Background<'static>)> {
    let (channel, value) = split(text);
    Ok(match value.to_string_lossy().parse() {
        Ok(level) => (channel, Background::Level(level)),
        Err(_) => (channel, Background::Image(open_source(addresses.resolve(value)?, None)?)),
    })
}
