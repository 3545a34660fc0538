"""Durability, and correctness under a network file system's caching and locking."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import zarramid as zm
from helpers import ROOT, assert_same_bits, edit_json, files, noise, ome, write_table

PIXELS = noise((64, 64))
OPTIONS = {"chunks": 16, "levels": 2}


@pytest.fixture(scope="module")
def library():
    if sys.platform != "linux":
        pytest.skip("the file system is mocked with LD_PRELOAD")
    # pytest's own folders may be in memory, where code is not allowed to run.
    with tempfile.TemporaryDirectory() as folder:
        path, source = Path(folder, "mock.so"), ROOT / "tests/support/file_system.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source, "-ldl"], check=True)
        yield path


@pytest.fixture
def run(library, tmp_path):
    """Runs Python code on the mock, and gives the inodes that it has flushed."""

    def run(code, **variables):
        log = tmp_path / "flushed"
        log.write_text("")
        script = f"import os, numpy as np, zarramid as zm\nP, O = np.load('in.npy'), {OPTIONS}\n"
        script += f"{code}\nos._exit(0)"
        environment = os.environ | {"LD_PRELOAD": str(library), "FLUSHED": str(log), **variables}
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
        return set(map(int, log.read_text().split()))

    np.save(tmp_path / "in.npy", PIXELS)
    return run


WRITES = {
    "image": "zm.write_image(P, 'new/it', labels={'ids': P}, **O)",
    "version 0.4": "zm.write_image(P, 'new/it', version='0.4', **O)",
    "shards": "zm.write_image(P, 'new/it', shards=32, **O)",
    "dask": "import dask.array as da; zm.write_image(da.from_array(P, 24), 'new/it', **O)",
    "array": "zm.write_array(P, 'new/it', chunks=16)",
    "copy": "zm.write_image('old', 'new/it')",
    "plate": "zm.write_plate({'A01': P, 'B02': P}, 'new/it', **O)",
    "segment": "zm.segment(lambda block: block > 50, zm.write_image(P, 'new/it', **O), 'ids')",
    "pack": "os.mkdir('new'); zm.pack('old', 'new/it.ozx')",
    "command": "zm._core.main(['zarramid', 'convert', 'in.npy', 'new/it', '--chunks=16'], None)",
    "regions": "it = zm.create_image('new/it', P.shape, P.dtype, **O); it[...] = P; it.flush()",
    "new labels": "with zm.create_image('new/it', P.shape, P.dtype, **O) as it:\n"
    "    ids = zm.create_labels(it, 'ids'); ids[...] = P",
    "frames": "it = zm.create_image('new/it', (0, 64, 64), P.dtype, axes='tyx', levels=2)\n"
    "it.append(P); it.close()",
    "mosaic": "it = zm.create_mosaic('new/it', P.dtype, **O)\n"
    "it.add(P, y=0, x=0); it.add(P, y=-99, x=0); it.flush()",
}


@pytest.mark.slow
@pytest.mark.parametrize("write", WRITES)
def test_a_write_that_has_returned_is_on_disk(write, run, tmp_path):
    zm.write_image(PIXELS, tmp_path / "old", **OPTIONS)
    write_table(tmp_path / "old", "fields", {"a": (0, 0, 4, 4)})
    (tmp_path / "old/notes.txt").write_text("fixed in PFA")
    flushed = run(WRITES[write])
    made = [path for path in (tmp_path / "new").rglob("*") if ".zarramid" not in path.parts]
    assert made and [path for path in [tmp_path / "new", *made] if path.stat().st_ino not in flushed] == []


def test_scratch_output_waits_for_nothing(run):
    assert run("zm.write_image(P, 'it', sync=False, **O)") == set()


@pytest.mark.parametrize("how", [{"resume": True}, {"overwrite": True}])
@pytest.mark.parametrize("emptied", ["**/*", "zarr.json", "0/zarr.json", "0/c/1/*", "1/**/*", "labels/**/*"])
def test_an_image_that_a_loss_of_power_emptied_is_written_again(emptied, how, out):
    options = {"labels": {"ids": PIXELS}, **OPTIONS}
    whole = files(zm.write_image(PIXELS, out, sync=False, **options).path)
    for path in filter(Path.is_file, out.glob(emptied)):
        os.truncate(path, 0)
    assert not zm.verify(out).ok
    zm.write_image(PIXELS, out, **options, **how)
    assert files(out) == whole


@pytest.mark.parametrize("hidden", ["0/c/0/0", "1/c/0/0"])
def test_a_stale_negative_cache_entry_does_not_erase_another_writers_pixels(hidden, run, out):
    expected = np.zeros_like(PIXELS)
    with zm.create_image(out, PIXELS.shape, PIXELS.dtype, **OPTIONS) as other:
        other[:4, :4] = expected[:4, :4] = 9
        code = f"""
