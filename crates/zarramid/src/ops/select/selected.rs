//! The step that reads chosen indices of each axis.

use std::ops::Range;

use crate::base::{Dims, Indices, Region, Result, Slice, selected, spanned};
use crate::formats::{
    Granularity, Inputs, Reader, Receiver, SharedSource, Source, SourceInfo, Step, read_checked, step_methods,
};
use crate::zarr::{AxisName, Channel};

/// A source with the axes of its input, and the chosen indices on each.
pub(crate) struct Selected<'a> {
    source: SharedSource<'a>,
    indices: Vec<Indices>,
    /// On each axis, a read with a step never crosses a multiple of this, so that it skips the blocks in between.
    strides: Dims,
    pub(super) info: SourceInfo,
}

/// Evenly spaced indices on one axis, which are read together.
#[derive(Clone)]
struct IndexRun {
    /// The position of the first index in the selection.
    position: usize,
    slice: Slice,
    /// What is read for them. It reaches up to the next index, so that it doesn't matter where a run is cut.
    span: Range<usize>,
}

/// Returns every way to take one item from each list.
fn combinations<T: Clone>(lists: Vec<Vec<T>>) -> impl Iterator<Item = Vec<T>> {
    let indices = Region::from_iter(lists.iter().map(|list| 0..list.len())).indices();
    indices.map(move |index| lists.iter().zip(index).map(|(list, at)| list[at].clone()).collect())
}

impl<'a> Selected<'a> {
    pub(crate) fn of_slices(source: SharedSource<'a>, slices: &[Slice]) -> Self {
        Self::new(source, slices.iter().copied().map(Indices::Even).collect())
    }

    /// The description stays that of `source` until [`describe`](Self::describe) is called.
    pub(super) fn new(source: SharedSource<'a>, indices: Vec<Indices>) -> Self {
        let (from, block) = (source.info(), source.info().typical_block());
        let shrunk = |lengths: &[usize]| {
            let along = |(indices, &length): (&Indices, &usize)| match indices {
                Indices::Even(slice) => length.div_ceil(slice.step).min(slice.count),
                Indices::Uneven(_) => 1,
            };
            indices.iter().zip(lengths).map(along).collect()
        };
        let mut strides = Dims::from_iter(
            block
                .iter()
                .zip(&from.efficient_read)
                .map(|(&block, &read)| if block > 1 { block } else { read }),
        );
        strides
            .last_mut()
            .into_iter()
            .filter(|_| block.last() == Some(&1))
            .for_each(|last| *last = usize::MAX);
        let cuts_blocks = |(indices, &block): (&Indices, &usize)| !indices.at(0).is_multiple_of(block);
        let info = SourceInfo {
            shape: indices.iter().map(Indices::count).collect(),
            block: shrunk(&block),
            efficient_read: shrunk(&from.efficient_read),
            has_overlaps: from.has_overlaps || indices.iter().zip(&block).rev().take(2).any(cuts_blocks),
            stored: None,
            tiles: None,
            ..from.clone()
        };
        let mut this = Self { source: source.clone(), indices, strides, info };
        let within = |read: &Vec<Region>| Vec::from_iter(read.iter().flat_map(|region| this.showing(region)));
        this.info.reads =
            from.reads.as_ref().map(|reads| reads.iter().map(within).filter(|it| !it.is_empty()).collect());
        this
    }

    /// Makes the coordinates and channels those of the chosen pixels.
    pub(super) fn describe(&mut self) {
        let SourceInfo { origin, description, notices, .. } = &mut self.info;
        for (axis, indices) in description.axes.iter_mut().zip(&self.indices) {
            if axis.name == AxisName::C {
                let channel =
                    |index| description.channels.get(index).cloned().unwrap_or_else(Channel::default);
                description.channels =
                    indices.iter().take_while(|_| !description.channels.is_empty()).map(channel).collect();
            } else if let Indices::Even(slice) = indices {
                axis.translation += slice.start as f64 * axis.scale;
                axis.scale *= if slice.count > 1 { slice.step as f64 } else { 1.0 };
            } else if *axis != axis.name.into() {
                *axis = axis.name.into();
                notices.push(format!(
                    "{origin}: the chosen indices of {} are not evenly spaced, so that axis gets no spacing or unit",
                    axis.name
                ));
            }
        }
    }

