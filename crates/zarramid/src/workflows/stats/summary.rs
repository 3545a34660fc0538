//! Taking the moments of each unit, and merging them in the order of the units.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::scan::Scan;
use crate::base::{Buffer, Monitor, Region, Result, Workers, with_type};
use crate::kernels::{MomentsKernel, PixelNumber, Stats, each_value};

/// How many results each thread may leave waiting for a slow unit before them.
const LEAD: usize = 8;
/// How often a thread that waits looks whether the work has stopped.
const PATIENCE: Duration = Duration::from_millis(20);

impl Scan<'_> {
    /// The count, extremes, sum, mean and variance: of all pixels, or for each index along axis `per`.
    pub fn stats(&self, per: Option<usize>, skip_nan: bool, monitor: &mut dyn Monitor) -> Result<Stats> {
        let per = per.map(|axis| self.axis(&axis.to_string())).transpose()?;
        with_type!(self.source.info().dtype, T => self.stats_of::<T>(per, skip_nan, monitor))
    }

    fn stats_of<T: PixelNumber>(
        &self,
        per: Option<usize>,
        skip_nan: bool,
        monitor: &mut dyn Monitor,
    ) -> Result<Stats> {
        let empty = |region: &Region| Stats::empty(self.source.info().dtype, region, per, skip_nan);
        let merger = Merger::new(empty(&self.region)?, LEAD * self.threads);
        self.run(monitor, |mut shift| {
            let (mut kernel, mut buffer) = (MomentsKernel::<T>::new(skip_nan), Buffer::default());
            while let Some((number, unit)) = shift.take_unit() {
                let mut stats = empty(&unit)?;
                shift.read(&unit, &mut |piece, pixels| {
                    for (index, layer) in layers(piece, per) {
                        let row = stats.row(index);
                        each_value(&pixels.part(&layer), &mut buffer, |values| kernel.add(values, row));
                    }
                    Ok(())
                })?;
                merger.add(number, stats, shift.workers)?;
            }
            Ok(())
        })?;
        Ok(merger.state.into_inner().total)
    }
}

/// Each index that `piece` has along `per`, with the part of the piece that lies there.
fn layers(piece: &Region, per: Option<usize>) -> impl Iterator<Item = (usize, Region)> {
    let (first, len) = per.map_or((0, 1), |axis| (piece.start[axis], piece.shape[axis]));
    (0..len).map(move |offset| {
        let mut layer = Region::whole(&piece.shape);
        if let Some(axis) = per {
            (layer.start[axis], layer.shape[axis]) = (offset, 1);
        }
        (first + offset, layer)
    })
}

/// Merges numbered results in the order of their numbers, however they arrive.
struct Merger {
    state: Mutex<Merged>,
    advanced: Condvar,
    most_early: usize,
}

struct Merged {
    total: Stats,
    next: usize,
    early: BTreeMap<usize, Stats>,
}

impl Merger {
    fn new(total: Stats, most_early: usize) -> Self {
        let state = Mutex::new(Merged { total, next: 0, early: BTreeMap::new() });
        Self { state, advanced: Condvar::new(), most_early }
    }

    fn add(&self, number: usize, stats: Stats, workers: &Workers) -> Result<()> {
        let mut state = self.state.lock();
        while number - state.next > self.most_early {
            workers.check()?;
            self.advanced.wait_for(&mut state, PATIENCE);
        }
        let Merged { total, next, early } = &mut *state;
        early.insert(number, stats);
        while let Some(stats) = early.remove(next) {
            total.merge(&stats)?;
            *next += 1;
        }
        self.advanced.notify_all();
        Ok(())
    }
}
