//! Reading the files of a well as one image. Each file is opened once, when it is read.

use std::sync::{Arc, OnceLock};

use super::compositor::{TiledSource, Tiles, uncovered};
use super::fields::{Field, plane_number};
use super::well::{TileFile, WellCanvas, WellFiles};
use crate::base::{Buffer, DType, Error, ErrorKind, Fill, Grid, Region, Result, Scalar, View};
use crate::formats::choice::SeriesChoice;
use crate::formats::format::{Formats, OpenRequest};
use crate::formats::series::Series;
use crate::formats::source::{Receiver, Source, SourceInfo, as_plane, read_region};
use crate::storage::Location;
use crate::zarr::{Description, FIELD_TABLE, MEASUREMENT, NewRoi, NewTable, WELL_ROW, WELL_TABLE};

/// Plain pixels are read in bands of this size, which are still in cache when they are copied into chunks.
const BAND_BYTES: usize = 256 << 10;
/// No picture's file is shorter.
const SHORTEST_FILE: u64 = 60;

impl WellFiles {
    pub fn open_series(&self, fill_value: Option<Scalar>, formats: Formats) -> Result<Series<'static>> {
        let WellCanvas { folder, measurement, shape, dtype, description } = &*self.canvas;
        if let Some(hidden) = self.shots.iter().find(|shot| self.shown(shot).is_empty()) {
            let problem = format!(
                "it lies wholly under later fields of the well {}, and would be lost. Take one of their records out of \
                 the microscope's list, or leave that well out with wells",
                self.name
            );
            return Err(Error::format(self.file(hidden), problem));
        }
        let fill = Fill::new(*dtype, fill_value.unwrap_or(Scalar::Int(0)))?;
        let reads = self.shots.iter().map(|shot| self.shown(shot));
        let info = SourceInfo {
            files: self.shots.iter().map(|shot| self.file(shot)).collect(),
            block: shape.to_vec(),
            reads: Some(reads.collect()),
            // A PNG is held as it is stored, as it is decoded, and in our own byte order.
            reader_memory: 3 * self.field_bytes(),
            fill_value: Some(fill.value()),
            description: Description { name: Some(self.name.clone()), ..description.clone() },
            ..SourceInfo::new(format!("the well {} in {folder}", self.name), shape, *dtype)
        };
        let (tiles, files) =
            (WellTiles { files: self.clone(), formats, first: OnceLock::new() }, self.clone());
        let mut series = Series::of(Arc::new(TiledSource { tiles, info, fill }));
        series.record = self.fields.history();
        series.record.insert(MEASUREMENT.into(), measurement.as_str().into());
        series.fields = Some(self.fields.clone());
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

    /// The pixels of the well that come from a file, as boxes.
    fn shown(&self, TileFile { field, plane, index, .. }: &TileFile) -> Vec<Region> {
        let area = &self.fields.0[*field].area;
        let touching = self.fields.touching(*plane, area);
        let boxes =
            uncovered(area, touching.iter().filter(|(other, _)| other > field).map(|(_, place)| place));
        boxes.iter().map(|area| area.in_plane(index)).collect()
    }

    fn file(&self, shot: &TileFile) -> Location {
        self.canvas.folder.join(&shot.file)
    }

    fn field_bytes(&self) -> usize {
        self.fields.0[0].area.volume() * self.canvas.dtype.size()
    }

    /// Refuses files that are missing, or whose length gives them away. No other file is opened.
    fn check(&self, formats: Formats) -> Result<()> {
        let lengths = self.shots.iter().map(|shot| Ok(self.file(shot).stamp()?.map(|stamp| stamp.len)));
        let lengths: Vec<_> = lengths.collect::<Result<_>>()?;
        let mut missing = self.shots.iter().zip(&lengths).filter(|(_, length)| length.is_none());
        if let Some((shot, _)) = missing.next() {
            let others = match missing.count() {
                0 => String::new(),
                more => format!(", like {more} more of that well"),
            };
            let problem = format!(
                "it is listed for the well {}, but does not exist{others}. Copy it there, or take out its record, or pick other wells",
                self.name
            );
            return Err(Error::new(ErrorKind::NotFound, problem).at(self.file(shot)));
        }
        let plain = self.field_bytes() as u64;
        let is_uncompressed =
            2 * lengths.iter().filter(|&&length| length >= Some(plain)).count() >= lengths.len();
        let least = if is_uncompressed { plain.max(SHORTEST_FILE) } else { SHORTEST_FILE };
        for (shot, _) in self.shots.iter().zip(lengths).filter(|(_, length)| *length < Some(least)) {
            let picture = self.open(shot, formats)?;
            picture.reader().read(&Region::whole(&picture.info().shape), &mut |_, _| Ok(()))?;
        }
        Ok(())
    }

