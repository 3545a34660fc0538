"""ome-zarr-py, fed with whole planes or whole shards. It has no mode, so labels go by nearest."""

from typing import Any

import ome_zarr.utils  # noqa: F401 (the writer would import it on first use, inside the timer)
import zarr
from ome_zarr.scale import Methods
from ome_zarr.writer import write_image, write_labels

from ..workloads import AXES, Shape, Workload, level_shapes
from .job import Job, Work
from .zarr_python import compressors, use_zarrs_pipeline


def _storage_options(workload: Workload, shape: Shape) -> dict[str, Any]:
    chunks, shards = workload.layout(shape)
    return {"chunks": chunks, "compressors": compressors(workload)} | ({"shards": shards} if shards else {})


def prepare(job: Job) -> Work:
    workload = job.workload
    if workload.shards:
        use_zarrs_pipeline()
    writer, method = (
        (write_labels, Methods.NEAREST) if workload.is_labels else (write_image, Methods.LOCAL_MEAN)
    )

    def write() -> None:
        source = job.dask_source(workload.shards or (workload.chunks[0], -1, -1))
        shapes = level_shapes(source.shape, workload.factors)
        writer(
            source,
            zarr.open_group(job.output, mode="w", zarr_format=3),
            axes=AXES,
            method=method,
            scale_factors=workload.total_factors,
            storage_options=[_storage_options(workload, shape) for shape in shapes],
        )

    return write
