"""Region writes and batches."""

import io
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec

import model
import zarramid as zm
from helpers import assert_levels, chunk_files, files, noise, ome, stamps


def rewritten(path, before):
    after = stamps(path)
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def test_one_pixel_rewrites_one_file_a_level_and_fill_removes_a_chunk(out):
    pixels = noise((520, 520))
    zm.write_image(pixels, out, levels=5, chunks=64)
    image, before = zm.open_image(out, "r+"), stamps(out)
    image[519, 300] = pixels[519, 300] = 60_000
    assert rewritten(out, before) == ["0/c/8/4", "1/c/4/2", "2/c/2/1", "3/c/1/0", "4/c/0/0"]
    image[512:, :64] = pixels[512:, :64] = 0
    assert not (out / "0/c/8/0").exists()
    assert chunk_files(out) == chunk_files(
        zm.write_image(pixels, out.parent / "once", levels=5, chunks=64).path
    )
    image[...] = 0
    assert chunk_files(out) == {}


def test_a_stride_skips_the_chunks_between_its_pixels(out):
    image, before = zm.create_image(out, (40, 8), "uint8", levels=1, chunks=8), stamps(out)
    image[3::30] = 1
    assert rewritten(out, before) == ["0/c/0/0", "0/c/4/0", "zarr.json"]


def test_a_batch_leaves_the_lower_levels_until_its_end(out):
    pixels = noise((32, 32))
    zm.write_image(pixels * 0 + 1, out, levels=3, chunks=8)
    image, before = zm.open_image(out, "r+"), stamps(out)
    with pytest.raises(ZeroDivisionError), image.batch():
        for y in range(32):
            with image.batch():
                image[y] = pixels[y]
        np.testing.assert_array_equal(image[...], pixels)
        assert {name[0] for name in rewritten(out, before)} == {"0", "."}
        with pytest.raises(FileExistsError, match="another process"):
            zm.build_pyramid(out)
        1 / 0  # noqa: B018
    assert_levels(out, model.pyramid(pixels, (2, 2), 3))
    assert zm.verify(out).ok


@pytest.mark.parametrize(
    "key, data",
    [
        (np.s_[1], 5),
        (np.s_[..., -1], [1, 2, 3, 4, 5, 6]),
        (np.s_[None, 1, ::-2, 2:], noise((1, 3, 5))),
        (np.s_[:, None, 4:0:-1, 3], noise((1, 1, 1, 4), "int64")),
        (np.s_[0, 4:99, -99:2], noise((2, 2), ">u2")),
        (np.s_[:, 2:2], 7),
        (np.s_[1, 1, 1], 3.0),
        (np.s_[1], noise((7, 6)).T > 50),
        (np.s_[1, ::-1, 1::2], da.from_array(noise((6, 3), "uint8"), 2)),
    ],
)
def test_assignment_behaves_like_numpy(out, key, data):
    pixels = noise((2, 6, 7), seed=1)
    zm.write_image(pixels, out, axes="cyx", levels=2, chunks=4)
    zm.open_image(out, "r+")[key] = pixels[key] = data
    assert_levels(out, model.pyramid(pixels, (1, 2, 2), 2))


@pytest.mark.parametrize(
    "key, data, error, words",
    [
        (np.s_[8], 1, IndexError, "out of bounds"),
        (np.s_[6:10], 1, IndexError, "reaches beyond axis 0"),
        (np.s_[6:10], noise((4, 8)), IndexError, "reaches beyond"),
        (np.s_[:, 9:12], noise((8, 3)), IndexError, "reaches beyond axis 1"),
        (np.s_[-9:2], 1, IndexError, "reaches beyond"),
        (np.s_[[1, 2]], 1, IndexError, "not a supported index"),
        (np.s_[:2], noise((3, 8)), ValueError, r"\(3, 8\) can't fill a region of shape \(2, 8\)"),
        (np.s_[0], noise((2, 8)), ValueError, "can't fill"),
        (np.s_[0], noise(8, "float32"), TypeError, "holds uint16, but these pixels are float32"),
        (np.s_[0], -1, ValueError, "not all of these values fit"),
        (np.s_[0], 0.5, ValueError, "not all of these values fit"),
        (np.s_[0], np.full(8, 70_000), ValueError, "not all of these values fit"),
        (np.s_[0], "7", TypeError, "Convert"),
    ],
)
def test_a_refused_write_changes_nothing(out, key, data, error, words):
    zm.write_image(noise((8, 8)), out, levels=2)
    image, before = zm.open_image(out, "r+"), files(out)
    with pytest.raises(error, match=words):
        image[key] = data
    assert files(out) == before