    fn open(&self, shot: &TileFile, formats: Formats) -> Result<Arc<dyn Source>> {
        let (file, wanted, dtype) =
            (self.file(shot), &self.fields.0[shot.field].area.shape, self.canvas.dtype);
        let whole = OpenRequest { series: SeriesChoice::Number(0), formats }
            .open_file(&file)
            .map_err(|error| error.with_note("Here, copy it from the microscope again"))?
            .remove(0)
            .source;
        let fits = |own: &SourceInfo| *own.shape == **wanted && [dtype, DType::UInt8].contains(&own.dtype);
        as_plane(whole.clone()).filter(|plane| fits(plane.info())).map(|plane| Arc::new(plane) as _).ok_or_else(|| {
            let SourceInfo { shape, dtype: own, .. } = whole.info();
            let problem = format!("it has {shape:?} pixels of {own}, but the measurement's settings say {wanted:?} of {dtype}. Copy the microscope's own file");
            Error::format(file, problem)
        })
    }
}

struct WellTiles {
    files: WellFiles,
    formats: Formats,
    /// The type of the first file that was opened, and its number.
    first: OnceLock<(DType, usize)>,
}

impl Tiles for WellTiles {
    fn rank(&self) -> usize {
        2
    }

    fn touching(&self, index: &[usize], area: &Region) -> Vec<(usize, Region)> {
        let WellFiles { canvas, fields, shots, .. } = &self.files;
        let plane = plane_number(&canvas.description.axis_names(), &canvas.shape, index);
        let file = |field| shots.partition_point(|shot| (shot.field, shot.plane) < (field, plane));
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
    /// Its pixels are in the reader's buffer.
    Decoded,
}

impl WellReader<'_> {
    /// Reads `part` of a file, in that file's own coordinates.
    fn read_part(&mut self, number: usize, part: &Region, receive: &mut Receiver) -> Result<()> {
        let WellTiles { files, formats, .. } = self.well;
        let dtype = &files.canvas.dtype;
        let shot = &files.shots[number];
        let whole = Region::whole(&files.fields.0[shot.field].area.shape);
        let picture = match self.current.take().filter(|(held, _)| *held == number) {
            Some((_, picture)) => picture,
            None => OpenTile::Open(files.open(shot, formats)?),
        };
        let (_, picture) = self.current.insert((number, picture));
        if let OpenTile::Open(source) = picture {
            let (info, mut reader) = (source.info(), source.reader());
            // Eight bits are widened, but one such file among others is not the camera's.
            let &(usual, other) = self.well.first.get_or_init(|| (info.dtype, number));
            if info.dtype != usual {
                let problem = format!(
                    "it has pixels of {}, but {:?} of {usual}. Copy the microscope's own files",
                    info.dtype, files.shots[other].file
                );
                return Err(Error::format(files.file(shot), problem));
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
            // It may be asked for in several parts, and is decoded once.
            read_region(&mut *reader, info, &whole, &mut self.pixels)?;
            if info.dtype != *dtype {
                let narrow = self.pixels.to_vec();
                let wide = bytemuck::cast_slice_mut::<_, u16>(self.pixels.reset(2 * narrow.len()));
                wide.iter_mut().zip(narrow).for_each(|(wide, narrow)| *wide = narrow.into());
            }
            drop(reader);
            *picture = OpenTile::Decoded;
        }
        receive(part, &View::dense(&self.pixels, *dtype, &whole.shape).part(part))
    }
}
