//! The walk over the nodes. It reads metadata and lists folders, but decodes no pixels.

mod array;
mod image;
mod members;
mod pyramid;
mod walk;

pub(crate) use walk::Survey;
