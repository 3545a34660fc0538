"""A level of an image as an xarray."""

from typing import TYPE_CHECKING, Any

import numpy as np

try:
    import xarray
except ModuleNotFoundError as error:
    raise ImportError(
        'to_xarray() needs xarray. Run: pip install "zarramid[xarray]" "zarramid[dask]"'
    ) from error

if TYPE_CHECKING:
    from zarramid._array import Array
    from zarramid._image import Image


def to_xarray(image: "Image", level: "Array") -> xarray.DataArray:
    names = [channel.name for channel in image.channels]
    coordinates: dict[str, Any] = {}
    for (axis, scale, translation, unit), length in zip(level._array.axes, level.shape, strict=True):
        if axis != "c":
            # A single coordinate, as in a slice of one plane, can't tell the scale.
            attributes = ({"units": unit} if unit else {}) | {"scale": scale}
            coordinates[axis] = axis, translation + scale * np.arange(length), attributes
        elif len(names) == length and any(names):
            coordinates[axis] = [name or str(number) for number, name in enumerate(names)]
    return xarray.DataArray(level.to_dask(), coordinates, list(image.axes), image.name)
