//! A well's files as one image. Each is opened once, when its turn comes.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::base::{Buffer, DType, Dims, Error, ErrorKind, Fill, Grid, Region, Result, Scalar, View};
use crate::formats::open::in_file;
use crate::formats::source::{Reader, Receiver, Source, SourceInfo, as_plane, read_region};
use crate::formats::tiles::{Field, Fields, plane_number};
use crate::pyramid::Options;
use crate::storage::Location;
use crate::workflows::Original;
use crate::zarr::{Description, FIELD_TABLE, NewRoi, NewTable, WELL_ROW, WELL_TABLE};

/// Plain pixels are read in bands of this size, which are still in cache when they are copied into chunks.
const BAND_BYTES: usize = 256 << 10;
/// No picture's file is shorter.
const SHORTEST_FILE: u64 = 60;

/// What all wells share.
#[derive(Serialize, Deserialize)]
pub(super) struct Canvas {
    pub folder: Location,
    pub measurement: String,
    pub shape: Dims,
    pub dtype: DType,
    pub description: Description,
}

/// One file.
#[derive(Serialize, Deserialize)]
pub(super) struct Shot {
    pub field: usize,
    /// Its plane, by number and by index.
    pub plane: usize,
    pub index: Dims,
    pub file: Box<str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellFiles {
    pub(super) canvas: Arc<Canvas>,
    pub(super) name: String,
    pub(super) fields: Fields,
    /// Where each field was on the stage.
    pub(super) stages: Vec<[f64; 2]>,
    /// By field, and then by plane.
    pub(super) shots: Arc<[Shot]>,
}

impl WellFiles {
    pub fn original(&self, options: &Options) -> Result<Original<'static>> {
        let Canvas { folder, measurement, shape, dtype, description } = &*self.canvas;
        if let Some(hidden) = self.shots.iter().find(|shot| self.shown(shot).is_empty()) {
            let problem = format!(
                "it lies wholly under later fields of the well {}, and would be lost. Take one of their records out of \
                 the .mlf, or leave that well out with wells",
                self.name
            );
            return Err(Error::format(self.file(hidden), problem));
        }
        let fill = Fill::new(*dtype, options.fill_value.unwrap_or(Scalar::Int(0)))?;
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
        let (source, files) =
            (Arc::new(WellSource { files: self.clone(), fill, info, first: OnceLock::new() }), self.clone());
        let mut original =
            Original::of_fields(source, self.fields.clone(), measurement, move || files.check());

        let roi = |(Field { name, area, .. }, &stage): (&Field, _)| NewRoi {
            name: name.clone(),
            area: Some(area.clone()),
            stage: Some(stage),
        };
        let fields = self.fields.0.iter().zip(&self.stages).map(roi).collect();
        original.tables = vec![
            (FIELD_TABLE.into(), NewTable::Rois(fields)),
            (WELL_TABLE.into(), NewTable::Rois(vec![NewRoi::whole(WELL_ROW)])),
        ];
        Ok(original)
    }

    /// The pixels of the well that come from a file, as boxes.
    fn shown(&self, Shot { field, plane, index, .. }: &Shot) -> Vec<Region> {
        let boxes = self.fields.uncovered(*plane, &self.fields.0[*field].area, field + 1);
        boxes.iter().map(|area| area.in_plane(index)).collect()
    }

    fn file(&self, shot: &Shot) -> Location {
        self.canvas.folder.join(&shot.file)
    }

    fn field_bytes(&self) -> usize {
        self.fields.0[0].area.volume() * self.canvas.dtype.size()
    }

