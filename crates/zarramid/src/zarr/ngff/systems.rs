//! The further coordinate systems that an image may have from 0.6 on, and the transformations to them.

use serde_json::Value;

use super::coordinates::own_system;

#[derive(Debug, Clone)]
pub(crate) struct Systems {
    all: Vec<Value>,
    /// The number of the one that the levels lead to.
    own: usize,
    transformations: Option<Value>,
}

impl Systems {
    /// Those of a `multiscales` entry, if it has any.
    pub fn of(entry: &Value) -> Option<Self> {
        let (all, own) = (entry["coordinateSystems"].as_array()?.clone(), own_system(entry)?);
        Some(Self { all, own, transformations: entry.get("coordinateTransformations").cloned() })
    }

    pub fn has_others(&self) -> bool {
        self.all.len() > 1 || self.transformations.is_some()
    }

    /// Whether all that they need is in the entry, and not in a label image or an array such as a field of displacements.
    pub fn stand_alone(&self) -> bool {
        fn names_a_path(value: &Value) -> bool {
            match value {
                Value::Array(items) => items.iter().any(names_a_path),
                Value::Object(fields) => value["path"].is_string() || fields.values().any(names_a_path),
                _ => false,
            }
        }
        !self.transformations.iter().any(names_a_path)
    }

    /// Puts them into a new entry of ours, whose levels then lead to the same system as the old ones.
    pub fn restore(&self, entry: &mut Value) {
        let (mut all, name) = (self.all.clone(), &self.all[self.own]["name"]);
        all[self.own]["axes"] = entry["coordinateSystems"][0]["axes"].take();
        entry["coordinateSystems"] = all.into();
        for dataset in entry["datasets"].as_array_mut().into_iter().flatten() {
            dataset["coordinateTransformations"][0]["output"]["name"] = name.clone();
        }
        if let Some(transformations) = &self.transformations {
            entry["coordinateTransformations"] = transformations.clone();
        }
    }
}
