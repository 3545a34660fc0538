//! The step that combines all planes along an axis into one.

use std::sync::Arc;

use parking_lot::Mutex;

use super::alignment::{find_axis, with_named_axes};
use super::select::record_part;
use crate::base::{
    Buffer, Dims, Error, ErrorKind, Grid, Indices, Region, Result, Scalar, Vectors, View, Workers,
    grown_in_plane, halved, idle_threads, volume,
};
use crate::formats::{
    AxisPart, Granularity, Inputs, Reader, Receiver, Reduction, SharedSource, Source, SourceInfo, Step,
    read_checked, read_region, step_methods,
};
use crate::kernels::{Projection, ProjectionKernel};
use crate::zarr::AxisName;

/// Small stored blocks are projected together up to this many pixels.
const UNIT_PIXELS: usize = 1 << 20;
/// The running results of one unit take at most this much, even if the input's blocks are larger.
const MAX_STATE_BYTES: usize = 32 << 20;
/// A unit takes at most this many computed blocks of a plane, since a kill loses the work on it.
const MAX_COMPUTED_BLOCKS: usize = 16;
/// One read takes about this much of the input, if its blocks are smaller.
const SLAB_BYTES: usize = 1 << 20;

/// Returns the projection of `source` along `axis`, without reading it. The result lacks that axis.
pub fn project<'a>(
    source: Arc<dyn Source + 'a>,
    axis: AxisName,
    method: Projection,
) -> Result<Arc<dyn Source + 'a>> {
    let source = with_named_axes(source, None)?;
    let (from, name, axis) = (source.info(), axis, find_axis(source.info(), axis)?);
    if from.description.label.is_some() && matches!(method, Projection::Mean | Projection::Sum) {
        let problem = format!("the {method} of label ids is no id. Project labels with max or min");
        return Err(Error::new(ErrorKind::Type, problem).at(&from.origin));
    }
    let kernel = ProjectionKernel { method, dtype: from.dtype, count: from.shape[axis] };
    let others = |lengths: &[usize]| Region::whole(lengths).without_axis(axis).shape;
    let (shape, whole_block) = (others(&from.shape), from.typical_block());
    let block = halved(&others(&whole_block), 0..shape.len(), MAX_STATE_BYTES / kernel.state_size());
    let is_computed = from.is_computed && volume(&whole_block) > 1;
    let unit_pixels = match (from.has_overlaps, is_computed) {
        // What a unit shares with its neighbours has to wait for them in every plane, so it should be large.
        (true, _) => (MAX_STATE_BYTES / kernel.state_size()).min(MAX_COMPUTED_BLOCKS * volume(&block)),
        // A kill should cost as few computed blocks as can be.
        (false, true) => 0,
        (false, false) => UNIT_PIXELS / whole_block[axis],
    };
    let unit = grown_in_plane(&block, &shape, unit_pixels);
    let units = Grid::new(&shape, &unit);
    let plane_bytes = volume(&unit) * from.dtype.size();
    let slab_bytes = match kernel.needs_order() {
        true => plane_bytes
            .saturating_mul(whole_block[axis])
            .max(SLAB_BYTES)
            .min(plane_bytes.saturating_mul(kernel.count)),
        false => volume(&whole_block).saturating_mul(from.dtype.size()),
    };

    let mut info = SourceInfo {
        shape: shape.to_vec(),
        dtype: kernel.result_type(),
        block: block.to_vec(),
        efficient_read: unit.to_vec(),
        reads: (is_computed || from.has_overlaps)
            .then(|| units.clone().split(Region::whole(&shape)).map(|unit| vec![unit]).collect()),
        reads_whole: false,
        reader_memory: from.reader_memory.saturating_add(slab_bytes.min(MAX_STATE_BYTES))
            + volume(&unit) * kernel.state_size(),
        fill_value: from.fill_value.filter(|fill| method != Projection::Sum || fill.to_f64().to_bits() == 0),
        dimension_names: None,
        stored: None,
        ..from.clone().reading(&[from])?
    };
    let all = |at: usize| if at == axis { AxisPart::Projected } else { AxisPart::Kept }(Indices::all(from.shape[at]));
    record_part(&mut info, from, &Vec::from_iter((0..from.shape.len()).map(all)));
    info.series = info.series.wrapping_add(method as usize);
    info.description.axes.remove(axis);
    info.description.channels.retain(|_| name != AxisName::C);
    // The source's contrast limits don't apply to the result.
    info.description.channels.iter_mut().for_each(|channel| channel.window = None);
    let thickness = whole_block[axis];
    Ok(Arc::new(Projected { source, axis, kernel, units, thickness, vectors: Vectors::detect(), info }))
}

struct Projected<'a> {
    source: SharedSource<'a>,
    axis: usize,
    kernel: ProjectionKernel,
    units: Grid,
    /// The length of the input's blocks along the axis.
    thickness: usize,
    vectors: Vectors,
    info: SourceInfo,
}

