"""Pixels and leftovers: each fault is one problem, with the name of its file."""

import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import DTYPES, cli, command, edit_json, files, noise, remove_manifests

LAYOUTS = {
    "plain": {},
    "v2": {"version": "0.4", "codec": "gzip"},
    "shards": {"shards": 16, "codec": "zstd"},
    "unaligned": {"chunks": 7, "method": "max", "factors": 3},
}


def write(out, pixels=None, **options):
    pixels = noise((64, 60)) if pixels is None else pixels
    return zm.write_image(pixels, out, **{"chunks": 8, "levels": 4, **options})


def found(root, **options):
    report = zm.verify(root, **options)
    assert report.ok == bool(report) == (not report.problems)
    return [(problem.kind, problem.path.relative_to(root).as_posix()) for problem in report.problems]


def key(out, level, y=0, x=0):
    return f"{level}/c/{y}/{x}" if (out / "zarr.json").exists() else f"{level}/{y}/{x}"


def truncate(path):
    path.write_bytes(path.read_bytes()[:-5])


def alter(out, level):
    zarr.open_array(out / str(level), mode="r+")[:3, :3] = 1000


def assert_repaired(out, before):
    report = zm.verify(out, repair=True)
    assert report.ok and report.repaired, report
    assert files(out) == before


def assert_left_alone(out, reason):
    before, problems = files(out), found(out)
    report = zm.verify(out, repair=True)
    assert not report.repaired and any(reason in note.message for note in report.notes), report
    assert (files(out), found(out)) == (before, problems)


@pytest.fixture(params=LAYOUTS)
def sound(request, out):
    """The files of an image with labels, which is at `out`."""
    write(out, labels={"cells": noise((64, 60), "uint8")}, **LAYOUTS[request.param])
    return files(out)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_our_output_is_ok_and_can_be_rebuilt(out, dtype):
    pixels = noise((2, 9, 33, 21), dtype)
    pixels[:, :5, :20] = 0
    write(out, pixels, axes="czyx", chunks=(1, 1, 5, 8), factors={"z": 2, "y": 2, "x": 3})
    report = zm.verify(out)
    assert (report.problems, report.notes) == ([], [])
    assert report.chunks == sum("/c/" in name for name in files(out))
    before = files(out)
    (out / "1/c/1/4/2/0").unlink()
    assert_repaired(out, before)


@pytest.mark.slow
@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("kind", ["damaged", "missing", "stale"])
def test_a_bad_lower_chunk_is_named_and_rebuilt(out, sound, kind, level):
    file = out / key(out, level)
    {"damaged": lambda: truncate(file), "missing": file.unlink, "stale": lambda: alter(out, level)}[kind]()
    broken = files(out)
    assert found(out) == [(kind, key(out, level))]
    assert files(out) == broken
    assert_repaired(out, sound)


def test_missing_and_unreadable_levels_are_rebuilt(out, sound):
    shutil.rmtree(out / "1")
    shutil.rmtree(out / "labels/cells/2")
    document = "3/zarr.json" if "zarr.json" in sound else "3/.zarray"
    truncate(out / document)
    assert found(out) == [("missing", "1"), ("damaged", document), ("missing", "labels/cells/2")]
    assert_repaired(out, sound)


def test_a_changed_level_0_makes_only_level_1_stale(out, sound):
    alter(out, 0)
    assert found(out) == [("stale", key(out, 1))]
    assert found(out, repair=True) == []
    assert zm.open_image(out).levels[1][0, 0] == 1000


def test_a_fault_does_not_hide_one_below_it(out):
    write(out)
    (out / "1/c/0/0").unlink()
    zarr.open_array(out / "2", mode="r+")[7, 7] = 1000
    assert found(out) == [("missing", "1/c/0/0"), ("stale", "2/c/0/0")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harm", "kind", "reason"),
    [(truncate, "damaged", "can't all be read"), (lambda file: file.unlink(), "missing", "level 0 has lost")],
)
def test_damage_to_level_0_is_not_propagated_by_repair(out, sound, harm, kind, reason):
    harm(out / key(out, 0, 1, 1))
    assert found(out) == [(kind, key(out, 0, 1, 1))]
    truncate(out / key(out, 3))
    assert_left_alone(out, reason)


@pytest.mark.parametrize(
    "harm", [truncate, lambda file: file.unlink(), lambda file: shutil.rmtree(file.parents[2])]
)
def test_level_2_shows_a_loss_if_level_1_cannot(out, harm):
    write(out)
    remove_manifests(out)
    (out / "0/c/0/0").unlink()
    harm(out / "1/c/0/0")
    assert found(out)[0] == ("missing", "0/c/0/0") and len(found(out)) == 2
    assert_left_alone(out, "level 0 has lost")


def test_a_loss_shows_where_chunks_are_thinner_than_windows(out):
    write(out, noise((4, 16, 16)), axes="zyx", chunks=(1, 8, 8), factors={"z": 2, "y": 2, "x": 2})
    (out / "0/c/1/0/0").unlink()
    assert found(out) == [("missing", "0/c/1/0/0")]


def test_lower_levels_keep_their_own_storage_and_method(out):
    write(out)
    zm.build_pyramid(out, chunks=5, shards=10, codec="blosc-lz4", shuffle="bit", method="nearest", levels=3)
    before = files(out)
    (out / "2/c/0/0").unlink()
    assert_repaired(out, before)


