"""The statistics benchmark: W6 beside its peers, and an array of over a million chunks."""

import json
import math
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import numcodecs
import numpy as np
import zarr

from zarramid import open_array

from . import inputs, markdown, measure
from .check import CheckError
from .synthetic import SEED
from .variances import CONTENDERS

CHUNK = (1, 100, 100, 4)
#: Each input's chunks in all, and how many of them are stored.
W6, SPARSE = (6711, 6711), (1_134_592, 3000)


def _build(chunks: int, stored: int, path: Path) -> None:
    """Uniform noise, which barely compresses. Its variance, from numpy in float64, goes in the attributes."""
    shape, codec = (chunks, *CHUNK[1:]), numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)
    array = zarr.create_array(
        path, shape=shape, chunks=CHUNK, dtype="float32", fill_value=0, zarr_format=2, compressors=codec
    )
    rng, total, squares = np.random.default_rng([SEED, 2]), 0.0, 0.0
    for number in range(stored):
        array[number * chunks // stored] = pixels = rng.random(CHUNK[1:], np.float32)
        total += pixels.sum(dtype=float)
        squares += np.square(pixels, dtype=float).sum()
    array.attrs["variance"] = squares / math.prod(shape) - (total / math.prod(shape)) ** 2


def _trial(contender: str, path: Path) -> dict[str, float]:
    result = json.loads(
        subprocess.check_output([sys.executable, "-P", "-m", f"{__package__}.variances", contender, path])
    )
    expected = zarr.open_array(path, mode="r").attrs["variance"]
    # The peers sum in float32.
    if not math.isclose(result["variance"], expected, rel_tol=1e-9 if contender == "zarramid" else 1e-4):
        raise CheckError(f"{contender} found a variance of {result['variance']} instead of {expected}")
    print(f"{path.name} {contender}: {result['seconds']:.2f} s", file=sys.stderr)
    return result


def _w6(rounds: int) -> list[dict[str, str]]:
    path = inputs.locate("w6.zarr", partial(_build, *W6))
    names = list(CONTENDERS)
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            runs[name].append(_trial(name, path))
    medians = {name: statistics.median(run["seconds"] for run in runs[name]) for name in names}
    return [
        {
            "W6": name,
            "Median (s)": f"{medians[name]:.2f}",
            "Ratio": f"{medians[name] / medians['zarramid']:.1f}",
            "Peak RSS (MiB)": markdown.mebibytes(max(run["peak_bytes"] for run in runs[name])),
        }
        for name in names
    ]


def _sparse() -> dict[str, str]:
    path = inputs.locate("sparse.zarr", partial(_build, *SPARSE))
    cut = measure.function(lambda: list(open_array(path).blocks(count=32)))
    run = _trial("zarramid", path)
    return {
        "Chunks": f"{SPARSE[0]:,}, of which {SPARSE[1]:,} are stored",
        "Open and cut in 32 (ms)": f"{1000 * cut.seconds:.2f}",
        "stats (s)": f"{run['seconds']:.2f}",
        "Peak RSS (MiB)": markdown.mebibytes(run["peak_bytes"]),
    }


def run(parts: list[str], rounds: int) -> None:
    if "W6" in parts:
        print(markdown.table(_w6(rounds)), "\n")
    if "sparse" in parts:
        print(markdown.table([_sparse()]))
