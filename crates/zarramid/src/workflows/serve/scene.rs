//! An image as Neuroglancer is to show it: a layer for each channel, and one for each label image.

use serde_json::{Map, Value, json};

use super::volume::Volume;
use crate::base::{DType, Error, Monitor, Result, refuse};
use crate::formats::Source;
use crate::storage::{Address, Location};
use crate::workflows::open::Image;
use crate::workflows::thumbnail::{Composite, Window};
use crate::zarr::{Axis, AxisName, Color, Plate, Quantity, Well, units};

/// How many pixels of the screen the image is to span at first.
const SPAN: f64 = 600.0;
const SHADER: &str = "#uicontrol invlerp contrast\n#uicontrol vec3 color color\nvoid main() {\n  emitRGB(color * contrast());\n}\n";

/// The viewer's first state, and the files that it then asks for.
pub struct Scene {
    image: Image,
    /// Each with its part of the state.
    layers: Vec<(Volume, Value)>,
}

impl Scene {
    /// That of an image, or of a well: by its own path, or by a plate's and `well`. `series` picks among several.
    pub fn open(
        address: impl Into<Address>,
        well: Option<&Well>,
        series: Option<usize>,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let image = choose(&Location::new(address)?, well, series)?;
        let (description, info) = (image.description(), image.info());
        let composite = Composite::read(&image, 256, false, None, monitor)?;
        let mut layers = Vec::new();
        let names =
            if description.label.is_some() { Vec::new() } else { description.channel_labels(&info.shape) };
        for (channel, name) in names.iter().enumerate() {
            let own = description.channels.get(channel).cloned().unwrap_or_default();
            let shown = composite.layers.iter().find(|layer| layer.channel == channel);
            let volume = Volume { image: image.clone(), channel, has_ids: false, frame: Vec::new() };
            let mut controls = json!({"color": format!("#{}", own.color.unwrap_or(Color::default_for(channel, names.len())))});
            if let Some(window) = shown.map(|layer| layer.window).or(own.window) {
                controls["contrast"] = json!({"range": range(window, volume.dtype())});
            }
            let layer = json!({
                "type": "image", "name": name, "visible": shown.is_some(), "opacity": 1, "blend": "additive",
                "shader": SHADER, "shaderControls": controls,
            });
            layers.push((volume, layer));
        }
        if description.label.is_some() {
            layers.push(objects(
                description.name.as_deref().unwrap_or("labels"),
                image.clone(),
                &image,
                1.0,
            )?);
        }
        for name in image.label_names()? {
            match image.label(&name).and_then(|labels| objects(&name, labels, &image, 0.35)) {
                Ok(layer) => layers.push(layer),
                Err(error) => monitor.notice(&format!("{error}. It is not shown"))?,
            }
        }
        Ok(Self { image, layers })
    }

    /// The viewer's state as JSON, if its [`file`](Self::file)s are at `url`.
    pub fn state(&self, url: &str) -> String {
        let first = &self.image.levels()[0];
        // The viewer draws its first dimension to the right, and its second downwards.
        let mut axes = self.layers[0].0.axes(first);
        axes.sort_by_key(|(_, axis)| std::cmp::Reverse(axis.name));
        let length = |number: usize| first.info().shape[number] as f64;
        let position = axes.iter().map(|(number, axis)| {
            axis.translation / axis.scale
                + if axis.name == AxisName::T { 0.0 } else { (length(*number) / 2.0).floor() }
        });
        let space = Vec::from_iter(axes.iter().filter(|(_, axis)| axis.name.is_space()));
        let finest = space.iter().map(|(_, axis)| step(axis).0).fold(f64::MAX, f64::min);
        let extent =
            space.iter().take(2).map(|(number, axis)| length(*number) * step(axis).0).fold(0.0, f64::max);
        let layers = self.layers.iter().enumerate().map(|(number, (_, layer))| {
            let mut layer = layer.clone();
            layer["source"] = format!("zarr3://{url}/{number}/").into();
            layer
        });
        let state = json!({
            "title": self.image.description().name.as_deref().unwrap_or("image"),
            "dimensions": Map::from_iter(axes.iter().map(|(_, axis)| (axis.name.to_string(), json!(step(axis))))),
            "displayDimensions": Vec::from_iter(space.iter().map(|(_, axis)| axis.name)),
            "position": Vec::from_iter(position),
            "crossSectionScale": extent / finest / SPAN,
            "crossSectionBackgroundColor": "#000000",
            "showAxisLines": false,
            "layout": "xy",
            "layers": Vec::from_iter(layers),
        });
        state.to_string()
    }

