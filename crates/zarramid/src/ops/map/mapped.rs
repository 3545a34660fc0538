//! A source that applies a function to each block of another source.

use std::sync::Arc;

use super::call_limit::CallLimit;
use super::tiling::{BlockPosition, Tiling};
use crate::base::{Buffer, DType, Error, ErrorKind, Fill, Region, Result, Scalar, View, refuse};
use crate::formats::{
    Granularity, Inputs, Reader, Receiver, SharedSource, Source, SourceInfo, Step, read_region, step_methods,
};
use crate::ops::alignment::{grid_difference, has_coordinates};

/// The function that [`Mapped`] applies to each block.
pub trait BlockFunction: Send + Sync {
    /// Processes a block with its halo, little-endian and in C order, and passes the result to `deliver`
    /// once.
    fn call(
        &self,
        position: &BlockPosition,
        pixels: &View,
        deliver: &mut dyn FnMut(&View) -> Result<()>,
    ) -> Result<()>;

    /// Like [`call`](Self::call), with the block of each source. Implement it for [`Mapped::of_several`].
    fn call_on_several(
        &self,
        position: &BlockPosition,
        pixels: &[View],
        deliver: &mut dyn FnMut(&View) -> Result<()>,
    ) -> Result<()> {
        match pixels {
            [only] => self.call(position, only, deliver),
            _ => refuse!("the function takes one source, not {}. Implement call_on_several", pixels.len()),
        }
    }
}

/// A source that applies a [`BlockFunction`] lazily. A write calls it once per block, on several threads.
///
/// Pixels outside every block keep the first source's value if the type is unchanged, and are 0 otherwise.
pub struct Mapped<'a> {
    sources: Vec<SharedSource<'a>>,
    function: Arc<dyn BlockFunction + 'a>,
    tiling: Tiling,
    call_limit: CallLimit,
    pub(crate) info: SourceInfo,
}

impl<'a> Mapped<'a> {
    /// Wraps `source`. Results must be `dtype`, by default the source's. At most `concurrency` calls run at
    /// once.
    pub fn new(
        function: Arc<dyn BlockFunction + 'a>,
        source: Arc<dyn Source + 'a>,
        tiling: Tiling,
        dtype: Option<DType>,
        concurrency: Option<i64>,
    ) -> Result<Self> {
        Self::of_several(function, vec![source], tiling, dtype, concurrency)
    }

    /// Like [`new`](Self::new), for a function of several `sources` on one grid. The result is described like the first.
    pub fn of_several(
        function: Arc<dyn BlockFunction + 'a>,
        sources: Vec<Arc<dyn Source + 'a>>,
        tiling: Tiling,
        dtype: Option<DType>,
        concurrency: Option<i64>,
    ) -> Result<Self> {
        let all = Vec::from_iter(sources.iter().map(Source::info));
        let Some(&from) = all.first() else { refuse!("there is no source to map. Give at least one") };
        let placed = *all.iter().find(|info| has_coordinates(info)).unwrap_or(&from);
        for own in &all {
            let remedy =
                "The sources of one function must lie on one grid. Use select to take the same part of each";
            grid_difference(own, placed, None).map_or(Ok(()), |it| it.refuse(own, placed, remedy))?;
        }
        if *tiling.shape != *from.shape {
            refuse!(
                from.origin,
                "the tiling is for another shape, {:?}. Make a tiling for this source",
                tiling.shape
            );
        }
        let dtype = dtype.unwrap_or(from.dtype);
        let reads = (0..tiling.count()).map(|number| tiling.owned(number));
        let pixel_size = all.iter().map(|info| info.dtype.size()).sum::<usize>() + dtype.size();
        let mut info = SourceInfo {
            is_computed: true,
            dtype,
            block: tiling.typical_block().to_vec(),
            reads: Some(reads.filter(|boxes| !boxes.is_empty()).collect()),
            // The reader and the function each hold a copy of the input and of the output.
            reader_memory: tiling
                .largest()
                .saturating_mul(2 * pixel_size)
                .saturating_add(all.iter().map(|info| info.reader_memory).max().unwrap_or(0)),
            fill_value: from.fill_value.filter(|_| dtype == from.dtype),
            ..from.clone().reading(&all)?
        };
        for own in &all {
            let mut sides = tiling.halo.iter().zip(&info.block).zip(own.typical_block()).rev().take(2);
            info.has_overlaps |=
                sides.any(|((&halo, ours), theirs)| halo > 0 || !ours.is_multiple_of(theirs));
        }
        if !has_coordinates(from) && !placed.description.axes.is_empty() {
            info.description.axes = placed.description.axes.clone();
        }
        // The source's contrast limits don't apply to the result.
        info.description.channels.iter_mut().for_each(|channel| channel.window = None);
        info.description.label.take_if(|_| dtype.is_float());
        // Neither do the colours and properties of its label ids.
        info.description.label.iter_mut().for_each(|label| label.clear());
        Ok(Self { sources, function, tiling, call_limit: CallLimit::new(concurrency)?, info })
    }

