"""Nikon ND2, compared with the nd2 package."""

import json

import nd2
import numpy as np
import pytest

import zarramid as zm
from helpers import assert_same_bits, cli, coordinates, looks, message_of, noise
from microscopes import nd2_depths, nd2_positions, nd2_times, write_nd2

FRAMES = noise((12, 10, 15, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.nd2"


def other_reads(path):
    with nd2.ND2File(path) as file:
        return np.stack(
            [np.array(file.read_frame(number)) for number in range(file.attributes.sequenceCount)]
        )


@pytest.mark.parametrize(("compressed", "padding"), [(False, 0), (False, 4), (True, 0)])
def test_each_position_is_a_series_of_the_other_loops(compressed, padding, path, out):
    loops = [nd2_times(2), nd2_positions(left=(10.0, 20.0), right=(300.0, 20.0)), nd2_depths(3)]
    write_nd2(path, FRAMES, loops, {"DAPI": 1, "GFP": 1}, compressed, padding)
    expected = other_reads(path).reshape(2, 2, 3, 2, 10, 15)
    left, right = zm.convert(path, out)
    assert_same_bits(left[...], expected[:, 0].swapaxes(1, 2))
    assert_same_bits(right[...], expected[:, 1].swapaxes(1, 2))
    assert (right.name, [look[:2] for look in looks(right)]) == (
        "right",
        [("DAPI", "FF0000"), ("GFP", "00FF00")],
    )
    assert coordinates(right) == {
        "t": (0.1, 0, "second"),
        "z": (2, 0, "micrometer"),
        "y": (0.25, 20, "micrometer"),
        "x": (0.25, 300, "micrometer"),
    }
    own = json.loads((out / "OME/original/nd2.json").read_text())
    assert own["ImageAttributesLV!"]["SLxImageAttributes"]["uiWidth"] == 15 and not (out / "0/OME").exists()


def test_each_rgb_channel_has_red_first(path):
    frames = noise((1, 10, 15, 6), "uint8")
    image = zm.open_image(write_nd2(path, frames, channels={"bright": 3, "dark": 3}))
    assert_same_bits(image[...], frames[0].transpose(2, 0, 1)[[2, 1, 0, 5, 4, 3]])
    assert looks(image)[3] == ("dark red", "FF0000", (0, 255))


def test_the_time_step_is_the_measured_one_if_the_microscope_fell_behind(path):
    assert zm.open_image(write_nd2(path, FRAMES, [nd2_times(12)], times=np.arange(12) * 250)).scale[0] == 0.25
    assert (
        zm.open_image(write_nd2(path, FRAMES, [nd2_times(12)], times=np.arange(12) * 100.1)).scale[0] == 0.1
    )


def test_an_acquisition_that_was_stopped_has_the_frames_so_far(path, out):
    write_nd2(path, FRAMES[:7], [nd2_times(50), nd2_depths(3)])
    assert "2 of its 9 planes were never recorded" in cli("convert", path, out).stderr
    pixels = zm.open_image(out)[...].transpose(0, 2, 3, 4, 1).reshape(9, 10, 15, 2)
    assert np.array_equal(pixels[:7], FRAMES[:7]) and not pixels[7:].any()


def test_more_frames_than_the_loops_count_are_refused(path):
    write_nd2(path, FRAMES, [nd2_depths(5)])
    assert "count 5 frames, but it has 12" in message_of(zm.FormatError, zm.open_image, path)
    with pytest.warns(UserWarning, match="count 5 frames"):
        assert zm.open_image(path, lenient=True).shape == (2, 12, 10, 15)


def test_a_stack_within_a_phase_of_a_time_series_is_z(path):
    def first(item):
        return {"i0000000000": item}

    stack = {"SLxExperiment": {"eType": 4, "uLoopPars": nd2_depths(3)[1]}}
    phases = {
        "uiCount": 4,
        "uiPeriodCount": 1,
        "pPeriod": first(nd2_times(4)[1]),
        "pPeriodValid": first(True),
    }
    write_nd2(path, FRAMES, [(8, {**phases, "pSubLoops": first({"ppNextLevelEx": first(stack)})})])
    assert_same_bits(zm.open_image(path)[...], FRAMES.reshape(4, 3, 10, 15, 2).transpose(0, 4, 1, 2, 3))
