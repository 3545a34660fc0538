//! Compares a chunk with the level above, and decides which of the two is wrong if they differ.

use super::missing_chunks::MissingChunks;
use super::reducer::{Reducer, same_bits};
use crate::base::{Buffer, Region, Result, View, Workers};
use crate::workflows::verify::findings::Findings;
use crate::workflows::verify::target::CheckTarget;
use crate::zarr::{ChunkReader, StoredArray};

/// Compares the chunks of one level. Finds no fault if the level above can't be read.
pub(super) struct Comparison<'a> {
    level: &'a StoredArray,
    reducer: Option<Reducer<'a>>,
    missing_chunks: Option<MissingChunks<'a>>,
    upper_level: Option<UpperLevelCheck<'a>>,
    copy: Buffer,
}

impl<'a> Comparison<'a> {
    pub fn new(
        target: &'a CheckTarget,
        number: usize,
        level: &'a StoredArray,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Self {
        Self {
            level,
            reducer: Reducer::for_level(target, number, workers),
            missing_chunks: MissingChunks::new(target, number, findings, workers),
            upper_level: number.checked_sub(1).and_then(|above| UpperLevelCheck::new(target, above, workers)),
            copy: Buffer::default(),
        }
    }

    /// Whether the chunk at `region` is wrong, and no lost or wrong chunk above explains that.
    pub fn is_at_fault(&mut self, region: &Region, stored: Option<View>) -> Result<bool> {
        let (level, copy) = (self.level, &mut self.copy);
        let Some(reducer) = &mut self.reducer else {
            if let Some((missing_chunks, pixels)) = self.missing_chunks.as_mut().zip(stored) {
                missing_chunks.report_losses(region, &crop_plain(pixels, region, copy), None)?;
            }
            return Ok(false);
        };
        if stored.is_none() && !reducer.has_input(region)? {
            return Ok(false);
        }
        let pixels = crop_plain(stored.unwrap_or_else(|| level.fill.repeated(&level.chunks)), region, copy);
        let mut is_at_fault = false;
        for piece in reducer.pieces(region) {
            let (actual, source) = (pixels.part(&piece.relative_to(region)), reducer.source(&piece));
            let expected = reducer.expected_pixels(&piece)?;
            if expected.as_ref().is_some_and(|expected| same_bits(expected, &actual)) {
                continue;
            }
            let is_loss = match &mut self.missing_chunks {
                Some(missing_chunks) => missing_chunks.report_losses(&piece, &actual, expected.as_ref())?,
                None => false,
            };
            if expected.is_some() && !is_loss && !is_at_fault {
                is_at_fault =
                    self.upper_level.as_mut().map_or(Ok(true), |above| above.is_consistent(&source))?;
            }
        }
        Ok(is_at_fault)
    }
}

/// Checks the level above too, since a wrong chunk there makes a correct chunk below look wrong.
struct UpperLevelCheck<'a> {
    level: &'a StoredArray,
    reader: ChunkReader<'a>,
    reducer: Reducer<'a>,
    copy: Buffer,
}

impl<'a> UpperLevelCheck<'a> {
    fn new(target: &'a CheckTarget, number: usize, workers: &'a Workers) -> Option<Self> {
        let (level, reducer) = (target.level(number)?, Reducer::for_level(target, number, workers)?);
        Some(Self { level, reader: ChunkReader::new(level), reducer, copy: Buffer::default() })
    }

    /// Whether nothing in `region` is known to be wrong.
    fn is_consistent(&mut self, region: &Region) -> Result<bool> {
        let chunks = self.level.chunk_grid();
        for index in chunks.touching(region).indices() {
            let (chunk, Ok(pixels)) = (chunks.region(&index), self.reader.chunk(&index)) else {
                return Ok(false);
            };
            let pixels = crop_plain(pixels, &chunk, &mut self.copy);
            for piece in self.reducer.pieces(&chunk.intersect(region)) {
                let actual = pixels.part(&piece.relative_to(&chunk));
                let expected = self.reducer.expected_pixels(&piece)?;
                if expected.is_some_and(|expected| !same_bits(&expected, &actual)) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Crops `chunk` to the shape of `region`, and copies it if it is transposed or byte-swapped.
fn crop_plain<'v>(chunk: View<'v>, region: &Region, copy: &'v mut Buffer) -> View<'v> {
    let pixels = chunk.part(&Region::whole(region.shape()));
    if pixels.is_plain() { pixels } else { pixels.copied_to(copy) }
}
