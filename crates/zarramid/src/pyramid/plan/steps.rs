//! How many levels there are, and the factors between them.

use std::f64::consts::SQRT_2;

use crate::base::{Dims, Result, positive, refuse, volume, zip_with};
use crate::kernels::MAX_WINDOW;
use crate::pyramid::options::{Factors, PyramidOptions};
use crate::zarr::{Axis, AxisName, PerAxis, Quantity, StoredAxes, units};

/// By default, levels go on until y and x are no longer than this.
const THUMBNAIL: usize = 256;
/// Halving takes any axis down to one pixel in fewer.
pub(super) const MAX_LEVELS: usize = 64;

/// The factors that the options ask for, step by step.
pub(super) struct Steps<'a> {
    axes: &'a StoredAxes,
    shape: &'a [usize],
    rule: FactorRule,
    levels: Option<usize>,
}

enum FactorRule {
    /// Y and x by 2, and z too once it is about as fine. This has their spacings, if all are lengths.
    Default(Option<[(usize, f64); 3]>),
    Each(Dims),
    Listed(Vec<Dims>),
}

fn in_plane(name: AxisName) -> bool {
    matches!(name, AxisName::Y | AxisName::X)
}

/// `factors` as they act on `shape`: an axis of length 1 is not reduced.
pub(super) fn effective(factors: &[usize], shape: &[usize]) -> Dims {
    zip_with(factors, shape, |factor, length| if length == 1 { 1 } else { factor })
}

/// Whether a level of `shape` is the last by default, going by the axes of the plane that are `reduced`.
pub(super) fn is_small(shape: &[usize], chunks: &[usize], reduced: &[usize]) -> bool {
    reduced.iter().all(|&axis| shape[axis] <= THUMBNAIL.min(chunks[axis]))
}

impl<'a> Steps<'a> {
    pub fn new(
        axes: &'a StoredAxes,
        coordinates: &[Axis],
        shape: &'a [usize],
        options: &PyramidOptions,
    ) -> Result<Self> {
        let parse = |given: &PerAxis<usize>| {
            let factors = axes.resolve("factors", Some(given), in_plane)?.into_iter();
            let factors: Dims =
                factors.map(|factor| positive("a factor", factor.unwrap_or(1))).collect::<Result<_>>()?;
            if volume(&factors) > MAX_WINDOW {
                refuse!(
                    "factors {factors:?} make windows of over {MAX_WINDOW} pixels. Reduce in more, smaller steps"
                );
            }
            Ok(factors)
        };
        let spacing = |name| {
            let axis = axes.position(name)?;
            let unit = units::parse(coordinates[axis].unit.as_ref()?)
                .filter(|unit| unit.quantity == Quantity::Length)?;
            Some((axis, coordinates[axis].scale.abs() * unit.size))
        };
        let spacings = || Some([spacing(AxisName::Z)?, spacing(AxisName::Y)?, spacing(AxisName::X)?]);

        let mut levels = options.levels.map(|levels| positive("levels", levels)).transpose()?;
        let rule = match &options.factors {
            None => FactorRule::Default(spacings()),
            Some(Factors::Each(factors)) => FactorRule::Each(parse(factors)?),
            Some(Factors::Steps(steps)) => {
                let (steps, implied) = (steps.iter().map(parse).collect::<Result<_>>()?, steps.len() + 1);
                if let Some(levels) = levels.replace(implied).filter(|&levels| levels != implied) {
                    refuse!(
                        "the list of factors makes {implied} levels, but levels is {levels}. Leave levels out"
                    );
                }
                FactorRule::Listed(steps)
            }
        };
        if let Some(levels) = levels.filter(|&levels| levels > MAX_LEVELS) {
            refuse!("{levels} levels are too many. Ask for at most {MAX_LEVELS}");
        }
        Ok(Self { axes, shape, rule, levels })
    }

    /// The factors of step `number`, given the product of those before it.
    fn wanted(&self, number: usize, totals: &[usize]) -> Dims {
        match &self.rule {
            FactorRule::Each(factors) => factors.clone(),
            FactorRule::Listed(steps) => {
                steps.get(number).cloned().unwrap_or_else(|| Dims::from_elem(1, totals.len()))
            }
            FactorRule::Default(spacings) => {
                let spacings =
                    spacings.map(|spacings| spacings.map(|(axis, size)| size * totals[axis] as f64));
                let z_is_fine = spacings.is_some_and(|[z, y, x]| z < SQRT_2 * y.min(x));
                let halved = |&name| in_plane(name) || (name == AxisName::Z && z_is_fine);
                self.axes.names.iter().map(|name| if halved(name) { 2 } else { 1 }).collect()
            }
        }
    }

    /// The factors of the first step, whether or not it is taken. Default chunks are chosen to suit them.
    pub fn first(&self) -> Dims {
        effective(&self.wanted(0, &Dims::from_elem(1, self.shape.len())), self.shape)
    }

    /// Whether the options themselves ask to reduce `axis`.
    pub fn is_asked_to_reduce(&self, axis: usize) -> bool {
        match &self.rule {
            FactorRule::Default(_) => false,
            FactorRule::Each(factors) => factors[axis] > 1,
            FactorRule::Listed(steps) => steps.iter().any(|factors| factors[axis] > 1),
        }
    }

    /// The number of levels if it is fixed, and the factors of as many steps as there can ever be on
    /// a plane without end. The last ones repeat.
    pub fn on_endless_plane(&self) -> (Option<usize>, Vec<Dims>) {
        let plane = self.shape.len() - 2;
        let (mut shape, mut totals) = (Dims::from(self.shape), Dims::from_elem(1, self.shape.len()));
        let mut steps = Vec::new();
        while steps.len() + 1 < self.levels.unwrap_or(MAX_LEVELS) {
            let factors = effective(&self.wanted(steps.len(), &totals), &shape);
            (0..plane).for_each(|axis| shape[axis] = shape[axis].div_ceil(factors[axis]));
            totals = zip_with(&totals, &factors, usize::saturating_mul);
            steps.push(factors);
        }
        while matches!(&steps[..], [.., before, last] if before == last) {
            steps.pop();
        }
        (self.levels, steps)
    }

    /// The factors of every step. `chunks` decides when there are enough by default.
    pub fn all(&self, chunks: &[usize]) -> Result<Vec<Dims>> {
        let (mut shape, mut totals) = (Dims::from(self.shape), Dims::from_elem(1, self.shape.len()));
        let wanted = self.wanted(0, &totals);
        let reduced: Dims =
            (0..shape.len()).filter(|&axis| in_plane(self.axes.names[axis]) && wanted[axis] > 1).collect();
        if self.levels.is_none() && reduced.is_empty() {
            refuse!(
                "factors {wanted:?} reduce neither y nor x, so there is no default number of levels. Set levels"
            );
        }
        let mut steps = Vec::new();
        loop {
            if self
                .levels
                .map_or_else(|| is_small(&shape, chunks, &reduced), |levels| levels == steps.len() + 1)
            {
                return Ok(steps);
            }
            let factors = effective(&self.wanted(steps.len(), &totals), &shape);
            shape = zip_with(&shape, &factors, usize::div_ceil);
            totals = zip_with(&totals, &factors, usize::saturating_mul);
            steps.push(factors);
        }
    }
}
