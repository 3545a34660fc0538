import os
import runpy
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask
import pytest

pytest.register_assert_rewrite("helpers", "lazy")
# A shell starts background jobs with Ctrl-C ignored, and the commands that we start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public sample files, which are not part of the project."""
    if "ZARRAMID_TEST_DATA" not in os.environ:
        pytest.skip("set ZARRAMID_TEST_DATA to the folder of public sample files")
    return Path(os.environ["ZARRAMID_TEST_DATA"])


@pytest.fixture(scope="session")
def reference(data):
    """The contract's own `pyramid` function, which lies beside the sample files."""
    path = data.parent / "reference" / "pyramid.py"
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return runpy.run_path(str(path))["pyramid"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.ome.zarr"


@pytest.fixture(scope="session")
def client():
    """Two worker processes on loopback, which only those who are given the client use."""
    from distributed import Client

    from lazy import local_cluster

    with local_cluster(resources={"GPU": 1}) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="session")
def process_pool():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["synchronous", "threads", "processes", "distributed"])
def scheduler(request):
    if request.param == "distributed":
        yield request.getfixturevalue("client")
        return
    # Starting processes for each write would take most of the tests' time.
    pool = request.getfixturevalue("process_pool") if request.param == "processes" else None
    with dask.config.set(pool=pool):
        yield request.param
