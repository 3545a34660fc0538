"""Each contender's way to the variance of a Zarr v2 array, run in a process of its own.

python -m bench.variances CONTENDER ARRAY
"""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from . import measure

Variance = Callable[[], float]


def _zarramid(path: str) -> Variance:
    from zarramid import open_array

    return lambda: open_array(path).stats().var


def _tensorstore(path: str, batch: int = 32) -> Variance:
    import tensorstore as ts

    def variance() -> float:
        array = ts.open({"driver": "zarr", "kvstore": {"driver": "file", "path": path}}).result()

        def moments(start: int) -> tuple[int, float, float]:
            pixels = array[start : min(start + batch, array.shape[0])].read().result()
            return pixels.size, pixels.mean(), pixels.var()

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            counts, means, variances = np.array(
                list(pool.map(moments, range(0, array.shape[0], batch))), float
            ).T
        return np.average(variances + (means - np.average(means, weights=counts)) ** 2, weights=counts)

    return variance


def _dask(path: str, chunks: tuple[int, ...] | None = None) -> Variance:
    import dask.array as da
    import zarr  # noqa: F401 (dask would import it within the timer)

    return lambda: da.from_zarr(path, chunks=chunks).var().compute()


def _dask_on_zarrs(path: str) -> Variance:
    import zarr
    import zarrs  # noqa: F401

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    return _dask(path, (100, -1, -1, -1))


CONTENDERS = {
    "zarramid": _zarramid,
    "tensorstore": _tensorstore,
    "dask": _dask,
    "dask-zarrs-batched": _dask_on_zarrs,
}


def main(contender: str, path: str) -> None:
    work = CONTENDERS[contender](path)
    for file in Path(path).iterdir():
        file.read_bytes()  # into the page cache
    start = time.perf_counter()
    variance = float(work())
    seconds = time.perf_counter() - start
    print(json.dumps({"variance": variance, "seconds": seconds, "peak_bytes": measure.peak_bytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
