"""Real SIGKILLs of live writers, at seeded, random moments. For a long run, set ZARRAMID_KILLS=200."""

import os
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import zarramid as zm
from helpers import stored_levels

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("ZARRAMID_KILLS", 16))
OPTIONS = {"chunks": 8, "threads": 2}

#: For each line of its input it forks a writer, which prints its id and then each step that it has finished.
RUNNER = """
import itertools, os, sys
import numpy as np, zarramid as zm

def regions():
    image = zm.open_image("image", "r+")
    for step in itertools.count(1):
        image[step % 7 :, 3:] = step
        yield step

def append():
    image = zm.open_image("image", "r+")
    for step in itertools.count(1):
        image.append(np.full((20, 20), step, "uint16"))
        yield step

def growth():
    with zm.open_mosaic("image") as mosaic:
        for step in itertools.count(1):
            mosaic.add(np.full((9, 9), step, "uint16"), y=-9 * step, x=step * (-1) ** step)
            mosaic.flush()
            yield step

def trim():
    for step in itertools.count(1):
        with zm.open_mosaic("image") as mosaic:
            mosaic.add(np.full((9, 9), step, "uint16"), y=-9 * step, x=step * (-1) ** step)
        yield step

for job in sys.stdin:
    if not (child := os.fork()):
        os.write(1, b"%d\\n" % os.getpid())
        for step in globals()[job.strip()]():
            os.write(1, b"%d\\n" % step)
    os.waitpid(child, 0)
    os.write(1, b"dead\\n")
"""


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder, pipes = tmp_path_factory.mktemp("kills"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", RUNNER], cwd=folder, text=True, **pipes) as process:
        yield process, folder / "image"


def unfinished(path):
    return [problem for problem in zm.verify(path).problems if problem.kind != "leftover"]


def assert_has_steps(job, image, done):
    if job == "regions":
        assert np.isin(image[6:, 3:], [done, done + 1]).all()
    elif job == "append":
        assert len(image) in (done, done + 1)
        assert (image[...] == np.arange(1, len(image) + 1)[:, None, None]).all()
    else:
        top, left = map(int, image.translation)
        for step in range(1, done + 1):
            y, x = -9 * step - top, step * (-1) ** step - left
            np.testing.assert_array_equal(image[y : y + 9, x : x + 9], np.full((9, 9), step))


@pytest.mark.parametrize("job", ["regions", "append", "growth", "trim"])
def test_a_kill_loses_nothing_that_was_stored(runner, job):
    (process, path), chance = runner, random.Random(job)
    attempt = reported = 0
    while (attempt := attempt + 1) <= KILLS // 4 or not reported:
        assert attempt < 500
        shutil.rmtree(path, ignore_errors=True)
        if job == "regions":
            zm.create_image(path, (40, 40), "uint16", shards=16 if attempt % 2 else None, **OPTIONS)
        elif job == "append":
            zm.create_image(path, (0, 20, 20), "uint16", axes="tyx", chunks=(1 + attempt % 2, 8, 8))
        else:
            zm.create_mosaic(path, "uint16", **OPTIONS).close()
        print(job, file=process.stdin, flush=True)
        child, done = int(process.stdout.readline()), int(process.stdout.readline())
        time.sleep(chance.uniform(0, 0.1))
        os.kill(child, 9)
        done = max([done, *map(int, iter(process.stdout.readline, "dead\n"))])

        assert_has_steps(job, zm.open_image(path), done)
        before, was_reported = [level[...] for level in stored_levels(path)], bool(unfinished(path))
        reported += was_reported
        if attempt % 4 == 3:
            zm.verify(path, repair=True)
        elif job in ("regions", "append"):
            zm.open_image(path, "r+")
        else:
            zm.open_mosaic(path).close(trim=False)
        assert zm.verify(path).ok and not (path / ".zarramid").exists()
        assert was_reported or all(map(np.array_equal, before, stored_levels(path)))
        assert_has_steps(job, zm.open_image(path), done)


def test_a_killed_batch_is_reported_until_the_next_open_for_writing(out):
    zm.write_image(np.ones((32, 32), "uint8"), out, levels=3, **OPTIONS)
    script = "import os, sys, zarramid as zm\nwith zm.open_image(sys.argv[1], 'r+').batch() as image:\n"
    subprocess.run([sys.executable, "-c", script + "    image[:16] = 0; os._exit(0)", out], check=True)
    assert zm.open_image(out).levels[2][...].all()
    assert "stale" in {problem.kind for problem in zm.verify(out).problems}
    assert zm.open_image(out, "r+").levels[2][:, 0].tolist() == [0] * 4 + [1] * 4
    assert zm.verify(out).ok
