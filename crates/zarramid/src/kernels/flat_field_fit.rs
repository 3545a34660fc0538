//! Fits a smooth flat field to the background of many fields of view.
//!
//! Each field is given as a grid of bins, each the mean of a few pixels. It uses `libm`, whose results are the same on every machine.

use serde::{Deserialize, Serialize};

/// The highest degree of the polynomial.
const DEGREE: usize = 6;
/// Objects are brighter than the background, which this share of all values must at least show.
const BACKGROUND_SHARE: f64 = 0.05;
const ROUNDS: usize = 3;
/// The ways to fit, each with its degree. Later ones follow less detail, and need less of the fields.
const METHODS: [(TypicalValue, usize); 4] = [
    (TypicalValue::Background, DEGREE),
    (TypicalValue::Background, 4),
    (TypicalValue::Median, 4),
    (TypicalValue::Median, 2),
];
/// Standard deviations of the ratio between the fits to two halves of the fields: one that needs no other method,
/// and the highest that is accepted.
const CLOSE_AGREEMENT: f64 = 0.005;
const LEAST_AGREEMENT: f64 = 0.03;

/// Which of the values at one place of the fields shows the illumination.
#[derive(Clone, Copy)]
enum TypicalValue {
    /// The mean of the darkest values that differ only by noise, for objects on a background.
    Background,
    /// For tissue that leaves no background.
    Median,
}

/// A flat field whose logarithm is a polynomial in y and x.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FlatFieldModel {
    pub shape: [usize; 2],
    /// The degree in y and in x of each product of two Chebyshev polynomials, and its factor.
    terms: Vec<(usize, usize, f64)>,
}

/// Returns the value of each Chebyshev polynomial at the centre of each of `count` parts of an axis `length` long.
fn chebyshev(count: usize, length: usize) -> Vec<[f64; DEGREE + 1]> {
    let at = |part: usize| {
        let [start, end] = [part, part + 1].map(|edge| (edge * length).div_ceil(count));
        let mut values = [(start + end) as f64 / length as f64 - 1.0; DEGREE + 1];
        values[0] = 1.0;
        (2..=DEGREE)
            .for_each(|degree| values[degree] = 2.0 * values[1] * values[degree - 1] - values[degree - 2]);
        values
    };
    (0..count).map(at).collect()
}

/// Returns the quantile of the finite `values`, which it reorders.
fn quantile(values: &mut Vec<f64>, share: f64) -> f64 {
    values.retain(|value| value.is_finite());
    let rank = (values.len() as f64 * share) as usize;
    if values.is_empty() { f64::NAN } else { *values.select_nth_unstable_by(rank, f64::total_cmp).1 }
}

impl TypicalValue {
    /// Returns it for `values` with so much `noise`, and the number of values that it stands for.
    fn of(self, mut values: Vec<f64>, noise: f64) -> (f64, usize) {
        if let Self::Median = self {
            return (quantile(&mut values, 0.5), values.len());
        }
        let step = |(centre, _): (f64, usize), _| {
            let near = values.iter().filter(|value| (*value - centre).abs() <= 3.0 * noise);
            let (sum, count) = near.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
            (sum / count as f64, count)
        };
        (0..3).fold((quantile(&mut values.clone(), BACKGROUND_SHARE), 0), step)
    }
}

/// One field's bins in C order, and the standard deviation of their noise.
struct BinnedField<'a> {
    bins: &'a [f32],
    noise: f64,
}

impl<'a> BinnedField<'a> {
    fn new(bins: &'a [f32]) -> Self {
        // The smallest steps between neighbours lie in the background. A tenth are below 0.178 standard deviations.
        let mut steps = bins.windows(2).map(|pair| f64::from(pair[1] - pair[0]).abs()).collect();
        Self { bins, noise: quantile(&mut steps, 0.1) / 0.178 }
    }
}

impl FlatFieldModel {
    /// Fits `fields` of `shape`, each with so many `bins` in C order. A bin that wasn't seen is NaN.
    ///
    /// Returns `None` if the fields are too dark, or if two halves of them disagree about the illumination.
    pub fn fit(shape: [usize; 2], bins: [usize; 2], fields: &[Vec<f32>]) -> Option<Self> {
        let fields = Vec::from_iter(fields.iter().map(|bins| BinnedField::new(bins)));
        let fit = |method, first: usize, step: usize| {
            Self::fit_by(method, shape, bins, &Vec::from_iter(fields.iter().skip(first).step_by(step)))
        };
        let (mut best, mut least) = (None, LEAST_AGREEMENT);
        for method in METHODS {
            let Some((even, odd)) = fit(method, 0, 2).zip(fit(method, 1, 2)) else { continue };
            let ratios = Vec::from_iter(even.logarithms(bins).zip(odd.logarithms(bins)).map(|(a, b)| a - b));
            let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
            let deviation =
                (ratios.iter().map(|it| (it - mean) * (it - mean)).sum::<f64>() / ratios.len() as f64).sqrt();
            if deviation < least {
                (best, least) = (Some(method), deviation);
            }
            if least <= CLOSE_AGREEMENT {
                break;
            }
        }
        fit(best?, 0, 1)
    }

