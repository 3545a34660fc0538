"""Appending frames."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

import model
import zarramid as zm
from helpers import assert_levels, cli, files, noise, stamps


def test_an_append_touches_only_its_own_files_and_the_lengths(out):
    frames = noise((40, 16, 16))
    image = zm.create_image(out, (0, 16, 16), "uint16", axes="zyx", scale=1, units="um", levels=2)
    assert (image.shape, image[...].shape, image.levels[1].chunks) == ((0, 16, 16), (0, 16, 16), (1, 8, 8))
    assert zm.verify(out).ok and "0" in cli("info", out).stdout
    image.append(frames[:39])
    before = stamps(out)
    image.append(frames[39])
    changed = {name for name, stamp in stamps(out).items() if before.get(name) != stamp}
    assert zm.verify(out).ok
    image.close()
    assert not (out / ".zarramid").exists()
    assert changed == {"0/c/39/0/0", "1/c/39/0/0", "0/zarr.json", "1/zarr.json"}
    assert_levels(out, model.pyramid(frames, (1, 2, 2), 2))


def test_chunks_and_shards_are_not_clamped_on_the_growing_axis(out):
    options = {"axes": "tyx", "chunks": (4, 8, 8), "shards": "auto", "levels": 3}
    levels = zm.create_image(out, (0, 16, 16), "uint8", **options).levels
    assert [(level.chunks, level.shards) for level in levels[::2]] == [
        ((4, 8, 8), (4, 16, 16)),
        ((4, 4, 4),) * 2,
    ]


def test_labels_grow_with_their_image(out):
    frames = noise((3, 2, 8, 8))
    zm.write_image(frames[:1], out, axes="tcyx", levels=2, labels={"ids": frames[:1, 0]})
    image = zm.open_image(out, "r+")
    labels = image.labels["ids"]
    image.append(frames[1:])
    labels[2] = frames[2, 0]
    with pytest.raises(ValueError, match="labels grow along with their image"):
        labels.append(frames[2, 0])
    assert_levels(
        labels.path,
        model.pyramid(frames[:, 0] * np.uint16([[[1]], [[0]], [[1]]]), (1, 2, 2), 2, "mode_nonzero"),
    )
    assert zm.verify(out).ok


def test_appended_channels_get_their_entries(out):
    with zm.create_image(out, (0, 50, 50), "uint16", axes="cyx") as image:
        assert zm.verify(out).ok
        for offset in (100, 200):
            image.append(offset + noise((50, 50)))
    assert [(one.name, one.window) for one in image.channels] == [
        ("channel 0", (101, 199)),
        ("channel 1", (201, 299)),
    ]
    assert zm.verify(out).ok


@pytest.mark.parametrize(
    "axes, data, error, words",
    [
        ("tyx", noise((4, 5)), ValueError, r"frames have shape \[4, 4\], and the data has \[4, 5\]"),
        ("tyx", noise((1, 1, 4, 4)), ValueError, "Give one frame, or a stack"),
        ("tyx", np.uint16(3), ValueError, "Give one frame, or a stack"),
        ("tyx", noise((4, 4), "uint8"), TypeError, "holds uint16, but these pixels are uint8"),
        ("zyx", noise((4, 4)), ValueError, "z, is reduced in the lower levels"),
    ],
)
def test_a_refused_append_changes_nothing(out, axes, data, error, words):
    zm.write_image(noise((4, 4, 4)), out, axes=axes, units="um", levels=2)
    before = files(out)
    image = zm.open_image(out, "r+")
    with pytest.raises(error, match=words):
        image.append(data)
    assert files(out) == before


def test_appends_region_writes_and_reads_run_concurrently(out):
    zm.create_image(out, (0, 8, 8), "uint8", axes="tyx", chunks=(3, 4, 4), levels=2).append(
        np.ones((8, 8), "u1")
    )

    def append(values):
        with zm.open_image(out, "r+") as image:
            for value in values:
                image.append(np.full((8, 8), value, "u1"))

    def stamp():
        image = zm.open_image(out, "r+")
        while not all(job.done() for job in appenders):
            image[len(image) - 1, 0, 0] = 255
            assert image[...].all() and image.levels[1][...].all()

    with ThreadPoolExecutor(3) as pool:
        appenders = [pool.submit(append, range(start, start + 20)) for start in (10, 30)]
        for job in [*appenders, pool.submit(stamp)]:
            job.result()
    pixels = zm.open_image(out)[...]
    assert sorted(pixels[:, 1, 1]) == [1, *range(10, 50)]
    assert_levels(out, model.pyramid(pixels, (1, 2, 2), 2))


def test_a_reader_distinguishes_an_append_from_an_overwrite(out):
    zm.write_image(noise((2, 4, 4)), out, axes="tyx", chunks=(1, 4, 4))
    before = zm.open_image(out)._array
    zm.open_image(out, "r+").append(noise((4, 4)))
    before.read([(0, 1, 1)] * 3, np.empty((1, 1, 1), "uint16"), 1)
    zm.write_image(noise((5, 4, 4)), out, axes="tyx", chunks=(1, 4, 4), overwrite=True)
    with pytest.raises(OSError, match="replaced"):
        before.read([(0, 1, 1)] * 3, np.empty((1, 1, 1), "uint16"), 1)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_an_append_updates_consolidated_metadata(out, version):
    image = zm.create_image(out, (0, 4, 4), "uint16", axes="tyx", version=version)
    zarr.consolidate_metadata(out)
    image.append(noise((3, 4, 4)))
    assert zarr.open_consolidated(out, mode="r")["0"].shape == (3, 4, 4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_images_in_one_consolidated_group_grow_concurrently(out):
    zarr.open_group(out, mode="w")
    images = [zm.create_image(out / name, (0, 4, 4), "uint16", axes="tyx") for name in "abcdef"]
    zarr.consolidate_metadata(out)
    with ThreadPoolExecutor(6) as pool:
        for length in range(1, 20):
            list(pool.map(lambda image: image.append(noise((4, 4))), images))
            assert {group["0"].shape[0] for _, group in zarr.open_consolidated(out, mode="r").groups()} == {
                length
            }
    assert zm.verify(out).ok


def test_a_dask_view_stays_valid_after_an_append(out):
    image = zm.create_image(out, (0, 4, 4), "uint16", axes="tyx")
    image.append(noise((2, 4, 4)))
    lazy = image.to_dask()
    image.append(noise((4, 4)))
    np.testing.assert_array_equal(lazy.compute(), noise((2, 4, 4)))


def test_build_pyramid_removes_the_frames_of_a_failed_append(out):
    image = zm.create_image(out, (1, 4, 4), "uint16", axes="tyx", levels=2)
    (out / "1/c").mkdir()
    (out / "1/c/1").write_text("in the way")
    with pytest.raises(OSError):
        image.append(noise((4, 4)))
    (out / "1/c/1").unlink()
    assert (out / "0/c/1/0/0").exists()
    assert len(zm.build_pyramid(out, levels=3)) == 1 and zm.verify(out).ok


def test_a_copy_made_of_hard_links_keeps_its_length(out, tmp_path):
    image = zm.create_image(out, (1, 4, 4), "uint16", axes="tyx", levels=2)
    before = files(shutil.copytree(out, tmp_path / "copy", copy_function=os.link))
    for _ in range(11):
        image.append(noise((4, 4)))
    assert files(tmp_path / "copy") == before
    assert [len(level) for level in zm.open_image(out).levels] == [12, 12]
