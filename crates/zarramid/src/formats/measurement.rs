//! A plate that a microscope saved as one file for each field, channel and plane.
//!
//! Each maker's format lists its files in a [`Measurement`]. That places them on a canvas which all wells share.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::format::OpenRequest;
use super::plate::{PlateSource, WellContent};
use super::tiles::{Field, Fields, TileFile, WellCanvas, WellFiles, plane_number};
use crate::base::{DType, Dims, Error, Region, Result, volume};
use crate::storage::Location;
use crate::zarr::{Axis, AxisName, Channel, Description, Well, list_wells};

/// Stage positions of one field count as equal if they are closer than this, in micrometres.
const JITTER: f64 = 0.5;

/// The file of one plane of one field.
pub(super) struct PlaneFile {
    /// The row and the column, counted from 1.
    pub well: [u16; 2],
    pub field: u16,
    /// The stage position in y (down) and x, in micrometres.
    pub stage: [f64; 2],
    /// The index along t, c and z.
    pub index: [usize; 3],
    /// The path within the measurement's folder.
    pub file: Box<str>,
}

/// The point that the stage positions are measured from.
pub(super) enum StageOrigin {
    /// The same point of each well. These positions, of fields that failed, count towards the canvas too.
    Well(Vec<[f64; 2]>),
    /// One point of the plate.
    Plate,
}

pub(super) struct Measurement {
    /// The file or folder that says what each file shows.
    pub list: Location,
    pub folder: Location,
    pub name: Option<String>,
    /// What tells this measurement from others of the same plate.
    pub identity: String,
    /// The plate's rows and columns, or 0 if unknown.
    pub size: [usize; 2],
    /// The height and width of a field.
    pub field_shape: [usize; 2],
    pub dtype: DType,
    /// The axes y and x, in micrometres if the pixel size is known.
    pub plane_axes: [Axis; 2],
    pub z: Axis,
    /// The time axis with its length, if the plate has one.
    pub time: Option<(Axis, usize)>,
    pub channels: Vec<Channel>,
    pub origin: StageOrigin,
    /// Never empty.
    pub files: Vec<PlaneFile>,
    /// The plate's lists, previews and projections.
    pub other_files: Vec<Location>,
    pub notices: Vec<String>,
}

/// Returns an axis whose step is `scale` of `unit`, if that is known.
pub(super) fn scaled_axis(name: AxisName, scale: Option<f64>, unit: &str) -> Axis {
    let scale = scale.filter(|scale| scale.is_normal());
    scale.map_or(name.into(), |scale| Axis {
        name,
        scale: scale.abs(),
        translation: 0.0,
        unit: Some(unit.into()),
    })
}

/// Returns the median of `intervals` in seconds, to the millisecond, if it is positive.
pub(super) fn median_interval(mut intervals: Vec<f64>) -> Option<f64> {
    intervals.sort_by(f64::total_cmp);
    let median = intervals.get(intervals.len() / 2).map(|seconds| (seconds * 1e3).round() / 1e3);
    median.filter(|&seconds| seconds > 0.0)
}

pub(super) fn well_at([row, column]: [u16; 2]) -> Well {
    Well::at(row.into(), column.into())
}

/// Names the wells at `places` for a message, each once and in order. Returns `None` if there is none.
pub(super) fn list_places(places: impl IntoIterator<Item = [u16; 2]>) -> Option<String> {
    let wells = Vec::from_iter(BTreeSet::from_iter(places).into_iter().map(well_at));
    (!wells.is_empty()).then(|| list_wells(&wells))
}

/// Adds `channel` to `channels` under a `name` and an `id` for Fractal that no earlier one has.
pub(super) fn add_channel(channels: &mut Vec<Channel>, mut channel: Channel, name: String, id: String) {
    let unique = |wanted: String, name_of: fn(&Channel) -> Option<&str>| {
        let mut names =
            (1..).map(|count| if count == 1 { wanted.clone() } else { format!("{wanted}_{count}") });
        names.find(|name| channels.iter().all(|other| name_of(other) != Some(name)))
    };
    channel.name = unique(channel.name.take().unwrap_or(name), |other| other.name.as_deref());
    channel.extra.insert("wavelength_id".into(), unique(id, Channel::wavelength_id).into());
    channels.push(channel);
}

