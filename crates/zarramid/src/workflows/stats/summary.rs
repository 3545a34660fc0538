//! Computes the moments of each unit of work, and merges them in a fixed order so that results are repeatable.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::scan::Scan;
use crate::base::{Buffer, Monitor, Region, Result, Workers, with_type};
use crate::kernels::{MomentsKernel, PixelNumber, Stats, each_value};

/// How many results per thread may wait for an earlier, slower unit.
const MAX_PENDING_PER_THREAD: usize = 8;
/// How often a waiting thread checks whether the work was stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Scan<'_> {
    /// Returns the count, min, max, sum, mean and variance of all pixels, or per index along axis `per`.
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
        let merger = Merger::new(empty(&self.region)?, MAX_PENDING_PER_THREAD * self.threads);
        self.run(monitor, |mut thread| {
            let (mut kernel, mut buffer) = (MomentsKernel::<T>::new(skip_nan), Buffer::default());
            while let Some((number, unit)) = thread.take_unit() {
                let mut stats = empty(&unit.iter().fold(unit[0].clone(), |all, region| all.hull(region)))?;
                thread.read(&unit, &mut |piece, pixels| {
                    for (index, layer) in layers(piece, per) {
                        let row = stats.row(index);
                        each_value(&pixels.part(&layer), &mut buffer, |values| kernel.add(values, row));
                    }
                    Ok(())
                })?;
                merger.add(number, stats, thread.workers)?;
            }
            Ok(())
        })?;
        Ok(merger.state.into_inner().total)
    }
}

/// Splits `piece` along axis `per`, and yields each index with its region relative to the piece.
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

/// Merges numbered results in order, whatever order they arrive in.
struct Merger {
    state: Mutex<MergeState>,
    advanced: Condvar,
    max_pending: usize,
}

struct MergeState {
    total: Stats,
    next: usize,
    pending: BTreeMap<usize, Stats>,
}

impl Merger {
    fn new(total: Stats, max_pending: usize) -> Self {
        let state = Mutex::new(MergeState { total, next: 0, pending: BTreeMap::new() });
        Self { state, advanced: Condvar::new(), max_pending }
    }

    fn add(&self, number: usize, stats: Stats, workers: &Workers) -> Result<()> {
        let mut state = self.state.lock();
        while number - state.next > self.max_pending {
            workers.check()?;
            self.advanced.wait_for(&mut state, POLL_INTERVAL);
        }
        let MergeState { total, next, pending } = &mut *state;
        pending.insert(number, stats);
        while let Some(stats) = pending.remove(next) {
            total.merge(&stats)?;
            *next += 1;
        }
        self.advanced.notify_all();
        Ok(())
    }
}
