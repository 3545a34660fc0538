"""Settings shared by the writers that are built on zarr-python."""

from importlib import import_module

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from ..workloads import Workload


def compressors(workload: Workload) -> list[BloscCodec]:
    if workload.blosc is None:
        return []
    name, level = workload.blosc
    typesize = np.dtype(workload.dtype).itemsize
    return [BloscCodec(cname=name, clevel=level, shuffle="shuffle", typesize=typesize)]


def use_zarrs_pipeline() -> None:
    """Encode and store through the zarrs library for the rest of this process."""
    import_module("zarrs")  # zarr-python would import it on first use, inside the timer
    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
