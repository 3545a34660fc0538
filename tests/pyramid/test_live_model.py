"""Seeded runs of random steps on live images and mosaics, compared with numpy after each step."""

import random
from contextlib import nullcontext

import numpy as np
import pytest

import model
import zarramid as zm
from helpers import DTYPES, assert_same_bits, chunk_files, ome

pytestmark = pytest.mark.slow


def choose_options(chance, axes):
    dtype = chance.choice(DTYPES)
    methods = [method for method in model.METHODS if "float" not in dtype or "mode" not in method]
    return dtype, {
        "axes": axes,
        "method": chance.choice(methods),
        "factors": {axis: chance.choice([2, 2, 2, 3]) for axis in "yx"},
        "chunks": {axis: chance.randint(1, 3) if axis not in "yx" else chance.randint(2, 6) for axis in axes},
        "codec": chance.choice(["blosc-zstd", "blosc-lz4", "zstd", "gzip", "none"]),
        "fill_value": chance.choice([0, 0, 1, np.nan if "float" in dtype else 0]),
        "version": chance.choice(["0.4", "0.5", "0.5"]),
        "threads": chance.randint(1, 3),
    }


def some_pixels(chance, shape, dtype, fill):
    if chance.random() < 0.2:
        return np.full(shape, fill, dtype)
    return (
        np.random.default_rng(chance.getrandbits(32))
        .integers(0, 2 if dtype == "bool" else 99, shape)
        .astype(dtype)
    )


def assert_pyramid(image, pixels):
    recorded = ome(image.path)["multiscales"][0]["metadata"]["kwargs"]
    assert_same_bits(image[...], pixels)
    for level, step in zip(image.levels[1:], recorded["factors"], strict=True):
        pixels = model.reduce(pixels, [step[axis] for axis in image.axes], recorded["method"])
        assert_same_bits(level[...], pixels)


@pytest.mark.parametrize("seed", range(40))
def test_region_writes_and_appends(tmp_path, seed):
    chance, path = random.Random(seed), tmp_path / "live"
    axes = chance.choice(["yx", "tyx", "zyx", "tcyx", "tzyx"])
    dtype, options = choose_options(chance, axes)
    shape = [chance.randint(1, 17 if axis in "yx" else 4) for axis in axes]
    if grows := axes[0] == "t":
        shape[0] = 0
    if "z" in axes:
        options["factors"]["z"] = 2
    if options["version"] == "0.5" and chance.random() < 0.5:
        options["shards"] = {axis: chunk * chance.randint(1, 3) for axis, chunk in options["chunks"].items()}
    options["levels"], fill = chance.randint(1, 4), options["fill_value"]
    image, pixels = zm.create_image(path, shape, dtype, **options), np.full(shape, fill, dtype)

    def change():
        nonlocal pixels
        if grows and (not len(pixels) or chance.random() < 0.4):
            frames = some_pixels(chance, (chance.randint(1, 2), *shape[1:]), dtype, fill)
            image.append(frames)
            pixels = np.concatenate([pixels, frames])
            return
        starts = [chance.choice([0, chance.randrange(length)]) for length in pixels.shape]
        key = tuple(
            slice(
                start,
                chance.choice([length, chance.randint(start + 1, length)]),
                chance.choice([1, 1, 1, 2, 7]),
            )
            for start, length in zip(starts, pixels.shape, strict=True)
        )
        image[key] = pixels[key] = some_pixels(chance, pixels[key].shape, dtype, fill)

    for _ in range(8):
        changes = chance.choice([1, 1, 3])
        with image.batch() if changes > 1 else nullcontext():
            for _ in range(changes):
                change()
        if chance.random() < 0.3:
            image.close()
            image = zm.open_image(path, "r+")
        assert_pyramid(image, pixels)
        # A one-shot write clamps chunks and shards to the length.
        if not grows or len(pixels) >= options.get("shards", options["chunks"])["t"]:
            once = zm.write_image(pixels, tmp_path / "once", overwrite=True, **options)
            assert chunk_files(path) == chunk_files(once.path)
    assert zm.verify(path).ok


@pytest.mark.parametrize("seed", range(40))
def test_tiles_flushes_and_reopenings(out, seed):
    chance, middle = random.Random(seed), 400
    axes = chance.choice(["yx", "yx", "cyx", "zyx"])
    dtype, options = choose_options(chance, axes)
    if "z" in axes:
        options["factors"]["z"] = 2
    leading, fill = [chance.randint(1, 3) for _ in axes[:-2]], options["fill_value"]
    reserve = chance.choice([None, None, ((-9, 3), (2, 11))])
    options["levels"] = chance.choice([None, None, None, 1, 3])
    mosaic = zm.create_mosaic(out, dtype, leading_shape=leading, reserve=reserve, **options)
    world, corners = np.full((*leading, 2 * middle, 2 * middle), fill, dtype), []

    for step in range(7):
        for _ in range(chance.randint(1, 3)):
            y, x = (chance.randint(-3 * step - 2, 3 * step) for _ in "yx")
            tile = some_pixels(chance, (*leading, chance.randint(1, 9), chance.randint(1, 9)), dtype, fill)
            mosaic.add(tile, y=y, x=x)
            corners += [(y, x), (y + tile.shape[-2], x + tile.shape[-1])]
            world[..., middle + y : middle + corners[-1][0], middle + x : middle + corners[-1][1]] = tile
        if (trim := chance.choice([None, None, True, False])) is None:
            mosaic.flush()
        else:
            mosaic.close(trim)
            mosaic = zm.open_mosaic(out)
        image, low, high = zm.open_image(out), np.min(corners, 0), np.max(corners, 0)
        first = np.array(image.translation[-2:], int)
        last = first + image.shape[-2:]
        assert mosaic.bounds == tuple(zip(low, high, strict=True))
        margins = np.array([low - first, last - high])
        assert (margins >= 0).all() and (not trim or (margins < image.levels[0].chunks[-2:]).all())
        assert_pyramid(
            image, world[..., middle + first[0] : middle + last[0], middle + first[1] : middle + last[1]]
        )
    assert zm.verify(out).ok
    mosaic.close()
    if options["levels"] is None:
        top = mosaic.image.levels[-1]
        assert all(np.less_equal(top.shape, top.chunks)[-2:])
