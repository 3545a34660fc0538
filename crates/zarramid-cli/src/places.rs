//! The paths and URLs of a command line, with its storage options.

use std::path::Path;

use zarramid::{Address, Error, Result, StorageOptions};

pub struct Places(StorageOptions);

impl Places {
    /// `flags` are lists of `KEY=VALUE`, and are refused if none of `paths` has a use for them.
    pub fn new(flags: &[String], paths: &[&Path]) -> Result<Self> {
        let pairs = flags.iter().flat_map(|flag| flag.split(',')).map(|pair| pair.split_once('='));
        // It may hold a secret, so neither we nor clap repeat it.
        let pairs = pairs.collect::<Option<Vec<_>>>().ok_or_else(|| {
            Error::invalid(
                "--storage-options takes KEY=VALUE, as in anonymous=true,region=eu-west-2. Correct it",
            )
        })?;
        let options = StorageOptions::new(pairs)?;
        Address::check_options(&options, paths).map(|()| Self(options))
    }

    pub fn at(&self, path: impl AsRef<Path>) -> Result<Address> {
        Address::new(path, &self.0)
    }
}
