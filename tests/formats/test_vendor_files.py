"""The public files in microscopes' own formats, against what other programs read in them."""

import hashlib
import json

import numpy as np
import ome_types
import pytest
import tifffile

import zarramid as zm
from helpers import cli, looks, ome, stored_levels

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*does not say what its axes are")]

MICROMETERS = {"micrometer": 1, "angstrom": 1e-4}
ONE_FILE_FORMATS = ["czi", "nd2", "ims", "bdv", "hdf5", "n5", "dv", "lsm"]


def converted(source, out):
    cli("convert", source, out, "--no-sync")
    count = len(
        json.loads((out / "OME/zarr.json").read_text())["attributes"].get("ome", {}).get("series", [])
    )
    return [out / str(number) for number in range(count)] or [out]


def digest(paths, axes):
    """Hashes the images at `paths`, one for each position P, with the manifest's `axes`."""
    own = "".join(axis["name"] for axis in ome(paths[0])["multiscales"][0]["axes"])
    pixels = np.stack([stored_levels(path)[0] for path in paths])
    wanted = [name for name in axes.lower().replace("s", "c") if name in "p" + own]
    if "Q" in axes:
        wanted = sorted(own, key="zyxc".index)
    order = [("p" + own).index(name) for name in (wanted if "p" in wanted else ["p", *wanted])]
    return hashlib.sha256(np.ascontiguousarray(pixels.transpose(order))).hexdigest()


@pytest.mark.parametrize("kind", ONE_FILE_FORMATS)
def test_the_pixels_axes_and_sizes_are_those_of_the_manifest(kind, vendor, tmp_path):
    entries = [
        entry for entry in json.loads((vendor / "manifest.json").read_text()) if entry["format"] == kind
    ]
    assert entries
    for number, entry in enumerate(entries):
        paths = converted(vendor / entry["file"], tmp_path / f"{number}.zarr")
        # The manifest counts an LSM's thumbnail, and hashes an ND2's RGB as stored, with blue first.
        assert len(paths) == (1 if kind == "lsm" else entry["series_count"])
        for path, expected in zip(paths, entry["series"], strict=False):
            image, axes = zm.open_image(path), expected["axes"]
            if (kind, axes) == ("nd2", "YXS"):
                assert hashlib.sha256(image[::-1].transpose(1, 2, 0).copy()).hexdigest() == expected["sha256"]
            else:
                assert digest([path], axes) == expected["sha256"], entry["file"]
            assert image.dtype == expected["dtype"]
            if "Q" not in axes:
                lengths = dict(zip(axes.lower().replace("s", "c"), expected["shape"], strict=True))
                assert dict(zip(image.axes, image.shape, strict=True)) == {
                    k: n for k, n in lengths.items() if n > 1
                }
            for name, size in (expected["pixel_size_um"] or {}).items():
                if name in image.axes:
                    at = image.axes.index(name)
                    assert image.scale[at] * MICROMETERS[image.units[at]] == pytest.approx(size, rel=1e-6)
            if "S" not in axes and all(expected["channel_names"] or [None]):
                assert [channel.name for channel in image.channels] == expected["channel_names"]
        root = tmp_path / f"{number}.zarr/OME"
        assert len(ome_types.from_xml(root / "METADATA.ome.xml", validate=True).images) == len(paths)
        assert list((root / "original").iterdir())


def test_the_generated_files_are_read_as_their_sources_were(vendor, tmp_path):
    for name, expected in json.loads((vendor / "synthetic/manifest.json").read_text()).items():
        paths = converted(vendor / "synthetic" / name, tmp_path / f"{name}.zarr")
        assert digest(paths, expected["axes"]) == expected["sha256"], name


def test_a_leica_tile_scan_is_placed_by_its_stage_positions(vendor, out):
    import liffile

    source = next(vendor.glob("lif/*/*.lif"))
    tiles, expected = liffile.imread(source), np.zeros((2, 3, 2, 97, 97), "uint8")
    for number, (y, x) in enumerate([(0, 0), (33, 0), (0, 33), (33, 33)]):
        expected[..., y : y + 64, x : x + 64] = tiles[:, number]
    image = zm.write_image(source, out)
    assert np.array_equal(image[...], expected.transpose(0, 2, 1, 3, 4))
    assert image.scale == pytest.approx((8.271, 1, 6.227615, 3.96825397, 3.96825397))
    assert image.translation[3:] == pytest.approx((153.59375, 53.59375))
    assert [look[1:] for look in looks(image)] == [("00FF00", (0, 255)), ("FF0000", (0, 255))]


@pytest.mark.parametrize(("pattern", "size"), [("ndpi/*/*.ndpi", 0.228175056), ("svs/*/*.svs", 0.499)])
def test_a_slide_is_one_rgb_image(pattern, size, vendor, out):
    source = next(vendor.glob(pattern))
    image = zm.convert(source, out, sync=False)
    # JPEG decoders round differently.
    difference = np.abs(image[...].astype("int16") - tifffile.imread(source).transpose(2, 0, 1))
    assert difference.max() <= 4 and difference.mean() < 0.3
    assert image.scale == pytest.approx((1, size, size))
    assert [channel.window for channel in image.channels] == [(0, 255)] * 3


def test_stage_positions_and_display_settings_are_the_microscopes(vendor):
    scene = zm.open_image(vendor / "czi/ndevio/0T-4C-0Z-7pos.czi", series=0)
    assert (scene.name, looks(scene)[0]) == ("P5", ("AF647", "FF0014", (0, 16384)))
    assert scene.translation[1:] == pytest.approx((49.721 - 119.133, -7426.673))
    channels = zm.open_image(vendor / "nd2/arcadia-microscopy-tools/example-multichannel.nd2")
    assert [channel.window for channel in channels.channels] == [
        (8949, 16588),
        (1172, 7090),
        (276, 2432),
        (113, 567),
    ]
    # This camera is turned by a right angle on the stage, which is at x = 31650.69 and y = -32211.21.
    assert channels.translation[1:] == pytest.approx((-31642.26, 32219.49))
    movie = zm.open_image(vendor / "nd2/arcadia-microscopy-tools/example-timelapse.nd2")
    assert (movie.scale[0], movie.units[0]) == (pytest.approx(0.50016), "second")


@pytest.mark.parametrize(
    ("pattern", "size", "name"),
    [
        ("harmony/*/Version5/images/*-ch4*.tiff", 0.597976081, "Alexa 488"),
        ("harmony/*/operetta_plate/Images/*f02*.tiff", 1.19595216, "Fluorescein (FITC)"),
        ("imagexpress/*/9987_Plate_3420/**/*_B02*.TIF", 1.3672, "DAPI"),
    ],
)
def test_one_file_of_a_plate_has_its_pixel_size_and_channel(pattern, size, name, vendor):
    image = zm.open_image(next(vendor.glob(pattern)))
    assert (image.scale, image.channels[0].name) == (pytest.approx((size, size)), name)
