"""Handles and slicing."""

import pickle
import warnings

import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import assert_same_bits, noise

PIXELS = noise((7, 300, 410))


@pytest.fixture(scope="module", params=["chunks", "shards", "raw tiff", "tiled tiff"])
def handle(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "pixels"
    if request.param.endswith("tiff"):
        layout = {"tile": (64, 48), "compression": "zlib"} if request.param == "tiled tiff" else {}
        tifffile.imwrite(path, PIXELS, metadata={"axes": "ZYX"}, **layout)
        return zm.open_image(path, threads=3)
    return zm.write_array(
        PIXELS, path, chunks=(2, 50, 64), shards=(4, 100, 128) if request.param == "shards" else None
    )


@pytest.mark.slow
def test_random_slices_equal_numpys(handle):
    rng = np.random.default_rng(0)

    def part(n):
        def bound():
            return None if rng.random() < 0.5 else rng.integers(-n - 3, n + 3)

        return (
            rng.integers(-n, n)
            if rng.random() < 0.2
            else slice(bound(), bound(), rng.choice([1, 1, 2, 7, 130, -1, -3]))
        )

    for _ in range(150):
        key = tuple(part(n) for n in PIXELS.shape)
        assert_same_bits(np.asarray(handle[key]), np.asarray(PIXELS[key]))


@pytest.mark.parametrize(
    "key",
    [..., (), 3, (..., -1), (1, 2, 3), (1, 2, 3, ...), (None, 0, ..., None), np.s_[5:2], np.s_[:: 10**30]],
)
def test_special_indices_equal_numpys(handle, key):
    assert type(handle[key]) is type(PIXELS[key])
    assert_same_bits(np.asarray(handle[key]), np.asarray(PIXELS[key]))


@pytest.mark.parametrize("key", [7, -8, (0, 0, 0, 0), (..., ...), [0, 1], True, 1.0, np.arange(2)])
def test_other_indices_are_refused(handle, key):
    with pytest.raises(IndexError):
        handle[key]


def test_numpy_takes_a_handle(handle):
    assert (len(handle), handle.ndim, handle.dtype) == (7, 3, np.uint16)
    assert_same_bits(np.asarray(handle, "float32"), PIXELS.astype("float32"))


def test_only_the_chunks_that_are_selected_are_read(out):
    array = zm.write_array(PIXELS, out, chunks=(1, 300, 410))
    (out / "c/1/0/0").write_bytes(b"rubbish")
    assert_same_bits(array[::2], PIXELS[::2])
    with pytest.raises(zm.FormatError, match="c/1/0/0"):
        array[:2]


def test_handles_pickle_as_a_location(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = zm.write_image(PIXELS, "image/", axes="zyx")
    handles = [image, image.levels[1], zm.open_array("image/0")]
    pickles = [pickle.dumps(handle) for handle in handles]
    monkeypatch.chdir("/")
    for handle, pickled in zip(handles, pickles, strict=True):
        assert len(pickled) < 1000
        assert pickle.loads(pickled).scale == handle.scale
        assert_same_bits(pickle.loads(pickled)[0], handle[0])


def test_handles_follow_a_commit(out):
    pixels = noise((40, 40))
    image = zm.write_image(pixels, out, levels=3, chunks=8)
    first, last = image.levels[0], image.levels[2]
    zm.build_pyramid(image, factors=4, levels=2)
    assert [level.shape for level in image.levels] == [(40, 40), (10, 10)]
    with pytest.raises(OSError, match="replaced or removed"):
        last[...]
    zm.write_image(pixels + 1, out, version="0.4", overwrite=True)
    assert_same_bits(first[...], pixels + 1)
    assert_same_bits(zm.write_image(image, out, overwrite=True)[...], pixels + 1)


def test_a_source_that_is_replaced_meanwhile_fails_the_write(tmp_path, out):
    source = zm.write_image(noise((40, 40)), tmp_path / "source", axes="yx")

    def replace(_message, *_):
        zm.write_image(noise((40, 40)), source.path, chunks=8, overwrite=True)

    with warnings.catch_warnings(), pytest.raises(OSError, match="replaced or removed"):
        warnings.simplefilter("always")
        warnings.showwarning = replace
        zm.write_image(source, out, axes="xy")
    assert not out.exists()
