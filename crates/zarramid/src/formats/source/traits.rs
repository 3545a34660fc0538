//! The [`Source`] and [`Reader`] traits, and [`Step`] for a source that is made from others.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use super::info::SourceInfo;
use crate::base::{Buffer, Dims, Error, ErrorKind, Region, Result, View, if_usable};

/// An array that can be read piece by piece, from several threads.
pub trait Source: Send + Sync {
    /// Returns the shape, type, layout and metadata.
    fn info(&self) -> &SourceInfo;

    /// Returns a reader for one thread, which reuses its buffers between reads.
    fn reader(&self) -> Box<dyn Reader + '_>;

    /// Returns false once the source has been replaced or removed. Reads since then can't be trusted.
    fn is_current(&self) -> bool {
        true
    }

    /// For a sparse source, returns regions outside which every pixel is [`SourceInfo::fill_value`].
    fn occupied(&self) -> Option<Vec<Region>> {
        None
    }

    /// Returns the source as a step of a pipeline, if it is made from other sources.
    #[doc(hidden)]
    fn step(&self) -> Option<AsStep<'_>> {
        None
    }
}

/// Fails unless `source` [is current](Source::is_current).
pub(crate) fn check_current(source: &dyn Source) -> Result<()> {
    if source.is_current() {
        return Ok(());
    }
    // A failed request looks like a change, so ask again for the failure itself.
    for array in leaves(source).into_iter().filter_map(|leaf| leaf.info().array.as_ref()) {
        if_usable(array.node.main_document().open())?;
    }
    let problem = "it was replaced or removed after it was opened. Open it again";
    Err(Error::new(ErrorKind::Io, problem).at(&source.info().origin))
}

/// References and smart pointers to a source are sources.
impl<P: Deref<Target: Source> + Send + Sync> Source for P {
    fn info(&self) -> &SourceInfo {
        (**self).info()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        (**self).reader()
    }

    fn is_current(&self) -> bool {
        (**self).is_current()
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        (**self).occupied()
    }

    fn step(&self) -> Option<AsStep<'_>> {
        (**self).step()
    }
}

/// A callback that takes one piece of an array: its region in the whole, and its pixels.
pub type Receiver<'a> = dyn FnMut(&Region, &View) -> Result<()> + 'a;

/// One thread's access to a [`Source`].
pub trait Reader {
    /// Passes `region` to `receive` in pieces that cover it exactly once, in any order.
    ///
    /// The reader picks the pieces, so it can lend pixels just as it decodes them, and need
    /// never hold a large region whole. `region` is in bounds and not empty.
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()>;
}

pub(crate) type SharedSource<'a> = Arc<dyn Source + 'a>;

/// A [`Source`] as a [`Step`]. Only this crate's sources can be steps.
pub struct AsStep<'a>(pub(crate) &'a dyn Step);

/// Returns the sources that `source` is made from in the end, each once.
pub(crate) fn leaves(source: &dyn Source) -> Vec<&dyn Source> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![source]);
    while let Some(source) = pending.pop() {
        match source.step() {
            _ if !seen.insert(identity(source)) => {}
            Some(AsStep(step)) => pending.extend((0..step.input_count()).map(|number| step.input(number))),
            None => found.push(source),
        }
    }
    found
}

/// Sources are the same if their information is, since a reference or a handle has that of its source.
pub(crate) fn identity(source: &dyn Source) -> usize {
    std::ptr::from_ref(source.info()).addr()
}

/// In which parts a step makes its pixels.
pub(crate) enum Granularity<'a> {
    /// Each pixel from one pixel of the only input, whose blocks are the step's too.
    Pixel,
    /// Any region, at a cost that isn't worth saving.
    Region,
    /// Blocks that are worth computing only once: of this shape, or else the source's listed reads.
    Block(Option<&'a Dims>),
}

/// A source that reads other sources, its inputs.
///
/// A pipeline counts on [`needs`](Self::needs) to know for how long to keep an input's pixels. So outside its
/// blocks, a step must read each input pixel equally often however a region is cut into reads.
pub(crate) trait Step: Send + Sync {
    fn input_count(&self) -> usize {
        1
    }

    fn input(&self, number: usize) -> &dyn Source;

    fn granularity(&self) -> Granularity<'_> {
        Granularity::Pixel
    }

    /// Returns the input and the region of each read that one reader makes to give all of `regions`.
    fn needs(&self, regions: &[Region]) -> Vec<(usize, Region)> {
        regions.iter().map(|region| (0, region.clone())).collect()
    }

    /// Returns disjoint regions that hold every pixel that needs `region` of an input. A step with blocks returns one.
    fn affected(&self, _input: usize, region: &Region) -> Vec<Region> {
        vec![region.clone()]
    }

    /// Like [`Source::reader`], but reads the inputs through `inputs`.
    fn reader_of<'r>(&'r self, inputs: Inputs<'r>) -> Box<dyn Reader + 'r>;

    fn reduction(&self) -> Option<&dyn Reduction> {
        None
    }
}

/// A step whose blocks need more of its only input than fits in memory, and so take it one slab after another.
pub(crate) trait Reduction {
    /// Returns the parts of the input that `region` needs, in order, each of about `bytes` if its blocks allow.
    fn slabs(&self, region: &Region, bytes: usize) -> Vec<Region>;

    /// Adds the next `slab` to `state`, which is empty at first.
    fn add(&self, state: &mut Buffer, slab: &Region, input: &mut dyn Reader) -> Result<()>;

    /// Returns the pixels of `region` once `state` has all its slabs.
    fn finish<'s>(&self, state: &'s mut Buffer, region: &Region) -> Result<View<'s>>;
}

/// Opens a reader of the input with a number.
pub(crate) type OpenInput<'r> = Arc<dyn Fn(usize) -> Box<dyn Reader + 'r> + Send + Sync + 'r>;

/// One thread's access to the inputs of a step. Only the last one's reader stays open, since there may be thousands.
pub(crate) struct Inputs<'r> {
    pub open: OpenInput<'r>,
    last: Option<(usize, Box<dyn Reader + 'r>)>,
}

impl<'r> Inputs<'r> {
    pub fn new(open: OpenInput<'r>) -> Self {
        Self { open, last: None }
    }

    /// Reads the inputs themselves, so that nothing is shared between reads.
    pub fn direct(step: &'r dyn Step) -> Self {
        Self::new(Arc::new(|number| step.input(number).reader()))
    }

    pub fn reader(&mut self, number: usize) -> &mut dyn Reader {
        self.last.take_if(|(last, _)| *last != number);
        &mut *self.last.get_or_insert_with(|| (number, (self.open)(number))).1
    }
}

/// Implements the methods of [`Source`] that are alike for every [`Step`] with a field `info`.
macro_rules! step_methods {
    () => {
        fn info(&self) -> &$crate::formats::SourceInfo {
            &self.info
        }

        fn reader(&self) -> Box<dyn $crate::formats::Reader + '_> {
            self.reader_of($crate::formats::Inputs::direct(self))
        }

        fn is_current(&self) -> bool {
            $crate::formats::leaves(self).into_iter().all(|leaf| leaf.is_current())
        }

        fn step(&self) -> Option<$crate::formats::AsStep<'_>> {
            Some($crate::formats::AsStep(self))
        }
    };
}
pub(crate) use step_methods;
