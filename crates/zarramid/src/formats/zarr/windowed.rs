//! A Zarr array as a source for one read by a user, whose windows seldom are whole chunks.

use crate::base::{Region, Result, View};
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};
use crate::zarr::{ChunkCache, StoredArray, WindowReader, Windows};

#[derive(Clone, Copy)]
pub(crate) struct WindowedSource<'a> {
    pub info: &'a SourceInfo,
    pub array: &'a StoredArray,
    pub cache: Option<&'a ChunkCache>,
    /// About how many bytes the whole read decodes.
    pub read_bytes: usize,
}

impl WindowedSource<'_> {
    /// Says how many `chunks` the read touches. Those of a server are decoded whole.
    pub fn touching(self, chunks: usize) -> Self {
        let whole = chunks.saturating_mul(self.array.chunk_bytes());
        Self {
            read_bytes: if self.array.node.location.is_remote() { whole } else { self.read_bytes },
            ..self
        }
    }

    pub fn window_reader(&self) -> WindowReader<'_> {
        WindowReader::new(self.array, self.cache, self.read_bytes)
    }
}

impl Source for WindowedSource<'_> {
    fn info(&self) -> &SourceInfo {
        self.info
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(self.window_reader())
    }
}

impl Reader for WindowReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        WindowReader::read(self, self.array.chunks_by_file(region), &mut OneWindow { region, receive })
    }
}

struct OneWindow<'a, 'r> {
    region: &'a Region,
    receive: &'a mut Receiver<'r>,
}

impl Windows for OneWindow<'_, '_> {
    fn wants(&self, _: &[usize], piece: &Region) -> bool {
        piece.touches(self.region)
    }

    fn receive(&mut self, _: &[usize], piece: &Region, pixels: &View) -> Result<()> {
        let wanted = piece.intersect(self.region);
        (self.receive)(&wanted, &pixels.part(&wanted.relative_to(piece)))
    }
}
