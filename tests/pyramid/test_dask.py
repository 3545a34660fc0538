"""Dask arrays: each block once, and the same bytes, under every scheduler."""

import gc
import os
import subprocess
import sys
import threading
import time
import weakref

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from dask.callbacks import Callback
from dask.delayed import Delayed

import zarramid as zm
from helpers import assert_levels, files, noise, ome
from lazy import Counted
from model import pyramid

CASES = {
    "smallest": ((32, 64), (32, 32), {"levels": 2}),
    **{f"{n} levels": ((70, 90), (32, 32), {"levels": n, "chunks": 16}) for n in range(1, 7)},
    "unaligned": ((70, 90), (27, 41), {"levels": 4, "chunks": 16}),
    "irregular": ((7, 6), ((1, 4, 2), (3, 3)), {"levels": 3, "chunks": 2}),
    "large shards": ((70, 90), (16, 24), {"levels": 3, "chunks": 8, "shards": 64}),
    "z reduced": (
        (9, 20, 20),
        (1, 20, 10),
        {"axes": "zyx", "levels": 4, "factors": (2, 2, 2), "chunks": (1, 8, 8)},
    ),
    "channels last": ((30, 40, 3), (16, 16, 2), {"axes": "yxc", "levels": 3, "chunks": 8}),
}


@pytest.mark.parametrize(("shape", "blocks", "options"), CASES.values(), ids=CASES)
def test_each_block_is_computed_once(shape, blocks, options, scheduler, tmp_path, out):
    pixels = noise(shape)
    source = Counted(pixels, blocks, tmp_path)
    zm.write_image(source.array, out, scheduler=scheduler, **options)
    source.assert_once()
    zm.write_image(pixels, tmp_path / "numpy", **options)
    assert files(out) == files(tmp_path / "numpy")


