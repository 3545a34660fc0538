"""A slow reference implementation of the pyramid, one window at a time, in exact arithmetic."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np

METHODS = ("mean", "mode_nonzero", "mode", "max", "min", "nearest")


def _value(window, method):
    values = window.ravel().tolist()
    if method in ("mode", "mode_nonzero"):
        votes = Counter(value for value in values if value or method == "mode")
        return min(votes, key=lambda value: (-votes[value], value), default=0)
    if window.dtype.kind != "f":
        return (
            round(Fraction(sum(values), len(values)))
            if method == "mean"
            else {"max": max, "min": min}[method](values)
        )
    if method == "mean":
        total = -0.0
        for value in values:
            total += value
        return math.nan if math.isnan(total) else total / len(values)
    if any(map(math.isnan, values)):
        return math.nan
    return {"max": max, "min": min}[method](values, key=lambda value: (value, math.copysign(1, value)))


def reduce(pixels, factors, method="mean"):
    pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    if method == "nearest":
        return pixels[tuple(slice(None, None, factor) for factor in factors)]
    out = np.empty([-(-n // f) for n, f in zip(pixels.shape, factors, strict=True)], pixels.dtype)
    for index in np.ndindex(out.shape):
        window = tuple(slice(i * f, (i + 1) * f) for i, f in zip(index, factors, strict=True))
        out[index] = _value(pixels[window], method)
    return out


def pyramid(pixels, factors, levels, method="mean"):
    result = [pixels]
    while len(result) < levels:
        result.append(reduce(result[-1], factors, method))
    return result
