"""What limits a write on many cores: the bytes written, the locks, and the chain of dependent work."""

import os
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import zarramid as zm

from . import check, inputs, markdown, measure
from .workloads import AXES, LEVELS, WORKLOADS
from .writers.job import Job
from .writers.zarramid import prepare

CORES = 64
#: Each workload's pixels are repeated along z this many times.
SIZES = [("W1z", 1), ("W1z", 10), ("W1", 10), ("W2", 10)]
LAYOUTS = {
    "No shards": {},
    "Shards": {"shards": "auto"},
    'Shards, memory="256MiB"': {"shards": "auto", "memory": "256MiB"},
}


def _written_bytes() -> int:
    return int(dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())["wchar"])


def _write(threads: int, options: dict[str, Any]) -> int:
    """Returns the bytes that the process writes, which include any that wait on disk."""
    source = np.load(inputs.locate("stack.npy"))
    with inputs.scratch() as folder:
        before, options = _written_bytes(), {"levels": LEVELS, "factors": (2, 2, 2), "sync": False, **options}
        zm.write_image(source, folder / "image.ome.zarr", axes=AXES, threads=threads, **options)
        written = _written_bytes() - before
        check.pixels(check.open_levels(folder), source, check.EXACT["mean"])
    return written


def _bytes(rounds: int) -> list[dict[str, str]]:
    rows = []
    for name, options in LAYOUTS.items():
        two, many = (
            [measure.in_new_process(_write, count, options) for _ in range(rounds)] for count in (2, 128)
        )
        written = {
            "2 threads (MiB)": markdown.mebibytes(min(two)),
            "128 threads (MiB)": markdown.mebibytes(max(many)),
        }
        rows.append({"Layout": name, **written, "Ratio": f"{max(many) / min(two):.3f}"})
    return rows


def _shares(name: str, copies: int) -> dict[str, float]:
    """Writes on one thread, so that no time goes into waiting. Returns shares of the whole time."""
    workload, times = WORKLOADS[name], defaultdict(list)
    source = np.tile(inputs.pixels(workload.input), (copies, 1, 1))
    with inputs.scratch() as folder:
        os.environ["ZARRAMID_TIMINGS"] = str(log := folder / "timings")
        prepare(Job(workload, source[:1], folder / "warm.ome.zarr"), threads=1)()
        log.unlink()
        work = prepare(Job(workload, source, folder / "image.ome.zarr"), threads=1)
        measure.touch_free_memory(source.nbytes)
        start = time.perf_counter()
        work()
        whole = time.perf_counter() - start
        for line in log.read_text().splitlines():
            step, nanoseconds = line.split("\t")
            times[step].append(int(nanoseconds) / 1e9 / whole)
    serial, read = 1 - sum(times.pop("threads")), max(times.pop("read"))
    # The kernel lets one thread at a time append to the log.
    locks = [sum(times.pop("log")), *(held for own in times.values() for held in own)]
    return {"seconds": whole, "serial": serial, "read": read, "locks": sum(locks), "busiest": max(locks)}


def _speed_up(serial: float, read: float, busiest: float, **_: float) -> float:
    """Threads share the work evenly, unless one lock takes longer. The longest read may come last."""
    return 1 / (serial + max((1 - serial) / CORES, busiest) + read)


def _limits(rounds: int) -> list[dict[str, str]]:
    rows = []
    for name, copies in SIZES:
        runs = [measure.in_new_process(_shares, name, copies) for _ in range(rounds)]
        shares = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        rows.append(
            {
                "Work": f"{name}, {copies / 2:g} GiB",
                "1 thread (s)": f"{shares['seconds']:.2f}",
                "Under any lock": f"{shares['locks']:.2%}",
                "Under the busiest": f"{shares['busiest']:.2%}",
                "Start and commit": f"{shares['serial']:.2%}",
                "Longest read": f"{shares['read']:.2%}",
                f"Predicted speed-up on {CORES} cores": f"{_speed_up(**shares):.0f}",
            }
        )
    return rows


PARTS = {"bytes": _bytes, "limits": _limits}


def run(parts: list[str], rounds: int) -> None:
    for part in parts:
        print(markdown.table(PARTS[part](rounds)), end="\n\n", flush=True)
