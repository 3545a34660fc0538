//! The plan: every level's shape, chunks, codec and coordinates, and what the commit is to do.
//!
//! Planning looks at the destination's metadata but changes nothing, so a refusal leaves no trace.
//! The plan itself is a plain value: with the same pixels it gives the same bytes, however it is run.

mod array;
mod blank;
mod canvas;
mod carried;
mod children;
mod contents;
mod description;
mod destination;
mod image;
mod labels;
mod method;
mod output;
mod parent;
mod planned;
mod precondition;
mod rebuild;
mod replaced;
mod resolve;
mod steps;
mod storage;
mod tables;

pub(crate) use array::plan_array;
pub(crate) use blank::{Empty, plan_empty};
pub(crate) use canvas::{Extent, check_area, chunks_under, hull, plan_canvas};
pub(crate) use description::describe_source;
pub(crate) use destination::{check_levels_replaceable, documents_of, generation};
pub(crate) use image::{Dependents, plan_image};
pub(crate) use labels::{Binding, plan_labels};
pub(crate) use output::{Display, Level, Output, Pyramid};
pub(crate) use parent::Parent;
pub(crate) use planned::{Feed, Planned, WritePlan};
pub(crate) use rebuild::{owner, plan_rebuild};
