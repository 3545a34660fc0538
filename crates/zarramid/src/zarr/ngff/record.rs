//! The keys of an image's `zarramid` attribute, which records how its pixels were made.

/// The job names of the overwrites that have been applied.
pub(crate) const JOBS: &str = "jobs";
/// The channels whose illumination is corrected.
pub(crate) const CORRECTED: &str = "illumination";
/// The settings with which `segment` made these labels.
pub(crate) const SEGMENTATION: &str = "segmentation";
/// The planes that the image's fields lack, which an ROI table can't express.
pub(crate) const ABSENT: &str = "absent";
/// How the overlaps were blended, if the image is fused from tiles. Pixels between those have the fill value.
pub(crate) const BLEND: &str = "blend";
/// The microscope run that the well is from. If set, pixels with the fill value were never acquired.
pub(crate) const MEASUREMENT: &str = "measurement";
