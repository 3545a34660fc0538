//! The log of finished level-0 files, from which a write is resumed.
//!
//! Each process appends to its own file in the run's workspace. A record is trusted only if the file that it
//! names still has the recorded length and checksum.

use std::hash::Hasher;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::staging::StagingDir;
use crate::base::{Grid, Region, Result, TimedMutex, timed};
use crate::storage::{LOG_PREFIX, Location, PART_BYTES, PrivateDir, ReadHint, RunId, UploadQueue};
use crate::zarr::array::FileNumbers;

const RECORD_BYTES: usize = 32;
const READ_BYTES: usize = 1 << 20;

/// The running length and checksum of a file. A length of 0 means that no file was stored.
#[derive(Default)]
pub(crate) struct Digest {
    pub len: u64,
    hasher: XxHash3_64,
}

impl Digest {
    pub fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.hasher.write(bytes);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LogRecord {
    pub output: usize,
    /// The file's index in its level's grid, in C order.
    pub file: usize,
    len: u64,
    checksum: u64,
}

impl LogRecord {
    pub fn new(output: usize, file: usize, digest: &Digest) -> Self {
        Self { output, file, len: digest.len, checksum: digest.hasher.finish() }
    }

    /// Returns false for a file that was skipped because it holds only the fill value.
    pub fn is_stored(&self) -> bool {
        self.len > 0
    }

    /// Whether `location` holds what was recorded. `buffer` is scratch space.
    pub fn matches(
        &self,
        location: &Location,
        buffer: &mut Vec<u8>,
        check_interrupt: impl Fn() -> Result<()>,
    ) -> Result<bool> {
        let Some(file) = location.open_for(ReadHint::Start(PART_BYTES as u64))? else {
            return Ok(self.len == 0);
        };
        if file.len() != self.len || self.len == 0 {
            return Ok(false);
        }
        let (mut digest, max_bytes) =
            (Digest::default(), location.capabilities().part_bytes.unwrap_or(READ_BYTES));
        while digest.len < self.len {
            check_interrupt()?;
            buffer.resize(max_bytes.min((self.len - digest.len) as usize), 0);
            file.read_at(digest.len, buffer)?;
            digest.add(buffer);
        }
        Ok(digest.hasher.finish() == self.checksum)
    }

    fn encode(&self) -> [u8; RECORD_BYTES] {
        let mut bytes = [0; RECORD_BYTES];
        for (field, value) in
            bytes.chunks_exact_mut(8).zip([self.file as u64, self.len, self.checksum, self.output as u64])
        {
            field.copy_from_slice(&value.to_le_bytes());
        }
        let record_checksum = XxHash3_64::oneshot(&bytes[..28]) as u32;
        bytes[28..].copy_from_slice(&record_checksum.to_le_bytes());
        bytes
    }

    /// Returns `None` for a record that was torn or zeroed by a power cut.
    fn decode(bytes: &[u8; RECORD_BYTES]) -> Option<Self> {
        let field = |number: usize| u64::from_le_bytes(bytes.as_chunks().0[number]);
        let record = Self {
            file: field(0) as usize,
            len: field(1),
            checksum: field(2),
            output: field(3) as u32 as usize,
        };
        (record.encode() == *bytes).then_some(record)
    }
}

/// This process's log file. Records are buffered until [`flush`](Self::flush).
pub(crate) struct ResumeLog {
    file: Location,
    queue: Arc<UploadQueue>,
    unwritten: TimedMutex<Vec<u8>>,
}

impl ResumeLog {
    pub fn new(staging_dir: &StagingDir, queue: Arc<UploadQueue>) -> Self {
        // Process ids can repeat across machines, and forked processes share the random id, so use both.
        static PROCESS: LazyLock<RunId> = LazyLock::new(RunId::new);
        let name = format!("{LOG_PREFIX}{}-{}", *PROCESS, std::process::id());
        Self { file: staging_dir.workspace.join(&name), queue, unwritten: TimedMutex::default() }
    }

    pub fn add(&self, record: LogRecord) {
        self.unwritten.lock().extend(record.encode());
    }

    pub fn flush(&self) -> Result<()> {
        let bytes = std::mem::take(&mut *self.unwritten.lock());
        if bytes.is_empty() { Ok(()) } else { timed("log", || self.file.append_queued(&self.queue, &bytes)) }
    }
}

fn log_files(node: &Location) -> Result<Vec<Location>> {
    let mut files = Vec::new();
    for run in PrivateDir::of(node).runs()? {
        files.extend(
            run.list()?.iter().filter(|name| name.starts_with(LOG_PREFIX)).map(|name| run.join(name)),
        );
    }
    Ok(files)
}

/// Passes all records of the node's unfinished write to `take`, in batches.
pub(crate) fn read_log(node: &Location, mut take: impl FnMut(Vec<LogRecord>) -> Result<()>) -> Result<()> {
    for location in log_files(node)? {
        let Some(file) = location.open()? else { continue };
        for offset in (0..file.len()).step_by(READ_BYTES) {
            let mut bytes = vec![0; READ_BYTES.min((file.len() - offset) as usize)];
            file.read_at(offset, &mut bytes)?;
            take(bytes.as_chunks().0.iter().filter_map(LogRecord::decode).collect())?;
        }
    }
    Ok(())
}

/// Rewrites the log of the node's unfinished write with only the records of the files in `keep`.
pub(super) fn retain_records(node: &Location, keep: &[FileSet], workspace: &Location) -> Result<()> {
    for location in log_files(node)? {
        let bytes = location.read()?.unwrap_or_default();
        let is_kept =
            |record: &LogRecord| keep.get(record.output).is_some_and(|files| files.contains(record.file));
        let records = bytes.as_chunks().0.iter().filter_map(LogRecord::decode).filter(is_kept);
        location.write_durably(
            &Vec::from_iter(records.flat_map(|record| record.encode())),
            workspace,
            true,
        )?;
    }
    Ok(())
}

/// A bit set of a level's files, by their index in its grid.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct FileSet(Vec<u64>);

impl FileSet {
    pub fn insert(&mut self, file: usize) {
        self.0.resize(self.0.len().max(file / 64 + 1), 0);
        self.0[file / 64] |= 1 << (file % 64);
    }

    pub fn remove(&mut self, file: usize) {
        self.0.get_mut(file / 64).into_iter().for_each(|word| *word &= !(1 << (file % 64)));
    }

    pub fn numbers(&self) -> FileNumbers {
        (0..64 * self.0.len()).filter(|&file| self.contains(file)).map(|file| file..file + 1).collect()
    }

    pub fn contains(&self, file: usize) -> bool {
        self.0.get(file / 64).is_some_and(|word| word >> (file % 64) & 1 == 1)
    }

    /// Whether the set contains every file of the grid `files` that overlaps `region`.
    pub fn covers(&self, files: &Grid, region: &Region) -> bool {
        let all = files.cells();
        files.touching(region).indices().all(|index| self.contains(all.position(&index)))
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_survives_only_whole() {
        let mut digest = Digest::default();
        digest.add(b"abc");
        let record = LogRecord::new(3, 1 << 40, &digest);
        assert_eq!(LogRecord::decode(&record.encode()), Some(record));
        assert_eq!(LogRecord::decode(&[0; RECORD_BYTES]), None);
        for at in 0..RECORD_BYTES {
            let mut torn = record.encode();
            torn[at] ^= 1;
            assert_eq!(LogRecord::decode(&torn), None);
        }
    }
}
