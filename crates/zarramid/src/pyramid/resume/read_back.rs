//! Reads the finished files of level 0 back, to make the lower levels from them.

use crate::base::{Buffer, Grid, Region, Result, View, refuse};
use crate::formats::{Reader, Source, ZarrSource};
use crate::pyramid::plan::Level;
use crate::zarr::{FileSet, StagingDir};

pub(crate) struct ReadBack<'a> {
    finished: &'a FileSet,
    pub files: Grid,
    stored: ZarrSource,
}

impl<'a> ReadBack<'a> {
    pub fn new(first: &Level, staging_dir: &StagingDir, finished: &'a FileSet) -> Result<Self> {
        let stored = ZarrSource::bare(first.layout.stored_at(staging_dir.target.join(&first.path))?);
        Ok(Self { finished, files: first.layout.file_grid(), stored })
    }

    /// Returns whether all of `region` is in finished files.
    pub fn covers(&self, region: &Region) -> bool {
        self.finished.covers(&self.files, region)
    }

    pub fn reader(&self) -> Box<dyn Reader + '_> {
        self.stored.reader()
    }

    /// Checks that `pixels`, read from the source `origin`, match the finished files that `piece` overlaps.
    pub fn check(&self, origin: &str, piece: &Region, pixels: &View) -> Result<()> {
        let (mut reader, mut ours, mut theirs) = (self.reader(), Buffer::default(), Buffer::default());
        let mut finished = self.files.clone().split(piece.clone()).filter(|part| self.covers(part));
        finished.try_for_each(|part| {
            reader.read(&part, &mut |chunk, stored| {
                stored.copied_to(&mut ours);
                pixels.part(&chunk.relative_to(piece)).copied_to(&mut theirs);
                if *ours != *theirs {
                    refuse!(
                        origin,
                        "the pixels at {chunk} differ from those that the interrupted write stored. \
                         Make the source repeatable, or start afresh with overwrite, in blocks that are \
                         whole chunks"
                    );
                }
                Ok(())
            })
        })
    }
}
