"""Our blosc encoder takes short cuts. Its output must stay within 3% of the standard library's."""

import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from skimage.segmentation import expand_labels

import zarramid as zm
from helpers import assert_same_bits

Y, X = np.mgrid[:1024, :1024]


def objects(radius):
    seeds = np.zeros(Y.shape, "uint32")
    seeds[tuple(np.random.default_rng(0).integers(0, 1024, (2, 300)))] = np.arange(1, 301)
    return expand_labels(seeds, radius)


def boxes():
    pixels = np.zeros(Y.shape, "uint8")
    for number, (y, x, height, width) in enumerate(
        np.random.default_rng(0).integers(30, (900, 900, 120, 120), (60, 4))
    ):
        pixels[y : y + height, x : x + width] = number + 1
    return pixels


DRAWINGS = {
    "chequers": lambda: (Y // 64 + X // 64) % 2 * 200,
    "stripes": lambda: X // 50 * 3,
    "ramp": lambda: X + Y,
    "rings": lambda: np.hypot(Y - 500, X - 400) // 40,
    "waves": lambda: 120 + 100 * np.sin(X / 90) * np.cos(Y / 70),
    "boxes": boxes,
    "nuclei": lambda: objects(14),
    "cells": lambda: objects(500),
    "faint noise": lambda: np.random.default_rng(0).poisson(9, Y.shape) + 100,
}


def assert_as_small(pixels, folder):
    for name, level in (("zstd", 1), ("lz4", 5)):
        zm.write_array(pixels, folder / name, chunks=-1, codec=f"blosc-{name}", checksum=False, sync=False)
        assert_same_bits(zarr.open_array(folder / name)[...], pixels)
        standard = len(numcodecs.Blosc(name, level).encode(np.ascontiguousarray(pixels)))
        assert (folder / name / "c/0/0").stat().st_size <= 1.03 * standard, name


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
@pytest.mark.parametrize("drawing", DRAWINGS)
def test_drawings_and_labels(drawing, dtype, tmp_path):
    assert_as_small(DRAWINGS[drawing]().astype(dtype), tmp_path)


@pytest.mark.parametrize(
    "pattern",
    [
        "data/stardist/img2d.tif",
        "data/stardist/mask2d.tif",
        "data/neubias/xyc_16bit__nup_nuclei.tif",
        "data/ometiff-jl/singles/z-series.ome.tif",
        "vendor/imagexpress/faim-ipa/SingleChannel/**/*6A01BBD77557.tif",
    ],
)
def test_public_images(pattern, request, tmp_path):
    folder, pattern = pattern.split("/", 1)
    pixels = tifffile.imread(next(request.getfixturevalue(folder).glob(pattern)))
    assert_as_small(pixels.reshape(-1, pixels.shape[-1]), tmp_path)
