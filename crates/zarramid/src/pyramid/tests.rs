//! Tests of whole jobs, with the most awkward sources that `Source` allows, and helpers for other tests.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::job::Job;
use super::options::{Factors, Options, Shards};
use crate::base::{Buffer, DType, Dims, ErrorKind, Grid, Region, Result, Vectors, View, volume};
use crate::formats::{InMemory, Reader, Receiver, Source, SourceInfo};
use crate::kernels::Method;
use crate::zarr::{AxisName, PerAxis};

/// An empty range of operations, for a `Faulty` store that never fails.
pub(super) const NEVER: std::ops::Range<usize> = 0..0;

/// The contents of files, by relative path.
pub(super) type State = BTreeMap<PathBuf, Vec<u8>>;

pub(super) fn files(root: &Path) -> State {
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            match path.is_dir() {
                true => folders.push(path),
                false => {
                    drop(found.insert(path.strip_prefix(root).unwrap().into(), std::fs::read(&path).unwrap()))
                }
            }
        }
    }
    found
}

pub(super) fn restore(state: &State, root: &Path) {
    for (file, bytes) in state {
        std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
        std::fs::write(root.join(file), bytes).unwrap();
    }
}

pub(super) fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

pub(super) fn has_private_folder(folder: &Path) -> bool {
    let folders =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    folder.ends_with(".zarramid") || folders.into_iter().any(|folder| has_private_folder(&folder))
}

/// Makes pixels with few distinct values, and with runs of zeros so that some chunks are left out.
pub(super) fn pixels(shape: &[usize], dtype: DType) -> Buffer {
    let mut buffer = Buffer::default();
    for (at, byte) in buffer.reset(volume(shape) * dtype.size()).iter_mut().enumerate() {
        *byte = if at % 3000 < 1000 { 0 } else { (at.wrapping_mul(0x9e37_79b9) >> 13) as u8 % 5 };
    }
    buffer
}

/// A source that delivers its blocks in reverse order, and counts the reads of each.
pub(super) struct Blocks<'a> {
    view: View<'a>,
    info: SourceInfo,
    pub reads: Mutex<HashMap<Dims, usize>>,
}

impl<'a> Blocks<'a> {
    pub fn new(view: View<'a>, block: &[usize]) -> Self {
        let info =
            SourceInfo { block: block.to_vec(), ..SourceInfo::new("blocks", view.shape(), view.dtype()) };
        Self { view, info, reads: Mutex::default() }
    }

    fn grid(&self) -> Grid {
        Grid::new(&self.info.shape, &self.info.block)
    }
}

impl Source for Blocks<'_> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &Blocks<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        for index in Vec::from_iter(self.grid().touching(region).indices()).into_iter().rev() {
            let piece = self.grid().region(&index).intersect(region);
            *self.reads.lock().entry(index).or_default() += 1;
            receive(&piece, &self.view.part(&piece))?;
        }
        Ok(())
    }
}

pub(super) fn per_axis(values: impl IntoIterator<Item = usize>) -> PerAxis<i64> {
    PerAxis::InOrder(values.into_iter().map(|value| value as i64).collect())
}

proptest! {
    #![proptest_config(Config {
        cases: 150, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn each_block_is_read_once_and_the_bytes_never_change(
        shape in (1..12_usize, 1..50_usize, 1..90_usize).prop_map(<[usize; 3]>::from),
        block in (1..6_usize, 1..60_usize, 1..100_usize).prop_map(<[usize; 3]>::from),
        chunks in (1..5_usize, 5..24_usize, 9..70_usize).prop_map(<[usize; 3]>::from),
        per_shard in proptest::option::of([1..4_usize, 1..4, 1..4]),
        factors in [1..3_usize, 1..4, 1..4],
        levels in 1_usize..5,
        method in proptest::sample::select(&Method::ALL),
        dtype in proptest::sample::select(&[DType::UInt8, DType::Int16, DType::UInt32, DType::Int64]),
        threads in 1_usize..5,
        spills in any::<bool>(),
    ) {
        let bytes = pixels(&shape, dtype);
        let view = View::dense(&bytes, dtype, &shape);
        let shards = per_shard.map(|counts| per_axis((0..3).map(|axis| counts[axis] * chunks[axis])));
        let mut options = Options::default();
        options.metadata.axes = Some(AxisName::parse_all("zyx")?);
        options.encoding.chunks = Some(per_axis(chunks));
        options.encoding.shards = shards.map(Shards::Shape);
        options.pyramid.factors = Some(Factors::Each(PerAxis::InOrder(factors.into())));
        options.pyramid.levels = Some(levels);
        options.pyramid.method = Some(method);
        options.limits.threads = Some(1);
        let folder = tempfile::tempdir()?;
        let mut plain = Job::image(InMemory::new(view.clone()), folder.path().join("plain"), options.clone());
        plain.vectors = Vectors::portable();
        plain.run(&mut ())?;

        let source = Blocks::new(view, &block);
        options.limits.threads = Some(threads);
        let mut awkward = Job::image(&source, folder.path().join("awkward"), options);
        if spills {
            // The smallest accepted budget leaves no memory for parking, which forces a spill.
            awkward.options.limits.memory = Some(64);
            while awkward.plan().is_err() {
                awkward.options.limits.memory = awkward.options.limits.memory.map(|memory| memory * 5 / 4);
            }
        }
        awkward.run(&mut ())?;

        prop_assert_eq!(files(&folder.path().join("awkward")), files(&folder.path().join("plain")));
        let reads = source.reads.lock();
        prop_assert_eq!(reads.len(), source.grid().cells().volume());
        prop_assert!(reads.values().all(|&count| count == 1));
    }
}

#[test]
fn a_source_that_skips_pixels_is_refused_and_leaves_nothing() {
    struct Silent(SourceInfo);
    impl Source for Silent {
        fn info(&self) -> &SourceInfo {
            &self.0
        }

        fn reader(&self) -> Box<dyn Reader + '_> {
            Box::new(self)
        }
    }
    impl Reader for &Silent {
        fn read(&mut self, _: &Region, _: &mut Receiver) -> Result<()> {
            Ok(())
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let source = Silent(SourceInfo::new("silent", &[4, 4], DType::UInt8));
    let error = Job::image(source, folder.path().join("a/b"), Options::default()).run(&mut ()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
