"""Lazy arrays whose blocks count their calls, in any process."""

import os
import uuid
from collections import Counter
from pathlib import Path

import dask.array as da
import numpy as np


class Counted:
    """`array` has the values of `pixels`. Each call of its function adds a line to a file in `folder`."""

    def __init__(self, pixels, chunks, folder, before=None):
        self.log = log = Path(folder, f"calls-{uuid.uuid4().hex}")

        def compute(block_info=None):
            info = block_info[None]
            with open(log, "a") as file:
                file.write(f"{os.getpid()} {info['chunk-location']}\n")
            if before:
                before(info["chunk-location"])
            return pixels[tuple(slice(*span) for span in info["array-location"])].copy()

        chunks, meta = (
            da.core.normalize_chunks(chunks, pixels.shape),
            np.empty((0,) * pixels.ndim, pixels.dtype),
        )
        self.array = da.map_blocks(compute, name=self.log.name, chunks=chunks, dtype=pixels.dtype, meta=meta)

    def _lines(self):
        return [line.split(" ", 1) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    @property
    def calls(self):
        return Counter(block for _, block in self._lines())

    @property
    def processes(self):
        return {int(pid) for pid, _ in self._lines()}

    def assert_once(self):
        assert list(self.calls.values()) == [1] * self.array.npartitions


def local_cluster(**settings):
    from distributed import LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, **settings}
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **settings,
    )
