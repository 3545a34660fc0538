//! A plate in one file, whose scenes or positions are named after their wells.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::series::Series;
use super::source::{SharedSource, Source, SourceInfo};
use super::tiles::{Blend, Fused};
use crate::base::{Dims, Error, Result, Scalar, zip_with};
use crate::storage::Location;
use crate::zarr::{AxisName, NewRoi, NewTable, PerAxis, WELL_ROW, WELL_TABLE, Well};

/// The fields of each well, by its row and column.
type FieldsByWell = BTreeMap<(usize, usize), Vec<SharedSource<'static>>>;

/// Opens all series of a file, leniently or not.
type OpenScenes = fn(&Location, bool) -> Result<Vec<Series<'static>>>;

/// The file that all wells share. Another process opens it again.
#[derive(Serialize, Deserialize)]
struct SceneFile {
    location: Location,
    lenient: bool,
    /// The shape that holds the fields of any well.
    canvas: Option<Dims>,
    #[serde(skip)]
    fields: OnceLock<FieldsByWell>,
}

/// The fields of one well, or one of them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellScenes {
    file: Arc<SceneFile>,
    well: (usize, usize),
    count: usize,
    only: Option<usize>,
}

/// Whether `all` series of a file make a plate. One scene does so only if a plate `is_wanted`.
pub(crate) fn asks_for_plate(all: &[Series], is_wanted: bool) -> bool {
    (all.len() > 1 || is_wanted) && all.iter().all(|series| series.well.is_some())
}

/// Returns `None` unless every series is in a well.
fn by_well(all: &[Series<'static>]) -> Option<FieldsByWell> {
    let mut wells = FieldsByWell::new();
    for series in all {
        let place = series.well.as_ref()?.position()?;
        // A mosaic whose tiles aren't whole images is one field.
        wells
            .entry(place)
            .or_default()
            .extend(series.tiles().unwrap_or_else(|_| vec![series.source.clone()]));
    }
    Some(wells)
}

/// Places the fields of a well. Each was focused on its own, so their z positions are not compared.
fn place(fields: &[SharedSource<'static>]) -> Result<Fused<'static>> {
    let z = fields[0].info().description.axes.iter().filter(|axis| axis.name == AxisName::Z);
    let level = PerAxis::ByName(z.map(|axis| (axis.name, axis.translation)).collect());
    Fused::new(fields.to_vec(), Some(&vec![level; fields.len()]), Blend::None)
}

impl WellScenes {
    /// Returns the wells of the file at `location`, or `None` unless `all` its series are in wells.
    pub fn of(location: &Location, all: &[Series<'static>], lenient: bool) -> Option<Vec<(Well, Self)>> {
        let fields = by_well(all)?;
        // A well whose fields can't be placed is refused when it is written, since they may be kept apart.
        let shapes =
            fields.values().filter_map(|fields| Some(Dims::from(&place(fields).ok()?.info().shape[..])));
        let canvas = shapes.reduce(|a, b| if a.len() == b.len() { zip_with(&a, &b, usize::max) } else { a });
        let counts = Vec::from_iter(fields.iter().map(|(&well, fields)| (well, fields.len())));
        let file = Arc::new(SceneFile { location: location.clone(), lenient, canvas, fields: fields.into() });
        let scenes = |(well, count): ((usize, usize), usize)| {
            (Well::at(well.0, well.1), Self { file: file.clone(), well, count, only: None })
        };
        Some(counts.into_iter().map(scenes).collect())
    }

    /// Returns each field as an image of its own.
    pub fn separate(&self) -> Vec<Self> {
        (0..self.count).map(|number| Self { only: Some(number), ..self.clone() }).collect()
    }

    fn fields(&self, open: OpenScenes) -> Result<&[SharedSource<'static>]> {
        let SceneFile { location, lenient, fields, .. } = &*self.file;
        if fields.get().is_none() {
            let all = open(location, *lenient)?;
            _ = fields.set(by_well(&all).unwrap_or_default());
        }
        let own = fields.get().and_then(|all| all.get(&self.well)).filter(|own| own.len() == self.count);
        let own = own
            .ok_or_else(|| Error::format(location, "it changed while it was converted. Convert it again"))?;
        Ok(self.only.map_or(&own[..], |number| &own[number..=number]))
    }

    pub fn open_series(&self, fill_value: Option<Scalar>, open: OpenScenes) -> Result<Series<'static>> {
        const REMEDY: &str = "Keep the fields apart with fields=\"separate\" (--fields separate)";
        let well = Well::at(self.well.0, self.well.1);
        let fused = place(self.fields(open)?).map_err(|error| error.with_note(REMEDY))?;
        if let Some(hidden) = fused.hidden_tile() {
            let problem = format_args!(
                "a field lies wholly under later ones of the well {well}, and would be lost. {REMEDY}"
            );
            return Err(Error::format(hidden, problem));
        }
        let field = self.only.map(|number| format!(" field {}", number + 1)).unwrap_or_default();
        let name = well.short_name() + &field;
        let SourceInfo { shape, description, .. } = fused.info();
        // Only the plane is padded, so that no well gains time points or channels.
        let canvas =
            self.file.canvas.as_ref().filter(|canvas| self.only.is_none() && canvas.len() == shape.len());
        let canvas = canvas.map(|canvas| {
            Dims::from_iter(
                canvas
                    .iter()
                    .zip(&description.axes)
                    .map(|(&len, axis)| if axis.name >= AxisName::Y { len } else { 1 }),
            )
        });
        let mut series =
            Series::of_fused(fused.on_canvas(Some(name), canvas.as_deref()).with_fill_value(fill_value)?);
        // The plate stores the file's metadata once for all wells.
        series.metadata.clear();
        series.tables.push((WELL_TABLE.into(), NewTable::Rois(vec![NewRoi::whole(WELL_ROW)])));
        Ok(series)
    }
}
