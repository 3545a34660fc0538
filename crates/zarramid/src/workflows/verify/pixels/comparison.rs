//! Whether a chunk follows from the level above, and if not, whether that is its own fault.

use super::missing_chunks::MissingChunks;
use super::reducer::{Reducer, same};
use crate::base::{Buffer, Region, Result, View, Workers};
use crate::workflows::verify::findings::Findings;
use crate::workflows::verify::target::CheckTarget;
use crate::zarr::{ChunkReader, StoredArray};

/// Judges the chunks of one level. Where there is nothing to go by, it finds no fault.
pub(super) struct Comparison<'a> {
    level: &'a StoredArray,
    reducer: Option<Reducer<'a>>,
    witness: Option<MissingChunks<'a>>,
    second_opinion: Option<SecondOpinion<'a>>,
    copy: Buffer,
}

impl<'a> Comparison<'a> {
    pub fn new(
        subject: &'a CheckTarget,
        number: usize,
        level: &'a StoredArray,
        findings: &'a Findings,
        workers: &'a Workers,
    ) -> Self {
        Self {
            level,
            reducer: Reducer::making(subject, number, workers),
            witness: MissingChunks::at(subject, number, findings, workers),
            second_opinion: number
                .checked_sub(1)
                .and_then(|above| SecondOpinion::on(subject, above, workers)),
            copy: Buffer::default(),
        }
    }

    /// Whether the chunk that covers `region` is wrong in a way that no other file answers for.
    pub fn is_at_fault(&mut self, region: &Region, stored: Option<View>) -> Result<bool> {
        let (level, copy) = (self.level, &mut self.copy);
        let Some(reducer) = &mut self.reducer else {
            if let Some((witness, pixels)) = self.witness.as_mut().zip(stored) {
                witness.testify(region, &plain(pixels, region, copy), None)?;
            }
            return Ok(false);
        };
        if stored.is_none() && !reducer.has_input(region)? {
            return Ok(false);
        }
        let pixels = plain(stored.unwrap_or_else(|| level.fill.repeated(&level.chunks)), region, copy);
        let mut is_at_fault = false;
        for piece in reducer.pieces(region) {
            let (actual, source) = (pixels.part(&piece.relative_to(region)), reducer.source(&piece));
            let expected = reducer.predict(&piece)?;
            if expected.as_ref().is_some_and(|expected| same(expected, &actual)) {
                continue;
            }
            let is_loss = match &mut self.witness {
                Some(witness) => witness.testify(&piece, &actual, expected.as_ref())?,
                None => false,
            };
            if expected.is_some() && !is_loss && !is_at_fault {
                is_at_fault =
                    self.second_opinion.as_mut().map_or(Ok(true), |above| above.upholds(&source))?;
            }
        }
        Ok(is_at_fault)
    }
}

/// Checks the level above in its turn: a wrong chunk there makes a sound one below it look wrong.
struct SecondOpinion<'a> {
    level: &'a StoredArray,
    reader: ChunkReader<'a>,
    reducer: Reducer<'a>,
    copy: Buffer,
}

impl<'a> SecondOpinion<'a> {
    fn on(subject: &'a CheckTarget, number: usize, workers: &'a Workers) -> Option<Self> {
        let (level, reducer) = (subject.level(number)?, Reducer::making(subject, number, workers)?);
        Some(Self { level, reader: ChunkReader::new(level), reducer, copy: Buffer::default() })
    }

    /// Whether nothing in `region` is known to be wrong.
    fn upholds(&mut self, region: &Region) -> Result<bool> {
        let chunks = self.level.chunk_grid();
        for index in chunks.touching(region).indices() {
            let (chunk, Ok(pixels)) = (chunks.region(&index), self.reader.chunk(&index)) else {
                return Ok(false);
            };
            let pixels = plain(pixels, &chunk, &mut self.copy);
            for piece in self.reducer.pieces(&chunk.intersect(region)) {
                let actual = pixels.part(&piece.relative_to(&chunk));
                if self.reducer.predict(&piece)?.is_some_and(|expected| !same(&expected, &actual)) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// The pixels of the chunk that covers `region`, up to the array's edge, as a plain view.
fn plain<'v>(chunk: View<'v>, region: &Region, copy: &'v mut Buffer) -> View<'v> {
    let pixels = chunk.part(&Region::whole(region.shape()));
    if pixels.is_plain() { pixels } else { pixels.copied_to(copy) }
}
