"""Smooths an image in place, then segments it in blocks whose objects are stitched. It needs scipy.

python examples/segment_nuclei.py [out.ome.zarr]

Both steps can be killed and run again: neither repeats finished blocks, and the smoothing is applied once.
"""

import sys

import numpy as np
from scipy import ndimage

import zarramid as zm

DEST = sys.argv[1] if len(sys.argv) > 1 else "out.ome.zarr"


def smooth(pixels: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(pixels, sigma=2)


def find_nuclei(pixels: np.ndarray) -> np.ndarray:
    """A placeholder for a model such as Cellpose. Its ids need be unique only within the block."""
    return ndimage.label(pixels > 600)[0]


y, x = np.ogrid[:1000, :1000]
discs = (y % 100 - 50) ** 2 + (x % 100 - 50) ** 2 < 30**2
image = zm.write_image(
    np.random.default_rng(0).poisson(100 + 1000 * discs).astype("uint16"), DEST, resume=True
)

zm.write_image(zm.map_blocks(smooth, image, blocks=256, halo=8), image, overwrite=True, resume="smooth")
nuclei = zm.segment(
    find_nuclei, image, "nuclei", blocks=256, halo=32, stitch=True, concurrency=1, resume=True
)
print(nuclei[...].max(), "nuclei")
