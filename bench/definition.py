"""The pyramid's definition in numpy, for whole windows of float16, or of unsigned pixels up to 32 bits."""

import numpy as np

from .workloads import Shape


def _windows(level: np.ndarray, factors: Shape) -> list[np.ndarray]:
    """For each position in a window, that pixel of every window."""
    return [
        level[tuple(slice(start, None, step) for start, step in zip(position, factors, strict=True))]
        for position in np.ndindex(factors)
    ]


def mean(level: np.ndarray, factors: Shape) -> np.ndarray:
    """The exact mean of each window, halves to even."""
    pixels = _windows(level, factors)
    # Exact: the sums fit a float64, and a quotient can only land on a half if it is one.
    total = np.zeros(pixels[0].shape, np.float64)
    for values in pixels:
        total += values
    means = total / len(pixels)
    return (means if level.dtype.kind == "f" else np.rint(means)).astype(level.dtype)


def mode(level: np.ndarray, factors: Shape) -> np.ndarray:
    """The most frequent value of each window, the lowest on a tie."""
    candidates = np.sort(_windows(level, factors), axis=0)
    votes = np.stack([(candidates == candidate).sum(axis=0) for candidate in candidates])
    return np.take_along_axis(candidates, votes.argmax(axis=0, keepdims=True), axis=0)[0]


def first(level: np.ndarray, factors: Shape) -> np.ndarray:
    """The first pixel of each window."""
    return _windows(level, factors)[0]
