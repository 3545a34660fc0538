//! Reads many chunks of a remote array on one thread, with the requests for later chunks in flight meanwhile.

use std::collections::VecDeque;
use std::ops::Range;

use super::observed::KnownIndex;
use super::reader::ChunkReader;
use super::shard_index::ShardIndex;
use super::stored::{Sharding, StoredArray};
use crate::base::{Dims, Region, Result, View, Workers, interrupt};
use crate::kernels::Decoder;
use crate::storage::{FileStamp, OpenFile, PendingFile, ReadHint};

/// Chunks that lie side by side in a shard are fetched together, up to this many bytes.
const MAX_RANGE_BYTES: u64 = 4 << 20;

/// One request, and the chunks that it is for.
struct Fetch {
    /// The index in the file grid.
    file: Dims,
    part: FilePart,
}

enum FilePart {
    /// The file is one chunk.
    Whole,
    /// Some chunks of the shard with this stamp. `bytes` covers those that are stored.
    OfShard { stamp: Option<FileStamp>, bytes: Range<u64>, chunks: Vec<(Dims, Option<Range<u64>>)> },
}

impl Fetch {
    /// Returns what to ask for and how many bytes that may be, unless all the chunks are known to be absent.
    fn request(&self, array: &StoredArray) -> Option<(ReadHint, usize)> {
        match &self.part {
            FilePart::Whole => Some((ReadHint::Whole, array.chunk_bytes())),
            FilePart::OfShard { bytes, .. } if bytes.is_empty() => None,
            FilePart::OfShard { bytes, .. } => {
                let len = ((bytes.end - bytes.start) as usize)
                    .min(array.chunk_bytes().max(MAX_RANGE_BYTES as usize));
                Some((ReadHint::Range(bytes.start, bytes.end), len))
            }
        }
    }
}

/// Returns the requests for the chunks in `region` of the shard at `file`.
fn shard_fetches(
    array: &StoredArray,
    sharding: &Sharding,
    file: &Dims,
    region: &Region,
) -> Result<Vec<Fetch>> {
    let wanted = array.chunk_grid().touching(&array.file_grid().region(file).intersect(region));
    let places = |known: Option<&KnownIndex>| {
        let place = |chunk: &Dims| known?.0.get(array.file_and_slot(chunk).1);
        Vec::from_iter(wanted.clone().indices().map(|chunk| (chunk.clone(), place(&chunk))))
    };
    let mut known = array.observed.index(file);
    let mut chunks = places(known.as_ref());
    // Only the request for a stored chunk shows whether a kept index is still the shard's.
    if chunks.iter().all(|(_, place)| place.as_ref().is_none_or(Range::is_empty)) {
        let opened = ShardIndex::open(array, file, sharding, &mut Decoder::default())?;
        known = opened.map(|(shard, index)| KnownIndex::new((index, shard.stamp())));
        known.iter().for_each(|index| array.observed.keep_index(file, index));
        chunks = places(known.as_ref());
    }
    chunks.sort_by_key(|(_, place)| place.as_ref().map(|place| place.start));
    let mut runs = vec![(0..0_u64, Vec::new())];
    for (chunk, place) in chunks {
        let (bytes, _) = runs.last_mut().expect("there is a run");
        match place.clone() {
            None => {}
            Some(own) if bytes.is_empty() => *bytes = own,
            Some(own) if own.start == bytes.end && own.end - bytes.start <= MAX_RANGE_BYTES => {
                bytes.end = own.end
            }
            Some(own) => runs.push((own, Vec::new())),
        }
        runs.last_mut().expect("there is a run").1.push((chunk, place));
    }
    let stamp = known.and_then(|known| known.1);
    let fetch =
        |(bytes, chunks)| Fetch { file: file.clone(), part: FilePart::OfShard { stamp, bytes, chunks } };
    Ok(runs.into_iter().map(fetch).collect())
}

/// Returns the requests for `region`, a few files at a time, so that the indexes of shards are fetched together.
fn fetches<'a>(array: &'a StoredArray, region: &'a Region) -> impl Iterator<Item = Result<Vec<Fetch>>> + 'a {
    let (location, mut files) = (&array.node.location, array.file_grid().touching(region).indices());
    std::iter::from_fn(move || {
        let batch = Vec::from_iter(files.by_ref().take(location.capabilities().concurrency));
        match &array.sharding {
            _ if batch.is_empty() => None,
            None => Some(Ok(batch.into_iter().map(|file| Fetch { file, part: FilePart::Whole }).collect())),
            Some(sharding) => Some(
                location
                    .each(&batch, |file| shard_fetches(array, sharding, file, region))
                    .map(|all| all.into_iter().flatten().collect()),
            ),
        }
    })
}

impl ChunkReader<'_> {
    /// Passes each chunk that touches `region` to `receive` with its index, in any order.
    pub fn read_ahead(
        &mut self,
        region: &Region,
        receive: &mut dyn FnMut(&[usize], &View) -> Result<()>,
    ) -> Result<()> {
        let (array, mut batches) = (self.array, fetches(self.array, region));
        let (mut waiting, mut started) = (VecDeque::<Fetch>::new(), VecDeque::new());
        loop {
            Workers::unless_stopped(interrupt::check)?;
            loop {
                if waiting.is_empty() {
                    waiting.extend(batches.next().transpose()?.into_iter().flatten());
                }
                let Some(next) = waiting.front() else { break };
                let pending =
                    next.request(array).and_then(|(hint, len)| array.file(&next.file).prefetch(hint, len));
                if pending.is_none() && !started.is_empty() {
                    break;
                }
                started.extend(waiting.pop_front().map(|fetch| (fetch, pending)));
            }
            let Some((fetch, pending)) = started.pop_front() else { return Ok(()) };
            self.deliver(fetch, pending, receive)?;
        }
    }

    fn deliver(
        &mut self,
        fetch: Fetch,
        pending: Option<PendingFile>,
        receive: &mut dyn FnMut(&[usize], &View) -> Result<()>,
    ) -> Result<()> {
        let (array, hint) = (self.array, fetch.request(self.array).map(|(hint, _)| hint));
        let open = |hint| pending.map_or_else(|| array.file(&fetch.file).open_for(hint), PendingFile::wait);
        let opened = hint.map_or(Ok(None), open);
        let FilePart::OfShard { stamp, chunks, .. } = fetch.part else {
            let file = array.accept_file(&fetch.file, ReadHint::Whole, opened)?;
            return receive(&fetch.file, &self.decoded(file.as_ref().map(|file| (file, 0..file.len())))?);
        };
        let shard = opened?;
        if hint.is_some() && shard.as_ref().and_then(OpenFile::stamp) != stamp {
            // The shard has been replaced since its index was read.
            array.observed.forget_index(&fetch.file);
            let mut reader = ChunkReader::new(array);
            return chunks.iter().try_for_each(|(chunk, _)| receive(chunk, &reader.chunk(chunk)?));
        }
        chunks.into_iter().try_for_each(|(chunk, place)| match (&shard, place) {
            (None, Some(_)) => receive(&chunk, &ChunkReader::new(array).chunk(&chunk)?),
            (shard, place) => receive(&chunk, &self.decoded(shard.as_ref().zip(place))?),
        })
    }
}
