"""Axes, units, channels and attributes."""

import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import assert_levels, files, noise, ome


@pytest.mark.parametrize(
    ("axes", "stored", "order"),
    [("yxc", "cyx", (2, 0, 1)), (["c", "x", "y"], "cxy", (0, 1, 2)), ("zctyx", "tczyx", (2, 1, 0, 3, 4))],
)
def test_axes_are_stored_as_t_c_then_space(axes, stored, order, out):
    pixels = noise((2, 3, 4, 5, 6)[: len(axes)])
    image = zm.write_image(pixels, out, axes=axes, scale={"x": 0.5})
    assert (image.axes, image.scale[stored.index("x")]) == (stored, 0.5)
    assert_levels(out, [pixels.transpose(order)])


def test_two_and_five_axes_need_no_names(tmp_path):
    assert zm.write_image(noise((2, 2)), tmp_path / "a").axes == "yx"
    assert zm.write_image(noise((2,) * 5), tmp_path / "b").axes == "tczyx"


def test_units_get_their_ngff_names(out):
    image = zm.write_image(noise((2,) * 5), out, units={"t": "ms", "z": "pixel", "y": "µm", "x": "micron"})
    assert image.units == ("millisecond", None, None, "micrometer", "micrometer")
    assert ome(out)["multiscales"][0]["axes"][2] == {"name": "z", "type": "space"}


def test_omero_is_complete_and_windows_are_percentiles(out):
    pixels = np.random.default_rng(0).normal(size=(3, 100, 100))
    pixels[0, :5], pixels[0, 5] = np.nan, np.inf
    channels = ["DAPI", zm.Channel("GFP", color="#00ff00"), zm.Channel("far", window=(-9, 9))]
    image = zm.write_image(pixels, out, axes="cyx", channels=channels)
    assert [channel.name for channel in image.channels] == ["DAPI", "GFP", "far"]
    assert image.channels[0].window == pytest.approx(np.percentile(pixels[0, 6:], [0.1, 99.9]), rel=1e-12)
    assert (image.channels[1].color, image.channels[2].window) == ("00FF00", (-9, 9))
    for channel in ome(out)["omero"]["channels"]:
        window = channel["window"]
        assert window["min"] <= window["start"] < window["end"] <= window["max"]
        assert len(channel["color"]) == 6


def test_the_window_sample_of_a_large_image_is_representative_and_deterministic(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 10_000, (8, 500, 500), "uint16")
    one = zm.write_image(pixels, tmp_path / "a", axes="zyx", chunks=(3, 77, 130)).channels
    assert one == zm.write_image(pixels, tmp_path / "b", axes="zyx").channels
    assert one[0].window == pytest.approx((10, 9990), abs=5)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_write_read_write_changes_no_byte(version, tmp_path):
    storage = dict(chunks=(1, 8, 8), levels=3, version=version)
    metadata = dict(
        scale=0.1, translation=-1 / 3, units="nm", name="é", channels=["a", "b"], attrs={"k": [np.int8(1)]}
    )
    first = zm.write_image(noise((2, 20, 30), "float32"), tmp_path / "a", axes="cyx", **storage, **metadata)
    assert (first.name, first.attrs, first.version) == ("é", {"k": [1]}, version)
    zm.write_image(first, tmp_path / "b", **storage)
    assert files(tmp_path / "b") == files(tmp_path / "a")


def test_options_win_over_the_source(tmp_path, out):
    source = zm.write_image(
        noise((2, 4, 4)), tmp_path / "a", axes="cyx", scale=2, units="um", channels=["a", "b"]
    )
    image = zm.write_image(
        source, out, scale={"x": 3}, channels=[zm.Channel(None, "red"), "new"], name="other"
    )
    assert (image.scale, image.units[2], image.name) == ((1, 2, 3), "micrometer", "other")
    assert [(channel.name, channel.color) for channel in image.channels] == [
        ("a", "FF0000"),
        ("new", "FF00FF"),
    ]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_group_as_destination_sees_the_new_attributes(zarr_format, tmp_path):
    group = zarr.open_group(tmp_path / "root", mode="w", zarr_format=zarr_format).create_group("inner")
    group.attrs["before"] = 1
    zm.write_image(noise((4, 4)), group)
    group.attrs["after"] = 2
    image = zm.open_image(tmp_path / "root/inner")
    assert (image.attrs, image.version) == ({"before": 1, "after": 2}, {2: "0.4", 3: "0.5"}[zarr_format])


def test_an_empty_group_of_the_other_format_keeps_only_its_attributes(out):
    zarr.open_group(out, mode="w", zarr_format=2, attributes={"mine": True})
    assert zm.write_image(noise((4, 4)), out).attrs == {"mine": True}
    assert sorted(path.name for path in out.iterdir()) == ["0", "zarr.json"]


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_consolidated_metadata_is_refreshed(zarr_format, tmp_path):
    group = zarr.open_group(tmp_path, mode="w", zarr_format=zarr_format).create_group("image")
    image = zm.write_image(noise((8, 8)), group)
    zarr.consolidate_metadata(tmp_path)
    zm.write_labels(noise((8, 8)), image, "ids")
    zm.build_pyramid(image, levels=2)
    assert zarr.open_consolidated(tmp_path)["image/labels/ids/1"].shape == (4, 4)
