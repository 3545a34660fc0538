//! The plan: every level's shape, chunks, codec and coordinates, and what the commit is to do.
//!
//! Planning looks at the destination's metadata but changes nothing, so a refusal leaves no trace.
//! The plan itself is a plain value: with the same pixels it gives the same bytes, however it is run.

mod array;
mod description;
mod destination;
mod image;
mod labels;
mod output;
mod rebuild;
mod steps;
mod storage;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::commit::{Intent, Journal};
use crate::source::Source;
use crate::zarr::Group;
pub(super) use array::plan_array;
pub(super) use image::plan_image;
pub(super) use labels::plan_labels;
pub(super) use output::{Level, Output, Pyramid};
pub(super) use rebuild::plan_rebuild;

pub(super) type Input<'a> = Arc<dyn Source + 'a>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The destination itself, then any label images within it.
    pub outputs: Vec<Output>,
    /// The `labels` group, if it is written along with the image.
    pub label_list: Option<Group>,
    pub journal: Journal,
    pub intent: Intent,
}

/// A plan with what it takes to run it.
pub(super) struct Planned<'a> {
    pub plan: Plan,
    /// For each output, its level 0, with the axes in the stored order.
    pub inputs: Vec<Input<'a>>,
    pub notices: Vec<String>,
}

impl<'a> Planned<'a> {
    fn new(journal: Journal, intent: Intent) -> Self {
        let plan = Plan { outputs: Vec::new(), label_list: None, journal, intent };
        Self { plan, inputs: Vec::new(), notices: Vec::new() }
    }

    fn add(&mut self, output: Output, input: Input<'a>) {
        self.notices.extend(input.info().notices.iter().cloned());
        self.plan.outputs.push(output);
        self.inputs.push(input);
    }
}

/// `name` within the folder `prefix`, which may be empty.
fn within(prefix: &str, name: &str) -> String {
    [prefix, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
