//! What a microscope's file says about one of its images, and the source that results from it.

use std::sync::Arc;

use super::source::{MetadataFile, Source, Transposed};
use crate::zarr::{Axis, AxisName, Channel, Description, units};

/// An image's metadata, for all five axes, whether the image has them or not.
#[derive(Clone)]
pub(super) struct Acquisition {
    pub name: Option<String>,
    pub axes: [Axis; 5],
    pub channels: Vec<Channel>,
    pub metadata: Vec<MetadataFile>,
    /// Each is shown after the file's path.
    pub notices: Vec<String>,
    pub axes_are_guessed: bool,
}

impl Default for Acquisition {
    fn default() -> Self {
        Self {
            name: None,
            axes: AxisName::ALL.map(Axis::from),
            channels: Vec::new(),
            metadata: Vec::new(),
            notices: Vec::new(),
            axes_are_guessed: false,
        }
    }
}

impl Acquisition {
    pub fn axis(&self, name: AxisName) -> &Axis {
        &self.axes[name as usize]
    }

    /// Sets an axis's pixel size. Writers use 0 for "unknown".
    pub fn set_scale(&mut self, name: AxisName, scale: f64, unit: &str) {
        if scale.is_normal() {
            let axis = &mut self.axes[name as usize];
            (axis.scale, axis.unit) = (scale.abs(), units::normalized(unit));
        }
    }

    /// Sets an axis's pixel size in micrometres, from a length in any `unit`.
    pub fn set_micrometers(&mut self, name: AxisName, scale: f64, unit: &str) {
        self.set_scale(name, units::convert(scale, unit, "um").unwrap_or(0.0), "um");
    }

    /// Sets the position of the first pixel, if the axis already has a pixel size with a unit.
    pub fn set_position(&mut self, name: AxisName, position: f64, unit: &str) {
        let converted = self.axis(name).unit.as_deref().and_then(|own| units::convert(position, unit, own));
        converted.into_iter().for_each(|position| self.set_translation(name, position));
    }

    /// Sets the position of the first pixel, in the axis's own unit.
    pub fn set_translation(&mut self, name: AxisName, translation: f64) {
        if translation.is_normal() {
            self.axes[name as usize].translation = translation;
        }
    }

    /// Turns the stage position into one along the image's own y and x, for a camera that is turned or mirrored.
    ///
    /// The columns of `to_stage` are the directions on the stage, in x and y, of the image's x and y.
    pub fn orient_position(&mut self, to_stage: [[f64; 2]; 2]) {
        let [[a, b], [c, d]] = to_stage;
        let determinant = a * d - b * c;
        if determinant.is_normal() {
            let size = determinant.abs().sqrt() / determinant;
            let [x, y] = [AxisName::X, AxisName::Y].map(|name| self.axis(name).translation);
            self.axes[AxisName::X as usize].translation = units::rounded((d * x - b * y) * size) + 0.0;
            self.axes[AxisName::Y as usize].translation = units::rounded((a * y - c * x) * size) + 0.0;
        }
    }

    /// Returns the metadata of a part of this image, which begins at `start` along tczyx.
    pub fn of_part(&self, start: &[usize]) -> Self {
        let mut part = Self { name: None, ..self.clone() };
        for (axis, &start) in part.axes.iter_mut().zip(start).filter(|(axis, _)| axis.name.is_space()) {
            axis.translation += start as f64 * axis.scale;
        }
        part
    }

    /// Sets the time step to the mean distance between `seconds`, which has one entry for each time point.
    pub fn set_times(&mut self, seconds: &[f64]) {
        if seconds.last() > seconds.first() {
            self.set_mean_step(AxisName::T, seconds, "s");
        }
    }

    /// Like [`set_times`](Self::set_times), for the position of each z plane.
    pub fn set_depths(&mut self, micrometers: &[f64]) {
        self.set_mean_step(AxisName::Z, micrometers, "um");
    }

    fn set_mean_step(&mut self, name: AxisName, positions: &[f64], unit: &str) {
        let [first, .., last] = positions else { return };
        let step = units::rounded((last - first) / (positions.len() - 1) as f64);
        self.set_scale(name, step, unit);
        if positions.windows(2).any(|pair| (pair[1] - pair[0] - step).abs() > step.abs() / 2.0) {
            let points = if name == AxisName::T { "time points" } else { "planes" };
            self.notices.push(format!("its {points} are unevenly spaced, and the step is their mean"));
        }
    }

    pub fn note_missing_planes(&mut self, missing: usize, total: usize) {
        if missing > 0 {
            self.notices
                .push(format!("{missing} of its {total} planes were never recorded, and are read as 0"));
        }
    }

    /// Returns the description of an image with the axes `names`, and the other axes that have a scale.
    pub fn describe(&self, names: &[AxisName]) -> (Description, Vec<Axis>) {
        let is_usable = |&(start, end): &(f64, f64)| start < end && (end - start).is_finite();
        let checked = |it: &Channel| Channel { window: it.window.filter(is_usable), ..it.clone() };
        let description = Description {
            name: self.name.clone().filter(|name| !name.is_empty()),
            axes: names.iter().map(|&name| self.axis(name).clone()).collect(),
            channels: self.channels.iter().map(checked).collect(),
            ..Description::default()
        };
        let is_dropped =
            |axis: &&Axis| !names.contains(&axis.name) && (axis.unit.is_some() || axis.scale != 1.0);
        (description, self.axes.iter().filter(is_dropped).cloned().collect())
    }

    /// Describes `source`, whose axes are `names`, as the series `number`.
    ///
    /// Axes of length 1 are dropped, except y and x, and only those may be unnamed. The others are sorted
    /// into tczyx, unless they are a guess, which users correct in the order of the file.
    pub fn into_image(
        self,
        source: impl Source + 'static,
        names: impl IntoIterator<Item = impl Into<Option<AxisName>>>,
        number: usize,
    ) -> Arc<dyn Source> {
        let named = names.into_iter().enumerate().filter_map(|(at, name)| Some((name.into()?, Some(at))));
        let shape = &source.info().shape;
        let is_kept =
            |&(name, at): &(_, Option<usize>)| name >= AxisName::Y || at.is_some_and(|at| shape[at] > 1);
        let mut kept = Vec::from_iter(named.filter(is_kept));
        for name in [AxisName::Y, AxisName::X] {
            kept.extend(kept.iter().all(|&(other, _)| other != name).then_some((name, None)));
        }
        if !self.axes_are_guessed {
            kept.sort();
        }
        let (names, origins): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
        let (description, dropped_axes) = self.describe(&names);
        let mut image = Transposed::new(source, origins, description);
        let info = &mut image.info;
        info.notices.extend(self.notices.iter().map(|notice| format!("{}: {notice}", info.origin)));
        if info.description.channels.len() != info.description.channel_count(&info.shape) {
            info.description.channels.clear();
        }
        (info.series, info.dropped_axes, info.metadata) = (number, dropped_axes, self.metadata);
        info.axes_are_guessed = self.axes_are_guessed;
        Arc::new(image)
    }
}
