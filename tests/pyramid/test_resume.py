"""Resuming an interrupted write."""

import os
import resource

import dask
import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr

import zarramid as zm
from helpers import cli, edit_json, files, noise
from lazy import Counted

PIXELS = noise((4, 40, 50))
PIXELS[:, :10, :20] = 0
OPTIONS = {"axes": "zyx", "levels": 3, "factors": (2, 2, 2), "chunks": (1, 10, 10)}


class Stop(Exception):
    pass


def interrupt(out, after=48, pixels=PIXELS, write=zm.write_image, **options):
    """Starts a write of 80 blocks, and interrupts it after `after` of them."""
    left = iter(range(after))

    def count_down(_):
        if next(left, None) is None:
            raise Stop

    source = Counted(pixels, (1, 10, 10), out.parent, count_down)
    with pytest.raises(Stop, match="Run it again with resume"):
        write(
            source.array,
            out,
            scheduler="synchronous",
            **(OPTIONS if write is zm.write_image else {}) | options,
        )
    return source


def clean(tmp_path, **options):
    return files(zm.write_image(PIXELS, tmp_path / "clean", **OPTIONS | options).path)


@pytest.mark.parametrize(("resume", "compared"), [("the same", 0), (True, 2)])
def test_only_the_remaining_blocks_are_computed(resume, compared, scheduler, tmp_path, out):
    interrupt(out)
    source = Counted(PIXELS, (1, 10, 10), tmp_path)
    zm.write_image(source.array, out, resume=resume, scheduler=scheduler, **OPTIONS)
    assert list(source.calls.values()) == [1] * (32 + compared)
    assert files(out) == clean(tmp_path)


def test_with_shards_only_the_open_ones_are_redone(scheduler, tmp_path, out):
    interrupt(out, shards=(2, 20, 10))
    source = Counted(PIXELS, (1, 10, 10), tmp_path)
    zm.write_image(source.array, out, resume="the same", scheduler=scheduler, shards=(2, 20, 10), **OPTIONS)
    assert 32 <= len(source.calls) <= 32 + 4
    assert files(out) == clean(tmp_path, shards=(2, 20, 10))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["numpy", "unaligned", "array-like", "tiff", "deferred"])
def test_any_source_can_finish_the_write(kind, tmp_path, out):
    interrupt(out)
    tifffile.imwrite(tmp_path / "in.tif", PIXELS, photometric="minisblack", compression="zlib")
    source = {
        "numpy": PIXELS,
        "array-like": zarr.create_array(tmp_path / "in.zarr", data=PIXELS, chunks=(3, 7, 9)),
        "tiff": tmp_path / "in.tif",
    }.get(kind, da.from_array(PIXELS, (3, 13, 17)))
    dask.compute(zm.write_image(source, out, resume=True, compute=kind != "deferred", **OPTIONS))
    assert files(out) == clean(tmp_path)


def test_an_array_and_labels_resume_too(tmp_path, out):
    def write_labels(source, path, **options):
        return zm.write_labels(source, path, "ids", **options)

    zm.write_image(PIXELS, out, **OPTIONS)
    for write, path in [(write_labels, out), (zm.write_array, tmp_path / "array")]:
        interrupt(path, write=write, chunks=(1, 10, 10))
        source = Counted(PIXELS, (1, 10, 10), tmp_path)
        for _ in range(2):
            np.testing.assert_array_equal(
                write(source.array, path, chunks=(1, 10, 10), resume="the same")[...], PIXELS
            )
        assert sum(source.calls.values()) == 32


def test_an_unfinished_image_says_how_far_it_got(out):
    interrupt(out)
    with pytest.raises(zm.IncompleteError, match=r"60% \(48 of 80 files.*resume=True"):
        zm.open_image(out)
    with pytest.raises(FileNotFoundError):
        zarr.open_group(out, mode="r")
    with pytest.raises(FileExistsError, match=r"unfinished write.*resume=True"):
        zm.write_image(PIXELS, out, **OPTIONS)
    assert "60%" in cli("info", out, code=1).stderr


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: b"", lambda data: bytes(len(data)), None]
)
def test_a_damaged_file_is_redone(damage, tmp_path, out):
    done = list(interrupt(out).calls)[:48]
    victim = max(path for path in (out / "0").rglob("*") if path.is_file())
    victim.write_bytes(damage(victim.read_bytes())) if damage else victim.unlink()
    for unlogged in (out / "1/c/0/0/0", out / "0/c/3/0/0"):
        unlogged.parent.mkdir(parents=True, exist_ok=True)
        unlogged.write_bytes(b"torn")
    source = Counted(PIXELS, (1, 10, 10), tmp_path)
    zm.write_image(source.array, out, resume="the same", **OPTIONS)
    redone = {f"({', '.join(victim.parts[-3:])})", "(3, 0, 0)"}
    assert set(source.calls) == {str(block) for block in np.ndindex(4, 4, 5)} - set(done) | redone
    assert files(out) == clean(tmp_path)


@pytest.mark.parametrize("name", ["journal.json", "*/done-*"])
def test_torn_journal_records_only_cause_recomputation(name, tmp_path, out):
    interrupt(out, pixels=PIXELS + 1 if name == "journal.json" else PIXELS)
    (record,) = (out / ".zarramid").glob(name)
    record.write_bytes(record.read_bytes()[:100] + bytes(50))
    zm.write_image(PIXELS, out, resume=True, **OPTIONS)
    assert files(out) == clean(tmp_path)