def test_a_handle_that_is_read_only_or_closed_refuses(out):
    with zm.create_image(out, (0, 4, 4), "uint16", axes="tyx") as closed:
        closed.append(noise((4, 4)))
    before = files(out)
    for image in (closed, zm.open_image(out), pickle.loads(pickle.dumps(closed))):
        with pytest.raises(io.UnsupportedOperation, match=r"r\+"):
            image[0] = 1
        with pytest.raises(io.UnsupportedOperation):
            image.append(noise((4, 4)))
        with pytest.raises(io.UnsupportedOperation), image.batch():
            pass
        np.testing.assert_array_equal(image[0], noise((4, 4)))
    assert files(out) == before


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"shards": (8, 8)},
        {"zarr_format": 2, "dtype": ">u2", "order": "F"},
        {"filters": [TransposeCodec(order=(1, 0))], "serializer": BytesCodec(endian="big")},
        {"compressors": [GzipCodec(), Crc32cCodec()], "chunk_key_encoding": {"name": "v2"}},
    ],
    ids=str,
)
def test_another_tools_image_is_refused_until_it_has_our_levels(out, storage):
    pixels, storage = noise((10, 13)), {"dtype": "uint16", "zarr_format": 3, **storage}
    group = zarr.open_group(out, mode="w", zarr_format=storage.pop("zarr_format"))
    group.create_array("s0", shape=pixels.shape, chunks=(4, 4), **storage)[...] = pixels
    steps = [{"type": "scale", "scale": [1, 1]}]
    axes = [{"name": name, "type": "space"} for name in "yx"]
    entry = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    new = group.metadata.zarr_format == 3
    group.attrs.update(
        {"ome": {"version": "0.5", "multiscales": [entry]}} if new else {"multiscales": [entry]}
    )
    before = files(out)
    with pytest.raises(ValueError, match=r"another tool has made its levels.*build_pyramid"):
        zm.open_image(out, "r+")
    assert files(out) == before
    zm.build_pyramid(out, levels=3)
    zm.open_image(out, "r+")[3:9, 2:] = pixels[3:9, 2:] = 300 + noise((6, 11), seed=1)
    for level, expected in zip(["s0", "1", "2"], model.pyramid(pixels, (2, 2), 3), strict=True):
        np.testing.assert_array_equal(zarr.open_array(out / level, mode="r")[...], expected)


def test_labels_are_written_by_their_own_method(out):
    image = zm.create_image(out, (2, 9, 9), "float32", axes="cyx", levels=3, chunks=4, shards=8)
    ids = np.zeros((9, 9), "uint32")
    zm.create_labels(image, "cells", colors={7: "red"})[1, 1] = ids[1, 1] = 7
    image.labels["cells"][4:, 3] = ids[4:, 3] = 900
    assert_levels(out / "labels/cells", model.pyramid(ids, (2, 2), 3, "mode_nonzero"))
    assert ome(out / "labels/cells")["image-label"]["colors"][0]["label-value"] == 7
    assert zm.verify(out).ok
    with pytest.raises(io.UnsupportedOperation):
        zm.open_image(out).labels["cells"][0, 0] = 1


STRIPED = noise((24, 24))


def write_stripes(image, number, barrier):
    barrier.wait(60)
    for y in range(number, 24, 4):
        for x in (0, 12):
            image[y, x : x + 12] = STRIPED[y, x : x + 12]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind, shards", [("threads", None), ("threads", 16), ("fork", None), ("spawn", 16)])
def test_four_writers_of_interleaved_stripes_keep_all_pixels(out, kind, shards):
    options = {"levels": 4, "chunks": 8, "shards": shards}
    image = zm.create_image(out, STRIPED.shape, "uint16", **options)
    context = threading if kind == "threads" else get_context(kind)
    barrier, start = context.Barrier(4), threading.Thread if kind == "threads" else context.Process
    writers = [start(target=write_stripes, args=(image, number, barrier)) for number in range(4)]
    for step in ("start", "join"):
        for writer in writers:
            getattr(writer, step)()
    image.close()
    assert chunk_files(out) == chunk_files(zm.write_image(STRIPED, out.parent / "once", **options).path)
    assert zm.verify(out).ok


def test_writers_of_the_same_pixels_leave_a_consistent_pyramid(out):
    image = zm.create_image(out, (16, 16), "uint8", levels=4, chunks=4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: image.__setitem__(np.s_[n % 5 : 11, 3:], 6 * n), range(40)))
    assert_levels(out, model.pyramid(image[...], (2, 2), 4))


def test_dask_stores_into_an_image(out, scheduler):
    pixels, image = noise((20, 20)), zm.create_image(out, (20, 20), "uint16", levels=3, chunks=8)
    da.store(da.from_array(pixels, 7), image, lock=False, scheduler=scheduler)
    assert_levels(out, model.pyramid(pixels, (2, 2), 3))


