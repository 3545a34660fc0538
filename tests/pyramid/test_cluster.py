"""Failures on a dask cluster."""

import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, get_client, get_worker

import zarramid as zm
from helpers import assert_levels, files, noise
from lazy import Counted, local_cluster
from model import pyramid

pytestmark = pytest.mark.slow

OPTIONS = {"levels": 4, "chunks": 16, "shards": 32}


@pytest.fixture(scope="module")
def mortal():
    """A cluster whose workers are started again when they die."""
    with local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def dying_once(marker, after):
    """Kills the first worker that computes a block after `after` blocks are done."""

    def before(_):
        time.sleep(0.01)
        with open(marker, "a") as file:
            file.write(".")
            file.flush()
            if file.tell() == after:
                os.kill(os.getpid(), signal.SIGKILL)

    return before


def test_a_killed_worker_changes_no_byte(mortal, tmp_path, out):
    pixels = noise((150, 150))
    mortal.wait_for_workers(2)
    source = Counted(pixels, 21, tmp_path, dying_once(tmp_path / "calls", 40))
    zm.write_image(source.array, out, scheduler=mortal, **OPTIONS)
    assert sum(source.calls.values()) > source.array.npartitions
    zm.write_image(pixels, tmp_path / "numpy", **OPTIONS)
    assert files(out) == files(tmp_path / "numpy")


def test_a_nondeterministic_source_never_gives_mixed_results(mortal, tmp_path, out):
    mortal.wait_for_workers(2)
    steady = Counted(noise((150, 150)), 21, tmp_path, dying_once(tmp_path / "calls", 40)).array
    source = steady.map_blocks(lambda block: noise(block.shape, seed=None), meta=noise((0, 0)))
    try:
        image = zm.write_image(source, out, scheduler=mortal, **OPTIONS)
    except ValueError as error:
        assert "came out differently" in str(error)
        with pytest.raises((FileNotFoundError, zm.IncompleteError)):
            zm.open_image(out)
    else:
        assert_levels(out, pyramid(image[...], (2, 2), 4))


def test_workers_that_do_not_share_the_destination_fail(client, tmp_path, monkeypatch):
    # This path resolves to each process's own working directory.
    if not os.path.exists("/proc/self/cwd"):
        pytest.skip("needs /proc")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OSError, match="not all workers share"):
        zm.write_image(da.ones((8, 8), chunks=4), "/proc/self/cwd/unshared.zarr", scheduler=client)
    assert list(tmp_path.iterdir()) == [] and not any(client.run(os.path.exists, "unshared.zarr").values())


@pytest.mark.parametrize("mode", ["now", "with progress", "deferred"])
def test_annotations_survive(mode, client, tmp_path, out):
    def needs_gpu_and_fails_once(block, block_id=None):
        assert get_worker().state.available_resources["GPU"] == 0
        if not (tried := tmp_path / str(block_id)).exists():
            tried.touch()
            raise RuntimeError("flaky")
        return block

    pixels = noise((16, 16))
    lazy = da.from_array(pixels, 8)
    with dask.annotate(resources={"GPU": 1}, retries=1):
        lazy = lazy.map_blocks(needs_gpu_and_fails_once, meta=pixels[:0, :0])
    if mode == "deferred":
        image = client.compute(zm.write_image(lazy + 1, out, compute=False)).result()
    else:
        image = zm.write_image(lazy + 1, out, scheduler=client, progress=mode != "now")
    np.testing.assert_array_equal(image[...], pixels + 1)


def test_the_current_client_is_used_and_sees_no_pixels(client, tmp_path, out, monkeypatch):
    source, gathered, gather = Counted(noise((64, 64)), 16, tmp_path), [], client.gather
    monkeypatch.setattr(
        client, "gather", lambda *args, **more: gathered.append(gather(*args, **more)) or gathered[-1]
    )
    with client.as_current():
        zm.write_image(source.array, out)
    assert len(source.processes) == 2 and os.getpid() not in source.processes
    assert 0 < len(repr(gathered)) < 300


def test_tasks_that_fill_every_worker_can_write_with_progress(client, tmp_path):
    def task(path):
        lazy = da.ones((40, 40), "uint8", chunks=20)
        return zm.write_image(lazy, path, scheduler=get_client(), progress=lambda *_: None).shape

    futures = [client.submit(task, tmp_path / str(n), workers=[it]) for n, it in enumerate(client.nthreads())]
    assert [future.result(60) for future in futures] == [(40, 40)] * 2