impl Projected<'_> {
    /// Adds the `pixels` of `piece` to the `state` of the result's `region`. `copy` is for pixels that aren't plain.
    fn add_piece(
        &self,
        state: &Mutex<&mut Buffer>,
        region: &Region,
        piece: &Region,
        pixels: &View,
        copy: &mut Buffer,
    ) {
        let order = Dims::from_iter(
            [self.axis].into_iter().chain((0..piece.shape.len()).filter(|&it| it != self.axis)),
        );
        // The kernel works on rows, so even a result without axes gets one.
        let planes = pixels.permuted(&order).with_axis(1);
        let planes = if planes.is_plain() { planes } else { planes.copied_to(copy) };
        let [whole, part] = [region, &piece.without_axis(self.axis)].map(|it| it.with_axis(0, 0..1));
        self.kernel.add(&mut state.lock(), &whole, &part, &planes, self.vectors);
    }

    /// Adds a `slab` of the input to `state`. `wait` returns once all earlier slabs are added.
    fn add_slab(
        &self,
        state: &Mutex<&mut Buffer>,
        slab: &Region,
        input: &mut dyn Reader,
        [gathered, copy]: &mut [Buffer; 2],
        wait: &dyn Fn(),
    ) -> Result<()> {
        let (info, region) = (self.source.info(), &slab.without_axis(self.axis));
        if !self.kernel.needs_order() {
            return read_checked(input, info, slab, &mut |piece, pixels| {
                self.add_piece(state, region, piece, pixels, copy);
                Ok(())
            });
        }
        let pixels = read_region(input, info, slab, gathered)?;
        wait();
        self.add_piece(state, region, slab, &pixels, copy);
        Ok(())
    }
}

impl Reduction for Projected<'_> {
    fn slabs(&self, region: &Region, bytes: usize) -> Vec<Region> {
        let plane_bytes = region.volume() * self.kernel.dtype.size();
        // A block that is too thick to gather is cut, and waits in the pipeline.
        let most =
            if self.kernel.needs_order() { (MAX_STATE_BYTES / plane_bytes).max(1) } else { usize::MAX };
        let step = ((bytes / plane_bytes / self.thickness).max(1) * self.thickness).min(most);
        let starts = (0..self.kernel.count).step_by(step);
        starts.map(|start| region.with_axis(self.axis, start..self.kernel.count.min(start + step))).collect()
    }

    fn add(&self, state: &mut Buffer, slab: &Region, input: &mut dyn Reader) -> Result<()> {
        if state.is_empty() {
            self.kernel.begin(state, slab.without_axis(self.axis).volume());
        }
        self.add_slab(&Mutex::new(state), slab, input, &mut Default::default(), &|| ())
    }

    fn finish<'s>(&self, state: &'s mut Buffer, region: &Region) -> Result<View<'s>> {
        let SourceInfo { origin, dtype, .. } = &self.info;
        if !self.kernel.finish(state) {
            let problem = format!(
                "a sum within {region} is too large for {dtype}. Take the mean, or convert the pixels to floats"
            );
            return Err(Error::new(ErrorKind::Type, problem).at(origin));
        }
        Ok(View::dense(state, *dtype, &region.shape))
    }
}

impl Source for Projected<'_> {
    step_methods!();

    fn occupied(&self) -> Option<Vec<Region>> {
        self.info.fill_value.filter(|fill| matches!(fill, Scalar::Int(_)) || fill.to_f64().to_bits() == 0)?;
        Some(self.source.occupied()?.iter().map(|region| region.without_axis(self.axis)).collect())
    }
}

impl Step for Projected<'_> {
    fn input(&self, _: usize) -> &dyn Source {
        &self.source
    }

    fn granularity(&self) -> Granularity<'_> {
        Granularity::Block(Some(&self.units.cell))
    }

    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        regions.iter().map(|region| (0, region.with_axis(self.axis, 0..self.kernel.count))).collect()
    }

    fn affected(&self, _: usize, region: &Region) -> Vec<Region> {
        vec![region.without_axis(self.axis)]
    }

    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r> {
        Box::new(ProjectedReader {
            step: self,
            inputs,
            state: Buffer::default(),
            buffers: Default::default(),
        })
    }

    fn reduction(&self) -> Option<&dyn Reduction> {
        Some(self)
    }
}

struct ProjectedReader<'r> {
    step: &'r Projected<'r>,
    inputs: Inputs<'r>,
    state: Buffer,
    buffers: [Buffer; 2],
}

impl Reader for ProjectedReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let (step, open) = (self.step, self.inputs.open.clone());
        // Threads without a unit of their own, as for a single stack, take some of this one's slabs.
        let helpers = rayon::current_thread_index().map_or(0, |_| rayon::current_num_threads() - 1);
        for part in step.units.clone().split(region.clone()) {
            step.kernel.begin(&mut self.state, part.volume());
            let (state, slabs) = (Mutex::new(&mut self.state), step.slabs(&part, SLAB_BYTES));
            // A slab's lock is held until it has been added, and the next slab waits for that.
            let (locks, next) =
                (Vec::from_iter(slabs.iter().map(|_| Mutex::new(()))), Mutex::new(0..slabs.len()));
            let claim = || {
                let mut next = next.lock();
                next.next().map(|number| (number, locks[number].lock()))
            };
            let add_slabs = |input: &mut dyn Reader, buffers: &mut [Buffer; 2]| {
                while let Some((number, _unfinished)) = claim() {
                    let wait = || locks[..number].last().into_iter().for_each(|earlier| drop(earlier.lock()));
                    Workers::unless_stopped(|| step.add_slab(&state, &slabs[number], input, buffers, &wait))?;
                }
                Ok(())
            };
            idle_threads::share(
                helpers.min(slabs.len() - 1),
                step.info.depth,
                || add_slabs(&mut *open(0), &mut Default::default()),
                || add_slabs(self.inputs.reader(0), &mut self.buffers),
            )?;
            receive(&part, &step.finish(&mut self.state, &part)?)?;
        }
        Ok(())
    }
}
