"""Reading windows: single blosc blocks, the cache, and patches."""

import http.server
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, TransposeCodec, ZstdCodec

import zarramid as zm
from helpers import assert_same_bits, message_of, noise

PIXELS = noise((3, 700, 500))
WINDOW = np.s_[1, 10:40, 20:90]
counts_bytes = pytest.mark.skipif(not Path("/proc/thread-self/io").exists(), reason="only Linux counts them")


def settle():
    """A file is cached only once a further change would give it another time."""
    time.sleep(0.06)


def bytes_read(read, by="self"):
    def count():
        return int(Path(f"/proc/{by}/io").read_text().split()[1])

    before = count()
    read()
    return count() - before


def ours(path, pixels=PIXELS, **options):
    zm.write_image(
        pixels, path, **{"axes": "zyx", "levels": 1, "chunks": (1, 700, 500), "sync": False, **options}
    )
    return path / "0"


def theirs(path, dtype="uint16", **options):
    zarr.create_array(path, data=PIXELS.astype(dtype), **{"chunks": (2, 301, 211), **options})
    return path


def blosc(**options):
    return BloscCodec(**{"cname": "zstd", "blocksize": 10_000, **options})


ARRAYS = {
    "default": ours,
    "shards": lambda path: ours(path, chunks=(2, 350, 250), shards=(2, 700, 500), codec="blosc-lz4"),
    "bytes": lambda path: ours(path, PIXELS.astype("uint8"), chunks=(3, 500, 333)),
    "no shuffle": lambda path: ours(path, PIXELS.astype("float64"), shuffle="none"),
    "bit shuffle": lambda path: ours(path, shuffle="bit"),
    "gaps": lambda path: ours(
        path, PIXELS * (np.arange(700) > 400)[:, None], chunks=(1, 200, 500), shards=(1, 600, 500)
    ),
    "small blocks": lambda path: theirs(path, compressors=[blosc(), Crc32cCodec()]),
    "split, unshuffled": lambda path: theirs(
        path, "int32", compressors=blosc(cname="lz4", shuffle="noshuffle")
    ),
    "blocks that cut pixels": lambda path: theirs(
        path, "float64", compressors=blosc(typesize=1, blocksize=9999)
    ),
    "transposed, big-endian": lambda path: theirs(
        path,
        filters=TransposeCodec(order=(2, 0, 1)),
        serializer=BytesCodec(endian="big"),
        compressors=blosc(),
    ),
    "compressed twice": lambda path: theirs(path, compressors=[blosc(), ZstdCodec()]),
    "v2, Fortran": lambda path: theirs(
        path, zarr_format=2, order="F", compressors=numcodecs.Blosc("zstd", 1, 1, 7000)
    ),
    "plain": lambda path: theirs(path, compressors=None),
    "zstd": lambda path: theirs(path, compressors=ZstdCodec()),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_windows_and_patches_are_those_of_zarr_python_with_any_cache(kind, out):
    path, rng = ARRAYS[kind](out), np.random.default_rng(0)
    pixels = zarr.open_array(path)[...]
    settle()
    for cache in (0, 5000, "1MiB", "256MiB"):
        array = zm.open_array(path, cache=cache)
        for _ in range(12):
            shape = rng.integers(1, (4, 400, 300))
            corners = rng.integers(0, pixels.shape - shape, (5, 3), endpoint=True)
            windows = [tuple(map(slice, corner, corner + shape)) for corner in corners]
            assert_same_bits(array.patches(corners, shape), np.stack([pixels[it] for it in windows]))
            key = tuple(slice(it.start // 2, it.stop, rng.integers(1, 4)) for it in windows[0])
            assert_same_bits(array[key], pixels[key])
        assert_same_bits(array[...], pixels)


@counts_bytes
@pytest.mark.parametrize("kind", ["default", "shards", "zstd", "zip"])
def test_a_window_is_read_once_and_by_the_calling_thread(kind, out):
    path = ARRAYS.get(kind, ours)(out)
    if kind == "zip":
        zm.pack(out, out.with_name("it.ozx"))
        path = out.with_name("it.ozx") / "0"
    settle()
    cached, uncached = zm.open_array(path), pickle.loads(pickle.dumps(zm.open_array(path, cache=0)))
    assert bytes_read(lambda: cached[WINDOW], "thread-self") > 100_000
    assert bytes_read(lambda: cached[WINDOW]) < 1000
    assert min(bytes_read(lambda: uncached[WINDOW]) for _ in range(2)) > 100_000


@counts_bytes
def test_small_reads_start_no_threads_and_patches_share_their_chunks(out):
    array = zm.open_array(ours(out, chunks=(1, 350, 250)), cache=0, threads=4)
    size = sum(file.stat().st_size for file in out.glob("0/c/1/*/*"))
    for read in (lambda: array[1], lambda: array.patches([(1, 300, 200)] * 20, (1, 99, 99))):
        assert size <= bytes_read(read, "thread-self") < size + 1000


def test_only_the_blocks_of_a_window_are_decoded_but_the_checksum_covers_all(tmp_path):
    for checksum in (False, True):
        path = ours(tmp_path / str(checksum), checksum=checksum)
        chunk = bytearray((file := path / "c/1/0/0").read_bytes())
        last_block = int.from_bytes(chunk[24:28], "little")
        chunk[last_block + 4] ^= 1
        file.write_bytes(chunk)
        settle()
        array = zm.open_array(path)
        if checksum:
            assert "checksum is wrong" in message_of(zm.FormatError, array.__getitem__, WINDOW)
        else:
            assert_same_bits(array[WINDOW], PIXELS[WINDOW])
        for _ in range(2):
            assert "can't be decoded" in message_of(zm.FormatError, array.__getitem__, 1)


def in_place_with_the_old_time(path, pixels):
    source = ours(
        path.parent.with_name("other"),
        pixels,
        codec="none",
        shards=zm.open_array(path).shards or "none",
        chunks=(1, 350, 500),
        overwrite=True,
    )
    for file in path.glob("c/*/*/*"):
        before = file.stat()
        file.write_bytes((source / file.relative_to(path)).read_bytes())
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def by_a_region_write(path, pixels):
    with zm.open_image(path.parent, "r+", sync=False) as image:
        image[...] = pixels


REPLACEMENTS = {
    "region write": by_a_region_write,
    "zarr-python": lambda path, pixels: zarr.open_array(path, mode="r+").__setitem__(..., pixels),
    "in place": in_place_with_the_old_time,
    "overwrite": lambda path, pixels: zm.write_image(pixels, path.parent, axes="zyx", overwrite=True),
}


@pytest.mark.parametrize("shards", ["none", (1, 700, 500)])
@pytest.mark.parametrize("how", REPLACEMENTS)
def test_replaced_pixels_are_never_served(how, shards, out):
    # Without compression, the files keep their lengths too.
    path = ours(out, codec="none", chunks=(1, 350, 500), shards=shards)
    handles, pixels = [zm.open_array(path), zm.open_image(out)], PIXELS
    for settles in (True, False, False, True):
        for handle in handles * 2:
            time.sleep(0.06 * settles)
            assert_same_bits(handle[WINDOW], pixels[WINDOW])
        REPLACEMENTS[how](path, pixels := pixels + 1)
        assert_same_bits(handles[0].patches([(2, 1, 1)], (1, 2, 2))[0], pixels[2:, 1:3, 1:3])


def test_a_cached_chunk_that_is_lost_is_an_error(out):
    array = zm.open_array(path := ours(out))
    settle()
    array[WINDOW]
    (path / "c/1/0/0").unlink()
    assert "c/1/0/0" in message_of(zm.FormatError, array.__getitem__, WINDOW)


@pytest.mark.slow
@pytest.mark.parametrize("shards", ["none", (1, 700, 500)])
def test_a_bucket_is_only_asked_whether_cached_chunks_have_changed(shards, s3, folder):
    def upload(pixels):
        ours(Path(folder / "it"), pixels, chunks=(1, 350, 250), shards=shards, overwrite=True)
        s3.put(
            {key: data for key, data in folder.files().items() if "/c/" in key or key not in s3.objects},
            age=60,
        )

    upload(PIXELS)
    image = zm.open_image(s3 / "it", **s3.options)
    corners, expected = (
        [(0, 0, 0), (1, 340, 240), (2, 600, 9)],
        [PIXELS[0, :20, :20], PIXELS[1, 340:360, 240:260], PIXELS[2, 600:620, 9:29]],
    )
    s3.count_round_trips()
    assert_same_bits(image.patches(corners, (1, 20, 20))[:, 0], np.stack(expected))
    assert s3.round_trips == (1 if shards == "none" else 2)
    s3.requests.clear()
    assert_same_bits(image[1], PIXELS[1])
    asked = {it.headers.get("range", it.action) for it in s3.requests if "/c/" in it.key}
    assert asked == {"head" if shards == "none" else "bytes=0-0"}
    assert_same_bits(image[...], PIXELS)
    upload(PIXELS + 1)
    assert_same_bits(image[...], PIXELS + 1)


def test_a_web_server_whose_clock_is_wrong_still_shows_two_changes_in_one_second(tmp_path):
    then = int(time.time()) - 3600

    class Handler(http.server.SimpleHTTPRequestHandler):
        def date_time_string(self, timestamp=None):
            return super().date_time_string(then)

    path = ours(tmp_path / "image", codec="none")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        array = zm.open_array(f"http://127.0.0.1:{server.server_port}")
        assert_same_bits(array[WINDOW], PIXELS[WINDOW])
        zarr.open_array(path)[...] = PIXELS + 1
        assert_same_bits(array[WINDOW], PIXELS[WINDOW] + 1)
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["1MiB", "5MiB"])
def test_a_small_cache_adds_no_round_trips(cache, s3, folder):
    pixels = noise((24, 400, 400))
    ours(Path(folder / "it"), pixels, chunks=(6, 100, 100))
    s3.put(folder.files(), age=60)
    image = zm.open_image(s3 / "it", cache=cache, **s3.options)
    for plane in (0, 1, 6, 12, 0, 7, 18, 13):
        s3.count_round_trips()
        assert_same_bits(image[plane], pixels[plane])
        assert s3.round_trips == 1


def test_a_change_through_a_memory_map_is_noticed(out):
    array = zm.open_array(theirs(out, compressors=None))
    mapped = np.memmap(out / "c/0/0/0", "uint16", "r+")
    for value in (2, 3):
        mapped[0] = value
        settle()
        assert array[0, 0, 0] == value


@counts_bytes
def test_labels_that_are_opened_again_find_their_pixels_in_the_cache(out):
    ours(out, labels={"ids": PIXELS})
    image = zm.open_image(out)
    settle()
    first, second = (bytes_read(lambda: image.labels["ids"][WINDOW]) for _ in range(2))
    assert second < first / 5


PEAK = """
import resource, sys, zarramid as zm
arrays = [zm.open_array(path, cache="32MiB") for path in sys.argv[1:]]
arrays[0][0]
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
for array in arrays:
    for plane in range(3):
        array[plane]
print((int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() - before) >> 20)
"""


@counts_bytes
def test_many_open_arrays_share_one_cache(out):
    path = ours(out)
    copies = [shutil.copytree(path, out / f"copy-{it}", copy_function=os.link) for it in range(100)]
    settle()
    assert 20 < int(subprocess.check_output([sys.executable, "-c", PEAK, *copies])) < 50


def _check_in_child(array):

    for _ in range(3):
        assert_same_bits(array.patches([(1, 10, 20)], (1, 30, 70))[0, 0], PIXELS[WINDOW])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_workers_that_are_forked_during_reads_can_read(out):
    array, stop = zm.open_array(ours(out, chunks=(1, 20, 20))), threading.Event()
    settle()

    def keep_reading():
        while not stop.is_set():
            array[1]

    (reader := threading.Thread(target=keep_reading)).start()
    try:
        for _ in range(20):
            (child := get_context("fork").Process(target=_check_in_child, args=[array], daemon=True)).start()
            child.join(30)
            assert child.exitcode == 0
    finally:
        stop.set()
        reader.join()


def test_patches_of_other_formats_and_of_nothing(tmp_path):
    import tifffile

    tifffile.imwrite(path := tmp_path / "it.tif", PIXELS, metadata={"axes": "ZYX"}, photometric="minisblack")
    for image in (zm.open_image(path), zm.write_image(path, tmp_path / "it.zarr")):
        assert_same_bits(image.patches([(1, 10, 20), (0, 0, 0)], (2, 5, 6))[0], PIXELS[1:, 10:15, 20:26])
        assert image.patches([], (1, 5, 6)).shape == (0, 1, 5, 6)
        assert image.patches([(0, 0, 0)], (1, 0, 6)).shape == (1, 1, 0, 6)


@pytest.mark.parametrize(
    "corners, shape, error, words",
    [
        (
            [(0, 0, 0), (0, 699, 0)],
            (1, 2, 2),
            ValueError,
            "patch 1, of shape [1, 2, 2] at [0, 699, 0], does not lie",
        ),
        ([(0, 0, 0)], (1, 10**7, 10**7), ValueError, "does not lie"),
        ([(0, 0)], (1, 2, 2), ValueError, "Check its corner"),
        ([(0, 0, 0)], (2, 2), ValueError, "one length for each axis"),
        ([(0, -1, 0)], (1, 2, 2), ValueError, "negative"),
        ([(0, 0.5, 0)], (1, 2, 2), TypeError, "a row of integers"),
        ((0, 0, 0), (1, 2, 2), TypeError, "a row of integers"),
    ],
)
def test_wrong_patches_are_refused(corners, shape, error, words, out):
    assert words in message_of(error, zm.open_array(ours(out)).patches, corners, shape)


@pytest.mark.parametrize("cache", [-1, "much", None])
def test_a_cache_that_is_no_size_is_refused(cache, out):
    assert "cache can't be" in message_of(ValueError, zm.open_array, ours(out), cache=cache)
