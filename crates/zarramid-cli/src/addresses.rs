//! Combines the paths and URLs of a command line with its storage options.

use std::path::Path;

use zarramid::{Address, Error, Result, StorageOptions};

pub struct Addresses(StorageOptions);

impl Addresses {
    /// Parses `flags`, which are lists of `KEY=VALUE`. Fails if the options apply to none of `paths`.
    pub fn new(flags: &[String], paths: &[&Path]) -> Result<Self> {
        let pairs = flags.iter().flat_map(|flag| flag.split(',')).map(|pair| pair.split_once('='));
        // The text may hold a secret, so it is parsed here instead of by clap, and never shown in errors.
        let pairs = pairs.collect::<Option<Vec<_>>>().ok_or_else(|| {
            Error::invalid(
                "--storage-options takes KEY=VALUE, as in anonymous=true,region=eu-west-2. Correct it",
            )
        })?;
        let options = StorageOptions::new(pairs)?;
        Address::check_options(&options, paths).map(|()| Self(options))
    }

    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<Address> {
        Address::new(path, &self.0)
    }
}
