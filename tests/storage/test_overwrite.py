"""Overwriting: all or nothing, and nothing but a node of the same kind."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import assert_levels, cli, edit_json, files, noise
from model import pyramid

PIXELS = noise((40, 50))


@pytest.fixture
def image(out):
    image = zm.write_image(
        PIXELS, out, labels={"ids": PIXELS // 20}, levels=3, chunks=8, attrs={"lab": "kept"}
    )
    zarr.open_group(out).create_group("tables").attrs["tables"] = []
    return image


def _with_halo(path):
    return da.from_zarr(path / "0").map_overlap(
        lambda block: np.roll(block, 1, 0) + 1, 2, boundary="periodic"
    )


def test_the_source_may_read_the_destination_through_a_link(image, scheduler, tmp_path, out):
    (tmp_path / "link").symlink_to(out)
    children = files(out / "labels"), files(out / "tables")
    zm.write_image(
        _with_halo(tmp_path / "link"), out, levels=3, chunks=16, overwrite=True, scheduler=scheduler
    )
    assert_levels(out, pyramid(np.roll(PIXELS, 1, 0) + 1, (2, 2), 3))
    assert (files(out / "labels"), files(out / "tables")) == children
    assert image.attrs == {"lab": "kept"} and not (out / ".zarramid").exists()


def test_children_that_would_not_fit_are_refused_before_any_work(image, out):
    before = files(out)
    source = da.map_blocks(lambda: 1 / 0, chunks=((9,), (9,)), meta=noise((0, 0)))
    with pytest.raises(ValueError, match='children="drop"'):
        zm.write_image(source, out, overwrite=True)
    assert files(out) == before
    zm.write_image(noise((9, 9)), out, overwrite=True, children="drop")
    assert sorted(path.name for path in out.iterdir()) == ["0", "zarr.json"]


def test_consolidated_metadata_is_refreshed(tmp_path):
    root = zarr.open_group(tmp_path / "root", mode="w")
    zm.write_image(PIXELS, root.create_group("image"))
    with pytest.warns(UserWarning, match="Consolidated"):
        zarr.consolidate_metadata(tmp_path / "root")
    zm.write_image(noise((9, 9)), tmp_path / "root/image", overwrite=True)
    assert zarr.open_consolidated(tmp_path / "root")["image/0"].shape == (9, 9)


@pytest.mark.parametrize("write", [zm.write_image, zm.write_array])
@pytest.mark.parametrize("resume", [False, "job"])
@pytest.mark.parametrize("dest", ["folder", "folder/notes.txt", ".", "group"])
def test_nothing_else_is_ever_replaced(write, resume, dest, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/notes.txt").write_text("mine")
    zarr.open_group(tmp_path / "group", mode="w").create_array("0", data=PIXELS)
    np.save(tmp_path / "source.npy", PIXELS)
    before = files(tmp_path)
    with pytest.raises(FileExistsError, match="replaces only its own kind"):
        write(tmp_path / "source.npy", tmp_path / dest, overwrite=True, resume=resume)
    assert files(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("is_new", [True, False])
def test_a_second_writer_is_refused_at_once(is_new, out):
    if not is_new:
        zm.write_image(PIXELS + 7, out)
    begun, go_on = threading.Event(), threading.Event()
    slow = da.from_array(PIXELS).map_blocks(
        lambda block: (begun.set(), go_on.wait(60), block)[2], meta=PIXELS[:0]
    )
    first = threading.Thread(target=zm.write_image, args=(slow, out), kwargs={"overwrite": True})
    first.start()
    try:
        assert begun.wait(60)
        for options in [{"overwrite": True}, {"resume": True}, {}]:
            with pytest.raises(FileExistsError, match="another process is writing it"):
                zm.write_image(PIXELS + 1, out, **options)
        np.save(out.parent / "other.npy", PIXELS)
        assert (
            "another process" in cli("convert", out.parent / "other.npy", out, "--overwrite", code=1).stderr
        )
        if is_new:
            with pytest.raises(zm.IncompleteError, match="still being written"):
                zm.open_image(out)
    finally:
        go_on.set()
        first.join()
    np.testing.assert_array_equal(zm.open_image(out)[...], PIXELS)


PLUS_ONE = """
import os, resource, signal, sys
import numpy as np, zarramid as zm