def test_a_journal_of_a_newer_format_is_left_alone(out):
    interrupt(out)
    edit_json(out / ".zarramid/journal.json", lambda journal: journal.update(version=2))
    before = files(out)
    with pytest.raises(zm.FormatError, match="newer zarramid"):
        zm.write_image(PIXELS, out, overwrite=True, **OPTIONS)
    assert files(out) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"chunks": (1, 20, 10)}, r"its chunks is \[1,10,10\], not \[1,20,10\]"),
        ({"levels": 2}, "its levels has 3 entries, not 2"),
        ({"scale": 2}, "its scale is"),
        ({"method": "max"}, 'its method is "mean", not "max"'),
        ({"resume": "other"}, 'is the job "first", not "other"'),
    ],
)
def test_another_plan_is_refused(change, message, out):
    interrupt(out, resume="first")
    before = files(out)
    with pytest.raises(ValueError, match=message):
        zm.write_image(PIXELS, out, **OPTIONS | {"resume": True} | change)
    assert files(out) == before


def test_a_source_that_gives_other_pixels_at_the_seam_is_refused(tmp_path, out):
    interrupt(out)
    with pytest.raises(ValueError, match="differ from those that the interrupted write stored"):
        zm.write_image(da.from_array(PIXELS + 1, (3, 13, 17)), out, resume="the same", **OPTIONS)


def test_a_finished_write_is_left_alone(tmp_path, out):
    zm.write_image(PIXELS, out, resume=True, **OPTIONS)
    source, before = Counted(PIXELS, 10, tmp_path), (out / "zarr.json").stat()
    zm.write_image(source.array, out, resume="the same", **OPTIONS)
    image = zm.write_image(source.array, out, resume="the same", compute=False, **OPTIONS)
    assert not source.calls and (out / "zarr.json").stat().st_ino == before.st_ino
    assert files(out) == clean(tmp_path)
    assert zm.write_labels(PIXELS, image, "ids", compute=False).compute().shape == PIXELS.shape
    for change in [{"codec": "zstd"}, {"channels": ["DAPI"]}, {"attrs": {"a": 1}}]:
        with pytest.raises(FileExistsError, match="not what this write would make"):
            zm.write_image(PIXELS, out, resume=True, **OPTIONS | change)


def test_named_overwrites_are_applied_once(out):
    image = zm.write_image(PIXELS, out, **OPTIONS)
    with pytest.raises(ValueError, match="give the job a name"):
        zm.write_image(PIXELS, out, overwrite=True, resume=True, **OPTIONS)
    for job in ["a", "a", "b", "a", "b"]:
        zm.write_image(image[...] + 1, out, overwrite=True, resume=job, **OPTIONS)
    assert len(zm.build_pyramid(out, levels=2, resume="a").levels) == 2
    np.testing.assert_array_equal(image[...], PIXELS + 2)
    assert image.attrs == {"zarramid": {"jobs": ["a", "b"]}}
    assert zm.write_image(image, out, overwrite=True).attrs == {}


def test_an_interrupted_overwrite_is_not_lost_to_another_job(out):
    zm.write_image(PIXELS + 1, out, **OPTIONS)
    interrupt(out, overwrite=True, resume="job")
    for other in [lambda: zm.build_pyramid(out), lambda: zm.write_image(PIXELS, out, resume=True, **OPTIONS)]:
        with pytest.raises(FileExistsError, match="an overwrite of it was interrupted"):
            other()
    zarr.open_group(out).attrs["meanwhile"] = 1
    image = zm.write_image(PIXELS, out, overwrite=True, resume="job", **OPTIONS)
    np.testing.assert_array_equal(image[...], PIXELS)
    assert image.attrs["meanwhile"] == 1


@pytest.mark.parametrize("name", ["in.npy", "in.zarr"])
def test_the_command_resumes_unless_the_source_has_changed(name, tmp_path, out):
    pixels, source = noise((4, 200, 200)), tmp_path / name
    pixels[:2] = 1
    np.save(source, pixels) if name == "in.npy" else zarr.create_array(
        source, data=pixels, chunks=(1, 200, 200)
    )
    arguments = [
        "convert",
        source,
        out,
        "--axes",
        "zyx",
        "--chunks",
        "1,200,200",
        "--threads",
        "1",
        "--resume",
    ]
    full = cli(*arguments, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert "File too large" in full.stderr and "run it again with resume" in full.stderr

    def set_first_pixel(value):
        stored = np.load(source, mmap_mode="r+") if name == "in.npy" else zarr.open_array(source, mode="r+")
        stored[0, 0, 0] = value
        os.utime(source)

    set_first_pixel(2)
    assert "has other pixels at [0:1, 0:200, 0:200]" in cli(*arguments, code=2).stderr
    set_first_pixel(1)
    assert "in 2 files" in cli(*arguments).stderr
    assert "finished already" in cli(*arguments).stderr
    np.testing.assert_array_equal(zm.open_image(out)[...], pixels)


def test_a_named_job_does_not_resume_an_unnamed_job(out):
    zm.write_image(PIXELS, out, **OPTIONS)
    interrupt(out, pixels=PIXELS * 2, overwrite=True)
    with pytest.warns(UserWarning, match="was another job, and is discarded"):
        image = zm.write_image(
            da.from_array(PIXELS + 1, (1, 10, 10)), out, overwrite=True, resume="job", **OPTIONS
        )
    np.testing.assert_array_equal(image[...], PIXELS + 1)


def test_another_series_is_another_source(tmp_path, out):
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        for seed in (0, 1):
            file.write(np.concatenate([np.full((200, 200), 1 + seed, "uint16"), noise((200, 200))]))
    arguments = [
        "convert",
        tmp_path / "in.tif",
        out,
        "--chunks",
        "200",
        "--threads",
        "1",
        "--resume",
        "--series",
    ]
    cli(*arguments, 0, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert "another source" in cli(*arguments, 1, code=2).stderr
