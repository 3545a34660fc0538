//! Run-time selection of SIMD instructions.

use fearless_simd::Level;

/// The SIMD instruction set that kernels may use. Results never depend on it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Vectors(Level);

impl Vectors {
    /// Returns the best instruction set of this CPU, unless `ZARRAMID_SIMD=portable` is set.
    pub fn detect() -> Self {
        match std::env::var_os("ZARRAMID_SIMD") {
            Some(choice) if choice == "portable" => Self::portable(),
            _ => Self(Level::new()),
        }
    }

    /// Returns the baseline of this architecture: SSE2 or NEON.
    pub fn portable() -> Self {
        Self(Level::baseline())
    }

    /// The level to pass to `dispatch!`, for kernels with explicit SIMD code.
    pub fn level(self) -> Level {
        self.0
    }

    /// Runs a loop that the compiler auto-vectorises. `kernel` and everything it calls must be
    /// `#[inline(always)]`, or they are compiled only for the baseline instructions.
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

/// Prefetches `len` bytes into the L1 or L2 cache. Hardware prefetching stops at row and page ends.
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
