"""Seeded fluorescence stacks and their segmentations, which compress as real ones do.

Nuclei are ellipsoids placed at random. A pixel is the camera's offset plus a Poisson count of the photons
from a smooth background and from the nuclei.
"""

import math
from collections.abc import Iterator

import numpy as np

from .workloads import Shape

SEED = 20261225
CAMERA_OFFSET = 100
VOXELS_PER_NUCLEUS = 60_000


class _Nuclei:
    def __init__(self, shape: Shape) -> None:
        rng = np.random.default_rng([SEED, 0])
        count = max(1, math.prod(shape) // VOXELS_PER_NUCLEUS)
        self.shape = shape
        self.centres = rng.uniform(0, 1, (count, 3)) * shape
        self.radii = rng.uniform((4, 10, 10), (9, 24, 24), (count, 3))
        self.brightness = rng.lognormal(np.log(500), 0.6, count).astype(np.float32)

    def sections(self, z: int, reach: float) -> Iterator[tuple[int, tuple[slice, slice], np.ndarray]]:
        """Each nucleus within `reach` radii of a plane: its index, its box, squared distances in radii."""
        dz = (z - self.centres[:, 0]) / self.radii[:, 0]
        for index in np.flatnonzero(np.abs(dz) < reach):
            rows, dy2 = self._span(index, 1, reach)
            columns, dx2 = self._span(index, 2, reach)
            yield index, (rows, columns), dy2[:, None] + dx2 + np.float32(dz[index] ** 2)

    def _span(self, index: int, axis: int, reach: float) -> tuple[slice, np.ndarray]:
        centre, radius = self.centres[index, axis], self.radii[index, axis]
        start = max(0, int(centre - reach * radius))
        stop = min(self.shape[axis], int(centre + reach * radius) + 1)
        return slice(start, stop), (((np.arange(start, stop) - centre) / radius) ** 2).astype(np.float32)


def image(shape: Shape) -> np.ndarray:
    """A (z, y, x) uint16 stack."""
    nuclei = _Nuclei(shape)
    y = np.linspace(-1, 1, shape[1], dtype=np.float32)[:, None]
    x = np.linspace(-1, 1, shape[2], dtype=np.float32)
    background = 20 + 40 * np.exp(-(y * y + x * x)) + 8 * np.sin(5 * y) * np.cos(7 * x)
    stack = np.empty(shape, np.uint16)
    for z, plane in enumerate(stack):
        photons = background.copy()
        for index, box, distance2 in nuclei.sections(z, reach=1.5):
            photons[box] += nuclei.brightness[index] * np.exp(-distance2 * distance2 * 1.2)
        plane[...] = np.random.default_rng([SEED, 1, z]).poisson(photons) + CAMERA_OFFSET
    return stack


def labels(shape: Shape) -> np.ndarray:
    """The uint32 segmentation of `image(shape)`: one id for each nucleus, 0 for the background."""
    nuclei = _Nuclei(shape)
    stack = np.zeros(shape, np.uint32)
    for z, plane in enumerate(stack):
        for index, box, distance2 in nuclei.sections(z, reach=1.0):
            plane[box][distance2 < 1] = index + 1
    return stack
