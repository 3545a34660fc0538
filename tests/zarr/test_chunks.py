"""Chunks, shards, codecs and fill values."""

import numcodecs
import numpy as np
import pytest
import zarr

import model
import zarramid as zm
from helpers import DTYPES, assert_levels, assert_same_bits, files, noise, stored_levels


def test_small_levels_clamp_chunks_and_shards_and_so_do_labels(out):
    pixels, ids = noise((37, 35)), noise((37, 35), "uint32", seed=1) % 4
    image = zm.write_image(pixels, out, chunks=16, shards=32, levels=4)
    zm.write_labels(ids, image, "ids")
    assert_levels(out, model.pyramid(pixels, (2, 2), 4))
    assert_levels(out / "labels/ids", model.pyramid(ids, (2, 2), 4, "mode_nonzero"))
    expected = [((16, 16), (32, 32)), ((16, 16), (32, 32)), ((10, 9), (10, 9)), ((5, 5), (5, 5))]
    for path in (out, out / "labels/ids"):
        assert [(level.chunks, level.shards) for level in stored_levels(path)] == expected


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "chunks", "shards"),
    [
        ((2, 2048, 2048), "uint16", {"axes": "zyx"}, (1, 1024, 1024), None),
        ((32, 512, 512), "uint16", {"axes": "zyx", "units": "um"}, (16, 256, 256), None),
        ((3, 20, 64, 64), "uint8", {"axes": "czyx"}, (1, 20, 64, 64), None),
        ((2048, 2048), "float32", {"factors": 3}, (510, 1023), None),
        ((40, 2048, 2048), "uint16", {"axes": "zyx", "shards": "auto"}, (1, 1024, 1024), (32, 2048, 2048)),
        ((3000, 3000), "uint16", {"shards": 1500}, (750, 750), (1500, 1500)),
        (
            (4, 50, 60),
            "uint8",
            {"axes": "zyx", "chunks": (2, -1, -1), "shards": {"z": -1}},
            (2, 50, 60),
            (4, 50, 60),
        ),
    ],
)
def test_default_chunks_and_shards(shape, dtype, options, chunks, shards, out):
    first = zm.write_image(np.broadcast_to(np.zeros((), dtype), shape), out, levels=1, **options).levels[0]
    assert (first.chunks, first.shards) == (chunks, shards)


@pytest.mark.parametrize("shards", [None, 8])
def test_chunks_of_nothing_but_fill_are_left_out(shards, out):
    pixels = np.full((16, 16), 7, "uint8")
    pixels[15, 0] = 0
    zm.write_image(pixels, out, chunks=4, shards=shards, fill_value=7, levels=1)
    assert {name for name in files(out) if "/c/" in name} == {"0/c/1/0" if shards else "0/c/3/0"}
    assert_levels(out, [pixels])


def test_fill_is_compared_bit_for_bit(out):
    pixels = np.array([[0.0, -0.0]], "float32")
    zm.write_image(pixels, out, chunks=1, levels=1)
    assert {name for name in files(out) if "/c/" in name} == {"0/c/0/1"}


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("float32", np.nan), ("float16", -np.inf), ("float64", 0.1), ("uint64", 2**64 - 1), ("bool", True)],
)
def test_fill_values_are_stated_exactly(dtype, fill, version, out):
    pixels = np.full((4, 4), fill, dtype)
    image = zm.write_image(pixels, out, fill_value=fill, version=version, levels=1)
    assert not [name for name in files(out) if name[-1].isdigit()]
    assert_levels(out, [pixels])
    assert_same_bits(image[...], pixels)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_sources_fill_value_is_kept(zarr_format, tmp_path, out):
    source = zarr.create_array(
        tmp_path / "in", shape=(8, 8), chunks=(4, 4), dtype="uint8", fill_value=7, zarr_format=zarr_format
    )
    source[:4, :4] = 1
    zm.write_image(tmp_path / "in", out, chunks=4, levels=2)
    assert [level.fill_value for level in stored_levels(out)] == [7, 7]
    assert_levels(out, model.pyramid(source[...], (2, 2), 2))


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("shape", [(), (5,), (3, 1, 2, 4, 2, 3)])
def test_plain_arrays_of_any_rank(shape, zarr_format, out):
    pixels = noise(shape, "int32")
    array = zm.write_array(pixels, out, zarr_format=zarr_format, chunks=2, attrs={"kind": "test"})
    stored = zarr.open_array(out, mode="r")
    assert (stored.metadata.zarr_format, stored.attrs["kind"], array.attrs) == (
        zarr_format,
        "test",
        {"kind": "test"},
    )
    assert_same_bits(np.asarray(stored[...]), pixels)
    assert_same_bits(array[...], pixels)


@pytest.mark.parametrize("dtype", DTYPES)
def test_plain_arrays_of_every_type(dtype, out):
    pixels = noise((9, 40), dtype)
    zm.write_array(pixels, out, chunks=(4, 32), shards=(8, 32), axes="tx")
    assert zarr.open_array(out).metadata.dimension_names == ("t", "x")
    assert_same_bits(zarr.open_array(out)[...], pixels)


def test_a_tight_budget_spills_and_changes_no_byte(tmp_path):
    pixels = noise((32, 200, 200))
    zarr.create_array(tmp_path / "planes", data=pixels, chunks=(1, 200, 200))
    (tmp_path / "spill").mkdir()
    options = dict(axes="zyx", chunks=16, shards=(32, 64, 64), factors=(2, 2, 2), levels=3)
    zm.write_image(pixels, tmp_path / "roomy", **options)
    zm.write_image(
        tmp_path / "planes", tmp_path / "tight", memory="1MiB", temp_dir=tmp_path / "spill", **options
    )
    assert files(tmp_path / "tight") == files(tmp_path / "roomy")
    assert files(tmp_path / "spill") == {}


def test_default_chunks_stay_large_in_an_odd_shard(out):
    image = zm.write_image(np.zeros((3000, 3000), "uint16"), out, shards=(1031, 1500))
    assert image.levels[0].chunks == (1031, 750)


def test_a_copied_array_keeps_its_names_and_attributes(tmp_path, out):
    zarr.create_array(
        tmp_path / "in", data=noise((4, 4)), dimension_names=["lat", "lon"], attributes={"a": 1}
    )
    zm.write_array(tmp_path / "in", zarr.open_group(out, mode="w"))
    copy = zarr.open_array(out)
    assert (copy.metadata.dimension_names, dict(copy.attrs)) == (("lat", "lon"), {"a": 1})


@pytest.mark.parametrize(("name", "level"), [("zstd", 1), ("lz4", 5)])
@pytest.mark.parametrize("picture", ["slope", "shot noise"])
def test_chunks_are_about_as_small_as_those_of_stock_blosc(picture, name, level, out):
    y, x = np.mgrid[:512, :1024]
    slope = 20000 + 9.3 * x + 4.1 * y + x * y / 4000
    pixels = (slope if picture == "slope" else np.random.default_rng(0).poisson(slope / 100)).astype("uint16")
    zm.write_array(pixels, out, chunks=-1, codec=f"blosc-{name}:{level}")
    assert (out / "c/0/0").stat().st_size < 1.1 * len(numcodecs.Blosc(name, level).encode(pixels))
