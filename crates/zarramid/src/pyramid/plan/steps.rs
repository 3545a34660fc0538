//! Chooses the number of levels and the downsampling factors between them.

use std::f64::consts::SQRT_2;

use crate::base::{Dims, Result, positive, refuse, volume, zip_with};
use crate::kernels::MAX_WINDOW;
use crate::pyramid::options::{Factors, PyramidOptions};
use crate::zarr::{Axis, AxisName, PerAxis, Quantity, StoredAxes, units};

/// By default, levels are added until y and x are at most this long.
const THUMBNAIL: usize = 256;
/// Enough levels to halve any axis down to one pixel.
pub(super) const MAX_LEVELS: usize = 64;

/// The rule that gives the downsampling factors of each step from one level to the next.
pub(super) struct Steps<'a> {
    axes: &'a StoredAxes,
    shape: &'a [usize],
    rule: FactorRule,
    levels: Option<usize>,
}

enum FactorRule {
    /// Halves y and x, and z too once its spacing is about as fine.
    /// Holds the index and spacing of z, y and x, if all three have units of length.
    Default(Option<[(usize, f64); 3]>),
    Each(Dims),
    Listed(Vec<Dims>),
}

fn in_plane(name: AxisName) -> bool {
    matches!(name, AxisName::Y | AxisName::X)
}

/// Returns `factors` with 1 for each axis of length 1.
pub(super) fn effective(factors: &[usize], shape: &[usize]) -> Dims {
    zip_with(factors, shape, |factor, length| if length == 1 { 1 } else { factor })
}

/// Returns whether a level of `shape` is small enough on the `reduced` axes to be the last by default.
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
                    "factors {factors:?} make windows of over {MAX_WINDOW} pixels. Reduce in more, smaller \
                     steps"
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

    /// Returns the factors of step `number`. `totals` is the product of the earlier steps.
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

    /// Returns the factors of the first step, even if there is only one level. Default chunks depend on them.
    pub fn first(&self) -> Dims {
        effective(&self.wanted(0, &Dims::from_elem(1, self.shape.len())), self.shape)
    }

    pub fn is_asked_to_reduce(&self, axis: usize) -> bool {
        match &self.rule {
            FactorRule::Default(_) => false,
            FactorRule::Each(factors) => factors[axis] > 1,
            FactorRule::Listed(steps) => steps.iter().any(|factors| factors[axis] > 1),
        }
    }

    /// Returns the number of levels, if fixed, and the factors of each step for a mosaic of unbounded size.
    /// The last factors apply to all further steps.
    pub fn for_unbounded_plane(&self) -> (Option<usize>, Vec<Dims>) {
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

    /// Returns the factors of every step. The default number of levels depends on `chunks`.
    pub fn all(&self, chunks: &[usize]) -> Result<Vec<Dims>> {
        let (mut shape, mut totals) = (Dims::from(self.shape), Dims::from_elem(1, self.shape.len()));
        let wanted = self.wanted(0, &totals);
        let reduced: Dims =
            (0..shape.len()).filter(|&axis| in_plane(self.axes.names[axis]) && wanted[axis] > 1).collect();
        if self.levels.is_none() && reduced.is_empty() {
            refuse!(
                "factors {wanted:?} reduce neither y nor x, so there is no default number of levels. Set \
                 levels"
            );
        }
        let mut steps = Vec::new();
        loop {
            let is_last = match self.levels {
                Some(levels) => levels == steps.len() + 1,
                None => is_small(&shape, chunks, &reduced),
            };
            if is_last {
                return Ok(steps);
            }
            let factors = effective(&self.wanted(steps.len(), &totals), &shape);
            shape = zip_with(&shape, &factors, usize::div_ceil);
            totals = zip_with(&totals, &factors, usize::saturating_mul);
            steps.push(factors);
        }
    }
}
