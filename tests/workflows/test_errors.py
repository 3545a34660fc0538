"""Bad input gets a clear error, and nothing that existed is touched."""

import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import zarr

import zarramid as zm
from helpers import cli, command, edit_json, files, message_of, noise

PIXELS = noise((3, 40, 40))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"axes": None}, "can't be guessed.*zyx"),
        ({"axes": "yx"}, "don't fit the shape"),
        ({"axes": "yyx"}, "twice"),
        ({"axes": "qyx"}, "not an axis"),
        ({"axes": "tcx"}, "fewer than two"),
        ({"axes": "yxc", "chunks": (8, 8, 1)}, "by axis name"),
        ({"chunks": (8, 8)}, "2 values for 3 axes"),
        ({"chunks": 0}, "at least 1"),
        ({"chunks": {"t": 1}}, "names the axis t"),
        ({"chunks": 16, "shards": 24}, "whole number of chunks"),
        ({"shards": "auto", "version": "0.4"}, "no shards"),
        ({"shards": "big"}, "auto, none or a shape"),
        ({"levels": 0}, "at least 1"),
        ({"levels": 1000}, "too many"),
        ({"levels": 2, "factors": [{"x": 2}] * 3}, "makes 4 levels"),
        ({"factors": 0}, "at least 1"),
        ({"factors": 1.5}, "whole numbers"),
        ({"factors": {"z": 2}}, "Set levels"),
        ({"method": "cubic"}, "mean, mode_nonzero"),
        ({"codec": "lzma"}, "blosc-zstd"),
        ({"codec": "gzip:10"}, "0 to 9"),
        ({"codec": "zstd", "shuffle": "bit"}, "only blosc"),
        ({"scale": 0}, "positive"),
        ({"scale": float("nan")}, "positive"),
        ({"translation": float("inf")}, "finite"),
        ({"units": "furlong"}, "unit of length"),
        ({"units": "s"}, "unit of length"),
        ({"channels": ["a", "b"]}, "has 1"),
        ({"channels": [zm.Channel("a", color="bright")]}, "not a colour"),
        ({"channels": [zm.Channel("a", window=(5, 1))]}, "lower first"),
        ({"fill_value": -1}, "0 to 65535"),
        ({"fill_value": 0.5}, "whole number"),
        ({"attrs": {"ome": 1}}, "describes the image"),
        ({"attrs": {"a": float("nan")}}, "attrs"),
        ({"version": "0.3"}, "can't be written"),
        ({"memory": "lots"}, "not a size"),
        ({"memory": 100}, "too little"),
        ({"threads": 0}, "at least 1"),
        ({"temp_dir": "/no/such/folder"}, "not a local folder"),
        ({"children": "burn"}, "keep or drop"),
        ({"series": 1}, "not a path"),
    ],
)
def test_impossible_options(options, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        zm.write_image(PIXELS, tmp_path / "new/out", **{"axes": "zyx", **options})
    assert files(tmp_path) == {}


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        (np.zeros((4, 0)), {}, ValueError, "length 0"),
        (np.zeros(4), {}, ValueError, "2 to 5 axes"),
        (np.zeros((4, 4)), {"method": "mode"}, ValueError, "integers or bool"),
        (np.zeros((4, 4), complex), {}, TypeError, "not supported"),
        (np.zeros((4, 4), object), {}, TypeError, "not supported"),
        (np.ma.zeros((4, 4)), {}, TypeError, "filled"),
        ([[1]], {}, TypeError, "not a source"),
        (PIXELS[0], {"level": 2}, TypeError, "level"),
        (PIXELS[0], {"chunks": "big"}, TypeError, "chunks"),
        (PIXELS[0], {"progress": "yes"}, TypeError, "progress"),
        ("missing.tif", {}, FileNotFoundError, "missing.tif.*Check the path"),
        ("ftp://127.0.0.1/a.tif", {}, ValueError, "not supported"),
    ],
)
def test_unusable_sources(source, options, error, words, tmp_path):
    with pytest.raises(error, match=words):
        zm.write_image(source, tmp_path / "out", **options)
    assert files(tmp_path) == {}


def truncate(path, keep):
    os.truncate(path, int(path.stat().st_size * keep))


