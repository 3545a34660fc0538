//! How a page's pixels are cut into segments (strips or tiles), and how those are encoded.

use super::directory::Directory;
use super::page::{Frame, Page};
use super::restarts::RestartTiles;
use super::tag;
use crate::base::{ByteOrder, DType, Dims, Grid, Result};
use crate::formats::picture::{MAX_TILE_BYTES, PictureCodec};

/// The limit on one decoded row of a segment, since a reader must hold at least one row.
const MAX_ROW_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Lzw,
    Deflate,
    Zstd,
    PackBits,
    Lzma,
    Picture(PictureCodec),
}

impl Compression {
    fn parse(directory: &Directory) -> Result<Self> {
        let code = directory.integer(tag::COMPRESSION)?.unwrap_or(1);
        let name = match code {
            1 => return Ok(Self::None),
            5 => return Ok(Self::Lzw),
            7 => return Ok(Self::Picture(PictureCodec::Jpeg)),
            8 | 32946 => return Ok(Self::Deflate),
            32773 => return Ok(Self::PackBits),
            34926 | 50000 => return Ok(Self::Zstd),
            34925 => return Ok(Self::Lzma),
            22610 | 34934 => return Ok(Self::Picture(PictureCodec::JpegXr)),
            33003 => return Ok(Self::Picture(PictureCodec::Jpeg2000YCbCr)),
            33004 | 33005 | 34712 => return Ok(Self::Picture(PictureCodec::Jpeg2000)),
            34927 | 50001 => return Ok(Self::Picture(PictureCodec::WebP)),
            50002 | 52546 => return Ok(Self::Picture(PictureCodec::JpegXl)),
            2..=4 => "CCITT fax",
            6 => "old-style JPEG",
            34887 => "LERC",
            34933 => "PNG",
            _ => "unknown",
        };
        Err(directory.file.unsupported(format_args!("{name} compression (code {code})")))
    }
}

/// The transform that was applied to each row before compression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Predictor {
    None,
    Horizontal,
    FloatingPoint,
}

/// How a supported page is stored. Its axes are always row, column, sample.
#[derive(Debug, Clone)]
pub struct Layout {
    pub page: Page,
    pub dtype: DType,
    /// The shape of a segment. Tiles at the edges are stored at this size too.
    pub segment: [usize; 3],
    pub compression: Compression,
    pub predictor: Predictor,
    pub order: ByteOrder,
    /// Whether each stored byte has its bits in reverse.
    pub reversed_bits: bool,
    pub ycbcr: bool,
    pub restart_tiles: Option<RestartTiles>,
}

impl Layout {
    /// Parses the page whose directory is at `offset`.
    pub fn parse(directory: &Directory, offset: u64) -> Result<Self> {
        let (file, mut page) = (directory.file, Page::parse(directory, offset)?);
        let compression = Compression::parse(directory)?;
        let Some(dtype) = page.frame.dtype() else {
            return Err(match page.frame {
                Frame { kind: '?', .. } => file.unsupported("complex or mixed types of samples"),
                Frame { bits: 0, .. } => file.unsupported("samples of different sizes"),
                Frame { kind: 'f', bits, .. } => file.unsupported(format_args!("{bits}-bit floats")),
                Frame { bits, .. } => file.unsupported(format_args!("{bits}-bit integers")),
            });
        };
        let predictor = match (compression, directory.integer(tag::PREDICTOR)?.unwrap_or(1)) {
            // Files often keep the tag after they were saved without that compression.
            (Compression::None | Compression::Picture(_), _) | (_, 0 | 1) => Predictor::None,
            (_, 2) => Predictor::Horizontal,
            (_, 3) => Predictor::FloatingPoint,
            (_, code) => return Err(file.unsupported(format_args!("predictor {code}"))),
        };
        let is_one_jpeg =
            compression == Compression::Picture(PictureCodec::Jpeg) && !page.tiled && !page.planar;
        let restart_tiles =
            if is_one_jpeg { RestartTiles::parse(directory, page.frame.width)? } else { None };
        let segment = match &restart_tiles {
            Some(tiles) => [tiles.height, tiles.width, page.frame.samples],
            None => segment_shape(directory, &page)?,
        };
        page.tiled |= restart_tiles.is_some();
        let layout = Self {
            page,
            dtype,
            segment,
            restart_tiles,
            compression,
            predictor,
            order: file.order,
            reversed_bits: directory.integer(tag::FILL_ORDER)? == Some(2),
            ycbcr: directory.integer(tag::PHOTOMETRIC)? == Some(6) && page.frame.samples == 3,
        };
        match layout.unsupported_feature(directory)? {
            Some(feature) => Err(file.unsupported(feature)),
            None => Ok(layout),
        }
    }

