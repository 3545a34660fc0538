"""Helpers shared by the tests."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import zarr

DTYPES = [
    "bool",
    *(f"{u}int{bits}" for u in ("u", "") for bits in (8, 16, 32, 64)),
    "float16",
    "float32",
    "float64",
]
ROOT = Path(__file__).parents[2]


def noise(shape, dtype="uint16", seed=0):
    """Pixels that are never 0."""
    return np.random.default_rng(seed).integers(1, 100, shape).astype(dtype)


def files(root):
    """Every file's bytes by its path, and None for each empty folder."""
    paths = [path for path in Path(root).rglob("*") if path.is_file() or not any(path.iterdir())]
    return {
        path.relative_to(root).as_posix(): path.read_bytes() if path.is_file() else None for path in paths
    }


def chunk_files(root):
    """Like `files`, without the metadata files."""
    return {
        name: data for name, data in files(root).items() if not Path(name).name.startswith((".z", "zarr."))
    }


def stamps(root):
    """Each file's inode and modification time. A rewrite changes them, but a link or rename doesn't."""
    found = {path.relative_to(root).as_posix(): path.stat() for path in root.rglob("*") if path.is_file()}
    return {name: (stat.st_ino, stat.st_mtime_ns) for name, stat in found.items()}


def ome(path):
    """A group's NGFF metadata, as zarr-python reads it."""
    attributes = zarr.open_group(path, mode="r").attrs.asdict()
    return attributes.get("ome", attributes)


def stored_levels(path):
    """An image's levels, as zarr-python opens them."""
    return [
        zarr.open_array(Path(path, level["path"]), mode="r")
        for level in ome(path)["multiscales"][0]["datasets"]
    ]


def assert_same_bits(actual, expected):
    expected = expected.astype(expected.dtype.newbyteorder("="))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    bits = f"u{expected.dtype.itemsize}"
    np.testing.assert_array_equal(np.asarray(actual).view(bits), expected.view(bits))


def assert_levels(path, expected):
    levels = stored_levels(path)
    assert len(levels) == len(expected)
    for level, pixels in zip(levels, expected, strict=True):
        assert_same_bits(level[...], pixels)


def message_of(error, function, *args, **keywords):
    """The message of the `error` that the call must raise."""
    with pytest.raises(error) as caught:
        function(*args, **keywords)
    return str(caught.value)


def looks(image):
    """Returns the name, colour and window of each channel."""
    return [(channel.name, channel.color, channel.window) for channel in image.channels]


def coordinates(image):
    """Returns the scale, translation and unit of each axis that has a unit, by its letter."""
    axes = zip(image.axes, image.scale, image.translation, image.units, strict=True)
    return {
        name: (pytest.approx(scale), pytest.approx(shift), unit) for name, scale, shift, unit in axes if unit
    }


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def remove_manifests(root):
    """Leaves the levels as release 0.1.0 wrote them, without a manifest of their files."""
    for file in [*root.rglob("zarr.json"), *root.rglob(".zattrs")]:
        edit_json(file, lambda it: it.get("attributes", it).pop("zarramid.manifest", None))


def command(*args):
    return [str(Path(sys.executable).with_name("zarramid")), *map(str, args)]


def cli(*args, code=0, **popen):
    """Runs the installed command, which must end with `code`."""
    result = subprocess.run(command(*args), capture_output=True, text=True, timeout=120, **popen)
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr and "a bug" not in result.stderr
    return result


@contextmanager
def running(*args):
    """Starts a server command and yields the URL that it prints. It must exit on Ctrl-C afterwards."""
    with subprocess.Popen(command(*args), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(30) == 130


def write_table(image, name, rois):
    """An ROI table in ngio's CSV form. Each region is y, x and their lengths, in micrometres."""
    folder = Path(image, "tables", name)
    folder.mkdir(parents=True)
    rows = [("FieldIndex", "y_micrometer", "x_micrometer", "len_y_micrometer", "len_x_micrometer")]
    rows += [(key, *values) for key, values in rois.items()]
    (folder / "table.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
