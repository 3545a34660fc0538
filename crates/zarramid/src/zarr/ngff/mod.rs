//! OME-NGFF image metadata.
//!
//! `Description` holds an image's axes and channels, whatever its format. `StoredImage` parses any version,
//! `multiscale` and `omero` write the JSON, and `migrate` and `subtree` convert it between versions.

mod axis;
mod channel;
mod contrast;
mod coordinates;
mod description;
mod edit;
mod labels;
mod live;
mod migrate;
mod multiscale;
pub(crate) mod ome_xml;
mod omero;
mod per_axis;
mod record;
mod series;
mod stored;
mod subtree;
mod systems;
pub(crate) mod units;
mod version;

pub use axis::{Axis, AxisName};
pub use channel::{Channel, Color};
pub(crate) use contrast::{PERCENTILES, contrast, percentile};
pub(crate) use coordinates::{entry_transformations, has_named_targets, listed_axes, parse_axes, transform};
pub use description::Description;
pub(crate) use labels::{
    LABELS, TABLES, all_label_names, check_child_name, label_names, labels_attributes, own_unlisted_labels,
    parent_image, with_labels, without_label,
};
pub use labels::{LabelDisplay, check_label_name};
pub use live::Area;
pub(crate) use live::{LiveRecord, MosaicRecord};
pub(crate) use migrate::{entry_in_version, keep_source_coordinates};
pub(crate) use multiscale::{DatasetEntry, Downsampling, Multiscale};
pub(crate) use omero::{Contrast, MAX_ACTIVE_CHANNELS, omero};
pub use per_axis::PerAxis;
pub(crate) use per_axis::StoredAxes;
pub(crate) use record::{ABSENT, BLEND, CORRECTED, JOBS, MEASUREMENT, SEGMENTATION};
pub(crate) use series::{LAYOUT, SERIES_INDEX, series_paths};
pub(crate) use stored::{StoredImage, is_numbered, normalize_node_path};
pub(crate) use subtree::{Subtree, subtrees};
pub(crate) use systems::CoordinateSystems;
pub(crate) use units::Quantity;
pub use version::Version;
pub(crate) use version::{
    RECORD, foreign_attributes, is_image, is_plate, namespace, namespace_mut, unknown_ngff_keys,
};
