//! Zarr v2 and v3, and the OME-NGFF metadata on top of them.
//!
//! `node` reads and writes metadata files, and `array` chunks and shards. `ngff`, `plate` and `table` model
//! images, plates and tables. `commit` makes the write of a node safe against crashes.

mod array;
mod commit;
mod ngff;
mod node;
mod plate;
mod table;

pub use array::ChunkCache;
pub(crate) use array::{
    ArrayEntries, ArrayEntry, ArrayError, ArrayLayout, ChunkReader, ChunkWriter, FileNumbers, FileRewrite,
    MANIFEST, Manifest, ShardWriter, StoredArray, WindowReader, Windows, check_complete, lost_file_error,
    stored_files,
};
pub(crate) use commit::{
    AbandonedLog, Consolidation, Digest, ExistingNode, FileSet, GroupLock, Intent, Journal, Listing,
    LogRecord, NodeWrite, ResumeLog, StagingDir, WriteIdentity, WriteSession, WriteState, WrittenEntries,
    finish_pending_commit, is_committing, open_node, read_log,
};
pub(crate) use ngff::{
    ABSENT, BLEND, CORRECTED, Contrast, CoordinateSystems, DatasetEntry, Downsampling, JOBS, LABELS, LAYOUT,
    LiveRecord, MAX_ACTIVE_CHANNELS, MEASUREMENT, MosaicRecord, Multiscale, PERCENTILES, Quantity, RECORD,
    SEGMENTATION, SERIES_INDEX, StoredAxes, StoredImage, Subtree, TABLES, all_label_names, check_child_name,
    contrast, entry_in_version, entry_transformations, foreign_attributes, has_named_targets, is_image,
    is_numbered, is_plate, keep_source_coordinates, label_names, labels_attributes, listed_axes, namespace,
    namespace_mut, normalize_node_path, ome_xml, omero, parent_image, parse_axes, percentile, series_paths,
    subtrees, transform, units, unknown_ngff_keys, without_label,
};
pub use ngff::{
    Area, Axis, AxisName, Channel, Color, Description, LabelDisplay, PerAxis, Version, check_label_name,
};
pub use node::ZarrFormat;
pub(crate) use node::{
    Attributes, Document, Group, Node, child_nodes, is_emptied, join_path, json_bytes, parse_json, read_json,
};
pub(crate) use plate::{
    MAX_POSITION, PlateLayout, WellImageEntry, is_unfinished_plate, list_wells, pick_wells, plate_attributes,
};
pub use plate::{Plate, Well};
pub use table::{ColumnValues, Roi, Table, TableFile, TableInfo};
pub(crate) use table::{
    CroppedTable, FIELD_TABLE, LABEL, NewRoi, NewTable, Rescaling, TableCell, Tables, WELL_ROW, WELL_TABLE,
    check_table, describes_labels, new_table, read_roi_ranges, read_rois, read_table, remove_tables,
    roi_table_names, spreadsheet_text, table_names, without_tables,
};
