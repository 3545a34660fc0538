//! Images that have our marker: what it promises, and which levels can be held to that.

use serde_json::Value;

use super::array::Unusable;
use super::image::ListedArray;
use super::walk::Survey;
use crate::base::{Dims, Result, volume, zip_with};
use crate::kernels::{MAX_CHUNK_BYTES, MAX_WINDOW, Method};
use crate::storage::{DOCUMENTS, Location};
use crate::workflows::verify::metadata::list;
use crate::workflows::verify::report::ProblemKind;
use crate::workflows::verify::target::{CheckTarget, Condition, Obstacle, RecordedPyramid};
use crate::zarr::{Axis, Downsampling, Node, StoredArray, parse_axes, transform};

impl Survey<'_> {
    /// The pyramid that a `multiscales` entry records, if its levels can be compared.
    pub(super) fn recorded(
        &self,
        image: &Node,
        entry: &Value,
        levels: &[ListedArray],
    ) -> Option<RecordedPyramid> {
        let finest =
            levels.first()?.array.as_ref().ok().filter(|_| entry["metadata"]["method"] == "zarramid")?;
        let datasets = list(&entry["datasets"]);
        // Whatever else is wrong with the axes or paths has been reported.
        let axes = parse_axes(entry, finest.shape.len()).ok()?;
        if datasets.len() != levels.len() || !levels.iter().all(|level| level.is_new) {
            return None;
        }
        let is_workable = |(step, above): (&Dims, &ListedArray)| {
            let above = above.array.as_ref().ok().filter(|above| above.shape.len() == step.len());
            volume(step) <= MAX_WINDOW && above.is_none_or(|above| above.cell_bytes(step) <= MAX_CHUNK_BYTES)
        };
        let downsampling = Downsampling::parse(entry, &axes, levels.len()).filter(|downsampling| {
            downsampling.method.check(finest.dtype).is_ok()
                && downsampling.steps.iter().zip(levels).all(is_workable)
        });
        let Some(downsampling) = downsampling else {
            let message =
                "its levels were not compared, since the recorded method or factors don't suit them";
            self.findings.note(&image.location, message);
            return None;
        };
        let condition = Condition::default();
        let has_usual_paths =
            (1..datasets.len()).all(|number| datasets[number]["path"].as_str() == Some(&number.to_string()));
        if !has_usual_paths || !has_usual_coordinates(datasets, &axes, &downsampling) {
            condition.forbid_rebuild(Obstacle::OwnPlaces);
        }
        let (axes, folders) =
            (axes.iter().map(|axis| axis.name), levels.iter().map(|level| level.folder.clone()));
        Some(RecordedPyramid {
            image: image.location.clone(),
            axes: axes.collect(),
            downsampling,
            folders: folders.collect(),
            condition,
        })
    }

    /// Queues the levels that have the shape and type that level 0 gives them, and reports the others.
    pub(super) fn add_pyramid(
        &mut self,
        pyramid: RecordedPyramid,
        levels: Vec<ListedArray>,
        is_unfinished: bool,
    ) -> Result<()> {
        let mut arrays = levels.into_iter().map(|level| level.array);
        let Some(Ok(finest)) = arrays.next() else { return Ok(()) };
        let (mut shape, dtype) = (finest.shape.clone(), finest.dtype);
        let (mut levels, mut is_above_odd) = (vec![Some(finest)], false);
        for (array, step) in arrays.zip(&pyramid.downsampling.steps) {
            shape = zip_with(&shape, step, usize::div_ceil);
            let odd = array.as_ref().ok().filter(|array| array.shape != shape || array.dtype != dtype);
            // A resized level 0 puts all the others out, which is one fault.
            if let Some(odd) = odd.filter(|_| !is_above_odd) {
                let message = format!(
                    "it is {:?} {}, but level 0 makes it {shape:?} {dtype}. If level 0 is right, build the pyramid again",
                    odd.shape, odd.dtype
                );
                self.findings.problem(&odd.node.location, ProblemKind::Stale, message);
            }
            if odd.is_some_and(|odd| volume(&odd.shape) > volume(&shape)) {
                pyramid.condition.forbid_rebuild(Obstacle::LostPixels);
            }
            is_above_odd = odd.is_some();
            match &array {
                Err(Unusable::Unread) => pyramid.condition.forbid_rebuild(Obstacle::Unread),
                Ok(_) if !is_above_odd => {}
                _ => pyramid.condition.needs_rebuild(),
            }
            levels.push(array.ok().filter(|_| !is_above_odd));
        }
        // Files that can't be compared may be all that shows a loss in level 0.
        let mut unusable =
            levels.iter().zip(&pyramid.folders).skip(1).take_while(|(level, _)| level.is_none());
        let has_files = |folder: &Location| {
            folder.list().is_ok_and(|names| names.iter().any(|name| !DOCUMENTS.contains(&name.as_str())))
        };
        if unusable.any(|(_, folder)| has_files(folder)) && levels[0].as_ref().is_some_and(has_absent_files) {
            pyramid.condition.forbid_rebuild(Obstacle::Unread);
        }
        if is_unfinished {
            pyramid.condition.forbid_rebuild(Obstacle::UnfinishedWrite);
        }
        self.add(CheckTarget { levels, pyramid: Some(pyramid), bytes: 0 })
    }
}

fn has_absent_files(array: &StoredArray) -> bool {
    array.file_grid().cells().indices().any(|index| !matches!(array.file(&index).exists(), Ok(true)))
}

/// Whether each level lies where a rebuild would put it. Its writer may have been given other coordinates.
fn has_usual_coordinates(datasets: &[Value], axes: &[Axis], downsampling: &Downsampling) -> bool {
    let place = |dataset: &Value| {
        let mut axes = axes.to_vec();
        transform(&mut axes, &dataset["coordinateTransformations"]).ok().map(|()| axes)
    };
    let Some(levels) = datasets.iter().map(place).collect::<Option<Vec<_>>>() else { return false };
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
