//! The plan: every level's shape, chunks, codec and coordinates, and what the commit is to do.
//!
//! Planning looks at the destination's metadata but changes nothing, so a refusal leaves no trace.
//! The plan itself is a plain value: with the same pixels it gives the same bytes, however it is run.

mod array;
mod blank;
mod canvas;
mod description;
mod destination;
mod image;
mod labels;
mod output;
mod premise;
mod rebuild;
mod steps;
mod storage;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::commit::{Intent, Journal};
use crate::error::Result;
use crate::grid::Region;
use crate::ngff::Description;
use crate::source::{Arranged, Source};
use crate::table::Tables;
use crate::zarr::Attributes;
pub(super) use array::plan_array;
pub(super) use blank::{Empty, plan_empty};
pub(super) use canvas::{Extent, check_area, chunks_under, hull, plan_canvas};
pub(crate) use description::described;
pub(super) use destination::{documents_of, generation};
pub(super) use image::{Dependents, plan_image};
pub(super) use labels::{Binding, Parent, plan_labels};
pub(super) use output::{Display, Level, Output, Pyramid};
use premise::Premise;
pub(super) use rebuild::{owner, plan_rebuild};

pub(crate) type Input<'a> = Arc<dyn Source + 'a>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The destination itself, then any label images within it. Those with a new level 0 come first.
    pub outputs: Vec<Output>,
    /// The destination's attributes when the plan was made.
    pub inherited: Attributes,
    pub tables: Option<Tables>,
    pub premises: Vec<Premise>,
    pub journal: Journal,
    pub intent: Intent,
}

impl Plan {
    /// The outputs that get a new level 0.
    pub fn fed(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().take_while(|output| output.pyramid.levels[0].is_written)
    }

    /// The bytes of the pixels that are read.
    pub fn pixel_bytes(&self) -> u64 {
        let firsts = self.outputs.iter().map(|output| &output.pyramid.levels[0].layout);
        firsts.map(|first| first.bytes_of(&Region::whole(&first.shape)) as u64).sum()
    }
}

/// An output's level 0.
pub(super) struct Feed<'a> {
    /// With the axes in the stored order.
    pub source: Input<'a>,
    /// For each stored axis, that of the source as it was given; `None` for a new one of length 1.
    pub origins: Vec<Option<usize>>,
}

impl<'a> Feed<'a> {
    fn direct(source: Input<'a>) -> Self {
        Self { origins: (0..source.info().shape.len()).map(Some).collect(), source }
    }

    fn arranged(source: &Input<'a>, origins: Vec<Option<usize>>) -> Self {
        Self {
            source: Arc::new(Arranged::new(source.clone(), origins.clone(), Description::default())),
            origins,
        }
    }
}

/// A plan with what it takes to run it.
pub(super) struct Planned<'a> {
    pub plan: Plan,
    /// One for each output.
    pub feeds: Vec<Feed<'a>>,
    pub notices: Vec<String>,
    /// If a new image is written: what labels need to know of it.
    pub parent: Option<Parent>,
}

impl<'a> Planned<'a> {
    fn new(inherited: Attributes, journal: Journal, intent: Intent) -> Self {
        let plan =
            Plan { outputs: Vec::new(), inherited, tables: None, premises: Vec::new(), journal, intent };
        Self { plan, feeds: Vec::new(), notices: Vec::new(), parent: None }
    }

    fn add(&mut self, output: Output, feed: Feed<'a>) -> Result<()> {
        self.notices.extend(feed.source.info().notices.iter().cloned());
        self.plan.premises.extend(Premise::of_source(feed.source.info())?);
        self.plan.outputs.push(output);
        self.feeds.push(feed);
        Ok(())
    }
}

/// `name` within the folder `prefix`, which may be empty.
fn within(prefix: &str, name: &str) -> String {
    [prefix, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
