//! The entries of an image's record, which says what has made its pixels what they are.

/// The names of the overwrites that are applied.
pub(crate) const JOBS: &str = "jobs";
/// The channels whose illumination is corrected.
pub(crate) const CORRECTED: &str = "illumination";
/// The settings with which `segment` made these labels.
pub(crate) const SEGMENTATION: &str = "segmentation";
/// The planes that its fields lack. A table can't say that.
pub(crate) const ABSENT: &str = "absent";
/// The microscope's run that it is a well of. Its fill was then never acquired.
pub(crate) const MEASUREMENT: &str = "measurement";
