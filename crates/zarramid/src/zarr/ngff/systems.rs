//! The extra coordinate systems that an image may have from 0.6 on, and the transformations to them.

use serde_json::Value;

use super::coordinates::level_system;

#[derive(Debug, Clone)]
pub(crate) struct CoordinateSystems {
    all: Vec<Value>,
    /// The index in `all` of the system that the levels map to.
    level_system: usize,
    transformations: Option<Value>,
}

impl CoordinateSystems {
    /// Reads the coordinate systems of a `multiscales` entry, if it has any.
    pub fn of(entry: &Value) -> Option<Self> {
        let (all, level_system) = (entry["coordinateSystems"].as_array()?.clone(), level_system(entry)?);
        Some(Self { all, level_system, transformations: entry.get("coordinateTransformations").cloned() })
    }

    pub fn has_others(&self) -> bool {
        self.all.len() > 1 || self.transformations.is_some()
    }

    /// Whether no transformation refers to another node, such as a label image or a displacement field.
    pub fn is_self_contained(&self) -> bool {
        fn names_a_path(value: &Value) -> bool {
            match value {
                Value::Array(items) => items.iter().any(names_a_path),
                Value::Object(fields) => value["path"].is_string() || fields.values().any(names_a_path),
                _ => false,
            }
        }
        !self.transformations.iter().any(names_a_path)
    }

    /// Copies the systems into a new `entry`, and maps its levels to the same system as the old levels.
    pub fn restore(&self, entry: &mut Value) {
        let (mut all, name) = (self.all.clone(), &self.all[self.level_system]["name"]);
        all[self.level_system]["axes"] = entry["coordinateSystems"][0]["axes"].take();
        entry["coordinateSystems"] = all.into();
        for dataset in entry["datasets"].as_array_mut().into_iter().flatten() {
            dataset["coordinateTransformations"][0]["output"]["name"] = name.clone();
        }
        if let Some(transformations) = &self.transformations {
            entry["coordinateTransformations"] = transformations.clone();
        }
    }
}
