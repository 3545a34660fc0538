//! An open HDF5 file in any store.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use hdf5_reader::error::Error as Hdf5Error;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{Dataset, Datatype, ExternalLinkResolver, Hdf5File, OpenOptions, RangeRequestStorage};
use serde_json::{Map, Value};

use super::attributes::to_json;
use super::filters;
use crate::base::catch_panic;
use crate::base::{Error, Result, interrupt};
use crate::formats::binary::number_at;
use crate::formats::input::Input;
use crate::formats::input_file::InputFile;
use crate::formats::members;
use crate::formats::picture::MAX_TILE_BYTES;
use crate::storage::Location;

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

/// The most groups and datasets that are looked at, and how deep.
const MAX_NODES: usize = 1 << 16;
const MAX_DEPTH: usize = 32;

/// Checks for the signature, which comes after 512 bytes of text in MATLAB's files.
pub(crate) fn has_signature(input: &Input) -> bool {
    [0, 512].iter().any(|&at| input.header().get(at..).is_some_and(|rest| rest.starts_with(SIGNATURE)))
}

pub(crate) struct Hdf5Input {
    pub location: Location,
    file: Hdf5File,
}

/// A group or a dataset. A dataset whose storage isn't supported comes with the error.
pub(super) enum Hdf5Node {
    Group(Group),
    Dataset(Result<Box<Dataset>>),
}

impl Hdf5Input {
    pub fn open(input: InputFile) -> Result<Arc<Self>> {
        let location = input.location.clone();
        open_file(input, true).map(|file| Arc::new(Self { location, file }))
    }

    /// Runs a call into the library, and translates its errors and panics.
    pub fn call<T>(&self, work: impl FnOnce(&Hdf5File) -> Result<T, Hdf5Error>) -> Result<T> {
        call(&self.location, || work(&self.file))
    }

    /// Returns the group at `path`, if there is one.
    pub fn group(&self, path: &str) -> Result<Option<Group>> {
        self.call(|file| if_found(file.group(path)))
    }

    /// Returns the dataset at `path`, if there is one.
    pub fn dataset(&self, path: &str) -> Result<Option<Dataset>> {
        self.call(|file| if path.is_empty() { Ok(None) } else { if_found(file.dataset(path)) })
    }

    /// Refuses numbers with an unusual layout of bits, which the library hands over as they are stored.
    pub(super) fn check_bits(&self, dataset: &Dataset) -> Result<()> {
        self.call(|_| {
            let message = dataset.raw_datatype()?;
            let (offset, precision) =
                (number_at::<u16>(&message, 8), u32::from(number_at::<u16>(&message, 10)));
            let is_plain = match *dataset.dtype() {
                Datatype::FixedPoint { size, signed, .. } => {
                    offset == 0 && (!signed || precision == 8 * u32::from(size))
                }
                // The exponent's length tells float16 from bfloat16.
                Datatype::FloatingPoint { size, .. } => matches!(
                    (size, offset, precision, message.get(13)),
                    (2, 0, 16, Some(5)) | (4, 0, 32, Some(8)) | (8, 0, 64, Some(11))
                ),
                _ => true,
            };
            if is_plain {
                Ok(())
            } else {
                Err(Hdf5Error::UnsupportedEncoding("numbers with their own layout of bits".into()))
            }
        })
    }

    /// Refuses a dataset whose chunks the library would misplace. HDF5 1.10 numbers those of a dataset with a
    /// fixed limit by that limit, and the library does so by the present shape.
    pub(super) fn check_chunk_index(&self, dataset: &Dataset) -> Result<()> {
        let (Some(limits), Some(chunks)) = (dataset.max_dims(), dataset.chunks()) else { return Ok(()) };
        let mut inner_axes = dataset.shape().iter().zip(limits).zip(chunks).skip(1);
        let has_room =
            inner_axes.any(|((len, limit), chunk)| len.div_ceil(chunk.into()) < limit.div_ceil(chunk.into()));
        if !has_room || limits.contains(&u64::MAX) {
            return Ok(());
        }
        let has_tree = |message: &HdfMessage| matches!(message, HdfMessage::DataLayout(it) if matches!(it.layout, DataLayout::Chunked { chunk_indexing: None, .. }));
        self.call(|file| match file.get_or_parse_header(dataset.address()) {
            Ok(header) if header.messages.iter().any(has_tree) => Ok(()),
            _ => Err(Hdf5Error::UnsupportedEncoding(
                "a dataset that is smaller than its fixed maxshape".into(),
            )),
        })
    }

    /// Returns the attributes of the group at `path`, or none if it doesn't exist.
    pub fn attributes(&self, path: &str) -> Result<Map<String, Value>> {
        self.group(path)?.map_or(Ok(Map::new()), |group| self.call(|_| Ok(to_json(group.attributes()?))))
    }

