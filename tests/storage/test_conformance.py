"""What every kind of store must do. Each test runs on a folder and on a bucket."""

import io
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import imagecodecs
import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import assert_same_bits, cli, files, message_of, noise
from lazy import Counted
from model import pyramid
from yokogawa import FIELD, grid, make

pytestmark = pytest.mark.slow

PIXELS = noise((4, 50, 70))
LAYOUT = {"axes": "zyx", "levels": 3, "chunks": (2, 16, 32)}


def write(place, source=PIXELS, name="it", **options):
    return zm.write_image(source, place / name, **{**LAYOUT, **place.options, **options})


def assert_pyramid(place, pixels, name="it", method="mean"):
    """Checks that zarr-python reads the pyramid of these pixels, and that no temporary files remain."""
    group = place.zarr(name)
    for number, level in enumerate(pyramid(pixels, (1, 2, 2), 3, method)):
        assert_same_bits(group[str(number)][...], level)
    assert not [path for path in place.files(name) if ".zarramid" in path]


def overwritten(place):
    write(place, noise((4, 50, 70), seed=1), labels={"ids": PIXELS % 3}, levels=4, chunks=(1, 8, 64))
    write(place, overwrite=True, version="0.4", children="drop")


def relevelled(place):
    zm.build_pyramid(write(place, levels=1, labels={"ids": PIXELS % 3}), levels=3)


def appended(place):
    with zm.create_image(place / "it", (0, 50, 70), "uint16", **LAYOUT, **place.options) as image:
        for part in (PIXELS[0], PIXELS[1:]):
            image.append(part)


def mosaic(place):
    options = {"leading_shape": (4,), **LAYOUT, **place.options}
    with zm.create_mosaic(place / "it", "uint16", **options) as scan:
        scan.add(PIXELS[:, :, 40:], y=0, x=0)
        scan.flush()
        scan.add(PIXELS[:, :, :40], y=0, x=-40)
        scan.reserve = ((0, 50), (-40, 30))


JOBS = {
    "plain": write,
    "shards": lambda place: write(place, shards=(4, 32, 64), codec="zstd:3"),
    "0.4": lambda place: write(place, version="0.4", labels={"ids": PIXELS % 3}),
    "0.6": lambda place: write(place, version="0.6", sync=True),
    "dask": lambda place: write(place, da.from_array(PIXELS, (3, 20, 25)), shards=(2, 32, 64)),
    "deferred": lambda place: dask.compute(write(place, da.from_array(PIXELS, 30), compute=False)),
    "labels": lambda place: zm.write_labels(PIXELS % 3, write(place), "two words+ü"),
    "segment": lambda place: zm.segment(
        lambda a: a > 50, write(place), "ids", blocks=(4, 32, 32), halo=2, stitch=True
    ),
    "overwrite": overwritten,
    "pyramid": relevelled,
    "append": appended,
}


@pytest.mark.parametrize("job", JOBS)
def test_an_image_is_written_and_read_back(job, place):
    JOBS[job](place)
    assert_pyramid(place, PIXELS)
    image = zm.open_image(place / "it", **place.options)
    assert str(image.path) == place / "it"
    assert_same_bits(image[1:3, 7:45:3, 30:], PIXELS[1:3, 7:45:3, 30:])
    assert zm.verify(place / "it", **place.options).problems == []


@pytest.mark.parametrize("job", [*JOBS.values(), mosaic], ids=[*JOBS, "mosaic"])
def test_a_bucket_gets_the_bytes_of_a_folder(job, folder, bucket):
    job(folder)
    job(bucket)
    assert len(folder.files()) > 8 and bucket.files() == folder.files()


def test_a_plate_gets_the_same_bytes_from_a_bucket_to_a_bucket(folder, bucket):
    flat = np.full(FIELD, 3)
    flat[0, 0] = 4
    bucket.put(
        {f"in/{name}": data for name, data in files(make(folder.root / "in", grid([(2, 3), (4, 5)]))).items()}
    )
    for place in (folder, bucket):
        plate = zm.write_plate(place / "in", place / "plate", levels=2, **place.options)
        zm.segment(lambda a: a % 3, plate, "ids", channel=0)
        zm.correct_illumination(plate, {"GFP": flat}, in_place=True)
        assert list(zm.open_plate(place / "plate", **place.options).wells) == ["B/03", "D/05"]
        assert zm.verify(place / "plate", **place.options).ok
    assert bucket.files("plate") == folder.files("plate")


def test_dask_workers_write_and_read_each_block_once(place, scheduler, tmp_path):
    source = Counted(PIXELS, (3, 20, 25), tmp_path)
    image = write(place, source.array, shards=(2, 32, 64), scheduler=scheduler)
    source.assert_once()
    assert_pyramid(place, PIXELS)
    assert image.to_dask().sum().compute(scheduler=scheduler) == PIXELS.sum()
    assert image.levels[0].stats(scheduler=scheduler).sum == PIXELS.sum()


def test_chunks_of_fill_are_absent(place):
    pixels = PIXELS * (np.arange(70) < 32).astype("uint16")
    assert_same_bits(write(place, pixels)[...], pixels)
    assert {name[-1] for name in place.files("it/0/c")} == {"0"}


