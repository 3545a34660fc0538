"""Pictures of images and plates, and PNG as a source."""

import shutil

import imagecodecs
import numpy as np
import pytest

import zarramid as zm
from helpers import assert_same_bits, cli, edit_json, noise

RED, GREEN = zm.Channel("a", "red", (0, 100)), zm.Channel("b", "00FF00", (0, 100))


def halves(width=400):
    """Full red on the left, and half green on the right."""
    pixels = np.zeros((2, width // 2, width), "uint16")
    pixels[0, :, : width // 2], pixels[1, :, width // 2 :] = 100, 50
    return pixels


def test_channels_labels_and_the_scale_bar(tmp_path, out):
    ids = np.zeros((200, 400), "uint8")
    ids[40:100, 40:100] = 1
    image = zm.write_image(halves(), out, axes="cyx", channels=[RED, GREEN], scale=0.5, units="um")
    zm.write_labels(ids, image, "box", colors={1: (0, 0, 255)})
    plain, outlined = image.thumbnail(200, labels=False), image.thumbnail(200)
    assert plain.shape == (100, 200, 3)
    assert (plain[35, 35].tolist(), plain[35, 150].tolist()) == ([255, 0, 0], [0, 128, 0])
    changed = (plain != outlined).any(-1)
    assert changed[20, 20:50].all() and not changed[22:48, 22:48].any() and not changed[51:].any()
    # A pixel is one micrometre now.
    assert (plain == 255).all(-1).sum(1)[-8:].max() == 20

    cli("thumbnail", out, tmp_path / "a.png", "--size", 200)
    assert_same_bits(imagecodecs.imread(tmp_path / "a.png"), outlined)
    assert "already there" in cli("thumbnail", out, tmp_path / "a.png", code=1).stderr
    cli("thumbnail", out, tmp_path / "a.png", "--size=200", "--no-labels", "--overwrite")
    assert_same_bits(imagecodecs.imread(tmp_path / "a.png"), plain)


def test_labels_are_outlined_where_they_lie(tmp_path, out):
    image = zm.write_image(halves(), out, axes="cyx", channels=[RED, GREEN])
    ids = np.zeros((200, 400), "uint8")
    ids[120:160, 220:300] = 1
    zm.write_labels(ids, image, "box")
    expected = image.thumbnail(200)
    zm.write_image(ids[100:, 200:], tmp_path / "part", translation=(100, 200), method="nearest")
    shutil.rmtree(out / "labels/box")
    with pytest.warns(UserWarning, match="box.*not shown"):
        assert_same_bits(image.thumbnail(200), image.thumbnail(200, labels=False))
    (tmp_path / "part").rename(out / "labels/box")
    assert_same_bits(zm.open_image(out).thumbnail(200), expected)


def test_scattered_nans_leave_no_holes(out):
    pixels = np.full((400, 400), 100, "float32")
    pixels[::3, ::3] = np.nan
    assert (zm.write_image(pixels, out, levels=1, channels=[RED]).thumbnail(100) == [255, 0, 0]).all()


def test_channels_of_the_same_name_keep_their_windows_and_a_damaged_well_is_named(out):
    channels = [zm.Channel("x", "red", (0, 100)), zm.Channel("x", "00FF00", (0, 10_000))]
    plate = zm.write_plate({"B/03": halves(), "B/04": halves()}, out, axes="cyx", channels=channels)
    (out / "B/04/zarr.json").write_text("{")
    with pytest.warns(UserWarning, match="B/04.*not shown"):
        assert (plate.thumbnail(200) == [255, 0, 0]).all(-1).sum() > 1000


def test_a_plate_is_a_grid_of_its_wells(tmp_path, out):
    red, green = (np.stack([np.full((50, 50), it, "uint8") for it in pair]) for pair in [(100, 0), (0, 100)])
    plate = zm.write_plate({"B/03": red, "C/05": green}, out, axes="cyx", channels=[RED, GREEN])
    cli("thumbnail", out, tmp_path / "a.png", "--size=200")
    picture = plate.thumbnail(200)
    assert_same_bits(imagecodecs.imread(tmp_path / "a.png"), picture)
    first, second = (np.argwhere((picture == color).all(-1)) for color in ([255, 0, 0], [0, 255, 0]))
    assert len(first) == len(second) > 2000 and (first.max(0) < second.min(0)).all()


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_png_is_a_source(shape, dtype, tmp_path, out):
    pixels = noise(shape, dtype) * (2 if dtype == "uint8" else 600)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    cli("convert", tmp_path / "a.png", out)
    assert_same_bits(zm.open_image(out)[...], np.moveaxis(pixels, 2, 0) if shape[2:] else pixels)


@pytest.mark.parametrize("channels", [0, 1])
def test_a_level_that_lacks_channels_is_not_used(channels, out):
    image = zm.write_image(halves(), out, axes="cyx", channels=[RED, GREEN], levels=2)
    expected = image.thumbnail(100)
    edit_json(out / "1/zarr.json", lambda array: array["shape"].__setitem__(0, channels))
    assert_same_bits(zm.open_image(out).thumbnail(100), expected)
