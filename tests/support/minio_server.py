"""Starts a MinIO server on loopback."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

KEY, SECRET = "made-up-key", "made-up-secret-7f3a"


@contextmanager
def minio(program, folder):
    """Runs a server on loopback, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
    settings |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "PATH": os.environ["PATH"]}
    arguments = [program, "server", folder / "data", "--address", address, "--quiet"]
    with subprocess.Popen(arguments, env=settings, stdout=subprocess.DEVNULL) as server:
        try:
            _wait_until_ready(server, f"http://{address}/minio/health/cluster")
            yield f"http://{address}"
        finally:
            server.kill()


def _wait_until_ready(server, url):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), urllib.request.urlopen(url, timeout=5):
            return
        time.sleep(0.05)
    raise RuntimeError("MinIO did not start")
