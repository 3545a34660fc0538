"""Mosaics: where tiles land, and what growing costs."""

import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import ngff_zarr
import numpy as np
import pytest
import zarr
from ome_zarr_models import open_ome_zarr

import model
import zarramid as zm
from helpers import assert_levels, chunk_files, cli, files, noise, ome, stamps, stored_levels


def level_0(path):
    """The identities of level 0's files, independent of their keys."""
    return {stamp for name, stamp in stamps(path).items() if name.startswith("0/c/")}


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_other_readers_find_each_tile_at_its_physical_position(out, version):
    scale, anchor = np.array([0.325, 0.1]), np.array([1000.1, -7.3])
    options = {"scale": (1, *scale), "translation": (0, *anchor), "units": "um", "version": version}
    mosaic = zm.create_mosaic(out, "uint16", leading_shape=(2,), axes="cyx", chunks=16, **options)
    places = [(0, 0), (3, 30), (-25, -40), (90, 7), (-300, 200)]
    for count, (y, x) in enumerate(places, 1):
        mosaic.add(noise((2, 20, 24), seed=count), y=y, x=x)
        mosaic.flush() if count < len(places) else mosaic.close()
        open_ome_zarr(zarr.open_group(out, mode="r"))
        own = ngff_zarr.from_ngff_zarr(out, validate=True).images[0]
        steps = ome(out)["multiscales"][0]["datasets"][0]["coordinateTransformations"]
        for pixels, first in [
            (stored_levels(out)[0], steps[1]["translation"][1:]),
            (own.data, [own.translation[axis] for axis in "yx"]),
        ]:
            for seed, place in enumerate(places[:count], 1):
                index = (anchor + place * scale - first) / scale
                np.testing.assert_allclose(index, index.round(), atol=1e-9)
                top, left = index.round().astype(int)
                np.testing.assert_array_equal(
                    pixels[:, top : top + 20, left : left + 24], noise((2, 20, 24), seed=seed)
                )
    assert (mosaic.bounds, mosaic.image.shape) == (((-300, 110), (-40, 224)), (2, 416, 272))


@pytest.mark.slow
def test_growth_neither_reads_nor_copies_level_0(out):
    with zm.create_mosaic(out, "uint16", chunks=8) as mosaic:
        mosaic.add(noise((8, 8)), y=0, x=0)
    (out / "0/c/0/0").write_bytes(b"not to be decoded")
    mosaic, known, origins = zm.open_mosaic(out), level_0(out), set()
    for step in range(1, 80):
        mosaic.add(noise((8, 8)), y=-8 * step, x=-16 - 8 * (step % 2))
        origins.add(mosaic.image.translation)
        assert known < (known := level_0(out))
    assert len(origins) < 10


def test_a_far_tile_costs_nothing_for_the_area_between(out):
    with zm.create_mosaic(out, "uint8", chunks=64) as mosaic:
        mosaic.add(np.full((64, 64), 255, "uint8"), y=0, x=0)
        mosaic.flush()
        near = {stamp for name, stamp in stamps(out).items() if "/c/" in name}
        mosaic.add(np.full((64, 64), 255, "uint8"), y=-(10**6), x=10**6)
        assert len(mosaic.image.levels) == 16
        assert len(near & set(stamps(out).values())) == 2
    assert len(chunk_files(out)) <= 2 * 15 and zm.verify(out).ok
    assert mosaic.image[:64, -64:].all() and mosaic.image[-64:, :64].all()
    cli("convert", out, out.parent / "packed", "--chunks", 64, "--shards", 256)
    for image in (zm.open_image(out.parent / "packed"), zm.build_pyramid(out)):
        assert image[:64, -64:].all() and image.levels[6][-1, 0] == 255 and zm.verify(image.path).ok


def test_a_first_tile_far_from_the_origin_gets_a_small_canvas(out):
    mosaic = zm.create_mosaic(out, "uint16", chunks=16)
    assert mosaic.bounds is None and zm.verify(out).ok
    mosaic.add(noise((4, 4)), y=np.int32(16_000), x=-16_000)
    assert (mosaic.image.shape, mosaic.image.translation) == ((16, 16), (16_000, -16_000))


