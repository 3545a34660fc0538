//! An image's tables, as ngio and Fractal store them: groups within `tables/`, which lists them.
//!
//! `columns` reads a table from CSV, JSON or AnnData, and `rois` turns its rows into regions. `new` writes
//! and copies tables, and `rescale` adapts the copies to a new pixel size. `cropped` is a table for part of its image.

mod anndata;
mod cells;
mod columns;
mod cropped;
mod csv_file;
mod group;
mod new;
mod rescale;
mod rois;

pub(crate) use cropped::CroppedTable;
pub(crate) use group::{
    FIELD_TABLE, WELL_ROW, WELL_TABLE, describes_labels, remove_tables, table_names, without_tables,
};
pub(crate) use new::{NewRoi, NewTable, Tables};
pub(crate) use rescale::Rescaling;
pub use rois::Roi;
pub(crate) use rois::{read_roi_ranges, read_rois, roi_table_names};
