//! The `max` and `min` kernels.

use super::float::Float;
use super::windows::WindowKernel;

pub(super) struct IntegerExtreme<const HIGHEST: bool>;

impl<T: Ord + Copy, const HIGHEST: bool> WindowKernel<T> for IntegerExtreme<HIGHEST> {
    #[inline(always)]
    fn small<const N: usize>(window: [T; N]) -> T {
        window.into_iter().fold(window[0], if HIGHEST { T::max } else { T::min })
    }

    #[inline(always)]
    fn any(window: impl Iterator<Item = T>, _: usize, _: &mut Vec<T>) -> T {
        if HIGHEST { window.max() } else { window.min() }.expect("a window has a pixel")
    }
}

pub(super) struct FloatExtreme<const HIGHEST: bool>;

impl<const HIGHEST: bool> FloatExtreme<HIGHEST> {
    #[inline(always)]
    fn pick<T: Float>(a: T, b: T) -> T {
        let better = if a.is_above(b) == HIGHEST { a } else { b };
        if a.is_nan() | b.is_nan() { T::NAN } else { better }
    }
}

impl<T: Float, const HIGHEST: bool> WindowKernel<T> for FloatExtreme<HIGHEST> {
    #[inline(always)]
    fn small<const N: usize>(window: [T; N]) -> T {
        window.into_iter().fold(window[0], Self::pick)
    }

    #[inline(always)]
    fn any(window: impl Iterator<Item = T>, _: usize, _: &mut Vec<T>) -> T {
        let worst = T::round_from(if HIGHEST { f64::NEG_INFINITY } else { f64::INFINITY });
        window.fold(worst, Self::pick)
    }
}
