//! Reads the files of a well as one image. Each file is opened once, when it is read.

use std::sync::{Arc, OnceLock};

use super::compositor::{TiledSource, Tiles, uncovered};
use super::fields::{Field, plane_number};
use super::well::{TileFile, WellCanvas, WellFiles};
use crate::base::{Buffer, DType, Error, ErrorKind, Fill, Grid, Region, Result, Scalar, View};
use crate::formats::choice::SeriesChoice;
use crate::formats::format::{Formats, OpenRequest};
use crate::formats::series::Series;
use crate::formats::source::{Receiver, Source, SourceInfo, as_plane, read_region};
use crate::zarr::{Description, FIELD_TABLE, MEASUREMENT, NewRoi, NewTable, WELL_ROW, WELL_TABLE};

/// Uncompressed pixels are read in bands of this size, which are still in cache when copied into chunks.
const BAND_BYTES: usize = 256 << 10;
/// No valid image file is shorter.
const MIN_FILE_BYTES: u64 = 60;

impl WellFiles {
    pub fn open_series(&self, fill_value: Option<Scalar>, formats: Formats) -> Result<Series<'static>> {
        let WellCanvas { folder, measurement, shape, dtype, description } = &*self.canvas;
        if let Some(hidden) = self.tiles.iter().find(|tile| self.visible_boxes(tile).is_empty()) {
            // A field that has no file at all has no position either, and may seem to hide another.
            self.check(formats)?;
            let problem = format!(
                "it lies wholly under later fields of the well {}, and would be lost. Keep the fields apart \
                 with fields=\"separate\" (--fields separate), or leave the well out with the wells option",
                self.name
            );
            return Err(Error::format(self.file(hidden), problem));
        }
        let fill = Fill::new(*dtype, fill_value.unwrap_or(Scalar::Int(0)))?;
        let reads = self.tiles.iter().map(|tile| self.visible_boxes(tile));
        let info = SourceInfo {
            files: self.tiles.iter().map(|tile| self.file(tile)).collect(),
            block: shape.to_vec(),
            reads: Some(reads.collect()),
            // A compressed file is held three times: as stored, as decoded, and in native byte order.
            reader_memory: 3 * self.field_bytes(),
            fill_value: Some(fill.value()),
            description: Description { name: Some(self.name.clone()), ..description.clone() },
            ..SourceInfo::new(format!("the well {} in {folder}", self.name), shape, *dtype)
        };
        let tiles = WellTiles { files: self.clone(), formats, first: OnceLock::new() };
        let mut series = Series::new(Arc::new(TiledSource { tiles, info, fill }));
        series.record = self.fields.history();
        series.record.insert(MEASUREMENT.into(), measurement.as_str().into());
        series.fields = Some(self.fields.clone());
        let files = self.clone();
        series.check = Some(Arc::new(move || files.check(formats)));

        let roi = |(Field { name, area, .. }, &stage): (&Field, _)| NewRoi {
            name: name.clone(),
            area: Some(area.clone()),
            stage: Some(stage),
        };
        let fields = self.fields.0.iter().zip(&self.stages).map(roi).collect();
        series.tables = vec![
            (FIELD_TABLE.into(), NewTable::Rois(fields)),
            (WELL_TABLE.into(), NewTable::Rois(vec![NewRoi::whole(WELL_ROW)])),
        ];
        Ok(series)
    }

    /// Returns the boxes of the well in which a file is visible.
    fn visible_boxes(&self, TileFile { field, plane, index, .. }: &TileFile) -> Vec<Region> {
        let area = &self.fields.0[*field].area;
        let touching = self.fields.touching(*plane, area);
        let boxes =
            uncovered(area, touching.iter().filter(|(other, _)| other > field).map(|(_, place)| place));
        boxes.iter().map(|area| area.in_plane(index)).collect()
    }

    fn field_bytes(&self) -> usize {
        self.fields.0[0].area.volume() * self.canvas.dtype.size()
    }

    /// Fails if a file is missing or truncated. Only suspiciously short files are opened.
    fn check(&self, formats: Formats) -> Result<()> {
        let lengths = self.tiles.iter().map(|tile| Ok(self.file(tile).stamp()?.map(|stamp| stamp.len)));
        let lengths: Vec<_> = lengths.collect::<Result<_>>()?;
        let mut missing = self.tiles.iter().zip(&lengths).filter(|(_, length)| length.is_none());
        if let Some((tile, _)) = missing.next() {
            let others = match missing.count() {
                0 => String::new(),
                more => format!(", like {more} more of that well"),
            };
            let problem = format!(
                "it belongs to the well {}, but does not exist{others}. Copy it there, pick other wells, or \
                 leave its plane empty with lenient (--lenient)",
                self.name
            );
            return Err(Error::new(ErrorKind::NotFound, problem).at(self.file(tile)));
        }
        let raw_bytes = self.field_bytes() as u64;
        let is_uncompressed =
            2 * lengths.iter().filter(|&&length| length >= Some(raw_bytes)).count() >= lengths.len();
        let min_bytes = if is_uncompressed { raw_bytes.max(MIN_FILE_BYTES) } else { MIN_FILE_BYTES };
        for (tile, length) in self.tiles.iter().zip(lengths).filter(|(_, length)| *length < Some(min_bytes)) {
            let source = self.open(tile, formats)?;
            // A compressed file may well be shorter than the others.
            if source.info().block == [1, 1] || length < Some(raw_bytes / 2).max(Some(MIN_FILE_BYTES)) {
                source.reader().read(&Region::whole(&source.info().shape), &mut |_, _| Ok(()))?;
            }
        }
        Ok(())
    }

    fn open(&self, tile: &TileFile, formats: Formats) -> Result<Arc<dyn Source>> {
        let (file, wanted, dtype) =
            (self.file(tile), &self.fields.0[tile.field].area.shape, self.canvas.dtype);
        // The plate's own list says what each file is, whatever the file's metadata claims.
        let lenient = OpenRequest::new(SeriesChoice::Number(0), true, formats);
        let whole = OpenRequest { reads_blanks: false, skips_sidecars: true, ..lenient }
            .open_file(&file)
            .map_err(|error| error.with_note("For a plate, copy the file from the microscope again"))?
            .remove(0)
            .source;
        let fits = |info: &SourceInfo| *info.shape == **wanted && [dtype, DType::UInt8].contains(&info.dtype);
        if let Some(plane) = as_plane(whole.clone()).filter(|plane| fits(plane.info())) {
            return Ok(Arc::new(plane));
        }
        let SourceInfo { shape, dtype: actual, .. } = whole.info();
        let problem = format!(
            "it has {shape:?} pixels of {actual}, but the measurement's settings say {wanted:?} of {dtype}. \
             Copy the original file from the microscope"
        );
        Err(Error::format(file, problem))
    }
}

