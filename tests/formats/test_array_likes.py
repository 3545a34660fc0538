"""Objects that are read by slicing: h5py, zarr-python, tensorstore, xarray and anything else."""

import threading
import time

import dask.array as da
import h5py
import numpy as np
import pytest
import tensorstore as ts
import xarray as xr
import zarr

import zarramid as zm
from helpers import assert_levels, noise
from lazy import Counted
from model import pyramid


class Watched:
    """Counts how often each pixel is read, and by how many threads at once."""

    def __init__(self, pixels, chunks=None):
        self.pixels, self.shape, self.dtype, self.chunks = pixels, pixels.shape, pixels.dtype, chunks
        self.reads, self.keys, self.busy = np.zeros(pixels.shape, int), [], threading.Lock()

    def __getitem__(self, key):
        assert self.busy.acquire(blocking=False), "two threads read at once"
        time.sleep(0.001)
        self.reads[key] += 1
        self.keys.append(key)
        self.busy.release()
        return self.pixels[key]


@pytest.mark.parametrize("scheduler", [None, "threads"])
@pytest.mark.parametrize(
    ("shape", "chunks"), [((6, 50, 70), (2, 20, 30)), ((6, 50, 70), None), ((1, 50, 70), None)]
)
def test_an_object_is_read_once_in_pieces_by_one_thread(shape, chunks, scheduler, out):
    source = Watched(noise(shape), chunks)
    zm.write_image(source, out, axes="zyx", levels=3, chunks=16, threads=4, scheduler=scheduler)
    assert_levels(out, pyramid(source.pixels, (1, 2, 2), 3))
    assert (source.reads == 1).all() and len(source.keys) > 3
    assert all(
        part.start % length == 0
        for key in source.keys
        for part, length in zip(key, chunks or (), strict=False)
    )


def test_an_object_whose_slices_contradict_its_shape_or_dtype_is_refused(out):
    source = Watched(noise((8, 8)))
    source.dtype = np.dtype("uint8")
    with pytest.raises(ValueError, match=r"the Watched is uint8 of shape \[8, 8\], but it gave uint16"):
        zm.write_image(source, out)
    assert not out.exists()


def test_an_objects_own_exception_arrives_unchanged(out):
    source = Watched(noise((8, 8)))
    source.busy.acquire()
    with pytest.raises(AssertionError, match="two threads"):
        zm.write_image(source, out)


def test_h5py_keeps_its_fill_value_and_may_be_big_endian(tmp_path, out):
    pixels = noise((40, 40), ">i2")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        image = zm.write_image(
            file.create_dataset("a", data=pixels, chunks=(7, 9), fillvalue=7), out, levels=2
        )
    assert_levels(out, pyramid(pixels, (2, 2), 2))
    assert image.levels[0].fill_value == 7


@pytest.mark.parametrize("library", ["zarr", "tensorstore"])
def test_stored_arrays_keep_their_axes_and_fill_value(library, scheduler, tmp_path, out):
    pixels, path = noise((3, 40, 40)), tmp_path / "in.zarr"
    source = zarr.create_array(path, data=pixels, chunks=(1, 9, 9), fill_value=7, dimension_names=list("cyx"))
    if library == "tensorstore":
        source, pixels = (
            ts.open({"driver": "zarr3", "kvstore": f"file://{path}"}).result()[:, 5:],
            pixels[:, 5:],
        )
    image = zm.write_image(source, out, levels=2, scheduler=scheduler)
    assert_levels(out, pyramid(pixels, (1, 2, 2), 2))
    assert (image.axes, image.levels[0].fill_value) == ("cyx", 7)


def microscopy(pixels):
    coords = {
        "y": ("y", 10 + 0.325 * np.arange(30), {"units": "um"}),
        "x": ("x", (0.1 * np.arange(40) - 2).astype("float32"), {"units": "um"}),
        "channel": ["DAPI", "GFP"],
        "time": np.array([0, 1500, 3000], "timedelta64[ms]"),
    }
    return xr.DataArray(pixels, coords, ("time", "y", "x", "channel"), "embryo")


@pytest.mark.parametrize("backing", ["numpy", "dask", "file"])
def test_xarray_gives_axes_coordinates_and_channels(backing, tmp_path, out):
    pixels = noise((3, 30, 40, 2))
    source = microscopy(da.from_array(pixels, 16) if backing == "dask" else pixels)
    if backing == "file":
        source.to_zarr(tmp_path / "in.zarr", zarr_format=2, consolidated=False)
        source = xr.open_dataset(
            tmp_path / "in.zarr", engine="zarr", consolidated=False, decode_timedelta=True
        ).embryo
    image = zm.write_image(source, out)
    assert (image.name, image.axes, [channel.name for channel in image.channels]) == (
        "embryo",
        "tcyx",
        ["DAPI", "GFP"],
    )
    assert (image.scale, image.translation) == ((1.5, 1, 0.325, 0.1), (0, 0, 10, -2))
    assert image.units == ("second", None, "micrometer", "micrometer")
    np.testing.assert_array_equal(image[...], pixels.transpose(0, 3, 1, 2))
    assert source.variable._in_memory == (backing == "numpy")


def test_xarray_with_other_dimensions_takes_the_given_axes(out):
    source = xr.DataArray(noise((2, 4, 4)), {"depth": [3.0, 5.0]}, ("depth", "row", "column"))
    with pytest.raises(ValueError, match="can't be guessed"):
        zm.write_image(source, out)
    image = zm.write_image(source, out, axes="zyx", scale={"x": 4})
    assert (image.scale, image.translation) == ((2, 1, 4), (3, 0, 0))


def test_uneven_coordinates_and_odd_units_get_a_notice(out):
    source = xr.DataArray(
        noise((3, 2)), {"y": [0, 1, 5], "x": ("x", [0, 2], {"units": "degrees"})}, ("y", "x")
    )
    with pytest.warns(UserWarning) as notices:
        image = zm.write_image(source, out)
    assert "not evenly spaced" in str(notices[0].message) and "degrees" in str(notices[1].message)
    assert (image.scale, image.units) == ((1, 2), (None, None))


@pytest.mark.parametrize("library", ["zarr", "tensorstore"])
def test_a_relative_path_means_the_same_on_a_cluster(library, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = zarr.create_array("in.zarr", data=noise((20, 20)), chunks=(8, 8))
    if library == "tensorstore":
        source = ts.open({"driver": "zarr3", "kvstore": {"driver": "file", "path": "in.zarr"}}).result()
    np.testing.assert_array_equal(zm.write_image(source, "out", scheduler=client)[...], noise((20, 20)))


def test_an_object_that_is_used_twice_is_still_read_by_one_thread(out):
    source = Watched(noise((64, 64)))
    zm.write_image(source, out, labels={"same": source}, chunks=8, scheduler="threads", threads=4)
    assert (source.reads == 2).all()


def test_an_xarray_variable_is_computed_once_and_keeps_its_dimensions(tmp_path, out):
    source = Counted(noise((64, 64)), 64, tmp_path)
    zm.write_array(xr.Variable(("lat", "lon"), source.array), out, chunks=16)
    source.assert_once()
    assert zarr.open_array(out).metadata.dimension_names == ("lat", "lon")


def test_an_axis_of_length_one_keeps_its_scale_through_xarray(tmp_path, out):
    image = zm.write_image(noise((1, 8, 8)), tmp_path / "in", axes="zyx", scale=(3, 0.5, 0.5))
    assert zm.write_image(image.to_xarray(), out).scale == (3, 0.5, 0.5)