class PlusOne:
    def __init__(self, image):
        self.image, self.shape, self.dtype = image, image.shape, image.dtype
        self.chunks, self.reads = (8, 8), 0
    def __getitem__(self, key):
        self.reads += 1
        if self.reads == 20:
            {trouble}
        return self.image[key] + 1

source = PlusOne(zm.open_image("image"))
if os.getuid() == 0:
    os.setuid(65534)
try:
    zm.write_image(source, "image", levels=3, chunks=8, threads=1, overwrite=True, resume="plus one")
except BaseException as error:
    sys.exit(f"{{type(error).__name__}} {{error}}")
print(source.reads)
"""
TROUBLES = {
    "full disk": (
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))",
        "OSError.*File too large.*Free some space",
    ),
    "no right to stage": (
        "os.system('chmod -R a-w image/.zarramid/new')",
        "PermissionError.*Check the permissions",
    ),
    "no right to commit": ("os.chmod('image/1', 0o555)", "PermissionError.*image/1: cannot move it"),
    "Ctrl-C": ("os.kill(os.getpid(), signal.SIGINT); __import__('time').sleep(0.3)", "KeyboardInterrupt"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("trouble", "message"), TROUBLES.values(), ids=TROUBLES)
def test_a_failure_keeps_the_old_image_and_the_finished_work(trouble, message):
    def attempt(trouble):
        if os.getuid() == 0:
            subprocess.run(["chown", "-R", "65534", folder], check=True)
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
        script = PLUS_ONE.format(trouble=trouble)
        return subprocess.run(
            [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=60
        )

    # The script switches to an unprivileged user, who can't access pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image")
        zm.write_image(PIXELS, path, levels=3, chunks=8)
        assert re.match(message, attempt(trouble).stderr)
        assert_levels(path, pyramid(PIXELS, (2, 2), 3))
        np.testing.assert_array_equal(zm.open_image(path)[...], PIXELS)
        assert int(attempt("pass").stdout) <= 35 - 19
        assert_levels(path, pyramid(PIXELS + 1, (2, 2), 3))
        assert json.loads((path / "zarr.json").read_text())["attributes"]["zarramid"] == {
            "jobs": ["plus one"]
        }


def test_an_overwrite_removes_only_the_levels(out):
    def nest(document):
        document["attributes"]["ome"]["multiscales"][0]["datasets"][0]["path"] = "data/0"

    zm.write_image(PIXELS, out, scale=2)
    zarr.open_group(out).create_group("data").create_array("mask", data=PIXELS)
    (out / "0").rename(out / "data/0")
    edit_json(out / "zarr.json", nest)
    (out / "data/0/raw.npy").touch()
    with pytest.raises(FileExistsError, match=r"raw\.npy: it is not a chunk"):
        zm.write_image(PIXELS, out, overwrite=True)
    (out / "data/0/raw.npy").unlink()
    assert zm.write_image(PIXELS, out, overwrite=True).scale == (2, 2)
    assert sorted(path.name for path in (out / "data").iterdir()) == ["mask", "zarr.json"]


FORKS_AND_DIES = """
import os, sys, numpy as np, zarramid as zm

def die(done, total):
    if os.fork() == 0:
        print(flush=True)
        sys.stdin.read()
    os._exit(0)

zm.write_image(np.ones((4, 4)), sys.argv[1], progress=die)
"""


def test_a_child_process_of_a_dead_writer_holds_no_lock(out):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FORKS_AND_DIES, out], **pipes) as writer:
        assert writer.stdout.readline() and writer.wait(60) == 0
        assert (out / ".zarramid/lock").exists()
        zm.write_image(PIXELS, out, overwrite=True)


@pytest.mark.slow
def test_ctrl_c_does_not_end_a_commit_that_waits_for_a_lock(image, out):
    fcntl = pytest.importorskip("fcntl")
    script = "import sys, numpy as np, zarramid as zm; new = np.ones((40, 50), 'u2');"
    script += "zm.write_image(new, sys.argv[1], levels=3, overwrite=True, labels={'new': new})"
    (out / "labels/.zarramid").mkdir()
    with (out / "labels/.zarramid/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        writer = subprocess.Popen([sys.executable, "-c", script, out], stderr=subprocess.PIPE, text=True)
        while writer.poll() is None and (out / "zarr.json").exists():
            time.sleep(0.01)
        writer.send_signal(signal.SIGINT)
        time.sleep(0.5)
    assert "KeyboardInterrupt" in writer.communicate(timeout=60)[1]
    assert (zarr.open_group(out, mode="r")["0"][...] == 1).all()
