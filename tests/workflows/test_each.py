"""Converting every dataset in some folders."""

import csv
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import assert_same_bits, cli, command, files, message_of, noise
from microscopes import write_czi, write_harmony, write_imagexpress, write_oif, write_vsi
from tiffs import write_set
from yokogawa import grid, make

pytestmark = pytest.mark.filterwarnings("ignore:.*its projections")


def rows(report):
    with report.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def pictures(folder, *names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name, noise((20, 30), seed=seed))
    return folder


@pytest.fixture
def night(tmp_path):
    """A folder of mixed files, and the source of each result."""
    root = pictures(tmp_path / "night", "a/one.TIF", "a/b/two.ome.tif", "harmony/overview.tif")
    write_czi(root / "scenes.v2.czi", [(noise((8, 9)), {"S": scene}) for scene in range(2)])
    (root / "set").mkdir()
    write_set(root / "set", noise((3, 8, 9)))
    write_vsi(root / "slide.vsi", scan=noise((1, 1, 16, 16)))
    write_oif(root / "olympus.oif", noise((2, 2, 8, 9)))
    fields = {("B03", 1): noise((1, 2, 2, 8, 9))}
    write_harmony(root / "harmony", fields, {1: (0, 0)})
    write_imagexpress(root / "ix", fields, {1: (0, 0)}, exported=False)
    write_imagexpress(root / "ix export", fields, {1: (0, 0)})
    make(root / "voyager", grid())
    zm.write_image(noise((8, 8)), root / "done.ome.zarr", labels={"cells": noise((8, 8))})
    zm.pack(root / "done.ome.zarr", root / "a/packed.ozx")
    for name in ("notes.txt", "a/settings.xml", "a/._one.TIF", ".hidden.tif", "Thumbs.db"):
        (root / name).write_text("<settings/>")
    (root / "a/loop").symlink_to(root)
    names = [
        "done.ome.zarr",
        "olympus.oif",
        "scenes.v2.czi",
        "slide.vsi",
        "a/one.TIF",
        "a/packed.ozx",
        "a/b/two.ome.tif",
    ]
    names += ["harmony", "harmony/overview.tif", "ix", "ix export", "voyager"]
    sources = {name.replace(".ome", "").rsplit(".", 1)[0]: root / name for name in names}
    return root, sources | {"set/set": root / "set/set.companion.ome"}


def test_each_dataset_is_converted_once_as_it_would_be_alone(night, tmp_path):
    (root, sources), report = night, tmp_path / "report.csv"
    result = cli("convert", "--each", root, tmp_path / "all", "--report", report)
    assert "13 converted, 0 skipped, 0 failed" in result.stderr and "1 .txt" in result.stderr
    for name, source in sources.items():
        zm.convert(source, tmp_path / "alone" / f"{name}.ome.zarr")
    assert files(tmp_path / "all") == files(tmp_path / "alone")
    listed = {row["source"]: row for row in rows(report)}
    assert sorted(listed) == sorted(map(str, sources.values()))
    assert list(listed[str(root / "scenes.v2.czi")].values())[1:] == [
        str(tmp_path / "all/scenes.v2.ome.zarr"),
        "converted",
        "yx",
        "8 x 9",
        "uint16",
        "2 series",
    ]
    again = zm.convert(root, tmp_path / "all", each=True, resume=True, report=report)
    assert {it.status for it in again} == {row["status"] for row in rows(report)} == {"skipped"}
    assert {it.source: it.shape for it in again}[str(root / "a/one.TIF")] == (20, 30)


def test_a_dry_run_describes_each_dataset_and_writes_nothing(night, tmp_path):
    (root, sources), before = night, sorted(os.listdir(tmp_path))
    (root / "broken.czi").write_bytes(b"")
    text = cli("convert", "--each", root, tmp_path / "all", "--dry-run", "--fields=separate", code=1).stdout
    assert text.count("Found ") == len(sources) and "Would fail: " in text and "13 to convert" in text
    assert "from 4 files" in text and "files    up to" in text and "y 0.5 micrometer" in text
    assert sorted(os.listdir(tmp_path)) == before


