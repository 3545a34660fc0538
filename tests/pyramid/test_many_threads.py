"""More threads change neither the stored bytes nor how many are written."""

import gc
import shutil
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback

import zarramid as zm
from helpers import assert_same_bits, files, noise


def written_bytes():
    return int(Path("/proc/self/io").read_text().split()[3])


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="only Linux counts the bytes")
@pytest.mark.parametrize("shards", ["none", (32, 512, 512)])
def test_128_threads_write_no_more_than_2(shards, tmp_path):
    pixels, written = noise((64, 1024, 2048)), {}
    for threads in (2, 128):
        before = written_bytes()
        options = {"factors": (2, 2, 2), "shards": shards, "codec": "blosc-lz4", "sync": False}
        zm.write_image(pixels, tmp_path / str(threads), axes="zyx", threads=threads, **options)
        written[threads] = written_bytes() - before
    assert written[128] <= 1.05 * written[2]
    assert files(tmp_path / "2") == files(tmp_path / "128")


@pytest.mark.parametrize("memory", ["2MiB", "1GiB"])
def test_threads_that_share_one_shard_give_the_bytes_of_one_thread(memory, tmp_path):
    pixels = noise((4, 512, 512))
    pixels[:, 100:200] = 0
    for threads in (1, 16):
        options = {"chunks": (1, 16, 16), "shards": -1, "memory": memory, "sync": False}
        zm.write_image(pixels, tmp_path / str(threads), axes="zyx", threads=threads, **options)
    assert files(tmp_path / "1") == files(tmp_path / "16")


@pytest.mark.parametrize("chunks", [8, 11])
def test_dasks_threads_get_no_further_task_for_a_block(chunks, out):
    pixels, counts = noise((80, 80)), []
    source = da.map_blocks(
        lambda block_info: pixels[tuple(slice(*span) for span in block_info[None]["array-location"])],
        chunks=((8,) * 10,) * 2,
        meta=pixels[:0, :0],
    )
    with Callback(start_state=lambda graph, _: counts.append(len(graph))):
        assert_same_bits(zm.write_image(source, out, chunks=chunks, levels=3)[...], pixels)
    assert counts == [102] and gc.isenabled()


@pytest.mark.parametrize("chunks", [8, 16])
def test_dask_may_fuse_the_graph(chunks, out):
    with dask.config.set({"optimization.fuse.delayed": True}):
        image = zm.write_image(da.ones((16, 16), chunks=chunks) + 1, out)
    assert (image[...] == 2).all()


def test_a_callback_may_supply_results_and_sees_no_computation_within_a_block(out):
    def supply(graph):
        starts.append(len(graph))
        graph[source.name, 0, 0] = np.full((8, 8), 7.0)

    starts, source = (
        [],
        da.ones((16, 8), chunks=8).map_blocks(
            lambda it: it + dask.delayed(1).compute(), meta=np.ones((0, 0))
        ),
    )
    with Callback(start=supply):
        assert zm.write_image(source, out, progress=False)[::8, 0].tolist() == [7, 2]
    assert len(starts) == 1


def test_segment_has_the_same_blocks_for_any_threads(tmp_path):
    def stop(block):
        raise ValueError(block.shape)

    image, shapes = zm.create_image(tmp_path / "it", (300, 1024, 1024), "uint16", axes="zyx"), set()
    image.close()
    for threads in (1, 16):
        with pytest.raises(ValueError, match=r"^\(\d+, ") as caught:
            zm.segment(stop, image.path, "nuclei", threads=threads, concurrency=1)
        shapes.add(caught.value.args[0][0])
    assert len(shapes) == 1


@pytest.mark.parametrize("shards", ["none", 16])
def test_a_write_whose_image_was_removed_and_written_anew_leaves_that_alone(shards, out):
    def compute(block):
        if not written:
            shutil.rmtree(out)
            written.append(files(zm.write_image(noise((16, 16)), out, chunks=16).path))
        return block

    written = []
    with pytest.raises(OSError):
        zm.write_image(
            zm.map_blocks(compute, noise((16, 16)), blocks=8), out, chunks=8, shards=shards, threads=1
        )
    assert [files(out)] == written


def test_blocks_that_wait_for_one_task_are_still_computed_plane_by_plane(out):
    def compute(model, block_id):
        planes.append(block_id[0])
        return noise((1, 8, 8)) + model

    planes, chunks = [], ((1,) * 12, (8,) * 4, (8,) * 4)
    source = da.map_blocks(compute, dask.delayed(int)("1"), chunks=chunks, meta=noise((0, 0, 0)))
    zm.write_image(source, out, axes="zyx", chunks=(1, 11, 11), levels=3, scheduler="synchronous")
    assert planes == sorted(planes) and len(planes) == 12 * 16
