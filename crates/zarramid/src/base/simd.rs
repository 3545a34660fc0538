//! The choice of vector instructions, made at run time.

use fearless_simd::Level;

/// The instructions that kernels may use. Results never depend on it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Vectors(Level);

impl Vectors {
    /// The best that this CPU has, unless `ZARRAMID_SIMD=portable` is set.
    pub fn detect() -> Self {
        match std::env::var_os("ZARRAMID_SIMD") {
            Some(choice) if choice == "portable" => Self::portable(),
            _ => Self(Level::new()),
        }
    }

    /// What every CPU of this architecture has: SSE2, or NEON.
    pub fn portable() -> Self {
        Self(Level::baseline())
    }

    /// For kernels that are written with explicit vectors.
    pub fn level(self) -> Level {
        self.0
    }

    /// Runs a plain loop that the compiler vectorises. It, and all that it calls, must be
    /// `#[inline(always)]`, or it is compiled for the portable instructions alone.
    #[inline(always)]
    pub fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.0.as_avx2() {
            return fearless_simd::Simd::vectorize(avx2, kernel);
        }
        kernel()
    }
}

impl Default for Vectors {
    fn default() -> Self {
        Self::detect()
    }
}

/// Asks for `len` bytes to be brought into the first or second `LEVEL` of the cache. The CPU's own
/// guesses end with each row or page.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch<const LEVEL: u8>(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..len).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        let ask = if LEVEL == 1 { _mm_prefetch::<_MM_HINT_T0> } else { _mm_prefetch::<_MM_HINT_T1> };
        // SAFETY: every x86-64 CPU has the instruction, and it is a hint that ignores bad addresses.
        unsafe { ask(start.wrapping_add(line).cast()) };
    }
}
