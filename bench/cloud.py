"""W1 into a bucket on a MinIO of our own, with and without the delay of a distant one."""

import os
import shutil
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import obstore
import zarr

from tests.support.minio_server import KEY, SECRET, minio
from tests.support.proxy import Proxy

from . import check, inputs, markdown, measure
from .workloads import LEVELS, WORKLOADS
from .writers.job import Job

BUCKET, NAME = "bench", "image.ome.zarr"
WRITERS = ("zarramid", "tensorstore")
#: The seconds that the proxy adds to each request.
LINES = {"Direct": None, "Through the proxy": 0.0, "With 50 ms of delay": 0.05}


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def _start_proxy(endpoint: str, delay: float) -> str:
    return Proxy(endpoint, delay).url


@contextmanager
def _line(endpoint: str, delay: float | None) -> Iterator[str]:
    with _process() as process:
        yield endpoint if delay is None else process.submit(_start_proxy, endpoint, delay).result()


def _seconds(writer: str, url: str) -> float:
    os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET, AWS_EC2_METADATA_DISABLED="true")
    workload, source = WORKLOADS["W1"], np.load(inputs.locate("stack.npy"))
    if writer == "zarramid":
        from .writers.zarramid import prepare

        options = {"endpoint": url, "key": KEY, "secret": SECRET}
        work = prepare(Job(workload, source, f"s3://{BUCKET}/{NAME}"), storage_options=options)
    else:
        from .writers.tensorstore import prepare

        store = {"driver": "s3", "bucket": BUCKET, "endpoint": url, "aws_region": "us-east-1"}
        store["aws_credentials"] = {"type": "environment"}
        work = prepare(Job(workload, source, Path(NAME)), store, s3_request_concurrency={"limit": 96})
    os.sync()
    measure.touch_free_memory()
    return measure.function(work).seconds


def _trial(program: str, writer: str, delay: float | None) -> float:
    with inputs.scratch() as folder:
        (folder / "data" / BUCKET).mkdir(parents=True)
        with minio(program, folder) as endpoint:
            with _line(endpoint, delay) as url, _process() as process:
                seconds = process.submit(_seconds, writer, url).result()
            keys = {"access_key_id": KEY, "secret_access_key": SECRET, "client_options": {"allow_http": True}}
            store = zarr.storage.ObjectStore(obstore.store.S3Store(BUCKET, endpoint=endpoint, **keys))
            levels = [zarr.open_array(store, path=f"{NAME}/{k}", mode="r") for k in range(LEVELS)]
            standard = check.EXACT if writer == "zarramid" else check.LOOSE
            check.pixels(levels, inputs.pixels("stack.npy"), standard["mean"])
    return seconds


def run(rounds: int) -> None:
    if not (program := shutil.which("minio")):
        raise FileNotFoundError("minio is not on the PATH; conda-forge has it as minio-server")
    runs: dict[tuple[str, str], list[float]] = {(line, writer): [] for line in LINES for writer in WRITERS}
    for _ in range(rounds):
        for (line, writer), seconds in runs.items():
            seconds.append(_trial(program, writer, LINES[line]))
            print(f"{line}, {writer}: {seconds[-1]:.2f} s", file=sys.stderr)
    median = {key: statistics.median(seconds) for key, seconds in runs.items()}
    undelayed = median["Through the proxy", "zarramid"]
    rows = [
        {
            "Line": line,
            "zarramid (s)": f"{median[line, 'zarramid']:.2f}",
            "Share of the undelayed rate": f"{undelayed / median[line, 'zarramid']:.2f}",
            "tensorstore's time over it": f"{median[line, 'tensorstore'] / median[line, 'zarramid']:.2f}",
        }
        for line in LINES
    ]
    print(markdown.table(rows))
