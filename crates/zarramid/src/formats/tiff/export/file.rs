//! The file: its header, its tiles and its directories.

use super::image::{ExportedImage, document};
use super::tiles::has_predictor;
use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::format::FormatInfo;
use crate::formats::tiff::structure::{Directory, Page, TiffFile, tag};
use crate::kernels::{Codec, Compressor};
use crate::storage::{Location, PartFile};
use crate::zarr::{ome_xml, units};

pub(crate) const EXPORT_FORMAT: FormatInfo = FormatInfo {
    name: "OME-TIFF",
    extensions: &["ome.tif", "ome.tiff", "ome.btf"],
    description: "Tiled BigTIFF with lower levels, from `convert`",
    stacks: false,
};

const SIGNATURE: &[u8; 8] = b"II+\0\x08\0\0\0";
const HEADER_BYTES: u64 = 16;

/// Where a tile is in the file.
#[derive(Clone, Copy, Default)]
pub(crate) struct TileExtent {
    pub offset: u64,
    pub len: u64,
}

/// An OME-TIFF being written. It appears when it is finished.
pub(crate) struct ExportFile {
    file: PartFile,
    codec: Codec,
    /// The end of the tiles that are written.
    end: u64,
    images: Vec<ExportedImage>,
    /// For each image, the shape of its tiles and its levels.
    pyramids: Vec<([usize; 2], Vec<StoredLevel>)>,
}

/// A level's height and width, and its tiles, plane by plane.
type StoredLevel = ([usize; 2], Vec<TileExtent>);

impl ExportFile {
    /// Whether the name of `destination` asks for this format.
    pub fn is_asked_by(destination: &Location) -> bool {
        let name = destination.name().to_ascii_lowercase();
        EXPORT_FORMAT.extensions.iter().any(|it| name.ends_with(&format!(".{it}")))
            && !destination.path().is_dir()
    }

    /// Checks that `destination` can be written. Only an earlier export is ever replaced.
    pub fn check_destination(destination: &Location, overwrite: bool) -> Result<()> {
        if destination.local_path().is_none() {
            refuse!(destination, "an OME-TIFF can only be written to a disk. Write it locally and upload it");
        }
        let is_export = || {
            let file = TiffFile::open(destination)?;
            let text =
                Directory::read(&file, Page::scan(&file)?[0].directory)?.text(tag::IMAGE_DESCRIPTION)?;
            Ok::<_, Error>(ome_xml::is_generated(text.as_bytes()))
        };
        let remedy = match destination.exists()? {
            false => return Ok(()),
            true if !is_export().unwrap_or(false) => {
                "zarramid didn't write it, and so never replaces it. Choose another path"
            }
            true if overwrite => return Ok(()),
            true => "Replace it with overwrite, or choose another path",
        };
        Err(Error::new(ErrorKind::Exists, format!("a file is already there. {remedy}")).at(destination))
    }

    pub fn create(destination: &Location, codec: Codec) -> Result<Self> {
        Ok(Self {
            file: PartFile::create(destination)?,
            codec,
            end: HEADER_BYTES,
            images: Vec::new(),
            pyramids: Vec::new(),
        })
    }

    /// Returns the file, and the offset at which the next image's tiles begin.
    pub fn tile_space(&self) -> (&PartFile, u64) {
        (&self.file, self.end)
    }

    /// Adds an image whose tiles are written.
    pub fn add(&mut self, image: ExportedImage, tile: [usize; 2], levels: Vec<StoredLevel>) {
        let ends = levels.iter().flat_map(|(_, tiles)| tiles).map(|tile| tile.offset + tile.len);
        self.end = ends.fold(self.end, u64::max);
        self.images.push(image);
        self.pyramids.push((tile, levels));
    }

    /// Writes the directories, gives the file its name, and returns its length.
    pub fn finish(self, replace: bool, sync: bool) -> Result<u64> {
        let mut xml = document(&self.images);
        // Each directory has the offset of the next, and that one's lower levels come in between.
        let (mut end, mut link) = (self.end.next_multiple_of(8), SIGNATURE.len() as u64);
        let mut append = |directory: NewDirectory| {
            let (offset, (bytes, link)) = (end, directory.into_bytes(end));
            end += bytes.len() as u64;
            self.file.write_at(offset, &bytes).map(|()| (offset, link))
        };
        for (image, (tile, levels)) in self.images.iter().zip(&self.pyramids) {
            for plane in 0..image.plane_count() {
                let directory = |level: &StoredLevel| {
                    let count = level.1.len() / image.plane_count();
                    self.directory(image, *tile, level.0, &level.1[plane * count..][..count])
                };
                let lower = levels[1..]
                    .iter()
                    .map(|level| Ok(append(directory(level).long(tag::NEW_SUBFILE_TYPE, 1))?.0));
                let lower = lower.collect::<Result<Vec<_>>>()?;
                let mut full = directory(&levels[0]);
                if !lower.is_empty() {
                    full = full.entry(tag::SUB_IFDS, IFD8, lower.iter().map(|offset| offset.to_le_bytes()));
                }
                if let Some(xml) = xml.take() {
                    full = full.text(tag::IMAGE_DESCRIPTION, &xml).text(tag::SOFTWARE, "zarramid");
                }
                let (offset, next_link) = append(full)?;
                self.file.write_at(std::mem::replace(&mut link, next_link), &offset.to_le_bytes())?;
            }
        }
        self.file.write_at(0, SIGNATURE)?;
        self.file.finish(replace, sync)
    }