import ctypes
assert ctypes.CDLL(None).open64(os.environb[b'HIDDEN'], 0) < 0
with zm.open_image('{out}', 'r+') as image:
    image[8:12, 8:12] = 7
"""
        run(code, HIDDEN=str(out / hidden))
    expected[8:12, 8:12] = 7
    assert_same_bits(zm.open_image(out)[...], expected)
    assert zm.verify(out).ok


def test_a_well_that_another_machine_dropped_from_the_list_is_listed_again(out):
    zm.write_plate({"A01": PIXELS, "A02": PIXELS}, out)
    edit_json(out / "zarr.json", lambda it: it["attributes"]["ome"]["plate"]["wells"].pop())
    zm.write_plate({"A03": PIXELS}, out)
    assert [well["path"] for well in ome(out)["plate"]["wells"]] == ["A/01", "A/02", "A/03"]


def test_a_label_image_that_another_machine_dropped_from_the_list_is_listed_again(out):
    zm.write_image(PIXELS, out, labels={"a": PIXELS, "b": PIXELS})
    edit_json(out / "labels/zarr.json", lambda it: it["attributes"]["ome"]["labels"].pop())
    zm.write_labels(PIXELS, out, "c")
    assert sorted(ome(out / "labels")["labels"]) == ["a", "b", "c"]


def test_single_files_are_written_where_there_are_no_links_or_locks(run, tmp_path):
    code = """
zm.pack(zm.write_image(P, "a.zarr", **O), "packed.ozx")
for name in ("a.ozx", "a.ome.tif"):
    zm.convert("in.npy", name)
    zm.convert("a.zarr", name, overwrite=True)
zm.convert("in.npy", "each", each=True, report="report.csv")
"""
    run(code, EXFAT="1")
    for name in ("packed.ozx", "a.ozx", "a.ome.tif", "each/in.ome.zarr"):
        assert_same_bits(zm.open_image(tmp_path / name)[...], PIXELS)
    assert not [*tmp_path.glob(".*"), *tmp_path.glob("*.unpacked")]


REGION_WRITE = """
try:
    with zm.open_image("it", "r+") as image:
        image[0, 0] = 7
except (OSError, ValueError) as error:
    open("error", "w").write(str(error))
"""


@pytest.mark.parametrize("code", ["ENOSYS", "EOPNOTSUPP", "EINVAL", "ENOLCK"])
def test_images_are_written_where_locks_are_not_supported(code, run, tmp_path):
    run("zm.write_image(P, 'it', **O)" + REGION_WRITE, LOCK_ERROR=str(getattr(errno, code)))
    assert "this file system has none" in (tmp_path / "error").read_text()
    assert_same_bits(zm.open_image(tmp_path / "it")[...], PIXELS)


@pytest.mark.parametrize("code", ["ENOLCK", "EIO", "EINTR", "ETIMEDOUT", "ESTALE", "EACCES"])
def test_a_passing_failure_to_lock_is_retried(code, run, tmp_path):
    image = zm.write_image(PIXELS, tmp_path / "it", **OPTIONS)
    run(REGION_WRITE, LOCK_ERROR=str(getattr(errno, code)), TIMES="3")
    assert not (tmp_path / "error").exists() and image[0, 0] == 7


@pytest.mark.parametrize("code, worked_before", [("EIO", False), ("ENOLCK", True)])
def test_a_lasting_failure_is_not_taken_for_a_lack_of_locks(code, worked_before, run, tmp_path):
    script = f"""
{"zm.write_image(P, 'other', **O)" * worked_before}
os.environ["LOCK_ERROR"] = "{getattr(errno, code)}"
import pytest
with pytest.raises(OSError, match="lock service"):
    zm.write_image(P, "it", **O)