    fn unsupported_feature(&self, directory: &Directory) -> Result<Option<&'static str>> {
        let is_decoded_whole = matches!(self.compression, Compression::Lzma | Compression::Picture(_));
        Ok(Some(if directory.integer(tag::IMAGE_DEPTH)?.is_some_and(|depth| depth > 1) {
            "several planes in one page (ImageDepth)"
        } else if self.ycbcr && !self.page.rgb && directory.integers(tag::YCBCR_SUBSAMPLING, 2)? != [1, 1] {
            "subsampled YCbCr other than interleaved JPEG"
        } else if self.predictor != Predictor::None && self.is_packed() {
            "a predictor on samples that aren't 8, 16, 32 or 64 bits"
        } else if self.row_bytes() > MAX_ROW_BYTES {
            "rows above 64 MiB"
        } else if is_decoded_whole && self.segment_bytes() > MAX_TILE_BYTES {
            "strips or tiles above 1 GiB in this compression"
        } else {
            return Ok(None);
        }))
    }

    pub fn segments(&self) -> Grid {
        let Frame { height, width, samples, .. } = self.page.frame;
        Grid::new(&[height, width, samples], &self.segment)
    }

    /// Returns the number of segments along the rows, columns and samples.
    pub fn segment_counts(&self) -> Dims {
        self.segments().cells().shape
    }

    /// Whether samples take fewer bits in the file than in memory.
    pub fn is_packed(&self) -> bool {
        self.page.frame.bits != 8 * self.dtype.size() && !matches!(self.compression, Compression::Picture(_))
    }

    /// Whether the stored bytes need no decoding.
    pub fn is_raw(&self) -> bool {
        self.compression == Compression::None && !self.is_packed() && !self.reversed_bits
    }

    fn row_samples(&self) -> usize {
        self.segment[1] * self.segment[2]
    }

    /// The size of one row of a segment in memory.
    pub fn row_bytes(&self) -> usize {
        self.row_samples() * self.dtype.size()
    }

    /// The size of one row of a segment in the file, before compression.
    pub fn stored_row_bytes(&self) -> usize {
        (self.row_samples() * self.page.frame.bits).div_ceil(8)
    }

    /// The size of a whole segment in memory.
    pub fn segment_bytes(&self) -> usize {
        self.segment[0] * self.row_bytes()
    }
}

fn segment_shape(directory: &Directory, page: &Page) -> Result<[usize; 3]> {
    let Frame { height, width, samples, .. } = page.frame;
    let samples = if page.planar { 1 } else { samples };
    if !page.tiled {
        let rows = directory.integer(tag::ROWS_PER_STRIP)?.filter(|&rows| rows > 0);
        return Ok([rows.map_or(height, |rows| height.min(rows as usize)), width, samples]);
    }
    let side = |tag| match directory.integer(tag)?.unwrap_or(0) {
        side @ 1..=0xFFFF_FFFF => Ok(side as usize),
        side => Err(directory.file.damaged(format_args!("a page has tiles with a side of {side}"))),
    };
    Ok([side(tag::TILE_LENGTH)?, side(tag::TILE_WIDTH)?, samples])
}
