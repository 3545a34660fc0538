//! The JSON that Micro-Manager stores with each plane, which says how the camera lies on the stage.

use serde_json::Value;

use crate::formats::acquisition::Acquisition;
use crate::formats::xml::parse_number;
use crate::zarr::AxisName::{X, Y};

#[derive(Default)]
pub(super) struct PlaneJson(Value);

impl PlaneJson {
    pub fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_default())
    }

    /// Sets the stage position. Pycro-Manager records only the one that it asked for.
    pub fn set_position(&self, acquisition: &mut Acquisition) {
        for (axis, keys) in
            [(X, ["XPositionUm", "XPosition_um_Intended"]), (Y, ["YPositionUm", "YPosition_um_Intended"])]
        {
            acquisition.set_position(
                axis,
                keys.iter().find_map(|key| self.0[key].as_f64()).unwrap_or(0.0),
                "um",
            );
        }
    }

    /// Turns the stage position into one along the image's axes, if the camera was calibrated.
    pub fn orient(&self, acquisition: &mut Acquisition) {
        let text = self.0["PixelSizeAffine"].as_str().unwrap_or_default();
        let affine: Option<Vec<f64>> = text.split(';').map(parse_number).collect();
        if let Some(&[a, b, _, c, d, _]) = affine.as_deref() {
            acquisition.orient_position([[a, b], [c, d]]);
        }
    }
}
