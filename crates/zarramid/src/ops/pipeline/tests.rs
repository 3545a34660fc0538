//! The counts of a pipeline are exact: nothing is read twice, and nothing is kept for a read that never comes.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{PipelinePass, PixelStore, Wanted};
use crate::base::{Buffer, DType, Grid, Indices, Region, Result, Slice, View};
use crate::formats::{
    AxisPart, Blend, Fused, Reader, Receiver, SharedSource, Source, SourceInfo, read_region,
};
use crate::kernels::Projection;
use crate::ops::{BlockFunction, BlockLayout, BlockPosition, Mapped, Tiling, concat, project, select_parts};
use crate::storage::SpillFile;
use crate::zarr::{AxisName, PerAxis};

/// Notes each block that it reads or maps.
struct Logged {
    info: SourceInfo,
    blocks: Mutex<Vec<Region>>,
}

impl Source for Logged {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self)
    }
}

impl Reader for &Logged {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (blocks, whole) =
            (Grid::new(&self.info.shape, &self.info.block), Region::whole(&self.info.shape));
        blocks.clone().split(region.clone()).try_for_each(|part| {
            self.blocks.lock().push(blocks.touching(&part));
            let pixels =
                Vec::from_iter(part.clone().indices().map(|at| (whole.position(&at) * 37 % 251) as u8));
            receive(&part, &View::dense(&pixels, DType::UInt8, &part.shape))
        })
    }
}

impl BlockFunction for Logged {
    fn call(
        &self,
        position: &BlockPosition,
        pixels: &View,
        deliver: &mut dyn FnMut(&View) -> Result<()>,
    ) -> Result<()> {
        self.blocks.lock().push(position.region.clone());
        let reversed = Vec::from_iter(pixels.as_bytes().unwrap().iter().rev().copied());
        deliver(&View::dense(&reversed, DType::UInt8, pixels.shape()))
    }
}

fn logged(block: &[usize], all: &mut Vec<Arc<Logged>>) -> Arc<Logged> {
    let mut info = SourceInfo { block: block.into(), ..SourceInfo::new("test", &[3, 13, 17], DType::UInt8) };
    info.description.axes = [AxisName::Z, AxisName::Y, AxisName::X].map(Into::into).into();
    all.push(Arc::new(Logged { info, blocks: Mutex::default() }));
    all[all.len() - 1].clone()
}

fn add_step(
    source: SharedSource<'static>,
    [kind, a, b, c]: [usize; 4],
    all: &mut Vec<Arc<Logged>>,
) -> SharedSource<'static> {
    let part = |(axis, &length): (usize, &usize)| {
        let (start, step) = ([a, b, c][axis] % length.min(3), 1 + [b, c, a][axis] % 3);
        AxisPart::Kept(match (kind, axis) {
            (2, 1) => Indices::of_list([c, a, c].map(|it| it % length).into()),
            _ => Indices::Even(Slice { start, step, count: (length - start).div_ceil(step) }),
        })
    };
    match kind {
        1 | 2 => {
            select_parts(source.clone(), &Vec::from_iter(source.info().shape.iter().enumerate().map(part)))
                .unwrap()
        }
        3 => concat(vec![source.clone(), source], [AxisName::Z, AxisName::Y, AxisName::X][a % 3]).unwrap(),
        4 => concat(vec![project(source, AxisName::Z, Projection::Mean).unwrap()], AxisName::Z).unwrap(),
        5 => {
            let scale = source.info().description.axes[2].scale;
            let at = |x: usize| PerAxis::ByName(vec![(AxisName::X, x as f64 * scale)]);
            let blend = [Blend::None, Blend::Linear][b % 2];
            Arc::new(Fused::new(vec![source.clone(), source], Some(&[at(0), at(1 + a)]), blend).unwrap())
        }
        _ => {
            let blocks =
                BlockLayout::Shape(PerAxis::InOrder([1 + a % 2, 2 + b, 2 + c].map(|it| it as i64).into()));
            let tiling = Tiling::new(source.info(), Some(&blocks), &PerAxis::All(a as i64 % 3)).unwrap();
            Arc::new(Mapped::new(logged(&[1; 3], all), source, tiling, None, None).unwrap())
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_block_is_read_once_and_nothing_is_left(
        block in [1..3_usize, 1..9_usize, 2..9_usize],
        steps in prop::collection::vec([0..8_usize, 0..7_usize, 0..7_usize, 0..7_usize], 1..4),
        reads in [1..3_usize, 1..12_usize, 1..12_usize],
        limit in prop::sample::select(vec![0, 100, 1 << 20]),
    ) {
        let (mut all, folder) = (Vec::new(), tempfile::tempdir().unwrap());
        let mut chain: Vec<SharedSource> = vec![logged(&block, &mut all)];
        steps.into_iter().for_each(|step| chain.push(add_step(chain[chain.len() - 1].clone(), step, &mut all)));
        let roots = [chain[chain.len() - 1].clone(), chain[chain.len() / 2].clone()];
        // A checkerboard of reads, as a resume might ask for.
        let is_wanted = |region: &Region| region.start.iter().zip(reads).map(|(at, length)| at / length).sum::<usize>() % 2 == 0;
        let wanted = |root: &SharedSource| {
            let grid = Grid::new(&root.info().shape, &reads);
            move |region: &Region| Vec::from_iter(grid.clone().split(region.clone()).filter(is_wanted))
        };
        let store = PixelStore::new(limit, SpillFile::new(folder.path().into()));
        let pipeline = PipelinePass::new(roots.iter().map(|it| (it.clone(), Box::new(wanted(it)) as Wanted)).collect(), true, store);

        let (mut results, mut buffer) = (Vec::new(), Buffer::default());
        for (number, root) in roots.iter().enumerate() {
            for region in wanted(root)(&Region::whole(&root.info().shape)) {
                read_region(&mut *pipeline.reader(number), root.info(), &region, &mut buffer).unwrap();
                results.push((root, region, buffer.to_vec()));
            }
        }
        prop_assert!(pipeline.is_drained());
        for source in &all {
            let blocks = source.blocks.lock().clone();
            prop_assert_eq!(blocks.len(), HashSet::<_>::from_iter(&blocks).len());
        }
        for (root, region, pixels) in results {
            read_region(&mut *root.reader(), root.info(), &region, &mut buffer).unwrap();
            prop_assert_eq!(pixels, buffer.to_vec());
        }
    }
}
