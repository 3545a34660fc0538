//! Reads the finished files of level 0 back, to make the lower levels from them.

use crate::base::{Buffer, Grid, Region, RegionIndex, Result, View, refuse, zip_with};
use crate::formats::{Reader, Source, SourceInfo, ZarrSource};
use crate::pyramid::plan::Level;
use crate::zarr::{FileSet, StagingDir};

pub(crate) struct ReadBack<'a> {
    finished: &'a FileSet,
    pub files: Grid,
    stored: ZarrSource,
    /// The source's blocks, or the files if those are made of whole blocks.
    blocks: Grid,
    /// The source's listed reads, which take the place of its blocks.
    listed: Option<RegionIndex>,
}

impl<'a> ReadBack<'a> {
    pub fn new(first: &Level, staging_dir: &StagingDir, finished: &'a FileSet) -> Result<Self> {
        let stored = ZarrSource::bare(first.layout.stored_at(staging_dir.target.join(&first.path))?);
        let files = first.layout.file_grid();
        Ok(Self { finished, blocks: files.clone(), files, stored, listed: None })
    }

    /// Makes [`missing`](Self::missing) take the blocks of `source` whole.
    pub fn for_source(mut self, source: &SourceInfo) -> Self {
        let whole = |file: usize, block| if file.is_multiple_of(block) { file } else { block };
        match &source.reads {
            Some(reads) => self.listed = Some(RegionIndex::new(reads.iter().flatten().cloned().enumerate())),
            None => self.blocks.cell = zip_with(&self.files.cell, &source.block, whole),
        }
        self
    }

    /// Returns the parts of `region` that the source must give: those in its blocks that reach into an unfinished file.
    pub fn missing(&self, region: &Region) -> Vec<Region> {
        let listed = self.listed.iter().flat_map(|index| index.touching(region));
        let listed = Vec::from_iter(listed.map(|(_, place)| place));
        let mut missing = region.clip(listed.iter().copied().filter(|place| !self.covers(place)));
        for rest in region.clone().without_all(listed) {
            let blocks = self.blocks.touching(&rest).indices().map(|index| self.blocks.region(&index));
            missing.extend(rest.clip(blocks.filter(|block| !self.covers(block))));
        }
        if missing.iter().map(Region::volume).sum::<usize>() == region.volume() {
            vec![region.clone()]
        } else {
            missing
        }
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
