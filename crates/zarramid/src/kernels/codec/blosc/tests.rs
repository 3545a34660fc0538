//! Test data shared by the run encoders, and the test of run detection.

use proptest::prelude::*;

use super::runs::{MIN_RUN, Runs, TAIL};
use crate::base::Vectors;

/// Generates streams with short and long runs at any alignment.
pub fn streams() -> impl Strategy<Value = Vec<u8>> {
    let run = (0..4_u8, prop_oneof![8 => 1..12_usize, 3 => 12..300_usize, 1 => 2000..2400_usize]);
    let noise = prop::collection::vec(any::<u8>(), 0..300);
    let piece = prop_oneof![9 => run.prop_map(|(byte, len)| vec![byte; len]), 1 => noise];
    let pieces = prop::collection::vec(piece, 1..40).prop_map(|pieces| pieces.concat());
    pieces.prop_filter("too short", |stream| stream.len() > 64)
}

/// Returns bytes that are drawn evenly from this many `values`.
pub fn noise(len: usize, values: u64) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| ((state >> 40) % values) as u8).take(len).collect()
}

pub fn seeded() -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig { rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_long_run_is_found_on_every_path(stream in streams()) {
        let (mut expected, mut at) = (Vec::new(), 0);
        for run in stream[..stream.len() - TAIL].chunk_by(u8::eq) {
            expected.extend((run.len() > MIN_RUN).then_some(at + 1..at + run.len()));
            at += run.len();
        }
        for vectors in [Vectors::detect(), Vectors::portable()] {
            let mut runs = Runs::default();
            runs.find(vectors, &stream);
            prop_assert_eq!(&Vec::from_iter(runs.iter()), &expected);
        }
    }
}
