"""The programs that `bench/run pipeline` runs: python pipeline_jobs.py JOB SOURCE OUTPUT.

Each writes its time, without the imports, to OUTPUT.seconds.
"""

import importlib
import sys
import time
from pathlib import Path

import numpy as np

BLOCKS, HALO = (1, 1024, 1024), (0, 4, 4)


def cheap_filter(pixels: np.ndarray) -> np.ndarray:
    """The maximum of each pixel and the one diagonally below it, in one pass."""
    result = np.empty_like(pixels)
    result[:, -1], result[:, :, -1] = pixels[:, -1], pixels[:, :, -1]
    np.maximum(pixels[:, :-1, :-1], pixels[:, 1:, 1:], out=result[:, :-1, :-1])
    return result


def with_zarramid(job: str, source: str, output: str) -> None:
    import zarramid as zm

    lazy = zm.select(source)
    for _ in range(0 if job == "project" else 2):
        lazy = zm.map_blocks(cheap_filter, lazy, blocks=BLOCKS, halo=HALO)
    memory = "256MiB" if job == "memory" else None
    zm.write_image(lazy if job == "halos" else zm.project(lazy), output, levels=1, sync=False, memory=memory)


def with_dask(job: str, source: str, output: str) -> None:
    import dask.array as da
    import zarr

    lazy = da.from_zarr(f"{source}/0")
    for _ in range(0 if job == "project" else 2):
        lazy = lazy.map_overlap(cheap_filter, HALO, boundary="none", meta=lazy._meta)
    lazy = lazy if job == "halos" else lazy.max(axis=0)
    codec = zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
    stored = zarr.create_array(
        output, shape=lazy.shape, dtype=lazy.dtype, chunks=lazy.chunksize, compressors=codec
    )
    da.store(lazy, stored, lock=False)


if __name__ == "__main__":
    tool, job = sys.argv[1].split("-")
    for module in {"zarramid": ["zarramid._public"], "dask": ["dask.array", "zarr"]}[tool]:
        importlib.import_module(module)
    start = time.perf_counter()
    {"zarramid": with_zarramid, "dask": with_dask}[tool](job, *sys.argv[2:])
    Path(f"{sys.argv[3]}.seconds").write_text(str(time.perf_counter() - start))
