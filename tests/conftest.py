import os
import runpy
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("helpers")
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
