//! Stores encoded chunks, each as a file or appended to its shard.
//!
//! A shard holds its chunks in C order, whatever order they arrive in. A chunk is parked if it arrives early, or
//! while another thread appends to its shard. The others go straight to the file, so a whole shard is never in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::memory::{Memory, Parked};
use super::sink::ChunkSink;
use crate::base::{Dims, Region, Result, TimedMutex, volume, zip_with};
use crate::pyramid::plan::Pyramid;
use crate::storage::{Location, NewFile, part_bytes};
use crate::zarr::{Digest, FileNumbers, FileSet, LogRecord, ResumeLog, ShardWriter, StagingDir};

/// With this many of a shard's chunks parked, threads wait for the shard rather than outrun its disk.
const MANY_PARKED: usize = 16;

/// A file's level, and its index in that level's grid.
type FileKey = (usize, Dims);

/// Where one output's files go, and how.
#[derive(Clone, Copy)]
pub(crate) struct FileTarget<'a> {
    pub staging_dir: &'a StagingDir,
    pub output: usize,
    /// Whether to start writing each file to disk at once, ahead of the final sync.
    pub write_back: bool,
    /// Whether no other write can take over. Otherwise each file is moved out of the workspace, which then fails.
    pub is_exclusive: bool,
    /// In a resumed write, the files of level 0 to keep. Any other file may exist with wrong contents.
    pub finished: Option<&'a FileSet>,
}

/// The files that have been stored for one output.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// The stored files of each level.
    pub files: Vec<FileNumbers>,
    pub bytes: u64,
}

impl Totals {
    fn level(&mut self, number: usize) -> &mut FileNumbers {
        self.files.resize_with(self.files.len().max(number + 1), FileNumbers::new);
        &mut self.files[number]
    }

    pub fn extend(&mut self, level: usize, files: &FileNumbers) {
        self.level(level).extend(files.iter().cloned());
    }

    pub fn add(&mut self, other: &Self) {
        other.files.iter().enumerate().for_each(|(level, files)| self.extend(level, files));
        self.bytes += other.bytes;
    }

    pub fn count(&self) -> u64 {
        self.files.iter().flat_map(FileNumbers::iter).map(|run| run.len() as u64).sum()
    }
}

pub(crate) struct FileSink<'a> {
    pyramid: &'a Pyramid,
    target: FileTarget<'a>,
    memory: &'a Memory,
    log: ResumeLog,
    shards: TimedMutex<HashMap<FileKey, Arc<OpenShard<'a>>>>,
    totals: TimedMutex<Totals>,
}

/// A file that is being written. It is created with its first bytes, so a file of only fill is never created.
struct FileDraft<'a> {
    key: FileKey,
    file: Option<NewFile>,
    len: u64,
    /// For a shard in a bucket, the bytes that don't fill an upload part yet. They are parked because any
    /// number of shards may be open.
    tail: Vec<Parked<'a>>,
    /// The checksum for the resume log. Only level 0 has one.
    digest: Option<Digest>,
}

/// A shard that lacks some chunks. A chunk's *rank* is its C-order position among the shard's chunks that lie
/// within the array.
struct OpenShard<'a> {
    /// Its holder appends the parked chunks that are due, and lets go only while it holds `parked` too.
    end: TimedMutex<ShardEnd<'a>>,
    /// By rank: the slot in the shard index and the bytes, or `None` for fill.
    parked: TimedMutex<BTreeMap<usize, Option<(usize, Parked<'a>)>>>,
}

struct ShardEnd<'a> {
    draft: FileDraft<'a>,
    writer: ShardWriter,
    next_rank: usize,
}

impl<'a> FileSink<'a> {
    pub fn new(pyramid: &'a Pyramid, target: FileTarget<'a>, memory: &'a Memory) -> Self {
        let log = ResumeLog::new(target.staging_dir, memory.uploads.clone());
        Self { pyramid, target, memory, log, shards: TimedMutex::default(), totals: TimedMutex::default() }
    }

    pub fn totals(&self) -> Totals {
        self.totals.lock().clone()
    }

    /// Whether no shard is still waiting for chunks.
    pub fn is_drained(&self) -> bool {
        self.shards.lock().is_empty()
    }

    fn location(&self, (level, index): &FileKey) -> Location {
        let level = &self.pyramid.levels[*level];
        self.target.staging_dir.target.join(&level.path).join(&level.layout.key(index))
    }

    fn max_len(&self, (level, _): &FileKey) -> u64 {
        self.pyramid.levels[*level].layout.max_file_bytes()
    }