def test_an_image_and_its_labels_share_one_graph(scheduler, tmp_path, out):
    pixels = noise((2, 50, 60))
    source, options = Counted(pixels, (1, 20, 25), tmp_path), {"axes": "cyx", "levels": 3, "chunks": 16}

    def labels(array):
        return {"ids": (array[0] // 10).astype("uint32"), "mask": array[1] > 50}

    zm.write_image(source.array, out, labels=labels(source.array), scheduler=scheduler, **options)
    source.assert_once()
    zm.write_image(pixels, tmp_path / "numpy", labels=labels(pixels), **options)
    assert files(out) == files(tmp_path / "numpy")


@pytest.mark.parametrize("by", ["path", "delayed"])
def test_deferred_jobs_share_their_work(by, scheduler, tmp_path, out):
    pixels = noise((50, 60))
    source = Counted(pixels, (20, 25), tmp_path)
    image = zm.write_image(
        source.array, out, labels={"a": source.array > 9}, levels=3, chunks=16, compute=False
    )
    labels = zm.write_labels(source.array // 10, out if by == "path" else image, "b", compute=False)
    array = zm.write_array(source.array + 1, tmp_path / "array", chunks=7, compute=False)
    assert type(image) is Delayed and list(tmp_path.iterdir()) == []

    image, labels, array = dask.compute(image, labels, array, scheduler=scheduler)
    source.assert_once()
    assert sorted(image.labels) == ["a", "b"]
    assert_levels(out, pyramid(pixels, (2, 2), 3))
    assert_levels(labels.path, pyramid(pixels // 10, (2, 2), 3, "mode_nonzero"))
    np.testing.assert_array_equal(array[...], pixels + 1)


def test_a_deferred_job_is_computed_together_with_other_collections(tmp_path, out):
    source = Counted(noise((50, 60)), 20, tmp_path)
    _, total = dask.compute(
        zm.write_image(source.array, out, compute=False), source.array.sum(), optimize_graph=False
    )
    source.assert_once()
    assert total == noise((50, 60)).sum()


def test_a_deferred_job_is_not_applied_twice(out):
    pixels = noise((20, 20))
    zm.write_image(pixels, out)
    job = zm.write_image(da.from_array(zm.open_image(out), 8) + 1, out, overwrite=True, compute=False)
    job.compute()
    with pytest.raises(FileExistsError, match="since this job was made"):
        job.compute()
    np.testing.assert_array_equal(zm.open_image(out)[...], pixels + 1)


def test_attributes_set_before_a_deferred_job_runs_are_kept(out):
    group = zarr.open_group(out, mode="w")
    job = zm.write_image(da.ones((8, 8)), group, compute=False)
    group.attrs["before"] = 1
    job.compute()
    group.attrs["after"] = 2
    assert sorted(zarr.open_group(out, mode="r").attrs) == ["after", "before", "ome"]


@pytest.mark.parametrize("axes", ["cyx", "zyx"])
def test_every_kind_of_source_gives_the_same_bytes(axes, scheduler, tmp_path):
    pixels = np.random.default_rng(1).normal(size=(3, 101, 77))
    options = {"axes": axes, "levels": 4, "chunks": (1, 16, 16)}
    first = zm.write_image(pixels, tmp_path / "first", **options)
    with h5py.File(tmp_path / "pixels.h5", "w") as file:
        sources = [
            pixels,
            *(da.from_array(pixels, blocks) for blocks in [(1, 16, 16), (2, 33, 50), (3, (1, 60, 40), 77)]),
            file.create_dataset("pixels", data=pixels, chunks=(1, 30, 30)),
            xr.DataArray(pixels, dims=list(axes)),
            xr.DataArray(da.from_array(pixels, 40), dims=list(axes)),
            first.levels[0],
            first,
            first.path,
        ]
        for number, source in enumerate(sources):
            zm.write_image(source, tmp_path / str(number), scheduler=scheduler, **options)
            assert files(tmp_path / str(number)) == files(first.path), type(source)


@pytest.mark.slow
def test_many_threads_never_tear_a_shard(tmp_path):
    pixels = noise((12, 12))
    for attempt in range(50):
        path = tmp_path / str(attempt)
        zm.write_image(da.from_array(pixels, (3, 5)), path, chunks=2, shards=8, levels=3, threads=8)
        assert_levels(path, pyramid(pixels, (2, 2), 3))


@pytest.mark.slow
def test_the_process_scheduler_starts_as_many_processes_as_threads(tmp_path, out):
    source = Counted(noise((40, 40)), 10, tmp_path)
    zm.write_image(source.array, out, scheduler="processes", threads=1)
    source.assert_once()
    assert len(source.processes) == 1


def test_empty_blocks_and_arrays_without_axes(tmp_path):
    pixels = noise((6, 5))
    array = zm.write_array(da.from_array(pixels, ((0, 4, 0, 2), (5, 0))), tmp_path / "a", chunks=3)
    np.testing.assert_array_equal(array[...], pixels)
    assert zm.write_array(da.from_array(pixels).max(), tmp_path / "b")[()] == pixels.max()


def test_an_overwrite_gives_kept_labels_its_levels(out):
    pixels = noise((40, 40))
    zm.write_image(pixels, out, labels={"ids": pixels // 20}, levels=2)
    zm.write_image(da.from_array(pixels + 1, 16), out, levels=3, overwrite=True, compute=False).compute()
    assert_levels(out / "labels/ids", pyramid(pixels // 20, (2, 2), 3, "mode_nonzero"))


def test_a_tiff_keeps_its_metadata_on_a_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metadata = {"axes": "ZCYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("in.tif", noise((5, 2, 64, 64)), imagej=True, resolution=(2, 2), metadata=metadata)
    zm.write_image("in.tif", "here", chunks=16)
    zm.write_image("in.tif", "there", chunks=16, scheduler=client)
    assert files(tmp_path / "there") == files(tmp_path / "here")


def test_progress_is_reported_on_the_calling_thread(scheduler, tmp_path, out):
    source, seen = Counted(noise((8, 64)), 8, tmp_path, lambda _: time.sleep(0.1)), []
    zm.write_image(
        source.array,
        out,
        scheduler=scheduler,
        threads=2,
        progress=lambda *now: seen.append((*now, threading.get_ident())),
    )
    done = [now[0] for now in seen]
    assert done == sorted(done) and len(set(done)) > 2
    assert seen[-1] == (1024, 1024, threading.get_ident())


@pytest.mark.parametrize("wrap", [lambda source: source, lambda source: da.from_array(source, 8, name=False)])
def test_no_reference_to_the_source_outlives_the_call(wrap, scheduler, tmp_path, out):
    source = zarr.create_array(tmp_path / "source", data=noise((20, 20)), chunks=(8, 8))
    alive = weakref.ref(source)
    image = zm.write_image(wrap(source), out, scheduler=scheduler)
    del source
    gc.collect()
    assert alive() is None and image.shape == (20, 20)


@pytest.mark.parametrize("scheduler", [None, "threads"])
def test_a_numpy_source_is_freed_at_once(scheduler, out):
    source = noise((20, 20))
    alive = weakref.ref(source)
    zm.write_image(source, out, scheduler=scheduler)
    del source
    assert alive() is None


class OnGpu:
    """Imitates a CuPy array, which converts to numpy only through `get()`."""

    __cuda_array_interface__ = None

    def __init__(self, pixels):
        self.shape, self.get = pixels.shape, lambda: pixels

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion is not allowed")


class Tensor:
    def __init__(self, pixels):
        self.shape = pixels.shape
        self.numpy, self.detach, self.cpu = (lambda: pixels), (lambda: self), (lambda: self)


@pytest.mark.parametrize("kind", [OnGpu, Tensor])
def test_blocks_are_brought_to_the_host(kind, out):
    pixels = noise((20, 20))
    source = da.from_array(pixels, 8).map_blocks(kind, dtype=pixels.dtype, meta=pixels[:0, :0])
    np.testing.assert_array_equal(zm.write_image(source, out)[...], pixels)


class Broken(Exception):
    pass


def _raise(block):
    raise Broken("the model failed")


FAILURES = {
    "shape": (lambda block: block[1:], ValueError, r"block at \[.*has shape \[7, 8\], not \[8, 8\]"),
    "type": (lambda block: block / 2, TypeError, "is float64, not uint16"),
    "no array": (lambda block: None, TypeError, r"block at \[.*is a NoneType"),
    "exception": (_raise, Broken, "the model failed"),
}


@pytest.mark.parametrize(("function", "error", "message"), FAILURES.values(), ids=FAILURES)
def test_a_bad_block_is_named_and_leaves_nothing(function, error, message, scheduler, out):
    source = da.from_array(noise((16, 16)), 8).map_blocks(function, meta=noise((0, 0)))
    with pytest.raises(error, match=message):
        zm.write_image(source, out, scheduler=scheduler)
    assert not out.exists()


def test_unknown_chunk_sizes_are_refused(out):
    lazy = da.from_array(noise((16, 16)), 8)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        zm.write_image(lazy[lazy[:, 0] > 50], out)
    assert not out.exists()


@pytest.mark.parametrize("scheduler", ["processes", "distributed"], indirect=True)
def test_a_source_that_cannot_be_pickled_is_named(scheduler, out):
    lock = threading.Lock()
    source = da.ones((8, 8), chunks=4).map_blocks(lambda block: lock and block, name="locked", dtype=float)
    with pytest.raises(TypeError, match="can't be pickled for the workers"):
        zm.write_image(source, out, scheduler=scheduler)
    assert not out.exists()


def test_options_that_cannot_be_obeyed_are_refused(out):
    for options in [
        {"scheduler": "nope"},
        {"scheduler": "threads", "compute": False},
        {"progress": print, "compute": False},
    ]:
        with pytest.raises(ValueError, match=r"Expected one of|compute=False"):
            zm.write_image(da.ones((8, 8)), out, **options)
    assert not out.exists()


class Peak(Callback):
    """The peak size of dask's intermediate results. The source's blocks take no memory here."""

    most = 0

    def _posttask(self, key, result, graph, state, worker):
        held = [value for value in state["cache"].values() if type(value).__name__ == "Fragment"]
        self.most = max(self.most, sum(fragment.__sizeof__() for fragment in held))


@pytest.mark.slow
def test_unaligned_blocks_keep_few_fragments_in_memory(out):
    source = da.map_blocks(
        lambda: np.broadcast_to(np.uint16(0), (1, 2000, 2000)),
        chunks=((1,), (2000,) * 10, (2000,) * 10),
        meta=np.empty((0, 0, 0), "uint16"),
    )
    with Peak() as peak:
        zm.write_image(source, out, axes="zyx", levels=5, compute=False).compute(scheduler="synchronous")
    assert 8 << 20 < peak.most < 160 << 20
    assert len(ome(out)["multiscales"][0]["datasets"]) == 5


UNALIGNED = """
import resource, sys, dask.array as da, numpy as np, zarramid as zm
block, chunks = np.broadcast_to(np.uint16(0), (1, 2000, 2000)), ((1,), (2000,) * 10, (2000,) * 10)
source, write = da.map_blocks(lambda: block, chunks=chunks, meta=block[:0]), zm.write_image
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
write(source, sys.argv[1], axes="zyx", levels=5, scheduler="synchronous")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before >> 10)
"""


@pytest.mark.slow
def test_they_do_so_too_where_the_engine_holds_the_fragments(out):
    # A shell in between keeps this process's peak from being inherited.
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", UNALIGNED, out]
    assert 8 < int(subprocess.check_output(command)) < 200


def test_a_group_sees_what_a_deferred_job_wrote_elsewhere(client, out):
    group = zarr.open_group(out, mode="w")
    zm.write_image(da.ones((8, 8)), group, compute=False).compute(scheduler=client)
    group.attrs["after"] = 1
    assert zm.open_image(out).attrs == {"after": 1}


def test_labels_and_their_image_come_from_the_same_computation(out):
    lazy = da.from_array(noise((64, 64)), 32)
    zm.write_image(lazy, out, levels=2)
    late = zm.write_labels(lazy, out, "late", compute=False)
    zm.build_pyramid(out, levels=3)
    with pytest.raises(OSError, match="its levels changed"):
        late.compute()

    overwrite = zm.write_image(lazy, out, levels=4, overwrite=True, compute=False)
    assert len(zm.write_labels(lazy, out, "old", compute=False).compute().levels) == 3
    with pytest.raises(OSError, match="got new labels"):
        overwrite.compute()

    overwrite = zm.write_image(lazy, out, levels=4, overwrite=True, compute=False)
    zm.write_labels(lazy, overwrite, "new", compute=False).compute()
    image = zm.open_image(out)
    assert [len(each.levels) for each in (image, *image.labels.values())] == [4, 4, 4]


def test_a_source_that_is_replaced_before_a_deferred_job_ends_fails_it(tmp_path, out):
    source = zm.write_image(noise((16, 16)), tmp_path / "source")
    copy = zm.write_image(source.path, out, compute=False)
    zm.write_image(source[...] + 1, source.path, chunks=8, overwrite=True)
    with pytest.raises(OSError, match="replaced or removed"):
        copy.compute()


@pytest.mark.slow
def test_query_planning(tmp_path):
    script = """
import numpy as np, zarramid as zm
pixels = np.arange(1200, dtype="uint16").reshape(30, 40)
lazy = zm.write_image(pixels, "a", chunks=10).to_dask().rechunk(7).T
assert (zm.write_image(lazy, "b")[...] == pixels.T).all()
"""
    variables = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=variables, check=True)
