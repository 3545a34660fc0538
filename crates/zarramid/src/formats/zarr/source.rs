//! A Zarr array as a source.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::base::{Dims, Fill, Grid, Region, Result};
use crate::formats::source::{Reader, Receiver, Source, SourceInfo};
use crate::zarr::{
    ArrayEntries, ArrayEntry, Axis, AxisName, ChunkReader, Description, FileNumbers, Node, StoredArray,
    StoredImage, foreign_attributes,
};

pub(crate) struct ZarrSource {
    pub array: StoredArray,
    info: SourceInfo,
    /// The identity of an image level's folder, which an overwrite changes and an append keeps.
    folder: Option<u64>,
}

impl ZarrSource {
    /// Opens a plain array. It gets axes if all its dimension names are valid axis names.
    pub fn bare(array: StoredArray) -> Self {
        let names =
            array.dimension_names.iter().flatten().map(|name| name.parse::<AxisName>().map(Axis::from));
        let axes = names.collect::<Result<_>>().unwrap_or_default();
        let mut attrs = foreign_attributes(&array.attributes());
        attrs.shift_remove("_ARRAY_DIMENSIONS");
        Self::described(array, Description { axes, attrs, ..Description::default() })
    }

    fn described(array: StoredArray, description: Description) -> Self {
        let mut info = SourceInfo::new(array.node.location.to_string(), &array.shape, array.dtype);
        info.files = vec![array.node.location.clone()];
        info.array = Some(array.clone().into());
        info.block = array.chunks.to_vec();
        info.reader_memory = ChunkReader::memory(&array);
        info.fill_value = Some(array.fill.value());
        info.dimension_names = array.dimension_names.clone();
        info.description = description;
        let folder = array.manifest.as_ref().and_then(|_| array.node.location.identity().ok()?);
        Self { array, info, folder }
    }

    /// Opens level 0 of an image, with the image's metadata.
    pub fn whole(image: &StoredImage) -> Self {
        Self::described(image.first().clone(), image.description.clone()).of_image(image)
    }

    pub fn of_image(mut self, image: &StoredImage) -> Self {
        self.info.stored = Some(image.clone().into());
        self
    }

    /// Opens a level of an image, which may be read while frames are appended.
    pub fn level(array: StoredArray, description: Description) -> Self {
        let folder = array.node.location.identity().ok().flatten();
        Self { folder, ..Self::described(array, description) }
    }

    /// Checks that the stored array is unchanged, apart from appended frames and its manifest.
    fn is_same_array(&self) -> Result<bool> {
        let Self { array, folder, .. } = self;
        let Some(mut now) = Node::read(&array.node.location)? else { return Ok(false) };
        let shape = now.metadata.insert("shape".into(), json!(array.shape));
        let shape: Dims = shape.and_then(|shape| serde_json::from_value(shape).ok()).unwrap_or_default();
        Ok(shape.first() >= array.shape.first()
            && shape.get(1..) == array.shape.get(1..)
            && now.metadata == array.node.metadata
            && folder.is_some()
            && *folder == array.node.location.identity()?)
    }

    /// Marks the source as a label image that is copied with its image.
    pub fn into_copied_label(mut self, has_own_coordinates: bool) -> Self {
        (self.info.is_copied_label, self.info.has_own_coordinates) = (true, has_own_coordinates);
        self.info.description.label.get_or_insert_default();
        self
    }

    pub fn with_notices(mut self, notices: impl IntoIterator<Item = String>) -> Self {
        self.info.notices.extend(notices);
        self
    }
}

impl Source for ZarrSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn is_current(&self) -> bool {
        self.array.node.is_current() || self.is_same_array().unwrap_or(false)
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        let (array, files) = (&self.array, self.array.file_grid());
        // In a bucket, the checks at the start of a job have just listed the array.
        let location = &array.node.location;
        if !location.can_list() || location.is_remote() && array.observed.is_dense.load(Relaxed) {
            return None;
        }
        // Give up if `fill_value` can't represent the fill exactly, as for a NaN with a payload.
        Fill::new(array.dtype, array.fill.value()).ok().filter(|fill| *fill == array.fill)?;
        let limit = array.sparse_limit();
        let (mut regions, mut stored) = (Vec::new(), FileNumbers::new());
        for entry in ArrayEntries::of(array) {
            match entry {
                ArrayEntry::Stored(index) if regions.len() < limit => {
                    let number = files.cells().position(&index);
                    stored.insert(number..number + 1);
                    regions.push(files.region(&index));
                }
                ArrayEntry::Stray(_) => {}
                ArrayEntry::Stored(_) | ArrayEntry::Unlistable(..) => return None,
            }
        }
        // If a file is lost, read everything, so that the read reports it.
        array.lost_files(&stored).is_empty().then_some(regions)
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(ZarrReader { grid: self.array.chunk_grid(), chunks: ChunkReader::new(&self.array) })
    }
}

struct ZarrReader<'a> {
    grid: Grid,
    chunks: ChunkReader<'a>,
}

impl Reader for ZarrReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        self.chunks.each_chunk(region, |index, pixels| {
            let chunk = self.grid.region(index);
            let wanted = chunk.intersect(region);
            receive(&wanted, &pixels.part(&wanted.relative_to(&chunk)))
        })
    }
}
