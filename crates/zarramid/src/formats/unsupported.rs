//! Microscope makers' own formats, which other libraries read.

use std::path::Path;

use crate::base::Error;

/// Each one's extension, which also names bioio's reader, and how its files begin.
const FORMATS: [(&str, &[u8]); 3] =
    [("czi", b"ZISRAWFI"), ("nd2", b"\xDA\xCE\xBE\x0A"), ("lif", b"\x70\0\0\0")];

/// The error that says how to convert a file that begins with `start`, if it is of such a format.
pub(super) fn refusal(path: &Path, start: &[u8]) -> Option<Error> {
    let is_named = |extension: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    let (format, _) =
        FORMATS.iter().find(|(extension, signature)| start.starts_with(signature) || is_named(extension))?;
    // A JSON string is a Python one too.
    let literal = serde_json::Value::from(path.to_string_lossy());
    let problem = format!(
        "{} files are read through bioio. Run `pip install bioio bioio-{format} \"zarramid[dask]\"`, and then in Python:

    import zarramid as zm
    from bioio import BioImage

    image = BioImage({literal})
    zm.write_image(image.xarray_dask_data, \"image.ome.zarr\", units=\"um\")",
        format.to_uppercase()
    );
    Some(Error::format(path.display(), problem))
}
