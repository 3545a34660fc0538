//! What a source that is made from several others knows about itself, and whether those fit together.

use std::collections::HashSet;

use super::info::SourceInfo;
use crate::base::{Result, refuse};
use crate::zarr::{Axis, units};

/// Each step takes some stack to read.
const MAX_DEPTH: usize = 100;
/// Sources of one kind tend to repeat each other's notices.
const MAX_NOTICES: usize = 3;
/// Pixel sizes that differ by less than this fraction are the same, but for their rounding.
const SCALE_TOLERANCE: f64 = 1e-4;

impl SourceInfo {
    /// Makes this the information of a step that reads `inputs`: it has their files, notices and so on.
    pub(crate) fn reading(mut self, inputs: &[&Self]) -> Result<Self> {
        self.depth = 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0);
        if self.depth > MAX_DEPTH {
            refuse!(
                self.origin,
                "a chain can have at most {MAX_DEPTH} lazy steps. Do more in each step, or write a result in between"
            );
        }
        self.is_computed = inputs.iter().any(|input| input.is_computed);
        self.has_overlaps |= inputs.iter().any(|input| input.has_overlaps);
        let (mut seen, mut notices) = (HashSet::new(), Vec::new());
        // Unchanged files say nothing about an input that has none.
        let files = inputs.iter().flat_map(|input| &input.files).filter(|file| seen.insert(file.path()));
        let have_files = inputs.iter().all(|input| !input.files.is_empty());
        self.files = if have_files { files.cloned().collect() } else { Vec::new() };
        self.series = inputs.iter().fold(0, |hash, input| hash.wrapping_mul(31).wrapping_add(input.series));
        for notice in inputs.iter().flat_map(|input| &input.notices) {
            if (inputs.len() == 1 || notices.len() < MAX_NOTICES) && !notices.contains(notice) {
                notices.push(notice.clone());
            }
        }
        Ok(Self { notices, ..self })
    }

    /// Names the source in a message.
    pub(crate) fn label(&self) -> String {
        self.description
            .name
            .as_ref()
            .map_or(self.origin.clone(), |name| format!("{} ({name:?})", self.origin))
    }

    /// Returns the names of the channels of both sources, if two of them differ.
    pub(crate) fn channel_difference(&self, other: &Self) -> Option<Difference> {
        let [own, other] =
            [self, other].map(|it| it.description.channels.iter().map(|it| it.name.as_deref()));
        let differ =
            own.clone().zip(other.clone()).any(|it| matches!(it, (Some(own), Some(other)) if own != other));
        differ.then(|| {
            Difference::new("the channels", Vec::from_iter(own.flatten()), Vec::from_iter(other.flatten()))
        })
    }
}

/// A property in which a source differs from another.
pub(crate) struct Difference {
    what: String,
    own: String,
    other: String,
}

impl Difference {
    pub fn new<T: std::fmt::Debug>(what: &str, own: T, other: T) -> Self {
        Self { what: what.into(), own: format!("{own:?}"), other: format!("{other:?}") }
    }

    /// Returns the difference between two values, unless they are equal.
    pub fn between<T: std::fmt::Debug + PartialEq>(what: &str, own: T, other: T) -> Option<Self> {
        (own != other).then(|| Self::new(what, own, other))
    }

    pub fn in_pixel_size(own: &Axis, other: &Axis) -> Option<Self> {
        let is_same = own.unit == other.unit && (own.scale / other.scale - 1.0).abs() < SCALE_TOLERANCE;
        let [own_size, other_size] = [own, other].map(|axis| {
            format!("{} {}", units::rounded(axis.scale), axis.unit.as_deref().unwrap_or("without a unit"))
        });
        (!is_same).then(|| Self::new(&format!("in {} the pixel size", own.name), own_size, other_size))
    }

    /// Fails with this difference of `source` from `first`, and `remedy`.
    pub fn refuse(self, source: &SourceInfo, first: &SourceInfo, remedy: &str) -> Result<()> {
        let Self { what, own, other } = self;
        refuse!(source.label(), "it has {what} {own}, but {} has {other}. {remedy}", first.label())
    }
}
