"""The command of another platform stores the same bytes as ours. See scripts/test-platform."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import cli, files, noise
from yokogawa import grid, make

OTHER = shlex.split(os.environ.get("ZARRAMID_OTHER_COMMAND", ""))
TYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int64", "float16", "float32", "float64"]
pytestmark = pytest.mark.skipif(not OTHER, reason="scripts/test-arm64 and scripts/test-windows run these")


def other(*arguments, code=0):
    result = subprocess.run([*OTHER, *map(str, arguments)], capture_output=True, text=True, timeout=600)
    assert result.returncode == code, result.stderr
    return result


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Runs the commands on both platforms, each in a folder of its own, and compares all that they store."""

    def compare(*commands):
        for run in (cli, other):
            (tmp_path / run.__name__).mkdir()
            monkeypatch.chdir(tmp_path / run.__name__)
            for command in commands:
                run(*(command.split() if isinstance(command, str) else command))
        ours, theirs = files(tmp_path / "cli"), files(tmp_path / "other")
        assert ours and [name for name in ours | theirs if ours.get(name, 0) != theirs.get(name, 0)] == []

    return compare


def smooth(dtype, shape=(2, 5, 131, 267)):
    """Pixels with noise, gradients and runs, so that each way of compressing them is used."""
    pixels = noise(shape, "uint8") % 23 + np.arange(shape[-1]) * np.arange(shape[-2])[:, None] / 41
    pixels[..., :40, :] = 0
    return pixels.astype(dtype) if np.dtype(dtype).kind == "f" else pixels.astype("int64").astype(dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_each_type_and_method(dtype, compare, tmp_path):
    np.save(tmp_path / "in.npy", smooth(dtype))
    start = "convert ../in.npy {0} --axes=czyx --levels=3 --method={0} --factors="
    methods = ["mean", "max", "min", "nearest"] + ["mode"] * ("float" not in dtype)
    compare(*(start.format(method) + "1,2,2,2" for method in methods))


@pytest.mark.parametrize("codec", ["blosc-lz4", "blosc-zstd", "zstd", "gzip", "none"])
def test_each_codec(codec, compare, tmp_path):
    np.save(tmp_path / "in.npy", smooth("uint16", (1, 2, 600, 700)))
    compare(
        f"convert ../in.npy plain --axes=czyx --codec={codec} --version=0.4",
        f"convert plain sharded --codec={codec} --version=0.5 --shards=auto",
    )


def test_the_other_commands(compare, tmp_path):
    pixels = smooth("uint16")
    zm.write_image(pixels, tmp_path / "in", axes="czyx", labels={"ids": pixels[0] // 50})
    make(tmp_path / "measurement", grid())
    compare(
        "convert ../in it --children=drop",
        "convert ../in labelled",
        "convert it it --overwrite --chunks=1,2,64,64 --resume=again",
        "pyramid it --levels=3",
        "measure labelled --labels=ids",
        "verify it",
        "thumbnail it it.png",
        "convert it it.ozx",
        "convert it.ozx it.ome.tif",
        "convert ../measurement plate",
    )


@pytest.mark.parametrize(
    "name",
    [
        "czi/ndevio/0T-4C-5Z.czi",
        "dv/mrc/toxo.dv",
        "ims/ImarisWriter/Minimal_IMS_File.ims",
        "lif/readlif/PR2729_frameOrderCombinedScanTypes.lif",
        "mrc/mrcfile/EMD-3197.map",
        "nd2/arcadia-microscopy-tools/example-zstack.nd2",
        "svs/TileDB-BioImaging/CMU-1-Small-Region.svs",
        "synthetic/bgr24_jxr_lossy.czi",
        "synthetic/j2k_33005.svs",
    ],
)
def test_microscopes_files(name, compare, vendor, tmp_path):
    (tmp_path / Path(name).name).symlink_to(vendor / name)
    compare(["convert", f"../{Path(name).name}", "it", "--series=0"])


@pytest.mark.skipif("wine" not in OTHER, reason="only Windows has these paths")
@pytest.mark.parametrize(
    "root",
    ["Q:\\", "q:/", "\\\\server\\share\\", "//server/share/", "\\\\?\\Q:\\", "\\\\?\\UNC\\server\\share\\"],
)
def test_drive_letters_shares_and_long_paths(root, tmp_path):
    devices, names = Path(os.environ["WINEPREFIX"], "dosdevices"), ["Zellen µm", *["x" * 100] * 3]
    for link in (devices / "q:", devices / "unc/server/share"):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(tmp_path)
    (folder := tmp_path.joinpath(*names)).mkdir(parents=True)
    for z, plane in enumerate(smooth("uint16")[0]):
        tifffile.imwrite(folder / f"z{z}.tif", plane)
    path = root + root[-1].join([*names, ""])
    cli("convert", folder / "z{z}.tif", tmp_path / "it.ome.zarr", "--levels=3")
    other("convert", path + "z{z}.tif", path + "it.ome.zarr", "--levels=1")
    assert "already there" in other("convert", path + "z0.tif", path + "it.ome.zarr", code=1).stderr
    other("convert", path + "z{z}.tif", path + "it.ome.zarr", "--levels=3", "--overwrite")
    other("verify", path + "it.ome.zarr")
    # Windows has no shell that expands this.
    assert "5" in other("info", path + "z*.tif").stdout
    assert files(folder / "it.ome.zarr") == files(tmp_path / "it.ome.zarr")
