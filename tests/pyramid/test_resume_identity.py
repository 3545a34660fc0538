"""`resume` never reuses another job's pixels, and a late failure keeps the finished work."""

import os
from itertools import count

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage

import zarramid as zm
from helpers import assert_same_bits, cli, files, noise, write_table
from yokogawa import grid, make

PIXELS = noise((64, 64))
OPTIONS = {"chunks": 16, "levels": 2, "resume": True}


class Stop(Exception):
    pass


def stopping(function, after):
    calls = count()

    def stop(*args):
        if next(calls) >= after:
            raise Stop
        return function(*args)

    return stop


def tiff(pixels, folder):
    path = folder / f"{pixels.sum()}.tif"
    tifffile.imwrite(path, pixels)
    # As after `cp -p`, the file is older than any result.
    os.utime(path, (1, 1))
    return path


STORED = {
    "numpy": lambda pixels, _: pixels,
    "tiff": tiff,
    "zarr-python": lambda pixels, _: zarr.create_array({}, data=pixels),
    "image": lambda pixels, folder: zm.write_image(pixels, folder / str(pixels.sum()), resume=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", STORED)
@pytest.mark.parametrize("what", ["image", "labels", "array", "well"])
def test_a_source_that_differs_in_one_pixel_is_a_different_job(kind, what, tmp_path, out):
    def write(pixels):
        source = STORED[kind](pixels, tmp_path)
        match what:
            case "image":
                zm.write_image(source, out, name="it", channels=[zm.Channel("a", window=(0, 9))], **OPTIONS)
            case "labels":
                zm.write_labels(source, zm.write_image(PIXELS, out, **OPTIONS), "ids", resume=True)
            case "array":
                zm.write_array(source, out, chunks=16, resume=True)
            case "well":
                zm.write_plate({"A01": source}, out, channels=[zm.Channel("a", window=(0, 9))], **OPTIONS)

    other = PIXELS.copy()
    other[37, 5] += 1
    write(PIXELS)
    before = files(out)
    write(PIXELS)
    with pytest.raises(FileExistsError, match=r"pixels at \[32:48, 0:16\] are not those"):
        write(other)
    assert files(out) == before


@pytest.mark.slow
@pytest.mark.parametrize("dest", ["out.ome.zarr", "out.ozx"])
def test_an_edit_anywhere_in_a_large_file_is_found(dest, tmp_path):
    pixels = np.lib.format.open_memmap(tmp_path / "in.npy", "w+", "uint8", (70, 1024, 1024))
    pixels[:, 0, 0] = 1
    arguments = ["convert", "in.npy", dest, "--axes=zyx", "--levels=1", "--codec=blosc-lz4", "--resume"]
    cli(*arguments, cwd=tmp_path)
    cli(*arguments, cwd=tmp_path)
    pixels[41, 900, 3] = 1
    os.utime(tmp_path / "in.npy")
    assert "is finished, but" in cli(*arguments, cwd=tmp_path, code=1).stderr


def test_a_chunk_that_was_set_to_fill_is_an_edit(tmp_path, out):
    source = zm.write_image(PIXELS, tmp_path / "in", chunks=16)
    zm.segment(lambda block: block > 50, source, "ids", blocks=16, resume=True)
    with zm.open_image(source.path, "r+") as live:
        live[:16, :16] = 0
    with pytest.raises(FileExistsError, match="last changed"):
        zm.segment(lambda block: block > 50, source, "ids", blocks=16, resume=True)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["tables/fields/table.csv", "tables/new/table.csv", "notes.txt", "0/README"])
def test_a_copy_is_not_finished_once_its_source_has_gained_something(file, tmp_path, out):
    source = tmp_path / "in"
    zm.write_image(PIXELS, source)
    write_table(source, "fields", {"a": (0, 0, 4, 4)})
    (source / "0/README").write_text("old")
    cli("convert", source, out)
    os.utime(source / "0/README")
    assert "finished already" in cli("convert", source, out, "--resume").stderr
    (source / file).parent.mkdir(exist_ok=True)
    (source / file).write_text("new")
    assert str(source / file) in cli("convert", source, out, "--resume", code=1).stderr


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("kind", ["dask", "map_blocks"])
def test_another_function_is_refused_unless_the_job_is_named(kind, is_finished, tmp_path, out):
    def write(function, **options):
        lazy = image.to_dask().rechunk(16).map_blocks(function, meta=PIXELS[:0, :0])
        source = lazy if kind == "dask" else zm.map_blocks(function, image, blocks=16)
        return zm.write_image(source, out, threads=1, **OPTIONS | options)

    image = zm.write_image(PIXELS, tmp_path / "in")
    if is_finished:
        write(lambda block: block + 1)
    else:
        with pytest.raises(Stop):
            write(stopping(lambda block: block + 1, 9))
    before = files(out)
    with pytest.raises((ValueError, FileExistsError), match='resume="NAME"'):
        write(lambda block: block + 2)
    assert files(out) == before
    # At most two blocks are compared, and none of a named job.
    write(stopping(lambda block: block + 1, 2 + 7 * (not is_finished)))
    assert_same_bits(write(stopping(None, 0), resume="the same")[...], PIXELS + 1)


def test_a_sparse_result_is_compared_where_it_has_pixels(out):
    pixels = np.zeros((256, 256), "uint8")
    pixels[200:203, 17:20] = 1
    zm.write_image(da.from_array(pixels, 16), out, **OPTIONS)
    with pytest.raises(FileExistsError, match="not those of this computation"):
        zm.write_image(da.from_array(pixels, 16) * 2, out, **OPTIONS)


@pytest.mark.parametrize(
    "change",
    [
        {"blocks": 16},
        {"halo": 2},
        {"stitch": False},
        {"channel": 1},
        {"dtype": "uint16"},
        {"fn": lambda it: it > 60},
    ],
)
def test_another_segmentation_is_refused(change, out):
    image = zm.write_image(noise((2, 64, 64)), out, axes="cyx")
    settings = {
        "fn": lambda it: it > 50,
        "image": image,
        "name": "ids",
        "channel": 0,
        "blocks": 32,
        "halo": 1,
    }
    for _ in range(2):
        zm.segment(resume=True, **settings)
    before = files(out)
    with pytest.raises(FileExistsError, match="overwrite"):
        zm.segment(resume=True, **settings | change)
    assert files(out) == before


def test_an_interrupted_segmentation_is_not_finished_by_another_function(out):
    image = zm.write_image(PIXELS, out)
    with pytest.raises(Stop):
        zm.segment(stopping(lambda block: block > 50, 9), image, "ids", blocks=16, threads=1)
    with pytest.raises(ValueError, match='resume="NAME"'):
        zm.segment(lambda block: block > 60, image, "ids", blocks=16, resume=True)
    labels = zm.segment(lambda block: block > 50, image, "ids", blocks=16, resume=True)
    assert_same_bits(labels[...], ndimage.label(PIXELS > 50)[0].astype("uint32"))


@pytest.mark.parametrize("lacking", [{"ZIndex": 2}, {"FieldIndex": 2}, {"Ch": 2}])
def test_a_well_that_has_gained_images_is_not_finished(lacking, tmp_path, out):
    records = grid([(2, 3), (2, 4)])
    late = [it for it in records if it["Column"] == 4 and lacking.items() <= it.items()]
    early = [it for it in records if it not in late]
    zm.write_plate(make(tmp_path / "in", early), out, resume=True)
    folder = make(tmp_path / "in", early + late)
    with pytest.raises(FileExistsError, match=r"B/04.*overwrite"):
        zm.write_plate(folder, out, resume=True)
    plate = zm.write_plate(folder, out, wells=["B04"], overwrite=True)
    assert_same_bits(plate.wells["B/04"][0][...], folder.expected("B/04"))


@pytest.mark.parametrize("name", ["in.npy", "in.zarr"])
def test_a_source_that_changes_during_the_write_fails_it(name, tmp_path, out):
    def change(block):
        stored = np.load(source, mmap_mode="r+") if name == "in.npy" else zarr.open_array(source, mode="r+")
        stored[0, 0] += 1
        os.utime(source)
        return block

    source = tmp_path / name
    np.save(source, PIXELS) if name == "in.npy" else zarr.create_array(source, data=PIXELS)
    with pytest.raises(OSError, match=f"{name}: it was changed while it was read"):
        zm.write_image(zm.map_blocks(change, source, blocks=32), out, threads=1)
    with pytest.raises((zm.IncompleteError, FileNotFoundError)):
        zm.open_image(out)


@pytest.mark.parametrize("lost", ["0/c/1/1", "labels/ids/0/c/1/1"])
def test_an_image_and_its_labels_come_from_the_same_computation_of_a_block(lost, out):
    def write(limit, **options):
        model = stopping(lambda block: block + next(attempts), limit)
        lazy = da.from_array(np.ones((64, 64), "uint16"), 16).map_blocks(model, meta=PIXELS[:0, :0])
        return zm.write_image(
            lazy, out, labels={"ids": lazy * 2}, scheduler="synchronous", **OPTIONS | options
        )

    attempts = count()
    with pytest.raises(Stop):
        write(15)
    (out / lost).unlink()
    image = write(99, resume="not repeatable")
    assert_same_bits(image.labels["ids"][...], image[...] * 2)


def test_a_damaged_source_chunk_costs_no_finished_work(tmp_path, out):
    source = zm.write_image(PIXELS, tmp_path / "in", chunks=16, levels=1)
    last = tmp_path / "in/0/c/3/3"
    whole, calls = last.read_bytes(), []
    last.write_bytes(whole[:-9])
    doubled = zm.map_blocks(lambda block: calls.append(1) or block * 2, source, blocks=16)
    with pytest.raises(zm.FormatError, match=r"0/c/3/3.*run it again with resume"):
        zm.write_image(doubled, out, threads=1, **OPTIONS)
    last.write_bytes(whole)
    assert_same_bits(zm.write_image(doubled, out, **OPTIONS | {"resume": "double"})[...], PIXELS * 2)
    assert len(calls) == 16


@pytest.mark.parametrize("fault", ["table", "labels", "fraction"])
def test_what_can_be_checked_is_checked_before_any_pixel(fault, tmp_path, out):
    source, progress = tmp_path / "in", []
    zm.write_image(PIXELS, source, labels={"ids": PIXELS}, chunks=16)
    write_table(source, "fields", {"a": (0, 0, 4, 4)})
    match fault:
        case "table":
            (source / "tables/fields/lost.csv").symlink_to("nowhere")
        case "labels":
            (source / "labels/ids/0/c/3/3").unlink()
    more = {"labels": {"more": PIXELS / 2}} if fault == "fraction" else {}
    with pytest.raises((zm.FormatError, TypeError)):
        zm.write_image(source, out, progress=lambda done, _: progress.append(done), **more)
    assert not any(progress) and not out.exists()