"""
    run(script)
    assert not (tmp_path / "it/zarr.json").exists()


LIVE_WRITERS = {
    "append": (
        "zm.create_image('it', (0, 64, 64), P.dtype, axes='tyx', levels=2)",
        "zm.open_image('it', 'r+')",
        "append(P + {})",
    ),
    "mosaic": (
        "zm.create_mosaic('it', P.dtype, **O)",
        "zm.open_mosaic('it')",
        "add(P + {0}, y=64 * {0}, x=0)",
    ),
}


@pytest.mark.parametrize("kind", LIVE_WRITERS)
def test_without_locks_a_second_live_writer_is_refused_until_the_first_has_died(kind, run, tmp_path):
    create, reopen, add = LIVE_WRITERS[kind]
    both = f"""
import pytest
first = {create}
first.{add.format(0)}
with pytest.raises(FileExistsError, match="another writer has it open"):
    second = {reopen}
    second.{add.format(9)}
first.{add.format(1)}
first.flush()
"""
    run(both, LOCK_ERROR=str(errno.ENOSYS))
    run(f"with {reopen} as third:\n    third.{add.format(2)}", LOCK_ERROR=str(errno.ENOSYS))
    assert_same_bits(
        zm.open_image(tmp_path / "it")[...].reshape(3, 64, 64), np.stack([PIXELS + it for it in range(3)])
    )
    assert not (tmp_path / "it/.zarramid").exists()


@pytest.mark.slow
@pytest.mark.parametrize("closes", [True, False])
def test_a_folder_that_another_program_has_open_is_waited_for(closes, run, out):
    zm.write_image(PIXELS + 1, out, **OPTIONS)
    script = f"zm.write_image(P, '{out}', overwrite=True, resume='job', **O)"
    variables = {"HELD_OPEN": str(out / "1"), "RENAME_ERROR": str(errno.EBUSY)}
    if not closes:
        run(
            f"import pytest\nwith pytest.raises(OSError, match='such as a viewer'):\n    {script}",
            **variables,
        )
        assert_same_bits(zm.open_image(out)[...], PIXELS + 1)
    run(script, **variables, TIMES="10")
    assert_same_bits(zm.open_image(out)[...], PIXELS)
    assert zm.verify(out).problems == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", LIVE_WRITERS)
@pytest.mark.parametrize("lacking", [["first"], ["second"], ["first", "second"]], ids=" and ".join)
def test_a_live_writer_loses_nothing_to_another_process_if_one_lacks_locks(kind, lacking, run, tmp_path):
    create, reopen, add = LIVE_WRITERS[kind]
    intruders = [f"{reopen}.{add.format(9)}"] + [f"{create[:-1]}, overwrite=True)"] * ("first" in lacking)
    other = f"import os, pytest, numpy as np, zarramid as zm\nP, O = np.load('in.npy'), {OPTIONS}\n"
    other += "".join(f"with pytest.raises(FileExistsError):\n    {it}\n" for it in intruders)
    script = f"""
import contextlib, subprocess, sys
others = os.environ | { ({"LOCK_ERROR": str(errno.ENOSYS)} if "second" in lacking else {}) }
os.environ.update({ ({"LOCK_ERROR": str(errno.ENOSYS)} if "first" in lacking else {}) })
with {create} as first:
    first.{add.format(0)}
    # Between appends, a writer with locks holds none, and another may take over.
    with {"first.batch()" if kind == "append" and "first" not in lacking else "contextlib.nullcontext()"}:
        subprocess.run([sys.executable, "-c", {other!r}], env=others, check=True)
    first.{add.format(1)}
"""
    run(script)
    assert_same_bits(zm.open_image(tmp_path / "it")[...].reshape(2, 64, 64), np.stack([PIXELS, PIXELS + 1]))
    assert zm.verify(tmp_path / "it").problems == []
