//! Runs the tasks one by one, as if each were in a process of its own.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::fragment::Fragment;
use super::job::{DistributedJob, Schedule};
use super::tasks::TaskId;
use super::worker::Worker;
use crate::base::{DType, ErrorKind, Result, View, deserialize, serialize};
use crate::formats::InMemory;
use crate::pyramid::job::Job;
use crate::pyramid::options::{EncodingOptions, Factors, LevelOptions, Options, Shards};
use crate::pyramid::tests::{files, per_axis, pixels};
use crate::zarr::{AxisName, PerAxis};

/// Runs every task twice, as a scheduler may, and commits.
fn run_tasks(job: &DistributedJob, source: &View) -> Result<()> {
    let worker: Worker = deserialize(&serialize(&*job.begin()?))?;
    let (mut inboxes, mut sum) = (HashMap::<TaskId, Vec<Fragment>>::new(), Fragment::default());
    for task in job.tasks() {
        let fragments = inboxes.remove(&task.id).unwrap_or_default();
        let block = task.block.map(|block| source.part(&block.region));
        let run = || worker.run(task.id, &task.receivers, block.clone(), &Vec::from_iter(&fragments));
        run()?;
        for (number, fragment) in run()?.iter().enumerate() {
            let fragment = Fragment::from_bytes(&fragment.to_bytes())?;
            match task.receivers.get(number) {
                Some(&receiver) => inboxes.entry(receiver).or_default().push(fragment),
                None => sum = Fragment::sum(&[&sum, &fragment]),
            }
        }
    }
    assert!(inboxes.is_empty());
    job.finish(worker.conclude(&sum), &mut ()).map(drop)
}

fn chunking() -> impl Strategy<Value = ([usize; 3], Option<[usize; 3]>)> {
    let chunks = (1..4_usize, 3..12_usize, 4..20_usize).prop_map(<[usize; 3]>::from);
    (chunks, proptest::option::of([1..4_usize, 1..4, 1..4]))
}

fn encoding((chunks, per_shard): ([usize; 3], Option<[usize; 3]>)) -> EncodingOptions {
    let shards = |counts: [usize; 3]| Shards::Shape(per_axis((0..3).map(|axis| counts[axis] * chunks[axis])));
    EncodingOptions {
        chunks: Some(per_axis(chunks)),
        shards: Some(per_shard.map_or(Shards::None, shards)),
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_blocks_give_the_bytes_of_a_local_write(
        lengths in [1..4_usize, 1..16, 1..24]
            .prop_flat_map(|most| most.map(|most| proptest::collection::vec(0..=most, 1..5))),
        first in chunking(),
        others in proptest::option::weighted(0.3, proptest::collection::vec(chunking(), 4)),
        factors in [1..3_usize, 1..4, 1..4],
        levels in 1..5_usize,
        gather_bytes in 1..4000_usize,
        has_own_blocks in proptest::bool::weighted(0.8),
    ) {
        let mut lengths = lengths.to_vec();
        lengths.iter_mut().for_each(|lengths| lengths[0] += 1);
        let shape: Vec<usize> = lengths.iter().map(|lengths| lengths.iter().sum()).collect();
        let bytes = pixels(&shape, DType::UInt16);
        let view = View::dense(&bytes, DType::UInt16, &shape);

        let level = |chunking| LevelOptions { encoding: encoding(chunking), ..Default::default() };
        let mut options = Options { encoding: encoding(first), ..Options::default() };
        options.metadata.axes = Some(AxisName::parse_all("zyx")?);
        options.pyramid.factors = Some(Factors::Each(PerAxis::InOrder(factors.into())));
        options.pyramid.levels = Some(levels);
        options.pyramid.per_level = others.map(|others| others.into_iter().take(levels).map(level).collect());

        let folder = tempfile::tempdir()?;
        let [local, distributed] = ["local", "distributed"].map(|name| folder.path().join(name));
        let job_at = |path| Job::image(InMemory::new(view.clone()), path, options.clone());
        job_at(&local).run(&mut ())?;

        let lengths = [has_own_blocks.then_some(lengths)];
        let mut job = job_at(&distributed).distribute(&lengths, Schedule::Later, &mut ())?.unwrap();
        job.output_states_mut()[0].gather_bytes = gather_bytes;
        prop_assert!(!distributed.exists());
        run_tasks(&deserialize(&serialize(&job))?, &view)?;
        prop_assert_eq!(files(&distributed), files(&local));
    }
}

#[test]
fn a_block_that_comes_out_differently_stores_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let view = |bytes| View::new(bytes, DType::UInt8, &[2, 2]).unwrap();
    let job = Job::image(InMemory::new(view(&[0; 4])), folder.path(), Options::default());
    let job = job.distribute(&[None], Schedule::Elsewhere, &mut ()).unwrap().unwrap();
    let run = |bytes| job.begin()?.run(job.tasks()[0].id, &[], Some(view(bytes)), &[]).map(drop);
    run(&[0; 4]).unwrap();
    assert_eq!(run(&[1; 4]).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(!folder.path().join("0").exists());
    run(&[0; 4]).unwrap();
}
