"""ngff-zarr, as a library and as a command."""

from pathlib import Path

import ngff_zarr as nz
from ngff_zarr.cli_input_to_ngff_image import open_local_node

from ..workloads import AXES
from .job import Job, Work
from .zarr_python import compressors


def prepare(job: Job) -> Work:
    workload = job.workload
    method = nz.Methods.DASK_IMAGE_MODE if workload.is_labels else nz.Methods.DASK_BIN_SHRINK

    def write() -> None:
        if isinstance(job.source, Path):
            source = open_local_node(str(job.source), zarr_format=3)  # its own reader beats dask's
        else:
            source = job.dask_source(workload.file_shape)
        image = nz.to_ngff_image(source, dims=list(AXES))
        nz.to_ome_zarr(
            str(job.output),
            nz.to_multiscales(
                image, workload.total_factors, method=method, chunks=workload.chunks, cache=False
            ),
            version="0.5",
            chunks_per_shard=workload.chunks_per_file if workload.shards else None,
            compressors=compressors(workload),
        )

    return write


def prepare_command(job: Job) -> Work:
    """The command picks its own levels and factors."""
    workload = job.workload
    return [
        *("ngff-zarr", "-q", "--no-omero", "-m", "dask_bin_shrink"),
        *("-i", str(job.source), "-o", str(job.output)),
        *("-c", *map(str, workload.chunks)),
        *("--codec", f"blosc:{workload.blosc.name}", "--compression-level", str(workload.blosc.level)),
    ]
