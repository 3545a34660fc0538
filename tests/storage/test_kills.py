"""Real SIGKILLs at seeded, random moments. For a long run, set ZARRAMID_KILLS=200."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import imagecodecs
import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import ROOT, files, noise, write_table
from lazy import Counted
from yokogawa import FIELD, grid, make

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("ZARRAMID_KILLS", 16))
PIXELS = noise((6, 96, 96))
OPTIONS = {"axes": "zyx", "levels": 3, "factors": (2, 2, 2), "chunks": (1, 32, 32), "threads": 2}

#: Runs the job once for each line of its input, in a child that it kills after that many seconds.
RUNNER = """
import os, runpy, signal, sys, time, warnings
import dask.array as da, numpy as np, scipy.ndimage, zarramid as zm, zarramid._pyramid.dask_driver

def lazy():
    return da.from_array(np.load("in.npy"), 40)

def plus_one():
    return da.from_array(zm.open_image("image"), (2, 40, 40), name=False) + 1

for line in sys.stdin:
    start = time.perf_counter()
    if not (child := os.fork()):
        {job}
        os._exit(0)
    if line.strip():
        time.sleep(float(line))
        os.kill(child, signal.SIGKILL)
    print(os.waitpid(child, 0)[1], time.perf_counter() - start, flush=True)
"""
JOBS = {
    "new": 'zm.write_image("in.npy", "image", labels={"ids": "in.npy"}, resume=True, **OPTIONS)',
    "shards": 'zm.write_image(lazy(), "image", shards=(2, 64, 64), resume=True, **OPTIONS)',
    "in place": 'zm.write_image(plus_one(), "image", overwrite=True, resume="plus one", **OPTIONS)',
    "copy": 'zm.write_image("image", "image", version="0.4", overwrite=True, resume="old", **OPTIONS)',
}


def seen_by_others(path):
    """Every level's pixels, or None if zarr-python finds no image."""
    with suppress(FileNotFoundError, KeyError):
        group = zarr.open_group(path, mode="r")
        levels = group.attrs.get("ome", group.attrs)["multiscales"][0]["datasets"]
        return [zarr.open_array(path / level["path"], mode="r")[...].tobytes() for level in levels]
    return None


@contextmanager
def killable(job, folder):
    """A function that runs `job`, optionally kills it after some seconds, and reports whether and when."""

    def run(seconds=""):
        print(seconds, file=runner.stdin, flush=True)
        status, took = runner.stdout.readline().split()
        assert int(status) in (0, signal.SIGKILL)
        return int(status) != 0, float(took)

    script = f"OPTIONS = {OPTIONS}\n" + RUNNER.format(job=job)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=folder, **pipes) as runner:
        yield run


@pytest.mark.parametrize("job", JOBS)
def test_kills_lose_nothing_and_apply_nothing_twice(job, tmp_path):
    def reset():
        shutil.rmtree(path, ignore_errors=True)
        if "overwrite" in JOBS[job]:
            zm.write_image(PIXELS, path, **OPTIONS)

    path, chance = tmp_path / "image", random.Random(job)
    np.save(tmp_path / "in.npy", PIXELS)
    with killable(JOBS[job], tmp_path) as run:
        reset()
        old, (_, duration) = seen_by_others(path), run()
        new, clean = seen_by_others(path), files(path)
        np.testing.assert_array_equal(zm.open_image(path)[...], PIXELS + (job == "in place"))
        kills = 0
        while kills < KILLS / len(JOBS):
            reset()
            for _ in range(chance.randint(1, 3)):
                kills += run(chance.uniform(0, duration))[0]
                assert seen_by_others(path) in (old, new, None)
            run()
            assert files(path) == clean


