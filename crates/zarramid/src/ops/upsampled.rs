//! The step that gives each pixel of an image the id that lies under it, in coarser labels.

use super::label_grid::LabelGrid;
use crate::base::{Buffer, Dims, Grid, Region, Result, View, volume};
use crate::formats::{
    Granularity, Inputs, Reader, Receiver, SharedSource, Source, SourceInfo, Step, read_region, step_methods,
};

/// Labels on the grid of an image. Pixels beyond the labels are 0.
pub(crate) struct Upsampled<'a> {
    labels: SharedSource<'a>,
    /// One for each axis.
    grids: Vec<LabelGrid>,
    blocks: Grid,
    info: SourceInfo,
}

impl<'a> Upsampled<'a> {
    /// The result has the shape of `blocks`, and is made in those.
    pub fn new(labels: SharedSource<'a>, grids: Vec<LabelGrid>, blocks: Grid) -> Result<Self> {
        let from = labels.info();
        let info = SourceInfo {
            shape: blocks.shape.to_vec(),
            block: blocks.cell.to_vec(),
            reader_memory: from.reader_memory + 2 * volume(&blocks.cell) * from.dtype.size(),
            ..from.clone().reading(&[from])?
        };
        Ok(Self { labels, grids, blocks, info })
    }

    /// Returns the labels that lie under `region`, if any do.
    fn under(&self, region: &Region) -> Option<Region> {
        let along = |axis: usize| {
            let (grid, range) = (self.grids[axis], region.range(axis));
            let [first, last] =
                [range.start, range.end - 1].map(|index| grid.position(index as f64 + 0.5).floor());
            first as usize..((last + 1.0) as usize).min(self.labels.info().shape[axis])
        };
        let ranges = Vec::from_iter((0..self.grids.len()).map(along));
        ranges.iter().all(|range| !range.is_empty()).then(|| ranges.into_iter().collect())
    }
}

impl Source for Upsampled<'_> {
    step_methods!();
}

impl Step for Upsampled<'_> {
    fn input(&self, _: usize) -> &dyn Source {
        &self.labels
    }

    fn granularity(&self) -> Granularity<'_> {
        Granularity::Block(Some(&self.blocks.cell))
    }

    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        let parts = regions.iter().flat_map(|region| self.blocks.clone().split(region.clone()));
        parts.filter_map(|part| Some((0, self.under(&part)?))).collect()
    }

    fn affected(&self, _: usize, region: &Region) -> Vec<Region> {
        let along = |((range, grid), &length): ((std::ops::Range<usize>, &LabelGrid), &usize)| {
            let [start, end] = [range.start, range.end].map(|edge| (edge as f64 - grid.shift) / grid.zoom);
            if grid.zoom == 0.0 {
                0..length
            } else {
                ((start - 1.0) as usize).min(length)..((end + 1.0) as usize).min(length)
            }
        };
        vec![region.ranges().zip(&self.grids).zip(&self.info.shape).map(along).collect()]
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        Box::new(UpsampledReader { step: self, inputs, coarse: Buffer::default(), fine: Buffer::default() })
    }
}

struct UpsampledReader<'r> {
    step: &'r Upsampled<'r>,
    inputs: Inputs<'r>,
    coarse: Buffer,
    fine: Buffer,
}

impl Reader for UpsampledReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (step, from, last) = (self.step, self.step.labels.info(), region.shape.len() - 1);
        let (size, under) =
            (from.dtype.size(), |axis: usize, index| step.grids[axis].under(index, from.shape[axis]));
        for part in step.blocks.clone().split(region.clone()) {
            let fine = self.fine.reset(part.volume() * size);
            fine.fill(0);
            if let Some(needed) = step.under(&part) {
                read_region(self.inputs.reader(0), from, &needed, &mut self.coarse)?;
                let columns =
                    Vec::from_iter(part.range(last).map(|x| Some(under(last, x)? - needed.start[last])));
                for (index, row) in
                    part.without_axis(last).indices().zip(fine.chunks_mut(columns.len() * size))
                {
                    let index = index
                        .iter()
                        .enumerate()
                        .map(|(axis, &at)| under(axis, at))
                        .chain([Some(needed.start[last])]);
                    let Some(index) = index.collect::<Option<Dims>>() else { continue };
                    let ids = &self.coarse[needed.position(&index) * size..];
                    for (pixel, x) in row.chunks_mut(size).zip(&columns) {
                        x.iter().for_each(|x| pixel.copy_from_slice(&ids[x * size..][..size]));
                    }
                }
            }
            receive(&part, &View::dense(fine, from.dtype, &part.shape))?;
        }
        Ok(())
    }
}
