//! A parallel pass over a region of a source, in units of work that don't depend on the thread count.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::base::{
    Buffer, Error, Grid, Monitor, Region, Result, Workers, default_budget, positive, refuse, with_workers,
};
use crate::formats::{Reader, Receiver, Source, check_current, listed_reads};
use crate::kernels::{PixelNumber, Values, each_value};
use crate::ops::shape_within;

/// The size of a unit of work, unless one block of the source is larger. The last bits of float
/// results depend on it.
const UNIT_BYTES: usize = 4 << 20;

/// A region of a source to compute statistics on. Each method reads it again, a few blocks at a time.
///
/// ```
/// use zarramid::{DType, InMemory, Scan, View};
///
/// let source = InMemory::new(View::new(&[1, 2, 3, 10], DType::UInt8, &[2, 2])?);
/// let scan = Scan::new(&source, None, None)?;
/// assert_eq!(scan.stats(None, false, &mut ())?.moments()[0].mean(), 4.0);
/// assert_eq!(scan.percentiles(&[50.0], false, &mut ())?, [2.5]);
/// # Ok::<(), zarramid::Error>(())
/// ```
pub struct Scan<'a> {
    pub(super) source: &'a dyn Source,
    pub(super) region: Region,
    pub(super) threads: usize,
    units: Grid,
    /// The units in place of that grid, for a source whose tiles lie on none.
    listed: Option<Vec<Vec<Region>>>,
}

impl<'a> Scan<'a> {
    /// Makes a scan of `region`, which defaults to the whole source. `threads` defaults to one per CPU.
    pub fn new(source: &'a dyn Source, region: Option<Region>, threads: Option<usize>) -> Result<Self> {
        let (info, origin) = (source.info(), &source.info().origin);
        let region = region.unwrap_or_else(|| Region::whole(&info.shape));
        if !region.is_within(&info.shape) {
            refuse!(origin, "{region} is outside the shape {:?}. Check the indices", info.shape);
        }
        // Beyond this, an exact sum may not fit in 128 bits.
        if region.volume() > isize::MAX as usize {
            refuse!(origin, "{region} has too many pixels to count. Choose a smaller region");
        }
        let threads = threads.map(|threads| positive("threads", threads)).transpose()?;
        let units = Grid::new(&info.shape, &shape_within(info, &info.block, UNIT_BYTES));
        let threads = match units.touching(&region).volume() {
            ..=1 => 1,
            count => {
                let affordable = default_budget() / info.reader_memory.saturating_add(2 * UNIT_BYTES);
                threads.unwrap_or_else(|| info.reading_threads()).min(count).min(affordable).max(1)
            }
        };
        Ok(Self { source, listed: listed_reads(info, &region), region, threads, units })
    }

    /// Returns the index of an axis, given by a name such as `c` or by a number. Negative numbers count
    /// from the end.
    pub fn axis(&self, name: &str) -> Result<usize> {
        let info = self.source.info();
        let mut names: Vec<_> = info.description.axes.iter().map(|axis| axis.name.to_string()).collect();
        if names.is_empty() {
            names = info.dimension_names.clone().unwrap_or_default();
        }
        let rank = info.shape.len();
        let axis = match name.parse::<isize>() {
            Ok(number) => (if number < 0 { rank } else { 0 }).checked_add_signed(number),
            Err(_) => names.iter().position(|known| known == name),
        };
        axis.filter(|&axis| axis < rank).ok_or_else(|| {
            let or_name = if names.is_empty() { String::new() } else { format!(", or one of {names:?}") };
            Error::invalid(format!("there is no axis {name}. Give a number below {rank}{or_name}"))
                .at(&info.origin)
        })
    }

    /// Runs `work` once on each thread. The threads take units from a shared counter.
    pub(super) fn run(
        &self,
        monitor: &mut dyn Monitor,
        work: impl Fn(ScanThread) -> Result<()> + Sync,
    ) -> Result<()> {
        let total = self.region.volume().saturating_mul(self.source.info().dtype.size());
        let (cells, next_unit) = (&self.units.touching(&self.region), &AtomicUsize::new(0));
        let done = with_workers(self.threads, total as u64, monitor, |workers| {
            workers.on_every_thread(|_| {
                work(ScanThread { scan: self, workers, cells, next_unit, reader: self.source.reader() })
            })
        });
        check_current(self.source).and(done)
    }

    /// Counts the pixels that `slot_of` assigns to each slot.
    pub(super) fn counts<T: PixelNumber>(
        &self,
        slots: usize,
        monitor: &mut dyn Monitor,
        slot_of: impl Fn(T) -> Option<usize> + Sync,
    ) -> Result<Vec<u64>> {
        let total = Mutex::new(vec![0; slots]);
        self.run(monitor, |mut thread| {
            let (mut counts, mut buffer) = (vec![0; slots], Buffer::default());
            let mut add = |value: T, times: usize| {
                if let Some(slot) = slot_of(value) {
                    counts[slot] += times as u64;
                }
            };
            while let Some((_, unit)) = thread.take_unit() {
                thread.read(&unit, &mut |_, pixels| {
                    each_value(pixels, &mut buffer, |values| match values {
                        Values::Run(run) => run.iter().for_each(|&value| add(value, 1)),
                        Values::Repeated(value, times) => add(value, times),
                    });
                    Ok(())
                })?;
            }
            total.lock().iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            Ok(())
        })?;
        Ok(total.into_inner())
    }
}

/// The state of one thread during a pass.
pub(super) struct ScanThread<'a> {
    pub workers: &'a Workers,
    scan: &'a Scan<'a>,
    cells: &'a Region,
    next_unit: &'a AtomicUsize,
    reader: Box<dyn Reader + 'a>,
}

impl ScanThread<'_> {
    /// Takes the next unit of work, and returns its index and regions.
    pub fn take_unit(&self) -> Option<(usize, Vec<Region>)> {
        let (number, Scan { units, listed, region, .. }) = (self.next_unit.fetch_add(1, Relaxed), self.scan);
        let regions = match listed {
            Some(listed) => listed.get(number).cloned(),
            None => (number < self.cells.volume())
                .then(|| vec![units.region(&self.cells.nth(number)).intersect(region)]),
        };
        regions.map(|regions| (number, regions))
    }

    pub fn read(&mut self, unit: &[Region], receive: &mut Receiver) -> Result<()> {
        let workers = self.workers;
        for region in unit {
            self.reader
                .read(region, &mut |piece, pixels| workers.check().and_then(|()| receive(piece, pixels)))?;
            workers.advance(region.volume().saturating_mul(self.scan.source.info().dtype.size()));
        }
        Ok(())
    }
}
