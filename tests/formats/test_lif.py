"""Leica LIF, compared with liffile."""

import liffile
import numpy as np
import pytest

import zarramid as zm
from helpers import assert_same_bits, coordinates, looks, message_of, noise
from microscopes import lif_image, lif_tiles, write_lif


@pytest.fixture
def path(tmp_path):
    return tmp_path / "project.lif"


@pytest.mark.parametrize("axes", ["tzcyx", "tczyx", "zycx", "czx", "tzcx", "ctx"])
def test_any_order_of_dimensions_is_read(axes, path, out):
    pixels = noise([{"t": 4, "c": 2, "z": 3, "y": 5, "x": 7}[axis] for axis in axes])
    write_lif(path, scan=lif_image(pixels, axes))
    assert_same_bits(liffile.imread(path), pixels)
    image = zm.write_image(path, out)
    assert image.axes == "".join(axis for axis in "tczyx" if axis in axes + "y")
    assert_same_bits(
        image[...].squeeze(), pixels.transpose([axes.index(axis) for axis in image.axes if axis in axes])
    )
    steps = {"t": (1.5, 0, "second"), "z": (2, 0, "micrometer")} | dict.fromkeys("yx", (0.5, 0, "micrometer"))
    assert coordinates(image) == {axis: steps[axis] for axis in axes if axis != "c"}


def test_a_wavelength_sweep_makes_channels_and_a_rotation_makes_series(path, out):
    pixels = noise((2, 3, 5, 7), "float32")
    images = zm.convert(
        write_lif(path, sweep=lif_image(pixels, "rwyx"), plain=lif_image(pixels[0, 0], "yx")), out
    )
    assert [image.name for image in images] == ["sweep, rotation 0", "sweep, rotation 1", "plain"]
    assert_same_bits(images[1][...], pixels[1])
    assert (images[1].axes, [channel.name for channel in images[1].channels]) == (
        "cyx",
        ["500 nm", "510 nm", "520 nm"],
    )


def test_a_colour_camera_has_red_first(path):
    pixels = noise((5, 7, 3), "uint8")
    image = zm.open_image(write_lif(path, photo=lif_image(pixels, "yxc", tags=[3, 2, 1])))
    assert_same_bits(image[...], pixels.transpose(2, 0, 1)[::-1])
    assert looks(image)[0] == ("red", "FF0000", (0, 255))


def test_the_viewers_settings_are_kept(path):
    limits = (
        '<ChannelScalingInfo BlackValue="0.2" WhiteValue="0.4"/>'
        '<ChannelScalingInfo BlackValue="0" WhiteValue="1"/>'
    )
    write_lif(
        path,
        a=lif_image(
            noise((2, 5, 7), "uint8"),
            "cyx",
            attachments=f'<Attachment Name="ViewerScaling">{limits}</Attachment>',
        ),
    )
    assert [look[1:] for look in looks(zm.open_image(path))] == [("00FFFF", (51, 102)), ("FFFFFF", (0, 255))]


@pytest.mark.parametrize(
    ("flags", "corners"),
    [
        ({}, [(0, 0), (2, 6)]),
        ({"FlipX": 1}, [(0, 6), (2, 0)]),
        ({"FlipX": 1, "FlipY": 1, "SwapXY": 1}, [(6, 2), (0, 0)]),
    ],
)
def test_tiles_are_placed_by_the_stage_and_its_directions(flags, corners, path, out):
    tiles = noise((2, 2, 8, 8))
    write_lif(path, scan=lif_image(tiles, "mcyx", attachments=lif_tiles([(100, 200), (102, 206)], **flags)))
    expected = np.zeros((2, *np.max(corners, axis=0) + 8), "uint16")
    for tile, (y, x) in zip(tiles, corners, strict=True):
        expected[:, y : y + 8, x : x + 8] = tile
    assert_same_bits(zm.write_image(path, out)[...], expected)


@pytest.mark.parametrize("positions", [[], [(0, 0), (0, 0)], [(0, 0), (9000, 9000)]])
def test_tiles_that_make_no_mosaic_are_series(positions, path, out):
    tiles = noise((2, 8, 8))
    images = zm.convert(write_lif(path, scan=lif_image(tiles, "myx", attachments=lif_tiles(positions))), out)
    assert_same_bits(np.stack([image[...] for image in images]), tiles)
    assert images[1].translation == pytest.approx(np.divide(positions[1], 2) if positions else (0, 0))


def test_a_block_that_is_too_small_for_its_image_is_refused(path):
    xml, data = lif_image(noise((5, 7)), "yx")
    write_lif(path, small=(xml, data[:-2]), other=(xml, data))
    assert '"small" lacks some of its pixels' in message_of(zm.FormatError, zm.open_image, path, series=0)


def test_padding_is_no_damage_and_an_incomplete_image_can_be_left_out(tmp_path):
    xml, data = lif_image(pixels := noise((5, 8, 8)), "tyx")
    path = write_lif(tmp_path / "a.lif", good=(xml, data))
    path.write_bytes(path.read_bytes() + bytes(4096))
    assert_same_bits(zm.open_image(path)[...], pixels)
    write_lif(path, stopped=(xml, data[:-100]), good=(xml, data))
    with pytest.raises(zm.FormatError, match=r'"stopped" lacks some of its pixels.*lenient'):
        zm.open_image(path)
    with pytest.warns(UserWarning, match="only the other images"):
        assert_same_bits(zm.open_image(path, lenient=True)[...], pixels)
