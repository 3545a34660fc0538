//! An image's tables, as ngio and Fractal store them: groups within `tables/`, which lists them.
//!
//! A [`Table`] has columns of typed `values`. `stored` reads one from any back end: `csv_file`, `parquet_file`,
//! `anndata` or JSON. `rois` turns its rows into regions, and `output` has the forms that users take away.
//!
//! `new` writes and copies tables, with the attributes of their `kind`, and `given` prepares a user's. `rescale` adapts
//! the copies to a new pixel size, and `cropped` is a table for part of its image.

mod anndata;
mod check;
mod columns;
mod cropped;
mod csv_file;
mod csv_numbers;
mod csv_summary;
mod given;
mod group;
mod kind;
mod new;
mod output;
mod parquet_file;
mod rescale;
mod rois;
mod stored;
mod values;

pub(crate) use check::check_table;
pub use columns::Table;
pub(crate) use cropped::CroppedTable;
pub(crate) use given::new_table;
pub(crate) use group::{
    FIELD_TABLE, WELL_ROW, WELL_TABLE, describes_labels, remove_tables, table_names, without_tables,
};
pub(crate) use kind::LABEL;
pub use kind::TableInfo;
pub(crate) use new::{NewRoi, NewTable, Tables};
pub use output::TableFile;
pub(crate) use output::spreadsheet_text;
pub(crate) use rescale::Rescaling;
pub use rois::Roi;
pub(crate) use rois::{read_roi_ranges, read_rois, roi_table_names};
pub(crate) use stored::read_table;
pub use values::ColumnValues;
pub(crate) use values::TableCell;
