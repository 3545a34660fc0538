//! The files of a well, one for each field and plane, and their positions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fields::{Field, Fields};
use crate::base::{DType, Dims, Region};
use crate::storage::Location;
use crate::zarr::Description;

/// The geometry and metadata that all wells of a plate share.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellCanvas {
    pub folder: Location,
    pub measurement: String,
    pub shape: Dims,
    pub dtype: DType,
    pub description: Description,
}

/// The file for one plane of one field.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TileFile {
    pub field: usize,
    /// The plane's number, and its index on the leading axes.
    pub plane: usize,
    pub index: Dims,
    pub file: Box<str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellFiles {
    pub canvas: Arc<WellCanvas>,
    pub name: String,
    pub fields: Fields,
    /// The stage position of each field.
    pub stages: Vec<[f64; 2]>,
    /// Sorted by field, and then by plane.
    pub tiles: Arc<[TileFile]>,
}

impl WellFiles {
    /// Returns each field as an image of its own, whose translation is its stage position.
    pub fn separate(&self) -> Vec<Self> {
        let of_field = |((field, &stage), tiles): ((&Field, &[f64; 2]), &[TileFile])| {
            let mut canvas = WellCanvas::clone(&self.canvas);
            let y = canvas.shape.len() - 2;
            canvas.shape[y..].copy_from_slice(&field.area.shape);
            for (axis, position) in canvas.description.axes[y..].iter_mut().zip(stage) {
                axis.translation = position;
            }
            Self {
                canvas: canvas.into(),
                name: format!("{} field {}", self.name, field.name.trim_start_matches("FOV_")),
                fields: Fields(vec![Field { area: Region::whole(&field.area.shape), ..field.clone() }]),
                stages: vec![stage],
                tiles: tiles.iter().map(|tile| TileFile { field: 0, ..tile.clone() }).collect(),
            }
        };
        let tiles = self.tiles.chunk_by(|a, b| a.field == b.field);
        self.fields.0.iter().zip(&self.stages).zip(tiles).map(of_field).collect()
    }

    pub fn file(&self, tile: &TileFile) -> Location {
        self.canvas.folder.join(&tile.file)
    }
}
