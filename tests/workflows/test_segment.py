"""Segmenting block by block."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import zarramid as zm
from helpers import assert_levels, files, noise, write_table
from model import pyramid


def components(pixels):
    return ndimage.label(pixels)[0]


def with_corners(pixels):
    return ndimage.label(pixels, np.ones((3,) * pixels.ndim))[0]


def in_order_of_appearance(labels):
    ids, firsts = np.unique(np.append(0, labels), return_index=True)
    return np.argsort(np.argsort(firsts))[np.searchsorted(ids, labels)]


def test_nuclei_are_stitched_as_on_the_whole_image(data, out):
    mask = tifffile.imread(data / "stardist/mask2d.tif")
    image, options = zm.write_image(mask, out), {"blocks": (100, 100), "halo": 5, "stitch": True}
    np.testing.assert_array_equal(zm.segment(components, image, "joined", **options)[...], components(mask))
    apart = zm.segment(lambda block: block, image, "apart", **options)[...]
    np.testing.assert_array_equal(apart, in_order_of_appearance(mask))
    assert apart.max() == 125 > components(mask).max()


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "40MiB"])
@pytest.mark.parametrize(
    "function", [components, lambda block: block > 0, lambda block: components(block) / 1]
)
def test_by_default_each_object_of_a_volume_is_counted_once(function, memory, out):
    z, y, x = np.ogrid[:12, :1100, :300]
    balls = ((z % 6 - 2) ** 2 + (y % 9 - 7) ** 2 + (x % 50 - 5) ** 2 <= 5).astype("uint8")
    labels = zm.segment(function, zm.write_image(balls, out, axes="zyx"), "ids", memory=memory)
    np.testing.assert_array_equal(labels[...], components(balls))


def test_by_default_the_nuclei_of_a_picture_are_counted_once(data, out):
    mask = np.tile(tifffile.imread(data / "stardist/mask2d.tif"), (3, 3))[200:, 200:]
    labels = zm.segment(lambda block: block > 0, zm.write_image(mask, out), "ids")
    np.testing.assert_array_equal(labels[...], components(mask))


def test_time_points_are_not_joined_and_planes_only_if_asked(out):
    image = zm.write_image(np.ones((2, 3, 8, 8), "uint8"), out, axes="tzyx")
    assert zm.segment(components, image, "volumes")[..., 0, 0].tolist() == [[1, 1, 1], [2, 2, 2]]
    assert zm.segment(components, image, "slabs", blocks={"z": 2}, halo={"x": 1})[...].max() == 2
    assert zm.segment(components, image, "planes", blocks={"z": 1})[..., 0, 0].tolist() == [
        [1, 2, 3],
        [4, 5, 6],
    ]


@pytest.mark.slow
@pytest.mark.parametrize("function", [components, with_corners])
@pytest.mark.parametrize(
    ("shape", "blocks", "share"),
    [((60, 70), (7, 9), 45), ((12, 20, 21), (1, 6, 8), 12), ((12, 20, 21), 5, 35)],
)
def test_winding_objects_get_one_id_for_any_thread_count(function, shape, blocks, share, tmp_path):
    mask = noise(shape) < share
    for threads in (1, 3):
        image = zm.write_image(mask, tmp_path / str(threads), axes="zyx"[-mask.ndim :], levels=2, chunks=8)
        labels = zm.segment(function, image, "ids", blocks=blocks, halo=1, stitch=True, threads=threads)
    assert_levels(
        labels.path, pyramid(function(mask).astype("uint32"), (1, 2, 2)[-mask.ndim :], 2, "mode_nonzero")
    )
    assert files(tmp_path / "1") == files(tmp_path / "3")
    assert zm.verify(image.path).ok


def test_without_stitching_each_block_has_its_own_ids(out):
    image = zm.write_image(np.ones((4, 6), bool), out)
    labels = zm.segment(components, image, "ids", blocks=(2, 3), halo=1, stitch=False)
    np.testing.assert_array_equal(labels[...], np.kron([[1, 2], [3, 4]], np.ones((2, 3))))


def test_blocks_that_disagree_are_not_joined(out):
    def split_by_the_second(pixels, block):
        return np.arange(pixels.size).reshape(pixels.shape) * block.number + 1

    image = zm.write_image(np.ones((1, 4), bool), out)
    labels = zm.segment(split_by_the_second, image, "ids", blocks=(1, 2), halo=1, stitch=True)
    assert labels[0].tolist() == [1, 1, 2, 3]


@pytest.mark.parametrize("channel", ["GFP", 1, None])
def test_a_channel_at_a_level(channel, out):
    pixels = noise((2, 2, 1, 40, 44))
    image = zm.write_image(pixels, out, levels=3, channels=["DAPI", "GFP"], scale=0.5, translation=3)

    def find(block):
        assert block.shape[:-2] == ((1, 2, 1) if channel is None else (1, 1))
        return components((block[0, 1, 0] if channel is None else block[0, 0]) > 55)

    labels = zm.segment(
        find, image, "ids", channel=channel, level=1, blocks=(8, 8), halo=2, stitch=True, dtype="int16"
    )
    first, second = (components(plane > 55) for plane in image.levels[1][:, 1, 0])
    np.testing.assert_array_equal(labels[:, 0], [first, np.where(second, second + first.max(), 0)])
    assert (labels.axes, labels.dtype, len(labels.levels)) == ("tzyx", "int16", 3)
    assert (labels.scale[2:], labels.translation[2:]) == ((1, 1), (3.25, 3.25))


def test_the_regions_of_a_table_are_stitched_too(out):
    mask = noise((30, 40)) < 50
    image = zm.write_image(mask, out)
    write_table(out, "fields", {"a": (0, 0, 20, 25), "b": (0, 20, 20, 20), "c": (15, 0, 10, 40)})
    labels = zm.segment(components, image, "ids", blocks="fields", halo=1, stitch=True)
    mask[25:] = False
    assert not labels[25:].any()
    np.testing.assert_array_equal(labels[:20] > 0, mask[:20])
    assert (
        len(np.unique(np.stack([labels[...], components(mask)])[:, mask], axis=1).T) == components(mask).max()
    )


def test_a_resume_calls_the_function_only_for_the_rest(tmp_path, out):
    def failing(pixels, block):
        calls.append(block.number)
        if len(calls) == 21:
            raise LookupError
        return components(pixels)

    mask, calls, options = noise((50, 60)) < 45, [], {"blocks": 10, "halo": 2, "stitch": True, "threads": 1}
    image = zm.write_image(mask, out)
    with pytest.raises(LookupError):
        zm.segment(failing, image, "ids", **options)
    with pytest.raises(zm.IncompleteError, match="20 segmented blocks"):
        image.labels["ids"]
    with pytest.raises(ValueError, match="its halo is"):
        zm.segment(failing, image, "ids", resume=True, **options | {"halo": 3})
    next(out.glob("labels/ids/.zarramid/*/block-4")).write_bytes(b"torn")
    for _ in range(2):
        zm.segment(failing, image, "ids", resume="the same", **options)
    assert calls[21:] == [4, *range(20, 30)]
    zm.segment(components, zm.write_image(mask, tmp_path / "clean"), "ids", **options)
    assert files(out) == files(tmp_path / "clean")


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (lambda block: block[1:], {}, ValueError, r"block at \[0:20, 0:20\].*shape \[19, 20\]"),
        (lambda block: block / 2, {}, TypeError, r"block at \[0:20, 0:20\].*the float 42.5"),
        (lambda block: -block.astype(int), {}, ValueError, "the id -99"),
        (lambda block: np.arange(400).reshape(20, 20), {"dtype": "uint8"}, ValueError, "399 objects"),
        (components, {"blocks": 10, "halo": 0, "stitch": True}, ValueError, "halo"),
        (components, {"level": 5}, ValueError, "no level 5"),
        (components, {"channel": "GFP"}, ValueError, 'no channel "GFP"'),
        (components, {"dtype": "float32"}, TypeError, "integer type"),
    ],
)
def test_what_cannot_be_stored_is_refused(function, options, error, message, out):
    image = zm.write_image(noise((20, 20)), out)
    with pytest.raises(error, match=message):
        zm.segment(function, image, "ids", **options)
    assert list(image.labels) == []


def test_a_resume_after_too_many_ids_repeats_no_call(out):
    def each_its_own(pixels, block):
        calls.append(pixels[block.inner].shape)
        return np.arange(1, 1 + pixels[0].size).reshape(pixels.shape[1:])

    image, calls = zm.write_image(noise((2, 20, 20)), out, axes="cyx"), []
    with pytest.raises(ValueError, match="400 objects"):
        zm.segment(each_its_own, image, "ids", blocks=10, halo=1, dtype="uint8")
    assert zm.segment(each_its_own, image, "ids", blocks=10, halo=1, resume="the same")[...].max() == 400
    assert calls == [(2, 10, 10)] * 4
