//! The `mode` kernels: the most frequent value, or the lowest on a tie.

use std::cmp::Reverse;
use std::ops::Add;

use super::windows::WindowKernel;

/// With `SKIP_ZERO`, zeros get no votes.
pub(super) struct Mode<const SKIP_ZERO: bool>;

impl<T, const SKIP_ZERO: bool> WindowKernel<T> for Mode<SKIP_ZERO>
where
    T: Ord + Copy + From<bool> + Add<Output = T>,
{
    #[inline(always)]
    fn small<const N: usize>(window: [T; N]) -> T {
        if let [a, b, c, d] = window[..] {
            return of_four::<T, SKIP_ZERO>(a, b, c, d);
        }
        // Votes are counted in `T`, so that they fill the same vector lanes as the pixels.
        let zero = T::from(false);
        let (mut best, mut most) = (zero, zero);
        for first in 0..N {
            // A value's first appearance sees all its votes; later ones see fewer, and lose.
            let value = window[first];
            let mut votes = T::from(true);
            for &other in &window[first + 1..] {
                votes = votes + T::from(other == value);
            }
            let eligible = !SKIP_ZERO | (value != zero);
            let wins = eligible & ((votes > most) | ((votes == most) & (value < best)));
            best = if wins { value } else { best };
            most = if wins { votes } else { most };
        }
        best
    }

    fn any(window: impl Iterator<Item = T> + Clone, _: usize, votes: &mut Vec<T>) -> T {
        let zero = T::from(false);
        let first = window.clone().next().unwrap_or(zero);
        if window.clone().all(|value| value == first) {
            return first;
        }
        votes.clear();
        window.filter(|&value| !SKIP_ZERO || value != zero).for_each(|value| votes.push(value));
        votes.sort_unstable();
        votes.chunk_by(T::eq).min_by_key(|run| Reverse(run.len())).map_or(zero, |run| run[0])
    }
}

/// Sorts the pixels, which takes half as many steps as counting their votes.
#[inline(always)]
fn of_four<T: Ord + Copy + From<bool>, const SKIP_ZERO: bool>(a: T, b: T, c: T, d: T) -> T {
    let ordered = |a: T, b: T| if a < b { (a, b) } else { (b, a) };
    let ((a, b), (c, d)) = (ordered(a, b), ordered(c, d));
    let ((a, c), (b, d)) = (ordered(a, c), ordered(b, d));
    let (b, c) = ordered(b, c);
    let counts = |value: T| !SKIP_ZERO | (value != T::from(false));
    let or = |value: T, other: T| if counts(value) { value } else { other };
    let is_later_pair = ((b == c) | (c == d)) & counts(c) & !((a == b) & counts(a));
    if is_later_pair { c } else { or(a, or(b, or(c, d))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorting_four_pixels_gives_what_counting_does() {
        for number in 0..5_i8.pow(3) {
            for last in -2..3 {
                let window = [number % 5 - 2, number / 5 % 5 - 2, number / 25 - 2, last];
                let (pixels, votes) = (window.into_iter(), &mut Vec::new());
                assert_eq!(Mode::<true>::small(window), Mode::<true>::any(pixels.clone(), 4, votes));
                assert_eq!(Mode::<false>::small(window), Mode::<false>::any(pixels, 4, votes));
            }
        }
    }
}
