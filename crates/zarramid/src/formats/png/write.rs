//! Writes RGB thumbnails as PNG.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::base::{Error, ErrorKind, Result, refuse};
use crate::formats::input::has_extension;
use crate::storage::Location;

/// An RGB picture, encoded as a PNG file.
pub(crate) struct PictureFile(Vec<u8>);

impl PictureFile {
    pub fn encode([height, width]: [usize; 2], rgb: &[u8]) -> Self {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(rgb));
        written.expect("the picture is not empty, and writing to a Vec can't fail");
        Self(file)
    }

    pub fn data_url(&self) -> String {
        format!("data:image/png;base64,{}", BASE64_STANDARD.encode(&self.0))
    }

    pub fn save(&self, file: &Location, overwrite: bool) -> Result<()> {
        if !has_extension(&file.name(), &["png"]) {
            refuse!(file, "a thumbnail is a PNG. Give a name that ends in .png");
        }
        if !overwrite && file.exists()? {
            let problem = "it is already there. Choose another path, or replace it with overwrite";
            return Err(Error::new(ErrorKind::Exists, problem).at(file));
        }
        let folder = file.parent().unwrap_or_else(|| file.clone());
        folder.make_folder().and_then(|()| file.write(&self.0, &folder))
    }
}
