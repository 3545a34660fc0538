"""The functions that write a whole image or array. The engine validates their keyword options."""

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
    lenient: bool = False,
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
    """Writes `source` as a multiscale OME-Zarr image, reading each block of it once.

    A per-axis option is a sequence in the stored order (t, c, then space), a mapping by axis name, or one
    value for all space axes. Options override the source's metadata.

    Args:
        source: A numpy, dask or xarray array, any other object with `shape`, `dtype` and slicing, an `Image`
            or `Array`, or the path of a Zarr store or a supported file, such as a TIFF, PNG or `.npy`. A
            folder, a glob or a pattern such as "img_t{t}_z{z}.tif" stacks the matching files. An OME-Zarr
            image is copied with its labels, tables and other contents.
        dest: A path, a URL or a zarr-python group. It must be absent or empty, unless `overwrite` is set.
        labels: Label images to write together with the image, by name.
        series: The number of the image, in a file that holds several.
        lenient: Read what there is of a file whose metadata doesn't fit its pixels, or that lacks a part.
        compute: If False, creates nothing yet and returns a dask `Delayed` of the image.
        axes: The source's axes, as letters from "tczyx". Required for a plain array with 3 or 4 axes.
        scale: The distance between pixels, per axis.
        translation: The position of the first pixel's centre, per axis.
        units: The units of `scale` and `translation`, such as "um".
        name: The image's name.
        channels: A name or a `Channel` for each channel.
        attrs: Extra JSON attributes.
        levels: The number of levels, including level 0. Default: until y and x are at most 256 long and fit
            in one chunk.
        factors: The downsampling between levels: an int for y and x, a per-axis value, or a list with one
            mapping per step. Default: 2 for y and x, and for z once its spacing is about as fine.
        method: The downsampling method. Default: "mean".
        chunks: The chunk shape. Default: about 2 MiB.
        shards: The shard shape, a multiple of `chunks`, or "auto" for about 256 MiB. Default: no shards.
        codec: "blosc-zstd:1" (default), "blosc-lz4:5", "zstd:3", "gzip:6" or "none". The number is the
            compression level, and can be changed.
        shuffle: Blosc's shuffle filter. Default: "byte".
        checksum: End each chunk with a CRC-32C, to detect damage. Default: on in Zarr v3.
        fill_value: Chunks that contain only this value aren't stored. Default: the source's, or 0.
        version: The OME-NGFF version: "0.4", "0.5" or "0.6". Default: "0.5", or "0.4" in a Zarr v2 group.
        overwrite: Replace an existing image atomically. The source may be that image. If the axes and shape
            stay the same, settings that neither the source nor an option gives are kept.
        children: Whether an overwrite keeps (default) or drops the image's labels and tables.
        resume: Continue an interrupted write, or do nothing if it is finished. True first compares the source
            with the stored pixels. A job name instead of True declares that a computed source is unchanged,
            so its finished blocks are not computed again. An overwrite needs a name.
        sync: Return only when the result is on disk. False is faster, for scratch output.
        memory: The memory budget for buffers, such as "512MiB". Default: 1 GiB, and more for many threads.
        temp_dir: The folder for data that doesn't fit the budget. Default: inside a local `dest`.
        threads: The number of threads, or of a local dask scheduler's workers. Default: one per CPU.
        scheduler: A dask scheduler's name or a `Client`. Default: dask's current scheduler for a dask source,
            and the engine's threads for other sources.
        progress: False, or a function of (done, total) bytes. Default: a bar in terminals and notebooks.
        storage_options: Settings for all URL arguments: "endpoint", "region", "anonymous", keys and more.

    Returns:
        The written image, open for reading.

    Raises:
        FileExistsError: `dest` is in use, and neither `overwrite` nor `resume` applies.
        FormatError: The source file is damaged, or its format is not supported.
    """
    dest, source, labels = resolve_paths(storage_options, dest, source, labels)
    options, run_options = jobs.split_arguments(locals(), "source", "dest", "labels", "series", "lenient")
    return jobs.image(source, dest, options, run_options, labels, series, lenient)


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
    """Writes `source` as a label image of a stored image, and returns the label image.

    Labels get the image's coordinates, `factors`, `levels` and `version`, so those options must agree with
    the image if given. `chunks` and `shards` default to the image's, and `method` to "mode_nonzero". The
    other options are those of `write_image`.

    Args:
        source: Whole numbers or bool, with the shape of one of the image's levels. The c axis is absent or
            has length 1.
        image: The image or its path. With `compute=False`, it may be the path or `Delayed` of an image that
            another `compute=False` job has yet to write.
        name: The label image's name.
        colors: A colour for each label id: RGB or RGBA from 0 to 255, or a hex string.
        properties: JSON fields for each label id.
        children: "drop" removes the tables that describe the old ids, which otherwise block an overwrite.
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
    """Writes `source` as a plain Zarr array with any number of axes, and returns the array.

    `zarr_format` is 2 or 3. `axes` only names the dimensions, and doesn't reorder them. The other arguments
    are those of `write_image`.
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
    """Rebuilds the lower levels of a stored `image` from its level 0, and returns the image.

    Level 0 is not changed. The lower levels of the image and of its labels are replaced in one atomic commit.
    `chunks`, `shards` and `codec` default to level 0's. If zarramid made the old levels, `method`, `levels`
    and `factors` default to theirs. The other options are those of `write_image`.
    """
    (image,) = resolve_paths(storage_options, image)
    return jobs.pyramid(image, *jobs.split_arguments(locals(), "image"))