def test_an_open_viewer_stays_correct_within_the_reserved_area(out):
    mosaic = zm.create_mosaic(out, "uint16", chunks=8, reserve=((-40, 40), (-16, 100)))
    viewer, entry = stored_levels(out), ome(out)["multiscales"][0]["datasets"]
    expected = np.zeros(viewer[0].shape, "uint16")
    for y, x in [(0, 0), (-40, -16), (30, 90)]:
        mosaic.add(noise((10, 10)), y=y, x=x)
        mosaic.flush()
        expected[y + 40 : y + 50, x + 16 : x + 26] = noise((10, 10))
        for level, pixels in zip(viewer, model.pyramid(expected, (2, 2), len(viewer)), strict=True):
            np.testing.assert_array_equal(level[...], pixels)
    assert ome(out)["multiscales"][0]["datasets"] == entry
    mosaic.close(trim=False)
    with zm.open_mosaic(out) as mosaic:
        assert mosaic.reserve == ((-40, 40), (-16, 100))
        mosaic.reserve = ((-500, 0), (0, 1))
        assert mosaic.image.translation[0] <= -500
    assert mosaic.image.shape == (80, 120)


def test_a_tile_is_stored_without_a_flush_and_its_array_may_be_reused(out):
    mosaic, tile = zm.create_mosaic(out, "uint16", chunks=8), noise((8, 8))
    mosaic.add(tile, y=0, x=0)
    tile[...], deadline = 0, time.monotonic() + 30
    while not (out / "0/c/0/0").exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    np.testing.assert_array_equal(stored_levels(out)[0][...], noise((8, 8)))


def test_an_unclosed_mosaic_stores_its_tiles_at_exit(out):
    script = "m = zm.create_mosaic(sys.argv[1], 'uint8'); m.add(np.ones((2, 2), 'uint8'), y=-1, x=0)"
    subprocess.run(
        [sys.executable, "-c", f"import sys, numpy as np, zarramid as zm; {script}", out], check=True
    )
    assert zm.open_image(out)[...].sum() == 4 and zm.verify(out).ok


def test_windows_come_from_the_tiles(out):
    with zm.create_mosaic(out, "uint16", chunks=32, reserve=((0, 4000), (0, 4000))) as mosaic:
        for n in range(5):
            mosaic.add(1000 + 100 * n + noise((40, 40)), y=700 * n, x=0)
            assert mosaic.image.channels[0].window[0] == 1001
    assert mosaic.image.channels[0].window == (1001, 1499)


def test_threads_add_to_one_mosaic_while_it_is_read(out):
    def watch():
        while not added.done():
            assert zm.open_image(out).dtype == "uint16"

    with zm.create_mosaic(out, "uint16", chunks=4) as mosaic, ThreadPoolExecutor(4) as pool:
        add = lambda n: mosaic.add(np.full((4, 4), n + 1, "uint16"), y=0, x=-4 * n)  # noqa: E731
        added = pool.submit(lambda: list(pool.map(add, range(200))))
        pool.submit(watch).result()
        added.result()
    np.testing.assert_array_equal(mosaic.image[0, ::-4], np.arange(1, 201))


@pytest.mark.parametrize(
    "tile, y, error, words",
    [
        (noise((2, 4, 4), "uint8"), 0, TypeError, "holds uint16, but these pixels are uint8"),
        (noise((4, 4)), 0, ValueError, r"tiles have shape \[2, height, width\], but this has \[4, 4\]"),
        (noise((3, 4, 4)), 0, ValueError, "tiles have shape"),
        (noise((2, 0, 4)), 0, ValueError, "tiles have shape"),
        (noise((2, 4, 4)), 1.5, TypeError, "whole pixels"),
        (noise((2, 4, 4)), -(10**30), ValueError, "no canvas can span"),
    ],
)
def test_a_refused_tile_changes_nothing(out, tile, y, error, words):
    mosaic = zm.create_mosaic(out, "uint16", leading_shape=(2,), axes="cyx")
    before = files(out)
    with pytest.raises(error, match=words):
        mosaic.add(tile, y=y, x=-5000)
    mosaic.flush()
    assert (files(out), mosaic.bounds) == (before, None)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"shards": "auto"}, "no shards"),
        ({"leading_shape": (3,), "axes": "yxc"}, "order in which they are stored"),
        ({"leading_shape": (3,)}, r"leading_shape \[3\] can't be guessed"),
        ({"leading_shape": (0,), "axes": "tyx"}, "grows only in y and x"),
        ({"reserve": ((5, 5), (0, 1))}, "is empty"),
        ({"reserve": (100, 100)}, r"Give \(\(y0, y1\)"),
    ],
)
def test_an_impossible_mosaic_is_not_created(out, options, words):
    with pytest.raises(ValueError, match=words):
        zm.create_mosaic(out, "uint16", **options)
    assert not out.exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_open_mosaic_has_one_writer(out):
    with zm.create_mosaic(out, "uint16") as mosaic:
        for other in (zm.open_mosaic, zm.build_pyramid, lambda path: zm.open_image(path, "r+")):
            with pytest.raises(FileExistsError, match="open as a mosaic"):
                other(out)
        with pytest.raises(TypeError, match="one writing process"):
            pickle.dumps(mosaic)
        if not (child := os.fork()):
            try:
                mosaic.add(noise((2, 2)), y=0, x=0)
            except ValueError:
                del mosaic
                os._exit(7)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        mosaic.add(noise((2, 2)), y=0, x=0)
    with pytest.raises(ValueError, match="closed"):
        mosaic.add(noise((2, 2)), y=0, x=0)
    assert zm.verify(out).ok


