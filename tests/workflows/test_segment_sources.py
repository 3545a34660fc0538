"""`segment` on other sources, several channels and other processes."""

import os
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import zarramid as zm
from helpers import files, message_of, noise
from lazy import Counted, local_cluster
from yokogawa import grid, make

PIXELS = ndimage.uniform_filter(noise((3, 60, 70)), (1, 3, 3))
OPTIONS = {"blocks": 20, "halo": 2}


@pytest.fixture
def image(out):
    return zm.write_image(PIXELS, out, axes="cyx", channels=["a", "b", "c"], scale=0.5, levels=2, chunks=16)


def bright(pixels):
    return pixels > 55


def objects(mask, min_size=0):
    ids = ndimage.label(mask)[0]
    return ndimage.label(mask & (np.bincount(ids.ravel())[ids] >= min_size))[0]


def test_small_objects_are_dropped_after_stitching(image):
    for _ in range(2):
        labels = zm.segment(bright, image, "ids", channel="b", min_size=12, resume=True, **OPTIONS)
    np.testing.assert_array_equal(labels[...], objects(PIXELS[1] > 55, 12))
    assert 0 < np.max(labels) < objects(PIXELS[1] > 55).max()
    with pytest.raises(FileExistsError):
        zm.segment(bright, image, "ids", channel="b", min_size=13, resume=True, **OPTIONS)


def test_a_list_of_channels_keeps_its_axis_and_order(image):
    labels = zm.segment(lambda pixels: pixels[0] > pixels[1], image, "ids", channel=["c", 0], **OPTIONS)
    np.testing.assert_array_equal(labels[...], objects(PIXELS[2] > PIXELS[0]))
    zm.segment(lambda pixels: np.ones(pixels.shape[1:], bool), image, "one", channel=["b"])
    assert 'no channel "d"' in message_of(ValueError, zm.segment, bright, image, "x", channel=["a", "d"])


def test_a_lazy_source_is_computed_once_under_the_halos(image):
    calls = []
    source = zm.map_blocks(lambda pixels, block: calls.append(block.number) or pixels + 5, image, blocks=25)
    labels = zm.segment(bright, image, "ids", source=source, channel="b", **OPTIONS)
    np.testing.assert_array_equal(labels[...], objects(PIXELS[1] > 50))
    assert sorted(calls) == list(range(9, 18))


def test_a_dask_source_has_the_channels_of_the_image(image, tmp_path):
    source = Counted(PIXELS + 5, (3, 25, 25), tmp_path)
    labels = zm.segment(bright, image, "ids", source=source.array, channel="b", **OPTIONS)
    np.testing.assert_array_equal(labels[...], objects(PIXELS[1] > 50))
    source.assert_once()


def test_a_resume_tells_two_selections_apart(image):
    zm.segment(np.isfinite, image, "ids", source=zm.select(image, c=0))
    with pytest.raises(FileExistsError):
        zm.segment(np.isfinite, image, "ids", source=zm.select(image, c=1), resume=True)


def test_a_source_has_the_shape_of_a_level(image):
    labels = zm.segment(bright, image, "ids", source=zm.select(image, level=1, c=0))
    assert (labels.shape, labels.scale) == ((30, 35), (1, 1))
    assert "a level's shape" in message_of(ValueError, zm.segment, bright, image, "x", source=PIXELS[0, 1:])
    corner = zm.select(image, c=0, y=slice(30), x=slice(35))
    assert "only a part" in message_of(ValueError, zm.segment, bright, image, "x", source=corner)
    assert "level doesn't apply" in message_of(
        ValueError, zm.segment, bright, image, "x", source=image, level=1
    )


def test_any_scheduler_gives_the_same_files(scheduler, image, tmp_path):
    copy = zm.write_image(image, tmp_path / "copy", levels=2, chunks=16)
    for target, where in [(image, None), (copy, scheduler)]:
        source, options = (
            zm.map_blocks(np.negative, target, blocks=32),
            {**OPTIONS, "min_size": 3, "scheduler": where},
        )
        zm.segment(bright, target, "stored", channel="c", level=1, **options)
        zm.segment(
            lambda pixels: pixels[0] > pixels[1], target, "lazy", source=source, channel=[2, 0], **options
        )
    assert files(Path(image.path, "labels")) == files(Path(copy.path, "labels"))


def test_a_resume_on_a_cluster_runs_only_the_missing_blocks(client, image, tmp_path):
    def failing(pixels, block):
        with open(tmp_path / "calls", "a") as file:
            file.write(f"{block.number}\n")
        return pixels > 55 if block.number < 7 or (tmp_path / "mended").exists() else 1 / 0

    with pytest.raises(ZeroDivisionError):
        zm.segment(failing, image, "ids", channel=0, threads=1, **OPTIONS)
    (tmp_path / "calls").rename(tmp_path / "mended")
    reports = []
    options = {
        "channel": 0,
        "resume": "job",
        "scheduler": client,
        "progress": lambda *both: reports.append(both),
    }
    labels = zm.segment(failing, image, "ids", **options, **OPTIONS)
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == list(range(7, 12))
    np.testing.assert_array_equal(labels[...], objects(PIXELS[0] > 55))
    assert reports == sorted(reports) and reports[-1][0] == reports[-1][1]


@pytest.mark.slow
def test_each_worker_loads_one_model_and_calls_it_once_at_a_time(image, tmp_path):
    from distributed import Client

    class Model:
        def __init__(self):
            self.gpu = threading.Lock()
            with open(tmp_path / "loads", "a") as file:
                file.write(f"{os.getpid()}\n")

        def __call__(self, pixels):
            assert self.gpu.acquire(blocking=False)
            time.sleep(0.02)
            self.gpu.release()
            return pixels > 55

    with local_cluster(threads_per_worker=3) as cluster, Client(cluster, set_as_default=False) as client:
        options = {"blocks": 10, "concurrency": 1}
        mask = zm.map_blocks(Model, image, dtype=bool, **options)
        for run in [
            lambda: zm.segment(Model, image, "ids", channel=0, scheduler=client, **options),
            lambda: [zm.write_image(mask, tmp_path / name, scheduler=client) for name in "ab"],
        ]:
            run()
            loads = Counter((tmp_path / "loads").read_text().split())
            assert set(loads.values()) == {1} and str(os.getpid()) not in loads
            (tmp_path / "loads").unlink()


def test_a_lazy_plate_is_the_source_of_a_plate(tmp_path, out):
    plate = zm.write_plate(make(tmp_path / "in", grid([(2, 3), (2, 4)])), out)
    zm.segment(
        lambda pixels: pixels % 4 == 0, plate, "ids", source=zm.map_blocks(np.invert, plate), channel=0
    )
    for (image,) in plate.wells.values():
        np.testing.assert_array_equal(image.labels["ids"][...], objects(~image[0] % 4 == 0))
    assert "the source of a plate" in message_of(TypeError, zm.segment, bright, plate, "x", source=image)
