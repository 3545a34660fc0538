//! The files of a well, one for each field and plane, and their positions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use crate::base::{DType, Dims};
use crate::storage::Location;
use crate::zarr::Description;

/// The geometry and metadata that all wells of a plate share.
#[derive(Serialize, Deserialize)]
pub(crate) struct WellCanvas {
    pub folder: Location,
    pub measurement: String,
    pub shape: Dims,
    pub dtype: DType,
    pub description: Description,
}

/// The file for one plane of one field.
#[derive(Serialize, Deserialize)]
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