    /// Takes turns between finding each field's brightness and fitting the flat field.
    fn fit_by(
        (typical, degree): (TypicalValue, usize),
        shape: [usize; 2],
        bins: [usize; 2],
        fields: &[&BinnedField],
    ) -> Option<Self> {
        let degrees = (0..=degree).flat_map(|y| (0..=degree - y).map(move |x| (y, x, 0.0)));
        let terms = degrees.filter(|&(y, x, _)| 2 * y < bins[0] && 2 * x < bins[1]).collect();
        let mut model = Self { shape, terms };
        for _ in 0..ROUNDS {
            let mut flat = Vec::from_iter(model.logarithms(bins).map(libm::exp));
            let middle = quantile(&mut flat.clone(), 0.5);
            flat.iter_mut().for_each(|value| *value /= middle);
            let evened = |field: &BinnedField, bin: usize| f64::from(field.bins[bin]) / flat[bin];
            let level = |field: &BinnedField| {
                typical.of((0..flat.len()).map(|bin| evened(field, bin)).collect(), field.noise).0
            };
            let lit =
                Vec::from_iter(fields.iter().map(|field| (field, level(field))).filter(|it| it.1 > 0.0));
            let noise = quantile(&mut lit.iter().map(|(field, level)| field.noise / level).collect(), 0.5);
            let measured = Vec::from_iter((0..flat.len()).map(|bin| {
                let (value, count) =
                    typical.of(lit.iter().map(|(field, level)| evened(field, bin) / level).collect(), noise);
                (libm::log(value * flat[bin]), count as f64)
            }));
            if 2 * lit.len() < fields.len()
                || 2 * measured.iter().filter(|it| it.0.is_finite()).count() < flat.len()
            {
                return None;
            }
            model.fit_robustly(bins, &measured);
        }
        model.terms.iter().all(|term| term.2.is_finite()).then_some(model)
    }

    /// Fits the logarithm and the weight of each bin, so that dust counts little.
    fn fit_robustly(&mut self, bins: [usize; 2], measured: &[(f64, f64)]) {
        let mut weights = Vec::from_iter(measured.iter().map(|it| it.1));
        for _ in 0..4 {
            self.fit_weighted(bins, measured.iter().map(|it| it.0).zip(weights));
            let residuals =
                Vec::from_iter(self.logarithms(bins).zip(measured).map(|(own, it)| (own - it.0).abs()));
            let scale = 4.0 * quantile(&mut residuals.clone(), 0.5).max(1e-4);
            let weight = |(residual, it): (&f64, &(f64, f64))| {
                let divisor = 1.0 + residual * residual / (scale * scale);
                it.1 / (divisor * divisor)
            };
            weights = residuals.iter().zip(measured).map(weight).collect();
        }
    }

    /// Solves the normal equations of least squares, by Gauss's elimination.
    fn fit_weighted(&mut self, bins: [usize; 2], values: impl Iterator<Item = (f64, f64)>) {
        let ([rows, columns], count) =
            ([0, 1].map(|axis| chebyshev(bins[axis], self.shape[axis])), self.terms.len());
        let (mut equations, mut products) = (vec![vec![0.0; count + 1]; count], Vec::new());
        for (bin, (value, weight)) in values.enumerate().filter(|(_, (value, _))| value.is_finite()) {
            products.clear();
            products.extend(
                self.terms
                    .iter()
                    .map(|&(y, x, _)| rows[bin / bins[1]][y] * columns[bin % bins[1]][x])
                    .chain([value]),
            );
            for (row, equation) in equations.iter_mut().enumerate() {
                let factor = weight * products[row];
                equation.iter_mut().zip(&products).for_each(|(sum, product)| *sum += factor * product);
            }
        }
        for pivot in 0..count {
            let own = equations[pivot].clone();
            for (_, equation) in equations.iter_mut().enumerate().filter(|(row, _)| *row != pivot) {
                let factor = equation[pivot] / own[pivot];
                equation.iter_mut().zip(&own).for_each(|(value, own)| *value -= factor * own);
            }
        }
        self.terms
            .iter_mut()
            .enumerate()
            .for_each(|(row, term)| term.2 = equations[row][count] / equations[row][row]);
    }

    /// Returns the polynomial at the centre of each of so many `parts` of the field, in C order.
    fn logarithms(&self, parts: [usize; 2]) -> impl Iterator<Item = f64> {
        let [rows, columns] = [0, 1].map(|axis| chebyshev(parts[axis], self.shape[axis]));
        rows.into_iter().flat_map(move |row| {
            let mut factors = [0.0; DEGREE + 1];
            self.terms.iter().for_each(|&(y, x, factor)| factors[x] += factor * row[y]);
            Vec::from_iter(
                columns.iter().map(|column| column.iter().zip(factors).map(|(a, b)| a * b).sum::<f64>()),
            )
        })
    }

    /// Whether a model that was read from a file can be used.
    pub fn is_valid(&self) -> bool {
        self.terms.iter().all(|&(y, x, _)| y <= DEGREE && x <= DEGREE)
    }

    /// Returns the flat field in C order. Its highest value is 1.
    pub fn pixels(&self) -> Vec<f32> {
        let highest = self.logarithms(self.shape).fold(f64::MIN, f64::max);
        self.logarithms(self.shape).map(|value| libm::exp(value - highest) as f32).collect()
    }
}
