"""Label images."""

import shutil

import dask.array as da
import numpy as np
import pytest
import zarr

import model
import zarramid as zm
from helpers import assert_levels, files, noise, ome, stored_levels
from zarramid import compat

IDS = noise((4, 20, 24), "uint32") % 5


@pytest.fixture
def image(out):
    factors = [{"y": 2, "x": 2}, {"z": 2, "y": 3, "x": 3}]
    return zm.write_image(
        noise((2, 4, 20, 24)),
        out,
        axes="czyx",
        scale=(1, 2, 0.5, 0.5),
        units="um",
        factors=factors,
        chunks=(1, 2, 8, 8),
    )


def test_labels_follow_their_image(image, out):
    labels = zm.write_labels(IDS, image, "nuclei")
    first = model.reduce(IDS, (1, 2, 2), "mode_nonzero")
    assert_levels(labels.path, [IDS, first, model.reduce(first, (2, 3, 3), "mode_nonzero")])
    assert (labels.axes, labels.units, labels.levels[0].chunks) == ("zyx", image.units[1:], (2, 8, 8))
    for own, level in zip(labels.levels, image.levels, strict=True):
        assert (own.scale, own.translation) == (level.scale[1:], level.translation[1:])
    assert ome(labels.path)["image-label"] == {"source": {"image": "../../"}}
    assert "omero" not in ome(labels.path)
    assert list(image.labels) == ome(out / "labels")["labels"] == ["nuclei"]


def test_labels_made_at_a_lower_level_repeat_the_last_factor(image):
    labels = zm.write_labels(IDS[:, :10, :12], image, "coarse")
    assert [level.shape for level in labels.levels] == [(4, 10, 12), (2, 4, 4), (1, 2, 2)]
    assert (labels.scale, labels.translation) == (image.levels[1].scale[1:], image.levels[1].translation[1:])


def test_a_channel_axis_of_length_one_stays_and_bool_becomes_uint8(image):
    labels = zm.write_labels(IDS[None] > 2, image, "mask")
    assert (labels.axes, labels.dtype) == ("czyx", np.uint8)
    np.testing.assert_array_equal(labels[0], IDS > 2)


def test_axes_are_reordered_and_those_of_length_one_may_be_missing(out):
    image = zm.write_image(noise((1, 2, 4, 20, 24)), out)
    labels = zm.write_labels(IDS.T, image, "turned", axes="xyz")
    assert labels.axes == "tzyx"
    np.testing.assert_array_equal(labels[0], IDS)


def test_colors_and_properties(image):
    labels = zm.write_labels(
        IDS, image, "ids", colors={2: "#00ff00", np.uint8(1): (1, 2, 3, 4)}, properties={1: {"area": 9}}
    )
    entry = ome(labels.path)["image-label"]
    assert entry["colors"] == [
        {"label-value": 1, "rgba": [1, 2, 3, 4]},
        {"label-value": 2, "rgba": [0, 255, 0, 255]},
    ]
    assert entry["properties"] == [{"label-value": 1, "area": 9}]
    again = zm.write_labels(IDS, image, "again", colors=entry["colors"], properties=entry["properties"])
    assert ome(again.path)["image-label"] == entry


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_labels_written_with_the_image_equal_those_added_later(version, tmp_path):
    pixels, options = noise((4, 20, 24, 3)), dict(axes="zyxc", levels=3, chunks=8, version=version)
    zm.write_image(pixels, tmp_path / "a", labels={"one": IDS, "two": IDS > 1}, **options)
    image = zm.write_image(pixels, tmp_path / "b", **options)
    zm.write_labels(IDS, image, "one")
    zm.write_labels(IDS > 1, tmp_path / "b", "two")
    assert files(tmp_path / "a") == files(tmp_path / "b")


def test_converting_a_label_image_never_averages_its_ids(image, tmp_path):
    zm.write_image(zm.write_labels(IDS * 10, image, "ids"), tmp_path / "alone", levels=2)
    assert set(np.unique(stored_levels(tmp_path / "alone")[1])) <= {0, 10, 20, 30, 40}


def test_labels_are_replaced_only_on_request(image, out):
    zm.write_labels(IDS, image, "ids")
    with pytest.raises(FileExistsError, match="overwrite"):
        zm.write_labels(IDS + 1, image, "ids")
    zm.write_labels(IDS + 1, image, "ids", overwrite=True)
    assert list(image.labels) == ["ids"]
    np.testing.assert_array_equal(image.labels["ids"], IDS + 1)


@pytest.mark.parametrize(
    ("ids", "name", "options", "error", "words"),
    [
        (IDS + 0.5, "a", {}, TypeError, r"\.5"),
        (IDS, "a", {"method": "mean"}, ValueError, "mean of label ids"),
        (IDS[:, :19], "a", {}, ValueError, "but the image's levels have"),
        (np.stack([IDS, IDS]), "a", {}, ValueError, "c absent or of length 1"),
        (IDS, "../a", {}, ValueError, "plain folder name"),
        (IDS, "", {}, ValueError, "plain folder name"),
        (IDS, "a", {"levels": 2}, ValueError, "as many levels"),
        (IDS, "a", {"factors": 2}, ValueError, "factors of their image"),
        (IDS, "a", {"version": "0.4"}, ValueError, "version of their image"),
        (IDS, "a", {"colors": {1: (300, 0, 0)}}, ValueError, "0 to 255"),
    ],
)
def test_labels_that_do_not_fit_change_nothing(ids, name, options, error, words, image, out):
    before = files(out)
    with pytest.raises(error, match=words):
        zm.write_labels(ids, image, name, **options)
    assert files(out) == before


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_whole_floats_become_integers(dtype, image):
    for name, source in [("numpy", IDS.astype(dtype)), ("dask", da.from_array(IDS.astype(dtype), 7))]:
        labels = zm.write_labels(source, image, name)
        assert labels.dtype == "uint32" and (labels[...] == IDS).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 2.0**32])
def test_a_float_that_is_not_a_valid_id_is_refused(value, image):
    with pytest.raises((TypeError, ValueError), match="integers from 0"):
        zm.write_labels(np.full(IDS.shape, value, "float64"), image, "ids")


def test_labels_that_were_removed_by_hand_do_not_block_an_overwrite(out):
    zm.write_image(noise((8, 8)), out, labels={"gone": noise((8, 8))})
    shutil.rmtree(out / "labels/gone")
    assert zm.write_image(noise((9, 9)), out, overwrite=True).shape == (9, 9)


def test_an_image_never_replaces_labels(out):
    zm.write_image(noise((8, 8)), out, labels={"ids": noise((8, 8))})
    with pytest.raises(FileExistsError, match="a label image is already there"):
        zm.write_image(noise((3, 3)), out / "labels/ids", overwrite=True)


def test_labels_may_come_before_their_image(out):
    group = zarr.open_group(out, mode="w")
    compat.write_labels(IDS, group, "ids", axes="zyx")
    compat.write_image(noise(IDS.shape), group, axes="zyx")
    group.attrs["omero"] = {"channels": [{"label": "DAPI"}]}
    image = zm.open_image(out)
    assert (list(image.labels), image.channels[0].name) == (["ids"], "DAPI")
