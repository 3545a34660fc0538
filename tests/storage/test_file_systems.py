"""Durability, and correctness under a network file system's caching and locking."""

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
