"""Arrays in pieces: blocks for other processes, numpy's functions on them, dask and xarray."""

import multiprocessing
import pickle
import subprocess
import sys

import dask
import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import ROOT, noise

PIXELS = noise((7, 20, 30))


@pytest.fixture
def array(out):
    return zm.write_array(PIXELS, out, chunks=(2, 8, 16))


@pytest.mark.parametrize(
    ("cut", "count"),
    [
        ({"count": 1}, 1),
        ({"count": 3}, 3),
        ({"count": 17}, 17),
        ({"count": 10**30}, 24),
        ({}, 24),
        ({"shape": (3, 9, 99)}, 4),
    ],
)
def test_blocks_cover_the_array_once_and_their_stats_merge(array, cut, count):
    blocks, covered = array.blocks(**cut), np.zeros(PIXELS.shape, int)
    assert len(blocks) == count
    for block in blocks:
        covered[block.slices] += 1
        assert all(part.start % chunk == 0 for part, chunk in zip(block.slices, array.chunks, strict=True))
        np.testing.assert_array_equal(np.asarray(block), PIXELS[block.slices], strict=True)
    assert (covered == 1).all()
    for per, others in [(0, (1, 2)), (2, (0, 1))]:
        whole = zm.Stats.merge(pickle.loads(pickle.dumps(block.stats(per))) for block in blocks[::-1])
        assert whole.sum.tolist() == PIXELS.sum(others).tolist()
        np.testing.assert_allclose(whole.var, PIXELS.var(others), 1e-12)


@pytest.mark.parametrize(
    "cut", [{"count": 0}, {"shape": (1, 1)}, {"shape": (1, 1, -1)}, {"count": 2, "shape": (1, 1, 1)}]
)
def test_invalid_block_counts_and_shapes_are_refused(array, cut):
    with pytest.raises(ValueError, match="Give"):
        array.blocks(**cut)


def test_blocks_are_lazy_and_pickle_as_a_location(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zarr.create_array("big", shape=(10**12, 100, 4), chunks=(1, 100, 4), dtype="float32", zarr_format=2)
    blocks = zm.open_array("big/").blocks()
    packed = pickle.dumps([blocks, blocks[-1], blocks[-1].stats()])
    monkeypatch.chdir("/")
    blocks, last, _ = pickle.loads(packed)
    assert (len(blocks), last.slices[0].stop, np.var(last)) == (10**12, 10**12, 0) and len(packed) < 1000


@pytest.mark.parametrize(
    "name", ["sum", "mean", "var", "std", "min", "max", "amax", "nanmin", "nansum", "nanvar"]
)
def test_numpy_streams_reductions(array, name, monkeypatch):
    monkeypatch.delattr(zm.Block, "read")
    monkeypatch.setattr(zm.Array, "__getitem__", None)
    block, function = array.blocks(2)[1], getattr(np, name)
    variants = [{}, {"axis": (0, -1)}, {"axis": (1, 2), "keepdims": True}]
    for options in variants + [{"ddof": 1, "dtype": float}] * (name in ("var", "std", "nanvar")):
        for lazy, pixels in [(block, PIXELS[block.slices]), (array, PIXELS)]:
            np.testing.assert_allclose(
                function(lazy, **options), function(pixels, **options), 1e-12, strict=True
            )


def test_other_uses_of_numpy_load(array):
    block = array.blocks(1)[0]
    assert (np.median(block), np.shape(array)) == (np.median(PIXELS), PIXELS.shape)
    np.testing.assert_array_equal(np.concatenate([block, array]), np.concatenate([PIXELS, PIXELS]))
    assert dask.is_dask_collection(np.concatenate([array, array.to_dask()]))
    for options in [{"axis": 0}, {"dtype": "uint8"}, {"where": PIXELS > 50}]:
        np.testing.assert_array_equal(np.sum(block, **options), np.sum(PIXELS, **options))
    with pytest.raises(IndexError):
        np.sum(block, axis=3)


def copy_and_measure(block, path):
    return zm.write_array(block.read(), path).stats().sum


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_processes_read_and_write_after_the_parent_did(array, tmp_path, method):
    total = array.stats().sum
    jobs = [(block, tmp_path / str(number)) for number, block in enumerate(array.blocks(3))]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert sum(pool.starmap_async(copy_and_measure, jobs).get(60)) == total


@pytest.mark.slow
def test_the_joblib_example(array, out):
    script = ROOT / "examples" / "variance_with_joblib.py"
    lines = subprocess.check_output([sys.executable, script, out, "2"], text=True, timeout=120).splitlines()
    printed = [float(number) for line in lines for number in line.partition(":")[2].split()]
    assert printed == pytest.approx([PIXELS[:4].var(), PIXELS[4:].var(), PIXELS.var(), PIXELS.var()])


def test_to_dask_has_tasks_of_whole_chunks(array, scheduler):
    assert array.to_dask().npartitions == 1
    with dask.config.set({"array.chunk-size": "5kB"}):
        lazy = array.to_dask()
    assert lazy.chunks == ((4, 3), (20,), (30,))
    np.testing.assert_array_equal(lazy[::-2, 3].compute(scheduler=scheduler), PIXELS[::-2, 3], strict=True)


def test_to_dask_reads_nothing_and_is_named_after_what_is_stored(array, out):
    for chunk in (out / "c").rglob("*/*/*"):
        chunk.write_bytes(b"damaged")
    name = array.to_dask().name
    assert zm.open_array(out).to_dask().name == name
    zm.write_array(PIXELS + 1, out, chunks=array.chunks, overwrite=True)
    assert array.to_dask().name != name


def test_to_xarray_keeps_coordinates_and_channels(tmp_path):
    options = {"scale": (1, 0.325, 0.5), "translation": (0, -7, 1000.1), "units": "um", "levels": 2}
    image = zm.write_image(
        PIXELS[:2], tmp_path / "a", axes="cyx", channels=["DAPI", "GFP"], name="cells", **options
    )
    for number, level in enumerate(image.levels):
        labelled = image.to_xarray(number)
        assert labelled.chunks and labelled.x.units == "micrometer"
        copy = zm.write_image(labelled, tmp_path / str(number))
        assert (copy.name, copy.units, [one.name for one in copy.channels]) == (
            "cells",
            image.units,
            ["DAPI", "GFP"],
        )
        assert (*copy.scale, *copy.translation) == pytest.approx((*level.scale, *level.translation))
        np.testing.assert_array_equal(copy[...], level[...])
    with pytest.raises(IndexError, match="no level 2"):
        image.to_dask(2)


@pytest.mark.parametrize("library", ["dask", "xarray"])
def test_a_missing_library_is_named_with_its_extra(out, monkeypatch, library):
    image = zm.write_image(PIXELS[0], out)
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, "zarramid._zarr.dask_arrays", raising=False)
    with pytest.raises(ImportError, match=rf"zarramid\[{library}\]"):
        getattr(image, f"to_{library}")()
