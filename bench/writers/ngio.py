"""ngio on the zarrs pipeline, without its percentile pass. It has no mode, so labels go by nearest."""

from pathlib import Path

import ngio

from ..workloads import AXES, LEVELS
from .job import Job, Work
from .zarr_python import compressors, use_zarrs_pipeline


def prepare(job: Job) -> Work:
    workload = job.workload
    use_zarrs_pipeline()
    order, mode = ("nearest", "dask") if workload.is_labels else ("linear", "coarsen")

    def write() -> None:
        source = job.dask_source(workload.chunks) if isinstance(job.source, Path) else job.source
        image = ngio.create_empty_ome_zarr(
            str(job.output),
            shape=source.shape,
            dtype=workload.dtype,
            axes_names=list(AXES),
            pixelsize=1.0,
            levels=LEVELS,
            scaling_factors=workload.factors,
            chunks=workload.chunks,
            shards=workload.shards,
            compressors=compressors(workload),
            ngff_version="0.5",
        ).get_image()
        image.set_array(source)
        image.consolidate(order=order, mode=mode)

    return write
