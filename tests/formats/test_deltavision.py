"""DeltaVision files, compared with the mrc package."""

import mrc
import pytest

import zarramid as zm
from helpers import assert_same_bits, coordinates, looks, message_of, noise
from microscopes import write_deltavision

PIXELS = noise((3, 2, 4, 6, 8))


@pytest.mark.parametrize(("sequence", "order"), [(0, "<"), (1, "<"), (2, "<"), (1, ">")])
def test_each_order_of_planes_is_read_with_its_coordinates(sequence, order, tmp_path, out):
    path = write_deltavision(tmp_path / "cell.dv", PIXELS, sequence, order)
    if order == "<":
        with mrc.DVFile(path) as file:
            assert_same_bits(file.asarray().transpose([file.axes.index(axis) for axis in "TCZYX"]), PIXELS)
    image = zm.write_image(path, out)
    assert_same_bits(image[...], PIXELS)
    assert coordinates(image) == {
        "t": (2.5, 0, "second"),
        "z": (0.5, 7, "micrometer"),
        "y": (0.1, 200, "micrometer"),
        "x": (0.1, 100, "micrometer"),
    }
    assert looks(image)[0] == ("435", "0000FF", (5, 900)) and looks(image)[1][:2] == ("528", "00FF00")


def test_planes_that_do_not_fill_the_time_points_are_refused(tmp_path):
    data = bytearray(write_deltavision(tmp_path / "cell.dv", PIXELS).read_bytes())
    data[180] = 5
    (tmp_path / "cell.dv").write_bytes(data)
    assert "don't make 5 time points" in message_of(zm.FormatError, zm.open_image, tmp_path / "cell.dv")