struct WellTiles {
    files: WellFiles,
    formats: Formats,
    /// The pixel type and the number of the first file that was opened.
    first: OnceLock<(DType, usize)>,
}

impl Tiles for WellTiles {
    fn rank(&self) -> usize {
        2
    }

    fn touching(&self, index: &[usize], area: &Region) -> Vec<(usize, Region)> {
        let WellFiles { canvas, fields, tiles, .. } = &self.files;
        let plane = plane_number(&canvas.description.axis_names(), &canvas.shape, index);
        let file = |field| tiles.partition_point(|tile| (tile.field, tile.plane) < (field, plane));
        fields.touching(plane, area).into_iter().map(|(field, place)| (file(field), place)).collect()
    }

    fn reader(&self) -> impl FnMut(usize, &Region, &mut Receiver) -> Result<()> {
        let mut reader = WellReader { well: self, current: None, pixels: Buffer::default() };
        move |number, part, receive| reader.read_part(number, part, receive)
    }
}

struct WellReader<'a> {
    well: &'a WellTiles,
    /// The file that was read last, with its number.
    current: Option<(usize, OpenTile)>,
    pixels: Buffer,
}

enum OpenTile {
    Open(Arc<dyn Source>),
    /// The tile's pixels are in the reader's buffer.
    Decoded,
}

impl WellReader<'_> {
    /// Reads `part` of a file, in that file's own coordinates.
    fn read_part(&mut self, number: usize, part: &Region, receive: &mut Receiver) -> Result<()> {
        let WellTiles { files, formats, .. } = self.well;
        let dtype = &files.canvas.dtype;
        let tile = &files.tiles[number];
        let whole = Region::whole(&files.fields.0[tile.field].area.shape);
        let current = match self.current.take().filter(|(cached, _)| *cached == number) {
            Some((_, current)) => current,
            None => OpenTile::Open(files.open(tile, formats)?),
        };
        let (_, current) = self.current.insert((number, current));
        if let OpenTile::Open(source) = current {
            let (info, mut reader) = (source.info(), source.reader());
            // 8-bit files are widened, but a mix of types means that some file isn't the camera's.
            let &(usual, other) = self.well.first.get_or_init(|| (info.dtype, number));
            if info.dtype != usual {
                let problem = format!(
                    "it has pixels of {}, but {:?} has {usual}. Copy the original files from the microscope",
                    info.dtype, files.tiles[other].file
                );
                return Err(Error::format(files.file(tile), problem));
            }
            if info.dtype == *dtype && info.block == [1, 1] {
                let band = [(BAND_BYTES / dtype.size() / whole.shape[1]).max(1), whole.shape[1]];
                return Grid::new(&whole.shape, &band)
                    .split(part.clone())
                    .try_for_each(|band| reader.read(&band, receive));
            }
            if info.dtype == *dtype && *part == whole {
                return reader.read(part, receive);
            }
            // Keep the decoded tile, since other parts of it may be read next.
            read_region(&mut *reader, info, &whole, &mut self.pixels)?;
            if info.dtype != *dtype {
                let narrow = self.pixels.to_vec();
                let wide = bytemuck::cast_slice_mut::<_, u16>(self.pixels.reset(2 * narrow.len()));
                wide.iter_mut().zip(narrow).for_each(|(wide, narrow)| *wide = narrow.into());
            }
            drop(reader);
            *current = OpenTile::Decoded;
        }
        receive(part, &View::dense(&self.pixels, *dtype, &whole.shape).part(part))
    }
}