    /// Refuses files that are missing, or whose length gives them away. No other file is opened.
    fn check(&self) -> Result<()> {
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
            return Err(Error::new(ErrorKind::NotFound, problem).about(self.file(shot)));
        }
        let plain = self.field_bytes() as u64;
        let is_uncompressed =
            2 * lengths.iter().filter(|&&length| length >= Some(plain)).count() >= lengths.len();
        let least = if is_uncompressed { plain.max(SHORTEST_FILE) } else { SHORTEST_FILE };
        for (shot, _) in self.shots.iter().zip(lengths).filter(|(_, length)| *length < Some(least)) {
            let picture = self.open(shot)?;
            picture.reader().read(&Region::whole(&picture.info().shape), &mut |_, _| Ok(()))?;
        }
        Ok(())
    }

    fn open(&self, shot: &Shot) -> Result<Arc<dyn Source>> {
        let (file, wanted, dtype) =
            (self.file(shot), &self.fields.0[shot.field].area.shape, self.canvas.dtype);
        let whole = in_file(&file, Some(0))
            .map_err(|error| error.noting("Here, copy it from the microscope again"))?
            .into_source();
        let fits = |own: &SourceInfo| *own.shape == **wanted && [dtype, DType::UInt8].contains(&own.dtype);
        as_plane(whole.clone()).filter(|plane| fits(plane.info())).map(|plane| Arc::new(plane) as _).ok_or_else(|| {
            let SourceInfo { shape, dtype: own, .. } = whole.info();
            let problem = format!("it has {shape:?} pixels of {own}, but the .mrf says {wanted:?} of {dtype}. Copy the microscope's own file");
            Error::format(file, problem)
        })
    }
}

struct WellSource {
    files: WellFiles,
    fill: Fill,
    info: SourceInfo,
    /// The type of the first file that was opened, and its number.
    first: OnceLock<(DType, usize)>,
}

impl Source for WellSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn occupied(&self) -> Option<Vec<Region>> {
        self.info.reads.as_ref().map(|reads| reads.concat())
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(WellReader { well: self, current: None, pixels: Buffer::default() })
    }
}

struct WellReader<'a> {
    well: &'a WellSource,
    /// The shot that was read last, by its number.
    current: Option<(usize, Picture)>,
    pixels: Buffer,
}

enum Picture {
    Open(Arc<dyn Source>),
    /// Its pixels are in the reader's buffer.
    Decoded,
}

impl Reader for WellReader<'_> {
    fn read(&mut self, region: &Region, receive: &mut Receiver) -> Result<()> {
        let WellSource { files: WellFiles { fields, shots, .. }, fill, info, .. } = self.well;
        let (leading, names) = (info.shape.len() - 2, info.description.axis_names());
        let area = Region::from_iter(region.ranges().skip(leading));
        for index in Region::from_iter(region.ranges().take(leading)).indices() {
            let plane = plane_number(&names, &info.shape, &index);
            for (field, part) in fields.covered(plane, &area) {
                let (shot, whole) = (
                    shots.partition_point(|shot| (shot.field, shot.plane) < (field, plane)),
                    &fields.0[field].area,
                );
                self.read_part(shot, &part.relative_to(whole), &mut |piece, pixels| {
                    let pixels = (0..leading).fold(pixels.clone(), |pixels, _| pixels.with_axis(0));
                    receive(&piece.placed_in(whole).in_plane(&index), &pixels)
                })?;
            }
            for gap in fields.uncovered(plane, &area, 0).iter().map(|gap| gap.in_plane(&index)) {
                receive(&gap, &fill.repeated(&gap.shape))?;
            }
        }
        Ok(())
    }
}

impl WellReader<'_> {
    /// Reads `part` of a file, in that file's own coordinates.
    fn read_part(&mut self, number: usize, part: &Region, receive: &mut Receiver) -> Result<()> {
        let WellSource { files, info: SourceInfo { dtype, .. }, .. } = self.well;
        let shot = &files.shots[number];
        let whole = Region::whole(&files.fields.0[shot.field].area.shape);
        let picture = match self.current.take().filter(|(held, _)| *held == number) {
            Some((_, picture)) => picture,
            None => Picture::Open(files.open(shot)?),
        };
        let (_, picture) = self.current.insert((number, picture));
        if let Picture::Open(source) = picture {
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
            *picture = Picture::Decoded;
        }
        receive(part, &View::dense(&self.pixels, *dtype, &whole.shape).part(part))
    }
}