    /// Returns each block that owns pixels of `region`, with those pixels.
    fn blocks_in(&self, region: &Region) -> impl Iterator<Item = (BlockPosition, Vec<Region>)> {
        let owned = |number| {
            let position = self.tiling.position(number);
            let parts = self.tiling.uncovered(position.region.intersect(region), number + 1);
            (!parts.is_empty()).then_some((position, parts))
        };
        self.tiling.touching(region).into_iter().filter_map(owned)
    }

    fn keeps_gaps(&self) -> bool {
        self.info.dtype == self.sources[0].info().dtype
    }
}

impl Source for Mapped<'_> {
    step_methods!();
}

impl Step for Mapped<'_> {
    fn input_count(&self) -> usize {
        self.sources.len()
    }

    fn input(&self, number: usize) -> &dyn Source {
        &self.sources[number]
    }

    fn granularity(&self) -> Granularity<'_> {
        Granularity::Block(self.tiling.block())
    }

    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        let mut blocks =
            Vec::from_iter(regions.iter().flat_map(|it| self.blocks_in(it)).map(|(position, _)| position));
        blocks.dedup();
        let inputs =
            blocks.iter().flat_map(|block| (0..self.sources.len()).map(|input| (input, block.outer.clone())));
        let gaps =
            regions.iter().filter(|_| self.keeps_gaps()).flat_map(|region| self.tiling.gaps(region.clone()));
        inputs.chain(gaps.map(|gap| (0, gap))).collect()
    }

    fn affected(&self, _: usize, region: &Region) -> Vec<Region> {
        // A block needs the region even if later blocks own all of its pixels that lie near.
        let near = self.tiling.grown(region, &self.tiling.halo);
        let blocks = self.tiling.touching(&near).into_iter().filter(|_| self.tiling.block().is_none());
        vec![blocks.fold(near.clone(), |area, number| area.hull(&self.tiling.position(number).region))]
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        let blocks = self.sources.iter().map(|_| Buffer::default()).collect();
        Box::new(MappedReader { mapped: self, inputs, blocks, output: Buffer::default(), cached_block: None })
    }
}

/// Creates the error for an invalid result. `problem` completes "the function returned …".
pub(crate) fn invalid_result(kind: ErrorKind, position: &BlockPosition, problem: String) -> Error {
    let name = position.name.as_ref().map_or(String::new(), |name| format!(" {name:?}"));
    Error::new(kind, format!("for the block{name} at {}, the function returned {problem}", position.region))
}

struct MappedReader<'m> {
    mapped: &'m Mapped<'m>,
    inputs: Inputs<'m>,
    /// One for each source.
    blocks: Vec<Buffer>,
    output: Buffer,
    cached_block: Option<usize>,
}

impl MappedReader<'_> {
    /// Returns the result for a block without its halo, and calls the function unless it is cached.
    fn result(&mut self, position: &BlockPosition) -> Result<View<'_>> {
        let (Mapped { sources, function, call_limit, info, .. }, BlockPosition { region, outer, .. }) =
            (self.mapped, position);
        if self.cached_block != Some(position.number) {
            self.cached_block = None;
            let read = |(input, buffer)| {
                read_region(self.inputs.reader(input), sources[input].info(), outer, buffer)
            };
            let pixels = self.blocks.iter_mut().enumerate().map(read).collect::<Result<Vec<_>>>()?;
            let mut deliver = |result: &View| {
                if result.shape() != outer.shape() {
                    let problem = format!(
                        "shape {:?}. Return the shape of its input, {:?}",
                        result.shape(),
                        outer.shape()
                    );
                    return Err(invalid_result(ErrorKind::Invalid, position, problem));
                }
                if result.dtype() != info.dtype {
                    let problem =
                        format!("{}, not {}. Convert the result, or set dtype", result.dtype(), info.dtype);
                    return Err(invalid_result(ErrorKind::Type, position, problem));
                }
                result.part(&region.relative_to(outer)).copied_to(&mut self.output);
                self.cached_block = Some(position.number);
                Ok(())
            };
            let called = call_limit.run(|| function.call_on_several(position, &pixels, &mut deliver));
            called.map_err(|error| error.in_image(&info.origin))?;
            self.cached_block.ok_or_else(|| {
                invalid_result(ErrorKind::Invalid, position, "nothing. Deliver a result".into())
            })?;
        }
        Ok(View::dense(&self.output, info.dtype, &region.shape))
    }
}

impl Reader for MappedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let mapped = self.mapped;
        for (position, parts) in mapped.blocks_in(region) {
            for part in parts {
                receive(&part, &self.result(&position)?.part(&part.relative_to(&position.region)))?;
            }
        }
        let zero = Fill::new(mapped.info.dtype, Scalar::Int(0))?;
        mapped.tiling.gaps(region.clone()).iter().try_for_each(|gap| match mapped.keeps_gaps() {
            true => self.inputs.reader(0).read(gap, receive),
            false => receive(gap, &zero.as_source(&gap.shape)),
        })
    }
}