def test_a_failure_stops_nothing_else(tmp_path):
    root, report = pictures(tmp_path / "in", "a.tif", "b.tif", "c.tif", "d.tif"), tmp_path / "report.csv"
    good = (root / "b.tif").read_bytes()
    (root / "b.tif").write_bytes(good[:-100])
    (root / "c.tif").write_bytes(b"no picture")
    result = cli("convert", "--each", root, tmp_path / "out", "--report", report, code=1)
    assert result.stderr.count("not converted") == 2
    assert [row["status"] for row in rows(report)] == ["converted", "failed", "failed", "converted"]
    assert "b.tif" in rows(report)[1]["message"]
    (root / "b.tif").write_bytes(good)
    with pytest.warns(UserWarning, match="not converted.*c.tif"):
        done = zm.convert(root / "*.tif", tmp_path / "out", each=True, resume=True)
    assert [it.status for it in done] == ["skipped", "converted", "failed", "skipped"]


@pytest.mark.parametrize("names", [("a.tif", "a.ome.tiff"), ("x/Cells.tif", "X/cells.tif")])
def test_two_sources_with_one_name_are_refused_before_any_work(names, tmp_path):
    first, second = pictures(tmp_path / "1", names[0], "0.tif"), pictures(tmp_path / "2", names[1])
    result = cli("convert", "--each", first, second, tmp_path / "out", "--report", tmp_path / "r.csv", code=2)
    assert all(name in result.stderr for name in names) and sorted(os.listdir(tmp_path)) == ["1", "2"]


def test_results_can_lie_among_their_sources(tmp_path):
    root = pictures(tmp_path / "in", "a.tif", "sub/b.tif")
    for dest in (root / "converted", root / "converted", root):
        if dest == root:
            (root / "converted").rename(tmp_path / "moved")
        for _ in range(2):
            assert len(zm.convert([root, root / "a.tif"], dest, each=True, resume=True)) == 2


def test_a_kill_leaves_the_report_true_and_a_resume_finishes(tmp_path):
    root, report = (
        pictures(tmp_path / "in", *(f"{number}.tif" for number in range(80))),
        tmp_path / "report.csv",
    )
    arguments = ["convert", "--each", root, tmp_path / "out", "--report", report, "--resume"]
    with subprocess.Popen(command(*arguments, "--threads=2")) as process:
        while process.poll() is None and not (report.exists() and report.read_text().count("\n") > 5):
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    early = rows(report)
    assert 5 <= len(early) < 80
    for row in early:
        assert_same_bits(zm.open_image(row["dest"])[...], tifffile.imread(row["source"]))
    cli(*arguments)
    statuses = {row["source"]: row["status"] for row in rows(report)}
    assert len(statuses) == 80 and {statuses[row["source"]] for row in early} == {"skipped"}
    cli("convert", "--each", root, tmp_path / "fresh")
    assert files(tmp_path / "out") == files(tmp_path / "fresh")


def test_names_stay_text_in_the_report(tmp_path):
    name = '=cmd|"x";=1+1,\n@a.tif'
    root, report = pictures(tmp_path / "in", name), tmp_path / "report.csv"
    cli("convert", "--each", name, tmp_path / "out", "--report", report, cwd=root)
    (row,) = rows(report)
    assert row["source"] == str(root / name) and not any(
        cell.startswith(("=", "+", "-", "@")) for cell in row.values()
    )


def test_progress_is_one_for_all(tmp_path):
    root, seen = pictures(tmp_path / "in", "a.tif", "b.tif"), []
    make(root / "plate", grid())
    zm.convert(root, tmp_path / "out", each=True, progress=lambda *step: seen.append(step))
    shares = [done / total for done, total in seen]
    assert shares == sorted(shares) and shares[-1] == 1 and len({total for _, total in seen}) == 1


