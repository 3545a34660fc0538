"""W1 into a bucket on a MinIO of our own and back, with and without the delay of a distant one."""

import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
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
#: Three times tensorstore's default, which would slow it down on a distant server.
CONCURRENCY = {"s3_request_concurrency": {"limit": 96}}


def _start_proxy(endpoint: str, delay: float) -> str:
    return Proxy(endpoint, delay).url


@contextmanager
def _line(endpoint: str, delay: float | None) -> Iterator[str]:
    with measure.new_process() as process:
        yield endpoint if delay is None else process.submit(_start_proxy, endpoint, delay).result()


def _options(url: str) -> dict[str, str]:
    return {"endpoint": url, "key": KEY, "secret": SECRET}


def _kvstore(url: str) -> dict[str, object]:
    os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET, AWS_EC2_METADATA_DISABLED="true")
    store = {"driver": "s3", "bucket": BUCKET, "endpoint": url, "aws_region": "us-east-1"}
    return {**store, "aws_credentials": {"type": "environment"}}


def _seconds_to_write(writer: str, url: str) -> float:
    workload, source = WORKLOADS["W1"], np.load(inputs.locate("stack.npy"))
    if writer == "zarramid":
        from .writers.zarramid import prepare

        work = prepare(Job(workload, source, f"s3://{BUCKET}/{NAME}"), storage_options=_options(url))
    else:
        from .writers.tensorstore import prepare

        work = prepare(Job(workload, source, Path(NAME)), _kvstore(url), **CONCURRENCY)
    os.sync()
    measure.touch_free_memory()
    return measure.function(work).seconds


def _seconds_to_read(reader: str, url: str) -> float:
    """Opens the image and reads level 0 whole."""
    import tensorstore

    import zarramid

    spec = {"driver": "zarr3", "kvstore": {**_kvstore(url), "path": f"{NAME}/0/"}, "context": CONCURRENCY}
    readers = {
        "zarramid": lambda: zarramid.open_image(f"s3://{BUCKET}/{NAME}", storage_options=_options(url))[...],
        "tensorstore": lambda: tensorstore.open(spec).result().read().result(),
    }
    results = []
    measure.touch_free_memory()
    seconds = measure.function(lambda: results.append(readers[reader]())).seconds
    if not np.array_equal(results[0], inputs.pixels("stack.npy")):
        raise ValueError(f"{reader} has read other pixels")
    return seconds


def _trial(program: str, writer: str, delay: float | None) -> dict[tuple[str, str], float]:
    """Both programs read what zarramid has written, so that they fetch and decode the same bytes."""
    with inputs.scratch() as folder:
        (folder / "data" / BUCKET).mkdir(parents=True)
        with minio(program, folder) as endpoint:
            with _line(endpoint, delay) as url:
                tasks = {("Write", writer): _seconds_to_write}
                tasks |= {("Read", reader): _seconds_to_read for reader in WRITERS if writer == "zarramid"}
                seconds = {}
                for (work, name), task in tasks.items():
                    seconds[work, name] = measure.in_new_process(task, name, url)
                    # Opening an image that is under 3 s old takes zarramid a further round trip.
                    time.sleep(3 if work == "Write" and len(tasks) > 1 else 0)
            keys = {"access_key_id": KEY, "secret_access_key": SECRET, "client_options": {"allow_http": True}}
            store = zarr.storage.ObjectStore(obstore.store.S3Store(BUCKET, endpoint=endpoint, **keys))
            levels = [zarr.open_array(store, path=f"{NAME}/{k}", mode="r") for k in range(LEVELS)]
            standard = check.EXACT if writer == "zarramid" else check.LOOSE
            check.pixels(levels, inputs.pixels("stack.npy"), standard["mean"])
    return seconds


def run(rounds: int) -> None:
    if not (program := shutil.which("minio")):
        raise FileNotFoundError("minio is not on the PATH; conda-forge has it as minio-server")
    runs: dict[tuple[str, str, str], list[float]] = {}
    for _, line, writer in product(range(rounds), LINES, WRITERS):
        for (work, name), seconds in _trial(program, writer, LINES[line]).items():
            runs.setdefault((work, line, name), []).append(seconds)
            print(f"{work}, {line}, {name}: {seconds:.2f} s", file=sys.stderr)
    median = {key: statistics.median(seconds) for key, seconds in runs.items()}
    rows = [
        {
            "Work": work,
            "Line": line,
            "zarramid (s)": f"{(ours := median[work, line, 'zarramid']):.2f}",
            "tensorstore's time over it": f"{median[work, line, 'tensorstore'] / ours:.2f}",
        }
        for work, line in product(("Write", "Read"), LINES)
    ]
    print(markdown.table(rows))