    fn directory(
        &self,
        image: &ExportedImage,
        tile: [usize; 2],
        shape: [usize; 2],
        tiles: &[TileExtent],
    ) -> NewDirectory {
        let (dtype, samples) = (image.dtype, image.samples());
        let compression = match self.codec.compressor {
            Compressor::None => 1,
            Compressor::Zstd => 50000,
            _ => 8,
        };
        let sample_format = dtype.integer_range().map_or(3, |(lowest, _)| if lowest < 0 { 2 } else { 1 });
        let mut directory = NewDirectory::default()
            .long(tag::IMAGE_LENGTH, shape[0])
            .long(tag::IMAGE_WIDTH, shape[1])
            .long(tag::TILE_LENGTH, tile[0])
            .long(tag::TILE_WIDTH, tile[1])
            .shorts(tag::BITS_PER_SAMPLE, 8 * dtype.size(), samples)
            .shorts(tag::SAMPLE_FORMAT, sample_format, samples)
            .shorts(tag::SAMPLES_PER_PIXEL, samples, 1)
            .shorts(tag::PHOTOMETRIC, if samples > 1 { 2 } else { 1 }, 1)
            .shorts(tag::PLANAR_CONFIGURATION, 1, 1)
            .shorts(tag::COMPRESSION, compression, 1)
            .entry(tag::TILE_OFFSETS, LONG8, tiles.iter().map(|it| it.offset.to_le_bytes()))
            .entry(tag::TILE_BYTE_COUNTS, LONG8, tiles.iter().map(|it| it.len.to_le_bytes()));
        if has_predictor(dtype, self.codec) {
            directory = directory.shorts(tag::PREDICTOR, 2, 1);
        }
        // Readers that know no OME-XML take the pixel size from here, in pixels per centimetre.
        let y = image.shape.len() - 2;
        let resolutions = [0, 1].map(|side| {
            let axis = &image.description.axes[y + side];
            let reduction = (image.shape[y + side] as f64 / shape[side] as f64).round();
            let resolution = 1.0 / units::convert(axis.scale.abs() * reduction, axis.unit.as_ref()?, "cm")?;
            let denominator = (f64::from(u32::MAX) / resolution.max(1.0)).floor();
            let words = [(resolution * denominator).round(), denominator].map(|it| it as u32);
            (!words.contains(&0)).then(|| bytemuck::cast::<_, [u8; 8]>(words.map(u32::to_le)))
        });
        let [Some(down), Some(across)] = resolutions else { return directory };
        directory
            .entry(tag::Y_RESOLUTION, RATIONAL, [down])
            .entry(tag::X_RESOLUTION, RATIONAL, [across])
            .shorts(tag::RESOLUTION_UNIT, 3, 1)
    }
}

/// The types of a directory's entries.
const ASCII: u16 = 2;
const SHORT: u16 = 3;
const LONG: u16 = 4;
const RATIONAL: u16 = 5;
const LONG8: u16 = 16;
const IFD8: u16 = 18;

/// The entries of a directory: each one's tag, type, number of values and bytes.
#[derive(Default)]
struct NewDirectory(Vec<(u16, u16, usize, Vec<u8>)>);

impl NewDirectory {
    fn entry<const SIZE: usize>(
        mut self,
        tag: u16,
        kind: u16,
        values: impl IntoIterator<Item = [u8; SIZE]>,
    ) -> Self {
        let bytes = Vec::from_iter(values.into_iter().flatten());
        self.0.push((tag, kind, bytes.len() / SIZE, bytes));
        self
    }

    fn shorts(self, tag: u16, value: usize, count: usize) -> Self {
        self.entry(tag, SHORT, vec![(value as u16).to_le_bytes(); count])
    }

    fn long(self, tag: u16, value: usize) -> Self {
        self.entry(tag, LONG, [(value as u32).to_le_bytes()])
    }

    fn text(self, tag: u16, text: &str) -> Self {
        self.entry(tag, ASCII, text.bytes().chain([0]).map(|byte| [byte]))
    }

    /// Returns the bytes to write at `offset`, and the offset of their link to the next directory.
    fn into_bytes(mut self, offset: u64) -> (Vec<u8>, u64) {
        self.0.sort_by_key(|entry| entry.0);
        let link = offset + 8 + 20 * self.0.len() as u64;
        let (mut bytes, mut values) = ((self.0.len() as u64).to_le_bytes().to_vec(), Vec::new());
        for (tag, kind, count, mut own) in self.0 {
            own.resize(own.len().next_multiple_of(8), 0);
            bytes.extend(
                [&tag.to_le_bytes()[..], &kind.to_le_bytes(), &(count as u64).to_le_bytes()].concat(),
            );
            if own.len() == 8 {
                bytes.extend(own);
            } else {
                bytes.extend((link + 8 + values.len() as u64).to_le_bytes());
                values.extend(own);
            }
        }
        ([&bytes[..], &[0; 8], &values].concat(), link)
    }
}