    /// Returns the boxes of the selection that show `region` of the input.
    fn showing(&self, region: &Region) -> impl Iterator<Item = Region> + use<> {
        let positions =
            self.indices.iter().zip(region.ranges()).map(|(indices, range)| indices.positions_in(&range));
        combinations(positions.collect()).map(Region::from_iter)
    }

    /// Returns the reads that give `region` of the selection, each with a run on every axis.
    fn reads(&self, region: &Region) -> impl Iterator<Item = Vec<IndexRun>> + use<> {
        let runs = |((indices, &stride), positions): ((&Indices, &usize), Range<usize>)| match *indices {
            Indices::Even(all @ Slice { step: 1, .. }) => {
                let slice = all.part(positions.clone());
                vec![IndexRun {
                    position: positions.start,
                    slice,
                    span: slice.start..slice.start + slice.count,
                }]
            }
            Indices::Even(all) if all.step < stride => {
                let run = |pair: &[usize]| {
                    let slice = all.part(positions.start + pair[0]..positions.start + pair[1]);
                    let last = slice.index(slice.count - 1);
                    let end = (last + all.step).min((last / stride + 1).saturating_mul(stride));
                    IndexRun {
                        position: positions.start + pair[0],
                        slice,
                        span: slice.start..end.min(all.index(all.count - 1) + 1),
                    }
                };
                all.part(positions.clone()).borders(stride).windows(2).map(run).collect()
            }
            _ => {
                let span = |position| indices.at(position)..indices.at(position) + 1;
                positions
                    .map(|position| IndexRun { position, slice: span(position).into(), span: span(position) })
                    .collect()
            }
        };
        combinations(self.indices.iter().zip(&self.strides).zip(region.ranges()).map(runs).collect())
    }
}

fn span(runs: &[IndexRun]) -> Region {
    runs.iter().map(|run| run.span.clone()).collect()
}

impl Source for Selected<'_> {
    step_methods!();

    fn occupied(&self) -> Option<Vec<Region>> {
        Some(self.source.occupied()?.iter().flat_map(|region| self.showing(region)).collect())
    }
}

impl Step for Selected<'_> {
    fn input(&self, _: usize) -> &dyn Source {
        &self.source
    }

    fn granularity(&self) -> Granularity<'_> {
        Granularity::Region
    }

    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        regions.iter().flat_map(|region| self.reads(region)).map(|runs| (0, span(&runs))).collect()
    }

    fn affected(&self, _: usize, region: &Region) -> Vec<Region> {
        let with_reach = |(indices, range): (&Indices, Range<usize>)| match indices {
            Indices::Even(slice) => range.start.saturating_sub(slice.step - 1)..range.end,
            Indices::Uneven(_) => range,
        };
        self.showing(&self.indices.iter().zip(region.ranges()).map(with_reach).collect()).collect()
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        Box::new(SelectedReader { step: self, inputs })
    }
}

struct SelectedReader<'r> {
    step: &'r Selected<'r>,
    inputs: Inputs<'r>,
}

impl Reader for SelectedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        for runs in self.step.reads(region) {
            let slices = Vec::from_iter(runs.iter().map(|run| run.slice));
            let place =
                Region::from_iter(runs.iter().map(|run| run.position..run.position + run.slice.count));
            let steps = Dims::from_iter(slices.iter().map(|slice| slice.step));
            read_checked(
                self.inputs.reader(0),
                self.step.source.info(),
                &span(&runs),
                &mut |piece, pixels| {
                    let found = selected(&slices, piece);
                    if found.is_empty() {
                        return Ok(());
                    }
                    receive(
                        &found.placed_in(&place),
                        &pixels.part(&spanned(&slices, &found).relative_to(piece)).stepped(&steps),
                    )
                },
            )?;
        }
        Ok(())
    }
}