    /// The file at `path`, if there is one.
    pub fn file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let found = path
            .split_once('/')
            .and_then(|(layer, path)| Some((self.layers.get(layer.parse::<usize>().ok()?)?, path)));
        found.map_or(Ok(None), |((volume, _), path)| volume.file(path))
    }
}

fn choose(location: &Location, well: Option<&Well>, series: Option<usize>) -> Result<Image> {
    let of_well = |plate: Plate| {
        let images = plate.images(&plate.wells()[0])?;
        match images.get(series.unwrap_or(0)) {
            Some(image) => Image::open(image, None),
            None => refuse!(location, "the well has {} images. Give a series below that", images.len()),
        }
    };
    match Plate::find_wells(location, well.map(std::slice::from_ref))? {
        Some(plate) if well.is_some() || plate.wells().len() == 1 => of_well(plate),
        Some(plate) => {
            let example = plate.wells().first().map_or("B/03".into(), Well::to_string);
            refuse!(
                location,
                "it is a plate, and one well is shown at a time. Name that, as in --well {example}"
            )
        }
        None => Image::open(location, series).or_else(|error| {
            let as_well = location.parent().and_then(|row| {
                let well = format!("{}/{}", row.name(), location.name()).parse().ok()?;
                Plate::find_wells(row.parent()?, Some(&[well])).ok()?
            });
            as_well.map_or(Err(error), of_well)
        }),
    }
}

fn objects(name: &str, labels: Image, image: &Image, opacity: f64) -> Result<(Volume, Value)> {
    let dtype = labels.info().dtype;
    if dtype.integer_range().is_none() {
        return Err(Error::format(
            labels.path().display(),
            format_args!("labels of {dtype} have no ids. Convert them"),
        ));
    }
    let color = |entry: &Value| {
        let [red, green, blue, ..] = serde_json::from_value::<Vec<u8>>(entry["rgba"].clone()).ok()?[..]
        else {
            return None;
        };
        Some((entry["label-value"].as_u64()?.to_string(), format!("#{}", Color([red, green, blue])).into()))
    };
    let listed = labels.description().label.as_ref().and_then(|label| label.get("colors")?.as_array());
    let colors = Map::from_iter(listed.into_iter().flatten().filter_map(color));
    let layer =
        json!({"type": "segmentation", "name": name, "selectedAlpha": opacity, "segmentColors": colors});
    Ok((Volume { image: labels, channel: 0, has_ids: true, frame: image.description().axes.clone() }, layer))
}

/// The size of a pixel, in metres, seconds or no unit.
fn step(axis: &Axis) -> (f64, &'static str) {
    match axis.unit.as_deref().and_then(units::parse) {
        Some(unit) => (axis.scale * unit.size, if unit.quantity == Quantity::Length { "m" } else { "s" }),
        None => (axis.scale, ""),
    }
}

/// A window in values of `dtype`, since the viewer takes no others.
fn range((start, end): Window, dtype: DType) -> Value {
    match dtype.integer_range() {
        Some((lowest, highest)) => {
            let start = (start.floor() as i128).clamp(lowest, highest - 1);
            json!([start as i64, (end.ceil() as i128).clamp(start + 1, highest) as i64])
        }
        None => json!([start, end].map(|value| value.clamp(f32::MIN.into(), f32::MAX.into()))),
    }
}
