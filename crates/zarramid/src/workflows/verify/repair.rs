//! Rebuilding lower levels, where that loses no data.

use std::collections::HashMap;
use std::path::Path;

use super::findings::Findings;
use super::options::VerifyOptions;
use super::target::{CheckTarget, Obstacle, RecordedPyramid};
use crate::base::{ErrorKind, Monitor, Result};
use crate::pyramid::{Factors, Job, Options, PyramidOptions, Shards};
use crate::storage::DOCUMENTS;
use crate::zarr::{LABELS, PerAxis, ZarrFormat, label_names};

type RepairTarget<'a> = (&'a CheckTarget, &'a RecordedPyramid);

/// Rebuilds each bad pyramid that is safe to rebuild. Returns whether there was any.
pub(super) fn rebuild_all(
    targets: &[CheckTarget],
    options: &VerifyOptions,
    findings: &Findings,
    monitor: &mut dyn Monitor,
) -> Result<bool> {
    let mut images = bad_pyramids(targets);
    images.retain(|(_, pyramid)| pyramid.rebuild.obstacle().is_none());
    // Label images take their levels from their image, so rebuild the image first.
    images.sort_by_key(|(_, pyramid)| pyramid.image.path());
    // Opening an image opens its labels too, so remove all bad metadata before any rebuild.
    let removed: Vec<_> = images.iter().map(|&image| remove_unusable_metadata(image)).collect();
    for (&image @ (_, pyramid), removed) in images.iter().zip(removed) {
        let job = Job::pyramid(&pyramid.image, rebuild_options(image, options));
        match removed.and_then(|()| job.run(monitor)) {
            Ok(_) => findings.repaired(&pyramid.image, "its lower levels were rebuilt from level 0"),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::External) => {
                return Err(error);
            }
            Err(error) => findings.repair_failed(&pyramid.image, &error),
        }
    }
    Ok(!images.is_empty())
}

/// Adds a note for each bad pyramid that wasn't rebuilt, with the reason.
pub(super) fn explain_refusals(targets: &[CheckTarget], findings: &Findings) {
    for (_, pyramid) in bad_pyramids(targets) {
        let reason = match pyramid.rebuild.obstacle() {
            None => continue,
            Some(Obstacle::DamagedPixels) => "level 0 can't all be read. Restore it first",
            Some(Obstacle::LostPixels) => {
                "level 0 has lost pixels that the lower levels may still show. Restore level 0, or accept \
                 the loss with --accept-missing"
            }
            Some(Obstacle::UnfinishedWrite) => "a write is unfinished. Run that write again with resume",
            Some(Obstacle::Unchecked) => {
                "some could not be checked. Fix the cause, or run `zarramid pyramid`"
            }
            Some(Obstacle::StrayFiles) => {
                "other files in their folders would be deleted. Move those files away"
            }
            Some(Obstacle::CustomPlacement) => {
                "they would lose their own paths or coordinates. To rebuild anyway, run `zarramid pyramid`"
            }
            Some(Obstacle::Labels) => {
                "that would also replace label levels that are another tool's, or not safe to rebuild. \
                 To rebuild anyway, run `zarramid pyramid`"
            }
        };
        findings.note(&pyramid.image, format!("its lower levels were not rebuilt, since {reason}"));
    }
}

/// Returns the pyramids that need rebuilding, and forbids a rebuild that would endanger their labels.
fn bad_pyramids(targets: &[CheckTarget]) -> Vec<RepairTarget<'_>> {
    let all = || targets.iter().filter_map(|target| Some((target, target.pyramid.as_ref()?)));
    let by_path: HashMap<&Path, RepairTarget> = all().map(|image| (image.1.image.path(), image)).collect();
    let bad: Vec<RepairTarget> = all().filter(|(_, pyramid)| pyramid.rebuild.is_needed()).collect();
    for (target, pyramid) in &bad {
        // A rebuild also replaces the levels of label images that are incomplete or from another tool.
        let is_safe = |name: &String| {
            let label = pyramid.image.join(LABELS).join(name);
            by_path.get(label.path()).map_or(matches!(label.exists(), Ok(false)), |(label, label_pyramid)| {
                label.readable().count() == target.levels.len() || label_pyramid.rebuild.obstacle().is_none()
            })
        };
        if !label_names(&pyramid.image).is_ok_and(|names| names.iter().all(is_safe)) {
            pyramid.rebuild.forbid(Obstacle::Labels);
        }
    }
    bad
}

/// Removes the metadata of unusable lower levels, which would keep the image from opening.
fn remove_unusable_metadata((target, pyramid): RepairTarget) -> Result<()> {
    let lower = pyramid.folders.iter().zip(&target.levels).skip(1);
    let mut unusable = lower.filter(|(_, level)| level.is_none());
    unusable.try_for_each(|(folder, _)| DOCUMENTS.iter().try_for_each(|name| folder.join(name).remove()))
}

fn rebuild_options((target, pyramid): RepairTarget, given: &VerifyOptions) -> Options {
    let per_axis = |values: &[usize]| PerAxis::named(&pyramid.axes, values);
    let mut options = Options {
        pyramid: PyramidOptions {
            // The mean is the default for images anyway, and must not be passed on to their labels.
            method: Some(pyramid.downsampling.method).filter(|method| !method.invents_values()),
            factors: Some(Factors::Steps(
                pyramid.downsampling.steps.iter().map(|step| PerAxis::named(&pyramid.axes, step)).collect(),
            )),
            ..Default::default()
        },
        limits: given.limits,
        ..Options::default()
    };
    // Lower levels may be encoded differently from level 0.
    if let Some(template) = target.level(1).or(target.level(0)) {
        options.encoding.chunks = Some(per_axis(&template.chunks));
        options.encoding.shards =
            Some(template.shards().map_or(Shards::None, |shards| Shards::Shape(per_axis(shards))));
        options.encoding.separator = Some(template.separator());
        options.encoding.checksum =
            (template.node.format == ZarrFormat::V3).then(|| template.pipeline.has_checksum());
        options.encoding.codec = template.pipeline.compressor.map(|(codec, _)| codec);
        options.encoding.shuffle =
            template.pipeline.compressor.filter(|(codec, _)| codec.is_blosc()).map(|(_, how)| how);
    }
    options
}