def test_an_array_and_a_group_of_zarr_python(place):
    array = zm.write_array(PIXELS, place / "array", chunks=(2, 16, 32), **place.options)
    assert_same_bits(place.zarr("array")[...], pickle.loads(pickle.dumps(array))[...])
    group = place.zarr("it", "w")
    group.attrs["mine"] = 1
    zm.write_image(place.zarr("array"), group, **LAYOUT)
    assert_pyramid(place, PIXELS)
    assert group.attrs["mine"] == 1 and "ome" in group.attrs


def test_files_are_sources(place, out):
    tiff, npy = io.BytesIO(), io.BytesIO()
    tifffile.imwrite(tiff, PIXELS, ome=True, metadata={"axes": "ZYX"}, tile=(16, 16), compression="zlib")
    np.save(npy, PIXELS)
    planes = {f"planes/a_z{z}.png": imagecodecs.png_encode(plane) for z, plane in enumerate(PIXELS)}
    place.put({"a.ome.tif": tiff.getvalue(), "a.npy": npy.getvalue(), **planes})
    for name in ("a.ome.tif", "a.npy", "planes/a_z{z}.png"):
        image = zm.write_image(place / name, out, axes="zyx", overwrite=True, **place.options)
        assert_same_bits(image[...], PIXELS)


def test_a_missing_source_or_an_occupied_destination_is_refused(place):
    with pytest.raises(FileNotFoundError):
        zm.open_image(place / "it", **place.options)
    write(place)
    place.put({"notes/a.txt": b"mine", "file": b"mine", "it2/b.txt": b"a neighbour"})
    before = place.files()
    for name, overwrite in [("it", False), ("notes", True), ("file", True)]:
        with pytest.raises(FileExistsError):
            write(place, name=name, overwrite=overwrite)
    write(place, overwrite=True)
    assert place.files() == before


def test_the_source_may_be_the_destination(place):
    image = write(place, labels={"ids": PIXELS % 3})
    for _ in range(2):
        write(place, image.to_dask() + 1, overwrite=True, resume="plus one")
    assert_pyramid(place, PIXELS + 1)
    assert_pyramid(place, PIXELS % 3, "it/labels/ids", "mode_nonzero")
    assert_same_bits(image[...], PIXELS + 1)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_failed_write_loses_nothing_and_resumes(place, overwrite, tmp_path):
    def fail(block):
        asked.append(block)
        if len(asked) == 12:
            raise KeyError("the model")

    asked = []
    options = {"overwrite": overwrite, "resume": "job", "scheduler": "synchronous"}
    if overwrite:
        write(place, PIXELS + 1)
    first, second = (Counted(PIXELS, (2, 16, 32), tmp_path, before) for before in (fail, None))
    with pytest.raises(KeyError, match="the model"):
        write(place, first.array, **options)
    if overwrite:
        assert_same_bits(place.zarr("it")["0"][...], PIXELS + 1)
    else:
        with pytest.raises(zm.IncompleteError):
            zm.open_image(place / "it", **place.options)
    write(place, second.array, **options)
    assert_pyramid(place, PIXELS)
    assert len(asked) == 12 and set(first.calls) & set(second.calls) == {str(asked[-1])}


@pytest.mark.parametrize("writer", ["thread", "process"])
def test_a_second_writer_is_refused(place, writer, tmp_path):
    begun, refused = threading.Event(), threading.Event()

    def hold(block):
        begun.set()
        assert refused.wait(60)
        return block

    np.save(tmp_path / "other.npy", PIXELS[0])
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(write, place, zm.map_blocks(hold, PIXELS))
        try:
            assert begun.wait(60)
            if writer == "thread":
                message = message_of(FileExistsError, write, place, overwrite=True)
            else:
                message = cli(
                    "convert", tmp_path / "other.npy", place / "it", "--overwrite", *place.flags, code=1
                ).stderr
        finally:
            refused.set()
        first.result()
    assert "another process is writing it" in message
    assert_pyramid(place, PIXELS)


def test_labels_that_are_written_at_once_are_all_listed(place):
    image = write(place)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: zm.write_labels(PIXELS % 3, image, name), "abcd"))
    assert sorted(place.zarr("it/labels").attrs["ome"]["labels"]) == list("abcd")


def test_damage_is_found_and_repaired(place):
    write(place)
    whole = place.files()
    place.remove("it/1/c/0/0/0")
    place.put({"it/2/c/1/0/0": b"torn"})
    assert len(zm.verify(place / "it", **place.options).problems) >= 2
    zm.verify(place / "it", repair=True, **place.options)
    assert place.files() == whole


def test_the_commands(place, tmp_path):
    np.save(tmp_path / "a.npy", PIXELS)
    cli("convert", tmp_path / "a.npy", place / "it", "--axes=zyx", "--levels=1", *place.flags)
    cli("pyramid", place / "it", "--levels=3", *place.flags)
    assert_pyramid(place, PIXELS)
    info, stats = (
        json.loads(cli(it, place / "it", "--json", *place.flags).stdout) for it in ("info", "stats")
    )
    assert len(info["levels"]) == 3 and str(PIXELS.sum()) in json.dumps(stats)
    cli("verify", place / "it", *place.flags)
    cli("thumbnail", place / "it", tmp_path / "a.png", *place.flags)
    cli("convert", place / "it", tmp_path / "back.ozx", *place.flags)
    back = zm.open_image(tmp_path / "back.ozx")
    assert_same_bits(back[...], PIXELS)
    assert_same_bits(imagecodecs.imread(Path(tmp_path, "a.png")), back.thumbnail())
