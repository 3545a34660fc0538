//! The `multiscales` entry that zarramid writes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::axis::Axis;
use super::version::Version;
use crate::base::Dims;
use crate::kernels::Method;
use crate::zarr::node::Attributes;

/// The name of the levels' coordinate system, from 0.6 on.
const LEVEL_SYSTEM: &str = "intrinsic";

/// One level: its path within the image, and its coordinates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DatasetEntry {
    pub path: String,
    pub axes: Vec<Axis>,
}

/// The marker in `multiscales` that records how zarramid made each level from the one above.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Downsampling {
    pub method: Method,
    pub steps: Vec<Dims>,
}

impl Downsampling {
    /// Parses the marker. Returns `None` if there is none, or if it doesn't fit the axes and levels.
    pub fn parse(entry: &Value, axes: &[Axis], levels: usize) -> Option<Self> {
        let kwargs =
            entry.get("metadata").filter(|metadata| metadata["method"] == "zarramid")?.get("kwargs")?;
        let factor = |step: &Value, axis: &Axis| step[axis.name.to_string()].as_u64().filter(|&f| f > 0);
        let step = |step| axes.iter().map(|axis| Some(factor(step, axis)? as usize)).collect();
        let steps: Vec<Dims> = kwargs["factors"].as_array()?.iter().map(step).collect::<Option<_>>()?;
        let method = kwargs["method"].as_str()?.parse().ok()?;
        (steps.len() + 1 == levels).then_some(Self { method, steps })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Multiscale {
    pub name: String,
    pub datasets: Vec<DatasetEntry>,
    pub downsampling: Downsampling,
}

impl Multiscale {
    pub fn to_json(&self, version: Version) -> Value {
        let axes = &self.datasets[0].axes;
        let axis = |axis: &Axis| {
            let mut entry = json!({"name": axis.name, "type": axis.name.kind()});
            if let Some(unit) = &axis.unit {
                entry["unit"] = json!(unit);
            }
            entry
        };
        let dataset = |DatasetEntry { path, axes }: &DatasetEntry| {
            let (scale, translation): (Vec<_>, Vec<_>) =
                axes.iter().map(|axis| (axis.scale, axis.translation)).unzip();
            let mut steps = json!([
                {"type": "scale", "scale": scale},
                {"type": "translation", "translation": translation},
            ]);
            if version == Version::V0_6 {
                let (input, output) = (json!({"path": path}), json!({"name": LEVEL_SYSTEM}));
                steps =
                    json!([{"type": "sequence", "input": input, "output": output, "transformations": steps}]);
            }
            json!({"path": path, "coordinateTransformations": steps})
        };
        let step = |factors: &Dims| -> Attributes {
            axes.iter().zip(factors).map(|(axis, factor)| (axis.name.to_string(), json!(factor))).collect()
        };
        let Downsampling { method, steps } = &self.downsampling;
        let (key, listed) = match Value::from_iter(axes.iter().map(axis)) {
            listed if version == Version::V0_6 => {
                ("coordinateSystems", json!([{"name": LEVEL_SYSTEM, "axes": listed}]))
            }
            listed => ("axes", listed),
        };
        let mut entry = json!({
            "name": self.name,
            key: listed,
            "datasets": Vec::from_iter(self.datasets.iter().map(dataset)),
            "type": method,
            "metadata": {
                "method": "zarramid",
                "kwargs": {"method": method, "factors": Vec::from_iter(steps.iter().map(step))},
            },
        });
        if version == Version::V0_4 {
            entry["version"] = json!(version);
        }
        entry
    }
}
