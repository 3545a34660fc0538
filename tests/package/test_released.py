"""The interface and the stored files of earlier releases still work."""

import json
import shutil

import numpy as np
import pytest

import zarramid as zm
from helpers import ROOT, assert_same_bits, chunk_files, cli, files
from released import interface
from released.buckets import WRITES
from released.stores import FLAT, IDS, IMAGE, PIXELS, PLANE, TILES, WIDE, Rows
from yokogawa import grid, make

# Listed here, so that a lost archive fails. The number is how many states a write to a bucket had.
RELEASES = {"0.1.0": 21, "0.2.0": 17}


def test_the_interface_is_the_pinned_one():
    pinned, current = json.loads(interface.PINNED.read_text()), interface.current()
    assert interface.lacking(pinned, current) == [], "programs rely on these"
    added = interface.lacking(current, pinned)
    assert added == [], "if these are meant to be public, run `python -m released.interface` in tests/"


@pytest.fixture(params=RELEASES)
def stores(request, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/released/stores-{request.param}.zip", tmp_path / "stores")
    return tmp_path / "stores"


def assert_is(image, expected):
    assert zm.verify(image.path).ok
    assert (image.axes, image.units) == (expected.axes, expected.units)
    for level, other in zip(image.levels, expected.levels, strict=True):
        assert (level.scale, level.translation) == (other.scale, other.translation)
        assert_same_bits(level[...], other[...])


@pytest.mark.parametrize("name", ["image-0.4", "image-0.5", "image-0.6", "sharded", "packed.ozx"])
def test_an_image_and_its_labels_open(name, stores, out):
    image, expected = zm.open_image(stores / name), zm.write_image(PIXELS, out, labels={"ids": IDS}, **IMAGE)
    assert_same_bits(image[...], PIXELS)
    assert list(image.channels) == IMAGE["channels"]
    assert_is(image, expected)
    assert_is(image.labels["ids"], expected.labels["ids"])


@pytest.mark.parametrize("codec", ["blosc-lz4", "blosc-zstd", "zstd", "gzip", "none"])
def test_an_array_opens(codec, stores):
    assert_same_bits(zm.open_array(stores / f"array-{codec}")[...], WIDE)


def test_a_movie_can_be_appended_to(stores):
    with zm.open_image(stores / "movie", "r+") as movie:
        movie.append(PIXELS[1])
        assert_same_bits(movie[...], np.concatenate(PIXELS))
    assert zm.verify(stores / "movie").ok


@pytest.mark.parametrize("name", ["mosaic", "killed-mosaic"])
def test_a_mosaic_can_be_extended(name, stores):
    with zm.open_mosaic(stores / name) as mosaic:
        assert mosaic.bounds == ((-30, 40), (-70, 50))
        mosaic.add(PLANE, y=-200, x=90)
    image = zm.open_image(stores / name)
    for position in [*TILES, (-200, 90)]:
        y, x = (position - np.divide(image.translation, image.scale)).astype(int)
        assert_same_bits(image[y : y + 40, x : x + 50], PLANE)
    assert zm.verify(image.path).ok


def test_a_plate_opens_and_is_known_to_be_corrected(stores, tmp_path):
    make(tmp_path / "measurement", grid())
    (expected,) = zm.write_plate(tmp_path / "measurement", tmp_path / "plate").wells["B/03"]
    with pytest.warns(UserWarning, match="already corrected"):
        zm.correct_illumination(stores / "plate", {"DAPI": np.full((24, 32), 9)}, in_place=True)
    (image,) = zm.open_plate(stores / "plate").wells["B/03"]
    assert [it["channel"] for it in image.attrs["zarramid"]["illumination"]] == [0]
    assert dict(image.rois) == dict(expected.rois) and len(image.rois["FOV_ROI_table"]) == 4
    assert_is(image, expected)


@pytest.mark.parametrize(
    "name, added, options",
    [
        ("killed-write", 0, {"resume": "the same"}),
        ("killed-overwrite", 1, {"resume": "add", "overwrite": True}),
    ],
)
def test_an_interrupted_write_resumes(name, added, options, stores, out):
    source = Rows(PLANE + added)
    image = zm.write_image(source, stores / name, **options, **FLAT)
    assert source.asked == list(range(32, 40))
    assert_is(image, zm.write_image(PLANE + added, out, **FLAT))
    assert chunk_files(stores / name).keys() == chunk_files(out).keys()


def test_an_interrupted_write_is_compared_with_its_source(stores):
    with pytest.raises(ValueError, match="other pixels"):
        zm.write_image(PLANE + 1, stores / "killed-write", resume=True, **FLAT)
    for _ in range(2):
        assert_same_bits(zm.write_image(PLANE, stores / "killed-write", resume=True, **FLAT)[...], PLANE)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_a_finished_write_is_left_alone_and_can_be_upgraded(version, stores, out):
    path, options = stores / f"image-{version}", {"version": version, "labels": {"ids": IDS}, **IMAGE}
    before = files(path)
    zm.write_image(PIXELS, path, resume=True, **options)
    assert files(path) == before
    for image in (path, path / "labels/ids"):
        cli("convert", image, image, "--overwrite", *["--checksum"] * (version != "0.4"))
    assert files(path) == files(zm.write_image(PIXELS, out, **options).path)


def test_the_next_writer_completes_an_interrupted_batch(stores, out):
    assert not zm.verify(stores / "killed-batch").ok
    with zm.open_image(stores / "killed-batch", "r+") as image:
        image[0, 0] = PLANE[0, 0]
    assert_is(image, zm.write_image(PLANE, out, **FLAT))


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_a_bucket_that_was_cut_short_at_any_request_resumes(write, release, s3, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/released/buckets-{release}.tar.xz", tmp_path)
    (pixels, options), states, asked_again = WRITES[write], sorted(tmp_path.glob(f"{write}-*")), set()
    last = files(states[-1])
    for state in states:
        s3.objects.clear()
        s3.put(files(state), age=60)
        source = Rows(pixels)
        image = zm.write_image(source, s3 / "it", **FLAT, **options, **s3.options)
        assert_same_bits(image[...], pixels)
        assert s3.files().keys() == last.keys() and zm.verify(s3 / "it", **s3.options).ok, state
        chunks = state / ("it/0/c" if write == "new" else "it/.zarramid/new/0/c")
        if len(files(chunks)) == 5 and sum(log.stat().st_size for log in state.rglob("done-*")) == 5 * 32:
            asked_again.add(len(source.asked))
    # Once all five files are stored and logged, only a write without a job name compares two blocks.
    assert len(states) >= RELEASES[release] and asked_again == {16 if write == "new" else 0}
