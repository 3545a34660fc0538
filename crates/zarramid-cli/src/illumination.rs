//! The flags for illumination correction.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap_lex::OsStrExt;
use zarramid::{Background, Error, Illumination, Result, open_source};

use crate::addresses::Addresses;
use crate::flags::split_name;

/// Stands for a flat field that is to be estimated.
const AUTO: &str = "auto";

fn flat_field() -> impl TypedValueParser<Value = (Option<String>, PathBuf)> {
    OsStringValueParser::new().try_map(|text| match split_name(&text) {
        Some((channel, path)) => Ok((Some(channel), path)),
        None if text == AUTO => Ok((None, text.into())),
        None => Err("write it as CHANNEL=FILE, or auto"),
    })
}

#[derive(Args)]
pub struct IlluminationFlags {
    /// Correct CHANNEL with the flat-field image in FILE (see `zarramid formats`). Can be repeated. `auto` estimates
    /// the flat field of each channel from the images themselves, and CHANNEL=auto that of one
    #[arg(long, value_name = "CHANNEL=FILE|auto", value_parser = flat_field(), help_heading = "Illumination")]
    flatfield: Vec<(Option<String>, PathBuf)>,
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
        let backgrounds =
            self.background.iter().map(|text| background(text, addresses)).collect::<Result<Vec<_>>>()?;
        let (estimated, files): (Vec<_>, Vec<_>) =
            self.flatfield.iter().partition(|(_, path)| path.as_os_str() == AUTO);
        let channels = estimated.iter().map(|(channel, _)| channel.clone()).collect::<Option<Vec<_>>>();
        if estimated.is_empty() {
            let flat = |(channel, path): &(Option<String>, PathBuf)| {
                Ok((channel.clone().unwrap_or_default(), open_source(addresses.resolve(path)?, None)?))
            };
            Illumination::new(&files.into_iter().map(flat).collect::<Result<Vec<_>>>()?, &backgrounds)
        } else if files.is_empty() && (channels.is_some() || estimated.len() == 1) {
            Illumination::estimated(channels, &backgrounds)
        } else {
            Err(Error::invalid(
                "--flatfield takes either files, or CHANNEL=auto, or auto alone. Correct in two runs",
            ))
        }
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
