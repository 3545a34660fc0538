//! Checks the shapes of a pyramid whose downsampling zarramid has recorded.

use serde_json::Value;

use super::array::Unusable;
use super::image::ListedArray;
use super::walk::Survey;
use crate::base::{Dims, Result, volume, zip_with};
use crate::kernels::{MAX_CHUNK_BYTES, MAX_WINDOW, Method};
use crate::storage::{DOCUMENTS, Location};
use crate::workflows::verify::metadata::list;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Obstacle, RebuildState, RecordedPyramid};
use crate::zarr::{Axis, Downsampling, Node, StoredArray, parse_axes, transform};

impl Survey<'_> {
    /// Returns the pyramid that a `multiscales` entry records, if its levels can be compared.
    pub(super) fn recorded_pyramid(
        &self,
        image: &Node,
        entry: &Value,
        levels: &[ListedArray],
    ) -> Option<RecordedPyramid> {
        let finest =
            levels.first()?.array.as_ref().ok().filter(|_| entry["metadata"]["method"] == "zarramid")?;
        let datasets = list(&entry["datasets"]);
        // Any other problem with the axes or paths has already been reported.
        let axes = parse_axes(entry, finest.shape.len()).ok()?;
        if datasets.len() != levels.len() || !levels.iter().all(|level| level.is_new) {
            return None;
        }
        let is_fast_in_place = |(step, above): (&Dims, &ListedArray)| {
            let above = above.array.as_ref().ok().filter(|above| above.shape.len() == step.len());
            volume(step) <= MAX_WINDOW && above.is_none_or(|above| above.cell_bytes(step) <= MAX_CHUNK_BYTES)
        };
        let downsampling = Downsampling::parse(entry, &axes, levels.len()).filter(|downsampling| {
            downsampling.method.check(finest.dtype).is_ok()
                && downsampling.steps.iter().zip(levels).all(is_fast_in_place)
        });
        let Some(downsampling) = downsampling else {
            let message =
                "its levels were not compared, since the recorded method or factors don't suit them";
            self.findings.note(&image.location, message);
            return None;
        };
        let rebuild = RebuildState::default();
        let has_usual_paths =
            (1..datasets.len()).all(|number| datasets[number]["path"].as_str() == Some(&number.to_string()));
        if !has_usual_paths || !has_usual_coordinates(datasets, &axes, &downsampling) {
            rebuild.forbid(Obstacle::CustomPlacement);
        }
        let (axes, folders) =
            (axes.iter().map(|axis| axis.name), levels.iter().map(|level| level.folder.clone()));
        Some(RecordedPyramid {
            image: image.location.clone(),
            axes: axes.collect(),
            downsampling,
            folders: folders.collect(),
            rebuild,
        })
    }

    /// Queues the levels whose shape and type follow from level 0, and reports the others.
    pub(super) fn add_pyramid(
        &mut self,
        pyramid: RecordedPyramid,
        levels: Vec<ListedArray>,
        is_unfinished: bool,
    ) -> Result<()> {
        let mut arrays = levels.into_iter().map(|level| level.array);
        let Some(Ok(finest)) = arrays.next() else { return Ok(()) };
        let (mut shape, dtype) = (finest.shape.clone(), finest.dtype);
        let (mut levels, mut is_above_wrong) = (vec![Some(finest)], false);
        for (array, step) in arrays.zip(&pyramid.downsampling.steps) {
            shape = zip_with(&shape, step, usize::div_ceil);
            let wrong = array.as_ref().ok().filter(|array| array.shape != shape || array.dtype != dtype);
            // Resizing level 0 makes all other levels wrong, so report only the first.
            if let Some(wrong) = wrong.filter(|_| !is_above_wrong) {
                let message = format!(
                    "this level is {:?} {}, but level 0 makes it {shape:?} {dtype}. If level 0 is right, \
                     build the pyramid again",
                    wrong.shape, wrong.dtype
                );
                self.findings.problem(&wrong.node.location, ProblemKind::Stale, message);
            }
            if wrong.is_some_and(|wrong| volume(&wrong.shape) > volume(&shape)) {
                pyramid.rebuild.forbid(Obstacle::LostPixels);
            }
            is_above_wrong = wrong.is_some();
            match &array {
                Err(Unusable::Unchecked) => pyramid.rebuild.forbid(Obstacle::Unchecked),
                Ok(_) if !is_above_wrong => {}
                _ => pyramid.rebuild.request(),
            }
            levels.push(array.ok().filter(|_| !is_above_wrong));
        }
        // The files of an unusable level may be the only evidence that level 0 has lost chunks.
        let mut unusable =
            levels.iter().zip(&pyramid.folders).skip(1).take_while(|(level, _)| level.is_none());
        let has_files = |folder: &Location| {
            folder.list().is_ok_and(|names| names.iter().any(|name| !DOCUMENTS.contains(&name.as_str())))
        };
        if unusable.any(|(_, folder)| has_files(folder)) && levels[0].as_ref().is_some_and(has_absent_files) {
            pyramid.rebuild.forbid(Obstacle::Unchecked);
        }
        if is_unfinished {
            pyramid.rebuild.forbid(Obstacle::UnfinishedWrite);
        }
        self.add(CheckTarget { levels, pyramid: Some(pyramid), bytes: 0 })
    }
}

fn has_absent_files(array: &StoredArray) -> bool {
    array.file_grid().cells().indices().any(|index| !matches!(array.file(&index).exists(), Ok(true)))
}

/// Whether each level has the coordinates that a rebuild would give it, rather than custom ones.
fn has_usual_coordinates(datasets: &[Value], axes: &[Axis], downsampling: &Downsampling) -> bool {
    let level_axes = |dataset: &Value| {
        let mut axes = axes.to_vec();
        transform(&mut axes, &dataset["coordinateTransformations"]).ok().map(|()| axes)
    };
    let Some(levels) = datasets.iter().map(level_axes).collect::<Option<Vec<_>>>() else { return false };
    let follows = |((above, below), &factor): ((&Axis, &Axis), &usize)| {
        let scale = above.scale * factor as f64;
        let shift = if downsampling.method == Method::Nearest { 0.0 } else { (scale - above.scale) / 2.0 };
        let is_near = |a: f64, b: f64| (a - b).abs() <= 1e-9 * (a.abs() + scale.abs());
        is_near(scale, below.scale) && is_near(above.translation + shift, below.translation)
    };
    levels
        .windows(2)
        .zip(&downsampling.steps)
        .all(|(pair, step)| pair[0].iter().zip(&pair[1]).zip(step).all(follows))
}
