//! A source that applies a function to each block of another source.

use std::sync::Arc;

use super::call_limit::CallLimit;
use super::tiling::{BlockPosition, Tiling};
use crate::base::{Buffer, DType, Error, ErrorKind, Fill, Grid, Region, Result, Scalar, View, refuse};
use crate::formats::{Reader, Receiver, Source, SourceInfo, read_region};

/// Gaps between blocks are read in pieces of this length on the last two axes.
const GAP_SIDE: usize = 1024;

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
}

/// A source that applies a [`BlockFunction`] lazily. A write calls it once per block, on several threads.
///
/// Pixels outside every block keep the source's value if the type is unchanged, and are 0 otherwise.
pub struct Mapped<'a> {
    source: Arc<dyn Source + 'a>,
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
        let from = source.info();
        if *tiling.shape != *from.shape {
            refuse!(
                from.origin,
                "the tiling is for another shape, {:?}. Make a tiling for this source",
                tiling.shape
            );
        }
        let dtype = dtype.unwrap_or(from.dtype);
        let gap: Vec<usize> = (0..from.shape.len())
            .map(|axis| if axis + 2 < from.shape.len() { 1 } else { GAP_SIDE })
            .collect();
        let gaps = tiling
            .gaps(Region::whole(&from.shape))
            .into_iter()
            .flat_map(|region| Grid::new(&from.shape, &gap).split(region));
        let reads = (0..tiling.count()).map(|number| tiling.owned(number)).chain(gaps.map(|gap| vec![gap]));
        let mut info = SourceInfo {
            is_computed: true,
            dtype,
            block: from.shape.clone(),
            reads: Some(reads.filter(|boxes| !boxes.is_empty()).collect()),
            // The reader and the function each hold a copy of the input and of the output.
            reader_memory: tiling
                .largest()
                .saturating_mul(2 * (from.dtype.size() + dtype.size()))
                .saturating_add(from.reader_memory),
            fill_value: from.fill_value.filter(|_| dtype == from.dtype),
            // Halos ask for pixels more than once.
            shared_parts: None,
            ..from.clone()
        };
        // The source's contrast limits don't apply to the result.
        info.description.channels.iter_mut().for_each(|channel| channel.window = None);
        info.description.label.take_if(|_| dtype.is_float());
        // Neither do the colours and properties of its label ids.
        info.description.label.iter_mut().for_each(|label| label.clear());
        Ok(Self { source, function, tiling, call_limit: CallLimit::new(concurrency)?, info })
    }
}

impl Source for Mapped<'_> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(MappedReader {
            mapped: self,
            inner: self.source.reader(),
            input: Buffer::default(),
            output: Buffer::default(),
            cached_block: None,
        })
    }

    fn is_current(&self) -> bool {
        self.source.is_current()
    }
}

/// Creates the error for an invalid result. `problem` completes "the function returned …".
pub(crate) fn invalid_result(kind: ErrorKind, position: &BlockPosition, problem: String) -> Error {
    let name = position.name.as_ref().map_or(String::new(), |name| format!(" {name:?}"));
    Error::new(kind, format!("for the block{name} at {}, the function returned {problem}", position.region))
}

struct MappedReader<'m> {
    mapped: &'m Mapped<'m>,
    inner: Box<dyn Reader + 'm>,
    input: Buffer,
    output: Buffer,
    cached_block: Option<usize>,
}

impl MappedReader<'_> {
    /// Returns the result for a block without its halo, and calls the function unless it is cached.
    fn result(&mut self, position: &BlockPosition) -> Result<View<'_>> {
        let (Mapped { source, function, call_limit, info, .. }, BlockPosition { region, outer, .. }) =
            (self.mapped, position);
        if self.cached_block != Some(position.number) {
            self.cached_block = None;
            let pixels = read_region(&mut *self.inner, source.info(), outer, &mut self.input)?;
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
            call_limit.run(|| function.call(position, &pixels, &mut deliver))?;
            self.cached_block.ok_or_else(|| {
                invalid_result(ErrorKind::Invalid, position, "nothing. Deliver a result".into())
            })?;
        }
        Ok(View::dense(&self.output, info.dtype, &region.shape))
    }
}

impl Reader for MappedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let Mapped { tiling, source, info, .. } = self.mapped;
        for number in tiling.touching(region) {
            let position = tiling.position(number);
            for part in tiling.uncovered(position.region.intersect(region), number + 1) {
                receive(&part, &self.result(&position)?.part(&part.relative_to(&position.region)))?;
            }
        }
        let zero = Fill::new(info.dtype, Scalar::Int(0))?;
        tiling.gaps(region.clone()).iter().try_for_each(|gap| match info.dtype == source.info().dtype {
            true => self.inner.read(gap, receive),
            false => receive(gap, &zero.repeated(&gap.shape)),
        })
    }
}
