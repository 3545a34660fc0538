"""zarramid with only the pyramid and its encoding set. Like the peers, it does not wait for the disk."""

from typing import Any

from zarramid import create_image, write_image

from ..workloads import AXES, LEVELS
from .job import Job, Work


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        else:
            flags += [f"--{name}", ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
    return flags


def _append(job: Job, options: dict[str, Any]) -> None:
    with create_image(job.output, (0, *job.source.shape[1:]), job.source.dtype, **options) as image:
        for frame in job.source:
            image.append(frame)


def prepare(job: Job, sync: bool = False, **options: Any) -> Work:
    workload = job.workload
    options |= {
        "sync": sync,
        "axes": AXES,
        "levels": LEVELS,
        "factors": workload.factors,
        "method": workload.method,
        "chunks": workload.chunks,
        "codec": f"blosc-{workload.blosc.name}:{workload.blosc.level}" if workload.blosc else "none",
    }
    if workload.shards:
        options["shards"] = workload.shards
    if workload.input.endswith(".tif"):
        return ["zarramid", "convert", str(job.source), str(job.output), *_flags(options)]
    if workload.is_appended:
        return lambda: _append(job, options)
    return lambda: write_image(job.source, job.output, **options)


def prepare_one_thread(job: Job) -> Work:
    return prepare(job, threads=1)


def prepare_sync(job: Job) -> Work:
    return prepare(job, sync=True)


def prepare_no_checksum(job: Job) -> Work:
    return prepare(job, checksum=False)


def prepare_defaults(job: Job) -> Work:
    return lambda: write_image(job.source, job.output, axes=AXES, sync=False)
