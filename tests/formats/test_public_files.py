"""Every public sample converts to the pixels in its manifest, with the metadata that tifffile finds."""

import hashlib
import json

import numpy as np
import pytest
import tifffile
import zarr

import zarramid as zm
from helpers import DTYPES, stored_levels
from tiffs import in_stored_order

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

QUICK = {"levels": 1, "codec": "blosc-lz4"}
MICROMETERS = {"micron": 1, "um": 1, "\\u00B5m": 1, "µm": 1, "micrometer": 1, "nm": 1e-3, "nanometer": 1e-3}
MICROMETERS |= {"mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "inch": 25400}


@pytest.fixture(scope="module")
def entries(data):
    return json.loads((data / "manifest.json").read_text())["entries"]


def digest(pixels):
    return hashlib.sha256(np.ascontiguousarray(pixels)).hexdigest()


def as_listed(pixels, entry):
    """Stored pixels with the axes of the manifest."""
    axes = entry.get("axes") or "YXS"[: len(entry["shape"])]
    _, places = in_stored_order(axes, np.empty(range(len(axes))))
    return pixels.reshape([entry["shape"][at] for at in places.shape]).transpose(np.argsort(places.shape))


def test_every_picture(entries, data, out):
    pictures = [it for it in entries if it["format"] in ("tiff", "png") and not it.get("level")]
    assert len(pictures) > 220
    seen = set()
    for entry in pictures:
        # The blank fields of one plate are all alike.
        if entry.get("constant") and (entry["sha256"] in seen or seen.add(entry["sha256"])):
            continue
        path = data / entry["path"]
        zm.write_image(path, out, series=entry.get("series"), overwrite=True, **QUICK)
        pixels = stored_levels(out)[0][...]
        # Tifffile reads only this file's plane of such a set.
        if "multifile-Z" in path.name and len(entry["shape"]) == 2:
            pixels = pixels[int(path.name[11]) - 1]
        pixels = as_listed(pixels, entry)
        assert pixels.dtype.name == entry["dtype"], path
        if entry.get("lossy"):
            assert np.abs(pixels.astype(int) - tifffile.imread(path)).mean() < 1, path
        else:
            assert digest(pixels) == entry["sha256"], path


def test_every_zarr_array(entries, data, out):
    arrays = [entry for entry in entries if entry["format"].startswith("zarr")]
    assert len(arrays) > 130
    for entry in arrays:
        if entry["dtype"] not in DTYPES:
            with pytest.raises(TypeError, match="not supported"):
                zm.write_array(data / entry["path"], out, overwrite=True)
            continue
        zm.write_array(data / entry["path"], out, overwrite=True, codec="blosc-lz4")
        pixels = zarr.open_array(out, mode="r")[...]
        found = list(pixels.shape), pixels.dtype.name, digest(pixels)
        assert found == (entry["shape"], entry["dtype"], entry["sha256"]), entry["path"]


def by_tifffile(tiff, series):
    """The pixel sizes in micrometres by axis, and the names of the channels if it has any."""
    if tiff.is_ome and "Image" in (ome := tifffile.xml2dict(tiff.ome_metadata)["OME"]):
        pixels = np.atleast_1d(ome["Image"])[series]["Pixels"]
        keys = {axis: key for axis in "zyx" if pixels.get(key := f"PhysicalSize{axis.upper()}")}
        sizes = {
            axis: pixels[key] * MICROMETERS[pixels.get(f"{key}Unit", "µm")] for axis, key in keys.items()
        }
        return sizes, [channel.get("Name") for channel in np.atleast_1d(pixels.get("Channel", []))]
    if unit := MICROMETERS.get((tiff.imagej_metadata or {}).get("unit")):
        x, y = tiff.pages.first.resolution
        return {"z": tiff.imagej_metadata.get("spacing", 1) * unit, "y": unit / y, "x": unit / x}, []
    return {}, []


def test_pixel_sizes_and_channels_agree_with_tifffile(entries, data):
    sized = named = 0
    for entry in (it for it in entries if it["format"] == "tiff" and not it["level"]):
        image = zm.open_image(data / entry["path"], series=entry["series"])
        with tifffile.TiffFile(data / entry["path"]) as tiff:
            sizes, names = by_tifffile(tiff, entry["series"])
        for axis, scale, unit in zip(image.axes, image.scale, image.units, strict=True):
            if axis in sizes:
                assert scale * MICROMETERS[unit] == pytest.approx(sizes[axis]), (entry["path"], axis)
                sized += 1
        if any(names):
            assert [channel.name for channel in image.channels] == list(map(str, names)), entry["path"]
            named += 1
    assert sized > 20 and named > 1
