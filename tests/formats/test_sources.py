"""Numpy arrays, .npy files, Zarr arrays and TIFFs all give the same bytes."""

import os
import shutil
import tracemalloc

import imagecodecs
import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec

import zarramid as zm
from helpers import assert_same_bits, cli, edit_json, files, noise, running

PIXELS = noise((5, 45, 70))
OPTIONS = dict(axes="zyx", chunks=(2, 16, 32), levels=3, factors=(2, 2, 2))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return files(zm.write_image(PIXELS, tmp_path_factory.mktemp("expected"), **OPTIONS).path)


def unaligned(pixels):
    return np.frombuffer(b"\0" + pixels.tobytes(), pixels.dtype, offset=1).reshape(pixels.shape)


LAYOUTS = {
    "big-endian": lambda a: a.astype(">u2"),
    "fortran": np.asfortranarray,
    "strided": lambda a: a.repeat(3, 2).repeat(2, 0)[::2, :, ::3],
    "reversed": lambda a: a[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "upside down": lambda a: a[:, ::-1].copy()[:, ::-1],
    "interleaved": lambda a: a.transpose(1, 2, 0).copy().transpose(2, 0, 1),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_numpy_in_any_layout(layout, expected, out):
    zm.write_image(LAYOUTS[layout](PIXELS), out, **OPTIONS)
    assert files(out) == expected


@pytest.mark.parametrize("layout", ["big-endian", "fortran", "strided"])
@pytest.mark.parametrize("mapped", [False, True])
def test_npy_files(layout, mapped, expected, tmp_path, out):
    path = tmp_path / "in.npy"
    np.save(path, LAYOUTS[layout](PIXELS))
    zm.write_image(np.load(path, mmap_mode="r") if mapped else path, out, **OPTIONS)
    assert files(out) == expected


def test_numpy_is_not_copied(out):
    pixels = np.asfortranarray(noise((2000, 2000), ">u2"))
    tracemalloc.start()
    zm.write_image(pixels, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes / 20


def test_any_non_zero_byte_is_true(out):
    image = zm.write_image(np.array([[255, 2], [0, 0]], "uint8").view(bool), out, levels=2, method="max")
    assert [level[...].view("uint8").tolist() for level in image.levels] == [[[1, 1], [0, 0]], [[1]]]


V2 = dict(zarr_format=2, chunks=(2, 20, 30))
ZARRS = {
    "v2 blosclz, F order": dict(V2, order="F", compressors=numcodecs.Blosc("blosclz", shuffle=2)),
    "v2 zlib, shuffled": dict(V2, compressors=numcodecs.Zlib(), filters=[numcodecs.Shuffle(2)]),
    "v2 delta": dict(V2, filters=[numcodecs.Delta("<u2")]),
    "v2 bz2, nested": dict(
        V2, compressors=numcodecs.BZ2(), chunk_key_encoding={"name": "v2", "separator": "/"}
    ),
    "v2 lz4, checksums": dict(
        V2, compressors=numcodecs.LZ4(), filters=[numcodecs.CRC32(), numcodecs.Fletcher32()]
    ),
    "v3 planes": dict(chunks=(1, 45, 70), compressors=BloscCodec(cname="lz4hc")),
    "v3 one chunk": dict(chunks=(9, 99, 99), chunk_key_encoding={"name": "default", "separator": "."}),
    "v3 transposed, big-endian": dict(
        chunks=(3, 7, 11),
        filters=[TransposeCodec(order=(2, 0, 1))],
        serializer=BytesCodec(endian="big"),
        compressors=[GzipCodec(), Crc32cCodec()],
    ),
    "v3 shards": dict(chunks=(1, 10, 10), shards=(2, 30, 20)),
    "v3 shards, index first": dict(
        chunks=(2, 30, 20),
        serializer=ShardingCodec(chunk_shape=(1, 10, 10), index_location="start"),
        compressors=None,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ZARRS)
def test_zarr_arrays_of_zarr_python(kind, expected, tmp_path, out):
    zarr.create_array(tmp_path / "in", data=PIXELS, **ZARRS[kind])
    zm.write_image(tmp_path / "in", out, **OPTIONS)
    assert files(out) == expected


def test_nested_keys_that_the_metadata_does_not_announce(tmp_path):
    zarr.create_array(tmp_path, data=PIXELS, **ZARRS["v2 bz2, nested"])
    edit_json(tmp_path / ".zarray", lambda document: document.pop("dimension_separator"))
    with running("serve", tmp_path) as url:
        for path in (tmp_path, url):
            assert_same_bits(zm.open_array(path)[...], PIXELS)
    shutil.rmtree(tmp_path / "0")
    assert_same_bits(zm.open_array(tmp_path)[-1], PIXELS[-1])


def test_an_extension_is_ignored_only_if_it_may_be(tmp_path):
    zarr.create_array(tmp_path, data=PIXELS)
    edit_json(tmp_path / "zarr.json", lambda document: document.update(offset={"must_understand": False}))
    assert_same_bits(zm.open_array(tmp_path)[...], PIXELS)
    edit_json(tmp_path / "zarr.json", lambda document: document.update(offset={"by": 1}))
    with pytest.raises(zm.FormatError, match='extension "offset"'):
        zm.open_array(tmp_path)


def test_a_pipe_in_place_of_a_chunk_is_refused_at_once(out):
    zm.write_image(PIXELS[0], out)
    (out / "0/c/0/0").unlink()
    os.mkfifo(out / "0/c/0/0")
    assert "pipe" in cli("verify", out, code=1).stdout
    assert "pipe" in cli("stats", out, code=1).stderr


def test_an_animated_png_is_refused(tmp_path, out):
    (tmp_path / "in.png").write_bytes(imagecodecs.apng_encode(PIXELS, photometric="minisblack"))
    with pytest.raises(zm.FormatError, match="animation of 5 frames"):
        zm.write_image(tmp_path / "in.png", out)


def test_an_arrays_dimension_names_are_its_axes(tmp_path, out):
    zarr.create_array(tmp_path / "in", data=PIXELS, dimension_names=["y", "x", "c"])
    assert zm.write_image(zm.open_array(tmp_path / "in"), out).shape == (70, 5, 45)


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
@pytest.mark.parametrize(
    "layout",
    [{"rowsperstrip": 7}, {"rowsperstrip": 45, "byteorder": ">"}, {"tile": (32, 16), "bigtiff": True}],
)
def test_tiffs(compression, layout, expected, tmp_path, out):
    predictor = compression in ("lzw", "zlib")
    tifffile.imwrite(tmp_path / "in.tif", PIXELS, compression=compression, predictor=predictor, **layout)
    zm.write_image(tmp_path / "in.tif", out, **OPTIONS)
    assert files(out) == expected


def test_an_ome_tiffs_metadata(tmp_path, out):
    pixels = noise((3, 4, 2, 8, 9))
    metadata = {
        "axes": "TZCYX",
        "Name": "embryo",
        "PhysicalSizeX": 0.25,
        "PhysicalSizeY": 0.5,
        "PhysicalSizeZ": 300,
        "PhysicalSizeZUnit": "nm",
        "TimeIncrement": 2.5,
        "Channel": {"Name": ["DAPI", "GFP"]},
    }
    tifffile.imwrite(tmp_path / "in.ome.tif", pixels, metadata=metadata)
    for image in (zm.open_image(tmp_path / "in.ome.tif"), zm.write_image(tmp_path / "in.ome.tif", out)):
        assert (image.name, image.axes, image.scale) == ("embryo", "tczyx", (2.5, 1, 300, 0.5, 0.25))
        assert image.units == ("second", None, "nanometer", "micrometer", "micrometer")
        assert [channel.name for channel in image.channels] == ["DAPI", "GFP"]
        assert_same_bits(image[...], pixels.swapaxes(1, 2))


def test_an_imagej_hyperstacks_metadata(tmp_path, out):
    pixels = noise((4, 2, 8, 9), "float32")
    metadata = {"axes": "ZCYX", "spacing": 3.5, "unit": "um", "Labels": ["red", "far red"] * 4}
    tifffile.imwrite(tmp_path / "in.tif", pixels, imagej=True, resolution=(4, 2), metadata=metadata)
    image = zm.write_image(tmp_path / "in.tif", out)
    assert (image.axes, image.scale, image.units[1]) == ("czyx", (1, 3.5, 0.5, 0.25), "micrometer")
    assert [channel.name for channel in image.channels] == ["red", "far red"]
    assert_same_bits(image[...], pixels.swapaxes(0, 1))


def test_pages_without_metadata_are_z_with_a_notice(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", PIXELS, metadata=None)
    with pytest.warns(UserWarning, match="taken as zyx"):
        assert zm.write_image(tmp_path / "in.tif", tmp_path / "a").axes == "zyx"
    assert zm.write_image(tmp_path / "in.tif", tmp_path / "b", axes="tyx").axes == "tyx"


def test_a_file_of_several_series_needs_a_choice(tmp_path, out):
    with tifffile.TiffWriter(tmp_path / "in.ome.tif") as tiff:
        tiff.write(PIXELS[0])
        tiff.write(PIXELS[1, :9])
    with pytest.raises(ValueError, match="series"):
        zm.write_image(tmp_path / "in.ome.tif", out)
    assert_same_bits(zm.write_image(tmp_path / "in.ome.tif", out, series=1)[...], PIXELS[1, :9])


def test_a_tilde_expands_to_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert zm.write_image(noise((4, 4)), "~/image", memory=1e9).path == str(tmp_path / "image")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_a_sparse_array_gives_the_bytes_of_its_pixels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape, fill = (2, *rng.integers(60, 140, 2).tolist()), [0, 0, 3, 0.1][seed % 4]
    dtype, chunks = "float64" if seed % 4 == 3 else "uint8", (1, *rng.choice([2, 4, 4, 5, 8], 2).tolist())
    stored = zarr.create_array(tmp_path / "in", shape=shape, dtype=dtype, chunks=chunks, fill_value=fill)
    for _ in range(seed % 5):
        stored[tuple(rng.integers(shape).tolist())] = 200
    chunk, axes = int(rng.choice([4, 4, 6, 7])), ["zyx", "cyx", "ycx"][seed % 3]
    options = {"axes": axes, "levels": 5, "fill_value": fill if seed % 7 else 1, "chunks": chunk}
    options |= {"factors": dict.fromkeys(set(axes) - {"c"}, int(rng.choice([2, 2, 3])))}
    options |= {"shards": int(rng.choice([2, 3])) * chunk if rng.random() < 0.5 else None}
    sparse = zm.write_image(tmp_path / "in", tmp_path / "sparse", **options)
    assert files(sparse.path) == files(zm.write_image(stored[...], tmp_path / "dense", **options).path)
