//! BigDataViewer: an XML file, with one volume for each *setup* and time point in HDF5 or N5.
//!
//! `document` reads the XML, and `format` joins the setups that differ only in their channel into images.

mod document;
mod format;

pub(crate) use format::BdvFormat;
