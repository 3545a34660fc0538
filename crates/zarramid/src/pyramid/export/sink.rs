//! Compresses tiles on all threads, and stores them in an order that depends only on the image's shape.
//!
//! That order is the local driver's: plane by plane, and each tile after those of the finer level that it is made
//! from. So few tiles come before their turn, and those are parked.

use std::collections::HashMap;
use std::iter::Peekable;
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};

use crate::base::{Buffer, Dims, Region, Result, Vectors};
use crate::formats::{TileEncoder, TileExtent};
use crate::kernels::Codec;
use crate::pyramid::cascade::{ChunkSink, Memory, Parked};
use crate::pyramid::plan::{PlannedExport, Pyramid};
use crate::storage::PartFile;

/// The disk is told to start writing after this many bytes.
const WRITE_BACK_BYTES: u64 = 16 << 20;

/// A tile's level, and its number in that level.
type TileKey = (usize, usize);
type TileOrder<'a> = Box<dyn Iterator<Item = TileKey> + Send + 'a>;

pub(super) struct TileSink<'a> {
    planned: &'a PlannedExport<'a>,
    codec: Codec,
    file: &'a PartFile,
    memory: &'a Memory,
    write_back: bool,
    encoders: Mutex<Vec<TileEncoder>>,
    /// The encoded tile that holds only the fill value.
    blank: OnceLock<Vec<u8>>,
    queue: Mutex<ExportQueue<'a>>,
}

struct ExportQueue<'a> {
    order: Peekable<TileOrder<'a>>,
    /// The tiles that came before their turn, with their lengths. A blank one has no bytes of its own.
    early: HashMap<TileKey, (Option<Parked<'a>>, usize)>,
    end: u64,
    extents: Vec<Vec<TileExtent>>,
}

/// Returns the tile at `index` of a level, after all tiles that it is made from.
fn subtree(pyramid: &Pyramid, level: usize, index: Dims) -> TileOrder<'_> {
    let own = (level, pyramid.levels[level].layout.chunk_grid().cells().position(&index));
    let Some((finer, factors)) =
        level.checked_sub(1).and_then(|it| Some((it, pyramid.levels[it].factors.as_ref()?)))
    else {
        return Box::new([own].into_iter());
    };
    let counts = pyramid.levels[finer].layout.chunk_grid().cells().shape;
    let children = Region::new(&index, &Dims::from_elem(1, index.len())).refined(factors, &counts).indices();
    Box::new(children.flat_map(move |child| subtree(pyramid, finer, child)).chain([own]))
}

impl<'a> TileSink<'a> {
    /// The tiles go into `file` from the offset `end` on.
    pub fn new(
        planned: &'a PlannedExport<'a>,
        codec: Codec,
        (file, end): (&'a PartFile, u64),
        memory: &'a Memory,
        write_back: bool,
    ) -> Self {
        let pyramid = &planned.pyramid;
        let tiles = |level: usize| pyramid.levels[level].layout.chunk_grid().cells();
        let last = pyramid.levels.len() - 1;
        let order: TileOrder =
            Box::new(tiles(last).indices().flat_map(move |index| subtree(pyramid, last, index)));
        let extents = (0..=last).map(|level| vec![TileExtent::default(); tiles(level).volume()]).collect();
        let queue = Mutex::new(ExportQueue { order: order.peekable(), early: HashMap::new(), end, extents });
        Self {
            planned,
            codec,
            file,
            memory,
            write_back,
            encoders: Mutex::default(),
            blank: OnceLock::new(),
            queue,
        }
    }

    /// Returns the tiles of each level, or `None` unless all have come.
    pub fn into_extents(self) -> Option<Vec<Vec<TileExtent>>> {
        let mut queue = self.queue.into_inner();
        queue.order.peek().is_none().then_some(queue.extents)
    }

    fn encode<'e>(&self, encoder: &'e mut TileEncoder, pixels: &'e [u8]) -> Result<&'e [u8]> {
        let chunks = &self.planned.pyramid.levels[0].layout.chunks;
        encoder.encode(
            &self.planned.image,
            self.codec,
            [chunks[chunks.len() - 2], chunks[chunks.len() - 1]],
            pixels,
        )
    }

    fn blank(&self, encoder: &mut TileEncoder) -> Result<&[u8]> {
        if let Some(blank) = self.blank.get() {
            return Ok(blank);
        }
        let (layout, mut pixels) = (&self.planned.pyramid.levels[0].layout, Buffer::default());
        layout.fill.repeated(&layout.chunks).copied_to(&mut pixels);
        let encoded = self.encode(encoder, &pixels)?.to_vec();
        Ok(self.blank.get_or_init(|| encoded))
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(offset, bytes)?;
        if self.write_back && offset / WRITE_BACK_BYTES != (offset + bytes.len() as u64) / WRITE_BACK_BYTES {
            self.file.start_write_back();
        }
        Ok(())
    }
}

impl ExportQueue<'_> {
    /// Gives the tile whose turn it is its place, and returns the offset.
    fn place(&mut self, len: usize) -> u64 {
        let (level, number) = self.order.next().expect("it is some tile's turn");
        self.extents[level][number] = TileExtent { offset: self.end, len: len as u64 };
        self.end += len as u64;
        self.end - len as u64
    }
}

impl ChunkSink for TileSink<'_> {
    fn wants(&self, _: usize, _: &[usize]) -> bool {
        true
    }

    fn store(&self, level: usize, index: &[usize], pixels: Option<&[u8]>) -> Result<()> {
        let mut encoder = self.encoders.lock().pop().unwrap_or_else(|| TileEncoder::new(Vectors::detect()));
        let bytes = match pixels {
            Some(pixels) => self.encode(&mut encoder, pixels)?,
            None => self.blank(&mut encoder)?,
        };
        let key = (level, self.planned.pyramid.levels[level].layout.chunk_grid().cells().position(index));
        let mut queue = self.queue.lock();
        if queue.order.peek() == Some(&key) {
            let offset = queue.place(bytes.len());
            MutexGuard::unlocked(&mut queue, || self.write(offset, bytes))?;
        } else {
            let park = || {
                let mut parked = self.memory.park(bytes.len())?;
                parked.set(bytes).map(|()| parked)
            };
            let parked = MutexGuard::unlocked(&mut queue, || pixels.map(|_| park()).transpose())?;
            queue.early.insert(key, (parked, bytes.len()));
        }
        while let Some(key) = queue.order.peek().copied()
            && let Some((parked, len)) = queue.early.remove(&key)
        {
            let offset = queue.place(len);
            MutexGuard::unlocked(&mut queue, || match parked {
                Some(parked) => self.write(offset, &parked.load()?),
                None => self.write(offset, self.blank.get().map_or(&[], Vec::as_slice)),
            })?;
        }
        drop(queue);
        self.encoders.lock().push(encoder);
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }
}
