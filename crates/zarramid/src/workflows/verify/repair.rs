//! Rebuilding lower levels, wherever that loses nothing.

use std::collections::HashMap;
use std::path::Path;

use super::findings::Findings;
use super::options::VerifyOptions;
use super::target::{CheckTarget, Obstacle, RecordedPyramid};
use crate::base::{ErrorKind, Limits, Monitor, Result};
use crate::pyramid::{Factors, Job, Options, PyramidOptions, Shards};
use crate::storage::DOCUMENTS;
use crate::zarr::{LABELS, PerAxis, ZarrFormat, label_names};

type RepairTarget<'a> = (&'a CheckTarget, &'a RecordedPyramid);

/// Rebuilds each pyramid that needs and allows it, and says whether there was any.
pub(super) fn rebuild_all(
    subjects: &[CheckTarget],
    options: &VerifyOptions,
    findings: &Findings,
    monitor: &mut dyn Monitor,
) -> Result<bool> {
    let mut images = faulty(subjects);
    images.retain(|(_, pyramid)| pyramid.condition.obstacle().is_none());
    // Labels take their levels from their image, so that comes first.
    images.sort_by_key(|(_, pyramid)| pyramid.image.path());
    // An image is opened along with its labels, so all are made fit for that before any is rebuilt.
    let withdrawn: Vec<_> = images.iter().map(|&image| withdraw_unusable_levels(image)).collect();
    for (&image @ (_, pyramid), withdrawn) in images.iter().zip(withdrawn) {
        let job = Job::pyramid(&pyramid.image, as_recorded(image, options));
        match withdrawn.and_then(|()| job.run(monitor)) {
            Ok(_) => findings.repaired(&pyramid.image, "its lower levels were rebuilt from level 0"),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::External) => {
                return Err(error);
            }
            Err(error) => findings.repair_failed(&pyramid.image, &error),
        }
    }
    Ok(!images.is_empty())
}

/// Notes why each pyramid that needs rebuilding was left alone.
pub(super) fn explain_refusals(subjects: &[CheckTarget], findings: &Findings) {
    for (_, pyramid) in faulty(subjects) {
        let reason = match pyramid.condition.obstacle() {
            None => continue,
            Some(Obstacle::DamagedPixels) => "level 0 can't all be read. Restore it first",
            Some(Obstacle::LostPixels) => {
                "level 0 has lost pixels that they may show. Restore those, or accept the loss with --accept-missing"
            }
            Some(Obstacle::UnfinishedWrite) => "a write of it is unfinished. Run that again with resume",
            Some(Obstacle::Unread) => "some could not be checked. See to that, or run `zarramid pyramid`",
            Some(Obstacle::StrayFiles) => "the other files in their folders would go too. Move those away",
            Some(Obstacle::OwnPlaces) => {
                "they would lose their own paths or coordinates. Accept that with `zarramid pyramid`"
            }
            Some(Obstacle::Labels) => {
                "those of labels that are another tool's, or not safe to rebuild, would be replaced too. \
                 Accept that with `zarramid pyramid`"
            }
        };
        findings.note(&pyramid.image, format!("its lower levels were not rebuilt, since {reason}"));
    }
}

/// The pyramids that need rebuilding, with their labels taken into account.
fn faulty(subjects: &[CheckTarget]) -> Vec<RepairTarget<'_>> {
    let all = || subjects.iter().filter_map(|subject| Some((subject, subject.pyramid.as_ref()?)));
    let by_path: HashMap<&Path, RepairTarget> = all().map(|image| (image.1.image.path(), image)).collect();
    let faulty: Vec<RepairTarget> = all().filter(|(_, pyramid)| pyramid.condition.is_faulty()).collect();
    for (subject, pyramid) in &faulty {
        // A rebuild also replaces the levels of each label image that aren't ours, or aren't all there.
        let is_safe = |name: &String| {
            let label = pyramid.image.join(LABELS).join(name);
            by_path.get(label.path()).map_or(matches!(label.exists(), Ok(false)), |(label, its)| {
                label.readable().count() == subject.levels.len() || its.condition.obstacle().is_none()
            })
        };
        if !label_names(&pyramid.image).is_ok_and(|names| names.iter().all(is_safe)) {
            pyramid.condition.forbid_rebuild(Obstacle::Labels);
        }
    }
    faulty
}

/// Turns lower levels with bad metadata, which would keep the image from opening, into missing ones.
fn withdraw_unusable_levels((subject, pyramid): RepairTarget) -> Result<()> {
    let lower = pyramid.folders.iter().zip(&subject.levels).skip(1);
    let mut unusable = lower.filter(|(_, level)| level.is_none());
    unusable.try_for_each(|(folder, _)| DOCUMENTS.iter().try_for_each(|name| folder.join(name).remove()))
}

/// The options that make the levels as they were.
fn as_recorded((subject, pyramid): RepairTarget, given: &VerifyOptions) -> Options {
    let per_axis = |values: &[usize]| PerAxis::named(&pyramid.axes, values);
    let mut options = Options {
        pyramid: PyramidOptions {
            // Images get the mean by default, and labels must not get it.
            method: Some(pyramid.downsampling.method).filter(|method| !method.invents_values()),
            factors: Some(Factors::Steps(
                pyramid.downsampling.steps.iter().map(|step| PerAxis::named(&pyramid.axes, step)).collect(),
            )),
            ..Default::default()
        },
        limits: Limits { memory: given.limits.memory, threads: given.limits.threads },
        ..Options::default()
    };
    // Lower levels need not be stored as level 0 is.
    if let Some(model) = subject.level(1).or(subject.level(0)) {
        options.encoding.chunks = Some(per_axis(&model.chunks));
        options.encoding.shards =
            Some(model.shards().map_or(Shards::None, |shards| Shards::Shape(per_axis(shards))));
        options.encoding.separator = Some(model.separator());
        options.encoding.checksum =
            (model.node.format == ZarrFormat::V3).then(|| model.pipeline.has_checksum());
        options.encoding.codec = model.pipeline.compressor.map(|(codec, _)| codec);
        options.encoding.shuffle =
            model.pipeline.compressor.filter(|(codec, _)| codec.is_blosc()).map(|(_, how)| how);
    }
    options
}
