"""The writers. Their keywords go to the engine as they are, which checks and resolves them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from zarramid._base.types import (
    Axes,
    Channel,
    Destination,
    Factors,
    Method,
    PerAxis,
    Progress,
    Scheduler,
    Shards,
    Shuffle,
    SourceLike,
    StorageOptions,
    StrPath,
    Version,
    deferrable,
)
from zarramid._handles.image import Image
from zarramid._storage.addresses import resolve_paths
from zarramid._workflows import jobs
from zarramid._zarr.array import Array

if TYPE_CHECKING:
    from dask.delayed import Delayed


@deferrable
def write_image(
    source: SourceLike,
    dest: Destination,
    *,
    labels: Mapping[str, SourceLike] | None = None,
    series: int | None = None,
    compute: bool = True,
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
    resume: bool | str = False,
    sync: bool = True,
    memory: int | str | None = None,
    temp_dir: StrPath | None = None,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Image:
    """Writes `source` as a multiscale OME-Zarr image, reading each of its blocks once.

    Per-axis values are a sequence in the stored order (t, c, then space), a mapping by axis name,
    or one value for the space axes. Options win over what the source's metadata says.

    Args:
        source: A numpy, dask or xarray array, anything else with `shape`, `dtype` and slicing, an
            `Image` or `Array`, or the path of a TIFF, PNG, `.npy` file or Zarr store. A folder, a glob or a
            pattern such as "img_t{t}_z{z}.tif" stacks the files in it. An OME-Zarr image takes its labels,
            tables and other contents along.
        dest: A path, a URL, or a zarr-python group. It must be absent or empty, unless `overwrite` is set.
        labels: Label images to write along with it, by name.
        series: Which image to take from a file that holds several.
        compute: If False, nothing is created yet, and the result is a dask `Delayed` of the image.
        axes: The source's axes, from "tczyx". Needed for a bare array of 3 or 4 axes.
        scale: The distance between pixels.
        translation: The position of the first pixel's centre.
        units: The units of both, such as "um".
        name: The image's name.
        channels: A name or `Channel` for each channel.
        attrs: Extra JSON attributes.
        levels: How many, counting level 0. Default: until y and x are at most 256 and fit one chunk.
        factors: For every step: an int for y and x, or a per-axis value. Or a list of one mapping
            per step. Default: y and x by 2, and z too once it is about as fine.
        method: How a window of pixels becomes one. Default: "mean".
        chunks: Default: about 2 MiB.
        shards: A whole number of chunks, or "auto" for about 256 MiB. Default: none.
        codec: "blosc-zstd:1" (default), "blosc-lz4:5", "zstd:3", "gzip:6" or "none"; any level.
        shuffle: Blosc's shuffle. Default: "byte".
        checksum: Whether each chunk ends in a CRC-32C, by which damage is noticed. Default: in Zarr v3.
        fill_value: Chunks that hold nothing else aren't stored. Default: the source's, else 0.
        version: Of OME-NGFF: "0.4", "0.5" or "0.6". Default: "0.5", or "0.4" in a Zarr v2 group.
        overwrite: Replace an image, all or nothing. The source may be that image. If it has
            that image's axes and shape, what neither it nor an option states is kept.
        children: Whether an overwrite keeps (default) or drops the image's labels and tables.
        resume: Continue an interrupted write, or do nothing if it is finished, once the source has been
            compared with what is stored. A name in place of True is your word that a computed source
            is the same, which is then not asked for finished blocks. An overwrite needs a name.
        sync: Whether the result is on disk when the call returns. False is for scratch output.
        memory: The budget for buffers, such as "512MiB". Default: at most 1 GiB.
        temp_dir: Where to spill if the source's layout forces it. Default: inside a local `dest`.
        threads: Default: one per CPU. Also the workers of a local dask scheduler.
        scheduler: A dask scheduler's name, or a `Client`. Default: dask's current one for a dask
            source, else the engine's threads.
        progress: False, or a function of (done, total) bytes. Default: a bar, where one can be seen.
        storage_options: For each URL among the arguments: "endpoint", "region", "anonymous", keys and more.
    """
    dest, source, labels = resolve_paths(storage_options, dest, source, labels)
    return jobs.image(
        source, dest, *jobs.split_arguments(locals(), "source", "dest", "labels", "series"), labels, series
    )


@deferrable
def write_labels(
    source: SourceLike,
    image: "Image | Destination | Delayed",
    name: str,
    *,
    colors: Mapping[int, Sequence[int] | str] | None = None,
    properties: Mapping[int, Mapping[str, Any]] | None = None,
    compute: bool = True,
    axes: Axes | None = None,
    attrs: Mapping[str, Any] | None = None,
    levels: int | None = None,
    factors: Factors | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
    fill_value: int | None = None,
    version: Version | None = None,
    overwrite: bool = False,
    children: Literal["keep", "drop"] | None = None,
    resume: bool | str = False,
    sync: bool = True,
    memory: int | str | None = None,
    temp_dir: StrPath | None = None,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Image:
    """Writes `source` as the label image `name` of a stored image, and returns that label image.

    The labels are whole numbers or bool, with the shape of one of the image's levels and c absent or of
    length 1. They get the image's coordinates, factors, number of levels and version, so those
    options can only confirm them. Chunks and shards default to the image's, and `method` to
    "mode_nonzero". The other options are those of `write_image`. With `compute=False`, the image
    may be one that another such job is yet to write: give its path or its `Delayed`.

    Args:
        colors: RGB or RGBA from 0 to 255, or a hex string, by label id.
        properties: JSON fields, by label id.
        children: An overwrite is refused while tables describe the old ids. "drop" removes those tables.
    """
    image, source = resolve_paths(storage_options, image, source)
    split = jobs.split_arguments(locals(), "source", "image", "name", "colors", "properties")
    return jobs.labels(source, image, name, *split, colors=colors, properties=properties)


@deferrable
def write_array(
    source: SourceLike,
    dest: Destination,
    *,
    zarr_format: Literal[2, 3] = 3,
    compute: bool = True,
    axes: Axes | None = None,
    attrs: Mapping[str, Any] | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
    fill_value: float | None = None,
    overwrite: bool = False,
    resume: bool | str = False,
    sync: bool = True,
    memory: int | str | None = None,
    temp_dir: StrPath | None = None,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Array:
    """Writes `source` as a plain Zarr array of any rank, with its axes in the order that they have.

    `axes` only names the dimensions. The other options are those of `write_image`.
    """
    dest, source = resolve_paths(storage_options, dest, source)
    return jobs.array(
        source, dest, zarr_format, *jobs.split_arguments(locals(), "source", "dest", "zarr_format")
    )


def build_pyramid(
    image: Image | Destination,
    *,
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
    resume: bool | str = False,
    sync: bool = True,
    memory: int | str | None = None,
    temp_dir: StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Image:
    """Makes the lower levels of a stored image from its level 0, which is untouched.

    They replace the old ones all at once, and the image's labels follow in the same commit. Chunks,
    shards and codec default to level 0's, and `method`, `levels` and `factors` to those of old
    levels that were made here.
    The other options are those of `write_image`.
    """
    (image,) = resolve_paths(storage_options, image)
    return jobs.pyramid(image, *jobs.split_arguments(locals(), "image"))
