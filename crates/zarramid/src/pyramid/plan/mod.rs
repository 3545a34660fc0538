//! Planning: resolves a job into each level's shape, chunks, codec and coordinates, and the commit's steps.
//!
//! Planning reads the destination's metadata but changes nothing, so a refusal leaves no trace.
//! The plan is a plain value: with the same pixels it gives the same bytes under every driver.
//!
//! Each kind of job has an entry point (`image`, `labels`, `array`, `rebuild` and `empty`) that returns a
//! `Planned`. `resolve` builds an `ImagePlan` from `description`, `steps` and `layout`, and `output` turns it
//! into an `Output`. Most other files decide what happens to whatever the destination already holds.

mod array;
mod canvas;
mod carried;
mod children;
mod contents;
mod description;
mod destination;
mod empty;
mod export;
mod image;
mod labels;
mod layout;
mod method;
mod ome_folder;
mod output;
mod parent;
mod planned;
mod precondition;
mod rebuild;
mod replaced;
mod resolve;
mod steps;
mod tables;

pub(crate) use array::plan_array;
pub(crate) use canvas::{Extent, check_area, chunks_under, hull, plan_canvas};
pub(crate) use description::{apply_metadata_options, describe_source, with_metadata_options};
pub(crate) use destination::{check_levels_replaceable, documents_of, pixel_stamps};
pub(crate) use empty::{Empty, plan_empty};
pub(crate) use export::{PlannedExport, plan_export};
pub(crate) use image::{Attachments, plan_image};
pub(crate) use labels::{ParentSource, label_axis_names, plan_labels};
pub(crate) use output::{DisplaySettings, Level, Output, Pyramid};
pub(crate) use parent::Parent;
pub(crate) use planned::{OutputSource, Planned, WritePlan};
pub(crate) use precondition::Precondition;
pub(crate) use rebuild::{parent_of_labels, plan_rebuild};
pub(crate) use tables::rescaled_tables;
