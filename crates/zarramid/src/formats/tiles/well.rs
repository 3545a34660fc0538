//! The files of a well, with a file for each field and plane, and where each belongs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use crate::base::{DType, Dims};
use crate::storage::Location;
use crate::zarr::Description;

/// What all wells share.
#[derive(Serialize, Deserialize)]
pub(crate) struct WellCanvas {
    pub folder: Location,
    pub measurement: String,
    pub shape: Dims,
    pub dtype: DType,
    pub description: Description,
}

/// One file.
#[derive(Serialize, Deserialize)]
pub(crate) struct TileFile {
    pub field: usize,
    /// Its plane, by number and by index.
    pub plane: usize,
    pub index: Dims,
    pub file: Box<str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WellFiles {
    pub canvas: Arc<WellCanvas>,
    pub name: String,
    pub fields: Fields,
    /// Where each field was on the stage.
    pub stages: Vec<[f64; 2]>,
    /// By field, and then by plane.
    pub shots: Arc<[TileFile]>,
}
