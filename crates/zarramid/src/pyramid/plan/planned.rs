//! The plan of a write, and the sources that it reads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::output::Output;
use super::parent::Parent;
use super::precondition::Precondition;
use crate::base::{BlockLengths, Region, Result};
use crate::formats::{SharedSource, Source, Transposed};
use crate::pyramid::resume::SourceFiles;
use crate::zarr::{
    Attributes, Description, FileNumbers, FileSet, Intent, Journal, NodeWrite, Subtree, Tables, Version,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WritePlan {
    /// The destination itself, then any label images within it. Those with a new level 0 come first.
    pub outputs: Vec<Output>,
    /// The destination's attributes when the plan was made.
    pub inherited: Attributes,
    pub tables: Option<Tables>,
    /// Other nodes and files that are copied in, each with the version that it is to have.
    pub copies: Vec<(Subtree, Version)>,
    pub preconditions: Vec<Precondition>,
    /// If a write is continued: for each output with a new level 0, the stored files of that level that stay.
    pub resumed: Vec<FileNumbers>,
    /// If some files that earlier runs have finished are to be written again: those that aren't.
    pub still_finished: Option<Vec<FileSet>>,
    /// For each output with a new level 0, the files of its source.
    pub sources: Vec<Option<SourceFiles>>,
    pub journal: Journal,
    pub intent: Intent,
}

impl WritePlan {
    /// The outputs that get a new level 0.
    pub fn fed(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().take_while(|output| output.pyramid.levels[0].is_written)
    }

    /// Records the write, as the one that `transaction` makes.
    pub fn begin(&self, transaction: &mut NodeWrite) -> Result<()> {
        transaction.begin(self.journal.clone())?;
        self.still_finished.as_ref().map_or(Ok(()), |files| transaction.keep_only(files))
    }

    /// The bytes of the pixels that are read.
    pub fn pixel_bytes(&self) -> u64 {
        let firsts = self.outputs.iter().map(|output| &output.pyramid.levels[0].layout);
        firsts.map(|first| first.bytes_of(&Region::whole(&first.shape)) as u64).sum()
    }
}

/// An output's level 0.
pub(crate) struct Feed<'a> {
    /// With the axes in the stored order.
    pub source: SharedSource<'a>,
    /// For each stored axis, that of the source as it was given; `None` for a new one of length 1.
    pub origins: Vec<Option<usize>>,
}

impl<'a> Feed<'a> {
    /// The lengths of the blocks of the source as it was `given`, on the stored axes.
    pub fn blocks(&self, given: Option<&Option<BlockLengths>>) -> Option<BlockLengths> {
        let given = given?.as_ref()?;
        Some(self.origins.iter().map(|origin| origin.map_or(vec![1], |axis| given[axis].clone())).collect())
    }

    pub(super) fn direct(source: SharedSource<'a>) -> Self {
        Self { origins: (0..source.info().shape.len()).map(Some).collect(), source }
    }

    pub(super) fn arranged(source: &SharedSource<'a>, origins: Vec<Option<usize>>) -> Self {
        Self {
            source: Arc::new(Transposed::new(source.clone(), origins.clone(), Description::default())),
            origins,
        }
    }
}

/// A plan with what it takes to run it.
pub(crate) struct Planned<'a> {
    pub plan: WritePlan,
    /// One for each output.
    pub feeds: Vec<Feed<'a>>,
    pub notices: Vec<String>,
    /// If a new image is written: what labels need to know of it.
    pub parent: Option<Parent>,
    /// Whether it replaces a result that is known to be its own job's, and has been damaged.
    pub is_confirmed: bool,
}

impl<'a> Planned<'a> {
    pub(super) fn new(inherited: Attributes, journal: Journal, intent: Intent) -> Self {
        let plan = WritePlan {
            outputs: Vec::new(),
            inherited,
            tables: None,
            copies: Vec::new(),
            preconditions: Vec::new(),
            resumed: Vec::new(),
            still_finished: None,
            sources: Vec::new(),
            journal,
            intent,
        };
        Self { plan, feeds: Vec::new(), notices: Vec::new(), parent: None, is_confirmed: false }
    }

    pub(super) fn add(&mut self, output: Output, feed: Feed<'a>) -> Result<()> {
        self.notices.extend(feed.source.info().notices.iter().cloned());
        self.plan.preconditions.extend(Precondition::of_source(feed.source.info())?);
        self.plan.outputs.push(output);
        self.feeds.push(feed);
        Ok(())
    }
}
