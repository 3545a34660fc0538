"""`stats`, `histogram`, `percentile` and the `stats` command, against numpy."""

import json
import pickle
import statistics

import dask
import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import DTYPES, cli

FIGURES = ("min", "max", "sum", "mean", "var", "std")


def stored(path, pixels, chunks, **options):
    zm.write_array(pixels, path, chunks=chunks, **options)
    return zm.open_array(path)


def spread(shape, dtype):
    """Pixels over the whole range of an integer type, or over many magnitudes of a float type."""
    rng = np.random.default_rng(0)
    if dtype == "bool":
        return rng.random(shape) < 0.3
    if dtype.startswith("float"):
        return (rng.normal(0.5, 1, shape) * 10 ** rng.uniform(-3, 3, shape)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_matches(stats, pixels, per=None, prefix=""):
    axes = tuple(axis for axis in range(pixels.ndim) if axis != per)
    for name in FIGURES:
        with np.errstate(all="ignore"):
            expected = getattr(np, prefix + name)(pixels.astype(float), axes)
        np.testing.assert_allclose(np.asarray(getattr(stats, name), float), expected, 1e-9, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_matches_numpy(out, dtype):
    pixels = spread((5, 90, 101), dtype)
    pixels[:2, :80] = 1
    array = stored(out, pixels, (2, 80, 64), fill_value=1)
    for per in (None, 0, 1, 2):
        assert_matches(array.stats(per), pixels, per)
    stats = array.stats()
    assert (stats.count, stats.min, stats.max.dtype) == (pixels.size, pixels.min(), pixels.dtype)
    if pixels.dtype.kind != "f":
        assert stats.sum == sum(pixels.ravel().tolist()) and type(stats.sum) is int
        assert array.stats(-1).sum.tolist() == pixels.astype(object).sum((0, 1)).tolist()

    for q in (50, [0, 0.1, 33.3, 99.9, 100], np.linspace(0, 100, 301)):
        expected = np.percentile(pixels.astype(float), q)
        np.testing.assert_allclose(
            array.percentile(q), expected, 1e-15 * dtype.endswith("int64"), strict=True
        )

    numbers = pixels.view("uint8") if dtype == "bool" else pixels
    for arguments in [(), (7, (0, 100)), (30, (-0.3, 2.7)), ([-5, 0, 1, 1, 90.5],)]:
        for actual, expected in zip(
            array.histogram(*arguments), np.histogram(numbers, *arguments), strict=True
        ):
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "mean"), [("float64", 1e9), ("int32", 10**9), ("int64", -(2**62)), ("uint64", 2**63)]
)
@pytest.mark.parametrize("chunk", [7, 5000])
def test_variance_is_accurate_when_the_mean_is_large(out, dtype, mean, chunk):
    pixels = np.random.default_rng(1).normal(5, 1, 6000).astype(dtype) + np.array(mean, dtype)
    array = stored(out, pixels, (chunk,), shards=(7000 if chunk == 7 else 5000,))
    exact = statistics.pvariance(pixels.tolist())
    assert array.stats().var == pytest.approx(exact, rel=1e-12)
    assert zm.Stats.merge(block.stats() for block in array.blocks()).var == pytest.approx(exact, rel=1e-12)


