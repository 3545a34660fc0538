import os
import runpy
import shutil
import signal
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask

# pydantic-zarr mixes up its classes of Zarr v2 and v3 unless these models are imported before those of v3.
import ome_zarr_models.v04  # noqa: F401
import pytest

pytest.register_assert_rewrite("helpers", "lazy")
# A shell starts background jobs with Ctrl-C ignored, and the commands that we start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests and their subprocesses must not use the developer's cloud account or proxy.
for name in list(os.environ):
    if name.startswith(("AWS_", "AZURE_", "GOOGLE_")) or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ.update(
    AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull, AWS_EC2_METADATA_DISABLED="true"
)
SERVICE = os.environ.get("ZARRAMID_TEST_SERVICE")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as slow every test that needs a server, a cluster or a process pool, and those of the docs."""
    for item in items:
        needs_processes = {"client", "endpoint", "place", "scheduler"} & set(item.fixturenames)
        if needs_processes or item.path.name.startswith("test_docs"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The folder of public sample files, which are not part of the project."""
    if "ZARRAMID_TEST_DATA" not in os.environ:
        pytest.skip("set ZARRAMID_TEST_DATA to the folder of public sample files")
    return Path(os.environ["ZARRAMID_TEST_DATA"])


@pytest.fixture(scope="session")
def vendor():
    """The folder of public files in microscopes' own formats, which are not part of the project."""
    if "ZARRAMID_TEST_VENDOR" not in os.environ:
        pytest.skip("set ZARRAMID_TEST_VENDOR to the folder of public files in vendor formats")
    return Path(os.environ["ZARRAMID_TEST_VENDOR"])


@pytest.fixture(scope="session")
def reference(data):
    """The reference implementation of `pyramid`, which is stored next to the sample files."""
    path = data.parent / "reference" / "pyramid.py"
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return runpy.run_path(str(path))["pyramid"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.ome.zarr"


@pytest.fixture(scope="session")
def endpoint():
    """The URL of a server on loopback: MinIO, unless scripts/test-service has chosen another."""
    import services
    from minio_server import minio

    if SERVICE in ("azurite", "ceph"):
        with tempfile.TemporaryDirectory() as folder, getattr(services, SERVICE)(Path(folder)) as url:
            yield url
        return
    program = shutil.which("minio") or pytest.skip("put minio on the PATH, for the tests of object storage")
    # MinIO flushes each object, which takes far less time in memory.
    memory = (
        "/dev/shm" if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 4 << 30 else None
    )
    with tempfile.TemporaryDirectory(dir=memory) as folder, minio(program, Path(folder)) as url:
        yield url


@pytest.fixture
def bucket(endpoint):
    from mock_bucket import MockBucket
    from places import Bucket, Container

    if SERVICE == "google":
        with MockBucket("gs") as bucket:
            yield bucket
    else:
        yield Container(endpoint) if SERVICE == "azurite" else Bucket(endpoint)


@pytest.fixture
def s3():
    """A mock of S3, which a test can give the habits of a service."""
    from mock_bucket import MockBucket

    with MockBucket() as bucket:
        yield bucket


@pytest.fixture
def folder(tmp_path):
    from places import Folder

    return Folder(tmp_path / "folder")


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def client():
    """A cluster of two worker processes on loopback. It is not dask's default scheduler."""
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
