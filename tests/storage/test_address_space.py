"""Under `ulimit -v`, a job uses less or fails with a message. It never aborts."""

import subprocess
import sys

import numpy as np
import pytest

import zarramid as zm
from helpers import assert_same_bits, noise

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")]

SCRIPT = """
import re, resource, sys, numpy as np, zarramid as zm
pixels = np.load("in.npy", "r")
used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_AS, (used + (int(sys.argv[2]) << 20),) * 2)
try:
    exec(sys.argv[1])
except (OSError, MemoryError, ValueError) as error:
    sys.exit(f"refused: {error!r}")
"""
JOBS = {
    "array": "zm.write_image(pixels, 'it', axes='zyx', threads=64)",
    "large chunks": "zm.write_image(pixels, 'it', axes='zyx', chunks=pixels.shape, memory='8GiB')",
    "command": "assert not zm._core.main(['', 'convert', 'old', 'it', '--shards=auto'], None), 'refused'",
    "read": "zm.write_image(zm.open_image('old')[...], 'it', axes='zyx')",
}


@pytest.mark.parametrize("job", JOBS)
def test_a_write_finishes_or_is_refused(job, tmp_path):
    pixels = noise((4, 2048, 2048))
    np.save(tmp_path / "in.npy", pixels)
    zm.write_image(pixels, tmp_path / "old", axes="zyx")
    for spare in finishing_limits(JOBS[job], tmp_path):
        assert_same_bits(zm.open_image(tmp_path / f"it{spare}")[...], pixels)


@pytest.mark.parametrize(
    "job", ["zm.measure('old', 'ids', table='it')", "zm.open_image('old').thumbnail(2048)"]
)
def test_many_objects_and_large_pictures_are_made_or_refused(job, tmp_path):
    pixels, ids = noise((2048, 2048)), np.arange(1, 512**2 + 1, dtype="uint32").reshape(512, 512)
    np.save(tmp_path / "in.npy", pixels[:1])
    zm.write_image(pixels, tmp_path / "old", labels={"ids": ids.repeat(4, 0).repeat(4, 1)})
    finishing_limits(job, tmp_path)


def finishing_limits(job, folder):
    """Runs `job` with more and more MiB to spare, and returns those with which it has finished."""
    finished = []
    for spare in (8, 40, 52, 70, 100, 150, 400):
        arguments = [sys.executable, "-c", SCRIPT, job.replace("'it'", f"'it{spare}'"), str(spare)]
        result = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=100)
        if result.returncode == 0:
            finished.append(spare)
        else:
            assert result.returncode == 1 and "refused" in result.stderr, (spare, result.stderr)
            assert "panic" not in result.stderr and "memory" in result.stderr.lower(), (spare, result.stderr)
    assert 8 not in finished and 400 in finished
    return finished
