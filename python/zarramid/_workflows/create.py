"""The functions that create empty images, labels and mosaics. The engine validates their keyword options."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from zarramid import _core
from zarramid._base.progress import silent_monitor
from zarramid._base.types import (
    Axes,
    Channel,
    Destination,
    Factors,
    Method,
    PerAxis,
    Shards,
    Shuffle,
    StorageOptions,
    Version,
)
from zarramid._handles.image import Image, writable
from zarramid._handles.mosaic import Area, Mosaic, checked_area
from zarramid._pyramid.live import WriteAccess
from zarramid._storage.addresses import resolve_paths
from zarramid._storage.destinations import as_address, version_for
from zarramid._storage.zarr_groups import refresh
from zarramid._workflows import jobs


def create_image(
    dest: Destination,
    shape: Sequence[int],
    dtype: DTypeLike,
    *,
    axes: Axes | None = None,
    scale: PerAxis[float] | None = None,
    translation: PerAxis[float] | None = None,
    units: PerAxis[str | None] | None = None,
    name: str | None = None,
    channels: Sequence[str | Channel] | None = None,
    attrs: Mapping[str, Any] | None = None,
    levels: int | None = None,
    factors: Factors | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
    fill_value: float | None = None,
    version: Version | None = None,
    overwrite: bool = False,
    children: Literal["keep", "drop"] | None = None,
    sync: bool = True,
    memory: int | str | None = None,
    threads: int | None = None,
    storage_options: StorageOptions | None = None,
) -> Image:
    """Creates an image filled with `fill_value`, and returns it open for writing.

    Channels without a `window` get one that follows the written pixels. The other arguments are those of
    `write_image`.

    Args:
        shape: The shape of level 0. If the first length is 0, that axis grows with `Image.append`. It is then
            not downsampled, and its chunk length defaults to 1.
        dtype: The data type of the pixels.
    """
    (dest,) = resolve_paths(storage_options, dest)
    options, _ = jobs.split_arguments(locals(), "dest", "shape", "dtype")
    options["version"] = version_for(dest, version)
    image = _core.LiveImage.create(
        as_address(dest), _lengths(shape), np.dtype(dtype).str, options, silent_monitor()
    )
    refresh(dest)
    return writable(_access(image, options))


def create_labels(
    image: Image | Destination,
    name: str,
    dtype: DTypeLike = "uint32",
    *,
    colors: Mapping[int, Sequence[int] | str] | None = None,
    properties: Mapping[int, Mapping[str, Any]] | None = None,
    attrs: Mapping[str, Any] | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
    fill_value: int | None = None,
    overwrite: bool = False,
    children: Literal["keep", "drop"] | None = None,
    sync: bool = True,
    memory: int | str | None = None,
    threads: int | None = None,
    storage_options: StorageOptions | None = None,
) -> Image:
    """Creates the empty label image `name` in a stored `image`, and returns it open for writing.

    It has the integer type `dtype`, and the shape of level 0 without the c axis. The options are those of
    `write_labels`.
    """
    (image,) = resolve_paths(storage_options, image)
    options, _ = jobs.split_arguments(locals(), "image", "name", "dtype", "colors", "properties")
    display = jobs.label_display(colors, properties)
    labels = _core.LiveImage.create_labels(
        as_address(image), name, np.dtype(dtype).str, *display, options, silent_monitor()
    )
    access = _access(labels, options)
    if isinstance(image, Image) and image._access and not image._access.is_closed:
        image._access.adopt(access)
    return writable(access)


def create_mosaic(
    dest: Destination,
    dtype: DTypeLike,
    *,
    leading_shape: Sequence[int] = (),
    reserve: Area | None = None,
    axes: Axes | None = None,
    scale: PerAxis[float] | None = None,
    translation: PerAxis[float] | None = None,
    units: PerAxis[str | None] | None = None,
    name: str | None = None,
    channels: Sequence[str | Channel] | None = None,
    attrs: Mapping[str, Any] | None = None,
    levels: int | None = None,
    factors: Factors | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
    fill_value: float | None = None,
    version: Version | None = None,
    overwrite: bool = False,
    children: Literal["keep", "drop"] | None = None,
    sync: bool = True,
    memory: int | str | None = None,
    threads: int | None = None,
    storage_options: StorageOptions | None = None,
) -> Mosaic:
    """Creates an empty mosaic. Its pixel (0, 0) lies at `translation`.

    Levels are added as the canvas grows, unless `levels` is given. Shards are not supported. The other
    arguments are those of `write_image`.

    Args:
        dtype: The data type of the tiles.
        leading_shape: The lengths of the axes before y and x. Every tile covers them in full.
        reserve: An area `((y0, y1), (x0, x1))` that the canvas covers from the start. An open viewer stays
            correct as long as all tiles lie within it.
    """
    (dest,) = resolve_paths(storage_options, dest)
    options, _ = jobs.split_arguments(locals(), "dest", "dtype", "leading_shape", "reserve")
    options["version"] = version_for(dest, version)
    area = None if reserve is None else checked_area(reserve)
    mosaic = _core.Mosaic.create(
        as_address(dest), np.dtype(dtype).str, _lengths(leading_shape), area, options, silent_monitor()
    )
    refresh(dest)
    return Mosaic(mosaic, threads, dest)


def _access(image: _core.LiveImage, options: dict[str, Any]) -> WriteAccess:
    return WriteAccess(image.address, {key: options[key] for key in ("threads", "sync", "memory")}, image)


def _lengths(shape: Sequence[int]) -> list[int]:
    lengths = [operator.index(length) for length in shape]
    if not all(0 <= length < 2**63 for length in lengths):
        raise ValueError(f"{shape} is not a shape. Give lengths that aren't negative")
    return lengths
