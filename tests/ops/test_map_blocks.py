"""A function of a source, block by block."""

import pickle
import threading
import time

import dask.array as da
import h5py
import numpy as np
import pytest
from scipy import ndimage

import zarramid as zm
from helpers import assert_levels, files, noise, write_table
from model import pyramid

PIXELS = noise((9, 50, 61), "float32")


def blur(block):
    return ndimage.gaussian_filter(block, 1)


@pytest.mark.slow
@pytest.mark.parametrize("blocks", [None, 16, (4, 13, 50), (20, 30), {"z": -1, "y": 7, "x": 64}])
def test_a_filter_with_a_halo_equals_that_of_the_whole_also_in_place(blocks, out):
    image = zm.write_image(PIXELS, out, axes="zyx", scale=(2, 1, 1), levels=2, chunks=(2, 16, 16))
    zm.write_image(zm.map_blocks(blur, image, blocks=blocks, halo=4), out, levels=2, overwrite=True)
    assert_levels(out, pyramid(blur(PIXELS), (1, 2, 2), 2))
    assert (image.axes, image.scale) == ("zyx", (2, 1, 1))
    assert image.channels[0].window[0] > 10


def test_any_scheduler_calls_the_function_once_for_each_block(scheduler, tmp_path, out):
    def counted(pixels, block):
        with open(tmp_path / "calls", "a") as file:
            file.write(f"{block.number}\n")
        return ndimage.gaussian_filter(pixels, 1)

    source = zm.map_blocks(counted, PIXELS, blocks=(5, 20, 31), halo=4)
    zm.write_image(source, out, axes="yxc", chunks=8, levels=3, scheduler=scheduler)
    zm.write_image(source, tmp_path / "here", axes="yxc", chunks=8, levels=3)
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == sorted([*range(12)] * 2)
    zm.write_image(blur(PIXELS), tmp_path / "whole", axes="yxc", chunks=8, levels=3)
    assert files(out) == files(tmp_path / "here") == files(tmp_path / "whole")


def test_a_block_knows_where_it_is_and_halos_stop_at_the_edge(out):
    def check(pixels, block):
        np.testing.assert_array_equal(pixels, PIXELS[block.outer])
        np.testing.assert_array_equal(pixels[block.inner], PIXELS[block.slices])
        shapes.append(pixels.shape)
        return pixels > 50

    shapes = []
    source = zm.map_blocks(check, da.from_array(PIXELS, (9, 20, 61)), halo=(0, 3, 0), dtype=bool)
    np.testing.assert_array_equal(zm.write_array(source, out)[...], PIXELS > 50)
    assert sorted(shapes) == [(9, 13, 61), (9, 23, 61), (9, 26, 61)]


def test_it_can_be_sliced_and_mapped_again():
    doubled = zm.map_blocks(lambda block: block * 2, zm.map_blocks(np.negative, PIXELS, blocks=7), blocks=20)
    np.testing.assert_array_equal(doubled[2, 5:40:3], PIXELS[2, 5:40:3] * -2)


def test_calls_run_in_parallel(out):
    both = threading.Barrier(2, timeout=30)
    source = zm.map_blocks(lambda block: (both.wait(), block)[1], PIXELS[0], blocks=(25, 31))
    np.testing.assert_array_equal(zm.write_image(source, out, threads=2)[...], PIXELS[0])


def test_concurrency_is_limited_and_a_failure_stops_further_calls(out):
    def alone(block):
        assert gpu.acquire(blocking=False)
        time.sleep(0.01)
        calls.append(block)
        gpu.release()
        if len(calls) == 12:
            raise LookupError
        return block

    gpu, calls = threading.Lock(), []
    source = zm.map_blocks(alone, PIXELS[0, :, :60], blocks=10, concurrency=1)
    with pytest.raises(LookupError):
        zm.write_image(source, out, chunks=10, threads=4)
    assert len(calls) == 12
    np.testing.assert_array_equal(zm.write_image(source, out, chunks=10, resume=True)[...], PIXELS[0, :, :60])
    assert 30 - 11 <= len(calls) - 12 <= 30 - 11 + 3


def test_a_table_gives_the_blocks_and_the_rest_is_kept(tmp_path, out):
    image = zm.write_image(PIXELS[:2], out, axes="cyx", scale=500, units="nm")
    write_table(out, "fields", {"a": (0, 0, 10, 15), "b": (5, 10, 10, 99)})
    seen = []
    source = zm.map_blocks(
        lambda pixels, block: seen.append(block.name) or pixels + 1 + block.number, image, blocks="fields"
    )
    expected = PIXELS[:2].copy()
    expected[:, :20, :30] += 1
    expected[:, 10:30, 20:] = PIXELS[:2, 10:30, 20:] + 2
    np.testing.assert_array_equal(zm.write_image(source, tmp_path / "mapped", chunks=8)[...], expected)
    assert sorted(seen) == ["a", "b"]
    with pytest.raises(ValueError, match=r'no table "other", only \["fields"\]'):
        zm.map_blocks(abs, image, blocks="other")


def test_ngios_table_is_read(data):
    image, shapes = zm.open_image(data / "ngio/v05/images/test_image_tczyx.zarr"), []
    zm.map_blocks(lambda block: shapes.append(block.shape) or block, image, blocks="well_ROI_table")[...]
    assert shapes == [(1, *image.shape[1:])] * image.shape[0]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda block: block[1:], ValueError, r"block at \[0:50, 0:61\].*shape \[49, 61\]"),
        (lambda block: block > 0, TypeError, r"block at \[0:50, 0:61\].*bool, not float32"),
        (lambda block: (block, 1), TypeError, r"block at \[0:50, 0:61\] is a tuple"),
    ],
)
def test_a_wrong_result_names_its_block(function, error, message, out):
    with pytest.raises(error, match=message):
        zm.write_image(zm.map_blocks(function, PIXELS[0]), out)
    assert not out.exists()


@pytest.mark.parametrize(
    "options",
    [
        {"blocks": 0},
        {"halo": -2},
        {"blocks": (1,) * 4},
        {"blocks": {"z": 1}},
        {"blocks": "table"},
        {"concurrency": 0},
    ],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        zm.map_blocks(abs, PIXELS, **options)


def test_a_resume_is_refused_if_the_mapped_files_have_changed(tmp_path, out):
    def failing(pixels, block):
        return pixels if block.number < 3 else 1 / 0

    image = zm.write_image(PIXELS[0], tmp_path / "source")
    with pytest.raises(ZeroDivisionError):
        zm.write_image(zm.map_blocks(failing, image, blocks=16), out, chunks=16, threads=1)
    zm.write_image(PIXELS[1], image, overwrite=True)
    with pytest.raises(ValueError, match="size or time has changed"):
        zm.write_image(zm.map_blocks(abs, image, blocks=16), out, chunks=16, resume=True)


def test_a_second_map_takes_the_blocks_of_the_first(out):
    shapes, first = [], pickle.loads(pickle.dumps(zm.map_blocks(np.negative, PIXELS[0], blocks=(25, 61))))
    zm.write_image(zm.map_blocks(lambda block: shapes.append(block.shape) or block, first), out)
    assert shapes == [(25, 61)] * 2


def test_a_mapped_hdf5_dataset_pickles(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        mapped = zm.map_blocks(np.negative, file.create_dataset("pixels", data=PIXELS))
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(mapped))[...], -PIXELS)
