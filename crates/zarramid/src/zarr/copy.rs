//! Copying a small hierarchy, such as a table, into either Zarr format.

use super::{
    ChunkReader, DOCUMENTS, Group, Layout, Node, StoredArray, TextArray, ZarrFormat, write_documents,
};
use crate::codec::Encoder;
use crate::error::{Error, Result};
use crate::pixel::Buffer;
use crate::runtime::Crew;
use crate::simd::Vectors;
use crate::store::{Kind, Location};

/// A link that leads back up would never end.
const MAX_DEPTH: usize = 32;
const PIECE_BYTES: usize = 1 << 20;

/// Copies all that is at `from`. Nodes of the other format are written anew, with the same contents.
pub(crate) fn copy_tree(
    from: &Location,
    to: &Location,
    format: ZarrFormat,
    workspace: &Location,
    crew: &Crew,
) -> Result<()> {
    Copier { format, workspace, crew }.copy(from, to, 0)
}

struct Copier<'a> {
    format: ZarrFormat,
    workspace: &'a Location,
    crew: &'a Crew,
}

impl Copier<'_> {
    fn copy(&self, from: &Location, to: &Location, depth: usize) -> Result<()> {
        self.crew.check()?;
        if from.kind()? != Some(Kind::Folder) {
            return self.file(from, to);
        }
        if depth > MAX_DEPTH {
            return Err(Error::format(
                from,
                "it is nested too deep to be copied. Look for a link that loops",
            ));
        }
        let mut names = from.list()?;
        match Node::read(from)?.filter(|node| node.format != self.format) {
            Some(node) if node.is_array => return self.array(node, to),
            Some(node) => {
                names.retain(|name| !DOCUMENTS.contains(&name.as_str()) && name != ".zmetadata");
                write_documents(
                    to,
                    &Group::continuing(Some(&node), self.format).documents(),
                    self.workspace,
                )?;
            }
            None => {}
        }
        names.iter().try_for_each(|name| self.copy(&from.join(name), &to.join(name), depth + 1))
    }

    fn file(&self, from: &Location, to: &Location) -> Result<()> {
        let file = from.open()?.ok_or_else(|| Error::absent(from))?;
        let (mut copy, mut buffer) = (to.create(self.workspace, false)?, Buffer::default());
        for offset in (0..file.len()).step_by(PIECE_BYTES) {
            file.read_at(offset, buffer.reset(PIECE_BYTES.min((file.len() - offset) as usize)))?;
            copy.append(&buffer)?;
        }
        copy.finish()
    }

    fn array(&self, node: Node, to: &Location) -> Result<()> {
        let attributes = node.attributes.clone();
        if let Some(text) = TextArray::read(&node)? {
            if let Some((key, bytes)) = text.chunk(self.format) {
                to.join(&key).write(&bytes, self.workspace)?;
            }
            return write_documents(to, &text.documents(self.format, attributes), self.workspace);
        }
        let array = StoredArray::new(node)
            .map_err(|error| error.noting("It can be copied only within its own version"))?;
        let (codec, shuffle) = Default::default();
        let layout = Layout {
            format: self.format,
            shape: array.shape.clone(),
            dtype: array.dtype,
            chunks: array.chunks.clone(),
            shards: None,
            fill: array.fill,
            codec,
            shuffle,
            dimension_names: None,
            separator: '.',
        };
        let (mut reader, mut encoder) = (ChunkReader::new(&array), Encoder::new(Vectors::detect()));
        let mut buffer = Buffer::default();
        for index in array.chunk_grid().cells().indices() {
            self.crew.check()?;
            let Some(chunk) = reader.stored(&index)? else { continue };
            let encoded = encoder.encode(&chunk.copied_to(&mut buffer), codec, shuffle)?;
            to.join(&layout.key(&index)).write(encoded, self.workspace)?;
        }
        write_documents(to, &layout.documents(attributes), self.workspace)
    }
}