impl Measurement {
    pub fn into_plate(mut self, request: OpenRequest) -> Result<PlateSource<'static>> {
        let origins = self.origins();
        let pixel = self.plane_axes.each_ref().map(|axis| axis.scale);
        let corner = |well: [u16; 2], stage: [f64; 2]| {
            [0, 1].map(|side| ((stage[side] - origins[&well][side]) / pixel[side]).round() as usize)
        };
        let failed = if let StageOrigin::Well(failed) = &self.origin { &failed[..] } else { &[] };
        let corners = self.files.iter().map(|it| corner(it.well, it.stage));
        let corners = corners.chain(failed.iter().map(|&stage| corner(self.files[0].well, stage)));
        let furthest = corners.fold([0; 2], |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
        let canvas = Arc::new(self.canvas(furthest)?);
        if request.lenient {
            self.drop_missing_files()?;
        }

        self.files.sort_by_key(|file| file.well);
        let (mut wells, mut rest) = (Vec::new(), self.files.into_iter().peekable());
        while let Some(place) = rest.peek().map(|file| file.well) {
            let files = Vec::from_iter(std::iter::from_fn(|| rest.next_if(|file| file.well == place)));
            let well = well_at(place);
            let area = |stage| Region::new(&corner(place, stage), &self.field_shape);
            let files = well_files(canvas.clone(), &well, files, area);
            wells.push((
                well,
                WellContent::Fields(files.map_err(|problem| Error::format(&self.list, problem))?),
            ));
        }
        let mut plate = PlateSource::of_microscope(self.folder.to_string(), self.size, wells);
        plate.layout.rest.extend(self.name.map(|name| ("name".into(), name.into())));
        Ok(PlateSource { notices: self.notices, other_files: self.other_files, ..plate })
    }

    /// Returns the stage position of each well's first pixel.
    fn origins(&self) -> HashMap<[u16; 2], [f64; 2]> {
        let top_left = |a: [f64; 2], b: [f64; 2]| [a[0].min(b[0]), a[1].min(b[1])];
        let mut origins = HashMap::new();
        for PlaneFile { well, stage, .. } in &self.files {
            origins.entry(*well).and_modify(|origin| *origin = top_left(*origin, *stage)).or_insert(*stage);
        }
        if let StageOrigin::Well(failed) = &self.origin {
            let shared = origins.values().chain(failed).copied().reduce(top_left).unwrap_or_default();
            origins.values_mut().for_each(|origin| *origin = shared);
        }
        origins
    }

    /// Returns the canvas for fields whose first pixels reach as far as `furthest`.
    fn canvas(&self, furthest: [usize; 2]) -> Result<WellCanvas> {
        let planes = self.files.iter().map(|file| file.index[2] + 1).max().unwrap_or(1);
        let mut axes = Vec::from_iter(self.time.clone());
        axes.extend([(AxisName::C.into(), self.channels.len()), (self.z.clone(), planes)]);
        axes.extend([0, 1].map(|side| {
            (self.plane_axes[side].clone(), furthest[side].saturating_add(self.field_shape[side]))
        }));
        let (axes, shape): (Vec<_>, Dims) = axes.into_iter().unzip();
        if volume(&shape) > isize::MAX as usize / 8 {
            let problem = format_args!("its records span an image of shape {shape:?}. Correct them");
            return Err(Error::format(&self.list, problem));
        }
        let description = Description { axes, channels: self.channels.clone(), ..Description::default() };
        let (folder, measurement) = (self.folder.clone(), self.identity.clone());
        Ok(WellCanvas { folder, measurement, shape, dtype: self.dtype, description })
    }