def test_a_finished_mosaic_is_an_ordinary_image(out, tmp_path):
    mosaic = zm.create_mosaic(out, "uint16", chunks=8, attrs={"operator": "A"})
    for x in (0, -9):
        mosaic.add(noise((8, 8)), y=0, x=x)
        mosaic.flush()
    mosaic.close(trim=False)
    zarr.open_array(out / "0", mode="r+").attrs["note"] = "mine"
    zm.open_image(out, "r+")[0, 0] = 5
    pixels = zm.build_pyramid(out, levels=2, factors=3, translation=100)[...]
    with zm.open_mosaic(out) as mosaic:
        mosaic.add(noise((8, 8)), y=8, x=0)
    image = mosaic.image
    assert (image.translation, image.attrs, image.levels[0].attrs) == (
        (100, 100),
        {"operator": "A"},
        {"note": "mine"},
    )
    np.testing.assert_array_equal(image[:8], pixels)
    assert_levels(out, model.pyramid(image[...], (3, 3), 2))

    cli("convert", out, tmp_path / "packed", "--chunks", 8, "--shards", 16)
    packed = zm.open_image(tmp_path / "packed")
    assert (packed.levels[0].shards, packed.translation) == ((16, 16), image.translation)
    np.testing.assert_array_equal(packed[...], image[...])
    with pytest.raises(ValueError, match="not a mosaic"):
        zm.open_mosaic(packed.path)


def test_refused_growth_does_not_block_other_tiles(out):
    with zm.create_mosaic(out, "uint16", chunks=8) as mosaic:
        mosaic.add(noise((4, 4)), y=0, x=0)
        (out / "0/notes.txt").write_text("mine")
        with pytest.raises(FileExistsError, match=r"notes\.txt: it is not a chunk"):
            mosaic.add(noise((4, 4)), y=-4, x=0)
        mosaic.add(noise((4, 4)), y=4, x=4)
    assert mosaic.bounds == ((0, 8), (0, 8)) and np.count_nonzero(mosaic.image[...]) == 32


def test_small_scattered_tiles_do_not_pile_up(out):
    mosaic = zm.create_mosaic(out, "uint16", chunks=256, reserve=((0, 256), (0, 2560)))
    for x in range(0, 1280, 256):
        mosaic.add(noise((2, 2)), y=0, x=x)
    assert level_0(out)


def test_a_signal_handler_does_not_deadlock_on_the_interrupted_call(out):
    mosaic, tile = zm.create_mosaic(out, "uint16", chunks=8), noise((64, 64))
    before = signal.signal(signal.SIGVTALRM, lambda *_: mosaic.flush())
    try:
        with pytest.raises(RuntimeError, match="signal's handler"):
            for x in range(0, 64_000, 64):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
                mosaic.add(tile, y=0, x=x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    mosaic.close()
    assert zm.verify(out).ok


def test_labels_keep_the_canvas_as_it_is(out):
    mosaic = zm.create_mosaic(out, "uint16", chunks=8, reserve=((0, 32), (0, 32)))
    zm.create_labels(out, "ids")[9, 9] = 1
    mosaic.add(noise((8, 8)), y=8, x=8)
    with pytest.raises(ValueError, match="labels or tables would no longer fit"):
        mosaic.add(noise((8, 8)), y=-1, x=0)
    with pytest.warns(UserWarning, match="not trimmed"):
        mosaic.close()
    assert mosaic.image.shape == (32, 32) and zm.verify(out).ok