EDITS = {
    "update": 'zm.open_image("image", "r+").update(scale=2, name="new")',
    "remove": 'zm.open_image("image", "r+").labels.__delitem__("ids")',
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_killed_edit_has_happened_completely_or_not_at_all(edit, tmp_path):
    def reset():
        shutil.rmtree(path, ignore_errors=True)
        zm.write_image(PIXELS, path, units="um", labels={"ids": PIXELS}, **OPTIONS)
        write_table(path, "fields", {"a": (5, 10, 10, 5)})

    def after_opening():
        zm.open_image(path)
        return {name: data for name, data in files(path).items() if ".zarramid" not in name}

    path, chance = tmp_path / "image", random.Random(edit)
    with killable(EDITS[edit], tmp_path) as run:
        reset()
        old, (_, duration), new = after_opening(), run(), after_opening()
        assert old != new
        for _ in range(KILLS):
            reset()
            run(chance.uniform(0, duration))
            assert after_opening() in (old, new)


PLATE_JOBS = {
    "convert": 'zm.write_plate("in", "plate", flatfield={"GFP": "flat.npy"}, levels=2, resume=True)',
    "correct": 'zm.correct_illumination("plate", {"GFP": "flat.npy"}, in_place=True)',
}


@pytest.mark.parametrize("job", PLATE_JOBS)
def test_a_killed_plate_is_finished_by_running_it_again(job, tmp_path):
    def reset():
        shutil.rmtree(path, ignore_errors=True)
        if job == "correct":
            shutil.copytree(raw.path, path)

    path, chance = tmp_path / "plate", random.Random(job)
    folder = make(tmp_path / "in", grid([(row, 3) for row in range(1, 5)]))
    flat = np.full(FIELD, 3)
    flat[0, 0] = 4
    np.save(tmp_path / "flat.npy", flat)
    raw = zm.segment(lambda a: a % 3, zm.write_plate(folder, tmp_path / "raw", levels=2), "ids", channel=0)
    with killable(PLATE_JOBS[job], tmp_path) as run:
        reset()
        (_, duration), clean = run(), files(path)
        for well, (image,) in zm.open_plate(path).wells.items():
            once = folder.expected(well, lambda c, pixels: np.rint(pixels / (flat / 4)) if c else pixels)
            np.testing.assert_array_equal(image[...], once)
        if job == "correct":
            children = {name: it for name, it in files(raw.path).items() if re.search("labels|tables", name)}
            assert len(children) > 30 and children.items() <= clean.items()
        kills = 0
        while kills < KILLS / 2:
            reset()
            kills += sum(run(chance.uniform(0, duration))[0] for _ in range(chance.randint(1, 2)))
            run()
            assert files(path) == clean


@pytest.mark.parametrize("script", ["examples/segment_nuclei.py", "docs/guides/plates.md"])
def test_a_documented_script_can_be_killed_and_run_again(script, tmp_path):
    text, chance = (ROOT / script).read_text(), random.Random(script)
    (tmp_path / "script.py").write_text(
        text if script.endswith(".py") else text.split("```python")[1].split("```")[0]
    )
    make(tmp_path / "measurement", grid([(2, 3), (2, 4)]))
    for name in ("dapi.png", "gfp.png"):
        (tmp_path / name).write_bytes(imagecodecs.png_encode(noise(FIELD) + 900))
    path = tmp_path / ("out.ome.zarr" if script.endswith(".py") else "plate.ome.zarr")
    with killable(
        "sys.stdout = None; warnings.simplefilter('ignore'); runpy.run_path('script.py')", tmp_path
    ) as run:
        (_, duration), clean = run(), files(path)
        kills = 0
        while kills < KILLS:
            shutil.rmtree(path)
            kills += sum(run(chance.uniform(0, duration))[0] for _ in range(chance.randint(1, 3)))
            run()
            assert files(path) == clean


KILLED_AT_60 = """
import itertools, os, signal, sys, time
import numpy as np, zarramid as zm
from lazy import Counted

calls = itertools.count(1)
def model(_):
    time.sleep(0.005)
    if next(calls) == 60:
        os.kill(os.getpid(), signal.SIGKILL)

source = Counted(np.load("in.npy"), (1, 8, 8), ".", model)
zm.write_image(source.array, "image", axes="zyx", levels=3, factors=(2, 2, 2), chunks=(1, 8, 8), threads=2)
"""


def test_a_kill_costs_at_most_two_blocks_a_thread(tmp_path):
    pixels, environment = noise((4, 40, 40)), {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    np.save(tmp_path / "in.npy", pixels)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_60], cwd=tmp_path, env=environment, timeout=60)
    assert killed.returncode == -signal.SIGKILL
    source = Counted(pixels, (1, 8, 8), tmp_path)
    options = {"axes": "zyx", "levels": 3, "factors": (2, 2, 2), "chunks": (1, 8, 8)}
    image = zm.write_image(source.array, tmp_path / "image", resume="the same", **options)
    assert 40 <= sum(source.calls.values()) <= 40 + 2 * 2
    assert files(image.path) == files(zm.write_image(pixels, tmp_path / "clean", **options).path)