def test_wrong_arguments_are_refused_before_any_work(tmp_path):
    root, dest = pictures(tmp_path / "in", "a.tif"), tmp_path / "out"
    (tmp_path / "mine.csv").write_text("my,table\n")
    for options, error, problem in [
        ({"name": "x"}, ValueError, "does not apply"),
        ({"series": 0}, ValueError, "does not apply"),
        ({"report": tmp_path / "mine.csv", "overwrite": True}, FileExistsError, "not a report"),
        ({"report": tmp_path / "r.csv", "dry_run": True}, ValueError, "report"),
    ]:
        assert problem in message_of(error, zm.convert, root, dest, each=True, **options)
    assert "does not exist" in message_of(
        FileNotFoundError, zm.convert, [root, root / "b.tif"], dest, each=True
    )
    assert "plain folder" in message_of(ValueError, zm.convert, root, root / "a.tif", each=True)
    assert not dest.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")
@pytest.mark.filterwarnings("ignore:.*does not say what its axes are")
def test_paths_need_not_be_utf_8(client, tmp_path):
    root, name = tmp_path / os.fsdecode(b"Ger\xe4t"), os.fsdecode(b"10\xb5m")
    pictures(root / "in", f"{name}_z1.tif", f"{name}_z2.tif")
    make(root / "in" / name, grid())
    stack = zm.convert(root / "in", root / f"{name}.zarr")
    assert stack.shape == (2, 20, 30) and stack.path == str(root / f"{name}.zarr")
    assert_same_bits(zm.open_image(root / "in" / f"{name}_z{{z}}.tif")[...], stack[...])
    (root / f"{name}.zarr" / f"{name}.txt").write_text("kept")
    zm.write_image(stack, root / "copy.zarr", scheduler=client)
    assert (root / "copy.zarr" / f"{name}.txt").read_text() == "kept"
    for ending in ("ozx", "ome.tif"):
        assert_same_bits(zm.convert(root / "in", root / f"{name}.{ending}")[...], stack[...])
    assert list(zm.write_plate(root / "in" / name, root / "plate.zarr", scheduler=client).wells) == ["B/03"]
    for flags in ([], ["--resume"]):
        cli("convert", "--each", root / "in", root / "out", "--report", root / "report.csv", *flags)
    assert sorted(os.listdir(root / "out")) == [f"{name}{end}.ome.zarr" for end in ("", "_z1", "_z2")]
    for words in (["info", "--json"], ["verify", "--json"], ["stats"], ["pyramid", "--levels=2"]):
        cli(*words, stack.path)
    cli("thumbnail", stack.path, root / f"{name}.png")
    cli("convert", root / "in", root / "labelled.zarr", "--labels", f"cells={root / name}.zarr")
    cli(
        "correct",
        root / "in" / f"{name}_z1.tif",
        "--flatfield",
        f"channel 0={root / 'in' / name}_z2.tif",
        "--dest",
        root / "even.zarr",
    )
    assert np.array_equal(zm.open_image(root / "labelled.zarr").labels["cells"][...], stack[...])


def test_backups_and_pipes_are_passed_over(tmp_path):
    root = pictures(tmp_path / "in", "a.tif", "a.tif~", "b.tif~1")
    os.mkfifo(root / "pipe.tif")
    assert [it.source for it in zm.convert(root, tmp_path / "out", each=True)] == [str(root / "a.tif")]


def test_a_plate_that_fails_hides_no_other_dataset(tmp_path):
    root = pictures(tmp_path / "in", "plate/overview.tif")
    write_harmony(root / "plate", {("B03", 1): noise((1, 2, 2, 8, 9))}, {1: (0, 0)}).write_bytes(b"")
    with pytest.warns(UserWarning, match="not converted"):
        done = zm.convert(root, tmp_path / "out", each=True)
    assert {os.path.basename(it.source): it.status for it in done} == {
        "plate": "failed",
        "overview.tif": "converted",
    }


def test_two_plates_in_one_folder_are_two_datasets(tmp_path):
    root = write_imagexpress(tmp_path / "in", {("B03", 1): noise((1, 2, 2, 8, 9))}, {1: (0, 0)})
    for file in list(root.rglob("screen*")):
        file.with_name(file.name.replace("screen", "other")).write_bytes(file.read_bytes())
    done = zm.convert(root, tmp_path / "out", each=True)
    assert [zm.open_plate(it.dest).name for it in done] == ["other", "screen"]
