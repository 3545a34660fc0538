//! The plan of a write, and the sources that it reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::output::Output;
use super::parent::Parent;
use super::precondition::Precondition;
use crate::base::{BlockLengths, Result};
use crate::formats::{SharedSource, Source, Transposed};
use crate::pyramid::resume::SourceFiles;
use crate::storage::Location;
use crate::zarr::ome_xml::OmeFolder;
use crate::zarr::{
    Attributes, Axis, Description, FileNumbers, FileSet, Intent, Journal, LABELS, NodeWrite, Subtree, TABLES,
    Tables, Version, WrittenEntries, ZarrFormat,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WritePlan {
    /// The destination itself, then any label images within it. Outputs with a new level 0 come first.
    pub outputs: Vec<Output>,
    /// The destination's attributes when the plan was made.
    pub inherited: Attributes,
    pub tables: Option<Tables>,
    /// Other nodes and files to copy in, each with its target NGFF version.
    pub copies: Vec<(Subtree, Version)>,
    pub ome_folder: OmeFolder,
    pub preconditions: Vec<Precondition>,
    /// On resume: for each output with a new level 0, the stored files of that level that are kept.
    pub resumed: Vec<FileNumbers>,
    /// On resume, if some finished files must be written again: the files that still count as finished.
    pub still_finished: Option<Vec<FileSet>>,
    /// For each output with a new level 0, the files of its source.
    pub sources: Vec<Option<SourceFiles>>,
    /// Whether all files are written straight into a new node in a bucket, which its own metadata then commits.
    pub is_in_place: bool,
    pub journal: Journal,
    pub intent: Intent,
}

impl WritePlan {
    /// Returns the outputs that get a new level 0.
    pub fn new_outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().take_while(|output| output.pyramid.levels[0].is_written)
    }

    /// Writes the journal, and removes from the log any files that must be written again.
    pub fn begin(&self, node_write: &mut NodeWrite) -> Result<()> {
        node_write.begin(self.journal.clone(), &self.intent)?;
        self.still_finished.as_ref().map_or(Ok(()), |files| node_write.keep_only(files))
    }

    /// Decides whether a write to `node` needs no intent, and if so, lets the journal name all that it creates.
    pub fn choose_commit(&mut self, node: &Location) -> Result<()> {
        if node.capabilities().atomic_rename || self.journal.staged {
            return Ok(());
        }
        let paths = (self.tables.iter().map(|_| TABLES))
            .chain(self.copies.iter().map(|(copy, _)| copy.to.as_str()))
            .chain(self.ome_folder.files.iter().map(|(path, _)| path.as_str()));
        let entries = BTreeSet::from_iter(paths.filter_map(|path| path.split('/').next()));
        // Labels may be older than the write, and have a list that other writers share.
        if entries.contains(LABELS) || self.intent.listing.is_some() {
            return Ok(());
        }
        let is_defined_by_one_file = match &mut self.journal.written {
            WrittenEntries::Folders(folders) => {
                folders.extend(entries.into_iter().map(String::from));
                true
            }
            WrittenEntries::Chunks => self.outputs[0].pyramid.levels[0].layout.format == ZarrFormat::V3,
        };
        self.is_in_place = is_defined_by_one_file
            && self.intent == Intent { sync: self.intent.sync, ..Intent::default() }
            && !node.join(".zmetadata").is_file()?;
        Ok(())
    }

    pub fn pixel_bytes(&self) -> u64 {
        let firsts = self.outputs.iter().map(|output| &output.pyramid.levels[0].layout);
        firsts.map(|first| first.pixel_bytes()).sum()
    }
}

/// The source of an output's level 0.
pub(crate) struct OutputSource<'a> {
    /// The source, transposed to the stored axis order.
    pub source: SharedSource<'a>,
    /// For each stored axis, its index in the original source; `None` for an added axis of length 1.
    pub origins: Vec<Option<usize>>,
    /// The source's own axes.
    pub axes: Vec<Axis>,
}

impl<'a> OutputSource<'a> {
    /// Reorders the block lengths of the original source to the stored axes.
    pub fn blocks(&self, given: Option<&Option<BlockLengths>>) -> Option<BlockLengths> {
        let given = given?.as_ref()?;
        Some(self.origins.iter().map(|origin| origin.map_or(vec![1], |axis| given[axis].clone())).collect())
    }

    pub(super) fn direct(source: SharedSource<'a>) -> Self {
        Self { axes: Vec::new(), origins: (0..source.info().shape.len()).map(Some).collect(), source }
    }

    pub(super) fn arranged(source: &SharedSource<'a>, origins: Vec<Option<usize>>) -> Self {
        Self {
            source: Arc::new(Transposed::new(source.clone(), origins.clone(), Description::default())),
            origins,
            axes: source.info().description.axes.clone(),
        }
    }
}

/// A [`WritePlan`] with its sources.
pub(crate) struct Planned<'a> {
    pub plan: WritePlan,
    /// One for each output.
    pub feeds: Vec<OutputSource<'a>>,
    pub notices: Vec<String>,
    /// Set if a new image is written, for planning its labels.
    pub parent: Option<Parent>,
    /// Whether the plan rewrites this same job's result, which was found to be damaged.
    pub rewrites_damaged_result: bool,
}

impl<'a> Planned<'a> {
    pub(super) fn new(inherited: Attributes, journal: Journal, intent: Intent) -> Self {
        let plan = WritePlan {
            outputs: Vec::new(),
            inherited,
            tables: None,
            copies: Vec::new(),
            ome_folder: OmeFolder::default(),
            preconditions: Vec::new(),
            resumed: Vec::new(),
            still_finished: None,
            sources: Vec::new(),
            is_in_place: false,
            journal,
            intent,
        };
        Self { plan, feeds: Vec::new(), notices: Vec::new(), parent: None, rewrites_damaged_result: false }
    }

    pub(super) fn add(&mut self, output: Output, feed: OutputSource<'a>) -> Result<()> {
        self.notices.extend(feed.source.info().notices.iter().cloned());
        self.plan.preconditions.extend(Precondition::of_source(feed.source.info())?);
        self.plan.outputs.push(output);
        self.feeds.push(feed);
        Ok(())
    }
}
