"""acquire-zarr. It stops adding levels once one fits a chunk, and has no mode, so labels are decimated."""

import acquire_zarr as az
import numpy as np

from ..workloads import AXES, LEVELS, Shape, Workload
from .job import Job, Work

_LAZY_PLANES_PER_APPEND = 4


def _array_settings(workload: Workload, shape: Shape) -> az.ArraySettings:
    axes = zip(AXES, workload.factors, shape, workload.chunks, workload.chunks_per_file, strict=True)
    settings = az.ArraySettings(
        data_type=np.dtype(workload.dtype),
        max_levels=LEVELS - 1,
        downsampling_method=az.DownsamplingMethod.DECIMATE
        if workload.is_labels
        else az.DownsamplingMethod.MEAN,
        dimensions=[
            az.Dimension(
                name=name,
                # It halves every space axis, so an axis that keeps its length has to pose as time.
                kind=az.DimensionType.SPACE if factor > 1 else az.DimensionType.TIME,
                array_size_px=length,
                chunk_size_px=chunk,
                shard_size_chunks=chunks_per_file,
            )
            for name, factor, length, chunk, chunks_per_file in axes
        ],
    )
    if workload.blosc:
        settings.compression = az.CompressionSettings(
            compressor=az.Compressor.BLOSC1,
            codec=getattr(az.CompressionCodec, f"BLOSC_{workload.blosc.name.upper()}"),
            level=workload.blosc.level,
            shuffle=1,
        )
    return settings


def prepare(job: Job) -> Work:
    source = job.source
    array = _array_settings(job.workload, source.shape)
    step = len(source) if isinstance(source, np.ndarray) else _LAZY_PLANES_PER_APPEND
    if job.workload.is_appended:
        step = 1

    def write() -> None:
        stream = az.ZarrStream(az.StreamSettings(store_path=str(job.output), arrays=[array], max_threads=0))
        for z in range(0, len(source), step):
            stream.append(np.asarray(source[z : z + step]))
        stream.close()

    return write