    fn drop_missing_files(&mut self) -> Result<()> {
        let is_there = self.folder.each(&self.files, |it| self.folder.join(&it.file).is_file())?;
        let missing = self.files.iter().zip(is_there).filter(|(_, is_there)| !is_there);
        let missing = Vec::from_iter(missing.map(|(it, _)| it.file.clone()));
        match &missing[..] {
            [] => return Ok(()),
            [first, ..] if missing.len() == self.files.len() => {
                return Err(Error::not_found(self.folder.join(first)));
            }
            [first, ..] => self.notices.push(format!(
                "{}: {} of its files are missing, such as {first:?}, and their planes are left empty",
                self.list,
                missing.len()
            )),
        }
        let missing = HashSet::<_>::from_iter(missing);
        self.files.retain(|it| !missing.contains(&it.file));
        Ok(())
    }
}

/// Assigns a well's files to fields and planes. The error describes a problem with the list of files.
fn well_files(
    canvas: Arc<WellCanvas>,
    well: &Well,
    mut files: Vec<PlaneFile>,
    area: impl Fn([f64; 2]) -> Region,
) -> Result<WellFiles, String> {
    // A microscope may restart its field numbers, so one number may stand for several positions.
    files.sort_by(|a, b| {
        a.field.cmp(&b.field).then(a.stage[0].total_cmp(&b.stage[0])).then(a.stage[1].total_cmp(&b.stage[1]))
    });
    let (names, leading) = (canvas.description.axis_names(), canvas.shape.len() - 2);
    let (mut spots, mut tiles) = (Vec::<(u16, [f64; 2])>::new(), Vec::new());
    for PlaneFile { field: own_number, stage: own_stage, index, file, .. } in files {
        let is_near = |stage: [f64; 2]| (0..2).all(|side| (stage[side] - own_stage[side]).abs() < JITTER);
        let field = spots.iter().rposition(|&(number, stage)| number == own_number && is_near(stage));
        let field = field.unwrap_or_else(|| {
            spots.push((own_number, own_stage));
            spots.len() - 1
        });
        let index = Dims::from_slice(&index[3 - leading..]);
        tiles.push(TileFile { plane: plane_number(&names, &canvas.shape, &index), field, index, file });
    }
    tiles.sort_by(|a, b| (a.field, a.plane, &a.file).cmp(&(b.field, b.plane, &b.file)));
    tiles.dedup_by(|a, b| (a.field, a.plane, &a.file) == (b.field, b.plane, &b.file));
    if let Some([a, b]) =
        tiles.windows(2).find(|pair| (pair[0].field, pair[0].plane) == (pair[1].field, pair[1].plane))
    {
        return Err(format!(
            "{:?} and {:?} are both the same plane of one field in {well}. Remove one of their records, or \
             one of the files if nothing lists them",
            a.file, b.file
        ));
    }

    let (planes, mut fields) = (volume(&canvas.shape[..leading]), Vec::new());
    for (planes_of_field, (at, &(number, stage))) in
        tiles.chunk_by(|a, b| a.field == b.field).zip(spots.iter().enumerate())
    {
        let acquired = planes_of_field.iter().map(|tile| tile.plane);
        let starts = [0].into_iter().chain(acquired.clone().map(|plane| plane + 1));
        let gaps = starts.zip(acquired.chain([planes])).map(|(start, end)| start..end);
        let name = match spots[..at].iter().filter(|spot| spot.0 == number).count() {
            0 => format!("FOV_{number}"),
            earlier => format!("FOV_{number}_{}", earlier + 1),
        };
        fields.push(Field { name, area: area(stage), absent: gaps.filter(|gap| !gap.is_empty()).collect() });
    }
    let name = well.short_name();
    let stages = spots.into_iter().map(|(_, stage)| stage).collect();
    Ok(WellFiles { canvas, name, fields: Fields(fields), stages, tiles: tiles.into() })
}