def test_repair_keeps_files_of_other_tools(out):
    write(out, labels={"cells": noise((64, 60), "uint8")})
    (out / "1/c/0/0").unlink()
    (out / "2/c/notes.txt").write_text("mine")
    assert found(out) == [("missing", "1/c/0/0"), ("leftover", "2/c/notes.txt")]
    assert_left_alone(out, "other files")
    (out / "2/c/notes.txt").unlink()
    edit_json(
        out / "labels/cells/zarr.json", lambda it: it["attributes"]["ome"]["multiscales"][0].pop("metadata")
    )
    assert_left_alone(out, "another tool's")


def test_leftovers_of_writes_are_reported(out):
    write(out)
    before, private = files(out), out / ".zarramid"
    (private / "run-0").mkdir(parents=True)
    assert found(out) == [("leftover", ".")]
    assert_repaired(out, before)


def test_an_interrupted_write_is_left_for_resume(out):
    script = (
        "import os, sys, numpy, zarramid\n"
        "die = lambda done, _: done and os._exit(0)\n"
        "zarramid.write_image(numpy.ones((8, 8)), sys.argv[1], overwrite=True, progress=die)"
    )
    write(out)
    subprocess.run([sys.executable, "-c", script, out], check=True)
    (out / "1/c/0/0").unlink()
    assert found(out) == [("incomplete", "."), ("missing", "1/c/0/0")]
    assert_left_alone(out, "resume")


def test_a_commit_that_was_cut_short_is_finished_only_by_repair(out):
    write(out)
    before = files(out)
    write(out, overwrite=True, levels=1)
    # A file in the place of a new level stops the commit in its second half.
    obstacle = out / "1"

    def obstruct(done, total):
        obstacle.touch()

    with pytest.raises(OSError):
        write(out, overwrite=True, progress=obstruct)
    obstacle.unlink()
    cut_short = files(out)
    assert found(out) == [("incomplete", ".")]
    assert files(out) == cut_short
    assert_repaired(out, before)


def test_a_write_under_way_is_left_alone(out):
    seen = []
    write(out, progress=lambda done, total: seen.append(found(out, repair=True)))
    assert seen[0] == [("incomplete", ".")]
    assert zm.verify(out).ok


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_huge_sparse_array_costs_only_its_files(out, zarr_format):
    array = zarr.create_array(out, shape=(10**8, 10**8), chunks=(4, 4), dtype="u1", zarr_format=zarr_format)
    array[-1, -1] = 1
    strays = ["c/25000000", "c/x"] if zarr_format == 3 else ["0.0.0", "00.1"]
    for name in [*strays, ".DS_Store"]:
        (out / name).touch()
    assert found(out) == [("leftover", name) for name in strays]
    assert zm.verify(out).chunks == 1


def test_the_list_is_capped_and_the_same_for_any_threads(out):
    zm.write_array(noise((35, 30)), out, chunks=(1, 1))
    for file in out.glob("c/*/*"):
        file.write_bytes(b"")
    report = zm.verify(out, threads=1)
    assert (len(report.problems), report.more_problems) == (1000, 50)
    assert report == zm.verify(out, threads=5)


def test_options_and_progress(out):
    image, calls = write(out), []
    assert zm.verify(image, memory="8MiB", progress=lambda *call: calls.append(call)).ok
    assert calls[-1] == (2 * (64 * 60 + 32 * 30 + 16 * 15 + 8 * 8),) * 2
    for options in ({"memory": 100}, {"threads": 0}):
        with pytest.raises(ValueError, match=next(iter(options))):
            zm.verify(out, **options)
    with pytest.raises(FileNotFoundError):
        zm.verify(out / "nothing")
    with pytest.raises(zm.FormatError, match="is a file"):
        zm.verify(out / "zarr.json")


def test_the_command(out):
    write(out)
    assert cli("verify", out).stdout == f"{out}: ok; 85 chunks decoded\n"
    truncate(out / "1/c/0/1")
    assert cli("verify", out, code=1).stdout.startswith(
        f"damaged: {out / '1/c/0/1'}: a chunk can't be decoded"
    )
    report = json.loads(cli("verify", out, "--json", code=1).stdout)
    assert (report["ok"], report["problems"][0]["path"]) == (False, str(out / "1/c/0/1"))
    assert cli("verify", out, "--repair").stdout.startswith(f"repaired: {out}")


@pytest.mark.slow
def test_ctrl_c_ends_the_command_within_a_second(out):
    zm.write_array(np.ones((1, 1 << 23), "u1"), out, chunks=(1, 1 << 23), codec="gzip")
    edit_json(out / "zarr.json", lambda it: it.update(shape=[5000, 1 << 23]))
    for row in range(1, 5000):
        (out / f"c/{row}").symlink_to("0")
    with subprocess.Popen(command("verify", out, "--threads", 1)) as process:
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=1) == 130


def test_a_level_without_metadata_is_not_rebuilt_over_a_possible_loss(out):
    write(out, levels=2)
    remove_manifests(out)
    (out / "0/c/0/0").unlink()
    (out / "1/zarr.json").write_text("")
    assert_left_alone(out, "could not be checked")


def test_labels_are_checked_without_their_list(out):
    write(out, labels={"ids": noise((64, 60))})
    (out / "labels/zarr.json").unlink()
    (out / "labels/ids/0/c/0/0").write_bytes(b"torn")
    assert found(out) == [("missing", "labels"), ("damaged", "labels/ids/0/c/0/0")]