    /// Returns the group at `path` and everything in it, each with its path, sorted by name.
    pub(super) fn walk(&self, path: &str) -> Result<Vec<(String, Hdf5Node)>> {
        let mut pending =
            Vec::from_iter(self.group(path)?.map(|group| (path.trim_matches('/').to_owned(), group, 0)));
        // Links can lead back to a group. The storage tells groups of different files apart.
        let identity = |group: &Group| (group.storage().len(), group.address());
        let (mut found, mut seen) =
            (Vec::new(), HashSet::<_>::from_iter(pending.iter().map(|it| identity(&it.1))));
        while let Some((path, group, depth)) = pending.pop() {
            interrupt::check()?;
            let (groups, datasets) = self.call(|_| group.member_names())?;
            if found.len() + pending.len() + groups.len() + datasets.len() > MAX_NODES || depth > MAX_DEPTH {
                let problem =
                    "it has too many groups and datasets to list. Give the path of one, as in file.h5/raw";
                return Err(Error::format(&self.location, problem));
            }
            let within = |name: &str| format!("{path}/{name}").trim_start_matches('/').to_owned();
            for name in datasets {
                let dataset = match catch_panic(|| group.dataset(&name)) {
                    Ok(Err(error)) if is_unsupported(&error) => Err(translate(&self.location, error)),
                    outcome => Ok(self.call(|_| outcome.map_err(Hdf5Error::InvalidData)?)?.into()),
                };
                found.push((within(&name), Hdf5Node::Dataset(dataset)));
            }
            for name in groups {
                let child = self.call(|_| group.group(&name))?;
                if seen.insert(identity(&child)) {
                    pending.push((within(&name), child, depth + 1));
                }
            }
            found.push((path, Hdf5Node::Group(group)));
        }
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(found)
    }

    /// Returns the attributes of the group at `path` and of everything in it, by path.
    pub fn all_attributes(&self, path: &str) -> Result<Map<String, Value>> {
        let mut all = Map::new();
        for (path, node) in self.walk(path)? {
            let attributes = match node {
                Hdf5Node::Group(group) => self.call(|_| Ok(to_json(group.attributes()?)))?,
                Hdf5Node::Dataset(Ok(dataset)) => self.call(|_| Ok(to_json(dataset.attributes())))?,
                Hdf5Node::Dataset(Err(_)) => continue,
            };
            all.extend((!attributes.is_empty()).then(|| (format!("/{path}"), attributes.into())));
        }
        Ok(all)
    }
}

fn open_file(input: InputFile, follows_links: bool) -> Result<Hdf5File> {
    let input = Arc::new(input);
    let shared = input.clone();
    let read = move |offset, len: usize| {
        shared.check_range(offset, len as u64, "some of its data").map_err(io::Error::other)?;
        let mut bytes = vec![0; len];
        shared.read_at(offset, &mut bytes).map_err(io::Error::other)?;
        Ok(bytes)
    };
    let mut options = OpenOptions::default()
        .with_chunk_cache_bytes(0)
        .with_max_chunk_bytes(MAX_TILE_BYTES)
        .with_filter_registry(filters::registry());
    if follows_links {
        options = options.with_external_link_resolver(Arc::new(LinkedFiles(input.location.clone())));
    }
    let storage = Arc::new(RangeRequestStorage::new(input.len, read));
    let file = call(&input.location, || Hdf5File::from_storage_with_options(storage, options))?;
    input.check_range(0, file.superblock().eof_address, "its data").map(|()| file)
}

/// Opens the files that links lead to, as in BigDataViewer's partitions. They must lie beside this file.
struct LinkedFiles(Location);

impl ExternalLinkResolver for LinkedFiles {
    fn resolve_external_link(&self, name: &str) -> Result<Option<Hdf5File>, Hdf5Error> {
        let opened =
            members::existing(&self.0, name).and_then(|path| open_file(InputFile::open(&path)?, false));
        Ok(Some(opened.map_err(io::Error::other)?))
    }
}

fn call<T>(file: &Location, work: impl FnOnce() -> Result<T, Hdf5Error>) -> Result<T> {
    catch_panic(work)
        .map_err(|problem| Error::damaged(file, problem))?
        .map_err(|error| translate(file, error))
}

fn if_found<T>(outcome: Result<T, Hdf5Error>) -> Result<Option<T>, Hdf5Error> {
    match outcome {
        Err(Hdf5Error::Context { source, .. }) => if_found(Err(*source)),
        Err(Hdf5Error::GroupNotFound(_) | Hdf5Error::DatasetNotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}

fn is_unsupported(error: &Hdf5Error) -> bool {
    match error {
        Hdf5Error::Context { source, .. } => is_unsupported(source),
        Hdf5Error::UnsupportedFilter(_) | Hdf5Error::UnsupportedEncoding(_) | Hdf5Error::ResourceLimit(_) => {
            true
        }
        // Virtual datasets, and times.
        Hdf5Error::UnsupportedLayoutClass(3) | Hdf5Error::UnsupportedDatatypeClass(2) => true,
        _ => false,
    }
}

fn translate(file: &Location, error: Hdf5Error) -> Error {
    let cause = error.to_string().replace(char::is_control, " ");
    match error {
        Hdf5Error::Context { source, .. } => translate(file, *source),
        Hdf5Error::Io(error) => error.downcast().unwrap_or_else(|_| Error::damaged(file, cause)),
        error if is_unsupported(&error) => Error::format(
            file,
            format_args!("this is not read: {cause}. Open it with h5py, and pass the dataset to write_image"),
        ),
        _ => Error::damaged(file, cause),
    }
}
