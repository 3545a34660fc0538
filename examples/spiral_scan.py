"""Simulates a microscope that scans outwards in a spiral, until it has gone once around the specimen.

python examples/spiral_scan.py [scan.ome.zarr]

The area's size is not known in advance. The pyramid is valid after each ring, so a viewer can open it early.
"""

import itertools
import sys

import numpy as np

import zarramid as zm

DEST = sys.argv[1] if len(sys.argv) > 1 else "scan.ome.zarr"

SIDE, PITCH = 256, 230  # tiles overlap by a tenth
BACKGROUND = 100
rng = np.random.default_rng(0)


def acquire(y: int, x: int) -> np.ndarray:
    """A placeholder for the stage and the camera. The specimen is a ringed disc, up and left of the start."""
    rows, columns = np.ogrid[y : y + SIDE, x : x + SIDE]
    radius = np.hypot(rows + 200, columns + 300)
    return rng.poisson(BACKGROUND + (radius < 700) * (900 + 500 * np.cos(radius / 20))).astype("uint16")


def ring(n: int) -> list[tuple[int, int]]:
    """The rows and columns of the tiles that are `n` steps from the first, clockwise."""
    side = range(-n, n)
    places = (
        [(-n, k) for k in side] + [(k, n) for k in side] + [(n, -k) for k in side] + [(-k, -n) for k in side]
    )
    return places or [(0, 0)]


with zm.create_mosaic(DEST, "uint16", scale=0.05, units="um", chunks=256, channels=["X-ray"]) as mosaic:
    for n in itertools.count():
        brightest = 0
        for row, column in ring(n):
            tile = acquire(row * PITCH, column * PITCH)
            mosaic.add(tile, y=row * PITCH, x=column * PITCH)
            brightest = max(brightest, tile.max())
        mosaic.flush()
        print(f"ring {n}: {mosaic.bounds}, {len(mosaic.image.levels)} levels")
        if brightest < 2 * BACKGROUND:
            break
print(mosaic.image)