@pytest.mark.parametrize("most_loaded", [0, 1 << 20])
def test_a_dask_array_is_computed_before_any_of_it_is_written(out, monkeypatch, most_loaded):
    monkeypatch.setattr("zarramid._pyramid.live._MAX_LOADED_BYTES", most_loaded)
    pixels = noise((2, 20, 20))
    zm.write_image(pixels, out, axes="cyx", levels=3, chunks=8)
    image = zm.open_image(out, "r+")
    own, before = da.from_array(image, 5, name=False), files(out)
    with pytest.raises(ValueError, match="not all of these values fit"):
        image[...] = own.astype("int32") - 2
    assert files(out) == before
    image[1, ::-1, 2:] = own[1, 2:].T
    pixels[1, ::-1, 2:] = pixels[1, 2:].T.copy()
    assert_levels(out, model.pyramid(pixels, (1, 2, 2), 3))
    assert zm.verify(out).ok


def test_an_xarray_goes_in_by_the_names_of_its_dimensions(out, tmp_path):
    turned = xr.DataArray(noise((4, 4)).T, dims=("x", "y"))
    movie, mosaic = (
        zm.create_image(out, (1, 4, 4), "uint16", axes="tyx"),
        zm.create_mosaic(tmp_path / "m", "uint16"),
    )
    movie[0] = turned
    movie.append(turned)
    mosaic.add(turned, y=0, x=0)
    np.testing.assert_array_equal([*movie[...], mosaic.image[:4, :4]], [noise((4, 4))] * 3)


def test_an_open_label_writer_blocks_whole_image_writes(out):
    with zm.create_image(out, (16, 16), "uint8", levels=2) as image:
        zm.create_labels(image, "ids").close()
        labels = image.labels["ids"]
        with labels.batch():
            image.labels["ids"][...] = image[...] = 1
            assert not labels.levels[1][...].any()
            with pytest.raises(FileExistsError, match="another process"):
                zm.build_pyramid(out, levels=3)
    with pytest.raises(io.UnsupportedOperation):
        labels[0] = 2
    assert labels.levels[1][...].all() and zm.verify(out).ok


def test_a_misleading_display_window_is_updated_before_close(out):
    image = zm.create_image(out, (100, 100), "uint16")
    image[:80], image[80:90] = noise((80, 100)), 5000
    assert zm.open_image(out).channels[0].window == (1, 5000)


def test_windows_follow_the_written_pixels_unless_they_were_given(out):
    channels = ["a", zm.Channel("b", window=(5, 6))]
    with zm.create_image(out, (2, 500, 500), "uint16", axes="cyx", channels=channels) as image:
        image[:, :100, :100] = 1000 + noise((100, 100))
        assert [channel.window for channel in image.channels] == [(1001, 1099), (5, 6)]
        image[:, 100:120, :100] = 2000
    with zm.open_image(out, "r+") as image:
        image[:, 0, 0] = 60_000
    assert [channel.window for channel in image.channels] == [(1001, 2000), (5, 6)]
    zm.build_pyramid(out, channels=[zm.Channel("a", window=(1, 2)), "b"])
    with zm.open_image(out, "r+") as image:
        image[...] = 9
    assert image.channels[0].window == (1, 2)


def test_a_handle_follows_an_overwrite(out):
    image = zm.create_image(out, (4, 4), "uint8", sync=True)
    image[:3] = 200
    image[3] = 100
    zm.create_image(out, (8, 8), "float32", levels=2, overwrite=True)
    image.close()
    assert image.channels[0].window == (0, 1)
    zm.open_image(out, "r+", sync=True)[6:, 6:] = 0.1
    assert image.levels[1][3, 3] == np.float32(0.1)


def test_a_huge_image_costs_only_what_is_written(out):
    image = zm.create_image(out, (10**7, 10**7), "uint8", chunks=256)
    image[-2:, -2:] = 200
    assert len(chunk_files(out)) == 6
    assert len(image.levels) == 17 and image.levels[1][-1, -1] == 200
    assert not os.path.exists(out / ".zarramid")


@pytest.mark.parametrize(
    "shape, options, words",
    [
        ((4, 0), {}, "only the first axis can grow"),
        ((4, -4), {}, "not a shape"),
        ((0, 4, 4), {}, r"shape \[0, 4, 4\] can't be guessed"),
        ((2**40, 2**40), {}, "more pixels than can be counted"),
        ((0, 4, 4), {"axes": "zyx", "factors": (2, 2, 2)}, "z can grow, so it can't be reduced"),
        ((0, 4, 3), {"axes": "yxc"}, "in the order in which they are stored"),
        ((0, 4, 4), {"axes": "cyx", "channels": ["a"]}, "yet to be appended"),
        ((9, 9), {"fill_value": 0.1, "factors": 3, "levels": 2}, "rounded to another value"),
        ((4096, 4096), {"memory": "12MiB"}, "too little"),
    ],
)
def test_an_impossible_image_is_not_created(out, shape, options, words):
    with pytest.raises(ValueError, match=words):
        zm.create_image(out, shape, "float64", **options)
    assert not out.exists()
