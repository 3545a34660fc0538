"""The time and peak memory of a function or of a command."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

Command = list[str]
T = TypeVar("T")


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    cpu_seconds: float
    read_bytes: int = 0


def _status_bytes(field: str) -> int:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].removesuffix("kB")) * 1024


def peak_bytes() -> int:
    """The most that this process has held since `function` last began, or else ever."""
    return _status_bytes("VmHWM")


def touch_free_memory(count: int = 2 << 30) -> None:
    """A virtual machine gives idle pages back to its host, and whoever uses them next pays at random."""
    np.ones(count, np.uint8)


def function(work: Callable[[], object]) -> Cost:
    """The peak counts only what `work` adds to this process."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the current size
    before = _status_bytes("VmRSS")
    start, cpu = time.perf_counter(), time.process_time()
    work()
    seconds = time.perf_counter() - start
    return Cost(seconds, peak_bytes() - before, time.process_time() - cpu)


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def in_new_process(work: Callable[..., T], *arguments: object) -> T:
    with new_process() as process:
        return process.submit(work, *arguments).result()


def command(arguments: Command) -> Cost:
    """The whole life of a program that is installed in this Python environment, or has an absolute path."""
    program = Path(sys.executable).parent / arguments[0]
    if not program.exists():
        raise FileNotFoundError(f"{program} is not installed; run without --no-install")
    launcher = [sys.executable, "-I", "-S", Path(__file__).with_name("launcher.py")]
    result = subprocess.run([*launcher, program, *arguments[1:]], stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise subprocess.CalledProcessError(result.returncode, " ".join(arguments))
    return Cost(*json.loads(result.stdout))
