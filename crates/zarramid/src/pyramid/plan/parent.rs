//! The geometry that a label image takes from the image it belongs to.

use super::output::ImagePlan;
use super::steps::{Steps, effective};
use crate::base::{Dims, Error, ErrorKind, Result, refuse, volume, zip_with};
use crate::pyramid::options::{Options, PyramidOptions};
use crate::zarr::{Axis, AxisName, StoredAxes, StoredImage, Version};

/// Each level's coordinates and shape.
pub(crate) type Geometry = Vec<(Vec<Axis>, Dims)>;

/// The levels, chunks and shards of the image that labels belong to.
#[derive(Clone)]
pub(crate) struct Parent {
    pub version: Version,
    pub levels: Geometry,
    pub(super) steps: Vec<Dims>,
    pub(super) chunks: Dims,
    pub(super) shards: Option<Dims>,
    /// The axes of the image's source, if it is yet to be written. Options may give it other coordinates.
    pub(super) source_axes: Vec<Axis>,
}

impl Parent {
    pub(super) fn planned(image: &ImagePlan) -> Self {
        Self {
            version: image.version,
            levels: image.levels().into_iter().map(|(dataset, shape)| (dataset.axes, shape)).collect(),
            steps: image.downsampling.steps.clone(),
            chunks: image.layout.chunks.clone(),
            shards: image.layout.shards.clone(),
            source_axes: Vec::new(),
        }
    }

    pub fn stored(image: &StoredImage) -> Result<Self> {
        if let Some(gap) = image.missing_levels_notice() {
            return Err(Error::new(ErrorKind::Format, gap));
        }
        Ok(Self {
            version: image.writable_version()?,
            levels: image
                .levels
                .iter()
                .map(|(dataset, array)| (dataset.axes.clone(), array.shape.clone()))
                .collect(),
            steps: image.steps(),
            chunks: image.first().chunks.clone(),
            shards: image.first().shards().map(Dims::from),
            source_axes: Vec::new(),
        })
    }

    pub fn shape(&self) -> &[usize] {
        &self.levels[0].1
    }

    /// Returns an `axis` of the source's labels, once the image has its new coordinates.
    pub(super) fn moved(&self, axis: &Axis) -> Axis {
        let [before, after] =
            [&self.source_axes, &self.levels[0].0].map(|all| all.iter().find(|it| it.name == axis.name));
        before
            .zip(after)
            .filter(|(before, after)| before != after)
            .map_or(axis.clone(), |(before, after)| axis.moved(before, after))
    }

    pub(super) fn names(&self) -> Vec<AxisName> {
        self.levels[0].0.iter().map(|axis| axis.name).collect()
    }

    /// Picks the image's per-axis `values` for the axes `names`. Gives 1 for c, and for axes the image lacks.
    pub(super) fn project(&self, values: &[usize], names: &[AxisName]) -> Dims {
        let own = self.names();
        let value = |&name| {
            own.iter().position(|&own| own == name && name != AxisName::C).map_or(1, |axis| values[axis])
        };
        names.iter().map(value).collect()
    }

    pub(super) fn nearest_level(&self, names: &[AxisName], shape: &[usize]) -> usize {
        let distance = |level: &usize| {
            let own = self.project(&self.levels[*level].1, names);
            (*own != *shape, volume(&own).abs_diff(volume(shape)))
        };
        (0..self.levels.len()).min_by_key(distance).unwrap_or(0)
    }

    /// Returns the steps that give labels of `shape` as many levels as the image. The last step may repeat.
    pub fn steps_for(&self, names: &[AxisName], shape: &[usize]) -> Vec<Dims> {
        let (first, mut shape) = (self.nearest_level(names, shape), Dims::from(shape));
        let step = |number: usize| {
            let factors = effective(
                &self.project(&self.steps[(first + number).min(self.steps.len() - 1)], names),
                &shape,
            );
            shape = zip_with(&shape, &factors, usize::div_ceil);
            factors
        };
        (0..self.steps.len()).map(step).collect()
    }

    /// Checks that the `levels` and `factors` options agree with `steps`, which come from the image.
    pub fn check_steps(
        axes: &StoredAxes,
        coordinates: &[Axis],
        shape: &[usize],
        steps: &[Dims],
        options: &Options,
    ) -> Result<()> {
        let levels = steps.len() + 1;
        if options.pyramid.levels.is_some_and(|given| given != levels) {
            refuse!("labels have as many levels as their image, which has {levels}. Leave levels out");
        }
        let asked = PyramidOptions { levels: Some(levels), ..options.pyramid.clone() };
        if asked.factors.is_some() && Steps::new(axes, coordinates, shape, &asked)?.all(shape)? != steps {
            refuse!("labels have the factors of their image, {steps:?}. Leave factors out");
        }
        Ok(())
    }
}
