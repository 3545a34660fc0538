//! Reads many chunks of a remote array on one thread, with the requests for later chunks in flight meanwhile.

use std::collections::VecDeque;
use std::ops::Range;

use super::locate::{ChunkLocator, ChunkPlace};
use super::observed::KnownIndex;
use super::shard_index::ShardIndex;
use super::stored::{Sharding, StoredArray};
use crate::base::{Dims, Result, Workers, interrupt};
use crate::storage::{FileStamp, FileVersion, OpenFile, PendingFile, ReadHint};

/// Chunks that lie side by side in a shard are fetched together, up to this many bytes.
const MAX_RANGE_BYTES: u64 = 4 << 20;

/// Takes a chunk's index and place.
type VisitChunk<'a> = dyn FnMut(&[usize], ChunkPlace) -> Result<()> + 'a;
/// Returns the version of its file for which a chunk is at hand, so that only that needs checking.
type CachedVersion<'a> = dyn Fn(&[usize]) -> Option<FileVersion> + Sync + 'a;

/// One request, and the chunks that it is for.
struct Fetch {
    /// The index in the file grid.
    file: Dims,
    part: FilePart,
}

enum FilePart {
    /// The file is one chunk, which may be cached.
    Whole(Option<FileVersion>),
    /// Some chunks of the shard with this stamp. `bytes` covers those that are stored, unless they are all cached.
    OfShard { stamp: Option<FileStamp>, bytes: Range<u64>, chunks: Vec<(Dims, Option<Range<u64>>)> },
}

impl Fetch {
    /// Returns what to ask for and how many bytes that may be, unless all the chunks are known to be absent.
    fn request(&self, array: &StoredArray) -> Option<(ReadHint, usize)> {
        match &self.part {
            FilePart::Whole(None) => Some((ReadHint::Whole, array.chunk_bytes())),
            FilePart::Whole(Some(_)) => Some((ReadHint::Nothing, 1)),
            FilePart::OfShard { bytes, .. } if bytes.is_empty() => None,
            FilePart::OfShard { bytes, .. } => {
                let len = ((bytes.end - bytes.start) as usize)
                    .min(array.chunk_bytes().max(MAX_RANGE_BYTES as usize));
                Some((ReadHint::Range(bytes.start, bytes.end), len))
            }
        }
    }
}

/// Returns the requests for the `wanted` chunks of the shard at `file`.
fn shard_fetches(
    array: &StoredArray,
    sharding: &Sharding,
    (file, wanted): &(Dims, Vec<Dims>),
    cached: &CachedVersion,
) -> Result<Vec<Fetch>> {
    let places = |known: Option<&KnownIndex>| {
        let place = |chunk: &Dims| known?.0.get(array.file_and_slot(chunk).1);
        Vec::from_iter(wanted.iter().map(|chunk| (chunk.clone(), place(chunk))))
    };
    let mut known = array.observed.index(file);
    let mut chunks = places(known.as_ref());
    // Only the request for a stored chunk shows whether a kept index is still the shard's.
    if chunks.iter().all(|(_, place)| place.as_ref().is_none_or(Range::is_empty)) {
        let opened = ShardIndex::open(array, file, sharding)?;
        known = opened.map(|(shard, index)| KnownIndex::new((index, shard.stamp())));
        known.iter().for_each(|index| array.observed.keep_index(file, index));
        chunks = places(known.as_ref());
    }
    let stamp = known.and_then(|known| known.1);
    let fetch =
        |(bytes, chunks)| Fetch { file: file.clone(), part: FilePart::OfShard { stamp, bytes, chunks } };
    let is_cached =
        |(chunk, _): &(Dims, _)| cached(chunk).is_some_and(|version| Some(version.stamp) == stamp);
    let (cached, mut chunks): (Vec<_>, Vec<_>) = chunks.into_iter().partition(is_cached);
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
    // Absent chunks need a request to confirm the index, so they join the cached ones if no others are fetched.
    match &mut runs[..] {
        _ if cached.is_empty() => {}
        [(bytes, absent)] if bytes.is_empty() => {
            *bytes = 0..1;
            absent.extend(cached);
        }
        _ => runs.push((0..1, cached)),
    }
    Ok(runs.into_iter().map(fetch).collect())
}

/// Returns the requests for `chunks`, a few files at a time, so that the indexes of shards are fetched together.
fn fetches<'a>(
    array: &'a StoredArray,
    chunks: impl Iterator<Item = Dims> + 'a,
    cached: &'a CachedVersion,
) -> impl Iterator<Item = Result<Vec<Fetch>>> + 'a {
    let (location, mut chunks) = (&array.node.location, chunks.peekable());
    let mut files = std::iter::from_fn(move || {
        let file = array.file_and_slot(chunks.peek()?).0;
        let wanted =
            Vec::from_iter(std::iter::from_fn(|| chunks.next_if(|it| array.file_and_slot(it).0 == file)));
        Some((file, wanted))
    });
    std::iter::from_fn(move || {
        let batch = Vec::from_iter(files.by_ref().take(location.capabilities().concurrency));
        let whole = |(file, _): (Dims, _)| Fetch { part: FilePart::Whole(cached(&file)), file };
        match &array.sharding {
            _ if batch.is_empty() => None,
            None => Some(Ok(batch.into_iter().map(whole).collect())),
            Some(sharding) => Some(
                location
                    .each(&batch, |wanted| shard_fetches(array, sharding, wanted, cached))
                    .map(|all| all.into_iter().flatten().collect()),
            ),
        }
    })
}

/// Calls `visit` for each of `chunks`, in any order. Those of one shard should come in a row.
pub(super) fn read_ahead(
    array: &StoredArray,
    chunks: impl Iterator<Item = Dims>,
    cached: &CachedVersion,
    visit: &mut VisitChunk,
) -> Result<()> {
    let mut batches = fetches(array, chunks, cached);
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
        deliver(array, fetch, pending, visit)?;
    }
}

fn deliver(
    array: &StoredArray,
    fetch: Fetch,
    pending: Option<PendingFile>,
    visit: &mut VisitChunk,
) -> Result<()> {
    let hint = fetch.request(array).map(|(hint, _)| hint);
    let open = |hint| pending.map_or_else(|| array.file(&fetch.file).open_for(hint), PendingFile::wait);
    let (opened, mut locator) = (hint.map_or(Ok(None), open), ChunkLocator::new(array, None));
    let mut open_again = |chunk: &Dims, visit: &mut VisitChunk| {
        locator.locate(chunk, ReadHint::Whole, |place| visit(chunk, place))
    };
    match fetch.part {
        FilePart::Whole(cached) => match array.accept_file(&fetch.file, ReadHint::Whole, opened)? {
            Some(file) if cached.is_some() && file.version() != cached => open_again(&fetch.file, visit),
            file => visit(&fetch.file, file.as_ref().map(|file| (file, 0..file.len()))),
        },
        FilePart::OfShard { stamp, chunks, .. } => {
            let shard = opened?;
            let is_replaced = hint.is_some() && shard.as_ref().and_then(OpenFile::stamp) != stamp;
            if is_replaced {
                array.observed.forget_index(&fetch.file);
            }
            chunks.into_iter().try_for_each(|(chunk, place)| {
                match is_replaced || shard.is_none() && place.is_some() {
                    true => open_again(&chunk, visit),
                    false => visit(&chunk, shard.as_ref().zip(place)),
                }
            })
        }
    }
}
