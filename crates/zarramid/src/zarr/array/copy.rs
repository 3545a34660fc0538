//! Copying a file, and writing an array anew in either Zarr format.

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
    let file = from.open()?.ok_or_else(|| Error::absent(from))?;
    let (mut copy, mut buffer) = (to.create(workspace, false)?, Buffer::default());
    for offset in (0..file.len()).step_by(PIECE_BYTES) {
        workers.check()?;
        file.read_at(offset, buffer.reset(PIECE_BYTES.min((file.len() - offset) as usize)))?;
        copy.append(&buffer)?;
    }
    copy.finish()
}

fn convertible(node: &Node) -> Result<StoredArray> {
    let remedy = "To copy it as it is, give the version that its store has";
    StoredArray::new(node.clone()).map_err(|error| error.with_note(remedy))
}

/// Refuses an array that [`convert_array`] can't read.
pub(crate) fn check_convertible(node: &Node) -> Result<()> {
    if TextArray::read(node)?.is_some() { Ok(()) } else { convertible(node).map(drop) }
}

/// How `array` is stored in `format`: as nearly as it is now as we can write.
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

/// Writes the array `node` at `to`, with the same contents. `names` are for dimensions that have none.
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
    let array = convertible(node)?;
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

/// Replaces a small array that isn't empty with these `values`, in C order, as float64.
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
