//! Exports images into one file of another format, through the same cascade as any write.
//!
//! `job` plans and runs the export, and `sink` compresses the cascade's chunks and puts them in order.

mod job;
mod sink;

pub(crate) use job::ExportJob;
