//! Finds the objects in a block of labels, as runs of pixels along x.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::base::{Buffer, Region, Vectors, View, with_type};
use crate::kernels::PixelNumber;

/// Ids are compared this many at a time.
const LANES: usize = 16;

/// One object at one time point. Keys sort as the rows of a table do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ObjectKey {
    pub time: usize,
    pub id: i128,
}

/// Neighbouring pixels of one object. The position is within the block.
#[derive(Clone, Copy, Default)]
pub(crate) struct PixelRun {
    pub z: u32,
    pub y: u32,
    pub x: u32,
    pub len: u32,
}

/// One thread's list of the objects in a block. Regions have the axes t, c, z, y and x.
#[derive(Default)]
pub(crate) struct BlockObjects {
    /// Each object's position in `objects`, by its time point and the [key](PixelNumber::key) of its id.
    numbers: HashMap<(usize, u64), u32>,
    /// Each object with its range of `runs`. Until they are grouped, only the range's length is right.
    objects: Vec<(ObjectKey, Range<usize>)>,
    /// The runs as they were found, each with the number of its object.
    found: Vec<(u32, PixelRun)>,
    runs: Vec<PixelRun>,
    copy: Buffer,
    vectors: Vectors,
}

/// Returns how many values at the start of `row` are `id`.
#[inline(always)]
fn run_length<T: PixelNumber>(row: &[T], id: T) -> usize {
    // Without a branch for each value, a batch is compared in vectors.
    let is_same = |batch: &&[T; LANES]| batch.iter().fold(true, |is_same, &value| is_same & (value == id));
    let whole = LANES * row.as_chunks::<LANES>().0.iter().take_while(is_same).count();
    whole + row[whole..].iter().take_while(|&&value| value == id).count()
}

impl BlockObjects {
    pub fn clear(&mut self) {
        self.numbers.clear();
        self.objects.clear();
        self.found.clear();
    }

    /// Adds the `ids` of a `piece` of `block`.
    pub fn add(&mut self, block: &Region, piece: &Region, ids: &View) {
        let (mut copy, vectors) = (std::mem::take(&mut self.copy), self.vectors);
        // A chunk that isn't stored is one value, repeated.
        let corner = Region::whole(&[1; 5]);
        if ids.fastest_axis().is_some()
            || !ids.part(&corner).copied_to(&mut copy).holds_only(&[0; 8][..ids.dtype().size()])
        {
            let ids = if ids.is_plain() { ids.clone() } else { ids.copied_to(&mut copy) };
            with_type!(ids.dtype(), T =>
                integer: vectors.run(#[inline(always)] || self.add_typed::<T>(block, piece, &ids)),
                float: unreachable!("ids can't be {}", std::any::type_name::<T>()));
        }
        self.copy = copy;
    }

    #[inline(always)]
    fn add_typed<T: PixelNumber + Into<i128>>(&mut self, block: &Region, piece: &Region, ids: &View) {
        let (corner, shape) = (piece.relative_to(block).start, &piece.shape);
        for (t, z) in (0..shape[0]).flat_map(|t| (0..shape[2]).map(move |z| (t, z))) {
            let (rows, time) = (ids.rows_at(&[t, 0, z, 0, 0]), piece.start[0] + t);
            for y in 0..shape[3] {
                let (row, mut x) = (rows.get::<T>(y, shape[4]), 0);
                while let Some(&id) = row.get(x) {
                    let len = run_length(&row[x..], id);
                    if id != T::zeroed() {
                        let number = *self.numbers.entry((time, id.key())).or_insert_with(|| {
                            self.objects.push((ObjectKey { time, id: id.into() }, 0..0));
                            self.objects.len() as u32 - 1
                        });
                        self.objects[number as usize].1.end += 1;
                        let [z, y, x, len] =
                            [corner[2] + z, corner[3] + y, corner[4] + x, len].map(|it| it as u32);
                        self.found.push((number, PixelRun { z, y, x, len }));
                    }
                    x += len;
                }
            }
        }
    }

    /// Gathers the runs of each object, once all pieces are added.
    pub fn group(&mut self) {
        let mut start = 0;
        for (_, range) in &mut self.objects {
            (*range, start) = (start..start, start + range.len());
        }
        self.runs.resize(self.found.len(), PixelRun::default());
        for &(number, run) in &self.found {
            let range = &mut self.objects[number as usize].1;
            self.runs[range.end] = run;
            range.end += 1;
        }
        self.objects.sort_unstable_by_key(|(key, _)| *key);
    }

    /// Returns each object with its runs, in the order of the keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (ObjectKey, &[PixelRun])> {
        self.objects.iter().map(|(key, range)| (*key, &self.runs[range.clone()]))
    }
}
