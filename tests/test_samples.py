"""Public files, as microscopes and other tools wrote them."""

import hashlib
import json

import numpy as np
import pytest
import tifffile

import model
import zarramid as zm
from helpers import DTYPES, assert_levels, assert_same_bits, cli, stored_levels

IMAGEJ_UNITS = {
    "micron": "micrometer",
    "um": "micrometer",
    "\\u00B5m": "micrometer",
    "µm": "micrometer",
    "inch": "inch",
}


def in_stored_order(series):
    """Tifffile's reading, as (axes, pixels)."""
    axes = series.axes.lower().translate(str.maketrans("sqi", "czz"))
    order = sorted(range(len(axes)), key=lambda axis: min("tczyx".index(axes[axis]), 2))
    return "".join(axes[axis] for axis in order), series.asarray().transpose(order)


def pixel_sizes(tiff):
    """Tifffile's reading, as {axis: (size, unit)}, for the axes that have one."""
    if tiff.is_ome:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        return {
            a: (pixels[key], "micrometer") for a in "zyx" if (key := f"PhysicalSize{a.upper()}") in pixels
        }
    if unit := IMAGEJ_UNITS.get((tiff.imagej_metadata or {}).get("unit")):
        x, y = tiff.pages.first.resolution
        return {"z": (tiff.imagej_metadata.get("spacing", 1), unit), "y": (1 / y, unit), "x": (1 / x, unit)}
    return {}


def test_real_tiffs_convert_with_no_flags(data, tmp_path):
    paths = [*(data / "neubias").rglob("*.tif"), *(data / "ometiff-jl/singles").glob("*.tif")]
    assert len(paths) == 16
    for path in paths:
        cli("convert", path, tmp_path / path.name)
        image = zm.open_image(tmp_path / path.name)
        with tifffile.TiffFile(path) as tiff:
            (axes, pixels), sizes = in_stored_order(tiff.series[0]), pixel_sizes(tiff)
        assert image.axes == axes, path
        assert_same_bits(stored_levels(image.path)[0][...], pixels)
        assert len(image.channels) == (pixels.shape[axes.index("c")] if "c" in axes else 1)
        for axis, scale, unit in zip(axes, image.scale, image.units, strict=True):
            if axis in "zyx":
                expected = sizes.get(axis, (1, None))
                assert (scale, unit) == (pytest.approx(expected[0]), expected[1]), (path, axis)


def test_a_mask_goes_in_as_labels(data, out):
    cli("convert", data / "stardist/img2d.tif", out, "--labels", f"nuclei={data / 'stardist/mask2d.tif'}")
    mask = tifffile.imread(data / "stardist/mask2d.tif")
    assert_levels(out / "labels/nuclei", model.pyramid(mask, (2, 2), 2, "mode_nonzero"))
    assert_same_bits(zm.write_labels(data / "stardist/mask2d.tif", out, "again")[...], mask)


def test_every_zarr_array_has_its_hash(data):
    entries = [
        e
        for e in json.loads((data / "manifest.json").read_text())["entries"]
        if e["format"].startswith("zarr")
    ]
    assert len(entries) > 100
    for entry in entries:
        if entry["dtype"] in DTYPES and np.prod(entry["shape"]) < 1e8:
            pixels = zm.open_array(data / entry["path"])[...]
            found = list(pixels.shape), pixels.dtype.name, hashlib.sha256(pixels).hexdigest()
            assert found == (entry["shape"], entry["dtype"], entry["sha256"]), entry["path"]


def test_every_tiff_of_the_codec_collection_has_its_hash(data):
    entries = [
        e
        for e in json.loads((data / "manifest.json").read_text())["entries"]
        if e["path"].startswith("image-tiff")
    ]
    assert len(entries) > 30
    for entry in entries:
        if entry["format"] == "tiff" and entry["level"] == 0 and not entry["lossy"]:
            pixels = zm.open_image(data / entry["path"], series=entry["series"])[...]
            pixels = np.moveaxis(pixels, 0, -1) if entry["axes"].endswith("S") else pixels
            assert hashlib.sha256(pixels.tobytes()).hexdigest() == entry["sha256"], entry["path"]


@pytest.mark.filterwarnings("ignore:.*only the image is read")
@pytest.mark.parametrize(
    ("path", "axes"),
    [
        *((f"rome/test_ngff_image_v0{n}.ome.zarr", "tczyx" if n < 3 else "cyx") for n in range(1, 6)),
        ("ome-zarr-fiji/5d_testing/5d_dataset_v5.ome.zarr", "tczyx"),
        ("ome-zarr-models/v06/stitched_tiles_2d.zarr/tile_0", "yx"),
        ("viv/bioformats-zarr/data.zarr/0", "tczyx"),
        ("zarr-java/ome/v0.4", "tczyx"),
    ],
)
def test_images_of_other_tools_convert(path, axes, data, out):
    source = zm.open_image(data / path)
    image = zm.write_image(data / path, out)
    assert (image.axes, image.scale, image.units) == (axes, source.scale, source.units)
    assert_same_bits(image[...], stored_levels(data / path)[0][...])