@pytest.mark.slow
def test_threads_and_vectors_change_no_bit(out, monkeypatch):
    pixels = np.random.default_rng(2).normal(size=(40, 300, 300))
    stored(out, pixels, (3, 128, 300), codec="none")
    results = set()
    for threads, vectors in [(1, "portable"), (2, ""), (7, "")]:
        monkeypatch.setenv("ZARRAMID_SIMD", vectors)
        array = zm.open_array(out, threads=threads)
        results.add(pickle.dumps([array.stats(), array.stats(1), array.percentile(30)]))
    assert len(results) == 1
    assert_matches(array.stats(0), pixels, 0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("odd", [[np.nan], [np.inf], [-np.inf, np.inf], [np.inf, -np.nan], [1e300, -1e299]])
def test_nan_and_infinities_behave_as_in_numpy(out, odd):
    pixels = spread((4, 300), "float64")
    pixels[1, 100 : 100 + len(odd)], pixels[2] = odd, odd[0]
    array = stored(out, pixels, (1, 100), fill_value=odd[0])
    for per in (None, 1):
        assert_matches(array.stats(per), pixels, per)
        assert_matches(array.stats(per, skip_nan=True), pixels, per, "nan")
    assert array.stats(0, skip_nan=True).count.tolist() == (~np.isnan(pixels)).sum(1).tolist()
    q = [0, 40, 100]
    np.testing.assert_array_equal(array.percentile(q), np.percentile(pixels, q))
    np.testing.assert_array_equal(array.percentile(q, skip_nan=True), np.nanpercentile(pixels, q))
    np.testing.assert_array_equal(array.histogram(5, (0, 1))[0], np.histogram(pixels, 5, (0, 1))[0])


def test_other_byte_and_memory_orders(out):
    pixels = spread((20, 30), "int32").astype(">i4")
    zarr.create_array(out, data=pixels, chunks=(8, 16), zarr_format=2, order="F")
    assert_matches(zm.open_array(out).stats(1), pixels, 1)


def test_chunks_that_are_not_stored_cost_nothing_per_pixel(out):
    zarr.create_array(out, shape=(10**6, 10**6), chunks=(12_500, 12_500), dtype="uint64", fill_value=2**63)
    array = zm.open_array(out)
    assert (array.stats().sum, array.stats().var, array.percentile(1)) == (2**63 * 10**12, 0, 2**63)


def test_arrays_without_pixels_or_axes(tmp_path):
    zarr.create_array(tmp_path / "empty", shape=(0, 3), chunks=(1, 3), dtype="uint8")
    empty = zm.open_array(tmp_path / "empty")
    assert (empty.stats().count, empty.stats(1).sum.tolist(), len(empty.blocks(4))) == (0, [0, 0, 0], 0)
    assert np.isnan([empty.stats().min, empty.stats().var, empty.percentile(5)]).all()
    assert (empty.histogram(2)[0].tolist(), empty.to_dask().compute().shape) == ([0, 0], (0, 3))
    zarr.create_array(tmp_path / "one", data=np.array(7.0))
    one = zm.open_array(tmp_path / "one")
    assert (one.stats().mean, one.percentile(5), np.max(one.blocks()[0]), one.to_dask().compute()) == (7,) * 4


def test_on_dask(out, scheduler):
    pixels = spread((20, 50), "float32")
    array = stored(out, pixels, (2, 25))
    with dask.config.set({"array.chunk-size": "400B"}):
        assert_matches(array.stats(0, scheduler=scheduler), pixels, 0)
        assert array.percentile(37, scheduler=scheduler) == array.percentile(37)
        assert array.histogram(scheduler=scheduler)[0].tolist() == array.histogram()[0].tolist()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.stats(2), ValueError, "no axis 2"),
        (lambda a: a.stats("c"), ValueError, "no axis c"),
        (lambda a: a.stats((0, 1)), TypeError, "one axis"),
        (lambda a: a.stats(scheduler="nowhere"), ValueError, "threads"),
        (lambda a: a.percentile(np.nan), ValueError, "0 to 100"),
        (lambda a: a.histogram(), ValueError, "skip_nan"),
        (lambda a: a.histogram("auto"), ValueError, "number of bins"),
        (lambda a: a.histogram([0, 1], (0, 1)), ValueError, "Leave it out"),
        (lambda a: a.histogram([0, np.nan]), ValueError, "ascending"),
        (lambda a: zm.Stats.merge([]), ValueError, "no parts"),
        (lambda a: zm.Stats.merge([a.stats(), a.stats(0)]), ValueError, "per axis 0"),
    ],
)
def test_refusals(out, call, error, message):
    with pytest.raises(error, match=message):
        call(stored(out, np.array([[1, np.nan]]), (1, 1)))


def test_the_command_prints_each_channel(out):
    pixels = spread((2, 30, 40), "float32")
    pixels[1, 0, 0] = np.nan
    image = zm.write_image(pixels, out, axes="cyx", channels=["DAPI", "GFP"])
    header, dapi, gfp = (line.split() for line in cli("stats", out).stdout.splitlines())
    assert (header[:3], dapi[:3], gfp[-1]) == (["channel", "name", "count"], ["0", "DAPI", "1200"], "NaN")
    rows = json.loads(cli("stats", out, "--json", "--skip-nan").stdout)["stats"]
    assert [row["var"] for row in rows] == image.levels[0].stats("c", skip_nan=True).var.tolist()
    assert len(cli("stats", out / "0", "--per", "-1").stdout.splitlines()) == 1 + 40
    assert "no axis z" in cli("stats", out, "--per", "z", code=2).stderr
