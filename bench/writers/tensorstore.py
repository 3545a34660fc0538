"""A cascade written for tensorstore: one pass over z slabs on a thread pool, with no NGFF metadata."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from ..workloads import Shape, Workload, level_shapes
from .job import CPUS, Job, Work


def _spec(path: Path, store: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", **(store or {}), "path": str(path)}}


def _metadata(workload: Workload, shape: Shape) -> dict[str, Any]:
    chunks, shards = workload.layout(shape)
    codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    if workload.blosc:
        blosc = {
            "cname": workload.blosc.name,
            "clevel": workload.blosc.level,
            "shuffle": "shuffle",
            "typesize": np.dtype(workload.dtype).itemsize,
        }
        codecs.append({"name": "blosc", "configuration": blosc})
    if shards:
        codecs = [{"name": "sharding_indexed", "configuration": {"chunk_shape": chunks, "codecs": codecs}}]
    return {
        "shape": shape,
        "data_type": workload.dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shards or chunks}},
        "codecs": codecs,
    }


def _write_slab(slab: np.ndarray, z: int, levels: list[ts.TensorStore], workload: Workload) -> None:
    writes, method = [], {"nearest": "stride", "mode_nonzero": "mode"}.get(workload.method, workload.method)
    for k, level in enumerate(levels):
        if k > 0:
            above = ts.array(slab, copy=False, write=False)
            slab = ts.downsample(above, workload.factors, method).read().result()
            z //= workload.factors[0]
        writes.append(level[z : z + len(slab)].write(slab, can_reference_source_data_indefinitely=True))
    for write in writes:
        write.result()


def prepare(job: Job, store: dict[str, Any] | None = None, **resources: Any) -> Work:
    workload = job.workload
    context = ts.Context({"file_io_sync": False} | resources)
    depth = workload.file_shape[0]
    # Each slab waits for its uploads, so a bucket needs many at a time.
    threads = 16 if store else CPUS

    def create(k: int, shape: Shape) -> ts.TensorStore:
        spec = _spec(job.output / str(k), store) | {"metadata": _metadata(workload, shape)}
        return ts.open(spec, create=True, context=context).result()

    def write() -> None:
        source = job.source
        if isinstance(source, Path):
            source = ts.open(_spec(source), context=context).result()
        levels = [create(k, shape) for k, shape in enumerate(level_shapes(source.shape, workload.factors))]

        def cascade(z: int) -> None:
            _write_slab(np.asarray(source[z : z + depth]), z, levels, workload)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(cascade, range(0, source.shape[0], depth)))

    return write


def prepare_sync(job: Job) -> Work:
    return prepare(job, file_io_sync=True)