    fn park(&self, bytes: &[u8]) -> Result<Parked<'a>> {
        let mut parked = self.memory.park(bytes.len())?;
        parked.set(bytes).map(|()| parked)
    }

    fn append(&self, draft: &mut FileDraft<'a>, bytes: &[u8]) -> Result<()> {
        draft.digest.iter_mut().for_each(|digest| digest.add(bytes));
        draft.len += bytes.len() as u64;
        let uploads_in_parts = self.target.staging_dir.node.capabilities().part_bytes.is_some();
        let is_shard = self.pyramid.levels[draft.key.0].layout.shards.is_some();
        if !(uploads_in_parts && is_shard) {
            return self.write(draft, bytes);
        }
        let tail_len = (draft.len % part_bytes(self.max_len(&draft.key)) as u64) as usize;
        let (whole_parts, rest) = bytes.split_at(bytes.len().saturating_sub(tail_len));
        if !whole_parts.is_empty() {
            self.write_tail(draft).and_then(|()| self.write(draft, whole_parts))?;
        }
        draft.tail.extend((!rest.is_empty()).then(|| self.park(rest)).transpose()?);
        Ok(())
    }

    fn write_tail(&self, draft: &mut FileDraft) -> Result<()> {
        std::mem::take(&mut draft.tail).into_iter().try_for_each(|bytes| self.write(draft, &bytes.load()?))
    }

    fn write(&self, draft: &mut FileDraft, bytes: &[u8]) -> Result<()> {
        let FileTarget { staging_dir, write_back, is_exclusive, .. } = self.target;
        let create = || {
            let (location, workspace) = (self.location(&draft.key), &staging_dir.workspace);
            let file = match is_exclusive {
                true => location.create_unnamed(workspace, write_back),
                false => location.create_queued(&self.memory.uploads, workspace, write_back),
            };
            file.map(|file| file.expecting(self.max_len(&draft.key)))
        };
        let file = draft.file.take().map_or_else(create, Ok)?;
        draft.file.insert(file).append(bytes)?;
        if let Some(folder) = staging_dir.workspace.local_path().filter(|_| write_back) {
            self.memory.early_flush.add(folder, bytes.len() as u64);
        }
        Ok(())
    }

    fn finish(&self, draft: &mut FileDraft) -> Result<()> {
        self.write_tail(draft)?;
        let (level, index) = &draft.key;
        let number = self.pyramid.levels[*level].layout.file_grid().cells().position(index);
        match draft.file.take() {
            Some(file) => {
                file.finish()?;
                let mut totals = self.totals.lock();
                totals.level(*level).insert(number..number + 1);
                totals.bytes += draft.len;
            }
            None if self.target.finished.is_some() => {
                self.location(&draft.key).remove_queued(&self.memory.uploads)?
            }
            None => {}
        }
        if let Some(digest) = &draft.digest {
            self.log.add(LogRecord::new(self.target.output, number, digest));
        }
        Ok(())
    }

    fn add_to_shard(
        &self,
        level: usize,
        index: &[usize],
        per_shard: &[usize],
        encoded: Option<&[u8]>,
    ) -> Result<()> {
        let layout = &self.pyramid.levels[level].layout;
        let key = (level, zip_with(index, per_shard, |at, count| at / count));
        let present = layout.chunk_grid().touching(&layout.file_grid().region(&key.1));
        let (rank, slot) = (present.position(index), Region::new(&present.start, per_shard).position(index));
        let empty = || {
            let (draft, writer) = (FileDraft::new(key.clone()), ShardWriter::new(volume(per_shard)));
            Arc::new(OpenShard {
                end: ShardEnd { draft, writer, next_rank: 0 }.into(),
                parked: TimedMutex::default(),
            })
        };
        let shard = self.shards.lock().entry(key.clone()).or_insert_with(empty).clone();

        let must_wait = shard.parked.lock().len() >= MANY_PARKED;
        let end = if must_wait { Some(shard.end.lock()) } else { shard.end.try_lock() };
        let mut end = match end.filter(|end| end.next_rank == rank) {
            Some(mut end) => self.add_next(&mut end, encoded.map(|bytes| (slot, bytes))).map(|()| end)?,
            None => {
                let chunk = encoded.map(|bytes| self.park(bytes).map(|parked| (slot, parked))).transpose()?;
                let mut parked = shard.parked.lock();
                parked.insert(rank, chunk);
                let Some(end) = shard.end.try_lock() else { return Ok(()) };
                end
            }
        };
        while end.next_rank < present.volume() {
            let mut parked = shard.parked.lock();
            let Some(next) = parked.remove(&end.next_rank) else {
                drop(end);
                return Ok(());
            };
            drop(parked);
            let next = next.map(|(slot, parked)| parked.load().map(|bytes| (slot, bytes))).transpose()?;
            self.add_next(&mut end, next.as_ref().map(|(slot, bytes)| (*slot, &bytes[..])))?;
        }
        self.shards.lock().remove(&key);
        if let Some(footer) = end.writer.footer() {
            self.append(&mut end.draft, &footer)?;
        }
        self.finish(&mut end.draft)
    }

    /// Appends the chunk that is due, given as its slot and bytes, or as `None` for fill.
    fn add_next(&self, end: &mut ShardEnd<'a>, chunk: Option<(usize, &[u8])>) -> Result<()> {
        chunk.map_or(Ok(()), |(slot, bytes)| self.append(&mut end.draft, end.writer.add(slot, bytes)))?;
        end.next_rank += 1;
        Ok(())
    }
}

impl FileDraft<'_> {
    fn new(key: FileKey) -> Self {
        Self { digest: (key.0 == 0).then(Digest::default), key, file: None, len: 0, tail: Vec::new() }
    }
}

impl ChunkSink for FileSink<'_> {
    fn wants(&self, level: usize, index: &[usize]) -> bool {
        let layout = &self.pyramid.levels[0].layout;
        let finished = self.target.finished.filter(|_| level == 0);
        !finished
            .is_some_and(|finished| finished.covers(&layout.file_grid(), &layout.chunk_grid().region(index)))
    }

    fn store(&self, level: usize, index: &[usize], encoded: Option<&[u8]>) -> Result<()> {
        if let Some(per_shard) = self.pyramid.levels[level].layout.chunks_per_shard() {
            return self.add_to_shard(level, index, &per_shard, encoded);
        }
        let mut draft = FileDraft::new((level, index.into()));
        encoded.map_or(Ok(()), |bytes| self.append(&mut draft, bytes))?;
        self.finish(&mut draft)
    }

    fn flush(&self) -> Result<()> {
        self.log.flush().and_then(|()| self.memory.uploads.check())
    }
}
