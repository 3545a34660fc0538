"""The floor: only encoding the pyramid's chunks with stock blosc and writing them, on all cores.

The levels are reduced and cut into contiguous chunks, and their metadata is stored, before the timer starts.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BytesCodec, ShardingCodec

from .. import definition
from ..workloads import LEVELS, Shape, Workload
from .job import CPUS, Job, Work
from .zarr_python import compressors


def _tiles(array: np.ndarray, tile: Shape) -> Iterator[tuple[Shape, np.ndarray]]:
    for index in np.ndindex(*(n // t for n, t in zip(array.shape, tile, strict=True))):
        yield index, array[tuple(slice(i * t, (i + 1) * t) for i, t in zip(index, tile, strict=True))]


def _lay_out(path: Path, level: np.ndarray, workload: Workload) -> dict[Path, list[np.ndarray]]:
    """Store a level's metadata, and return the chunks that belong in each of its files."""
    chunks, shards = workload.layout(level.shape)
    serializer, outer = BytesCodec(), compressors(workload)
    if shards:
        inner = [serializer, *outer]
        serializer, outer = ShardingCodec(chunk_shape=chunks, codecs=inner, index_codecs=[BytesCodec()]), []
    zarr.create_array(
        path,
        shape=level.shape,
        dtype=level.dtype,
        chunks=shards or chunks,
        serializer=serializer,
        compressors=outer,
    )
    return {
        path.joinpath("c", *map(str, index)): [
            np.ascontiguousarray(chunk) for _, chunk in _tiles(file, chunks)
        ]
        for index, file in _tiles(level, shards or chunks)
    }


def _shard_index(sizes: list[int]) -> np.ndarray:
    return np.column_stack([np.cumsum(sizes) - sizes, sizes]).astype("<u8")


def prepare(job: Job) -> Work:
    workload = job.workload
    levels = [job.source]
    while len(levels) < LEVELS:
        levels.append(definition.mean(levels[-1], workload.factors))
    files: dict[Path, list[np.ndarray]] = {}
    for k, level in enumerate(levels):
        files |= _lay_out(job.output / str(k), level, workload)

    numcodecs.blosc.use_threads = False
    encode = (
        numcodecs.Blosc(*workload.blosc, numcodecs.Blosc.SHUFFLE).encode if workload.blosc else memoryview
    )

    def write_file(path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb", buffering=0) as file:
            sizes = [file.write(encode(chunk)) for chunk in files[path]]
            if workload.shards:
                file.write(_shard_index(sizes))

    def write() -> None:
        with ThreadPoolExecutor(CPUS) as pool:
            list(pool.map(write_file, files))

    return write
