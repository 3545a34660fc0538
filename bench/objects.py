"""Measuring objects: the speed beside scikit-image, and the memory for many pixels and many objects."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
from skimage.measure import regionprops_table

import zarramid as zm

from . import check, inputs, markdown, measure

PROPERTIES = ["label", "num_pixels", "area", "centroid", "bbox", "axis_major_length", "axis_minor_length"]
PROPERTIES += ["intensity_mean", "intensity_min", "intensity_max", "intensity_std"]
MANY = (20, 4000, 4000)
SCRIPT = "import sys, zarramid; assert len(zarramid.measure(sys.argv[1], 'nuclei')) == int(sys.argv[2])"


def _stack(copies: int = 1) -> Path:
    """W1's stack with W4's labels, so many times along z. Each copy has the same ids."""

    def write(path: Path) -> None:
        stack, ids = (zm.select(str(inputs.locate(name)), axes="zyx") for name in ("stack.npy", "labels.npy"))
        pixels, labels = (zm.concat([own] * copies, "z") for own in (stack, ids))
        zm.write_image(pixels, path, channels=["DAPI"], levels=1, labels={"nuclei": labels}, sync=False)

    return inputs.locate(f"labelled-{copies}.ome.zarr", write)


def _speed(rounds: int) -> list[dict[str, str]]:
    path, stack, ids = _stack(), *(np.array(inputs.pixels(name)) for name in ("stack.npy", "labels.npy"))
    runs = []
    for _ in range(rounds):
        start = time.perf_counter()
        ours = zm.measure(path, "nuclei")
        middle = time.perf_counter()
        theirs = regionprops_table(ids, stack, PROPERTIES)
        runs.append((middle - start, time.perf_counter() - middle))
        print(f"zarramid: {runs[-1][0]:.2f} s, scikit-image: {runs[-1][1]:.2f} s", file=sys.stderr)
        for own, other in [("std_DAPI", "intensity_std"), ("axis_major_length", "axis_major_length")]:
            if not np.allclose(ours[own], theirs[other], rtol=1e-6):
                raise check.CheckError(f"the column {own} differs from scikit-image's")
    own, other = (statistics.median(times) for times in zip(*runs, strict=True))
    row = {
        "zarramid (s)": f"{own:.2f}",
        "regionprops_table (s)": f"{other:.2f}",
        "Ratio": f"{other / own:.1f}",
    }
    return [{"Objects": f"{len(ours):,}"} | row]


def _write_many(path: Path) -> None:
    """Ten million boxes of 2 by 4 by 4 pixels, with their ids in a random order."""
    ids = (
        np.random.default_rng(0).permutation(np.arange(1, 10**7 + 1, dtype="uint32")).reshape(10, 1000, 1000)
    )
    labels = ids.repeat(2, 0).repeat(4, 1).repeat(4, 2)
    pixels = np.tile(inputs.pixels("stack.npy")[: MANY[0], :2000, :2000], (1, 2, 2))
    zm.write_image(pixels, path, axes="zyx", levels=1, labels={"nuclei": labels}, sync=False)


def _memory(_rounds: int) -> list[dict[str, str]]:
    count = len(zm.measure(_stack(), "nuclei", channels=[]))
    works = {
        "W1's stack": (_stack(), count),
        "Ten times the pixels": (_stack(10), count),
        "Ten million objects": (inputs.locate("many.ome.zarr", _write_many), 10**7),
    }
    rows = []
    for name, (path, objects) in works.items():
        cost = measure.command(["python", "-c", SCRIPT, str(path), str(objects)])
        rows.append(
            {
                "Measuring": name,
                "Seconds": f"{cost.seconds:.1f}",
                "Peak (MiB)": markdown.mebibytes(cost.peak_bytes),
            }
        )
    return rows


PARTS = {"speed": _speed, "memory": _memory}


def run(parts: list[str], rounds: int) -> None:
    for part in parts:
        print(markdown.table(PARTS[part](rounds)), end="\n\n", flush=True)
