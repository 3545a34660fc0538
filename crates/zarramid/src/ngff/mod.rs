//! OME-NGFF metadata: what an image says about itself, and its JSON in each version.

mod axis;
mod channel;
mod contrast;
mod coordinates;
mod description;
mod labels;
mod live;
mod migrate;
mod multiscale;
mod omero;
pub(crate) mod record;
mod series;
mod stored;
mod subtree;
mod systems;
pub(crate) mod units;
mod version;

pub use axis::{Axis, AxisName};
pub use channel::{Channel, Color};
pub(crate) use contrast::{PERCENTILES, contrast, percentile};
pub(crate) use coordinates::{entry_steps, has_named_targets, listed_axes, parse_axes, transform};
pub use description::Description;
pub use labels::LabelDisplay;
pub use labels::check_label_name;
pub(crate) use labels::{
    LABELS, TABLES, above_labels, all_label_names, label_names, labels_attributes, own_unlisted_labels,
    with_labels,
};
pub use live::Area;
pub(crate) use live::{LiveRecord, MosaicRecord};
pub(crate) use migrate::{entry_in_version, keep_source_coordinates};
pub(crate) use multiscale::{Dataset, Marker, Multiscale};
pub(crate) use omero::{Contrast, MOST_ACTIVE, omero};
pub(crate) use series::{LAYOUT, SERIES_INDEX, series_paths};
pub(crate) use stored::{StoredImage, is_numbered, plain_path};
pub(crate) use subtree::{Subtree, subtrees};
pub(crate) use systems::Systems;
pub use version::Version;
pub(crate) use version::{
    RECORD, foreign_attributes, is_image, is_plate, namespace, namespace_mut, unknown_ngff_keys,
};
