//! A channel's contrast window, from a sample of its values.

use super::omero::Contrast;
use crate::base::DType;

pub(crate) const PERCENTILES: [f64; 2] = [0.1, 99.9];

pub(crate) fn contrast(mut values: Vec<f64>, dtype: DType) -> Contrast {
    if values.is_empty() {
        values.push(0.0);
    }
    let [lowest, start, end, highest] =
        [0.0, PERCENTILES[0], PERCENTILES[1], 100.0].map(|percent| percentile(&mut values, percent));
    // Viewers divide by the window's width, so widen it for a sparse or constant channel.
    let range =
        dtype.integer_range().map_or((lowest, highest), |(lowest, highest)| (lowest as f64, highest as f64));
    let nudge = (start.abs() * f64::EPSILON).max(1.0);
    let window = match (start < end, lowest < highest) {
        (true, _) => (start, end),
        (false, true) => (lowest, highest),
        (false, false) if start >= range.1 && start > range.0 || start == f64::MAX => (start - nudge, start),
        (false, false) => (start, start + nudge),
    };
    Contrast { range, window }
}

/// Computes a percentile, interpolating linearly between the two nearest ranks as numpy does.
pub(crate) fn percentile(values: &mut [f64], percent: f64) -> f64 {
    let rank = percent / 100.0 * (values.len() - 1) as f64;
    let (_, &mut below, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let above = above.iter().copied().min_by(f64::total_cmp).unwrap_or(below);
    // Halving first keeps the subtraction from overflowing.
    below + (above / 2.0 - below / 2.0) * rank.fract() * 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_never_empty() {
        assert_eq!(contrast(vec![7.0; 5], DType::UInt8).window, (7.0, 8.0));
        assert_eq!(contrast(vec![255.0; 5], DType::UInt8).window, (254.0, 255.0));
        assert_eq!(contrast(Vec::new(), DType::Float32).window, (0.0, 1.0));
        assert_eq!(contrast([vec![0.0; 5000], vec![9.0]].concat(), DType::UInt8).window, (0.0, 9.0));
    }
}
