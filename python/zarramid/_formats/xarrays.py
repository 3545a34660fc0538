"""Converts between xarray's dimensions and coordinates and NGFF's axes and channels."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from zarramid._base.optional import is_instance
from zarramid._formats.array_info import ArrayInfo, Axis, axis_names, regular_chunks
from zarramid._zarr.array import Array

if TYPE_CHECKING:
    import xarray

# Coordinates count as evenly spaced if none deviates by more than this fraction of a step.
_TOLERANCE = 0.01


def add_xarray_info(info: ArrayInfo, array: Any, axes: Sequence[str] | None) -> None:
    """Adds a `DataArray`'s name, axes and channels to `info`. `axes` is the user's argument."""
    info.origin, info.dimensions = "the xarray", list(map(str, array.dims))
    preferred = array.encoding.get("preferred_chunks", {})
    info.chunks = regular_chunks([preferred.get(dimension) for dimension in array.dims], info.shape)
    # An unnamed xarray takes its dask array's key as its name, and that changes with the chunks.
    if isinstance(array.name, str) and not _is_dask_key(array.name):
        info.name = array.name

    names = axis_names(array.dims) or axis_names(axes or ())
    for name, dimension in zip(names if len(names) == array.ndim else (), array.dims, strict=False):
        axis = Axis(name)
        if dimension in array.coords and name == "c":
            info.channels = list(map(_text, array.coords[dimension].values))
        elif dimension in array.coords and array.sizes[dimension] > 0:
            if spaced := _evenly_spaced_axis(name, array.coords[dimension]):
                axis = spaced
            else:
                info.attrs.setdefault("coordinates", {})[name] = _coordinate_json(array.coords[dimension])
                info.notices.append(
                    f"the xarray: the coordinates of {dimension} are not evenly spaced numbers, so they "
                    'give no scale. They are kept in the attribute "coordinates"'
                )
        info.axes.append(axis)


def transpose_to_axes(data: Any, read_axes: Callable[[], Sequence[str]]) -> Any:
    """Unwraps an xarray. If all its dimensions are axes of the image, they are put in the image's order."""
    if not is_instance(data, "xarray", "DataArray"):
        return data
    names, axes = list(axis_names(data.dims) or ()), read_axes()
    if names and set(names) <= set(axes):
        data = data.transpose(*(data.dims[names.index(axis)] for axis in axes if axis in names))
    return data.data


def _text(label: object) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def _coordinate_json(coordinate: Any) -> dict[str, Any]:
    values, unit = coordinate.values, coordinate.attrs.get("units", coordinate.attrs.get("unit"))
    are_numbers = values.dtype.kind in "iuf" and np.isfinite(values).all()
    listed: dict[str, Any] = {"values": values.tolist() if are_numbers else list(map(_text, values))}
    return listed if unit is None else {**listed, "units": str(unit)}


def _is_dask_key(name: str) -> bool:
    token = name.rpartition("-")[2]
    return len(token) >= 16 and set(token) <= set("0123456789abcdef")


def _evenly_spaced_axis(name: str, coordinate: Any) -> Axis | None:
    values, unit = coordinate.values, coordinate.attrs.get("units", coordinate.attrs.get("unit"))
    if values.dtype.kind in "mM":
        elapsed = values - values[0] if values.dtype.kind == "M" else values
        values, unit = elapsed / np.timedelta64(1, "s"), "second"
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        return None
    precision = np.finfo(values.dtype if values.dtype.kind == "f" else float).eps
    noise = 2 * float(precision) * float(np.abs(values).max())
    positions: NDArray[np.float64] = values.astype(float)
    steps = len(positions) - 1
    first = _shortest_decimal(positions[0], noise)
    scale = _shortest_decimal((positions[-1] - positions[0]) / steps, noise / steps) if steps else None
    scale = float(coordinate.attrs.get("scale", 1)) if scale is None else scale
    error = np.abs(first + scale * np.arange(steps + 1) - positions).max()
    if scale == 0 or error > max(_TOLERANCE * abs(scale), 4 * noise):
        return None
    return Axis(name, scale, first, None if unit is None else str(unit))


def _shortest_decimal(value: float, noise: float) -> float:
    """The number with the fewest digits that is within `noise` of `value`."""
    rounded = (float(f"{value:.{digits}e}") for digits in range(17))
    return next(number for number in rounded if abs(number - value) <= noise)


def level_to_xarray(level: Array, name: str, channels: list[str | None]) -> "xarray.DataArray":
    """One level of an image as a lazy `DataArray`, with physical coordinates and channel names."""
    try:
        import xarray
    except ModuleNotFoundError as error:
        raise ImportError(
            'to_xarray() needs xarray. Run: pip install "zarramid[xarray]" "zarramid[dask]"'
        ) from error
    axes = level._array.axes
    coordinates: dict[str, Any] = {}
    for (axis, scale, translation, unit), length in zip(axes, level.shape, strict=True):
        if axis != "c":
            # The scale is an attribute too, since a slice of one plane has no spacing to derive it from.
            attributes = ({"units": unit} if unit else {}) | {"scale": scale}
            coordinates[axis] = axis, translation + scale * np.arange(length), attributes
        elif len(channels) == length and any(channels):
            coordinates[axis] = [channel or str(number) for number, channel in enumerate(channels)]
    return xarray.DataArray(level.to_dask(), coordinates, [axis[0] for axis in axes], name)
