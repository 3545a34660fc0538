"""What `import zarramid` costs a program that already has numpy."""

import statistics
import subprocess
import sys

PROGRAM = """
import time
start = time.perf_counter()
import numpy
between = time.perf_counter()
import zarramid
print(between - start, time.perf_counter() - between)
"""


def run(rounds: int) -> None:
    outputs = [subprocess.check_output([sys.executable, "-P", "-c", PROGRAM]).split() for _ in range(rounds)]
    numpy, ours = (1000 * statistics.median(map(float, seconds)) for seconds in zip(*outputs, strict=True))
    print(f"Importing numpy takes {numpy:.0f} ms, and zarramid {ours:.0f} ms more.")