def break_file(kind, path):
    match kind:
        case "empty":
            path.touch()
        case "text":
            path.write_text("These are not pixels.")
        case "folder":
            path.mkdir()
        case "short npy":
            with path.open("wb") as file:
                np.save(file, PIXELS)
            truncate(path, 0.9)
        case "short tiff":
            tifffile.imwrite(path, PIXELS, photometric="minisblack")
            truncate(path, 0.5)
        case "corrupt tiff":
            tifffile.imwrite(path, PIXELS, photometric="minisblack", compression="zlib")
            with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
                file.seek(tiff.pages[2].dataoffsets[0] + 20)
                file.write(b"\xff" * 200)
        case _:
            zarr.create_array(
                path, data=PIXELS, chunks=(1, 20, 20), shards=(1, 40, 40) if "shard" in kind else None
            )
            if kind == "bad shape":
                edit_json(path / "zarr.json", lambda document: document.update(shape=[3, -1, 40]))
            else:
                truncate(path / ("zarr.json" if "json" in kind else "c/2/0/0"), 0.7)


@pytest.mark.parametrize(
    "kind",
    [
        "empty",
        "text",
        "folder",
        "short npy",
        "short tiff",
        "corrupt tiff",
        "short chunk",
        "short shard",
        "short json",
        "bad shape",
    ],
)
def test_broken_files(kind, tmp_path, out):
    break_file(kind, tmp_path / "input")
    before, flags = files(tmp_path), ["--axes", "zyx", "--chunks", "1,20,20", "--resume"]
    with pytest.raises(zm.FormatError, match=r"input.*\. (Give one of these: .*TIFF|The file is damaged)"):
        zm.write_image(tmp_path / "input", out, axes="zyx", chunks=(1, 20, 20))
    assert "input" in cli("convert", tmp_path / "input", out, *flags, code=1).stderr
    # If the damage is found only while reading pixels, the finished part of the write remains.
    if kind in ("corrupt tiff", "short chunk", "short shard") and out.exists():
        assert "resume" in message_of(zm.IncompleteError, zm.open_image, out)
        shutil.rmtree(out)
    assert files(tmp_path) == before


def occupy(kind, path):
    match kind:
        case "file":
            path.write_text("mine")
        case "folder":
            (path / "0").mkdir(parents=True)
            (path / "0/notes.txt").write_text("mine")
        case "group":
            zarr.open_group(path).create_array("0", data=PIXELS)
        case "array":
            zm.write_array(PIXELS, path)
        case "image":
            zm.write_image(PIXELS[0], path)


@pytest.mark.parametrize("kind", ["file", "folder", "group", "array", "image"])
@pytest.mark.parametrize("write", [zm.write_image, zm.write_array])
def test_an_existing_destination_is_refused(kind, write, tmp_path, out):
    occupy(kind, out)
    before = files(tmp_path)
    for overwrite in {False, write.__name__ != f"write_{kind}"}:
        with pytest.raises(FileExistsError, match=r"out.ome.zarr: .* is already there\. .*another path"):
            write(PIXELS[1], out, overwrite=overwrite)
    assert files(tmp_path) == before


def test_a_destination_below_a_file(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(NotADirectoryError, match="file/out"):
        zm.write_image(PIXELS[0], tmp_path / "file/out")


@pytest.mark.skipif(sys.platform != "linux", reason="needs setpriv")
def test_a_folder_that_cannot_be_written(tmp_path):
    np.save(tmp_path / "in.npy", PIXELS[0])
    (tmp_path / "locked").mkdir(0o500)
    # Root ignores permissions unless it gives up the right to.
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = subprocess.run(
        [*powerless, *command("convert", tmp_path / "in.npy", tmp_path / "locked/out")],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert (
        "locked/out: cannot create it: Permission denied" in result.stderr
        and "Check the permissions" in result.stderr
    )


def test_a_full_disk(tmp_path, out):
    np.save(tmp_path / "in.npy", noise((300, 300)))
    result = cli(
        "convert",
        tmp_path / "in.npy",
        out,
        code=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert "0/c/0/0: cannot write it" in result.stderr and "Free some space" in result.stderr
    assert not out.exists()


def test_opening_the_wrong_kind_of_node_names_its_kind(tmp_path, out):
    zm.write_image(PIXELS[0], out)
    with pytest.raises(zm.FormatError, match=r'is an image.*level "0"'):
        zm.open_array(out)
    with pytest.raises(zm.FormatError, match="plain array"):
        zm.open_image(out / "0")


def test_a_level_path_may_not_lead_outside(tmp_path, out):
    zm.write_image(PIXELS[0], out)
    zm.write_array(PIXELS[0], tmp_path / "other")
    edit_json(
        out / "zarr.json",
        lambda d: d["attributes"]["ome"]["multiscales"][0]["datasets"][0].update(path="../other"),
    )
    with pytest.raises(zm.FormatError, match="not inside it"):
        zm.open_image(out)
