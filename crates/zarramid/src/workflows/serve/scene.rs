//! A Neuroglancer scene, with a layer for each channel and each label image.

use serde_json::{Map, Value, json};

use super::volume::Volume;
use crate::base::{DType, Error, Monitor, Result, refuse};
use crate::formats::Source;
use crate::formats::SourceOptions;
use crate::storage::{Address, Location};
use crate::workflows::open::Image;
use crate::workflows::thumbnail::{Composite, Window};
use crate::zarr::{Axis, AxisName, Color, Plate, Quantity, Well, units};

/// The initial size of the image on screen, in pixels.
const SCREEN_SIZE: f64 = 600.0;
const SHADER: &str = "\
#uicontrol invlerp contrast
#uicontrol vec3 color color
void main() {
  emitRGB(color * contrast());
}
";

/// Neuroglancer's initial state for an image, and the Zarr files that the viewer then requests.
pub struct Scene {
    image: Image,
    /// Each layer's pixels, and its entry in the state.
    layers: Vec<(Volume, Value)>,
}

impl Scene {
    /// Opens the scene of an image or a well. `series` selects one image of several.
    ///
    /// A well is given either by its own path, or by its plate's path and `well`.
    pub fn open(
        address: impl Into<Address>,
        well: Option<&Well>,
        options: impl Into<SourceOptions>,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let image = choose_image(&Location::new(address)?, well, options.into())?;
        let (description, info) = (image.description(), image.info());
        let composite = Composite::read(&image, 256, false, None, monitor)?;
        let mut layers = Vec::new();
        let names =
            if description.label.is_some() { Vec::new() } else { description.channel_labels(&info.shape) };
        for (channel, name) in names.iter().enumerate() {
            let own = description.channels.get(channel).cloned().unwrap_or_default();
            let shown = composite.layers.iter().find(|layer| layer.channel == channel);
            let volume = Volume { image: image.clone(), channel, is_label: false, fallback_axes: Vec::new() };
            let color = own.color.unwrap_or(Color::default_for(channel, names.len()));
            let mut controls = json!({"color": format!("#{color}")});
            if let Some(window) = shown.map(|layer| layer.window).or(own.window) {
                controls["contrast"] = json!({"range": contrast_range(window, volume.dtype())});
            }
            let layer = json!({
                "type": "image", "name": name, "visible": shown.is_some(), "opacity": 1, "blend": "additive",
                "shader": SHADER, "shaderControls": controls,
            });
            layers.push((volume, layer));
        }
        if description.label.is_some() {
            let name = description.name.as_deref().unwrap_or("labels");
            layers.push(label_layer(name, image.clone(), &image, 1.0)?);
        }
        for name in image.label_names()? {
            match image.label(&name).and_then(|labels| label_layer(&name, labels, &image, 0.35)) {
                Ok(layer) => layers.push(layer),
                Err(error) => monitor.notice(&format!("{error}. It is not shown"))?,
            }
        }
        Ok(Self { image, layers })
    }

    /// Returns the viewer's state as JSON. `url` is where [`file`](Self::file) is served.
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
        let finest = space.iter().map(|(_, axis)| pixel_size(axis).0).fold(f64::MAX, f64::min);
        let extent = space
            .iter()
            .take(2)
            .map(|(number, axis)| length(*number) * pixel_size(axis).0)
            .fold(0.0, f64::max);
        let layers = self.layers.iter().enumerate().map(|(number, (_, layer))| {
            let mut layer = layer.clone();
            layer["source"] = format!("zarr3://{url}/{number}/").into();
            layer
        });
        let dimensions = axes.iter().map(|(_, axis)| (axis.name.to_string(), json!(pixel_size(axis))));
        let state = json!({
            "title": self.image.description().name.as_deref().unwrap_or("image"),
            "dimensions": Map::from_iter(dimensions),
            "displayDimensions": Vec::from_iter(space.iter().map(|(_, axis)| axis.name)),
            "position": Vec::from_iter(position),
            "crossSectionScale": extent / finest / SCREEN_SIZE,
            "crossSectionBackgroundColor": "#000000",
            "showAxisLines": false,
            "layout": "xy",
            "layers": Vec::from_iter(layers),
        });
        state.to_string()
    }

    /// Generates the file at `path`, or returns `None` if the scene has no such file.
    pub fn file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let found = path
            .split_once('/')
            .and_then(|(layer, path)| Some((self.layers.get(layer.parse::<usize>().ok()?)?, path)));
        found.map_or(Ok(None), |((volume, _), path)| volume.file(path))
    }
}

fn choose_image(location: &Location, well: Option<&Well>, options: SourceOptions) -> Result<Image> {
    let of_well = |plate: Plate| {
        let images = plate.images(&plate.wells()[0])?;
        match images.get(options.series.unwrap_or(0)) {
            Some(image) => Image::open(image, None),
            None => refuse!(location, "the well has {} images. Give a lower series number", images.len()),
        }
    };
    match Plate::find_wells(location, well.map(std::slice::from_ref))? {
        Some(plate) if well.is_some() || plate.wells().len() == 1 => of_well(plate),
        Some(plate) => {
            let example = plate.wells().first().map_or("B/03".into(), Well::to_string);
            refuse!(
                location,
                "this is a plate, and one well is shown at a time. Choose one, as in --well {example}"
            )
        }
        None => Image::open(location, options).or_else(|error| {
            let as_well = location.parent().and_then(|row| {
                let well = format!("{}/{}", row.name(), location.name()).parse().ok()?;
                Plate::find_wells(row.parent()?, Some(&[well])).ok()?
            });
            as_well.map_or(Err(error), of_well)
        }),
    }
}

fn label_layer(name: &str, labels: Image, image: &Image, opacity: f64) -> Result<(Volume, Value)> {
    let dtype = labels.info().dtype;
    if dtype.integer_range().is_none() {
        return Err(Error::format(
            labels.path().display(),
            format_args!("labels of {dtype} can't be shown. Convert them to an integer type"),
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
    Ok((
        Volume { image: labels, channel: 0, is_label: true, fallback_axes: image.description().axes.clone() },
        layer,
    ))
}

/// Returns the pixel size along `axis` and its unit: metres, seconds or none.
fn pixel_size(axis: &Axis) -> (f64, &'static str) {
    match axis.unit.as_deref().and_then(units::parse) {
        Some(unit) => (axis.scale * unit.size, if unit.quantity == Quantity::Length { "m" } else { "s" }),
        None => (axis.scale, ""),
    }
}

/// Converts a contrast window to values that `dtype` can hold, since the viewer accepts no others.
fn contrast_range((start, end): Window, dtype: DType) -> Value {
    match dtype.integer_range() {
        Some((lowest, highest)) => {
            let start = (start.floor() as i128).clamp(lowest, highest - 1);
            json!([start as i64, (end.ceil() as i128).clamp(start + 1, highest) as i64])
        }
        None => json!([start, end].map(|value| value.clamp(f32::MIN.into(), f32::MAX.into()))),
    }
}
