"""Segments a stored image block by block."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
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
    Scheduler,
    Shards,
    Shuffle,
    SourceLike,
    StorageOptions,
    StrPath,
    Wells,
)
from zarramid._formats.inputs import as_input
from zarramid._handles.image import Image, open_image
from zarramid._handles.plate import Plate, open_plate
from zarramid._ops.block_function import BlockCaller, BlockFunction
from zarramid._ops.lazy import Lazy, LazyPlate, is_plate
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
    source: SourceLike | Plate | LazyPlate[Any] | None = None,
    channel: int | str | Sequence[int | str] | None = None,
    level: int = 0,
    blocks: PerAxis[int] | str | None = None,
    halo: PerAxis[int] | None = None,
    stitch: bool | None = None,
    min_size: int = 0,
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
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> Image | Plate:
    """Runs `fn` on each block of a stored image, and writes the results as a label image.

    The stored ids count up from 1, in the order in which the objects first appear. `concurrency` is as in
    `map_blocks`, and the other options are those of `write_labels`.

    Args:
        fn: Takes a block with its halo, and returns an integer label for each pixel; 0 is the background. If
            it returns a bool mask, the mask's connected components become the objects. If it is a
            class, each process makes one instance and calls that, so that a model is loaded once.
        image: An image or a plate, or its path. Each image of a plate gets its own ids.
        name: The label image's name.
        wells: The wells to segment, for a plate. Default: all.
        source: What `fn` sees in place of the image, such as a smoothed copy. Apart from c, it has the
            shape of one of the image's levels. For a plate, it is a (lazy) plate with the same wells.
        channel: The number or name of one channel to pass to `fn`, without a c axis, or a list of them, with
            one. Default: all channels.
        level: The pyramid level to pass to `fn`. The labels start at that resolution.
        blocks: As in `map_blocks`. Default: about 1024 by 1024, and as deep in z as `memory` allows. `{"z":
            1}` segments plane by plane.
        halo: As in `map_blocks`. Default: 32 on each axis that is split into blocks longer than 1, and none
            for the regions of an ROI table. With 0, blocks are independent.
        stitch: Give one id to an object that crosses a block border. Default: on if there is a halo and no
            ROI table.
        min_size: Drop objects with fewer pixels than this, once they are stitched.
        dtype: The data type of the stored ids.
        scheduler: A dask scheduler's name or a `Client`, whose workers call `fn`. They all need access to the
            image. The ids are the same as without one.

    Returns:
        The label image, or the plate if `image` is a plate.
    """
    image, source = resolve_paths(storage_options, image, source)
    options, run_options = jobs.split_arguments(
        locals(), "fn", "image", "name", "wells", "source", "channel", "dtype", "concurrency"
    )
    channels = [channel] if isinstance(channel, str) or not isinstance(channel, Iterable) else list(channel)
    numbers = [
        level,
        min_size,
        *(own for own in channels if not isinstance(own, str) and channel is not None),
    ]
    if not all(isinstance(number, int | np.integer) and number >= 0 for number in numbers):
        raise ValueError(
            f"level={level!r}, channel={channel!r}, min_size={min_size!r}: each number must be an int from 0"
        )
    given = {key: options.pop(key) for key in ("level", "blocks", "halo", "stitch", "min_size")}
    given["channel"] = channels if isinstance(channel, Iterable) and not isinstance(channel, str) else channel
    given |= {
        "typestr": np.dtype(dtype).str,
        "wells": jobs.well_names(wells),
        "source": None,
        "scheduler": None,
    }
    address, caller = as_address(image), BlockCaller(fn, concurrency)
    source_of, needs_dask = _source_finder(source, address)
    if source_of:
        given["source"] = lambda at: source_of(at)._input.source
    with ExitStack() as stack:
        if scheduler is not None or needs_dask:
            from zarramid._workflows.dask_segment import SegmentScheduler

            given["scheduler"] = SegmentScheduler(
                caller, source_of or (lambda at: open_image(at).levels[level]), scheduler, options
            )
            # A resume may compute two blocks, to compare them with what is stored.
            stack.enter_context(given["scheduler"].runner.as_default())
        if _core.segment(
            caller, address, name, given, options, stack.enter_context(open_monitor(run_options.progress))
        ):
            return open_plate(address, threads=threads)
    return open_image(_core.Image(address, None).label(name).address, threads=threads)


def _source_finder(source: Any, target: _core.Address) -> tuple[Callable[[_core.Address], Lazy] | None, bool]:
    """A function that gives the source for the image at an address, and whether that needs dask."""
    if source is None:
        return None, False
    if is_plate(source) != (_core.count_series(target) is None):
        raise TypeError("the source of a plate is a plate or a lazy plate, and that of an image is an image")
    if not is_plate(source):
        lazy = Lazy(as_input(source))
        return lambda _: lazy, lazy._input.needs_dask
    plate = _core.Plate(target)
    places = {
        str(at): (well, number) for well in plate.wells for number, at in enumerate(plate.images(well) or ())
    }
    images = lru_cache(maxsize=8)(source.wells.__getitem__)

    def find(address: _core.Address) -> Lazy:
        well, number = places[str(address)]
        if well not in source.wells or number >= len(images(well)):
            raise ValueError(
                f"the source has no image {number} in the well {well}. Give a plate of the same layout"
            )
        return Lazy(as_input(images(well)[number]))

    return find, False
