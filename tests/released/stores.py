"""Makes small stores of each kind, for later releases to open: python -m released.stores, in tests/

Run it when a release changes what is stored. An archive that exists is never made again.
"""

import hashlib
import os
import shutil
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import zarramid as zm
from yokogawa import grid, make

PIXELS = (np.arange(2 * 3 * 40 * 50).reshape(2, 3, 40, 50) * 7 % 1021 + 1).astype("uint16")
IDS = PIXELS[0] // 200
PLANE = PIXELS[0, 0]
#: Large enough for each way in which a byte plane is encoded: as noise, as runs, and after a search.
NOISE = np.frombuffer(hashlib.shake_128(b"").digest(128 * 128), "uint8").reshape(128, 128) % 30
WIDE = NOISE + (np.arange(128)[:, None] // 16 << 8) + (np.arange(128) ** 3 % 251 << 16)
WIDE = WIDE.astype("uint32")
IMAGE = {"axes": "czyx", "levels": 3, "chunks": (1, 2, 32, 32), "scale": (1, 2, 0.5, 0.25), "units": "um"}
IMAGE["channels"] = [zm.Channel("DAPI", "0000FF", (10.0, 900.0)), zm.Channel("GFP", "00FF00", (20.0, 800.0))]
FLAT = {"levels": 2, "chunks": (8, 50), "threads": 1}
TILES = [(0, 0), (-30, -70)]


class Rows:
    """An array that records which rows are read, and exits the process at row `fatal`."""

    chunks = FLAT["chunks"]

    def __init__(self, pixels, fatal=None):
        self.pixels, self.shape, self.dtype = pixels, pixels.shape, pixels.dtype
        self.fatal, self.asked = fatal, []

    def __getitem__(self, key):
        self.asked += range(len(self.pixels))[key[0]]
        if self.fatal in self.asked:
            os._exit(0)
        return self.pixels[key]


def finished():
    for version in ("0.4", "0.5", "0.6"):
        zm.write_image(PIXELS, f"image-{version}", version=version, labels={"ids": IDS}, **IMAGE)
    zm.write_image(PIXELS, "sharded", shards=(1, 4, 64, 64), labels={"ids": IDS}, **IMAGE)
    zm.pack("sharded", "packed.ozx")
    for codec in ("blosc-lz4", "blosc-zstd", "zstd", "gzip", "none"):
        zm.write_array(WIDE, f"array-{codec}", codec=codec)
    with zm.create_image("movie", (0, *PLANE.shape), "uint16", axes="tyx", levels=2) as movie:
        movie.append(PIXELS[0])
    with mosaic("mosaic"):
        pass
    make(Path("measurement"), grid())
    zm.write_plate("measurement", "plate", flatfield={"DAPI": np.full((24, 32), 9)})
    shutil.rmtree("measurement")


def mosaic(path):
    scan = zm.create_mosaic(path, "uint16", chunks=32, levels=2, scale=0.5)
    for y, x in TILES:
        scan.add(PLANE, y=y, x=x)
    return scan


def killed_write():
    zm.write_image(Rows(PLANE, fatal=32), "killed-write", **FLAT)


def killed_overwrite():
    zm.write_image(PLANE, "killed-overwrite", **FLAT)
    zm.write_image(Rows(PLANE + 1, fatal=32), "killed-overwrite", overwrite=True, resume="add", **FLAT)


def killed_mosaic():
    scan = mosaic("killed-mosaic")
    scan.flush()
    os._exit(0)


def killed_batch():
    image = zm.create_image("killed-batch", PLANE.shape, "uint16", **FLAT)
    with image.batch():
        image[...] = PLANE
        os._exit(0)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"stores-{zm.__version__}")
    if Path(f"{archive}.zip").exists():
        raise SystemExit(f"{archive}.zip records an existing release. Raise the version first.")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for work in (finished, killed_write, killed_overwrite, killed_mosaic, killed_batch):
            process = get_context("fork").Process(target=work)
            process.start()
            process.join()
            assert process.exitcode == 0
        shutil.make_archive(str(archive), "zip")
