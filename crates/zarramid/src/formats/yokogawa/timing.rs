//! Finds a plate's time axis. Some plates use time points only to number their timelines.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::records::{ImageRecord, Records};
use crate::formats::measurement::median_interval;

pub(super) struct Timing {
    /// The sorted time points at which each well was scheduled. Empty if nothing was imaged twice.
    by_well: HashMap<[u16; 2], Vec<u16>>,
    /// The median time between time points in seconds, if known.
    pub interval: Option<f64>,
}

impl Timing {
    pub fn new(Records { images, failures }: &Records) -> Self {
        let mut visits = HashMap::<_, BTreeMap<u16, Option<f64>>>::new();
        for ImageRecord { well, channel, site, time_point, clock, .. } in images {
            visits.entry((well, channel, site)).or_default().entry(*time_point).or_insert(*clock);
        }
        if visits.values().all(|times| times.len() == 1) {
            return Self { by_well: HashMap::new(), interval: None };
        }

        // A well that missed a time point of its timeline gets a gap there, and its later ones stay in step.
        let (mut timelines, mut wells) = (HashMap::<_, BTreeSet<_>>::new(), HashMap::<_, BTreeSet<_>>::new());
        for (timeline, time_point) in failures.iter().filter_map(|failure| failure.moment) {
            timelines.entry(timeline).or_default().insert(time_point);
        }
        for ImageRecord { well, step: (timeline, ..), time_point, .. } in images {
            timelines.entry(*timeline).or_default().insert(*time_point);
            wells.entry(*well).or_default().insert(*timeline);
        }
        let scheduled = |ids: BTreeSet<u16>| {
            BTreeSet::from_iter(ids.iter().flat_map(|timeline| &timelines[timeline]).copied())
        };
        let by_well = wells.into_iter().map(|(well, ids)| (well, Vec::from_iter(scheduled(ids)))).collect();
        let timing = Self { by_well, interval: None };

        let mut intervals = Vec::new();
        for ((well, ..), times) in &visits {
            for ((earlier, start), (later, end)) in times.iter().zip(times.iter().skip(1)) {
                let steps = timing.index(**well, *later) - timing.index(**well, *earlier);
                intervals.extend(start.zip(*end).map(|(start, end)| (end - start) / steps as f64));
            }
        }
        Self { interval: median_interval(intervals), ..timing }
    }

    pub fn length(&self) -> Option<usize> {
        self.by_well.values().map(Vec::len).max()
    }

    pub fn index(&self, well: [u16; 2], time_point: u16) -> usize {
        self.by_well.get(&well).map_or(0, |times| times.partition_point(|&earlier| earlier < time_point))
    }
}
