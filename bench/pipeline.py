"""Chains of lazy steps: their memory, their speed beside dask, and the setup of many regions."""

import shutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import zarr

import zarramid as zm

from . import check, inputs, markdown, measure
from .pipeline_jobs import cheap_filter

JOBS = str(Path(__file__).with_name("pipeline_jobs.py"))
DENSE, SPARSE = (256, 4096, 4096), (160, 16384, 16384)
REGIONS = (20_000, 200_000)


def _stack() -> Path:
    """W1's stack as level 0 of an image with the default chunks."""
    source = str(inputs.locate("stack.npy"))
    return inputs.locate("stack.ome.zarr", lambda path: zm.write_image(source, path, axes="zyx", levels=1))


def _run(job: str, source: Path, expected: np.ndarray, where: tuple[int | slice, ...]) -> measure.Cost:
    with inputs.scratch() as folder:
        measure.touch_free_memory()
        cost = measure.command(["python", JOBS, job, str(source), str(folder / "out")])
        cost = cost._replace(seconds=float((folder / "out.seconds").read_text()))
        print(f"{job}: {cost.seconds:.2f} s", file=sys.stderr)
        output = folder / "out/0" if (folder / "out/0/zarr.json").exists() else folder / "out"
        if not np.array_equal(zarr.open_array(output, mode="r")[where], expected):
            raise check.CheckError(f"the pixels of {job} are wrong")
        return cost


def _memory(_rounds: int) -> list[dict[str, str]]:
    stack = inputs.pixels("stack.npy")

    def write(path: Path, shape: tuple[int, ...], planes: range, side: int) -> None:
        with zm.create_image(path, shape, "uint16", axes="zyx", levels=1, sync=False) as image:
            for z in planes:
                plane = stack[z % len(stack), :, :]
                image[z, :side, :side] = np.tile(plane, [-(-side // length) for length in plane.shape])[
                    :side, :side
                ]

    sources = {
        "8 GiB": inputs.locate("dense.ome.zarr", lambda path: write(path, DENSE, range(DENSE[0]), DENSE[1])),
        "80 GiB, sparse": inputs.locate(
            "sparse.ome.zarr", lambda path: write(path, SPARSE, range(0, SPARSE[0], 10), 4096)
        ),
    }
    rows = []
    for name, source in sources.items():
        # The corner where four blocks meet, with a margin for both filters.
        part = zarr.open_array(source / "0", mode="r")[:, 900:1150, 900:1150]
        expected = cheap_filter(cheap_filter(part)).max(0)[50:-50, 50:-50]
        cost = _run("zarramid-memory", source, expected, np.s_[950:1100, 950:1100])
        rows.append(
            {
                "Two halo steps and a projection": name,
                "Seconds": f"{cost.seconds:.0f}",
                "Peak (MiB)": markdown.mebibytes(cost.peak_bytes),
            }
        )
    return rows


def _speed(rounds: int) -> list[dict[str, str]]:
    source, stack, rows = _stack(), inputs.pixels("stack.npy"), []
    works = {
        "Maximum projection": ("project", stack[:, :, :].max(0), np.s_[:, :]),
        "Two halo steps": ("halos", cheap_filter(cheap_filter(stack[5:6, :, :]))[0], np.s_[5, :, :]),
    }
    for name, (job, expected, where) in works.items():
        runs = [
            [_run(f"{tool}-{job}", source, expected, where) for tool in ("zarramid", "dask")]
            for _ in range(rounds)
        ]
        ours, theirs = (statistics.median(cost.seconds for cost in own) for own in zip(*runs, strict=True))
        peaks = [markdown.mebibytes(max(cost.peak_bytes for cost in own)) for own in zip(*runs, strict=True)]
        rows.append(
            {
                "W1's stack": name,
                "zarramid (s)": f"{ours:.2f}",
                "dask (s)": f"{theirs:.2f}",
                "Ratio": f"{theirs / ours:.1f}",
                "Peaks (MiB)": ", ".join(peaks),
            }
        )
    return rows


def _regions(rounds: int) -> list[dict[str, str]]:
    rows = []
    for count in REGIONS:
        with inputs.scratch() as folder:
            image = zm.write_image(
                np.tile(inputs.pixels("stack.npy")[0, :, :], (4, 4)), folder / "in", units="um", levels=1
            )
            table = folder / "in/tables/cells"
            table.mkdir(parents=True)
            corners = np.random.default_rng(0).integers(0, np.array(image.shape) - 12, (count, 2))
            lines = "".join(f"{number},{y},{x},12,12\n" for number, (y, x) in enumerate(corners.tolist()))
            (table / "table.csv").write_text(
                f"name,y_micrometer,x_micrometer,len_y_micrometer,len_x_micrometer\n{lines}"
            )
            times = []
            for _ in range(rounds):
                calls: list[float] = []
                start = time.perf_counter()
                lazy = zm.map_blocks(
                    lambda block, calls=calls: calls.append(time.perf_counter()) or block,
                    image,
                    blocks="cells",
                )
                zm.write_image(lazy, folder / "out", levels=1, sync=False)
                times.append((calls[0] - start, time.perf_counter() - start))
                shutil.rmtree(folder / "out")
            setup, total = (statistics.median(own) for own in zip(*times, strict=True))
            rows.append(
                {
                    "Regions": f"{count:,}",
                    "Until the first call (s)": f"{setup:.2f}",
                    "Whole write (s)": f"{total:.2f}",
                }
            )
    return rows


PARTS = {"memory": _memory, "speed": _speed, "regions": _regions}


def run(parts: list[str], rounds: int) -> None:
    for part in parts:
        print(markdown.table(PARTS[part](rounds)), end="\n\n", flush=True)
