//! The first pass of `verify`, which reads metadata and lists folders but decodes no pixels.
//!
//! `walk` defines `Survey` and visits the nodes. The other files add its checks for each kind of node.

mod array;
mod image;
mod members;
mod pyramid;
mod tables;
mod walk;

pub(crate) use walk::Survey;
