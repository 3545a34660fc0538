"""Writes an image and its segmentation in one pass, in which each block is computed once.

python examples/segment.py [out.ome.zarr]

It needs dask: pip install "zarramid[dask]"
"""

import sys

import dask.array as da
import numpy as np

import zarramid as zm

DEST = sys.argv[1] if len(sys.argv) > 1 else "out.ome.zarr"

SHAPE, BLOCK = (8, 1024, 1024), (4, 512, 512)
IDS_PER_BLOCK = 1000


def acquire(block_id: tuple[int, ...]) -> np.ndarray:
    """A placeholder for an expensive step, such as deconvolution: bright squares on a noisy background."""
    pixels = np.random.default_rng(block_id).poisson(100, BLOCK).astype("uint16")
    y, x = np.ogrid[: BLOCK[1], : BLOCK[2]]
    pixels[:, (y % 64 < 24) & (x % 64 < 24)] += 1000
    return pixels


def segment(pixels: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
    """A placeholder for a model. Each block uses its own range of ids."""
    block = np.ravel_multi_index(block_id, [whole // part for whole, part in zip(SHAPE, BLOCK, strict=True)])
    y, x = np.ogrid[: BLOCK[1], : BLOCK[2]]
    return np.where(pixels > 600, block * IDS_PER_BLOCK + y // 64 * 8 + x // 64 + 1, 0).astype("uint32")


def lazy_image() -> da.Array:
    # With meta given, dask doesn't call the function to find out what it returns.
    chunks, meta = da.core.normalize_chunks(BLOCK, SHAPE), np.empty((0, 0, 0), "uint16")
    return da.map_blocks(acquire, chunks=chunks, meta=meta)


def lazy_labels(image: da.Array) -> da.Array:
    return image.map_blocks(segment, meta=np.empty((0, 0, 0), "uint32"))


if __name__ == "__main__":
    image = lazy_image()
    written = zm.write_image(
        image,
        DEST,
        labels={"nuclei": lazy_labels(image)},
        axes="zyx",
        scale=(2, 0.325, 0.325),
        units="um",
        chunks=(1, 512, 512),
    )
    print(written, written.labels["nuclei"], sep="\n")
