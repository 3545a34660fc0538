"""Segments a stored image block by block."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol, overload

import numpy as np
from numpy.typing import DTypeLike

from zarramid import _core
from zarramid._base.progress import open_monitor
from zarramid._base.types import (
    Destination,
    Method,
    P,
    PerAxis,
    Progress,
    Shards,
    Shuffle,
    StorageOptions,
    StrPath,
    Wells,
)
from zarramid._handles.image import Image, open_image
from zarramid._handles.plate import Plate, open_plate
from zarramid._ops.block_function import BlockCaller, BlockFunction
from zarramid._storage.addresses import resolve_paths
from zarramid._storage.destinations import as_address
from zarramid._workflows import jobs


class _Segment(Protocol[P]):
    @overload
    def __call__(self, fn: BlockFunction, image: Plate, /, *args: Any, **options: Any) -> Plate: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> Image: ...


def _typed_by_target(function: Callable[P, Image | Plate]) -> _Segment[P]:
    """Tells type checkers that passing a `Plate` returns a `Plate`. It has no effect at run time."""
    return function  # type: ignore[return-value]


@_typed_by_target
def segment(
    fn: BlockFunction,
    image: Image | Plate | Destination,
    name: str,
    *,
    wells: Wells | None = None,
    channel: int | str | None = None,
    level: int = 0,
    blocks: PerAxis[int] | str | None = None,
    halo: PerAxis[int] | None = None,
    stitch: bool | None = None,
    dtype: DTypeLike = "uint32",
    concurrency: int | None = None,
    attrs: Mapping[str, Any] | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    checksum: bool | None = None,
    overwrite: bool = False,
    children: Literal["keep", "drop"] | None = None,
    resume: bool | str = False,
    sync: bool = True,
    memory: int | str | None = None,
    temp_dir: StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Image | Plate:
    """Runs `fn` on each block of a stored image, and writes the results as a label image.

    The stored ids count up from 1, in the order in which the objects first appear. `concurrency` is as in
    `map_blocks`, and the other options are those of `write_labels`.

    Args:
        fn: Takes a block with its halo, and returns an integer label for each pixel; 0 is the background. If
            it returns a bool mask, the mask's connected components become the objects.
        image: An image or a plate, or its path. Each image of a plate gets its own ids.
        name: The label image's name.
        wells: The wells to segment, for a plate. Default: all.
        channel: The number or name of one channel to pass to `fn`, without a c axis. Default: all channels.
        level: The pyramid level to pass to `fn`. The labels start at that resolution.
        blocks: As in `map_blocks`. Default: about 1024 by 1024, and as deep in z as `memory` allows. `{"z":
            1}` segments plane by plane.
        halo: As in `map_blocks`. Default: 32 on each axis that is split into blocks longer than 1, and none
            for the regions of an ROI table. With 0, blocks are independent.
        stitch: Give one id to an object that crosses a block border. Default: on if there is a halo and no
            ROI table.
        dtype: The data type of the stored ids.

    Returns:
        The label image, or the plate if `image` is a plate.
    """
    (image,) = resolve_paths(storage_options, image)
    options, run_options = jobs.split_arguments(locals(), "fn", "image", "name", "wells", "dtype")
    numbers = (level, 0 if isinstance(channel, str | None) else channel)
    if not all(isinstance(number, int | np.integer) and number >= 0 for number in numbers):
        raise ValueError(
            f"level={level!r}, channel={channel!r}: a level or channel number must be an int from 0"
        )
    given = {key: options.pop(key) for key in ("channel", "level", "blocks", "halo", "stitch", "concurrency")}
    given |= {"typestr": np.dtype(dtype).str, "wells": jobs.well_names(wells)}
    address = as_address(image)
    with open_monitor(run_options.progress) as monitor:
        if _core.segment(BlockCaller(fn), address, name, given, options, monitor):
            return open_plate(address, threads=threads)
    return open_image(_core.Image(address, None).label(name).address, threads=threads)
