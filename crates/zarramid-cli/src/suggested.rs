//! The flag values that shell completion offers. The engine's parsers decide which values are valid.

use std::{ffi::OsStr, marker::PhantomData, str::FromStr};

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};
use zarramid::{Blend, Children, Codec, FieldLayout, Method, Shuffle, Version};

pub const METHODS: Suggested<Method> =
    Suggested::new(&["mean", "mode_nonzero", "mode", "max", "min", "nearest"]);
pub const CODECS: Suggested<Codec> = Suggested::new(&["blosc-zstd", "blosc-lz4", "zstd", "gzip", "none"]);
pub const SHUFFLES: Suggested<Shuffle> = Suggested::new(&["byte", "bit", "none"]);
pub const VERSIONS: Suggested<Version> = Suggested::new(&["0.4", "0.5", "0.6"]);
pub const BLENDS: Suggested<Blend> = Suggested::new(&["none", "linear"]);
pub const FIELDS: Suggested<FieldLayout> = Suggested::new(&["placed", "separate"]);
pub const CHILDREN: Suggested<Children> = Suggested::new(&["keep", "drop"]);

#[derive(Clone)]
pub struct Suggested<T>(&'static [&'static str], PhantomData<T>);

impl<T> Suggested<T> {
    const fn new(words: &'static [&'static str]) -> Self {
        Self(words, PhantomData)
    }
}

impl<T: FromStr<Err = zarramid::Error> + Clone + Send + Sync + 'static> TypedValueParser for Suggested<T> {
    type Value = T;

    fn parse_ref(&self, command: &Command, flag: Option<&Arg>, value: &OsStr) -> Result<T, clap::Error> {
        T::from_str.parse_ref(command, flag, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().map(PossibleValue::new)))
    }
}
