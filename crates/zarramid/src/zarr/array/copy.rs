//! Copying files, and rewriting arrays in either Zarr format.

use super::layout::ArrayLayout;
use super::reader::ChunkReader;
use super::stored::StoredArray;
use super::text::TextArray;
use crate::base::{Buffer, DType, Dims, Error, Fill, Result, Vectors, View, Workers};
use crate::kernels::Encoder;
use crate::storage::Location;
use crate::zarr::node::{Node, ZarrFormat, write_documents};

const PIECE_BYTES: usize = 1 << 20;

pub(crate) fn copy_file(
    from: &Location,
    to: &Location,
    workspace: &Location,
    workers: &Workers,
) -> Result<()> {
    let file = from.open()?.ok_or_else(|| Error::not_found(from))?;
    let (mut copy, mut buffer) = (to.create(workspace, false)?.expecting(file.len()), Buffer::default());
    for offset in (0..file.len()).step_by(PIECE_BYTES) {
        workers.check()?;
        file.read_at(offset, buffer.reset(PIECE_BYTES.min((file.len() - offset) as usize)))?;
        copy.append(&buffer)?;
    }
    copy.finish()
}

/// Copies each file to its partner. With a bucket, small files are copied together, and large ones singly to save memory.
pub(crate) fn copy_files(
    files: &[(Location, Location)],
    workspace: &Location,
    workers: &Workers,
) -> Result<()> {
    let copy = |(from, to): &(Location, Location)| copy_file(from, to, workspace, workers);
    let Some(remote) = files.iter().flat_map(|(from, to)| [from, to]).find(|it| it.is_remote()) else {
        return files.iter().try_for_each(copy);
    };
    let copy_if_small = |pair: &(Location, Location)| {
        let is_small = pair.0.stamp()?.is_some_and(|stamp| stamp.len <= PIECE_BYTES as u64);
        is_small.then(|| copy(pair)).transpose()
    };
    let copied = remote.each(files, copy_if_small)?;
    files.iter().zip(copied).filter(|(_, copied)| copied.is_none()).try_for_each(|(pair, _)| copy(pair))
}

fn open_for_conversion(node: &Node) -> Result<StoredArray> {
    let remedy = "To copy it unchanged, write the same version as the source has";
    StoredArray::new(node.clone()).map_err(|error| error.with_note(remedy))
}

pub(crate) fn check_convertible(node: &Node) -> Result<()> {
    if TextArray::read(node)?.is_some() { Ok(()) } else { open_for_conversion(node).map(drop) }
}

/// Returns the unsharded layout in `format` that is closest to how `array` is stored now.
fn layout_like(array: &StoredArray, format: ZarrFormat) -> ArrayLayout {
    let (codec, shuffle) = array.pipeline.compressor.unwrap_or_default();
    ArrayLayout {
        format,
        shape: array.shape.clone(),
        dtype: array.dtype,
        chunks: array.chunks.clone(),
        shards: None,
        fill: array.fill,
        codec,
        shuffle,
        checksum: format == ZarrFormat::V3,
        dimension_names: array.dimension_names.clone(),
        separator: '/',
    }
}

/// Copies the array `node` to `to` in `format`. `names` are used if it has no dimension names.
pub(crate) fn convert_array(
    node: &Node,
    names: Option<&[String]>,
    (to, format): (&Location, ZarrFormat),
    workspace: &Location,
    workers: &Workers,
) -> Result<()> {
    if let Some(text) = TextArray::read(node)? {
        if let Some((key, bytes)) = text.chunk(format) {
            to.join(&key).write(&bytes, workspace)?;
        }
        return write_documents(to, &text.documents(format, node.attributes.clone()), workspace);
    }
    let array = open_for_conversion(node)?;
    let mut layout = layout_like(&array, format);
    let names = names.filter(|names| format == ZarrFormat::V3 && names.len() == array.shape.len());
    layout.dimension_names = layout.dimension_names.or(names.map(Vec::from));
    let (mut reader, mut encoder) = (ChunkReader::new(&array), Encoder::new(Vectors::detect()));
    let mut buffer = Buffer::default();
    for index in array.chunk_grid().cells().indices() {
        workers.check()?;
        let Some(chunk) = reader.stored(&index)? else { continue };
        let chunk = chunk.copied_to(&mut buffer);
        let encoded = encoder.encode(&chunk, layout.codec, layout.shuffle, layout.checksum)?;
        to.join(&layout.key(&index)).write(encoded, workspace)?;
    }
    write_documents(to, &layout.documents(array.attributes()), workspace)
}

/// Replaces a small, non-empty array with a float64 array of `values`, given in C order.
pub(crate) fn write_floats(array: &StoredArray, values: &[f64], workspace: &Location) -> Result<()> {
    let (dtype, to) = (DType::Float64, &array.node.location);
    let layout = ArrayLayout {
        dtype,
        chunks: array.shape.clone(),
        fill: Fill::from_bits(dtype, 0),
        ..layout_like(array, array.node.format)
    };
    let (pixels, mut encoder) =
        (View::dense(bytemuck::cast_slice(values), dtype, &array.shape), Encoder::new(Vectors::detect()));
    let encoded = encoder.encode(&pixels, layout.codec, layout.shuffle, layout.checksum)?;
    to.remove()?;
    to.join(&layout.key(&Dims::from_elem(0, array.shape.len()))).write(encoded, workspace)?;
    write_documents(to, &layout.documents(array.attributes()), workspace)
}
